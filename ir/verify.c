/* The rules that span several ops: the launch, roles, pipes, and accumulators in flight. */
#include "base/text.h"
#include "ir/ir.h"

typedef struct Verifier {
    Arena *arena;
    const Module *module;
} Verifier;

static _Noreturn PRINTF_LIKE(3) void refuse(const Verifier *v, Value value, const char *format, ...)
{
    Text text = text_new(v->arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    const Node *node = ir_node(v->module, value);
    ir_fail_at(v->arena, v->module, node->line, node->column, "%s", text.data);
}

static const Node *node_of(const Verifier *v, Value value)
{
    return ir_node(v->module, value);
}

static const char *name_of(const Verifier *v, Value value)
{
    return node_of(v, value)->name ? node_of(v, value)->name : op_table[node_of(v, value)->op].name;
}

static int constant_operand(const Verifier *v, Value value, int index)
{
    return (int)node_of(v, node_of(v, value)->operands[index])->constant.integer;
}

/* The role around a node, or 0. */
static Value role_of(const Verifier *v, Value value)
{
    while (node_of(v, value)->block)
        value = node_of(v, value)->block;
    return node_of(v, value)->op == OP_ROLE ? value : 0;
}

/* ---- The launch and the roles ---- */

static void verify_launch(const Verifier *v)
{
    const Module *module = v->module;
    const int *cluster = module->cluster;
    if (module->warps < 1 || module->warps > 32)
        refuse(v, 0, "a block cannot have %d warps: use 1 to 32", module->warps);
    if (cluster[0] < 1 || cluster[1] < 1 || (int64_t)cluster[0] * cluster[1] > IR_MAX_CLUSTER)
        refuse(v, 0, "a cluster cannot be %dx%d: it has 1 to %d blocks", cluster[0], cluster[1],
               IR_MAX_CLUSTER);
    if (module->blocks_per_sm < 1 || module->blocks_per_sm > 16)
        refuse(v, 0, "an SM cannot be asked to hold %d blocks: use 1 to 16", module->blocks_per_sm);
    const Type *grid = &node_of(v, module->grid)->type;
    if (grid->kind != KIND_SCALAR || (grid->element != TG_I32 && grid->element != TG_I64))
        refuse(v, module->grid, "the kernel needs a grid: an integer that says how many programs to launch");
    bool *on_host = ARENA_NEW(v->arena, bool, module->node_count);
    for (Value value = 1; value < module->node_count; value++) {
        const Node *node = node_of(v, value);
        on_host[value] = node->op == OP_RESIDENT_PROGRAMS;
        for (int i = 0; i < node->operand_count; i++)
            on_host[value] |= on_host[node->operands[i]];
        if (on_host[value] && !op_has(node->op, OP_PURE))
            refuse(v, value,
                   "resident_programs is known only to the grid's expression: use program_count here");
    }
}

static void verify_roles(const Verifier *v)
{
    int warps = 0, first_warp = 0, depth = 0;
    Value last_role = 0;
    for (Value value = 1; value < v->module->node_count; value++) {
        const Node *node = node_of(v, value);
        depth += op_has(node->op, OP_OPENS) - (node->op == OP_END);
        if (node->op == OP_ROLE) {
            first_warp = warps;
            warps += constant_operand(v, value, 0);
            last_role = value;
        } else if (last_role && !node->block && node->op != OP_END && node->op != OP_CONSTANT &&
                   (!op_has(node->op, OP_PURE) || node->type.kind == KIND_REGISTERS)) {
            refuse(v, value,
                   "roles must be the kernel's last statements: move this into a role or before them");
        }
        if (node->op == OP_MMA_ASYNC && first_warp % 4)
            refuse(v, value,
                   "mma_async needs a role that starts at a multiple of 4 warps, but this one starts at "
                   "warp %d: reorder or widen the roles",
                   first_warp);
        if ((node->op == OP_TURN_WAIT || node->op == OP_TURN_PASS) && !last_role)
            refuse(v, value, "turns are taken by the teams of a role, and this is in no role");
    }
    if (depth)
        refuse(v, 0, "a block is never closed");
    if (last_role && warps != v->module->warps)
        refuse(v, last_role, "the roles have %d warps in all, but the block has %d", warps, v->module->warps);
}

/* ---- Pipes ---- */

typedef struct Stages {
    int unread, read; /* of a lockstep pipe: committed but not waited for; waited for but not released */
} Stages;

typedef struct PipeUse {
    Value pipe;
    Value first[OP_COUNT]; /* of each kind of op on it */
    Value filling;         /* the acquire whose commit is still to come */
    Stages stages, at_entry[IR_MAX_DEPTH + 1];
    int depth;
} PipeUse;

static void verify_stage_access(const Verifier *v, PipeUse *use, Value value)
{
    const Node *node = node_of(v, value);
    bool tma = node_of(v, use->pipe)->pipe.tma;
    for (int i = 0; i < node->operand_count; i++) {
        const Type *view = &node_of(v, node->operands[i])->type;
        if (view->kind != KIND_SHARED || !view->stage || node_of(v, view->stage)->type.root != use->pipe)
            continue;
        bool writes = i == 0 && (node->op == OP_COPY || node->op == OP_MULTICAST || node->op == OP_STORE);
        if (!writes && node_of(v, view->stage)->op == OP_ACQUIRE)
            refuse(v, value,
                   "a stage from acquire is only to be filled: commit it, and read the one that wait gives");
        if (!writes && node->op == OP_COPY)
            refuse(v, value, "a stage cannot be copied to a tensor: load it and store it");
        if (!writes && !tma && use->stages.read == 0)
            refuse(v, value, "this stage of '%s' has been released: release it after its last use",
                   name_of(v, use->pipe));
        if (writes && view->stage != use->filling)
            refuse(v, value, "a stage can be filled only between its acquire and its commit");
        if (writes && tma && (node->op == OP_STORE || node->block != node_of(v, use->filling)->block))
            refuse(v, value, "a TMA stage is filled by copies that stand in the same block as its acquire");
        if (node->op == OP_MULTICAST)
            use->first[OP_MULTICAST] = value;
    }
}

static void count_stages(const Verifier *v, PipeUse *use, Value value)
{
    Op op = node_of(v, value)->op;
    Stages *stages = &use->stages;
    const char *name = name_of(v, use->pipe);
    int depth = node_of(v, use->pipe)->pipe.depth;
    if (op == OP_SKIP ||
        role_of(v, value) != role_of(v, use->first[OP_ACQUIRE] ? use->first[OP_ACQUIRE] : value))
        refuse(v, value,
               "one team fills and reads '%s' in lockstep: declare it tma to share it between teams", name);
    if (op == OP_ACQUIRE && stages->unread + stages->read == depth)
        refuse(v, value, "all %d stages of '%s' are in use, so this would wait for ever: release one first",
               depth, name);
    if (op == OP_WAIT && stages->unread == 0)
        refuse(v, value, "no stage of '%s' has been committed, so this would wait for ever", name);
    if (op == OP_RELEASE && stages->read == 0)
        refuse(v, value, "no stage of '%s' is held here: a release follows a wait", name);
    stages->unread += (op == OP_COMMIT) - (op == OP_WAIT);
    stages->read += (op == OP_WAIT) - (op == OP_RELEASE);
}

static void verify_pipe_op(const Verifier *v, PipeUse *use, Value value)
{
    const Node *node = node_of(v, value);
    const char *name = name_of(v, use->pipe);
    Value role = role_of(v, value);
    if (node->op == OP_ACQUIRE && use->filling)
        refuse(v, value, "the last stage that was acquired from '%s' has not been committed", name);
    if (node->op == OP_COMMIT && (!use->filling || node_of(v, use->filling)->block != node->block))
        refuse(v, value, "a commit must follow an acquire of '%s' in the same block", name);
    if (node->op == OP_ACQUIRE || node->op == OP_COMMIT)
        use->filling = node->op == OP_ACQUIRE ? value : 0;
    if (!use->first[node->op])
        use->first[node->op] = value;
    if (node->op == OP_ACQUIRE &&
        (role != role_of(v, use->first[OP_ACQUIRE]) || (role && constant_operand(v, role, 2) > 1)))
        refuse(v, value, "only one team may fill '%s'", name);
    if (node->op == OP_RELEASE && !role != !role_of(v, use->first[OP_RELEASE]))
        refuse(v, value, "'%s' cannot be read both before the roles and in one", name);
    if (!node_of(v, use->pipe)->pipe.tma)
        count_stages(v, use, value);
}

static void verify_balance(const Verifier *v, PipeUse *use, Value value)
{
    Op op = node_of(v, value)->op;
    if (op_has(op, OP_OPENS)) {
        use->at_entry[++use->depth] = use->stages;
        return;
    }
    const Stages *before = &use->at_entry[use->depth];
    bool ends_role = use->depth == 1 && role_of(v, use->first[OP_ACQUIRE]);
    int unread = use->stages.unread - before->unread, read = use->stages.read - before->read;
    const char *cure = read > 0     ? "this one lacks a release"
                       : read < 0   ? "this one has a release too many"
                       : unread < 0 ? "this one lacks a commit"
                                    : "this one only fills it, so unroll it or add the wait";
    if (!ends_role && (unread || read))
        refuse(v, value, "a loop or branch must commit, wait for and release equally many stages of '%s': %s",
               name_of(v, use->pipe), cure);
    use->depth -= op == OP_END;
}

/* Blocks that fetch for each other would wait for ever if one of them took another path. */
static void verify_cluster_agrees(const Verifier *v, const PipeUse *use)
{
    for (Value value = use->pipe; value < v->module->node_count; value++) {
        const Node *node = node_of(v, value);
        if (node->op != OP_ACQUIRE || node->operands[0] != use->pipe)
            continue;
        for (Value block = node->block; block; block = node_of(v, block)->block) {
            Value opener = block;
            while (node_of(v, opener)->op == OP_ELSE)
                for (opener--; node_of(v, opener)->op != OP_IF ||
                               node_of(v, opener)->block != node_of(v, block)->block;)
                    opener--;
            if (node_of(v, opener)->varies)
                refuse(v, opener,
                       "'%s' is filled by multicast, so this must not depend on a variable or on the "
                       "block's place in its cluster",
                       name_of(v, use->pipe));
        }
    }
}

static void verify_pipe(const Verifier *v, Value pipe)
{
    PipeUse *use = ARENA_NEW(v->arena, PipeUse, 1);
    use->pipe = pipe;
    for (Value value = pipe + 1; value < v->module->node_count; value++) {
        const Node *node = node_of(v, value);
        if (op_has(node->op, OP_OPENS) || node->op == OP_ELSE || node->op == OP_END)
            verify_balance(v, use, value);
        else if (node->op >= OP_ACQUIRE && node->op <= OP_SKIP && node->operands[0] == pipe)
            verify_pipe_op(v, use, value);
        else if (!op_has(node->op, OP_PURE))
            verify_stage_access(v, use, value);
    }
    const char *name = name_of(v, pipe);
    if (use->filling)
        refuse(v, use->filling, "this stage of '%s' is never committed", name);
    if (use->first[OP_WAIT] && !use->first[OP_COMMIT])
        refuse(v, use->first[OP_WAIT], "nothing fills '%s', so this would wait for ever", name);
    if (use->first[OP_COMMIT] && !use->first[OP_WAIT])
        refuse(v, use->first[OP_COMMIT], "nothing waits for the stages of '%s'", name);
    for (Value at = use->first[OP_ACQUIRE]; at && !use->first[OP_RELEASE]; at = node_of(v, at)->block)
        if (node_of(v, at)->op == OP_FOR)
            refuse(v, use->first[OP_ACQUIRE],
                   "nothing releases the stages of '%s', so this loop would run out of them", name);
    if (node_of(v, pipe)->pipe.drained && use->first[OP_COMMIT] && !use->first[OP_RELEASE])
        refuse(v, use->first[OP_COMMIT], "'%s' is declared drained, but nothing releases its stages", name);
    if (node_of(v, pipe)->pipe.drained && use->first[OP_COMMIT] && !role_of(v, use->first[OP_COMMIT]))
        refuse(v, use->first[OP_COMMIT], "'%s' is declared drained, so a role must fill it", name);
    if (use->first[OP_MULTICAST] && v->module->cluster[0] * v->module->cluster[1] > 1)
        verify_cluster_agrees(v, use);
}

/* ---- Accumulators in flight ---- */

/* For each register tile that mma_async uses: how many later ones were issued, at the least, or AT_REST. */
enum { AT_REST = 127, OLDEST = 8 };

typedef struct Flight {
    char age[IR_MAX_ASYNC_TILES];
} Flight;

typedef struct FlightWalk {
    int *slot; /* by Value, from 1 */
    Value tiles[IR_MAX_ASYNC_TILES];
    int count;
    Flight **carried; /* by loop: the state at the end of its body */
    Flight now, other_path[IR_MAX_DEPTH + 1];
    Value open[IR_MAX_DEPTH + 1];
} FlightWalk;

static bool merge(Flight *into, const Flight *from)
{
    bool changed = false;
    for (int i = 0; i < IR_MAX_ASYNC_TILES; i++)
        if (from->age[i] < into->age[i]) {
            into->age[i] = from->age[i];
            changed = true;
        }
    return changed;
}

static void follow_op(const Verifier *v, FlightWalk *walk, Value value)
{
    const Node *node = node_of(v, value);
    for (int i = 0; i < node->operand_count; i++) {
        int slot = walk->slot[node->operands[i]];
        bool only_layout =
            node->op == OP_IOTA || (i == 1 && ((node->op >= OP_BROADCAST && node->op <= OP_BROADCAST_B) ||
                                               (node->op >= OP_LOAD && node->op <= OP_LOAD_B)));
        bool can_change = node_of(v, node->operands[i])->op == OP_VAR;
        if (slot && can_change && walk->now.age[slot - 1] != AT_REST && !only_layout &&
            node->op != OP_MMA_ASYNC)
            refuse(v, value, "an mma_async may still be using '%s': put an mma_wait before this",
                   name_of(v, node->operands[i]));
    }
    for (int i = 0; i < walk->count; i++) {
        char *age = &walk->now.age[i];
        if (node->op == OP_MMA_WAIT && *age >= constant_operand(v, value, 0))
            *age = AT_REST;
        else if (node->op == OP_MMA_ASYNC &&
                 (walk->tiles[i] == node->operands[0] || walk->tiles[i] == node->operands[1]))
            *age = 0;
        else if (node->op == OP_MMA_ASYNC && *age < OLDEST)
            ++*age;
    }
}

static void expect_rest(const Verifier *v, const FlightWalk *walk, Value block, bool all)
{
    for (int i = 0; i < walk->count; i++)
        if (walk->now.age[i] != AT_REST && (all || node_of(v, walk->tiles[i])->block == block))
            refuse(v, walk->tiles[i],
                   "an mma_async may still be using '%s' when its block ends: add mma_wait 0",
                   name_of(v, walk->tiles[i]));
}

/* Returns whether a loop's body ended in a state that its start had not been checked for. */
static bool follow_flights(const Verifier *v, FlightWalk *walk)
{
    bool changed = false;
    int depth = 0;
    memset(&walk->now, AT_REST, sizeof walk->now);
    for (Value value = 1; value < v->module->node_count; value++) {
        Op op = node_of(v, value)->op;
        if (op == OP_FOR && !walk->carried[value])
            *(walk->carried[value] = ARENA_NEW(v->arena, Flight, 1)) = walk->now;
        if (op_has(op, OP_OPENS)) {
            walk->open[++depth] = value;
            walk->other_path[depth] = walk->now;
            if (op == OP_FOR)
                merge(&walk->now, walk->carried[value]);
        } else if (op == OP_ELSE || op == OP_END) {
            Value block = walk->open[depth];
            Flight reached = walk->now;
            expect_rest(v, walk, block, node_of(v, block)->op == OP_ROLE);
            if (walk->carried[block])
                changed |= merge(walk->carried[block], &reached);
            walk->now = walk->other_path[depth];
            walk->other_path[depth] = reached;
            walk->open[depth] = value;
            if (op == OP_END)
                merge(&walk->now, &walk->other_path[depth--]);
        } else {
            follow_op(v, walk, value);
        }
    }
    expect_rest(v, walk, 0, true);
    return changed;
}

static void verify_flights(const Verifier *v)
{
    FlightWalk *walk = ARENA_NEW(v->arena, FlightWalk, 1);
    walk->slot = ARENA_NEW(v->arena, int, v->module->node_count);
    walk->carried = ARENA_NEW(v->arena, Flight *, v->module->node_count);
    for (Value value = 1; value < v->module->node_count; value++)
        for (int i = 0; i < 2 && node_of(v, value)->op == OP_MMA_ASYNC; i++) {
            Value operand = node_of(v, value)->operands[i];
            if (node_of(v, operand)->type.kind != KIND_REGISTERS || walk->slot[operand])
                continue;
            if (walk->count == IR_MAX_ASYNC_TILES)
                refuse(v, value, "mma_async may use at most %d register tiles in a kernel",
                       IR_MAX_ASYNC_TILES);
            walk->tiles[walk->count++] = operand;
            walk->slot[operand] = walk->count;
        }
    while (walk->count && follow_flights(v, walk))
        continue;
}

void ir_verify(Arena *arena, const Module *module)
{
    Verifier v = {arena, module};
    verify_launch(&v);
    verify_roles(&v);
    for (Value value = 1, pipes = 0; value < module->node_count; value++) {
        if (ir_node(module, value)->op != OP_PIPE)
            continue;
        if (++pipes > IR_MAX_PIPES)
            refuse(&v, value, "a kernel may have at most %d pipes", IR_MAX_PIPES);
        verify_pipe(&v, value);
    }
    verify_flights(&v);
}
