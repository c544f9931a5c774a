/* The parameters of the recipes' kernels. One list serves both to declare them and to give their values. */
#include "recipes/recipe.h"

enum { WORKSPACE_ROW_BYTES = 128, MOST_MULTIPLE = 16 };

/* With a recipe it declares, and otherwise it binds. */
typedef struct Lister {
    Recipe *recipe;
    const Request *request;
    const Product *product;
    const Strategy *strategy;
    const tg_problem *problem;
    char *workspace;
    WorkspaceMap map;
    Bindings *bindings;
    int scalar_count, tensor_count;
    Value m, n, k, width, batch;
} Lister;

typedef struct Tensor {
    const char *name;
    tg_type type;
    Value planes, rows, columns; /* as stored */
    bool has_planes;
    TensorFacts facts;
    const void *data;
    int64_t plane_stride, pitch, column_stride;
} Tensor;

static bool has_step(const Strategy *strategy, Step step)
{
    for (int i = 0; i < strategy->step_count; i++)
        if (strategy->steps[i] == step)
            return true;
    return false;
}

static bool has_partials(const Strategy *strategy)
{
    return has_step(strategy, STEP_PRODUCT) && has_step(strategy, STEP_FINISH);
}

/* Saturates, so that a size that nobody has is refused instead of wrapping. */
static size_t after(size_t start, int64_t planes, int64_t rows, int64_t row_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(planes * rows, row_bytes, &bytes) ||
        __builtin_add_overflow(start, bytes, &bytes))
        return SIZE_MAX;
    return bytes;
}

static int64_t partial_planes(const Product *product, const Strategy *strategy)
{
    const tg_config *c = &strategy->config;
    return strategy->wave ? 2 * strategy->wave * c->cluster_m * c->cluster_n
                          : c->split_k * product->batch << product->gated;
}

WorkspaceMap map_workspace(const Product *product, const Strategy *strategy, int64_t m)
{
    int size = type_bytes(product->dtype), sum_size = type_bytes(type_accumulator(product->dtype));
    /* Short rows are not padded to a whole cache line, which would multiply their size. */
    int line = product->k * size >= 16 * WORKSPACE_ROW_BYTES ? WORKSPACE_ROW_BYTES : 16;
    WorkspaceMap map = {.repacked_pitch = round_up(product->k, line / size),
                        .partial_rows = strategy->wave ? strategy->config.tile_m : m,
                        .partial_pitch = strategy->wave
                                             ? strategy->config.tile_n
                                             : round_up(product->n >> product->gated, 16 / sum_size)};
    for (int matrix = MATRIX_B; matrix >= MATRIX_A; matrix--) {
        map.repacked[matrix] = map.size;
        if (strategy->repacks[matrix])
            map.size = after(map.size, product->repeated[matrix] ? 1 : product->batch,
                             matrix == MATRIX_A ? m : product->n, map.repacked_pitch * size);
    }
    map.partials = map.size;
    if (has_partials(strategy))
        map.size = after(map.size, partial_planes(product, strategy), map.partial_rows,
                         map.partial_pitch * sum_size);
    return map;
}

size_t strategy_workspace_size(const Request *request, const Strategy *strategy, int64_t m)
{
    return map_workspace(&request->product, strategy, m).size;
}

/* ---- Single parameters ---- */

static Value list_size(Lister *list, const char *name, int64_t value, int64_t multiple_of)
{
    if (list->recipe)
        return ir_scalar(list->recipe->b, name, TG_I32, power_of_two_factor(multiple_of, MOST_MULTIPLE));
    list->bindings->scalars[list->scalar_count++].integer = value;
    return 0;
}

static Value list_number(Lister *list, const char *name, tg_type type, double value)
{
    if (list->recipe)
        return ir_scalar(list->recipe->b, name, type, 1);
    list->bindings->scalars[list->scalar_count++] =
        type == TG_I32 ? (ScalarValue){.integer = (int64_t)value} : (ScalarValue){.real = value};
    return 0;
}

static Value list_tensor(Lister *list, const Tensor *tensor)
{
    int skipped = !tensor->has_planes;
    if (list->recipe) {
        const Value extents[] = {tensor->planes, tensor->rows, tensor->columns};
        TensorFacts facts = tensor->facts;
        facts.unchecked >>= skipped;
        return ir_tensor(list->recipe->b, tensor->name, tensor->type, 3 - skipped, extents + skipped, facts);
    }
    const int64_t strides[] = {tensor->plane_stride, tensor->pitch, tensor->column_stride};
    TensorValue *value = &list->bindings->tensors[list->tensor_count++];
    value->data = (void *)tensor->data;
    for (int axis = skipped; axis < 3; axis++)
        value->strides[axis - skipped] = strides[axis];
    return 0;
}

/* ---- Matrices ---- */

