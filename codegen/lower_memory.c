/* Views, and the loads, stores and copies that each thread makes for itself. */
#include "codegen/lowering.h"

enum { VECTOR_BYTES = 16 };

/* ---- Views ---- */

View view_of(Lowering *l, Value node)
{
    const Node *source = tile_node(l, node);
    if (source->op != OP_SHARED && source->op != OP_TENSOR)
        return l->lowered[node].view;
    Value zero = ir_int(l->b, 0);
    View view = {.type = source->type, .origin = {{zero, 0}, {zero, 0}}};
    if (source->op == OP_SHARED)
        view.base = ir_add_int(l->b, l->shared_memory, l->lowered[node].place.offset);
    return view;
}

static Offset moved(Lowering *l, Offset offset, Value distance)
{
    int64_t constant;
    if (ir_is_integer_constant(l->b->module, distance, &constant) && constant >= 0 &&
        offset.constant + constant <= 4 * IR_MAX_TILE_SIDE)
        offset.constant += (int)constant;
    else
        offset.dynamic = IR(l->b, OP_ADD, offset.dynamic, distance);
    return offset;
}

View lower_view(Lowering *l, const Node *node)
{
    Builder *b = l->b;
    View view = view_of(l, node->operands[node->op == OP_FIELD]);
    view.type = node->type;
    if (node->op == OP_FIELD) {
        const Pipe *pipe = &l->lowered[tile_node(l, node->operands[0])->type.root].pipe;
        view.base = IR(b, OP_ADD, view.base,
                       ir_mul_int(b, l->lowered[node->operands[0]].stage_index, pipe->stage_bytes));
    } else if (node->op == OP_PEER) {
        view.base = emit_value(l, INS_TO_PEER, TG_I32, view.base, scalar_of(l, node->operands[1]));
    } else if (node->op == OP_TRANSPOSE) {
        Offset row = view.origin[AXIS_ROW];
        view.origin[AXIS_ROW] = view.origin[AXIS_COLUMN];
        view.origin[AXIS_COLUMN] = row;
    } else {
        int leading = node->operand_count - 5;
        for (int i = 0; i < leading; i++)
            view.leading[i] = scalar_of(l, node->operands[1 + i]);
        for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++)
            view.origin[axis] = moved(l, view.origin[axis], scalar_of(l, node->operands[1 + leading + axis]));
    }
    return view;
}

int offset_multiple(const Lowering *l, Offset offset, int limit)
{
    return power_of_two_factor(offset.constant,
                               min_int(ir_node(l->b->module, offset.dynamic)->multiple, limit));
}

Value tensor_stride(Lowering *l, const Node *tensor, int axis)
{
    if (axis < 0 || (axis == tensor->operand_count - 1 && !tensor->tensor.strided))
        return ir_integer(l->b, TG_I64, axis >= 0);
    return parameter(l, (Slot){.kind = SLOT_STRIDE, .index = tensor->index, .axis = axis});
}

/* ---- One thread's way into a view ---- */

typedef struct Access {
    const View *view;
    const Layout *layout;
    const Node *tensor; /* NULL in shared memory */
    Value thread[2];    /* its first element's position in the view, by Axis */
    /* The rest is for tensors. */
    Value first[2], extent[2], stride_bytes[2]; /* an extent of 0 needs no check */
    Value address, leading_inside;
    int reached[2]; /* how far `address` has been stepped along each axis */
} Access;

static Value in_bytes(Lowering *l, const Node *tensor, int axis)
{
    return ir_mul_int(l->b, tensor_stride(l, tensor, axis), type_bytes(tensor->type.element));
}

static Value checked_extent(Lowering *l, const Node *tensor, int axis)
{
    if (axis < 0)
        return ir_int(l->b, 1);
    return tensor->tensor.unchecked >> axis & 1 ? 0 : scalar_of(l, tensor->operands[axis]);
}

static Value and_inside(Lowering *l, Value inside, Value index, Value extent)
{
    return extent ? IR(l->b, OP_AND, inside, IR(l->b, OP_LT_UNSIGNED, index, extent)) : inside;
}

static Value step_address(Lowering *l, Value address, Value count, Value stride_bytes)
{
    return IR(l->b, OP_ADD, address, IR(l->b, OP_MUL, ir_cast(l->b, count, TG_I64), stride_bytes));
}

