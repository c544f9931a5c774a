#include "product.h"

#include "base/types.h"

enum { MOST_M_MULTIPLE = 256 };

static int matrix_alignment(const tg_problem *p, bool any_m, Matrix matrix)
{
    const void *const data[] = {p->a, p->b, p->c, p->d};
    const int64_t pitches[] = {p->pitch_a, p->pitch_b, p->pitch_c, p->pitch_d};
    const int64_t strides[] = {p->stride_a, p->stride_b, p->stride_c, p->stride_d};
    const tg_type types[] = {p->stored_dtype, p->stored_dtype, p->c_dtype, p->out_dtype};
    int64_t m = any_m ? 2 : p->m;
    const int64_t rows[] = {p->trans_a ? p->k : m, p->trans_b ? p->n : p->k, p->trans_c ? p->n : m,
                            p->trans_d ? p->n : m};
    uint64_t steps =
        (uint64_t)((rows[matrix] > 1 ? pitches[matrix] : 0) | (p->batch > 1 ? strides[matrix] : 0));
    return power_of_two_factor(
        (int64_t)((uintptr_t)data[matrix] | steps * (uint64_t)type_bytes(types[matrix])),
        PRODUCT_MOST_ALIGNMENT);
}

int product_copy_bytes(const Product *product, Matrix matrix)
{
    const struct {
        bool is_one;
        int64_t multiple;
    } m = {product->m_is_one, product->m_multiple}, n = {product->n == 1, product->n},
      k = {product->k == 1, product->k},
      sides[][2] = {[MATRIX_A] = {m, k}, [MATRIX_B] = {k, n}, [MATRIX_C] = {m, n}};
    int turned = product->transposed[matrix], align = product->align[matrix];
    int size = type_bytes(matrix == MATRIX_C ? product->c_dtype : product->stored_dtype);
    return sides[matrix][turned].is_one ? power_of_two_factor(sides[matrix][!turned].multiple * size, align)
                                        : align;
}

int64_t product_arg_stride(const tg_arg *arg, int from_last)
{
    int axis = arg->rank - 1 - from_last;
    return axis >= 0 && arg->shape[axis] != 1 ? arg->strides[axis] : 0;
}

static ArgFacts describe_arg(const tg_problem *problem, bool any_m, const tg_arg *arg)
{
    if (arg->type == TG_TYPE_DEFAULT)
        return (ArgFacts){0};
    int size = type_bytes(arg->type);
    /* With m of 1, one row may be a row for all or the first of many. */
    ArgFacts facts = {.type = arg->type,
                      .by_row =
                          arg->rank >= 2 && (arg->shape[arg->rank - 2] != 1 || (any_m && problem->m == 1)),
                      .by_column = arg->rank >= 1 && arg->shape[arg->rank - 1] != 1,
                      .align = size};
    facts.strided = facts.by_column && product_arg_stride(arg, 0) != 1;
    uint64_t steps = (uint64_t)(product_arg_stride(arg, 1) | product_arg_stride(arg, 2));
    if (any_m && facts.by_row)
        steps |= (uint64_t)arg->strides[arg->rank - 2];
    if (facts.by_column && !facts.strided)
        facts.align = power_of_two_factor((int64_t)((uintptr_t)arg->data | steps * (uint64_t)size),
                                          PRODUCT_MOST_ALIGNMENT);
    return facts;
}

void product_describe(const tg_problem *problem, bool any_m, Product *product)
{
    memset(product, 0, sizeof *product);
    product->n = problem->n;
    product->k = problem->k;
    product->batch = problem->batch;
    product->dtype = problem->dtype;
    product->stored_dtype = problem->stored_dtype;
    product->out_dtype = problem->out_dtype;
    product->empty_sum = problem->k == 0 || problem->alpha == 0;
    product->scaled = problem->alpha != 1 && !product->empty_sum;
    product->adds_c = problem->beta != 0;
    product->c_dtype = product->adds_c ? problem->c_dtype : problem->out_dtype;
    const int transposed[] = {problem->trans_a, problem->trans_b, problem->trans_c, problem->trans_d};
    const bool used[] = {!product->empty_sum, !product->empty_sum, product->adds_c, true};
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        product->transposed[matrix] = used[matrix] && transposed[matrix];
        product->align[matrix] =
            used[matrix] ? matrix_alignment(problem, any_m, matrix) : PRODUCT_MOST_ALIGNMENT;
    }
    product->repeated[MATRIX_A] = problem->batch > 1 && problem->stride_a == 0;
    product->repeated[MATRIX_B] = problem->batch > 1 && problem->stride_b == 0;
    product->m_multiple = any_m ? 1 : power_of_two_factor(problem->m, MOST_M_MULTIPLE);
    product->m_is_one = !any_m && problem->m == 1;
    product->gated = problem->gated;
    product->fast_accum = problem->fast_accum;
    product->batch_invariant = problem->batch_invariant;
    product->narrowing = problem->narrowing;
    product->chunk = problem->chunk;
    product->trunc_bits = problem->trunc_bits;
    product->acc_bits = problem->acc_bits;
    product->dl16 = problem->dl16;
    product->arg_count = problem->arg_count;
    for (int i = 0; i < problem->arg_count; i++)
        product->args[i] = describe_arg(problem, any_m, &problem->args[i]);
}

