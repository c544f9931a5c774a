#include "tools/timing.h"

#include <math.h>
#include <stdlib.h>

#include "tools/operands.h"

enum {
    RING_ALIGNMENT = 256, /* as the driver's own allocations have */
    MAX_LAUNCHES = 4096,  /* in a graph */
    ROUND_US = 2000,      /* long beside the cost of starting a graph and the events' resolution */
};

typedef struct Replay {
    DriverGraph graph;
    DriverGraphExec executable;
    int launches;
} Replay;

typedef struct Stopwatch {
    const Runner *gpu;
    DriverEvent start, stop;
    Replay *replays;
    int count;
} Stopwatch;

int ring_copies(Cli *cli, const Runner *gpu, size_t bytes)
{
    int64_t copies =
        ceil_div(2 * (int64_t)runner_attribute(cli, gpu, DEVICE_L2_BYTES), bytes ? (int64_t)bytes : 1);
    return copies > MAX_LAUNCHES ? MAX_LAUNCHES : max_int((int)copies, 1);
}

Ring ring_upload(Cli *cli, const Runner *gpu, const Tensor *tensor, int copies)
{
    if (!tensor->data)
        return (Ring){0};
    size_t bytes = tensor_bytes(tensor);
    Ring ring = {.spacing = (size_t)round_up((int64_t)bytes, RING_ALIGNMENT)};
    ring.first = runner_allocate(cli, gpu, ring.spacing * (size_t)copies);
    if (bytes)
        runner_check(cli, gpu, gpu->driver->upload((uintptr_t)ring.first, tensor->data, bytes),
                     "copy an array to the GPU");
    for (int done = 1; bytes && done < copies; done *= 2) {
        size_t more = ring.spacing * (size_t)min_int(done, copies - done);
        runner_check(
            cli, gpu,
            gpu->driver->copy((uintptr_t)ring_at(ring, done), (uintptr_t)ring.first, more, gpu->stream),
            "copy an array on the GPU");
    }
    return ring;
}

static void discard_replay(const Driver *driver, Replay *replay)
{
    if (replay->executable)
        driver->graph_exec_destroy(replay->executable);
    if (replay->graph)
        driver->graph_destroy(replay->graph);
    *replay = (Replay){0};
}

static void destroy_stopwatch(void *object)
{
    Stopwatch *watch = object;
    const Driver *driver = watch->gpu->driver;
    for (int i = 0; i < watch->count; i++)
        discard_replay(driver, &watch->replays[i]);
    if (watch->start)
        driver->event_destroy(watch->start);
    if (watch->stop)
        driver->event_destroy(watch->stop);
}

static void capture(Cli *cli, const Runner *gpu, const Contender *contender, int copies, int launches,
                    Replay *replay)
{
    const Driver *driver = gpu->driver;
    discard_replay(driver, replay);
    replay->launches = launches;
    runner_check(cli, gpu, driver->capture_begin(gpu->stream, CAPTURE_THREAD_LOCAL), "begin a graph");
    tg_status status = TG_OK;
    for (int i = 0; i < launches && status == TG_OK; i++)
        status = contender->launch(contender->user, i % copies);
    DriverResult ended = driver->capture_end(gpu->stream, &replay->graph);
    arena_check(cli->arena, status);
    runner_check(cli, gpu, ended, "end a graph");
    runner_check(cli, gpu, driver->graph_instantiate(&replay->executable, replay->graph, 0),
                 "instantiate a graph");
}

/* An untimed replay goes first. It keeps the GPU busy while the host submits the timed one, and leaves in L2
 * the copies that the timed one needs last. */
static double replay_us(Cli *cli, const Stopwatch *watch, const Replay *replay)
{
    const Runner *gpu = watch->gpu;
    const Driver *driver = gpu->driver;
    runner_check(cli, gpu, driver->graph_launch(replay->executable, gpu->stream), "launch a graph");
    runner_check(cli, gpu, driver->event_record(watch->start, gpu->stream), "record an event");
    runner_check(cli, gpu, driver->graph_launch(replay->executable, gpu->stream), "launch a graph");
    runner_check(cli, gpu, driver->event_record(watch->stop, gpu->stream), "record an event");
    runner_check(cli, gpu, driver->event_synchronize(watch->stop), "finish the timed kernels");
    float milliseconds = 0;
    runner_check(cli, gpu, driver->event_elapsed(&milliseconds, watch->start, watch->stop), "read the time");
    return 1000.0 * milliseconds / replay->launches;
}

