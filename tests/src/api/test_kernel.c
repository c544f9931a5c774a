/* The compiler alone, and launches of tile kernels by name in the simulator. */
#include <fenv.h>
#include <glob.h>

#include <stdio.h>
#include <stdlib.h>

#include "runtime/compile.h"
#include "support.h"

static const char scaled[] = "tilegen 1\n"
                             "kernel scaled\n"
                             "param SHIFT = 0\n"
                             "scalar factor: f32\n"
                             "scalar count: i32, multiple 2\n"
                             "scalar wide: i64\n"
                             "scalar precise: f64\n"
                             "tensor X: f32[2, m, n], align 4, strided\n"
                             "tensor Y: f32[m, n]\n"
                             "launch warps 1\n"
                             "grid m\n"
                             "let x = load(X[1, program_index(), 0 +: 32], row_layout(1, 32, 1))\n"
                             "let offset = f32(count + SHIFT) + f32(wide >> 40) + f32(precise)\n"
                             "store(Y[program_index(), 0 +: 32], factor * x + offset)\n";

static tg_config for_arch(const char *arch)
{
    return (tg_config){.size = sizeof(tg_config), .arch = arch};
}

static tg_kernel_info info_of(const tg_kernel *kernel)
{
    tg_kernel_info info = {.size = sizeof info};
    assert_ok(tg_kernel_get_info(kernel, &info));
    return info;
}

static const char *emitted(tg_kernel *kernel, tg_format format)
{
    const char *data;
    size_t size;
    assert_ok(tg_kernel_emit(kernel, format, &data, &size));
    assert_true(format == TG_EMIT_CUBIN ? size > strlen(data) : size == strlen(data));
    return data;
}

/* ---- Compiling ---- */

static void a_product_comes_in_every_form(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_BF16, 4096, 4096, 4096);
    tg_config config = for_arch("sm_90a");
    tg_kernel *kernel, *from_text;
    assert_ok(tg_kernel_from_problem(&kernel, &problem, &config));
    assert_int_equal(info_of(kernel).origin, TG_NOT_COMPILED);
    assert_contains(emitted(kernel, TG_EMIT_PTX), "wgmma.mma_async");
    assert_contains(emitted(kernel, TG_EMIT_CUDA), "__global__");
    assert_contains(emitted(kernel, TG_EMIT_LLVM), "nvptx64");
    assert_memory_equal(emitted(kernel, TG_EMIT_CUBIN), "\177ELF", 4);
    tg_kernel_info info = info_of(kernel);
    assert_true(info.origin == TG_COMPILED && info.registers > 0 && info.threads >= 128 &&
                info.compile_ms > 0);
    assert_contains(info.summary, "wgmma");
    assert_contains(info.compiler_log, info.name);
    assert_ok(tg_kernel_from_tile(&from_text, emitted(kernel, TG_EMIT_IR), NULL, NULL, 0, &config));
    assert_string_equal(emitted(from_text, TG_EMIT_IR), emitted(kernel, TG_EMIT_IR));
    const char *data;
    assert_fails(tg_kernel_emit(kernel, (tg_format)9, &data, NULL), TG_ERROR_INPUT, "no format 9");
    tg_kernel_destroy(from_text);
    tg_kernel_destroy(kernel);
}

static tg_kernel *compile_scaled(const char *shift, tg_config config)
{
    tg_kernel *kernel;
    assert_ok(tg_kernel_from_tile(&kernel, scaled, "scaled.tile", &(tg_define){"SHIFT", shift}, 1, &config));
    emitted(kernel, TG_EMIT_CUBIN);
    return kernel;
}

static tg_origin origin_of_scaled(const char *shift, tg_config config)
{
    tg_kernel *kernel = compile_scaled(shift, config);
    tg_origin origin = info_of(kernel).origin;
    tg_kernel_destroy(kernel);
    return origin;
}

