/* Conversions between element types, in software where the target lacks the instruction. */
#include <math.h>

#include "base/element.h"
#include "codegen/lowering.h"
#include "ir/fold.h"

/* The element in the top bits of a word, over zeros. */
static Value at_top(Lowering *l, Element element, int bytes)
{
    Value shifted = ir_with_int(l->b, OP_SHL, element.word, 8 * (4 - bytes - element.byte));
    return element.byte == 0 ? shifted : ir_with_int(l->b, OP_AND, shifted, -(1 << (32 - 8 * bytes)));
}

static Value widen_e4m3(Lowering *l, Element element)
{
    Builder *b = l->b;
    if (target_has(l, INS_FROM_FP8_PAIR)) {
        Value pair =
            emit_value(l, INS_FROM_FP8_PAIR, TG_I32, element.word, "e4m3", element.byte < 2 ? "low" : "high");
        return emit_value(l, INS_FROM_F16, TG_F32, pair, element.byte % 2 ? "high" : "low");
    }
    /* Its fields go to the low end of an f32's, and a product makes up for the bias. */
    Value fields =
        ir_with_int(l->b, OP_AND, ir_with_int(l->b, OP_SHR, at_top(l, element, 1), 4), (int32_t)0x87F00000);
    Value is_nan = ir_with_int(l->b, OP_EQ, ir_with_int(l->b, OP_AND, fields, 0x07F00000), 0x07F00000);
    Value scaled = ir_bitcast(b, fields, TG_F32);
    scaled = IR(b, OP_MUL, scaled, ir_real(b, TG_F32, 0x1p120));
    return IR(b, OP_SELECT, is_nan, ir_real(b, TG_F32, NAN), scaled);
}

/* Exactly, to a type that maps compute in. */
static Value widen(Lowering *l, tg_type type, Element element)
{
    switch (type) {
    case TG_F16:
        return emit_value(l, INS_FROM_F16, TG_F32, element.word, element.byte ? "high" : "low");
    case TG_E5M2:
        return emit_value(l, INS_FROM_F16, TG_F32, at_top(l, element, 1), "high");
    case TG_E4M3:
        return widen_e4m3(l, element);
    case TG_BF16:
        return ir_bitcast(l->b, at_top(l, element, 2), TG_F32);
    case TG_TF32:
        return ir_bitcast(l->b, element.word, TG_F32);
    case TG_I8:
        return ir_with_int(l->b, OP_SHR, ir_with_int(l->b, OP_SHL, element.word, 8 * (3 - element.byte)), 24);
    default:
        return element.word;
    }
}

static Value convert(Lowering *l, Value value, tg_type to)
{
    Builder *b = l->b;
    tg_type from = ir_type(b, value).element;
    if (from == to || ir_node(b->module, value)->op == OP_CONSTANT)
        return ir_cast(b, value, to);
    if (to == TG_BOOL)
        return ir_with_int(l->b, OP_NE, value, 0);
    if (from == TG_BOOL) {
        Value one = ir_cast(b, ir_int(b, 1), to);
        return IR(b, OP_SELECT, value, one, ir_cast(b, ir_int(b, 0), to));
    }
    if (!type_is_float(from) || type_is_float(to))
        return ir_cast(b, value, to);
    const char *spelling = arena_format(l->arena, "cvt.rni.s%d.%s", 8 * type_bytes(to), type_name(from));
    Value whole = emit_value(l, INS_UNARY, to, spelling, value);
    if (from == TG_F32 && to == TG_I32)
        return whole;
    /* With 64 bits on either side, the hardware turns NaN into the least integer. */
    Value is_nan = IR(b, OP_NE, value, value);
    return IR(b, OP_SELECT, is_nan, ir_integer(b, to, 0), whole);
}

/* An inexact result gets an odd last bit, so that rounding it again is as good as rounding once. */
static Value to_f32_for_rounding(Lowering *l, Value value)
{
    Builder *b = l->b;
    tg_type from = ir_type(b, value).element;
    if (from == TG_F32 || from == TG_BOOL)
        return convert(l, value, TG_F32);
    const char *spelling = from == TG_F64   ? "cvt.rz.f32.f64"
                           : from == TG_I32 ? "cvt.rz.f32.s32"
                                            : "cvt.rz.f32.s64";
    Value cut = emit_value(l, INS_UNARY, TG_F32, spelling, value);
    Value inexact = convert(l, IR(b, OP_NE, convert(l, cut, from), value), TG_I32);
    return ir_bitcast(b, IR(b, OP_OR, ir_bitcast(b, cut, TG_I32), inexact), TG_F32);
}

static Value unless_nan(Lowering *l, Value value, Value bits, int64_t nan_bits)
{
    Value is_nan = IR(l->b, OP_NE, value, value);
    return IR(l->b, OP_SELECT, is_nan, ir_int(l->b, nan_bits), bits);
}

