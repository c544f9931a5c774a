#include "ir/builder.h"

#include <math.h>

#include "base/text.h"
#include "ir/fold.h"
#include "ir/typing.h"

const OpInfo op_table[OP_COUNT] = {
#define X(op, name, least, most, flags) [op] = {name, least, most, flags},
#include "ir/ops.def"
#undef X
};

enum { MAX_OPERANDS = 7, MAX_MULTIPLE = 1 << 30 };

/* A slot in the table of pure values. One that reads a variable holds only during its epoch. */
typedef struct Known {
    uint32_t hash;
    Value value;
    int epoch;
} Known;

void ir_fail(const Builder *b, const char *format, ...)
{
    Text text = text_new(b->arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    ir_fail_at(b->arena, b->module, b->line, b->column, "%s", text.data);
}

static Node *node_of(const Builder *b, Value value)
{
    return ir_node(b->module, value);
}

Value ir_append(Builder *b, Node node)
{
    Module *module = b->module;
    if (module->node_count >= IR_MAX_NODES)
        ir_fail(b, "the kernel has grown past the limit of %d operations: unroll less or use smaller tiles",
                IR_MAX_NODES);
    if (node.operand_count > 0) {
        Value *kept = ARENA_NEW(b->arena, Value, node.operand_count);
        node.operands = memcpy(kept, node.operands, (size_t)node.operand_count * sizeof(Value));
    }
    node.line = b->line;
    node.column = b->column;
    node.block = node.op == OP_CONSTANT ? 0 : b->block;
    node.multiple = max_int(node.multiple, 1);
    if (!op_has(node.op, OP_PURE)) {
        node.note = b->note;
        b->note = NULL;
    }
    for (int i = 0; node.op == OP_INSTRUCTION && i < node.instruction.outputs; i++)
        b->epoch += node_of(b, node.operands[i])->op == OP_VAR;
    module->nodes =
        arena_grow(b->arena, module->nodes, module->node_count, &module->node_capacity, sizeof node);
    module->nodes[module->node_count] = node;
    return module->node_count++;
}

Builder *ir_begin(Arena *arena, const char *name)
{
    Builder *b = ARENA_NEW(arena, Builder, 1);
    b->arena = arena;
    b->epoch = 1;
    b->module = ARENA_NEW(arena, Module, 1);
    *b->module = (Module){.name = name, .warps = 1, .cluster = {1, 1}, .blocks_per_sm = 1};
    ir_append(b, (Node){.op = OP_NONE});
    return b;
}

/* ---- Reusing equal values ---- */

bool ir_is_visible(const Builder *b, Value value)
{
    const Node *node = node_of(b, value);
    Value scope = op_has(node->op, OP_OPENS) ? value : node->block;
    Value open = b->block;
    while (open > scope)
        open = node_of(b, open)->block;
    return open == scope;
}

static uint32_t hash_node(const Node *node, int epoch)
{
    uint64_t hash = (uint64_t)node->op << 8 ^ node->type.element ^ (uint64_t)epoch << 16;
    const uint64_t mix = 0x9E3779B97F4A7C15u;
    if (node->op == OP_CONSTANT)
        hash = (hash * mix ^ (uint64_t)node->constant.integer ^ (uint64_t)node->constant.integer >> 32) * mix;
    for (int i = 0; i < node->operand_count; i++)
        hash = (hash * mix ^ (uint64_t)node->operands[i]) * mix;
    return (uint32_t)(hash * mix >> 32);
}

static bool is_same(const Node *a, const Node *b)
{
    if (a->op != b->op || a->type.element != b->type.element || a->operand_count != b->operand_count)
        return false;
    if (b->operands && memcmp(a->operands, b->operands, (size_t)a->operand_count * sizeof(Value)) != 0)
        return false;
    if (a->op == OP_ROW_LAYOUT) /* it depends on the team */
        return layout_equal(a->type.layout, b->type.layout);
    return a->op != OP_CONSTANT || a->constant.integer == b->constant.integer;
}

static void grow_known(Builder *b)
{
    int capacity = max_int(2 * b->known_capacity, 1024);
    Known *known = ARENA_NEW(b->arena, Known, capacity);
    for (int i = 0; i < b->known_capacity; i++) {
        uint32_t at = b->known[i].hash;
        if (!b->known[i].value)
            continue;
        while (known[at & (capacity - 1)].value)
            at++;
        known[at & (capacity - 1)] = b->known[i];
    }
    b->known = known;
    b->known_capacity = capacity;
}

static Value intern(Builder *b, Node node)
{
    int epoch = 0;
    for (int i = 0; i < node.operand_count; i++)
        if (node_of(b, node.operands[i])->op == OP_VAR)
            epoch = b->epoch;
    if (2 * b->known_count >= b->known_capacity)
        grow_known(b);
    uint32_t hash = hash_node(&node, epoch);
    for (uint32_t at = hash;; at++) {
        Known *slot = &b->known[at & (b->known_capacity - 1)];
        bool same = slot->value && slot->hash == hash && slot->epoch == epoch &&
                    is_same(node_of(b, slot->value), &node);
        if (same && ir_is_visible(b, slot->value))
            return slot->value;
        if (same || !slot->value) {
            b->known_count += !same;
            *slot = (Known){hash, ir_append(b, node), epoch};
            return slot->value;
        }
    }
}

/* ---- Constants and declarations ---- */

static Type scalar_type(tg_type element)
{
    return (Type){.kind = KIND_SCALAR, .element = element, .shape = {1, 1}};
}

static Value constant(Builder *b, tg_type type, Constant value)
{
    return intern(
        b, (Node){.op = OP_CONSTANT,
                  .type = scalar_type(type),
                  .constant = value,
                  .multiple = type_is_float(type) ? 1 : power_of_two_factor(value.integer, MAX_MULTIPLE)});
}

Value ir_integer(Builder *b, tg_type type, int64_t value)
{
    return constant(b, type, ir_convert(OP_CAST, TG_I64, type, (Constant){.integer = value}));
}

Value ir_int(Builder *b, int64_t value)
{
    return ir_integer(b, TG_I32, value);
}

/* One NaN stands for all, since the text form cannot tell them apart. */
Value ir_real(Builder *b, tg_type type, double value)
{
    return constant(b, type,
                    ir_convert(OP_CAST, TG_F64, type, (Constant){.real = isnan(value) ? NAN : value}));
}

bool ir_is_integer_constant(const Module *module, Value value, int64_t *integer)
{
    const Node *node = ir_node(module, value);
    if (node->op != OP_CONSTANT || type_is_float(node->type.element))
        return false;
    *integer = node->constant.integer;
    return true;
}

static void expect_parameter_place(const Builder *b, int count, int limit, const char *what)
{
    if (count >= limit)
        ir_fail(b, "a kernel may have at most %d %s", limit, what);
    for (Value value = b->module->node_count - 1; value > 0; value--) {
        Op op = node_of(b, value)->op;
        if (op == OP_SCALAR || op == OP_TENSOR)
            return;
        if (!op_has(op, OP_PURE))
            ir_fail(b, "%s must be declared before pipes, shared tiles and statements", what);
    }
}

Value ir_scalar(Builder *b, const char *name, tg_type type, int multiple)
{
    expect_parameter_place(b, b->module->scalar_count, IR_MAX_SCALARS, "scalars");
    if (!ir_is_arithmetic(type) || type == TG_BOOL)
        ir_fail(b, "a scalar parameter cannot be %s: use i32, i64, f32 or f64", type_name(type));
    if (multiple > 1 && (!is_power_of_two(multiple) || type_is_float(type)))
        ir_fail(b, "'%s' cannot be declared a multiple of %d: that takes an integer and a power of two", name,
                multiple);
    return ir_append(b, (Node){.op = OP_SCALAR,
                               .type = scalar_type(type),
                               .name = name,
                               .index = b->module->scalar_count++,
                               .multiple = multiple});
}

static void expect_storable(const Builder *b, tg_type type)
{
    if (!type_is_valid(type) || type == TG_BOOL)
        ir_fail(b, "%s cannot be kept in memory: use i8", type_name(type));
}

Value ir_tensor(Builder *b, const char *name, tg_type type, int rank, const Value *extents, TensorFacts facts)
{
    expect_parameter_place(b, b->module->tensor_count, IR_MAX_TENSORS, "tensors");
    expect_storable(b, type);
    if (rank < 1 || rank > TG_MAX_RANK)
        ir_fail(b, "'%s' has %d axes, but a tensor has 1 to %d", name, rank, TG_MAX_RANK);
    if (facts.align == 0)
        facts.align = type_bytes(type);
    if (!is_power_of_two(facts.align) || facts.align < type_bytes(type) || facts.align > 256)
        ir_fail(b, "'%s' cannot be aligned to %d bytes: use a power of two from %d to 256", name, facts.align,
                type_bytes(type));
    for (int axis = 0; axis < rank; axis++) {
        const Node *extent = node_of(b, extents[axis]);
        if (extent->type.element != TG_I32 || (extent->op != OP_SCALAR && extent->op != OP_CONSTANT))
            ir_fail(b, "each extent of '%s' must be an i32 constant or an i32 parameter", name);
        if (extent->op == OP_CONSTANT)
            ir_expect_constant(b, extents[axis], "a tensor's extent", 1, MAX_EXTENT);
    }
    return ir_append(b, (Node){.op = OP_TENSOR,
                               .type = {.kind = KIND_TENSOR, .element = type, .root = b->module->node_count},
                               .operand_count = rank,
                               .operands = (Value *)extents,
                               .index = b->module->tensor_count++,
                               .tensor = facts,
                               .name = name});
}

static void expect_outside_blocks(const Builder *b, const char *name)
{
    if (b->block)
        ir_fail(b, "'%s' must be declared outside every loop, condition and role", name);
}

Value ir_pipe(Builder *b, const char *name, PipeFacts facts)
{
    expect_outside_blocks(b, name);
    if (facts.depth < 1 || facts.depth > IR_MAX_STAGES)
        ir_fail(b, "'%s' has %d stages, but a pipe has 1 to %d", name, facts.depth, IR_MAX_STAGES);
    return ir_append(b, (Node){.op = OP_PIPE, .type = {.kind = KIND_PIPE}, .pipe = facts, .name = name});
}

Value ir_shared(Builder *b, const char *name, tg_type type, int rows, int columns, SharedFacts facts)
{
    expect_outside_blocks(b, name);
    expect_storable(b, type);
    if (rows < 1 || columns < 1 || rows > IR_MAX_TILE_SIDE || columns > IR_MAX_TILE_SIDE)
        ir_fail(b, "'%s' is [%d, %d], but each side of a tile must be from 1 to %d", name, rows, columns,
                IR_MAX_TILE_SIDE);
    if (facts.padding < 0 || facts.padding > IR_MAX_TILE_SIDE)
        ir_fail(b, "'%s' has a padding of %d, which must be from 0 to %d", name, facts.padding,
                IR_MAX_TILE_SIDE);
    if (!facts.padded && columns * type_bytes(type) % 16)
        ir_fail(b,
                "the rows of '%s' have %d bytes, but swizzled rows need a multiple of 16: give it a padding",
                name, columns * type_bytes(type));
    if (facts.over && (facts.pipe || node_of(b, facts.over)->op != OP_PIPE))
        ir_fail(b, "'%s' can only lie over a pipe, and only if it is in none itself", name);
    Type tile = {
        .kind = KIND_SHARED, .element = type, .shape = {rows, columns}, .root = b->module->node_count};
    return ir_append(b, (Node){.op = OP_SHARED, .type = tile, .shared = facts, .name = name});
}

/* ---- Folding ---- */

static bool is_integer(const Builder *b, Value value, int64_t wanted)
{
    int64_t integer;
    return ir_is_integer_constant(b->module, value, &integer) && integer == wanted;
}

/* Rules for `x op constant` on integers and bools. */
static Value fold_with_constant(Builder *b, Op op, Value x, int64_t y)
{
    Node node = *node_of(b, x);
    tg_type type = node.type.element;
    int64_t all_ones = type == TG_BOOL ? 1 : -1, inner;
    bool zero_is_neutral = op == OP_ADD || op == OP_SUB || op == OP_OR || op == OP_XOR || op == OP_SHL ||
                           op == OP_SHR || op == OP_SHR_UNSIGNED;
    if ((zero_is_neutral && y == 0) || ((op == OP_MUL || op == OP_DIV) && y == 1) ||
        (op == OP_AND && y == all_ones))
        return x;
    if (node.type.kind != KIND_SCALAR)
        return 0;
    if (((op == OP_MUL || op == OP_AND) && y == 0) || (op == OP_REM && y > 0 && node.multiple % y == 0))
        return ir_integer(b, type, 0);
    if (op == OP_OR && y == all_ones)
        return ir_integer(b, type, y);
    if ((op == OP_ADD || op == OP_MUL) && node.op == op && node_of(b, node.operands[0])->op != OP_VAR &&
        ir_is_integer_constant(b->module, node.operands[1], &inner))
        return IR(b, op, node.operands[0], IR(b, op, node.operands[1], ir_integer(b, type, y)));
    return 0;
}

static Value fold_map(Builder *b, const Node *node)
{
    Constant values[3] = {{0}}, result;
    int constants = 0, count = node->operand_count;
    const Value *operands = node->operands;
    for (int i = 0; i < count; i++)
        if (node_of(b, operands[i])->op == OP_CONSTANT)
            values[constants++] = node_of(b, operands[i])->constant;
    tg_type from = ir_type(b, operands[count - 1]).element, to = node->type.element;
    if (node->op == OP_CAST || node->op == OP_BITCAST) {
        if (from == to)
            return operands[0];
        if (!constants || !ir_is_arithmetic(to))
            return 0;
        result = ir_convert(node->op, from, to, values[0]);
        if (node->op == OP_BITCAST && type_is_float(to) && isnan(result.real))
            return 0; /* a constant would lose the payload */
    } else if (constants == count) {
        if ((node->op >= OP_FAST_EXP2 && node->op <= OP_FAST_RSQRT) ||
            !ir_compute(node->op, from, values, &result))
            return 0;
    } else if (node->op == OP_SELECT) {
        bool known = node_of(b, operands[0])->op == OP_CONSTANT && node->type.kind == KIND_SCALAR;
        return known ? operands[values[0].integer ? 1 : 2] : 0;
    } else {
        bool applies = count == 2 && !type_is_float(from) && node_of(b, operands[1])->op == OP_CONSTANT;
        return applies ? fold_with_constant(b, node->op, operands[0], values[0].integer) : 0;
    }
    return type_is_float(to) ? ir_real(b, to, result.real) : ir_integer(b, to, result.integer);
}

/* An existing value that equals the node, or 0. */
static Value fold(Builder *b, const Node *node)
{
    if (op_has(node->op, OP_ELEMENTWISE))
        return fold_map(b, node);
    if (node->op == OP_CLUSTER_ROW || node->op == OP_CLUSTER_COLUMN)
        return b->module->cluster[node->op == OP_CLUSTER_COLUMN] == 1 ? ir_int(b, 0) : 0;
    if (node->operand_count == 0)
        return 0;
    Value first = node->operands[0];
    const Node *source = node_of(b, first);
    if (node->op == OP_SNAPSHOT)
        return source->op == OP_VAR ? 0 : first;
    if (node->op == OP_TRANSPOSE && source->op == OP_TRANSPOSE)
        return node_of(b, source->operands[0])->op == OP_VAR ? 0 : source->operands[0];
    bool same_shape = source->type.kind == node->type.kind && source->type.shape[0] == node->type.shape[0] &&
                      source->type.shape[1] == node->type.shape[1];
    if (node->op == OP_SLICE && same_shape)
        return is_integer(b, node->operands[1], 0) && is_integer(b, node->operands[2], 0) ? first : 0;
    return node->op == OP_BROADCAST && same_shape ? first : 0;
}

static int known_multiple(const Builder *b, const Node *node)
{
    int64_t of[3] = {1, 1, 1}, y;
    if (node->type.element != TG_I32 && node->type.element != TG_I64)
        return 1;
    for (int i = 0; i < min_int(node->operand_count, 3); i++)
        of[i] = node_of(b, node->operands[i])->multiple;
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MIN:
    case OP_MAX:
    case OP_REM:
    case OP_OR:
    case OP_XOR:
        return min_int((int)of[0], (int)of[1]);
    case OP_AND:
        return max_int((int)of[0], (int)of[1]);
    case OP_SELECT:
        return min_int((int)of[1], (int)of[2]);
    case OP_FOR:
        return min_int((int)of[0], (int)of[2]);
    case OP_MUL:
        return power_of_two_factor(of[0] * of[1], MAX_MULTIPLE);
    case OP_SHL:
        return ir_is_integer_constant(b->module, node->operands[1], &y)
                   ? power_of_two_factor(of[0] << (y & 31), MAX_MULTIPLE)
                   : (int)of[0];
    case OP_DIV:
        return ir_is_integer_constant(b->module, node->operands[1], &y) && y > 0 && of[0] % y == 0
                   ? (int)(of[0] / y)
                   : 1;
    case OP_NEG:
        return (int)of[0];
    default:
        return 1;
    }
}

