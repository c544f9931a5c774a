/* The state of one simulated launch, and what the files that run instructions share.
 *
 * Data moves at once, even for asynchronous instructions: races.c proves that no other timing could have
 * changed it. Only the signal that a copy has landed comes later. A fault jumps out of the launch's arena. */
#ifndef RUNTIME_SIM_MACHINE_H
#define RUNTIME_SIM_MACHINE_H

#include "base/text.h"
#include "runtime/sim/cards.h"
#include "runtime/sim/ptx.h"
#include "runtime/sim/sim.h"

#define ALL_LANES UINT32_MAX
#define EACH_LANE(lane) for (int lane = 0; lane < WARP_LANES; lane++)
#define EACH_LANE_OF(lane, mask)                                                                             \
    for (uint32_t lane##_left = (mask), lane;                                                                \
         lane##_left && (lane = (uint32_t)__builtin_ctz(lane##_left), true); lane##_left &= lane##_left - 1)

enum { NAMED_BARRIERS = 16, MAX_MBARRIERS = 256, MAX_CLUSTER = 16, KEPT_GROUPS = 32, CHUNK_BYTES = 16 };

/* ---- Ordering ---- */

/* A thread counts its progress in each of these. The fenced ones say how much of the first two has passed a
 * proxy fence. */
typedef enum Channel {
    CHANNEL_PLAIN,
    CHANNEL_CP_ASYNC,
    CHANNEL_PLAIN_FENCED,
    CHANNEL_CP_ASYNC_FENCED,
    CHANNEL_BULK,
    CHANNEL_WGMMA,
    CHANNEL_COUNT,
    CHANNEL_MBARRIER = CHANNEL_COUNT /* counts the phases of an mbarrier, not of a thread */
} Channel;

/* A vector clock: how far each channel of each thread in the cluster is known to have come; then each
 * mbarrier; then each warp that runs at once in the grid; and last whether the grid before has finished. */
typedef int32_t *View;

/* Some lanes' access to shared memory. It is over once their clocks, from `slot` on, have reached `time`. */
typedef struct Access {
    int slot;
    int32_t time;
    uint32_t lanes;
    int instruction;
    uint16_t warp;  /* in the cluster */
    uint16_t bytes; /* a mask within a chunk */
    uint8_t channel;
    bool writes : 1, atomic : 1, async_proxy : 1;
    bool redundant : 1; /* stores what is there already */
} Access;

typedef struct Chunk {
    Access *accesses;
    int count, capacity;
    uint16_t written, mbarrier_bytes;
} Chunk;

/* Asynchronous instructions are numbered as the warp issues them; a group ends at one of those numbers. */
typedef struct Groups {
    int32_t issued;
    uint32_t committed[WARP_LANES];
    int32_t ends[KEPT_GROUPS][WARP_LANES];
} Groups;

/* ---- The machine ---- */

typedef struct Mbarrier {
    struct Block *block;
    uint32_t offset;
    bool valid;
    int slot;
    int32_t phase, first_phase; /* counted on across a second init */
    int expected, pending, copies_in_flight;
    int64_t pending_bytes;
    Access init;
    View gathering, completed;
} Mbarrier;

typedef enum Stall {
    STALL_NONE,
    STALL_LANES,
    STALL_BARRIER,
    STALL_CLUSTER,
    STALL_MBARRIER,
    STALL_REGISTERS
} Stall;

/* Lanes of a warp that stand at one instruction. */
typedef struct Path {
    int pc;
    uint32_t lanes;
    Stall stall;
    uint64_t stalled_at;      /* the cluster's `changes` */
    const Mbarrier *mbarrier; /* that it waits for */
    uint32_t detail;          /* the missing lanes, the barrier's number or the parity */
    bool polled, timed_out;
} Path;

/* What wgmma needs to know about a register. */
typedef struct RegisterUse {
    int32_t wgmma;   /* the number of the latest that used it */
    int32_t fence;   /* how many fences the warp had passed at the latest ordinary access */
    int instruction; /* that wgmma */
    int access;      /* that access */
    bool accumulates, written;
} RegisterUse;

typedef struct Warp {
    struct Launch *launch;
    struct Cluster *cluster;
    struct Block *block;
    int index, cluster_index;
    uint64_t
        *registers; /* 32 lanes of each; a predicate is a mask in the first. High bits may hold anything */
    uint8_t *local;

    uint32_t live;
    Path paths[WARP_LANES];
    int path_count;
    Path *path; /* these three describe the running instruction */
    const Instruction *at;
    uint32_t lanes;

    View view;          /* what all lanes know */
    View fenced_view;   /* what the latest memory fence released */
    View unfenced_view; /* what the next one will acquire */
    int32_t grid_clock; /* counted on from block to block */
    int32_t clocks[CHANNEL_COUNT][WARP_LANES];
    Groups cp_async, bulk, wgmma;
    int32_t *store_ends; /* for each bulk store of the launch: the grid clock at its full wait, or 0 */
    int store_count, store_capacity;

    bool at_barrier, barrier_opened;
    int32_t cluster_arrivals, cluster_waits;
    int register_limit;
    bool register_limit_set;

    RegisterUse *uses;
    int32_t wgmma_fences;
    uint64_t wgmma_digest;
    const Instruction *last_wgmma;
} Warp;

typedef struct NamedBarrier {
    uint32_t arrived, waiting; /* masks of warps */
    int expected;              /* threads; 0 for the whole block */
    View view;
} NamedBarrier;

typedef struct Block {
    struct Cluster *cluster;
    int rank;
    uint32_t id[3], id_in_cluster[3];
    Warp *warps;
    uint32_t live_warps;
    uint64_t steps;
    int free_registers;

    uint8_t *shared;
    Chunk *chunks;
    NamedBarrier barriers[NAMED_BARRIERS];
    Mbarrier *mbarriers[MAX_MBARRIERS];
    int mbarrier_count;
    View exit_view;
    Access *visits; /* by warp of the cluster: its latest arrival on an mbarrier here */
} Block;

typedef struct Cluster {
    int index;       /* among those that run at once */
    uint64_t number; /* in the grid */
    bool has_seen_flag;
    uint32_t id[3];
    Block *blocks;
    Warp *warps;
    int live_warps;
    uint64_t changes; /* a stalled path tries again when this moves */
    int32_t barrier_phase;
    View gathering, completed;
} Cluster;

/* Bytes that have yet to be announced to an mbarrier. */
typedef struct Landing {
    Mbarrier *mbarrier;
    int bytes;
    Warp *warp;
    const Instruction *instruction;
} Landing;

typedef struct Bounds Bounds;
typedef struct Page Page;
typedef struct MatrixProduct MatrixProduct;

typedef struct Launch {
    Arena *arena;
    const Program *program;
    const Card *card;
    tg_sim_settings settings;
    tg_sim_stats stats;
    uint32_t grid[3], block[3], cluster[3];
    int dynamic_shared;
    bool dependent; /* may start before the grid before it has finished */
    void **arguments;
    const SimRegion *regions;
    int region_count;
    double expected_work, work; /* multiply-adds */

    int block_threads, block_warps, cluster_blocks, cluster_warps, shared_end;
    int view_size, grid_slots;
    uint8_t *parameters;
    Bounds *bounds;
    int recent_bounds;
    Page **pages;
    int32_t *proxy_fenced; /* how much of each grid clock has passed a proxy fence for global memory */
    uint64_t *conflicts;   /* by instruction */
    MatrixProduct *product;

    Cluster *clusters;
    int cluster_count;
    Landing *landings;
    int landing_count, landing_capacity;
    uint64_t random;
    uint64_t progress, polls; /* stores and signals; polls since the latest of those */
} Launch;

/* ---- schedule.c ---- */

/* Runs a launch whose fields down to `work` are set. */
void launch_run(Launch *launch);

void launch_block_id(const Launch *launch, uint64_t cluster, int rank, uint32_t id[3]);
int launch_blocks_per_sm(const Card *card, int threads, int shared_bytes);
int launch_resident_clusters(const Card *card, int sm_count, int threads, int shared_bytes,
                             int cluster_blocks);

/* The running instruction is tried again after the next change in the cluster. */
void warp_stall(Warp *warp, Stall stall, uint32_t detail);

/* The running instruction looked at something that only another thread can change. */
void warp_poll(Warp *warp);

static inline void launch_note_progress(Launch *launch)
{
    launch->progress++;
    launch->polls = 0;
}

static inline void warp_signal(Warp *warp)
{
    warp->cluster->changes++;
    launch_note_progress(warp->launch);
}

/* ---- report.c ---- */

_Noreturn void warp_fault(const Warp *warp, uint32_t lanes, const char *format, ...) PRINTF_LIKE(3);

/* The other party to a fault. */
typedef struct Party {
    uint64_t cluster;
    int warp; /* in the cluster */
    uint32_t lanes;
    int instruction;
} Party;

static inline Party party_of(const Warp *warp, const Access *access)
{
    bool whole_warp = access->channel == CHANNEL_WGMMA || access->channel == CHANNEL_MBARRIER;
    return (Party){warp->cluster->number, access->warp, whole_warp ? ALL_LANES : access->lanes,
                   access->instruction};
}

_Noreturn void warp_fault_with(const Warp *warp, uint32_t lanes, Party other, const char *format, ...)
    PRINTF_LIKE(4);
_Noreturn void launch_report_deadlock(const Launch *launch);
void launch_report_conflicts(const Launch *launch);

/* ---- Operands ---- */

static inline uint64_t *warp_register(const Warp *warp, int index)
{
    return warp->registers + (size_t)index * WARP_LANES;
}

static inline uint64_t *operand_element(const Warp *warp, int operand, int element)
{
    return warp_register(warp, warp->at->operands[operand].registers[element]);
}

static inline uint64_t *operand_lanes(const Warp *warp, int operand)
{
    return operand_element(warp, operand, 0);
}

static inline uint32_t operand_predicate(const Warp *warp, int operand)
{
    return (uint32_t)*operand_lanes(warp, operand) ^ (warp->at->operands[operand].negated ? ALL_LANES : 0);
}

static inline uint64_t operand_address(const Warp *warp, int operand, uint32_t lane)
{
    const Operand *address = &warp->at->operands[operand];
    uint64_t value = operand_lanes(warp, operand)[lane] + (uint64_t)address->offset;
    return address->narrow ? (uint32_t)value : value;
}

/* The value, which every running lane must agree on. */
uint64_t operand_uniform(const Warp *warp, int operand, int bits);
void operand_require_count(const Warp *warp, int operand, int count);

/* These write the running lanes. */
static inline void result_element(Warp *warp, int operand, int element, const uint64_t values[WARP_LANES])
{
    uint64_t *result = operand_element(warp, operand, element);
    if (warp->lanes == ALL_LANES)
        memmove(result, values, WARP_LANES * sizeof *values);
    else
        EACH_LANE_OF (lane, warp->lanes)
            result[lane] = values[lane];
}

static inline void result_predicate(Warp *warp, int operand, int element, uint32_t mask)
{
    if (element < warp->at->operands[operand].count) {
        uint64_t *result = operand_element(warp, operand, element);
        *result = (*result & ~warp->lanes) | (mask & warp->lanes);
    }
}

/* Sets the first operand to an expression of `lane`. */
#define RESULT(warp, expression)                                                                             \
    do {                                                                                                     \
        uint64_t results[WARP_LANES];                                                                        \
        EACH_LANE (lane)                                                                                     \
            results[lane] = (uint64_t)(expression);                                                          \
        result_element(warp, 0, 0, results);                                                                 \
    } while (0)

static inline uint64_t low_bits(uint64_t value, int bits)
{
    return value & (UINT64_MAX >> (64 - bits));
}

/* The value of an integer type, widened by its sign. */
static inline uint64_t extended(uint64_t value, PtxType type)
{
    int unused = 64 - ptx_bits(type);
    return ptx_is_signed(type) ? (uint64_t)((int64_t)(value << unused) >> unused) : value << unused >> unused;
}

/* ---- integers.c and reals.c ---- */

/* Finishes a setp from the lanes in which its comparison holds. */
void sim_set_predicates(Warp *warp, uint32_t holds);

/* What an atomic or a reduction leaves, given the old value. */
uint64_t sim_combine(Word operation, PtxType type, uint64_t old, uint64_t value);

/* ---- addresses.c ---- */

typedef struct Place {
    uint8_t *bytes;
    Block *block;    /* if it is in shared memory */
    uint32_t offset; /* there */
    bool contested;  /* it is global memory that the kernel may write */
} Place;

void bounds_prepare(Launch *launch);
uint64_t bounds_writable_bytes(const Launch *launch);

/* "offset 8 from A", with A's shape. */
const char *bounds_describe(const Launch *launch, uint64_t address);

/* Checks bounds and alignment. */
Place place_of(Warp *warp, uint32_t lane, Space space, uint64_t address, uint64_t bytes, int alignment,
               bool writes);
Place place_in_block(Warp *warp, uint32_t lane, Block *block, uint64_t offset, uint64_t bytes, int alignment);
uint64_t generic_window(Space space);

static inline uint32_t shared_address(int rank, uint32_t offset)
{
    return (uint32_t)rank << SHARED_RANK_SHIFT | offset;
}

/* Counts one request to shared memory, in which each of `lanes` touches `bytes` at its offset. */
void count_bank_conflicts(Warp *warp, const uint32_t offsets[WARP_LANES], uint32_t lanes, int bytes);

/* ---- races.c ---- */

View view_new(Launch *launch);
void view_clear(const Launch *launch, View view);
void view_join(const Launch *launch, View into, const int32_t *from);

static inline int view_slot(const Warp *warp, Channel channel)
{
    return ((int)channel * warp->launch->cluster_warps + warp->cluster_index) * WARP_LANES;
}

/* Adds to `view` all that these lanes have done or know of. */
void order_release(Warp *warp, uint32_t lanes, View view);
void order_lanes(Warp *warp, uint32_t lanes);
void order_proxy_fence(Warp *warp);
bool order_is_after(const Warp *warp, uint32_t lanes, const Access *earlier);

void groups_commit(Warp *warp, Groups *groups);
void groups_wait(Warp *warp, Groups *groups, Channel channel, uint64_t pending);

/* An access by the running instruction: an ordinary one, or one that ends when `groups` says so. */
Access access_plain(const Warp *warp, uint32_t lanes, bool writes);
Access access_async(const Warp *warp, uint32_t lanes, bool writes, Channel channel, const Groups *groups);

/* Faults on a race or a read of unwritten bytes, and remembers the access. `lanes` issue it. */
void races_check(Warp *warp, uint32_t lanes, Place place, uint32_t bytes, Access access);

/* As the last warp of a block exits. */
void races_check_exit(Warp *warp);

/* ---- global_races.c ---- */

static inline int grid_index(const Warp *warp)
{
    return warp->cluster->index * warp->launch->cluster_warps + warp->cluster_index;
}

void global_races_check(Warp *warp, uint32_t lanes, const uint8_t *start, uint32_t bytes, Access access);

/* A bulk store begins; the running lanes have waited for their groups' writes; a proxy fence. */
void global_store_begin(Warp *warp);
void global_stores_end(Warp *warp);
void global_proxy_fence(Warp *warp);

/* For the running instruction, which is volatile, atomic or has an order of its own. */
void global_flag_write(Warp *warp, const uint8_t *address);
void global_flag_read(Warp *warp, const uint8_t *address);

/* ---- barriers.c and mbarriers.c ---- */

void barriers_note_exit(Warp *warp);

Mbarrier *mbarrier_at(Warp *warp, uint32_t lane, Place place);
Place mbarrier_place(Warp *warp, uint32_t lane, int operand, Space space);

/* An access by a copy that signals `mbarrier`, and then the signal. */
Access mbarrier_access(const Warp *warp, const Mbarrier *mbarrier, bool writes);
void mbarrier_expect_landing(Warp *warp, Mbarrier *mbarrier, int bytes);
void mbarrier_land(Landing landing);

/* ---- wgmma.c ---- */

/* Before each instruction of a kernel that uses wgmma. */
void wgmma_check_registers(Warp *warp);

/* As the last warp of a block exits. */
void wgmma_check_warpgroups(const Block *block);

/* ---- copies.c ---- */

/* The 128-byte rows of shared memory trade their chunks in a pattern `width` bytes wide: 16 is none. */
static inline uint32_t swizzled(uint32_t offset, uint32_t width)
{
    return offset ^ (offset / 128 % (width / CHUNK_BYTES) * CHUNK_BYTES);
}

#endif
