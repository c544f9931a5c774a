/* Barriers of a block and of a cluster, fences, and the pool of registers. */
#include "runtime/sim/machine.h"

/* ---- Named barriers ---- */

/* Exited threads are known to be the missing ones only when everyone else is there. */
static void open_if_complete(Block *block, NamedBarrier *barrier)
{
    const Launch *launch = block->warps->launch;
    int arrived = __builtin_popcount(barrier->arrived) * WARP_LANES;
    int exited =
        (launch->block_warps - __builtin_popcount(block->live_warps | barrier->arrived)) * WARP_LANES;
    if (!barrier->expected || arrived < barrier->expected) {
        if ((block->live_warps & ~barrier->arrived) || arrived + exited < barrier->expected)
            return;
        if (exited)
            view_join(launch, barrier->view, block->exit_view);
    }
    EACH_LANE_OF (index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        view_join(launch, warp->view, barrier->view);
        warp->barrier_opened = true;
    }
    barrier->arrived = 0;
    warp_signal(block->warps);
}

static void arrive(Warp *warp, bool waits)
{
    bool counted = warp->at->operand_count == 2;
    uint32_t number = (uint32_t)operand_uniform(warp, 0, 32), own = 1u << warp->index;
    uint32_t expected = counted ? (uint32_t)operand_uniform(warp, 1, 32) : 0;
    if (number >= NAMED_BARRIERS)
        warp_fault(warp, warp->lanes, "there is no barrier %u: a block has %d", number, NAMED_BARRIERS);
    NamedBarrier *barrier = &warp->block->barriers[number];
    int threads = warp->launch->block_warps * WARP_LANES;
    if (counted && (!expected || expected % WARP_LANES || expected > (uint32_t)threads))
        warp_fault(warp, warp->lanes,
                   "a barrier's count must be a multiple of 32 up to the block's %d, not %u", threads,
                   expected);
    if (!barrier->arrived) {
        View view = barrier->view ? barrier->view : view_new(warp->launch);
        view_clear(warp->launch, view);
        *barrier = (NamedBarrier){.expected = (int)expected, .view = view};
    } else if (barrier->arrived & own) {
        warp_fault(warp, warp->lanes, "the warp arrives at barrier %u again before it has opened", number);
    } else if ((expected ? (int)expected : threads) != (barrier->expected ? barrier->expected : threads)) {
        warp_fault(
            warp, warp->lanes, "this warp counts %d threads at barrier %u, and those already there count %d",
            expected ? (int)expected : threads, number, barrier->expected ? barrier->expected : threads);
    }
    barrier->arrived |= own;
    barrier->waiting |= waits ? own : 0;
    order_release(warp, ALL_LANES, barrier->view);
    open_if_complete(warp->block, barrier);
}

static void run_sync(Warp *warp)
{
    if (!warp->at_barrier)
        arrive(warp, true);
    warp->at_barrier = !warp->barrier_opened;
    warp->barrier_opened = false;
    if (warp->at_barrier)
        warp_stall(warp, STALL_BARRIER, (uint32_t)operand_uniform(warp, 0, 32));
}

static void run_arrive(Warp *warp)
{
    arrive(warp, false);
}

/* ---- The cluster's barrier ---- */

static void open_cluster_if_complete(Warp *any)
{
    const Launch *launch = any->launch;
    Cluster *cluster = any->cluster;
    bool someone_arrived = false;
    for (const Warp *warp = cluster->warps; warp < cluster->warps + launch->cluster_warps; warp++) {
        if (warp->live && warp->cluster_arrivals == cluster->barrier_phase)
            return;
        someone_arrived |= warp->cluster_arrivals > cluster->barrier_phase;
    }
    if (!someone_arrived)
        return;
    cluster->barrier_phase++;
    memcpy(cluster->completed, cluster->gathering, (size_t)launch->view_size * sizeof(int32_t));
    warp_signal(any);
}

static void run_cluster_arrive(Warp *warp)
{
    Cluster *cluster = warp->cluster;
    if (warp->cluster_arrivals != warp->cluster_waits)
        warp_fault(warp, warp->lanes,
                   "the warp arrives at the cluster's barrier again without having waited");
    warp->cluster_arrivals++;
    if (warp->at->has[WORD_relaxed]) {
        /* This orders no memory but what a fence released. It does show that the warp's own arrivals are
         * over. */
        view_join(warp->launch, cluster->gathering, warp->fenced_view);
        for (int rank = 0; rank < warp->launch->cluster_blocks; rank++)
            cluster->blocks[rank].visits[warp->cluster_index].lanes = 0;
    } else {
        order_release(warp, ALL_LANES, cluster->gathering);
    }
    open_cluster_if_complete(warp);
}

