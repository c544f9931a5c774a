#include "runtime/device_code.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/hash.h"
#include "runtime/threads.h"

typedef struct Readiness {
    unsigned long long context_id;
    int resident;
    struct Readiness *next;
} Readiness;

struct DeviceCode {
    const Driver *driver;
    Hash key;
    int threads, shared_bytes, cluster_size;
    bool simulated;   /* then one kernel owns it, and it is in no table */
    bool can_overlap; /* the kernel before it */
    Gate loading;
    DriverLibrary library;
    DriverKernel kernel;
    Readiness *_Atomic ready; /* the latest context first */
    DeviceCode *next;
};

static DeviceCode *loaded_codes;

static LaunchConfig describe_launch(const DeviceCode *code, LaunchAttribute *attributes)
{
    LaunchConfig config = {.grid = {(unsigned)code->cluster_size, 1, 1},
                           .block = {(unsigned)code->threads, 1, 1},
                           .shared_bytes = (unsigned)code->shared_bytes,
                           .attributes = attributes};
    if (code->cluster_size > 1)
        attributes[config.attribute_count++] =
            (LaunchAttribute){LAUNCH_CLUSTER, {.cluster = {(unsigned)code->cluster_size, 1, 1}}};
    return config;
}

/* ---- The driver's slow calls ----
 * They may compile PTX, so they get a thread with a large stack. That thread is in relaxed capture mode,
 * which lets them pass while the caller is capturing a graph. */

typedef struct Errand {
    DeviceCode *code;
    const Device *device;
    const CodeImage *image;
    int resident;
    tg_status (*work)(struct Errand *errand);
} Errand;

static tg_status run_in_context(void *context)
{
    Errand *errand = context;
    const Driver *driver = errand->device->driver;
    int mode = CAPTURE_RELAXED;
    if (!errand->device->sim)
        RETURN_IF_FAILED(
            driver_check(driver, driver->capture_exchange_mode(&mode), "relax the capture mode"));
    RETURN_IF_FAILED(
        driver_check(driver, driver->context_push(errand->device->context), "enter the context"));
    tg_status status = errand->work(errand);
    DriverContext popped;
    driver->context_pop(&popped);
    return status;
}

static tg_status load(Errand *errand)
{
    DeviceCode *code = errand->code;
    const Driver *driver = code->driver;
    DriverLibrary library;
    DriverKernel kernel;
    int version = OVERLAP_VERSION;
    if (!code->simulated)
        RETURN_IF_FAILED(driver_check(driver, driver->version(&version), "ask for the driver's version"));
    code->can_overlap = version >= OVERLAP_VERSION;
    DriverResult result = driver->library_load(&library, errand->image->bytes, NULL, NULL, 0, NULL, NULL, 0);
    RETURN_IF_FAILED(driver_check(driver, result, "load the kernel"));
    tg_status status = driver_check(driver, driver->library_kernel(&kernel, library, errand->image->entry),
                                    "find the kernel in its code");
    if (status != TG_OK) {
        driver->library_unload(library);
        return status;
    }
    code->library = library;
    code->kernel = kernel;
    return TG_OK;
}

static tg_status count_resident(Errand *errand, DriverFunction function)
{
    const DeviceCode *code = errand->code;
    const Driver *driver = code->driver;
    DeviceFacts facts;
    RETURN_IF_FAILED(device_facts(errand->device, &facts));
    LaunchAttribute attribute;
    LaunchConfig config = describe_launch(code, &attribute);
    int count = 0;
    DriverResult result = code->cluster_size > 1
                              ? driver->active_clusters(&count, function, &config)
                              : driver->blocks_per_sm(&count, function, code->threads, config.shared_bytes);
    RETURN_IF_FAILED(driver_check(driver, result, "ask how many blocks fit"));
    if (count < 1)
        return error_set(
            TG_ERROR_INPUT,
            "the %s cannot hold one block of %d threads and %d bytes of shared memory, in a cluster of "
            "%d: use a smaller tile, cluster or number of stages",
            facts.name, code->threads, code->shared_bytes, code->cluster_size);
    errand->resident = code->cluster_size > 1 ? count : count * facts.sm_count;
    return TG_OK;
}

