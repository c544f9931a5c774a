/* Teams of warps: roles, their registers, and the barriers among them. */
#include "codegen/lowering.h"

enum { NAMED_BARRIERS = 16, REGISTERS_PER_SM = 65536 };

void begin_block(Lowering *l)
{
    Builder *b = l->b;
    Value thread = ir_name(b, emit_value(l, INS_SPECIAL, TG_I32, "tid.x"), "thread");
    Value warp = IR(b, OP_SHR_UNSIGNED, thread, ir_int(b, 5));
    /* After the shuffle ptxas knows that all lanes agree, and keeps what follows in uniform registers. */
    l->team = (Team){.threads = l->tiles->warps * WARP_SIZE,
                     .thread = thread,
                     .warp = ir_name(b, emit_value(l, INS_SHUFFLE_FIRST, TG_I32, warp), "warp")};
    l->lane = ir_name(b, IR(b, OP_AND, thread, ir_int(b, WARP_SIZE - 1)), "lane");
    l->barrier_count = 1;
    int blocks = l->program->signature.cluster_size;
    if (blocks > 1 && !target_has(l, INS_CLUSTER_SPECIAL))
        ir_fail(b, "a cluster of %d blocks needs sm_90 or later, but the target is %s", blocks,
                l->target->name);
    if (l->team.threads * l->tiles->blocks_per_sm > l->target->threads_per_sm)
        ir_fail(b, "%d blocks of %d threads do not fit an SM of %s, which runs %d", l->tiles->blocks_per_sm,
                l->team.threads, l->target->name, l->target->threads_per_sm);
    l->cluster_rank = blocks == 1
                          ? ir_int(b, 0)
                          : ir_name(b, emit_value(l, INS_CLUSTER_SPECIAL, TG_I32, "cluster_ctarank"), "rank");
}

Value cluster_position(Lowering *l, Axis axis)
{
    if (l->tiles->cluster[axis_other(axis)] == 1)
        return l->cluster_rank;
    return divide(l, axis == AXIS_ROW ? OP_REM : OP_DIV, l->cluster_rank, l->tiles->cluster[AXIS_ROW]);
}

void begin_first_warp(Lowering *l)
{
    if (!l->team.solo)
        IR(l->b, OP_IF, IR(l->b, OP_EQ, l->team.warp, ir_int(l->b, 0)));
}

void end_first_warp(Lowering *l)
{
    if (!l->team.solo)
        IR0(l->b, OP_END);
}

void begin_leader(Lowering *l)
{
    begin_first_warp(l);
    if (!l->team.solo)
        IR(l->b, OP_IF, ir_name(l->b, emit_value(l, INS_ELECT, TG_BOOL), "leader"));
}

void end_leader(Lowering *l)
{
    end_first_warp(l);
    end_first_warp(l);
}

/* ---- Roles ---- */

typedef struct RoleFacts {
    bool solo, takes_turns;
} RoleFacts;

static RoleFacts study_role(const Lowering *l, Value role)
{
    RoleFacts facts = {0};
    bool fills = false, needs_team = false;
    for (Value value = role + 1; value < l->tiles->node_count && tile_node(l, value)->op != OP_ROLE;
         value++) {
        const Node *node = tile_node(l, value);
        Op op = node->op;
        bool copies = (op == OP_COPY || op == OP_MULTICAST) && tile_node(l, node->operands[0])->type.stage;
        bool fills_by_tma =
            copies ? copy_uses_tma(l, node)
                   : (op == OP_ACQUIRE || op == OP_COMMIT) && tile_node(l, node->operands[0])->pipe.tma;
        bool scalar_work = op_has(op, OP_PURE) || (op >= OP_VAR && op <= OP_END);
        fills |= fills_by_tma;
        needs_team |= !fills_by_tma && (!scalar_work || node->type.kind == KIND_REGISTERS);
        facts.takes_turns |= op == OP_TURN_WAIT || op == OP_TURN_PASS;
    }
    facts.solo = fills && !needs_team;
    return facts;
}

/* Each of an SM's four schedulers has a quarter of the registers, so warps count in fours. */
int registers_at_launch(const Lowering *l)
{
    int warps = (int)round_up(l->tiles->warps * l->tiles->blocks_per_sm, 4);
    return min_int(REGISTERS_PER_SM / (warps * WARP_SIZE) / 8 * 8, 256);
}

/* setmaxnreg shares out what the block was launched with, and asking for more than that hangs. */
static void set_registers(Lowering *l, const Node *role)
{
    int warps = l->tiles->warps, wanted = constant_operand(l, role, 1), total = 0;
    int at_launch = registers_at_launch(l);
    bool any_grows = false;
    for (Value value = 1; value < l->tiles->node_count; value++) {
        const Node *other = tile_node(l, value);
        if (other->op != OP_ROLE)
            continue;
        int registers = constant_operand(l, other, 1);
        total += constant_operand(l, other, 0) * (registers ? registers : at_launch);
        any_grows |= registers > at_launch;
    }
    if (!any_grows || !wanted || wanted == at_launch)
        return;
    if (total > warps * at_launch)
        ir_fail(l->b, "the roles ask for %d registers in all, but the block has %d: lower a role's count",
                total * WARP_SIZE, warps * at_launch * WARP_SIZE);
    if (l->role_warps % 4 || constant_operand(l, role, 0) % 4)
        ir_fail(l->b, "a role that sets its registers must be whole groups of 4 warps");
    emit(l, INS_SET_REGISTERS, wanted > at_launch ? "inc" : "dec", wanted);
}

