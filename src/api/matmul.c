/* The easy call. It keeps a plan for each kind of product and band of m, and compiles a route when a size
 * first needs it. The bands are fixed, so the kernel that a call runs does not depend on the calls before it.
 */
#include <stdlib.h>

#include "api/config.h"
#include "api/plan.h"
#include "api/tuning_file.h"

enum { FIRST_BAND_END = 8192, KEPT_PLANS = 512, BUCKETS = 1024 };

typedef struct Band {
    int64_t min_m, max_m;
} Band;

/* After the first, each band ends at twice the end of the one before. */
static Band band_of(int64_t m)
{
    Band band = {1, FIRST_BAND_END};
    while (band.max_m < m)
        band = (Band){band.max_m + 1, 2 * band.max_m < MAX_EXTENT ? 2 * band.max_m : MAX_EXTENT};
    return band;
}

/* ---- The kept plans ---- */

typedef struct KeptPlan {
    Hash key;
    Gate choosing;
    tg_plan *_Atomic plan;
    atomic_int users; /* the table is one */
    uint64_t last_use;
    struct KeptPlan *next;
} KeptPlan;

static KeptPlan *buckets[BUCKETS];
static int kept_count;
static uint64_t use_count;

static void release(KeptPlan *kept)
{
    if (kept && atomic_fetch_sub(&kept->users, 1) == 1) {
        tg_plan_destroy(kept->plan);
        free(kept);
    }
}

static KeptPlan *unlink_oldest(void)
{
    KeptPlan **oldest = NULL;
    for (int i = 0; i < BUCKETS; i++)
        for (KeptPlan **link = &buckets[i]; *link; link = &(*link)->next)
            if (!oldest || (*link)->last_use < (*oldest)->last_use)
                oldest = link;
    if (!oldest)
        return NULL;
    KeptPlan *kept = *oldest;
    *oldest = kept->next;
    kept_count--;
    return kept;
}

void tg_matmul_forget(void)
{
    for (;;) {
        tables_lock();
        KeptPlan *kept = unlink_oldest();
        tables_unlock();
        if (!kept)
            return;
        release(kept);
    }
}

static KeptPlan *acquire(Hash key)
{
    tables_lock();
    KeptPlan **link = &buckets[key.low % BUCKETS];
    while (*link && !hash_equal((*link)->key, key))
        link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof **link))) {
        **link = (KeptPlan){.key = key, .users = 1};
        kept_count++;
    }
    KeptPlan *kept = *link;
    if (kept) {
        atomic_fetch_add(&kept->users, 1);
        kept->last_use = ++use_count;
    }
    KeptPlan *evicted = kept_count > KEPT_PLANS ? unlink_oldest() : NULL;
    tables_unlock();
    release(evicted);
    return kept;
}

static Hash key_of(const PlanOrder *order, const Device *device)
{
    const tg_problem *problem = order->problem;
    Product product;
    product_describe(problem, true, &product);
    Hash parts[] = {
        hash_bytes(&product, offsetof(Product, args) + (size_t)problem->arg_count * sizeof(ArgFacts)),
        config_hash(order->config),
        {device->sim != NULL, device->sim ? device->context_id : (uint64_t)device->ordinal},
        {(uint64_t)order->max_m, 2 * tuning_generation() + order->no_workspace},
    };
    Hash key = hash_bytes(parts, sizeof parts);
    if (problem->epilogue)
        key = hash_add(key, problem->epilogue);
    for (int i = 0; i < problem->arg_count; i++)
        key = hash_add(key, problem->args[i].name);
    return key;
}

static tg_status choose(KeptPlan *kept, PlanOrder order, const Device *device)
{
    Machine machine;
    tg_plan *plan;
    RETURN_IF_FAILED(machine_of_device(&machine, device, order.config));
    order.machine = &machine;
    RETURN_IF_FAILED(plan_choose(&plan, &order));
    atomic_store(&kept->plan, plan);
    return TG_OK;
}