/* A graph of whole turns of the ring that lasts about ROUND_US. */
static void prepare_replay(Cli *cli, const Stopwatch *watch, const Contender *contender, int copies,
                           Replay *replay)
{
    arena_check(cli->arena, contender->launch(contender->user, 0)); /* a first launch may load code */
    capture(cli, watch->gpu, contender, copies, copies, replay);
    double turn_us = copies * replay_us(cli, watch, replay);
    int most_turns = MAX_LAUNCHES / copies, turns = (int)fmin(ceil(ROUND_US / turn_us), most_turns);
    if (turns > 1)
        capture(cli, watch->gpu, contender, copies, turns * copies, replay);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void time_contenders(Cli *cli, const Runner *gpu, Contender *contenders, int count, int copies, int rounds)
{
    Stopwatch *watch = ARENA_NEW(cli->arena, Stopwatch, 1);
    *watch = (Stopwatch){.gpu = gpu, .replays = ARENA_NEW(cli->arena, Replay, count), .count = count};
    cli_defer(cli, destroy_stopwatch, watch);
    runner_check(cli, gpu, gpu->driver->event_create(&watch->start, 0), "create an event");
    runner_check(cli, gpu, gpu->driver->event_create(&watch->stop, 0), "create an event");
    for (int i = 0; i < count; i++)
        prepare_replay(cli, watch, &contenders[i], copies, &watch->replays[i]);

    double *times = ARENA_NEW(cli->arena, double, (count * rounds));
    for (int round = 0; round < rounds; round++)
        for (int turn = 0; turn < count; turn++) {
            int i = (turn + round) % count; /* nobody always goes first */
            times[i * rounds + round] = replay_us(cli, watch, &watch->replays[i]);
        }
    for (int i = 0; i < count; i++) {
        double *own = &times[i * rounds];
        qsort(own, (size_t)rounds, sizeof *own, compare_doubles);
        contenders[i].us = (own[(rounds - 1) / 2] + own[rounds / 2]) / 2;
        if (!contenders[i].output)
            continue;
        runner_check(cli, gpu,
                     gpu->driver->fill((uintptr_t)contenders[i].output, POISON, contenders[i].output_bytes,
                                       gpu->stream),
                     "clear a result");
        runner_check(cli, gpu, gpu->driver->graph_launch(watch->replays[i].executable, gpu->stream),
                     "launch a graph");
    }
}

double roofline_us(Cli *cli, const Runner *gpu, tg_type dtype, double operations, double bytes)
{
    /* Dense operations of one SM in one clock, on the data-centre cards. */
    static const struct {
        int sm, f16, tf32, f32, f64, fp8, i8;
    } rates[] = {
        {80, 2048, 1024, 128, 128, 128, 4096},
        {90, 4096, 2048, 256, 256, 8192, 8192},
    };
    int sm = 10 * runner_attribute(cli, gpu, DEVICE_MAJOR) + runner_attribute(cli, gpu, DEVICE_MINOR);
    for (int i = 0; i < COUNT_OF(rates); i++) {
        if (rates[i].sm != sm)
            continue;
        const int by_type[] = {[TG_F16] = rates[i].f16,  [TG_BF16] = rates[i].f16, [TG_TF32] = rates[i].tf32,
                               [TG_F32] = rates[i].f32,  [TG_F64] = rates[i].f64,  [TG_E4M3] = rates[i].fp8,
                               [TG_E5M2] = rates[i].fp8, [TG_I8] = rates[i].i8};
        double clocks_per_us = runner_attribute(cli, gpu, DEVICE_CLOCK_KHZ) / 1e3;
        double operations_per_us =
            clocks_per_us * runner_attribute(cli, gpu, DEVICE_SM_COUNT) * by_type[dtype];
        double transfers_per_us = 2 * (runner_attribute(cli, gpu, DEVICE_MEMORY_CLOCK_KHZ) / 1e3);
        double bytes_per_us = transfers_per_us * runner_attribute(cli, gpu, DEVICE_MEMORY_BUS_BITS) / 8;
        return operations_per_us > 0 && bytes_per_us > 0
                   ? fmax(operations / operations_per_us, bytes / bytes_per_us)
                   : 0;
    }
    return 0;
}
