/* The memory and disk caches, over a stand-in NVRTC whose cubin is its source. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/compile.h"
#include "runtime/disk_cache.h"
#include "runtime/file.h"
#include "support.h"

static const char *standin_nvrtc;
static const CompileRequest usual = {.name = "product", .source = "the usual source", .arch = "sm_90a"};

static tg_origin origin_of(CompileRequest request)
{
    const Binary *binary = NULL;
    tg_origin origin;
    REQUIRE(compile_source(&request, &binary, &origin) == TG_OK);
    REQUIRE(binary && strcmp(binary->entry.code, request.source) == 0);
    binary_release(binary);
    return origin;
}

static CompileRequest with_source(const char *source)
{
    CompileRequest request = usual;
    request.source = source;
    return request;
}

/* As a new process would find it. */
static tg_origin cold_origin_of(CompileRequest request)
{
    memory_cache_trim(0);
    return origin_of(request);
}

typedef struct Listed {
    int count, damaged;
    uint64_t bytes;
    char files[4][PATH_MAX];
} Listed;

static void note_entry(void *user, const tg_cache_entry *entry)
{
    Listed *listed = user;
    if (listed->count < COUNT_OF(listed->files))
        snprintf(listed->files[listed->count], PATH_MAX, "%s", entry->file);
    assert_string_equal(entry->name, entry->damage ? "" : "product");
    listed->count++;
    listed->damaged += entry->damage != NULL;
    listed->bytes += entry->bytes;
}

static Listed list_cache(void)
{
    Listed listed = {0};
    assert_ok(tg_cache_list(note_entry, &listed));
    return listed;
}