/* The caller releases *kept, after a failure too. */
static tg_status find_plan(KeptPlan **kept, const PlanOrder *order, const Device *device)
{
    if (!(*kept = acquire(key_of(order, device))))
        return error_set(TG_ERROR_MEMORY, "out of memory for a plan");
    if (atomic_load(&(*kept)->plan))
        return TG_OK;
    gate_enter(&(*kept)->choosing);
    tg_status status = atomic_load(&(*kept)->plan) ? TG_OK : choose(*kept, *order, device);
    gate_leave(&(*kept)->choosing);
    return status;
}

/* ---- Multiplying ---- */

static tg_status multiply(PlanOrder order, const Device *device, tg_stream stream);

static tg_status launch_with_scratch(Route *route, PlanOrder order, const Device *device, tg_stream stream)
{
    size_t bytes = route_workspace_size(route, order.problem->m);
    void *scratch = NULL;
    RETURN_IF_FAILED(route_prepare(route, device));
    if (bytes)
        RETURN_IF_FAILED(scratch_acquire(device, bytes, stream, &scratch));
    if (bytes && !scratch) { /* the device has no memory pools */
        order.no_workspace = true;
        return multiply(order, device, stream);
    }
    tg_status status = route_launch(route, device, order.problem, scratch, stream);
    tg_status released = scratch_release(device, scratch, stream);
    return released != TG_OK ? released : status;
}

static tg_status multiply(PlanOrder order, const Device *device, tg_stream stream)
{
    KeptPlan *kept;
    tg_status status = find_plan(&kept, &order, device);
    if (status == TG_OK)
        status = launch_with_scratch(plan_route(kept->plan, order.problem->m), order, device, stream);
    release(kept);
    return status;
}

tg_status tg_matmul(const tg_problem *problem, const tg_config *given_config, tg_stream stream)
{
    CheckedProblem checked;
    tg_config config;
    RETURN_IF_FAILED(problem_read(&checked, problem));
    RETURN_IF_FAILED(config_read(&config, given_config));
    if (problem_is_empty(problem))
        return TG_OK;
    RETURN_IF_FAILED(problem_check_addresses(&checked));
    Band band = band_of(problem->m);
    PlanOrder order = {
        .problem = &checked.problem, .config = &config, .min_m = band.min_m, .max_m = band.max_m};
    Device device;
    RETURN_IF_FAILED(device_enter(&device, config.sim, stream, 0));
    tg_status status = multiply(order, &device, stream);
    device_leave(&device);
    return status;
}

static tg_status prepare_bands(PlanOrder order, const Device *device, int64_t min_m, int64_t max_m)
{
    tg_status status = TG_OK;
    for (int64_t m = min_m ? min_m : 1; m <= max_m && status == TG_OK; m = order.max_m + 1) {
        Band band = band_of(m);
        order.min_m = band.min_m;
        order.max_m = band.max_m;
        KeptPlan *kept;
        status = find_plan(&kept, &order, device);
        if (status == TG_OK)
            status = plan_prepare(kept->plan, device, m, max_m);
        release(kept);
    }
    return status;
}

tg_status tg_matmul_prepare(const tg_problem *problem, int64_t min_m, int64_t max_m,
                            const tg_config *given_config)
{
    CheckedProblem checked;
    tg_config config;
    RETURN_IF_FAILED(problem_read(&checked, problem));
    RETURN_IF_FAILED(config_read(&config, given_config));
    RETURN_IF_FAILED(check_range_of_m(min_m, max_m));
    if (problem->n == 0 || problem->batch == 0)
        return TG_OK;
    Device device;
    RETURN_IF_FAILED(device_enter(&device, config.sim, NULL, 0));
    tg_status status =
        prepare_bands((PlanOrder){.problem = &checked.problem, .config = &config}, &device, min_m, max_m);
    device_leave(&device);
    return status;
}
