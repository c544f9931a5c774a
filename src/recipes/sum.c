/* Sums that go in chunks: narrow accumulators, and fp8's promotion to f32. docs/numerics.md has the rules. */
#include "recipes/recipe.h"

enum { QUIET_NAN = 0x7FC00000, INFINITE = 0x7F800000 };
enum { DL16_DROPPED_BITS = 14, DL16_OVERFLOW = 0x4FFFC000, DL16_LEAST = 0x30004000 };

static Value round_low_bits(Builder *b, Value bits, int count)
{
    if (count == 0)
        return bits;
    return ir_with_int(b, OP_AND, ir_add_int(b, bits, INT64_C(1) << (count - 1)), -(INT64_C(1) << count));
}

static Value limit_to_dl16(Builder *b, Value bits)
{
    Value size = ir_name(b, ir_with_int(b, OP_AND, bits, INT32_MAX), "size");
    Value overflows =
        ir_with_int(b, OP_LT_UNSIGNED, ir_add_int(b, size, -DL16_OVERFLOW), INFINITE - DL16_OVERFLOW);
    Value infinity = ir_with_int(b, OP_OR, ir_with_int(b, OP_AND, bits, INT32_MIN), INFINITE);
    Value capped = IR(b, OP_SELECT, overflows, infinity, bits);
    Value underflows = ir_with_int(b, OP_LT, size, DL16_LEAST);
    return IR(b, OP_SELECT, underflows, ir_int(b, 0), capped);
}

static Value narrow(Recipe *r, Value sum)
{
    Builder *b = r->b;
    const Product *product = r->product;
    int dropped = product->dl16 ? DL16_DROPPED_BITS : product->trunc_bits;
    if (product->dtype == TG_I8) {
        int64_t limit = INT64_C(1) << (product->acc_bits - 1);
        if (product->acc_bits < 32)
            sum = ir_with_int(b, OP_MAX, ir_with_int(b, OP_MIN, sum, limit - 1), -limit);
        return round_low_bits(b, sum, dropped);
    }
    if (!product->narrowing || dropped == 0)
        return sum;
    /* The hardware's NaN has every payload bit set, and rounding it would carry into the sign. */
    Value bits = round_low_bits(b, ir_with_int(b, OP_MIN, ir_bitcast(b, sum, TG_I32), QUIET_NAN), dropped);
    return ir_bitcast(b, product->dl16 ? limit_to_dl16(b, ir_name(b, bits, "rounded")) : bits, TG_F32);
}

static Value c_tile(Recipe *r, const Work *work, int half)
{
    Value column = half ? IR(r->b, OP_ADD, work->column, r->width) : work->column;
    return matrix_tile(r, r->matrices[MATRIX_C], r->transposed[MATRIX_C], work->matrix, work->row, column,
                       r->config->tile_m, r->schedule->width);
}

static Value load_c(Recipe *r, Value layout, const Work *work)
{
    Builder *b = r->b;
    if (!r->schedule->stages_c)
        return IR(b, OP_LOAD, oriented(r, c_tile(r, work, 0), r->schedule->swapped), layout);
    for (int half = 0, width = r->schedule->width; half <= r->product->gated; half++) {
        Value from = c_tile(r, work, half);
        IR(b, OP_COPY, slice_at(r, r->staged_c, 0, half * width, r->config->tile_m, width), from);
    }
    IR0(b, OP_SYNC);
    Value c = IR(b, OP_LOAD, r->staged_c, layout);
    IR0(b, OP_SYNC);
    return c;
}

Value zero_sums(Recipe *r, Value layout)
{
    Builder *b = r->b;
    return IR(b, OP_BROADCAST, ir_cast(b, ir_int(b, 0), type_accumulator(r->product->dtype)), layout);
}

Sum begin_sum(Recipe *r, Value layout, const Work *work)
{
    Builder *b = r->b;
    tg_type type = type_accumulator(r->product->dtype);
    Value zeros = zero_sums(r, layout), first = zeros;
    if (r->product->narrowing && r->product->adds_c) {
        b->note = "A narrow accumulator starts as C.";
        first = ir_cast(b, load_c(r, layout, work), type);
    }
    Sum sum = {.total = ir_name(b, IR(b, OP_VAR, first), "acc")};
    sum.partial = r->schedule->has_partial_sum ? ir_name(b, IR(b, OP_VAR, zeros), "chunk_sum") : sum.total;
    return sum;
}

int piece_depth(const Recipe *r)
{
    return r->schedule->chunk ? min_int(r->schedule->chunk, r->config->tile_k) : r->config->tile_k;
}

/* A chunk of nothing but zeros would still turn -0 into +0. */
static bool may_lie_past_k(const Recipe *r, int first_k)
{
    int left = (int)(r->product->k % r->config->tile_k);
    return r->product->narrowing && left > 0 && first_k >= left;
}

void begin_piece(Recipe *r, Value step, int first_k)
{
    Builder *b = r->b;
    if (may_lie_past_k(r, first_k))
        IR(b, OP_IF, IR(b, OP_LT, ir_add_int(b, ir_mul_int(b, step, r->config->tile_k), first_k), r->k));
}

/* How many steps of its chunk come before this one. */
static Value place_in_chunk(Recipe *r, const Work *work, Value step)
{
    int steps = max_int(r->schedule->chunk / r->config->tile_k, 1);
    return ir_with_int(r->b, OP_AND, IR(r->b, OP_SUB, step, work->first_step), steps - 1);
}

Value continues_chunk(Recipe *r, const Work *work, Value step)
{
    return ir_with_int(r->b, OP_NE, place_in_chunk(r, work, step), 0);
}

void end_piece(Recipe *r, const Sum *sum, const Work *work, Value step, int first_k, bool clears)
{
    Builder *b = r->b;
    int chunk = r->schedule->chunk, tile_k = r->config->tile_k;
    if (chunk == 0)
        return;
    if (chunk > tile_k) {
        Value is_full = ir_with_int(b, OP_EQ, place_in_chunk(r, work, step), chunk / tile_k - 1);
        IR(b, OP_IF, IR(b, OP_OR, is_full, IR(b, OP_EQ, ir_add_int(b, step, 1), work->end_step)));
    }
    Value narrowed = narrow(r, sum->partial);
    IR(b, OP_ASSIGN, sum->total, sum->partial == sum->total ? narrowed : IR(b, OP_ADD, sum->total, narrowed));
    if (clears && sum->partial != sum->total)
        IR(b, OP_ASSIGN, sum->partial, ir_int(b, 0));
    if (chunk > tile_k)
        IR0(b, OP_END);
    if (may_lie_past_k(r, first_k))
        IR0(b, OP_END);
}
