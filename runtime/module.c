#include "runtime/module.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/hash.h"
#include "runtime/threads.h"

enum { PORTABLE_CLUSTER_SIZE = 8 };

typedef struct Readiness {
    unsigned long long context_id;
    int resident_blocks;
    struct Readiness *next;
} Readiness;

struct Module {
    const Driver *driver;
    Hash key;
    int threads, shared_bytes, cluster_size;
    bool simulated; /* then one kernel owns it, and it is in no table */
    Gate loading;
    DriverLibrary library;
    DriverKernel kernel;
    Readiness *_Atomic ready; /* the latest context first */
    Module *next;
};

static Module *modules;

static LaunchConfig describe_launch(const Module *module, LaunchAttribute *attributes)
{
    LaunchConfig config = {.grid = {(unsigned)module->cluster_size, 1, 1},
                           .block = {(unsigned)module->threads, 1, 1},
                           .shared_bytes = (unsigned)module->shared_bytes,
                           .attributes = attributes};
    if (module->cluster_size > 1)
        attributes[config.attribute_count++] =
            (LaunchAttribute){LAUNCH_CLUSTER, {.cluster = {(unsigned)module->cluster_size, 1, 1}}};
    return config;
}

/* ---- The driver's slow calls ----
 * They may compile PTX, so they get a thread with a large stack. That thread is in relaxed capture mode, which
 * lets them pass while the caller is capturing a graph. */

typedef struct Errand {
    Module *module;
    const Device *device;
    const ModuleImage *image;
    int resident_blocks;
    tg_status (*work)(struct Errand *errand);
} Errand;

static tg_status run_in_context(void *context)
{
    Errand *errand = context;
    const Driver *driver = errand->device->driver;
    int mode = CAPTURE_RELAXED;
    if (!errand->device->sim)
        RETURN_IF_FAILED(driver_check(driver, driver->capture_exchange_mode(&mode), "relax the capture mode"));
    RETURN_IF_FAILED(driver_check(driver, driver->context_push(errand->device->context), "enter the context"));
    tg_status status = errand->work(errand);
    DriverContext popped;
    driver->context_pop(&popped);
    return status;
}

static tg_status load(Errand *errand)
{
    Module *module = errand->module;
    const Driver *driver = module->driver;
    DriverLibrary library;
    DriverKernel kernel;
    DriverResult result = driver->library_load(&library, errand->image->code, NULL, NULL, 0, NULL, NULL, 0);
    RETURN_IF_FAILED(driver_check(driver, result, "load the kernel"));
    tg_status status = driver_check(driver, driver->library_kernel(&kernel, library, errand->image->entry), "find the kernel in its code");
    if (status != TG_OK) {
        driver->library_unload(library);
        return status;
    }
    module->library = library;
    module->kernel = kernel;
    return TG_OK;
}

static tg_status count_resident_blocks(Errand *errand, DriverFunction function)
{
    const Module *module = errand->module;
    const Driver *driver = module->driver;
    DeviceFacts facts;
    RETURN_IF_FAILED(device_facts(errand->device, &facts));
    LaunchAttribute attribute;
    LaunchConfig config = describe_launch(module, &attribute);
    int count = 0;
    DriverResult result = module->cluster_size > 1
                              ? driver->active_clusters(&count, function, &config)
                              : driver->blocks_per_sm(&count, function, module->threads, config.shared_bytes);
    RETURN_IF_FAILED(driver_check(driver, result, "ask how many blocks fit"));
    if (count < 1)
        return error_set(TG_ERROR_INPUT,
                         "the %s cannot hold one block of %d threads and %d bytes of shared memory, in a cluster of "
                         "%d: use a smaller tile, cluster or number of stages",
                         facts.name, module->threads, module->shared_bytes, module->cluster_size);
    errand->resident_blocks = count * (module->cluster_size > 1 ? module->cluster_size : facts.sm_count);
    return TG_OK;
}

