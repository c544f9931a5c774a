#include "ir/typing.h"

#include "ir/fold.h"

static const Type statement = {.kind = KIND_VOID};
static const Type index_type = {.kind = KIND_SCALAR, .element = TG_I32, .shape = {1, 1}};

static const char *describe(const Builder *b, Value value)
{
    const Node *node = ir_node(b->module, value);
    const char *type = ir_describe(b->arena, &node->type);
    return node->name ? arena_format(b->arena, "'%s' (%s)", node->name, type) : type;
}

static Type expect_kinds(const Builder *b, Value value, unsigned kinds, const char *wanted)
{
    Type type = ir_type(b, value);
    if (!(kinds & (1u << type.kind)))
        ir_fail(b, "expected %s, but got %s", wanted, describe(b, value));
    if (type.kind == KIND_SHARED && !type.stage && ir_node(b->module, type.root)->shared.pipe)
        ir_fail(b, "%s belongs to a pipe: take it from a stage that acquire or wait gave",
                describe(b, value));
    return type;
}

static Type expect_number(const Builder *b, Value value)
{
    return expect_kinds(b, value, 1 << KIND_SCALAR | 1 << KIND_REGISTERS, "a scalar or a tile in registers");
}

static Type expect_view(const Builder *b, Value value)
{
    return expect_kinds(b, value, 1 << KIND_GLOBAL | 1 << KIND_SHARED, "a tile in global or shared memory");
}

static void expect_scalar(const Builder *b, Value value, tg_type element, const char *what)
{
    Type type = ir_type(b, value);
    if (type.kind != KIND_SCALAR || type.element != element)
        ir_fail(b, "%s must be a scalar %s, but is %s", what, type_name(element), describe(b, value));
}

int ir_expect_constant(Builder *b, Value value, const char *what, int least, int most)
{
    int64_t integer;
    if (!ir_is_integer_constant(b->module, value, &integer))
        ir_fail(b, "%s must be an integer that is known at compile time, but is %s", what,
                describe(b, value));
    if (integer < least || integer > most)
        ir_fail(b, "%s is %lld, but must be from %d to %d", what, (long long)integer, least, most);
    return (int)integer;
}

static void expect_team(const Builder *b, const Layout *layout)
{
    if (layout_threads(layout) != ir_team_threads(b))
        ir_fail(b, "the layout is for %d warps, but %d run this code: make the two agree",
                layout_threads(layout) / WARP_SIZE, ir_team_threads(b) / WARP_SIZE);
}

static const Layout *expect_layout(const Builder *b, Value value)
{
    return expect_kinds(b, value, 1 << KIND_LAYOUT | 1 << KIND_REGISTERS, "a layout or a tile in registers")
        .layout;
}

static Type with_layout(const Builder *b, Kind kind, tg_type element, Layout layout)
{
    int count = layout_registers(&layout, AXIS_ROW) * layout_registers(&layout, AXIS_COLUMN);
    if (count * (layout.family == LAYOUT_WMMA ? 8 : 1) > IR_MAX_REGISTERS)
        ir_fail(b, "a thread would hold more than %d elements of this tile: use a smaller tile or more warps",
                IR_MAX_REGISTERS);
    if (kind == KIND_REGISTERS)
        expect_team(b, &layout);
    Layout *kept = ARENA_NEW(b->arena, Layout, 1);
    *kept = layout;
    return (Type){.kind = kind,
                  .element = element,
                  .shape = {layout_extent(kept, AXIS_ROW), layout_extent(kept, AXIS_COLUMN)},
                  .layout = kept};
}

/* ---- Maps ---- */

static Value coerce(Builder *b, Value value, tg_type to)
{
    const Node *node = ir_node(b->module, value);
    tg_type from = node->type.element;
    if (node->op != OP_CONSTANT || from == to || from == TG_BOOL || to == TG_BOOL)
        return value;
    bool fits =
        type_is_float(to) ||
        (!type_is_float(from) && (to == TG_I64 || node->constant.integer == (int32_t)node->constant.integer));
    return fits ? ir_cast(b, value, to) : value;
}

