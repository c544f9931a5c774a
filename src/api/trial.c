#include "api/trial.h"

#include <math.h>
#include <stdlib.h>

#include "api/arg.h"
#include "base/element.h"

enum {
    ALIGNMENT = 256,
    PATTERN_ELEMENTS = 262147, /* a prime, so that no two rows or tiles start at the same place in it */
    MAX_COPIES = 32,
    LEAST_LAUNCHES = 2,
    MOST_LAUNCHES = 64,
    ROUNDS = 3,
    ROUND_MICROSECONDS = 2000,
};

#define TRY(call, action) RETURN_IF_FAILED(driver_check(driver, driver->call, action))

static DevicePointer address_of(const Operand *operand, int copy)
{
    return operand->memory ? operand->memory + (size_t)copy * operand->copy_stride +
                                 (uintptr_t)operand->tensor.data % ALIGNMENT
                           : 0;
}

/* ---- Operands ---- */

static double next_uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 11) * 0x1p-52 - 1;
}

/* Sums of -1, 0 and 1 are exact in any order, so every right kernel gives the same values. Timing wants
 * busier bits, since they decide the power drawn and so the clock. */
static void make_pattern(char *pattern, tg_type type, bool exact, uint64_t seed)
{
    double scale = type_is_float(type) ? 2 : 100;
    for (int i = 0; i < PATTERN_ELEMENTS; i++) {
        double value = next_uniform(&seed);
        element_store(type, pattern, i, exact ? round(value) : scale * value);
    }
}

static tg_status fill(Trial *trial, const Operand *operand, int copy, const char *pattern)
{
    const Driver *driver = trial->device->driver;
    DevicePointer address = address_of(operand, copy);
    size_t pattern_bytes = (size_t)PATTERN_ELEMENTS * (size_t)type_bytes(operand->tensor.type);
    for (size_t done = 0; done < operand->bytes; done += pattern_bytes) {
        size_t left = operand->bytes - done;
        TRY(upload_async(address + done, pattern, left < pattern_bytes ? left : pattern_bytes, trial->stream),
            "fill a scratch buffer");
    }
    TRY(synchronize(trial->stream), "fill a scratch buffer");
    return TG_OK;
}

static tg_status create_operand(Trial *trial, int index, char *pattern)
{
    const Driver *driver = trial->device->driver;
    Operand *operand = &trial->operands[index];
    DevicePointer memory;
    TRY(allocate(&memory, operand->copy_stride * (size_t)(1 + trial->timed_copies)),
        "allocate scratch copies of the operands");
    operand->memory = memory;
    for (int copy = 0; copy <= trial->timed_copies && index != MATRIX_D; copy++) {
        if (copy < 2) /* batch invariance promises equal bits on any data */
            make_pattern(pattern, operand->tensor.type, copy == 0 && !trial->problem->batch_invariant,
                         (uint64_t)index);
        RETURN_IF_FAILED(fill(trial, operand, copy, pattern));
    }
    return TG_OK;
}

/* Enough copies to overflow L2, as a model's layers do. */
static void lay_out_operands(Trial *trial, const CheckedProblem *checked, int l2_bytes)
{
    double bytes = 0;
    trial->operand_count = MATRIX_COUNT + checked->problem.arg_count;
    for (int i = 0; i < trial->operand_count; i++) {
        Operand *operand = &trial->operands[i];
        operand->tensor = i < MATRIX_COUNT ? checked->matrices[i] : checked->args[i - MATRIX_COUNT];
        operand->bytes = operand->tensor.type ? (size_t)tensor_span_bytes(&operand->tensor) : 0;
        operand->copy_stride = (size_t)round_up((int64_t)operand->bytes + ALIGNMENT, ALIGNMENT);
        bytes += (double)operand->bytes;
    }
    trial->timed_copies = (int)fmax(1, fmin(MAX_COPIES, ceil(2.0 * l2_bytes / bytes)));
}

