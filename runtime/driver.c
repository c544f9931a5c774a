#include "runtime/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "runtime/log.h"
#include "runtime/threads.h"

enum { OLDEST_DRIVER = 12000 };

typedef DriverResult (*GetProcAddress)(const char *name, void **function, int version, uint64_t flags,
                                       int *found);

static const struct {
    const char *name;
    int version;
    size_t offset;
} functions[] = {
#define X(field, name, version, parameters) {#name, version, offsetof(Driver, field)},
    DRIVER_LAUNCH_FUNCTIONS(X) DRIVER_GPU_FUNCTIONS(X)
#undef X
};

static Driver table;
static Gate opening;
static atomic_uint opened_generation; /* 0 until the table is ready */

static tg_status explain_start_failure(DriverResult result)
{
    switch (result) {
    case DRIVER_STUB_LIBRARY:
        return error_set(
            TG_ERROR_UNAVAILABLE,
            "libcuda.so.1 is the CUDA toolkit's stub, which runs nothing: take the toolkit's stubs "
            "folder out of LD_LIBRARY_PATH, and install the NVIDIA driver if it is missing");
    case DRIVER_NO_DEVICE:
        return error_set(TG_ERROR_UNAVAILABLE,
                         "the NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES, start a "
                         "container with --gpus all, or use the simulator");
    case DRIVER_MISMATCH:
        return error_set(TG_ERROR_UNAVAILABLE, "libcuda.so.1 and the kernel's NVIDIA module are of different "
                                               "versions: reboot if the driver was updated, or reinstall it");
    case DRIVER_NOT_INITIALIZED:
        return error_set(
            TG_ERROR_UNAVAILABLE,
            "the NVIDIA driver cannot start, as happens in a process forked after its parent used "
            "CUDA: fork before any GPU work, or exec after the fork (\"spawn\" in Python)");
    default:
        return error_set(TG_ERROR_UNAVAILABLE,
                         "the NVIDIA driver failed to start with error %d: check nvidia-smi", result);
    }
}

/* The library stays open for good: the driver does not survive dlclose. */
static tg_status open_library(void)
{
    double start = clock_ms();
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "no NVIDIA driver (%s): install version 525 or later, or use the simulator",
                         dlerror());
    GetProcAddress find = (GetProcAddress)dlsym(library, "cuGetProcAddress_v2");
    if (!find)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "the NVIDIA driver is older than CUDA %d.0: install version 525 or later",
                         OLDEST_DRIVER / 1000);
    for (int i = 0; i < COUNT_OF(functions); i++) {
        void *function = NULL;
        DriverResult result = find(functions[i].name, &function, functions[i].version, 0, NULL);
        if (result != DRIVER_OK)
            return explain_start_failure(result);
        if (!function)
            return error_set(TG_ERROR_UNAVAILABLE, "the NVIDIA driver lacks %s: install version 525 or later",
                             functions[i].name);
        memcpy((char *)&table + functions[i].offset, (void *)&function, sizeof function);
    }
    DriverResult result = table.init(0);
    if (result != DRIVER_OK)
        return explain_start_failure(result);
    log_line("started the driver in %.1f ms", clock_ms() - start);
    atomic_store(&opened_generation, fork_generation());
    return TG_OK;
}

tg_status driver_open(const Driver **driver)
{
    if (!atomic_load(&opened_generation)) {
        gate_enter(&opening);
        tg_status status = atomic_load(&opened_generation) ? TG_OK : open_library();
        gate_leave(&opening);
        RETURN_IF_FAILED(status);
    }
    if (atomic_load(&opened_generation) != fork_generation())
        return error_set(
            TG_ERROR_UNAVAILABLE,
            "CUDA cannot be used in a process forked after its parent used it: fork before any GPU "
            "work, or exec after the fork (\"spawn\" in Python)");
    *driver = &table;
    return TG_OK;
}

/* After these the context is lost, and cuda.h asks for a new process. */
static bool is_sticky(DriverResult result)
{
    static const DriverResult sticky[] = {226, 700, 702, 714, 715, 716, 717, 718, 719, 721, 810, 911};
    for (int i = 0; i < COUNT_OF(sticky); i++)
        if (result == sticky[i])
            return true;
    return false;
}

tg_status driver_check(const Driver *driver, DriverResult result, const char *action)
{
    if (result == DRIVER_OK)
        return TG_OK;
    const char *words = NULL, *advice = "";
    if (driver->error_string(result, &words) != DRIVER_OK || !words)
        words = "unknown error";
    tg_status status = result == DRIVER_OUT_OF_MEMORY ? TG_ERROR_MEMORY : TG_ERROR_DEVICE;
    if (!driver->init)
        return error_set(status, "could not %s: %s", action, words);
    if (is_sticky(result))
        advice = "; any earlier kernel may be the cause, and the process must be restarted";
    else if (result == DRIVER_PTX_TOO_NEW)
        advice = "; update the driver, or use an NVRTC no newer than it";
    else if (result == DRIVER_CAPTURE_UNSUPPORTED)
        advice = "; make the call once, or create its plan, before the graph capture begins";
    return error_set(status, "could not %s: %s (CUDA error %d)%s", action, words, result, advice);
}
