#include "api/kernel.h"

#include <stdlib.h>

#include "api/bind.h"
#include "api/config.h"
#include "api/launch.h"
#include "api/machine.h"
#include "api/sized.h"
#include "ir/syntax.h"

#define NO_KERNEL error_set(TG_ERROR_INPUT, "the tg_kernel is NULL")

/* ---- From a strategy ---- */

typedef struct StepChoice {
    const Request *request;
    const Strategy *strategy;
    int index;
} StepChoice;

static Module *build_step(Arena *arena, const void *context)
{
    const StepChoice *step = context;
    return strategy_build(arena, step->request, step->strategy, step->index);
}

tg_status kernel_build_step(tg_kernel *kernel, const Request *request, const Strategy *strategy, int index)
{
    StepChoice step = {request, strategy, index};
    Blueprint blueprint = {.make = build_step,
                           .context = &step,
                           .target = request->card.target,
                           .backend = request->config.backend,
                           .line_info = request->config.line_info != 0};
    kernel->summary = strategy->summary;
    return executable_create(&kernel->executable, &blueprint, &kernel->costs);
}

/* ---- From text ---- */

typedef struct TileText {
    const char *text, *file;
    const tg_define *defines;
    int define_count;
} TileText;

static Module *parse_text(Arena *arena, const void *context)
{
    const TileText *tile = context;
    return ir_parse(arena, tile->text, tile->file, tile->defines, tile->define_count);
}

static tg_status hash_defines(const tg_define *defines, int count, Hash *hash)
{
    if (count < 0 || (count && !defines))
        return error_set(TG_ERROR_INPUT, "define_count is %d, but there are not that many defines", count);
    *hash = hash_add((Hash){0}, "text");
    for (int i = 0; i < count; i++) {
        if (!defines[i].name || !defines[i].value)
            return error_set(TG_ERROR_INPUT, "define %d needs both a name and a value", i);
        *hash = hash_add(hash_add(*hash, defines[i].name), defines[i].value);
    }
    return TG_OK;
}

static tg_status refuse_product_fields(const tg_config *config)
{
    for (const ConfigField *field = config_fields; field < config_fields + config_field_count; field++)
        if (field->tuned && config_get(config, field))
            return error_set(
                TG_ERROR_INPUT,
                "%s is set, but it only shapes products: a tile kernel takes its parameters as defines",
                field->name);
    return TG_OK;
}

tg_status tg_kernel_from_tile(tg_kernel **kernel, const char *text, const char *file_name,
                              const tg_define *defines, int define_count, const tg_config *given_config)
{
    if (!kernel)
        return error_set(TG_ERROR_INPUT, "tg_kernel_from_tile needs a place for the kernel");
    *kernel = NULL;
    if (!text)
        return error_set(TG_ERROR_INPUT, "the kernel's text is NULL");
    tg_config config;
    Machine machine;
    TileText tile = {text, file_name ? file_name : "<text>", defines, define_count};
    Blueprint blueprint = {.make = parse_text, .context = &tile};
    RETURN_IF_FAILED(hash_defines(defines, define_count, &blueprint.salt));
    RETURN_IF_FAILED(config_read(&config, given_config));
    RETURN_IF_FAILED(refuse_product_fields(&config));
    RETURN_IF_FAILED(machine_for_compiling(&machine, &config));
    blueprint.target = machine.card.target;
    blueprint.backend = config.backend;
    blueprint.line_info = config.line_info != 0;
    tg_kernel built = {.sim = config.sim, .summary = "", .reasons = ""};
    RETURN_IF_FAILED(executable_create(&built.executable, &blueprint, &built.costs));
    if (!(*kernel = malloc(sizeof built))) {
        executable_release(built.executable);
        return error_set(TG_ERROR_MEMORY, "out of memory for a kernel");
    }
    **kernel = built;
    return TG_OK;
}

/* ---- Any kernel ---- */

void tg_kernel_destroy(tg_kernel *kernel)
{
    if (kernel && kernel->owns_plan) {
        tg_plan_destroy(kernel->plan);
    } else if (kernel && !kernel->plan) {
        executable_release(kernel->executable);
        free(kernel);
    }
}

tg_status tg_kernel_emit(tg_kernel *kernel, tg_format format, const char **data, size_t *size)
{
    if (!kernel)
        return NO_KERNEL;
    if (!data)
        return error_set(TG_ERROR_INPUT, "tg_kernel_emit needs a place for the bytes' address");
    return executable_emit(kernel->executable, format, &kernel->costs, data, size);
}

tg_status tg_kernel_get_info(const tg_kernel *kernel, tg_kernel_info *info)
{
    if (!kernel)
        return NO_KERNEL;
    tg_kernel_info own;
    RETURN_IF_FAILED(sized_check(info, sizeof own, "tg_kernel_info"));
    executable_describe(kernel->executable, &kernel->costs, &own);
    own.summary = kernel->summary;
    sized_write(info, &own, sizeof own);
    return TG_OK;
}

static tg_parameter describe_tensor(const Signature *signature, const TensorParameter *tensor)
{
    tg_parameter parameter = {.name = tensor->name,
                              .type = tensor->type,
                              .rank = tensor->rank,
                              .read = tensor->read,
                              .written = tensor->written};
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->extent_scalars[axis] >= 0)
            parameter.extent_names[axis] = signature->scalars[tensor->extent_scalars[axis]].name;
        else
            parameter.extents[axis] = tensor->extents[axis];
    }
    return parameter;
}

tg_status tg_kernel_get_parameter(const tg_kernel *kernel, int index, tg_parameter *parameter)
{
    if (!kernel)
        return NO_KERNEL;
    const Signature *signature = kernel_signature(kernel);
    int count = signature->tensor_count + signature->scalar_count;
    RETURN_IF_FAILED(sized_check(parameter, sizeof *parameter, "tg_parameter"));
    if (index < 0 || index >= count)
        return error_set(TG_ERROR_INPUT, "there is no parameter %d: %s has %d", index, signature->name,
                         count);
    tg_parameter own;
    if (index < signature->tensor_count) {
        own = describe_tensor(signature, &signature->tensors[index]);
    } else {
        const ScalarParameter *scalar = &signature->scalars[index - signature->tensor_count];
        own = (tg_parameter){.name = scalar->name, .type = scalar->type, .read = 1};
    }
    sized_write(parameter, &own, sizeof own);
    return TG_OK;
}

static tg_status load_and_launch(tg_kernel *kernel, Launch *launch, const Device *device, tg_stream stream)
{
    if (!executable_code(kernel->executable, device))
        RETURN_IF_FAILED(executable_load(kernel->executable, device, &kernel->costs));
    launch->code = executable_code(kernel->executable, device);
    RETURN_IF_FAILED(launch_prepare(launch, device));
    PackedLaunch packed;
    return launch_submit(launch, device, &packed, stream);
}

tg_status tg_kernel_launch(tg_kernel *kernel, const tg_arg *args, int arg_count, tg_stream stream)
{
    if (!kernel)
        return NO_KERNEL;
    Launch launch;
    launch.signature = kernel_signature(kernel);
    launch.multiply_adds = 0;
    RETURN_IF_FAILED(bind_by_name(launch.signature, args, arg_count, &launch.bindings));
    Device device;
    RETURN_IF_FAILED(device_enter(&device, kernel->sim, stream, 0));
    tg_status status = load_and_launch(kernel, &launch, &device, stream);
    device_leave(&device);
    return status;
}
