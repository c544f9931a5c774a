/* Tiles in registers: variables, maps, rearrangements and reductions. */
#include "codegen/lowering.h"

tg_type word_type(tg_type type)
{
    return type == TG_BOOL || type == TG_F32 || type == TG_F64 || type == TG_I64 ? type : TG_I32;
}

Tile tile_new(Lowering *l, tg_type type, const Layout *layout)
{
    Tile tile = {.type = type, .layout = layout, .registers = {1, 1}, .fragment = 1};
    for (Axis axis = AXIS_ROW; layout && axis <= AXIS_COLUMN; axis++)
        tile.registers[axis] = layout_registers(layout, axis);
    if (layout && layout->family == LAYOUT_WMMA)
        tile.fragment = 8;
    tile.elements = ARENA_NEW(l->arena, Element, tile_count(&tile));
    return tile;
}

Tile tile_of_scalar(Lowering *l, tg_type type, Value word)
{
    Tile tile = tile_new(l, type, NULL);
    tile.elements[0].word = word;
    return tile;
}

int tile_packing(const Tile *tile, Axis *axis)
{
    *axis = AXIS_COLUMN;
    if (!tile->layout || tile->fragment > 1 || tile->type == TG_BOOL)
        return 1;
    int in_word = max_int(4 / type_bytes(tile->type), 1);
    int down = layout_run(tile->layout, AXIS_ROW, in_word),
        across = layout_run(tile->layout, AXIS_COLUMN, in_word);
    if (down > across)
        *axis = AXIS_ROW;
    return max_int(down, across);
}

/* Each prmt brings in the bytes that one more word has to give. */
Value pack_word(Lowering *l, const Tile *tile, Axis axis, int along, int across, int count)
{
    int size = type_bytes(tile->type), bytes = count * size;
    Element sources[4] = {*tile_element_on(tile, axis, along, across)};
    if (size >= 4)
        return sources[0].word;
    for (int byte = 0; byte < bytes; byte++) {
        sources[byte] = *tile_element_on(tile, axis, along + byte / size, across);
        sources[byte].byte += byte % size;
    }
    for (;;) {
        Value first = sources[0].word, second = first;
        bool in_place = true;
        for (int byte = bytes - 1; byte >= 0; byte--) {
            in_place &= sources[byte].word == first && sources[byte].byte == byte;
            if (sources[byte].word != first)
                second = sources[byte].word;
        }
        if (in_place)
            return first;
        int selector = 0;
        for (int byte = 0; byte < bytes; byte++)
            selector |= (sources[byte].byte + (sources[byte].word == first ? 0 : 4)) << (4 * byte);
        Value merged = emit_value(l, INS_PERMUTE, TG_I32, first, second, selector);
        for (int byte = 0; byte < bytes; byte++)
            if (sources[byte].word == first || sources[byte].word == second)
                sources[byte] = (Element){merged, byte};
    }
}

void unpack_word(const Tile *tile, Axis axis, int along, int across, int count, Value word)
{
    for (int i = 0; i < count; i++)
        *tile_element_on(tile, axis, along + i, across) = (Element){word, i * type_bytes(tile->type)};
}

/* ptxas does not do this itself: it divides by a constant as it would by a register, in some 20 instructions.
 */
Value divide(Lowering *l, Op op, Value dividend, int divisor)
{
    Builder *b = l->b;
    if (divisor == 1 || ir_node(b->module, dividend)->op == OP_CONSTANT)
        return IR(b, op, dividend, ir_int(b, divisor));
    int bits = 32 - __builtin_clz((unsigned)divisor - 1);
    Value sign = IR(b, OP_SHR, dividend, ir_int(b, 31)), quotient;
    if (is_power_of_two(divisor)) {
        Value biased = IR(b, OP_ADD, dividend, IR(b, OP_AND, sign, ir_int(b, divisor - 1)));
        quotient = IR(b, OP_SHR, biased, ir_int(b, bits));
    } else {
        Value wide = ir_cast(b, dividend, TG_I64);
        Value product = IR(b, OP_MUL, wide, ir_integer(b, TG_I64, (INT64_C(1) << (31 + bits)) / divisor + 1));
        Value floored = emit_value(l, INS_BINARY, TG_I64, "shr.s64", product, ir_int(b, 31 + bits));
        quotient = IR(b, OP_SUB, ir_cast(b, floored, TG_I32), sign);
    }
    int multiple = ir_node(b->module, dividend)->multiple;
    Value result = op == OP_DIV ? quotient : IR(b, OP_SUB, dividend, ir_mul_int(b, quotient, divisor));
    Node *node = ir_node(b->module, result);
    if (op == OP_DIV && multiple % divisor == 0)
        node->multiple = max_int(node->multiple, multiple / divisor);
    return result;
}

