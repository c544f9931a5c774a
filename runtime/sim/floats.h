/* The bits of PTX's floating-point types, to and from doubles. */
#ifndef RUNTIME_SIM_FLOATS_H
#define RUNTIME_SIM_FLOATS_H

#include "runtime/sim/ptx.h"

static inline float f32_of_bits(uint64_t bits)
{
    return (union {
               uint32_t bits;
               float value;
           }){(uint32_t)bits}
        .value;
}

static inline uint32_t bits_of_f32(float value)
{
    return (union {
               float value;
               uint32_t bits;
           }){value}
        .bits;
}

static inline double f64_of_bits(uint64_t bits)
{
    return (union {
               uint64_t bits;
               double value;
           }){bits}
        .value;
}

static inline uint64_t bits_of_f64(double value)
{
    return (union {
               double value;
               uint64_t bits;
           }){value}
        .bits;
}

/* For -1022 <= exponent <= 1023. */
static inline double two_to_the(int exponent)
{
    return f64_of_bits((uint64_t)(exponent + 1023) << 52);
}

/* Ignores the bits above the type's, and those that tf32 lacks. */
double float_decode(PtxType type, uint64_t bits);

/* `rounding` is rn, rna, rz, rm or rp. Every NaN becomes the canonical one, but in f64. */
uint64_t float_encode(PtxType type, double value, Word rounding, bool stay_finite);

/* The exponent of the least normal value. */
int float_least_exponent(PtxType type);

#endif
