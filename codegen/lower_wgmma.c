/* Products that run in the background: wgmma, and the descriptors that tell it where its operands lie. */
#include "codegen/lowering.h"

enum { STEP_BYTES = 32, GROUP_ROWS = 64, TIE_LIMIT = 128 };

/* ptxas wants these beside one instruction's accumulators, whatever a role asks for later. */
enum { SPARE_REGISTERS = 26 };

typedef struct Operand {
    View view;
    Axis k_axis;
    bool k_major;
    Value outer; /* this warpgroup's first row of A */
} Operand;

static Operand shared_operand(Lowering *l, Value node, Axis k_axis, Value outer)
{
    Operand operand = {.view = view_of(l, node), .k_axis = k_axis, .outer = outer};
    const Type *type = &operand.view.type;
    const char *name = tile_node(l, type->root)->name;
    int size = type_bytes(type->element), width = l->lowered[type->root].place.swizzle;
    Axis contiguous = view_contiguous_axis(type);
    operand.k_major = contiguous == k_axis;
    if (width == 0)
        ir_fail(l->b, "mma_async cannot read '%s', which is padded: declare it without a padding", name);
    if (!operand.k_major && size != 2)
        ir_fail(l->b, "mma_async reads %s only with K along the stored rows: store '%s' the other way round",
                type_name(type->element), name);
    int along = (operand.k_major ? STEP_BYTES : width) / size;
    if (offset_multiple(l, operand.view.origin[contiguous], along) < along ||
        offset_multiple(l, operand.view.origin[axis_other(contiguous)], 8) < 8)
        ir_fail(
            l->b,
            "mma_async needs a slice of '%s' that is known to start at a multiple of 8 rows and %d columns",
            name, along);
    return operand;
}

/* The fields are those of the PTX manual's "Matrix Descriptor Format", in units of 16 bytes. */
static Value descriptor(Lowering *l, const Operand *operand, int outer, int k)
{
    Builder *b = l->b;
    const SharedPlace *place = &l->lowered[operand->view.type.root].place;
    int eight_rows = 8 * place->swizzle, leading = place->slab_bytes, stride = eight_rows;
    if (place->swizzle > 16 && operand->k_major) {
        leading = 16;
    } else if (place->swizzle == 16 && !operand->k_major) {
        leading = eight_rows;
        stride = place->slab_bytes;
    }
    uint32_t mode = place->swizzle == 128 ? 1 : place->swizzle == 64 ? 2 : place->swizzle == 32 ? 3 : 0;
    Offset position[2];
    position[operand->k_axis] = (Offset){ir_int(b, 0), k};
    position[axis_other(operand->k_axis)] = (Offset){operand->outer, outer};
    Address start = shared_corner(l, &operand->view, position);
    Value low = IR(b, OP_AND, start.base, ir_int(b, 0x3FFFF));
    low = IR(b, OP_SHR_UNSIGNED, low, ir_int(b, 4));
    low = ir_add_int(b, low, start.offset / 16 + (leading / 16 << 16));
    return emit_value(l, INS_JOIN, TG_I64, low, ir_int(b, mode << 30 | (uint32_t)stride / 16));
}

static void tie(Lowering *l, const Element *elements, int count, bool writes)
{
    for (int first = 0; first < count; first += TIE_LIMIT) {
        Value words[TIE_LIMIT];
        Values list = {words, min_int(count - first, TIE_LIMIT)}, none = {0};
        for (int i = 0; i < list.count; i++)
            words[i] = elements[first + i].word;
        emit(l, INS_TIE, writes ? list : none, writes ? none : list);
    }
}

/* A's registers in the order in which the instructions take them, four each. */
static Element *register_operand(Lowering *l, const Tile *a, int blocks, int steps)
{
    int in_word = 4 / type_bytes(a->type), count = 0;
    Element *words = ARENA_NEW(l->arena, Element, 4 * blocks * steps);
    for (int step = 0; step < steps; step++)
        for (int block = 0; block < blocks; block++)
            for (int i = 0; i < 4; i++)
                words[count++].word =
                    pack_word(l, a, AXIS_COLUMN, (2 * step + i / 2) * in_word, 2 * block + i % 2, in_word);
    tie(l, words, count, false);
    return words;
}

static uint64_t accumulator_bit(const Lowering *l, Value variable)
{
    for (int i = 0; i < l->async_accumulator_count; i++)
        if (l->async_accumulators[i] == variable)
            return UINT64_C(1) << i % 64; /* sharing a bit only adds branches */
    return 0;
}

void note_async_accumulator(Lowering *l, Value variable)
{
    if (!accumulator_bit(l, variable))
        l->async_accumulators[l->async_accumulator_count++] = variable;
}

/* Within one basic block, ptxas 13.0 takes f(acc) before a wgmma and f(acc) after it for the same term of an
 * integer sum. The wait for a TMA stage is a loop, and so ends a block, but a branch around it may be folded.
 */
