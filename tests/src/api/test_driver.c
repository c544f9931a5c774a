/* What the library asks of the driver, as the stand-in sees it, and what it does with a poor toolchain. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/device.h"
#include "sample.h"
#include "standin_cuda.h"
#include "support.h"

/* The context is found and identified in two calls, three maps are moved, and the kernel is launched. */
enum { DRIVER_CALLS_IN_A_REPEAT = 6 };

static const Driver *driver;
static DriverContext primary;

static int with_dumps(void **state)
{
    int result = enter_scratch_folder(state);
    set_variable("TILEGEN_DUMP_DIR", scratch_path("dumps")); /* where the stand-in finds a cubin's PTX */
    tg_matmul_forget();
    return result;
}
#define driver_test(test) cmocka_unit_test_setup_teardown(test, with_dumps, leave_scratch_folder)

static void require_right(const tg_config *config, bool from_cubin)
{
    Sample sample = sample_create(tg_problem_init(TG_F16, 32, 32, 32), driver);
    REQUIRE(tg_matmul(&sample.problem, config, NULL) == TG_OK);
    REQUIRE(sample_is_right(&sample, NULL));
    REQUIRE(standin_cuda.last_launch.from_cubin == from_cubin);
    sample_destroy(&sample);
}

static void require_refused(const tg_config *config, tg_status status, const char *words)
{
    tg_problem problem = tg_problem_init(TG_F16, 32, 32, 32);
    tg_plan *plan;
    REQUIRE(tg_plan_create(&plan, &problem, config) == status && !plan);
    REQUIRE(strstr(tg_last_error(), words));
}

/* ---- Toolchains, each in a process that has not yet opened the driver ---- */

static void meet_broken_drivers(void)
{
    standin_cuda.init_result = DRIVER_STUB_LIBRARY;
    require_refused(NULL, TG_ERROR_UNAVAILABLE, "stubs folder");
    standin_cuda.init_result = DRIVER_NO_DEVICE;
    require_refused(NULL, TG_ERROR_UNAVAILABLE, "CUDA_VISIBLE_DEVICES");
    standin_cuda.init_result = DRIVER_MISMATCH;
    require_refused(NULL, TG_ERROR_UNAVAILABLE, "reboot");

    tg_problem problem = tg_problem_init(TG_F16, 32, 32, 32);
    tg_kernel *kernel;
    tg_kernel_info info = {.size = sizeof info};
    REQUIRE(tg_kernel_from_problem(&kernel, &problem, NULL) == TG_OK &&
            tg_kernel_get_info(kernel, &info) == TG_OK);
    REQUIRE(strcmp(info.arch, "sm_90a") == 0);

    standin_cuda.init_result = DRIVER_OK;
    driver = enter_gpu(&primary);
    require_right(NULL, true);
}

static void a_broken_driver_is_named_and_tried_again(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(meet_broken_drivers));
}

static void run_ptx_but_not_cuda_c(void)
{
    driver = enter_gpu(&primary);
    require_right(NULL, false);
    require_refused(&(tg_config){.size = sizeof(tg_config), .backend = TG_BACKEND_CUDA}, TG_ERROR_UNAVAILABLE,
                    "pip install nvidia-cuda-nvrtc");
}

static void with_no_nvrtc_the_driver_compiles(void **state)
{
    (void)state;
    set_variable("TILEGEN_NVRTC", scratch_path("libnvrtc.so.13"));
    assert_child_succeeds(start_child(run_ptx_but_not_cuda_c));
}

static void with_nvrtc_newer_than_the_driver_the_driver_compiles(void **state)
{
    (void)state;
    write_file(scratch_path("libnvrtc.so.13"), "", 0);
    set_variable("TILEGEN_NVRTC", scratch_path("libnvrtc.so.13"));
    standin_cuda.version = 12040;
    int child = start_child(run_ptx_but_not_cuda_c);
    standin_cuda.version = 13000;
    assert_child_succeeds(child);
}

