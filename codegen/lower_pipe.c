/* Pipes: rings of stages in shared memory.
 *
 * A TMA pipe has two mbarriers for each stage. "Full" completes when the producer has committed and all its
 * bytes have landed; "empty" when every reading warp has released the stage, in every block that a multicast
 * writes to. Each thread counts its way round the ring, and flips a phase bit when it wraps.
 *
 * In a lockstep pipe one team does everything. The verifier has seen that the number of stages in each state
 * is the same whenever a statement runs, so cp.async's wait depth and the barriers are settled here. */
#include "codegen/lowering.h"

/* Every warp of a role that reads the pipe releases each stage, unless its teams skip each other's. */
static int releasing_warps(const Lowering *l, Value pipe)
{
    int total = 0, warps = l->tiles->warps, teams = 1;
    bool releases = false, skips = false;
    for (Value value = pipe; value < l->tiles->node_count; value++) {
        const Node *node = tile_node(l, value);
        releases |= node->op == OP_RELEASE && node->operands[0] == pipe;
        skips |= node->op == OP_SKIP && node->operands[0] == pipe;
        if (node->op != OP_ROLE)
            continue;
        total += releases * (skips ? warps / teams : warps);
        releases = skips = false;
        warps = constant_operand(l, node, 0);
        teams = constant_operand(l, node, 2);
    }
    return total + releases * (skips ? warps / teams : warps);
}

void study_pipes(Lowering *l)
{
    for (Value value = 1; value < l->tiles->node_count; value++) {
        const Node *node = tile_node(l, value);
        if (node->op == OP_PIPE) {
            l->pipes[l->pipe_count++] = value;
            l->lowered[value].pipe.releasing_warps = releasing_warps(l, value);
        }
        bool multicasts = node->op == OP_MULTICAST && copy_sharers(l, node) > 1;
        l->reaches_peers |= multicasts;
        bool loads =
            node->op == OP_LOAD || node->op == OP_LOAD_A || node->op == OP_LOAD_B || node->op == OP_MMA;
        for (int i = 0; i < node->operand_count; i++) {
            const Type *view = &tile_node(l, node->operands[i])->type;
            if (view->kind != KIND_SHARED || !view->stage)
                continue;
            Pipe *pipe = &l->lowered[tile_node(l, view->stage)->type.root].pipe;
            pipe->multicast |= multicasts;
            l->leaves_together |=
                multicasts && !tile_node(l, tile_node(l, view->stage)->type.root)->pipe.drained;
            pipe->read_by_loads |= loads;
            pipe->read_by_wgmma |= node->op == OP_MMA_ASYNC;
        }
    }
}

static Address barrier_at(Lowering *l, Value pipe, Value index, bool empty)
{
    int first =
        l->lowered[pipe].pipe.barrier_offset + (empty ? tile_node(l, pipe)->pipe.depth * MBARRIER_BYTES : 0);
    int64_t fixed;
    if (ir_is_integer_constant(l->b->module, index, &fixed))
        return (Address){l->shared_memory, first + (int)fixed * MBARRIER_BYTES};
    return (Address){IR(l->b, OP_ADD, l->shared_memory, ir_mul_int(l->b, index, MBARRIER_BYTES)), first};
}

Address full_barrier(Lowering *l, Value pipe, Value index)
{
    return barrier_at(l, pipe, index, false);
}

static Value counter(Lowering *l, Value pipe, const char *name, int first)
{
    Value variable = IR(l->b, OP_VAR, ir_int(l->b, first));
    return ir_name(l->b, variable, arena_format(l->arena, "%s_%s", tile_node(l, pipe)->name, name));
}

static void prefetch_tensor_maps(Lowering *l)
{
    for (Value value = 1; value < l->tiles->node_count; value++) {
        const Node *node = tile_node(l, value);
        if ((node->op != OP_COPY && node->op != OP_MULTICAST) || !copy_uses_tma(l, node))
            continue;
        int known = l->program->signature.slot_count;
        l->b->line = node->line;
        l->b->column = node->column;
        Value map = tensor_map(l, node);
        if (l->program->signature.slot_count > known)
            emit(l, INS_PREFETCH_MAP, map);
    }
}