/* The type of the operands that are not constants; failing that, the widest. */
static tg_type common_element(const Builder *b, int count, const Value *operands)
{
    static const int width[] = {[TG_BOOL] = 1, [TG_I32] = 2, [TG_I64] = 3, [TG_F32] = 4, [TG_F64] = 5};
    tg_type widest = TG_TYPE_DEFAULT;
    for (int i = 0; i < count; i++) {
        tg_type element = expect_number(b, operands[i]).element;
        if (ir_node(b->module, operands[i])->op != OP_CONSTANT)
            return element;
        if (width[element] > width[widest])
            widest = element;
    }
    return widest;
}

/* Fails unless `value` is a scalar, or has the layout of `whole` or of one of its rows or columns. */
static void expect_fit(const Builder *b, Value value, const Type *whole)
{
    Type part = expect_number(b, value);
    if (part.kind == KIND_SCALAR)
        return;
    if (whole->kind == KIND_SCALAR)
        ir_fail(b, "expected a scalar, but got %s", describe(b, value));
    Layout wanted = *whole->layout;
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++) {
        if (part.shape[axis] != 1 && part.shape[axis] != whole->shape[axis])
            ir_fail(b, "%s does not fit a tile of [%d, %d]: each side must be the same, or 1",
                    describe(b, value), whole->shape[0], whole->shape[1]);
        if (part.shape[axis] != whole->shape[axis])
            wanted = layout_reduced(&wanted, axis);
    }
    if (!layout_equal(part.layout, &wanted))
        ir_fail(b,
                "the layouts differ: %s has the %s, where the %s is needed. Load or build it with the other "
                "tile as its layout, or pass it through shared memory",
                describe(b, value), ir_describe_layout(b->arena, part.layout),
                ir_describe_layout(b->arena, &wanted));
}

static Type common_shape(const Builder *b, int count, const Value *operands)
{
    Type whole = expect_number(b, operands[0]);
    for (int i = 1; i < count; i++) {
        Type type = expect_number(b, operands[i]);
        if (type.kind == KIND_SCALAR)
            continue;
        bool taller = type.shape[0] > whole.shape[0], wider = type.shape[1] > whole.shape[1];
        if (taller && type.shape[1] == 1 && whole.shape[0] == 1 && whole.shape[1] > 1)
            whole = with_layout(b, KIND_REGISTERS, type.element, layout_crossed(type.layout, whole.layout));
        else if (wider && type.shape[0] == 1 && whole.shape[1] == 1 && whole.shape[0] > 1)
            whole = with_layout(b, KIND_REGISTERS, type.element, layout_crossed(whole.layout, type.layout));
        else if (whole.kind == KIND_SCALAR || taller || wider)
            whole = type;
    }
    for (int i = 0; i < count; i++)
        expect_fit(b, operands[i], &whole);
    return whole;
}

static Type infer_map(Builder *b, Op op, int count, Value *operands)
{
    static const unsigned flag_of[] = {[TG_BOOL] = OP_BOOLS,
                                       [TG_I32] = OP_INTEGERS,
                                       [TG_I64] = OP_INTEGERS,
                                       [TG_F32] = OP_F32,
                                       [TG_F64] = OP_F64};
    int first = op == OP_SELECT;
    if (op == OP_SELECT && expect_number(b, operands[0]).element != TG_BOOL)
        ir_fail(b, "a condition must be bool, but is %s: compare it with 0", describe(b, operands[0]));
    tg_type element = common_element(b, count - first, operands + first);
    if (!(op_table[op].flags & flag_of[element]))
        ir_fail(b, "%s does not take %s: cast to %s first", op_table[op].name, type_name(element),
                op_has(op, OP_F32) ? "f32" : "i32");
    for (int i = first; i < count; i++) {
        operands[i] = coerce(b, operands[i], element);
        if (expect_number(b, operands[i]).element != element)
            ir_fail(b, "%s needs operands of one type, but got %s beside %s: cast one of them",
                    op_table[op].name, describe(b, operands[i]), type_name(element));
    }
    Type type = common_shape(b, count, operands);
    type.element = op_has(op, OP_COMPARES) ? TG_BOOL : element;
    return type;
}

/* ---- Control ---- */

