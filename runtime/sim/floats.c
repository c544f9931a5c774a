#include "runtime/sim/floats.h"

#include <math.h>

typedef struct Format {
    int exponent_bits, fraction_bits, padding_bits;
    uint32_t largest; /* the greatest finite pattern, less the padding */
} Format;

static const Format formats[PTX_NO_TYPE] = {
    [PTX_F16] = {5, 10, 0, 0x7bff}, [PTX_BF16] = {8, 7, 0, 0x7f7f},    [PTX_E4M3] = {4, 3, 0, 0x7e},
    [PTX_E5M2] = {5, 2, 0, 0x7b},   [PTX_TF32] = {8, 10, 13, 0x3fbff}, [PTX_F32] = {8, 23, 0, 0x7f7fffff},
    [PTX_F64] = {11, 52, 0, 0},
};

int float_least_exponent(PtxType type)
{
    return 2 - (1 << (formats[type].exponent_bits - 1));
}

double float_decode(PtxType type, uint64_t bits)
{
    if (type == PTX_F32)
        return f32_of_bits(bits);
    if (type == PTX_F64)
        return f64_of_bits(bits);
    const Format *format = &formats[type];
    int width = format->exponent_bits + format->fraction_bits;
    bits >>= format->padding_bits;
    uint32_t magnitude = (uint32_t)bits & ((1u << width) - 1);
    double value;
    if (magnitude > format->largest) {
        value = magnitude == format->largest + 1 && type != PTX_E4M3 ? INFINITY : NAN;
    } else {
        int binade = max_int((int)(magnitude >> format->fraction_bits) - 1, 0);
        value = (magnitude - ((uint32_t)binade << format->fraction_bits)) *
                two_to_the(float_least_exponent(type) + binade - format->fraction_bits);
    }
    return f64_of_bits(bits_of_f64(value) | (bits >> width & 1) << 63);
}

uint64_t float_encode(PtxType type, double value, Word rounding, bool stay_finite)
{
    if (type == PTX_F64)
        return bits_of_f64(value);
    const Format *format = &formats[type];
    int width = format->exponent_bits + format->fraction_bits;
    if (isnan(value))
        return (((uint64_t)1 << width) - 1) << format->padding_bits;

    bool negative = signbit(value);
    bool toward_zero = rounding == WORD_rz || rounding == (negative ? WORD_rp : WORD_rm);
    int least = float_least_exponent(type);
    int exponent = max_int((int)(bits_of_f64(value) >> 52 & 0x7ff) - 1023, least);
    uint64_t magnitude = UINT64_MAX;
    if (exponent <= 128) {
        double steps = fabs(value) * two_to_the(format->fraction_bits - exponent);
        uint64_t whole = (uint64_t)steps;
        double rest = steps - (double)whole;
        if (rounding == WORD_rm || rounding == WORD_rp || rounding == WORD_rz)
            whole += !toward_zero && rest > 0;
        else
            whole += rest > 0.5 || (rest == 0.5 && (rounding == WORD_rna || (whole & 1)));
        magnitude = ((uint64_t)(exponent - least) << format->fraction_bits) + whole;
    }
    if (magnitude > format->largest)
        magnitude = format->largest + !(stay_finite || (toward_zero && !isinf(value)));
    return ((uint64_t)negative << width | magnitude) << format->padding_bits;
}
