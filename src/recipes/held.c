/* A block that goes on to another tile need not wait for TMA to empty its staging buffers. The tile's last
 * slices stay in registers, and leave one by one during the next tile's first steps. */
#include "recipes/recipe.h"

/* Stores that are spread out leave L2 free for the loads. */
enum { MOST_STEPS_BETWEEN_SLICES = 6 };

static Slice held_slice(Recipe *r, Value total, const Work *work, int index)
{
    int first = schedule_slices(r->schedule) - r->held_slices;
    return cut_slice(r, total, work, ir_int(r->b, 0), first + index);
}

static Value variable(Builder *b, const char *name, Value first)
{
    return ir_name(b, IR(b, OP_VAR, first), name);
}

Held begin_holding(Recipe *r, Value layout)
{
    Builder *b = r->b;
    b->note = "Finished slices wait here, and leave while the next tile is multiplied.";
    Value zero = ir_int(b, 0), zeros = zero_sums(r, layout);
    Held held = {.end = variable(b, "held_until", zero)};
    held.matrix = r->batch ? variable(b, "held_matrix", zero) : zero;
    held.down = variable(b, "held_down", zero);
    held.across = variable(b, "held_across", zero);
    for (int i = 0; i < r->held_slices; i++) {
        Value sums = held_slice(r, zeros, &(Work){.row = zero, .column = zero}, i).sums[0];
        held.values[i] = variable(b, "held", ir_cast(b, sums, r->product->out_dtype));
    }
    Value share = ir_with_int(b, OP_DIV, count_steps(r), r->held_slices);
    held.gap = ir_name(b, ir_with_int(b, OP_MIN, share, MOST_STEPS_BETWEEN_SLICES), "gap");
    return held;
}

static void release_slice(Recipe *r, const Held *held, const Work *tile, int index)
{
    Slice slice = held_slice(r, 0, tile, index);
    write_staged_slice(r, &slice, held->values[index]);
}

void write_and_hold_tile(Recipe *r, Value total, const Work *work, const Held *held, Value is_last)
{
    Builder *b = r->b;
    write_slices(r, total, work, ir_int(b, 0), held->values);
    if (r->batch)
        IR(b, OP_ASSIGN, held->matrix, work->matrix);
    IR(b, OP_ASSIGN, held->down, ir_with_int(b, OP_DIV, work->row, r->config->tile_m));
    IR(b, OP_ASSIGN, held->across, ir_with_int(b, OP_DIV, work->column, r->schedule->width));
    IR(b, OP_ASSIGN, held->end, ir_mul_int(b, held->gap, r->held_slices));
    b->note = "With no next tile, or too few steps in it, they leave now.";
    IR(b, OP_IF, IR(b, OP_OR, is_last, ir_with_int(b, OP_EQ, held->gap, 0)));
    for (int i = 0; i < r->held_slices; i++)
        release_slice(r, held, work, i);
    IR0(b, OP_END);
}

void write_due_slice(Recipe *r, const Held *held, Value step)
{
    Builder *b = r->b;
    IR(b, OP_IF, IR(b, OP_LT, step, held->end));
    Work tile = {.matrix = held->matrix, .row = ir_mul_int(b, held->down, r->config->tile_m)};
    tile.column = ir_mul_int(b, held->across, r->schedule->width);
    for (int i = 0; i < r->held_slices; i++) {
        Value steps_done = ir_add_int(b, step, 1);
        IR(b, OP_IF, IR(b, OP_EQ, steps_done, ir_mul_int(b, held->gap, i + 1)));
        release_slice(r, held, &tile, i);
        IR0(b, OP_END);
    }
    IR0(b, OP_END);
}
