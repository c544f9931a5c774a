#include "tools/product_files.h"

#include <inttypes.h>

/* A file as the product sees it, after any transpose. */
typedef struct Matrices {
    Npy npy;
    int64_t count, rows, columns;
    const char *text; /* for messages */
} Matrices;

static Matrices load_matrices(Cli *cli, const char *path, bool transposed, bool vector_is_row)
{
    Matrices matrices = {.npy = load_npy(cli, path), .count = 1};
    int rank = matrices.npy.rank;
    const int64_t *shape = matrices.npy.shape;
    matrices.text =
        arena_format(cli->arena, "%s has the shape %s", path, shape_text(cli->arena, rank, shape));
    if (rank < 1 || rank > 3)
        arena_fail(cli->arena, TG_ERROR_INPUT, "%s: give a vector, a matrix or a batch of matrices%s",
                   matrices.text, rank ? "; .reshape merges leading axes" : "");
    if (rank == 1) {
        matrices.rows = vector_is_row ? 1 : shape[0];
        matrices.columns = vector_is_row ? shape[0] : 1;
    } else {
        matrices.count = rank == 3 ? shape[0] : 1;
        matrices.rows = shape[rank - 2 + transposed];
        matrices.columns = shape[rank - 1 - transposed];
    }
    return matrices;
}

static void set_size(Cli *cli, const char *flag, int64_t *size, int64_t value)
{
    if (*size != NOT_GIVEN && *size != value)
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "%s is %" PRId64 ", but the files make it %" PRId64 ": leave it out", flag, *size, value);
    *size = value;
}

static void match_sizes(Cli *cli, const Matrices *a, const Matrices *b, tg_problem *problem)
{
    if (a->columns != b->rows) {
        const char *flag = a->columns == b->columns ? "--trans-b" : a->rows == b->rows ? "--trans-a" : NULL;
        bool given = a->columns == b->columns ? problem->trans_b : problem->trans_a;
        arena_fail(
            cli->arena, TG_ERROR_INPUT,
            "%s and %s, so K is %" PRId64 " in one and %" PRId64 " in the other%s", a->text, b->text,
            a->columns, b->rows,
            flag ? arena_format(cli->arena, "; they would agree %s %s", given ? "without" : "with", flag)
                 : ": A must be M x K and B K x N");
    }
    if (a->count != b->count && a->count != 1 && b->count != 1)
        arena_fail(cli->arena, TG_ERROR_INPUT, "%s and %s: their batches must be equal, or one of them 1",
                   a->text, b->text);
    set_size(cli, "-m", &problem->m, a->rows);
    set_size(cli, "-n", &problem->n, b->columns);
    set_size(cli, "-k", &problem->k, a->columns);
    set_size(cli, "--batch", &problem->batch, a->count == 1 ? b->count : a->count);
}

static tg_type input_type(Cli *cli, const Npy *a, const Npy *b)
{
    tg_type type = npy_type(a);
    if (type != npy_type(b))
        arena_fail(
            cli->arena, TG_ERROR_INPUT,
            "%s and %s hold different types (%c%d and %c%d): say with --dtype which to multiply in, one "
            "of " INPUT_TYPE_NAMES,
            a->path, b->path, a->kind, 8 * a->item_bytes, b->kind, 8 * b->item_bytes);
    if (type == TG_TYPE_DEFAULT || type > TG_I8)
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "%s holds %s, which no kernel multiplies: say with --dtype what to read them as, one "
                   "of " INPUT_TYPE_NAMES,
                   a->path, type ? "wide or unsigned integers" : "raw items");
    return type;
}

/* C loses no more than it must: it is converted to the type in which it is added. */
static tg_type c_type(const Npy *c, const tg_problem *problem)
{
    if (npy_type(c) == problem->out_dtype || npy_type(c) == TG_TYPE_DEFAULT)
        return problem->out_dtype;
    if (problem->dtype == TG_I8 && !problem->narrowing && (problem->epilogue || problem->out_dtype != TG_I32))
        return TG_F32;
    return type_accumulator(problem->dtype);
}

static const void *place(Cli *cli, const Matrices *matrices, tg_type type, int64_t batch, int64_t *stride)
{
    *stride = matrices->count == batch ? TG_DENSE : 0;
    return round_npy(cli, &matrices->npy, type).data;
}

static void load_c(Cli *cli, const char *path, bool type_given, tg_problem *problem)
{
    Matrices c = load_matrices(cli, path, problem->trans_c, problem->n != 1);
    if (c.rows != problem->m || c.columns != problem->n || (c.count != 1 && c.count != problem->batch))
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "%s, but the product is %" PRId64 " x %" PRId64 " with a batch of %" PRId64
                   ". To add a row or a column, use --epilogue 'acc + bias' --arg bias=%s",
                   c.text, problem->m, problem->n, problem->batch, path);
    if (!type_given)
        problem->c_dtype = c_type(&c.npy, problem);
    problem->c = place(cli, &c, problem->c_dtype, problem->batch, &problem->stride_c);
}

ResultAxes product_files_load(Cli *cli, const ProductFiles *files, tg_problem *problem)
{
    Matrices a = load_matrices(cli, files->a, problem->trans_a, true);
    Matrices b = load_matrices(cli, files->b, problem->trans_b, false);
    match_sizes(cli, &a, &b, problem);
    if (!problem->dtype)
        problem->dtype = input_type(cli, &a.npy, &b.npy);
    bool c_type_given = problem->c_dtype != TG_TYPE_DEFAULT;
    job_complete(problem);
    problem->a = place(cli, &a, problem->stored_dtype, problem->batch, &problem->stride_a);
    problem->b = place(cli, &b, problem->stored_dtype, problem->batch, &problem->stride_b);
    if (files->c)
        load_c(cli, files->c, c_type_given, problem);
    return (ResultAxes){a.npy.rank == 3 || b.npy.rank == 3, a.npy.rank > 1, b.npy.rank > 1};
}

Tensor product_result(const tg_problem *problem, ResultAxes axes)
{
    Tensor stored = operand_tensor(problem, OPERAND_D), result = stored;
    const bool kept[] = {axes.batch, problem->trans_d ? axes.columns : axes.rows,
                         problem->trans_d ? axes.rows : axes.columns};
    result.rank = 0;
    for (int axis = 0; axis < COUNT_OF(kept); axis++)
        if (kept[axis])
            result.shape[result.rank++] = stored.shape[axis];
    return result;
}