static void list_sizes(Lister *list)
{
    const Product *product = list->product;
    bool m_is_inner =
        product->transposed[MATRIX_A] || product->transposed[MATRIX_C] || product->transposed[MATRIX_D];
    list->m = list_size(list, "m", list->problem->m, m_is_inner ? product->m_multiple : 1);
    list->width = list->n = list_size(list, "n", product->n, product->n);
    list->k = list_size(list, "k", product->k, product->k);
    if (product->gated)
        list->width = list_size(list, "half", product->n / 2, product->n / 2);
    if (product->batch > 1)
        list->batch = list_size(list, "batch", product->batch, 1);
}

static Tensor users_matrix(const Lister *list, Matrix matrix)
{
    static const char *const names[] = {"A", "B", "C", "D"};
    const tg_problem *p = list->problem;
    const Product *product = list->product;
    const void *const data[] = {p->a, p->b, p->c, p->d};
    const int64_t pitches[] = {p->pitch_a, p->pitch_b, p->pitch_c, p->pitch_d};
    const int64_t strides[] = {p->stride_a, p->stride_b, p->stride_c, p->stride_d};
    const tg_type types[] = {product->stored_dtype, product->stored_dtype, product->c_dtype,
                             product->out_dtype};
    const Value sides[][2] = {
        {list->m, list->k}, {list->k, list->n}, {list->m, list->n}, {list->m, list->width}};
    int transposed = product->transposed[matrix];
    return (Tensor){.name = names[matrix],
                    .type = types[matrix],
                    .planes = list->batch,
                    .rows = sides[matrix][transposed],
                    .columns = sides[matrix][!transposed],
                    .has_planes = product->batch > 1,
                    .facts = {.align = product->align[matrix], .unchecked = 1},
                    .data = data[matrix],
                    .plane_stride = strides[matrix],
                    .pitch = pitches[matrix],
                    .column_stride = 1};
}

static Tensor repacked_matrix(const Lister *list, Matrix matrix)
{
    const Product *product = list->product;
    int64_t rows = matrix == MATRIX_A ? list->problem->m : product->n;
    return (Tensor){.name = matrix == MATRIX_A ? "packed_A" : "packed_B",
                    .type = product->dtype,
                    .planes = list->batch,
                    .rows = matrix == MATRIX_A ? list->m : list->n,
                    .columns = list->k,
                    .has_planes = product->batch > 1,
                    .facts = {.align = 16, .unchecked = 1},
                    .data = list->recipe ? NULL : list->workspace + list->map.repacked[matrix],
                    .plane_stride = product->repeated[matrix] ? 0 : rows * list->map.repacked_pitch,
                    .pitch = list->map.repacked_pitch,
                    .column_stride = 1};
}

/* Bounds are checked only along the axes that whole tiles do not cover. */
static void mark_whole_tiles(const Lister *list, Tensor *tensor, Step step)
{
    const Product *product = list->product;
    const tg_config *c = &list->strategy->config;
    if (!list->recipe || step != STEP_PRODUCT)
        return;
    bool whole_m = product->m_multiple % (c->tile_m * c->cluster_m) == 0;
    bool whole_n = product->n % (c->tile_n * c->cluster_n) == 0, whole_k = product->k % c->tile_k == 0;
    const Value sides[] = {tensor->rows, tensor->columns};
    for (int i = 0; i < 2; i++)
        if (sides[i] == list->m ? whole_m : sides[i] == list->k ? whole_k : whole_n)
            tensor->facts.unchecked |= 2u << i;
}

static void list_matrix(Lister *list, Matrix matrix, Step step)
{
    bool repacked = matrix <= MATRIX_B && list->strategy->repacks[matrix];
    Tensor tensor = repacked ? repacked_matrix(list, matrix) : users_matrix(list, matrix);
    tensor.facts.streamed = matrix <= MATRIX_B && list->strategy->streams[matrix];
    Recipe *r = list->recipe;
    if (r && (matrix == MATRIX_C || (matrix <= MATRIX_B && r->config->recipe != TG_RECIPE_WGMMA)))
        tensor.facts.align = product_copy_bytes(list->product, matrix);
    if (r && matrix <= MATRIX_B && tensor.type == TG_TF32)
        tensor.type = r->schedule->operands[matrix].type;
    if (r && !(matrix <= MATRIX_B ? r->config->recipe == TG_RECIPE_WGMMA
                                  : matrix == MATRIX_D && r->schedule->exit == EXIT_TMA))
        mark_whole_tiles(list, &tensor, step);
    Value value = list_tensor(list, &tensor);
    if (r) {
        r->matrices[matrix] = value;
        r->transposed[matrix] = repacked ? matrix == MATRIX_B : list->product->transposed[matrix];
    }
}

