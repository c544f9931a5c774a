/* Loads, stores and atomics, ldmatrix and stmatrix, and the instructions that make addresses. */
#include "runtime/sim/machine.h"

static bool is_strong(const Instruction *at)
{
    return at->has[WORD_relaxed] || at->has[WORD_acquire] || at->has[WORD_release] || at->has[WORD_volatile];
}

/* One instruction's place in memory for each lane. */
typedef struct Request {
    Place places[WARP_LANES];
    uint32_t shared_lanes, contested_lanes;
    int element_bytes, bytes;
} Request;

static void locate(Warp *warp, int operand, uint32_t lanes, int bytes, bool writes, Request *request)
{
    uint32_t offsets[WARP_LANES];
    request->shared_lanes = request->contested_lanes = 0;
    request->bytes = bytes;
    request->element_bytes = ptx_bits(warp->at->types[0]) / 8;
    EACH_LANE_OF (lane, lanes) {
        Place place = place_of(warp, lane, warp->at->spaces[0], operand_address(warp, operand, lane),
                               (uint64_t)bytes, bytes, writes);
        request->places[lane] = place;
        request->shared_lanes |= (uint32_t)(place.block != NULL) << lane;
        request->contested_lanes |= (uint32_t)place.contested << lane;
        offsets[lane] = place.offset;
    }
    if (request->shared_lanes)
        count_bank_conflicts(warp, offsets, request->shared_lanes, bytes);
}

static void locate_vector(Warp *warp, int address, int data, bool writes, Request *request)
{
    operand_require_count(warp, data, warp->at->vector);
    locate(warp, address, warp->lanes, warp->at->vector * ptx_bits(warp->at->types[0]) / 8, writes, request);
}

static inline uint64_t read_element(const uint8_t *bytes, int size)
{
    uint64_t value = 0;
    if (size == 4)
        memcpy(&value, bytes, 4);
    else if (size == 2)
        memcpy(&value, bytes, 2);
    else
        memcpy(&value, bytes, (size_t)size);
    return value;
}

/* Lanes that read the same place are checked together. */
static void check_reads(Warp *warp, const Request *request)
{
    Access access = access_plain(warp, 0, false);
    access.atomic = is_strong(warp->at);
    for (uint32_t left = request->shared_lanes | request->contested_lanes; left; left &= ~access.lanes) {
        Place place = request->places[__builtin_ctz(left)];
        access.lanes = 0;
        EACH_LANE_OF (lane, left)
            access.lanes |= (uint32_t)(request->places[lane].bytes == place.bytes) << lane;
        if (access.atomic && place.contested)
            global_flag_read(warp, place.bytes);
        races_check(warp, access.lanes, place, (uint32_t)request->bytes, access);
    }
}

static void run_load(Warp *warp)
{
    const Instruction *at = warp->at;
    Request request;
    locate_vector(warp, 1, 0, false, &request);
    check_reads(warp, &request);
    for (int i = 0; i < at->vector; i++) {
        uint64_t *result = operand_element(warp, 0, i);
        EACH_LANE_OF (lane, warp->lanes)
            result[lane] = extended(
                read_element(request.places[lane].bytes + i * request.element_bytes, request.element_bytes),
                at->types[0]);
    }
    if (is_strong(at))
        warp_poll(warp);
}

static void run_store(Warp *warp)
{
    Request request;
    locate_vector(warp, 0, 1, true, &request);
    Access access = access_plain(warp, 0, true);
    access.atomic = is_strong(warp->at);
    bool changed = false;
    EACH_LANE_OF (lane, warp->lanes) {
        uint8_t data[5 * sizeof(uint64_t)];
        Place place = request.places[lane];
        for (int i = 0; i < warp->at->vector; i++)
            memcpy(data + i * request.element_bytes, &operand_element(warp, 1, i)[lane], sizeof(uint64_t));
        access.lanes = 1u << lane;
        access.redundant = memcmp(place.bytes, data, (size_t)request.bytes) == 0;
        races_check(warp, access.lanes, place, (uint32_t)request.bytes, access);
        memcpy(place.bytes, data, (size_t)request.bytes);
        changed |= !access.redundant;
    }
    if (access.atomic)
        EACH_LANE_OF (lane, request.contested_lanes)
            global_flag_write(warp, request.places[lane].bytes);
    if (changed)
        launch_note_progress(warp->launch);
}

