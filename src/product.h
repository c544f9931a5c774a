/* The facts of a problem that its kernels may count on. */
#ifndef PRODUCT_H
#define PRODUCT_H

#include "base/error.h"

enum { PRODUCT_MAX_ARGS = 16, PRODUCT_MOST_ALIGNMENT = 16 };

typedef enum Matrix { MATRIX_A, MATRIX_B, MATRIX_C, MATRIX_D, MATRIX_COUNT } Matrix;

/* An epilogue's argument, broadcast to batch x m x n. */
typedef struct ArgFacts {
    tg_type type;          /* TG_TYPE_DEFAULT for a scalar */
    int by_row, by_column; /* whether it varies along them */
    int strided, align;
} ArgFacts;

/* It has no pointers and no padding, so that its bytes can be hashed and compared. With the epilogue's text,
 * the arguments' names and the config, they settle the kernels for a given m. */
typedef struct Product {
    int64_t n, k, batch;
    tg_type dtype, stored_dtype, out_dtype, c_dtype;
    int transposed[MATRIX_COUNT];
    int align[MATRIX_COUNT]; /* bytes, up to 16, that divide the address, the pitch and the stride */
    int repeated[2];         /* A or B is the same matrix for the whole batch */
    int m_multiple;          /* a power of two up to 256 */
    int m_is_one;
    int scaled, adds_c; /* alpha is not 1; beta is not 0 */
    int empty_sum;      /* k or alpha is 0 */
    int gated, fast_accum, batch_invariant;
    tg_narrowing narrowing;
    int chunk, trunc_bits, acc_bits, dl16;
    int arg_count;
    ArgFacts args[PRODUCT_MAX_ARGS];
} Product;

/* Whether A or B is stored with k along its rows. */
static inline bool product_is_k_major(const Product *product, Matrix matrix)
{
    return product->transposed[matrix] == (matrix == MATRIX_B);
}

/* The bytes of A, B or C that threads may copy at a time. A lone row has no pitch to limit its alignment, but
 * a last copy that reaches past its end is a fault to compute-sanitizer, even though cp.async does not read
 * that far. */
int product_copy_bytes(const Product *product, Matrix matrix);

/* Here and in strategy.h a problem is a checked and complete one: no default is left in its types, pitches,
 * strides (its arguments' too), chunk or acc_bits, and its arguments broadcast to D. Nothing here allocates.
 */

/* `any_m` leaves out what holds only for this problem's m. */
void product_describe(const tg_problem *problem, bool any_m, Product *product);

/* Whether kernels made for `planned` are right for `problem`, m's range aside. The error names the
 * difference. */
tg_status product_check(const Product *planned, const tg_problem *problem);

/* An argument's stride along an axis of D, counted from the last; 0 where it is broadcast. */
int64_t product_arg_stride(const tg_arg *arg, int from_last);

#endif
