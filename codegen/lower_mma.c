/* Products that finish at once: mma.sync, wmma and plain FMAs. */
#include "codegen/lowering.h"

/* An instruction covers 8 or 16 rows, and one or two words of K in each thread. Larger ones come first. */
typedef struct MmaShape {
    tg_type type;
    Instruction instruction;
    int rows, words;
    const char *types;
} MmaShape;

static const MmaShape shapes[] = {
    {TG_F16, INS_MMA_AMPERE, 16, 2, "f32.f16.f16.f32"},
    {TG_F16, INS_MMA_TURING, 16, 1, "f32.f16.f16.f32"},
    {TG_BF16, INS_MMA_AMPERE, 16, 2, "f32.bf16.bf16.f32"},
    {TG_BF16, INS_MMA_AMPERE, 16, 1, "f32.bf16.bf16.f32"},
    {TG_TF32, INS_MMA_AMPERE, 16, 2, "f32.tf32.tf32.f32"},
    {TG_TF32, INS_MMA_AMPERE, 16, 1, "f32.tf32.tf32.f32"},
    {TG_F64, INS_MMA_HOPPER, 16, 1, "f64.f64.f64.f64"},
    {TG_F64, INS_MMA_AMPERE, 8, 1, "f64.f64.f64.f64"},
    {TG_E4M3, INS_MMA_ADA, 16, 2, "f32.e4m3.e4m3.f32"},
    {TG_E5M2, INS_MMA_ADA, 16, 2, "f32.e5m2.e5m2.f32"},
    {TG_I8, INS_MMA_AMPERE, 16, 2, "s32.s8.s8.s32"},
    {TG_I8, INS_MMA_AMPERE, 16, 1, "s32.s8.s8.s32"},
    {TG_I8, INS_MMA_TURING, 8, 1, "s32.s8.s8.s32"},
};

Tile load_operand(Lowering *l, Value view, const Layout *accumulator, Axis k_axis)
{
    View source = view_of(l, view);
    Layout *layout = ARENA_NEW(l->arena, Layout, 1);
    *layout = layout_operand(accumulator, k_axis, source.type.shape[k_axis], source.type.element);
    if (layout->family == LAYOUT_WMMA)
        return load_fragments(l, &source, layout, k_axis == AXIS_COLUMN ? "a" : "b");
    return load_tile(l, &source, layout);
}

/* Where a loop's f64 products all add to one fragment, ptxas 13.0 may let a round's first start before the
 * last of the round before has written its sums. Two fragments of eight rows are waited for. */
static int most_rows(const Tile *sum)
{
    return sum->type == TG_F64 && tile_count(sum) == 4 ? 8 : 16;
}

static const MmaShape *choose_shape(const Lowering *l, tg_type type, int words_left, int rows)
{
    for (int i = 0; i < COUNT_OF(shapes); i++)
        if (shapes[i].type == type && shapes[i].words <= words_left && shapes[i].rows <= rows &&
            target_has(l, shapes[i].instruction))
            return &shapes[i];
    if (target_has_tensor_cores_for(l->target, type))
        ir_fail(l->b, "an mma of %s must be a multiple of 32 deep", type_name(type));
    ir_fail(l->b, "the tensor cores of %s do not take %s: use an fma layout", l->target->name,
            type_name(type));
}

/* All of an operand's words, in a tile of their own. */
static Tile words_of(Lowering *l, const Tile *operand, Axis k_axis, int in_word)
{
    Tile words = tile_new(l, word_type(operand->type), operand->layout);
    words.registers[k_axis] /= in_word;
    for (int outer = 0; outer < words.registers[axis_other(k_axis)]; outer++)
        for (int k = 0; k < words.registers[k_axis]; k++)
            tile_element_on(&words, k_axis, k, outer)->word =
                pack_word(l, operand, k_axis, k * in_word, outer, in_word);
    return words;
}

