/* The meeting at which a block's threads learn that its mbarriers are ready, and that its peers have begun.
 *
 * Finding a first tile takes as long as setting the mbarriers up. So a role that begins by filling a pipe in
 * a loop works its way to that loop first, and only then meets the others. */
#include "codegen/lowering.h"

static bool needs_no_meeting(const Node *node)
{
    return (op_has(node->op, OP_PURE) || node->op <= OP_ASSIGN) && node->type.kind != KIND_REGISTERS;
}

/* The loop around the role's first acquire, if it lies in at most one other and only scalars come before. */
static Value first_filling_loop(const Lowering *l, Value role)
{
    Value loop = 0;
    for (Value value = role + 1, depth = 0; depth <= 2; value++) {
        const Node *node = tile_node(l, value);
        if (node->op == OP_FOR) {
            loop = value;
            depth++;
        } else if (!needs_no_meeting(node)) {
            return node->op == OP_ACQUIRE ? loop : 0;
        }
    }
    return 0;
}

static bool can_meet_in_roles(const Lowering *l)
{
    Value value = 1;
    while (value < l->tiles->node_count && needs_no_meeting(tile_node(l, value)))
        value++;
    if (value == l->tiles->node_count || tile_node(l, value)->op != OP_ROLE)
        return false;
    for (; value < l->tiles->node_count; value++)
        if (tile_node(l, value)->op == OP_ROLE && first_filling_loop(l, value))
            return true;
    return false;
}

void finish_setup(Lowering *l, bool has_mbarriers)
{
    l->meets_in_roles = has_mbarriers && can_meet_in_roles(l);
    if (l->reaches_peers)
        emit(l, INS_CLUSTER_ARRIVE);
    if (!l->meets_in_roles && (has_mbarriers || l->reaches_peers))
        emit(l, l->reaches_peers ? INS_CLUSTER_WAIT : INS_BLOCK_SYNC);
    if (!target_has(l, INS_WAIT_FOR_GRID))
        return;
    l->program->signature.dependent_launch = l->tiles->dependent_launch;
    if (l->tiles->dependent_launch)
        emit(l, INS_WAIT_FOR_GRID);
    if (l->tiles->dependent_launch || l->tiles->followed)
        emit(l, INS_ADMIT_NEXT_GRID);
}

void meet(Lowering *l)
{
    emit(l, l->reaches_peers ? INS_CLUSTER_WAIT : INS_BLOCK_MEET);
}

void plan_meeting(Lowering *l, Value role)
{
    if (!l->meets_in_roles)
        return;
    l->team.meets_before = first_filling_loop(l, role);
    if (l->team.meets_before)
        l->team.has_met = ir_name(l->b, IR(l->b, OP_VAR, ir_int(l->b, 0)), "has_met");
    else
        meet(l);
}

/* The outer loop may run no times, so the role meets after it too. */
void meet_if_due(Lowering *l, Value node)
{
    Builder *b = l->b;
    Team *team = &l->team;
    bool last_chance = node >= team->meets_before && b->depth == team->depth;
    if (!team->meets_before || (node != team->meets_before && !last_chance))
        return;
    IR(b, OP_IF, ir_with_int(b, OP_EQ, team->has_met, 0));
    meet(l);
    IR(b, OP_ASSIGN, team->has_met, ir_int(b, 1));
    IR0(b, OP_END);
    if (last_chance)
        team->meets_before = 0;
}