static void only_an_equal_kernel_is_a_hit(void **state)
{
    (void)state;
    tg_config config = for_arch("sm_80"), cuda = config, with_lines = config;
    cuda.backend = TG_BACKEND_CUDA;
    with_lines.line_info = 1;
    tg_kernel *first = compile_scaled("1", config);
    assert_int_equal(origin_of_scaled("1", config), TG_FROM_MEMORY);
    assert_int_equal(info_of(first).origin, TG_COMPILED);
    assert_int_equal(origin_of_scaled("2", config), TG_COMPILED);
    assert_int_equal(origin_of_scaled("1", for_arch("sm_86")), TG_COMPILED);
    assert_int_equal(origin_of_scaled("1", cuda), TG_COMPILED);
    assert_int_equal(origin_of_scaled("1", with_lines), TG_COMPILED);
    tg_kernel_destroy(first);
    memory_cache_trim(0);
    assert_int_equal(origin_of_scaled("1", config), TG_FROM_DISK);
}

static char *source_of(const char *epilogue, tg_type dtype)
{
    tg_problem problem = tg_problem_init(dtype, 256, 256, 256);
    problem.epilogue = epilogue;
    tg_config config = for_arch("sm_90a");
    tg_kernel *kernel;
    assert_ok(tg_kernel_from_problem(&kernel, &problem, &config));
    char *source = strdup(emitted(kernel, TG_EMIT_PTX));
    tg_kernel_destroy(kernel);
    return source;
}

static void source_depends_on_neither_history_nor_rounding_mode(void **state)
{
    (void)state;
    char *first = source_of("gelu(acc * 0.1) / 3", TG_F16);
    free(source_of("relu(acc)", TG_E4M3));
    fesetround(FE_TOWARDZERO);
    char *second = source_of("gelu(acc * 0.1) / 3", TG_F16);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_TOWARDZERO);
    assert_string_equal(first, second);
    free(first);
    free(second);
}

/* Each height of tile takes a tensor map of its own. */
static tg_status build_with_tensor_maps(int count)
{
    char text[4096] = "tilegen 1\nkernel maps\ntensor X: f32[m, 8], align 16\nlaunch warps 1\ngrid 1\n";
    for (int i = 1; i <= count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text),
                 "shared s%d: f32[%d, 8]\nsync()\ncopy(X[0 +: %d, 0 +: 8], s%d)\n", i, 8 * i, 8 * i, i);
    snprintf(text + strlen(text), sizeof text - strlen(text), "copy_wait(0)\n");
    tg_config config = for_arch("sm_90a");
    tg_kernel *kernel;
    tg_status status = tg_kernel_from_tile(&kernel, text, NULL, NULL, 0, &config);
    tg_kernel_destroy(kernel);
    return status;
}

static void parameters_must_fit_in_4_kib(void **state)
{
    (void)state;
    assert_ok(build_with_tensor_maps(31));
    assert_fails(build_with_tensor_maps(32), TG_ERROR_INPUT, "the limits are 256 and 4096");
}

static void compile_product(void)
{
    tg_problem problem = tg_problem_init(TG_F32, 8, 16, 24);
    tg_config config = for_arch("sm_80");
    tg_kernel *kernel;
    const char *cubin;
    REQUIRE(tg_kernel_from_problem(&kernel, &problem, &config) == TG_OK);
    REQUIRE(tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, NULL) == TG_OK);
    tg_kernel_destroy(kernel);
}