static void run_cluster_wait(Warp *warp)
{
    if (warp->cluster_arrivals == warp->cluster_waits)
        warp_fault(warp, warp->lanes,
                   "the warp waits at the cluster's barrier without having arrived, and would hang");
    if (warp->cluster->barrier_phase < warp->cluster_arrivals) {
        warp_stall(warp, STALL_CLUSTER, 0);
        return;
    }
    warp->cluster_waits++;
    view_join(warp->launch, warp->view, warp->cluster->completed);
}

void barriers_note_exit(Warp *warp)
{
    for (int number = 0; number < NAMED_BARRIERS; number++)
        if (warp->block->barriers[number].arrived)
            open_if_complete(warp->block, &warp->block->barriers[number]);
    if (warp->launch->program->module->sm >= 90) {
        order_release(warp, ALL_LANES, warp->cluster->gathering);
        open_cluster_if_complete(warp);
    }
}

/* ---- Fences ---- */

/* One for the block alone adds nothing to what barriers order. */
static void run_fence(Warp *warp)
{
    if (warp->at->has[WORD_cta])
        return;
    if (!warp->at->has[WORD_release])
        view_join(warp->launch, warp->view, warp->unfenced_view);
    if (!warp->at->has[WORD_acquire])
        order_release(warp, warp->lanes, warp->fenced_view);
}

static void run_proxy_fence(Warp *warp)
{
    Space space = warp->at->spaces[0];
    if (space == SPACE_GLOBAL || space == SPACE_GENERIC)
        global_proxy_fence(warp);
    if (space != SPACE_GLOBAL)
        order_proxy_fence(warp);
}

static void run_wait_for_grid(Warp *warp)
{
    warp->view[warp->launch->view_size - 1] = 1;
}

/* Launches run one after another, so there is none to start early. */
static void run_launch_dependents(Warp *warp)
{
    (void)warp;
}

/* ---- setmaxnreg ---- */

static void run_setmaxnreg(Warp *warp)
{
    bool takes = warp->at->operation == WORD_inc;
    uint64_t wanted = operand_uniform(warp, 0, 32);
    if (wanted < 24 || wanted > 256 || wanted % 8)
        warp_fault(warp, warp->lanes, "%d registers is not a multiple of 8 from 24 to 256", (int)wanted);
    int more = (int)wanted - warp->register_limit;
    if (warp->register_limit_set && (takes ? more < 0 : more > 0))
        warp_fault(warp, warp->lanes, "the warp has %d registers a thread, and cannot go %s to %d",
                   warp->register_limit, takes ? "up" : "down", (int)wanted);
    if (more > warp->block->free_registers) {
        warp_stall(warp, STALL_REGISTERS, (uint32_t)wanted);
        return;
    }
    warp->block->free_registers -= more;
    warp->register_limit = (int)wanted;
    warp->register_limit_set = true;
    warp_signal(warp);
}

const Form sim_barrier_forms[] = {
    {"bar.sync", run_sync, "s?s", 0, 0, "", 0, GATHER_LIVE},
    {"bar.arrive", run_arrive, "ss", 0, 0, "", 0, GATHER_LIVE},
    {"bar.cta.sync", run_sync, "s?s", 0, 0, "", 0, GATHER_LIVE},
    {"bar.cta.arrive", run_arrive, "ss", 0, 0, "", 0, GATHER_LIVE},
    {"barrier.sync", run_sync, "s?s", 0, 0, "aligned", 0, GATHER_LIVE},
    {"barrier.arrive", run_arrive, "ss", 0, 0, "aligned", 0, GATHER_LIVE},
    {"barrier.cta.sync", run_sync, "s?s", 0, 0, "aligned", 0, GATHER_LIVE},
    {"barrier.cta.arrive", run_arrive, "ss", 0, 0, "aligned", 0, GATHER_LIVE},
    {"barrier.cluster.arrive", run_cluster_arrive, "", 0, 0, "release relaxed aligned", 90, GATHER_LIVE},
    {"barrier.cluster.wait", run_cluster_wait, "", 0, 0, "acquire aligned", 90, GATHER_LIVE},
    {"membar", run_fence, "", .words = "cta gl sys"},
    {"fence", run_fence, "", .words = "sc acq_rel acquire release cta cluster gpu sys"},
    {"fence.mbarrier_init.release.cluster", run_fence, "", .least_sm = 90},
    {"fence.proxy.async", run_proxy_fence, "", .words = "global shared::cta shared::cluster", 90},
    {"griddepcontrol.wait", run_wait_for_grid, "", .least_sm = 90},
    {"griddepcontrol.launch_dependents", run_launch_dependents, "", .least_sm = 90},
    {"setmaxnreg", run_setmaxnreg, "s", 1, TYPE(U32), "inc dec sync aligned", 90, GATHER_WARP},
    {0},
};
