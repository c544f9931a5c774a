/* The driver's table. A context is a tg_sim, a library a parsed module, and a kernel or function one of its
 * programs. */
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/sim/machine.h"
#include "runtime/sim/tensor_map.h"

enum {
    DEFAULT_SM = 90,
    DEFAULT_SM_COUNT = 4,
    MAX_SM_COUNT = 256,
    CONTEXT_DEPTH = 16,
    ALLOCATION_ALIGNMENT = 256
};

static const uint64_t default_max_steps = 2000000000;

typedef struct Allocation {
    void *bytes;
    size_t size;
    struct Allocation *next;
} Allocation;

struct tg_sim {
    tg_sim_settings settings;
    const Card *card; /* NULL for each kernel's own target */
    unsigned long long id;
    pthread_mutex_t lock; /* of the rest */
    tg_sim_stats stats;
    Allocation *allocations;
};

static _Thread_local struct {
    tg_sim *contexts[CONTEXT_DEPTH];
    int depth;
    const SimRegion *regions;
    int region_count;
    double expected_work;
} thread;

#define REFUSE(result, ...) (error_set(TG_ERROR_DEVICE, __VA_ARGS__), (result))
#define REQUIRE_CONTEXT(sim)                                                                                 \
    tg_sim *sim = thread.depth ? thread.contexts[thread.depth - 1] : NULL;                                   \
    if (!sim)                                                                                                \
    return REFUSE(DRIVER_INVALID_CONTEXT, "no simulator's context is current")

/* ---- Simulators ---- */

tg_status sim_create(tg_sim **sim, const tg_sim_settings *settings)
{
    static atomic_ullong last_id;
    tg_sim_settings own = *settings;
    const Card *card = NULL;
    *sim = NULL;
    if (own.card)
        RETURN_IF_FAILED(card_from_name(own.card, &card));
    if (own.sm_count < 0 || own.sm_count > MAX_SM_COUNT)
        return error_set(TG_ERROR_INPUT, "sm_count is %d: use 1 to %d, or 0 for the default", own.sm_count,
                         MAX_SM_COUNT);
    own.card = NULL;
    own.sm_count = own.sm_count ? own.sm_count : DEFAULT_SM_COUNT;
    own.max_steps = own.max_steps ? own.max_steps : default_max_steps;
    if (!(*sim = malloc(sizeof **sim)))
        return error_set(TG_ERROR_MEMORY, "out of memory for a simulator");
    **sim = (tg_sim){.settings = own, .card = card, .id = ++last_id, .lock = PTHREAD_MUTEX_INITIALIZER};
    return TG_OK;
}

int sim_fixed_sm(const tg_sim *sim)
{
    return sim->card ? sim->card->sm : 0;
}

tg_sim_stats sim_stats(const tg_sim *sim)
{
    pthread_mutex_t *lock = (pthread_mutex_t *)&sim->lock;
    pthread_mutex_lock(lock);
    tg_sim_stats stats = sim->stats;
    pthread_mutex_unlock(lock);
    return stats;
}

void sim_destroy(tg_sim *sim)
{
    if (!sim)
        return;
    for (Allocation *allocation = sim->allocations, *next; allocation; allocation = next) {
        next = allocation->next;
        free(allocation->bytes);
        free(allocation);
    }
    pthread_mutex_destroy(&sim->lock);
    free(sim);
}

DriverContext sim_context(tg_sim *sim)
{
    return (DriverContext)sim;
}

void sim_declare_regions(const SimRegion *regions, int count)
{
    thread.regions = regions;
    thread.region_count = count;
}

void sim_expect_work(double multiply_adds)
{
    thread.expected_work = multiply_adds;
}

static const Card *card_of(const tg_sim *sim, const Program *program)
{
    return sim->card ? sim->card : card_for_sm(program ? program->module->sm : DEFAULT_SM);
}

static DriverResult result_of(tg_status status, DriverResult failure)
{
    return status == TG_OK ? DRIVER_OK : status == TG_ERROR_MEMORY ? DRIVER_OUT_OF_MEMORY : failure;
}

/* ---- Devices and contexts ---- */

static DriverResult error_string(DriverResult result, const char **words)
{
    *words = result == DRIVER_OK ? "no error" : error_message();
    return DRIVER_OK;
}

