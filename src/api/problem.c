#include "api/problem.h"

#include <inttypes.h>
#include <math.h>

#include "api/arg.h"
#include "api/sized.h"
#include "base/types.h"
#include "ir/ir.h"

static tg_status check_sizes(const tg_problem *problem)
{
    static const char *const names[] = {"m", "n", "k", "batch"};
    const int64_t sizes[] = {problem->m, problem->n, problem->k, problem->batch};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] < 0 || sizes[i] > MAX_EXTENT)
            return REFUSE_INPUT("%s is %" PRId64 ", outside 0 to %d%s", names[i], sizes[i], MAX_EXTENT,
                                sizes[i] > 0 ? ": split the product" : "");
    if (problem->gated && problem->n % 2)
        return REFUSE_INPUT("n is %" PRId64 ", but a gated product needs two equal halves", problem->n);
    return TG_OK;
}

/* ---- Types and arithmetic ---- */

static bool is_output_type(tg_type type)
{
    return type >= TG_F16 && type <= TG_I32 && type != TG_TF32;
}

static tg_status complete_types(tg_problem *problem)
{
    tg_type dtype = problem->dtype;
    if (dtype < TG_F16 || dtype > TG_I8)
        return REFUSE_INPUT("dtype is %s (%d): use f16, bf16, tf32, f32, f64, e4m3, e5m2 or i8",
                            type_name(dtype), dtype);
    if (!problem->stored_dtype || (dtype == TG_TF32 && problem->stored_dtype == TG_F32))
        problem->stored_dtype = dtype;
    if (problem->stored_dtype != dtype && (problem->stored_dtype != TG_F32 || dtype == TG_F64))
        return REFUSE_INPUT("stored_dtype is %s, but the inputs of an %s product must be stored as that%s",
                            type_name(problem->stored_dtype), type_name(dtype),
                            dtype == TG_F64 ? "" : " or as f32");
    if (!problem->out_dtype)
        problem->out_dtype = type_default_output(dtype);
    if (!problem->c_dtype)
        problem->c_dtype = problem->out_dtype;
    bool bad_output = !is_output_type(problem->out_dtype);
    if (bad_output || !is_output_type(problem->c_dtype))
        return REFUSE_INPUT("%s is %s: use f16, bf16, f32, f64, e4m3, e5m2, i8 or i32",
                            bad_output ? "out_dtype" : "c_dtype",
                            type_name(bad_output ? problem->out_dtype : problem->c_dtype));
    return TG_OK;
}

static tg_status check_whole(const char *name, double value)
{
    if (value >= INT32_MIN && value <= INT32_MAX && value == trunc(value))
        return TG_OK;
    return REFUSE_INPUT(
        "%s is %.17g, but i8 to i32 stays in integers: give a whole number that fits in 32 bits, or an "
        "f32 output",
        name, value);
}

static tg_status check_scalars(const tg_problem *problem)
{
    if (problem->dtype != TG_I8 || problem->out_dtype != TG_I32 || problem->epilogue)
        return TG_OK;
    RETURN_IF_FAILED(check_whole("alpha", problem->alpha));
    return check_whole("beta", problem->beta);
}

static tg_status check_narrowing_widths(const tg_problem *problem)
{
    bool integer = problem->dtype == TG_I8;
    int most_bits = integer ? 31 : 22;
    if (problem->chunk < 8 || !is_power_of_two(problem->chunk))
        return REFUSE_INPUT("chunk is %d: use a power of two from 8 up", problem->chunk);
    if (problem->trunc_bits < 0 || problem->trunc_bits > most_bits)
        return REFUSE_INPUT("trunc_bits is %d, outside 0 to %d for %s", problem->trunc_bits, most_bits,
                            type_name(problem->dtype));
    if (problem->acc_bits < 1 || problem->acc_bits > 32)
        return REFUSE_INPUT("acc_bits is %d, outside 1 to 32", problem->acc_bits);
    if (!integer && problem->acc_bits != 32)
        return REFUSE_INPUT("acc_bits is %d, but it is only for i8: narrow %s with trunc_bits or dl16",
                            problem->acc_bits, type_name(problem->dtype));
    if (integer && problem->dl16)
        return REFUSE_INPUT("dl16 is only for floats: narrow i8 with trunc_bits or acc_bits");
    return TG_OK;
}

