/* Which tile a block works on, and how its operands reach shared memory. */
#include "recipes/recipe.h"

Value oriented(Recipe *r, Value tile, bool transposed)
{
    return transposed ? IR(r->b, OP_TRANSPOSE, tile) : tile;
}

Value slice_at(Recipe *r, Value tile, int row, int column, int rows, int columns)
{
    Value top = ir_int(r->b, row), left = ir_int(r->b, column);
    return ir_slice(r->b, tile, top, left, rows, columns);
}

Value matrix_tile(Recipe *r, Value tensor, bool transposed, Value matrix, Value row, Value column, int rows,
                  int columns)
{
    Builder *b = r->b;
    const Value starts[] = {row, column}, sides[] = {ir_int(b, rows), ir_int(b, columns)};
    Value operands[6] = {tensor, matrix};
    int count = ir_node(b->module, tensor)->operand_count - 1;
    for (int i = 0; i < 2; i++) {
        operands[count + i] = starts[i ^ transposed];
        operands[count + 2 + i] = sides[i ^ transposed];
    }
    return oriented(r, ir_op(b, OP_SLICE, count + 4, operands), transposed);
}

Value rows_layout(Recipe *r, int rows, int columns, bool transposed, int run)
{
    Builder *b = r->b;
    int length = transposed ? rows : columns;
    Value lines = ir_int(b, transposed ? columns : rows), line = ir_int(b, length);
    return oriented(r, IR(b, OP_ROW_LAYOUT, lines, line, ir_int(b, power_of_two_factor(length, run))),
                    transposed);
}

/* Copies lie one below the other, as stored. */
Value declare_shared(Recipe *r, const char *name, const SharedTile *tile, int copies, Value pipe, Value over)
{
    SharedFacts facts = tile->facts;
    facts.pipe = pipe;
    facts.over = over;
    return ir_shared(r->b, name, tile->type, copies * (tile->transposed ? tile->columns : tile->rows),
                     tile->transposed ? tile->rows : tile->columns, facts);
}

/* ---- The order of tiles ---- */

void count_work(Recipe *r, int parts)
{
    Builder *b = r->b;
    int rows = r->config->tile_m, columns = r->schedule->width;
    r->tiles_down = ir_name(b, ir_ceil_div(b, r->m, ir_int(b, rows * r->config->cluster_m)), "tiles_down");
    r->tiles_across =
        ir_name(b, ir_ceil_div(b, r->width, ir_int(b, columns * r->config->cluster_n)), "tiles_across");
    Value count = IR(b, OP_MUL, r->tiles_down, r->tiles_across);
    r->work_count =
        ir_name(b, ir_mul_int(b, r->batch ? IR(b, OP_MUL, count, r->batch) : count, parts), "work_count");
}

Value take_digit(Builder *b, Value *index, Value base)
{
    Value digit = IR(b, OP_REM, *index, base);
    *index = IR(b, OP_DIV, *index, base);
    return digit;
}

Value count_steps(Recipe *r)
{
    return ir_name(r->b, ir_ceil_div(r->b, r->k, ir_int(r->b, r->config->tile_k)), "steps");
}

static void find_steps(Recipe *r, Work *work)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    Value steps = count_steps(r);
    work->first_step = ir_int(b, 0);
    work->end_step = steps;
    if (c->split_k == 1)
        return;
    Value share = ir_name(b, ir_ceil_div(b, steps, ir_int(b, c->split_k)), "steps_in_part");
    work->first_step = ir_name(b, IR(b, OP_MIN, IR(b, OP_MUL, work->part, share), steps), "first_step");
    work->end_step = ir_name(b, IR(b, OP_MIN, IR(b, OP_ADD, work->first_step, share), steps), "end_step");
}

/* Tiles go down a band of tile_group rows before they go across, so that blocks that run together find each
 * other's operands in L2. Each division delays a kernel's first load. Leaves the tile's column in `index`. */
static Value take_tile_row(Recipe *r, Value *index)
{
    Builder *b = r->b;
    int group = r->config->tile_group;
    if (r->one_band)
        return take_digit(b, index, r->tiles_down);
    Value band =
        group == 1 ? ir_int(b, 1) : ir_name(b, IR(b, OP_MIN, r->tiles_down, ir_int(b, group)), "band");
    Value bands_above = *index;
    *index = ir_name(b, take_digit(b, &bands_above, IR(b, OP_MUL, band, r->tiles_across)), "in_band");
    Value top = ir_name(b, IR(b, OP_MUL, bands_above, band), "band_top");
    if (group == 1)
        return top;
    Value height = ir_name(b, IR(b, OP_MIN, IR(b, OP_SUB, r->tiles_down, top), band), "band_height");
    return IR(b, OP_ADD, top, take_digit(b, index, height));
}