static void set_age(const char *path, int seconds)
{
    struct timespec times[2] = {{.tv_sec = time(NULL) - seconds}, {.tv_sec = time(NULL) - seconds}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

static void compiles_then_hits_memory_then_disk(void **state)
{
    (void)state;
    assert_int_equal(origin_of(usual), TG_COMPILED);
    assert_int_equal(origin_of(usual), TG_FROM_MEMORY);
    assert_int_equal(cold_origin_of(usual), TG_FROM_DISK);
    struct stat facts;
    assert_int_equal(stat(scratch_path("cache"), &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0700);
}

static void memory_keeps_32_mib_of_idle_kernels(void **state)
{
    (void)state;
    enum { KERNELS = 5, BYTES = 7 << 20 };
    char *source = test_calloc(BYTES + 1, 1);
    memset(source, ' ', BYTES);
    for (int i = 0; i < KERNELS; i++) {
        source[0] = (char)('a' + i);
        assert_int_equal(origin_of(with_source(source)), TG_COMPILED);
    }
    for (int i = KERNELS - 1; i >= 0; i--) {
        source[0] = (char)('a' + i);
        assert_int_equal(origin_of(with_source(source)), i ? TG_FROM_MEMORY : TG_FROM_DISK);
    }
    test_free(source);
}

static void every_input_is_in_the_key(void **state)
{
    (void)state;
    CompileRequest changed[] = {usual, usual, usual, usual, usual};
    changed[1].arch = "sm_90";
    changed[2].line_info = true;
    changed[3].stop_at_ptx = true;
    changed[4].source = "the usual source ";
    for (int i = 0; i < COUNT_OF(changed); i++)
        assert_int_equal(origin_of(changed[i]), TG_COMPILED);
}

static void compile_usual(void)
{
    REQUIRE(cold_origin_of(usual) == TG_COMPILED);
}

static void read_usual_without_nvrtc(void)
{
    Nvrtc *nvrtc = NULL;
    REQUIRE(cold_origin_of(usual) == TG_FROM_DISK);
    REQUIRE(nvrtc_find(0, &nvrtc) == TG_OK && !nvrtc->loaded);
}

static void nvrtc_is_known_by_its_file_and_a_hit_does_not_load_it(void **state)
{
    (void)state;
    size_t size;
    char *library = read_file(standin_nvrtc, &size);
    origin_of(usual);
    write_file(scratch_path("libnvrtc.so.13"), library, size);
    set_variable("TILEGEN_NVRTC", scratch_path("libnvrtc.so.13"));
    assert_child_succeeds(start_child(compile_usual));
    assert_child_succeeds(start_child(read_usual_without_nvrtc));
    set_age(scratch_path("libnvrtc.so.13"), 1000);
    assert_child_succeeds(start_child(compile_usual));
    free(library);
}

static void a_failure_is_not_kept(void **state)
{
    (void)state;
    CompileRequest request = with_source("REFUSE");
    const Binary *binary;
    tg_origin origin;
    for (int i = 0; i < 2; i++)
        assert_fails(compile_source(&request, &binary, &origin), TG_ERROR_COMPILE, "the stand-in's log");
    assert_int_equal(count_files(scratch_path("cache")), 0);
}

static void assert_damage_heals(void)
{
    assert_int_equal(list_cache().damaged, 1);
    assert_int_equal(cold_origin_of(usual), TG_COMPILED);
    assert_int_equal(cold_origin_of(usual), TG_FROM_DISK);
}

static void any_cut_or_flipped_bit_is_a_miss(void **state)
{
    (void)state;
    origin_of(usual);
    Listed listed = list_cache();
    size_t size;
    char *bytes = read_file(listed.files[0], &size);
    for (size_t i = 0; i < size; i++) {
        write_file(listed.files[0], bytes, i);
        assert_damage_heals();
        bytes[i] ^= (char)(1 << i % 8);
        write_file(listed.files[0], bytes, size);
        bytes[i] ^= (char)(1 << i % 8);
        assert_damage_heals();
    }
    write_file(listed.files[0], bytes, size + 1);
    assert_damage_heals();
    free(bytes);
}

static void a_swapped_piped_or_foreign_entry_is_a_miss(void **state)
{
    (void)state;
    origin_of(usual);
    Listed first = list_cache();
    const char *path = first.files[0];
    set_age(path, 10);
    origin_of(with_source("another source"));
    assert_int_equal(rename(list_cache().files[0], path), 0);
    assert_damage_heals();
    assert_int_equal(unlink(path) || mkfifo(path, 0600), 0);
    assert_damage_heals();
    assert_int_equal(truncate(path, CACHE_ENTRY_MAX_BYTES + 1), 0);
    assert_damage_heals();
    if (geteuid() == 0 && chown(path, 12345, 12345) == 0)
        assert_damage_heals();
    assert_int_equal(unlink(path) || mkdir(path, 0700), 0);
    assert_int_equal(cold_origin_of(usual), TG_COMPILED);
    assert_int_equal(count_files(scratch_path("cache")), 1);
}

static char *large_source(int number, size_t size)
{
    char *source = calloc(1, size + 1);
    memset(source, 'a' + number % 26, size);
    source[0] = (char)('A' + number / 26);
    return source;
}

static void fight_over_one_key(void)
{
    char *source = large_source(0, 200000);
    for (int round = 0; round < 8; round++) {
        cold_origin_of(with_source(source));
        tg_cache_prune(0, NULL, NULL);
    }
    cold_origin_of(with_source(source));
    free(source);
}

static void processes_share_a_key_while_some_are_killed(void **state)
{
    (void)state;
    int children[32];
    unsigned seed = 1;
    for (int i = 0; i < COUNT_OF(children); i++) {
        children[i] = start_child(fight_over_one_key);
        if (i % 2) {
            usleep((unsigned)rand_r(&seed) % 5000);
            kill(children[i], SIGKILL);
        }
    }
    for (int i = 0; i < COUNT_OF(children); i++) {
        if (i % 2)
            waitpid(children[i], NULL, 0);
        else
            assert_child_succeeds(children[i]);
    }
    assert_int_equal(list_cache().damaged, 0);
}

static void require_memory_only(void)
{
    REQUIRE(cold_origin_of(usual) == TG_COMPILED);
    REQUIRE(origin_of(usual) == TG_FROM_MEMORY);
    REQUIRE(cold_origin_of(usual) == TG_COMPILED);
}

static void compile_with_no_room(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, 10});
    require_memory_only();
}

static void works_with_no_storage(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(compile_with_no_room));
    assert_int_equal(count_files(scratch_path("cache")), 0);

    origin_of(usual);
    remove_tree(scratch_path("cache"));
    assert_int_equal(cold_origin_of(usual), TG_COMPILED);
    assert_int_equal(cold_origin_of(usual), TG_FROM_DISK);

    set_variable("TILEGEN_CACHE_DIR", NULL);
    set_variable("XDG_CACHE_HOME", NULL);
    set_variable("HOME", NULL);
    require_memory_only();
    assert_fails(tg_probe(TG_CACHE, NULL, 0), TG_ERROR_UNAVAILABLE, "TILEGEN_CACHE_DIR");

    write_file(scratch_path("home"), "", 0); /* not even root can make a folder in a file */
    set_variable("HOME", scratch_path("home"));
    require_memory_only();
    assert_fails(tg_probe(TG_CACHE, NULL, 0), TG_ERROR_UNAVAILABLE, "cannot write");
}

static void the_environment_places_the_cache(void **state)
{
    (void)state;
    char path[64];
    set_variable("HOME", "/home/user");
    set_variable("XDG_CACHE_HOME", "/xdg");
    set_variable("TILEGEN_CACHE_DIR", "own");
    assert_ok(tg_cache_path(path, sizeof path));
    assert_string_equal(path, "own");
    assert_fails(tg_cache_path(path, 3), TG_ERROR_INPUT, "4 bytes");
    set_variable("TILEGEN_CACHE_DIR", "");
    assert_ok(tg_cache_path(path, sizeof path));
    assert_string_equal(path, "/xdg/tilegen");
    set_variable("XDG_CACHE_HOME", "relative");
    assert_ok(tg_cache_path(path, sizeof path));
    assert_string_equal(path, "/home/user/.cache/tilegen");
}

static void a_cap_of_zero_turns_the_disk_off(void **state)
{
    (void)state;
    origin_of(usual);
    set_variable("TILEGEN_CACHE_MIB", "0");
    require_memory_only();
    assert_int_equal(count_files(scratch_path("cache")), 1);
}