static DriverResult device_name(char *name, int size, int device)
{
    REQUIRE_CONTEXT(sim);
    if (device != 0 || size < 1)
        return REFUSE(DRIVER_INVALID_VALUE, "the simulator is device 0, and its name needs room");
    snprintf(name, (size_t)size, "simulated sm_%d", card_of(sim, NULL)->sm);
    return DRIVER_OK;
}

static DriverResult device_attribute(int *value, int attribute, int device)
{
    REQUIRE_CONTEXT(sim);
    const Card *card = card_of(sim, NULL);
    const int answers[][2] = {{DEVICE_SM_COUNT, sim->settings.sm_count},
                              {DEVICE_L2_BYTES, card->l2_bytes},
                              {DEVICE_MAJOR, card->sm / 10},
                              {DEVICE_MINOR, card->sm % 10},
                              {DEVICE_SHARED_BYTES, card->shared_bytes}};
    for (int i = 0; i < COUNT_OF(answers) && device == 0; i++) {
        if (answers[i][0] == attribute) {
            *value = answers[i][1];
            return DRIVER_OK;
        }
    }
    return REFUSE(DRIVER_INVALID_VALUE, "the simulator has no attribute %d of device %d", attribute, device);
}

static DriverResult context_current(DriverContext *context)
{
    *context = thread.depth ? sim_context(thread.contexts[thread.depth - 1]) : NULL;
    return DRIVER_OK;
}

static DriverResult context_push(DriverContext context)
{
    if (!context || thread.depth == CONTEXT_DEPTH)
        return REFUSE(DRIVER_INVALID_VALUE, "the context is NULL, or %d are pushed already", CONTEXT_DEPTH);
    thread.contexts[thread.depth++] = (tg_sim *)context;
    return DRIVER_OK;
}

static DriverResult context_pop(DriverContext *context)
{
    REQUIRE_CONTEXT(sim);
    if (context)
        *context = sim_context(sim);
    thread.contexts[--thread.depth] = NULL;
    return DRIVER_OK;
}

static DriverResult context_device(int *device)
{
    REQUIRE_CONTEXT(sim);
    *device = 0;
    return DRIVER_OK;
}

static DriverResult context_id(DriverContext context, unsigned long long *id)
{
    if (!context)
        context_current(&context);
    if (!context)
        return REFUSE(DRIVER_INVALID_CONTEXT, "no simulator's context is current");
    *id = ((const tg_sim *)context)->id;
    return DRIVER_OK;
}

/* ---- Code ---- */

