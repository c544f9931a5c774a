/* mbarriers. Their state is kept beside shared memory, whose eight bytes nothing else may touch. */
#include "runtime/sim/machine.h"

enum { MBARRIER_BYTES = 8, MAX_COUNT = (1 << 20) - 1 };

static uint16_t *marks_of(Place place)
{
    return &place.block->chunks[place.offset / CHUNK_BYTES].mbarrier_bytes;
}

static uint16_t mark_of(Place place)
{
    return (uint16_t)(0xff << place.offset % CHUNK_BYTES);
}

static Mbarrier *find(Place place)
{
    for (int i = 0; i < place.block->mbarrier_count; i++)
        if (place.block->mbarriers[i]->offset == place.offset)
            return place.block->mbarriers[i];
    return NULL;
}

Place mbarrier_place(Warp *warp, uint32_t lane, int operand, Space space)
{
    Place place = place_of(warp, lane, space, operand_address(warp, operand, lane), MBARRIER_BYTES,
                           MBARRIER_BYTES, false);
    if (!place.block)
        warp_fault(warp, 1u << lane, "the mbarrier's address is not in shared memory");
    return place;
}

Mbarrier *mbarrier_at(Warp *warp, uint32_t lane, Place place)
{
    Mbarrier *mbarrier = find(place);
    if (!mbarrier || !mbarrier->valid)
        warp_fault(warp, 1u << lane,
                   "no mbarrier has been initialised at shared offset %u of block %d of the cluster; if one "
                   "will be, a barrier must come between",
                   place.offset - SHARED_START, place.block->rank);
    if (!order_is_after(warp, 1u << lane, &mbarrier->init))
        warp_fault_with(warp, 1u << lane, party_of(warp, &mbarrier->init),
                        "race on the mbarrier at shared offset %u: this use is not ordered after its init; a "
                        "barrier must come between them",
                        place.offset - SHARED_START);
    return mbarrier;
}

static Mbarrier *operand_mbarrier(Warp *warp, uint32_t lane, int operand)
{
    return mbarrier_at(warp, lane, mbarrier_place(warp, lane, operand, warp->at->spaces[0]));
}

static int checked_count(Warp *warp, uint32_t lane, int operand, uint32_t least)
{
    uint32_t count = (uint32_t)operand_lanes(warp, operand)[lane];
    if (count < least || count > MAX_COUNT)
        warp_fault(warp, 1u << lane, "the count %u is outside %u to %d", count, least, MAX_COUNT);
    return (int)count;
}

static Mbarrier *add(Warp *warp, uint32_t lane, Place place)
{
    Launch *launch = warp->launch;
    Block *block = place.block;
    if (block->mbarrier_count == MAX_MBARRIERS)
        warp_fault(warp, 1u << lane, "the simulator follows at most %d mbarriers in a block", MAX_MBARRIERS);
    Mbarrier **own = &block->mbarriers[block->mbarrier_count];
    if (!*own) {
        *own = ARENA_NEW(launch->arena, Mbarrier, 1);
        (*own)->gathering = view_new(launch);
        (*own)->completed = view_new(launch);
    }
    Mbarrier *mbarrier = *own;
    mbarrier->block = block;
    mbarrier->offset = place.offset;
    mbarrier->slot = CHANNEL_MBARRIER * launch->cluster_warps * WARP_LANES + block->rank * MAX_MBARRIERS +
                     block->mbarrier_count++;
    mbarrier->phase = 0;
    return mbarrier;
}

static void run_init(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes) {
        Place place = mbarrier_place(warp, lane, 0, warp->at->spaces[0]);
        Mbarrier *mbarrier = find(place);
        if (!mbarrier)
            mbarrier = add(warp, lane, place);
        *marks_of(place) &= (uint16_t)~mark_of(place);
        mbarrier->init = access_plain(warp, 1u << lane, true);
        races_check(warp, 1u << lane, place, MBARRIER_BYTES, mbarrier->init);
        *marks_of(place) |= mark_of(place);
        mbarrier->valid = true;
        mbarrier->first_phase = mbarrier->phase;
        mbarrier->expected = mbarrier->pending = checked_count(warp, lane, 1, 1);
        mbarrier->pending_bytes = 0;
        view_clear(warp->launch, mbarrier->gathering);
    }
}

static void run_invalidate(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes) {
        Place place = mbarrier_place(warp, lane, 0, warp->at->spaces[0]);
        mbarrier_at(warp, lane, place)->valid = false;
        *marks_of(place) &= (uint16_t)~mark_of(place);
    }
}