static void writes_stay_under_the_cap(void **state)
{
    (void)state;
    set_variable("TILEGEN_CACHE_MIB", "1");
    for (int i = 0; i < 60; i++) {
        char *source = large_source(i, 40000);
        origin_of(with_source(source));
        assert_in_range(list_cache().bytes, min_int(i, 20) * 40000, 1 << 20);
        free(source);
    }
}

static void pruning_takes_the_damaged_and_the_least_recently_used(void **state)
{
    (void)state;
    const char *sources[] = {"source 0", "source 1", "source 2", "source 3"};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        origin_of(with_source(sources[i]));
        set_age(list_cache().files[0], 10000 - 1000 * i);
    }
    Listed listed = list_cache();
    assert_int_equal(cold_origin_of(with_source(sources[0])), TG_FROM_DISK);
    write_file(listed.files[0], "rubbish", 7);
    const char *others[] = {"cache/0123456789abcdef0123456789abcdef.kernel.AbC123.tmp", "cache/notes.kernel",
                            "cache/0123456789abcdef0123456789abcdef.kernel.backup"};
    for (int i = 0; i < COUNT_OF(others); i++) {
        write_file(scratch_path(others[i]), "", 0);
        set_age(scratch_path(others[i]), 100000);
    }
    write_file(scratch_path("cache/0123456789abcdef0123456789abcdef.kernel.YouNg1.tmp"), "", 0);

    int64_t files, bytes, entry_bytes = (int64_t)listed.bytes / 4;
    assert_ok(tg_cache_prune(2 * entry_bytes, &files, &bytes));
    assert_int_equal(files, 3);
    assert_int_equal(bytes, entry_bytes + 7);
    assert_int_equal(count_files(scratch_path("cache")), 5);
    assert_int_equal(cold_origin_of(with_source(sources[0])), TG_FROM_DISK);
    assert_int_equal(cold_origin_of(with_source(sources[2])), TG_FROM_DISK);
}

static atomic_int compiles;

static void ask_for_held_key(int index)
{
    (void)index;
    compiles += origin_of(with_source("HOLD")) == TG_COMPILED;
}

static void *ask_from_64_threads(void *unused)
{
    run_on_small_stacks(ask_for_held_key, 64);
    return unused;
}

static pthread_t start_held_compile(void)
{
    pthread_t thread;
    compiles = 0;
    set_variable("STANDIN_NVRTC_HOLD", scratch_path("hold"));
    assert_int_equal(pthread_create(&thread, NULL, ask_from_64_threads, NULL), 0);
    while (access(scratch_path("hold"), F_OK) != 0)
        usleep(1000);
    return thread;
}

static void one_compile_serves_64_threads_and_delays_no_other_key(void **state)
{
    (void)state;
    origin_of(usual);
    pthread_t thread = start_held_compile();
    assert_int_equal(origin_of(usual), TG_FROM_MEMORY);
    assert_int_equal(origin_of(with_source("a third source")), TG_COMPILED);
    unlink(scratch_path("hold"));
    pthread_join(thread, NULL);
    assert_int_equal(compiles, 1);
}

#ifndef __SANITIZE_THREAD__ /* which allows no thread in the child of a threaded process */
static void *release_soon(void *path)
{
    usleep(50000);
    unlink(path);
    return NULL;
}

static void ask_for_both_keys(void)
{
    unsetenv("STANDIN_NVRTC_HOLD");
    origin_of(with_source("HOLD"));
    REQUIRE(origin_of(usual) == TG_COMPILED);
}

static void a_child_forked_during_a_compile_can_compile(void **state)
{
    (void)state;
    pthread_t thread = start_held_compile(), releaser;
    assert_int_equal(pthread_create(&releaser, NULL, release_soon, (void *)scratch_path("hold")), 0);
    assert_child_succeeds(start_child(ask_for_both_keys));
    pthread_join(releaser, NULL);
    pthread_join(thread, NULL);
}
#endif

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    standin_nvrtc = argv[1];
    setenv("TILEGEN_NVRTC", standin_nvrtc, 1);
    const struct CMUnitTest tests[] = {
        scratch_test(writes_stay_under_the_cap),
        scratch_test(compiles_then_hits_memory_then_disk),
        scratch_test(memory_keeps_32_mib_of_idle_kernels),
        scratch_test(every_input_is_in_the_key),
        scratch_test(nvrtc_is_known_by_its_file_and_a_hit_does_not_load_it),
        scratch_test(a_failure_is_not_kept),
        scratch_test(any_cut_or_flipped_bit_is_a_miss),
        scratch_test(a_swapped_piped_or_foreign_entry_is_a_miss),
        scratch_test(processes_share_a_key_while_some_are_killed),
        scratch_test(works_with_no_storage),
        scratch_test(the_environment_places_the_cache),
        scratch_test(a_cap_of_zero_turns_the_disk_off),
        scratch_test(pruning_takes_the_damaged_and_the_least_recently_used),
        scratch_test(one_compile_serves_64_threads_and_delays_no_other_key),
#ifndef __SANITIZE_THREAD__
        scratch_test(a_child_forked_during_a_compile_can_compile),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
