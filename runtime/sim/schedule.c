/* Runs a grid. As many clusters as fit the pretended SMs run at once, and their warps take turns in an order
 * drawn from the seed. Within a warp the lanes furthest behind go first, which brings diverged lanes
 * together. */
#include <math.h>
#include <time.h>

#include "runtime/sim/machine.h"

enum {
    MAX_BLOCKS_PER_SM = 2, /* few, so that persistent loops wrap */
    LONGEST_TURN = 2048,
    FRUITLESS_POLLS = 200000,
    FRUITLESS_TIMEOUTS = 4,
    REGISTERS_PER_SM = 65536,
};

static const double report_interval = 0.25;

typedef enum LandingTime { LAND_AT_RANDOM, LAND_LATE, LAND_EARLY, LANDING_TIMES } LandingTime;

typedef struct Schedule {
    Launch *launch;
    uint64_t total, started, finished; /* clusters */
    uint64_t progress_at_timeout;
    int timeouts;
    double start_time, next_report;
} Schedule;

/* SplitMix64. */
static uint32_t random_below(Launch *launch, uint32_t limit)
{
    uint64_t bits = launch->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((bits >> 32) * limit >> 32);
}

/* ---- Setting up ---- */

int launch_blocks_per_sm(const Card *card, int threads, int shared_bytes)
{
    if (threads < 1 || threads > 1024 || shared_bytes > card->shared_bytes)
        return 0;
    int reserved = card->shared_bytes_per_sm - card->shared_bytes;
    int by_shared = card->shared_bytes_per_sm / max_int(shared_bytes + reserved, 1);
    return min_int(MAX_BLOCKS_PER_SM, min_int(by_shared, card->threads_per_sm / threads));
}

int launch_resident_clusters(const Card *card, int sm_count, int threads, int shared_bytes,
                             int cluster_blocks)
{
    int blocks = launch_blocks_per_sm(card, threads, shared_bytes) * sm_count;
    return blocks ? max_int(blocks / cluster_blocks, 1) : 0;
}

static void split_index(uint64_t index, const uint32_t sizes[3], uint32_t coordinates[3])
{
    for (int axis = 0; axis < 3; axis++) {
        coordinates[axis] = (uint32_t)(index % sizes[axis]);
        index /= sizes[axis];
    }
}

static void cluster_id(const Launch *launch, uint64_t number, uint32_t id[3])
{
    uint32_t clusters[3];
    for (int axis = 0; axis < 3; axis++)
        clusters[axis] = launch->grid[axis] / launch->cluster[axis];
    split_index(number, clusters, id);
}

void launch_block_id(const Launch *launch, uint64_t cluster, int rank, uint32_t id[3])
{
    uint32_t within[3];
    cluster_id(launch, cluster, id);
    split_index((uint64_t)rank, launch->cluster, within);
    for (int axis = 0; axis < 3; axis++)
        id[axis] = id[axis] * launch->cluster[axis] + within[axis];
}