static void the_environment_asks_for_dumps_and_a_log(void **state)
{
    (void)state;
    set_variable("TILEGEN_DUMP_DIR", scratch_path("dumps/nested"));
    char *log = capture_log(compile_product);
    assert_contains(log, "m 8 to 8, n 16, k 24, batch 1, chosen: simt");
    assert_contains(log, "for sm_80: compiled in");
    free(log);
    static const char *const patterns[] = {"dumps/nested/*.tile", "dumps/nested/*.ptx",
                                           "dumps/nested/*.shell.cu", "dumps/nested/*.cubin",
                                           "dumps/nested/*.log"};
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        glob_t files;
        assert_int_equal(glob(scratch_path(patterns[i]), 0, NULL, &files), 0);
        assert_int_equal(files.gl_pathc, 1);
        globfree(&files);
    }
    set_variable("TILEGEN_DUMP_DIR", "/dev/null/unwritable");
    log = capture_log(compile_product);
    assert_contains(log, "could not write /dev/null/unwritable");
    free(log);
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    tg_config config = for_arch("sm_12");
    tg_kernel *kernel = (tg_kernel *)&config;
    assert_fails(tg_kernel_from_tile(&kernel, scaled, NULL, NULL, 0, &config), TG_ERROR_INPUT, "sm_12'");
    assert_null(kernel);
    config.arch = "sm_80";
    assert_fails(tg_kernel_from_tile(&kernel, "tilegen 1\nkernel 7\n", "x.tile", NULL, 0, &config),
                 TG_ERROR_INPUT, "x.tile:2:8");
    assert_fails(tg_kernel_from_tile(&kernel, NULL, NULL, NULL, 0, &config), TG_ERROR_INPUT, "NULL");
    assert_fails(tg_kernel_from_tile(&kernel, scaled, NULL, NULL, 1, &config), TG_ERROR_INPUT,
                 "define_count is 1");
    assert_fails(tg_kernel_from_tile(&kernel, scaled, NULL, &(tg_define){"SHIFT", NULL}, 1, &config),
                 TG_ERROR_INPUT, "a value");
    config.stages = 3;
    assert_fails(tg_kernel_from_tile(&kernel, scaled, NULL, NULL, 0, &config), TG_ERROR_INPUT,
                 "stages is set");
}

/* ---- Launching by name ---- */

static tg_kernel *simulated_kernel;
static _Alignas(16) float x[2][3][4], y[4][4];

enum { FACTOR, COUNT, WIDE, PRECISE, X, Y, EXTRA };

/* X is 2 x 4 x 3, seen through a transpose; Y's rows are padded. */
static void fill_args(tg_arg *args)
{
    args[FACTOR] = tg_arg_scalar("factor", 0.5);
    args[COUNT] = tg_arg_scalar("count", -6);
    args[WIDE] = tg_arg_scalar("wide", 0x5p40);
    args[PRECISE] = tg_arg_scalar("precise", 100);
    args[X] = tg_arg_tensor("X", x, TG_F32, 3, (int64_t[]){2, 4, 3});
    memcpy(args[X].strides, (int64_t[]){12, 1, 4}, 3 * sizeof(int64_t));
    args[Y] = tg_arg_tensor("Y", y, TG_F32, 2, (int64_t[]){4, 3});
    args[Y].strides[0] = 4;
}

static void arguments_of_every_kind_arrive(void **state)
{
    (void)state;
    tg_arg args[EXTRA];
    fill_args(args);
    for (int i = 0; i < 12; i++)
        x[1][i / 4][i % 4] = (float)i;
    assert_ok(tg_kernel_launch(simulated_kernel, args, COUNT_OF(args), NULL));
    for (int row = 0; row < 4; row++)
        for (int column = 0; column < 4; column++)
            assert_true(y[row][column] == (column < 3 ? 0.5F * x[1][column][row] + 99 : 0));
}

#define EXPECT_REFUSAL(words, ...)                                                                           \
    do {                                                                                                     \
        tg_arg args[EXTRA + 1];                                                                              \
        int count = EXTRA;                                                                                   \
        fill_args(args);                                                                                     \
        __VA_ARGS__;                                                                                         \
        assert_fails(tg_kernel_launch(simulated_kernel, args, count, NULL), TG_ERROR_INPUT, words);          \
    } while (0)

