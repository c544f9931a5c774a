/* Loads and stores that a warp makes together: ldmatrix, stmatrix and wmma's. */
#include "codegen/lowering.h"

/* ---- ldmatrix and stmatrix ---- */

/* Both move matrices of 8 rows by 16 bytes, of which a lane holds one word. Four lanes lie side by side along
 * `packed`. That is the contiguous axis, or with .trans, which needs 16-bit elements, the other one. */
static bool fits_matrices(const Lowering *l, const View *view, const Layout *layout, bool store)
{
    const Digit *quad = &layout->threads[0], *group = &layout->threads[1];
    int size = type_bytes(view->type.element);
    Axis contiguous = view_contiguous_axis(&view->type), packed = quad->axis;
    if (view->type.kind != KIND_SHARED || view->type.remote || layout->family != LAYOUT_MMA ||
        packed == AXIS_NONE || !target_has(l, store ? INS_STORE_MATRICES : INS_LOAD_MATRICES))
        return false;
    for (int i = 2; store && i < LAYOUT_THREAD_DIGITS; i++)
        if (layout->threads[i].axis == AXIS_NONE && layout->threads[i].extent > 1)
            return false;
    return quad->stride * size == 4 && group->axis == axis_other(packed) &&
           (packed == contiguous || size == 2) && l->lowered[view->type.root].place.pitch % 16 == 0 &&
           offset_multiple(l, view->origin[contiguous], 16) * size >= 16;
}

/* Lanes 8j to 8j + 7 give the addresses of matrix j's rows. Matrices are counted down the tile first, which
 * is the order in which mma wants its registers. */
static void lane_position(Lowering *l, const View *view, const Layout *layout, const int *group,
                          const int *step, Offset *position)
{
    Builder *b = l->b;
    int bit = 3;
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++) {
        Value offset = thread_offset(l, layout, axis, 2);
        if (axis != view_contiguous_axis(&view->type))
            offset = IR(b, OP_ADD, offset, IR(b, OP_AND, l->lane, ir_int(b, 7)));
        for (int matrix = 1; matrix < group[axis]; matrix *= 2, bit++) {
            Value chosen = IR(b, OP_SHR_UNSIGNED, l->lane, ir_int(b, bit));
            chosen = IR(b, OP_AND, chosen, ir_int(b, 1));
            offset = IR(b, OP_ADD, offset,
                        ir_mul_int(b, chosen, layout_register_offset(layout, axis, matrix * step[axis])));
        }
        position[axis].dynamic = offset;
    }
}

bool move_matrices(Lowering *l, const View *view, const Tile *tile, bool store)
{
    const Layout *layout = tile->layout;
    if (!fits_matrices(l, view, layout, store))
        return false;
    Axis packed = layout->threads[0].axis;
    int in_word = layout->threads[0].stride, step[2] = {1, 1}, group[2];
    step[packed] = in_word;
    int down = tile->registers[AXIS_ROW] / step[AXIS_ROW],
        across = tile->registers[AXIS_COLUMN] / step[AXIS_COLUMN];
    group[AXIS_COLUMN] = power_of_two_factor(across, down % 2 ? 4 : 2);
    group[AXIS_ROW] = power_of_two_factor(down, 4 / group[AXIS_COLUMN]);
    int count = group[AXIS_ROW] * group[AXIS_COLUMN];
    const char *transposing = packed == view_contiguous_axis(&view->type) ? "" : ".trans";
    Offset position[2];
    lane_position(l, view, layout, group, step, position);
    for (int row = 0; row < down; row += group[AXIS_ROW])
        for (int column = 0; column < across; column += group[AXIS_COLUMN]) {
            position[AXIS_ROW].constant = layout_register_offset(layout, AXIS_ROW, row * step[AXIS_ROW]);
            position[AXIS_COLUMN].constant =
                layout_register_offset(layout, AXIS_COLUMN, column * step[AXIS_COLUMN]);
            Address address = shared_address(l, view, position);
            Value words[4];
            for (int i = 0; i < count; i++) {
                int at[2] = {(row + i % group[AXIS_ROW]) * step[AXIS_ROW],
                             (column + i / group[AXIS_ROW]) * step[AXIS_COLUMN]};
                words[i] = store ? pack_word(l, tile, packed, at[packed], at[axis_other(packed)], in_word)
                                 : instruction_result(l->b, word_type(tile->type));
                if (!store)
                    unpack_word(tile, packed, at[packed], at[axis_other(packed)], in_word, words[i]);
            }
            if (store)
                emit(l, INS_STORE_MATRICES, count, transposing, address, (Values){words, count});
            else
                emit(l, INS_LOAD_MATRICES, count, transposing, (Values){words, count}, address);
        }
    return true;
}