static DriverResult library_load(DriverLibrary *library, const void *code, int *jit_options,
                                 void **jit_values, unsigned jit_count, int *options, void **values,
                                 unsigned count)
{
    (void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values, (void)count;
    PtxModule *module;
    tg_status status = ptx_parse(code, &module);
    *library = (DriverLibrary)module;
    return result_of(status, DRIVER_INVALID_PTX);
}

static DriverResult library_unload(DriverLibrary library)
{
    ptx_free((PtxModule *)library);
    return DRIVER_OK;
}

static DriverResult library_kernel(DriverKernel *kernel, DriverLibrary library, const char *name)
{
    Program *program = ((PtxModule *)library)->programs;
    while (program && strcmp(program->name, name) != 0)
        program = program->next;
    *kernel = (DriverKernel)program;
    return program ? DRIVER_OK : REFUSE(DRIVER_NOT_FOUND, "the module has no kernel '%.100s'", name);
}

static DriverResult check_target(const Card *card, const PtxModule *module)
{
    if (module->exact_sm ? card->sm == module->sm : card->sm >= module->sm)
        return DRIVER_OK;
    return REFUSE(DRIVER_INVALID_PTX, "a kernel for sm_%d%s does not run on the simulated sm_%d", module->sm,
                  module->exact_sm ? "a" : "", card->sm);
}

static DriverResult kernel_function(DriverFunction *function, DriverKernel kernel)
{
    REQUIRE_CONTEXT(sim);
    const Program *program = (const Program *)kernel;
    *function = (DriverFunction)kernel;
    return check_target(card_of(sim, program), program->module);
}

static DriverResult kernel_set_attribute(int attribute, int value, DriverKernel kernel, int device)
{
    Program *program = (Program *)kernel;
    if (attribute == FUNCTION_DYNAMIC_SHARED_BYTES && value >= 0 && device == 0)
        program->allowed_dynamic_shared = value;
    else if (attribute == FUNCTION_LARGE_CLUSTERS && device == 0)
        program->allows_large_clusters = value;
    else
        return REFUSE(DRIVER_INVALID_VALUE,
                      "the simulator cannot set attribute %d of a kernel to %d on device %d", attribute,
                      value, device);
    return DRIVER_OK;
}

static int shared_bytes_of(const Program *program, size_t dynamic_bytes)
{
    return program->dynamic_shared_start - SHARED_START +
           (dynamic_bytes < 1 << 24 ? (int)dynamic_bytes : 1 << 24);
}

static DriverResult blocks_per_sm(int *count, DriverFunction function, int threads, size_t dynamic_bytes)
{
    REQUIRE_CONTEXT(sim);
    const Program *program = (const Program *)function;
    *count = launch_blocks_per_sm(card_of(sim, program), threads, shared_bytes_of(program, dynamic_bytes));
    return DRIVER_OK;
}

/* ---- Launches ---- */

static bool within(const uint32_t sizes[3], uint32_t x, uint32_t y, uint32_t z)
{
    return sizes[0] - 1 < x && sizes[1] - 1 < y && sizes[2] - 1 < z;
}

static bool differs_from_required(const uint32_t sizes[3], const int required[3])
{
    return required[0] && memcmp(sizes, required, 3 * sizeof *sizes) != 0;
}

static int volume(const uint32_t sizes[3])
{
    return (int)(sizes[0] * sizes[1] * sizes[2]);
}

#define SIZES(sizes) (sizes)[0], (sizes)[1], (sizes)[2]

static DriverResult check_cluster(const Launch *launch)
{
    const uint32_t *cluster = launch->cluster;
    const Program *program = launch->program;
    uint32_t most = launch->card->sm < 90 ? 1 : program->allows_large_clusters ? MAX_CLUSTER : 8;
    if (!within(cluster, most, most, most) || volume(cluster) > (int)most)
        return REFUSE(DRIVER_INVALID_VALUE, "a cluster of %u x %u x %u blocks is over the limit of %u",
                      SIZES(cluster), most);
    if (differs_from_required(cluster, program->required_cluster))
        return REFUSE(DRIVER_INVALID_VALUE, "the kernel requires clusters of %d x %d x %d",
                      SIZES(program->required_cluster));
    for (int axis = 0; axis < 3; axis++)
        if (launch->grid[axis] % cluster[axis])
            return REFUSE(DRIVER_INVALID_VALUE,
                          "a grid of %u x %u x %u does not divide into clusters of %u x %u x %u",
                          SIZES(launch->grid), SIZES(cluster));
    return DRIVER_OK;
}

static DriverResult configure(Launch *launch, const tg_sim *sim, const Program *program,
                              const LaunchConfig *config)
{
    *launch = (Launch){.program = program,
                       .card = card_of(sim, program),
                       .settings = sim->settings,
                       .grid = {SIZES(config->grid)},
                       .block = {SIZES(config->block)},
                       .dynamic_shared = (int)config->shared_bytes};
    for (int axis = 0; axis < 3; axis++)
        launch->cluster[axis] = (uint32_t)max_int(program->required_cluster[axis], 1);
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const LaunchAttribute *attribute = &config->attributes[i];
        if (attribute->id == LAUNCH_CLUSTER)
            memcpy(launch->cluster, attribute->value.cluster, sizeof launch->cluster);
        else if (attribute->id == LAUNCH_DEPENDENT)
            launch->dependent = attribute->value.enabled;
        else
            return REFUSE(DRIVER_NOT_SUPPORTED, "the simulator has no launch attribute %d", attribute->id);
    }
    int most_threads = program->max_threads ? min_int(program->max_threads, 1024) : 1024;
    int shared_bytes = shared_bytes_of(program, config->shared_bytes);
    if (!within(launch->grid, INT32_MAX, 65535, 65535))
        return REFUSE(DRIVER_INVALID_VALUE,
                      "a grid of %u x %u x %u is empty or beyond 2147483647 x 65535 x 65535",
                      SIZES(launch->grid));
    if (!within(launch->block, 1024, 1024, 64) || volume(launch->block) > most_threads)
        return REFUSE(DRIVER_INVALID_VALUE,
                      "a block of %u x %u x %u is empty or over the kernel's limit of %d threads",
                      SIZES(launch->block), most_threads);
    if (differs_from_required(launch->block, program->required_block))
        return REFUSE(DRIVER_INVALID_VALUE, "the kernel requires blocks of %d x %d x %d",
                      SIZES(program->required_block));
    if (shared_bytes > launch->card->shared_bytes)
        return REFUSE(DRIVER_INVALID_VALUE, "the kernel needs %d bytes of shared memory, and sm_%d has %d",
                      shared_bytes, launch->card->sm, launch->card->shared_bytes);
    if (launch->dynamic_shared > program->allowed_dynamic_shared)
        return REFUSE(
            DRIVER_INVALID_VALUE,
            "%d bytes of dynamic shared memory are more than the %d that the kernel's attribute allows",
            launch->dynamic_shared, program->allowed_dynamic_shared);
    DriverResult result = check_target(launch->card, program->module);
    return result ? result : check_cluster(launch);
}

