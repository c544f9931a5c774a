/* Copies by the tensor memory accelerator. A tile goes as one or more boxes for each of its slabs. */
#include "codegen/lowering.h"

enum { MAX_BOX = 256, CHUNK_BYTES = 16 };

/* The two ends of a copy, as tile-level views. */
typedef struct Ends {
    Value shared, global;
    bool stores;
} Ends;

static Ends ends_of(const Lowering *l, const Node *node)
{
    bool stores = tile_node(l, node->operands[0])->type.kind == KIND_GLOBAL;
    return (Ends){node->operands[stores], node->operands[!stores], stores};
}

bool copy_uses_tma(const Lowering *l, const Node *node)
{
    const Type *to = &tile_node(l, node->operands[0])->type;
    return to->kind == KIND_GLOBAL ||
           (to->stage && tile_node(l, tile_node(l, to->stage)->type.root)->pipe.tma);
}

static int stored_rows(const Type *view)
{
    return view->shape[axis_other(view_contiguous_axis(view))];
}

static int sharers_along(const Lowering *l, const Node *node, Axis axis)
{
    unsigned varies = tile_node(l, node->operands[0])->varies | tile_node(l, node->operands[1])->varies;
    return varies & (axis == AXIS_ROW ? VARIES_BY_CLUSTER_ROW : VARIES_BY_CLUSTER_COLUMN)
               ? 1
               : l->tiles->cluster[axis];
}

int copy_sharers(const Lowering *l, const Node *node)
{
    const Type *to = &tile_node(l, node->operands[0])->type;
    if (node->op != OP_MULTICAST || tile_node(l, to->root)->shared.padded)
        return 1;
    return sharers_along(l, node, AXIS_ROW) * sharers_along(l, node, AXIS_COLUMN);
}

/* Blocks that cannot cut a tile into equal bands of whole swizzle patterns take turns to fetch all of it. */
static int count_bands(const Lowering *l, const Node *node)
{
    int sharers = copy_sharers(l, node);
    return stored_rows(&tile_node(l, ends_of(l, node).shared)->type) % (8 * sharers) ? 1 : sharers;
}

static void check_tensor(const Lowering *l, const Type *shared, const Type *global, bool stores)
{
    const Node *tensor = tile_node(l, global->root);
    int size = type_bytes(global->element), rank = tensor->operand_count;
    if (!target_has(l, INS_TMA_LOAD))
        ir_fail(l->b, "this copy needs TMA, which came with sm_90, but the target is %s: %s", l->target->name,
                stores ? "load the tile and store it" : "use a pipe without tma");
    if (shared->element != global->element || shared->transposed != global->transposed)
        ir_fail(
            l->b,
            "TMA neither converts nor transposes: give both ends of the copy one type and one orientation");
    if (tensor->tensor.align < CHUNK_BYTES || tensor->tensor.strided)
        ir_fail(l->b, "TMA needs '%s' to be declared with dense rows aligned to 16 bytes", tensor->name);
    if (rank == 1 && stored_rows(global) > 1)
        ir_fail(l->b, "'%s' is a single row, but the copy has %d", tensor->name, stored_rows(global));
    if (stores && tile_node(l, tensor->operands[rank - 1])->multiple * (int64_t)size < CHUNK_BYTES)
        ir_fail(l->b,
                "TMA writes 16 bytes at a time, so the last extent of '%s' must be declared a multiple of %d",
                tensor->name, CHUNK_BYTES / size);
}

static Slot box_of(const Lowering *l, const Node *node)
{
    Ends ends = ends_of(l, node);
    const Type *shared = &tile_node(l, ends.shared)->type, *global = &tile_node(l, ends.global)->type;
    check_tensor(l, shared, global, ends.stores);
    const SharedPlace *place = &l->lowered[shared->root].place;
    const char *name = tile_node(l, shared->root)->name;
    int size = type_bytes(shared->element), rows = stored_rows(shared) / count_bands(l, node);
    int columns = shared->shape[view_contiguous_axis(shared)], box_columns = place->pitch / size;
    if (columns % box_columns || box_columns > MAX_BOX || place->pitch % CHUNK_BYTES)
        ir_fail(
            l->b,
            "TMA moves '%s' in strips of %d columns, padding included, but this copy has %d. A strip must "
            "be a multiple of 16 bytes, and at most %d elements",
            name, box_columns, columns, MAX_BOX);
    int box_rows = rows;
    if (rows > MAX_BOX)
        for (box_rows = MAX_BOX; box_rows > 0 && rows % box_rows;)
            box_rows -= 8;
    if (box_rows == 0)
        ir_fail(l->b, "a TMA copy of more than %d rows needs a multiple of 8, but has %d", MAX_BOX, rows);
    return (Slot){.kind = SLOT_TENSOR_MAP,
                  .index = tile_node(l, global->root)->index,
                  .box_rows = box_rows,
                  .box_columns = box_columns,
                  .swizzle_bytes = place->swizzle > CHUNK_BYTES ? place->swizzle : 0};
}

Value tensor_map(Lowering *l, const Node *node)
{
    return parameter(l, box_of(l, node));
}

