#include "tools/job.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_EXTENT = 4096 };

void job_complete(tg_problem *problem)
{
    int64_t *sizes[] = {&problem->m, &problem->n, &problem->k};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        if (*sizes[i] == NOT_GIVEN)
            *sizes[i] = DEFAULT_EXTENT;
    if (problem->batch == NOT_GIVEN)
        problem->batch = 1;
    if (!problem->dtype)
        problem->dtype = TG_F16;
    if (!problem->stored_dtype)
        problem->stored_dtype = problem->dtype;
    if (!problem->out_dtype)
        problem->out_dtype = type_default_output(problem->dtype);
    if (!problem->c_dtype)
        problem->c_dtype = problem->out_dtype;
}

ShapeList job_problems(Cli *cli, const Options *options)
{
    ShapeList list = {.count = 1, .ignored = ""};
    if (options->shapes) {
        list = shapes_parse(cli->arena, options->shapes, input_text(cli, options->shapes), &options->problem);
    } else {
        list.items = ARENA_NEW(cli->arena, Shape, 1);
        list.items[0] = (Shape){.group = "", .problem = options->problem};
    }
    if (*list.ignored)
        note("%s: ignoring %s; the columns are group, m, n, k, batch, dtype, out_dtype and layout",
             options->shapes, list.ignored);
    for (int i = 0; i < list.count; i++)
        job_complete(&list.items[i].problem);
    return list;
}

const char *problem_text(Arena *arena, const tg_problem *problem)
{
    return arena_format(arena, "%" PRId64 "x%" PRId64 "x%" PRId64 " %s %s%s", problem->m, problem->n,
                        problem->k, type_name(problem->dtype), layout_name(problem),
                        problem->batch == 1 ? "" : arena_format(arena, ", batch %" PRId64, problem->batch));
}

/* ---- Arrays in files ---- */

Npy load_npy(Cli *cli, const char *path)
{
    return npy_read(cli->arena, path, input_open(cli, path));
}

Tensor round_npy(Cli *cli, const Npy *npy, tg_type type)
{
    int64_t overflows;
    Tensor tensor = npy_convert(cli->arena, npy, type, &overflows);
    if (overflows)
        note("warning: %s has %" PRId64
             " values beyond %g, where %s ends; scale the data or use a wider type",
             npy->path, overflows, element_largest(type), type_name(type));
    return tensor;
}

void save_npy(Cli *cli, Output *output, Tensor tensor)
{
    Text header = npy_prepare(cli->arena, &tensor);
    output_write(cli, output, header.data, header.length);
    output_write(cli, output, tensor.data, tensor_bytes(&tensor));
}

/* ---- Arguments ---- */

static bool parse_extent(const char *word, const tg_problem *problem, int64_t *extent)
{
    char *end;
    *extent = strtoll(word, &end, 10);
    if (isdigit((unsigned char)*word))
        return !*end && *extent <= MAX_EXTENT;
    if (!problem)
        return false;
    const struct {
        const char *name;
        int64_t extent;
    } named[] = {{"m", problem->m}, {"n", output_width(problem)}, {"batch", problem->batch}};
    for (int i = 0; i < COUNT_OF(named); i++) {
        *extent = named[i].extent;
        if (strcasecmp(word, named[i].name) == 0)
            return true;
    }
    return false;
}

/* From TYPE[SHAPE]. */
static Tensor random_tensor(Arena *arena, const tg_define *binding, const tg_problem *problem)
{
    char *rest = arena_string(arena, binding->value, strlen(binding->value) - 1);
    tg_type type = type_from_name(strsep(&rest, "["));
    int64_t shape[TG_MAX_RANK];
    int rank = 0;
    bool valid = type != TG_TYPE_DEFAULT && rest;
    const char *last = "";
    for (char *word; valid && (word = strtok_r(rest, ", ", &rest)); last = word)
        valid = rank < TG_MAX_RANK && parse_extent(word, problem, &shape[rank++]);
    if (valid && (strcasecmp(last, "m") == 0 || strcasecmp(last, "batch") == 0))
        arena_fail(arena, TG_ERROR_INPUT,
                   "--arg %s=%s: the last axis runs along n; a value for each row is TYPE[m,1], and for each "
                   "matrix TYPE[batch,1,1]",
                   binding->name, binding->value);
    if (!valid)
        arena_fail(arena, TG_ERROR_INPUT,
                   "--arg %s=%s: write a type and at most %d sizes up to %d, such as f16[64,128]%s",
                   binding->name, binding->value, TG_MAX_RANK, MAX_EXTENT,
                   problem ? "; a size may be m, n or batch" : "");
    uint64_t seed = 0;
    for (const char *letter = binding->name; *letter; letter++)
        seed = random_next(&seed) + (unsigned char)*letter;
    Tensor tensor = tensor_new(arena, type, rank, shape);
    tensor_randomize(&tensor, seed);
    return tensor;
}