static Value take_barriers(Lowering *l, int count)
{
    if (l->barrier_count + count > NAMED_BARRIERS)
        ir_fail(l->b, "the teams and their turns need more than the %d barriers of a block: use fewer teams",
                NAMED_BARRIERS);
    l->barrier_count += count;
    return ir_int(l->b, l->barrier_count - count);
}

/* A barrier waits for every thread that has not exited. No whole warp leaves one that is still under way. */
static void dismiss_all_but_leader(Lowering *l)
{
    Builder *b = l->b;
    if (l->team.threads > WARP_SIZE) {
        IR(b, OP_IF, ir_with_int(b, OP_NE, l->team.warp, 0));
        meet(l);
        emit(l, INS_EXIT, 0);
        IR0(b, OP_END);
    }
    emit(l, INS_EXIT, IR(b, OP_NOT, ir_name(b, emit_value(l, INS_ELECT, TG_BOOL), "leader")));
}

Value begin_role(Lowering *l, Value node)
{
    Builder *b = l->b;
    const Node *role = tile_node(l, node);
    RoleFacts facts = study_role(l, node);
    int warps = constant_operand(l, role, 0), teams = constant_operand(l, role, 2),
        team_warps = warps / teams;
    if (l->role_warps == 0)
        l->block = l->team;
    Value warp = ir_add_int(b, l->block.warp, -l->role_warps);
    Value inside = IR(b, OP_IF, IR(b, OP_LT_UNSIGNED, warp, ir_int(b, warps)));
    ir_name(b, inside, "role");
    set_registers(l, role);
    Value team = teams == 1 ? ir_int(b, 0) : ir_name(b, divide(l, OP_DIV, warp, team_warps), "team");
    Value first_warp = ir_add_int(b, ir_mul_int(b, team, team_warps), l->role_warps);
    l->team = (Team){.threads = team_warps * WARP_SIZE,
                     .thread = IR(b, OP_SUB, l->block.thread, ir_mul_int(b, first_warp, WARP_SIZE)),
                     .warp = IR(b, OP_SUB, l->block.warp, first_warp),
                     .barrier = IR(b, OP_ADD, team, take_barriers(l, teams))};
    l->role_warps += warps;
    if (facts.takes_turns && teams > 1) {
        Value turns = take_barriers(l, teams);
        l->team.turn = IR(b, OP_ADD, team, turns);
        l->team.next_turn = IR(b, OP_ADD, divide(l, OP_REM, ir_add_int(b, team, 1), teams), turns);
        IR(b, OP_IF, IR(b, OP_EQ, team, ir_int(b, teams - 1)));
        emit(l, INS_BARRIER_ARRIVE, turns, 2 * l->team.threads);
        IR0(b, OP_END);
    }
    plan_meeting(l, node);
    if (facts.solo && l->team.has_met)
        dismiss_all_but_leader(l);
    else if (facts.solo)
        begin_leader(l);
    l->team.solo = facts.solo;
    l->team.depth = b->depth;
    return team;
}

/* A block's shared memory must outlive every copy and every peer that may still touch it. */
void end_team(Lowering *l)
{
    drain_pipes(l);
    if (l->team.solo && !l->team.has_met) {
        l->team.solo = false;
        end_leader(l);
    }
    if (l->team.stores_by_tma || l->block.stores_by_tma)
        emit(l, INS_TMA_WAIT, 0);
    if (l->copies_in_background)
        emit(l, INS_COPY_WAIT_ALL);
    if (l->leaves_together)
        emit(l, INS_CLUSTER_SYNC);
    l->team.depth = 0;
}

/* ---- Barriers ---- */

void sync_team(Lowering *l)
{
    if (l->team.threads == WARP_SIZE)
        emit(l, INS_WARP_SYNC);
    else if (l->team.barrier)
        emit(l, INS_BARRIER_SYNC, l->team.barrier, l->team.threads);
    else
        emit(l, INS_BLOCK_SYNC);
    note_barrier(l);
}

void lower_synchronization(Lowering *l, const Node *node)
{
    if (node->op == OP_COPY_WAIT) {
        emit(l, INS_TMA_WAIT, constant_operand(l, node, 0));
    } else if (node->op == OP_TURN_WAIT || node->op == OP_TURN_PASS) {
        if (l->team.turn && node->op == OP_TURN_WAIT)
            emit(l, INS_BARRIER_SYNC, l->team.turn, 2 * l->team.threads);
        else if (l->team.turn)
            emit(l, INS_BARRIER_ARRIVE, l->team.next_turn, 2 * l->team.threads);
    } else {
        if (l->sync_waits_for_copies && target_has(l, INS_COPY_WAIT_ALL))
            emit(l, INS_COPY_WAIT_ALL);
        if (l->sync_fences_proxy)
            emit(l, INS_PROXY_FENCE);
        if (node->op == OP_SYNC)
            sync_team(l);
        else
            emit(l, l->program->signature.cluster_size > 1 ? INS_CLUSTER_SYNC : INS_BLOCK_SYNC);
    }
}
