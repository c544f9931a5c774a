/* Integer and logic instructions, moves and selections. */
#include "runtime/sim/machine.h"

/* A source's lanes, widened by the sign of `type`. */
typedef struct Lanes {
    uint64_t of[WARP_LANES];
} Lanes;

static inline Lanes source(const Warp *warp, int operand, PtxType type)
{
    const uint64_t *raw = operand_lanes(warp, operand);
    uint64_t mask = low_bits(UINT64_MAX, ptx_bits(type));
    uint64_t sign = ptx_is_signed(type) ? mask / 2 + 1 : 0;
    Lanes lanes;
    EACH_LANE (lane)
        lanes.of[lane] = ((raw[lane] & mask) ^ sign) - sign;
    return lanes;
}

static inline bool is_less(uint64_t a, uint64_t b, bool is_signed)
{
    return is_signed ? (int64_t)a < (int64_t)b : a < b;
}

/* Defines an instruction whose result is an expression of its sources a and b, widened, and of `type`. */
#define BINARY(name, expression)                                                                             \
    static inline uint64_t name##_of(uint64_t a, uint64_t b, __attribute__((unused)) PtxType type)           \
    {                                                                                                        \
        return expression;                                                                                   \
    }                                                                                                        \
    static void run_##name(Warp *warp)                                                                       \
    {                                                                                                        \
        PtxType type = warp->at->types[0];                                                                   \
        Lanes a = source(warp, 1, type), b = source(warp, 2, type);                                          \
        RESULT(warp, name##_of(a.of[lane], b.of[lane], type));                                               \
    }

#define UNARY(name, expression)                                                                              \
    static inline uint64_t name##_of(uint64_t a, __attribute__((unused)) int bits)                           \
    {                                                                                                        \
        return expression;                                                                                   \
    }                                                                                                        \
    static void run_##name(Warp *warp)                                                                       \
    {                                                                                                        \
        Lanes a = source(warp, 1, warp->at->types[0]);                                                       \
        RESULT(warp, name##_of(a.of[lane], ptx_bits(warp->at->types[0])));                                   \
    }

/* The same for an operator whose low bits do not depend on high ones. It also serves masks of predicates. */
#define WRAPPING(name, symbol)                                                                               \
    static void run_##name(Warp *warp)                                                                       \
    {                                                                                                        \
        const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);                             \
        if (warp->at->types[0] == PTX_PRED)                                                                  \
            result_predicate(warp, 0, 0, operand_predicate(warp, 1) symbol operand_predicate(warp, 2));      \
        else                                                                                                 \
            RESULT(warp, a[lane] symbol b[lane]);                                                            \
    }

static uint64_t clamp_signed(uint64_t value, int64_t least, int64_t most)
{
    return (uint64_t)((int64_t)value < least ? least : (int64_t)value > most ? most : (int64_t)value);
}

/* The manual leaves division by zero to the machine; this gives all ones. */
static uint64_t divide(uint64_t a, uint64_t b, bool is_signed)
{
    if (!b)
        return UINT64_MAX;
    if (!is_signed)
        return a / b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t reverse(uint64_t value, int bits)
{
    uint64_t reversed = 0;
    for (int bit = 0; bit < bits; bit++)
        reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
}

/* clang-format off */
WRAPPING(add, +)
WRAPPING(sub, -)
WRAPPING(and, &)
WRAPPING(or, |)
WRAPPING(xor, ^)
BINARY(add_saturating, clamp_signed(a + b, INT32_MIN, INT32_MAX))
BINARY(sub_saturating, clamp_signed(a - b, INT32_MIN, INT32_MAX))
BINARY(min, is_less(a, b, ptx_is_signed(type)) ? a : b)
BINARY(max, is_less(a, b, ptx_is_signed(type)) ? b : a)
BINARY(div, divide(a, b, ptx_is_signed(type)))
BINARY(rem, b ? a - b * divide(a, b, ptx_is_signed(type)) : UINT64_MAX)
UNARY(abs, (int64_t)a < 0 ? -a : a)
UNARY(neg, -a)
UNARY(not, ~a)
UNARY(cnot, !a)
UNARY(popc, (uint64_t)__builtin_popcountll(a))
UNARY(clz, (uint64_t)(a ? __builtin_clzll(a) - (64 - bits) : bits))
UNARY(brev, reverse(a, bits))
/* clang-format on */

static uint64_t high_product(uint64_t a, uint64_t b, PtxType type)
{
    if (ptx_bits(type) < 64)
        return a * b >> ptx_bits(type);
    uint64_t high = (uint64_t)((unsigned __int128)a * b >> 64);
    return ptx_is_signed(type) ? high - (a >> 63) * b - (b >> 63) * a : high;
}

static void run_multiply(Warp *warp)
{
    static const uint64_t zeros[WARP_LANES];
    PtxType type = warp->at->types[0];
    Lanes a = source(warp, 1, type), b = source(warp, 2, type);
    const uint64_t *c = warp->at->operand_count == 4 ? operand_lanes(warp, 3) : zeros;
    if (warp->at->has[WORD_hi])
        RESULT(warp, high_product(a.of[lane], b.of[lane], type) + c[lane]);
    else
        RESULT(warp, a.of[lane] * b.of[lane] + c[lane]);
}

static void run_shl(Warp *warp)
{
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);
    RESULT(warp, (uint32_t)b[lane] < 64 ? a[lane] << (b[lane] & 63) : 0);
}

static inline uint64_t shift_right(uint64_t value, uint32_t by, bool is_signed)
{
    if (is_signed)
        return (uint64_t)((int64_t)value >> (by < 63 ? by : 63));
    return by < 64 ? value >> by : 0;
}

static void run_shr(Warp *warp)
{
    bool is_signed = ptx_is_signed(warp->at->types[0]);
    Lanes a = source(warp, 1, warp->at->types[0]);
    const uint64_t *b = operand_lanes(warp, 2);
    RESULT(warp, shift_right(a.of[lane], (uint32_t)b[lane], is_signed));
}

static uint64_t funnel_amount(const Warp *warp, int lane)
{
    uint32_t amount = (uint32_t)operand_lanes(warp, 3)[lane];
    return !warp->at->has[WORD_clamp] ? amount % 32 : amount < 32 ? amount : 32;
}

static uint64_t both_words(const Warp *warp, int lane)
{
    return operand_lanes(warp, 2)[lane] << 32 | (uint32_t)operand_lanes(warp, 1)[lane];
}

static void run_funnel_left(Warp *warp)
{
    RESULT(warp, both_words(warp, lane) << funnel_amount(warp, lane) >> 32);
}

static void run_funnel_right(Warp *warp)
{
    RESULT(warp, both_words(warp, lane) >> funnel_amount(warp, lane));
}

static uint64_t permute(uint64_t bytes, uint64_t selectors)
{
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = bytes >> 8 * (selectors & 7) & 0xff;
        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static void run_prmt(Warp *warp)
{
    RESULT(warp, permute(both_words(warp, lane), operand_lanes(warp, 3)[lane]));
}

static uint64_t field_mask(uint64_t length)
{
    return length < 64 ? ((uint64_t)1 << length) - 1 : UINT64_MAX;
}

static uint64_t extract(uint64_t value, uint8_t start, uint8_t length, bool is_signed)
{
    uint64_t shifted = shift_right(value, start, is_signed), mask = field_mask(length);
    bool negative = is_signed && length && (shifted & (mask / 2 + 1));
    return negative ? shifted | ~mask : shifted & mask;
}

static void run_bfe(Warp *warp)
{
    Lanes a = source(warp, 1, warp->at->types[0]);
    const uint64_t *start = operand_lanes(warp, 2), *length = operand_lanes(warp, 3);
    RESULT(warp, extract(a.of[lane], (uint8_t)start[lane], (uint8_t)length[lane],
                         ptx_is_signed(warp->at->types[0])));
}

static uint64_t insert(uint64_t field, uint64_t into, uint8_t start, uint8_t length)
{
    return start < 64 ? (into & ~(field_mask(length) << start)) | (field & field_mask(length)) << start
                      : into;
}

static void run_bfi(Warp *warp)
{
    const uint64_t *field = operand_lanes(warp, 1), *into = operand_lanes(warp, 2);
    const uint64_t *start = operand_lanes(warp, 3), *length = operand_lanes(warp, 4);
    RESULT(warp, insert(field[lane], into[lane], (uint8_t)start[lane], (uint8_t)length[lane]));
}

static uint64_t find_top_bit(uint64_t value, const Instruction *at)
{
    if (ptx_is_signed(at->types[0]) && (int64_t)value < 0)
        value = ~value;
    if (!value)
        return UINT32_MAX;
    int bit = 63 - __builtin_clzll(value);
    return (uint64_t)(at->has[WORD_shiftamt] ? ptx_bits(at->types[0]) - 1 - bit : bit);
}

static void run_bfind(Warp *warp)
{
    Lanes a = source(warp, 1, warp->at->types[0]);
    RESULT(warp, find_top_bit(a.of[lane], warp->at));
}

static uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table)
{
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

static void run_lop3(Warp *warp)
{
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2), *c = operand_lanes(warp, 3);
    RESULT(warp, look_up(a[lane], b[lane], c[lane], *operand_lanes(warp, 4)));
}

/* a has `count` elements, and b as many bytes. */
static uint64_t dot(uint64_t a, uint64_t b, int count, const Instruction *at)
{
    PtxType a_type = (at->types[0] == PTX_S32 ? PTX_S8 : PTX_U8) + (count == 2),
            b_type = at->types[1] == PTX_S32 ? PTX_S8 : PTX_U8;
    uint64_t sum = 0;
    b >>= at->has[WORD_hi] ? 16 : 0;
    for (int i = 0; i < count; i++)
        sum += extended(a >> i * 32 / count, a_type) * extended(b >> i * 8, b_type);
    return sum;
}

static void add_dot(Warp *warp, int count)
{
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2), *c = operand_lanes(warp, 3);
    RESULT(warp, dot(a[lane], b[lane], count, warp->at) + c[lane]);
    warp->launch->work += count * __builtin_popcount(warp->lanes);
}