static void multiply_with_no_pools(void)
{
    standin_cuda.no_pools = true;
    driver = enter_gpu(&primary);
    Sample sample = sample_create(workspace_problem(), driver);
    tg_config config = workspace_config();
    int allocations = standin_cuda.allocations;
    REQUIRE(tg_matmul(&sample.problem, &config, NULL) == TG_OK && sample_is_right(&sample, NULL));
    REQUIRE(standin_cuda.allocations == allocations);
}

static void a_gpu_with_no_memory_pools_needs_none(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(multiply_with_no_pools));
}

/* The last launch is the one that adds the parts up. */
static bool finish_overlaps(tg_toggle dependent_launch)
{
    Sample sample = sample_create(workspace_problem(), driver);
    tg_config config = {.size = sizeof config, .split_k = 9, .dependent_launch = dependent_launch};
    REQUIRE(tg_matmul(&sample.problem, &config, NULL) == TG_OK && sample_is_right(&sample, NULL));
    sample_destroy(&sample);
    return standin_cuda.last_launch.dependent;
}

static void overlap_with_an_old_driver(void)
{
    standin_cuda.version = 12020;
    driver = enter_gpu(&primary);
    REQUIRE(!finish_overlaps(TG_AUTO) && !finish_overlaps(TG_ON));
}

static void a_driver_whose_graphs_cannot_overlap_is_not_asked_to(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(overlap_with_an_old_driver));
}

static void the_finish_overlaps_its_product_unless_forbidden(void **state)
{
    (void)state;
    assert_true(finish_overlaps(TG_AUTO) && finish_overlaps(TG_ON) && !finish_overlaps(TG_OFF));
}

static void plan_with_no_context(void)
{
    tg_problem problem = tg_problem_init(TG_F16, 32, 32, 32);
    tg_plan *plan;
    for (int i = 0; i < 3; i++) {
        REQUIRE(tg_plan_create(&plan, &problem, NULL) == TG_OK);
        REQUIRE(standin_cuda_context_depth() == 0 && standin_cuda.primary_retains[0] == 1);
        tg_plan_destroy(plan);
    }
    REQUIRE(standin_cuda.loads == 1 && standin_cuda.inits == 1);
}

static void with_no_context_the_primary_one_is_borrowed(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(plan_with_no_context));
}

/* ---- Outlines ---- */

static void multiply_with_a_workspace(void)
{
    if (!driver)
        driver = enter_gpu(&primary);
    Sample sample = sample_create(workspace_problem(), driver);
    tg_config config = workspace_config();
    REQUIRE(tg_matmul(&sample.problem, &config, NULL) == TG_OK && sample_is_right(&sample, NULL));
    sample_destroy(&sample);
}

static void add_region(void *text, const tg_region *region)
{
    fprintf(text, "%s %d %d\n", region->name, region->offset, region->bytes);
}

/* Leaves in the file "facts" what a plan's kernel says of itself. */
static void multiply_and_describe(void)
{
    driver = enter_gpu(&primary);
    Sample sample = sample_create(tg_problem_init(TG_F16, 256, 64, 64), driver);
    tg_config config = {.size = sizeof config, .recipe = TG_RECIPE_WGMMA, .cluster_m = 2, .split_k = 1};
    tg_plan *plan;
    tg_kernel_info info = {.size = sizeof info};
    const char *ptx;
    REQUIRE(tg_plan_create(&plan, &sample.problem, &config) == TG_OK);
    REQUIRE(tg_plan_launch(plan, &sample.problem, NULL, 0, NULL) == TG_OK && sample_is_right(&sample, NULL));
    tg_kernel *kernel = tg_plan_kernel(plan, sample.problem.m);
    FILE *facts = fopen(scratch_path("facts"), "w");
    REQUIRE(facts && tg_kernel_get_info(kernel, &info) == TG_OK);
    REQUIRE(tg_kernel_list_regions(kernel, add_region, facts) == TG_OK);
    REQUIRE(tg_kernel_emit(kernel, TG_EMIT_PTX, &ptx, NULL) == TG_OK);
    fprintf(facts, "%s %d %d %d %d\n%s", info.name, info.threads, info.shared_bytes, info.cluster_size,
            info.registers, ptx);
    REQUIRE(fclose(facts) == 0);
}