static unsigned cluster_variation(const Builder *b, const Node *node)
{
    if (node->op == OP_CLUSTER_ROW || node->op == OP_CLUSTER_COLUMN)
        return node->op == OP_CLUSTER_ROW ? VARIES_BY_CLUSTER_ROW : VARIES_BY_CLUSTER_COLUMN;
    if (node->op == OP_VAR)
        return VARIES_BY_CLUSTER_ROW | VARIES_BY_CLUSTER_COLUMN;
    unsigned varies = 0;
    for (int i = 0; i < node->operand_count; i++)
        varies |= node_of(b, node->operands[i])->varies;
    return varies;
}

/* ---- Ops ---- */

static Value add_control(Builder *b, Node node)
{
    if (node.op == OP_ELSE || node.op == OP_END) {
        const Node *open = node_of(b, b->block);
        if (node.op == OP_ELSE ? open->op != OP_IF : b->block == 0)
            ir_fail(b, "this %s belongs to no %s", op_table[node.op].name,
                    node.op == OP_ELSE ? "if" : "block");
        if (open->op == OP_ROLE)
            b->team_threads = 0;
        b->block = open->block;
        b->depth--;
    }
    Value value = ir_append(b, node);
    if (node.op != OP_END) {
        if (++b->depth > IR_MAX_DEPTH)
            ir_fail(b, "blocks are nested deeper than the limit of %d", IR_MAX_DEPTH);
        b->block = value;
    }
    if (node.op == OP_ROLE)
        b->team_threads = (int)(node_of(b, node.operands[0])->constant.integer /
                                node_of(b, node.operands[2])->constant.integer * WARP_SIZE);
    return value;
}

