/* From sums to D: the epilogue, and the ways out of a block. */
#include "recipes/recipe.h"

enum { STORES_IN_ROUND = 8 };

/* A part of a tile of D: its sums (two tiles if gated), its place, and the inputs that its epilogue reads. */
typedef struct Slice {
    Value sums[2];
    Value matrix, row, column;
    bool has_inputs;
    Value c[2], args[PRODUCT_MAX_ARGS];
} Slice;

static bool uses(const Recipe *r, int name)
{
    return r->epilogue ? epilogue_uses(r->epilogue, name) : name == 0;
}

static Value load_arg(Recipe *r, const Slice *slice, int index)
{
    Builder *b = r->b;
    const ArgFacts *facts = &r->product->args[index];
    if (facts->type == TG_TYPE_DEFAULT)
        return r->args[index];
    Type type = ir_type(b, slice->sums[0]);
    Value zero = ir_int(b, 0);
    Value view = matrix_tile(r, r->args[index], false, slice->matrix, facts->by_row ? slice->row : zero,
                             facts->by_column ? slice->column : zero, facts->by_row ? type.shape[0] : 1,
                             facts->by_column ? type.shape[1] : 1);
    return ir_name(b, IR(b, OP_LOAD, view, slice->sums[0]),
                   arena_format(b->arena, "%s_part", r->request->arg_names[index]));
}

static void load_inputs(Recipe *r, Slice *slice)
{
    Builder *b = r->b;
    const Product *product = r->product;
    Type type = ir_type(b, slice->sums[0]);
    bool adds_c = r->beta && (!product->narrowing || product->empty_sum); /* a narrow sum started as C */
    for (int half = 0; adds_c && half <= product->gated; half++) {
        if (!uses(r, half))
            continue;
        Value column = half ? IR(b, OP_ADD, slice->column, r->width) : slice->column;
        Value view = matrix_tile(r, r->matrices[MATRIX_C], r->transposed[MATRIX_C], slice->matrix, slice->row,
                                 column, type.shape[0], type.shape[1]);
        slice->c[half] = ir_name(b, IR(b, OP_LOAD, view, slice->sums[0]), "c");
    }
    for (int i = 0; i < product->arg_count; i++)
        if (uses(r, 1 + product->gated + i))
            slice->args[i] = load_arg(r, slice, i);
    slice->has_inputs = true;
}

static Value scale_and_add(Recipe *r, Value sum, Value c)
{
    Builder *b = r->b;
    tg_type type = epilogue_type(r->request);
    Value value = ir_cast(b, sum, type);
    if (r->alpha)
        value = IR(b, OP_MUL, value, r->alpha);
    if (!c)
        return value;
    c = ir_cast(b, c, type);
    if (r->product->empty_sum)
        return IR(b, OP_MUL, c, r->beta);
    return type == TG_I32 ? IR(b, OP_ADD, IR(b, OP_MUL, c, r->beta), value)
                          : IR(b, OP_FMA, c, r->beta, value);
}

static Value finish_values(Recipe *r, Slice *slice)
{
    Builder *b = r->b;
    tg_type type = epilogue_type(r->request);
    Value values[2 + PRODUCT_MAX_ARGS] = {0};
    int halves = 1 + r->product->gated;
    if (!slice->has_inputs)
        load_inputs(r, slice);
    for (int half = 0; half < halves; half++)
        values[half] = scale_and_add(r, slice->sums[half], slice->c[half]);
    for (int i = 0; i < r->product->arg_count; i++)
        if (slice->args[i])
            values[halves + i] = ir_cast(b, slice->args[i], type);
    Value result = r->epilogue
                       ? IR(b, OP_BROADCAST, epilogue_build(b, r->epilogue, values, type), slice->sums[0])
                       : values[0];
    return ir_name(b, ir_cast(b, result, r->product->out_dtype), "result");
}

static Value output_tile(Recipe *r, Value like, Value matrix, Value row, Value column)
{
    Type type = ir_type(r->b, like);
    return matrix_tile(r, r->matrices[MATRIX_D], r->transposed[MATRIX_D], matrix, row, column, type.shape[0],
                       type.shape[1]);
}

static void store_output(Recipe *r, Value values, Value matrix, Value row, Value column)
{
    IR(r->b, OP_STORE, output_tile(r, values, matrix, row, column), values);
}