static tg_status complete_narrowing(tg_problem *problem)
{
    int usual_chunk = type_bytes(problem->dtype) == 1 ? 32 : 16;
    if (!problem->chunk)
        problem->chunk = usual_chunk;
    if (!problem->acc_bits)
        problem->acc_bits = 32;
    if (problem->narrowing == TG_NARROW_OFF) {
        if (problem->chunk != usual_chunk || problem->trunc_bits || problem->acc_bits != 32 || problem->dl16)
            return REFUSE_INPUT(
                "chunk, trunc_bits, acc_bits and dl16 do nothing while narrowing is off: set it to "
                "TG_TRUNCATE_THEN_ACCUMULATE or TG_ACCUMULATE_THEN_TRUNCATE");
        return TG_OK;
    }
    if ((unsigned)problem->narrowing > TG_ACCUMULATE_THEN_TRUNCATE)
        return REFUSE_INPUT("narrowing is %d, outside 0 to %d", problem->narrowing,
                            TG_ACCUMULATE_THEN_TRUNCATE);
    if (problem->dtype == TG_F64)
        return REFUSE_INPUT("an f64 accumulator cannot be narrowed: use f32");
    if (problem->beta != 0 && problem->beta != 1)
        return REFUSE_INPUT("beta is %g, but a narrow accumulator starts as C or as zero: use 1 or 0",
                            problem->beta);
    return check_narrowing_widths(problem);
}

/* ---- Matrices ---- */

typedef struct MatrixFields {
    const char *name, *letter;
    const void *data;
    tg_type type;
    int64_t rows, columns; /* as stored */
    int64_t *pitch, *stride;
    bool used;
} MatrixFields;

static MatrixFields matrix_fields(tg_problem *p, Matrix matrix, int64_t m)
{
    bool sums = p->alpha != 0 && p->k != 0;
    MatrixFields fields;
    int transposed;
    switch (matrix) {
    case MATRIX_A:
        fields = (MatrixFields){"A", "a", p->a, p->stored_dtype, m, p->k, &p->pitch_a, &p->stride_a, sums};
        transposed = p->trans_a;
        break;
    case MATRIX_B:
        fields = (MatrixFields){"B", "b", p->b, p->stored_dtype, p->k, p->n, &p->pitch_b, &p->stride_b, sums};
        transposed = p->trans_b;
        break;
    case MATRIX_C:
        fields = (MatrixFields){"C", "c", p->c, p->c_dtype, m, p->n, &p->pitch_c, &p->stride_c, p->beta != 0};
        transposed = p->trans_c;
        break;
    default:
        fields = (MatrixFields){"D",         "d",          p->d, p->out_dtype, m, p->n >> p->gated,
                                &p->pitch_d, &p->stride_d, true};
        transposed = p->trans_d;
    }
    if (transposed) {
        int64_t rows = fields.columns;
        fields.columns = fields.rows;
        fields.rows = rows;
    }
    fields.used &= !problem_is_empty(p);
    return fields;
}

static void fill_dense(const MatrixFields *matrix)
{
    if (*matrix->pitch == TG_DENSE)
        *matrix->pitch = matrix->columns;
    if (*matrix->stride == TG_DENSE && __builtin_mul_overflow(matrix->rows, *matrix->pitch, matrix->stride))
        *matrix->stride = MAX_SPAN_BYTES;
}

