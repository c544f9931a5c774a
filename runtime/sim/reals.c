/* Floating-point instructions and conversions. They are computed in doubles and rounded once more, which for
 * one operation on a narrower type is the same as rounding once; fma takes care of its own. Approximate
 * instructions give the nearest value, so they may differ from a card's within the manual's bounds. */
#include <fenv.h>
#include <math.h>

#include "runtime/sim/floats.h"
#include "runtime/sim/machine.h"
#include "runtime/sim/vectors.h"

static double flushed(double value, PtxType type, const Instruction *at)
{
    bool flushes = at->has[WORD_ftz] && fabs(value) < two_to_the(float_least_exponent(type));
    return flushes ? copysign(0, value) : value;
}

static double decode(uint64_t bits, PtxType type, const Instruction *at)
{
    return flushed(float_decode(type, bits), type, at);
}

static uint64_t encode(double value, PtxType type, const Instruction *at, bool may_flush)
{
    if (at->has[WORD_sat])
        value = value > 0 ? fmin(value, 1) : 0;
    if (at->has[WORD_relu] && signbit(value) && !isnan(value))
        value = 0;
    Word rounding = at->rounding >= WORD_rn && at->rounding <= WORD_rp ? at->rounding : WORD_rn;
    uint64_t bits = float_encode(type, value, rounding, at->has[WORD_satfinite]);
    return may_flush && at->has[WORD_ftz] ? float_encode(type, decode(bits, type, at), WORD_rn, false) : bits;
}

/* ---- Arithmetic ---- */

typedef double Operation(double a, double b, double c, const Instruction *at);

static int host_rounding(Word rounding)
{
    return rounding == WORD_rz   ? FE_TOWARDZERO
           : rounding == WORD_rm ? FE_DOWNWARD
           : rounding == WORD_rp ? FE_UPWARD
                                 : FE_TONEAREST;
}

/* Not inlined, so that no arithmetic moves across the change of rounding mode. */
__attribute__((noinline)) static void apply(Warp *warp, Operation *operation)
{
    const Instruction *at = warp->at;
    PtxType type = ptx_element(at->types[0]);
    int rounding = host_rounding(at->rounding);
    if (rounding != FE_TONEAREST)
        fesetround(rounding);
    EACH_LANE_OF (lane, warp->lanes) {
        uint64_t result = 0;
        for (int shift = 0; shift < ptx_bits(at->types[0]); shift += ptx_bits(type)) {
            double sources[3] = {0};
            for (int i = 1; i < at->operand_count; i++)
                sources[i - 1] = decode(operand_lanes(warp, i)[lane] >> shift, type, at);
            result |= encode(operation(sources[0], sources[1], sources[2], at), type, at, true) << shift;
        }
        operand_lanes(warp, 0)[lane] = result;
    }
    if (rounding != FE_TONEAREST)
        fesetround(FE_TONEAREST);
}

/* For a narrower type the inexact sum is made odd, so that it never looks like a tie. */
static double multiply_add(double a, double b, double c, const Instruction *at)
{
    if (at->types[0] == PTX_F64 || host_rounding(at->rounding) != FE_TONEAREST)
        return fma(a, b, c);
    double product = a * b, sum = product + c, part = sum - product;
    double error = (product - (sum - part)) + (c - part);
    if (!isfinite(sum) || error == 0 || (bits_of_f64(sum) & 1))
        return sum;
    return nextafter(sum, copysign(INFINITY, error));
}

static double extreme(double a, double b, bool greatest, const Instruction *at)
{
    if (isnan(a) || isnan(b))
        return at->has[WORD_NaN] ? NAN : isnan(a) ? b : a;
    return (a < b || (a == b && signbit(a))) == greatest ? b : a;
}

/* The fast form multiplies by a reciprocal, which is flushed for the largest divisors. */
static double divide(double a, double b, const Instruction *at)
{
    return at->has[WORD_approx] && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
}

/* The flushing f64 approximations read and write only the upper word. */
static double coarse(double value, const Instruction *at)
{
    bool upper_only = at->types[0] == PTX_F64 && at->has[WORD_approx] && at->has[WORD_ftz];
    return upper_only ? f64_of_bits(bits_of_f64(value) >> 32 << 32) : value;
}