static tg_status prepare(Errand *errand)
{
    const DeviceCode *code = errand->code;
    const Driver *driver = code->driver;
    int ordinal = errand->device->ordinal;
    DriverResult result = driver->kernel_set_attribute(FUNCTION_DYNAMIC_SHARED_BYTES, code->shared_bytes,
                                                       code->kernel, ordinal);
    RETURN_IF_FAILED(driver_check(driver, result, "reserve the kernel's shared memory"));
    /* Asking for the function ends lazy loading, which would otherwise fall to the first launch. */
    DriverFunction function;
    RETURN_IF_FAILED(driver_check(driver, driver->kernel_function(&function, code->kernel),
                                  "load the kernel into the context"));
    return count_resident(errand, function);
}

/* ---- Loading and launching ---- */

static DeviceCode *find_or_add(const Device *device, const CodeImage *image)
{
    Hash key = hash_add(hash_bytes(image->bytes, image->size), image->entry);
    tables_lock();
    DeviceCode *code = device->sim ? NULL : loaded_codes;
    while (code && !(hash_equal(code->key, key) && code->threads == image->threads &&
                     code->shared_bytes == image->shared_bytes &&
                     code->cluster_size == max_int(image->cluster_size, 1)))
        code = code->next;
    if (!code && (code = malloc(sizeof *code))) {
        *code = (DeviceCode){.driver = device->driver,
                             .key = key,
                             .threads = image->threads,
                             .shared_bytes = image->shared_bytes,
                             .cluster_size = max_int(image->cluster_size, 1),
                             .simulated = device->sim != NULL};
        if (!code->simulated) {
            code->next = loaded_codes;
            loaded_codes = code;
        }
    }
    tables_unlock();
    return code;
}

tg_status device_code_load(const Device *device, const CodeImage *image, DeviceCode **loaded)
{
    DeviceCode *code = find_or_add(device, image);
    if (!code)
        return error_set(TG_ERROR_MEMORY, "out of memory while loading %s", image->entry);
    Errand errand = {.code = code, .device = device, .image = image, .work = load};
    gate_enter(&code->loading);
    tg_status status = code->kernel ? TG_OK : run_on_large_stack(run_in_context, &errand);
    gate_leave(&code->loading);
    if (status == TG_OK)
        *loaded = code;
    else
        device_code_release(code);
    return status;
}

void device_code_release(DeviceCode *code)
{
    if (!code || !code->simulated)
        return;
    if (code->library)
        code->driver->library_unload(code->library);
    for (Readiness *record = code->ready, *next; record; record = next) {
        next = record->next;
        free(record);
    }
    free(code);
}

static const Readiness *find_readiness(DeviceCode *code, const Device *device)
{
    const Readiness *record = atomic_load(&code->ready);
    while (record && record->context_id != device->context_id)
        record = record->next;
    return record;
}

static tg_status add_readiness(DeviceCode *code, const Device *device)
{
    Errand errand = {.code = code, .device = device, .work = prepare};
    RETURN_IF_FAILED(run_on_large_stack(run_in_context, &errand));
    Readiness *record = malloc(sizeof *record);
    if (!record)
        return error_set(TG_ERROR_MEMORY, "out of memory while loading a kernel");
    *record = (Readiness){device->context_id, errand.resident, atomic_load(&code->ready)};
    atomic_store(&code->ready, record);
    return TG_OK;
}

tg_status device_code_prepare(DeviceCode *code, const Device *device, int *resident)
{
    const Readiness *record = find_readiness(code, device);
    if (!record) {
        gate_enter(&code->loading);
        tg_status status = find_readiness(code, device) ? TG_OK : add_readiness(code, device);
        gate_leave(&code->loading);
        RETURN_IF_FAILED(status);
        record = find_readiness(code, device);
    }
    *resident = record->resident;
    return TG_OK;
}

tg_status device_code_launch(const DeviceCode *code, unsigned blocks, void **parameters, bool dependent,
                             tg_stream stream)
{
    LaunchAttribute attributes[2];
    LaunchConfig config = describe_launch(code, attributes);
    config.grid[0] = blocks;
    config.stream = stream;
    if (dependent && code->can_overlap)
        attributes[config.attribute_count++] = (LaunchAttribute){LAUNCH_DEPENDENT, {.enabled = 1}};
    /* The driver takes a kernel for a function, and finds its code in the stream's context. */
    DriverResult result = code->driver->launch(&config, (DriverFunction)code->kernel, parameters, NULL);
    return driver_check(code->driver, result, code->simulated ? "simulate the kernel" : "launch the kernel");
}
