/* Facts about element types, and how many elements an axis may have. */
#ifndef BASE_TYPES_H
#define BASE_TYPES_H

#include "base/common.h"
#include "tilegen.h"

enum { MAX_EXTENT = INT32_MAX - 65535 }; /* of a tensor's axis: a tile's far edge must still fit in 32 bits */

bool type_is_valid(tg_type type);
const char *type_name(tg_type type);

/* Takes our names and the usual others, such as fp16, half and int8, in any case.
 * TG_TYPE_DEFAULT if there is no such type. */
tg_type type_from_name(const char *name);

int type_bytes(tg_type type);
bool type_is_float(tg_type type);
bool type_is_fp8(tg_type type);

/* The type in which products of this input type are summed: f32, f64 or i32. */
tg_type type_accumulator(tg_type input);
tg_type type_default_output(tg_type input);

#endif