static void run_dp2a(Warp *warp)
{
    add_dot(warp, 2);
}

static void run_dp4a(Warp *warp)
{
    add_dot(warp, 4);
}

static void run_multiply_24(Warp *warp)
{
    bool is_signed = ptx_is_signed(warp->at->types[0]);
    int shift = warp->at->has[WORD_hi] ? 16 : 0;
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);
    RESULT(warp, (extract(a[lane], 0, 24, is_signed) * extract(b[lane], 0, 24, is_signed) >> shift) +
                     (warp->at->operand_count == 4 ? operand_lanes(warp, 3)[lane] : 0));
}

static void run_sad(Warp *warp)
{
    PtxType type = warp->at->types[0];
    Lanes a = source(warp, 1, type), b = source(warp, 2, type);
    RESULT(warp, max_of(a.of[lane], b.of[lane], type) - min_of(a.of[lane], b.of[lane], type) +
                     operand_lanes(warp, 3)[lane]);
}

static void run_pack(Warp *warp)
{
    int bits = min_int(ptx_bits(warp->at->types[0]), 16);
    int64_t least = ptx_is_signed(warp->at->types[0]) ? -(1 << (bits - 1)) : 0,
            most = least + (1 << bits) - 1;
    Lanes a = source(warp, 1, PTX_S32), b = source(warp, 2, PTX_S32);
    const uint64_t *rest = operand_lanes(warp, warp->at->operand_count - 1);
    RESULT(warp, (rest[lane] << bits | low_bits(clamp_signed(a.of[lane], least, most), bits)) << bits |
                     low_bits(clamp_signed(b.of[lane], least, most), bits));
}

