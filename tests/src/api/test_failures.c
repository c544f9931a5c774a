/* Each allocation and each driver call fails in turn: the call gives an error or the right result, nothing is
 * left behind, and the same call then works. The linker sends the library's allocations through this file.
 * Usage: test_failures STANDIN_NVRTC */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/compile.h"
#include "runtime/device.h"
#include "sample.h"
#include "standin_cuda.h"
#include "support.h"

/* ---- Allocations ---- */

static atomic_int allocations_until_failure, allocations, live_blocks;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *block);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                          void *argument);

static bool must_fail(void)
{
    allocations++;
    if (allocations_until_failure <= 0 || --allocations_until_failure != 0)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live_blocks++;
    return block;
}

void *__wrap_malloc(size_t size)
{
    return must_fail() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return must_fail() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

void __wrap_free(void *block)
{
    live_blocks -= block != NULL;
    __real_free(block);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                          void *argument)
{
    return must_fail() ? EAGAIN : __real_pthread_create(thread, attributes, body, argument);
}

/* ---- Failing in turn ----
 * Each try is a new process, so that it meets the driver, the caches and the pools cold. */

static struct {
    tg_status (*scenario)(void);
    atomic_int *countdown;
    int turn;
} trial;

static struct {
    bool reached;
    int errors;
    int live_blocks, live_libraries;
} * outcome; /* shared with the child */

static void try_turn(void)
{
    *trial.countdown = trial.turn;
    tg_status status = trial.scenario();
    outcome->reached = trial.turn > 0 && atomic_exchange(trial.countdown, 0) <= 0;
    outcome->errors += status != TG_OK;
    REQUIRE(status == TG_OK || outcome->reached);
    if (status != TG_OK && trial.countdown == &allocations_until_failure)
        REQUIRE(status == TG_ERROR_MEMORY &&
                (strstr(tg_last_error(), "memory") || strstr(tg_last_error(), "thread")));
    else if (status != TG_OK)
        REQUIRE(strstr(tg_last_error(), "error 999"));
    REQUIRE(standin_cuda_context_depth() == 0 && standin_cuda_capture_mode() == CAPTURE_GLOBAL);
    REQUIRE(standin_cuda.live_objects == 0 && standin_cuda.primary_retains[0] <= 1);
    REQUIRE(trial.scenario() == TG_OK);
    tg_matmul_forget();
    memory_cache_trim(0);
    if (trial.turn == 0) {
        outcome->live_blocks = live_blocks;
        outcome->live_libraries = standin_cuda.live_libraries;
    }
    REQUIRE(live_blocks <= outcome->live_blocks && standin_cuda.live_libraries <= outcome->live_libraries);
}

static void fail_in_turn(tg_status (*scenario)(void), atomic_int *countdown)
{
    trial.scenario = scenario;
    trial.countdown = countdown;
    outcome->errors = 0;
    for (trial.turn = 0; trial.turn < 2 || outcome->reached; trial.turn++) {
        remove_tree(scratch_path("cache"));
        assert_child_succeeds(start_child(try_turn));
    }
    print_message("%d turns, of which %d gave an error\n", trial.turn - 2, outcome->errors);
    assert_true(outcome->errors > 3);
}

/* ---- Scenarios. The stand-in is idle, so any address will do. ---- */

static tg_problem placed(tg_problem problem)
{
    problem.a = pointer_from_device(1 << 20);
    problem.b = pointer_from_device(2 << 20);
    problem.d = pointer_from_device(3 << 20);
    return problem;
}

static tg_status multiply(void)
{
    tg_problem problem = placed(workspace_problem());
    tg_config config = workspace_config();
    int launches = standin_cuda.launches;
    RETURN_IF_FAILED(tg_matmul(&problem, &config, NULL));
    REQUIRE(standin_cuda.launches > launches);
    return TG_OK;
}

static tg_status plan_and_launch(void)
{
    tg_problem problem = placed(tg_problem_init(TG_F16, 64, 64, 64));
    problem.epilogue = "relu(acc)";
    tg_plan *plan;
    RETURN_IF_FAILED(tg_plan_create(&plan, &problem, NULL));
    tg_status status = tg_plan_launch(plan, &problem, NULL, 0, NULL);
    tg_plan_destroy(plan);
    return status;
}

static tg_status tune(void)
{
    tg_problem problem = tg_problem_init(TG_F32, 8, 8, 8);
    tg_config config = {.size = sizeof config, .recipe = TG_RECIPE_SIMT, .tile_m = 32, .tile_n = 32};
    return tg_tune(&problem, &config,
                   &(tg_tune_settings){.size = sizeof(tg_tune_settings), .max_seconds = 1e-9}, NULL);
}

static tg_status simulate_a_tile_kernel(void)
{
    static const char text[] =
        "tilegen 1\nkernel twice\ntensor X: f32[m, n], align 4\nlaunch warps 1\ngrid 1\n"
        "let tile = X[0 +: 16, 0 +: 8]\nstore(tile, 2.0 * load(tile, mma_layout(16, 8, 1, 1)))\n";
    float x = 21;
    tg_arg arg = tg_arg_tensor("X", &x, TG_F32, 2, (int64_t[]){1, 1});
    tg_config config = tg_config_init();
    tg_kernel *kernel = NULL;
    const char *cubin;
    RETURN_IF_FAILED(tg_sim_create(&config.sim, NULL));
    tg_status status = tg_kernel_from_tile(&kernel, text, NULL, NULL, 0, &config);
    if (status == TG_OK)
        status = tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, NULL);
    if (status == TG_OK)
        status = tg_kernel_launch(kernel, &arg, 1, NULL);
    REQUIRE(status != TG_OK || x == 42);
    tg_kernel_destroy(kernel);
    tg_sim_destroy(config.sim);
    return status;
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    fail_in_turn(multiply, &allocations_until_failure);
    fail_in_turn(plan_and_launch, &allocations_until_failure);
    fail_in_turn(tune, &allocations_until_failure);
    fail_in_turn(simulate_a_tile_kernel, &allocations_until_failure);
}

