#include "runtime/device.h"

#include <stdatomic.h>

#include "runtime/sim/sim.h"
#include "runtime/threads.h"

enum { LAST_SPECIAL_STREAM = 2, POOL_KEPT_BYTES = 256 << 20 };

typedef struct Gpu {
    atomic_bool primary_held, known, pool_known;
    DeviceFacts facts;
    DriverPool pool; /* NULL if the device has none */
} Gpu;

static Gpu gpus[MAX_GPUS];

/* ---- Contexts ---- */

/* One retain is kept for good, or each call would end by destroying the context. The others revive it after a
 * reset. */
static tg_status borrow_primary(Device *device, int ordinal)
{
    const Driver *driver = device->driver;
    RETURN_IF_FAILED(
        driver_check(driver, driver->primary_retain(&device->context, ordinal), "open the GPU's context"));
    device->ordinal = ordinal;
    device->retained = atomic_exchange(&gpus[ordinal].primary_held, true);
    return TG_OK;
}

static tg_status make_current(Device *device, tg_stream stream, int fallback_ordinal)
{
    const Driver *driver = device->driver;
    if (device->sim) {
        device->context = sim_context(device->sim);
    } else {
        RETURN_IF_FAILED(
            driver_check(driver, driver->context_current(&device->context), "find the current context"));
        if (device->context)
            return TG_OK;
        if ((uintptr_t)stream > LAST_SPECIAL_STREAM)
            RETURN_IF_FAILED(driver_check(driver, driver->stream_context(stream, &device->context),
                                          "find the stream's context"));
        else
            RETURN_IF_FAILED(borrow_primary(device, fallback_ordinal));
    }
    RETURN_IF_FAILED(driver_check(driver, driver->context_push(device->context), "enter the context"));
    device->pushed = true;
    return TG_OK;
}

static tg_status identify(Device *device)
{
    const Driver *driver = device->driver;
    RETURN_IF_FAILED(driver_check(driver, driver->context_id(device->context, &device->context_id),
                                  "identify the context"));
    RETURN_IF_FAILED(
        driver_check(driver, driver->context_device(&device->ordinal), "find the context's GPU"));
    if ((unsigned)device->ordinal >= MAX_GPUS)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "GPU %d is beyond the limit of %d: narrow CUDA_VISIBLE_DEVICES", device->ordinal,
                         MAX_GPUS);
    return TG_OK;
}

tg_status device_enter(Device *device, tg_sim *sim, tg_stream stream, int fallback_ordinal)
{
    *device = (Device){.sim = sim};
    if (sim)
        device->driver = sim_driver();
    else
        RETURN_IF_FAILED(driver_open(&device->driver));
    tg_status status = make_current(device, stream, fallback_ordinal);
    if (status == TG_OK)
        status = identify(device);
    if (status != TG_OK)
        device_leave(device);
    return status;
}

void device_leave(Device *device)
{
    DriverContext popped;
    if (device->pushed)
        device->driver->context_pop(&popped);
    if (device->retained)
        device->driver->primary_release(device->ordinal);
    device->pushed = device->retained = false;
}

/* ---- Facts ---- */

static tg_status ask_facts(const Device *device, DeviceFacts *facts)
{
    const Driver *driver = device->driver;
    int major = 0, minor = 0, version = 0;
    *facts = (DeviceFacts){0};
    const struct {
        int attribute, *value;
    } questions[] = {{DEVICE_MAJOR, &major},
                     {DEVICE_MINOR, &minor},
                     {DEVICE_SM_COUNT, &facts->sm_count},
                     {DEVICE_SHARED_BYTES, &facts->shared_bytes},
                     {DEVICE_L2_BYTES, &facts->l2_bytes}};
    DriverResult result = driver->device_name(facts->name, sizeof facts->name - 1, device->ordinal);
    for (int i = 0; i < COUNT_OF(questions) && result == DRIVER_OK; i++)
        result = driver->device_attribute(questions[i].value, questions[i].attribute, device->ordinal);
    if (result == DRIVER_OK && !device->sim)
        result = driver->version(&version);
    facts->sm = 10 * major + minor;
    facts->cuda_major = version / 1000;
    return driver_check(driver, result, "ask for the GPU's properties");
}