/* ---- Predicates ---- */

static uint32_t combine_predicates(const Warp *warp, uint32_t holds)
{
    if (warp->at->operand_count < 4)
        return holds;
    return (uint32_t)sim_combine(warp->at->operation, PTX_B32, holds, operand_predicate(warp, 3));
}

void sim_set_predicates(Warp *warp, uint32_t holds)
{
    uint32_t first = combine_predicates(warp, holds), second = combine_predicates(warp, ~holds);
    result_predicate(warp, 0, 0, first);
    result_predicate(warp, 0, 1, second);
}

static void run_setp(Warp *warp)
{
    PtxType type = warp->at->types[0];
    Word comparison = warp->at->comparison;
    Lanes a = source(warp, 1, type), b = source(warp, 2, type);
    bool is_signed = ptx_is_signed(type);
    uint32_t less = 0, equal = 0;
    EACH_LANE (lane) {
        less |= (uint32_t)is_less(a.of[lane], b.of[lane], is_signed) << lane;
        equal |= (uint32_t)(a.of[lane] == b.of[lane]) << lane;
    }
    if (comparison >= WORD_lo)
        comparison -= WORD_lo - WORD_lt;
    const uint32_t outcomes[] = {equal, ~equal, less, less | equal, ~(less | equal), ~less};
    sim_set_predicates(warp, comparison ? outcomes[comparison - WORD_eq] : 0);
}