tg_status trial_open(Trial *trial, const Device *device, const Machine *machine,
                     const CheckedProblem *checked)
{
    const Driver *driver = device->driver;
    *trial = (Trial){.device = device, .problem = &checked->problem};
    lay_out_operands(trial, checked, machine->facts.l2_bytes);
    TRY(stream_create(&trial->stream, STREAM_NON_BLOCKING), "create a stream");
    TRY(event_create(&trial->start, 0), "create an event");
    TRY(event_create(&trial->stop, 0), "create an event");
    char *pattern = malloc((size_t)PATTERN_ELEMENTS * (size_t)type_bytes(TG_F64));
    if (!pattern)
        return error_set(TG_ERROR_MEMORY, "out of memory for tuning");
    tg_status status = TG_OK;
    for (int i = 0; i < trial->operand_count && status == TG_OK; i++)
        if (trial->operands[i].bytes)
            status = create_operand(trial, i, pattern);
    free(pattern);
    RETURN_IF_FAILED(status);
    size_t output_bytes = trial->operands[MATRIX_D].bytes;
    if (!(trial->expected = malloc(output_bytes)) || !(trial->outcome = malloc(output_bytes)))
        return error_set(TG_ERROR_MEMORY, "out of memory for two copies of D, of %zu bytes each",
                         output_bytes);
    return TG_OK;
}

void trial_close(Trial *trial)
{
    const Driver *driver = trial->device->driver;
    if (trial->stream) {
        driver->synchronize(trial->stream);
        driver->stream_destroy(trial->stream);
    }
    if (trial->start)
        driver->event_destroy(trial->start);
    if (trial->stop)
        driver->event_destroy(trial->stop);
    if (trial->workspace)
        driver->free(trial->workspace);
    for (int i = 0; i < trial->operand_count; i++)
        if (trial->operands[i].memory)
            driver->free(trial->operands[i].memory);
    free(trial->expected);
    free(trial->outcome);
}

/* ---- Running ---- */

static tg_status reserve_workspace(Trial *trial, const Route *route)
{
    const Driver *driver = trial->device->driver;
    size_t bytes = route_workspace_size(route, trial->problem->m);
    if (bytes <= trial->workspace_size)
        return TG_OK;
    DevicePointer smaller = trial->workspace, larger;
    trial->workspace = trial->workspace_size = 0;
    if (smaller)
        TRY(free(smaller), "free a workspace");
    TRY(allocate(&larger, bytes), "allocate a workspace");
    trial->workspace = larger;
    trial->workspace_size = bytes;
    return TG_OK;
}

static tg_status launch_on_copy(Trial *trial, Route *route, int copy)
{
    tg_problem problem = *trial->problem;
    tg_arg args[PRODUCT_MAX_ARGS];
    void *addresses[TRIAL_OPERANDS] = {0};
    for (int i = 0; i < trial->operand_count; i++)
        addresses[i] = pointer_from_device(address_of(&trial->operands[i], copy));
    for (int i = 0; i < problem.arg_count; i++) {
        args[i] = problem.args[i];
        args[i].data = addresses[MATRIX_COUNT + i];
    }
    problem.a = addresses[MATRIX_A];
    problem.b = addresses[MATRIX_B];
    problem.c = addresses[MATRIX_C];
    problem.d = addresses[MATRIX_D];
    problem.args = args;
    return route_launch(route, trial->device, &problem, pointer_from_device(trial->workspace), trial->stream);
}