static uint64_t preset_value(const Warp *warp, const Preset *preset, int lane)
{
    const Launch *launch = warp->launch;
    const Block *block = warp->block;
    uint64_t axis = preset->value, own = (uint64_t)1 << lane;
    uint32_t thread[3];
    switch (preset->kind) {
    case PRESET_TID:
        split_index((uint64_t)warp->index * WARP_LANES + lane, launch->block, thread);
        return thread[axis];
    case PRESET_NTID:
        return launch->block[axis];
    case PRESET_CTAID:
        return block->id[axis];
    case PRESET_NCTAID:
        return launch->grid[axis];
    case PRESET_CLUSTERID:
        return warp->cluster->id[axis];
    case PRESET_NCLUSTERID:
        return launch->grid[axis] / launch->cluster[axis];
    case PRESET_CLUSTER_CTAID:
        return block->id_in_cluster[axis];
    case PRESET_CLUSTER_NCTAID:
        return launch->cluster[axis];
    case PRESET_LANEID:
        return (uint64_t)lane;
    case PRESET_WARPID:
        return (uint64_t)warp->index;
    case PRESET_SMID:
        return (warp->cluster->index * launch->cluster_blocks + block->rank) % launch->settings.sm_count;
    case PRESET_NSMID:
        return (uint64_t)launch->settings.sm_count;
    case PRESET_CLUSTER_CTARANK:
        return (uint64_t)block->rank;
    case PRESET_CLUSTER_NCTARANK:
        return (uint64_t)launch->cluster_blocks;
    case PRESET_LANEMASK_EQ:
        return own;
    case PRESET_LANEMASK_LT:
        return own - 1;
    case PRESET_LANEMASK_LE:
        return 2 * own - 1;
    case PRESET_LANEMASK_GT:
        return ~(2 * own - 1);
    case PRESET_LANEMASK_GE:
        return ~(own - 1);
    case PRESET_DYNAMIC_SIZE:
        return (uint64_t)launch->dynamic_shared;
    case PRESET_STATIC_SHARED:
        return shared_address(block->rank, (uint32_t)preset->value);
    case PRESET_DYNAMIC_SHARED:
        return shared_address(block->rank, (uint32_t)launch->program->dynamic_shared_start);
    default:
        return preset->value;
    }
}

static void fill_presets(Warp *warp, bool only_block_ids)
{
    const Program *program = warp->launch->program;
    for (const Preset *preset = program->presets; preset && preset < program->presets + program->preset_count;
         preset++)
        if (!only_block_ids || preset->kind == PRESET_CTAID || preset->kind == PRESET_CLUSTERID)
            EACH_LANE (lane)
                warp_register(warp, preset->index)[lane] = preset_value(warp, preset, lane);
}

static void build_warp(Launch *launch, Block *block, int index)
{
    const Program *program = launch->program;
    Warp *warp = &block->warps[index];
    size_t words = (size_t)max_int(program->register_count, 1) * WARP_LANES;
    warp->launch = launch;
    warp->cluster = block->cluster;
    warp->block = block;
    warp->index = index;
    warp->cluster_index = block->rank * launch->block_warps + index;
    /* A register that nothing set reads as a NaN of every type. */
    warp->registers = memset(ARENA_NEW(launch->arena, uint64_t, words), 0xff, words * sizeof(uint64_t));
    warp->local = arena_alloc(launch->arena, WARP_LANES, (size_t)program->local_bytes);
    warp->view = view_new(launch);
    warp->fenced_view = view_new(launch);
    warp->unfenced_view = view_new(launch);
    if (program->uses_wgmma)
        warp->uses = ARENA_NEW(launch->arena, RegisterUse, program->register_count);
    fill_presets(warp, false);
}

static void build_cluster(Launch *launch, Cluster *cluster)
{
    cluster->blocks = ARENA_NEW(launch->arena, Block, launch->cluster_blocks);
    cluster->warps = ARENA_NEW(launch->arena, Warp, launch->cluster_warps);
    cluster->gathering = view_new(launch);
    cluster->completed = view_new(launch);
    for (int rank = 0; rank < launch->cluster_blocks; rank++) {
        Block *block = &cluster->blocks[rank];
        block->cluster = cluster;
        block->rank = rank;
        split_index((uint64_t)rank, launch->cluster, block->id_in_cluster);
        block->warps = cluster->warps + rank * launch->block_warps;
        block->shared = ARENA_NEW(launch->arena, uint8_t, launch->shared_end);
        block->chunks = ARENA_NEW(launch->arena, Chunk, ceil_div(launch->shared_end, CHUNK_BYTES));
        block->visits = ARENA_NEW(launch->arena, Access, launch->cluster_warps);
        block->exit_view = view_new(launch);
        for (int index = 0; index < launch->block_warps; index++)
            build_warp(launch, block, index);
    }
}

