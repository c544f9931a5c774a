/* The only way into a module: check the types, fold, reuse an equal value, or else append.
 * Everything here runs inside arena_run, and fails at the builder's line and column. */
#ifndef IR_BUILDER_H
#define IR_BUILDER_H

#include "ir/ir.h"

typedef struct Builder {
    Arena *arena;
    Module *module;
    int line, column; /* given to new nodes */
    const char *note; /* given to the next node that is not pure */
    Value block;      /* the innermost open one */
    int depth;
    int team_threads; /* inside a role; otherwise 0 */
    int epoch;        /* changes whenever a variable may have */
    struct Known *known;
    int known_count, known_capacity;
} Builder;

/* A module with no cluster and one block to an SM. Set `warps` and `cluster` before adding its body. */
Builder *ir_begin(Arena *arena, const char *name);

_Noreturn void ir_fail(const Builder *b, const char *format, ...) PRINTF_LIKE(2);

Value ir_int(Builder *b, int64_t value); /* i32 */
Value ir_integer(Builder *b, tg_type type, int64_t value);
Value ir_real(Builder *b, tg_type type, double value);

/* Parameters come before everything that is not pure. An extent is an i32 constant or scalar parameter. */
Value ir_scalar(Builder *b, const char *name, tg_type type, int multiple);
Value ir_tensor(Builder *b, const char *name, tg_type type, int rank, const Value *extents,
                TensorFacts facts);

/* These stand outside every block. A pipe's tiles follow it directly. */
Value ir_pipe(Builder *b, const char *name, PipeFacts facts);
Value ir_shared(Builder *b, const char *name, tg_type type, int rows, int columns, SharedFacts facts);

/* Any op that is not OP_SPECIAL. The result is never an existing variable. */
Value ir_op(Builder *b, Op op, int count, const Value *operands);

#define IR(b, op, ...)                                                                                       \
    ir_op(b, op, (int)(sizeof((Value[]){__VA_ARGS__}) / sizeof(Value)), (Value[]){__VA_ARGS__})
#define IR0(b, op) ir_op(b, op, 0, NULL)

/* Rounds to nearest, ties to even (tf32: away from zero). Integers and fp8 saturate, except that i64 wraps
 * into i32; NaN becomes integer 0. */
Value ir_cast(Builder *b, Value value, tg_type type);

/* Between i32 and f32, or i64 and f64. */
Value ir_bitcast(Builder *b, Value value, tg_type type);

/* Names a value that has no name yet and is not a constant. Returns it. */
Value ir_name(Builder *b, Value value, const char *name);

/* Appends an OP_RESULT, an OP_INSTRUCTION or a thread-level parameter as it is. */
Value ir_append(Builder *b, Node node);

/* False once the block that holds the value has ended. */
bool ir_is_visible(const Builder *b, Value value);

/* The variable behind a snapshot if it cannot have changed since; otherwise the value itself. */
Value ir_current(const Builder *b, Value value);

/* How many threads run the code that is being added. */
static inline int ir_team_threads(const Builder *b)
{
    return b->team_threads ? b->team_threads : b->module->warps * WARP_SIZE;
}

static inline Type ir_type(const Builder *b, Value value)
{
    return ir_node(b->module, value)->type;
}

bool ir_is_integer_constant(const Module *module, Value value, int64_t *integer);

/* Shorthands for i32 arithmetic with a constant. */
Value ir_with_int(Builder *b, Op op, Value value, int64_t constant);
Value ir_add_int(Builder *b, Value value, int64_t constant);
Value ir_mul_int(Builder *b, Value value, int64_t constant);
Value ir_ceil_div(Builder *b, Value value, Value divisor);

/* A tile of anything but a tensor of rank 3 or more. */
Value ir_slice(Builder *b, Value tile, Value row, Value column, int rows, int columns);

#endif
