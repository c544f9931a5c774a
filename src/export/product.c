/* The exported function of a product: it checks its arguments, then picks a route by the target and by m. */
#include <inttypes.h>

#include "base/types.h"
#include "export/trace.h"

typedef struct Writer {
    Exporter *exporter;
    const char *function;
    int64_t min_m, max_m;
    Trace trace;
    Text fields, locals, checks, routes, sizes;
} Writer;

static const char *number(Arena *arena, int64_t value)
{
    return arena_format(arena, "%" PRId64, value);
}

/* ---- What the caller gives ---- */

static void add_input(Writer *writer, const char *name, InputKind kind, void *field, const char *value)
{
    trace_add(&writer->trace, name, kind, field);
    text_format(&writer->locals, "    const %s %s = %s;\n", kind == INPUT_REAL ? "double" : "int64_t", name,
                value);
}

static void add_pointer(Writer *writer, const char *name, void *field, bool written, const char *comment)
{
    text_format(&writer->fields, "    %svoid *%s; /* %s */\n", written ? "" : "const ", name, comment);
    add_input(writer, name, INPUT_ADDRESS, field,
              arena_format(writer->exporter->arena, "(intptr_t)args->%s", name));
}

static void add_real(Writer *writer, const char *name, double *field)
{
    text_format(&writer->fields, "    double %s;\n", name);
    add_input(writer, name, INPUT_REAL, field, arena_format(writer->exporter->arena, "args->%s", name));
}

static void add_matrix(Writer *writer, Matrix which, const Product *product)
{
    Arena *arena = writer->exporter->arena;
    tg_problem *p = &writer->trace.checked.problem;
    const tg_arg *matrix = &writer->trace.checked.matrices[which];
    if (matrix->shape[0] == 0) /* it is not read */
        return;
    void *pointers[] = {(void *)&p->a, (void *)&p->b, (void *)&p->c, (void *)&p->d};
    int64_t *pitches[] = {&p->pitch_a, &p->pitch_b, &p->pitch_c, &p->pitch_d};
    int64_t *strides[] = {&p->stride_a, &p->stride_b, &p->stride_c, &p->stride_d};
    int m_axis = which == MATRIX_B ? 0 : 1 + product->transposed[which];
    const char *rows = m_axis == 1 ? "m" : number(arena, matrix->shape[1]);
    const char *columns = m_axis == 2 ? "m" : number(arena, matrix->shape[2]);
    const char *name = arena_format(arena, "%c", 'a' + which), *pitch = arena_format(arena, "pitch_%s", name);
    bool batched = p->batch > 1 && *strides[which] != 0;

    add_pointer(writer, name, pointers[which], which == MATRIX_D,
                arena_format(arena, "%s[%s%s%s, %s]", type_name(matrix->type),
                             batched ? number(arena, p->batch) : "", batched ? ", " : "", rows, columns));
    text_format(&writer->fields,
                "    int64_t %s; /* 0 is dense. Each row must start at a multiple of %d bytes */\n", pitch,
                product->align[which]);
    add_input(writer, pitch, INPUT_INTEGER, pitches[which],
              arena_format(arena, "args->%s ? args->%s : %s", pitch, pitch, columns));
    text_format(&writer->checks, " ||\n        %s < %s || %s > INT32_MAX", pitch, columns, pitch);
    if (batched)
        add_input(writer, arena_format(arena, "stride_%s", name), INPUT_INTEGER, strides[which],
                  arena_format(arena, "(int64_t)((uint64_t)%s * (uint64_t)%s)", rows, pitch));
}

/* Such an argument's matrices are packed for the m of each call. */
static bool has_rows_and_batch(const tg_arg *arg)
{
    return arg->rank == 3 && arg->shape[0] > 1 && arg->shape[1] > 1 && arg->strides[0] != 0;
}

static void add_arg(Writer *writer, tg_arg *arg)
{
    Arena *arena = writer->exporter->arena;
    export_check_name(arena, "an argument's name", arg->name);
    const char *name = arena_format(arena, "arg_%s", arg->name);
    if (arg->type == TG_TYPE_DEFAULT) {
        add_real(writer, name, &arg->value);
        return;
    }
    Text comment = text_new(arena);
    text_format(&comment, "%s[", type_name(arg->type));
    for (int axis = 0; axis < arg->rank; axis++)
        text_format(&comment, "%s%s", axis ? ", " : "",
                    axis == arg->rank - 2 && arg->shape[axis] > 1 ? "m" : number(arena, arg->shape[axis]));
    text_add(&comment, "], aligned to 16 bytes");
    add_pointer(writer, name, (void *)&arg->data, false, comment.data);
    if (has_rows_and_batch(arg))
        add_input(writer, arena_format(arena, "stride_%s", name), INPUT_INTEGER, &arg->strides[0],
                  arena_format(arena, "(int64_t)((uint64_t)m * %" PRId64 ")", arg->strides[1]));
}