static void run_both_in_new_processes(void)
{
    assert_child_succeeds(start_child(multiply_with_a_workspace));
    assert_child_succeeds(start_child(multiply_and_describe));
}

static void remove_unless_outline(void *removed, const tg_cache_entry *entry)
{
    if (!strstr(entry->name, ".outline"))
        *(int *)removed += remove(entry->file) == 0;
}

static void a_later_process_launches_from_the_outline(void **state)
{
    (void)state;
    run_both_in_new_processes();
    char *lowered = read_file(scratch_path("facts"), NULL);
    set_variable("STANDIN_CUDA_DUMPS", scratch_path("dumps"));
    set_variable("TILEGEN_DUMP_DIR", NULL); /* which would have every kernel lowered */
    for (int cubins_are_gone = 0; cubins_are_gone < 2; cubins_are_gone++) {
        char *log = capture_log(run_both_in_new_processes),
             *outlined = read_file(scratch_path("facts"), NULL);
        assert_contains(log, "was not lowered");
        assert_int_equal(strstr(log, "loaded NVRTC") != NULL, cubins_are_gone);
        assert_string_equal(outlined, lowered);
        free(log);
        free(outlined);
        int removed = 0;
        assert_ok(tg_cache_list(remove_unless_outline, &removed));
        assert_int_equal(removed, count_files(scratch_path("cache")));
    }
    free(lowered);
}

/* ---- With the driver open ---- */

static void an_older_target_runs_as_ptx_and_a_newer_is_refused(void **state)
{
    (void)state;
    require_right(&(tg_config){.size = sizeof(tg_config), .arch = "sm_80"}, false);
    require_right(&(tg_config){.size = sizeof(tg_config), .arch = "sm_90"}, true);
    require_refused(&(tg_config){.size = sizeof(tg_config), .arch = "sm_100"}, TG_ERROR_INPUT,
                    "which is sm_90");
}

static void launch_in(DriverContext context, const tg_plan *plan, tg_problem problem)
{
    DriverContext after;
    assert_int_equal(driver->context_push(context), DRIVER_OK);
    Sample sample = sample_create(problem, driver);
    assert_ok(plan ? tg_plan_launch(plan, &sample.problem, NULL, 0, NULL)
                   : tg_matmul(&sample.problem, NULL, NULL));
    assert_true(sample_is_right(&sample, NULL));
    sample_destroy(&sample);
    assert_ptr_equal(standin_cuda.last_launch.context, context);
    assert_int_equal(standin_cuda_context_depth(), 2);
    assert_int_equal(driver->context_pop(&after), DRIVER_OK);
    assert_ptr_equal(after, context);
}

static void work_goes_to_the_callers_context(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 32, 32, 32);
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &problem, NULL));
    DriverContext second = standin_cuda_create_context(0), other_gpu = standin_cuda_create_context(1), popped;
    for (int round = 0; round < 2; round++) {
        launch_in(second, plan, problem);
        launch_in(primary, plan, problem);
        launch_in(second, NULL, problem);
        launch_in(other_gpu, NULL, problem);
        standin_cuda_reset_context(second);
    }
    Sample sample = sample_create(problem, driver);
    driver->context_push(other_gpu);
    assert_fails(tg_plan_launch(plan, &sample.problem, NULL, 0, NULL), TG_ERROR_INPUT, "is on an sm_86");
    driver->context_pop(&popped);
    sample_destroy(&sample);
    tg_plan_destroy(plan);
}

