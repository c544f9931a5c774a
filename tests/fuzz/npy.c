/* Whatever the reader accepts must survive conversion, writing and reading again. */
#include <stdlib.h>

#include "fuzz.h"
#include "tools/npy.h"

typedef struct Copy {
    FILE *stream;
    Npy npy;
} Copy;

static void read_copy(Arena *arena, void *context)
{
    Copy *copy = context;
    copy->npy = npy_read(arena, "written.npy", copy->stream);
}

static void read_from_memory(Arena *arena, void *stream)
{
    Npy npy = npy_read(arena, "input.npy", stream);
    tg_type type = npy_type(&npy) ? npy_type(&npy) : npy.item_bytes == 2 ? TG_BF16 : TG_E4M3;
    int64_t overflows;
    Tensor tensor = npy_convert(arena, &npy, type, &overflows);
    Text file = npy_prepare(arena, &tensor);
    text_append(&file, tensor.data, tensor_bytes(&tensor));

    Copy copy = {.stream = fmemopen(file.data, file.length, "rb")};
    if (arena_run(arena, read_copy, &copy) != TG_OK || copy.npy.rank != npy.rank ||
        memcmp(copy.npy.shape, npy.shape, sizeof *npy.shape * (size_t)npy.rank) != 0 ||
        memcmp(copy.npy.items, tensor.data, tensor_bytes(&tensor)) != 0)
        abort();
    fclose(copy.stream);
    npy_convert(arena, &npy, TG_I8, &overflows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *stream = fmemopen((void *)data, size, "rb");
    if (!stream)
        return 0;
    Arena arena = {0};
    tg_status status = arena_run(&arena, read_from_memory, stream);
    if (status != TG_OK && status != TG_ERROR_INPUT)
        abort();
    arena_free(&arena);
    fclose(stream);
    return 0;
}
