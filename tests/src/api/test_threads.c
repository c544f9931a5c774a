/* Many threads with small stacks, at once. Usage: test_threads STANDIN_NVRTC */
#include <stdlib.h>

#include "runtime/device.h"
#include "sample.h"
#include "standin_cuda.h"
#include "support.h"

enum { THREADS = 64 };

static tg_problem placed(int64_t m, int64_t n)
{
    tg_problem problem = tg_problem_init(TG_BF16, m, n, 64);
    problem.a = pointer_from_device(1 << 20);
    problem.b = pointer_from_device(2 << 20);
    problem.d = pointer_from_device(3 << 20);
    return problem;
}

static void ask_for_one_kernel(int index)
{
    tg_problem problem = placed(64, 64);
    (void)index;
    REQUIRE(tg_matmul(&problem, NULL, NULL) == TG_OK);
}

static void ask_from_all_threads(void)
{
    run_on_small_stacks(ask_for_one_kernel, THREADS);
}

static int occurrences(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

static void a_cold_start_compiles_and_loads_once(void **state)
{
    (void)state;
    char *log = capture_log(ask_from_all_threads);
    assert_int_equal(occurrences(log, "started the driver"), 1);
    assert_int_equal(occurrences(log, ": compiled in"), 1);
    assert_int_equal(standin_cuda.loads, 1);
    assert_int_equal(standin_cuda.launches, THREADS);
    assert_int_equal(standin_cuda.primary_retains[0], 1);
    free(log);
}

static tg_plan *shared_plan;

static void do_a_bit_of_everything(int index)
{
    for (int round = 0; round < 4; round++) {
        tg_problem problem = placed(1 + index, 64);
        tg_kernel *kernel = tg_plan_kernel(shared_plan, problem.m);
        tg_kernel_info info = {.size = sizeof info};
        tg_plan *plan;
        const char *text;
        REQUIRE(tg_plan_launch(shared_plan, &problem, NULL, 0, NULL) == TG_OK);
        switch ((index + round) % 8) {
        case 0:
            tg_matmul_forget();
            break;
        case 1:
            REQUIRE(tg_plan_create(&plan, &problem, NULL) == TG_OK);
            tg_plan_destroy(plan);
            break;
        case 2:
            REQUIRE(tg_kernel_emit(kernel, (tg_format)(round % 3), &text, NULL) == TG_OK && *text);
            REQUIRE(tg_kernel_get_info(kernel, &info) == TG_OK && info.threads > 0);
            break;
        case 3:
            problem.m = -index - 1; /* each thread reads its own message */
            REQUIRE(tg_matmul(&problem, NULL, NULL) == TG_ERROR_INPUT);
            REQUIRE(strtol(tg_last_error() + strlen("m is "), NULL, 10) == problem.m);
            break;
        case 4:
            REQUIRE(tg_cache_prune(0, NULL, NULL) == TG_OK);
            break;
        default:
            problem.pitch_a = 64 + index % 2;
            REQUIRE(tg_matmul(&problem, NULL, NULL) == TG_OK);
        }
        REQUIRE(standin_cuda_context_depth() == 0);
    }
}

static void all_calls_may_run_side_by_side(void **state)
{
    (void)state;
    tg_problem problem = placed(1, 64);
    assert_ok(tg_plan_create_range(&shared_plan, &problem, 1, THREADS, NULL));
    run_on_small_stacks(do_a_bit_of_everything, THREADS);
    tg_plan_destroy(shared_plan);
    assert_int_equal(standin_cuda.live_objects, 0);
}

static tg_config simulated;

static void multiply_in_simulator(int index)
{
    Sample sample = sample_create(tg_problem_init(TG_F16, 1 + index % 16, 16, 16), NULL);
    REQUIRE(tg_matmul(&sample.problem, &simulated, NULL) == TG_OK && sample_is_right(&sample, NULL));
    sample_destroy(&sample);
}

static void one_simulator_serves_all_threads(void **state)
{
    (void)state;
    simulated = tg_config_init();
    assert_ok(tg_sim_create(&simulated.sim, NULL));
    run_on_small_stacks(multiply_in_simulator, THREADS);
    tg_sim_destroy(simulated.sim);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_cold_start_compiles_and_loads_once),
        scratch_test(all_calls_may_run_side_by_side),
        scratch_test(one_simulator_serves_all_threads),
    };
    REQUIRE(argc == 2);
    setenv("TILEGEN_NVRTC", argv[1], 1);
    standin_cuda.idle = true;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