static void a_repeated_launch_encodes_nothing_and_refuses_as_before(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 64, 64, 32);
    Sample first = sample_create(problem, driver), second = sample_create(problem, driver);
    tg_plan *plan;
    assert_ok(
        tg_plan_create(&plan, &problem, &(tg_config){.size = sizeof(tg_config), .recipe = TG_RECIPE_WGMMA}));
    assert_ok(tg_plan_launch(plan, &first.problem, NULL, 0, NULL));
    int encodings = standin_cuda.encodings;
    assert_ok(tg_plan_launch(plan, &second.problem, NULL, 0, NULL));
    assert_int_equal(standin_cuda.encodings, encodings);
    assert_true(sample_is_right(&first, NULL) && sample_is_right(&second, NULL));

    tg_problem bad[] = {second.problem, second.problem, second.problem, second.problem, second.problem};
    bad[0].a = NULL;
    bad[1].a = (const char *)bad[1].a + 2;
    bad[2].b = bad[2].d;
    bad[3].m--;
    bad[4].size = 8;
    for (int i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(tg_plan_launch(plan, &bad[i], NULL, 0, NULL), TG_ERROR_INPUT);

    /* Whichever driver call fails, the next launch goes where it is told. */
    for (int turn = 1; turn <= DRIVER_CALLS_IN_A_REPEAT; turn++) {
        assert_ok(tg_plan_launch(plan, &first.problem, NULL, 0, NULL));
        assert_true(sample_is_right(&first, NULL));
        standin_cuda.calls_until_failure = turn;
        assert_int_equal(tg_plan_launch(plan, &second.problem, NULL, 0, NULL), TG_ERROR_DEVICE);
        assert_true(sample_is_untouched(&second));
        assert_ok(tg_plan_launch(plan, &second.problem, NULL, 0, NULL));
        assert_true(sample_is_right(&second, NULL) && sample_is_untouched(&first));
    }
    tg_plan_destroy(plan);
    sample_destroy(&first);
    sample_destroy(&second);
}

static bool launches_right(const tg_plan *plan, const tg_problem *problem, Sample *sample)
{
    assert_ok(tg_plan_launch(plan, problem, NULL, 0, NULL));
    return sample_is_right(sample, NULL);
}

static void a_repeated_launch_follows_its_arguments(void **state)
{
    (void)state;
    Sample sample = sample_create(tg_problem_init(TG_F16, 32, 32, 32), driver);
    tg_problem problem = sample.problem;
    char epilogue[] = "s * acc + x - y", name[] = "y";
    tg_arg args[] = {tg_arg_tensor("x", problem.a, TG_F16, 1, &problem.n), tg_arg_scalar("s", 1),
                     tg_arg_tensor(name, problem.a, TG_F16, 1, &problem.n)};
    problem.epilogue = epilogue;
    problem.args = args;
    problem.arg_count = COUNT_OF(args);
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &problem, NULL));
    assert_true(launches_right(plan, &problem, &sample));
    args[2].data = sample.memory[MATRIX_B];
    assert_false(launches_right(plan, &problem, &sample));
    args[0].data = args[2].data;
    assert_true(launches_right(plan, &problem, &sample));
    args[1].value = 2;
    assert_false(launches_right(plan, &problem, &sample));
    problem.args = NULL;
    assert_int_equal(tg_plan_launch(plan, &problem, NULL, 0, NULL), TG_ERROR_INPUT);
    problem.args = args;
    name[0] = 'z';
    assert_fails(tg_plan_launch(plan, &problem, NULL, 0, NULL), TG_ERROR_INPUT, "argument 2 is z");
    name[0] = 'y';

    /* A later header's arguments lie further apart. */
    struct {
        tg_arg arg;
        int64_t more;
    } longer[] = {{args[0], 0}, {args[1], 0}, {args[2], 0}};
    longer[1].arg.value = 1;
    for (int i = 0; i < COUNT_OF(longer); i++)
        longer[i].arg.size = sizeof longer[i];
    problem.args = &longer[0].arg;
    assert_true(launches_right(plan, &problem, &sample));
    problem.args = args;
    assert_false(launches_right(plan, &problem, &sample));

    epilogue[2] = '/';
    assert_fails(tg_plan_launch(plan, &problem, NULL, 0, NULL), TG_ERROR_INPUT, "make another plan");
    tg_plan_destroy(plan);
    sample_destroy(&sample);
}

static void multiply_in(DriverContext context)
{
    assert_int_equal(driver->context_push(context), DRIVER_OK);
    multiply_with_a_workspace();
    assert_int_equal(driver->context_pop(&context), DRIVER_OK);
}

