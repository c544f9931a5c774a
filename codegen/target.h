/* The GPUs that kernels can be written for, and their limits. */
#ifndef CODEGEN_TARGET_H
#define CODEGEN_TARGET_H

#include "base/error.h"

typedef struct Target {
    const char *name;
    int sm;          /* 90 for sm_90 and sm_90a */
    bool has_wgmma;  /* which ties a kernel to cards of exactly this sm */
    int ptx_version; /* the least that knows the target, times ten */
    int shared_bytes, shared_bytes_per_sm, threads_per_sm, blocks_per_sm;
    int typical_sm_count; /* stands in when there is no card to ask */
} Target;

/* The error lists the names. */
tg_status target_from_name(const char *name, const Target **target);

/* The best target that a card of this compute capability runs. An unlisted card gets the nearest older one.
 */
tg_status target_for_card(int major, int minor, const Target **target);

bool target_runs_on(const Target *target, int major, int minor);
bool target_has_tensor_cores_for(const Target *target, tg_type type);

#endif
