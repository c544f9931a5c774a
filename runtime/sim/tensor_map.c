#include "runtime/sim/tensor_map.h"

_Static_assert(sizeof(MapFields) <= sizeof(TensorMap), "the fields must fit the map");

static uint64_t seal_of(const MapFields *fields)
{
    const uint8_t *bytes = (const uint8_t *)fields;
    uint64_t seal = 1;
    for (size_t i = sizeof fields->seal; i < sizeof *fields; i++)
        seal = seal * 257 + bytes[i];
    return seal;
}

static tg_status refuse(const char *what, uint64_t value, const char *rule)
{
    return error_set(TG_ERROR_INPUT, "a tensor map's %s is %llu, and must be %s", what,
                     (unsigned long long)value, rule);
}

static tg_status check_dimensions(const MapFields *fields, const uint32_t *box,
                                  const uint32_t *element_strides)
{
    for (int axis = 0; axis < fields->rank; axis++) {
        if (fields->sizes[axis] < 1 || fields->sizes[axis] > (uint64_t)1 << 32)
            return refuse("size", fields->sizes[axis], "from 1 to 2^32");
        if (axis && (fields->strides[axis] % 16 || fields->strides[axis] >> 40))
            return refuse("stride", fields->strides[axis], "a multiple of 16 below 2^40");
        if (box[axis] < 1 || box[axis] > 256)
            return refuse("box size", box[axis], "from 1 to 256");
        if (element_strides[axis] != 1)
            return refuse("element stride", element_strides[axis], "1 in the simulator");
    }
    uint64_t row_bytes = box[0] * fields->strides[0];
    if (row_bytes % 16)
        return refuse("box row, in bytes,", row_bytes, "a multiple of 16");
    if (fields->swizzle_width > 16 && row_bytes != fields->swizzle_width)
        return refuse("box row, in bytes,", row_bytes,
                      row_bytes > fields->swizzle_width ? "at most the swizzle's width"
                                                        : "the swizzle's width in the simulator");
    return TG_OK;
}

static tg_status write_map(TensorMap *map, MapFields *fields, void *address)
{
    if (!address || (uintptr_t)address % 16)
        return refuse("global address", (uintptr_t)address, "a nonzero multiple of 16");
    fields->address = (uintptr_t)address;
    fields->seal = seal_of(fields);
    memset(map, 0, sizeof *map);
    memcpy(map, fields, sizeof *fields);
    return TG_OK;
}

tg_status map_encode(TensorMap *map, int type, uint32_t rank, void *address, const uint64_t *sizes,
                     const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides,
                     int interleave, int swizzle, int l2_promotion, int fill)
{
    /* In the order of CUtensorMapDataType. */
    static const PtxType types[] = {PTX_U8,  PTX_U16, PTX_U32,  PTX_S32, PTX_U64,  PTX_S64, PTX_F16,
                                    PTX_F32, PTX_F64, PTX_BF16, PTX_F32, PTX_TF32, PTX_TF32};
    if ((uintptr_t)map % 64)
        return refuse("own address", (uintptr_t)map, "a multiple of 64");
    if (type < 0 || type >= COUNT_OF(types))
        return refuse("data type", (uint64_t)type, "from 0 to 12");
    if (rank < 1 || rank > MAP_RANK)
        return refuse("rank", rank, "from 1 to 5");
    if (interleave)
        return refuse("interleave", (uint64_t)interleave, "0 in the simulator");
    if (swizzle < 0 || swizzle > 3)
        return refuse("swizzle", (uint64_t)swizzle, "from 0 to 3");
    if (l2_promotion < 0 || l2_promotion > 3)
        return refuse("L2 promotion", (uint64_t)l2_promotion, "from 0 to 3");
    if (fill < 0 || fill > ptx_is_float(types[type]))
        return refuse("fill", (uint64_t)fill, "0, or 1 for a floating-point type");

    MapFields fields;
    memset(&fields, 0, sizeof fields);
    fields.rank = (uint8_t)rank;
    fields.type = (uint8_t)types[type];
    fields.swizzle_width = (uint8_t)(16 << swizzle);
    fields.fills_with_nan = fill;
    for (uint32_t axis = 0; axis < rank; axis++) {
        fields.sizes[axis] = sizes[axis];
        fields.strides[axis] = axis ? strides[axis - 1] : (uint64_t)ptx_bits(types[type]) / 8;
        fields.box[axis] = (uint16_t)box[axis];
    }
    RETURN_IF_FAILED(check_dimensions(&fields, box, element_strides));
    return write_map(map, &fields, address);
}

tg_status map_move(TensorMap *map, void *address)
{
    MapFields fields;
    return map_decode(map, &fields) ? write_map(map, &fields, address)
                                    : refuse("own address", (uintptr_t)map, "that of an encoded map");
}

bool map_decode(const void *bytes, MapFields *fields)
{
    memcpy(fields, bytes, sizeof *fields);
    return fields->seal == seal_of(fields);
}