/* What ptxas grants a kernel that moves registers between its warps. */
static int registers_at_launch(const Launch *launch)
{
    const Program *program = launch->program;
    int threads = (int)round_up(max_int(program->max_threads, launch->block_threads), 4 * WARP_LANES);
    int most = min_int(REGISTERS_PER_SM / (threads * max_int(program->min_blocks, 1)) / 8 * 8, 256);
    return program->max_registers ? (int)round_up(program->max_registers, 8) : most;
}

static void reset_groups(Groups *groups)
{
    groups->issued = 0;
    memset(groups->committed, 0, sizeof groups->committed);
}

static void start_warp(Warp *warp)
{
    const Launch *launch = warp->launch;
    int threads = min_int(launch->block_threads - warp->index * WARP_LANES, WARP_LANES);
    warp->live = ALL_LANES >> (WARP_LANES - threads);
    warp->paths[0] = (Path){.lanes = warp->live};
    warp->path_count = 1;
    view_clear(launch, warp->view);
    view_clear(launch, warp->fenced_view);
    view_clear(launch, warp->unfenced_view);
    warp->grid_clock++;
    memset(warp->clocks, 0, sizeof warp->clocks);
    EACH_LANE (lane)
        warp->clocks[CHANNEL_PLAIN][lane] = 1;
    reset_groups(&warp->cp_async);
    reset_groups(&warp->bulk);
    reset_groups(&warp->wgmma);
    warp->cluster_arrivals = warp->cluster_waits = warp->wgmma_fences = 0;
    warp->register_limit = registers_at_launch(launch);
    warp->register_limit_set = false;
    warp->wgmma_digest = 0;
    warp->last_wgmma = NULL;
    if (warp->uses)
        memset(warp->uses, 0, (size_t)launch->program->register_count * sizeof *warp->uses);
    fill_presets(warp, true);
}

static void start_block(const Launch *launch, Block *block)
{
    launch_block_id(launch, block->cluster->number, block->rank, block->id);
    block->live_warps = UINT32_MAX >> (32 - launch->block_warps);
    block->steps = 0;
    block->free_registers = block->mbarrier_count = 0;
    for (int i = 0; i < NAMED_BARRIERS; i++)
        block->barriers[i].arrived = 0;
    for (int i = 0; i < ceil_div(launch->shared_end, CHUNK_BYTES); i++)
        block->chunks[i].count = block->chunks[i].written = block->chunks[i].mbarrier_bytes = 0;
    memset(block->visits, 0, (size_t)launch->cluster_warps * sizeof *block->visits);
    view_clear(launch, block->exit_view);
    for (int index = 0; index < launch->block_warps; index++)
        start_warp(&block->warps[index]);
}

static void start_cluster(Schedule *schedule, Cluster *cluster)
{
    const Launch *launch = schedule->launch;
    cluster->number = schedule->started++;
    cluster_id(launch, cluster->number, cluster->id);
    cluster->has_seen_flag = false;
    cluster->live_warps = launch->cluster_warps;
    cluster->barrier_phase = 0;
    view_clear(launch, cluster->gathering);
    for (int rank = 0; rank < launch->cluster_blocks; rank++)
        start_block(launch, &cluster->blocks[rank]);
}