bool set_up_pipes(Lowering *l)
{
    Builder *b = l->b;
    bool has_mbarriers = false;
    for (int i = 0; i < l->pipe_count; i++) {
        Value value = l->pipes[i];
        const Node *node = tile_node(l, value);
        Pipe *pipe = &l->lowered[value].pipe;
        b->line = node->line;
        b->column = node->column;
        pipe->fill_index = counter(l, value, "fill_index", 0);
        pipe->fill_phase = counter(l, value, "fill_phase", 1); /* a new barrier lets parity 1 pass */
        pipe->wait_index = counter(l, value, "wait_index", 0);
        pipe->wait_phase = counter(l, value, "wait_phase", 0);
        pipe->release_index = counter(l, value, "release_index", 0);
        if (!node->pipe.tma)
            continue;
        int releases = pipe->releasing_warps * (pipe->multicast ? l->program->signature.cluster_size : 1);
        begin_leader(l);
        if (!has_mbarriers)
            prefetch_tensor_maps(l);
        b->line = node->line;
        for (int stage = 0; stage < node->pipe.depth; stage++) {
            emit(l, INS_MBARRIER_INIT, barrier_at(l, value, ir_int(b, stage), false), 1);
            emit(l, INS_MBARRIER_INIT, barrier_at(l, value, ir_int(b, stage), true), max_int(releases, 1));
        }
        emit(l, INS_MBARRIER_PUBLISH);
        emit(l, INS_PROXY_FENCE);
        end_leader(l);
        has_mbarriers = true;
    }
    return has_mbarriers;
}

/* Moves on by `count` stages, or by one if that is 0. `phase` may be 0. */
static void advance(Lowering *l, int depth, Value index, Value phase, Value count)
{
    Builder *b = l->b;
    Value next = IR(b, OP_ADD, index, count ? count : ir_int(b, 1)), size = ir_int(b, depth),
          zero = ir_int(b, 0);
    Value flips, wrapped;
    if (count) {
        Value laps = divide(l, OP_DIV, next, depth);
        flips = IR(b, OP_AND, laps, ir_int(b, 1));
        wrapped = divide(l, OP_REM, next, depth);
    } else {
        Value wraps = IR(b, OP_EQ, next, size);
        flips = IR(b, OP_SELECT, wraps, ir_int(b, 1), zero);
        wrapped = IR(b, OP_SELECT, wraps, zero, next);
    }
    if (phase)
        IR(b, OP_ASSIGN, phase, IR(b, OP_XOR, phase, flips));
    IR(b, OP_ASSIGN, index, wrapped);
}

/* One lane speaks for its warp, to each block that fills the stage. */
static void release_stage(Lowering *l, Value value, const Pipe *pipe)
{
    Builder *b = l->b;
    if (pipe->read_by_loads) {
        emit(l, INS_PROXY_FENCE);
        emit(l, INS_WARP_SYNC);
    }
    Address empty = barrier_at(l, value, pipe->release_index, true);
    int blocks = pipe->multicast ? l->program->signature.cluster_size : 1;
    Value speaks = IR(b, OP_LT, l->lane, ir_int(b, blocks));
    if (pipe->multicast)
        empty.base =
            emit_value(l, INS_TO_PEER, TG_I32, empty.base, IR(b, OP_SELECT, speaks, l->lane, ir_int(b, 0)));
    emit(l, INS_MBARRIER_ARRIVE, speaks, pipe->multicast ? "cluster" : "cta", empty);
}

/* Once every block has released this one's stages, none of them will touch it again. That is quicker than
 * a barrier across the cluster, whose fence waits for the stores to global memory. */