/* This block's place among those that share the copy, and a mask of their ranks. */
static Value share_of(Lowering *l, const Node *node, Value *mask)
{
    Builder *b = l->b;
    int down = sharers_along(l, node, AXIS_ROW), across = sharers_along(l, node, AXIS_COLUMN), pattern = 0;
    int height = l->tiles->cluster[AXIS_ROW];
    for (int i = 0; i < down * across; i++)
        pattern |= 1 << (i % down + i / down * height);
    Value row = down > 1 ? cluster_position(l, AXIS_ROW) : ir_int(b, 0);
    Value column = across > 1 ? cluster_position(l, AXIS_COLUMN) : ir_int(b, 0);
    Value first_rank = IR(b, OP_SUB, l->cluster_rank, IR(b, OP_ADD, row, ir_mul_int(b, column, height)));
    *mask = IR(b, OP_SHL, ir_int(b, pattern), first_rank);
    return IR(b, OP_ADD, row, ir_mul_int(b, column, down));
}

/* A tensor map cannot repeat a matrix, so such an axis is encoded with extent 1. */
static Value leading_coordinate(Lowering *l, const View *global, int axis)
{
    Builder *b = l->b;
    const Node *tensor = tile_node(l, global->type.root);
    Value index = global->leading[axis], zero = ir_int(b, 0);
    if (index == zero)
        return zero;
    Value repeats = IR(b, OP_EQ, tensor_stride(l, tensor, axis), zero);
    Value inside = IR(b, OP_LT_UNSIGNED, index, scalar_of(l, tensor->operands[axis]));
    return IR(b, OP_SELECT, IR(b, OP_AND, repeats, inside), zero, index);
}

static void check_origins(const Lowering *l, const View *shared, const View *global, int box_columns)
{
    Axis along = view_contiguous_axis(&shared->type);
    int chunk = CHUNK_BYTES / type_bytes(shared->type.element),
        strip = power_of_two_factor(box_columns, MAX_BOX);
    if (offset_multiple(l, global->origin[along], chunk) < chunk)
        ir_fail(l->b, "TMA needs a slice of '%s' that is known to start at a multiple of %d columns",
                tile_node(l, global->type.root)->name, chunk);
    if (offset_multiple(l, shared->origin[along], strip) < strip ||
        offset_multiple(l, shared->origin[axis_other(along)], 8) < 8)
        ir_fail(l->b,
                "TMA needs a slice of '%s' that is known to start at a multiple of 8 rows and %d columns",
                tile_node(l, shared->type.root)->name, box_columns);
}

void copy_by_tma(Lowering *l, const Node *node)
{
    Builder *b = l->b;
    Ends ends = ends_of(l, node);
    View shared = view_of(l, ends.shared), global = view_of(l, ends.global);
    Slot box = box_of(l, node);
    check_origins(l, &shared, &global, box.box_columns);
    Axis along = view_contiguous_axis(&shared.type), across = axis_other(along);
    int rank = tile_node(l, global.type.root)->operand_count, sharers = copy_sharers(l, node);
    int bands = count_bands(l, node), rows = shared.type.shape[across] / bands,
        columns = shared.type.shape[along];
    Value map = parameter(l, box), mask = 0, policy = 0, coordinates[TG_MAX_RANK];
    Address barrier = {0};
    for (Axis axis = AXIS_ROW; ends.stores && axis <= AXIS_COLUMN; axis++) {
        int64_t start;
        if (ir_is_integer_constant(b->module, global.origin[axis].dynamic, &start) &&
            start + global.origin[axis].constant < 0)
            ir_fail(b,
                    "TMA cannot write a tile that starts before its tensor does: load the tile and store it");
    }

    begin_leader(l);
    Offset position[2] = {{ir_int(b, 0), 0}, {ir_int(b, 0), 0}};
    if (bands > 1)
        position[across].dynamic = ir_mul_int(b, share_of(l, node, &mask), rows);
    else if (sharers > 1)
        IR(b, OP_IF,
           IR(b, OP_EQ, divide(l, OP_REM, l->lowered[shared.type.stage].stage_index, sharers),
              share_of(l, node, &mask)));
    for (int axis = 0; axis < rank - 2; axis++)
        coordinates[rank - 1 - axis] = leading_coordinate(l, &global, axis);
    if (!ends.stores) {
        Value pipe = tile_node(l, shared.type.stage)->type.root;
        if (tile_node(l, global.type.root)->tensor.streamed)
            policy = emit_value(l, INS_EVICT_FIRST, TG_I64);
        barrier = full_barrier(l, pipe, l->lowered[shared.type.stage].stage_index);
        l->lowered[pipe].pipe.expected_bytes += bands * rows * columns * type_bytes(shared.type.element);
    }
    for (int column = 0; column < columns; column += box.box_columns)
        for (int row = 0; row < rows; row += box.box_rows) {
            position[along].constant = column;
            position[across].constant = row;
            for (int i = 0; i < 2; i++) {
                Axis axis = i == 0 ? along : across;
                Value start = IR(b, OP_ADD, global.origin[axis].dynamic, position[axis].dynamic);
                coordinates[i] = ir_add_int(b, start, global.origin[axis].constant + position[axis].constant);
            }
            Address place = shared_corner(l, &shared, position);
            Values at = {coordinates, rank};
            if (ends.stores)
                emit(l, INS_TMA_STORE, rank, map, at, place);
            else if (mask && policy)
                emit(l, INS_TMA_MULTICAST_HINTED, mask, rank, place, map, at, barrier, policy);
            else if (mask)
                emit(l, INS_TMA_MULTICAST, mask, rank, place, map, at, barrier);
            else if (policy)
                emit(l, INS_TMA_LOAD_HINTED, rank, place, map, at, barrier, policy);
            else
                emit(l, INS_TMA_LOAD, rank, place, map, at, barrier);
        }
    if (bands < sharers)
        IR0(b, OP_END);
    if (ends.stores)
        emit(l, INS_TMA_COMMIT);
    l->team.stores_by_tma |= ends.stores;
    end_leader(l);
}
