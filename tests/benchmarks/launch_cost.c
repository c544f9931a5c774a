/* What a call costs the host, beside a bare launch of the same kernel and beside cuBLASLt.
 * Usage: launch_cost [--small]
 * --small is a rehearsal, at sizes that the stand-in driver can run. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/log.h"
#include "tools/check.h"
#include "tools/cublaslt.h"
#include "tools/job.h"

enum { EXIT_SKIPPED = 77, COPIES = 2, MAX_ROUNDS = 201, MAX_PARAMETERS = 256 };

typedef struct Sizes {
    int m, n, k;
    int batch, rounds; /* a batch is far shorter than the driver's queue, so that no call waits for the GPU */
} Sizes;

static const Sizes full = {256, 1024, 512, 64, MAX_ROUNDS}, small = {64, 64, 64, 2, 1};
static const Sizes *sizes = &full;
static Runner gpu;
static tg_config config;

/* The library's table of the driver's functions, to listen in on it, and the table as it was. */
static Driver *table, driver;

/* ---- Products ---- */

typedef struct Placed {
    tg_problem host, copies[COPIES];
} Placed;

static Placed place(Cli *cli)
{
    tg_problem problem = tg_problem_init(TG_BF16, sizes->m, sizes->n, sizes->k);
    problem.trans_b = 1;
    job_complete(&problem);
    Placed placed = {.host = problem};
    operands_fill(cli->arena, &placed.host);
    for (int copy = 0; copy < COPIES; copy++) {
        void *addresses[OPERAND_COUNT];
        for (Operand which = 0; which < OPERAND_COUNT; which++) {
            Tensor tensor = operand_tensor(&placed.host, which);
            addresses[which] = runner_upload(cli, &gpu, &tensor);
        }
        placed.copies[copy] = problem;
        operands_point_at(&placed.copies[copy], addresses);
    }
    return placed;
}

/* Leaves the result poisoned, so that it cannot pass for the next one. */
static void check(Cli *cli, const Placed *placed, int copy, const char *whose)
{
    Tensor d = operand_tensor(&placed->host, OPERAND_D);
    void *address = placed->copies[copy].d;
    runner_download(cli, &gpu, &d, address);
    Verdict verdict = check_product(cli->arena, &placed->host);
    check_require(cli->arena, &verdict, whose);
    runner_check(cli, &gpu, driver.fill((uintptr_t)address, POISON, tensor_bytes(&d), gpu.stream),
                 "clear a result");
}

/* ---- Bare launches: what the library gave the driver, kept to be given again ---- */

typedef struct Recording {
    int launches, maps, parameter_count;
    size_t sizes[MAX_PARAMETERS];
    DriverFunction function;
    LaunchConfig config;
    LaunchAttribute attributes[8];
    void *parameters[MAX_PARAMETERS];
    TensorMap values[MAX_PARAMETERS];
} Recording;

static Recording empty_launch, product_launch, *recording;

static DriverResult record(const LaunchConfig *launch, DriverFunction function, void **parameters,
                           void **extra)
{
    (void)extra;
    if (launch->attribute_count > COUNT_OF(recording->attributes))
        return DRIVER_INVALID_VALUE;
    recording->launches++;
    recording->function = function;
    recording->config = *launch;
    recording->config.attributes =
        memcpy(recording->attributes, launch->attributes, launch->attribute_count * sizeof(LaunchAttribute));
    for (int i = 0; i < recording->parameter_count; i++)
        recording->parameters[i] = memcpy(&recording->values[i], parameters[i], recording->sizes[i]);
    return DRIVER_OK;
}

/* The PTX gives the parameters' sizes: an array is a tensor map, and the rest lie in 8-byte words. */
static void start_recording(Cli *cli, Recording *into, tg_kernel *kernel)
{
    const char *ptx;
    size_t size;
    arena_check(cli->arena, tg_kernel_emit(kernel, TG_EMIT_PTX, &ptx, &size));
    *into = (Recording){0};
    const char *at = strstr(ptx, ".entry"), *end = at + strcspn(at, "{");
    while ((at = strstr(at + 1, ".param")) && at < end) {
        bool is_map = at[strcspn(at, ",)[")] == '[';
        into->maps += is_map;
        into->sizes[into->parameter_count++] = is_map ? sizeof(TensorMap) : sizeof(int64_t);
    }
    recording = into;
    table->launch = record;
}

static void stop_recording(Cli *cli, tg_status status)
{
    table->launch = driver.launch;
    arena_check(cli->arena, status);
    if (recording->launches != 1)
        arena_fail(cli->arena, TG_ERROR_INPUT, "the call made %d launches, not one", recording->launches);
}

static tg_status replay(Recording *kept)
{
    DriverResult result = driver.launch(&kept->config, kept->function, kept->parameters, NULL);
    return result == DRIVER_OK ? TG_OK : driver_check(&driver, result, "launch a kernel");
}

/* ---- The cost of a call ---- */

typedef enum Way { EMPTY, BARE, PLAN_FIXED, PLAN_CHANGING, EASY, CUBLASLT, WAY_COUNT } Way;

static const char *const way_names[WAY_COUNT] = {
    [EMPTY] = "cuLaunchKernelEx, an empty kernel",
    [BARE] = "cuLaunchKernelEx, the product's kernel",
    [PLAN_FIXED] = "tg_plan_launch, fixed pointers",
    [PLAN_CHANGING] = "tg_plan_launch, changing pointers",
    [EASY] = "tg_matmul",
    [CUBLASLT] = "cublasLtMatmul, prepared",
};

