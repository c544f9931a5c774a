/* Tuning: compile the strategy's candidates a batch at a time, check each against the untuned choice, time
 * it, and let the best few meet again, since a GPU's clock drifts. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/config.h"
#include "api/sized.h"
#include "api/trial.h"
#include "api/tuning_file.h"
#include "runtime/log.h"

enum { DEFAULT_SECONDS = 10, FINALISTS = 4, FINAL_ROUNDS = 3 };

typedef struct Candidate {
    tg_config config;
    tg_plan *plan;
    Route *route; /* NULL unless it is loaded */
    double us;    /* 0 until it is timed */
} Candidate;

typedef struct Tuner {
    CheckedProblem checked;
    tg_config config;
    tg_tune_settings settings;
    tg_tune_result result;
    Device device;
    Machine machine;
    Trial trial;
    Arena arena;
    Candidate *candidates; /* the untuned choice, then the others */
    int count, batch_start;
    double deadline_ms;
} Tuner;

/* ---- Candidates ---- */

static tg_status load_candidate(Tuner *tuner, Candidate *candidate)
{
    int64_t m = tuner->checked.problem.m;
    PlanOrder order = {.problem = &tuner->checked.problem,
                       .config = &candidate->config,
                       .machine = &tuner->machine,
                       .min_m = m,
                       .max_m = m,
                       .untuned = true};
    RETURN_IF_FAILED(plan_choose(&candidate->plan, &order));
    RETURN_IF_FAILED(route_prepare(plan_route(candidate->plan, m), &tuner->device));
    candidate->route = plan_route(candidate->plan, m);
    return TG_OK;
}

static void load_in_batch(void *context, int index)
{
    Tuner *tuner = context;
    if (load_candidate(tuner, &tuner->candidates[tuner->batch_start + index]) != TG_OK)
        log_line("tuning: rejected candidate %d: %s", tuner->batch_start + index, error_message());
}

static void list_candidates(Arena *arena, void *context)
{
    Tuner *tuner = context;
    Request request;
    tg_config *configs;
    tuning_check_writable(arena, &tuner->config);
    request_fill(&request, &tuner->checked.problem, false, &tuner->config, &tuner->machine.card);
    int count = strategy_candidates(arena, &request, tuner->checked.problem.m, &configs);
    tuner->candidates = ARENA_NEW(arena, Candidate, count + 1);
    tuner->candidates[0].config = tuner->config;
    for (int i = 0; i < count; i++)
        tuner->candidates[i + 1].config = configs[i];
    tuner->count = count + 1;
}

static tg_status list_in_arena(void *context)
{
    Tuner *tuner = context;
    return arena_run(&tuner->arena, list_candidates, tuner);
}

static void drop_untuned_twin(Tuner *tuner)
{
    Hash untuned = config_hash(&tuner->candidates[0].route->strategy.config);
    int kept = 1;
    for (int i = 1; i < tuner->count; i++)
        if (!hash_equal(config_hash(&tuner->candidates[i].config), untuned))
            tuner->candidates[kept++] = tuner->candidates[i];
    tuner->count = kept;
}

/* ---- The race ---- */

/* The earlier of two equals, so that the untuned choice wins a tie. */
static Candidate *fastest(Candidate *candidates, int count)
{
    Candidate *best = candidates;
    for (Candidate *candidate = candidates; candidate < candidates + count; candidate++)
        if (candidate->us > 0 && candidate->us < best->us)
            best = candidate;
    return best;
}

static void report_progress(Tuner *tuner, int done)
{
    const Candidate *best = fastest(tuner->candidates, done);
    if (tuner->settings.progress)
        tuner->settings.progress(tuner->settings.user, done, tuner->count, best->route->strategy.summary,
                                 best->us);
}

/* A candidate that is wrong, refused or too hungry is left untimed. Only the device's failure ends the race.
 */
static tg_status try_candidate(Tuner *tuner, Candidate *candidate)
{
    bool agrees = false;
    if (candidate->route) {
        const char *summary = candidate->route->strategy.summary;
        tg_status status = trial_check(&tuner->trial, candidate->route, &agrees);
        if (status == TG_ERROR_DEVICE)
            return error_set(status, "while tuning %s: %s", summary, error_message());
        if (agrees) {
            RETURN_IF_FAILED(trial_time(&tuner->trial, candidate->route, &candidate->us));
            log_line("tuning: %.2f us for %s", candidate->us, summary);
        } else {
            log_line("tuning: rejected %s: %s", summary,
                     status == TG_OK ? "its result differs from the untuned one" : error_message());
        }
    }
    tuner->result.timed += agrees;
    tuner->result.rejected += !agrees;
    return TG_OK;
}

static tg_status run_heats(Tuner *tuner)
{
    for (int next = 1; next < tuner->count && clock_ms() < tuner->deadline_ms;) {
        int end = min_int(next + parallel_thread_count(), tuner->count);
        tuner->batch_start = next;
        run_in_parallel(load_in_batch, tuner, end - next);
        for (; next < end && clock_ms() < tuner->deadline_ms; next++) {
            RETURN_IF_FAILED(try_candidate(tuner, &tuner->candidates[next]));
            report_progress(tuner, next + 1);
        }
    }
    return TG_OK;
}