static void expect_variable(const Builder *b, Value value, const char *what)
{
    if (ir_node(b->module, value)->op != OP_VAR)
        ir_fail(b, "%s must be a variable, but %s is not one: declare it with var", what, describe(b, value));
}

static Type infer_assign(Builder *b, Value *operands)
{
    expect_variable(b, operands[0], "what is assigned to");
    Type type = ir_type(b, operands[0]);
    operands[1] = coerce(b, operands[1], type.element);
    if (expect_number(b, operands[1]).element != type.element)
        ir_fail(b, "%s cannot be assigned to %s: cast it", describe(b, operands[1]),
                describe(b, operands[0]));
    expect_fit(b, operands[1], &type);
    return statement;
}

static Type infer_for(Builder *b, const Value *operands)
{
    expect_scalar(b, operands[0], TG_I32, "a loop's start");
    expect_scalar(b, operands[1], TG_I32, "a loop's end");
    expect_scalar(b, operands[2], TG_I32, "a loop's step");
    if (ir_node(b->module, operands[2])->op == OP_CONSTANT)
        ir_expect_constant(b, operands[2], "a loop's step", 1, INT32_MAX);
    return index_type;
}

static Type infer_role(Builder *b, const Value *operands)
{
    if (b->block)
        ir_fail(b, "a role must stand outside every loop, condition and other role");
    int warps = ir_expect_constant(b, operands[0], "a role's number of warps", 1, b->module->warps);
    int registers = ir_expect_constant(b, operands[1], "a role's number of registers", 0, 256);
    int teams = ir_expect_constant(b, operands[2], "a role's number of teams", 1, warps);
    if (registers && (registers < 24 || registers % 8))
        ir_fail(b, "a role cannot have %d registers: use a multiple of 8 from 24 to 256", registers);
    if (warps % teams)
        ir_fail(b, "%d warps do not split into %d equal teams", warps, teams);
    return index_type;
}

/* ---- Layouts and views ---- */

static Type infer_layout(Builder *b, Op op, const Value *operands)
{
    int rows = ir_expect_constant(b, operands[0], "a layout's number of rows", 1, IR_MAX_TILE_SIDE);
    int columns = ir_expect_constant(b, operands[1], "a layout's number of columns", 1, IR_MAX_TILE_SIDE);
    Layout layout;
    if (op == OP_ROW_LAYOUT) {
        int run = ir_expect_constant(b, operands[2], "the length of a run", 1, 64);
        layout = layout_rows(rows, columns, run, ir_team_threads(b));
    } else {
        int down = ir_expect_constant(b, operands[2], "the number of warps down", 1, 32);
        int across = ir_expect_constant(b, operands[3], "the number of warps across", 1, 32 / down);
        layout = (op == OP_MMA_LAYOUT    ? layout_mma
                  : op == OP_WMMA_LAYOUT ? layout_wmma
                                         : layout_fma)(rows, columns, down, across);
    }
    if (layout_extent(&layout, AXIS_ROW) != rows || layout_extent(&layout, AXIS_COLUMN) != columns)
        ir_fail(b, "this layout repeats every [%d, %d] elements, which does not divide a tile of [%d, %d]",
                layout_period(&layout, AXIS_ROW), layout_period(&layout, AXIS_COLUMN), rows, columns);
    return with_layout(b, KIND_LAYOUT, TG_TYPE_DEFAULT, layout);
}

static void expect_transparent(const Builder *b, const Layout *layout, Op op)
{
    if (layout->family == LAYOUT_WMMA)
        ir_fail(b, "%s needs to know where each element is, which wmma hides: go through shared memory",
                op_table[op].name);
}

