/* NVRTC takes no PTX file, so a module that tilegen did not print goes to it inside CUDA C. */
#ifndef RUNTIME_PTX_MODULE_H
#define RUNTIME_PTX_MODULE_H

#include "base/text.h"

/* CUDA C that compiles to the module's kernels. With `line_info`, which the compile must then ask for too,
 * the module may name only one source file. Runs inside arena_run. */
Text ptx_module_as_cuda(Arena *arena, const char *ptx, bool line_info);

/* ptxas's complaints in a failed compile's message, with the module's own line numbers. `compiled` is the PTX
 * that NVRTC makes of that CUDA C. */
Text ptx_module_complaints(Arena *arena, const char *message, const char *compiled);

#endif