static tg_status complete_matrix(CheckedProblem *checked, Matrix which)
{
    tg_problem *problem = &checked->problem;
    MatrixFields matrix = matrix_fields(problem, which, problem->m);
    fill_dense(&matrix);
    int64_t pitch = *matrix.pitch, stride = *matrix.stride;
    if (pitch < 0 || pitch > MAX_SPAN_BYTES)
        return REFUSE_INPUT("pitch_%s is %" PRId64 ": give TG_DENSE, or 0 to 2^60", matrix.letter, pitch);
    if (stride < 0 || (stride > MAX_SPAN_BYTES && problem->batch > 1))
        return REFUSE_INPUT("stride_%s is %" PRId64 ": give TG_DENSE, or 0 to 2^60", matrix.letter, stride);
    tg_arg *tensor = &checked->matrices[which];
    *tensor = (tg_arg){.name = matrix.name,
                       .data = (void *)matrix.data,
                       .type = matrix.type,
                       .rank = 3,
                       .shape = {matrix.used ? problem->batch : 0, matrix.rows, matrix.columns},
                       .strides = {stride, pitch, 1}};
    if (!matrix.used)
        return TG_OK;
    if (pitch < matrix.columns && matrix.rows > 1)
        return REFUSE_INPUT("pitch_%s is %" PRId64 ", less than the %" PRId64
                            " elements in a stored row of %s: check it and "
                            "trans_%s, or give TG_DENSE",
                            matrix.letter, pitch, matrix.columns, matrix.name, matrix.letter);
    RETURN_IF_FAILED(tensor_check_placement(tensor));
    return which == MATRIX_D ? tensor_check_writable(tensor) : TG_OK;
}

void problem_assume_odd_m(CheckedProblem *checked, const tg_problem *given)
{
    tg_problem dense = checked->problem, original = *given;
    for (Matrix which = 0; which < MATRIX_COUNT; which++) {
        MatrixFields odd = matrix_fields(&dense, which, dense.m | 3),
                     asked = matrix_fields(&original, which, 0);
        *odd.pitch = *asked.pitch;
        *odd.stride = *asked.stride;
        fill_dense(&odd);
    }
    checked->problem = dense;
}

/* ---- The epilogue's arguments ---- */

static tg_status check_broadcast(const tg_problem *problem, const tg_arg *arg)
{
    const int64_t output[] = {1, problem->batch, problem->m, problem->n >> problem->gated};
    if (arg->type == TG_I64)
        return REFUSE_INPUT("%s is i64, which an epilogue cannot read: use i32 or a float type", arg->name);
    if (arg->rank > 3)
        return REFUSE_INPUT("%s has rank %d, but D has only 3 axes: batch, m and n", arg->name, arg->rank);
    for (int axis = 0; axis < arg->rank; axis++) {
        int64_t wanted = output[COUNT_OF(output) - arg->rank + axis];
        if (arg->shape[axis] != 1 && arg->shape[axis] != wanted)
            return REFUSE_INPUT("%s does not broadcast to D, which is %" PRId64 " x %" PRId64 " x %" PRId64
                                ": its axis %d has "
                                "size %" PRId64 ", not 1 or %" PRId64 "%s",
                                arg->name, output[1], output[2], output[3], axis, arg->shape[axis], wanted,
                                arg->rank == 1 && arg->shape[0] == problem->m
                                    ? "; a value for each row has shape (m, 1)"
                                    : "");
    }
    return TG_OK;
}

static tg_status complete_args(CheckedProblem *checked)
{
    tg_problem *problem = &checked->problem;
    RETURN_IF_FAILED(args_read(checked->args, PRODUCT_MAX_ARGS, problem->args, problem->arg_count));
    problem->args = checked->args;
    if (!problem->epilogue && problem->gated)
        return REFUSE_INPUT(
            "a gated product needs an epilogue that joins its halves, such as silu(acc0) * acc1");
    if (!problem->epilogue && problem->arg_count)
        return REFUSE_INPUT("the argument %s is given, but there is no epilogue to use it",
                            checked->args[0].name);
    for (int i = 0; i < problem->arg_count; i++) {
        const tg_arg *arg = &checked->args[i];
        if (!strcmp(arg->name, "acc") || !strcmp(arg->name, "acc0") || !strcmp(arg->name, "acc1"))
            return REFUSE_INPUT("an argument cannot be called %s, which names the product: rename it",
                                arg->name);
        if (arg->type != TG_TYPE_DEFAULT)
            RETURN_IF_FAILED(check_broadcast(problem, arg));
    }
    return TG_OK;
}