static tg_status prepare(Errand *errand)
{
    const Module *module = errand->module;
    const Driver *driver = module->driver;
    int ordinal = errand->device->ordinal;
    DriverFunction function; /* asking for it ends lazy loading, which would otherwise fall to the first launch */
    RETURN_IF_FAILED(driver_check(driver, driver->kernel_function(&function, module->kernel), "load the kernel into the context"));
    DriverResult result = driver->kernel_set_attribute(FUNCTION_DYNAMIC_SHARED_BYTES, module->shared_bytes, module->kernel, ordinal);
    RETURN_IF_FAILED(driver_check(driver, result, "reserve the kernel's shared memory"));
    if (module->cluster_size > PORTABLE_CLUSTER_SIZE) {
        result = driver->kernel_set_attribute(FUNCTION_LARGE_CLUSTERS, 1, module->kernel, ordinal);
        RETURN_IF_FAILED(driver_check(driver, result, "allow a cluster of more than 8 blocks"));
    }
    return count_resident_blocks(errand, function);
}

/* ---- Modules ---- */

static Module *find_or_add(const Device *device, const ModuleImage *image)
{
    Hash key = hash_add(hash_bytes(image->code, image->size), image->entry);
    tables_lock();
    Module *module = device->sim ? NULL : modules;
    while (module && !(hash_equal(module->key, key) && module->threads == image->threads &&
                       module->shared_bytes == image->shared_bytes && module->cluster_size == max_int(image->cluster_size, 1)))
        module = module->next;
    if (!module && (module = malloc(sizeof *module))) {
        *module = (Module){.driver = device->driver,
                           .key = key,
                           .threads = image->threads,
                           .shared_bytes = image->shared_bytes,
                           .cluster_size = max_int(image->cluster_size, 1),
                           .simulated = device->sim != NULL};
        if (!module->simulated) {
            module->next = modules;
            modules = module;
        }
    }
    tables_unlock();
    return module;
}

tg_status module_load(const Device *device, const ModuleImage *image, Module **loaded)
{
    Module *module = find_or_add(device, image);
    if (!module)
        return error_set(TG_ERROR_MEMORY, "out of memory while loading %s", image->entry);
    Errand errand = {.module = module, .device = device, .image = image, .work = load};
    gate_enter(&module->loading);
    tg_status status = module->kernel ? TG_OK : run_on_large_stack(run_in_context, &errand);
    gate_leave(&module->loading);
    if (status == TG_OK)
        *loaded = module;
    else
        module_release(module);
    return status;
}

void module_release(Module *module)
{
    if (!module || !module->simulated)
        return;
    if (module->library)
        module->driver->library_unload(module->library);
    for (Readiness *record = module->ready, *next; record; record = next) {
        next = record->next;
        free(record);
    }
    free(module);
}

static const Readiness *find_readiness(Module *module, const Device *device)
{
    const Readiness *record = atomic_load(&module->ready);
    while (record && record->context_id != device->context_id)
        record = record->next;
    return record;
}

static tg_status add_readiness(Module *module, const Device *device)
{
    Errand errand = {.module = module, .device = device, .work = prepare};
    RETURN_IF_FAILED(run_on_large_stack(run_in_context, &errand));
    Readiness *record = malloc(sizeof *record);
    if (!record)
        return error_set(TG_ERROR_MEMORY, "out of memory while loading a kernel");
    *record = (Readiness){device->context_id, errand.resident_blocks, atomic_load(&module->ready)};
    atomic_store(&module->ready, record);
    return TG_OK;
}

tg_status module_prepare(Module *module, const Device *device, int *resident_blocks)
{
    const Readiness *record = find_readiness(module, device);
    if (!record) {
        gate_enter(&module->loading);
        tg_status status = find_readiness(module, device) ? TG_OK : add_readiness(module, device);
        gate_leave(&module->loading);
        RETURN_IF_FAILED(status);
        record = find_readiness(module, device);
    }
    *resident_blocks = record->resident_blocks;
    return TG_OK;
}

tg_status module_launch(const Module *module, const unsigned grid[3], void **parameters, bool dependent, tg_stream stream)
{
    LaunchAttribute attributes[2];
    LaunchConfig config = describe_launch(module, attributes);
    memcpy(config.grid, grid, sizeof config.grid);
    config.stream = stream;
    if (dependent)
        attributes[config.attribute_count++] = (LaunchAttribute){LAUNCH_DEPENDENT, {.enabled = 1}};
    /* The driver takes a kernel for a function, and finds its code in the stream's context. */
    DriverResult result = module->driver->launch(&config, (DriverFunction)module->kernel, parameters, NULL);
    return driver_check(module->driver, result, module->simulated ? "simulate the kernel" : "launch the kernel");
}
