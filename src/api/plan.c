#include "api/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "api/config.h"
#include "api/tuning_file.h"
#include "runtime/log.h"

enum { WORKSPACE_ALIGNMENT = 16 };

/* ---- Choosing ---- */

void request_fill(Request *request, const tg_problem *problem, bool any_m, const tg_config *config,
                  const Card *card)
{
    *request = (Request){.epilogue = problem->epilogue, .config = *config, .card = *card};
    request->config.arch = request->config.tuning = NULL;
    product_describe(problem, any_m, &request->product);
    for (int i = 0; i < problem->arg_count; i++)
        request->arg_names[i] = problem->args[i].name;
}

/* Weighing the candidates takes much memory, so it is done in a scratch arena and only the result is kept. */
typedef struct Chooser {
    tg_plan *plan;
    const PlanOrder *order;
    Arena scratch;
    Routing *routing; /* the one being chosen */
    int64_t max_m;
    Choice choice;
    TunedConfig *tuned;
    int tuned_count;
} Chooser;

static void run_choice(Arena *scratch, void *context)
{
    Chooser *chooser = context;
    chooser->choice =
        strategy_choose(scratch, &chooser->routing->request, chooser->routing->min_m, chooser->max_m);
}

static void keep_choice(Arena *arena, Chooser *chooser)
{
    const Choice *choice = &chooser->choice;
    Routing *routing = chooser->routing;
    const char *reasons = arena_copy_string(arena, choice->reasons ? choice->reasons : "");
    routing->spans = ARENA_NEW(arena, Span, choice->span_count);
    memcpy(routing->spans, choice->spans, (size_t)choice->span_count * sizeof(Span));
    routing->routes = ARENA_NEW(arena, Route, choice->strategy_count);
    for (int i = 0; i < choice->strategy_count; i++) {
        Route *route = &routing->routes[i];
        route->request = &routing->request;
        route->strategy = choice->strategies[i];
        route->strategy.summary = arena_copy_string(arena, route->strategy.summary);
        for (int step = 0; step < STRATEGY_MAX_STEPS; step++)
            route->kernels[step] =
                (tg_kernel){.sim = chooser->plan->machine.sim, .reasons = reasons, .plan = chooser->plan};
    }
    routing->span_count = choice->span_count;
    routing->route_count = choice->strategy_count;
}

/* False if the request is refused, with the reason as the current message. */
static bool choose(Arena *arena, Chooser *chooser, Routing *routing, int64_t min_m, int64_t max_m)
{
    routing->min_m = min_m;
    chooser->routing = routing;
    chooser->max_m = max_m;
    tg_status status = arena_run(&chooser->scratch, run_choice, chooser);
    if (status == TG_ERROR_INPUT)
        return false;
    arena_check(arena, status);
    keep_choice(arena, chooser);
    return true;
}

static void report_and_measure(tg_plan *plan, const Routing *routing, const char *how)
{
    const Product *product = &routing->request.product;
    int64_t first = routing->min_m;
    for (const Span *span = routing->spans; span < routing->spans + routing->span_count; span++) {
        const Route *route = &routing->routes[span->strategy];
        size_t workspace_size = route_workspace_size(route, span->max_m);
        if (workspace_size > plan->workspace_size)
            plan->workspace_size = workspace_size;
        log_line("m %" PRId64 " to %" PRId64 ", n %" PRId64 ", k %" PRId64 ", batch %" PRId64 ", %s: %s",
                 first, span->max_m, product->n, product->k, product->batch, how, route->strategy.summary);
        first = span->max_m + 1;
    }
}

static void find_tuned(Arena *scratch, void *context)
{
    Chooser *chooser = context;
    const PlanOrder *order = chooser->order;
    chooser->tuned_count =
        tuning_find(scratch, order->problem, order->config, order->machine, &chooser->tuned);
}