static void run_atomic(Warp *warp)
{
    const Instruction *at = warp->at;
    int address = at->operands[0].written ? 1 : 0, bits = ptx_bits(at->types[0]);
    Request request;
    locate_vector(warp, address, address + 1, true, &request);
    if (address) {
        operand_require_count(warp, 0, at->vector);
        warp_poll(warp);
    }
    Access access = access_plain(warp, 0, true);
    access.atomic = true;
    EACH_LANE_OF (lane, warp->lanes) {
        if (address && request.places[lane].contested)
            global_flag_read(warp, request.places[lane].bytes);
        for (int pass = 0; pass < 2; pass++) {
            access.lanes = 1u << lane;
            access.writes = pass;
            races_check(warp, access.lanes, request.places[lane], (uint32_t)request.bytes, access);
        }
        if (request.places[lane].contested)
            global_flag_write(warp, request.places[lane].bytes);
        for (int i = 0; i < at->vector; i++) {
            uint8_t *bytes = request.places[lane].bytes + i * request.element_bytes;
            uint64_t old = read_element(bytes, request.element_bytes),
                     value = operand_element(warp, address + 1, i)[lane];
            if (at->operation != WORD_cas)
                value = sim_combine(at->operation, at->types[0], old, value);
            else
                value = old == low_bits(value, bits) ? operand_lanes(warp, at->operand_count - 1)[lane] : old;
            memcpy(bytes, &value, (size_t)request.element_bytes);
            if (address)
                operand_element(warp, 0, i)[lane] = old;
            if (low_bits(value, bits) != old)
                launch_note_progress(warp->launch);
        }
    }
}

/* ---- Matrices of 8 x 8 16-bit elements ---- */

/* Lanes 8i to 8i + 7 give the rows of matrix i. Each lane holds two neighbours of a row, or of a column. */
static void move_matrices(Warp *warp, int address, int data, bool writes)
{
    const Instruction *at = warp->at;
    Request request;
    uint32_t row_lanes = ALL_LANES >> (WARP_LANES - 8 * at->vector);
    operand_require_count(warp, data, at->vector);
    locate(warp, address, row_lanes, CHUNK_BYTES, writes, &request);
    if (request.shared_lanes != row_lanes)
        warp_fault(warp, row_lanes & ~request.shared_lanes, "the row's address is not in shared memory");
    Access access = access_plain(warp, ALL_LANES, writes);
    EACH_LANE_OF (lane, row_lanes) {
        Place place = request.places[lane];
        uint64_t *held = operand_element(warp, data, (int)lane / 8);
        races_check(warp, ALL_LANES, place, CHUNK_BYTES, access);
        for (uint32_t row = lane % 8, column = 0; column < 8; column++) {
            uint32_t index = at->has[WORD_trans] ? column * 8 + row : row * 8 + column;
            uint8_t *own = (uint8_t *)&held[index / 2] + index % 2 * 2, *element = place.bytes + 2 * column;
            memcpy(writes ? element : own, writes ? own : element, 2);
        }
    }
}

static void run_ldmatrix(Warp *warp)
{
    move_matrices(warp, 1, 0, false);
}

static void run_stmatrix(Warp *warp)
{
    move_matrices(warp, 0, 1, true);
}

static void run_movmatrix(Warp *warp)
{
    const uint64_t *a = operand_lanes(warp, 1);
    RESULT(warp, (a[lane % 4 * 8 + lane / 8] >> lane / 4 % 2 * 16 & 0xffff) |
                     a[lane % 4 * 8 + 4 + lane / 8] >> lane / 4 % 2 * 16 << 16);
}

