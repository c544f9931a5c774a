/* One tile module on its way to a device: lowered, printed, compiled and loaded, each step when it is first
 * needed. Equal modules share an executable, however many plans and kernels use them. */
#ifndef API_EXECUTABLE_H
#define API_EXECUTABLE_H

#include "codegen/codegen.h"
#include "runtime/compile.h"
#include "runtime/device_code.h"

enum {
    EXECUTABLE_MAX_BYTES = 4096, /* of parameters: what every driver takes */
    EXECUTABLE_MAX_SLOTS = 256,
    EXECUTABLE_MAX_MAPS = EXECUTABLE_MAX_BYTES / sizeof(TensorMap),
};

typedef struct Executable Executable;

typedef struct Blueprint {
    Module *(*make)(Arena *arena, const void *context);
    const void *context;
    Hash salt; /* of whatever shapes the module besides its text */
    const Target *target;
    tg_backend backend;
    bool line_info;
} Blueprint;

/* What one user of an executable has spent on it. */
typedef struct Costs {
    tg_origin origin;
    double build_ms, compile_ms, load_ms;
} Costs;

tg_status executable_create(Executable **executable, const Blueprint *blueprint, Costs *costs);
void executable_release(Executable *executable);

const Signature *executable_signature(const Executable *executable);

/* The bytes live as long as the executable. */
tg_status executable_emit(Executable *executable, tg_format format, Costs *costs, const char **data,
                          size_t *size);

/* Fills in all but the summary. */
void executable_describe(Executable *executable, const Costs *costs, tg_kernel_info *info);

/* Compiles and loads for a device. */
tg_status executable_load(Executable *executable, const Device *device, Costs *costs);

/* NULL until it is loaded for this device. Takes no lock. */
DeviceCode *executable_code(const Executable *executable, const Device *device);

#endif