static DriverResult active_clusters(int *count, DriverFunction function, const LaunchConfig *config)
{
    REQUIRE_CONTEXT(sim);
    Launch launch;
    DriverResult result = configure(&launch, sim, (const Program *)function, config);
    if (result == DRIVER_OK)
        *count = launch_resident_clusters(launch.card, sim->settings.sm_count, volume(launch.block),
                                          shared_bytes_of(launch.program, config->shared_bytes),
                                          volume(launch.cluster));
    return result;
}

typedef struct Run {
    tg_sim *sim;
    Launch launch;
} Run;

static void list_allocations(Arena *arena, void *context)
{
    Run *run = context;
    SimRegion *regions = NULL;
    int count = 0, capacity = 0;
    for (const Allocation *allocation = run->sim->allocations; allocation; allocation = allocation->next) {
        regions = arena_grow(arena, regions, count, &capacity, sizeof *regions);
        regions[count++] =
            (SimRegion){"an allocation", allocation->bytes, allocation->size, 1, 0, 1, 0, true};
    }
    run->launch.regions = regions;
    run->launch.region_count = count;
}

static void run_launch(Arena *arena, void *context)
{
    Run *run = context;
    run->launch.arena = arena;
    if (!run->launch.region_count) {
        pthread_mutex_lock(&run->sim->lock);
        tg_status status = arena_run(arena, list_allocations, run);
        pthread_mutex_unlock(&run->sim->lock);
        arena_check(arena, status);
    }
    launch_run(&run->launch);
}

static void add_stats(tg_sim *sim, const tg_sim_stats *stats)
{
    pthread_mutex_lock(&sim->lock);
    sim->stats.launches++;
    sim->stats.instructions += stats->instructions;
    sim->stats.global_read_bytes += stats->global_read_bytes;
    sim->stats.global_written_bytes += stats->global_written_bytes;
    sim->stats.shared_accesses += stats->shared_accesses;
    sim->stats.bank_conflicts += stats->bank_conflicts;
    pthread_mutex_unlock(&sim->lock);
}

static DriverResult launch_declared(const LaunchConfig *config, const Program *program, void **arguments)
{
    REQUIRE_CONTEXT(sim);
    Run run = {.sim = sim};
    DriverResult result = configure(&run.launch, sim, program, config);
    if (result != DRIVER_OK)
        return result;
    if (!arguments && program->parameter_count)
        return REFUSE(DRIVER_INVALID_VALUE, "the kernel has %d parameters, and the launch none",
                      program->parameter_count);
    run.launch.arguments = arguments;
    run.launch.regions = thread.regions;
    run.launch.region_count = thread.region_count;
    run.launch.expected_work = thread.expected_work;

    /* The host may round otherwise, flush subnormals or trap. */
    fenv_t host;
    fegetenv(&host);
    fesetenv(FE_DFL_ENV);
    Arena arena = {0};
    tg_status status = arena_run(&arena, run_launch, &run);
    arena_free(&arena);
    fesetenv(&host);
    add_stats(sim, &run.launch.stats);
    return result_of(status, DRIVER_LAUNCH_FAILED);
}

