/* From sums to values of D: alpha, C and the epilogue. */
#include "recipes/recipe.h"

static bool uses(const Recipe *r, int name)
{
    return r->epilogue ? epilogue_uses(r->epilogue, name) : name == 0;
}

void copy_early_input(Recipe *r, const Slice *slice)
{
    int input = r->schedule->early_input;
    Type type = ir_type(r->b, slice->buffer);
    Value tensor = input == INPUT_C ? r->matrices[MATRIX_C] : r->args[input - INPUT_ARG];
    IR(r->b, OP_COPY, slice->buffer,
       matrix_tile(r, tensor, r->transposed[MATRIX_D], slice->matrix, slice->row, slice->column,
                   type.shape[0], type.shape[1]));
}

static Value load_arg(Recipe *r, const Slice *slice, int index)
{
    Builder *b = r->b;
    const ArgFacts *facts = &r->product->args[index];
    if (facts->type == TG_TYPE_DEFAULT)
        return r->args[index];
    Type type = ir_type(b, slice->sums[0]);
    Value zero = ir_int(b, 0);
    Value view = matrix_tile(r, r->args[index], false, slice->matrix, facts->by_row ? slice->row : zero,
                             facts->by_column ? slice->column : zero, facts->by_row ? type.shape[0] : 1,
                             facts->by_column ? type.shape[1] : 1);
    if (r->schedule->early_input == INPUT_ARG + index)
        view = slice->buffer;
    return ir_name(b, IR(b, OP_LOAD, view, slice->sums[0]),
                   arena_format(b->arena, "%s_part", r->request->arg_names[index]));
}

void load_inputs(Recipe *r, Slice *slice)
{
    Builder *b = r->b;
    const Product *product = r->product;
    Type type = ir_type(b, slice->sums[0]);
    bool adds_c = r->beta && (!product->narrowing || product->empty_sum); /* a narrow sum started as C */
    for (int half = 0; adds_c && half <= product->gated; half++) {
        if (!uses(r, half))
            continue;
        Value column = half ? IR(b, OP_ADD, slice->column, r->width) : slice->column;
        Value view = matrix_tile(r, r->matrices[MATRIX_C], r->transposed[MATRIX_C], slice->matrix, slice->row,
                                 column, type.shape[0], type.shape[1]);
        if (r->schedule->early_input == INPUT_C)
            view = slice->buffer;
        slice->c[half] = ir_name(b, IR(b, OP_LOAD, view, slice->sums[0]), "c");
    }
    for (int i = 0; i < product->arg_count; i++)
        if (uses(r, 1 + product->gated + i))
            slice->args[i] = load_arg(r, slice, i);
    slice->has_inputs = true;
}

static Value scale_and_add(Recipe *r, Value sum, Value c)
{
    Builder *b = r->b;
    tg_type type = epilogue_type(r->request);
    Value value = ir_cast(b, sum, type);
    if (r->alpha)
        value = IR(b, OP_MUL, value, r->alpha);
    if (!c)
        return value;
    c = ir_cast(b, c, type);
    if (r->product->empty_sum)
        return IR(b, OP_MUL, c, r->beta);
    return type == TG_I32 ? IR(b, OP_ADD, IR(b, OP_MUL, c, r->beta), value)
                          : IR(b, OP_FMA, c, r->beta, value);
}

Value finish_values(Recipe *r, Slice *slice)
{
    Builder *b = r->b;
    tg_type type = epilogue_type(r->request);
    Value values[2 + PRODUCT_MAX_ARGS] = {0};
    int halves = 1 + r->product->gated;
    if (!slice->has_inputs)
        load_inputs(r, slice);
    for (int half = 0; half < halves; half++)
        values[half] = scale_and_add(r, slice->sums[half], slice->c[half]);
    for (int i = 0; i < r->product->arg_count; i++)
        if (slice->args[i])
            values[halves + i] = ir_cast(b, slice->args[i], type);
    Value result = r->epilogue
                       ? IR(b, OP_BROADCAST, epilogue_build(b, r->epilogue, values, type), slice->sums[0])
                       : values[0];
    return ir_name(b, ir_cast(b, result, r->product->out_dtype), "result");
}

Value output_tile(Recipe *r, Value like, Value matrix, Value row, Value column)
{
    Type type = ir_type(r->b, like);
    return matrix_tile(r, r->matrices[MATRIX_D], r->transposed[MATRIX_D], matrix, row, column, type.shape[0],
                       type.shape[1]);
}

void store_output(Recipe *r, Value values, Value matrix, Value row, Value column)
{
    IR(r->b, OP_STORE, output_tile(r, values, matrix, row, column), values);
}

void finish_and_store(Recipe *r, const Value *sums, Value matrix, Value row, Value column)
{
    Type type = ir_type(r->b, sums[0]);
    int held = layout_registers(type.layout, AXIS_ROW) * layout_registers(type.layout, AXIS_COLUMN);
    Value values = finish_values(
        r, &(Slice){.sums = {sums[0], sums[1]}, .matrix = matrix, .row = row, .column = column});
    /* Threads with no elements of their own mirror others, and read inputs that D may be about to replace. */
    if (held * ir_team_threads(r->b) > type.shape[0] * type.shape[1] && (r->beta || r->product->arg_count))
        IR0(r->b, OP_SYNC);
    store_output(r, values, matrix, row, column);
}