static void arguments_that_break_a_promise_are_refused(void **state)
{
    (void)state;
    EXPECT_REFUSAL("for the tensor Y", count--);
    EXPECT_REFUSAL("for the scalar factor", args[FACTOR] = args[--count]);
    EXPECT_REFUSAL("no parameter called z: it takes X, Y, factor", args[count++] = tg_arg_scalar("z", 1));
    EXPECT_REFUSAL("Y gives m as 4, but m gives it as 5", args[count++] = tg_arg_scalar("m", 5));
    EXPECT_REFUSAL("X gives n as 3, but Y gives it as 2", args[Y].shape[1] = 2);
    EXPECT_REFUSAL("has size 1, but the kernel takes 2", args[X].shape[0] = 1);
    EXPECT_REFUSAL("multiple of 2", args[COUNT].value = 3);
    EXPECT_REFUSAL("whole number", args[COUNT].value = 2.5);
    EXPECT_REFUSAL("whole number", args[COUNT].value = 0x1p31);
    EXPECT_REFUSAL("whole number", args[WIDE].value = 1e300);
    EXPECT_REFUSAL("Y is i32 of rank 2, but the kernel takes f32", args[Y].type = TG_I32);
    EXPECT_REFUSAL("Y is a scalar", args[Y] = tg_arg_scalar("Y", 0));
    EXPECT_REFUSAL("factor is a tensor", args[FACTOR] = args[Y], args[FACTOR].name = "factor");
    EXPECT_REFUSAL("Y is NULL", args[Y].data = NULL);
    EXPECT_REFUSAL("aligned to 16", args[Y].data = &y[0][1]);
    EXPECT_REFUSAL("stride of 12 bytes", args[Y].strides[0] = TG_DENSE);
    EXPECT_REFUSAL("counts on 1", args[Y].strides[1] = 4);
    EXPECT_REFUSAL("must not overlap", args[Y].strides[0] = 0);
}

static void parameters_are_listed(void **state)
{
    (void)state;
    tg_parameter parameter = {.size = sizeof parameter};
    assert_int_equal(info_of(simulated_kernel).parameter_count, 8);
    assert_ok(tg_kernel_get_parameter(simulated_kernel, 0, &parameter));
    assert_true(parameter.rank == 3 && parameter.read && !parameter.written && parameter.extents[0] == 2);
    assert_string_equal(parameter.extent_names[2], "n");
    assert_ok(tg_kernel_get_parameter(simulated_kernel, 4, &parameter));
    assert_true(parameter.rank == 0 && parameter.type == TG_I64);
    assert_fails(tg_kernel_get_parameter(simulated_kernel, 8, &parameter), TG_ERROR_INPUT, "has 8");
}

static tg_config simulated;

static tg_status launch_text(const char *text, const tg_arg *args, int count)
{
    tg_kernel *kernel;
    assert_ok(tg_kernel_from_tile(&kernel, text, NULL, NULL, 0, &simulated));
    tg_status status = tg_kernel_launch(kernel, args, count, NULL);
    tg_kernel_destroy(kernel);
    return status;
}

static void a_grid_may_be_empty_but_not_undefined_or_too_large(void **state)
{
    (void)state;
    static const char text[] =
        "tilegen 1\nkernel idle\nscalar a: i32\nscalar b: i32\nlaunch warps 1, cluster [2, 1]\ngrid a / b\n";
    assert_ok(launch_text(text, (tg_arg[]){tg_arg_scalar("a", 0), tg_arg_scalar("b", 1)}, 2));
    assert_fails(launch_text(text, (tg_arg[]){tg_arg_scalar("a", 1), tg_arg_scalar("b", 0)}, 2),
                 TG_ERROR_INPUT, "undefined");
    assert_fails(launch_text(text, (tg_arg[]){tg_arg_scalar("a", 0x1p30), tg_arg_scalar("b", 1)}, 2),
                 TG_ERROR_INPUT, "a grid holds 1073741823");
}

