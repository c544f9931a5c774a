/* A tg_kernel: one user's handle on an executable. */
#ifndef API_KERNEL_H
#define API_KERNEL_H

#include "api/executable.h"
#include "strategy.h"

struct tg_kernel {
    Executable *executable;
    Costs costs;
    tg_sim *sim;
    const char *summary, *reasons; /* the plan's strings, or empty */
    tg_plan *plan;                 /* that holds this struct, or NULL */
    bool owns_plan;
};

/* Builds one step of a strategy into a struct that the caller holds. */
tg_status kernel_build_step(tg_kernel *kernel, const Request *request, const Strategy *strategy, int index);

static inline const Signature *kernel_signature(const tg_kernel *kernel)
{
    return executable_signature(kernel->executable);
}

#endif
