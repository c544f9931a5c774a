/* The small kernels that may run before and after a product. */
#include "recipes/recipe.h"

enum {
    PASS_WARPS = 4,
    FINISH_LOAD_BYTES = 128, /* for one element, in flight together */
    REPACK_LINES = 64,
    REPACK_LINE_BYTES = 128
};

/* Sets up a grid with one block for each tile of a matrix, and finds this block's. */
static Work tile_for_block(Recipe *r, Value height, int rows, Value width, int columns, Value batch)
{
    Builder *b = r->b;
    b->module->warps = PASS_WARPS;
    Value down = ir_name(b, ir_ceil_div(b, height, ir_int(b, rows)), "tiles_down");
    Value across = ir_name(b, ir_ceil_div(b, width, ir_int(b, columns)), "tiles_across");
    Value count = IR(b, OP_MUL, down, across), index = IR0(b, OP_PROGRAM_INDEX);
    b->module->grid = batch ? IR(b, OP_MUL, count, batch) : count;
    Work work = {.column = ir_name(b, ir_mul_int(b, take_digit(b, &index, across), columns), "column")};
    work.row = ir_name(b, ir_mul_int(b, batch ? take_digit(b, &index, down) : index, rows), "row");
    work.matrix = batch ? ir_name(b, index, "matrix") : ir_int(b, 0);
    return work;
}

static void add_group(Recipe *r, const Value sums[2], const Work *work, Value layout, Value first, int count)
{
    Builder *b = r->b;
    Type type = ir_type(b, sums[0]);
    for (int i = 0; i < count; i++)
        for (int half = 0; half <= r->product->gated; half++) {
            Value view = partial_tile(r, ir_add_int(b, first, i), half, work->matrix, work->row, work->column,
                                      type.shape[0], type.shape[1]);
            IR(b, OP_ASSIGN, sums[half], IR(b, OP_ADD, sums[half], IR(b, OP_LOAD, view, layout)));
        }
}

/* In large groups, since each round of the loop waits for L2 once. */
static void add_parts(Recipe *r, const Value sums[2], const Work *work, Value layout)
{
    Builder *b = r->b;
    int group = FINISH_LOAD_BYTES / type_bytes(ir_type(b, sums[0]).element) >> r->product->gated;
    int parts = r->config->split_k, looped = 0;
    if (parts > group) {
        group /= 2; /* the parts left over are unrolled too */
        looped = parts / group * group;
        const Value range[] = {ir_int(b, 0), ir_int(b, looped), ir_int(b, group)};
        add_group(r, sums, work, layout, ir_name(b, ir_op(b, OP_FOR, 3, range), "part"), group);
        IR0(b, OP_END);
    }
    add_group(r, sums, work, layout, ir_int(b, looped), parts - looped);
}

void build_finish(Recipe *r)
{
    Builder *b = r->b;
    bool transposed = r->transposed[MATRIX_D] && !r->partials;
    int rows = transposed ? FINISH_LENGTH : FINISH_LINES, columns = transposed ? FINISH_LINES : FINISH_LENGTH;
    Work work = tile_for_block(r, r->m, rows, r->width, columns, r->batch);
    Value layout = rows_layout(r, rows, columns, transposed, min_int(schedule_output_run(r->product), 4));
    Value zeros = zero_sums(r, layout);
    Value sums[2] = {zeros, zeros};
    if (r->partials) {
        for (int half = 0; half <= r->product->gated; half++)
            sums[half] = ir_name(b, IR(b, OP_VAR, zeros), "sums");
        b->note = "The parts are always added in the same order, so that results repeat.";
        add_parts(r, sums, &work, layout);
    }
    finish_and_store(r, sums, work.matrix, work.row, work.column);
}

/* Shared memory lets both sides go in their own best order: the source in whatever pieces its alignment
 * allows, and the copy in whole vectors. */
void build_repack(Recipe *r, Matrix matrix)
{
    Builder *b = r->b;
    Value from = r->matrices[matrix], to = r->matrices[MATRIX_D];
    Node packed = *ir_node(b->module, to);
    int size = type_bytes(packed.type.element), depth = REPACK_LINE_BYTES / size, rank = packed.operand_count;
    Work work = tile_for_block(r, packed.operands[rank - 2], REPACK_LINES, packed.operands[rank - 1], depth,
                               rank == 3 ? r->batch : 0);
    Value tile = ir_shared(b, "tile", packed.type.element, REPACK_LINES, depth, (SharedFacts){0});
    bool turns = !product_is_k_major(r->product, matrix);
    IR(b, OP_COPY, tile,
       matrix_tile(r, from, turns, work.matrix, work.row, work.column, REPACK_LINES, depth));
    IR0(b, OP_SYNC);
    Value values = IR(b, OP_LOAD, tile, rows_layout(r, REPACK_LINES, depth, false, 16 / size));
    IR(b, OP_STORE, matrix_tile(r, to, false, work.matrix, work.row, work.column, REPACK_LINES, depth),
       values);
}