static void the_simulator_knows_each_tensors_bounds(void **state)
{
    (void)state;
    static const char text[] =
        "tilegen 1\nkernel spill\ntensor Y: f32[m, n], unchecked 1\nlaunch warps 1\ngrid 1\n"
        "store(Y[0, 0 +: 32], broadcast(1.0, row_layout(1, 32, 1)))\n";
    _Alignas(16) float padded[2][32];
    tg_arg arg = tg_arg_tensor("Y", padded, TG_F32, 2, (int64_t[]){2, 32});
    assert_ok(launch_text(text, &arg, 1));
    arg.shape[1] = 31;
    arg.strides[0] = 32;
    assert_fails(launch_text(text, &arg, 1), TG_ERROR_DEVICE, "Y");
}

static void tensor_maps_follow_the_strides(void **state)
{
    (void)state;
    static const char text[] = "tilegen 1\nkernel fetch\ntensor X: f32[b, h, m, n]\ntensor Y: f32[8, 32]\n"
                               "launch warps 8\ngrid 1\npipe ring: stages 1, tma {\n tile: f32[8, 32]\n}\n"
                               "role loader: warps 4 {\n let s = acquire(ring)\n copy(s.tile, X[1, 2, 0 +: "
                               "8, 0 +: 32])\n commit(ring)\n}\n"
                               "role storer: warps 4 {\n let s = wait(ring)\n store(Y[:, :], load(s.tile, "
                               "row_layout(8, 32, 2)))\n release(ring)\n}\n";
    _Alignas(16) float source[5][3][8], result[8][32];
    for (int i = 0; i < 5 * 3 * 8; i++)
        source[i / 24][i / 8 % 3][i % 8] = (float)i;
    tg_arg args[] = {tg_arg_tensor("X", source, TG_F32, 4, (int64_t[]){2, 3, 5, 7}),
                     tg_arg_tensor("Y", result, TG_F32, 2, (int64_t[]){8, 32})};
    memcpy(args[0].strides, (int64_t[]){0, 8, 24, 1}, sizeof args[0].strides);
    assert_ok(launch_text(text, args, 2));
    for (int i = 0; i < 8 * 32; i++)
        assert_true(result[i / 32][i % 32] == (i / 32 < 5 && i % 32 < 7 ? source[i / 32][2][i % 32] : 0));
    args[0].strides[2] = 0;
    assert_fails(launch_text(text, args, 2), TG_ERROR_INPUT, "cannot repeat a row");
    args[0].strides[2] = INT64_C(1) << 38;
    assert_fails(launch_text(text, args, 2), TG_ERROR_INPUT, "2^40");
    args[0].shape[2] = 0;
    assert_fails(launch_text(text, args, 2), TG_ERROR_INPUT, "empty");
}

static int open_simulator(void **state)
{
    (void)state;
    simulated = tg_config_init();
    assert_ok(tg_sim_create(&simulated.sim, NULL));
    assert_ok(tg_kernel_from_tile(&simulated_kernel, scaled, "scaled.tile", NULL, 0, &simulated));
    return 0;
}

static int close_simulator(void **state)
{
    (void)state;
    tg_kernel_destroy(simulated_kernel);
    tg_sim_destroy(simulated.sim);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_product_comes_in_every_form),
        scratch_test(only_an_equal_kernel_is_a_hit),
        scratch_test(parameters_must_fit_in_4_kib),
        scratch_test(source_depends_on_neither_history_nor_rounding_mode),
        scratch_test(the_environment_asks_for_dumps_and_a_log),
        scratch_test(bad_requests_are_refused),
        scratch_test(arguments_of_every_kind_arrive),
        scratch_test(arguments_that_break_a_promise_are_refused),
        scratch_test(parameters_are_listed),
        scratch_test(a_grid_may_be_empty_but_not_undefined_or_too_large),
        scratch_test(the_simulator_knows_each_tensors_bounds),
        scratch_test(tensor_maps_follow_the_strides),
    };
    return cmocka_run_group_tests(tests, open_simulator, close_simulator);
}
