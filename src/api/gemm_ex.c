/* cuBLAS's convention in terms of tg_matmul. A column-major matrix is its own transpose in row-major order,
 * so the product computed is op(B)^T * op(A)^T, which keeps the output's rows contiguous. */
#include <inttypes.h>

#include "base/error.h"
#include "base/types.h"

static tg_status choose_dtype(tg_type input, tg_type compute, tg_type *dtype)
{
    if (input < TG_F16 || input > TG_I8)
        return REFUSE_INPUT("a_type is %s: use f16, bf16, tf32, f32, f64, e4m3, e5m2 or i8",
                            type_name(input));
    bool rounds = compute == TG_TF32 || compute == TG_F16 || compute == TG_BF16;
    *dtype = input == TG_F32 && rounds ? compute : input;
    if (*dtype != input || compute == type_accumulator(input) || (input == TG_I8 && compute == TG_F32))
        return TG_OK;
    return REFUSE_INPUT("compute is %s, but %s inputs are summed in %s: give that", type_name(compute),
                        type_name(input), type_name(type_accumulator(input)));
}

static double read_scalar(const void *scalar, tg_type compute)
{
    if (compute == TG_I32)
        return *(const int32_t *)scalar;
    return compute == TG_F64 ? *(const double *)scalar : *(const float *)scalar;
}

static tg_status check_matrix(char letter, int64_t leading, int64_t rows, int64_t stride, int64_t batch)
{
    if (leading < rows)
        return REFUSE_INPUT("ld%c is %" PRId64 ", less than the %" PRId64 " elements in a stored column",
                            letter, leading, rows);
    if (stride < 0 && batch > 1)
        return REFUSE_INPUT("stride_%c is %" PRId64 ": it must not be negative", letter, stride);
    return TG_OK;
}

tg_status tg_gemm_ex(tg_stream stream, tg_operation trans_a, tg_operation trans_b, int64_t m, int64_t n,
                     int64_t k, const void *alpha, const void *a, tg_type a_type, int64_t lda,
                     int64_t stride_a, const void *b, tg_type b_type, int64_t ldb, int64_t stride_b,
                     const void *beta, void *c, tg_type c_type, int64_t ldc, int64_t stride_c, int64_t batch,
                     tg_type compute, const tg_config *config)
{
    if ((unsigned)trans_a > TG_OP_C || (unsigned)trans_b > TG_OP_C)
        return REFUSE_INPUT("the operations are %d and %d: use TG_OP_N, TG_OP_T or TG_OP_C", trans_a,
                            trans_b);
    if (m < 0 || n < 0 || k < 0)
        return REFUSE_INPUT("m, n and k are %" PRId64 ", %" PRId64 " and %" PRId64 ": none may be negative",
                            m, n, k);
    if (!alpha || !beta)
        return REFUSE_INPUT("%s is NULL: point it at a number in host memory", alpha ? "beta" : "alpha");
    if (a_type != b_type)
        return REFUSE_INPUT("a_type is %s and b_type is %s: convert one, since they must be equal",
                            type_name(a_type), type_name(b_type));
    RETURN_IF_FAILED(check_matrix('a', lda, trans_a ? k : m, stride_a, batch));
    RETURN_IF_FAILED(check_matrix('b', ldb, trans_b ? n : k, stride_b, batch));
    RETURN_IF_FAILED(check_matrix('c', ldc, m, stride_c, batch));
    tg_problem problem = tg_problem_init(a_type, n, m, k);
    RETURN_IF_FAILED(choose_dtype(a_type, compute, &problem.dtype));
    problem.stored_dtype = a_type;
    problem.out_dtype = c_type;
    problem.batch = batch;
    problem.alpha = read_scalar(alpha, compute);
    problem.beta = read_scalar(beta, compute);
    problem.a = b;
    problem.b = a;
    problem.c = problem.d = c;
    problem.trans_a = trans_b != TG_OP_N;
    problem.trans_b = trans_a != TG_OP_N;
    problem.pitch_a = ldb;
    problem.pitch_b = lda;
    problem.pitch_c = problem.pitch_d = ldc;
    if (batch > 1) {
        problem.stride_a = stride_b;
        problem.stride_b = stride_a;
        problem.stride_c = problem.stride_d = stride_c;
    }
    tg_status status = tg_matmul(&problem, config, stream);
    if (status == TG_ERROR_INPUT)
        return REFUSE_INPUT(
            "%s (tg_gemm_ex runs the row-major product in which A and B, and m and n, change places)",
            error_message());
    return status;
}
