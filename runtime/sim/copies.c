/* Asynchronous copies: cp.async, bulk copies, tensor copies (TMA) and st.async. */
#include "runtime/sim/floats.h"
#include "runtime/sim/machine.h"
#include "runtime/sim/tensor_map.h"

/* A copy's read of global memory counts as over when it is issued. */
static void get(Warp *warp, uint32_t lane, uint64_t address, uint8_t *to, uint32_t bytes, int alignment,
                bool async_proxy)
{
    Place from = place_of(warp, lane, SPACE_GLOBAL, address, bytes, alignment, false);
    if (from.contested) {
        Access access = access_plain(warp, 1u << lane, false);
        access.async_proxy = async_proxy;
        races_check(warp, 1u << lane, from, bytes, access);
    }
    memcpy(to, from.bytes, bytes);
}

/* ---- cp.async ---- */

static void run_cp_async(Warp *warp)
{
    const Instruction *at = warp->at;
    uint32_t size = (uint32_t)operand_uniform(warp, 2, 32), offsets[WARP_LANES];
    bool sized = at->operand_count - at->has[WORD_cache_hint] > 3;
    if (size != 16 && (at->has[WORD_cg] || (size != 4 && size != 8)))
        warp_fault(warp, warp->lanes, "cannot copy %u bytes: .ca copies 4, 8 or 16, and .cg 16", size);
    warp->cp_async.issued++;
    EACH_LANE_OF (lane, warp->lanes) {
        uint32_t read = sized ? (uint32_t)operand_lanes(warp, 3)[lane] : size;
        if (read > size)
            warp_fault(warp, 1u << lane, "the source size %u is more than the %u bytes copied", read, size);
        Place to = place_of(warp, lane, SPACE_SHARED, operand_address(warp, 0, lane), size, (int)size, true);
        races_check(warp, 1u << lane, to, size,
                    access_async(warp, 1u << lane, true, CHANNEL_CP_ASYNC, &warp->cp_async));
        memset(to.bytes, 0, size);
        if (read)
            get(warp, lane, operand_address(warp, 1, lane), to.bytes, read, (int)size, false);
        offsets[lane] = to.offset;
    }
    count_bank_conflicts(warp, offsets, warp->lanes, (int)size);
}

static void run_cp_async_commit(Warp *warp)
{
    groups_commit(warp, &warp->cp_async);
}

static void run_cp_async_wait(Warp *warp)
{
    groups_wait(warp, &warp->cp_async, CHANNEL_CP_ASYNC, operand_uniform(warp, 0, 32));
}

static void run_cp_async_wait_all(Warp *warp)
{
    groups_commit(warp, &warp->cp_async);
    groups_wait(warp, &warp->cp_async, CHANNEL_CP_ASYNC, 0);
}

/* ---- What bulk and tensor copies share ---- */

/* Where a copy into shared memory lands: in one block, or at the same offsets in several. */
typedef struct Targets {
    int count;
    Place places[MAX_CLUSTER];
    Mbarrier *mbarriers[MAX_CLUSTER];
} Targets;

static Targets targets_of(Warp *warp, uint32_t lane, int mbarrier_operand, uint64_t bytes, int alignment)
{
    const Instruction *at = warp->at;
    Place place = place_of(warp, lane, at->spaces[0], operand_address(warp, 0, lane), bytes, alignment, true);
    Place signal = mbarrier_place(warp, lane, mbarrier_operand, at->spaces[0]);
    if (!place.block || place.block != signal.block)
        warp_fault(warp, 1u << lane,
                   "the destination and the mbarrier must be in the shared memory of one block");
    uint32_t ranks = 1u << place.block->rank;
    if (at->has[WORD_multicast])
        ranks = at->operand_count > mbarrier_operand + 1
                    ? (uint16_t)operand_lanes(warp, mbarrier_operand + 1)[lane]
                    : 0;
    if (!ranks || ranks >> warp->launch->cluster_blocks)
        warp_fault(warp, 1u << lane, "the multicast mask %#x must name some of the cluster's %d blocks",
                   ranks, warp->launch->cluster_blocks);
    Targets targets = {0};
    EACH_LANE_OF (rank, ranks) {
        Block *block = &warp->cluster->blocks[rank];
        targets.places[targets.count] = place_in_block(warp, lane, block, place.offset, bytes, alignment);
        targets.mbarriers[targets.count++] =
            mbarrier_at(warp, lane, place_in_block(warp, lane, block, signal.offset, 8, 8));
    }
    return targets;
}