static void enter_tensor(Lowering *l, Access *access)
{
    Builder *b = l->b;
    const View *view = access->view;
    const Node *tensor = access->tensor;
    int rank = tensor->operand_count;
    Value address = emit_value(l, INS_TO_GLOBAL, TG_I64,
                               parameter(l, (Slot){.kind = SLOT_POINTER, .index = tensor->index}));
    access->leading_inside = ir_integer(b, TG_BOOL, 1);
    for (int axis = 0; axis < rank - 2; axis++) {
        address = step_address(l, address, view->leading[axis], in_bytes(l, tensor, axis));
        access->leading_inside =
            and_inside(l, access->leading_inside, view->leading[axis], checked_extent(l, tensor, axis));
    }
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++) {
        int stored = axis == view_contiguous_axis(&view->type) ? rank - 1 : rank - 2;
        access->extent[axis] = checked_extent(l, tensor, stored);
        access->stride_bytes[axis] = in_bytes(l, tensor, stored);
        access->first[axis] = IR(b, OP_ADD, view->origin[axis].dynamic, access->thread[axis]);
        address = step_address(l, address, access->thread[axis], access->stride_bytes[axis]);
    }
    /* The origin that was computed later is likelier to change in a loop. Added last, the rest can be
     * hoisted. */
    Axis later = view->origin[AXIS_ROW].dynamic > view->origin[AXIS_COLUMN].dynamic ? AXIS_ROW : AXIS_COLUMN;
    address = step_address(l, address, view->origin[axis_other(later)].dynamic,
                           access->stride_bytes[axis_other(later)]);
    access->address = step_address(l, address, view->origin[later].dynamic, access->stride_bytes[later]);
}

static Access enter(Lowering *l, const View *view, const Layout *layout)
{
    Access access = {.view = view, .layout = layout};
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++)
        access.thread[axis] = thread_offset(l, layout, axis, 0);
    if (view->type.kind == KIND_GLOBAL) {
        access.tensor = tile_node(l, view->type.root);
        enter_tensor(l, &access);
    }
    return access;
}

/* Where a thread's register lies, and whether that is inside the tensor. */
typedef struct Spot {
    Address address;
    Value inside, index[2];
} Spot;

/* Stepping from one row to the next takes one product of the pitch, where each row would take its own. */
static Spot find_spot(Lowering *l, Access *access, Axis axis, int along, int across)
{
    Builder *b = l->b;
    Offset position[2];
    for (Axis each = AXIS_ROW; each <= AXIS_COLUMN; each++)
        position[each] =
            (Offset){access->thread[each],
                     layout_register_offset(access->layout, each, each == axis ? along : across)};
    if (!access->tensor)
        return (Spot){.address = shared_address(l, access->view, position),
                      .inside = ir_integer(b, TG_BOOL, 1)};
    Spot spot = {.inside = access->leading_inside};
    for (Axis each = AXIS_ROW; each <= AXIS_COLUMN; each++) {
        int distance = access->view->origin[each].constant + position[each].constant;
        int64_t stride;
        if (ir_is_integer_constant(b->module, access->stride_bytes[each], &stride))
            spot.address.offset += distance * (int)stride;
        else
            access->address = step_address(l, access->address, ir_int(b, distance - access->reached[each]),
                                           access->stride_bytes[each]);
        access->reached[each] = distance;
        spot.index[each] = ir_add_int(b, access->first[each], distance);
        spot.inside = and_inside(l, spot.inside, spot.index[each], access->extent[each]);
    }
    spot.address.base = access->address;
    return spot;
}

/* How many neighbouring elements are known to be aligned as one. */
static int aligned_elements(const Lowering *l, const View *view)
{
    int size = type_bytes(view->type.element), bytes = VECTOR_BYTES;
    const Node *root = tile_node(l, view->type.root);
    if (view->type.kind == KIND_SHARED)
        bytes = power_of_two_factor(l->lowered[view->type.root].place.pitch, bytes);
    else
        bytes = root->tensor.strided ? size : min_int(root->tensor.align, bytes);
    return offset_multiple(l, view->origin[view_contiguous_axis(&view->type)], bytes / size);
}

/* A vector must also lie wholly inside the tensor or wholly outside it. */
static int whole_elements(Lowering *l, const View *view)
{
    int count = aligned_elements(l, view);
    const Node *root = tile_node(l, view->type.root);
    Value extent = view->type.kind == KIND_GLOBAL ? checked_extent(l, root, root->operand_count - 1) : 0;
    return extent ? min_int(count, ir_node(l->b->module, extent)->multiple) : count;
}

/* ---- Loads and stores ---- */

typedef struct Vector {
    Axis axis;
    int elements, words, in_word;
    const char *space, *suffix;
} Vector;

static Vector choose_vector(Lowering *l, const Access *access)
{
    const Type *type = &access->view->type;
    Vector vector = {.axis = view_contiguous_axis(type),
                     .space = access->tensor ? "global"
                              : type->remote ? "shared::cluster"
                                             : "shared"};
    int limit = min_int(whole_elements(l, access->view),
                        ir_node(l->b->module, access->thread[vector.axis])->multiple);
    vector.elements = layout_run(access->layout, vector.axis, limit);
    int size = type_bytes(type->element), bytes = vector.elements * size;
    vector.words = max_int(bytes / max_int(size, 4), 1);
    vector.in_word = vector.elements / vector.words;
    const char *word = bytes == 1   ? "u8"
                       : bytes == 2 ? "u16"
                                    : instruction_register_type(word_type(type->element));
    vector.suffix = vector.words == 1 ? arena_format(l->arena, ".%s", word)
                                      : arena_format(l->arena, ".v%d.%s", vector.words, word);
    return vector;
}