static void prepare(Schedule *schedule)
{
    Launch *launch = schedule->launch;
    const Program *program = launch->program;
    launch->block_threads = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    launch->block_warps = (int)ceil_div(launch->block_threads, WARP_LANES);
    launch->cluster_blocks = (int)(launch->cluster[0] * launch->cluster[1] * launch->cluster[2]);
    launch->cluster_warps = launch->cluster_blocks * launch->block_warps;
    launch->shared_end = program->dynamic_shared_start + launch->dynamic_shared;
    launch->random = launch->settings.seed;
    launch->parameters = ARENA_NEW(launch->arena, uint8_t, program->parameter_bytes + 1);
    for (int i = 0; i < program->parameter_count; i++)
        memcpy(launch->parameters + program->parameters[i].offset, launch->arguments[i],
               (size_t)program->parameters[i].bytes);
    launch->conflicts = ARENA_NEW(launch->arena, uint64_t, program->instruction_count);
    bounds_prepare(launch);

    schedule->total =
        (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2] / (uint64_t)launch->cluster_blocks;
    int resident = launch_resident_clusters(launch->card, launch->settings.sm_count, launch->block_threads,
                                            launch->shared_end - SHARED_START, launch->cluster_blocks);
    launch->cluster_count = schedule->total < (uint64_t)resident ? (int)schedule->total : resident;
    launch->grid_slots =
        CHANNEL_COUNT * launch->cluster_warps * WARP_LANES + launch->cluster_blocks * MAX_MBARRIERS;
    launch->view_size =
        (int)round_up(launch->grid_slots + launch->cluster_count * launch->cluster_warps + 1, WARP_LANES);
    launch->proxy_fenced = ARENA_NEW(launch->arena, int32_t, launch->cluster_count * launch->cluster_warps);
    launch->clusters = ARENA_NEW(launch->arena, Cluster, launch->cluster_count);
    for (int i = 0; i < launch->cluster_count; i++) {
        launch->clusters[i].index = i;
        build_cluster(launch, &launch->clusters[i]);
        start_cluster(schedule, &launch->clusters[i]);
    }
}

/* ---- One warp ---- */

void warp_stall(Warp *warp, Stall stall, uint32_t detail)
{
    warp->path->stall = stall;
    warp->path->stalled_at = warp->cluster->changes;
    warp->path->detail = detail;
}

void warp_poll(Warp *warp)
{
    warp->path->polled = true;
    warp->launch->polls++;
}

uint64_t operand_uniform(const Warp *warp, int operand, int bits)
{
    const uint64_t *values = operand_lanes(warp, operand);
    uint64_t first = low_bits(values[__builtin_ctz(warp->lanes)], bits);
    EACH_LANE_OF (lane, warp->lanes) {
        if (low_bits(values[lane], bits) != first)
            warp_fault(warp, 1u << lane,
                       "operand %d must be the same in every lane, but is %#llx in one and %#llx here",
                       operand + 1, (unsigned long long)first,
                       (unsigned long long)low_bits(values[lane], bits));
    }
    return first;
}

void operand_require_count(const Warp *warp, int operand, int count)
{
    if (warp->at->operands[operand].count != count)
        warp_fault(warp, warp->lanes, "operand %d has %d elements, and this instruction takes %d",
                   operand + 1, warp->at->operands[operand].count, count);
}

static bool can_run(const Warp *warp, const Path *path)
{
    return !path->stall || path->stalled_at != warp->cluster->changes;
}

/* A path that has just polled lets the others go first, since they may be what it waits for. */
static Path *choose_path(Warp *warp)
{
    Path *best = NULL, *end = warp->paths + warp->path_count;
    for (Path *path = warp->paths; path < end; path++)
        if (can_run(warp, path) &&
            (!best || (path->polled == best->polled ? path->pc < best->pc : best->polled)))
            best = path;
    if (best && best->polled)
        for (Path *path = warp->paths; path < end; path++)
            path->polled = false;
    return best;
}

static void merge_paths(Warp *warp)
{
    int kept = 0;
    for (int i = 0; i < warp->path_count; i++) {
        Path path = warp->paths[i];
        int same = 0;
        while (same < kept && warp->paths[same].pc != path.pc)
            same++;
        if (path.lanes && same == kept)
            warp->paths[kept++] = path;
        else if (path.lanes)
            warp->paths[same] = (Path){.pc = path.pc, .lanes = path.lanes | warp->paths[same].lanes};
    }
    warp->path_count = kept;
}

