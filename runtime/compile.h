/* CUDA C to a cubin or PTX, through the memory cache, the disk cache and NVRTC, in that order. */
#ifndef RUNTIME_COMPILE_H
#define RUNTIME_COMPILE_H

#include "runtime/cache_entry.h"
#include "runtime/nvrtc.h"

typedef struct CompileRequest {
    const char *name, *source;
    Hash source_hash; /* stands for a NULL source, and then a miss is TG_ERROR_UNAVAILABLE */
    const char *arch; /* such as "sm_90a" */
    bool stop_at_ptx;
    bool line_info;
    int driver_major; /* of the driver that will load it, or 0 */
} CompileRequest;

/* What ptxas said of a kernel. */
typedef struct AssemblyFacts {
    int registers;
    int spill_bytes; /* stores and loads */
    int notes;       /* of the "(C75" kind: wgmma was serialised, or setmaxnreg ignored */
} AssemblyFacts;

typedef struct Binary {
    CacheEntry entry;
    AssemblyFacts facts;
    int nvrtc_major;
} Binary;

/* A key is compiled once however many threads ask, and holds up no other key. TG_ERROR_UNAVAILABLE means that
 * no NVRTC here can serve the request. Release the binary after use. */
tg_status compile_source(const CompileRequest *request, const Binary **binary, tg_origin *origin);
void binary_release(const Binary *binary);

/* Compiles an empty kernel past both caches, to see that this NVRTC works. */
tg_status compile_trial(Nvrtc *nvrtc);

/* Frees the binaries that nobody holds, the oldest first, until max_bytes of them are left. */
void memory_cache_trim(size_t max_bytes);

AssemblyFacts assembly_facts(const char *log);

#endif
