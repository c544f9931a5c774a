#include "api/launch.h"

#include <inttypes.h>

#include "base/types.h"
#include "runtime/sim/sim.h"

#define MAP_STRIDE_LIMIT (INT64_C(1) << 40)

/* A tensor with its parameter's extents looked up. An axis of one index has stride 0. */
typedef struct View {
    const TensorParameter *parameter;
    void *data;
    int rank, element_bytes;
    int64_t extents[TG_MAX_RANK], strides[TG_MAX_RANK];
} View;

static int64_t extent_of(const Launch *launch, int tensor, int axis)
{
    const TensorParameter *parameter = &launch->signature->tensors[tensor];
    int scalar = parameter->extent_scalars[axis];
    return scalar < 0 ? parameter->extents[axis] : launch->bindings.scalars[scalar].integer;
}

static int64_t stride_of(const Launch *launch, int tensor, int axis)
{
    return extent_of(launch, tensor, axis) == 1 ? 0 : launch->bindings.tensors[tensor].strides[axis];
}

static void fill_view(View *view, const Launch *launch, int tensor)
{
    const TensorParameter *parameter = &launch->signature->tensors[tensor];
    view->parameter = parameter;
    view->data = launch->bindings.tensors[tensor].data;
    view->rank = parameter->rank;
    view->element_bytes = type_bytes(parameter->type);
    for (int axis = 0; axis < view->rank; axis++) {
        view->extents[axis] = extent_of(launch, tensor, axis);
        view->strides[axis] =
            axis == view->rank - 1 && !parameter->strided ? 1 : stride_of(launch, tensor, axis);
    }
}

/* ---- Tensor maps ---- */

static tg_status check_mappable(const View *view)
{
    const char *name = view->parameter->name;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->extents[axis] == 0)
            return error_set(TG_ERROR_INPUT,
                             "%s is empty, and TMA cannot describe an empty tensor: skip the launch", name);
        if (view->strides[axis] == 0 && view->extents[axis] > 1 && axis >= view->rank - 2)
            return error_set(TG_ERROR_INPUT,
                             "axis %d of %s has stride 0, but TMA cannot repeat a row: expand the tensor",
                             axis, name);
        if (view->strides[axis] >= MAP_STRIDE_LIMIT ||
            view->strides[axis] * view->element_bytes >= MAP_STRIDE_LIMIT)
            return error_set(TG_ERROR_INPUT,
                             "axis %d of %s has stride %" PRId64
                             ", but TMA takes less than 2^40 bytes: pack the tensor",
                             axis, name, view->strides[axis]);
    }
    return TG_OK;
}

int tensor_map_type(tg_type type)
{
    static const int map_types[] = {
        [TG_F16] = TMA_F16, [TG_BF16] = TMA_BF16, [TG_TF32] = TMA_TF32, [TG_F32] = TMA_F32,
        [TG_F64] = TMA_F64, [TG_E4M3] = TMA_U8,   [TG_E5M2] = TMA_U8,   [TG_I8] = TMA_U8,
        [TG_I32] = TMA_I32, [TG_I64] = TMA_I64,   [TG_BOOL] = TMA_U8};
    return map_types[type];
}

int tensor_map_swizzle(int swizzle_bytes)
{
    static const int swizzles[] = {TMA_SWIZZLE_NONE, [32 / 32] = TMA_SWIZZLE_32, [64 / 32] = TMA_SWIZZLE_64,
                                   [128 / 32] = TMA_SWIZZLE_128};
    return swizzles[swizzle_bytes / 32];
}

static tg_status encode_map(const Driver *driver, const View *view, const Slot *slot, TensorMap *map)
{
    static const uint32_t steps[TG_MAX_RANK] = {1, 1, 1, 1};
    /* The driver lists axes from the innermost, and leaves out that one's stride. */
    const uint32_t box[TG_MAX_RANK] = {(uint32_t)slot->box_columns, (uint32_t)slot->box_rows, 1, 1};
    uint64_t extents[TG_MAX_RANK], strides[TG_MAX_RANK] = {0};
    /* The stride of an axis that is never stepped along, nested as cuda.h pictures it. */
    int64_t inner_bytes = 16;
    for (int i = 0; i < view->rank; i++) {
        int axis = view->rank - 1 - i;
        int64_t stride = view->strides[axis] * view->element_bytes, extent = stride ? view->extents[axis] : 1;
        extents[i] = (uint64_t)extent;
        strides[i] = (uint64_t)(stride ? stride : inner_bytes);
        if (stride && stride * extent < MAP_STRIDE_LIMIT - 16)
            inner_bytes = round_up(stride * extent, 16);
    }
    DriverResult result = driver->encode_tensor_map(
        map, tensor_map_type(view->parameter->type), (uint32_t)view->rank, view->data, extents, strides + 1,
        box, steps, TMA_NO_INTERLEAVE, tensor_map_swizzle(slot->swizzle_bytes),
        view->parameter->streamed ? TMA_PROMOTE_256 : TMA_PROMOTE_128, TMA_FILL_ZERO);
    return driver_check(driver, result, "encode a tensor map");
}

/* ---- The simulator's bounds ---- */

typedef struct Level {
    uint64_t count, step;
} Level;

