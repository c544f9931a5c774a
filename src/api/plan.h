/* A plan: for each m of a range, a route, which is a strategy with its kernels. */
#ifndef API_PLAN_H
#define API_PLAN_H

#include <stdatomic.h>

#include "api/kernel.h"
#include "api/machine.h"
#include "api/problem.h"
#include "api/repeat.h"

typedef struct Route {
    const Request *request;
    Strategy strategy;
    tg_kernel kernels[STRATEGY_MAX_STEPS];
    Gate preparing;
    atomic_bool loaded;
} Route;

/* One choice of strategies, over the sizes from min_m to the last span's end. */
typedef struct Routing {
    Request request;
    int64_t min_m;
    int span_count, route_count;
    Span *spans;
    Route *routes;
} Routing;

struct tg_plan {
    Arena arena;
    Machine machine;
    int64_t min_m, max_m;
    Routing usual;  /* it has no spans if there is nothing to launch */
    Routing frugal; /* for launches with too little workspace; it may have none either */
    Routing *tuned; /* each for one m */
    int tuned_count;
    size_t workspace_size;
    Repeat *repeat; /* only in the plans that users hold, and not in the simulator */
};

typedef struct PlanOrder {
    const tg_problem *problem; /* a checked one */
    const tg_config *config;   /* likewise */
    const Machine *machine;
    int64_t min_m, max_m;
    bool untuned;      /* read no tuning file */
    bool no_workspace; /* use none */
    bool with_frugal;  /* be ready to use none */
    bool repeats;      /* keep the latest launch */
} PlanOrder;

/* Chooses, but builds nothing. */
tg_status plan_choose(tg_plan **plan, const PlanOrder *order);

/* The strings stay the problem's. */
void request_fill(Request *request, const tg_problem *problem, bool any_m, const tg_config *config,
                  const Card *card);

/* For an m of at least 1 in the plan's range. */
Route *plan_route(const tg_plan *plan, int64_t m);

/* The route for that m that needs no workspace, or NULL. */
Route *plan_frugal_route(const tg_plan *plan, int64_t m);

/* Builds, compiles and loads all that the sizes from min_m to max_m need, in parallel. */
tg_status plan_prepare(tg_plan *plan, const Device *device, int64_t min_m, int64_t max_m);

/* Builds the route's kernels, and with a device compiles and loads them. */
tg_status route_prepare(Route *route, const Device *device);

/* Takes a prepared route and a checked problem that suits it. */
tg_status route_launch(Route *route, const Device *device, const tg_problem *problem, void *workspace,
                       tg_stream stream);

/* The same for a route of one kernel, which is then kept for `given`, the caller's form of the problem. */
tg_status route_launch_and_keep(Route *route, const Device *device, const tg_problem *problem, Repeat *repeat,
                                const tg_problem *given, tg_stream stream);

static inline size_t route_workspace_size(const Route *route, int64_t m)
{
    return strategy_workspace_size(route->request, &route->strategy, m);
}

tg_status check_range_of_m(int64_t min_m, int64_t max_m);

#endif
