/* NumPy's .npy files: versions 1 to 3, either order of axes and of bytes, and every real numeric type. */
#ifndef TOOLS_NPY_H
#define TOOLS_NPY_H

#include <stdio.h>

#include "base/text.h"
#include "tools/tensor.h"

typedef struct Npy {
    const char *path;
    char kind; /* NumPy's: b, i, u or f; or V for the raw bytes of a type that it lacks */
    int item_bytes;
    bool fortran_order;
    int rank;
    int64_t shape[TG_MAX_RANK];
    unsigned char *items; /* in the host's byte order */
} Npy;

Npy npy_read(Arena *arena, const char *path, FILE *stream);

/* The file's type if we have it, else the least of ours that holds its values. TG_TYPE_DEFAULT for raw bytes.
 */
tg_type npy_type(const Npy *npy);

/* Rounds to `type`. An integer out of range is refused; floats that were are counted in *overflows. */
Tensor npy_convert(Arena *arena, const Npy *npy, tg_type type, int64_t *overflows);

/* The header of a file that holds the tensor. If NumPy lacks its type, the tensor is widened to f32. */
Text npy_prepare(Arena *arena, Tensor *tensor);

#endif
