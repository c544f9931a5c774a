#include "api/arg.h"

#include <inttypes.h>

#include "api/sized.h"
#include "base/types.h"
#include "ir/ir.h"

int64_t tensor_span_bytes(const tg_arg *tensor)
{
    int64_t span = 1, reach;
    bool overflow = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 0)
            return 0;
        overflow |= __builtin_mul_overflow(tensor->shape[axis] - 1, tensor->strides[axis], &reach);
        overflow |= __builtin_add_overflow(span, reach, &span);
    }
    overflow |= __builtin_mul_overflow(span, type_bytes(tensor->type), &span);
    return overflow || span > MAX_SPAN_BYTES ? -1 : span;
}

tg_status tensor_check_present(const tg_arg *tensor)
{
    if (!tensor->data && tensor_span_bytes(tensor) != 0)
        return error_set(TG_ERROR_INPUT, "%s is NULL, but it is not empty and the kernel uses it",
                         tensor->name);
    return TG_OK;
}

tg_status tensor_check_placement(const tg_arg *tensor)
{
    int bytes = type_bytes(tensor->type);
    if ((uintptr_t)tensor->data & (uintptr_t)(bytes - 1))
        return error_set(TG_ERROR_INPUT,
                         "%s is at %p, but %s elements need an address that is a multiple of %d",
                         tensor->name, tensor->data, type_name(tensor->type), bytes);
    if (tensor_span_bytes(tensor) < 0)
        return error_set(TG_ERROR_INPUT, "%s spans more than 2^60 bytes: check its sizes and strides",
                         tensor->name);
    return TG_OK;
}

tg_status tensor_check_writable(const tg_arg *tensor)
{
    if (tensor_span_bytes(tensor) == 0)
        return TG_OK;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 1)
            continue;
        int64_t finer_span = 1;
        for (int other = 0; other < tensor->rank; other++)
            if (other != axis && tensor->strides[other] <= tensor->strides[axis])
                finer_span += (tensor->shape[other] - 1) * tensor->strides[other];
        if (tensor->strides[axis] < finer_span)
            return error_set(TG_ERROR_INPUT,
                             "%s is written, so its elements must not overlap, but an axis of %" PRId64
                             " has stride %" PRId64 ": it needs at least %" PRId64,
                             tensor->name, tensor->shape[axis], tensor->strides[axis], finer_span);
    }
    return TG_OK;
}

/* A dense axis steps over the next one in, whatever that one's stride is. */
static tg_status complete_axes(tg_arg *tensor)
{
    int64_t dense = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        int64_t extent = tensor->shape[axis], *stride = &tensor->strides[axis];
        if (extent < 0 || extent > MAX_EXTENT)
            return error_set(TG_ERROR_INPUT, "axis %d of %s has size %" PRId64 ", outside 0 to %d", axis,
                             tensor->name, extent, MAX_EXTENT);
        if (*stride == TG_DENSE)
            *stride = dense;
        if (*stride < 0 || *stride > MAX_SPAN_BYTES)
            return error_set(TG_ERROR_INPUT,
                             "axis %d of %s has stride %" PRId64 ": give TG_DENSE, or 0 to 2^60", axis,
                             tensor->name, *stride);
        if (__builtin_mul_overflow(*stride, extent, &dense))
            dense = INT64_MAX;
    }
    return TG_OK;
}

static tg_status complete_tensor(tg_arg *tensor)
{
    if (!type_is_valid(tensor->type) || tensor->type == TG_BOOL)
        return error_set(TG_ERROR_INPUT, "%s has type %d (%s), which is not a tensor's: use TG_F16 to TG_I64",
                         tensor->name, tensor->type, type_name(tensor->type));
    if (tensor->rank < 0 || tensor->rank > TG_MAX_RANK)
        return error_set(TG_ERROR_INPUT, "%s has rank %d, outside 0 to %d", tensor->name, tensor->rank,
                         TG_MAX_RANK);
    if (tensor->type == TG_TF32)
        tensor->type = TG_F32;
    RETURN_IF_FAILED(complete_axes(tensor));
    return tensor_check_placement(tensor);
}

tg_status args_read(tg_arg *own, int capacity, const tg_arg *given, int count)
{
    if (count < 0 || count > capacity)
        return error_set(TG_ERROR_INPUT, "there are %d arguments, outside 0 to %d", count, capacity);
    for (int i = 0; i < count; i++) {
        /* The caller's array has the stride of the caller's header. */
        const void *item = i ? (const char *)given + (size_t)i * given->size : (const char *)given;
        tg_arg *arg = &own[i];
        RETURN_IF_FAILED(sized_read(arg, sizeof *arg, item, "tg_arg"));
        if (!arg->name || !*arg->name)
            return error_set(TG_ERROR_INPUT, "argument %d has no name", i);
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(own[earlier].name, arg->name) == 0)
                return error_set(TG_ERROR_INPUT, "the argument %s is given twice", arg->name);
        if (arg->type != TG_TYPE_DEFAULT)
            RETURN_IF_FAILED(complete_tensor(arg));
        else if (arg->data)
            return error_set(TG_ERROR_INPUT, "%s has data but no type: make it with tg_arg_tensor",
                             arg->name);
    }
    return TG_OK;
}