static void the_contexts_of_a_gpu_share_one_pool(void **state)
{
    (void)state;
    DriverContext context = standin_cuda_create_context(0);
    multiply_in(primary);
    int pools = standin_cuda.pools;
    for (int round = 0; round < 2; round++) {
        multiply_in(context);
        standin_cuda_reset_context(context);
    }
    assert_true(pools > 0 && standin_cuda.pools == pools);
}

static void a_launch_has_the_stream_and_the_attributes(void **state)
{
    (void)state;
    Sample sample = sample_create(tg_problem_init(TG_F16, 256, 64, 64), driver);
    tg_stream stream;
    assert_int_equal(driver->stream_create(&stream, 0), DRIVER_OK);
    tg_config config = {
        .size = sizeof config, .recipe = TG_RECIPE_WGMMA, .cluster_m = 2, .cluster_n = 1, .split_k = 1};
    for (config.dependent_launch = TG_AUTO; config.dependent_launch <= TG_OFF; config.dependent_launch++) {
        assert_ok(tg_matmul(&sample.problem, &config, stream));
        assert_true(sample_is_right(&sample, stream));
        const StandinLaunch *launch = &standin_cuda.last_launch;
        assert_true(launch->config.stream == stream && launch->cluster_size == 2 &&
                    launch->dependent == (config.dependent_launch == TG_ON));
    }
    driver->stream_destroy(stream);
    sample_destroy(&sample);
}

static void after_preparing_no_size_compiles(void **state)
{
    (void)state;
    tg_problem layer = tg_problem_init(TG_E4M3, 1, 512, 1024);
    layer.trans_b = 1;
    standin_cuda.idle = true;
    set_variable("TILEGEN_NVRTC", scratch_path("none"));
    int loads = standin_cuda.loads, launches = standin_cuda.launches;
    assert_ok(tg_matmul_prepare(&layer, 1, 9000, NULL));
    assert_true(standin_cuda.loads > loads && standin_cuda.launches == launches);
    loads = standin_cuda.loads;
    layer.a = pointer_from_device(1 << 20), layer.b = pointer_from_device(2 << 20),
    layer.d = pointer_from_device(3 << 20);
    for (layer.m = 1; layer.m <= 9000; layer.m++)
        assert_ok(tg_matmul(&layer, NULL, NULL));
    assert_true(standin_cuda.loads == loads && standin_cuda.launches >= launches + 9000);
    standin_cuda.idle = false;
}

static void the_probe_lists_the_gpus(void **state)
{
    (void)state;
    char line[256];
    assert_ok(tg_probe(TG_DRIVER, line, sizeof line));
    assert_contains(line, "CUDA 13.0; GPU 0: Stand-in GPU A, sm_90");
    assert_contains(line, "GPU 1: Stand-in GPU B, sm_86");
    assert_ok(tg_probe(TG_DRIVER, line, 5));
    assert_string_equal(line, "CUDA");
}

int main(void)
{
    const struct CMUnitTest before_the_driver[] = {
        driver_test(a_broken_driver_is_named_and_tried_again),
        driver_test(with_no_nvrtc_the_driver_compiles),
        driver_test(with_nvrtc_newer_than_the_driver_the_driver_compiles),
        driver_test(a_gpu_with_no_memory_pools_needs_none),
        driver_test(a_driver_whose_graphs_cannot_overlap_is_not_asked_to),
        driver_test(with_no_context_the_primary_one_is_borrowed),
        driver_test(a_later_process_launches_from_the_outline),
    };
    const struct CMUnitTest tests[] = {
        driver_test(an_older_target_runs_as_ptx_and_a_newer_is_refused),
        driver_test(work_goes_to_the_callers_context),
        driver_test(a_repeated_launch_encodes_nothing_and_refuses_as_before),
        driver_test(a_repeated_launch_follows_its_arguments),
        driver_test(the_contexts_of_a_gpu_share_one_pool),
        driver_test(a_launch_has_the_stream_and_the_attributes),
        driver_test(the_finish_overlaps_its_product_unless_forbidden),
        driver_test(after_preparing_no_size_compiles),
        driver_test(the_probe_lists_the_gpus),
    };
    int failures = cmocka_run_group_tests(before_the_driver, NULL, NULL);
    driver = enter_gpu(&primary);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
