#include "export/trace.h"

#include <inttypes.h>

#include "base/types.h"

enum { INPUT_M, INPUT_WORKSPACE };
enum { NUDGE = 256 }; /* keeps every alignment */

typedef struct Probes {
    const Trace *trace;
    int64_t min_m, max_m;
    Bindings base;                     /* at max_m */
    Bindings nudged[TRACE_MAX_INPUTS]; /* with one input moved */
    Bindings all_nudged;               /* each by another amount, and m at min_m */
} Probes;

void trace_add(Trace *trace, const char *name, InputKind kind, void *field)
{
    trace->inputs[trace->input_count++] = (Input){name, kind, field};
    if (kind == INPUT_ADDRESS) /* never read through */
        *(void **)field = (void *)((uintptr_t)trace->input_count << 40);
}

void trace_begin(Trace *trace)
{
    trace_add(trace, "m", INPUT_INTEGER, &trace->checked.problem.m);
    trace_add(trace, "scratch", INPUT_ADDRESS, &trace->workspace);
}

static int64_t value_of(const Input *input)
{
    return input->kind == INPUT_ADDRESS ? (int64_t)(uintptr_t) * (void **)input->field
                                        : *(int64_t *)input->field;
}

static void move(const Input *input, int64_t distance)
{
    if (input->kind == INPUT_ADDRESS)
        *(void **)input->field = (void *)(uintptr_t)(value_of(input) + distance);
    else if (input->kind == INPUT_INTEGER)
        *(int64_t *)input->field += distance;
    else
        *(double *)input->field += (double)distance;
}

static int64_t distance_in_all(const Probes *probes, int input)
{
    return input == INPUT_M ? probes->min_m - probes->max_m : (int64_t)NUDGE * (input + 1);
}

static void bind(const Trace *trace, const Route *route, int step, Bindings *bindings)
{
    strategy_bind(route->request, &route->strategy, step, &trace->checked.problem, trace->workspace,
                  bindings);
}

static void probe(Probes *probes, Trace *trace, const Route *route, int step)
{
    trace->checked.problem.m = probes->max_m;
    for (int i = 0; i < trace->input_count; i++)
        if (trace->inputs[i].kind == INPUT_REAL)
            *(double *)trace->inputs[i].field =
                2 + i; /* whole, so that it survives as an integer or an f32 */
    bind(trace, route, step, &probes->base);
    for (int i = 0; i < trace->input_count; i++) {
        move(&trace->inputs[i], NUDGE);
        bind(trace, route, step, &probes->nudged[i]);
        move(&trace->inputs[i], -NUDGE);
    }
    for (int i = 0; i < trace->input_count; i++)
        move(&trace->inputs[i], distance_in_all(probes, i));
    bind(trace, route, step, &probes->all_nudged);
    for (int i = 0; i < trace->input_count; i++)
        move(&trace->inputs[i], -distance_in_all(probes, i));
}

/* Integers and addresses alike are 64 bits at some offset in the bindings. */
static int64_t word_at(const Bindings *bindings, size_t offset)
{
    int64_t word;
    memcpy(&word, (const char *)bindings + offset, sizeof word);
    return word;
}

static void write_sum(Text *text, const Probes *probes, const void *in_base, bool fixed_m)
{
    size_t offset = (size_t)((const char *)in_base - (const char *)&probes->base), start = text->length;
    int64_t base = word_at(&probes->base, offset), constant = base, predicted = base;
    for (int i = fixed_m; i < probes->trace->input_count; i++) {
        const Input *input = &probes->trace->inputs[i];
        int64_t multiple = (word_at(&probes->nudged[i], offset) - base) / NUDGE;
        if (multiple == 0)
            continue;
        constant -=
            multiple * (input->kind == INPUT_REAL ? (int64_t) * (double *)input->field : value_of(input));
        predicted += multiple * distance_in_all(probes, i);
        text_add(text, text->length > start ? " + " : "");
        if (multiple != 1)
            text_format(text, "%" PRId64 " * ", multiple);
        text_format(text, "%s%s", input->kind == INPUT_REAL ? "(int64_t)" : "", input->name);
    }
    if (constant || text->length == start)
        text_format(text, "%s%" PRId64, text->length > start ? " + " : "", constant);
    if (!fixed_m && predicted != word_at(&probes->all_nudged, offset))
        arena_fail(text->arena, TG_ERROR_COMPILE,
                   "a kernel's argument is not the sum %s that it seemed, so it cannot be exported; this is "
                   "a fault in tilegen",
                   text->data + start);
}

static void write_real(Text *text, const Probes *probes, int scalar)
{
    double base = probes->base.scalars[scalar].real;
    for (int i = 0; i < probes->trace->input_count; i++)
        if (probes->trace->inputs[i].kind == INPUT_REAL &&
            probes->nudged[i].scalars[scalar].real == base + NUDGE) {
            text_add(text, probes->trace->inputs[i].name);
            return;
        }
    text_real(text, base, false);
}

void trace_step(Trace *trace, const Route *route, int step, int64_t min_m, int64_t max_m, Text *scalars,
                Text *tensors)
{
    const Signature *signature = kernel_signature(&route->kernels[step]);
    Probes *probes = ARENA_NEW(scalars->arena, Probes, 1);
    probes->trace = trace;
    probes->min_m = min_m;
    probes->max_m = max_m;
    probe(probes, trace, route, step);
    for (int i = 0; i < signature->scalar_count; i++) {
        bool real = type_is_float(signature->scalars[i].type);
        text_add(scalars, real ? "{0, " : "{");
        if (real)
            write_real(scalars, probes, i);
        else
            write_sum(scalars, probes, &probes->base.scalars[i].integer, false);
        text_add(scalars, real ? "}, " : ", 0}, ");
    }
    for (int i = 0; i < signature->tensor_count; i++) {
        const TensorValue *tensor = &probes->base.tensors[i];
        bool in_workspace = tensor->data != probes->nudged[INPUT_WORKSPACE].tensors[i].data;
        text_add(tensors, "{");
        write_sum(tensors, probes, (const void *)&tensor->data, in_workspace);
        for (int axis = 0; axis < signature->tensors[i].rank; axis++) {
            text_add(tensors, axis ? ", " : ", {");
            write_sum(tensors, probes, &tensor->strides[axis], in_workspace);
        }
        text_add(tensors, "}}, ");
    }
}