static Type infer_reduce(Builder *b, Op op, const Value *operands)
{
    Type type = expect_kinds(b, operands[0], 1 << KIND_REGISTERS, "a tile in registers");
    Axis axis = (Axis)ir_expect_constant(b, operands[1], "the axis", 0, 1);
    expect_transparent(b, type.layout, op);
    if (!ir_is_arithmetic(type.element) || type.element == TG_BOOL)
        ir_fail(b, "%s does not take %s: cast to f32 first", op_table[op].name, type_name(type.element));
    for (int i = 0, span = 1; i < LAYOUT_THREAD_DIGITS; i++) {
        const Digit *digit = &type.layout->threads[i];
        span *= digit->extent;
        if (digit->axis == axis && digit->extent > 1 && WARP_SIZE % span)
            ir_fail(b,
                    "several warps share each %s of %s, and a reduction stays inside a warp: lay the warps "
                    "out %s",
                    axis == AXIS_COLUMN ? "row" : "column", describe(b, operands[0]),
                    axis == AXIS_COLUMN ? "down the tile only" : "across the tile only");
    }
    return with_layout(b, KIND_REGISTERS, type.element, layout_reduced(type.layout, axis));
}

static Type infer_slice(Builder *b, int count, const Value *operands)
{
    Type type = expect_kinds(b, operands[0],
                             1 << KIND_TENSOR | 1 << KIND_GLOBAL | 1 << KIND_SHARED | 1 << KIND_REGISTERS,
                             "a tensor or a tile");
    int leading =
        type.kind == KIND_TENSOR ? max_int(ir_node(b->module, operands[0])->operand_count - 2, 0) : 0;
    if (count != 5 + leading)
        ir_fail(b, "%s takes %d indices before its rows and columns, but got %d", describe(b, operands[0]),
                leading, count - 5);
    for (int i = 1; i < count - 2; i++)
        expect_scalar(b, operands[i], TG_I32, "an index");
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++) {
        const char *what = axis == AXIS_ROW ? "the slice's first row" : "the slice's first column";
        Value start = operands[count - 4 + axis];
        int whole = type.kind == KIND_TENSOR ? IR_MAX_TILE_SIDE : type.shape[axis];
        int extent =
            ir_expect_constant(b, operands[count - 2 + axis],
                               axis == AXIS_ROW ? "the slice's height" : "the slice's width", 1, whole);
        if (type.kind == KIND_REGISTERS) {
            int period = layout_period(type.layout, axis);
            if (ir_expect_constant(b, start, what, 0, whole - extent) % period || extent % period)
                ir_fail(b, "a slice of %s must start and end at multiples of %d %s", describe(b, operands[0]),
                        period, axis == AXIS_ROW ? "rows" : "columns");
            type = with_layout(b, KIND_REGISTERS, type.element, layout_resized(type.layout, axis, extent));
        } else if (type.kind != KIND_TENSOR && ir_node(b->module, start)->op == OP_CONSTANT) {
            ir_expect_constant(b, start, what, 0, whole - extent);
        }
        type.shape[axis] = extent;
    }
    if (type.kind == KIND_TENSOR)
        type.kind = KIND_GLOBAL;
    return type;
}

static Type infer_transpose(Builder *b, Value tile)
{
    Type type =
        expect_kinds(b, tile, 1 << KIND_GLOBAL | 1 << KIND_SHARED | 1 << KIND_REGISTERS | 1 << KIND_LAYOUT,
                     "a tile or a layout");
    if (type.layout) {
        expect_transparent(b, type.layout, OP_TRANSPOSE);
        return with_layout(b, type.kind, type.element, layout_transposed(type.layout));
    }
    Type result = type;
    result.shape[0] = type.shape[1];
    result.shape[1] = type.shape[0];
    result.transposed = !type.transposed;
    return result;
}

static Type infer_field(const Builder *b, const Value *operands)
{
    Value pipe = expect_kinds(b, operands[0], 1 << KIND_STAGE, "a pipe's stage").root;
    const Node *tile = ir_node(b->module, operands[1]);
    if (tile->op != OP_SHARED || tile->shared.pipe != pipe)
        ir_fail(b, "%s is not a tile of %s", describe(b, operands[1]), describe(b, pipe));
    Type type = tile->type;
    type.stage = operands[0];
    return type;
}

static Type infer_peer(Builder *b, const Value *operands)
{
    Type type = expect_kinds(b, operands[0], 1 << KIND_SHARED, "a tile in shared memory");
    int blocks = b->module->cluster[0] * b->module->cluster[1];
    expect_scalar(b, operands[1], TG_I32, "a block's rank");
    if (ir_node(b->module, operands[1])->op == OP_CONSTANT)
        ir_expect_constant(b, operands[1], "a block's rank", 0, blocks - 1);
    if (blocks == 1 || type.remote)
        ir_fail(b, "peer needs a cluster of several blocks, and a tile of this block");
    type.remote = true;
    return type;
}