static int faster_first(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    double a_us = a->us > 0 ? a->us : INFINITY, b_us = b->us > 0 ? b->us : INFINITY;
    return (a_us > b_us) - (a_us < b_us);
}

static tg_status run_final(Tuner *tuner, int count)
{
    double totals[FINALISTS] = {0};
    for (int round = 0; round < FINAL_ROUNDS; round++) {
        for (int i = 0; i < count; i++) {
            double us;
            RETURN_IF_FAILED(trial_time(&tuner->trial, tuner->candidates[i].route, &us));
            totals[i] += us;
        }
    }
    for (int i = 0; i < count; i++)
        tuner->candidates[i].us = totals[i] / FINAL_ROUNDS;
    return TG_OK;
}

static tg_status race(Tuner *tuner)
{
    Candidate *untuned = &tuner->candidates[0];
    RETURN_IF_FAILED(trial_expect(&tuner->trial, untuned->route));
    RETURN_IF_FAILED(trial_time(&tuner->trial, untuned->route, &untuned->us));
    tuner->result.timed = 1;
    report_progress(tuner, 1);
    RETURN_IF_FAILED(run_heats(tuner));
    qsort(tuner->candidates + 1, (size_t)tuner->count - 1, sizeof(Candidate), faster_first);
    int finalists = min_int(FINALISTS, tuner->result.timed);
    if (finalists > 1)
        RETURN_IF_FAILED(run_final(tuner, finalists));
    const Candidate *best = fastest(tuner->candidates, finalists);
    tuner->result.default_us = untuned->us;
    tuner->result.best_us = best->us;
    snprintf(tuner->result.summary, sizeof tuner->result.summary, "%s", best->route->strategy.summary);
    return tuning_save(&tuner->checked.problem, &tuner->config, &tuner->machine,
                       &best->route->strategy.config, best->us, untuned->us);
}

static tg_status tune_on_device(Tuner *tuner)
{
    RETURN_IF_FAILED(machine_of_device(&tuner->machine, &tuner->device, &tuner->config));
    RETURN_IF_FAILED(run_on_large_stack(list_in_arena, tuner));
    RETURN_IF_FAILED(load_candidate(tuner, &tuner->candidates[0]));
    drop_untuned_twin(tuner);
    tg_status status = trial_open(&tuner->trial, &tuner->device, &tuner->machine, &tuner->checked);
    if (status == TG_OK)
        status = race(tuner);
    trial_close(&tuner->trial);
    return status;
}

/* ---- The call ---- */

static tg_status read_arguments(Tuner *tuner, const tg_problem *problem, const tg_config *config,
                                const tg_tune_settings *settings, const tg_tune_result *result)
{
    RETURN_IF_FAILED(problem_read(&tuner->checked, problem));
    RETURN_IF_FAILED(config_read(&tuner->config, config));
    if (settings)
        RETURN_IF_FAILED(sized_read(&tuner->settings, sizeof tuner->settings, settings, "tg_tune_settings"));
    if (result)
        RETURN_IF_FAILED(sized_check(result, sizeof *result, "tg_tune_result"));
    double seconds = tuner->settings.max_seconds;
    if (!(seconds >= 0))
        return error_set(TG_ERROR_INPUT, "max_seconds is %g: give a positive time, or 0 for %d", seconds,
                         DEFAULT_SECONDS);
    tuner->deadline_ms = clock_ms() + 1000 * (seconds > 0 ? seconds : DEFAULT_SECONDS);
    if (problem_is_empty(problem))
        return error_set(TG_ERROR_INPUT,
                         "the output is empty, so there is nothing to tune: give m, n and batch above 0");
    if (tuner->config.sim)
        return error_set(TG_ERROR_INPUT,
                         "tuning times kernels, and the simulator has no clock: tune on a GPU");
    return TG_OK;
}

tg_status tg_tune(const tg_problem *problem, const tg_config *config, const tg_tune_settings *settings,
                  tg_tune_result *result)
{
    Tuner tuner = {0};
    RETURN_IF_FAILED(read_arguments(&tuner, problem, config, settings, result));
    RETURN_IF_FAILED(device_enter(&tuner.device, NULL, NULL, 0));
    /* Otherwise a graph capture on any other thread would forbid our allocations. */
    const Driver *driver = tuner.device.driver;
    int mode = CAPTURE_RELAXED;
    tg_status status = driver_check(driver, driver->capture_exchange_mode(&mode), "relax the capture mode");
    if (status == TG_OK) {
        status = tune_on_device(&tuner);
        driver->capture_exchange_mode(&mode);
    }
    for (int i = 0; i < tuner.count; i++)
        tg_plan_destroy(tuner.candidates[i].plan);
    arena_free(&tuner.arena);
    device_leave(&tuner.device);
    if (status == TG_OK && result)
        sized_write(result, &tuner.result, sizeof *result);
    return status;
}