/* The first target's bytes must be filled next, and then passed to deliver. */
static void claim(Warp *warp, uint32_t lane, const Targets *targets, uint32_t bytes, bool async_proxy)
{
    for (int i = 0; i < targets->count; i++) {
        Access access = mbarrier_access(warp, targets->mbarriers[i], true);
        access.async_proxy = async_proxy;
        races_check(warp, 1u << lane, targets->places[i], bytes, access);
    }
}

static void deliver(Warp *warp, const Targets *targets, uint32_t bytes)
{
    for (int i = 0; i < targets->count; i++) {
        if (i)
            memcpy(targets->places[i].bytes, targets->places[0].bytes, bytes);
        mbarrier_expect_landing(warp, targets->mbarriers[i], (int)bytes);
    }
}

/* Writes global memory, or for cp.reduce combines with it. */
static void put(Warp *warp, uint32_t lane, uint64_t address, const uint8_t *data, uint32_t bytes,
                PtxType type)
{
    Place place = place_of(warp, lane, SPACE_GLOBAL, address, bytes, CHUNK_BYTES, true);
    uint8_t *to = place.bytes;
    Access access = access_async(warp, 1u << lane, true, CHANNEL_BULK, &warp->bulk);
    access.atomic = warp->at->operation != WORD_NONE;
    access.redundant = !access.atomic && memcmp(to, data, bytes) == 0;
    races_check(warp, 1u << lane, place, bytes, access);
    uint32_t size = (uint32_t)ptx_bits(type) / 8;
    launch_note_progress(warp->launch);
    if (!access.atomic) {
        memcpy(to, data, bytes);
        return;
    }
    for (uint32_t offset = 0; offset < bytes; offset += size) {
        uint64_t old = 0, value = 0;
        memcpy(&old, to + offset, size);
        memcpy(&value, data + offset, size);
        value = sim_combine(warp->at->operation, type == PTX_TF32 ? PTX_F32 : type, old, value);
        memcpy(to + offset, &value, size);
    }
}

static void run_bulk_commit(Warp *warp)
{
    groups_commit(warp, &warp->bulk);
}

static void run_bulk_wait(Warp *warp)
{
    groups_wait(warp, &warp->bulk, CHANNEL_BULK, operand_uniform(warp, 0, 32));
    if (!warp->at->has[WORD_read])
        global_stores_end(warp);
}

/* ---- Bulk copies ---- */

static uint32_t bulk_bytes(Warp *warp, uint32_t lane, int operand)
{
    uint32_t bytes = (uint32_t)operand_lanes(warp, operand)[lane];
    if (bytes % CHUNK_BYTES)
        warp_fault(warp, 1u << lane, "a bulk copy's size must be a multiple of 16, not %u", bytes);
    return bytes;
}

static void run_bulk_load(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes) {
        uint32_t bytes = bulk_bytes(warp, lane, 2);
        Targets targets = targets_of(warp, lane, 3, bytes, CHUNK_BYTES);
        Place from = place_of(warp, lane, warp->at->spaces[1], operand_address(warp, 1, lane), bytes,
                              CHUNK_BYTES, false);
        races_check(warp, 1u << lane, from, bytes, mbarrier_access(warp, targets.mbarriers[0], false));
        claim(warp, lane, &targets, bytes, true);
        memmove(targets.places[0].bytes, from.bytes, bytes);
        deliver(warp, &targets, bytes);
    }
}

static void run_bulk_store(Warp *warp)
{
    global_store_begin(warp);
    EACH_LANE_OF (lane, warp->lanes) {
        uint32_t bytes = bulk_bytes(warp, lane, 2);
        Place from =
            place_of(warp, lane, SPACE_SHARED, operand_address(warp, 1, lane), bytes, CHUNK_BYTES, false);
        races_check(warp, 1u << lane, from, bytes,
                    access_async(warp, 1u << lane, false, CHANNEL_BULK, &warp->bulk));
        put(warp, lane, operand_address(warp, 0, lane), from.bytes, bytes, warp->at->types[0]);
    }
}

static void run_store_async(Warp *warp)
{
    const Instruction *at = warp->at;
    uint32_t size = (uint32_t)ptx_bits(at->types[0]) / 8, bytes = size * (uint32_t)at->vector;
    operand_require_count(warp, 1, at->vector);
    EACH_LANE_OF (lane, warp->lanes) {
        Targets targets = targets_of(warp, lane, 2, bytes, (int)bytes);
        claim(warp, lane, &targets, bytes, false);
        for (int i = 0; i < at->vector; i++)
            memcpy(targets.places[0].bytes + i * size, &operand_element(warp, 1, i)[lane], size);
        deliver(warp, &targets, bytes);
    }
}