static bool lanes_have_gathered(Warp *warp)
{
    const Instruction *at = warp->at;
    uint32_t needed = warp->live;
    if (at->form->gather == GATHER_WARP && needed != ALL_LANES)
        warp_fault(warp, ~needed,
                   "this instruction needs all 32 lanes, and these have exited or never existed");
    if (at->form->gather == GATHER_MEMBERS) {
        const uint64_t *members = operand_lanes(warp, at->operand_count - 1);
        needed = 0;
        EACH_LANE_OF (lane, warp->lanes) {
            if (!(members[lane] >> lane & 1))
                warp_fault(warp, 1u << lane, "the member mask %#x leaves out the lane itself",
                           (uint32_t)members[lane]);
            needed |= (uint32_t)members[lane] & warp->live;
        }
    }
    if (needed & ~warp->path->lanes)
        warp_stall(warp, STALL_LANES, needed & ~warp->path->lanes);
    else if (needed & ~warp->lanes)
        warp_fault(warp, needed & ~warp->lanes, "these lanes must take part, but their guard is false");
    return !warp->path->stall;
}

static void step(Warp *warp, Path *path)
{
    const Instruction *at = &warp->launch->program->instructions[path->pc];
    warp->path = path;
    warp->at = at;
    warp->lanes = path->lanes;
    path->stall = STALL_NONE;
    if (at->guard >= 0)
        warp->lanes &= (uint32_t)*warp_register(warp, at->guard) ^ (at->guard_negated ? ALL_LANES : 0);
    if (warp->lanes && (!at->form->gather || lanes_have_gathered(warp))) {
        if (warp->uses)
            wgmma_check_registers(warp);
        at->form->run(warp);
    }
    path->pc += !path->stall;
}

/* Returns how many instructions it finished. */
static int run_turn(Warp *warp, int length)
{
    Launch *launch = warp->launch;
    int done = 0;
    for (Path *path; done < length && (path = choose_path(warp));) {
        step(warp, path);
        done += !path->stall;
        bool polled = path->polled;
        if (warp->path_count > 1 || !path->lanes)
            merge_paths(warp);
        if (polled)
            break;
    }
    launch->stats.instructions += (uint64_t)done;
    warp->block->steps += (uint64_t)done;
    if (warp->block->steps > launch->settings.max_steps && done)
        warp_fault(
            warp, warp->lanes,
            "the block has run past the limit of %llu warp instructions: the kernel may never end. If it "
            "is only long, raise max_steps (--sim-max-steps)",
            (unsigned long long)launch->settings.max_steps);
    return done;
}

/* ---- Control flow ---- */

static void run_branch(Warp *warp)
{
    Path *path = warp->path;
    if (warp->lanes == path->lanes) {
        path->pc = warp->at->target - 1;
        return;
    }
    if (warp->at->has[WORD_uni])
        warp_fault(warp, warp->lanes, "a branch marked .uni is taken by these lanes alone");
    path->lanes &= ~warp->lanes;
    warp->paths[warp->path_count++] = (Path){.pc = warp->at->target, .lanes = warp->lanes};
}

static void run_exit(Warp *warp)
{
    Block *block = warp->block;
    order_release(warp, warp->lanes, block->exit_view);
    warp->path->lanes &= ~warp->lanes;
    warp->live &= ~warp->lanes;
    warp_signal(warp);
    if (warp->live)
        return;
    block->live_warps &= ~(1u << warp->index);
    warp->cluster->live_warps--;
    barriers_note_exit(warp);
    if (!block->live_warps) {
        wgmma_check_warpgroups(block);
        races_check_exit(warp);
    }
}

static void run_trap(Warp *warp)
{
    warp_fault(warp, warp->lanes, "the kernel trapped");
}

static void run_sleep(Warp *warp)
{
    warp->path->polled = true;
}

const Form sim_control_forms[] = {
    {"bra", run_branch, "l", .words = "uni"},
    {"ret", run_exit, "", .words = "uni"},
    {"exit", run_exit, "", .words = ""},
    {"trap", run_trap, "", .words = ""},
    {"nanosleep", run_sleep, "s", 1, TYPE(U32), .words = ""},
    {0},
};

/* ---- The grid ---- */

