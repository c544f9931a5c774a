#include "base/arena.h"

#include <limits.h>
#include <stdlib.h>

#include "base/text.h"

enum { BLOCK_BYTES = 64 << 10, ALIGNMENT = 16 };

typedef struct ArenaBlock {
    struct ArenaBlock *previous;
    _Alignas(ALIGNMENT) char bytes[];
} ArenaBlock;

tg_status arena_run(Arena *arena, void (*work)(Arena *arena, void *context), void *context)
{
    jmp_buf escape;
    jmp_buf *outer = arena->escape;
    arena->escape = &escape;
    int status = setjmp(escape);
    if (status == TG_OK)
        work(arena, context);
    arena->escape = outer;
    return (tg_status)status;
}

void arena_free(Arena *arena)
{
    for (ArenaBlock *block = arena->blocks, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    *arena = (Arena){0};
}

void arena_fail(Arena *arena, tg_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(status, format, arguments);
    va_end(arguments);
    longjmp(*arena->escape, (int)status);
}

void arena_check(Arena *arena, tg_status status)
{
    if (status != TG_OK)
        longjmp(*arena->escape, (int)status);
}

static char *add_block(Arena *arena, size_t bytes)
{
    ArenaBlock *block = calloc(1, sizeof *block + bytes);
    if (!block)
        arena_fail(arena, TG_ERROR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        arena_fail(arena, TG_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->end = arena->next + BLOCK_BYTES;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    return memcpy(arena_alloc(arena, length + 1, 1), text, length);
}

char *arena_copy_string(Arena *arena, const char *string)
{
    return string ? arena_string(arena, string, strlen(string)) : NULL;
}

char *arena_format(Arena *arena, const char *format, ...)
{
    Text text = text_new(arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        arena_fail(arena, TG_ERROR_MEMORY, "out of memory: a list of %d items cannot grow", count);
    int larger = max_int(2 * count, 16);
    void *copy = arena_alloc(arena, (size_t)larger, size);
    *capacity = larger;
    return count ? memcpy(copy, items, (size_t)count * size) : copy;
}
