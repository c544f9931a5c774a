/* NVRTC, found without loading it and loaded on the first compile. A test holds the table against nvrtc.h. */
#ifndef RUNTIME_NVRTC_H
#define RUNTIME_NVRTC_H

#include <limits.h>

#include "runtime/threads.h"

typedef struct NvrtcProgram *NvrtcProgram;

enum { NVRTC_OK = 0, NVRTC_NO_MEMORY = 1, NVRTC_BAD_OPTION = 5, NVRTC_NO_BUILTINS = 7 };
enum { NVRTC_OLDEST_MAJOR = 12, NVRTC_NEWEST_MAJOR = 13 };

/* X(field, NVRTC's name, parameters) */
#define NVRTC_FUNCTIONS(X)                                                                                   \
    X(version, nvrtcVersion, (int *, int *))                                                                 \
    X(create, nvrtcCreateProgram,                                                                            \
      (NvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *))           \
    X(destroy, nvrtcDestroyProgram, (NvrtcProgram *))                                                        \
    X(compile, nvrtcCompileProgram, (NvrtcProgram, int, const char *const *))                                \
    X(log_size, nvrtcGetProgramLogSize, (NvrtcProgram, size_t *))                                            \
    X(log, nvrtcGetProgramLog, (NvrtcProgram, char *))                                                       \
    X(ptx_size, nvrtcGetPTXSize, (NvrtcProgram, size_t *))                                                   \
    X(ptx, nvrtcGetPTX, (NvrtcProgram, char *))                                                              \
    X(cubin_size, nvrtcGetCUBINSize, (NvrtcProgram, size_t *))                                               \
    X(cubin, nvrtcGetCUBIN, (NvrtcProgram, char *))

typedef struct Nvrtc {
    char path[PATH_MAX];
    char identity[PATH_MAX + 64]; /* path, size and time */
    int major;
    struct Nvrtc *next;

    /* The rest is for after nvrtc_load. */
    Gate loading;
    bool loaded;
    int minor;
#define X(field, name, parameters) int(*field) parameters;
    NVRTC_FUNCTIONS(X)
#undef X
} Nvrtc;

/* A libnvrtc.so.N to try after TILEGEN_NVRTC and before the system's. The first that exists for an N counts.
 */
void nvrtc_suggest(const char *file);

/* The newest NVRTC whose cubins a driver of this CUDA major version loads; 0 accepts any. It lives for good.
 * TG_ERROR_UNAVAILABLE names the cause and the cure. */
tg_status nvrtc_find(int driver_major, Nvrtc **nvrtc);

/* Call it on a large stack. */
tg_status nvrtc_load(Nvrtc *nvrtc);

#endif