static void choose_tuned(Arena *arena, Chooser *chooser)
{
    tg_plan *plan = chooser->plan;
    arena_check(arena, arena_run(&chooser->scratch, find_tuned, chooser));
    plan->tuned = ARENA_NEW(arena, Routing, chooser->tuned_count);
    for (int i = 0; i < chooser->tuned_count; i++) {
        const TunedConfig *tuned = &chooser->tuned[i];
        if (tuned->m < plan->min_m || tuned->m > plan->max_m)
            continue;
        Routing *routing = &plan->tuned[plan->tuned_count];
        routing->request = plan->usual.request;
        routing->request.config = tuned->config;
        if (choose(arena, chooser, routing, tuned->m, tuned->m))
            report_and_measure(plan, &plan->tuned[plan->tuned_count++], "tuned");
        else
            log_line("ignoring the tuned config for m %" PRId64 ": %s", tuned->m, error_message());
    }
}

static void choose_all(Arena *arena, void *context)
{
    Chooser *chooser = context;
    tg_plan *plan = chooser->plan;
    const PlanOrder *order = chooser->order;
    Request *request = &plan->usual.request;
    int64_t min_m = order->min_m ? order->min_m : 1;
    request_fill(request, order->problem, order->min_m != order->max_m || order->problem->m != order->min_m,
                 order->config, &order->machine->card);
    request->no_workspace = order->no_workspace;
    request->epilogue = arena_copy_string(arena, request->epilogue);
    for (int i = 0; i < order->problem->arg_count; i++)
        request->arg_names[i] = arena_copy_string(arena, request->arg_names[i]);
    if (order->max_m == 0)
        return;
    if (!choose(arena, chooser, &plan->usual, min_m, order->max_m))
        arena_check(arena, TG_ERROR_INPUT);
    report_and_measure(plan, &plan->usual, "chosen");
    if (!order->untuned && !order->no_workspace)
        choose_tuned(arena, chooser);
    if (order->with_frugal && plan->workspace_size) {
        plan->frugal.request = *request;
        plan->frugal.request.no_workspace = true;
        if (choose(arena, chooser, &plan->frugal, min_m, order->max_m))
            report_and_measure(plan, &plan->frugal, "with no workspace");
    }
}

static tg_status choose_in_arena(void *context)
{
    Chooser *chooser = context;
    return arena_run(&chooser->plan->arena, choose_all, chooser);
}

tg_status plan_choose(tg_plan **plan, const PlanOrder *order)
{
    *plan = NULL;
    Chooser chooser = {.plan = malloc(sizeof(tg_plan)), .order = order};
    if (!chooser.plan)
        return error_set(TG_ERROR_MEMORY, "out of memory for a plan");
    *chooser.plan = (tg_plan){.machine = *order->machine, .min_m = order->min_m, .max_m = order->max_m};
    tg_status status = run_on_large_stack(choose_in_arena, &chooser);
    if (status == TG_OK && order->repeats && !(chooser.plan->repeat = repeat_create()))
        status = error_set(TG_ERROR_MEMORY, "out of memory for a plan");
    arena_free(&chooser.scratch);
    if (status == TG_OK)
        *plan = chooser.plan;
    else
        tg_plan_destroy(chooser.plan);
    return status;
}

static void release_kernels(const Routing *routing)
{
    for (int i = 0; i < routing->route_count; i++)
        for (int step = 0; step < STRATEGY_MAX_STEPS; step++)
            executable_release(routing->routes[i].kernels[step].executable);
}

void tg_plan_destroy(tg_plan *plan)
{
    if (!plan)
        return;
    release_kernels(&plan->usual);
    release_kernels(&plan->frugal);
    for (int i = 0; i < plan->tuned_count; i++)
        release_kernels(&plan->tuned[i]);
    arena_free(&plan->arena);
    free(plan->repeat);
    free(plan);
}

/* ---- Creating ---- */

