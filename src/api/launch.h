/* From a signature and its arguments to the driver's launch. */
#ifndef API_LAUNCH_H
#define API_LAUNCH_H

#include "api/executable.h"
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

typedef union Word {
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
    void *pointer;
} Word;

/* A launch's parameters as the driver takes them. It points into itself. */
typedef struct PackedLaunch {
    TensorMap maps[EXECUTABLE_MAX_MAPS];
    Word words[EXECUTABLE_MAX_SLOTS];
    void *parameters[EXECUTABLE_MAX_SLOTS];
} PackedLaunch;

/* Works out `blocks`, and refuses what a grid or a tensor map cannot hold. */
tg_status launch_prepare(Launch *launch, const Device *device);

/* Leaves what it gave the driver in `packed`. */
tg_status launch_submit(const Launch *launch, const Device *device, PackedLaunch *packed, tg_stream stream);

/* To launch on a GPU again: a copy of the parameters, with the tensors moved to equally aligned addresses. */
void launch_copy(PackedLaunch *to, const PackedLaunch *from, const Signature *signature);
tg_status launch_move(PackedLaunch *packed, const Signature *signature, const Device *device,
                      void *const *from, void *const *to);

/* The driver's codes. src/export/source.c.in encodes maps as launch.c does. */
int tensor_map_type(tg_type type);
int tensor_map_swizzle(int swizzle_bytes);

#endif
