/* A kernel that the driver has loaded. One copy serves every context, and is made ready in each on first use.
 */
#ifndef RUNTIME_DEVICE_CODE_H
#define RUNTIME_DEVICE_CODE_H

#include "runtime/device.h"

typedef struct DeviceCode DeviceCode;

typedef struct CodeImage {
    const char *entry;
    const char *bytes; /* a cubin, or PTX with its NUL */
    size_t size;
    int threads, shared_bytes, cluster_size;
} CodeImage;

/* Equal images are loaded once. */
tg_status device_code_load(const Device *device, const CodeImage *image, DeviceCode **loaded);

/* A GPU's code stays loaded, since queued work or a graph may still use it. */
void device_code_release(DeviceCode *code);

/* Gives the number of clusters, or lone blocks, that the device can hold at once. After the first call in a
 * context it makes no driver call and takes no lock. */
tg_status device_code_prepare(DeviceCode *code, const Device *device, int *resident);

enum { OVERLAP_VERSION = 12030 }; /* of the first driver whose graphs can hold a dependent launch */

/* `dependent` lets the kernel start early, and is only for one that waits for its predecessor itself. */
tg_status device_code_launch(const DeviceCode *code, unsigned blocks, void **parameters, bool dependent,
                             tg_stream stream);

#endif
