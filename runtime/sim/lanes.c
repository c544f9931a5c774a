/* Instructions that pass values between the lanes of a warp. Only bar.warp.sync orders their memory accesses.
 */
#include "runtime/sim/machine.h"

static uint32_t members_of(const Warp *warp, uint32_t lane)
{
    return (uint32_t)operand_lanes(warp, warp->at->operand_count - 1)[lane] & warp->lanes;
}

/* The lane to read, or -1 if it is out of range. */
static int shuffle_source(Word mode, int lane, int amount, int control)
{
    int segment = control >> 8 & 31, first = lane & segment, last = first | (control & 31 & ~segment);
    if (mode == WORD_up)
        return lane - amount >= last ? lane - amount : -1;
    int source = mode == WORD_down   ? lane + amount
                 : mode == WORD_bfly ? lane ^ amount
                                     : first | (amount & ~segment);
    return source <= last ? source : -1;
}

static void run_shuffle(Warp *warp)
{
    const uint64_t *values = operand_lanes(warp, 1), *amount = operand_lanes(warp, 2),
                   *control = operand_lanes(warp, 3);
    uint64_t results[WARP_LANES] = {0};
    uint32_t in_range = 0;
    EACH_LANE_OF (lane, warp->lanes) {
        int source = shuffle_source(warp->at->operation, (int)lane, (int)(amount[lane] & 31),
                                    (int)(control[lane] & 0xffff));
        /* Reading a lane that takes no part is allowed, and gives anything. */
        results[lane] = source < 0                             ? values[lane]
                        : members_of(warp, lane) >> source & 1 ? values[source]
                                                               : UINT64_MAX;
        in_range |= (uint32_t)(source >= 0) << lane;
    }
    result_element(warp, 0, 0, results);
    result_predicate(warp, 0, 1, in_range);
}

static void run_ballot(Warp *warp)
{
    RESULT(warp, operand_predicate(warp, 1) & members_of(warp, (uint32_t)lane));
}

static void run_vote(Warp *warp)
{
    uint32_t all = 0, any = 0;
    EACH_LANE_OF (lane, warp->lanes) {
        uint32_t members = members_of(warp, lane), votes = operand_predicate(warp, 1) & members;
        all |= (uint32_t)(votes == members) << lane;
        any |= (uint32_t)(votes != 0) << lane;
    }
    Word mode = warp->at->operation;
    result_predicate(warp, 0, 0, mode == WORD_all ? all : mode == WORD_any ? any : all | ~any);
}

static uint64_t reduce(const Warp *warp, uint32_t own)
{
    const uint64_t *values = operand_lanes(warp, 1);
    uint64_t result = values[own];
    EACH_LANE_OF (lane, members_of(warp, own) & ~(1u << own))
        result = sim_combine(warp->at->operation, warp->at->types[0], result, values[lane]);
    return result;
}

static void run_redux(Warp *warp)
{
    RESULT(warp, reduce(warp, (uint32_t)lane));
}

static void run_elect(Warp *warp)
{
    uint32_t leaders = 0;
    EACH_LANE_OF (lane, warp->lanes) {
        int leader = __builtin_ctz(members_of(warp, lane));
        leaders |= 1u << leader;
        operand_lanes(warp, 0)[lane] = (uint64_t)leader;
    }
    result_predicate(warp, 0, 1, leaders);
}

static void run_activemask(Warp *warp)
{
    RESULT(warp, warp->lanes);
}

static void run_warp_sync(Warp *warp)
{
    order_lanes(warp, warp->lanes);
}

const Form sim_lane_forms[] = {
    {"shfl.sync", run_shuffle, "dssss", 1, TYPE(B32), "up down bfly idx", 0, GATHER_MEMBERS},
    {"vote.sync.ballot", run_ballot, "dps", 1, TYPE(B32), "", 0, GATHER_MEMBERS},
    {"vote.sync", run_vote, "qpi", 1, TYPE(PRED), "all any uni", 0, GATHER_MEMBERS},
    {"redux.sync", run_redux, "dss", 1, TYPE(U32) | TYPE(S32) | TYPE(B32), "add min max and or xor", 80,
     GATHER_MEMBERS},
    {"elect.sync", run_elect, "ds", 0, 0, "", 90, GATHER_MEMBERS},
    {"activemask", run_activemask, "d", 1, TYPE(B32), .words = ""},
    {"bar.warp.sync", run_warp_sync, "s", 0, 0, "", 0, GATHER_MEMBERS},
    {0},
};
