/* From a signature and its arguments to the driver's launch. */
#ifndef API_LAUNCH_H
#define API_LAUNCH_H

#include "codegen/signature.h"
#include "runtime/device_code.h"

/* Everything that a launch needs, so that all steps of a product can be checked before the first runs. */
typedef struct Launch {
    const Signature *signature;
    DeviceCode *code;
    Bindings bindings;
    double multiply_adds; /* for the simulator's estimate of its time; 0 if unknown */
    unsigned blocks;
} Launch;

/* Works out `blocks`, and refuses what a grid or a tensor map cannot hold. */
tg_status launch_prepare(Launch *launch, const Device *device);

tg_status launch_submit(const Launch *launch, const Device *device, tg_stream stream);

/* The driver's codes. src/export/source.c.in encodes maps as launch.c does. */
int tensor_map_type(tg_type type);
int tensor_map_swizzle(int swizzle_bytes);

#endif