/* ---- The whole problem ---- */

tg_status problem_read(CheckedProblem *checked, const tg_problem *given)
{
    tg_problem *p = &checked->problem;
    RETURN_IF_FAILED(sized_read(p, sizeof *p, given, "tg_problem"));
    if (p->reserved)
        return REFUSE_INPUT("the problem's reserved field is %d, not 0: make it with tg_problem_init",
                            p->reserved);
    int *flags[] = {&p->trans_a, &p->trans_b,    &p->trans_c,         &p->trans_d,
                    &p->gated,   &p->fast_accum, &p->batch_invariant, &p->dl16};
    for (int i = 0; i < COUNT_OF(flags); i++)
        *flags[i] = *flags[i] != 0;
    RETURN_IF_FAILED(check_sizes(p));
    RETURN_IF_FAILED(complete_types(p));
    RETURN_IF_FAILED(check_scalars(p));
    RETURN_IF_FAILED(complete_narrowing(p));
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++)
        RETURN_IF_FAILED(complete_matrix(checked, matrix));
    return complete_args(checked);
}

/* The step through `tensor` along an axis of D, counted from the last; 0 where there is only one index. */
static int64_t step_along(const tg_arg *tensor, bool transposed, int from_last)
{
    int axis = tensor->rank - 1 - (transposed && from_last < 2 ? 1 - from_last : from_last);
    return axis >= 0 && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
}

/* An input may be D itself only if the thread that reads each element is the one that replaces it. */
static bool coincides_with_d(const CheckedProblem *checked, const tg_arg *input, bool transposed)
{
    const tg_arg *d = &checked->matrices[MATRIX_D];
    bool same = type_bytes(input->type) == type_bytes(d->type);
    for (int from_last = 0; from_last < 3; from_last++)
        same &=
            step_along(input, transposed, from_last) == step_along(d, checked->problem.trans_d, from_last);
    return same;
}

static tg_status check_input(const CheckedProblem *checked, const tg_arg *input, bool elementwise,
                             bool transposed)
{
    RETURN_IF_FAILED(tensor_check_present(input));
    if (input->data != checked->problem.d || tensor_span_bytes(input) == 0)
        return TG_OK;
    if (!elementwise)
        return REFUSE_INPUT(
            "D is at the address of %s, and would overwrite it while it is read: give D its own memory",
            input->name);
    if (!coincides_with_d(checked, input, transposed))
        return REFUSE_INPUT(
            "D is at the address of %s but has another layout or element size: make them alike, or "
            "give D its "
            "own memory",
            input->name);
    return TG_OK;
}

tg_status problem_check_addresses(const CheckedProblem *checked)
{
    const tg_problem *problem = &checked->problem;
    RETURN_IF_FAILED(tensor_check_present(&checked->matrices[MATRIX_D]));
    RETURN_IF_FAILED(check_input(checked, &checked->matrices[MATRIX_A], false, false));
    RETURN_IF_FAILED(check_input(checked, &checked->matrices[MATRIX_B], false, false));
    RETURN_IF_FAILED(check_input(checked, &checked->matrices[MATRIX_C], true, problem->trans_c));
    for (int i = 0; i < problem->arg_count; i++)
        if (checked->args[i].type != TG_TYPE_DEFAULT)
            RETURN_IF_FAILED(check_input(checked, &checked->args[i], true, false));
    return TG_OK;
}