/* Adding a large power of two rounds to the format's spacing; a product then lines the exponents up. */
static Value soft_fp8(Lowering *l, Value value, tg_type type)
{
    Builder *b = l->b;
    int dropped = type == TG_E4M3 ? 20 : 21, least_exponent = ilogb(element_least_normal(type));
    Value bits = ir_bitcast(b, value, TG_I32);
    Value largest = ir_bitcast(b, ir_real(b, TG_F32, element_largest(type)), TG_I32);
    Value size = IR(b, OP_MIN, ir_with_int(l->b, OP_AND, bits, INT32_MAX), largest);
    Value exponent =
        ir_with_int(l->b, OP_MAX, ir_with_int(l->b, OP_AND, size, 0x7F800000), (least_exponent + 127) << 23);
    Value large = ir_bitcast(b, ir_add_int(b, exponent, dropped << 23), TG_F32);
    Value rounded = IR(b, OP_SUB, IR(b, OP_ADD, ir_bitcast(b, size, TG_F32), large), large);
    Value scaled = IR(b, OP_MUL, rounded, ir_real(b, TG_F32, ldexp(1, -126 - least_exponent)));
    Value code = ir_with_int(l->b, OP_SHR, ir_bitcast(b, scaled, TG_I32), dropped);
    Value sign = ir_with_int(l->b, OP_AND, ir_with_int(l->b, OP_SHR, bits, 24), 0x80);
    return unless_nan(l, value, IR(b, OP_OR, code, sign), 0x7F);
}

static Element narrow_one(Lowering *l, Value value, tg_type type)
{
    Builder *b = l->b;
    if (type == TG_TF32 && target_has(l, INS_TO_TF32))
        return (Element){emit_value(l, INS_TO_TF32, TG_I32, value), 0};
    if (type_bytes(type) == 1)
        return (Element){soft_fp8(l, value, type), 0};
    Value bits = ir_bitcast(b, value, TG_I32);
    if (type == TG_TF32)
        return (Element){
            ir_with_int(l->b, OP_AND, unless_nan(l, value, ir_add_int(b, bits, 0x1000), INT32_MAX), -0x2000),
            0};
    Value odd = ir_with_int(l->b, OP_AND, ir_with_int(l->b, OP_SHR, bits, 16), 1);
    return (Element){unless_nan(l, value, IR(b, OP_ADD, ir_add_int(b, bits, 0x7FFF), odd), INT32_MAX), 2};
}

/* `high` may be `low`. */
static void narrow_pair(Lowering *l, tg_type type, Element *low, Element *high)
{
    Instruction paired = type_bytes(type) == 1 ? INS_TO_FP8_PAIR : INS_TO_PAIR;
    Value word;
    if (type != TG_TF32 && target_has(l, paired)) {
        word = emit_value(l, paired, TG_I32, type_name(type), high->word, low->word);
    } else if (type == TG_F16) {
        word = emit_value(l, INS_TO_F16_EACH, TG_I32, high->word, low->word);
    } else {
        if (high != low)
            *high = narrow_one(l, high->word, type);
        *low = narrow_one(l, low->word, type);
        return;
    }
    *high = (Element){word, type_bytes(type)};
    *low = (Element){word, 0};
}

static Value saturate_to_i8(Lowering *l, Value value)
{
    if (ir_type(l->b, value).element != TG_I64)
        value = convert(l, value, TG_I32);
    return ir_cast(l->b, ir_with_int(l->b, OP_MAX, ir_with_int(l->b, OP_MIN, value, INT8_MAX), INT8_MIN),
                   TG_I32);
}

Tile cast_tile(Lowering *l, const Tile *tile, tg_type type)
{
    Tile result = tile_new(l, type, tile->layout);
    bool narrow_float = type_is_float(type) && !ir_is_arithmetic(type);
    for (int i = 0; i < tile_count(tile); i++) {
        Value wide = widen(l, tile->type, tile->elements[i]);
        result.elements[i].word = narrow_float    ? to_f32_for_rounding(l, wide)
                                  : type == TG_I8 ? saturate_to_i8(l, wide)
                                                  : convert(l, wide, type);
    }
    if (!narrow_float)
        return result;
    Axis axis;
    int step = min_int(tile_packing(&result, &axis), 2);
    for (int across = 0; across < result.registers[axis_other(axis)]; across++)
        for (int along = 0; along < result.registers[axis]; along += step)
            for (int i = 0; i < result.fragment; i++)
                narrow_pair(l, type, tile_element_on(&result, axis, along, across) + i,
                            tile_element_on(&result, axis, along + step - 1, across) + i);
    return result;
}