void finish_and_store(Recipe *r, const Value *sums, Value matrix, Value row, Value column)
{
    Type type = ir_type(r->b, sums[0]);
    int held = layout_registers(type.layout, AXIS_ROW) * layout_registers(type.layout, AXIS_COLUMN);
    Value values = finish_values(
        r, &(Slice){.sums = {sums[0], sums[1]}, .matrix = matrix, .row = row, .column = column});
    /* Threads with no elements of their own mirror others, and read inputs that D may be about to replace. */
    if (held * ir_team_threads(r->b) > type.shape[0] * type.shape[1] && (r->beta || r->product->arg_count))
        IR0(r->b, OP_SYNC);
    store_output(r, values, matrix, row, column);
}

Value partial_tile(Recipe *r, Value part, int half, Value matrix, Value row, Value column, int rows,
                   int columns)
{
    Builder *b = r->b;
    Value plane = IR(b, OP_ADD, ir_mul_int(b, matrix, r->config->split_k), part);
    plane = ir_add_int(b, ir_mul_int(b, plane, 1 + r->product->gated), half);
    return matrix_tile(r, r->partials, false, plane, row, column, rows, columns);
}

/* ---- Through shared memory ---- */

static Value staging_buffer(Recipe *r, Value team, int index, int rows, int columns)
{
    Builder *b = r->b;
    const SharedTile *staging = &r->schedule->staging;
    int height = staging->transposed ? staging->columns : staging->rows,
        buffers = r->schedule->staging_buffers;
    Value top = ir_add_int(b, ir_mul_int(b, team, buffers * height), index % buffers * height);
    Value buffer = ir_slice(b, r->staging, top, ir_int(b, 0), staging->transposed ? columns : rows,
                            staging->transposed ? rows : columns);
    return oriented(r, buffer, staging->transposed);
}

static Value output_layout(Recipe *r, int rows, int columns)
{
    return rows_layout(r, rows, columns, r->schedule->staging.transposed, schedule_output_run(r->product));
}

static Value sums_in_rows(Recipe *r, Value sums, Value team)
{
    Builder *b = r->b;
    Type type = ir_type(b, sums);
    IR0(b, OP_SYNC);
    Value buffer = staging_buffer(r, team, 0, type.shape[0], type.shape[1]);
    IR(b, OP_STORE, buffer, sums);
    IR0(b, OP_SYNC);
    return ir_name(b, IR(b, OP_LOAD, buffer, output_layout(r, type.shape[0], type.shape[1])), "sums");
}

/* Short runs make many stores. Unrolled, their addresses would take more registers than are left. */
static void copy_out_by_threads(Recipe *r, Value buffer, Value matrix, Value row, Value column)
{
    Builder *b = r->b;
    Type type = ir_type(b, buffer);
    int *shape = type.shape, axis = r->schedule->staging.transposed, lines = shape[axis];
    int in_round = STORES_IN_ROUND * ir_team_threads(b) * schedule_output_run(r->product);
    while (shape[axis] % 16 == 0 && shape[0] * shape[1] > in_round)
        shape[axis] /= 2;
    Value start[2] = {ir_int(b, 0), ir_int(b, 0)};
    if (shape[axis] < lines) {
        const Value range[] = {ir_int(b, 0), ir_int(b, lines), ir_int(b, shape[axis])};
        start[axis] = ir_name(b, ir_op(b, OP_FOR, 3, range), "line");
    }
    Value part = ir_slice(b, buffer, start[0], start[1], shape[0], shape[1]);
    Value values = IR(b, OP_LOAD, part, output_layout(r, shape[0], shape[1]));
    row = IR(b, OP_ADD, row, start[0]);
    store_output(r, values, matrix, row, IR(b, OP_ADD, column, start[1]));
    if (shape[axis] < lines)
        IR0(b, OP_END);
}

/* With two buffers, one barrier both publishes this slice and frees the buffer of the next. */
static void write_slice(Recipe *r, Slice *slice, Value part, Value team, int index)
{
    Builder *b = r->b;
    Exit exit = r->schedule->exit;
    Type type = ir_type(b, slice->sums[0]);
    Value matrix = slice->matrix, row = slice->row, column = slice->column;
    for (int half = 0; exit == EXIT_AS_SUMS && half <= r->product->gated; half++)
        slice->sums[half] = sums_in_rows(r, slice->sums[half], team);
    if (r->schedule->reduction == REDUCE_IN_WORKSPACE) {
        for (int half = 0; half <= r->product->gated; half++)
            IR(b, OP_STORE, partial_tile(r, part, half, matrix, row, column, type.shape[0], type.shape[1]),
               slice->sums[half]);
    } else if (exit == EXIT_AS_SUMS) {
        finish_and_store(r, slice->sums, matrix, row, column);
    } else if (exit == EXIT_DIRECT) {
        store_output(r, finish_values(r, slice), matrix, row, column);
    } else {
        Value values = finish_values(r, slice),
              buffer = staging_buffer(r, team, index, type.shape[0], type.shape[1]);
        IR(b, OP_STORE, buffer, values);
        if (exit == EXIT_TMA)
            IR(b, OP_COPY_WAIT, ir_int(b, 0));
        IR0(b, OP_SYNC);
        if (exit == EXIT_TMA)
            IR(b, OP_COPY, output_tile(r, values, matrix, row, column), buffer);
        else
            copy_out_by_threads(r, buffer, matrix, row, column);
    }
}