static void run_not_predicate(Warp *warp)
{
    result_predicate(warp, 0, 0, ~operand_predicate(warp, 1));
}

static void run_move_predicate(Warp *warp)
{
    result_predicate(warp, 0, 0, operand_predicate(warp, 1));
}

static void run_selp(Warp *warp)
{
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);
    uint32_t first = operand_predicate(warp, 3);
    RESULT(warp, first >> lane & 1 ? a[lane] : b[lane]);
}

/* ---- Moves ---- */

static void run_move(Warp *warp)
{
    int results = warp->at->operands[0].count, parts = warp->at->operands[1].count;
    if (results == 1 && parts == 1) {
        result_element(warp, 0, 0, operand_lanes(warp, 1));
        return;
    }
    int bits = ptx_bits(warp->at->types[0]);
    if ((results > 1 && parts > 1) || !is_power_of_two(results * parts) || bits / (results * parts) < 8)
        warp_fault(warp, warp->lanes, "cannot move %d elements to %d", parts, results);
    uint64_t whole[WARP_LANES] = {0};
    for (int i = 0; i < parts; i++)
        EACH_LANE (lane)
            whole[lane] |= low_bits(operand_element(warp, 1, i)[lane], bits / parts) << i * bits / parts;
    for (int i = 0; i < results; i++) {
        result_element(warp, 0, i, whole);
        EACH_LANE (lane)
            whole[lane] >>= bits / results % 64;
    }
}

#define SIGNED_TYPES (TYPE(S16) | TYPE(S32) | TYPE(S64))
#define WORD_TYPES (TYPE(U32) | TYPE(S32) | TYPE(U64) | TYPE(S64))
#define SCALAR_TYPES (BIT_TYPES | INTEGER_TYPES | WIDE_FLOAT_TYPES)