/* ---- Threads ---- */

static Value thread_digit(Lowering *l, const Layout *layout, int index)
{
    Builder *b = l->b;
    int below = 1, extent = layout->threads[index].extent;
    for (int i = 0; i < index; i++)
        below *= layout->threads[i].extent;
    if (extent == 1)
        return ir_int(b, 0);
    Value digit = is_power_of_two(below)
                      ? IR(b, OP_SHR_UNSIGNED, l->team.thread, ir_int(b, __builtin_ctz(below)))
                      : divide(l, OP_DIV, l->team.thread, below);
    if (is_power_of_two(extent))
        return IR(b, OP_AND, digit, ir_int(b, extent - 1));
    return below * extent == l->team.threads ? digit : divide(l, OP_REM, digit, extent);
}

Value thread_offset(Lowering *l, const Layout *layout, Axis axis, int first)
{
    Value offset = ir_int(l->b, 0);
    for (int i = first; i < LAYOUT_THREAD_DIGITS; i++)
        if (layout->threads[i].axis == axis)
            offset = IR(l->b, OP_ADD, offset,
                        ir_mul_int(l->b, thread_digit(l, layout, i), layout->threads[i].stride));
    return offset;
}

Value holds_original(Lowering *l, const Layout *layout)
{
    Value copy = ir_int(l->b, 0);
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++)
        if (layout->threads[i].axis == AXIS_NONE)
            copy = IR(l->b, OP_OR, copy, thread_digit(l, layout, i));
    return IR(l->b, OP_EQ, copy, ir_int(l->b, 0));
}

/* ---- Rearranging ---- */

static const Tile *operand_tile(const Lowering *l, const Node *node, int index)
{
    return &l->lowered[node->operands[index]].tile;
}

/* The element that lines up with element `index` of a tile that `part` is repeated to fit. */
static Element repeated_element(const Tile *part, const Tile *whole, int index)
{
    int columns = whole->registers[AXIS_COLUMN], at = index / whole->fragment;
    int row = part->registers[AXIS_ROW] == 1 ? 0 : at / columns;
    int column = part->registers[AXIS_COLUMN] == 1 ? 0 : at % columns;
    return tile_element(part, row, column)[index % part->fragment];
}

static Element snapshot(Lowering *l, Element element)
{
    if (ir_node(l->b->module, element.word)->op == OP_VAR)
        element.word = IR(l->b, OP_SNAPSHOT, element.word);
    return element;
}

static Tile repeat(Lowering *l, const Tile *part, const Layout *layout)
{
    Tile tile = tile_new(l, part->type, layout);
    for (int i = 0; i < tile_count(&tile); i++)
        tile.elements[i] = snapshot(l, repeated_element(part, &tile, i));
    return tile;
}

static Tile rearrange(Lowering *l, const Node *node)
{
    const Tile *source = operand_tile(l, node, 0);
    Tile tile = tile_new(l, source->type, node->type.layout);
    int first[2] = {0, 0};
    for (Axis axis = AXIS_ROW; node->op == OP_SLICE && axis <= AXIS_COLUMN; axis++)
        first[axis] = constant_operand(l, node, 1 + axis) / layout_period(source->layout, axis) *
                      source->layout->registers[axis][0].extent;
    for (int row = 0; row < tile.registers[AXIS_ROW]; row++)
        for (int column = 0; column < tile.registers[AXIS_COLUMN]; column++) {
            const Element *from = node->op == OP_SLICE
                                      ? tile_element(source, first[0] + row, first[1] + column)
                                      : tile_element(source, column, row);
            for (int i = 0; i < tile.fragment; i++)
                tile_element(&tile, row, column)[i] = snapshot(l, from[i]);
        }
    return tile;
}

static Tile iota(Lowering *l, const Node *node)
{
    Axis axis = (Axis)constant_operand(l, node, 1);
    Tile tile = tile_new(l, TG_I32, node->type.layout);
    Value first = thread_offset(l, tile.layout, axis, 0);
    for (int i = 0; i < tile_count(&tile); i++)
        tile.elements[i].word = ir_add_int(l->b, first, layout_register_offset(tile.layout, axis, i));
    return tile;
}

/* ---- Variables ---- */