Tile load_tile(Lowering *l, const View *view, const Layout *layout)
{
    Builder *b = l->b;
    if (view->type.kind == KIND_GLOBAL && view->type.element == TG_TF32) {
        View stored = *view;
        stored.type.element = TG_F32;
        Tile unrounded = load_tile(l, &stored, layout);
        return cast_tile(l, &unrounded, TG_TF32);
    }
    Tile tile = tile_new(l, view->type.element, layout);
    if (move_matrices(l, view, &tile, false))
        return tile;
    Access access = enter(l, view, layout);
    Vector vector = choose_vector(l, &access);
    Value zero = ir_cast(b, ir_int(b, 0), word_type(tile.type));
    for (int across = 0; across < tile.registers[axis_other(vector.axis)]; across++)
        for (int along = 0; along < tile.registers[vector.axis]; along += vector.elements) {
            Spot spot = find_spot(l, &access, vector.axis, along, across);
            int64_t always = false;
            ir_is_integer_constant(b->module, spot.inside, &always);
            Value words[4];
            for (int i = 0; i < vector.words; i++) {
                words[i] = always ? instruction_result(b, word_type(tile.type)) : IR(b, OP_VAR, zero);
                unpack_word(&tile, vector.axis, along + i * vector.in_word, across, vector.in_word, words[i]);
            }
            emit(l, INS_LOAD, spot.inside, vector.space, vector.suffix, (Values){words, vector.words},
                 spot.address);
        }
    return tile;
}

void store_tile(Lowering *l, const View *view, const Tile *tile)
{
    if (move_matrices(l, view, tile, true))
        return;
    Access access = enter(l, view, tile->layout);
    Vector vector = choose_vector(l, &access);
    Value original = holds_original(l, tile->layout);
    for (int across = 0; across < tile->registers[axis_other(vector.axis)]; across++)
        for (int along = 0; along < tile->registers[vector.axis]; along += vector.elements) {
            Spot spot = find_spot(l, &access, vector.axis, along, across);
            Value words[4];
            for (int i = 0; i < vector.words; i++)
                words[i] =
                    pack_word(l, tile, vector.axis, along + i * vector.in_word, across, vector.in_word);
            emit(l, INS_STORE, IR(l->b, OP_AND, spot.inside, original), vector.space, vector.suffix,
                 spot.address, (Values){words, vector.words});
        }
}

/* ---- Copies into shared memory ---- */

/* cp.async fills with zeros whatever it is not told to read, which takes care of every edge. */
static void copy_in_background(Lowering *l, const View *to, const View *from, const Layout *layout, int run)
{
    Builder *b = l->b;
    Access source = enter(l, from, layout), target = enter(l, to, layout);
    Axis axis = view_contiguous_axis(&from->type);
    int size = type_bytes(from->type.element), bytes = run * size;
    const char *level = bytes == VECTOR_BYTES ? "cg" : "ca";
    bool ragged = whole_elements(l, from) < run;
    Value original = holds_original(l, layout);
    for (int across = 0; across < layout_registers(layout, axis_other(axis)); across++)
        for (int along = 0; along < layout_registers(layout, axis); along += run) {
            Spot spot = find_spot(l, &source, axis, along, across);
            Address place = find_spot(l, &target, axis, along, across).address;
            Value count = ir_int(b, run);
            if (ragged)
                count = IR(b, OP_MIN, IR(b, OP_SUB, source.extent[axis], spot.index[axis]), count);
            count = ir_mul_int(b, count, size);
            Value read = IR(b, OP_SELECT, spot.inside, count, ir_int(b, 0));
            emit(l, read == ir_int(b, bytes) ? INS_COPY_WHOLE : INS_COPY_PART, original, level, place,
                 spot.address, bytes, read);
        }
    l->copies_in_background = true;
}

void copy_by_threads(Lowering *l, const View *to, const View *from)
{
    Axis axis = view_contiguous_axis(&from->type);
    tg_type type = from->type.element;
    int length = from->type.shape[axis], lines = from->type.shape[axis_other(axis)];
    int run = power_of_two_factor(length, aligned_elements(l, from));
    int shared_run = to->type.transposed == from->type.transposed ? min_int(run, aligned_elements(l, to)) : 1;
    bool in_background = target_has(l, INS_COPY_PART) && type == to->type.element && type != TG_TF32 &&
                         shared_run * type_bytes(type) >= 4;
    run = in_background ? shared_run : min_int(run, whole_elements(l, from));
    Layout layout = layout_rows(lines, length, run, l->team.threads);
    if (axis == AXIS_ROW)
        layout = layout_transposed(&layout);
    if (layout_registers(&layout, AXIS_ROW) * layout_registers(&layout, AXIS_COLUMN) > 4 * IR_MAX_REGISTERS)
        ir_fail(l->b, "a thread would copy more than %d elements: use a smaller tile or more warps",
                4 * IR_MAX_REGISTERS);
    if (in_background) {
        copy_in_background(l, to, from, &layout, run);
        return;
    }
    Tile tile = load_tile(l, from, &layout);
    if (type != to->type.element)
        tile = cast_tile(l, &tile, to->type.element);
    store_tile(l, to, &tile);
}
