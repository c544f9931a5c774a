/* The tuner on the stand-in driver, whose clock gives each kernel a time of its own, and the tuning file.
 * Usage: test_tuning SAMPLE_FILE */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sample.h"
#include "standin_cuda.h"
#include "support.h"

static const Driver *driver;
static const char *sample_file;

static tg_config with_file(const char *path)
{
    return (tg_config){.size = sizeof(tg_config), .tuning = path};
}

/* Valid until the next call. */
static const char *summary_for(tg_problem problem, const tg_config *config)
{
    static char summary[256];
    tg_kernel *kernel;
    tg_kernel_info info = {.size = sizeof info};
    assert_ok(tg_kernel_from_problem(&kernel, &problem, config));
    assert_ok(tg_kernel_get_info(kernel, &info));
    snprintf(summary, sizeof summary, "%s", info.summary);
    tg_kernel_destroy(kernel);
    return summary;
}

static bool is_untuned(tg_problem problem, const tg_config *config)
{
    char *summary = strdup(summary_for(problem, config));
    tg_config untuned = with_file(scratch_path("empty"));
    write_file(untuned.tuning, "", 0);
    bool same = strcmp(summary, summary_for(problem, &untuned)) == 0;
    free(summary);
    return same;
}

static tg_problem of_size(int64_t m)
{
    return tg_problem_init(TG_F16, m, 64, 64);
}

static void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

/* ---- The file ---- */

static void version_1_is_read(void **state)
{
    (void)state;
    tg_config config = with_file(sample_file);
    assert_contains(summary_for(of_size(48), &config), "mma, tile 48x64x32, warps 3x1, stages 3");
    assert_true(is_untuned(of_size(47), &config));
    assert_true(is_untuned(of_size(49), &config)); /* its config no longer works */
    assert_true(is_untuned(of_size(50), &config)); /* it is another GPU's */

    tg_problem fused = tg_problem_init(TG_BF16, 48, 64, 64);
    tg_arg bias = tg_arg_tensor("bias", NULL, TG_F32, 1, (int64_t[]){64});
    fused.batch = 2, fused.out_dtype = TG_F32, fused.beta = 1, fused.trans_b = 1;
    fused.epilogue = "relu(acc + bias)", fused.args = &bias, fused.arg_count = 1;
    assert_contains(summary_for(fused, &config), "simt");
    fused.epilogue = "gelu(acc + bias)";
    assert_true(is_untuned(fused, &config));

    config.arch = "sm_90a"; /* with no device, any GPU of the target counts */
    assert_contains(summary_for(of_size(50), &config), "simt");
    config.recipe = TG_RECIPE_WMMA; /* the caller's word comes first */
    assert_contains(summary_for(of_size(48), &config), "wmma");
}

static void a_range_and_the_easy_call_use_a_tuned_size(void **state)
{
    (void)state;
    tg_config config = with_file(sample_file);
    Sample sample = sample_create(of_size(48), driver);
    tg_plan *plan;
    assert_ok(tg_plan_create_range(&plan, &sample.problem, 40, 60, &config));
    for (int easy = 0; easy < 2; easy++) {
        for (sample.problem.m = 47; sample.problem.m <= 48; sample.problem.m++) {
            assert_ok(easy ? tg_matmul(&sample.problem, &config, NULL)
                           : tg_plan_launch(plan, &sample.problem, NULL, 0, NULL));
            assert_int_equal(standin_cuda.last_launch.config.block[0] == 96, sample.problem.m == 48);
            assert_true(sample_is_right(&sample, NULL));
        }
    }
    tg_plan_destroy(plan);
    sample_destroy(&sample);
}

#define LINE "Stand-in GPU A, 4 SMs, sm_90a, ptx | f16 n=64 k=64 | m=48 | "

