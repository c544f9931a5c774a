/* What a program can ask about the library itself: its version, its components and its disk cache. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/compile.h"
#include "runtime/disk_cache.h"
#include "runtime/driver.h"
#include "runtime/file.h"
#include "runtime/llvm.h"
#include "runtime/nvrtc.h"

const char *tg_last_error(void)
{
    return error_message();
}

const char *tg_version(void)
{
    return TG_VERSION;
}

/* ---- Components ---- */

typedef struct Line {
    char *text;
    size_t size;
} Line;

PRINTF_LIKE(2) static void line_add(Line *line, const char *format, ...)
{
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + used, line->size - used, format, arguments);
    va_end(arguments);
}

static tg_status probe_gpu(const Driver *driver, int ordinal, Line *line)
{
    char name[64] = "";
    int major = 0, minor = 0, sm_count = 0;
    size_t bytes = 0;
    DriverResult result;
    if ((result = driver->device_name(name, sizeof name - 1, ordinal)) ||
        (result = driver->device_attribute(&major, DEVICE_MAJOR, ordinal)) ||
        (result = driver->device_attribute(&minor, DEVICE_MINOR, ordinal)) ||
        (result = driver->device_attribute(&sm_count, DEVICE_SM_COUNT, ordinal)) ||
        (result = driver->device_memory(&bytes, ordinal)))
        return driver_check(driver, result, "ask for the GPU's properties");
    line_add(line, "; GPU %d: %s, sm_%d%d, %d SMs, %zu MiB", ordinal, name, major, minor, sm_count,
             bytes >> 20);
    return TG_OK;
}

static tg_status probe_driver(Line *line)
{
    const Driver *driver;
    int version, count;
    RETURN_IF_FAILED(driver_open(&driver));
    RETURN_IF_FAILED(driver_check(driver, driver->version(&version), "ask for the driver's version"));
    RETURN_IF_FAILED(driver_check(driver, driver->device_count(&count), "count the GPUs"));
    line_add(line, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    for (int ordinal = 0; ordinal < count; ordinal++)
        RETURN_IF_FAILED(probe_gpu(driver, ordinal, line));
    return TG_OK;
}

static tg_status probe_nvrtc(Line *line)
{
    const Driver *driver;
    int version = 0;
    if (driver_open(&driver) == TG_OK)
        driver->version(&version);
    Nvrtc *nvrtc;
    RETURN_IF_FAILED(nvrtc_find(version / 1000, &nvrtc));
    RETURN_IF_FAILED(compile_trial(nvrtc));
    line_add(line, "%d.%d at %s", nvrtc->major, nvrtc->minor, nvrtc->path);
    return TG_OK;
}

static tg_status probe_llvm(Line *line)
{
    const char *description;
    RETURN_IF_FAILED(llvm_probe(&description));
    line_add(line, "%s", description);
    return TG_OK;
}

static tg_status probe_cache(Line *line)
{
    char folder[PATH_MAX];
    RETURN_IF_FAILED(disk_cache_folder(folder));
    int64_t cap = disk_cache_cap();
    if (cap == 0) {
        line_add(line, "off, since TILEGEN_CACHE_MIB is 0");
        return TG_OK;
    }
    int error = folder_create(folder);
    if (!error && access(folder, R_OK | W_OK | X_OK) != 0)
        error = errno;
    if (error)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "cannot write to %s (%s), so each process compiles anew: set TILEGEN_CACHE_DIR to a "
                         "writable folder",
                         folder, strerror(error));
    CacheTotals totals;
    RETURN_IF_FAILED(disk_cache_prune(INT64_MAX, false, &totals));
    line_add(line, "%s, %" PRId64 " kernels, %" PRId64 " KiB of at most %" PRId64 " MiB", folder,
             totals.kept_files, ceil_div(totals.kept_bytes, 1024), cap >> 20);
    return TG_OK;
}

tg_status tg_probe(tg_component component, char *description, size_t size)
{
    char nothing;
    Line line = description && size ? (Line){description, size} : (Line){&nothing, 1};
    line.text[0] = '\0';
    switch (component) {
    case TG_DRIVER:
        return probe_driver(&line);
    case TG_NVRTC:
        return probe_nvrtc(&line);
    case TG_LLVM:
        return probe_llvm(&line);
    case TG_CACHE:
        return probe_cache(&line);
    }
    return error_set(TG_ERROR_INPUT, "there is no component %d: they run from 0 to %d", component, TG_CACHE);
}

/* ---- The disk cache ---- */

tg_status tg_cache_path(char *path, size_t size)
{
    char folder[PATH_MAX];
    RETURN_IF_FAILED(disk_cache_folder(folder));
    if (!path || strlen(folder) >= size)
        return error_set(TG_ERROR_INPUT, "the cache's path needs a buffer of %zu bytes, but got %zu",
                         strlen(folder) + 1, path ? size : 0);
    memcpy(path, folder, strlen(folder) + 1);
    return TG_OK;
}

tg_status tg_cache_list(void (*visit)(void *user, const tg_cache_entry *entry), void *user)
{
    if (!visit)
        return error_set(TG_ERROR_INPUT, "tg_cache_list needs a function to call for each entry");
    return disk_cache_list(visit, user);
}

tg_status tg_cache_prune(int64_t max_bytes, int64_t *removed_files, int64_t *removed_bytes)
{
    CacheTotals totals;
    tg_status status = disk_cache_prune(max_bytes < 0 ? disk_cache_cap() : max_bytes, true, &totals);
    if (removed_files)
        *removed_files = totals.removed_files;
    if (removed_bytes)
        *removed_bytes = totals.removed_bytes;
    return status;
}
