#include "base/types.h"

#include <locale.h>
#include <strings.h>

static const struct {
    const char *names[4];
    int bytes;
    tg_type accumulator, output;
} types[] = {
    [TG_TYPE_DEFAULT] = {{"default"}, 0, TG_TYPE_DEFAULT, TG_TYPE_DEFAULT},
    [TG_F16] = {{"f16", "fp16", "float16", "half"}, 2, TG_F32, TG_F16},
    [TG_BF16] = {{"bf16", "bfloat16"}, 2, TG_F32, TG_BF16},
    [TG_TF32] = {{"tf32", "tfloat32", "tensorfloat32"}, 4, TG_F32, TG_F32},
    [TG_F32] = {{"f32", "fp32", "float32", "single"}, 4, TG_F32, TG_F32},
    [TG_F64] = {{"f64", "fp64", "float64", "double"}, 8, TG_F64, TG_F64},
    [TG_E4M3] = {{"e4m3", "fp8_e4m3", "float8_e4m3fn", "e4m3fn"}, 1, TG_F32, TG_BF16},
    [TG_E5M2] = {{"e5m2", "fp8_e5m2", "float8_e5m2"}, 1, TG_F32, TG_BF16},
    [TG_I8] = {{"i8", "int8", "s8"}, 1, TG_I32, TG_I32},
    [TG_I32] = {{"i32", "int32", "s32"}, 4, TG_I32, TG_I32},
    [TG_I64] = {{"i64", "int64", "s64"}, 8, TG_I64, TG_I64},
    [TG_BOOL] = {{"bool"}, 1, TG_BOOL, TG_BOOL},
};

bool type_is_valid(tg_type type)
{
    return type > TG_TYPE_DEFAULT && (unsigned)type < (unsigned)COUNT_OF(types);
}

const char *type_name(tg_type type)
{
    return (unsigned)type < (unsigned)COUNT_OF(types) ? types[type].names[0] : "unknown";
}

tg_type type_from_name(const char *name)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* in Turkish, I is not the capital of i */
    for (int type = TG_F16; type < COUNT_OF(types); type++)
        for (int i = 0; i < COUNT_OF(types[type].names) && types[type].names[i]; i++)
            if (strcasecmp_l(name, types[type].names[i], c_locale) == 0)
                return (tg_type)type;
    return TG_TYPE_DEFAULT;
}

int type_bytes(tg_type type)
{
    return types[type].bytes;
}

bool type_is_float(tg_type type)
{
    return type >= TG_F16 && type <= TG_E5M2;
}

bool type_is_fp8(tg_type type)
{
    return type == TG_E4M3 || type == TG_E5M2;
}

tg_type type_accumulator(tg_type input)
{
    return types[input].accumulator;
}

tg_type type_default_output(tg_type input)
{
    return types[input].output;
}
