/* The CUDA driver as a table of functions. The simulator fills the same table, so one launch path serves
 * both. The declarations are our own, so that a build needs no toolkit; a test holds them against cuda.h. */
#ifndef RUNTIME_DRIVER_H
#define RUNTIME_DRIVER_H

#include "base/error.h"

typedef int DriverResult;
typedef uint64_t DevicePointer;
typedef struct DriverContext *DriverContext;
typedef struct DriverLibrary *DriverLibrary;
typedef struct DriverKernel *DriverKernel;
typedef struct DriverFunction *DriverFunction;
typedef struct DriverEvent *DriverEvent;
typedef struct DriverGraph *DriverGraph;
typedef struct DriverGraphExec *DriverGraphExec;
typedef struct DriverPool *DriverPool;

typedef struct TensorMap {
    _Alignas(128) uint64_t opaque[16];
} TensorMap;

typedef struct LaunchAttribute {
    int id;
    union {
        _Alignas(8) char bytes[64];
        unsigned cluster[3];
        int enabled;
    } value;
} LaunchAttribute;

typedef struct LaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    tg_stream stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;

enum {
    DRIVER_OK = 0,
    DRIVER_INVALID_VALUE = 1,
    DRIVER_OUT_OF_MEMORY = 2,
    DRIVER_INVALID_CONTEXT = 201,
    DRIVER_INVALID_PTX = 218,
    DRIVER_NOT_FOUND = 500,
    DRIVER_LAUNCH_FAILED = 719,
};

enum {
    DEVICE_SM_COUNT = 16,
    DEVICE_L2_BYTES = 38,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_SHARED_BYTES = 97,
};

enum { FUNCTION_DYNAMIC_SHARED_BYTES = 8, FUNCTION_LARGE_CLUSTERS = 14 };
enum { LAUNCH_CLUSTER = 4, LAUNCH_DEPENDENT = 6 };

/* X(field, the driver's name, the version that fixes the signature, parameters) */
#define DRIVER_LAUNCH_FUNCTIONS(X)                                                                           \
    X(error_string, cuGetErrorString, 6000, (DriverResult, const char **))                                   \
    X(device_name, cuDeviceGetName, 2000, (char *, int, int))                                                \
    X(device_attribute, cuDeviceGetAttribute, 2000, (int *, int, int))                                       \
    X(context_current, cuCtxGetCurrent, 4000, (DriverContext *))                                             \
    X(context_push, cuCtxPushCurrent, 4000, (DriverContext))                                                 \
    X(context_pop, cuCtxPopCurrent, 4000, (DriverContext *))                                                 \
    X(context_device, cuCtxGetDevice, 2000, (int *))                                                         \
    X(context_id, cuCtxGetId, 12000, (DriverContext, unsigned long long *))                                  \
    X(library_load, cuLibraryLoadData, 12000,                                                                \
      (DriverLibrary *, const void *, int *, void **, unsigned, int *, void **, unsigned))                   \
    X(library_unload, cuLibraryUnload, 12000, (DriverLibrary))                                               \
    X(library_kernel, cuLibraryGetKernel, 12000, (DriverKernel *, DriverLibrary, const char *))              \
    X(kernel_function, cuKernelGetFunction, 12000, (DriverFunction *, DriverKernel))                         \
    X(kernel_set_attribute, cuKernelSetAttribute, 12000, (int, int, DriverKernel, int))                      \
    X(blocks_per_sm, cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050,                                      \
      (int *, DriverFunction, int, size_t))                                                                  \
    X(active_clusters, cuOccupancyMaxActiveClusters, 11070, (int *, DriverFunction, const LaunchConfig *))   \
    X(encode_tensor_map, cuTensorMapEncodeTiled, 12000,                                                      \
      (TensorMap *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,             \
       const uint32_t *, int, int, int, int))                                                                \
    X(launch, cuLaunchKernelEx, 11060, (const LaunchConfig *, DriverFunction, void **, void **))             \
    X(allocate, cuMemAlloc, 3020, (DevicePointer *, size_t))                                                 \
    X(free, cuMemFree, 3020, (DevicePointer))                                                                \
    X(upload, cuMemcpyHtoD, 3020, (DevicePointer, const void *, size_t))                                     \
    X(download, cuMemcpyDtoH, 3020, (void *, DevicePointer, size_t))                                         \
    X(fill, cuMemsetD8Async, 3020, (DevicePointer, unsigned char, size_t, tg_stream))                        \
    X(synchronize, cuStreamSynchronize, 2000, (tg_stream))

/* What only a real driver has. The simulator leaves these NULL. */
#define DRIVER_GPU_FUNCTIONS(X)                                                                              \
    X(init, cuInit, 2000, (unsigned))                                                                        \
    X(device_count, cuDeviceGetCount, 2000, (int *))

typedef struct Driver {
#define X(field, name, version, parameters) DriverResult(*field) parameters;
    DRIVER_LAUNCH_FUNCTIONS(X)
    DRIVER_GPU_FUNCTIONS(X)
#undef X
} Driver;

/* Opens and initialises the driver, once. */
tg_status driver_open(const Driver **driver);

#endif