/* A region has three levels. Finer axes than these are covered whole, gaps included. */
static SimRegion region_of(const View *view)
{
    Level levels[TG_MAX_RANK + 2];
    int count = 0;
    uint64_t row_bytes = (uint64_t)view->element_bytes;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->extents[axis] == 0)
            return (SimRegion){.name = view->parameter->name, .base = view->data};
        if (view->extents[axis] == 1 || view->strides[axis] == 0)
            continue;
        Level level = {(uint64_t)view->extents[axis], (uint64_t)(view->strides[axis] * view->element_bytes)};
        int place = count++;
        for (; place > 0 && levels[place - 1].step > level.step; place--)
            levels[place] = levels[place - 1];
        levels[place] = level;
    }
    int first = 0;
    for (; first < count && (count - first > 2 || levels[first].step <= row_bytes); first++)
        row_bytes += (levels[first].count - 1) * levels[first].step;
    Level rows = first < count ? levels[first] : (Level){1, row_bytes};
    Level matrices = first + 1 < count ? levels[first + 1] : (Level){1, rows.count * rows.step};
    return (SimRegion){
        view->parameter->name,   view->data, row_bytes, rows.count, rows.step, matrices.count, matrices.step,
        view->parameter->written};
}

/* ---- Launching ---- */

tg_status launch_prepare(Launch *launch, const Device *device)
{
    const Signature *signature = launch->signature;
    int resident;
    RETURN_IF_FAILED(device_code_prepare(launch->code, device, &resident));
    int64_t clusters = signature_grid(signature, launch->bindings.scalars, resident);
    int cluster_size = max_int(signature->cluster_size, 1);
    if (clusters < 0)
        return error_set(TG_ERROR_INPUT,
                         "the grid of %s is negative or undefined for these arguments: check its sizes",
                         signature->name);
    if (clusters > INT32_MAX / cluster_size)
        return error_set(TG_ERROR_INPUT,
                         "%s needs %" PRId64
                         " programs, and a grid holds %d: split the work, or use larger tiles",
                         signature->name, clusters, INT32_MAX / cluster_size);
    launch->blocks = (unsigned)(clusters * cluster_size);
    for (int i = 0; i < signature->slot_count && launch->blocks; i++) {
        if (signature->slots[i].kind == SLOT_TENSOR_MAP) {
            View view;
            fill_view(&view, launch, signature->slots[i].index);
            RETURN_IF_FAILED(check_mappable(&view));
        }
    }
    return TG_OK;
}

static Word word_of(const Launch *launch, const Slot *slot)
{
    if (slot->kind == SLOT_POINTER)
        return (Word){.pointer = launch->bindings.tensors[slot->index].data};
    if (slot->kind == SLOT_STRIDE)
        return (Word){.i64 = stride_of(launch, slot->index, slot->axis)};
    ScalarValue value = launch->bindings.scalars[slot->index];
    switch (launch->signature->scalars[slot->index].type) {
    case TG_I32:
        return (Word){.i32 = (int32_t)value.integer};
    case TG_I64:
        return (Word){.i64 = value.integer};
    case TG_F32:
        return (Word){.f32 = (float)value.real};
    default:
        return (Word){.f64 = value.real};
    }
}

tg_status launch_submit(const Launch *launch, const Device *device, PackedLaunch *packed, tg_stream stream)
{
    const Signature *signature = launch->signature;
    if (launch->blocks == 0)
        return TG_OK;
    TensorMap *map = packed->maps;
    for (int i = 0; i < signature->slot_count; i++) {
        const Slot *slot = &signature->slots[i];
        if (slot->kind == SLOT_TENSOR_MAP) {
            View view;
            fill_view(&view, launch, slot->index);
            RETURN_IF_FAILED(encode_map(device->driver, &view, slot, map));
            packed->parameters[i] = map++;
        } else {
            packed->words[i] = word_of(launch, slot);
            packed->parameters[i] = &packed->words[i];
        }
    }
    SimRegion regions[IR_MAX_TENSORS];
    if (device->sim) {
        for (int i = 0; i < signature->tensor_count; i++) {
            View view;
            fill_view(&view, launch, i);
            regions[i] = region_of(&view);
        }
        sim_declare_regions(regions, signature->tensor_count);
        sim_expect_work(launch->multiply_adds);
    }
    return device_code_launch(launch->code, launch->blocks, packed->parameters, signature->dependent_launch,
                              stream);
}

void launch_copy(PackedLaunch *to, const PackedLaunch *from, const Signature *signature)
{
    for (int i = 0, map = 0; i < signature->slot_count; i++) {
        if (signature->slots[i].kind == SLOT_TENSOR_MAP) {
            to->maps[map] = from->maps[map];
            to->parameters[i] = &to->maps[map++];
        } else {
            to->words[i] = from->words[i];
            to->parameters[i] = &to->words[i];
        }
    }
}

tg_status launch_move(PackedLaunch *packed, const Signature *signature, const Device *device,
                      void *const *from, void *const *to)
{
    const Driver *driver = device->driver;
    for (int i = 0; i < signature->slot_count; i++) {
        const Slot *slot = &signature->slots[i];
        if (slot->kind == SLOT_POINTER)
            packed->words[i].pointer = to[slot->index];
        else if (slot->kind == SLOT_TENSOR_MAP && from[slot->index] != to[slot->index])
            RETURN_IF_FAILED(driver_check(driver,
                                          driver->move_tensor_map(packed->parameters[i], to[slot->index]),
                                          "move a tensor map"));
    }
    return TG_OK;
}
