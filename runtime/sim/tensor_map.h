/* What the simulator keeps in a tensor map's 128 bytes. */
#ifndef RUNTIME_SIM_TENSOR_MAP_H
#define RUNTIME_SIM_TENSOR_MAP_H

#include "runtime/driver.h"
#include "runtime/sim/ptx.h"

enum { MAP_RANK = 5 };

typedef struct MapFields {
    uint64_t seal; /* a checksum of the rest */
    uint64_t address;
    uint64_t sizes[MAP_RANK], strides[MAP_RANK]; /* the first stride is an element's bytes */
    uint16_t box[MAP_RANK];
    uint8_t rank, type, swizzle_width;
    bool fills_with_nan;
} MapFields;

/* cuTensorMapEncodeTiled, for dense boxes without interleaving. */
tg_status map_encode(TensorMap *map, int type, uint32_t rank, void *address, const uint64_t *sizes,
                     const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides,
                     int interleave, int swizzle, int l2_promotion, int fill);

/* cuTensorMapReplaceAddress. */
tg_status map_move(TensorMap *map, void *address);

/* False if map_encode did not write these bytes. */
bool map_decode(const void *bytes, MapFields *fields);

#endif