static tg_type epilogue_type(const Npy *npy, const tg_problem *problem)
{
    tg_type type = npy_type(npy);
    if (type == TG_TYPE_DEFAULT)
        return npy->item_bytes == 2 ? TG_BF16 : problem->dtype;
    return type == TG_I64 ? TG_F64 : type;
}

tg_arg load_arg(Cli *cli, const tg_define *binding, tg_type type, const tg_problem *problem)
{
    const char *text = binding->value, *end;
    double value = parse_real(text, &end);
    if (!*end)
        return tg_arg_scalar(binding->name, value);
    Tensor tensor;
    if (text[strlen(text) - 1] == ']') {
        tensor = random_tensor(cli->arena, binding, problem);
    } else {
        if (access(text, F_OK) != 0)
            arena_fail(cli->arena, TG_ERROR_INPUT,
                       "--arg %s=%s is not a number, a file that exists or a TYPE[SHAPE]", binding->name,
                       text);
        Npy npy = load_npy(cli, text);
        tensor = round_npy(cli, &npy, type ? type : epilogue_type(&npy, problem));
    }
    return tg_arg_tensor(binding->name, tensor.data, tensor.type, tensor.rank, tensor.shape);
}

Tensor arg_tensor(const tg_arg *arg)
{
    Tensor tensor = {.type = arg->type, .rank = arg->rank, .data = arg->data};
    memcpy(tensor.shape, arg->shape, sizeof tensor.shape);
    return tensor;
}

void job_bind_args(Cli *cli, const Options *options, tg_problem *problem)
{
    tg_arg *args = ARENA_NEW(cli->arena, tg_arg, options->args.count);
    for (int i = 0; i < options->args.count; i++)
        args[i] = load_arg(cli, &options->args.items[i], TG_TYPE_DEFAULT, problem);
    problem->args = args;
    problem->arg_count = options->args.count;
}

/* ---- Kernels ---- */

static void destroy_kernel(void *kernel)
{
    tg_kernel_destroy(kernel);
}

tg_kernel *job_kernel(Cli *cli, const Options *options)
{
    tg_kernel *kernel;
    if (options->file) {
        arena_check(cli->arena,
                    tg_kernel_from_tile(&kernel, input_text(cli, options->file), options->file,
                                        options->defines.items, options->defines.count, &options->config));
    } else {
        tg_problem problem = options->problem;
        job_complete(&problem);
        job_bind_args(cli, options, &problem);
        arena_check(cli->arena, tg_kernel_from_problem(&kernel, &problem, &options->config));
    }
    cli_defer(cli, destroy_kernel, kernel);
    return kernel;
}

static void destroy_plan(void *plan)
{
    tg_plan_destroy(plan);
}

tg_plan *job_plan(Cli *cli, const tg_problem *problem, const tg_config *config)
{
    tg_plan *plan;
    arena_check(cli->arena, tg_plan_create(&plan, problem, config));
    cli_defer(cli, destroy_plan, plan);
    warn_of_spills(tg_plan_kernel(plan, problem->m));
    return plan;
}

static void build_kernel(Cli *cli, void *options)
{
    job_kernel(cli, options);
}

void job_check_rows(Cli *cli, const Options *options, const ShapeList *list)
{
    Options row = *options;
    for (int i = 0; i < list->count; i++) {
        row.problem = list->items[i].problem;
        tg_status status = cli_scope(cli, build_kernel, &row);
        if (status != TG_OK && options->shapes)
            error_set(status, "%s:%d: %s", options->shapes, list->items[i].line, error_message());
        arena_check(cli->arena, status);
    }
}

void describe_kernel(Cli *cli, const tg_kernel *kernel)
{
    static const char *const origins[] = {[TG_COMPILED] = "compiled",
                                          [TG_FROM_DISK] = "read from the disk cache",
                                          [TG_FROM_MEMORY] = "found in memory"};
    tg_kernel_info info = {.size = sizeof info};
    arena_check(cli->arena, tg_kernel_get_info(kernel, &info));
    note("%s for %s%s%s", info.name, info.arch, *info.summary ? ": " : "", info.summary);
    if (info.origin == TG_NOT_COMPILED)
        note("written in %.1f ms", info.build_ms);
    else
        note("written in %.1f ms, %s in %.1f ms; %d registers a thread", info.build_ms, origins[info.origin],
             info.compile_ms, info.registers);
}

void warn_of_spills(const tg_kernel *kernel)
{
    tg_kernel_info info = {.size = sizeof info};
    if (kernel && tg_kernel_get_info(kernel, &info) == TG_OK && info.spill_bytes > 0)
        note("warning: the kernel spills %d bytes of registers a thread, which is slow; a smaller tile or "
             "more warps would fit",
             info.spill_bytes);
}