void drain_pipes(Lowering *l)
{
    Builder *b = l->b;
    for (int i = 0; i < l->pipe_count; i++) {
        Pipe *pipe = &l->lowered[l->pipes[i]].pipe;
        if (!pipe->awaits_draining)
            continue;
        pipe->awaits_draining = false;
        int depth = tile_node(l, l->pipes[i])->pipe.depth;
        begin_first_warp(l);
        IR(b, OP_FOR, ir_int(b, 0), ir_int(b, depth), ir_int(b, 1));
        emit(l, INS_MBARRIER_WAIT, barrier_at(l, l->pipes[i], pipe->fill_index, true), pipe->fill_phase);
        advance(l, depth, pipe->fill_index, pipe->fill_phase, 0);
        IR0(b, OP_END);
        end_first_warp(l);
    }
}

static void lower_tma_op(Lowering *l, const Node *node, Value value, int depth)
{
    Pipe *pipe = &l->lowered[value].pipe;
    switch (node->op) {
    case OP_ACQUIRE:
        begin_first_warp(l);
        emit(l, INS_MBARRIER_WAIT, barrier_at(l, value, pipe->fill_index, true), pipe->fill_phase);
        end_first_warp(l);
        pipe->expected_bytes = 0;
        pipe->awaits_draining = tile_node(l, value)->pipe.drained;
        break;
    case OP_COMMIT:
        begin_leader(l);
        emit(l, INS_MBARRIER_EXPECT, full_barrier(l, value, pipe->fill_index), pipe->expected_bytes);
        end_leader(l);
        advance(l, depth, pipe->fill_index, pipe->fill_phase, 0);
        break;
    case OP_WAIT:
        emit(l, INS_MBARRIER_WAIT, full_barrier(l, value, pipe->wait_index), pipe->wait_phase);
        advance(l, depth, pipe->wait_index, pipe->wait_phase, 0);
        break;
    case OP_RELEASE:
        release_stage(l, value, pipe);
        advance(l, depth, pipe->release_index, 0, 0);
        break;
    default: {
        Value count = scalar_of(l, node->operands[1]);
        advance(l, depth, pipe->wait_index, pipe->wait_phase, count);
        advance(l, depth, pipe->release_index, 0, count);
    }
    }
}

static void lower_lockstep_op(Lowering *l, Op op, Pipe *pipe, int depth)
{
    bool counts_groups = target_has(l, INS_COPY_COMMIT);
    switch (op) {
    case OP_ACQUIRE:
        if (depth - pipe->held <= pipe->unsynced)
            sync_team(l);
        pipe->held++;
        break;
    case OP_COMMIT:
        if (counts_groups)
            emit(l, INS_COPY_COMMIT);
        pipe->committed++;
        advance(l, depth, pipe->fill_index, 0, 0);
        break;
    case OP_WAIT:
        pipe->committed--;
        if (counts_groups)
            emit(l, INS_COPY_WAIT, pipe->committed);
        if (pipe->read_by_wgmma)
            emit(l, INS_PROXY_FENCE);
        sync_team(l);
        advance(l, depth, pipe->wait_index, 0, 0);
        break;
    default:
        pipe->held--;
        pipe->unsynced++;
    }
}

void lower_pipe_op(Lowering *l, Value node)
{
    const Node *op = tile_node(l, node);
    Value value = op->operands[0];
    Pipe *pipe = &l->lowered[value].pipe;
    PipeFacts facts = tile_node(l, value)->pipe;
    if (op->op == OP_ACQUIRE || op->op == OP_WAIT) {
        Value index = op->op == OP_WAIT ? pipe->wait_index : pipe->fill_index;
        l->lowered[node].stage_index = facts.depth == 1 ? ir_int(l->b, 0) : IR(l->b, OP_SNAPSHOT, index);
    }
    if (facts.tma)
        lower_tma_op(l, op, value, facts.depth);
    else
        lower_lockstep_op(l, op->op, pipe, facts.depth);
}

void note_barrier(Lowering *l)
{
    for (int i = 0; i < l->pipe_count; i++)
        l->lowered[l->pipes[i]].pipe.unsynced = 0;
}

/* Where paths meet, any free stage may have been released on the other one. */
void note_control(Lowering *l, const Node *node)
{
    for (int i = 0; i < l->pipe_count && node->op != OP_IF; i++)
        l->lowered[l->pipes[i]].pipe.unsynced = IR_MAX_STAGES;
}