static void add_inputs(Writer *writer, const Product *product)
{
    tg_problem *problem = &writer->trace.checked.problem;
    trace_begin(&writer->trace);
    for (Matrix which = 0; which < MATRIX_COUNT; which++)
        add_matrix(writer, which, product);
    if (product->scaled && !product->empty_sum)
        add_real(writer, "alpha", &problem->alpha);
    if (product->adds_c && !problem->narrowing)
        add_real(writer, "beta", &problem->beta);
    for (int i = 0; i < problem->arg_count; i++)
        add_arg(writer, &writer->trace.checked.args[i]);
}

/* ---- Routes ---- */

static void read_problem(Writer *writer, const tg_export_item *item)
{
    Arena *arena = writer->exporter->arena;
    CheckedProblem *checked = &writer->trace.checked;
    arena_check(arena, problem_read(checked, item->problem));
    if (problem_is_empty(&checked->problem))
        arena_fail(arena, TG_ERROR_INPUT, "%s has an empty result, so there is nothing to export",
                   item->name);
    writer->min_m = item->min_m ? item->min_m : 1;
    writer->max_m = checked->problem.m;
    arena_check(arena, check_range_of_m(writer->min_m, writer->max_m));
    if (writer->min_m == writer->max_m)
        return;
    problem_assume_odd_m(checked, item->problem);
    for (tg_arg *arg = checked->args; arg < checked->args + checked->problem.arg_count; arg++)
        if (has_rows_and_batch(arg))
            arg->strides[0] = (writer->max_m | 3) * arg->strides[1];
}

static void compile_kernel(void *kernels, int index)
{
    const char *cubin;
    size_t size;
    tg_kernel_emit(((tg_kernel **)kernels)[index], TG_EMIT_CUBIN, &cubin,
                   &size); /* a failure recurs when it is embedded */
}

static void choose_and_compile(Writer *writer, int target)
{
    Exporter *exporter = writer->exporter;
    PlanOrder order = {.problem = &writer->trace.checked.problem,
                       .config = &exporter->configs[target],
                       .machine = &exporter->machines[target],
                       .min_m = writer->min_m,
                       .max_m = writer->max_m,
                       .untuned = !exporter->configs[target].tuning};
    tg_status status = plan_choose(&exporter->plans[target], &order);
    if (status != TG_OK)
        arena_fail(exporter->arena, status, "%s for %s: %s", writer->function, order.config->arch,
                   error_message());
    const Routing *routing = &exporter->plans[target]->usual;
    tg_kernel **kernels =
        ARENA_NEW(exporter->arena, tg_kernel *, (routing->route_count * STRATEGY_MAX_STEPS));
    int count = 0;
    for (Route *route = routing->routes; route < routing->routes + routing->route_count; route++) {
        arena_check(exporter->arena, route_prepare(route, NULL));
        for (int step = 0; step < route->strategy.step_count; step++)
            kernels[count++] = &route->kernels[step];
    }
    run_in_parallel(compile_kernel, (void *)kernels, count);
}

static void write_route(Writer *writer, int target, Route *route, int64_t min_m, int64_t max_m)
{
    Exporter *exporter = writer->exporter;
    Text *text = &writer->routes, *list = &exporter->function_list;
    size_t workspace = route_workspace_size(route, max_m);
    arena_check(exporter->arena, route_prepare(route, NULL));
    const char *condition = arena_format(
        exporter->arena, "kernels->target == %d && m >= %" PRId64 " && m <= %" PRId64, target, min_m, max_m);
    text_format(&writer->sizes, "    if (%s)\n        return %zu;\n", condition, workspace);
    text_format(list,
                "%s\n      {\"target\": \"%s\", \"min_m\": %" PRId64 ", \"max_m\": %" PRId64
                ", \"config\": \"%s\", \"workspace_bytes\": %zu, \"kernels\": [",
                text->length ? "," : "", exporter->configs[target].arch, min_m, max_m,
                route->strategy.summary, workspace);
    text_format(text, "    if (%s) { /* %s */\n        const Step steps[] = {\n", condition,
                route->strategy.summary);
    for (int step = 0; step < route->strategy.step_count; step++) {
        int kernel = export_kernel(exporter, target, &route->kernels[step]);
        Text scalars = text_new(exporter->arena), tensors = text_new(exporter->arena);
        trace_step(&writer->trace, route, step, min_m, max_m, &scalars, &tensors);
        export_step(text, kernel, &scalars, &tensors);
        text_format(list, "%s%d", step ? ", " : "", kernel);
    }
    text_format(text, "        };\n        return run(kernels, steps, %d, stream);\n    }\n",
                route->strategy.step_count);
    text_add(list, "]}");
}

