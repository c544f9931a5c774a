/* Making a plan's routes ready, and launching one. */
#include <stdio.h>
#include <stdlib.h>

#include "api/launch.h"
#include "api/plan.h"

static Route *routing_route(const Routing *routing, int64_t m)
{
    const Span *span = routing->spans;
    while (span->max_m < m)
        span++;
    return &routing->routes[span->strategy];
}

Route *plan_route(const tg_plan *plan, int64_t m)
{
    for (int i = 0; i < plan->tuned_count; i++)
        if (plan->tuned[i].min_m == m)
            return plan->tuned[i].routes;
    return routing_route(&plan->usual, m);
}

Route *plan_frugal_route(const tg_plan *plan, int64_t m)
{
    return plan->frugal.span_count ? routing_route(&plan->frugal, m) : NULL;
}

static tg_status prepare_steps(Route *route, const Device *device)
{
    for (int i = 0; i < route->strategy.step_count; i++) {
        tg_kernel *kernel = &route->kernels[i];
        if (!kernel->executable)
            RETURN_IF_FAILED(kernel_build_step(kernel, route->request, &route->strategy, i));
        if (device)
            RETURN_IF_FAILED(executable_load(kernel->executable, device, &kernel->costs));
    }
    atomic_store(&route->loaded, device != NULL);
    return TG_OK;
}

tg_status route_prepare(Route *route, const Device *device)
{
    if (atomic_load(&route->loaded))
        return TG_OK;
    gate_enter(&route->preparing);
    tg_status status = atomic_load(&route->loaded) ? TG_OK : prepare_steps(route, device);
    gate_leave(&route->preparing);
    return status;
}

/* ---- Many routes at once ---- */

typedef struct Preparation {
    const tg_plan *plan;
    const Device *device;
    Route **routes;
    int count;
    atomic_int status; /* of the first failure */
    char message[4096];
} Preparation;

static void want(Preparation *preparation, Route *route)
{
    for (int i = 0; i < preparation->count; i++)
        if (preparation->routes[i] == route)
            return;
    preparation->routes[preparation->count++] = route;
}

/* Wants the routes for these sizes, and the frugal ones wherever those need a workspace. */
static void want_sizes(Preparation *preparation, const Routing *routing, int64_t min_m, int64_t max_m)
{
    const Routing *frugal = &preparation->plan->frugal;
    int64_t first = min_m > routing->min_m ? min_m : routing->min_m;
    for (const Span *span = routing->spans; span < routing->spans + routing->span_count && first <= max_m;
         span++) {
        int64_t last = span->max_m < max_m ? span->max_m : max_m;
        if (last < first)
            continue;
        Route *route = &routing->routes[span->strategy];
        if (first == last && routing != frugal)
            route = plan_route(preparation->plan, first);
        want(preparation, route);
        if (routing != frugal && route_workspace_size(route, last))
            want_sizes(preparation, frugal, first, last);
        first = last + 1;
    }
}

static void prepare_one(void *context, int index)
{
    Preparation *preparation = context;
    if (atomic_load(&preparation->status) != TG_OK)
        return;
    int none = TG_OK, status = (int)route_prepare(preparation->routes[index], preparation->device);
    if (status != TG_OK && atomic_compare_exchange_strong(&preparation->status, &none, status))
        snprintf(preparation->message, sizeof preparation->message, "%s", error_message());
}

tg_status plan_prepare(tg_plan *plan, const Device *device, int64_t min_m, int64_t max_m)
{
    int most = plan->usual.route_count + plan->frugal.route_count + plan->tuned_count;
    if (most == 0)
        return TG_OK;
    Preparation preparation = {
        .plan = plan, .device = device, .routes = calloc((size_t)most, sizeof(Route *))};
    if (!preparation.routes)
        return error_set(TG_ERROR_MEMORY, "out of memory for a plan");
    want_sizes(&preparation, &plan->usual, min_m, max_m);
    for (int i = 0; i < plan->tuned_count; i++)
        want_sizes(&preparation, &plan->tuned[i], min_m, max_m);
    run_in_parallel(prepare_one, &preparation, preparation.count);
    free(preparation.routes);
    tg_status status = (tg_status)atomic_load(&preparation.status);
    return status == TG_OK ? TG_OK : error_set(status, "%s", preparation.message);
}

/* ---- Launching ---- */

static tg_status prepare_launch(Launch *launch, Route *route, int step, const Device *device,
                                const tg_problem *problem, void *workspace)
{
    tg_kernel *kernel = &route->kernels[step];
    if (!executable_code(kernel->executable, device)) /* on a second GPU of the same kind */
        RETURN_IF_FAILED(executable_load(kernel->executable, device, &kernel->costs));
    launch->signature = kernel_signature(kernel);
    launch->code = executable_code(kernel->executable, device);
    launch->multiply_adds = step == route->strategy.main_step
                                ? (double)(problem->m * problem->n) * (double)(problem->k * problem->batch)
                                : 0;
    strategy_bind(route->request, &route->strategy, step, problem, workspace, &launch->bindings);
    return launch_prepare(launch, device);
}

tg_status route_launch(Route *route, const Device *device, const tg_problem *problem, void *workspace,
                       tg_stream stream)
{
    Launch launches[STRATEGY_MAX_STEPS];
    PackedLaunch packed;
    int count = route->strategy.step_count;
    for (int i = 0; i < count; i++)
        RETURN_IF_FAILED(prepare_launch(&launches[i], route, i, device, problem, workspace));
    for (int i = 0; i < count; i++)
        RETURN_IF_FAILED(launch_submit(&launches[i], device, &packed, stream));
    return TG_OK;
}

tg_status route_launch_and_keep(Route *route, const Device *device, const tg_problem *problem, Repeat *repeat,
                                const tg_problem *given, tg_stream stream)
{
    Launch launch;
    PackedLaunch packed;
    RETURN_IF_FAILED(prepare_launch(&launch, route, 0, device, problem, NULL));
    RETURN_IF_FAILED(launch_submit(&launch, device, &packed, stream));
    repeat_keep(repeat, given, route->request, &launch, &packed, device);
    return TG_OK;
}