tg_status check_range_of_m(int64_t min_m, int64_t max_m)
{
    if (min_m >= 0 && min_m <= max_m && max_m <= MAX_EXTENT)
        return TG_OK;
    return error_set(TG_ERROR_INPUT, "m from %" PRId64 " to %" PRId64 " is no range within 0 to %d", min_m,
                     max_m, MAX_EXTENT);
}

static tg_status create_on_device(tg_plan **plan, PlanOrder order, const Device *device)
{
    Machine machine;
    RETURN_IF_FAILED(machine_of_device(&machine, device, order.config));
    order.machine = &machine;
    RETURN_IF_FAILED(plan_choose(plan, &order));
    tg_status status = plan_prepare(*plan, device, order.min_m, order.max_m);
    if (status != TG_OK) {
        tg_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

/* With no range, the plan is for the problem's own m. */
static tg_status create(tg_plan **plan, const tg_problem *problem, const int64_t range[2],
                        const tg_config *given_config)
{
    if (!plan)
        return error_set(TG_ERROR_INPUT, "creating a plan needs a place for it");
    *plan = NULL;
    CheckedProblem checked;
    tg_config config;
    RETURN_IF_FAILED(problem_read(&checked, problem));
    RETURN_IF_FAILED(config_read(&config, given_config));
    PlanOrder order = {.problem = &checked.problem,
                       .config = &config,
                       .min_m = range ? range[0] : problem->m,
                       .max_m = range ? range[1] : problem->m,
                       .with_frugal = true,
                       .repeats = !config.sim};
    RETURN_IF_FAILED(check_range_of_m(order.min_m, order.max_m));
    if (order.min_m != problem->m || order.max_m != problem->m)
        problem_assume_odd_m(&checked, problem);
    if (problem->n == 0 || problem->batch == 0)
        order.min_m = order.max_m = 0;
    Device device;
    RETURN_IF_FAILED(device_enter(&device, config.sim, NULL, 0));
    tg_status status = create_on_device(plan, order, &device);
    device_leave(&device);
    return status;
}

tg_status tg_plan_create(tg_plan **plan, const tg_problem *problem, const tg_config *config)
{
    return create(plan, problem, NULL, config);
}

tg_status tg_plan_create_range(tg_plan **plan, const tg_problem *problem, int64_t min_m, int64_t max_m,
                               const tg_config *config)
{
    return create(plan, problem, (int64_t[]){min_m, max_m}, config);
}

size_t tg_plan_workspace_size(const tg_plan *plan)
{
    return plan ? plan->workspace_size : 0;
}

tg_kernel *tg_plan_kernel(const tg_plan *plan, int64_t m)
{
    if (!plan || m < 1 || m < plan->min_m || m > plan->max_m)
        return NULL;
    Route *route = plan_route(plan, m);
    return &route->kernels[route->strategy.main_step];
}

tg_status tg_kernel_from_problem(tg_kernel **kernel, const tg_problem *problem, const tg_config *given_config)
{
    if (!kernel)
        return error_set(TG_ERROR_INPUT, "tg_kernel_from_problem needs a place for the kernel");
    *kernel = NULL;
    CheckedProblem checked;
    tg_config config;
    Machine machine;
    RETURN_IF_FAILED(problem_read(&checked, problem));
    RETURN_IF_FAILED(config_read(&config, given_config));
    RETURN_IF_FAILED(machine_for_compiling(&machine, &config));
    int64_t m = problem->m ? problem->m : 1;
    tg_plan *plan;
    RETURN_IF_FAILED(plan_choose(
        &plan,
        &(PlanOrder){
            .problem = &checked.problem, .config = &config, .machine = &machine, .min_m = m, .max_m = m}));
    const Route *route = plan_route(plan, m);
    tg_kernel *main_kernel = tg_plan_kernel(plan, m);
    tg_status status =
        kernel_build_step(main_kernel, route->request, &route->strategy, route->strategy.main_step);
    if (status != TG_OK) {
        tg_plan_destroy(plan);
        return status;
    }
    main_kernel->owns_plan = true;
    *kernel = main_kernel;
    return TG_OK;
}

/* ---- Launching ---- */

static tg_status check_planned_for(const tg_plan *plan, const tg_problem *problem)
{
    const Request *request = &plan->usual.request;
    if (problem->m < plan->min_m || problem->m > plan->max_m)
        return error_set(TG_ERROR_INPUT,
                         "m is %" PRId64 ", but the plan is for m from %" PRId64 " to %" PRId64
                         ": use tg_plan_create_range",
                         problem->m, plan->min_m, plan->max_m);
    const char *planned = request->epilogue ? request->epilogue : "acc",
               *given = problem->epilogue ? problem->epilogue : "acc";
    if (!request->epilogue != !problem->epilogue || strcmp(planned, given) != 0)
        return error_set(TG_ERROR_INPUT,
                         "the epilogue is '%.200s', but the plan is for '%.200s': make another plan",
                         problem->epilogue ? given : "", request->epilogue ? planned : "");
    for (int i = 0; i < min_int(problem->arg_count, request->product.arg_count); i++)
        if (strcmp(problem->args[i].name, request->arg_names[i]) != 0)
            return error_set(TG_ERROR_INPUT,
                             "argument %d is %s, but the plan has %s there: keep the order it was made with",
                             i, problem->args[i].name, request->arg_names[i]);
    return product_check(&request->product, problem);
}

static tg_status check_same_kind_of_gpu(const tg_plan *plan, const Device *device)
{
    DeviceFacts facts;
    RETURN_IF_FAILED(device_facts(device, &facts));
    if (facts.sm == plan->machine.facts.sm)
        return TG_OK;
    return error_set(
        TG_ERROR_INPUT,
        "the plan was made on an sm_%d GPU, but the current context is on an sm_%d: make a plan there",
        plan->machine.facts.sm, facts.sm);
}

tg_status tg_plan_launch(const tg_plan *plan, const tg_problem *given, void *workspace, size_t workspace_size,
                         tg_stream stream)
{
    if (!plan)
        return error_set(TG_ERROR_INPUT, "the tg_plan is NULL");
    tg_status status;
    if (plan->repeat && given && repeat_launch(plan->repeat, given, plan->machine.ordinal, stream, &status))
        return status;
    CheckedProblem checked;
    const tg_problem *problem = &checked.problem;
    RETURN_IF_FAILED(problem_read(&checked, given));
    if (problem_is_empty(problem))
        return TG_OK;
    RETURN_IF_FAILED(check_planned_for(plan, problem));
    RETURN_IF_FAILED(problem_check_addresses(&checked));
    Route *route = plan_route(plan, problem->m);
    size_t needed = route_workspace_size(route, problem->m);
    if (needed > (workspace ? workspace_size : 0)) {
        if (!(route = plan_frugal_route(plan, problem->m)))
            return error_set(
                TG_ERROR_INPUT,
                "the workspace has %zu bytes, and this product needs %zu: see tg_plan_workspace_size",
                workspace ? workspace_size : 0, needed);
    } else if (needed && (uintptr_t)workspace % WORKSPACE_ALIGNMENT) {
        return error_set(TG_ERROR_INPUT, "the workspace is at %p, which is not a multiple of %d", workspace,
                         WORKSPACE_ALIGNMENT);
    }
    Device device;
    RETURN_IF_FAILED(device_enter(&device, plan->machine.sim, stream, plan->machine.ordinal));
    status = device.ordinal == plan->machine.ordinal ? TG_OK : check_same_kind_of_gpu(plan, &device);
    if (status == TG_OK && plan->repeat && !needed)
        status = route_launch_and_keep(route, &device, problem, plan->repeat, given, stream);
    else if (status == TG_OK)
        status = route_launch(route, &device, problem, workspace, stream);
    device_leave(&device);
    return status;
}
