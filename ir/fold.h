/* What maps give for constants. */
#ifndef IR_FOLD_H
#define IR_FOLD_H

#include "ir/ir.h"

/* `type` is that of the last operand. False where the result is undefined, as in a division by zero. The
 * OP_FAST_* ops give the exact function, which the builder therefore never folds. */
bool ir_compute(Op op, tg_type type, const Constant *operands, Constant *result);

/* OP_CAST or OP_BITCAST among bool, i32, i64, f32 and f64. */
Constant ir_convert(Op op, tg_type from, tg_type to, Constant value);

/* Whether maps compute in this type. */
bool ir_is_arithmetic(tg_type type);

#endif