/* ---- Memory ---- */

static void expect_shape(const Builder *b, Value value, int rows, int columns)
{
    Type type = ir_type(b, value);
    if (type.shape[0] != rows || type.shape[1] != columns)
        ir_fail(b, "expected a tile of [%d, %d], but got %s", rows, columns, describe(b, value));
}

static void expect_fragments(const Builder *b, const Layout *layout, Value view, bool accumulator)
{
    Type type = ir_type(b, view);
    if (layout->family != LAYOUT_WMMA)
        return;
    if (type.kind != KIND_SHARED || type.remote || !ir_node(b->module, type.root)->shared.padded)
        ir_fail(b, "wmma fragments go to and from this block's padded shared tiles only, not %s",
                describe(b, view));
    if (accumulator && ((type.element != TG_F32 && type.element != TG_I32) || !layout_is_accumulator(layout)))
        ir_fail(b, "only wmma accumulators of f32 or i32 can be loaded and stored: use load_a or load_b");
}

static Type infer_load(Builder *b, const Value *operands)
{
    Type view = expect_view(b, operands[0]);
    Layout layout = *expect_layout(b, operands[1]);
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++)
        if (view.shape[axis] == 1 && layout.family != LAYOUT_WMMA)
            layout = layout_reduced(&layout, axis);
    expect_shape(b, operands[0], layout_extent(&layout, AXIS_ROW), layout_extent(&layout, AXIS_COLUMN));
    expect_fragments(b, &layout, operands[0], true);
    return with_layout(b, KIND_REGISTERS, view.element, layout);
}

static Type infer_store(const Builder *b, const Value *operands)
{
    Type view = expect_view(b, operands[0]);
    Type tile = expect_kinds(b, operands[1], 1 << KIND_REGISTERS, "a tile in registers");
    expect_shape(b, operands[1], view.shape[0], view.shape[1]);
    if (tile.element != view.element)
        ir_fail(b, "%s cannot be stored in %s: cast it", describe(b, operands[1]), describe(b, operands[0]));
    expect_fragments(b, tile.layout, operands[0], true);
    return statement;
}

static Type infer_copy(const Builder *b, Op op, const Value *operands)
{
    Type to = expect_view(b, operands[0]), from = expect_view(b, operands[1]);
    expect_shape(b, operands[1], to.shape[0], to.shape[1]);
    if (to.kind == from.kind || to.remote || from.remote)
        ir_fail(b,
                "a copy goes between a tensor and this block's shared memory: use load and store otherwise");
    if (op == OP_MULTICAST && (!to.stage || !ir_node(b->module, ir_type(b, to.stage).root)->pipe.tma))
        ir_fail(b, "a multicast must go to a stage of a TMA pipe");
    return statement;
}

/* ---- Products ---- */

static Type operand_type(Builder *b, Value operand, Value accumulator, Axis k_axis)
{
    const Layout *whole = expect_layout(b, accumulator);
    Type type = ir_type(b, operand);
    Axis outer = axis_other(k_axis);
    int k = type.shape[k_axis];
    if (!layout_is_accumulator(whole))
        ir_fail(b, "%s is transposed or reduced, so it cannot be an accumulator", describe(b, accumulator));
    if (type.shape[outer] != layout_extent(whole, outer))
        ir_fail(b, "%s has %d %s, but the accumulator has %d", describe(b, operand), type.shape[outer],
                outer == AXIS_ROW ? "rows" : "columns", layout_extent(whole, outer));
    Layout layout = layout_operand(whole, k_axis, k, type.element);
    if (layout_extent(&layout, k_axis) != k)
        ir_fail(b, "%s is %d deep, but its mma takes multiples of %d", describe(b, operand), k,
                layout_period(&layout, k_axis));
    if (type.kind != KIND_REGISTERS)
        expect_fragments(b, &layout, operand, false);
    return with_layout(b, KIND_REGISTERS, type.element, layout);
}