/* ---- Completing a phase ---- */

static void complete_if_ready(Warp *warp, Mbarrier *mbarrier)
{
    const Launch *launch = warp->launch;
    launch_note_progress(warp->launch);
    if (mbarrier->pending || mbarrier->pending_bytes)
        return;
    for (int i = 0; i < launch->landing_count && mbarrier->copies_in_flight; i++) {
        const Landing *landing = &launch->landings[i];
        Party copy = {warp->cluster->number, landing->warp->cluster_index, 0,
                      (int)(landing->instruction - launch->program->instructions)};
        if (landing->mbarrier == mbarrier)
            warp_fault_with(warp, 0, copy,
                            "the mbarrier at shared offset %u completes its phase without the %d bytes of "
                            "the copy below; expect_tx must count them",
                            mbarrier->offset - SHARED_START, landing->bytes);
    }
    mbarrier->pending = mbarrier->expected;
    mbarrier->gathering[mbarrier->slot] = ++mbarrier->phase;
    memcpy(mbarrier->completed, mbarrier->gathering, (size_t)launch->view_size * sizeof(int32_t));
    warp_signal(warp);
}

static void count_arrivals(Warp *warp, uint32_t lane, Mbarrier *mbarrier, int count)
{
    if (count > mbarrier->pending)
        warp_fault(warp, 1u << lane,
                   "too many arrivals: the mbarrier at shared offset %u lacks only %d of %d, and %lld bytes",
                   mbarrier->offset - SHARED_START, mbarrier->pending, mbarrier->expected,
                   (long long)mbarrier->pending_bytes);
    mbarrier->pending -= count;
    complete_if_ready(warp, mbarrier);
}

/* Lanes that arrive together on one mbarrier release together, which saves joining views for each. */
static void release(Warp *warp, int operand, uint32_t lane, Mbarrier *mbarrier, uint32_t *released)
{
    if (*released >> lane & 1)
        return;
    uint32_t lanes = 0;
    EACH_LANE_OF (other, warp->lanes)
        lanes |= (uint32_t)(operand_address(warp, operand, other) == operand_address(warp, operand, lane))
                 << other;
    *released |= lanes;
    if (warp->at->has[WORD_relaxed]) {
        view_join(warp->launch, mbarrier->gathering, warp->fenced_view);
        return;
    }
    if (mbarrier->block != warp->block)
        mbarrier->block->visits[warp->cluster_index] = access_plain(warp, lanes, true);
    order_release(warp, lanes, mbarrier->gathering);
}

static void run_arrive(Warp *warp)
{
    const Instruction *at = warp->at;
    uint32_t released = 0;
    uint64_t phases[WARP_LANES] = {0};
    if (at->has[WORD_expect_tx] && at->operand_count < 3)
        warp_fault(warp, warp->lanes, "expect_tx needs a count of bytes");
    EACH_LANE_OF (lane, warp->lanes) {
        Mbarrier *mbarrier = operand_mbarrier(warp, lane, 1);
        bool counted = at->operand_count == 3 && !at->has[WORD_expect_tx];
        release(warp, 1, lane, mbarrier, &released);
        phases[lane] = (uint64_t)(mbarrier->phase - mbarrier->first_phase);
        if (at->has[WORD_expect_tx])
            mbarrier->pending_bytes += checked_count(warp, lane, 2, 0);
        count_arrivals(warp, lane, mbarrier, counted ? checked_count(warp, lane, 2, 1) : 1);
    }
    result_element(warp, 0, 0, phases);
}

static void run_expect(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes) {
        Mbarrier *mbarrier = operand_mbarrier(warp, lane, 0);
        mbarrier->pending_bytes += checked_count(warp, lane, 1, 0);
        complete_if_ready(warp, mbarrier);
    }
}

static void run_arrive_after_copies(Warp *warp)
{
    const Mbarrier *informed = NULL;
    EACH_LANE_OF (lane, warp->lanes) {
        Mbarrier *mbarrier = operand_mbarrier(warp, lane, 0);
        if (mbarrier != informed)
            view_join(warp->launch, mbarrier->gathering, warp->view);
        informed = mbarrier;
        mbarrier->gathering[view_slot(warp, CHANNEL_CP_ASYNC) + (int)lane] = warp->cp_async.issued;
        if (warp->at->has[WORD_noinc])
            count_arrivals(warp, lane, mbarrier, 1);
    }
}

/* ---- Copies that signal ---- */