static void each_driver_call_may_fail(void **state)
{
    (void)state;
    fail_in_turn(multiply, &standin_cuda.calls_until_failure);
    fail_in_turn(plan_and_launch, &standin_cuda.calls_until_failure);
    fail_in_turn(tune, &standin_cuda.calls_until_failure);
}

/* ---- What a launch does not do ---- */

static void launch_and_count(void)
{
    tg_problem problem = placed(workspace_problem());
    tg_config config = workspace_config();
    tg_plan *plan;
    REQUIRE(tg_plan_create_range(&plan, &problem, 1, 500, &config) == TG_OK);
    int host_allocations = allocations, loads = standin_cuda.loads;
    for (problem.m = 1; problem.m <= 500; problem.m++) {
        REQUIRE(tg_plan_launch(plan, &problem, pointer_from_device(4 << 20), tg_plan_workspace_size(plan),
                               NULL) == TG_OK);
        REQUIRE(tg_plan_launch(plan, &problem, NULL, 0, NULL) == TG_OK);
    }
    REQUIRE(standin_cuda.launches >= 1000);
    REQUIRE(allocations == host_allocations && standin_cuda.loads == loads);
    REQUIRE(standin_cuda.allocations == 0 && standin_cuda.synchronizations == 0);
}

static void a_plans_launch_never_compiles_allocates_or_synchronises(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(launch_and_count));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_allocation_may_fail),
        scratch_test(each_driver_call_may_fail),
        scratch_test(a_plans_launch_never_compiles_allocates_or_synchronises),
    };
    REQUIRE(argc == 2);
    setenv("TILEGEN_NVRTC", argv[1], 1);
    standin_cuda.idle = true;
    outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