tg_status device_facts(const Device *device, DeviceFacts *facts)
{
    if (device->sim)
        return ask_facts(device, facts);
    Gpu *gpu = &gpus[device->ordinal];
    if (atomic_load(&gpu->known)) {
        *facts = gpu->facts;
        return TG_OK;
    }
    RETURN_IF_FAILED(ask_facts(device, facts));
    tables_lock();
    if (!atomic_load(&gpu->known))
        gpu->facts = *facts;
    atomic_store(&gpu->known, true);
    tables_unlock();
    return TG_OK;
}

/* ---- Scratch memory ---- */

/* A pool belongs to a device and outlives its contexts, so one for each context would leak. */
static DriverResult create_pool(const Device *device, DriverPool *pool)
{
    const Driver *driver = device->driver;
    PoolProperties properties = {
        .allocation_type = POOL_PINNED, .location_type = POOL_ON_DEVICE, .device = device->ordinal};
    uint64_t kept_bytes = POOL_KEPT_BYTES;
    DriverResult result = driver->pool_create(pool, &properties);
    if (result == DRIVER_NOT_SUPPORTED) {
        *pool = NULL;
        return DRIVER_OK;
    }
    if (result == DRIVER_OK &&
        (result = driver->pool_set_attribute(*pool, POOL_RELEASE_THRESHOLD, &kept_bytes)))
        driver->pool_destroy(*pool);
    return result;
}

static tg_status allocate_from_pool(const Device *device, size_t bytes, tg_stream stream,
                                    DevicePointer *address)
{
    static Gate adding;
    Gpu *gpu = &gpus[device->ordinal];
    if (!atomic_load(&gpu->pool_known)) {
        gate_enter(&adding);
        DriverResult created = atomic_load(&gpu->pool_known) ? DRIVER_OK : create_pool(device, &gpu->pool);
        atomic_store(&gpu->pool_known, created == DRIVER_OK);
        gate_leave(&adding);
        RETURN_IF_FAILED(driver_check(device->driver, created, "create a workspace pool"));
    }
    DriverPool pool = gpu->pool;
    DriverResult result = pool ? device->driver->pool_allocate(address, bytes, pool, stream) : DRIVER_OK;
    return driver_check(device->driver, result, "allocate a workspace");
}

/* Both run in relaxed mode: otherwise a capture on any other stream, even another thread's, forbids them. */
tg_status scratch_acquire(const Device *device, size_t bytes, tg_stream stream, void **scratch)
{
    const Driver *driver = device->driver;
    DevicePointer address = 0;
    tg_status status;
    *scratch = NULL;
    if (device->sim) {
        status = driver_check(driver, driver->allocate(&address, bytes), "allocate a workspace");
    } else {
        int mode = CAPTURE_RELAXED;
        RETURN_IF_FAILED(
            driver_check(driver, driver->capture_exchange_mode(&mode), "relax the capture mode"));
        status = allocate_from_pool(device, bytes, stream, &address);
        driver->capture_exchange_mode(&mode);
    }
    if (status == TG_OK)
        *scratch = pointer_from_device(address);
    return status;
}

tg_status scratch_release(const Device *device, void *scratch, tg_stream stream)
{
    const Driver *driver = device->driver;
    if (!scratch)
        return TG_OK;
    if (device->sim)
        return driver_check(driver, driver->free((uintptr_t)scratch), "free a workspace");
    int mode = CAPTURE_RELAXED;
    bool relaxed = driver->capture_exchange_mode(&mode) == DRIVER_OK;
    DriverResult result = driver->pool_free((uintptr_t)scratch, stream);
    if (relaxed)
        driver->capture_exchange_mode(&mode);
    return driver_check(driver, result, "free a workspace");
}
