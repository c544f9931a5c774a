/* The simt, wmma and mma recipes. A block takes one tile. All its warps copy the steps ahead into a ring of
 * stages, by cp.async where the target has it, and multiply fragments that they load frag_depth - 1 ahead. */
#include "recipes/recipe.h"

enum { MOST_FRAGMENTS = 16 };

/* Fragments of A and B that are loaded but not yet multiplied, oldest first. */
typedef struct Queue {
    Value items[MOST_FRAGMENTS][2];
    int count;
} Queue;

/* In parts, the last step is fetched again and again, since branches would each work out their own addresses.
 */
static void fetch_next_part(Recipe *r, Fetch *fetch)
{
    Builder *b = r->b;
    if (fetch->part == 0)
        fetch->stage = ir_name(b, IR(b, OP_ACQUIRE, r->pipe), "next");
    if (fetch->parts == 1)
        IR(b, OP_IF, IR(b, OP_LT, fetch->step, fetch->work->end_step));
    else if (fetch->part == 0)
        fetch->step = IR(b, OP_MIN, fetch->step, ir_add_int(b, fetch->work->end_step, -1));
    fetch_operands(r, fetch);
    if (fetch->parts == 1)
        IR0(b, OP_END);
    if (++fetch->part == fetch->parts)
        IR(b, OP_COMMIT, r->pipe);
}

static void fetch_whole(Recipe *r, const Work *work, Value step)
{
    fetch_next_part(r, &(Fetch){.copy = OP_COPY, .work = work, .step = step, .parts = 1});
}

static void load_fragments(Recipe *r, Queue *queue, Value stage, int first_k, Value accumulator)
{
    Value *pair = queue->items[queue->count++];
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        Value view = stage_operand(r, stage, matrix, first_k, r->schedule->step);
        pair[matrix] = ir_name(r->b, IR(r->b, matrix == MATRIX_A ? OP_LOAD_A : OP_LOAD_B, view, accumulator),
                               matrix == MATRIX_A ? "a_part" : "b_part");
    }
}

static void multiply_oldest(Recipe *r, Queue *queue, Value accumulator)
{
    Value pair[2];
    for (int i = 0; i < 2; i++) {
        pair[i] = queue->items[0][i];
        if (ir_type(r->b, pair[i]).element != r->product->dtype)
            pair[i] = ir_cast(r->b, pair[i], r->product->dtype);
    }
    IR(r->b, OP_MMA, accumulator, pair[0], pair[1]);
    memmove(queue->items[0], queue->items[1], (size_t)--queue->count * sizeof queue->items[0]);
}

/* The last fragments of a step are multiplied in the next one, while its first are on their way. They start
 * as zeros. Chunks must end with their step, and wmma's fragments cannot be kept in variables. */
static Queue carried_fragments(Recipe *r, Value accumulator)
{
    Builder *b = r->b;
    Queue carried = {0};
    if (r->schedule->chunk || r->config->recipe == TG_RECIPE_WMMA)
        return carried;
    for (; carried.count < r->config->frag_depth - 1; carried.count++)
        for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
            Value zero = ir_cast(b, ir_real(b, TG_F32, 0), r->schedule->operands[matrix].type);
            Value zeros = IR(b, matrix == MATRIX_A ? OP_BROADCAST_A : OP_BROADCAST_B, zero, accumulator,
                             ir_int(b, r->schedule->step));
            carried.items[carried.count][matrix] =
                ir_name(b, IR(b, OP_VAR, zeros), matrix == MATRIX_A ? "a_held" : "b_held");
        }
    return carried;
}

static void sum_over_k(Recipe *r, const Sum *sum, const Work *work)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    int ahead = c->stages - 1, depth = piece_depth(r);
    b->note = "Fill all stages but one.";
    for (int i = 0; i < ahead; i++)
        fetch_whole(r, work, ir_add_int(b, work->first_step, i));
    Queue carried = carried_fragments(r, sum->partial), queue = carried;
    b->note = "Multiply one stage while the others fill.";
    Value step = ir_name(b, IR(b, OP_FOR, work->first_step, work->end_step, ir_int(b, 1)), "k_step");
    if (ahead == 0)
        fetch_whole(r, work, step);
    Value stage = ir_name(b, IR(b, OP_WAIT, r->pipe), "stage");
    Fetch fetch = {
        .copy = OP_COPY, .work = work, .step = ir_add_int(b, step, ahead), .parts = r->schedule->fetch_parts};
    for (int piece = 0; piece < c->tile_k; piece += depth) {
        begin_piece(r, step, piece);
        for (int first_k = piece; first_k < piece + depth; first_k += r->schedule->step) {
            load_fragments(r, &queue, stage, first_k, sum->partial);
            if (queue.count == c->frag_depth)
                multiply_oldest(r, &queue, sum->partial);
            if (ahead > 0 && first_k % (c->tile_k / fetch.parts) == 0)
                fetch_next_part(r, &fetch);
        }
        while (queue.count > carried.count)
            multiply_oldest(r, &queue, sum->partial);
        end_piece(r, sum, work, step, piece, true);
    }
    for (int i = 0; i < 2 * carried.count; i++)
        IR(b, OP_ASSIGN, carried.items[i / 2][i % 2], queue.items[i / 2][i % 2]);
    IR(b, OP_RELEASE, r->pipe);
    IR0(b, OP_END);
    while (carried.count > 0)
        multiply_oldest(r, &carried, sum->partial);
}

void build_lockstep(Recipe *r)
{
    static const Op layouts[] = {
        [TG_RECIPE_SIMT] = OP_FMA_LAYOUT, [TG_RECIPE_WMMA] = OP_WMMA_LAYOUT, [TG_RECIPE_MMA] = OP_MMA_LAYOUT};
    Builder *b = r->b;
    const tg_config *c = r->config;
    const Schedule *s = r->schedule;
    b->module->warps = s->threads / WARP_SIZE;
    count_work(r, c->split_k);
    b->module->grid = r->work_count;
    declare_pipe(r, false);
    if (s->staging_buffers)
        r->staging = declare_shared(r, "staging", &s->staging, s->staging_buffers, 0, r->pipe);
    if (s->stages_c)
        r->staged_c = declare_shared(r, "staged_c", &s->staged_c, 1, 0, r->pipe);
    Work work = find_work(r, IR0(b, OP_PROGRAM_INDEX), c->split_k);
    const Value shape[] = {ir_int(b, c->tile_m), ir_int(b, c->tile_n), ir_int(b, c->warps_m),
                           ir_int(b, c->warps_n)};
    Sum sum = begin_sum(r, ir_op(b, layouts[c->recipe], 4, shape), &work);
    sum_over_k(r, &sum, &work);
    write_tile(r, sum.total, &work, ir_int(b, 0));
}
