#include "runtime/nvrtc.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/log.h"

#define CURE                                                                                                 \
    "install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and set TILEGEN_NVRTC to its "             \
    "libnvrtc.so.N if it is not found"

static Nvrtc *known;
static char suggested[NVRTC_NEWEST_MAJOR - NVRTC_OLDEST_MAJOR + 1][PATH_MAX];

/* The N of libnvrtc.so.N, or 0. */
static int major_of(const char *path)
{
    const char *version = strstr(basename(path), ".so.");
    return version ? (int)strtol(version + strlen(".so."), NULL, 10) : 0;
}

/* ---- Finding the file. Each search fills `path`, of PATH_MAX bytes. ---- */

static bool find_in(const char *folder, const char *subfolder, int major, char *path)
{
    return folder && snprintf(path, PATH_MAX, "%s%s/libnvrtc.so.%d", folder, subfolder, major) < PATH_MAX &&
           access(path, R_OK) == 0;
}

void nvrtc_suggest(const char *file)
{
    tables_lock();
    for (int major = NVRTC_OLDEST_MAJOR; major <= NVRTC_NEWEST_MAJOR; major++) {
        char *slot = suggested[major - NVRTC_OLDEST_MAJOR];
        if (major == major_of(file) && !*slot && access(file, R_OK) == 0)
            snprintf(slot, PATH_MAX, "%s", file);
    }
    tables_unlock();
}

static bool find_suggested(int major, char *path)
{
    tables_lock();
    snprintf(path, PATH_MAX, "%s", suggested[major - NVRTC_OLDEST_MAJOR]);
    tables_unlock();
    return *path;
}

/* The program's RUNPATH, LD_LIBRARY_PATH and the system's folders. */
static bool find_on_loader_path(int major, char *path)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size, *list = NULL;
    bool found = false;
    if (dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0 && (list = malloc(size.dls_size))) {
        dlinfo(program, RTLD_DI_SERINFOSIZE, list);
        dlinfo(program, RTLD_DI_SERINFO, list);
        const Dl_serpath *folders = list->dls_serpath;
        for (unsigned i = 0; i < list->dls_cnt && !found; i++)
            found = find_in(folders[i].dls_name, "", major, path);
    }
    free(list);
    dlclose(program);
    return found;
}

static bool find_in_toolkit(int major, char *path)
{
    return find_in(environment("CUDA_HOME"), "/lib64", major, path) ||
           find_in(environment("CUDA_PATH"), "/lib64", major, path) ||
           find_in(environment("CONDA_PREFIX"), "/lib", major, path) ||
           find_in("/usr/local/cuda", "/lib64", major, path) || find_in("/opt/cuda", "/lib64", major, path);
}

/* Only the loader can read its cache, so this last resort does load the library. */
static bool find_by_loading(int major, char *path)
{
    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", major);
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    struct link_map *object;
    return library && dlinfo(library, RTLD_DI_LINKMAP, (void *)&object) == 0 &&
           snprintf(path, PATH_MAX, "%s", object->l_name) < PATH_MAX;
}

static bool search(int newest_major, char *path)
{
    for (int major = newest_major; major >= NVRTC_OLDEST_MAJOR; major--)
        if (find_suggested(major, path) || find_on_loader_path(major, path) || find_in_toolkit(major, path))
            return true;
    for (int major = newest_major; major >= NVRTC_OLDEST_MAJOR; major--)
        if (find_by_loading(major, path))
            return true;
    return false;
}

static tg_status describe(const char *path, Nvrtc *nvrtc)
{
    struct stat facts;
    if (!realpath(path, nvrtc->path) || stat(nvrtc->path, &facts) != 0)
        return error_set(TG_ERROR_UNAVAILABLE, "no NVRTC at %s: " CURE, path);
    nvrtc->major = major_of(nvrtc->path);
    if (nvrtc->major < NVRTC_OLDEST_MAJOR)
        return error_set(TG_ERROR_UNAVAILABLE, "%s is not a libnvrtc.so.N with N of %d or more: " CURE,
                         nvrtc->path, NVRTC_OLDEST_MAJOR);
    snprintf(nvrtc->identity, sizeof nvrtc->identity, "%s %lld %lld.%09ld", nvrtc->path,
             (long long)facts.st_size, (long long)facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
    return TG_OK;
}

/* One record a path, since the loader keeps the first library that it opened under a name. */
static Nvrtc *remember(Nvrtc *fresh)
{
    tables_lock();
    Nvrtc *nvrtc = known;
    while (nvrtc && strcmp(nvrtc->path, fresh->path) != 0)
        nvrtc = nvrtc->next;
    if (nvrtc) {
        free(fresh);
    } else {
        fresh->next = known;
        known = nvrtc = fresh;
    }
    tables_unlock();
    return nvrtc;
}

tg_status nvrtc_find(int driver_major, Nvrtc **nvrtc)
{
    char found[PATH_MAX];
    const char *path = environment("TILEGEN_NVRTC");
    if (!path) {
        bool limited = driver_major && driver_major < NVRTC_NEWEST_MAJOR;
        if (!(limited && search(driver_major, found)) && !search(NVRTC_NEWEST_MAJOR, found))
            return error_set(TG_ERROR_UNAVAILABLE, "no NVRTC was found: " CURE);
        path = found;
    }
    Nvrtc *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return error_set(TG_ERROR_MEMORY, "out of memory while looking for NVRTC");
    tg_status status = describe(path, fresh);
    if (status != TG_OK) {
        free(fresh);
        return status;
    }
    *nvrtc = remember(fresh);
    if (driver_major && (*nvrtc)->major > driver_major)
        return error_set(
            TG_ERROR_UNAVAILABLE,
            "NVRTC %d (%s) is newer than the driver, which is for CUDA %d: update the driver, or "
            "`pip install nvidia-cuda-nvrtc-cu%d`",
            (*nvrtc)->major, (*nvrtc)->path, driver_major, driver_major);
    return TG_OK;
}

/* ---- Loading it ---- */

/* NVRTC opens its builtins by bare name, which fails outside the loader's path unless they are open already.
 */
static void open_builtins(const Nvrtc *nvrtc)
{
    char path[PATH_MAX + 64];
    int folder_length = (int)(strrchr(nvrtc->path, '/') - nvrtc->path);
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", folder_length, nvrtc->path, nvrtc->major,
             nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static tg_status open_library(Nvrtc *nvrtc)
{
    double start = clock_ms();
    void *library = dlopen(nvrtc->path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(TG_ERROR_UNAVAILABLE, "could not load NVRTC (%s): " CURE, dlerror());
    const char *missing = NULL;
#define X(field, name, parameters)                                                                           \
    if (!(nvrtc->field = (__typeof__(nvrtc->field))dlsym(library, #name)))                                   \
        missing = #name;
    NVRTC_FUNCTIONS(X)
#undef X
    if (missing)
        return error_set(TG_ERROR_UNAVAILABLE, "%s lacks %s: " CURE, nvrtc->path, missing);
    int major;
    nvrtc->version(&major, &nvrtc->minor);
    open_builtins(nvrtc);
    nvrtc->loaded = true;
    log_line("loaded NVRTC %d.%d from %s in %.1f ms", major, nvrtc->minor, nvrtc->path, clock_ms() - start);
    return TG_OK;
}

tg_status nvrtc_load(Nvrtc *nvrtc)
{
    gate_enter(&nvrtc->loading);
    tg_status status = nvrtc->loaded ? TG_OK : open_library(nvrtc);
    gate_leave(&nvrtc->loading);
    return status;
}
