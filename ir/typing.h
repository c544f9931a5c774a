/* The type rules of the ops. Private to the builder. */
#ifndef IR_TYPING_H
#define IR_TYPING_H

#include "ir/builder.h"

/* Checks the operands, gives constants the type that their place asks for, and returns the result's type. */
Type ir_infer(Builder *b, Op op, int count, Value *operands);

/* Fails unless the value is an i32 constant in the range. `what` names it in the message. */
int ir_expect_constant(Builder *b, Value value, const char *what, int least, int most);

#endif