/* ---- Tensor copies ---- */

typedef struct Box {
    MapFields map;
    int64_t corner[MAP_RANK];
    uint32_t row_bytes, bytes;
    int64_t first, end; /* the bytes of each row that lie within the tensor's first dimension */
} Box;

static MapFields map_at(Warp *warp, uint32_t lane, int operand)
{
    MapFields map;
    Place place = place_of(warp, lane, warp->at->spaces[0] == SPACE_PARAM ? SPACE_PARAM : SPACE_GENERIC,
                           operand_address(warp, operand, lane), sizeof(TensorMap), 64, false);
    bool in_local = operand_address(warp, operand, lane) >> 32 == generic_window(SPACE_LOCAL) >> 32;
    if (place.block || in_local)
        warp_fault(warp, 1u << lane,
                   "a tensor map must be a parameter or in global memory; this one is a copy in %s memory",
                   in_local ? "local" : "shared");
    if (!map_decode(place.bytes, &map))
        warp_fault(warp, 1u << lane, "the address is not that of a tensor map");
    return map;
}

static Box box_of(Warp *warp, uint32_t lane, int operand)
{
    Box box = {.map = map_at(warp, lane, operand)};
    int rank = box.map.rank;
    if (warp->at->vector != rank || warp->at->operands[operand].count != rank + 1)
        warp_fault(warp, 1u << lane, "the tensor map has %d dimensions, and the instruction %d", rank,
                   warp->at->operands[operand].count - 1);
    int64_t element_bytes = (int64_t)box.map.strides[0], bytes = element_bytes;
    for (int axis = 0; axis < rank; axis++) {
        box.corner[axis] = (int32_t)operand_element(warp, operand, axis + 1)[lane];
        bytes *= box.map.box[axis];
    }
    if (box.corner[0] * element_bytes % CHUNK_BYTES)
        warp_fault(warp, 1u << lane,
                   "misaligned box: its first coordinate, %d, is not a multiple of 16 bytes",
                   (int)box.corner[0]);
    box.bytes = bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX;
    box.row_bytes = (uint32_t)(box.map.box[0] * element_bytes);
    box.first = box.corner[0] < 0 ? -box.corner[0] * element_bytes : 0;
    box.end = ((int64_t)box.map.sizes[0] - box.corner[0]) * element_bytes;
    return box;
}

/* The global address of the chunk at `offset` in the box, and how many of its bytes are within the tensor. */
static uint32_t chunk_in_tensor(const Box *box, uint32_t offset, uint64_t *address)
{
    int64_t along = offset % box->row_bytes;
    if (along < box->first || along >= box->end)
        return 0;
    *address = box->map.address + (uint64_t)box->corner[0] * box->map.strides[0] + (uint64_t)along;
    offset /= box->row_bytes;
    for (int axis = 1; axis < box->map.rank; offset /= box->map.box[axis++]) {
        uint64_t index = (uint64_t)(box->corner[axis] + offset % box->map.box[axis]);
        if (index >= box->map.sizes[axis])
            return 0;
        *address += index * box->map.strides[axis];
    }
    return box->end - along < CHUNK_BYTES ? (uint32_t)(box->end - along) : CHUNK_BYTES;
}

static void round_to_tf32(uint8_t *chunk)
{
    uint32_t words[CHUNK_BYTES / 4];
    memcpy(words, chunk, sizeof words);
    for (int i = 0; i < COUNT_OF(words); i++)
        words[i] = (uint32_t)float_encode(PTX_TF32, f32_of_bits(words[i]), WORD_rn, false);
    memcpy(chunk, words, sizeof words);
}

static void run_tensor_load(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes) {
        Box box = box_of(warp, lane, 1);
        Targets targets = targets_of(warp, lane, 2, box.bytes, 128);
        Place to = targets.places[0];
        claim(warp, lane, &targets, box.bytes, true);
        for (uint32_t offset = 0; offset < box.bytes; offset += CHUNK_BYTES) {
            uint64_t address = 0;
            uint32_t inside = chunk_in_tensor(&box, offset, &address);
            uint8_t *chunk = to.block->shared + swizzled(to.offset + offset, box.map.swizzle_width);
            memset(chunk, box.map.fills_with_nan ? 0xff : 0, CHUNK_BYTES);
            if (inside)
                get(warp, lane, address, chunk, inside, CHUNK_BYTES, true);
            if (box.map.type == PTX_TF32)
                round_to_tf32(chunk);
        }
        deliver(warp, &targets, box.bytes);
    }
}