Value ir_current(const Builder *b, Value value)
{
    const Node *node = node_of(b, value);
    return node->op == OP_SNAPSHOT && node->epoch == b->epoch ? node->operands[0] : value;
}

static Value build(Builder *b, Op op, tg_type cast_to, int count, const Value *given)
{
    const OpInfo *info = &op_table[op];
    if (count < info->least_operands || count > info->most_operands)
        ir_fail(b, "%s takes %d operands, but got %d", info->name, info->least_operands, count);
    Value operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < count; i++) {
        if (given[i] <= 0 || given[i] >= b->module->node_count || !ir_is_visible(b, given[i]))
            ir_fail(b, "operand %d of %s is not visible here: it ended with its block", i + 1, info->name);
        operands[i] = op_has(op, OP_PURE) ? ir_current(b, given[i]) : given[i];
    }
    if (op_has(op, OP_COMMUTES) && node_of(b, operands[0])->op == OP_CONSTANT) {
        Value first = operands[0];
        operands[0] = operands[1];
        operands[1] = first;
    }
    Node node = {
        .op = op, .type = ir_infer(b, op, count, operands), .operand_count = count, .operands = operands};
    if (cast_to)
        node.type.element = cast_to;
    node.multiple = known_multiple(b, &node);
    node.varies = cluster_variation(b, &node);
    if (op == OP_SNAPSHOT)
        node.epoch = b->epoch;
    if (op_has(op, OP_PURE)) {
        Value same = fold(b, &node);
        if (!same)
            return intern(b, node);
        return node_of(b, same)->op == OP_VAR ? IR(b, OP_SNAPSHOT, same) : same;
    }
    bool control = op_has(op, OP_OPENS) || op == OP_ELSE || op == OP_END;
    b->epoch += control || op == OP_ASSIGN || op == OP_MMA || op == OP_MMA_ASYNC || op == OP_MMA_WAIT;
    return control ? add_control(b, node) : ir_append(b, node);
}