static Value list_partials(Lister *list)
{
    Value planes = list_size(list, "planes", partial_planes(list->product, list->strategy), 1);
    Value rows = list->m, columns = list->width;
    if (list->recipe && list->strategy->wave) {
        rows = ir_int(list->recipe->b, list->map.partial_rows);
        columns = ir_int(list->recipe->b, list->map.partial_pitch);
    }
    return list_tensor(list, &(Tensor){.name = "partials",
                                       .type = type_accumulator(list->product->dtype),
                                       .planes = planes,
                                       .rows = rows,
                                       .columns = columns,
                                       .has_planes = true,
                                       .facts = {.align = 16, .unchecked = list->strategy->wave ? 7 : 1},
                                       .data = list->recipe ? NULL : list->workspace + list->map.partials,
                                       .plane_stride = list->map.partial_rows * list->map.partial_pitch,
                                       .pitch = list->map.partial_pitch,
                                       .column_stride = 1});
}

static Value list_arg(Lister *list, int index, tg_type compute)
{
    static const tg_arg unbound;
    const ArgFacts *facts = &list->product->args[index];
    const tg_arg *arg = list->recipe ? &unbound : &list->problem->args[index];
    /* The prefix keeps users' names apart from the recipe's. */
    const char *name =
        list->recipe ? arena_format(list->recipe->b->arena, "arg_%s", list->request->arg_names[index]) : NULL;
    if (facts->type == TG_TYPE_DEFAULT)
        return list_number(list, name, compute, arg->value);
    Value one = list->recipe ? ir_int(list->recipe->b, 1) : 0;
    return list_tensor(list,
                       &(Tensor){.name = name,
                                 .type = facts->type,
                                 .planes = list->batch,
                                 .rows = facts->by_row ? list->m : one,
                                 .columns = facts->by_column ? list->width : one,
                                 .has_planes = list->product->batch > 1,
                                 .facts = {.align = facts->align, .strided = facts->strided, .unchecked = 1},
                                 .data = arg->data,
                                 .plane_stride = product_arg_stride(arg, 2),
                                 .pitch = product_arg_stride(arg, 1),
                                 .column_stride = facts->strided ? product_arg_stride(arg, 0) : 1});
}

/* ---- Kernels ---- */

tg_type epilogue_type(const Request *request)
{
    const Product *product = &request->product;
    if (product->dtype == TG_I8 && product->out_dtype == TG_I32 && !request->epilogue)
        return TG_I32;
    return product->dtype == TG_F64 ? TG_F64 : TG_F32;
}

static void list_output(Lister *list, Recipe *r, Step step)
{
    const Product *product = list->product;
    tg_type compute = epilogue_type(list->request);
    if (product->scaled)
        r->alpha = list_number(list, "alpha", compute, list->problem->alpha);
    if (product->adds_c) {
        r->beta = list_number(list, "beta", compute, list->problem->beta);
        list_matrix(list, MATRIX_C, step);
    }
    list_matrix(list, MATRIX_D, step);
    for (int i = 0; i < product->arg_count; i++)
        r->args[i] = list_arg(list, i, compute);
}

/* The packed copy's rows are declared with their padding, so that they can be written in whole vectors. */
static void list_repack(Lister *list, Recipe *r, Matrix matrix)
{
    Tensor from = users_matrix(list, matrix), to = repacked_matrix(list, matrix);
    from.facts.align = product_copy_bytes(list->product, matrix);
    to.columns = list_size(list, "pitch", list->map.repacked_pitch, 16 / type_bytes(to.type));
    if (from.type == TG_TF32) /* TMA rounds it later, as it does an operand that is read in place */
        from.type = to.type = TG_F32;
    from.has_planes = to.has_planes = from.has_planes && !list->product->repeated[matrix];
    r->matrices[matrix] = list_tensor(list, &from);
    r->matrices[MATRIX_D] = list_tensor(list, &to);
}

static void list_parameters(Lister *list, Recipe *r, Step step)
{
    list->product = &list->request->product;
    list->map = map_workspace(list->product, list->strategy, list->problem->m);
    list_sizes(list);
    if (step == STEP_REPACK_A || step == STEP_REPACK_B) {
        list_repack(list, r, step == STEP_REPACK_A ? MATRIX_A : MATRIX_B);
        return;
    }
    for (Matrix matrix = MATRIX_A; step == STEP_PRODUCT && matrix <= MATRIX_B; matrix++)
        list_matrix(list, matrix, step);
    if (has_partials(list->strategy))
        r->partials = list_partials(list);
    if (step == STEP_FINISH || !has_partials(list->strategy) || list->strategy->wave)
        list_output(list, r, step);
}

void declare_parameters(Recipe *r, const Strategy *strategy, Step step)
{
    static const tg_problem unbound;
    Lister list = {.recipe = r, .request = r->request, .strategy = strategy, .problem = &unbound};
    list_parameters(&list, r, step);
    r->m = list.m;
    r->n = list.n;
    r->k = list.k;
    r->width = list.width;
    r->batch = list.batch;
}

void strategy_bind(const Request *request, const Strategy *strategy, int index, const tg_problem *problem,
                   void *workspace, Bindings *bindings)
{
    Recipe unused;
    Lister list = {.request = request,
                   .strategy = strategy,
                   .problem = problem,
                   .workspace = workspace,
                   .bindings = bindings};
    list_parameters(&list, &unused, strategy->steps[index]);
}
