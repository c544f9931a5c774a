/* Hopper's recipe. Blocks stay on their SMs and go from tile to tile. One thread feeds a ring of stages by
 * TMA, and the other warps multiply what arrives, either together or as two teams that take tiles in turn. */
#include "recipes/recipe.h"

static bool splits_in_cluster(const Recipe *r)
{
    return r->schedule->reduction == REDUCE_IN_CLUSTER;
}

static int parts_in_grid(const Recipe *r)
{
    return splits_in_cluster(r) ? 1 : r->config->split_k;
}

static Work work_at(Recipe *r, Value index)
{
    return r->schedule->wave ? find_stream_work(r, index) : find_work(r, index, parts_in_grid(r));
}

/* A cluster that splits K has one tile, since it reuses its stages to add the parts up. */
static Value begin_tiles(Recipe *r)
{
    Builder *b = r->b;
    Value first = IR0(b, OP_PROGRAM_INDEX);
    if (splits_in_cluster(r))
        return first;
    return ir_name(b, IR(b, OP_FOR, first, r->work_count, IR0(b, OP_PROGRAM_COUNT)), "work");
}

static void end_role(Recipe *r)
{
    if (!splits_in_cluster(r))
        IR0(r->b, OP_END);
    IR0(r->b, OP_END);
}

static Value begin_role(Recipe *r, const char *name, int warps, int registers, int teams)
{
    Builder *b = r->b;
    const Value operands[] = {ir_int(b, warps), ir_int(b, registers), ir_int(b, teams)};
    return ir_name(b, ir_op(b, OP_ROLE, 3, operands), name);
}

static void produce(Recipe *r, int warps, int registers)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    b->note = "Keep the ring full, running ahead into the next tile.";
    begin_role(r, "producer", warps, registers, 1);
    Work work = work_at(r, begin_tiles(r));
    Value step = ir_name(b, IR(b, OP_FOR, work.first_step, work.end_step, ir_int(b, 1)), "k_step");
    Value stage = ir_name(b, IR(b, OP_ACQUIRE, r->pipe), "stage");
    Op copy = c->cluster_m * c->cluster_n > 1 ? OP_MULTICAST : OP_COPY;
    fetch_operands(r, &(Fetch){.copy = copy, .work = &work, .stage = stage, .step = step, .parts = 1});
    IR(b, OP_COMMIT, r->pipe);
    IR0(b, OP_END);
    if (splits_in_cluster(r))
        IR0(b, OP_SYNC_CLUSTER);
    end_role(r);
}

/* Swapped, the accumulator holds the tile's transpose, so that a small m can be wgmma's narrow side. */
static void multiply(Recipe *r, Value accumulator, Value stage, int first_k, Value adds)
{
    bool swapped = r->schedule->swapped;
    Value operands[4] = {accumulator, 0, 0, adds};
    for (int i = 0; i < 2; i++)
        operands[1 + i] =
            oriented(r, stage_operand(r, stage, (Matrix)(i ^ swapped), first_k, piece_depth(r)), swapped);
    if (r->schedule->first_in_registers)
        operands[1] = ir_name(r->b, IR(r->b, OP_LOAD_A, operands[1], accumulator), "fragments");
    ir_op(r->b, OP_MMA_ASYNC, adds ? 4 : 3, operands);
}

static void release_if(Recipe *r, Value condition)
{
    IR(r->b, OP_IF, condition);
    IR(r->b, OP_RELEASE, r->pipe);
    IR0(r->b, OP_END);
}

/* Between two tiles, clearing the sums would hold up the tensor cores, so the first product overwrites them.
 * An epilogue that computes needs their registers instead. */
static bool keeps_sums(const Recipe *r)
{
    return r->held_slices && !r->epilogue && !r->beta;
}

static void sum_over_k(Recipe *r, const Sum *sum, const Work *work, const Held *held)
{
    Builder *b = r->b;
    const Schedule *s = r->schedule;
    bool overlaps = s->overlaps_steps;
    int tile_k = r->config->tile_k, depth = piece_depth(r);
    Value step = ir_name(b, IR(b, OP_FOR, work->first_step, work->end_step, ir_int(b, 1)), "k_step");
    Value stage = ir_name(b, IR(b, OP_WAIT, r->pipe), "stage");
    if (overlaps) {
        multiply(r, sum->total, stage, 0, keeps_sums(r) ? IR(b, OP_LT, work->first_step, step) : 0);
        b->note = "This step's product keeps running, and the one before has finished with its stage.";
        IR(b, OP_MMA_WAIT, ir_int(b, 1));
        release_if(r, IR(b, OP_LT, work->first_step, step));
        if (r->held_slices)
            write_due_slice(r, held, step);
    }
    for (int first_k = 0; !overlaps && first_k < tile_k; first_k += depth) {
        begin_piece(r, step, first_k);
        multiply(r, sum->partial, stage, first_k, s->has_partial_sum ? continues_chunk(r, work, step) : 0);
        IR(b, OP_MMA_WAIT, ir_int(b, 0));
        if (depth == tile_k)
            IR(b, OP_RELEASE, r->pipe);
        end_piece(r, sum, work, step, first_k, false);
    }
    if (depth < tile_k)
        IR(b, OP_RELEASE, r->pipe);
    IR0(b, OP_END);
    if (s->ping_pong)
        IR0(b, OP_TURN_PASS);
    if (overlaps) {
        IR(b, OP_MMA_WAIT, ir_int(b, 0));
        release_if(r, IR(b, OP_LT, work->first_step, work->end_step));
    }
}

