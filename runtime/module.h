/* Code that the driver has loaded. One module serves every context, and is made ready in each on first use. */
#ifndef RUNTIME_MODULE_H
#define RUNTIME_MODULE_H

#include "runtime/device.h"

typedef struct Module Module;

typedef struct ModuleImage {
    const char *entry;
    const char *code; /* a cubin, or PTX with its NUL */
    size_t size;
    int threads, shared_bytes, cluster_size;
} ModuleImage;

/* Equal images share a module. */
tg_status module_load(const Device *device, const ModuleImage *image, Module **module);

/* A GPU's modules stay loaded, since queued work or a graph may still use them. */
void module_release(Module *module);

/* Gives the number of blocks that the device can hold at once. After the first call in a context it makes no
 * driver call and takes no lock. */
tg_status module_prepare(Module *module, const Device *device, int *resident_blocks);

/* `dependent` lets the kernel start early, and is only for one that waits for its predecessor itself. */
tg_status module_launch(const Module *module, const unsigned grid[3], void **parameters, bool dependent, tg_stream stream);

#endif