static void a_file_may_come_from_any_editor(void **state)
{
    (void)state;
    tg_config config = with_file(scratch_path("tuning"));
    write_text(config.tuning, "\xEF\xBB\xBF# ours\r\n\r\ntilegen tuning 1\r\n\t" LINE "\trecipe=simt  \r");
    assert_contains(summary_for(of_size(48), &config), "simt");
    write_text(config.tuning, "# ours\rtilegen tuning 1\r" LINE "recipe=wmma\r");
    assert_contains(summary_for(of_size(48), &config), "wmma");
    write_text(config.tuning, "# one\rcomment\ntilegen tuning 1\r\r\n" LINE "\rrecipe=simt\n");
    assert_contains(summary_for(of_size(48), &config), "simt");
}

static void a_bad_file_is_named_with_its_line_and_never_overwritten(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"m,n,k\n", "tuning:1: this is no tuning file"},
        {"tilegen tuning 2\n", "version 2"},
        {"tilegen tuning 1\n\n<<<<<<< HEAD\n", "tuning:3: this is not GPU"},
        {"tilegen tuning 1\n" LINE "tile=3\n", "'tile' is no setting"},
        {"tilegen tuning 1\n" LINE "stages=-1\n", "stages is '-1'"},
        {"tilegen tuning 1\n" LINE "recipe=fast\n", "auto simt wmma"},
        {"tilegen tuning 1\na | b | m=0 |\n", "m is '0'"},
    };
    char path[PATH_MAX];
    tg_config config = with_file(strcpy(path, scratch_path("tuning")));
    tg_problem problem = of_size(48);
    tg_plan *plan;
    assert_fails(tg_plan_create(&plan, &problem, &config), TG_ERROR_INPUT, "No such file");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text(path, cases[i][0]);
        assert_fails(tg_plan_create(&plan, &problem, &config), TG_ERROR_INPUT, cases[i][1]);
        assert_fails(tg_tune(&problem, &config, NULL, NULL), TG_ERROR_INPUT, cases[i][1]);
        char *after = read_file(path, NULL);
        assert_string_equal(after, cases[i][0]);
        free(after);
    }
    assert_int_equal(truncate(path, 17 << 20), 0);
    assert_fails(tg_plan_create(&plan, &problem, &config), TG_ERROR_INPUT, "limit of 16 MiB");
    config.tuning = scratch_path("missing/tuning");
    assert_fails(tg_tune(&problem, &config, NULL, NULL), TG_ERROR_IO, "writable folder");

    mkdir(scratch_path("cache"), 0700);
    write_text(scratch_path("cache/tuning.txt"), cases[2][0]); /* the cache's own never stops a product */
    assert_true(is_untuned(problem, NULL));
}

/* ---- The tuner ---- */

typedef struct Progress {
    int calls, total;
    double first_us, least_us;
} Progress;

static void note_progress(void *user, int done, int total, const char *best_summary, double best_us)
{
    Progress *progress = user;
    assert_true(done == ++progress->calls && done <= total && *best_summary);
    assert_true(done == 1 || best_us <= progress->least_us);
    progress->first_us = done == 1 ? best_us : progress->first_us;
    progress->least_us = best_us;
    progress->total = total;
}

static tg_tune_result tune(tg_problem problem, const tg_config *config, double seconds, Progress *progress)
{
    tg_tune_result result = {.size = sizeof result};
    int live_objects = standin_cuda.live_objects;
    assert_ok(tg_tune(
        &problem, config,
        &(tg_tune_settings){sizeof(tg_tune_settings), seconds, progress ? note_progress : NULL, progress},
        &result));
    assert_int_equal(standin_cuda.live_objects, live_objects);
    return result;
}

static const tg_config few_candidates = {
    .size = sizeof(tg_config), .recipe = TG_RECIPE_MMA, .tile_k = 32, .split_k = 1};

