/* The two passes over thread-level IR: drop what is unused, and move what a loop does not change out of it.
 */
#include "codegen/lowering.h"

static bool is_needed(const Node *node, Value value, const bool *live)
{
    if (node->op == OP_ASSIGN)
        return live[node->operands[0]];
    if (node->op == OP_INSTRUCTION) {
        bool needed = instruction_table[node->instruction.row].effects & EFFECT_MEMORY;
        for (int i = 0; i < node->instruction.outputs; i++)
            needed |= live[node->operands[i]];
        return needed;
    }
    return live[value] || op_has(node->op, OP_OPENS) || node->op == OP_ELSE || node->op == OP_END;
}

static void prune(Arena *arena, Module *threads)
{
    bool *live = ARENA_NEW(arena, bool, threads->node_count);
    bool *visited = ARENA_NEW(arena, bool, threads->node_count);
    /* A loop can carry a variable from a later write to an earlier read, which takes another sweep. */
    for (bool again = true; again;) {
        again = false;
        for (Value value = threads->node_count - 1; value > 0; value--) {
            const Node *node = ir_node(threads, value);
            if (visited[value] || !is_needed(node, value, live))
                continue;
            visited[value] = live[value] = true;
            for (int i = 0; i < node->operand_count; i++) {
                Value operand = node->operands[i];
                again |= !live[operand] && ir_node(threads, operand)->op == OP_VAR;
                live[operand] = true;
            }
        }
    }
    for (Value value = 1; value < threads->node_count; value++)
        if (!live[value])
            ir_node(threads, value)->op = OP_NONE;
}

/* The OP_END of a loop that holds no other, or 0. */
static Value innermost_loop_end(const Module *threads, Value loop)
{
    if (ir_node(threads, loop)->op != OP_FOR)
        return 0;
    for (Value value = loop + 1, depth = 1;; value++) {
        Op op = ir_node(threads, value)->op;
        depth += (op == OP_IF) - (op == OP_END);
        if (op == OP_FOR || depth == 0)
            return op == OP_FOR ? 0 : value;
    }
}

/* Only index arithmetic moves: each value that does takes a register for the whole loop. */
static bool can_leave_loop(const Module *threads, const Node *node, Value loop, const bool *moves)
{
    int first = 0;
    if (node->op == OP_INSTRUCTION) {
        int row = node->instruction.row;
        if (row != INS_TO_GLOBAL && row != INS_SPECIAL && row != INS_CLUSTER_SPECIAL &&
            row != INS_EVICT_FIRST)
            return false;
        first = 1;
    } else if (node->op == OP_CONSTANT || node->op == OP_SCALAR) {
        return true;
    } else if (!op_has(node->op, OP_ELEMENTWISE) || node->op == OP_DIV || node->op == OP_REM ||
               type_is_float(node->type.element)) {
        return false;
    }
    for (int i = first; i < node->operand_count; i++) {
        Value operand = node->operands[i];
        if (operand < loop ? ir_node(threads, operand)->op == OP_VAR : !moves[operand])
            return false;
    }
    return true;
}

/* ptxas leaves 64-bit address arithmetic in a loop, where it competes with the products for issue slots.
 * Outer loops are left alone: an epilogue's addresses would crowd out the accumulators. */
static void hoist(Arena *arena, Module *threads)
{
    int count = threads->node_count, placed = 0;
    bool *moves = ARENA_NEW(arena, bool, count);
    Value *place = ARENA_NEW(arena, Value, count);
    for (Value first = 0; first < count; first++) {
        Value last = max_int(innermost_loop_end(threads, first), first);
        for (Value value = first + 1; value < last; value++) {
            Node *node = ir_node(threads, value);
            moves[value] = can_leave_loop(threads, node, first, moves);
            if (moves[value] && node->op == OP_INSTRUCTION)
                moves[node->operands[0]] = true;
        }
        for (int moving = 1; moving >= 0; moving--)
            for (Value value = first; value <= last; value++) {
                if (moves[value] != moving)
                    continue;
                place[value] = placed++;
                if (moving && ir_node(threads, value)->block)
                    ir_node(threads, value)->block = ir_node(threads, first)->block;
            }
        first = last;
    }
    Node *nodes = ARENA_NEW(arena, Node, count);
    for (Value value = 0; value < count; value++) {
        Node *node = &nodes[place[value]];
        *node = threads->nodes[value];
        node->block = place[node->block];
        for (int i = 0; i < node->operand_count; i++)
            node->operands[i] = place[node->operands[i]];
    }
    threads->nodes = nodes;
    threads->node_capacity = count;
}

void tidy_threads(Arena *arena, Module *threads)
{
    prune(arena, threads);
    hoist(arena, threads);
}
