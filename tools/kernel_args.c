#include "tools/kernel_args.h"

#include <math.h>

const tg_parameter *kernel_parameter(Cli *cli, const KernelArgs *args, const char *flag, const char *name)
{
    Text names = text_new(cli->arena);
    for (int i = 0; i < args->parameter_count; i++) {
        if (strcmp(args->parameters[i].name, name) == 0)
            return &args->parameters[i];
        text_format(&names, "%s%s", i ? ", " : "", args->parameters[i].name);
    }
    arena_fail(cli->arena, TG_ERROR_INPUT, "%s %s: the kernel has no such parameter; it takes %s", flag, name,
               names.length ? names.data : "none");
}

int kernel_args_find(const KernelArgs *args, const char *name)
{
    for (int i = 0; i < args->count; i++)
        if (strcmp(args->items[i].name, name) == 0)
            return i;
    return -1;
}

/* A size comes from its own argument, or from the shape of a tensor that it describes. */
static int64_t size_named(Cli *cli, const KernelArgs *args, const char *name, const char *tensor)
{
    int own = kernel_args_find(args, name);
    if (own >= 0) {
        double value = args->items[own].value;
        if (args->items[own].data || !(value >= 0 && value <= (double)MAX_EXTENT) || value != floor(value))
            arena_fail(cli->arena, TG_ERROR_INPUT,
                       "--arg %s is a size of %s: give a whole number from 0 to %d", name, tensor,
                       MAX_EXTENT);
        return (int64_t)value;
    }
    for (const tg_arg *arg = args->items; arg < args->items + args->count; arg++) {
        const tg_parameter *parameter = kernel_parameter(cli, args, "--arg", arg->name);
        for (int axis = 0; axis < arg->rank; axis++)
            if (parameter->extent_names[axis] && strcmp(parameter->extent_names[axis], name) == 0)
                return arg->shape[axis];
    }
    arena_fail(cli->arena, TG_ERROR_INPUT, "nothing gives %s, a size of %s: add --arg %s=NUMBER", name,
               tensor, name);
}

static tg_arg new_tensor(Cli *cli, const KernelArgs *args, const tg_parameter *parameter)
{
    int64_t shape[TG_MAX_RANK];
    for (int axis = 0; axis < parameter->rank; axis++) {
        const char *name = parameter->extent_names[axis];
        shape[axis] = name ? size_named(cli, args, name, parameter->name) : parameter->extents[axis];
    }
    Tensor tensor = tensor_new(cli->arena, parameter->type, parameter->rank, shape);
    if (parameter->read)
        tensor_randomize(&tensor, (uint64_t)args->count);
    return tg_arg_tensor(parameter->name, tensor.data, tensor.type, tensor.rank, tensor.shape);
}

static tg_arg given_arg(Cli *cli, const KernelArgs *args, const tg_define *binding)
{
    const tg_parameter *parameter = kernel_parameter(cli, args, "--arg", binding->name);
    tg_arg arg = load_arg(cli, binding, parameter->type, NULL);
    if (arg.rank != parameter->rank)
        arena_fail(cli->arena, TG_ERROR_INPUT, "--arg %s=%s has %d axes, but the kernel takes %s",
                   binding->name, binding->value, arg.rank,
                   parameter->rank ? arena_format(cli->arena, "an array with %d", parameter->rank)
                                   : "a number");
    if (arg.data && arg.rank == 0)
        return tg_arg_scalar(arg.name, element_load(arg.type, arg.data, 0));
    return arg;
}

KernelArgs kernel_args_load(Cli *cli, const Options *options, const tg_kernel *kernel, bool random_inputs)
{
    tg_kernel_info info = {.size = sizeof info};
    arena_check(cli->arena, tg_kernel_get_info(kernel, &info));
    KernelArgs args = {.parameters = ARENA_NEW(cli->arena, tg_parameter, info.parameter_count),
                       .parameter_count = info.parameter_count,
                       .items = ARENA_NEW(cli->arena, tg_arg, info.parameter_count)};
    for (int i = 0; i < args.parameter_count; i++) {
        args.parameters[i].size = sizeof(tg_parameter);
        arena_check(cli->arena, tg_kernel_get_parameter(kernel, i, &args.parameters[i]));
    }
    for (; args.count < options->args.count; args.count++)
        args.items[args.count] = given_arg(cli, &args, &options->args.items[args.count]);
    for (int i = 0; i < args.parameter_count; i++) {
        const tg_parameter *parameter = &args.parameters[i];
        if (parameter->rank == 0 || kernel_args_find(&args, parameter->name) >= 0)
            continue;
        if (parameter->read && !random_inputs)
            arena_fail(cli->arena, TG_ERROR_INPUT, "the kernel reads %s: add --arg %s=FILE.npy",
                       parameter->name, parameter->name);
        args.items[args.count] = new_tensor(cli, &args, parameter);
        args.count++;
    }
    return args;
}