/* Narrow elements are kept packed, as loads give them and tensor cores take them. */
static void write_variable(Lowering *l, const Tile *variable, const Tile *given, bool declares)
{
    Tile value = repeat(l, given, variable->layout);
    Tile flat = *variable;
    Axis axis;
    int count = tile_packing(variable, &axis);
    flat.registers[AXIS_COLUMN] = value.registers[AXIS_COLUMN] *= value.fragment;
    flat.fragment = value.fragment = 1;
    for (int across = 0; across < flat.registers[axis_other(axis)]; across++)
        for (int along = 0; along < flat.registers[axis]; along += count) {
            Value word = pack_word(l, &value, axis, along, across, count);
            if (declares)
                unpack_word(&flat, axis, along, across, count, IR(l->b, OP_VAR, word));
            else
                IR(l->b, OP_ASSIGN, tile_element_on(&flat, axis, along, across)->word, word);
        }
}

Tile lower_variable(Lowering *l, const Node *node)
{
    Tile variable = tile_new(l, node->type.element, node->type.layout);
    write_variable(l, &variable, operand_tile(l, node, 0), true);
    return variable;
}

void lower_assign(Lowering *l, const Node *node)
{
    write_variable(l, operand_tile(l, node, 0), operand_tile(l, node, 1), false);
}

/* ---- Maps ---- */

static Value float_extreme(Lowering *l, Op op, tg_type type, Value x, Value y)
{
    Builder *b = l->b;
    if (type == TG_F32 && target_has(l, INS_EXTREME_OR_NAN))
        return emit_value(l, INS_EXTREME_OR_NAN, type, op_table[op].name, x, y);
    const char *spelling = arena_format(l->arena, "%s.%s", op_table[op].name, type_name(type));
    Value extreme = emit_value(l, INS_BINARY, type, spelling, x, y);
    Value x_is_nan = IR(b, OP_NE, x, x);
    Value either_is_nan = IR(b, OP_OR, x_is_nan, IR(b, OP_NE, y, y));
    return IR(b, OP_SELECT, either_is_nan, IR(b, OP_ADD, x, y), extreme);
}

static Value shift(Lowering *l, Op op, tg_type type, Value x, Value count)
{
    Builder *b = l->b;
    count = ir_cast(b, count, TG_I32);
    count = IR(b, OP_AND, count, ir_int(b, 8 * type_bytes(type) - 1));
    if (type == TG_I32)
        return IR(b, op, x, count);
    return emit_value(l, INS_BINARY, type,
                      op == OP_SHL   ? "shl.b64"
                      : op == OP_SHR ? "shr.s64"
                                     : "shr.u64",
                      x, count);
}

/* div.s32 is a chain of some 200 cycles, and a tile's first load waits for up to three. (x + 1/2) / y is at
 * least 1 / (2 y) from a whole number, and in floats it is off by less than that while x is under 2^21. */
static Value scalar_quotient(Lowering *l, Value x, Value y)
{
    Builder *b = l->b;
    Value inverse = emit_value(l, INS_UNARY, TG_F32, "rcp.approx.ftz.f32", ir_cast(b, y, TG_F32));
    Value middle = ir_cast(b, x, TG_F32);
    middle = IR(b, OP_ADD, middle, ir_real(b, TG_F32, 0.5));
    Value lowered = IR(b, OP_FMA, middle, inverse, ir_real(b, TG_F32, -0.5));
    Value guess = emit_value(l, INS_UNARY, TG_I32, "cvt.rni.s32.f32", lowered);
    Value both_small = ir_with_int(b, OP_LT_UNSIGNED, IR(b, OP_OR, x, y), 1 << 20);
    return emit_value(l, INS_GUESS_OR_DIVIDE, TG_I32, guess, both_small, x, y);
}

static Value divide_scalars(Lowering *l, Op op, Value x, Value y)
{
    Builder *b = l->b;
    Division *last = &l->last_division;
    bool can_change = ir_node(b->module, x)->op == OP_VAR || ir_node(b->module, y)->op == OP_VAR;
    if (can_change || last->dividend != x || last->divisor != y || !ir_is_visible(b, last->quotient))
        *last = (Division){x, y, scalar_quotient(l, x, y)};
    return op == OP_DIV ? last->quotient : IR(b, OP_SUB, x, IR(b, OP_MUL, last->quotient, y));
}

