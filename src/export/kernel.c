/* A kernel's cubin, and the tables from which the exported launcher builds its parameters. */
#include <inttypes.h>

#include "api/launch.h"
#include "base/types.h"
#include "export/exporter.h"

enum { WORDS_IN_A_LINE = 5 };

/* As 64-bit words, which aligns it. At least one zero byte follows. */
static void write_cubin(Text *text, int index, const char *cubin, size_t size)
{
    text_format(text, "static const uint64_t cubin_%d[] = {", index);
    for (size_t offset = 0; offset <= size; offset += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, cubin + offset, size - offset < sizeof word ? size - offset : sizeof word);
        text_format(text, "%s0x%" PRIx64 ",", offset / sizeof word % WORDS_IN_A_LINE ? " " : "\n    ", word);
    }
    text_add(text, "\n};\n");
}

static void write_tensors(Text *text, int index, const Signature *signature)
{
    text_format(text, "static const TensorFacts tensors_%d[] = {\n", index);
    for (const TensorParameter *tensor = signature->tensors;
         tensor < signature->tensors + signature->tensor_count; tensor++) {
        int bytes = type_bytes(tensor->type);
        text_format(text, "    {%d, %d, %d, %d, %d, %d, {", bytes, tensor_map_type(tensor->type),
                    tensor->rank, max_int(tensor->align, bytes), tensor->strided, tensor->streamed);
        for (int axis = 0; axis < tensor->rank; axis++)
            text_format(text, "%s%d", axis ? ", " : "", tensor->extent_scalars[axis]);
        text_add(text, "}, {");
        for (int axis = 0; axis < tensor->rank; axis++)
            text_format(text, "%s%" PRId64, axis ? ", " : "",
                        tensor->extent_scalars[axis] < 0 ? tensor->extents[axis] : 0);
        text_format(text, "}}, /* %s */\n", tensor->name);
    }
    text_add(text, signature->tensor_count ? "};\n" : "    {0},\n};\n");
}

static void write_slots(Exporter *exporter, int index, const Signature *signature)
{
    static const char *const kinds[] = {
        [SLOT_POINTER] = "POINTER", [SLOT_STRIDE] = "STRIDE", [SLOT_TENSOR_MAP] = "TENSOR_MAP"};
    static const char *const scalar_kinds[] = {
        [TG_I32] = "I32", [TG_I64] = "I64", [TG_F32] = "F32", [TG_F64] = "F64"};
    Text *text = &exporter->kernels;
    int maps = 0;
    text_format(text, "static const Slot slots_%d[] = {\n", index);
    for (const Slot *slot = signature->slots; slot < signature->slots + signature->slot_count; slot++) {
        const char *kind = slot->kind == SLOT_SCALAR ? scalar_kinds[signature->scalars[slot->index].type]
                                                     : kinds[slot->kind];
        text_format(text, "    {%s, %d, %d, %d, %d, %d}, /* %s */\n", kind, slot->index, slot->axis,
                    slot->box_rows, slot->box_columns, tensor_map_swizzle(slot->swizzle_bytes), slot->name);
        maps += slot->kind == SLOT_TENSOR_MAP;
    }
    text_add(text, "    {END, 0, 0, 0, 0, 0},\n};\n");
    exporter->most_slots = max_int(exporter->most_slots, signature->slot_count);
    exporter->most_maps = max_int(exporter->most_maps, maps);
}

static void list_kernel(Exporter *exporter, const tg_kernel *kernel, size_t cubin_size)
{
    tg_kernel_info info = {.size = sizeof info};
    arena_check(exporter->arena, tg_kernel_get_info(kernel, &info));
    json_begin_item(&exporter->kernel_list);
    text_format(
        &exporter->kernel_list,
        "\"name\": \"%s\", \"target\": \"%s\", \"threads\": %d, \"shared_bytes\": %d, \"cluster_size\": %d, "
        "\"registers\": %d, \"spill_bytes\": %d, \"cubin_bytes\": %zu}",
        info.name, info.arch, info.threads, info.shared_bytes, max_int(info.cluster_size, 1), info.registers,
        info.spill_bytes, cubin_size);
}

int export_kernel(Exporter *exporter, int target, tg_kernel *kernel)
{
    Arena *arena = exporter->arena;
    const char *cubin, *ir;
    size_t size;
    arena_check(arena, tg_kernel_emit(kernel, TG_EMIT_IR, &ir, &size));
    arena_check(arena, tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, &size));
    Hash key = hash_add(hash_add(hash_bytes(cubin, size), ir), exporter->configs[target].arch);
    for (int i = 0; i < exporter->kernel_count; i++)
        if (hash_equal(exporter->kernel_keys[i], key))
            return i;
    int index = exporter->kernel_count;
    exporter->kernel_keys =
        arena_grow(arena, exporter->kernel_keys, index, &exporter->kernel_capacity, sizeof key);
    exporter->kernel_keys[exporter->kernel_count++] = key;

    const Signature *signature = kernel_signature(kernel);
    text_format(&exporter->kernels, "\n/* Kernel %d: %s for %s. */\n", index, signature->name,
                exporter->configs[target].arch);
    export_grid(&exporter->kernels, arena_format(arena, "grid_%d", index), signature);
    write_tensors(&exporter->kernels, index, signature);
    write_slots(exporter, index, signature);
    write_cubin(&exporter->kernels, index, cubin, size);
    text_format(&exporter->kernel_table,
                "    {%d, \"%s\", cubin_%d, %d, %d, %d, %d, grid_%d, %d, tensors_%d, slots_%d},\n", target,
                signature->name, index, signature->threads, signature->shared_bytes,
                max_int(signature->cluster_size, 1), signature->dependent_launch, index,
                signature->tensor_count, index, index);
    list_kernel(exporter, kernel, size);
    return index;
}
