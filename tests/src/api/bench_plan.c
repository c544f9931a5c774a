/* The processor time of a new process's first plan, when its kernels are in the disk cache, and of a launch.
 * The driver is the stand-in, so a real driver's time comes on top. */
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "sample.h"
#include "standin_cuda.h"
#include "support.h"

enum { SAMPLES = 21, LAUNCHES = 1000000 };

typedef struct Case {
    const char *name;
    tg_type dtype;
    int64_t m, n, k;
    const char *epilogue;
} Case;

static const Case cases[] = {
    {"bf16 4096x4096x4096", TG_BF16, 4096, 4096, 4096, NULL},
    {"bf16 2048x14336x4096, gelu", TG_BF16, 2048, 14336, 4096, "gelu(acc)"},
    {"bf16 16x4096x4096", TG_BF16, 16, 4096, 4096, NULL},
    {"e4m3 4096x4096x4096", TG_E4M3, 4096, 4096, 4096, NULL},
    {"f16 256x256x256", TG_F16, 256, 256, 256, NULL},
    {"f16 4095x4097x4099", TG_F16, 4095, 4097, 4099, NULL},
    {"f32 2048x2048x2048", TG_F32, 2048, 2048, 2048, NULL},
};

typedef struct Outcome {
    double ms;
    int kernels, loaded_nvrtc;
} Outcome;

static const Case *current;
static Outcome *outcome; /* shared with the child */

static double processor_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static int is_nvrtc(struct dl_phdr_info *object, size_t size, void *user)
{
    (void)size, (void)user;
    return strstr(object->dlpi_name, "libnvrtc") != NULL;
}

static void make_plan(void)
{
    DriverContext context;
    tg_plan *plan;
    tg_problem problem = tg_problem_init(current->dtype, current->m, current->n, current->k);
    problem.trans_b = 1;
    problem.epilogue = current->epilogue;
    standin_cuda.idle = true;
    REQUIRE(enter_gpu(&context));
    double start = processor_ms();
    REQUIRE(tg_plan_create(&plan, &problem, NULL) == TG_OK);
    double ms = processor_ms() - start;
    *outcome = (Outcome){ms, standin_cuda.loads, dl_iterate_phdr(is_nvrtc, NULL)};
}

static int faster_first(const void *left, const void *right)
{
    const Outcome *a = left, *b = right;
    return (a->ms > b->ms) - (a->ms < b->ms);
}

static void plans_from_the_disk_cache(void **state)
{
    (void)state;
    outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(outcome, MAP_FAILED);
    for (current = cases; current < cases + COUNT_OF(cases); current++) {
        Outcome samples[SAMPLES];
        assert_child_succeeds(start_child(make_plan)); /* fills the cache */
        for (int i = 0; i < SAMPLES; i++) {
            assert_child_succeeds(start_child(make_plan));
            assert_false(outcome->loaded_nvrtc);
            samples[i] = *outcome;
        }
        qsort(samples, SAMPLES, sizeof *samples, faster_first);
        printf("%-28s %d kernels, median %.1f ms, least %.1f ms\n", current->name, samples->kernels,
               samples[SAMPLES / 2].ms, samples->ms);
    }
}

/* The stand-in's own work, tensor maps included, is counted too. */
static void launches_with_changing_pointers(void **state)
{
    (void)state;
    DriverContext context;
    tg_plan *plan;
    tg_problem problem = tg_problem_init(TG_BF16, 4096, 4096, 4096);
    problem.trans_b = 1;
    standin_cuda.idle = true;
    assert_non_null(enter_gpu(&context));
    assert_ok(tg_plan_create(&plan, &problem, NULL));
    assert_ok(tg_matmul_prepare(&problem, problem.m, problem.m, NULL));
    for (int easy = 0; easy < 2; easy++) {
        double start = processor_ms();
        for (uintptr_t i = 1; i <= LAUNCHES; i++) {
            problem.a = (void *)(i << 32);
            problem.b = (void *)(i << 32 | 1U << 30);
            problem.d = (void *)(i << 32 | 2U << 30);
            REQUIRE((easy ? tg_matmul(&problem, NULL, NULL)
                          : tg_plan_launch(plan, &problem, NULL, 0, NULL)) == TG_OK);
        }
        printf("%-28s %.0f ns\n", easy ? "tg_matmul" : "tg_plan_launch",
               1e6 * (processor_ms() - start) / LAUNCHES);
    }
    tg_plan_destroy(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(plans_from_the_disk_cache),
        scratch_test(launches_with_changing_pointers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