static void write_routing(Writer *writer, int target, const Routing *routing)
{
    int64_t first = routing->min_m;
    for (const Span *span = routing->spans; span < routing->spans + routing->span_count; span++) {
        write_route(writer, target, &routing->routes[span->strategy], first, span->max_m);
        first = span->max_m + 1;
    }
}

/* ---- The function ---- */

static void json_string(Text *text, const char *string)
{
    text_add(text, "\"");
    for (const unsigned char *letter = (const unsigned char *)string; *letter; letter++)
        text_format(text, *letter < ' ' || *letter == '"' || *letter == '\\' ? "\\u%04x" : "%c", *letter);
    text_add(text, "\"");
}

static void list_product(const Writer *writer)
{
    const tg_problem *p = &writer->trace.checked.problem;
    Text *list = &writer->exporter->function_list;
    json_begin_item(list);
    text_format(list,
                "\"name\": \"%s\", \"kind\": \"product\", \"min_m\": %" PRId64 ", \"max_m\": %" PRId64
                ", \"n\": %" PRId64 ", \"k\": %" PRId64 ", \"batch\": %" PRId64
                ", \"dtype\": \"%s\", \"out_dtype\": \"%s\", "
                "\"layout\": \"%c%c\", \"gated\": %s, \"epilogue\": ",
                writer->function, writer->min_m, writer->max_m, p->n, p->k, p->batch, type_name(p->dtype),
                type_name(p->out_dtype), p->trans_a ? 't' : 'n', p->trans_b ? 't' : 'n',
                p->gated ? "true" : "false");
    json_string(list, p->epilogue ? p->epilogue : "acc");
    text_add(list, ", \"routes\": [");
}

static void write_function(const Writer *writer)
{
    Exporter *exporter = writer->exporter;
    const tg_problem *p = &writer->trace.checked.problem;
    const char *function = writer->function, *upper = exporter->upper_prefix;
    const char *sizer =
        arena_format(exporter->arena, "size_t %s_workspace_size(const %s_kernels *kernels, int64_t m)",
                     function, exporter->prefix);
    const char *launcher = arena_format(exporter->arena,
                                        "int %s(const %s_kernels *kernels, const %s_args *args,\n"
                                        "    void *workspace, size_t workspace_size, void *stream)",
                                        function, exporter->prefix, function);
    text_format(&exporter->declarations,
                "\n/* A product in %s%s. */\ntypedef struct %s_args {\n    int64_t m; /* %" PRId64
                " to %" PRId64 " */\n%s} %s_args;\n\n/* Bytes of device memory, aligned to 16, whose "
                "contents do not matter. */\n%s;\n%s;\n",
                type_name(p->dtype), p->epilogue ? ", with the epilogue that the manifest gives" : "",
                function, writer->min_m, writer->max_m, writer->fields.data, function, sizer, launcher);

    Text *text = &exporter->functions;
    text_format(text, "\n%s\n{\n%s    return 0;\n}\n", sizer, writer->sizes.data);
    text_format(text, "\n%s\n{\n    const int64_t m = args->m, scratch = (intptr_t)workspace;\n%s", launcher,
                writer->locals.data);
    for (int i = 0; i < writer->trace.input_count; i++)
        text_format(text, "%s(void)%s", i ? ", " : "    ", writer->trace.inputs[i].name);
    text_format(
        text,
        ";\n    if (m == 0)\n        return 0;\n    if (m < %" PRId64 " || m > %" PRId64
        "%s)\n        return %s_ERROR_SIZE;\n"
        "    if (workspace_size < %s_workspace_size(kernels, m))\n        return %s_ERROR_WORKSPACE;\n"
        "%s    return %s_ERROR_GPU;\n}\n",
        writer->min_m, writer->max_m, writer->checks.data, upper, function, upper, writer->routes.data,
        upper);
}

void export_product(Exporter *exporter, const tg_export_item *item)
{
    Arena *arena = exporter->arena;
    Writer *writer = ARENA_NEW(arena, Writer, 1);
    writer->exporter = exporter;
    writer->function = arena_format(arena, "%s_%s", exporter->prefix, item->name);
    Text *texts[] = {&writer->fields, &writer->locals, &writer->checks, &writer->routes, &writer->sizes};
    for (int i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = text_new(arena);
    read_problem(writer, item);
    for (int target = 0; target < exporter->target_count; target++)
        choose_and_compile(writer, target);

    add_inputs(writer, &exporter->plans[0]->usual.request.product);
    list_product(writer);
    for (int target = 0; target < exporter->target_count; target++) {
        const tg_plan *plan = exporter->plans[target];
        for (int i = 0; i < plan->tuned_count; i++) /* the first route that matches is taken */
            write_routing(writer, target, &plan->tuned[i]);
        write_routing(writer, target, &plan->usual);
    }
    text_add(&exporter->function_list, "]}");
    write_function(writer);
}