/* Cards are reported to clip a store only in whole chunks, so the simulator does the same. */
static void run_tensor_store(Warp *warp)
{
    global_store_begin(warp);
    EACH_LANE_OF (lane, warp->lanes) {
        Box box = box_of(warp, lane, 0);
        Place from =
            place_of(warp, lane, SPACE_SHARED, operand_address(warp, 1, lane), box.bytes, 128, false);
        Access access = access_async(warp, 1u << lane, false, CHANNEL_BULK, &warp->bulk);
        for (int axis = 0; axis < box.map.rank; axis++)
            if (box.corner[axis] < 0)
                warp_fault(warp, 1u << lane, "a tensor store's coordinates cannot be negative, and one is %d",
                           (int)box.corner[axis]);
        for (uint32_t offset = 0; offset < box.bytes; offset += CHUNK_BYTES) {
            uint64_t address = 0;
            if (!chunk_in_tensor(&box, offset, &address))
                continue;
            Place chunk =
                place_in_block(warp, lane, from.block, swizzled(from.offset + offset, box.map.swizzle_width),
                               CHUNK_BYTES, CHUNK_BYTES);
            races_check(warp, 1u << lane, chunk, CHUNK_BYTES, access);
            put(warp, lane, address, chunk.bytes, CHUNK_BYTES, (PtxType)box.map.type);
        }
    }
}

static void run_tensor_prefetch(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes)
        box_of(warp, lane, 0);
}

static void run_map_prefetch(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes)
        map_at(warp, lane, 0);
}

static void run_bulk_prefetch(Warp *warp)
{
    EACH_LANE_OF (lane, warp->lanes)
        bulk_bytes(warp, lane, 1);
}

#define HINT " L2::cache_hint"
#define TENSOR "1d 2d 3d 4d 5d tile "
#define TO_SHARED "shared::cta shared::cluster global mbarrier::complete_tx::bytes multicast::cluster" HINT
#define TO_GLOBAL "global shared::cta bulk_group" HINT
#define REDUCTIONS "add min max inc dec and or xor noftz "
#define REDUCED_TYPES (TYPE(B32) | TYPE(B64) | INTEGER_TYPES | FLOAT_TYPES)

const Form sim_copy_forms[] = {
    {"cp.async.commit_group", run_cp_async_commit, "", .least_sm = 80},
    {"cp.async.wait_group", run_cp_async_wait, "s", .least_sm = 80},
    {"cp.async.wait_all", run_cp_async_wait_all, "", .least_sm = 80},
    {"cp.async", run_cp_async, "aas?ss",
     .words = "ca cg shared shared::cta global L2::64B L2::128B L2::256B" HINT, 80},
    {"cp.async.bulk.commit_group", run_bulk_commit, "", .least_sm = 90},
    {"cp.async.bulk.wait_group", run_bulk_wait, "s", .words = "read", 90},
    {"cp.async.bulk", run_bulk_store, "aas?s", .words = TO_GLOBAL, 90},
    {"cp.async.bulk", run_bulk_load, "aasa?ss", .words = TO_SHARED, 90},
    {"cp.async.bulk.tensor", run_tensor_store, "ta?s", .words = TENSOR TO_GLOBAL, 90},
    {"cp.async.bulk.tensor", run_tensor_load, "ata?ss", .words = TENSOR TO_SHARED, 90},
    {"cp.reduce.async.bulk", run_bulk_store, "aas?s", 1, REDUCED_TYPES, REDUCTIONS TO_GLOBAL, .least_sm = 90},
    {"cp.reduce.async.bulk.tensor", run_tensor_store, "ta?s", .words = TENSOR REDUCTIONS TO_GLOBAL, 90},
    {"cp.async.bulk.prefetch", run_bulk_prefetch, "as?s", .words = "L2 global" HINT, 90},
    {"cp.async.bulk.prefetch.tensor", run_tensor_prefetch, "t?s", .words = TENSOR "L2 global" HINT, 90},
    {"prefetch", run_map_prefetch, "a", .words = "param tensormap", 90},
    {"st.async", run_store_async, "aSa", 1, TYPE(B32) | TYPE(B64) | INTEGER_TYPES | WIDE_FLOAT_TYPES,
     "weak cluster shared::cluster mbarrier::complete_tx::bytes v2 v4", .least_sm = 90},
    {0},
};