/* ---- Addresses ---- */

static void run_cvta(Warp *warp)
{
    uint64_t window = generic_window(warp->at->spaces[0]);
    const uint64_t *a = operand_lanes(warp, 1);
    if (warp->at->has[WORD_to])
        RESULT(warp, a[lane] - window);
    else
        RESULT(warp, window ? window + (uint32_t)a[lane] : a[lane]);
}

static void run_mapa(Warp *warp)
{
    const uint64_t *address = operand_lanes(warp, 1), *rank = operand_lanes(warp, 2);
    uint64_t window = warp->at->spaces[0] == SPACE_GENERIC ? generic_window(SPACE_CLUSTER) : 0;
    EACH_LANE_OF (lane, warp->lanes) {
        uint32_t target = (uint32_t)rank[lane], offset = (uint32_t)low_bits(address[lane], SHARED_RANK_SHIFT);
        /* Compilers hoist this above the test of the rank, so a bad one faults only when the address is used.
         */
        operand_lanes(warp, 0)[lane] =
            window + shared_address(target < MAX_CLUSTER ? (int)target : MAX_CLUSTER, offset);
    }
}

static void run_hint(Warp *warp)
{
    if (warp->at->operands[0].written)
        RESULT(warp, 0);
}

#define STORED_TYPES (BIT_TYPES | INTEGER_TYPES | BYTE_TYPES | WIDE_FLOAT_TYPES)
#define ATOMIC_TYPES (BIT_TYPES | INTEGER_TYPES | FLOAT_TYPES)
#define SPACES "global shared shared::cta shared::cluster "
#define SCOPES "cta cluster gpu sys "
#define EVICTION                                                                                             \
    "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate L2::cache_hint "
#define ATOMIC_WORDS                                                                                         \
    SPACES SCOPES "relaxed acquire release acq_rel add min max and or xor inc dec noftz v2 v4 "              \
                  "L2::cache_hint"
#define LOAD_WORDS                                                                                           \
    SPACES SCOPES EVICTION "local param param::entry weak volatile relaxed acquire nc ca cg cs lu cv "       \
                           "L2::64B L2::128B L2::256B v2 v4"

const Form sim_memory_forms[] = {
    {"ld", run_load, "Da?s", 1, STORED_TYPES, .words = LOAD_WORDS},
    {"ldu", run_load, "Da", 1, STORED_TYPES, .words = "global v2 v4"},
    {"st", run_store, "aS?s", 1, STORED_TYPES,
     .words = SPACES SCOPES EVICTION "local weak volatile relaxed release wb cg cs wt v2 v4"},
    {"atom", run_atomic, "DaS?s", 1, ATOMIC_TYPES, .words = ATOMIC_WORDS " cas exch"},
    {"red", run_atomic, "aS?s", 1, ATOMIC_TYPES, .words = ATOMIC_WORDS},
    {"ldmatrix", run_ldmatrix, "Da", 1, TYPE(B16), "sync aligned m8n8 x1 x2 x4 trans shared shared::cta", 75,
     GATHER_WARP},
    {"stmatrix", run_stmatrix, "aS", 1, TYPE(B16), "sync aligned m8n8 x1 x2 x4 trans shared shared::cta", 90,
     GATHER_WARP},
    {"movmatrix", run_movmatrix, "ds", 1, TYPE(B16), "sync aligned m8n8 trans", 75, GATHER_WARP},
    {"cvta", run_cvta, "ds", 1, TYPE(U64), .words = SPACES "local param to"},
    {"mapa", run_mapa, "dss", 1, TYPE(U32) | TYPE(U64), "shared::cluster", .least_sm = 90},
    {"prefetch", run_hint, "a", .words = "global local L1 L2 L2::evict_last L2::evict_normal"},
    {"createpolicy.fractional", run_hint, "d?s", 1, TYPE(B64),
     "L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged", .least_sm = 80},
    {0},
};