void guard_async_accumulators(Lowering *l, const Node *node)
{
    if (node->op == OP_MMA_ASYNC) {
        if (l->sums_read_in_block & accumulator_bit(l, node->operands[0])) {
            emit(l, INS_END_BASIC_BLOCK);
            l->sums_read_in_block = 0;
        }
    } else if (node->op == OP_WAIT && tile_node(l, node->operands[0])->pipe.tma) {
        l->sums_read_in_block = 0;
    } else if (node->op == OP_ELSE || node->op == OP_END) {
        l->sums_read_in_block = l->sums_read;
    } else {
        for (int i = 0; i < node->operand_count; i++)
            l->sums_read_in_block |= accumulator_bit(l, node->operands[i]);
        l->sums_read |= l->sums_read_in_block;
    }
}

void lower_mma_async(Lowering *l, const Node *node)
{
    Builder *b = l->b;
    const Tile *sum = &l->lowered[node->operands[0]].tile;
    const Type *a_type = &tile_node(l, node->operands[1])->type;
    tg_type type = a_type->element;
    int depth = STEP_BYTES / type_bytes(type), steps = a_type->shape[AXIS_COLUMN] / depth;
    int blocks = sum->registers[AXIS_ROW] / 2, n = layout_extent(sum->layout, AXIS_COLUMN);
    if (n / 2 + SPARE_REGISTERS > registers_at_launch(l))
        ir_fail(b,
                "an mma_async of %d columns needs %d registers, but threads are launched with %d: use fewer "
                "columns, warps or blocks to an SM",
                n, n / 2 + SPARE_REGISTERS, registers_at_launch(l));
    bool a_in_registers = a_type->kind == KIND_REGISTERS;
    Value group =
        l->team.threads == 4 * WARP_SIZE ? ir_int(b, 0) : IR(b, OP_SHR_UNSIGNED, l->team.warp, ir_int(b, 2));
    Operand left = {0}, right = shared_operand(l, node->operands[2], AXIS_ROW, ir_int(b, 0));
    const Element *fragments = NULL;
    if (a_in_registers)
        fragments = register_operand(l, &l->lowered[node->operands[1]].tile, blocks, steps);
    else
        left = shared_operand(l, node->operands[1], AXIS_COLUMN, ir_mul_int(b, group, GROUP_ROWS));

    const char *name = type == TG_I8 ? "s8" : type_name(type);
    const char *types = arena_format(l->arena, "%s.%s.%s", type == TG_I8 ? "s32" : "f32", name, name);
    const char *options = type == TG_I8 ? "" : ", 1, 1";
    if (type_bytes(type) == 2)
        options = a_in_registers ? arena_format(l->arena, ", 1, 1, %d", !right.k_major)
                                 : arena_format(l->arena, ", 1, 1, %d, %d", !left.k_major, !right.k_major);
    Value always = emit_value(l, INS_TRUTH, TG_BOOL, 1);
    Value adds = node->operand_count == 4 ? scalar_of(l, node->operands[3]) : always;

    tie(l, sum->elements, tile_count(sum), true);
    emit(l, INS_WGMMA_FENCE);
    for (int step = 0; step < steps; step++, adds = always) {
        Value b_descriptor = descriptor(l, &right, 0, step * depth);
        for (int block = 0; block < blocks; block++) {
            Value sums[128], a_words[4];
            Values d = {sums, n / 2};
            for (int i = 0; i < d.count; i++)
                sums[i] = tile_element(sum, 2 * block + (i >> 1 & 1), 2 * (i >> 2) + (i & 1))->word;
            for (int i = 0; a_in_registers && i < 4; i++)
                a_words[i] = fragments++->word;
            if (a_in_registers)
                emit(l, INS_WGMMA_REGISTERS, n, depth, types, d, (Values){a_words, 4}, b_descriptor, adds,
                     options);
            else
                emit(l, INS_WGMMA_SHARED, n, depth, types, d,
                     descriptor(l, &left, block * layout_period(sum->layout, AXIS_ROW), step * depth),
                     b_descriptor, adds, options);
        }
    }
    emit(l, INS_WGMMA_COMMIT);
}

static bool is_in_scope(const Lowering *l, Value variable, const Node *at)
{
    Value block = at->block, home = tile_node(l, variable)->block;
    while (block > home)
        block = tile_node(l, block)->block;
    return block == home && tile_node(l, variable) < at;
}

void lower_mma_wait(Lowering *l, const Node *node)
{
    emit(l, INS_WGMMA_WAIT, constant_operand(l, node, 0));
    for (int i = 0; i < l->async_accumulator_count; i++) {
        const Tile *sum = &l->lowered[l->async_accumulators[i]].tile;
        if (is_in_scope(l, l->async_accumulators[i], node))
            tie(l, sum->elements, tile_count(sum), true);
    }
}