/* D and the workspace start as NaNs, so that what a route fails to write shows. */
static tg_status compute(Trial *trial, Route *route, char *output)
{
    const Driver *driver = trial->device->driver;
    const Operand *d = &trial->operands[MATRIX_D];
    RETURN_IF_FAILED(reserve_workspace(trial, route));
    TRY(fill(address_of(d, 0), 0xFF, d->bytes, trial->stream), "clear a scratch buffer");
    if (trial->workspace)
        TRY(fill(trial->workspace, 0xFF, trial->workspace_size, trial->stream), "clear a workspace");
    RETURN_IF_FAILED(launch_on_copy(trial, route, 0));
    TRY(download_async(output, address_of(d, 0), d->bytes, trial->stream), "read a candidate's output");
    TRY(synchronize(trial->stream), "run a candidate");
    return TG_OK;
}

tg_status trial_expect(Trial *trial, Route *route)
{
    return compute(trial, route, trial->expected);
}

tg_status trial_check(Trial *trial, Route *route, bool *agrees)
{
    const Operand *d = &trial->operands[MATRIX_D];
    RETURN_IF_FAILED(compute(trial, route, trial->outcome));
    *agrees = memcmp(trial->expected, trial->outcome, d->bytes) == 0;
    if (*agrees || trial->problem->batch_invariant)
        return TG_OK;
    /* A zero's sign and a NaN's payload may depend on the order of the sum. */
    for (int64_t i = 0; i < (int64_t)d->bytes / type_bytes(d->tensor.type); i++) {
        double expected = element_load(d->tensor.type, trial->expected, i),
               outcome = element_load(d->tensor.type, trial->outcome, i);
        if (expected != outcome && !(isnan(expected) && isnan(outcome)))
            return TG_OK;
    }
    *agrees = true;
    return TG_OK;
}

/* ---- Timing ---- */

static tg_status capture(Trial *trial, Route *route, int launches, DriverGraphExec *replay)
{
    const Driver *driver = trial->device->driver;
    TRY(capture_begin(trial->stream, CAPTURE_RELAXED), "begin a graph");
    tg_status status = TG_OK;
    for (int i = 0; i < launches && status == TG_OK; i++)
        status = launch_on_copy(trial, route, 1 + i % trial->timed_copies);
    DriverGraph graph = NULL;
    DriverResult result = driver->capture_end(trial->stream, &graph);
    if (status == TG_OK && result == DRIVER_OK)
        result = driver->graph_instantiate(replay, graph, 0);
    if (graph)
        driver->graph_destroy(graph);
    return status != TG_OK ? status : driver_check(driver, result, "build a graph");
}

/* The first replay uploads the graph and is not counted. */
static tg_status time_replays(Trial *trial, DriverGraphExec replay, double *least_ms)
{
    const Driver *driver = trial->device->driver;
    *least_ms = INFINITY;
    TRY(graph_launch(replay, trial->stream), "replay a graph");
    for (int round = 0; round < ROUNDS; round++) {
        float ms;
        TRY(event_record(trial->start, trial->stream), "record an event");
        TRY(graph_launch(replay, trial->stream), "replay a graph");
        TRY(event_record(trial->stop, trial->stream), "record an event");
        TRY(event_synchronize(trial->stop), "run a candidate");
        TRY(event_elapsed(&ms, trial->start, trial->stop), "read the time");
        *least_ms = fmin(*least_ms, ms);
    }
    return TG_OK;
}

tg_status trial_time(Trial *trial, Route *route, double *microseconds)
{
    /* Fixed by the first route, so that all meet the same data and the same overhead. */
    if (!trial->launches) {
        double wanted =
            fmax(LEAST_LAUNCHES, fmin(MOST_LAUNCHES, ROUND_MICROSECONDS / route->strategy.estimated_us));
        trial->launches = (int)round_up((int64_t)wanted, trial->timed_copies);
    }
    DriverGraphExec replay = NULL;
    double ms = 0;
    RETURN_IF_FAILED(reserve_workspace(trial, route));
    RETURN_IF_FAILED(capture(trial, route, trial->launches, &replay));
    tg_status status = time_replays(trial, replay, &ms);
    trial->device->driver->graph_exec_destroy(replay);
    *microseconds = 1000 * ms / trial->launches;
    return status;
}
