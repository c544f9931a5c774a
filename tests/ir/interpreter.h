/* Runs tile IR that has only scalars, so that a test can see what it means without lowering it. */
#ifndef TESTS_IR_INTERPRETER_H
#define TESTS_IR_INTERPRETER_H

#include "ir/ir.h"

typedef struct Interpreter {
    const Module *module;
    Constant scalars[IR_MAX_SCALARS];
    Constant *values; /* room for one a node */
    int skew[2];      /* -1, 0 or 1: which way exp2, and rcp and rsqrt, err by as much as PTX allows */
    uint64_t trace;   /* a hash of the counts given to OP_SKIP, which stands for output */
} Interpreter;

void interpret(Interpreter *interpreter);

#endif