Work place_tile(Recipe *r, Value index, int parts, const Value in_cluster[2])
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    Work work = {.matrix = ir_int(b, 0), .part = ir_int(b, 0)};
    if (r->batch || parts > 1) {
        Value rest = index;
        index = ir_name(b, take_digit(b, &rest, IR(b, OP_MUL, r->tiles_down, r->tiles_across)), "tile");
        if (parts > 1)
            work.part = ir_name(b, r->batch ? take_digit(b, &rest, ir_int(b, parts)) : rest, "part");
        if (r->batch)
            work.matrix = ir_name(b, rest, "matrix");
    }
    Value across = index, down = take_tile_row(r, &across);
    down = IR(b, OP_ADD, ir_mul_int(b, down, c->cluster_m), in_cluster[AXIS_ROW]);
    across = IR(b, OP_ADD, ir_mul_int(b, across, c->cluster_n), in_cluster[AXIS_COLUMN]);
    work.row = ir_name(b, ir_mul_int(b, down, c->tile_m), "row");
    work.column = ir_name(b, ir_mul_int(b, across, r->schedule->width), "column");
    return work;
}

Work find_work(Recipe *r, Value index, int parts)
{
    Builder *b = r->b;
    bool splits = r->schedule->reduction == REDUCE_IN_CLUSTER;
    Value row = IR0(b, OP_CLUSTER_ROW), column = IR0(b, OP_CLUSTER_COLUMN);
    Work work = place_tile(r, index, parts, (Value[]){splits ? ir_int(b, 0) : row, column});
    if (splits)
        work.part = ir_name(b, row, "part");
    find_steps(r, &work);
    return work;
}

/* ---- Operands ---- */

void declare_pipe(Recipe *r, bool tma)
{
    bool multicasts = r->config->cluster_m * r->config->cluster_n > 1;
    r->pipe =
        ir_pipe(r->b, "ring", (PipeFacts){.depth = r->config->stages, .tma = tma, .drained = multicasts});
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++)
        r->operands[matrix] =
            declare_shared(r, matrix == MATRIX_A ? "a" : "b", &r->schedule->operands[matrix], 1, r->pipe, 0);
}

/* A part of a stage's tile, cut as it is stored and then turned as the product sees it. */
static Value stage_part(Recipe *r, Value stage, Matrix matrix, int row, int column, int rows, int columns)
{
    Value tile = IR(r->b, OP_FIELD, stage, r->operands[matrix]);
    if (r->schedule->operands[matrix].transposed)
        return IR(r->b, OP_TRANSPOSE, slice_at(r, tile, column, row, columns, rows));
    return slice_at(r, tile, row, column, rows, columns);
}

Value stage_operand(Recipe *r, Value stage, Matrix matrix, int first_k, int depth)
{
    return matrix == MATRIX_A ? stage_part(r, stage, matrix, 0, first_k, r->config->tile_m, depth)
                              : stage_part(r, stage, matrix, first_k, 0, depth, r->config->tile_n);
}

/* `whole` is the tile's top, left, rows and columns in the stage, and `row` and `column` its place in the
 * matrix. */
static void fetch_part(Recipe *r, const Fetch *fetch, Matrix matrix, const int whole[4], Value row,
                       Value column)
{
    Builder *b = r->b;
    bool turned = r->transposed[matrix];
    int start[2] = {0}, sides[] = {whole[2], whole[3]};
    sides[turned] /= fetch->parts;
    start[turned] = fetch->part * sides[turned];
    Value from =
        matrix_tile(r, r->matrices[matrix], turned, fetch->work->matrix, row, column, whole[2], whole[3]);
    if (fetch->parts > 1)
        from = slice_at(r, from, start[0], start[1], sides[0], sides[1]);
    Value to =
        stage_part(r, fetch->stage, matrix, whole[0] + start[0], whole[1] + start[1], sides[0], sides[1]);
    to = oriented(r, to, turned);
    IR(b, fetch->copy, to, oriented(r, from, turned));
}

/* The halves of a gated B lie side by side in a stage, so that one product gives both sums. */
void fetch_operands(Recipe *r, const Fetch *fetch)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    const Work *work = fetch->work;
    int width = r->schedule->width;
    Value first_k = ir_name(b, ir_mul_int(b, fetch->step, c->tile_k), "first_k");
    fetch_part(r, fetch, MATRIX_A, (int[]){0, 0, c->tile_m, c->tile_k}, work->row, first_k);
    for (int half = 0; half <= r->product->gated; half++) {
        Value column = half ? IR(b, OP_ADD, work->column, r->width) : work->column;
        fetch_part(r, fetch, MATRIX_B, (int[]){0, half * width, c->tile_k, width}, first_k, column);
    }
}
