/* The ways out of a block: straight from registers, through shared memory, or through a cluster's. */
#include "recipes/recipe.h"

enum { STORES_IN_ROUND = 8 };

Value partial_tile(Recipe *r, Value part, int half, Value matrix, Value row, Value column, int rows,
                   int columns)
{
    Builder *b = r->b;
    Value plane = IR(b, OP_ADD, ir_mul_int(b, matrix, r->config->split_k), part);
    plane = ir_add_int(b, ir_mul_int(b, plane, 1 + r->product->gated), half);
    return matrix_tile(r, r->partials, false, plane, row, column, rows, columns);
}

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

static void store_partial_sums(Recipe *r, const Slice *slice, Value part)
{
    Type type = ir_type(r->b, slice->sums[0]);
    for (int half = 0; half <= r->product->gated; half++) {
        Value view = partial_tile(r, part, half, slice->matrix, slice->row, slice->column, type.shape[0],
                                  type.shape[1]);
        IR(r->b, OP_STORE, view, slice->sums[half]);
    }
}

/* Reads staged sums, or finished values, back along D's rows. Where a thread has more than `stores` to make
 * it loops: unrolled, their addresses and arithmetic would take more registers than are left. */
static void drain_staging(Recipe *r, const Value buffers[2], Slice slice, Value part, int stores)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    Type type = ir_type(b, buffers[0]);
    int *shape = type.shape, axis = s->staging.transposed, lines = shape[axis];
    int in_round = stores * ir_team_threads(b) * schedule_output_run(r->product);
    while (shape[axis] % 16 == 0 && shape[0] * shape[1] > in_round)
        shape[axis] /= 2;
    Value start[2] = {ir_int(b, 0), ir_int(b, 0)};
    if (shape[axis] < lines) {
        const Value range[] = {ir_int(b, 0), ir_int(b, lines), ir_int(b, shape[axis])};
        start[axis] = ir_name(b, ir_op(b, OP_FOR, 3, range), "line");
    }
    for (int i = 0; i < 2 && buffers[i]; i++) {
        Value view = ir_slice(b, buffers[i], start[0], start[1], shape[0], shape[1]);
        slice.sums[i] = IR(b, OP_LOAD, view, output_layout(r, shape[0], shape[1]));
    }
    slice.row = IR(b, OP_ADD, slice.row, start[0]);
    slice.column = IR(b, OP_ADD, slice.column, start[1]);
    if (s->exit == EXIT_STAGED)
        store_output(r, slice.sums[0], slice.matrix, slice.row, slice.column);
    else if (s->reduction == REDUCE_IN_WORKSPACE)
        store_partial_sums(r, &slice, part);
    else
        finish_and_store(r, slice.sums, slice.matrix, slice.row, slice.column);
    if (shape[axis] < lines)
        IR0(b, OP_END);
}

static void write_slice_as_sums(Recipe *r, const Slice *slice, Value part, Value team)
{
    Builder *b = r->b;
    Type type = ir_type(b, slice->sums[0]);
    Value buffers[2] = {0};
    IR0(b, OP_SYNC);
    for (int half = 0; half <= r->product->gated; half++) {
        buffers[half] = staging_buffer(r, team, half, type.shape[0], type.shape[1]);
        IR(b, OP_STORE, buffers[half], slice->sums[half]);
    }
    IR0(b, OP_SYNC);
    drain_staging(r, buffers, *slice, part, r->epilogue ? 1 : STORES_IN_ROUND);
}

/* Then the buffers are waited for once, before the tile's first slice. */
static bool stages_whole_tile(const Recipe *r)
{
    const Schedule *s = r->schedule;
    return s->exit == EXIT_TMA && s->staging_buffers == schedule_slices(s) && !r->held_slices;
}

/* With two buffers or more, one barrier both publishes this slice and frees the buffer of the next. */
void write_staged_slice(Recipe *r, const Slice *slice, Value values)
{
    Builder *b = r->b;
    bool by_tma = r->schedule->exit == EXIT_TMA;
    Value buffer = slice->buffer;
    IR(b, OP_STORE, buffer, values);
    if (by_tma && !stages_whole_tile(r))
        IR(b, OP_COPY_WAIT, ir_int(b, max_int(r->schedule->staging_buffers - 2, 0)));
    IR0(b, OP_SYNC);
    if (by_tma)
        IR(b, OP_COPY, output_tile(r, values, slice->matrix, slice->row, slice->column), buffer);
    else
        drain_staging(r, (Value[]){buffer, 0}, *slice, 0, STORES_IN_ROUND);
}

