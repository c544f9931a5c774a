/* Streams, graphs, threads, fork and tuning, through the driver alone. It runs on a GPU or on the stand-in.
 * Usage: test_streams ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "runtime/device.h"
#include "sample.h"
#include "support.h"

#define assert_driver(call) assert_ok(driver_check(driver, driver->call, #call))

static const Driver *driver;
static DriverContext primary;
static int rounds;

static void one_plan_serves_two_streams(void **state)
{
    (void)state;
    tg_config config = workspace_config();
    tg_problem problem = workspace_problem();
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &problem, &config));
    size_t size = tg_plan_workspace_size(plan);
    struct {
        Sample sample;
        tg_stream stream;
        DevicePointer workspace;
    } lanes[2];
    for (int i = 0; i < 2; i++) {
        lanes[i].sample = sample_create(problem, driver);
        assert_driver(stream_create(&lanes[i].stream, STREAM_NON_BLOCKING));
        assert_driver(allocate(&lanes[i].workspace, size));
    }
    for (int round = 1; round <= rounds; round++) {
        for (int i = 0; i < 2; i++) {
            assert_driver(fill(lanes[i].workspace, 0xFF, size, lanes[i].stream));
            assert_ok(tg_plan_launch(plan, &lanes[i].sample.problem, pointer_from_device(lanes[i].workspace),
                                     size, lanes[i].stream));
        }
        for (int i = 0; i < 2 && round % 10 == 0; i++)
            assert_true(sample_is_right(&lanes[i].sample, lanes[i].stream));
    }
    for (int i = 0; i < 2; i++) {
        assert_driver(stream_destroy(lanes[i].stream));
        assert_driver(free(lanes[i].workspace));
        sample_destroy(&lanes[i].sample);
    }
    tg_plan_destroy(plan);
}

/* Column-major, B times A is the row-major A times B. */
static void the_cublas_like_call_runs_on_its_stream(void **state)
{
    (void)state;
    Sample sample = sample_create(tg_problem_init(TG_F16, 72, 136, 200), driver);
    const tg_problem *p = &sample.problem;
    const float one = 1, zero = 0;
    tg_stream stream;
    assert_driver(stream_create(&stream, STREAM_NON_BLOCKING));
    assert_ok(tg_gemm_ex(stream, TG_OP_N, TG_OP_N, p->n, p->m, p->k, &one, p->b, TG_F16, p->n, 0, p->a,
                         TG_F16, p->k, 0, &zero, p->d, TG_F16, p->n, 0, 1, TG_F32, NULL));
    assert_true(sample_is_right(&sample, stream));
    assert_driver(stream_destroy(stream));
    sample_destroy(&sample);
}

static void spoil_inputs(const Sample *sample, tg_stream stream)
{
    for (Matrix matrix = MATRIX_A; matrix < MATRIX_D; matrix++)
        if (sample->bytes[matrix])
            assert_driver(fill((uintptr_t)sample->memory[matrix], 0xFF, sample->bytes[matrix], stream));
}

static void launch_in_a_graph(const tg_plan *plan, Sample *sample, tg_stream stream)
{
    DriverGraph graph;
    DriverGraphExec replay;
    assert_driver(capture_begin(stream, CAPTURE_GLOBAL));
    assert_ok(tg_plan_launch(plan, &sample->problem, NULL, 0, stream));
    assert_driver(capture_end(stream, &graph));
    assert_true(sample_is_untouched(sample));
    assert_driver(graph_instantiate(&replay, graph, 0));
    assert_driver(graph_launch(replay, stream));
    assert_true(sample_is_right(sample, stream));
    assert_driver(graph_exec_destroy(replay));
    assert_driver(graph_destroy(graph));
}

/* With tensor maps, with plain pointers, and with no A or B. */
static void a_repeated_launch_follows_its_addresses_and_stream(void **state)
{
    (void)state;
    for (int variant = 0; variant < 3; variant++) {
        tg_problem problem = tg_problem_init(TG_F16, 64, 64, 32);
        problem.alpha = variant < 2;
        problem.beta = variant != 1;
        tg_config config = {.size = sizeof config, .recipe = variant ? TG_RECIPE_MMA : TG_RECIPE_WGMMA};
        Sample samples[] = {sample_create(problem, driver), sample_create(problem, driver)};
        tg_plan *plan;
        tg_stream stream;
        assert_ok(tg_plan_create(&plan, &problem, &config));
        assert_driver(stream_create(&stream, 0));
        for (int round = 0; round < 4; round++) {
            if (round == 3)
                spoil_inputs(&samples[0], stream);
            assert_ok(tg_plan_launch(plan, &samples[round % 2].problem, NULL, 0, NULL));
            assert_true(sample_is_right(&samples[round % 2], NULL));
            assert_true(sample_is_untouched(&samples[1 - round % 2]));
        }
        launch_in_a_graph(plan, &samples[1], stream);
        assert_driver(stream_destroy(stream));
        tg_plan_destroy(plan);
        sample_destroy(&samples[0]);
        sample_destroy(&samples[1]);
    }
}

