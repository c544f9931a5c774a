/* A tensor core adds several exact products and the accumulator in one step. It aligns them to the largest
 * exponent among them, cuts each toward zero, adds exactly and cuts the sum. docs/simulator.md has the rules.
 */
#include "runtime/sim/tensor_core.h"

#include <math.h>

#include "runtime/sim/floats.h"
#include "runtime/sim/vectors.h"

enum {
    COLUMNS = 8,
    NO_EXPONENT = -1000, /* of zero, which takes no part in the alignment */
    /* With exponents within these, no f32 in the quick step overflows or turns subnormal. */
    TAME_OPERAND = 30,
    TAME_ACCUMULATOR = 90,
};

typedef struct Step {
    FusedStep fused;
    int first, count, least_exponent;
} Step;

static inline int32_t exponent_of(float value, int least)
{
    int32_t exponent = (int32_t)(bits_of_f32(value) >> 23 & 0xff) - 127;
    return value == 0 ? NO_EXPONENT : exponent > least ? exponent : least;
}

static inline bool is_tame(int32_t exponent, int limit)
{
    return exponent == NO_EXPONENT || (exponent >= -limit && exponent <= limit);
}

/* Any values. Doubles hold every term and sum exactly, and their infinities and NaNs add as the unit's do. */
static uint64_t general_step(const MatrixProduct *product, int row, int column, const Step *step)
{
    PtxType type = product->c_type;
    double c = float_decode(type, product->c[row][column]);
    int top = max_int(exponent_of((float)c, float_least_exponent(type)), step->least_exponent);
    for (int k = step->first; k < step->first + step->count; k++)
        top = max_int(top, product->a_exponents[row][k] + product->b_exponents[k][column]);
    double scale = two_to_the(step->fused.kept_bits - top), sum = 0.0 + trunc(c * scale);
    for (int k = step->first; k < step->first + step->count; k++)
        sum += trunc((double)product->a_values[row][k] * product->b_values[k][column] * scale);
    sum /= scale;
    if (type == PTX_F16 || isnan(sum))
        return float_encode(type, sum, WORD_rn, false);
    if (fabs(sum) >= 0x1p128)
        return bits_of_f32(sum < 0 ? -INFINITY : INFINITY);
    return float_encode(PTX_F32, sum, WORD_rz, false) & (UINT32_MAX << (23 - step->fused.result_bits));
}

/* The same for eight columns of tame values. Eight terms at a time fit 32 bits. */
VECTORIZED(quick_step, (MatrixProduct * product, int row, int column, const Step *step),
           (product, row, column, step))
{
    float c[COLUMNS], scales[COLUMNS];
    int32_t tops[COLUMNS], kept_bits = step->fused.kept_bits, end = step->first + step->count;
    double sums[COLUMNS];
    uint64_t *bits = &product->c[row][column];
    for (int j = 0; j < COLUMNS; j++) {
        c[j] = f32_of_bits(bits[j]);
        tops[j] = max_int((int32_t)(bits_of_f32(c[j]) >> 23 & 0xff) - 127, -TAME_ACCUMULATOR);
    }
    for (int k = step->first; k < end; k++) {
        const int32_t a = product->a_exponents[row][k], *b = &product->b_exponents[k][column];
        for (int j = 0; j < COLUMNS; j++)
            tops[j] = max_int(tops[j], a + b[j]);
    }
    for (int j = 0; j < COLUMNS; j++) {
        scales[j] = f32_of_bits((uint32_t)(127 + kept_bits - tops[j]) << 23);
        sums[j] = (int32_t)(c[j] * scales[j]);
    }
    for (int first = step->first; first < end; first += 8) {
        int32_t partial[COLUMNS] = {0};
        for (int k = first; k < min_int(first + 8, end); k++) {
            const float a = product->a_values[row][k], *b = &product->b_values[k][column];
            for (int j = 0; j < COLUMNS; j++)
                partial[j] += (int32_t)(a * b[j] * scales[j]);
        }
        for (int j = 0; j < COLUMNS; j++)
            sums[j] += partial[j];
    }
    uint64_t kept = UINT64_MAX << (52 - step->fused.result_bits);
    for (int j = 0; j < COLUMNS; j++)
        bits[j] = bits_of_f32((float)f64_of_bits(bits_of_f64(sums[j]) & kept) / scales[j]);
}

static bool accumulators_are_tame(const uint64_t *bits)
{
    uint32_t wild = 0;
    for (int j = 0; j < COLUMNS; j++) {
        uint32_t magnitude = (uint32_t)bits[j] & INT32_MAX;
        wild |= (magnitude != 0) & ((magnitude >> 23) - (127 - TAME_ACCUMULATOR) > 2 * TAME_ACCUMULATOR);
    }
    return !wild;
}

/* Returns whether all are tame. */
static bool unpack(const uint64_t *bits, int count, PtxType type, int least, float *values,
                   int32_t *exponents)
{
    bool tame = true;
    for (int i = 0; i < count; i++) {
        values[i] = (float)float_decode(type, bits[i]);
        exponents[i] = exponent_of(values[i], least);
        tame &= is_tame(exponents[i], TAME_OPERAND);
    }
    return tame;
}

