/* Source and cache keys depend on the request alone. Each variant runs in a process and a cache of its own.
 *
 * Arguments: the stand-in NVRTC, and the definition of a locale with a decimal comma. */
#include <glob.h>
#include <locale.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static const char scaling_tile[] = "tilegen 1\n"
                                   "kernel scale\n"
                                   "param FACTOR = 1.5\n"
                                   "tensor X: f32[n], align 4\n"
                                   "launch warps 1\n"
                                   "grid n\n"
                                   "let x = load(X[program_index() * 32 +: 32], row_layout(1, 32, 1))\n"
                                   "store(X[program_index() * 32 +: 32], x * FACTOR + 1234.0625)\n";

static const struct {
    const char *arch, *epilogue;
    tg_type dtype; /* TG_TYPE_DEFAULT for the tile kernel */
    int64_t m;
} requests[] = {
    {"sm_90a", "gelu(acc * 0.125) + 1234.5", TG_BF16, 4096},
    {"sm_90a", NULL, TG_E4M3, 16},
    {"sm_80", "max(acc, -2.5e-3)", TG_F16, 256},
    {"sm_75", "acc / 3.75", TG_F64, 64},
    {"sm_90a", NULL, TG_TYPE_DEFAULT, 0},
};

static const char *standin_nvrtc, *comma_definition, *variant;

static const char *path_of(const char *owner, const char *what, int index)
{
    char name[64];
    snprintf(name, sizeof name, "%s-%s-%d", owner, what, index);
    return scratch_path(name);
}

static void write_request(int index)
{
    tg_config config = {.size = sizeof config, .arch = requests[index].arch};
    tg_problem problem = tg_problem_init(requests[index].dtype, requests[index].m, 4096, 1024);
    problem.trans_b = 1;
    problem.epilogue = requests[index].epilogue;
    tg_kernel *kernel;
    REQUIRE((problem.dtype ? tg_kernel_from_problem(&kernel, &problem, &config)
                           : tg_kernel_from_tile(&kernel, scaling_tile, "scale.tile",
                                                 &(tg_define){"FACTOR", "2.25"}, 1, &config)) == TG_OK);
    FILE *file = fopen(path_of(variant, "source", index), "w");
    REQUIRE(file);
    for (tg_format format = TG_EMIT_IR; format <= TG_EMIT_CUBIN; format++) {
        const char *text; /* the stand-in's cubin is the source that it was given */
        REQUIRE(tg_kernel_emit(kernel, format, &text, NULL) == TG_OK);
        fputs(text, file);
    }
    fputs(tg_kernel_reasons(kernel), file);
    REQUIRE(fclose(file) == 0);
    tg_kernel_destroy(kernel);
}

static void build_in_order(void)
{
    for (int i = 0; i < COUNT_OF(requests); i++)
        write_request(i);
}

static void build_in_reverse_on_a_dirty_heap(void)
{
    mallopt(M_PERTURB, 0x5A);
    for (int i = COUNT_OF(requests) - 1; i >= 0; i--)
        write_request(i);
}

static void define_the_locale(void)
{
    execlp("localedef", "localedef", "--force", "--quiet", "-i", comma_definition, scratch_path("comma"),
           NULL);
    _exit(1);
}

static bool writes_a_comma(void)
{
    char number[8];
    snprintf(number, sizeof number, "%.1f", 0.5);
    return strcmp(number, "0,5") == 0;
}

static void build_with_a_decimal_comma(void)
{
    REQUIRE(setlocale(LC_NUMERIC, "comma") && writes_a_comma());
    build_in_order();
    double result;
    REQUIRE(tg_epilogue_evaluate("acc * 1.5", (const char *[]){"acc"}, 1, &(double){2}, 1, &result) == TG_OK);
    REQUIRE(result == 3 && writes_a_comma());
}

static void run_variant(const char *name, void (*body)(void))
{
    variant = name;
    set_variable("TILEGEN_NVRTC", standin_nvrtc);
    set_variable("TILEGEN_CACHE_DIR", path_of(name, "cache", 0));
    assert_child_succeeds(start_child(body));
}

static void assert_same_as_plain(void (*body)(void))
{
    const char *const names[] = {"plain", "other"};
    glob_t entries[2];
    run_variant(names[0], build_in_order);
    run_variant(names[1], body);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(glob(scratch_path(i ? "other-cache-0/*" : "plain-cache-0/*"), 0, NULL, &entries[i]),
                         0);
        assert_int_equal(entries[i].gl_pathc, COUNT_OF(requests));
    }
    for (int i = 0; i < COUNT_OF(requests); i++) {
        char *plain = read_file(path_of(names[0], "source", i), NULL);
        char *other = read_file(path_of(names[1], "source", i), NULL);
        assert_contains(plain, ".entry");
        assert_true(strcmp(plain, other) == 0);
        assert_string_equal(basename(entries[0].gl_pathv[i]), basename(entries[1].gl_pathv[i]));
        free(plain);
        free(other);
    }
    globfree(&entries[0]);
    globfree(&entries[1]);
}

static void the_order_of_building_changes_nothing(void **state)
{
    (void)state;
    assert_same_as_plain(build_in_reverse_on_a_dirty_heap);
}

static void a_decimal_comma_changes_nothing(void **state)
{
    (void)state;
    waitpid(start_child(define_the_locale), NULL, 0); /* its status counts the missing categories */
    if (access(scratch_path("comma/LC_NUMERIC"), R_OK) != 0) {
        print_message("localedef could not define a locale: install the locales package\n");
        skip();
    }
    set_variable("LOCPATH", scratch_path(""));
    assert_same_as_plain(build_with_a_decimal_comma);
}

int main(int count, char **arguments)
{
    REQUIRE(count == 3);
    standin_nvrtc = arguments[1];
    comma_definition = arguments[2];
    const struct CMUnitTest tests[] = {
        scratch_test(the_order_of_building_changes_nothing),
        scratch_test(a_decimal_comma_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