static bool run_round(Schedule *schedule)
{
    Launch *launch = schedule->launch;
    bool could_run = false;
    for (int i = 0; i < launch->cluster_count; i++) {
        Cluster *cluster = &launch->clusters[i];
        if (!cluster->live_warps)
            continue;
        int first = (int)random_below(launch, (uint32_t)launch->cluster_warps);
        for (int turn = 0; turn < launch->cluster_warps; turn++) {
            Warp *warp = &cluster->warps[(first + turn) % launch->cluster_warps];
            uint64_t changes = cluster->changes;
            if (warp->path_count) {
                int length = random_below(launch, 2) ? LONGEST_TURN : 1 + (int)random_below(launch, 32);
                could_run |= run_turn(warp, length) || cluster->changes != changes;
            }
        }
        if (!cluster->live_warps) {
            schedule->finished++;
            if (schedule->started < schedule->total)
                start_cluster(schedule, cluster);
        }
    }
    return could_run;
}

static void land_one(Launch *launch)
{
    Landing *chosen = &launch->landings[random_below(launch, (uint32_t)launch->landing_count)];
    Landing landing = *chosen;
    *chosen = launch->landings[--launch->landing_count];
    mbarrier_land(landing);
}

static void land_some(Launch *launch, bool idle)
{
    LandingTime time = (LandingTime)(launch->settings.seed % LANDING_TIMES);
    if (idle && launch->landing_count)
        land_one(launch);
    while (launch->landing_count &&
           (time == LAND_EARLY || (time == LAND_AT_RANDOM && random_below(launch, 2))))
        land_one(launch);
}

/* A try_wait may give up, and the kernel may then do something else. It is stuck if that changes nothing. */
static void time_out_waits(Schedule *schedule)
{
    Launch *launch = schedule->launch;
    if (schedule->progress_at_timeout != launch->progress)
        schedule->timeouts = 0;
    schedule->progress_at_timeout = launch->progress;
    if (++schedule->timeouts > FRUITLESS_TIMEOUTS)
        launch_report_deadlock(launch);
    for (int i = 0; i < launch->cluster_count; i++) {
        Cluster *cluster = &launch->clusters[i];
        cluster->changes++;
        for (Warp *warp = cluster->warps; warp < cluster->warps + launch->cluster_warps; warp++)
            for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
                path->timed_out = path->stall == STALL_MBARRIER;
    }
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A persistent kernel's blocks all finish at the end, so the work done or the bytes written must tell. */
static double fraction_done(const Schedule *schedule)
{
    const Launch *launch = schedule->launch;
    double by_work = launch->expected_work > 0 ? launch->work / launch->expected_work
                                               : (double)launch->stats.global_written_bytes /
                                                     (double)(bounds_writable_bytes(launch) + 1);
    return fmin(fmax(by_work, (double)schedule->finished / (double)schedule->total), 0.99);
}

static void report_progress(Schedule *schedule)
{
    const tg_sim_settings *settings = &schedule->launch->settings;
    double elapsed = seconds_now() - schedule->start_time;
    if (elapsed < schedule->next_report)
        return;
    double fraction = fraction_done(schedule);
    if (fraction > 0) {
        schedule->next_report = elapsed + report_interval;
        settings->progress(settings->user, fraction, elapsed * (1 - fraction) / fraction);
    }
}

void launch_run(Launch *launch)
{
    Schedule schedule = {.launch = launch, .start_time = seconds_now(), .next_report = report_interval};
    prepare(&schedule);
    while (schedule.finished < schedule.total) {
        bool idle = !run_round(&schedule);
        if (idle && !launch->landing_count)
            time_out_waits(&schedule);
        land_some(launch, idle || launch->polls);
        if (launch->polls > FRUITLESS_POLLS)
            launch_report_deadlock(launch);
        if (launch->settings.progress)
            report_progress(&schedule);
    }
    if (launch->settings.conflicts)
        launch_report_conflicts(launch);
    if (schedule.next_report > report_interval)
        launch->settings.progress(launch->settings.user, 1, 0);
}
