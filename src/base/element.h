/* Elements in host memory, read and written as doubles. */
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include "base/types.h"

/* The nearest value of the type. Ties go to even, but in tf32 away from zero. Integers and the 8-bit floats
 * saturate, as the GPU's conversions do, and an integer's NaN is 0. */
double element_round(tg_type type, double value);

/* The largest finite value. */
double element_largest(tg_type type);

/* A float type's least normal value. */
double element_least_normal(tg_type type);

/* Elements of tf32 are f32s here: neither function rounds them further. */
double element_load(tg_type type, const void *data, int64_t index);
void element_store(tg_type type, void *data, int64_t index, double value);

#endif
