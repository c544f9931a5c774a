/* The arithmetic of tensor cores, bit for bit. */
#ifndef RUNTIME_SIM_TENSOR_CORE_H
#define RUNTIME_SIM_TENSOR_CORE_H

#include "runtime/sim/cards.h"
#include "runtime/sim/ptx.h"

enum { PRODUCT_M = 32, PRODUCT_N = 256, PRODUCT_K = 32 };

typedef enum MatrixUnit { UNIT_MMA, UNIT_WMMA, UNIT_WGMMA } MatrixUnit;

/* One warp's share of an instruction: c += a * b, on the elements' bits. n is a multiple of 8. */
typedef struct MatrixProduct {
    int m, n, k;
    PtxType a_type, b_type, c_type;
    bool saturates;
    uint64_t a[PRODUCT_M][PRODUCT_K], b[PRODUCT_K][PRODUCT_N], c[PRODUCT_M][PRODUCT_N];

    /* Scratch: the operands' values, and the exponents that they bring to a step. */
    float a_values[PRODUCT_M][PRODUCT_K], b_values[PRODUCT_K][PRODUCT_N];
    int32_t a_exponents[PRODUCT_M][PRODUCT_K], b_exponents[PRODUCT_K][PRODUCT_N];
} MatrixProduct;

void tensor_core_multiply(MatrixProduct *product, const Card *card, MatrixUnit unit);

#endif