static Type infer_broadcast_operand(Builder *b, const Value *operands, Axis k_axis)
{
    tg_type element = expect_kinds(b, operands[0], 1 << KIND_SCALAR, "a scalar").element;
    const Layout *whole = expect_layout(b, operands[1]);
    int k = ir_expect_constant(b, operands[2], "the depth", 1, IR_MAX_TILE_SIDE);
    if (whole->family == LAYOUT_WMMA || !layout_is_accumulator(whole))
        ir_fail(b, "%s is not an accumulator in an mma or fma layout", describe(b, operands[1]));
    Layout layout = layout_operand(whole, k_axis, k, element);
    if (layout_extent(&layout, k_axis) != k)
        ir_fail(b, "the depth is %d, but this mma takes multiples of %d", k, layout_period(&layout, k_axis));
    return with_layout(b, KIND_REGISTERS, element, layout);
}

static void expect_wgmma(const Builder *b, const Value *operands, int count)
{
    Type sum = ir_type(b, operands[0]), a = ir_type(b, operands[1]);
    const Layout *layout = sum.layout;
    if (layout->family != LAYOUT_MMA || !layout_is_accumulator(layout) || layout->threads[2].extent % 4 ||
        layout->threads[3].extent != 1)
        ir_fail(b, "mma_async needs an mma layout over 4x1, 8x1, 12x1 or 16x1 warps, but %s has the %s",
                describe(b, operands[0]), ir_describe_layout(b->arena, layout));
    int n = sum.shape[1], step = 32 / type_bytes(a.element);
    if (n > 256 || (a.element == TG_I8 && n > 24 && n % 16))
        ir_fail(b, "mma_async cannot be %d wide: the limit is 256, and i8 takes 8, 24 or multiples of 16", n);
    if (a.element == TG_F64)
        ir_fail(b, "mma_async does not take f64: use mma");
    if (a.shape[1] % step)
        ir_fail(b, "%s is %d deep, but mma_async takes multiples of %d", describe(b, operands[1]), a.shape[1],
                step);
    if (ir_type(b, operands[2]).kind != KIND_SHARED || a.remote || ir_type(b, operands[2]).remote)
        ir_fail(b, "mma_async reads its second operand, and a first that is not in registers, from this "
                   "block's shared memory");
    expect_shape(b, operands[1], sum.shape[0], a.shape[1]);
    expect_shape(b, operands[2], a.shape[1], n);
    if (count == 4)
        expect_scalar(b, operands[3], TG_BOOL, "whether to accumulate");
}

static Type infer_mma(Builder *b, Op op, int count, const Value *operands)
{
    expect_variable(b, operands[0], "an accumulator");
    Type sum = expect_kinds(b, operands[0], 1 << KIND_REGISTERS, "a tile in registers");
    Type factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = expect_kinds(b, operands[1 + i], 1 << KIND_REGISTERS | 1 << KIND_SHARED,
                                  "a tile in registers or shared memory");
    tg_type element = factors[0].element;
    if (factors[1].element != element || factors[0].shape[1] != factors[1].shape[0])
        ir_fail(b, "%s cannot be multiplied by %s: the types and the inner sizes must agree",
                describe(b, operands[1]), describe(b, operands[2]));
    if (element > TG_I8 || (element == TG_F32 && sum.layout->family != LAYOUT_PLAIN))
        ir_fail(b, "tensor cores do not multiply %s: cast to tf32, f16 or another of their types",
                type_name(element));
    if (sum.element != type_accumulator(element))
        ir_fail(b, "products of %s are summed in %s, but the accumulator is %s", type_name(element),
                type_name(type_accumulator(element)), describe(b, operands[0]));
    if (op == OP_MMA_ASYNC)
        expect_wgmma(b, operands, count);
    for (int i = 0; i < 2; i++) {
        if (op == OP_MMA_ASYNC && factors[i].kind == KIND_SHARED)
            continue;
        Type wanted = operand_type(b, operands[1 + i], operands[0], i == 0 ? AXIS_COLUMN : AXIS_ROW);
        if (factors[i].kind == KIND_REGISTERS && !layout_equal(factors[i].layout, wanted.layout))
            ir_fail(b, "%s has the %s, but this mma needs the %s: read it with %s",
                    describe(b, operands[1 + i]), ir_describe_layout(b->arena, factors[i].layout),
                    ir_describe_layout(b->arena, wanted.layout), i == 0 ? "load_a" : "load_b");
    }
    return statement;
}