Access mbarrier_access(const Warp *warp, const Mbarrier *mbarrier, bool writes)
{
    Access access = access_plain(warp, 1, writes);
    access.slot = mbarrier->slot;
    access.time = mbarrier->phase + 1;
    access.channel = CHANNEL_MBARRIER;
    access.async_proxy = true;
    return access;
}

void mbarrier_expect_landing(Warp *warp, Mbarrier *mbarrier, int bytes)
{
    Launch *launch = warp->launch;
    launch->landings = arena_grow(launch->arena, launch->landings, launch->landing_count,
                                  &launch->landing_capacity, sizeof(Landing));
    launch->landings[launch->landing_count++] = (Landing){mbarrier, bytes, warp, warp->at};
    mbarrier->copies_in_flight++;
}

void mbarrier_land(Landing landing)
{
    landing.mbarrier->copies_in_flight--;
    landing.mbarrier->pending_bytes -= landing.bytes;
    landing.warp->at = landing.instruction;
    complete_if_ready(landing.warp, landing.mbarrier);
}

/* ---- Waiting ---- */

/* Returns the lanes whose phase is over. Only the parity of a phase can be asked about, as on a card. */
static uint32_t test(Warp *warp)
{
    const uint64_t *phases = operand_lanes(warp, 2);
    Mbarrier *mbarrier = NULL;
    uint64_t address = 0;
    uint32_t over = 0;
    EACH_LANE_OF (lane, warp->lanes) {
        if (!mbarrier || operand_address(warp, 1, lane) != address)
            mbarrier = operand_mbarrier(warp, lane, 1);
        address = operand_address(warp, 1, lane);
        if (mbarrier->block != warp->block)
            warp_fault(warp, 1u << lane, "a thread can wait only on its own block's mbarriers");
        if (warp->at->has[WORD_parity] && (uint32_t)phases[lane] > 1)
            warp_fault(warp, 1u << lane, "the parity must be 0 or 1, not %u", (uint32_t)phases[lane]);
        if ((phases[lane] & 1) == (uint64_t)((mbarrier->phase - mbarrier->first_phase) & 1)) {
            warp->path->mbarrier = mbarrier;
            warp->path->detail = phases[lane] & 1;
            continue;
        }
        over |= 1u << lane;
        if (mbarrier->phase - 1 > max_int(warp->view[mbarrier->slot], mbarrier->first_phase))
            warp_fault(warp, 1u << lane,
                       "race on the mbarrier at shared offset %u: this wait for phase %d is not ordered "
                       "after the end of phase %d, and until then its parity lets it pass. Teams that skip "
                       "stages must take turns",
                       mbarrier->offset - SHARED_START, mbarrier->phase - mbarrier->first_phase - 1,
                       mbarrier->phase - mbarrier->first_phase - 2);
        if (warp->view[mbarrier->slot] < mbarrier->phase)
            view_join(warp->launch, warp->view, mbarrier->completed);
    }
    return over;
}

static void run_test_wait(Warp *warp)
{
    uint32_t over = test(warp);
    if (over != warp->lanes)
        warp_poll(warp);
    result_predicate(warp, 0, 0, over);
}

static void run_try_wait(Warp *warp)
{
    uint32_t over = test(warp);
    if (!over && !warp->path->timed_out)
        warp_stall(warp, STALL_MBARRIER, warp->path->detail);
    else
        result_predicate(warp, 0, 0, over);
    warp->path->timed_out = false;
}

#define OWN "shared shared::cta "
#define ANY OWN "shared::cluster cta cluster relaxed "

const Form sim_mbarrier_forms[] = {
    {"mbarrier.init", run_init, "as", 1, TYPE(B64), OWN, .least_sm = 80},
    {"mbarrier.inval", run_invalidate, "a", 1, TYPE(B64), OWN, .least_sm = 80},
    {"mbarrier.arrive", run_arrive, "da?s", 1, TYPE(B64), ANY "release expect_tx", .least_sm = 80},
    {"mbarrier.expect_tx", run_expect, "as", 1, TYPE(B64), ANY, .least_sm = 90},
    {"mbarrier.test_wait", run_test_wait, "qas", 1, TYPE(B64), OWN "parity acquire cta cluster",
     .least_sm = 80},
    {"mbarrier.try_wait", run_try_wait, "qas?s", 1, TYPE(B64), OWN "parity acquire cta cluster",
     .least_sm = 90},
    {"cp.async.mbarrier.arrive", run_arrive_after_copies, "a", 1, TYPE(B64), OWN "noinc", .least_sm = 80},
    {0},
};