static void the_fastest_candidate_is_saved_and_used(void **state)
{
    (void)state;
    Sample sample = sample_create(of_size(48), driver);
    assert_ok(tg_matmul(&sample.problem, NULL, NULL));
    assert_true(sample_is_right(&sample, NULL));
    Progress progress = {0};
    tg_tune_result result = tune(sample.problem, &few_candidates, 1000, &progress);
    assert_true(sample_is_untouched(&sample));
    assert_true(result.timed > 2 && result.timed == progress.total && result.rejected == 0);
    assert_float_equal(result.default_us, progress.first_us, 0.01);
    assert_float_equal(result.best_us, progress.least_us, 0.01);
    assert_string_equal(summary_for(sample.problem, NULL), result.summary);

    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &sample.problem, NULL));
    assert_ok(tg_plan_launch(plan, &sample.problem, NULL, 0, NULL));
    LaunchConfig planned = standin_cuda.last_launch.config;
    assert_ok(tg_matmul(&sample.problem, NULL, NULL));
    assert_memory_equal(standin_cuda.last_launch.config.block, planned.block, sizeof planned.block);
    assert_int_equal(standin_cuda.last_launch.config.shared_bytes, planned.shared_bytes);
    assert_true(sample_is_right(&sample, NULL));
    tg_plan_destroy(plan);
    sample_destroy(&sample);
}

static void a_wrong_candidate_is_rejected(void **state)
{
    (void)state;
    standin_cuda.wrong_after_first = true;
    tg_tune_result result = tune(of_size(48), &few_candidates, 1000, NULL);
    standin_cuda.wrong_after_first = false;
    assert_true(result.timed == 1 && result.rejected > 1 && result.best_us == result.default_us);
}

static void every_operand_gets_a_scratch_copy(void **state)
{
    (void)state;
    tg_problem problem = workspace_problem();
    tg_arg args[] = {tg_arg_tensor("bias", (void *)2, TG_BF16, 1, &problem.n), tg_arg_scalar("scale", 3)};
    problem.epilogue = "scale * acc + bias", problem.args = args, problem.arg_count = 2;
    problem.a = (void *)6; /* never read, but its alignment counts */
    problem.beta = 1;
    tg_config config = few_candidates;
    config.split_k = 0;
    config.tile_m = config.tile_n = 32;
    tg_tune_result result = tune(problem, &config, 1000, NULL);
    assert_true(result.timed > 1 && result.rejected == 0);
    assert_string_equal(summary_for(problem, NULL), result.summary);
}

static void saving_changes_one_line(void **state)
{
    (void)state;
    char real[PATH_MAX];
    write_text(strcpy(real, scratch_path("real")),
               "tilegen tuning 1\n# a note\n" LINE "recipe=simt\na | b | m=1 | # last");
    assert_int_equal(chmod(real, 0640) | symlink("real", scratch_path("link")), 0);
    tg_config config = with_file(scratch_path("link"));
    assert_int_equal(tune(of_size(48), &config, 1e-9, NULL).timed, 1);
    char *text = read_file(real, NULL);
    assert_contains(text, "tilegen tuning 1\n# a note\n" LINE "recipe=");
    assert_contains(text, "\na | b | m=1 | # last\n");
    assert_null(strstr(text, "simt"));
    free(text);
    struct stat facts;
    assert_true(stat(real, &facts) == 0 && (facts.st_mode & 0777) == 0640);
}

static void saving_follows_a_link_to_a_new_file(void **state)
{
    (void)state;
    assert_int_equal(symlink("real", scratch_path("link")), 0);
    tg_config config = with_file(scratch_path("link"));
    tune(of_size(48), &config, 1e-9, NULL);
    char *text = read_file(scratch_path("real"), NULL);
    assert_contains(text, LINE "recipe=");
    free(text);
}

static void tune_own_size(int index)
{
    tg_problem problem = of_size(1 + index);
    REQUIRE(tg_tune(&problem, NULL,
                    &(tg_tune_settings){.size = sizeof(tg_tune_settings), .max_seconds = 1e-9},
                    NULL) == TG_OK);
}