/* The first use of the kernels, and of the workspace pool, is inside the capture. */
static void a_graph_outlives_later_calls_and_its_plan(void **state)
{
    (void)state;
    tg_config config = workspace_config();
    tg_problem problem = workspace_problem();
    problem.dtype = TG_BF16;
    Sample captured = sample_create(problem, driver);
    problem.m *= 5;
    Sample larger = sample_create(problem, driver);
    tg_stream stream;
    DriverGraph graph;
    DriverGraphExec replay;
    assert_driver(stream_create(&stream, 0));
    assert_driver(capture_begin(stream, CAPTURE_GLOBAL));
    assert_ok(tg_matmul(&captured.problem, &config, stream));
    assert_driver(capture_end(stream, &graph));
    assert_driver(graph_instantiate(&replay, graph, 0));
    assert_true(sample_is_untouched(&captured));
    for (int i = 0; i < 2; i++) {
        assert_ok(tg_matmul(&larger.problem, &config, stream));
        assert_true(sample_is_right(&larger, stream));
        tg_matmul_forget();
        assert_driver(graph_launch(replay, stream));
        assert_true(sample_is_right(&captured, stream));
    }
    assert_driver(graph_exec_destroy(replay));
    assert_driver(graph_destroy(graph));
    assert_driver(stream_destroy(stream));
    sample_destroy(&captured);
    sample_destroy(&larger);
}

static Sample shared_sample;
static tg_plan *shared_plan;
static tg_stream shared_stream;

static void require_no_context(void)
{
    DriverContext current;
    REQUIRE(!driver->context_current(&current) && !current);
}

static void launch_plan_with_no_context(int index)
{
    (void)index;
    REQUIRE(tg_plan_launch(shared_plan, &shared_sample.problem, NULL, 0, shared_stream) == TG_OK);
    require_no_context();
}

static void a_new_thread_can_launch_and_is_left_without_a_context(void **state)
{
    (void)state;
    shared_sample = sample_create(tg_problem_init(TG_F16, 32, 32, 32), driver);
    assert_ok(tg_plan_create(&shared_plan, &shared_sample.problem, NULL));
    shared_stream = NULL;
    run_on_small_stacks(launch_plan_with_no_context, 1);
    assert_true(sample_is_right(&shared_sample, NULL));
    assert_driver(stream_create(&shared_stream, STREAM_NON_BLOCKING));
    run_on_small_stacks(launch_plan_with_no_context, 1);
    assert_true(sample_is_right(&shared_sample, shared_stream));
    assert_driver(stream_destroy(shared_stream));
    tg_plan_destroy(shared_plan);
    sample_destroy(&shared_sample);
}

static void multiply_with_workspace(int index)
{
    (void)index;
    tg_config config = workspace_config();
    REQUIRE(tg_matmul(&shared_sample.problem, &config, shared_stream) == TG_OK);
}

static void another_threads_capture_is_not_ruined(void **state)
{
    (void)state;
    tg_problem problem = workspace_problem();
    problem.alpha = 2;
    shared_sample = sample_create(problem, driver);
    tg_stream capturing;
    DriverGraph graph;
    assert_driver(stream_create(&capturing, STREAM_NON_BLOCKING));
    assert_driver(stream_create(&shared_stream, STREAM_NON_BLOCKING));
    assert_driver(capture_begin(capturing, CAPTURE_GLOBAL));
    run_on_small_stacks(multiply_with_workspace, 1);
    assert_driver(capture_end(capturing, &graph));
    assert_true(sample_is_right(&shared_sample, shared_stream));
    assert_driver(graph_destroy(graph));
    assert_driver(stream_destroy(capturing));
    assert_driver(stream_destroy(shared_stream));
    sample_destroy(&shared_sample);
}