static tg_status differs(const char *what, int64_t planned, int64_t given)
{
    return error_set(TG_ERROR_INPUT,
                     "the plan was made with %s %lld, but this problem has %lld: make another plan", what,
                     (long long)planned, (long long)given);
}

static tg_status check_types(const Product *planned, const Product *given)
{
    static const char *const names[] = {"dtype", "stored_dtype", "out_dtype", "c_dtype"};
    const tg_type wanted[] = {planned->dtype, planned->stored_dtype, planned->out_dtype, planned->c_dtype};
    const tg_type found[] = {given->dtype, given->stored_dtype, given->out_dtype, given->c_dtype};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (wanted[i] != found[i])
            return error_set(TG_ERROR_INPUT,
                             "the plan was made with %s %s, but this problem has %s: make another plan",
                             names[i], type_name(wanted[i]), type_name(found[i]));
    return TG_OK;
}

static tg_status check_alignment(const char *name, int planned, int given)
{
    if (given >= planned)
        return TG_OK;
    return error_set(
        TG_ERROR_INPUT,
        "the plan counts on the address, pitch and stride of %s being aligned to %d bytes, but they are "
        "aligned to %d: make a plan from this problem",
        name, planned, given);
}

static tg_status check_arg(const ArgFacts *planned, const ArgFacts *given, const char *name)
{
    if (planned->type != given->type || planned->by_row < given->by_row ||
        planned->by_column != given->by_column || planned->strided < given->strided)
        return error_set(
            TG_ERROR_INPUT,
            "the argument %s has another type, shape or order than the plan was made with: make another plan",
            name);
    return check_alignment(name, planned->align, given->align);
}

tg_status product_check(const Product *planned, const tg_problem *problem)
{
    static const char *const matrix_names[] = {"A", "B", "C", "D"};
    static const char *const flag_names[] = {"trans_a", "trans_b", "trans_c", "trans_d"};
    Product given;
    product_describe(problem, false, &given);
    if (planned->empty_sum != given.empty_sum || planned->scaled < given.scaled)
        return error_set(
            TG_ERROR_INPUT,
            "the plan was made for %s, but this problem has alpha %g and k %lld: make another plan",
            planned->empty_sum ? "an alpha or k of 0"
            : planned->scaled  ? "an alpha and k other than 0"
                               : "an alpha of 1",
            problem->alpha, (long long)problem->k);
    if (planned->adds_c != given.adds_c)
        return error_set(TG_ERROR_INPUT,
                         "the plan was made for a beta %s 0, but this problem has %g: make another plan",
                         planned->adds_c ? "other than" : "of", problem->beta);
    RETURN_IF_FAILED(check_types(planned, &given));
#define SAME(field)                                                                                          \
    if (planned->field != given.field)                                                                       \
    return differs(#field, planned->field, given.field)
    SAME(n);
    SAME(k);
    SAME(batch);
    SAME(gated);
    SAME(fast_accum);
    SAME(batch_invariant);
    SAME(narrowing);
    SAME(chunk);
    SAME(trunc_bits);
    SAME(acc_bits);
    SAME(dl16);
    SAME(arg_count);
#undef SAME
    if (given.m_multiple < planned->m_multiple)
        return differs("m a multiple of", planned->m_multiple, problem->m);
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        if (planned->transposed[matrix] != given.transposed[matrix])
            return differs(flag_names[matrix], planned->transposed[matrix], given.transposed[matrix]);
        if (matrix <= MATRIX_B && planned->repeated[matrix] > given.repeated[matrix])
            return differs(matrix == MATRIX_A ? "stride_a" : "stride_b", 0,
                           matrix == MATRIX_A ? problem->stride_a : problem->stride_b);
        RETURN_IF_FAILED(check_alignment(matrix_names[matrix], planned->align[matrix], given.align[matrix]));
    }
    for (int i = 0; i < given.arg_count; i++)
        RETURN_IF_FAILED(check_arg(&planned->args[i], &given.args[i], problem->args[i].name));
    return TG_OK;
}
