/* The bytes are this build's own structs with their pointers cleared: the Outline, then each of its lists,
 * with a name after each item and a number for each node. */
#include "api/outline.h"

#include <stdlib.h>

#include "base/text.h"
#include "runtime/build_id.h"
#include "runtime/disk_cache.h"

#define FOR_EACH_NAMED_LIST(X)                                                                               \
    X(scalars, scalar_count) X(tensors, tensor_count) X(slots, slot_count) X(regions, region_count)

/* ---- Writing ---- */

typedef struct Writing {
    CacheEntry entry;
    Outline outline;
} Writing;

static void put_name(Text *text, const char *name)
{
    int size = name ? (int)strlen(name) + 1 : 0;
    text_append(text, (const char *)&size, sizeof size);
    text_append(text, name ? name : "", (size_t)size);
}

static void pack(Arena *arena, void *context)
{
    Writing *writing = context;
    const Signature *signature = &writing->outline.signature;
    Text text = text_new(arena);
    Outline bare = writing->outline;
    bare.signature.name = NULL;
    bare.signature.module = NULL;
    bare.signature.grid_steps = NULL;
#define X(items, count) bare.signature.items = NULL;
    FOR_EACH_NAMED_LIST(X)
#undef X
    text_append(&text, (const char *)&bare, sizeof bare);
    put_name(&text, signature->name);
#define X(items, count)                                                                                      \
    for (int i = 0; i < signature->count; i++) {                                                             \
        __typeof__(*signature->items) item = signature->items[i];                                            \
        item.name = NULL;                                                                                    \
        text_append(&text, (const char *)&item, sizeof item);                                                \
        put_name(&text, signature->items[i].name);                                                           \
    }
    FOR_EACH_NAMED_LIST(X)
#undef X
    for (int i = 0; i < signature->grid_step_count; i++) {
        const GridStep *step = &signature->grid_steps[i];
        Value node = (Value)(step->node - signature->module->nodes);
        text_append(&text, (const char *)step->operands, sizeof step->operands);
        text_append(&text, (const char *)&node, sizeof node);
    }
    writing->entry.name = arena_format(arena, "%s.outline", signature->name);
    writing->entry.code = text.data;
    writing->entry.code_size = text.length;
}

void outline_write(Hash key, const char *arch, const Outline *outline)
{
    Hash build;
    if (!build_id(&build))
        return;
    Writing writing = {{.key = hash_join(build, key), .arch = arch, .log = ""}, *outline};
    Arena arena = {0};
    size_t size;
    char *bytes = arena_run(&arena, pack, &writing) == TG_OK ? cache_entry_pack(&writing.entry, &size) : NULL;
    if (bytes)
        disk_cache_write(writing.entry.key, bytes, size);
    free(bytes);
    arena_free(&arena);
}

/* ---- Reading ---- */

typedef struct Reading {
    CacheEntry entry; /* its code is what is left to read */
    const Module *tiles;
    Outline outline;
} Reading;

static void take(Arena *arena, Reading *reading, void *place, size_t size)
{
    if (size > reading->entry.code_size)
        arena_fail(arena, TG_ERROR_IO, "the outline is cut short");
    memcpy(place, reading->entry.code, size);
    reading->entry.code += size;
    reading->entry.code_size -= size;
}

static const char *take_name(Arena *arena, Reading *reading)
{
    int size;
    take(arena, reading, &size, sizeof size);
    if (size == 0)
        return NULL;
    char *name = ARENA_NEW(arena, char, size);
    take(arena, reading, name, (size_t)size);
    return name;
}

static void unpack(Arena *arena, void *context)
{
    Reading *reading = context;
    Signature *signature = &reading->outline.signature;
    take(arena, reading, &reading->outline, sizeof(Outline));
    signature->name = take_name(arena, reading);
    signature->module = reading->tiles;
#define X(items, count)                                                                                      \
    signature->items = arena_alloc(arena, (size_t)signature->count, sizeof *signature->items);               \
    for (int i = 0; i < signature->count; i++) {                                                             \
        take(arena, reading, &signature->items[i], sizeof *signature->items);                                \
        signature->items[i].name = take_name(arena, reading);                                                \
    }
    FOR_EACH_NAMED_LIST(X)
#undef X
    signature->grid_steps = ARENA_NEW(arena, GridStep, signature->grid_step_count);
    for (int i = 0; i < signature->grid_step_count; i++) {
        Value node;
        take(arena, reading, signature->grid_steps[i].operands, sizeof signature->grid_steps->operands);
        take(arena, reading, &node, sizeof node);
        signature->grid_steps[i].node = ir_node(reading->tiles, node);
    }
}

bool outline_read(Arena *arena, Hash key, const Module *tiles, Outline *outline)
{
    Reading reading = {.tiles = tiles};
    Hash build;
    size_t size;
    char *bytes = build_id(&build) ? disk_cache_read(hash_join(build, key), &reading.entry, &size) : NULL;
    bool found = bytes && arena_run(arena, unpack, &reading) == TG_OK;
    free(bytes);
    if (found)
        *outline = reading.outline;
    return found;
}
