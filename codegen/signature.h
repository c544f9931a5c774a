/* What a host must know to launch a kernel. */
#ifndef CODEGEN_SIGNATURE_H
#define CODEGEN_SIGNATURE_H

#include "ir/ir.h"

typedef struct ScalarParameter {
    const char *name;
    tg_type type; /* i32, i64, f32 or f64 */
    int multiple; /* an integer's value must be a multiple of this */
} ScalarParameter;

typedef struct TensorParameter {
    const char *name;
    tg_type type; /* tf32 is f32 in memory */
    int rank;
    int extent_scalars[TG_MAX_RANK]; /* the scalar that gives each extent, or -1 for one of `extents` */
    int64_t extents[TG_MAX_RANK];
    int align;     /* bytes that divide the address and every stride but the last */
    bool strided;  /* otherwise the last stride is 1 */
    bool streamed; /* its maps have L2 fetch 256 bytes at a time */
    bool read, written;
} TensorParameter;

typedef enum SlotKind {
    SLOT_SCALAR,
    SLOT_POINTER,
    /* 64 bits, in elements. An axis of extent 1 must be given stride 0, whatever its stride is. */
    SLOT_STRIDE,
    /* Covers the tensor at its full rank, with a box of 1 on the leading axes and zeros outside it. An axis
     * of stride 0 must be encoded with extent 1: the kernel then uses index 0 on a leading axis, and on the
     * last two the extent has to be 1 in truth. */
    SLOT_TENSOR_MAP,
} SlotKind;

/* One parameter of the compiled function. */
typedef struct Slot {
    SlotKind kind;
    const char *name; /* an identifier in every back end */
    int index;        /* of the scalar or tensor */
    int axis;
    int box_rows, box_columns, swizzle_bytes; /* 0 bytes is no swizzle */
} Slot;

/* A stretch of shared memory, for people to read. Regions may overlap. */
typedef struct SharedRegion {
    const char *name;
    int offset, bytes;
    int copies, copy_stride; /* a pipe's stages */
    tg_type type;            /* TG_TYPE_DEFAULT for barriers */
    int rows, columns, swizzle_bytes, pitch_bytes;
} SharedRegion;

enum { SIGNATURE_MAX_GRID_STEPS = 128 };

/* One op of the grid's expression. Its operands are earlier steps. */
typedef struct GridStep {
    const Node *node;
    int operands[3];
} GridStep;

typedef struct Signature {
    const char *name; /* of the compiled function */
    const Module *module;
    int threads, shared_bytes; /* a block's; all shared memory is dynamic */
    int cluster_size;          /* above 1, a launch attribute along x */
    bool dependent_launch;     /* it waits for the stream's previous kernel itself */
    int scalar_count, tensor_count, slot_count, region_count;
    ScalarParameter *scalars;
    TensorParameter *tensors;
    Slot *slots;
    SharedRegion *regions;
    int grid_step_count;
    GridStep *grid_steps; /* the last gives the result */
} Signature;

typedef union ScalarValue {
    int64_t integer;
    double real;
} ScalarValue;

typedef struct TensorValue {
    void *data;
    int64_t strides[TG_MAX_RANK]; /* in elements */
} TensorValue;

/* Arguments in the signature's order. */
typedef struct Bindings {
    ScalarValue scalars[IR_MAX_SCALARS];
    TensorValue tensors[IR_MAX_TENSORS];
} Bindings;

/* How many clusters to launch along x, given how many the card runs at once (a lone block counts as a
 * cluster). It may be 0, or more than a grid holds; negative means that the expression is undefined. */
int64_t signature_grid(const Signature *signature, const ScalarValue *scalars, int resident);

#endif