static Slice cut_slice(Recipe *r, Value total, const Work *work, int index)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    int across = (int)ceil_div(s->width, s->slice[1]), top = index / across * s->slice[0],
        left = index % across * s->slice[1];
    int rows = min_int(s->slice[0], r->config->tile_m - top), columns = min_int(s->slice[1], s->width - left);
    Slice slice = {.matrix = work->matrix, .row = ir_add_int(b, work->row, top)};
    slice.column = ir_add_int(b, work->column, left);
    for (int half = 0; half <= r->product->gated; half++) {
        int at = half * s->width + left;
        slice.sums[half] = s->swapped ? IR(b, OP_TRANSPOSE, slice_at(r, total, at, top, columns, rows))
                                      : slice_at(r, total, top, at, rows, columns);
    }
    return slice;
}

/* Always in the order of the ranks, so that results repeat. */
static Value add_over_cluster(Recipe *r, Value view)
{
    Builder *b = r->b;
    Type type = ir_type(b, view);
    Value layout = output_layout(r, type.shape[0], type.shape[1]), sum = 0;
    for (int rank = 0; rank < r->config->split_k; rank++) {
        Value part = IR(b, OP_LOAD, IR(b, OP_PEER, view, ir_int(b, rank)), layout);
        sum = ir_name(b, rank ? IR(b, OP_ADD, sum, part) : part, "sums");
    }
    return sum;
}

static void reduce_in_cluster(Recipe *r, Value total, const Work *work)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    int rows = r->config->tile_m / r->config->split_k;
    b->note = "The partial sums take the place of the stages, and each block adds up a band of them.";
    IR0(b, OP_SYNC);
    Value whole = oriented(r, r->staging, s->staging.transposed);
    IR(b, OP_STORE, whole, total);
    IR0(b, OP_SYNC_CLUSTER);
    Value top = ir_name(b, ir_mul_int(b, work->part, rows), "top"), row = IR(b, OP_ADD, work->row, top);
    /* Widths that are powers of two spread evenly over the threads. */
    for (int left = 0, columns = rows > 16 ? 64 : 256; left < s->width; left += columns) {
        while (left + columns > s->width)
            columns /= 2;
        Value sums[2] = {0}, column = ir_add_int(b, work->column, left);
        for (int half = 0; half <= r->product->gated; half++)
            sums[half] = add_over_cluster(
                r, ir_slice(b, whole, top, ir_int(b, half * s->width + left), rows, columns));
        finish_and_store(r, sums, work->matrix, row, column);
    }
}

void write_tile(Recipe *r, Value total, const Work *work, Value team)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    if (s->reduction == REDUCE_IN_CLUSTER) {
        reduce_in_cluster(r, oriented(r, total, s->swapped), work);
        return;
    }
    int count = (int)(ceil_div(r->config->tile_m, s->slice[0]) * ceil_div(s->width, s->slice[1]));
    b->note = "Finish the tile a slice at a time.";
    /* The first buffer was last used by the stages, or by the last slice of the tile before. */
    if ((s->exit == EXIT_STAGED || s->exit == EXIT_TMA) &&
        (count % 2 || r->config->recipe != TG_RECIPE_WGMMA)) {
        if (s->exit == EXIT_TMA)
            IR(b, OP_COPY_WAIT, ir_int(b, 0));
        IR0(b, OP_SYNC);
    }
    Slice ahead = {0};
    for (int index = 0; index < count; index++) {
        Slice slice = ahead.has_inputs ? ahead : cut_slice(r, total, work, index);
        if (s->reads_ahead && index == 0)
            load_inputs(r, &slice);
        if (s->reads_ahead && index + 1 < count) {
            ahead = cut_slice(r, total, work, index + 1);
            load_inputs(r, &ahead);
        }
        write_slice(r, &slice, work->part, team, index);
    }
}
