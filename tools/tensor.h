/* Dense row-major arrays in host memory. */
#ifndef TOOLS_TENSOR_H
#define TOOLS_TENSOR_H

#include "base/arena.h"
#include "base/element.h"

typedef struct Tensor {
    tg_type type;
    int rank;
    int64_t shape[TG_MAX_RANK];
    void *data;
} Tensor;

/* Zeroed. Refuses one that is larger than the machine's memory. */
Tensor tensor_new(Arena *arena, tg_type type, int rank, const int64_t *shape);
int64_t tensor_count(const Tensor *tensor);
size_t tensor_bytes(const Tensor *tensor);

/* As NumPy prints it. */
const char *shape_text(Arena *arena, int rank, const int64_t *shape);

/* Normal values, with a deviation of 1, or 32 for integers. */
void tensor_randomize(const Tensor *tensor, uint64_t seed);

/* SplitMix64. */
uint64_t random_next(uint64_t *state);

#endif