Value ir_op(Builder *b, Op op, int count, const Value *operands)
{
    if (op == OP_NONE || op_has(op, OP_SPECIAL))
        ir_fail(b, "%s is not an operation that can be called", op_table[op].name);
    return build(b, op, TG_TYPE_DEFAULT, count, operands);
}

Value ir_cast(Builder *b, Value value, tg_type type)
{
    if (!type_is_valid(type))
        ir_fail(b, "a cast needs a type");
    return build(b, OP_CAST, type, 1, &value);
}

Value ir_bitcast(Builder *b, Value value, tg_type type)
{
    tg_type from = ir_type(b, value).element;
    if (!ir_is_arithmetic(from) || !ir_is_arithmetic(type) || type_bytes(from) != type_bytes(type))
        ir_fail(b, "%s cannot be read as %s: bitcast goes between i32 and f32, or i64 and f64",
                type_name(from), type_name(type));
    return build(b, OP_BITCAST, type, 1, &value);
}

Value ir_name(Builder *b, Value value, const char *name)
{
    Node *node = node_of(b, value);
    if (!node->name && node->op != OP_CONSTANT)
        node->name = name;
    return value;
}

Value ir_with_int(Builder *b, Op op, Value value, int64_t constant)
{
    return IR(b, op, value, ir_int(b, constant));
}

Value ir_add_int(Builder *b, Value value, int64_t constant)
{
    return ir_with_int(b, OP_ADD, value, constant);
}

Value ir_mul_int(Builder *b, Value value, int64_t constant)
{
    return ir_with_int(b, OP_MUL, value, constant);
}

Value ir_ceil_div(Builder *b, Value value, Value divisor)
{
    return IR(b, OP_DIV, IR(b, OP_ADD, value, ir_add_int(b, divisor, -1)), divisor);
}

Value ir_slice(Builder *b, Value tile, Value row, Value column, int rows, int columns)
{
    Value height = ir_int(b, rows), width = ir_int(b, columns);
    return IR(b, OP_SLICE, tile, row, column, height, width);
}