/* With `through_f16`, k is regrouped: first those with k % 4 < 2, then the others. */
static void multiply_floats(MatrixProduct *product, FusedStep fused, int least_exponent, bool through_f16)
{
    int a_least = float_least_exponent(through_f16 ? PTX_F16 : product->a_type);
    int b_least = float_least_exponent(through_f16 ? PTX_F16 : product->b_type);
    bool tame = product->c_type == PTX_F32;
    for (int k = 0; k < product->k; k++) {
        int to = through_f16 ? k / 2 % 2 * (product->k / 2) + k / 4 * 2 + k % 2 : k;
        tame &= unpack(product->b[k], product->n, product->b_type, b_least, product->b_values[to],
                       product->b_exponents[to]);
        for (int row = 0; row < product->m; row++)
            tame &= unpack(&product->a[row][k], 1, product->a_type, a_least, &product->a_values[row][to],
                           &product->a_exponents[row][to]);
    }
    /* The floor lies as far below the least normal f16 as it does below the least normal f32. */
    Step step = {fused, 0, min_int(fused.products, product->k),
                 least_exponent + 126 + float_least_exponent(product->c_type)};
    for (; step.first < product->k; step.first += step.count) {
        for (int row = 0; row < product->m; row++) {
            for (int column = 0; column < product->n; column += COLUMNS) {
                if (tame && accumulators_are_tame(&product->c[row][column]))
                    quick_step(product, row, column, &step);
                else
                    for (int j = column; j < column + COLUMNS; j++)
                        product->c[row][j] = general_step(product, row, j, &step);
            }
        }
    }
}

/* A card with no fp8 mma.sync sums the widened products from zero, and adds the accumulator last. */
static void multiply_through_f16(MatrixProduct *product, const Card *card)
{
    uint64_t addends[PRODUCT_M][COLUMNS] = {0};
    PtxType type = product->c_type;
    for (int row = 0; row < product->m; row++) {
        memcpy(addends[row], product->c[row], sizeof addends[row]);
        memset(product->c[row], 0, sizeof addends[row]);
    }
    multiply_floats(product, card->half, card->least_exponent, true);
    for (int row = 0; row < product->m; row++)
        for (int j = 0; j < COLUMNS; j++)
            product->c[row][j] = float_encode(
                type, float_decode(type, product->c[row][j]) + float_decode(type, addends[row][j]), WORD_rn,
                false);
}

static void multiply_doubles(MatrixProduct *product)
{
    for (int row = 0; row < product->m; row++)
        for (int k = 0; k < product->k; k++)
            for (int j = 0; j < product->n; j++)
                product->c[row][j] =
                    bits_of_f64(fma(f64_of_bits(product->a[row][k]), f64_of_bits(product->b[k][j]),
                                    f64_of_bits(product->c[row][j])));
}

static inline int32_t byte_value(uint64_t bits, PtxType type)
{
    return (uint8_t)bits - (type == PTX_S8 && (bits & 0x80) ? 256 : 0);
}

VECTORIZED(multiply_integers, (MatrixProduct * product), (product))
{
    int32_t(*b)[PRODUCT_N] = product->b_exponents;
    for (int k = 0; k < product->k; k++)
        for (int j = 0; j < product->n; j++)
            b[k][j] = byte_value(product->b[k][j], product->b_type);
    for (int row = 0; row < product->m; row++) {
        for (int column = 0; column < product->n; column += COLUMNS) {
            int32_t sums[COLUMNS] = {0};
            for (int k = 0; k < product->k; k++) {
                const int32_t a = byte_value(product->a[row][k], product->a_type), *values = &b[k][column];
                for (int j = 0; j < COLUMNS; j++)
                    sums[j] += a * values[j];
            }
            for (int j = 0; j < COLUMNS; j++) {
                int64_t sum = (int64_t)(int32_t)product->c[row][column + j] + sums[j];
                if (product->saturates)
                    sum = sum < INT32_MIN ? INT32_MIN : sum > INT32_MAX ? INT32_MAX : sum;
                product->c[row][column + j] = (uint32_t)sum;
            }
        }
    }
}

void tensor_core_multiply(MatrixProduct *product, const Card *card, MatrixUnit unit)
{
    static const FusedStep wgmma_fp8 = {32, 13, 13};
    FusedStep fused = card->half;
    if (product->a_type == PTX_TF32) {
        fused = card->tf32;
        if (unit == UNIT_WMMA && card->sm == 90)
            fused.products = 4;
    } else if (product->a_type == PTX_E4M3 || product->a_type == PTX_E5M2) {
        fused = unit == UNIT_WGMMA ? wgmma_fp8 : card->fp8;
    }
    if (product->c_type == PTX_S32)
        multiply_integers(product);
    else if (product->c_type == PTX_F64)
        multiply_doubles(product);
    else if (!fused.products)
        multiply_through_f16(product, card);
    else
        multiply_floats(product, fused, card->least_exponent, false);
}