static void tuning_leaves_an_output_over_c_alone(void **state)
{
    (void)state;
    enum { SIDE = 64, ONE = 0x3C00, SIXTY_FIVE = 0x5410 };
    uint16_t elements[SIDE * SIDE];
    for (int i = 0; i < COUNT_OF(elements); i++)
        elements[i] = ONE;
    DevicePointer ones, output;
    assert_driver(allocate(&ones, sizeof elements));
    assert_driver(allocate(&output, sizeof elements));
    assert_driver(upload(ones, elements, sizeof elements));
    assert_driver(upload(output, elements, sizeof elements));
    tg_problem problem = tg_problem_init(TG_F16, SIDE, SIDE, SIDE);
    problem.a = problem.b = pointer_from_device(ones);
    problem.c = problem.d = pointer_from_device(output);
    problem.beta = 1;
    tg_tune_result result = {.size = sizeof result};
    assert_ok(tg_tune(&problem, NULL, &(tg_tune_settings){.size = sizeof(tg_tune_settings), .max_seconds = 2},
                      &result));
    assert_true(result.timed >= 1 && result.best_us <= result.default_us);
    assert_ok(tg_matmul(&problem, NULL, NULL));
    assert_driver(download(elements, output, sizeof elements));
    for (int i = 0; i < COUNT_OF(elements); i++)
        assert_int_equal(elements[i], SIXTY_FIVE);
    assert_driver(free(ones));
    assert_driver(free(output));
}

/* ---- fork ---- */

static void multiply_on_gpu(void)
{
    driver = enter_gpu(&primary);
    REQUIRE(driver);
    Sample sample = sample_create(tg_problem_init(TG_F16, 32, 32, 32), driver);
    REQUIRE(tg_matmul(&sample.problem, &(tg_config){.size = sizeof(tg_config), .arch = "sm_75"}, NULL) ==
            TG_OK);
    REQUIRE(sample_is_right(&sample, NULL));
}

static void a_child_of_a_process_that_only_compiled_can_run(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 32, 32, 32);
    tg_kernel *kernel;
    const char *cubin;
    assert_ok(
        tg_kernel_from_problem(&kernel, &problem, &(tg_config){.size = sizeof(tg_config), .arch = "sm_75"}));
    assert_ok(tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, NULL));
    assert_child_succeeds(start_child(multiply_on_gpu));
    tg_kernel_destroy(kernel);
}

static void require_fork_error(void)
{
    REQUIRE(tg_matmul(&shared_sample.problem, NULL, NULL) == TG_ERROR_UNAVAILABLE);
    REQUIRE(strstr(tg_last_error(), "forked"));
}

static void a_child_forked_after_gpu_use_gets_an_error(void **state)
{
    (void)state;
    shared_sample = sample_create(tg_problem_init(TG_F16, 32, 32, 32), driver);
    assert_ok(tg_matmul(&shared_sample.problem, NULL, NULL));
    assert_child_succeeds(start_child(require_fork_error));
    assert_true(sample_is_right(&shared_sample, NULL));
    sample_destroy(&shared_sample);
}

static void exit_with_0_if_there_is_a_gpu(void)
{
    _Exit(tg_probe(TG_DRIVER, NULL, 0) != TG_OK);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest before_the_driver[] = {
        scratch_test(a_child_of_a_process_that_only_compiled_can_run)};
    const struct CMUnitTest tests[] = {
        scratch_test(a_graph_outlives_later_calls_and_its_plan),
        scratch_test(one_plan_serves_two_streams),
        scratch_test(the_cublas_like_call_runs_on_its_stream),
        scratch_test(a_repeated_launch_follows_its_addresses_and_stream),
        scratch_test(a_new_thread_can_launch_and_is_left_without_a_context),
        scratch_test(another_threads_capture_is_not_ruined),
        scratch_test(tuning_leaves_an_output_over_c_alone),
        scratch_test(a_child_forked_after_gpu_use_gets_an_error),
    };
    REQUIRE(argc == 2);
    rounds = (int)strtol(argv[1], NULL, 10);
    int status;
    if (waitpid(start_child(exit_with_0_if_there_is_a_gpu), &status, 0) < 0 || status != 0) {
        puts("skipped: there is no GPU");
        return 77;
    }
    int failures = cmocka_run_group_tests(before_the_driver, NULL, NULL);
    driver = enter_gpu(&primary);
    REQUIRE(driver);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