static Value compute(Lowering *l, Op op, tg_type type, int count, const Value *operands)
{
    static const char *const unary[OP_COUNT][2] = {[OP_ROUND] = {"cvt.rni.f32.f32", "cvt.rni.f64.f64"},
                                                   [OP_FLOOR] = {"cvt.rmi.f32.f32", "cvt.rmi.f64.f64"},
                                                   [OP_FAST_EXP2] = {"ex2.approx.ftz.f32"},
                                                   [OP_FAST_LOG2] = {"lg2.approx.ftz.f32"},
                                                   [OP_FAST_RCP] = {"rcp.approx.ftz.f32"},
                                                   [OP_FAST_RSQRT] = {"rsqrt.approx.ftz.f32"}};
    if (unary[op][0])
        return emit_value(l, INS_UNARY, type, unary[op][type == TG_F64], operands[0]);
    if ((op == OP_MIN || op == OP_MAX) && type_is_float(type))
        return float_extreme(l, op, type, operands[0], operands[1]);
    if (op == OP_SHL || op == OP_SHR || op == OP_SHR_UNSIGNED)
        return shift(l, op, type, operands[0], operands[1]);
    int64_t divisor;
    if ((op == OP_DIV || op == OP_REM) && type == TG_I32 &&
        ir_is_integer_constant(l->b->module, operands[1], &divisor) && divisor > 0)
        return divide(l, op, operands[0], (int)divisor);
    return op == OP_BITCAST ? ir_bitcast(l->b, operands[0], type) : ir_op(l->b, op, count, operands);
}

static Tile map(Lowering *l, const Node *node)
{
    Tile tile = tile_new(l, node->type.element, node->type.layout);
    const Tile *parts[3];
    for (int i = 0; i < node->operand_count; i++)
        parts[i] = operand_tile(l, node, i);
    for (int at = 0; at < tile_count(&tile); at++) {
        Value operands[3] = {0};
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = repeated_element(parts[i], &tile, at).word;
        bool divides_scalars = (node->op == OP_DIV || node->op == OP_REM) && node->type.kind == KIND_SCALAR &&
                               tile.type == TG_I32 && ir_node(l->b->module, operands[1])->op != OP_CONSTANT;
        tile.elements[at].word = divides_scalars
                                     ? divide_scalars(l, node->op, operands[0], operands[1])
                                     : compute(l, node->op, tile.type, node->operand_count, operands);
    }
    return tile;
}

/* ---- Reductions ---- */

static Value exchange(Lowering *l, Value value, tg_type type, int lanes)
{
    Builder *b = l->b;
    if (type_bytes(type) == 4)
        return emit_value(l, INS_SHUFFLE_XOR, type, value, lanes);
    Value bits = ir_bitcast(b, value, TG_I64);
    Value low = exchange(l, ir_cast(b, bits, TG_I32), TG_I32, lanes);
    Value high =
        exchange(l, ir_cast(b, shift(l, OP_SHR, TG_I64, bits, ir_int(b, 32)), TG_I32), TG_I32, lanes);
    return ir_bitcast(b, emit_value(l, INS_JOIN, TG_I64, low, high), type);
}

static Tile reduce(Lowering *l, const Node *node)
{
    const Tile *source = operand_tile(l, node, 0);
    Axis axis = (Axis)constant_operand(l, node, 1);
    Op op = node->op == OP_REDUCE_SUM ? OP_ADD : node->op == OP_REDUCE_MAX ? OP_MAX : OP_MIN;
    Tile tile = tile_new(l, source->type, node->type.layout);
    for (int across = 0; across < tile_count(&tile); across++) {
        Value pair[2] = {snapshot(l, *tile_element_on(source, axis, 0, across)).word};
        for (int along = 1; along < source->registers[axis]; along++) {
            pair[1] = tile_element_on(source, axis, along, across)->word;
            pair[0] = compute(l, op, tile.type, 2, pair);
        }
        for (int lanes = 1; lanes < WARP_SIZE; lanes *= 2)
            if (layout_thread_offset(source->layout, axis, lanes)) {
                pair[1] = exchange(l, pair[0], tile.type, lanes);
                pair[0] = compute(l, op, tile.type, 2, pair);
            }
        tile.elements[across].word = pair[0];
    }
    return tile;
}

Tile lower_pure_tile(Lowering *l, const Node *node)
{
    switch (node->op) {
    case OP_SNAPSHOT:
    case OP_BROADCAST:
    case OP_BROADCAST_A:
    case OP_BROADCAST_B:
        return repeat(l, operand_tile(l, node, 0), node->type.layout);
    case OP_SLICE:
    case OP_TRANSPOSE:
        return rearrange(l, node);
    case OP_IOTA:
        return iota(l, node);
    case OP_REDUCE_SUM:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return reduce(l, node);
    case OP_CAST:
        return cast_tile(l, operand_tile(l, node, 0), node->type.element);
    default:
        return map(l, node);
    }
}
