/* The context that a call works in: a simulator's, the caller's, or else one borrowed for the call. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "runtime/driver.h"

enum { MAX_GPUS = 64 };

typedef struct DeviceFacts {
    char name[64];
    int sm; /* 90 for compute capability 9.0 */
    int sm_count, shared_bytes, l2_bytes;
    int cuda_major; /* of the driver; 0 for a simulator */
} DeviceFacts;

typedef struct Device {
    const Driver *driver;
    tg_sim *sim;
    DriverContext context;
    unsigned long long context_id; /* unlike the handle, never used twice */
    int ordinal;
    bool pushed, retained;
} Device;

/* With no simulator and no current context, takes the stream's, or else the primary context of
 * `fallback_ordinal`. device_leave puts the thread's context back. */
tg_status device_enter(Device *device, tg_sim *sim, tg_stream stream, int fallback_ordinal);
void device_leave(Device *device);

/* Asks the driver once for each GPU. */
tg_status device_facts(const Device *device, DeviceFacts *facts);

/* Scratch memory in stream order, from a pool of our own; in a graph capture, the graph owns it.
 * NULL with TG_OK where the device has no pools. */
tg_status scratch_acquire(const Device *device, size_t bytes, tg_stream stream, void **scratch);
tg_status scratch_release(const Device *device, void *scratch, tg_stream stream);

static inline void *pointer_from_device(DevicePointer address)
{
    return (void *)(uintptr_t)address;
}

#endif