static void write_slice(Recipe *r, Slice *slice, Value part, Value team)
{
    if (r->schedule->exit == EXIT_AS_SUMS)
        write_slice_as_sums(r, slice, part, team);
    else if (r->schedule->reduction == REDUCE_IN_WORKSPACE)
        store_partial_sums(r, slice, part);
    else if (r->schedule->exit == EXIT_DIRECT)
        store_output(r, finish_values(r, slice), slice->matrix, slice->row, slice->column);
    else
        write_staged_slice(r, slice, finish_values(r, slice));
}

Slice cut_slice(Recipe *r, Value total, const Work *work, Value team, int index)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    int across = (int)ceil_div(s->width, s->slice[1]), top = index / across * s->slice[0],
        left = index % across * s->slice[1];
    int rows = min_int(s->slice[0], r->config->tile_m - top), columns = min_int(s->slice[1], s->width - left);
    Slice slice = {.matrix = work->matrix, .row = ir_add_int(b, work->row, top)};
    slice.column = ir_add_int(b, work->column, left);
    if (s->exit == EXIT_STAGED || s->exit == EXIT_TMA)
        slice.buffer = staging_buffer(r, team, index, rows, columns);
    for (int half = 0; total && half <= r->product->gated; half++) {
        int at = half * s->width + left;
        slice.sums[half] = s->swapped ? IR(b, OP_TRANSPOSE, slice_at(r, total, at, top, columns, rows))
                                      : slice_at(r, total, top, at, rows, columns);
    }
    return slice;
}

void fetch_early_input(Recipe *r, const Work *work, Value team)
{
    Builder *b = r->b;
    if (!r->schedule->early_input)
        return;
    b->note = "The epilogue's input arrives while the tile is multiplied.";
    IR(b, OP_COPY_WAIT, ir_int(b, 0));
    IR0(b, OP_SYNC);
    for (int index = 0; index < schedule_slices(r->schedule); index++) {
        Slice slice = cut_slice(r, 0, work, team, index);
        copy_early_input(r, &slice);
    }
}

/* Always in the order of the ranks, so that results repeat. Of two parts either may come first, which keeps
 * a block's own off the cluster's slow network. A lane reads at most 16 bytes, so a warp leaves no gaps. */
static Value add_over_cluster(Recipe *r, Value view, Value own_rank)
{
    Builder *b = r->b;
    Type type = ir_type(b, view);
    int parts = r->config->split_k, run = min_int(schedule_output_run(r->product), 4);
    Value layout = rows_layout(r, type.shape[0], type.shape[1], r->schedule->staging.transposed, run);
    Value sum = IR(b, OP_LOAD, parts == 2 ? view : IR(b, OP_PEER, view, ir_int(b, 0)), layout);
    for (int i = 1; i < parts; i++) {
        Value rank = parts == 2 ? ir_with_int(b, OP_XOR, own_rank, 1) : ir_int(b, i);
        sum = ir_name(b, IR(b, OP_ADD, sum, IR(b, OP_LOAD, IR(b, OP_PEER, view, rank), layout)), "sums");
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
                r, ir_slice(b, whole, top, ir_int(b, half * s->width + left), rows, columns), work->part);
        finish_and_store(r, sums, work->matrix, row, column);
    }
}

void write_slices(Recipe *r, Value total, const Work *work, Value team, const Value *held)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    int count = schedule_slices(s), first_held = count - r->held_slices;
    b->note = "Finish the tile a slice at a time.";
    if (s->early_input) {
        IR0(b, OP_SYNC);
    } else if ((s->exit == EXIT_STAGED || s->exit == EXIT_TMA) &&
               (stages_whole_tile(r) || count % max_int(s->staging_buffers, 2) ||
                r->config->recipe != TG_RECIPE_WGMMA)) {
        /* The first buffer was last used by the stages, or by the last slice of the tile before. */
        if (s->exit == EXIT_TMA)
            IR(b, OP_COPY_WAIT, ir_int(b, 0));
        IR0(b, OP_SYNC);
    }
    Slice ahead = {0};
    for (int index = 0; index < count; index++) {
        Slice slice = ahead.has_inputs ? ahead : cut_slice(r, total, work, team, index);
        if (s->reads_ahead && index == 0)
            load_inputs(r, &slice);
        if (s->reads_ahead && index + 1 < count) {
            ahead = cut_slice(r, total, work, team, index + 1);
            load_inputs(r, &ahead);
        }
        if (held && index >= first_held)
            IR(b, OP_ASSIGN, held[index - first_held], finish_values(r, &slice));
        else
            write_slice(r, &slice, work->part, team);
    }
}

void write_tile(Recipe *r, Value total, const Work *work, Value team)
{
    if (r->schedule->reduction == REDUCE_IN_CLUSTER)
        reduce_in_cluster(r, oriented(r, total, r->schedule->swapped), work);
    else
        write_slices(r, total, work, team, NULL);
}