typedef struct Calls {
    Placed placed;
    tg_plan *plan;
    void *workspace;
    size_t workspace_bytes;
    CublasProduct *peer;
} Calls;

static tg_status call(const Calls *calls, Way way, int index)
{
    const tg_problem *problem = &calls->placed.copies[way == PLAN_CHANGING ? index % COPIES : 0];
    switch (way) {
    case EMPTY:
        return replay(&empty_launch);
    case BARE:
        return replay(&product_launch);
    case EASY:
        return tg_matmul(problem, &config, gpu.stream);
    case CUBLASLT:
        return cublas_launch(calls->peer, 0, problem);
    default:
        return tg_plan_launch(calls->plan, problem, calls->workspace, calls->workspace_bytes, gpu.stream);
    }
}

static double batch_us(Cli *cli, const Calls *calls, Way way)
{
    runner_wait(cli, &gpu);
    tg_status status = TG_OK;
    double start = clock_ms();
    for (int i = 0; i < sizes->batch && status == TG_OK; i++)
        status = call(calls, way, i);
    double us = 1000 * (clock_ms() - start) / sizes->batch;
    arena_check(cli->arena, status);
    return us;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void destroy_kernel(void *kernel)
{
    tg_kernel_destroy(kernel);
}

static void record_bare_launches(Cli *cli, const Calls *calls)
{
    tg_kernel *empty;
    arena_check(cli->arena, tg_kernel_from_tile(&empty, "tilegen 1\nkernel empty\nlaunch warps 1\ngrid 1\n",
                                                "empty.tile", NULL, 0, NULL));
    cli_defer(cli, destroy_kernel, empty);
    start_recording(cli, &empty_launch, empty);
    stop_recording(cli, tg_kernel_launch(empty, NULL, 0, gpu.stream));
    start_recording(cli, &product_launch, tg_plan_kernel(calls->plan, sizes->m));
    stop_recording(cli, call(calls, PLAN_FIXED, 0));
}

static void time_calls(Cli *cli, void *with_peer)
{
    config = tg_config_init();
    runner_open(cli, &gpu, &config);
    table = (Driver *)gpu.driver;
    driver = *table;
    if (runner_attribute(cli, &gpu, DEVICE_MAJOR) == 9)
        config.recipe = TG_RECIPE_WGMMA; /* the dearest to launch, for its tensor maps */
    config.split_k = 1;                  /* so that a call is one launch */
    config.stream_k = TG_OFF;

    int ways = *(bool *)with_peer ? WAY_COUNT : CUBLASLT, rounds = sizes->rounds;
    Calls calls = {.placed = place(cli)};
    calls.plan = job_plan(cli, &calls.placed.copies[0], &config);
    calls.workspace_bytes = tg_plan_workspace_size(calls.plan);
    calls.workspace = runner_allocate(cli, &gpu, calls.workspace_bytes);
    record_bare_launches(cli, &calls);
    if (ways > CUBLASLT) {
        int algorithms;
        calls.peer = cublas_prepare(cli, cublas_open(cli, &gpu), &calls.placed.host, &algorithms);
        arena_check(cli->arena, algorithms ? TG_OK : TG_ERROR_UNAVAILABLE);
    }
    for (int way = BARE; way < ways; way++) {
        batch_us(cli, &calls, way);
        for (int copy = 0; copy < (way == PLAN_CHANGING ? COPIES : 1); copy++)
            check(cli, &calls.placed, copy, way_names[way]);
    }

    double times[WAY_COUNT][MAX_ROUNDS];
    for (int round = 0; round < rounds; round++)
        for (int turn = 0; turn < ways; turn++) {
            int way = (turn + round) % ways; /* nobody always goes first */
            times[way][round] = batch_us(cli, &calls, way);
        }
    runner_wait(cli, &gpu);
    tg_kernel_info info = {.size = sizeof info};
    arena_check(cli->arena, tg_kernel_get_info(tg_plan_kernel(calls.plan, sizes->m), &info));
    printf("%s, %s: %s; %d tensor maps\n", gpu.name, problem_text(cli->arena, &calls.placed.host),
           info.summary, product_launch.maps);
    printf("Host microseconds a call: the median of %d batches of %d, and the quartiles\n", rounds,
           sizes->batch);
    for (int way = 0; way < ways; way++) {
        qsort(times[way], (size_t)rounds, sizeof(double), ascending);
        printf("  %-40s %6.2f  (%.2f to %.2f)\n", way_names[way], times[way][rounds / 2],
               times[way][rounds / 4], times[way][3 * rounds / 4]);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--small") == 0) {
        sizes = &small;
    } else if (argc > 1) {
        fprintf(stderr, "usage: %s [--small]\n", argv[0]);
        return EXIT_BAD_INPUT;
    }
    if (driver_open(&gpu.driver) != TG_OK) {
        printf("skipped, since there is no GPU: %s\n", error_message());
        return EXIT_SKIPPED;
    }
    Cli cli = {.argc = argc, .argv = argv};
    if (cli_scope(&cli, time_calls, &(bool){true}) == TG_OK)
        return EXIT_SUCCESS;
    note("%s; trying again without cuBLASLt", error_message());
    if (cli_scope(&cli, time_calls, &(bool){false}) != TG_OK)
        note("%s", error_message());
    return EXIT_FAILURE;
}
