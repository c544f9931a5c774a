/* The entry, devices, contexts and memory. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "state.h"

enum { MAX_DEPTH = 16, MAX_CONTEXTS = 64, INJECTED = 999 };

StandinCuda standin_cuda = {.version = 13000};

static tg_sim *simulators[GPU_COUNT];
static pthread_mutex_t simulator_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int started_process;
static struct DriverContext contexts[MAX_CONTEXTS]; /* the primary ones first */
static atomic_int context_count = GPU_COUNT;
static _Atomic unsigned long long last_id;
static _Thread_local DriverContext stack[MAX_DEPTH];
static _Thread_local int depth;
static _Thread_local char last_words[4096];

DriverResult refuse(DriverResult result, const char *words)
{
    snprintf(last_words, sizeof last_words, "%s", words);
    return result;
}

DriverResult standin_error_string(DriverResult result, const char **words)
{
    (void)result;
    *words = last_words;
    return DRIVER_OK;
}

DriverResult begin_call(void)
{
    int left = atomic_load(&standin_cuda.calls_until_failure);
    while (left > 0 && !atomic_compare_exchange_weak(&standin_cuda.calls_until_failure, &left, left - 1))
        continue;
    return left == 1 ? refuse(INJECTED, "the stand-in was told to fail") : DRIVER_OK;
}

const Driver *enter_simulator(int ordinal)
{
    pthread_mutex_lock(&simulator_lock);
    sim_driver()->context_push(sim_context(simulators[ordinal]));
    return sim_driver();
}

DriverResult leave_simulator(DriverResult result)
{
    const char *words;
    if (result != DRIVER_OK && sim_driver()->error_string(result, &words) == DRIVER_OK)
        refuse(result, words);
    DriverContext popped;
    sim_driver()->context_pop(&popped);
    pthread_mutex_unlock(&simulator_lock);
    return result;
}

/* ---- Starting ---- */