/* ---- wmma ---- */

typedef struct FragmentType {
    tg_type type;
    int words;
    const char *name;
} FragmentType;

static const FragmentType *fragment_type(const Lowering *l, tg_type type)
{
    static const FragmentType types[] = {{TG_F16, 8, "f16"}, {TG_BF16, 4, "bf16"}, {TG_TF32, 4, "tf32"},
                                         {TG_I8, 2, "s8"},   {TG_F32, 8, "f32"},   {TG_I32, 8, "s32"}};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].type == type && (types[i].words == 8 || target_has_tensor_cores_for(l->target, type)))
            return &types[i];
    ir_fail(l->b, "wmma on %s does not take %s", l->target->name, type_name(type));
}

static void move_fragments(Lowering *l, const View *view, const Tile *tile, const char *role)
{
    const FragmentType *type = fragment_type(l, tile->type);
    int size = type_bytes(tile->type), pitch = l->lowered[view->type.root].place.pitch;
    int alignment = max_int(4 * type->words, 16), depth = tile->type == TG_I32 ? 16 : l->wmma_depth;
    if (pitch % alignment ||
        offset_multiple(l, view->origin[view_contiguous_axis(&view->type)], 32) * size < alignment)
        ir_fail(l->b,
                "wmma needs rows of %s that start at multiples of %d bytes, but the pitch is %d: change the "
                "padding or the slice",
                type_name(tile->type), alignment, pitch);
    if (*role < 'c' && (tile->type == TG_TF32) != (depth == 8))
        ir_fail(l->b, "one kernel cannot use wmma on both tf32 and another type");
    const char *order = view->type.transposed ? "col" : "row";
    Offset position[2];
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++)
        position[axis].dynamic = thread_offset(l, tile->layout, axis, 0);
    for (int row = 0; row < tile->registers[AXIS_ROW]; row++)
        for (int column = 0; column < tile->registers[AXIS_COLUMN]; column++) {
            position[AXIS_ROW].constant = layout_register_offset(tile->layout, AXIS_ROW, row);
            position[AXIS_COLUMN].constant = layout_register_offset(tile->layout, AXIS_COLUMN, column);
            Address address = shared_address(l, view, position);
            Element *fragment = tile_element(tile, row, column);
            Value words[8];
            for (int i = 0; i < type->words; i++) {
                if (*role != 'd')
                    fragment[i].word = instruction_result(l->b, word_type(tile->type));
                words[i] = fragment[i].word;
            }
            Values list = {words, type->words};
            if (*role == 'd')
                emit(l, INS_WMMA_STORE, order, depth, type->name, address, list, pitch / size);
            else
                emit(l, INS_WMMA_LOAD, role, order, depth, type->name, list, address, pitch / size);
        }
}

Tile load_fragments(Lowering *l, const View *view, const Layout *layout, const char *role)
{
    Tile tile = tile_new(l, view->type.element, layout);
    tile.fragment = fragment_type(l, tile.type)->words;
    tile.column_major = view->type.transposed;
    move_fragments(l, view, &tile, role);
    return tile;
}

void store_fragments(Lowering *l, const View *view, const Tile *tile)
{
    move_fragments(l, view, tile, "d");
}
