/* A stand-in libcuda.so.1 with the simulator behind it. It holds callers to the driver's rules on contexts,
 * streams and graph capture, counts what they do, and can fail any call.
 *
 * Link it, or put its folder in LD_LIBRARY_PATH. Device pointers are the host's, and a launch has finished
 * when it returns. It runs PTX. For a cubin it runs the PTX that lies beside an equal cubin in
 * STANDIN_CUDA_DUMPS, or else in TILEGEN_DUMP_DIR.
 *
 * STANDIN_CUDA_CARD names GPU 0's card, by default sm_90; GPU 1 is always an sm_86.
 * STANDIN_CUDA_IDLE_GRAPHS=1 sets idle_graphs; with STANDIN_CUDA_FILL_WAKES_GRAPH=1 the first replay after a
 * fill still runs. */
#ifndef STANDIN_CUDA_H
#define STANDIN_CUDA_H

#include <stdatomic.h>

#include "runtime/driver.h"

typedef struct StandinLaunch {
    LaunchConfig config;
    unsigned cluster_size;
    bool dependent, from_cubin;
    DriverContext context;
} StandinLaunch;

typedef struct StandinCuda {
    /* Settings */
    int version;              /* 13000 */
    DriverResult init_result; /* of cuInit */
    bool no_pools;
    bool idle;                      /* kernels are not run, so any cubin is taken */
    bool idle_graphs;               /* nor are those in graphs; the clock still moves */
    bool wrong_after_first;         /* every kernel but the first one launched does nothing */
    atomic_int calls_until_failure; /* the call that takes it from 1 to 0 fails, unless it only gives
                                       something back */

    /* Totals */
    atomic_int inits, loads, launches, encodings, pools, allocations, synchronizations;
    atomic_int live_objects; /* buffers, streams, events and graphs */
    atomic_int live_libraries;
    atomic_int primary_retains[2];
    StandinLaunch last_launch;
} StandinCuda;

TG_API extern StandinCuda standin_cuda;

/* What tilegen's table lacks. */
TG_API DriverContext standin_cuda_create_context(int ordinal);
TG_API void standin_cuda_reset_context(DriverContext context);
TG_API int standin_cuda_context_depth(void);
TG_API int standin_cuda_capture_mode(void);

#endif