Type ir_infer(Builder *b, Op op, int count, Value *operands)
{
    for (int i = 0; i < count; i++) {
        Type type = ir_type(b, operands[i]);
        if (type.kind != KIND_REGISTERS)
            continue;
        expect_team(b, type.layout);
        if (type.layout->wmma_operand && op != OP_MMA)
            ir_fail(b, "%s is a wmma operand, which is opaque and can only be given to mma",
                    describe(b, operands[i]));
    }
    switch (op) {
    case OP_VAR:
    case OP_SNAPSHOT:
    case OP_CAST:
    case OP_BITCAST:
        return expect_number(b, operands[0]);
    case OP_ASSIGN:
        return infer_assign(b, operands);
    case OP_FOR:
        return infer_for(b, operands);
    case OP_IF:
        expect_scalar(b, operands[0], TG_BOOL, "a condition");
        return statement;
    case OP_ROLE:
        return infer_role(b, operands);
    case OP_PROGRAM_INDEX:
    case OP_PROGRAM_COUNT:
    case OP_RESIDENT_PROGRAMS:
    case OP_CLUSTER_ROW:
    case OP_CLUSTER_COLUMN:
        return index_type;
    case OP_MMA_LAYOUT:
    case OP_WMMA_LAYOUT:
    case OP_FMA_LAYOUT:
    case OP_ROW_LAYOUT:
        return infer_layout(b, op, operands);
    case OP_BROADCAST: {
        Type type = with_layout(b, KIND_REGISTERS, expect_number(b, operands[0]).element,
                                *expect_layout(b, operands[1]));
        expect_fit(b, operands[0], &type);
        return type;
    }
    case OP_BROADCAST_A:
    case OP_BROADCAST_B:
        return infer_broadcast_operand(b, operands, op == OP_BROADCAST_A ? AXIS_COLUMN : AXIS_ROW);
    case OP_IOTA: {
        const Layout *layout = expect_layout(b, operands[0]);
        expect_transparent(b, layout, op);
        Axis axis = (Axis)ir_expect_constant(b, operands[1], "the axis", 0, 1);
        return with_layout(b, KIND_REGISTERS, TG_I32, layout_reduced(layout, axis_other(axis)));
    }
    case OP_REDUCE_SUM:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return infer_reduce(b, op, operands);
    case OP_SLICE:
        return infer_slice(b, count, operands);
    case OP_TRANSPOSE:
        return infer_transpose(b, operands[0]);
    case OP_FIELD:
        return infer_field(b, operands);
    case OP_PEER:
        return infer_peer(b, operands);
    case OP_LOAD:
        return infer_load(b, operands);
    case OP_LOAD_A:
    case OP_LOAD_B:
        expect_view(b, operands[0]);
        return operand_type(b, operands[0], operands[1], op == OP_LOAD_A ? AXIS_COLUMN : AXIS_ROW);
    case OP_STORE:
        return infer_store(b, operands);
    case OP_COPY:
    case OP_MULTICAST:
        return infer_copy(b, op, operands);
    case OP_COPY_WAIT:
    case OP_MMA_WAIT:
        ir_expect_constant(b, operands[0], "the number that may still run", 0, 7);
        return statement;
    case OP_MMA:
    case OP_MMA_ASYNC:
        return infer_mma(b, op, count, operands);
    case OP_ACQUIRE:
    case OP_WAIT:
    case OP_COMMIT:
    case OP_RELEASE:
    case OP_SKIP:
        expect_kinds(b, operands[0], 1 << KIND_PIPE, "a pipe");
        if (op == OP_SKIP)
            expect_scalar(b, operands[1], TG_I32, "the number of stages");
        return op == OP_ACQUIRE || op == OP_WAIT ? (Type){.kind = KIND_STAGE, .root = operands[0]}
                                                 : statement;
    default:
        return op_has(op, OP_ELEMENTWISE) ? infer_map(b, op, count, operands) : statement;
    }
}