static void multiply_by_mma(Lowering *l, const Tile *sum, const Tile *a, const Tile *b)
{
    int in_word = max_int(4 / type_bytes(a->type), 1);
    Tile a_words = words_of(l, a, AXIS_COLUMN, in_word), b_words = words_of(l, b, AXIS_ROW, in_word);
    for (int k = 0, depth = b_words.registers[AXIS_ROW]; k < depth;) {
        const MmaShape *shape = choose_shape(l, a->type, depth - k, most_rows(sum));
        int halves = shape->rows / 8;
        for (int row = 0; row < sum->registers[AXIS_ROW]; row += halves)
            for (int column = 0; column < b_words.registers[AXIS_COLUMN]; column++) {
                Value sums[4], left[4], right[2];
                for (int i = 0; i < 2 * halves; i++)
                    sums[i] = tile_element(sum, row + i / 2, 2 * column + i % 2)->word;
                for (int i = 0; i < shape->words * halves; i++)
                    left[i] = tile_element(&a_words, row + i % halves, k + i / halves)->word;
                for (int i = 0; i < shape->words; i++)
                    right[i] = tile_element(&b_words, k + i, column)->word;
                Values d = {sums, 2 * halves};
                emit(l, shape->instruction, shape->rows, 4 * in_word * shape->words, shape->types, d,
                     (Values){left, shape->words * halves}, (Values){right, shape->words}, d);
            }
        k += shape->words;
    }
}

static Values fragment_words(const Tile *tile, int row, int column, Value *words)
{
    for (int i = 0; i < tile->fragment; i++)
        words[i] = tile_element(tile, row, column)[i].word;
    return (Values){words, tile->fragment};
}

static void multiply_by_wmma(Lowering *l, const Tile *sum, const Tile *a, const Tile *b)
{
    const char *types = a->type == TG_F16    ? "f32.f32"
                        : a->type == TG_BF16 ? "f32.bf16.bf16.f32"
                        : a->type == TG_TF32 ? "f32.tf32.tf32.f32"
                                             : "s32.s8.s8.s32";
    for (int k = 0; k < a->registers[AXIS_COLUMN]; k++)
        for (int row = 0; row < sum->registers[AXIS_ROW]; row++)
            for (int column = 0; column < sum->registers[AXIS_COLUMN]; column++) {
                Value words[3][8];
                Values d = fragment_words(sum, row, column, words[0]);
                emit(l, INS_WMMA, a->column_major ? "col" : "row", b->column_major ? "col" : "row",
                     l->wmma_depth, types, d, fragment_words(a, row, k, words[1]),
                     fragment_words(b, k, column, words[2]), d);
            }
}

static void multiply_by_fma(Lowering *l, const Tile *sum, const Tile *narrow_a, const Tile *narrow_b)
{
    Tile a = cast_tile(l, narrow_a, sum->type), b = cast_tile(l, narrow_b, sum->type);
    Tile next = tile_new(l, sum->type, sum->layout);
    memcpy(next.elements, sum->elements, (size_t)tile_count(sum) * sizeof(Element));
    for (int k = 0; k < a.registers[AXIS_COLUMN]; k++)
        for (int row = 0; row < sum->registers[AXIS_ROW]; row++)
            for (int i = 0, last = sum->registers[AXIS_COLUMN] - 1; i <= last; i++) {
                int column = row % 2 ? last - i : i; /* to and fro, so that each FMA reuses an operand */
                Value x = tile_element(&a, row, k)->word, y = tile_element(&b, k, column)->word;
                Value *total = &tile_element(&next, row, column)->word;
                *total = sum->type == TG_I32 ? IR(l->b, OP_ADD, IR(l->b, OP_MUL, x, y), *total)
                                             : IR(l->b, OP_FMA, x, y, *total);
            }
    for (int i = 0; i < tile_count(sum); i++)
        IR(l->b, OP_ASSIGN, sum->elements[i].word, next.elements[i].word);
}

void lower_mma(Lowering *l, const Node *node)
{
    const Tile *sum = &l->lowered[node->operands[0]].tile;
    Tile factors[2];
    for (int i = 0; i < 2; i++) {
        Value operand = node->operands[1 + i];
        factors[i] = tile_node(l, operand)->type.kind == KIND_REGISTERS
                         ? l->lowered[operand].tile
                         : load_operand(l, operand, sum->layout, i == 0 ? AXIS_COLUMN : AXIS_ROW);
    }
    LayoutFamily family = sum->layout->family;
    (family == LAYOUT_MMA    ? multiply_by_mma
     : family == LAYOUT_WMMA ? multiply_by_wmma
                             : multiply_by_fma)(l, sum, &factors[0], &factors[1]);
}
