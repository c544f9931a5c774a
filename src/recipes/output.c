/* From sums to D: the epilogue, and the ways out of a block. */
#include "recipes/recipe.h"

enum { STORES_IN_ROUND = 8 };

static Value load_like(Recipe *r, Value view, Value like, const char *name)
{
    return ir_cast(r->b, ir_name(r->b, IR(r->b, OP_LOAD, view, like), name), epilogue_type(r->request));
}

static Value scale_and_add_c(Recipe *r, Value sum, Value matrix, Value row, Value column)
{
    Builder *b = r->b;
    Type tile = ir_type(b, sum);
    tg_type type = epilogue_type(r->request);
    Value value = ir_cast(b, sum, type);
    if (r->alpha)
        value = IR(b, OP_MUL, value, r->alpha);
    if (!r->beta || (r->product->narrowing && !r->product->empty_sum))
        return value;
    Value view = matrix_tile(r, r->matrices[MATRIX_C], r->transposed[MATRIX_C], matrix, row, column,
                             tile.shape[0], tile.shape[1]);
    Value c = load_like(r, view, sum, "c");
    if (r->product->empty_sum)
        return IR(b, OP_MUL, c, r->beta);
    return type == TG_I32 ? IR(b, OP_ADD, IR(b, OP_MUL, c, r->beta), value)
                          : IR(b, OP_FMA, c, r->beta, value);
}

static Value load_arg(Recipe *r, int index, Value like, Value matrix, Value row, Value column)
{
    const ArgFacts *facts = &r->product->args[index];
    if (facts->type == TG_TYPE_DEFAULT)
        return r->args[index];
    Type type = ir_type(r->b, like);
    Value zero = ir_int(r->b, 0);
    Value view = matrix_tile(r, r->args[index], false, matrix, facts->by_row ? row : zero,
                             facts->by_column ? column : zero, facts->by_row ? type.shape[0] : 1,
                             facts->by_column ? type.shape[1] : 1);
    return load_like(r, view, like, arena_format(r->b->arena, "%s_part", r->request->arg_names[index]));
}

static Value finish_values(Recipe *r, const Value *sums, Value matrix, Value row, Value column)
{
    Builder *b = r->b;
    Value values[2 + PRODUCT_MAX_ARGS] = {0};
    int halves = 1 + r->product->gated;
    for (int half = 0; half < halves; half++)
        if (!r->epilogue || epilogue_uses(r->epilogue, half))
            values[half] =
                scale_and_add_c(r, sums[half], matrix, row, half ? IR(b, OP_ADD, column, r->width) : column);
    Value result = values[0];
    if (r->epilogue) {
        for (int i = 0; i < r->product->arg_count; i++)
            if (epilogue_uses(r->epilogue, halves + i))
                values[halves + i] = load_arg(r, i, sums[0], matrix, row, column);
        result =
            IR(b, OP_BROADCAST, epilogue_build(b, r->epilogue, values, epilogue_type(r->request)), sums[0]);
    }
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
    Value values = finish_values(r, sums, matrix, row, column);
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
static void write_slice(Recipe *r, Value *sums, const Work *work, Value team, int index, Value row,
                        Value column)
{
    Builder *b = r->b;
    Exit exit = r->schedule->exit;
    bool is_partial = r->schedule->reduction == REDUCE_IN_WORKSPACE;
    Type type = ir_type(b, sums[0]);
    for (int half = 0; half <= r->product->gated; half++) {
        if (exit == EXIT_AS_SUMS)
            sums[half] = sums_in_rows(r, sums[half], team);
        if (is_partial)
            IR(b, OP_STORE,
               partial_tile(r, work->part, half, work->matrix, row, column, type.shape[0], type.shape[1]),
               sums[half]);
    }
    if (is_partial)
        return;
    if (exit == EXIT_DIRECT || exit == EXIT_AS_SUMS) {
        finish_and_store(r, sums, work->matrix, row, column);
        return;
    }
    Value values = finish_values(r, sums, work->matrix, row, column);
    Value buffer = staging_buffer(r, team, index, type.shape[0], type.shape[1]);
    IR(b, OP_STORE, buffer, values);
    if (exit == EXIT_TMA)
        IR(b, OP_COPY_WAIT, ir_int(b, 0));
    IR0(b, OP_SYNC);
    if (exit == EXIT_TMA)
        IR(b, OP_COPY, output_tile(r, values, work->matrix, row, column), buffer);
    else
        copy_out_by_threads(r, buffer, work->matrix, row, column);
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
    int tile_m = r->config->tile_m, index = 0;
    int64_t count = ceil_div(tile_m, s->slice[0]) * ceil_div(s->width, s->slice[1]);
    b->note = "Finish the tile a slice at a time.";
    /* The first buffer was last used by the stages, or by the last slice of the tile before. */
    if ((s->exit == EXIT_STAGED || s->exit == EXIT_TMA) &&
        (count % 2 || r->config->recipe != TG_RECIPE_WGMMA)) {
        if (s->exit == EXIT_TMA)
            IR(b, OP_COPY_WAIT, ir_int(b, 0));
        IR0(b, OP_SYNC);
    }
    for (int top = 0; top < tile_m; top += s->slice[0])
        for (int left = 0; left < s->width; left += s->slice[1]) {
            int rows = min_int(s->slice[0], tile_m - top), columns = min_int(s->slice[1], s->width - left);
            Value sums[2] = {0};
            for (int half = 0; half <= r->product->gated; half++) {
                int at = half * s->width + left;
                sums[half] = s->swapped ? IR(b, OP_TRANSPOSE, slice_at(r, total, at, top, columns, rows))
                                        : slice_at(r, total, top, at, rows, columns);
            }
            Value row = ir_add_int(b, work->row, top);
            write_slice(r, sums, work, team, index++, row, ir_add_int(b, work->column, left));
        }
}
