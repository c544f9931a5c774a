/* What the stand-in's files share. Its entry points are called standin_FIELD, after the driver table's
 * fields. */
#ifndef STANDIN_STATE_H
#define STANDIN_STATE_H

#include "runtime/sim/sim.h"
#include "standin_cuda.h"

enum {
    INVALID_HANDLE = 400,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_IMPLICIT = 906,
    GPU_COUNT = 2,
    MAX_PARAMETERS = 256,
};

struct DriverContext {
    int ordinal;
    _Atomic unsigned long long id;
};

/* One kernel; a library and a function are the same object. */
struct DriverKernel {
    DriverLibrary simulated_library; /* NULL if it cannot run */
    DriverKernel simulated;
    bool from_cubin;
    int parameter_count, parameter_bytes[MAX_PARAMETERS];
    atomic_int shared_limits[GPU_COUNT];
    double microseconds; /* made up from its code */
    struct DriverKernel *next;
};

#define X(field, name, version, parameters) DriverResult standin_##field parameters;
DRIVER_LAUNCH_FUNCTIONS(X)
DRIVER_GPU_FUNCTIONS(X)
#undef X

/* Starts a call that may be made to fail. */
DriverResult begin_call(void);
#define BEGIN_CALL() CHECK(begin_call())
#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        DriverResult failure = (call);                                                                       \
        if (failure != DRIVER_OK)                                                                            \
            return failure;                                                                                  \
    } while (0)

DriverContext current_context(void);
DriverResult begin_context_call(int *ordinal);
DriverResult allocate_buffer(int ordinal, DevicePointer *address, size_t bytes);
DriverResult free_buffer(int ordinal, DevicePointer address);

/* Refuses a call that a capture in global mode forbids, and ruins those captures. */
DriverResult check_safe_for_captures(void);

/* One thread at a time is in the simulator. Leaving it passes `result` on, and keeps its words. */
const Driver *enter_simulator(int ordinal);
DriverResult leave_simulator(DriverResult result);

/* Keeps words for cuGetErrorString. */
DriverResult refuse(DriverResult result, const char *words);

#endif
