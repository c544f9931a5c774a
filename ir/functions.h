/* The functions of epilogues and .tile files, with PyTorch's meanings, built from the IR's maps. */
#ifndef IR_FUNCTIONS_H
#define IR_FUNCTIONS_H

#include "ir/builder.h"

enum { FUNCTION_MAX_ARGUMENTS = 3 };

/* A result y is within relative * |y| + absolute of the true one. */
typedef struct Accuracy {
    double relative, absolute;
} Accuracy;

struct Reals;

typedef struct Function {
    const char *name;
    int least_arguments, most_arguments;
    Value (*build)(const struct Reals *reals, const Value *x);
    double (*reference)(const double *x); /* on the host, sharing no method with `build` */
    Accuracy f32, f64;
    double last_default; /* of an argument that may be left out */
} Function;

/* Ends with a row that has no name. */
extern const Function functions[];

/* NULL if there is none. */
const Function *function_find(const char *name);

/* `arguments` are scalars or register tiles of `type`, which is f32 or f64. Runs inside arena_run. */
Value function_build(Builder *b, const Function *function, tg_type type, int count, const Value *arguments);

double function_evaluate(const Function *function, int count, const double *arguments);

#endif
