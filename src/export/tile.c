/* The exported function of a tile kernel. Its fields are the kernel's own names behind a prefix, so that none
 * is a word of C or C++. */
#include <inttypes.h>

#include "base/types.h"
#include "export/exporter.h"

static const char *extent_text(Arena *arena, const Signature *signature, const TensorParameter *tensor,
                               int axis, const char *before)
{
    int scalar = tensor->extent_scalars[axis];
    return scalar < 0 ? arena_format(arena, "%" PRId64, tensor->extents[axis])
                      : arena_format(arena, "%s%s", before, signature->scalars[scalar].name);
}

static void declare(Exporter *exporter, const char *function, const Signature *signature)
{
    static const char *const c_types[] = {
        [TG_I32] = "int32_t", [TG_I64] = "int64_t", [TG_F32] = "float", [TG_F64] = "double"};
    Text *text = &exporter->declarations;
    text_format(text,
                "\n/* The tile kernel %s. A tensor whose strides are all zero is dense. */\ntypedef struct "
                "%s_args {\n",
                signature->name, function);
    for (const ScalarParameter *scalar = signature->scalars;
         scalar < signature->scalars + signature->scalar_count; scalar++) {
        export_check_name(exporter->arena, "a parameter's name", scalar->name);
        text_format(text, "    %s arg_%s;", c_types[scalar->type], scalar->name);
        text_add(text, scalar->multiple > 1
                           ? arena_format(exporter->arena, " /* a multiple of %d */\n", scalar->multiple)
                           : "\n");
    }
    for (const TensorParameter *tensor = signature->tensors;
         tensor < signature->tensors + signature->tensor_count; tensor++) {
        export_check_name(exporter->arena, "a parameter's name", tensor->name);
        text_format(text, "    %svoid *arg_%s; /* %s[", tensor->written ? "" : "const ", tensor->name,
                    type_name(tensor->type));
        for (int axis = 0; axis < tensor->rank; axis++)
            text_format(text, "%s%s", axis ? ", " : "",
                        extent_text(exporter->arena, signature, tensor, axis, ""));
        text_format(text, "], aligned to %d bytes */\n    int64_t strides_%s[%d];\n", tensor->align,
                    tensor->name, tensor->rank);
    }
    text_format(text,
                "%s} %s_args;\n\nint %s(const %s_kernels *kernels, const %s_args *args, void *stream);\n",
                signature->scalar_count + signature->tensor_count ? "" : "    int unused;\n", function,
                function, exporter->prefix, function);
}

static void write_tensor(Text *text, const Signature *signature, int index)
{
    const TensorParameter *tensor = &signature->tensors[index];
    text_format(text, "    Tensor tensor_%d = {(intptr_t)args->arg_%s, {0}};\n", index, tensor->name);
    text_format(text, "    memcpy(tensor_%d.strides, args->strides_%s, sizeof args->strides_%s);\n    if (",
                index, tensor->name, tensor->name);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(text, "%s!tensor_%d.strides[%d]", axis ? " && " : "", index, axis);
    text_format(text, ") {\n        tensor_%d.strides[%d] = 1;\n", index, tensor->rank - 1);
    for (int axis = tensor->rank - 1; axis > 0; axis--)
        text_format(
            text,
            "        tensor_%d.strides[%d] = (int64_t)((uint64_t)tensor_%d.strides[%d] * (uint64_t)%s);\n",
            index, axis - 1, index, axis, extent_text(text->arena, signature, tensor, axis, "args->arg_"));
    text_add(text, "    }\n");
}

void export_tile(Exporter *exporter, const tg_export_item *item)
{
    Arena *arena = exporter->arena;
    for (int target = 0; target < exporter->target_count; target++)
        arena_check(arena,
                    tg_kernel_from_tile(&exporter->tile_kernels[target], item->tile, item->file_name,
                                        item->defines, item->define_count, &exporter->configs[target]));
    /* The text alone settles the scalars and tensors, so every target has the same. */
    const Signature *signature = kernel_signature(exporter->tile_kernels[0]);
    const char *function = arena_format(arena, "%s_%s", exporter->prefix, item->name);
    declare(exporter, function, signature);

    Text *text = &exporter->functions, *list = &exporter->function_list;
    Text scalars = text_new(arena), tensors = text_new(arena);
    text_format(
        text, "\nint %s(const %s_kernels *kernels, const %s_args *args, void *stream)\n{\n    (void)args;\n",
        function, exporter->prefix, function);
    for (const ScalarParameter *scalar = signature->scalars;
         scalar < signature->scalars + signature->scalar_count; scalar++)
        text_format(&scalars, type_is_float(scalar->type) ? "{0, args->arg_%s}, " : "{args->arg_%s, 0}, ",
                    scalar->name);
    for (int i = 0; i < signature->tensor_count; i++) {
        write_tensor(text, signature, i);
        text_format(&tensors, "tensor_%d, ", i);
    }
    json_begin_item(list);
    text_format(list, "\"name\": \"%s\", \"kind\": \"tile\", \"routes\": [", function);
    for (int target = 0; target < exporter->target_count; target++) {
        int kernel = export_kernel(exporter, target, exporter->tile_kernels[target]);
        text_format(text, "    if (kernels->target == %d) {\n        const Step steps[] = {\n", target);
        export_step(text, kernel, &scalars, &tensors);
        text_add(text, "        };\n        return run(kernels, steps, 1, stream);\n    }\n");
        text_format(list, "%s\n      {\"target\": \"%s\", \"kernels\": [%d]}", target ? "," : "",
                    exporter->configs[target].arch, kernel);
    }
    text_format(text, "    return %s_ERROR_GPU;\n}\n", exporter->upper_prefix);
    text_add(list, "]}");
}
