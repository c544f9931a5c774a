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

typedef struct PoolProperties {
    int allocation_type, handle_types, location_type, device;
    void *security_attributes;
    unsigned char reserved[64];
} PoolProperties;

enum {
    DRIVER_OK = 0,
    DRIVER_INVALID_VALUE = 1,
    DRIVER_OUT_OF_MEMORY = 2,
    DRIVER_NOT_INITIALIZED = 3,
    DRIVER_STUB_LIBRARY = 34,
    DRIVER_NO_DEVICE = 100,
    DRIVER_INVALID_CONTEXT = 201,
    DRIVER_INVALID_PTX = 218,
    DRIVER_PTX_TOO_NEW = 222,
    DRIVER_NOT_FOUND = 500,
    DRIVER_LAUNCH_FAILED = 719,
    DRIVER_NOT_SUPPORTED = 801,
    DRIVER_MISMATCH = 803,
    DRIVER_CAPTURE_UNSUPPORTED = 900,
};

enum {
    DEVICE_CLOCK_KHZ = 13,
    DEVICE_SM_COUNT = 16,
    DEVICE_MEMORY_CLOCK_KHZ = 36,
    DEVICE_MEMORY_BUS_BITS = 37,
    DEVICE_L2_BYTES = 38,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_SHARED_BYTES = 97,
};

enum { FUNCTION_DYNAMIC_SHARED_BYTES = 8, FUNCTION_LARGE_CLUSTERS = 14 };
enum { LAUNCH_CLUSTER = 4, LAUNCH_DEPENDENT = 6 };
enum { TMA_U8 = 0, TMA_I32 = 3, TMA_I64 = 5, TMA_F16 = 6, TMA_F32 = 7, TMA_F64 = 8, TMA_BF16 = 9 };
enum { TMA_TF32 = 11 }; /* f32 that is rounded as it is copied */
enum { TMA_SWIZZLE_NONE = 0, TMA_SWIZZLE_32 = 1, TMA_SWIZZLE_64 = 2, TMA_SWIZZLE_128 = 3 };
enum { TMA_NO_INTERLEAVE = 0, TMA_PROMOTE_128 = 2, TMA_PROMOTE_256 = 3, TMA_FILL_ZERO = 0 };
enum { STREAM_NON_BLOCKING = 1 };
enum { CAPTURE_GLOBAL = 0, CAPTURE_THREAD_LOCAL = 1, CAPTURE_RELAXED = 2 };
enum { POOL_PINNED = 1, POOL_ON_DEVICE = 1, POOL_RELEASE_THRESHOLD = 4 };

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
    X(move_tensor_map, cuTensorMapReplaceAddress, 12000, (TensorMap *, void *))                              \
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
    X(version, cuDriverGetVersion, 2020, (int *))                                                            \
    X(device_count, cuDeviceGetCount, 2000, (int *))                                                         \
    X(device_get, cuDeviceGet, 2000, (int *, int))                                                           \
    X(device_memory, cuDeviceTotalMem, 3020, (size_t *, int))                                                \
    X(primary_retain, cuDevicePrimaryCtxRetain, 7000, (DriverContext *, int))                                \
    X(primary_release, cuDevicePrimaryCtxRelease, 11000, (int))                                              \
    X(copy, cuMemcpyDtoDAsync, 3020, (DevicePointer, DevicePointer, size_t, tg_stream))                      \
    X(upload_async, cuMemcpyHtoDAsync, 3020, (DevicePointer, const void *, size_t, tg_stream))               \
    X(download_async, cuMemcpyDtoHAsync, 3020, (void *, DevicePointer, size_t, tg_stream))                   \
    X(pool_create, cuMemPoolCreate, 11020, (DriverPool *, const PoolProperties *))                           \
    X(pool_destroy, cuMemPoolDestroy, 11020, (DriverPool))                                                   \
    X(pool_set_attribute, cuMemPoolSetAttribute, 11020, (DriverPool, int, void *))                           \
    X(pool_allocate, cuMemAllocFromPoolAsync, 11020, (DevicePointer *, size_t, DriverPool, tg_stream))       \
    X(pool_free, cuMemFreeAsync, 11020, (DevicePointer, tg_stream))                                          \
    X(stream_create, cuStreamCreate, 2000, (tg_stream *, unsigned))                                          \
    X(stream_destroy, cuStreamDestroy, 4000, (tg_stream))                                                    \
    X(stream_context, cuStreamGetCtx, 9020, (tg_stream, DriverContext *))                                    \
    X(event_create, cuEventCreate, 2000, (DriverEvent *, unsigned))                                          \
    X(event_destroy, cuEventDestroy, 4000, (DriverEvent))                                                    \
    X(event_record, cuEventRecord, 2000, (DriverEvent, tg_stream))                                           \
    X(event_synchronize, cuEventSynchronize, 2000, (DriverEvent))                                            \
    X(event_elapsed, cuEventElapsedTime, 2000, (float *, DriverEvent, DriverEvent))                          \
    X(capture_begin, cuStreamBeginCapture, 10010, (tg_stream, int))                                          \
    X(capture_end, cuStreamEndCapture, 10000, (tg_stream, DriverGraph *))                                    \
    X(capture_exchange_mode, cuThreadExchangeStreamCaptureMode, 10010, (int *))                              \
    X(graph_instantiate, cuGraphInstantiateWithFlags, 11040,                                                 \
      (DriverGraphExec *, DriverGraph, unsigned long long))                                                  \
    X(graph_launch, cuGraphLaunch, 10000, (DriverGraphExec, tg_stream))                                      \
    X(graph_destroy, cuGraphDestroy, 10000, (DriverGraph))                                                   \
    X(graph_exec_destroy, cuGraphExecDestroy, 10000, (DriverGraphExec))

typedef struct Driver {
#define X(field, name, version, parameters) DriverResult(*field) parameters;
    DRIVER_LAUNCH_FUNCTIONS(X)
    DRIVER_GPU_FUNCTIONS(X)
#undef X
} Driver;

/* Opens and initialises the driver, once. TG_ERROR_UNAVAILABLE names the cause and the cure. */
tg_status driver_open(const Driver **driver);

/* TG_OK, or an error that reads "could not `action`: the driver's words". */
tg_status driver_check(const Driver *driver, DriverResult result, const char *action);

#endif
