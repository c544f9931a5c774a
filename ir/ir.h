/* The IR's container. Tile kernels and their thread-level form both live in it.
 *
 * A module is a list of nodes in program order, where OP_FOR, OP_IF and OP_ROLE open a block and OP_END
 * closes it. A value is its node's index. It is assigned once and is visible to the end of its block; only an
 * OP_VAR changes, and as an operand it means the variable's value at that point. Constants belong to no
 * block. */
#ifndef IR_IR_H
#define IR_IR_H

#include "base/arena.h"
#include "ir/layout.h"

enum {
    IR_MAX_SCALARS = 40,
    IR_MAX_TENSORS = 24,
    IR_MAX_NODES = 1 << 20,
    IR_MAX_DEPTH = 32, /* of blocks */
    IR_MAX_TILE_SIDE = 4096,
    IR_MAX_REGISTERS = 1024, /* elements of one tile in one thread */
    IR_MAX_STAGES = 32,
    IR_MAX_PIPES = 16,
    IR_MAX_ASYNC_TILES = 256, /* register tiles that mma_async uses */
    IR_MAX_CLUSTER = 8,
};

typedef int Value; /* 0 is none */

typedef enum Op {
#define X(op, name, least, most, flags) op,
#include "ir/ops.def"
#undef X
    OP_COUNT
} Op;

enum {
    OP_PURE = 1 << 0,    /* depends on its operands alone, and may be dropped or shared */
    OP_SPECIAL = 1 << 1, /* ir_op cannot build it */
    OP_OPENS = 1 << 2,
    OP_ELEMENTWISE = 1 << 3,
    OP_MAP = OP_ELEMENTWISE | OP_PURE,
    OP_COMMUTES = 1 << 4,
    OP_COMPARES = 1 << 5,
    OP_BOOLS = 1 << 6,
    OP_INTEGERS = 1 << 7,
    OP_F32 = 1 << 8,
    OP_F64 = 1 << 9,
    OP_FLOATS = OP_F32 | OP_F64,
    OP_NUMBERS = OP_INTEGERS | OP_FLOATS,
};

typedef struct OpInfo {
    const char *name;
    int least_operands, most_operands;
    unsigned flags;
} OpInfo;

extern const OpInfo op_table[OP_COUNT];

typedef enum Kind {
    KIND_VOID,
    KIND_SCALAR,
    KIND_REGISTERS,
    KIND_LAYOUT,
    KIND_TENSOR,
    KIND_GLOBAL, /* a tile of a tensor */
    KIND_SHARED,
    KIND_PIPE,
    KIND_STAGE,
} Kind;

typedef struct Type {
    Kind kind;
    tg_type element;
    int shape[2];         /* by Axis */
    const Layout *layout; /* of registers and layouts */
    Value root;           /* a view's tensor or shared tile; a stage's pipe */
    Value stage;          /* the acquire or wait that a view belongs to */
    bool transposed;      /* a view's rows are stored as columns */
    bool remote;          /* a view of another block's memory */
} Type;

typedef union Constant {
    int64_t integer; /* bool, i32 and i64 */
    double real;     /* f32 and f64 */
} Constant;

typedef struct TensorFacts {
    int align;          /* bytes that divide the address and every stride but the last */
    bool strided;       /* the last stride need not be 1 */
    bool streamed;      /* TMA reads it once, so L2 should fetch it in long pieces and evict it first */
    unsigned unchecked; /* a bit for each axis whose indices the author promises to keep in range */
} TensorFacts;

typedef struct SharedFacts {
    bool padded; /* plain rows with `padding` elements after each; otherwise swizzled */
    int padding;
    Value pipe; /* whose stages each hold one, or 0 */
    Value over; /* a pipe whose memory it reuses, or 0 */
} SharedFacts;

typedef struct PipeFacts {
    int depth;
    bool tma;     /* filled by TMA behind mbarriers; otherwise one team fills and reads it in lockstep */
    bool drained; /* every stage that is filled is released, and the filling team ends by waiting for that */
} PipeFacts;

typedef struct InstructionFacts {
    int row;          /* of the instruction table */
    int outputs;      /* leading operands that it writes: results, or variables that it may read too */
    const char *text; /* PTX in which %N stands for operand N, and %% for a percent sign */
} InstructionFacts;

enum { VARIES_BY_CLUSTER_ROW = 1, VARIES_BY_CLUSTER_COLUMN = 2 };

typedef struct Node {
    Op op;
    Type type;
    int operand_count;
    Value *operands;
    union {
        Constant constant;
        int index; /* of a scalar or tensor among its kind; at thread level, of a slot */
        int epoch; /* of a snapshot */
        SharedFacts shared;
        PipeFacts pipe;
        InstructionFacts instruction;
    };
    TensorFacts tensor;
    const char *name; /* a hint: it may be NULL or repeat */
    const char *note; /* a comment to print above it, or NULL */
    int line, column; /* in the tile module's source, from 1; 0 if there is none */
    Value block;      /* the node that opened its block (an OP_ELSE too), or 0 */
    int multiple;     /* a power of two known to divide an integer */
    unsigned varies;  /* along which axes of a cluster it may differ */
} Node;

typedef struct Module {
    const char *name;
    const char *description;   /* lines of prose, or NULL */
    const char *file, *source; /* its text, once it has one */
    int warps;                 /* in a block */
    int cluster[2];            /* blocks, by Axis */
    int blocks_per_sm;         /* that registers must leave room for */
    bool dependent_launch, followed;
    Value grid; /* programs to launch: an expression of constants, scalars and OP_RESIDENT_PROGRAMS */
    int scalar_count, tensor_count;
    int node_count, node_capacity;
    Node *nodes;
} Module;

/* The pointer lasts only until the next node is added. */
static inline Node *ir_node(const Module *module, Value value)
{
    return &module->nodes[value];
}

static inline bool op_has(Op op, unsigned flags)
{
    return (op_table[op].flags & flags) == flags;
}

/* Fails with "file:line:column: message", the line and a caret, or with the message alone if line is 0. */
_Noreturn void ir_fail_at(Arena *arena, const Module *module, int line, int column, const char *format, ...)
    PRINTF_LIKE(5);

/* Such as "f32[64, 128] in registers". */
const char *ir_describe(Arena *arena, const Type *type);

/* Such as "mma layout over 4x2 warps". */
const char *ir_describe_layout(Arena *arena, const Layout *layout);

/* Checks what the builder cannot see one op at a time: roles, pipes and accumulators in flight. */
void ir_verify(Arena *arena, const Module *module);

#endif
