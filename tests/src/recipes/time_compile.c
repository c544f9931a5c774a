/* How long a new kernel takes with every cache off. Each sample is a new process, in which an empty kernel
 * first pays for NVRTC's start-up. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support.h"

enum { SAMPLES = 9 };
enum { START_UP, WRITING, COMPILING, FIGURES };

static tg_problem problem;
static tg_config config;
static double (*samples)[SAMPLES];
static int sample;

static tg_kernel_info compile(tg_kernel *kernel)
{
    const char *cubin;
    size_t size;
    tg_kernel_info info = {.size = sizeof info};
    REQUIRE(tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, &size) == TG_OK);
    REQUIRE(tg_kernel_get_info(kernel, &info) == TG_OK && info.origin == TG_COMPILED);
    return info;
}

static void take_sample(void)
{
    tg_kernel *kernel;
    REQUIRE(tg_kernel_from_tile(&kernel, "tilegen 1\nkernel empty\nlaunch warps 1\ngrid 1\n", "empty.tile",
                                NULL, 0, NULL) == TG_OK);
    samples[START_UP][sample] = compile(kernel).compile_ms;
    REQUIRE(tg_kernel_from_problem(&kernel, &problem, &config) == TG_OK);
    tg_kernel_info info = compile(kernel);
    samples[WRITING][sample] = info.build_ms;
    samples[COMPILING][sample] = info.compile_ms;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const char *name)
{
    for (sample = 0; sample < SAMPLES; sample++) {
        remove_tree(scratch_path("cache"));
        assert_child_succeeds(start_child(take_sample));
    }
    for (int figure = 0; figure < FIGURES; figure++)
        qsort(samples[figure], SAMPLES, sizeof(double), ascending);
    printf("%-28s start-up %4.0f ms, writing %4.1f ms, compiling %4.0f ms\n", name,
           samples[START_UP][SAMPLES / 2], samples[WRITING][SAMPLES / 2], samples[COMPILING][SAMPLES / 2]);
    fflush(stdout);
}

static void linear_layer(tg_type type, int64_t m, int64_t n, int64_t k, const char *arch)
{
    problem = tg_problem_init(type, m, n, k);
    problem.trans_b = 1;
    config = tg_config_init();
    config.arch = arch;
}

static void new_kernels(void **state)
{
    (void)state;
    set_variable("CUDA_CACHE_DISABLE", "1");
    samples =
        mmap(NULL, FIGURES * sizeof *samples, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(samples, MAP_FAILED);
    linear_layer(TG_BF16, 4096, 4096, 4096, "sm_90a");
    report("bf16");
    config.backend = TG_BACKEND_CUDA;
    report("bf16 through CUDA C");
    linear_layer(TG_BF16, 16, 4096, 4096, "sm_90a");
    report("bf16, m = 16");
    linear_layer(TG_E4M3, 4096, 4096, 4096, "sm_90a");
    report("e4m3");
    linear_layer(TG_F32, 4096, 4096, 4096, "sm_90a");
    report("f32");
    linear_layer(TG_F16, 4096, 4096, 4096, "sm_80");
    report("f16 on sm_80");

    linear_layer(TG_BF16, 2048, 28672, 4096, "sm_90a");
    problem.gated = 1;
    problem.epilogue = "silu(acc0) * acc1";
    report("SwiGLU");
    linear_layer(TG_BF16, 8192, 3072, 768, "sm_90a");
    const int64_t shape[] = {problem.m, problem.n};
    const tg_arg args[] = {tg_arg_tensor("bias", NULL, TG_BF16, 1, shape + 1),
                           tg_arg_tensor("residual", NULL, TG_BF16, 2, shape)};
    problem.epilogue = "gelu(acc + bias) + residual";
    problem.args = args;
    problem.arg_count = COUNT_OF(args);
    report("bias, GELU and residual");
    problem.epilogue = "gelu(acc + bias)";
    problem.arg_count = 1;
    report("bias and GELU");
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(new_kernels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
