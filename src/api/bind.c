#include "api/bind.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "api/arg.h"
#include "base/types.h"

typedef struct Binder {
    const Signature *signature;
    Bindings *bindings;
    const char *scalar_sources[IR_MAX_SCALARS]; /* the argument that gave each its value */
    bool tensors_given[IR_MAX_TENSORS];
} Binder;

static tg_status set_integer(Binder *binder, int index, int64_t value, const char *source)
{
    const ScalarParameter *scalar = &binder->signature->scalars[index];
    int64_t *bound = &binder->bindings->scalars[index].integer;
    if (binder->scalar_sources[index] && *bound != value)
        return REFUSE_INPUT("%s gives %s as %" PRId64 ", but %s gives it as %" PRId64,
                            binder->scalar_sources[index], scalar->name, *bound, source, value);
    if (scalar->multiple > 1 && value % scalar->multiple)
        return REFUSE_INPUT("%s gives %s as %" PRId64 ", but the kernel declares it a multiple of %d", source,
                            scalar->name, value, scalar->multiple);
    binder->scalar_sources[index] = source;
    *bound = value;
    return TG_OK;
}

static tg_status bind_scalar(Binder *binder, int index, const tg_arg *arg)
{
    tg_type type = binder->signature->scalars[index].type;
    if (arg->type != TG_TYPE_DEFAULT)
        return REFUSE_INPUT("%s is a tensor, but the kernel takes an %s scalar", arg->name, type_name(type));
    if (type_is_float(type)) {
        binder->bindings->scalars[index].real = arg->value;
        binder->scalar_sources[index] = arg->name;
        return TG_OK;
    }
    /* Past 2^53 a double may already have lost the caller's low bits. */
    double least = type == TG_I32 ? INT32_MIN : -0x1p53, most = type == TG_I32 ? INT32_MAX : 0x1p53;
    if (!(arg->value >= least && arg->value <= most) || arg->value != trunc(arg->value))
        return REFUSE_INPUT("%s is %.17g, but an %s argument is a whole number from %.0f to %.0f", arg->name,
                            arg->value, type_name(type), least, most);
    return set_integer(binder, index, (int64_t)arg->value, arg->name);
}

static tg_status check_layout(const TensorParameter *tensor, const tg_arg *arg)
{
    int last = arg->rank - 1;
    if (!tensor->strided && arg->shape[last] > 1 && arg->strides[last] != 1)
        return REFUSE_INPUT("the last axis of %s has stride %" PRId64
                            ", but the kernel counts on 1: make it contiguous, or declare it strided",
                            arg->name, arg->strides[last]);
    if (tensor->align > 1 && (uintptr_t)arg->data % (uintptr_t)tensor->align)
        return REFUSE_INPUT("%s is at %p, but the kernel declares it aligned to %d bytes", arg->name,
                            arg->data, tensor->align);
    for (int axis = 0; axis < last && tensor->align > 1; axis++)
        if (arg->shape[axis] > 1 && arg->strides[axis] * type_bytes(arg->type) % tensor->align)
            return REFUSE_INPUT(
                "axis %d of %s has a stride of %" PRId64
                " bytes, but the kernel declares it aligned to %d: pad the rows, or declare less",
                axis, arg->name, arg->strides[axis] * type_bytes(arg->type), tensor->align);
    return tensor->written ? tensor_check_writable(arg) : TG_OK;
}

static tg_status bind_tensor(Binder *binder, int index, const tg_arg *arg)
{
    const TensorParameter *tensor = &binder->signature->tensors[index];
    tg_type stored = tensor->type == TG_TF32 ? TG_F32 : tensor->type;
    if (arg->type == TG_TYPE_DEFAULT)
        return REFUSE_INPUT("%s is a scalar, but the kernel takes a tensor of %s", arg->name,
                            type_name(stored));
    if (arg->type != stored || arg->rank != tensor->rank)
        return REFUSE_INPUT("%s is %s of rank %d, but the kernel takes %s of rank %d", arg->name,
                            type_name(arg->type), arg->rank, type_name(stored), tensor->rank);
    for (int axis = 0; axis < arg->rank; axis++) {
        if (tensor->extent_scalars[axis] >= 0)
            RETURN_IF_FAILED(set_integer(binder, tensor->extent_scalars[axis], arg->shape[axis], arg->name));
        else if (arg->shape[axis] != tensor->extents[axis])
            return REFUSE_INPUT("axis %d of %s has size %" PRId64 ", but the kernel takes %" PRId64, axis,
                                arg->name, arg->shape[axis], tensor->extents[axis]);
    }
    RETURN_IF_FAILED(tensor_check_present(arg));
    if (tensor_span_bytes(arg) > 0)
        RETURN_IF_FAILED(check_layout(tensor, arg));
    TensorValue *value = &binder->bindings->tensors[index];
    value->data = arg->data;
    memcpy(value->strides, arg->strides, sizeof value->strides);
    binder->tensors_given[index] = true;
    return TG_OK;
}

static tg_status refuse_unknown(const Signature *signature, const char *name)
{
    char names[1024] = "";
    for (int i = 0; i < signature->tensor_count + signature->scalar_count; i++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                 i < signature->tensor_count ? signature->tensors[i].name
                                             : signature->scalars[i - signature->tensor_count].name);
    }
    return REFUSE_INPUT("%s has no parameter called %s: it takes %s", signature->name, name,
                        *names ? names : "none");
}

static tg_status bind_arg(Binder *binder, const tg_arg *arg)
{
    const Signature *signature = binder->signature;
    for (int i = 0; i < signature->tensor_count; i++)
        if (strcmp(signature->tensors[i].name, arg->name) == 0)
            return bind_tensor(binder, i, arg);
    for (int i = 0; i < signature->scalar_count; i++)
        if (strcmp(signature->scalars[i].name, arg->name) == 0)
            return bind_scalar(binder, i, arg);
    return refuse_unknown(signature, arg->name);
}

tg_status bind_by_name(const Signature *signature, const tg_arg *args, int arg_count, Bindings *bindings)
{
    tg_arg checked[IR_MAX_SCALARS + IR_MAX_TENSORS];
    Binder binder = {.signature = signature, .bindings = bindings};
    RETURN_IF_FAILED(args_read(checked, COUNT_OF(checked), args, arg_count));
    for (int i = 0; i < arg_count; i++)
        RETURN_IF_FAILED(bind_arg(&binder, &checked[i]));
    for (int i = 0; i < signature->tensor_count; i++)
        if (!binder.tensors_given[i])
            return REFUSE_INPUT("%s needs an argument for the tensor %s", signature->name,
                                signature->tensors[i].name);
    for (int i = 0; i < signature->scalar_count; i++)
        if (!binder.scalar_sources[i])
            return REFUSE_INPUT("%s needs an argument for the scalar %s", signature->name,
                                signature->scalars[i].name);
    return TG_OK;
}
