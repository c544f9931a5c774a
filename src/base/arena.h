/* Memory that is freed all at once. Since nothing in an arena needs unwinding, work inside arena_run
 * reports a failure, a failed allocation included, by jumping straight back out. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <setjmp.h>

#include "base/error.h"

/* Zero is an empty arena. */
typedef struct Arena {
    struct ArenaBlock *blocks;
    char *next, *end;
    jmp_buf *escape;
} Arena;

/* Returns TG_OK, or the status that `work` failed with. May be nested. */
tg_status arena_run(Arena *arena, void (*work)(Arena *arena, void *context), void *context);
void arena_free(Arena *arena);

/* The rest may be called only inside arena_run. */
_Noreturn void arena_fail(Arena *arena, tg_status status, const char *format, ...) PRINTF_LIKE(3);

/* Fails with the current message unless `status` is TG_OK. */
void arena_check(Arena *arena, tg_status status);

/* Zeroed, and aligned to 16 bytes. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_copy_string(Arena *arena, const char *string); /* NULL for NULL */
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Returns `items`, or a larger copy, with room for one more after `count`. */
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))

#endif