static Value accumulator_layout(Recipe *r)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    bool swapped = r->schedule->swapped;
    const Value shape[] = {ir_int(b, swapped ? c->tile_n : c->tile_m),
                           ir_int(b, swapped ? c->tile_m : c->tile_n), ir_int(b, c->warps_m), ir_int(b, 1)};
    return ir_op(b, OP_MMA_LAYOUT, 4, shape);
}

static void consume(Recipe *r, int registers)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    const Schedule *s = r->schedule;
    int teams = 1 + s->ping_pong;
    b->note = s->ping_pong
                  ? "Two teams take tiles in turn, so that one's epilogue hides behind the other's products."
                  : "Multiply each stage as it arrives.";
    Value team = begin_role(r, "consumer", teams * c->warps_m, registers, teams), owner = 0;
    if (s->ping_pong)
        owner = ir_name(b, IR(b, OP_VAR, ir_int(b, 0)), "owner");
    Held held = r->held_slices ? begin_holding(r, accumulator_layout(r)) : (Held){0};
    Sum sum = keeps_sums(r) ? begin_sum(r, accumulator_layout(r), NULL) : (Sum){0};
    Value index = begin_tiles(r);
    Work work = work_at(r, index);
    if (s->ping_pong) {
        IR(b, OP_IF, IR(b, OP_NE, owner, team));
        IR(b, OP_SKIP, r->pipe, IR(b, OP_SUB, work.end_step, work.first_step));
        IR0(b, OP_ELSE);
    }
    Value own_buffers = s->ping_pong ? team : ir_int(b, 0);
    fetch_early_input(r, &work, own_buffers);
    if (!keeps_sums(r))
        sum = begin_sum(r, accumulator_layout(r), &work);
    if (s->ping_pong)
        IR0(b, OP_TURN_WAIT);
    sum_over_k(r, &sum, &work, &held);
    if (r->held_slices) {
        Value left = IR(b, OP_SUB, r->work_count, index);
        write_and_hold_tile(r, sum.total, &work, &held, IR(b, OP_LE, left, IR0(b, OP_PROGRAM_COUNT)));
    } else {
        (s->wave ? write_stream_tile : write_tile)(r, sum.total, &work, own_buffers);
    }
    if (s->ping_pong) {
        IR0(b, OP_END);
        IR(b, OP_ASSIGN, owner, IR(b, OP_XOR, owner, ir_int(b, 1)));
    }
    end_role(r);
}

void build_wgmma(Recipe *r)
{
    Builder *b = r->b;
    Module *module = b->module;
    const tg_config *c = r->config;
    const Schedule *s = r->schedule;
    module->warps = s->threads / WARP_SIZE;
    module->cluster[AXIS_ROW] = splits_in_cluster(r) ? c->split_k : c->cluster_m;
    module->cluster[AXIS_COLUMN] = c->cluster_n;
    count_work(r, parts_in_grid(r));
    if (s->wave)
        count_stream_work(r);
    module->grid = r->work_count;
    if (!splits_in_cluster(r)) {
        /* A count that the loop could not reach in 32 bits asks for an impossible grid, which is refused. */
        Value countable = IR(b, OP_LE, r->work_count, ir_int(b, MAX_EXTENT));
        Value programs = IR(b, OP_MIN, r->work_count, IR0(b, OP_RESIDENT_PROGRAMS));
        module->grid = IR(b, OP_SELECT, countable, programs, ir_int(b, -1));
    }
    declare_pipe(r, true);
    if (s->staging_buffers)
        r->staging = declare_shared(r, "staging", &s->staging, s->staging_buffers * (1 + s->ping_pong), 0,
                                    splits_in_cluster(r) ? r->pipe : 0);
    int consumers = c->warps_m * (1 + s->ping_pong);
    bool crowded = s->accumulator_registers > 192;
    consume(r, !s->moves_registers ? 0 : consumers == 12 ? 152 : crowded ? 240 : 232);
    produce(r, module->warps - consumers, !s->moves_registers ? 0 : consumers == 12 ? 56 : crowded ? 24 : 40);
}