static DriverResult launch(const LaunchConfig *config, DriverFunction function, void **arguments,
                           void **extra)
{
    DriverResult result = extra ? REFUSE(DRIVER_NOT_SUPPORTED, "the simulator takes no packed arguments")
                                : launch_declared(config, (const Program *)function, arguments);
    sim_declare_regions(NULL, 0);
    sim_expect_work(0);
    return result;
}

/* ---- Memory ---- */

static DriverResult encode_tensor_map(TensorMap *map, int type, uint32_t rank, void *address,
                                      const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                                      const uint32_t *element_strides, int interleave, int swizzle,
                                      int l2_promotion, int fill)
{
    return result_of(map_encode(map, type, rank, address, sizes, strides, box, element_strides, interleave,
                                swizzle, l2_promotion, fill),
                     DRIVER_INVALID_VALUE);
}

static DriverResult move_tensor_map(TensorMap *map, void *address)
{
    return result_of(map_move(map, address), DRIVER_INVALID_VALUE);
}

static void *host_pointer(DevicePointer address)
{
    return (void *)(uintptr_t)address;
}

static DriverResult allocate(DevicePointer *address, size_t size)
{
    REQUIRE_CONTEXT(sim);
    if (!size)
        return REFUSE(DRIVER_INVALID_VALUE, "cannot allocate 0 bytes");
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation || posix_memalign(&allocation->bytes, ALLOCATION_ALIGNMENT, size)) {
        free(allocation);
        return REFUSE(DRIVER_OUT_OF_MEMORY, "out of memory: could not allocate %zu bytes", size);
    }
    /* New memory is NaNs, so that no kernel can count on zeros. */
    memset(allocation->bytes, 0xff, size);
    allocation->size = size;
    *address = (uintptr_t)allocation->bytes;
    pthread_mutex_lock(&sim->lock);
    allocation->next = sim->allocations;
    sim->allocations = allocation;
    pthread_mutex_unlock(&sim->lock);
    return DRIVER_OK;
}

static DriverResult release(DevicePointer address)
{
    REQUIRE_CONTEXT(sim);
    pthread_mutex_lock(&sim->lock);
    Allocation **link = &sim->allocations;
    while (*link && (*link)->bytes != host_pointer(address))
        link = &(*link)->next;
    Allocation *allocation = *link;
    if (allocation)
        *link = allocation->next;
    pthread_mutex_unlock(&sim->lock);
    if (!allocation)
        return REFUSE(DRIVER_INVALID_VALUE, "%#llx is no allocation of this simulator",
                      (unsigned long long)address);
    free(allocation->bytes);
    free(allocation);
    return DRIVER_OK;
}

static DriverResult upload(DevicePointer to, const void *from, size_t size)
{
    if (size)
        memmove(host_pointer(to), from, size);
    return DRIVER_OK;
}

static DriverResult download(void *to, DevicePointer from, size_t size)
{
    return upload((uintptr_t)to, host_pointer(from), size);
}

static DriverResult fill(DevicePointer to, unsigned char value, size_t size, tg_stream stream)
{
    (void)stream;
    if (size)
        memset(host_pointer(to), value, size);
    return DRIVER_OK;
}

static DriverResult synchronize(tg_stream stream)
{
    (void)stream;
    return DRIVER_OK;
}

const Driver *sim_driver(void)
{
    static const Driver driver = {
        .error_string = error_string,
        .device_name = device_name,
        .device_attribute = device_attribute,
        .context_current = context_current,
        .context_push = context_push,
        .context_pop = context_pop,
        .context_device = context_device,
        .context_id = context_id,
        .library_load = library_load,
        .library_unload = library_unload,
        .library_kernel = library_kernel,
        .kernel_function = kernel_function,
        .kernel_set_attribute = kernel_set_attribute,
        .blocks_per_sm = blocks_per_sm,
        .active_clusters = active_clusters,
        .encode_tensor_map = encode_tensor_map,
        .move_tensor_map = move_tensor_map,
        .launch = launch,
        .allocate = allocate,
        .free = release,
        .upload = upload,
        .download = download,
        .fill = fill,
        .synchronize = synchronize,
    };
    return &driver;
}
