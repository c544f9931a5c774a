#include "base/element.h"

#include <float.h>
#include <math.h>

static const struct {
    int fraction_bits, least_exponent;
    double largest;
} formats[] = {
    [TG_F16] = {10, -14, 65504},
    [TG_BF16] = {7, -126, 0x1.fep127},
    [TG_TF32] = {10, -126, 0x1.ffcp127},
    [TG_F32] = {23, -126, FLT_MAX},
    [TG_F64] = {52, -1022, DBL_MAX},
    [TG_E4M3] = {3, -6, 448},
    [TG_E5M2] = {2, -14, 57344},
    [TG_I8] = {0, 0, INT8_MAX},
    [TG_I32] = {0, 0, INT32_MAX},
    [TG_I64] = {0, 0, 0x1p63 - 1024},
    [TG_BOOL] = {0, 0, 1},
};

/* Much faster than ldexp. The result must be normal. */
static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The exponent of the value's leading digit, which subnormals share with the least normal value. */
static int exponent_in(tg_type type, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return max_int((int)(bits >> 52 & 0x7ff) - 1023, formats[type].least_exponent);
}

double element_largest(tg_type type)
{
    return formats[type].largest;
}

double element_least_normal(tg_type type)
{
    return power_of_two(formats[type].least_exponent);
}

double element_round(tg_type type, double value)
{
    double largest = formats[type].largest;
    if (type == TG_BOOL)
        return value != 0;
    if (!type_is_float(type))
        return isnan(value) ? 0 : fmin(fmax(rint(value), type == TG_I64 ? -0x1p63 : -largest - 1), largest);
    if (type == TG_F64 || isnan(value))
        return value;
    double unit = power_of_two(exponent_in(type, value) - formats[type].fraction_bits);
    double rounded = (type == TG_TF32 ? round(value / unit) : rint(value / unit)) * unit;
    if (fabs(rounded) <= largest)
        return rounded;
    return copysign(type_bytes(type) == 1 ? largest : INFINITY, value);
}

static unsigned sign_bit(tg_type type)
{
    return type_bytes(type) == 1 ? 0x80 : 0x8000;
}

/* Every exponent bit set. In e4m3, which has no infinity, these are numbers too. */
static unsigned infinity_bits(tg_type type)
{
    return sign_bit(type) - (1U << formats[type].fraction_bits);
}

static double decode(tg_type type, unsigned bits)
{
    int fraction_bits = formats[type].fraction_bits;
    unsigned magnitude = bits & (sign_bit(type) - 1);
    int field = max_int((int)(magnitude >> fraction_bits) - 1, 0);
    unsigned digits = magnitude - ((unsigned)field << fraction_bits);
    double value = digits * power_of_two(field + formats[type].least_exponent - fraction_bits);
    if (value > formats[type].largest)
        value = magnitude == infinity_bits(type) ? INFINITY : NAN;
    return copysign(value, 0.5 - (bits != magnitude));
}

static unsigned encode(tg_type type, double value)
{
    double magnitude = fabs(element_round(type, value));
    unsigned sign = signbit(value) ? sign_bit(type) : 0;
    if (isnan(magnitude))
        return sign_bit(type) - 1;
    if (isinf(magnitude))
        return sign | infinity_bits(type);
    int exponent = exponent_in(type, magnitude), fraction_bits = formats[type].fraction_bits;
    unsigned digits = (unsigned)(magnitude * power_of_two(fraction_bits - exponent));
    return sign | (((unsigned)(exponent - formats[type].least_exponent) << fraction_bits) + digits);
}

double element_load(tg_type type, const void *data, int64_t index)
{
    switch (type) {
    case TG_F16:
    case TG_BF16:
        return decode(type, ((const uint16_t *)data)[index]);
    case TG_E4M3:
    case TG_E5M2:
        return decode(type, ((const uint8_t *)data)[index]);
    case TG_TF32:
    case TG_F32:
        return ((const float *)data)[index];
    case TG_F64:
        return ((const double *)data)[index];
    case TG_I32:
        return ((const int32_t *)data)[index];
    case TG_I64:
        return (double)((const int64_t *)data)[index];
    default:
        return ((const int8_t *)data)[index];
    }
}

void element_store(tg_type type, void *data, int64_t index, double value)
{
    switch (type) {
    case TG_F16:
    case TG_BF16:
        ((uint16_t *)data)[index] = (uint16_t)encode(type, value);
        break;
    case TG_E4M3:
    case TG_E5M2:
        ((uint8_t *)data)[index] = (uint8_t)encode(type, value);
        break;
    case TG_TF32:
    case TG_F32:
        ((float *)data)[index] = (float)value;
        break;
    case TG_F64:
        ((double *)data)[index] = value;
        break;
    case TG_I32:
        ((int32_t *)data)[index] = (int32_t)element_round(type, value);
        break;
    case TG_I64:
        ((int64_t *)data)[index] = (int64_t)element_round(type, value);
        break;
    default:
        ((int8_t *)data)[index] = (int8_t)element_round(type, value);
    }
}