TG_API DriverResult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                                        int *found)
{
    (void)flags, (void)found;
    *function = NULL;
#define X(field, their_name, their_version, parameters)                                                      \
    if (strcmp(name, #their_name) == 0 && version >= their_version)                                          \
        *function = (void *)standin_##field;
    DRIVER_LAUNCH_FUNCTIONS(X)
    DRIVER_GPU_FUNCTIONS(X)
#undef X
    return version > standin_cuda.version ? DRIVER_INVALID_VALUE : DRIVER_OK;
}

/* For programs that link the driver. cuda.h calls some functions NAME_v2. */
#define X(field, name, version, parameters)                                                                  \
    __attribute__((used)) static __typeof__(standin_##field) *resolve_##field(void)                          \
    {                                                                                                        \
        return standin_##field;                                                                              \
    }                                                                                                        \
    TG_API DriverResult name parameters __attribute__((ifunc("resolve_" #field)));                           \
    TG_API DriverResult name##_v2 parameters __attribute__((ifunc("resolve_" #field)));
DRIVER_LAUNCH_FUNCTIONS(X)
DRIVER_GPU_FUNCTIONS(X)
#undef X

static void create_gpus(void)
{
    const char *card = getenv("STANDIN_CUDA_CARD"), *cards[GPU_COUNT] = {card ? card : "sm_90", "sm_86"};
    for (int i = 0; i < GPU_COUNT; i++) {
        if (tg_sim_create(&simulators[i],
                          &(tg_sim_settings){.size = sizeof(tg_sim_settings), .card = cards[i]}) != TG_OK)
            abort();
        contexts[i].ordinal = i;
        contexts[i].id = ++last_id;
    }
    if (getenv("STANDIN_CUDA_IDLE_GRAPHS"))
        standin_cuda.idle_graphs = true;
    started_process = getpid();
}

DriverResult standin_init(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    BEGIN_CALL();
    standin_cuda.inits++;
    CHECK(flags ? DRIVER_INVALID_VALUE : standin_cuda.init_result);
    pthread_once(&once, create_gpus);
    return started_process == getpid() ? DRIVER_OK : DRIVER_NOT_INITIALIZED;
}

DriverResult standin_version(int *version)
{
    BEGIN_CALL();
    *version = standin_cuda.version;
    return DRIVER_OK;
}

/* ---- Devices ---- */

static DriverResult begin_device_call(int ordinal)
{
    BEGIN_CALL();
    return ordinal >= 0 && ordinal < GPU_COUNT ? DRIVER_OK : refuse(101, "invalid device ordinal");
}

DriverResult standin_device_count(int *count)
{
    BEGIN_CALL();
    *count = GPU_COUNT;
    return DRIVER_OK;
}

DriverResult standin_device_get(int *device, int ordinal)
{
    *device = ordinal;
    return begin_device_call(ordinal);
}

DriverResult standin_device_name(char *name, int size, int ordinal)
{
    snprintf(name, (size_t)size, "Stand-in GPU %c", 'A' + ordinal);
    return begin_device_call(ordinal);
}

DriverResult standin_device_attribute(int *value, int attribute, int ordinal)
{
    static const int made_up[][2] = {{DEVICE_CLOCK_KHZ, 1000000},
                                     {DEVICE_MEMORY_CLOCK_KHZ, 1000000},
                                     {DEVICE_MEMORY_BUS_BITS, 256},
                                     {DEVICE_L2_BYTES, 64 << 10}};
    CHECK(begin_device_call(ordinal));
    for (int i = 0; i < COUNT_OF(made_up); i++) {
        *value = made_up[i][1];
        if (attribute == made_up[i][0])
            return DRIVER_OK;
    }
    return leave_simulator(enter_simulator(ordinal)->device_attribute(value, attribute, 0));
}

DriverResult standin_device_memory(size_t *bytes, int ordinal)
{
    *bytes = (size_t)1 << 30;
    return begin_device_call(ordinal);
}

/* ---- Contexts ---- */

DriverContext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

int standin_cuda_context_depth(void)
{
    return depth;
}

DriverContext standin_cuda_create_context(int ordinal)
{
    int index = context_count++;
    if (index >= MAX_CONTEXTS)
        abort();
    contexts[index].ordinal = ordinal;
    contexts[index].id = ++last_id;
    return &contexts[index];
}

/* The handle stays the same. */
void standin_cuda_reset_context(DriverContext context)
{
    context->id = ++last_id;
}

DriverResult standin_primary_retain(DriverContext *context, int ordinal)
{
    CHECK(begin_device_call(ordinal));
    standin_cuda.primary_retains[ordinal]++;
    *context = &contexts[ordinal];
    return DRIVER_OK;
}

DriverResult standin_primary_release(int ordinal)
{
    if (--standin_cuda.primary_retains[ordinal] == 0)
        standin_cuda_reset_context(&contexts[ordinal]);
    return DRIVER_OK;
}

DriverResult standin_context_current(DriverContext *context)
{
    BEGIN_CALL();
    *context = current_context();
    return DRIVER_OK;
}

DriverResult standin_context_push(DriverContext context)
{
    BEGIN_CALL();
    if (!context || depth == MAX_DEPTH)
        return refuse(DRIVER_INVALID_CONTEXT, "invalid device context");
    stack[depth++] = context;
    return DRIVER_OK;
}

DriverResult standin_context_pop(DriverContext *context)
{
    if (!depth)
        abort();
    *context = stack[--depth];
    return DRIVER_OK;
}

DriverResult begin_context_call(int *ordinal)
{
    BEGIN_CALL();
    if (!depth)
        return refuse(DRIVER_INVALID_CONTEXT, "no context is current");
    *ordinal = current_context()->ordinal;
    return DRIVER_OK;
}

DriverResult standin_context_device(int *ordinal)
{
    return begin_context_call(ordinal);
}

DriverResult standin_context_id(DriverContext context, unsigned long long *id)
{
    BEGIN_CALL();
    *id = context->id;
    return DRIVER_OK;
}

/* ---- Memory ---- */

/* New memory holds NaNs. */
DriverResult allocate_buffer(int ordinal, DevicePointer *address, size_t bytes)
{
    CHECK(leave_simulator(enter_simulator(ordinal)->allocate(address, bytes)));
    if (!standin_cuda.idle)
        memset((void *)(uintptr_t)*address, 0xFF, bytes);
    standin_cuda.allocations++;
    standin_cuda.live_objects++;
    return DRIVER_OK;
}

DriverResult free_buffer(int ordinal, DevicePointer address)
{
    CHECK(leave_simulator(enter_simulator(ordinal)->free(address)));
    standin_cuda.live_objects--;
    return DRIVER_OK;
}

DriverResult standin_allocate(DevicePointer *address, size_t bytes)
{
    int ordinal;
    CHECK(begin_context_call(&ordinal));
    CHECK(check_safe_for_captures());
    return bytes ? allocate_buffer(ordinal, address, bytes)
                 : refuse(DRIVER_INVALID_VALUE, "an allocation of 0 bytes");
}

DriverResult standin_free(DevicePointer address)
{
    CHECK(check_safe_for_captures());
    return depth ? free_buffer(current_context()->ordinal, address)
                 : refuse(DRIVER_INVALID_CONTEXT, "no context is current");
}

DriverResult standin_pool_create(DriverPool *pool, const PoolProperties *properties)
{
    CHECK(begin_device_call(properties->device));
    CHECK(check_safe_for_captures());
    *pool = (DriverPool)&contexts[properties->device];
    standin_cuda.pools++;
    return standin_cuda.no_pools ? refuse(DRIVER_NOT_SUPPORTED, "operation not supported") : DRIVER_OK;
}

DriverResult standin_pool_destroy(DriverPool pool)
{
    return pool ? DRIVER_OK : DRIVER_INVALID_VALUE;
}

DriverResult standin_pool_set_attribute(DriverPool pool, int attribute, void *value)
{
    BEGIN_CALL();
    return pool && attribute == POOL_RELEASE_THRESHOLD && value ? DRIVER_OK : DRIVER_INVALID_VALUE;
}
