#include "tools/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/text.h"

enum { POOL_BITS = 12, POOL_SIZE = 1 << POOL_BITS };

Tensor tensor_new(Arena *arena, tg_type type, int rank, const int64_t *shape)
{
    Tensor tensor = {.type = type, .rank = rank};
    double bytes = type_bytes(type), memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    for (int axis = 0; axis < rank; axis++) {
        tensor.shape[axis] = shape[axis];
        bytes *= (double)shape[axis];
    }
    if (bytes > memory)
        arena_fail(
            arena, TG_ERROR_INPUT,
            "an array of %s with the shape %s takes %.4g GB, and this machine has %.4g GB: use smaller sizes",
            type_name(type), shape_text(arena, rank, shape), bytes / 1e9, memory / 1e9);
    tensor.data = arena_alloc(arena, (size_t)bytes + 1, 1);
    return tensor;
}

int64_t tensor_count(const Tensor *tensor)
{
    uint64_t count = 1; /* may wrap on the way to an empty axis */
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

size_t tensor_bytes(const Tensor *tensor)
{
    return (size_t)tensor_count(tensor) * (size_t)type_bytes(tensor->type);
}

const char *shape_text(Arena *arena, int rank, const int64_t *shape)
{
    Text text = text_new(arena);
    text_add(&text, "(");
    for (int axis = 0; axis < rank; axis++)
        text_format(&text, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    text_add(&text, rank == 1 ? ",)" : ")");
    return text.data;
}

uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

static double random_normal(uint64_t *state)
{
    double radius = sqrt(-2 * log((double)((random_next(state) >> 11) + 1) * 0x1p-53));
    return radius * cos(2 * M_PI * (double)(random_next(state) >> 11) * 0x1p-53);
}

/* Inlined with a constant size, its copy is one instruction. */
static inline void draw(char *data, size_t bytes, const char *pool, size_t size, uint64_t seed)
{
    for (size_t offset = 0; offset < bytes; offset += size)
        memcpy(data + offset, pool + (random_next(&seed) >> (64 - POOL_BITS)) * size, size);
}

/* Elements are drawn from a pool of values, since a benchmark needs hundreds of millions of them. Each value
 * is there with both signs, so that the pool's mean is zero. */
void tensor_randomize(const Tensor *tensor, uint64_t seed)
{
    _Alignas(double) char pool[POOL_SIZE * sizeof(double)];
    double deviation = type_is_float(tensor->type) ? 1 : 32;
    for (int i = 0; i < POOL_SIZE; i += 2) {
        double value = deviation * random_normal(&seed);
        element_store(tensor->type, pool, i, value);
        element_store(tensor->type, pool, i + 1, -value);
    }
    size_t size = (size_t)type_bytes(tensor->type), bytes = tensor_bytes(tensor);
    if (size == 1)
        draw(tensor->data, bytes, pool, 1, seed);
    else if (size == 2)
        draw(tensor->data, bytes, pool, 2, seed);
    else
        draw(tensor->data, bytes, pool, size, seed);
}