#define UNUSED __attribute__((unused))
#define ARITHMETIC(name, expression)                                                                         \
    static double name##_of(double a, UNUSED double b, UNUSED double c, UNUSED const Instruction *at)        \
    {                                                                                                        \
        return expression;                                                                                   \
    }                                                                                                        \
    static void run_##name(Warp *warp)                                                                       \
    {                                                                                                        \
        apply(warp, name##_of);                                                                              \
    }

/* The same, with a quick way for plain f32 and f64. `plain` must suit both. */
#define COMMON_ARITHMETIC(name, expression, plain)                                                           \
    ARITHMETIC(any_##name, expression)                                                                       \
    VECTORIZED(plain_##name,                                                                                 \
               (bool single, const uint64_t *restrict x, const uint64_t *restrict y,                         \
                const uint64_t *restrict z, uint64_t *restrict results),                                     \
               (single, x, y, z, results))                                                                   \
    {                                                                                                        \
        if (single) {                                                                                        \
            EACH_LANE (lane) {                                                                               \
                UNUSED float a = f32_of_bits(x[lane]), b = f32_of_bits(y[lane]), c = f32_of_bits(z[lane]);   \
                results[lane] = canonical(plain);                                                            \
            }                                                                                                \
        } else {                                                                                             \
            EACH_LANE (lane) {                                                                               \
                UNUSED double a = f64_of_bits(x[lane]), b = f64_of_bits(y[lane]), c = f64_of_bits(z[lane]);  \
                results[lane] = bits_of_f64(plain);                                                          \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
    static void run_##name(Warp *warp)                                                                       \
    {                                                                                                        \
        const Instruction *at = warp->at;                                                                    \
        uint64_t results[WARP_LANES];                                                                        \
        if (at->operand_count == 4)                                                                          \
            warp->launch->work += __builtin_popcount(warp->lanes);                                           \
        if (!is_plain(at)) {                                                                                 \
            run_any_##name(warp);                                                                            \
            return;                                                                                          \
        }                                                                                                    \
        plain_##name(at->types[0] == PTX_F32, operand_lanes(warp, 1), operand_lanes(warp, 2),                \
                     operand_lanes(warp, at->operand_count - 1), results);                                   \
        result_element(warp, 0, 0, results);                                                                 \
    }

static inline uint32_t canonical(float value)
{
    uint32_t nan = -(uint32_t)(value != value);
    return (bits_of_f32(value) & ~nan) | nan >> 1;
}

static inline bool is_plain(const Instruction *at)
{
    return (WIDE_FLOAT_TYPES >> at->types[0] & 1) && at->rounding <= WORD_rn && !at->has[WORD_ftz] &&
           !at->has[WORD_sat];
}

/* clang-format off */
COMMON_ARITHMETIC(add, a + b, a + b)
COMMON_ARITHMETIC(sub, a - b, a - b)
COMMON_ARITHMETIC(mul, a * b, a * b)
COMMON_ARITHMETIC(fma, multiply_add(a, b, c, at), _Generic(a, float: fmaf, double: fma)(a, b, c))
ARITHMETIC(div, divide(a, b, at))
ARITHMETIC(min, extreme(a, b, false, at))
ARITHMETIC(max, extreme(a, b, true, at))
ARITHMETIC(abs, fabs(a))
ARITHMETIC(neg, -a)
ARITHMETIC(rcp, coarse(1 / coarse(a, at), at))
ARITHMETIC(sqrt, sqrt(a))
ARITHMETIC(rsqrt, coarse(1 / sqrt(coarse(a, at)), at))
ARITHMETIC(sin, sin(a))
ARITHMETIC(cos, cos(a))
ARITHMETIC(lg2, log2(a))
ARITHMETIC(ex2, exp2(a))
ARITHMETIC(tanh, tanh(a))
/* clang-format on */

static void run_copysign(Warp *warp)
{
    uint64_t sign = (uint64_t)1 << (ptx_bits(warp->at->types[0]) - 1);
    RESULT(warp, (operand_lanes(warp, 1)[lane] & sign) | (operand_lanes(warp, 2)[lane] & ~sign));
}

/* ---- Comparisons ---- */

static bool compare(double a, double b, Word comparison)
{
    if (isnan(a) || isnan(b))
        return comparison >= WORD_equ && comparison != WORD_num;
    switch (comparison) {
    case WORD_eq:
    case WORD_equ:
        return a == b;
    case WORD_ne:
    case WORD_neu:
        return a != b;
    case WORD_lt:
    case WORD_ltu:
        return a < b;
    case WORD_le:
    case WORD_leu:
        return a <= b;
    case WORD_gt:
    case WORD_gtu:
        return a > b;
    case WORD_ge:
    case WORD_geu:
        return a >= b;
    default:
        return comparison == WORD_num;
    }
}

static void run_setp(Warp *warp)
{
    const Instruction *at = warp->at;
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);
    uint32_t holds = 0;
    EACH_LANE_OF (lane, warp->lanes)
        holds |= (uint32_t)compare(decode(a[lane], at->types[0], at), decode(b[lane], at->types[0], at),
                                   at->comparison)
                 << lane;
    sim_set_predicates(warp, holds);
}

static bool has_property(double value, PtxType type, Word property)
{
    bool subnormal = value != 0 && fabs(value) < two_to_the(float_least_exponent(type));
    switch (property) {
    case WORD_finite:
        return isfinite(value);
    case WORD_infinite:
        return isinf(value);
    case WORD_number:
        return !isnan(value);
    case WORD_notanumber:
        return isnan(value);
    case WORD_normal:
        return isfinite(value) && !subnormal;
    default:
        return subnormal;
    }
}

static void run_testp(Warp *warp)
{
    PtxType type = warp->at->types[0];
    uint32_t holds = 0;
    EACH_LANE_OF (lane, warp->lanes)
        holds |= (uint32_t)has_property(float_decode(type, operand_lanes(warp, 1)[lane]), type,
                                        warp->at->operation)
                 << lane;
    result_predicate(warp, 0, 0, holds);
}

/* ---- Conversions ---- */

static double to_whole(double value, Word rounding)
{
    switch (rounding) {
    case WORD_rni:
        return nearbyint(value);
    case WORD_rzi:
        return trunc(value);
    case WORD_rmi:
        return floor(value);
    case WORD_rpi:
        return ceil(value);
    default:
        return value;
    }
}

static uint64_t saturate(__int128 value, PtxType type)
{
    __int128 span = (__int128)1 << ptx_bits(type), least = ptx_is_signed(type) ? -span / 2 : 0;
    return (uint64_t)(value < least ? least : value >= least + span ? least + span - 1 : value);
}

static uint64_t float_to_integer(double value, PtxType from, PtxType to)
{
    if (isnan(value))
        return from == PTX_F64 || ptx_bits(to) == 64 ? extended((uint64_t)1 << (ptx_bits(to) - 1), to) : 0;
    return saturate((__int128)fmax(fmin(value, 0x1p65), -0x1p65), to);
}

/* Rounds to f64 as asked. For a narrower type, bits that do not fit make the last one odd. */
static double integer_to_double(uint64_t magnitude, bool negative, PtxType to, Word rounding)
{
    int excess = max_int(11 - __builtin_clzll(magnitude | 1), 0);
    uint64_t kept = magnitude >> excess, rest = magnitude - (kept << excess), unit = (uint64_t)1 << excess;
    if (to != PTX_F64)
        kept |= rest != 0;
    else if (rounding == WORD_rn)
        kept += 2 * rest > unit || (2 * rest == unit && (kept & 1));
    else
        kept += rest && rounding == (negative ? WORD_rm : WORD_rp);
    return (double)kept * (negative ? -(double)unit : (double)unit);
}

static uint64_t convert(uint64_t bits, PtxType from, PtxType to, const Instruction *at)
{
    if (ptx_is_float(from)) {
        double value =
            to_whole(from == PTX_F32 ? decode(bits, from, at) : float_decode(from, bits), at->rounding);
        return ptx_is_float(to) ? encode(value, to, at, to == PTX_F32) : float_to_integer(value, from, to);
    }
    bits = extended(bits, from);
    bool negative = ptx_is_signed(from) && (int64_t)bits < 0;
    if (ptx_is_float(to))
        return encode(integer_to_double(negative ? -bits : bits, negative, to, at->rounding), to, at, false);
    return saturate(negative ? (__int128)(int64_t)bits : (__int128)bits, to);
}

static void run_cvt(Warp *warp)
{
    const Instruction *at = warp->at;
    PtxType to = ptx_element(at->types[0]), from = ptx_element(at->types[1]);
    bool from_pair = ptx_is_pair(at->types[1]), to_pair = ptx_is_pair(at->types[0]);
    const uint64_t *first = operand_lanes(warp, 1), *last = operand_lanes(warp, at->operand_count - 1);
    if ((at->operand_count == 3) != (to_pair && !from_pair) || (from_pair && !to_pair))
        warp_fault(warp, warp->lanes, "the operands do not suit these types");
    if (!ptx_is_float(from) && !ptx_is_float(to) && !at->has[WORD_sat]) {
        RESULT(warp, extended(extended(first[lane], from), to));
        return;
    }
    EACH_LANE_OF (lane, warp->lanes) {
        uint64_t result = convert(last[lane], from, to, at);
        if (to_pair)
            result |= convert(first[lane] >> (from_pair ? ptx_bits(from) : 0), from, to, at) << ptx_bits(to);
        operand_lanes(warp, 0)[lane] = result;
    }
}

/* ---- Atomics and reductions ---- */

static uint64_t combine_floats(Word operation, PtxType whole, uint64_t old, uint64_t value)
{
    static const Instruction plain;
    PtxType type = ptx_element(whole);
    uint64_t result = 0;
    for (int shift = 0; shift < ptx_bits(whole); shift += ptx_bits(type)) {
        double a = float_decode(type, old >> shift), b = float_decode(type, value >> shift);
        double combined = operation == WORD_add ? a + b : extreme(a, b, operation == WORD_max, &plain);
        result |= float_encode(type, combined, WORD_rn, false) << shift;
    }
    return result;
}

uint64_t sim_combine(Word operation, PtxType type, uint64_t old, uint64_t value)
{
    if (ptx_is_float(type))
        return combine_floats(operation, type, old, value);
    old = extended(old, type);
    value = extended(value, type);
    bool less = ptx_is_signed(type) ? (int64_t)old < (int64_t)value : old < value;
    switch (operation) {
    case WORD_add:
        return old + value;
    case WORD_min:
        return less ? old : value;
    case WORD_max:
        return less ? value : old;
    case WORD_and:
        return old & value;
    case WORD_or:
        return old | value;
    case WORD_xor:
        return old ^ value;
    case WORD_inc:
        return less ? old + 1 : 0;
    case WORD_dec:
        return old == 0 || old > value ? value : old - 1;
    default:
        return value;
    }
}

#define ROUNDED "rn rz rm rp ftz"
#define CONVERTED_TYPES                                                                                      \
    (INTEGER_TYPES | TYPE(U8) | TYPE(S8) | FLOAT_TYPES | TYPE(TF32) | TYPE(E4M3X2) | TYPE(E5M2X2))

const Form sim_float_forms[] = {
    {"add", run_add, "dss", 1, FLOAT_TYPES, .words = ROUNDED " sat"},
    {"sub", run_sub, "dss", 1, FLOAT_TYPES, .words = ROUNDED " sat"},
    {"mul", run_mul, "dss", 1, FLOAT_TYPES, .words = ROUNDED " sat"},
    {"fma", run_fma, "dsss", 1, FLOAT_TYPES, .words = ROUNDED " sat relu"},
    {"mad", run_fma, "dsss", 1, WIDE_FLOAT_TYPES, .words = ROUNDED " sat"},
    {"div", run_div, "dss", 1, WIDE_FLOAT_TYPES, .words = ROUNDED " approx full"},
    {"min", run_min, "dss", 1, FLOAT_TYPES, .words = "ftz NaN"},
    {"max", run_max, "dss", 1, FLOAT_TYPES, .words = "ftz NaN"},
    {"abs", run_abs, "ds", 1, FLOAT_TYPES, .words = "ftz"},
    {"neg", run_neg, "ds", 1, FLOAT_TYPES, .words = "ftz"},
    {"copysign", run_copysign, "dss", 1, WIDE_FLOAT_TYPES, .words = ""},
    {"rcp", run_rcp, "ds", 1, WIDE_FLOAT_TYPES, .words = ROUNDED " approx"},
    {"sqrt", run_sqrt, "ds", 1, WIDE_FLOAT_TYPES, .words = ROUNDED " approx"},
    {"rsqrt", run_rsqrt, "ds", 1, WIDE_FLOAT_TYPES, .words = "approx ftz"},
    {"sin", run_sin, "ds", 1, TYPE(F32), .words = "approx ftz"},
    {"cos", run_cos, "ds", 1, TYPE(F32), .words = "approx ftz"},
    {"lg2", run_lg2, "ds", 1, TYPE(F32), .words = "approx ftz"},
    {"ex2", run_ex2, "ds", 1, TYPE(F32) | HALF_TYPES, .words = "approx ftz"},
    {"tanh", run_tanh, "ds", 1, TYPE(F32) | HALF_TYPES, .words = "approx"},
    {"setp", run_setp, "qss?p", 1, WIDE_FLOAT_TYPES | TYPE(F16) | TYPE(BF16),
     .words = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan and or xor ftz"},
    {"testp", run_testp, "qs", 1, WIDE_FLOAT_TYPES,
     .words = "finite infinite number notanumber normal subnormal"},
    {"cvt", run_cvt, "ds?s", 2, CONVERTED_TYPES, .words = ROUNDED " rna rni rzi rmi rpi sat satfinite relu"},
    {0},
};
