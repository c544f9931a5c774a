#include "ir/fold.h"

#include <math.h>

bool ir_is_arithmetic(tg_type type)
{
    return type == TG_BOOL || type == TG_I32 || type == TG_I64 || type == TG_F32 || type == TG_F64;
}

static int64_t wrap(tg_type type, uint64_t bits)
{
    return type == TG_BOOL ? (int64_t)(bits & 1) : type == TG_I32 ? (int32_t)(uint32_t)bits : (int64_t)bits;
}

static bool compute_integer(Op op, tg_type type, const Constant *operands, int64_t *result)
{
    int64_t x = operands[0].integer, y = op_table[op].least_operands > 1 ? operands[1].integer : 0;
    uint64_t width_mask = type == TG_I64 ? UINT64_MAX : UINT32_MAX, bits;
    uint64_t ux = (uint64_t)x & width_mask, uy = (uint64_t)y & width_mask;
    unsigned count = uy & (type == TG_I64 ? 63 : 31);
    switch (op) {
        /* clang-format off */
    case OP_ADD: bits = ux + uy; break;
    case OP_SUB: bits = ux - uy; break;
    case OP_MUL: bits = ux * uy; break;
    case OP_MIN: bits = x < y ? ux : uy; break;
    case OP_MAX: bits = x > y ? ux : uy; break;
    case OP_NEG: bits = -ux; break;
    case OP_ABS: bits = x < 0 ? -ux : ux; break;
    case OP_AND: bits = ux & uy; break;
    case OP_OR: bits = ux | uy; break;
    case OP_XOR: bits = ux ^ uy; break;
    case OP_NOT: bits = ~ux; break;
    case OP_SHL: bits = ux << count; break;
    case OP_SHR: bits = (uint64_t)(x >> count); break;
    case OP_SHR_UNSIGNED: bits = ux >> count; break;
    case OP_LT: bits = x < y; break;
    case OP_LE: bits = x <= y; break;
    case OP_EQ: bits = x == y; break;
    case OP_NE: bits = x != y; break;
    case OP_LT_UNSIGNED: bits = ux < uy; break;
        /* clang-format on */
    case OP_DIV:
    case OP_REM:
        if (y == 0 || (y == -1 && ux == width_mask / 2 + 1))
            return false;
        bits = (uint64_t)(op == OP_DIV ? x / y : x % y);
        break;
    default:
        return false;
    }
    *result = wrap(type, bits);
    return true;
}

static double least(double x, double y)
{
    if (isnan(x) || isnan(y))
        return NAN;
    return x < y || (x == y && signbit(x)) ? x : y;
}

/* Rounding an f32 result twice, first to f64, changes nothing but an FMA. */
static bool compute_real(Op op, tg_type type, const Constant *operands, Constant *result)
{
    double x = operands[0].real, y = op_table[op].least_operands > 1 ? operands[1].real : 0, value;
    switch (op) {
        /* clang-format off */
    case OP_LT: result->integer = x < y; return true;
    case OP_LE: result->integer = x <= y; return true;
    case OP_EQ: result->integer = x == y; return true;
    case OP_NE: result->integer = x != y; return true;
    case OP_ADD: value = x + y; break;
    case OP_SUB: value = x - y; break;
    case OP_MUL: value = x * y; break;
    case OP_DIV: value = x / y; break;
    case OP_MIN: value = least(x, y); break;
    case OP_MAX: value = -least(-x, -y); break;
    case OP_NEG: value = -x; break;
    case OP_ABS: value = fabs(x); break;
    case OP_SQRT: value = sqrt(x); break;
    case OP_ROUND: value = roundeven(x); break;
    case OP_FLOOR: value = floor(x); break;
    case OP_FAST_EXP2: value = exp2(x); break;
    case OP_FAST_LOG2: value = log2(x); break;
    case OP_FAST_RCP: value = 1 / x; break;
    case OP_FAST_RSQRT: value = 1 / sqrt(x); break;
        /* clang-format on */
    case OP_FMA:
        value =
            type == TG_F32 ? fmaf((float)x, (float)y, (float)operands[2].real) : fma(x, y, operands[2].real);
        break;
    default:
        return false;
    }
    result->real = type == TG_F32 ? (float)value : value;
    return true;
}

bool ir_compute(Op op, tg_type type, const Constant *operands, Constant *result)
{
    if (op == OP_SELECT) {
        *result = operands[operands[0].integer ? 1 : 2];
        return true;
    }
    return type_is_float(type) ? compute_real(op, type, operands, result)
                               : compute_integer(op, type, operands, &result->integer);
}

static Constant reinterpret(tg_type to, Constant value)
{
    union {
        int32_t integer;
        float real;
    } word;
    if (to == TG_I32) {
        word.real = (float)value.real;
        return (Constant){.integer = word.integer};
    }
    if (to == TG_F32) {
        word.integer = (int32_t)value.integer;
        return (Constant){.real = word.real};
    }
    return value;
}

Constant ir_convert(Op op, tg_type from, tg_type to, Constant value)
{
    if (op == OP_BITCAST)
        return reinterpret(to, value);
    if (!type_is_float(from)) {
        if (type_is_float(to))
            return (Constant){.real = to == TG_F32 ? (float)value.integer : (double)value.integer};
        return (Constant){.integer = to == TG_BOOL ? value.integer != 0 : wrap(to, (uint64_t)value.integer)};
    }
    if (type_is_float(to))
        return (Constant){.real = to == TG_F32 ? (float)value.real : value.real};
    if (to == TG_BOOL)
        return (Constant){.integer = value.real != 0};
    double limit = to == TG_I32 ? 0x1p31 : 0x1p63, whole = isnan(value.real) ? 0 : roundeven(value.real);
    if (whole >= limit)
        return (Constant){.integer = to == TG_I32 ? INT32_MAX : INT64_MAX};
    return (Constant){.integer = (int64_t)fmax(whole, -limit)};
}