const Form sim_integer_forms[] = {
    {"mov", run_move, "DS", 1, SCALAR_TYPES, .words = ""},
    {"mov", run_move_predicate, "qp", 1, TYPE(PRED), .words = ""},
    {"add", run_add, "dss", 1, INTEGER_TYPES, .words = ""},
    {"sub", run_sub, "dss", 1, INTEGER_TYPES, .words = ""},
    {"add.sat", run_add_saturating, "dss", 1, TYPE(S32), .words = ""},
    {"sub.sat", run_sub_saturating, "dss", 1, TYPE(S32), .words = ""},
    {"mul", run_multiply, "dss", 1, INTEGER_TYPES, .words = "lo hi wide"},
    {"mad", run_multiply, "dsss", 1, INTEGER_TYPES, .words = "lo hi wide"},
    {"div", run_div, "dss", 1, INTEGER_TYPES, .words = ""},
    {"rem", run_rem, "dss", 1, INTEGER_TYPES, .words = ""},
    {"min", run_min, "dss", 1, INTEGER_TYPES, .words = ""},
    {"max", run_max, "dss", 1, INTEGER_TYPES, .words = ""},
    {"abs", run_abs, "ds", 1, SIGNED_TYPES, .words = ""},
    {"neg", run_neg, "ds", 1, SIGNED_TYPES, .words = ""},
    {"and", run_and, "dss", 1, BIT_TYPES | TYPE(PRED), .words = ""},
    {"or", run_or, "dss", 1, BIT_TYPES | TYPE(PRED), .words = ""},
    {"xor", run_xor, "dss", 1, BIT_TYPES | TYPE(PRED), .words = ""},
    {"not", run_not, "ds", 1, BIT_TYPES, .words = ""},
    {"not", run_not_predicate, "qp", 1, TYPE(PRED), .words = ""},
    {"cnot", run_cnot, "ds", 1, BIT_TYPES, .words = ""},
    {"lop3", run_lop3, "dssss", 1, TYPE(B32), .words = ""},
    {"shl", run_shl, "dss", 1, BIT_TYPES, .words = ""},
    {"shr", run_shr, "dss", 1, BIT_TYPES | INTEGER_TYPES, .words = ""},
    {"shf.l", run_funnel_left, "dsss", 1, TYPE(B32), .words = "clamp wrap"},
    {"shf.r", run_funnel_right, "dsss", 1, TYPE(B32), .words = "clamp wrap"},
    {"popc", run_popc, "ds", 1, BIT_TYPES, .words = ""},
    {"clz", run_clz, "ds", 1, BIT_TYPES, .words = ""},
    {"brev", run_brev, "ds", 1, BIT_TYPES, .words = ""},
    {"bfind", run_bfind, "ds", 1, WORD_TYPES, .words = "shiftamt"},
    {"bfe", run_bfe, "dsss", 1, WORD_TYPES, .words = ""},
    {"bfi", run_bfi, "dssss", 1, BIT_TYPES, .words = ""},
    {"prmt", run_prmt, "dsss", 1, TYPE(B32), .words = ""},
    {"mul24", run_multiply_24, "dss", 1, TYPE(U32) | TYPE(S32), .words = "lo hi"},
    {"mad24", run_multiply_24, "dsss", 1, TYPE(U32) | TYPE(S32), .words = "lo hi"},
    {"sad", run_sad, "dsss", 1, INTEGER_TYPES, .words = ""},
    {"dp2a", run_dp2a, "dsss", 2, TYPE(U32) | TYPE(S32), .words = "lo hi"},
    {"dp4a", run_dp4a, "dsss", 2, TYPE(U32) | TYPE(S32), .words = ""},
    {"cvt.pack.sat", run_pack, "dss", 2, TYPE(U16) | TYPE(S16) | TYPE(S32), .words = ""},
    {"cvt.pack.sat", run_pack, "dsss", 3, TYPE(U8) | TYPE(S8) | TYPE(S32) | TYPE(B32), .words = ""},
    {"setp", run_setp, "qss?p", 1, BIT_TYPES | INTEGER_TYPES,
     .words = "eq ne lt le gt ge lo ls hi hs and or xor"},
    {"selp", run_selp, "dssp", 1, SCALAR_TYPES, .words = ""},
    {0},
};