static void tuning_leaves_another_threads_capture_intact(void **state)
{
    (void)state;
    tg_stream blocking;
    DriverGraph graph;
    assert_int_equal(driver->stream_create(&blocking, 0), DRIVER_OK);
    assert_int_equal(driver->capture_begin(blocking, CAPTURE_GLOBAL), DRIVER_OK);
    run_on_small_stacks(tune_own_size, 1);
    assert_int_equal(driver->capture_end(blocking, &graph), DRIVER_OK);
    driver->graph_destroy(graph);
    driver->stream_destroy(blocking);
}

static void tuners_side_by_side_keep_each_others_lines(void **state)
{
    (void)state;
    enum { TUNERS = 8 };
    run_on_small_stacks(tune_own_size, TUNERS);
    char *text = read_file(scratch_path("cache/tuning.txt"), NULL), words[32];
    for (int m = 1; m <= TUNERS; m++) {
        snprintf(words, sizeof words, "| m=%d |", m);
        assert_contains(text, words);
    }
    free(text);
}

static const char *saved_while_waiting;

int __real_flock(int file, int operation);

/* The linker sends the library's calls here. */
int __wrap_flock(int file, int operation)
{
    if (saved_while_waiting && operation == LOCK_EX)
        write_text(saved_while_waiting, "tilegen tuning 1\nanother | tuner | m=1 |\n");
    return __real_flock(file, operation);
}

static void a_line_saved_during_the_wait_for_the_lock_is_kept(void **state)
{
    (void)state;
    char path[PATH_MAX];
    tg_config config = with_file(strcpy(path, scratch_path("tuning")));
    saved_while_waiting = path;
    tune(of_size(48), &config, 1e-9, NULL);
    saved_while_waiting = NULL;
    char *text = read_file(path, NULL);
    assert_contains(text, "another | tuner | m=1 |\n" LINE);
    free(text);
}

static void what_cannot_be_tuned_is_refused(void **state)
{
    (void)state;
    tg_problem problem = of_size(0);
    tg_config config = tg_config_init();
    assert_fails(tg_tune(&problem, NULL, NULL, NULL), TG_ERROR_INPUT, "empty");
    problem.m = 1;
    assert_fails(tg_tune(&problem, NULL,
                         &(tg_tune_settings){.size = sizeof(tg_tune_settings), .max_seconds = -1}, NULL),
                 TG_ERROR_INPUT, "max_seconds is -1");
    tg_config folder = with_file(scratch_path("new/"));
    assert_fails(tg_tune(&problem, &folder, NULL, NULL), TG_ERROR_IO, "(Is a directory)");
    assert_ok(tg_sim_create(&config.sim, NULL));
    assert_fails(tg_tune(&problem, &config, NULL, NULL), TG_ERROR_INPUT, "no clock");
    tg_sim_destroy(config.sim);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        scratch_test(version_1_is_read),
        scratch_test(a_range_and_the_easy_call_use_a_tuned_size),
        scratch_test(a_file_may_come_from_any_editor),
        scratch_test(a_bad_file_is_named_with_its_line_and_never_overwritten),
        scratch_test(the_fastest_candidate_is_saved_and_used),
        scratch_test(a_wrong_candidate_is_rejected),
        scratch_test(every_operand_gets_a_scratch_copy),
        scratch_test(saving_changes_one_line),
        scratch_test(saving_follows_a_link_to_a_new_file),
        scratch_test(tuning_leaves_another_threads_capture_intact),
        scratch_test(tuners_side_by_side_keep_each_others_lines),
        scratch_test(a_line_saved_during_the_wait_for_the_lock_is_kept),
        scratch_test(what_cannot_be_tuned_is_refused),
    };
    REQUIRE(argc == 2);
    sample_file = argv[1];
    setenv("TILEGEN_NVRTC", "/none", 1); /* so the stand-in gets PTX */
    standin_cuda.idle_graphs = true;
    DriverContext context;
    driver = enter_gpu(&context);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
