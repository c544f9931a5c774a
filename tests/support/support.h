/* What the tests of the runtime and of the API share. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/common.h"
#include "tilegen.h"

#define assert_ok(call) check_status(call, TG_OK, "", #call, __FILE__, __LINE__)
#define assert_fails(call, status, words) check_status(call, status, words, #call, __FILE__, __LINE__)
#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)

void check_status(tg_status got, tg_status wanted, const char *words, const char *call, const char *file,
                  int line);
void check_contains(const char *text, const char *words, const char *file, int line);

/* A cmocka set-up and tear-down: an empty folder, whose "cache" is the cache, and an empty memory cache.
 * The tear-down also restores every variable that set_variable changed. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)

/* Valid for the next three calls too. */
const char *scratch_path(const char *name);

/* NULL unsets it. */
void set_variable(const char *name, const char *value);

void write_file(const char *path, const void *bytes, size_t size);
char *read_file(const char *path, size_t *size);
void remove_tree(const char *path);
int count_files(const char *folder);

/* In a child process, where cmocka's checks must not be used: a failure ends it with status 1. */
#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)
void require(bool condition, const char *text, const char *file, int line);
int start_child(void (*body)(void));
void assert_child_succeeds(int child);

/* Runs `body` with each index under `count`, all at once, each on a 64 KiB stack. */
void run_on_small_stacks(void (*body)(int index), int count);

/* What `body` writes to stderr with TILEGEN_LOG on. The caller frees it. */
char *capture_log(void (*body)(void));

#endif
