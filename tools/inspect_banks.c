/* Bank conflicts, counted by running the kernel in the simulator. They depend on the tiles and not on how
 * many there are, so small sizes will do. */
#include <stdlib.h>

#include "tools/inspect.h"
#include "tools/kernel_args.h"
#include "tools/runner.h"

/* A size keeps its remainder by this, and with it the alignment of the rows. */
enum { ALIGNMENT_PERIOD = 32 };
enum { MOST_STEPS = 50000000 }; /* in a block: ample for such sizes, and soon reached by an endless loop */
#define SAMPLE_EXTENT "256"

typedef struct Trial {
    Arena *arena; /* which outlives the trial's scope */
    Options options;
    const tg_kernel *kernel;
    const char *name;
    Banks banks;
} Trial;

static int64_t shrunk(int64_t size, int64_t enough)
{
    int64_t small = round_up(enough > 0 ? enough : 1, ALIGNMENT_PERIOD) + size % ALIGNMENT_PERIOD;
    return size < small ? size : small;
}

/* Each reads the start of its own memory. */
static void shrink_args(Arena *arena, tg_problem *problem)
{
    tg_arg *args = ARENA_NEW(arena, tg_arg, problem->arg_count);
    const int64_t extents[] = {output_width(problem), problem->m, problem->batch};
    for (int i = 0; i < problem->arg_count; i++) {
        args[i] = problem->args[i];
        for (int axis = 0; axis < args[i].rank && axis < COUNT_OF(extents); axis++)
            if (args[i].shape[args[i].rank - 1 - axis] > 1)
                args[i].shape[args[i].rank - 1 - axis] = extents[axis];
    }
    problem->args = args;
}

static void run_product(Cli *cli, Trial *trial, const Runner *runner)
{
    tg_config config = tg_config_init();
    arena_check(cli->arena, tg_kernel_get_config(trial->kernel, &config));
    config.sim = runner->sim;
    tg_problem problem = trial->options.problem;
    job_complete(&problem);
    job_bind_args(cli, &trial->options, &problem);
    int64_t steps = (int64_t)max_int(config.stages, 2) * max_int(config.split_k, 1);
    problem.m = shrunk(problem.m, config.tile_m);
    problem.n = shrunk(problem.n, config.tile_n);
    problem.k = shrunk(problem.k, config.tile_k * steps);
    problem.batch = problem.batch > 2 ? 2 : problem.batch;
    shrink_args(cli->arena, &problem);
    operands_fill(cli->arena, &problem);
    trial->banks.sample = problem_text(trial->arena, &problem);
    runner_multiply(cli, runner, &problem, &config);
}

static bool is_bound(const Bindings *bindings, const char *name)
{
    for (int i = 0; i < bindings->count; i++)
        if (strcmp(bindings->items[i].name, name) == 0)
            return true;
    return false;
}

/* A size that neither a flag nor a tensor gives is 1 on a leading axis, and small on the last two. A real
 * scalar is 1. Other integers may steer the kernel, so they are not guessed. */
static void choose_sizes(Cli *cli, Trial *trial)
{
    tg_kernel_info info = {.size = sizeof info};
    arena_check(cli->arena, tg_kernel_get_info(trial->kernel, &info));
    Bindings given = trial->options.args, settled = {0}, *args = &trial->options.args;
    args->items = ARENA_NEW(cli->arena, tg_define, given.count + info.parameter_count);
    settled.items = ARENA_NEW(cli->arena, tg_define, info.parameter_count * TG_MAX_RANK);
    for (int i = 0; i < given.count; i++)
        args->items[i] = given.items[i];
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < info.parameter_count; i++) {
            tg_parameter tensor = {.size = sizeof tensor};
            arena_check(cli->arena, tg_kernel_get_parameter(trial->kernel, i, &tensor));
            if (tensor.rank == 0 && type_is_float(tensor.type) && !is_bound(args, tensor.name))
                args->items[args->count++] = (tg_define){tensor.name, "1"};
            for (int axis = 0; axis < tensor.rank; axis++) {
                tg_define size = {tensor.extent_names[axis], axis + 2 < tensor.rank ? "1" : SAMPLE_EXTENT};
                if (size.name && pass == 0 && is_bound(&given, tensor.name))
                    settled.items[settled.count++] = size;
                else if (size.name && pass == 1 && !is_bound(&settled, size.name) &&
                         !is_bound(args, size.name))
                    args->items[args->count++] = size;
            }
        }
}

static void destroy_kernel(void *kernel)
{
    tg_kernel_destroy(kernel);
}

static void run_tile_kernel(Cli *cli, Trial *trial, const Runner *runner)
{
    choose_sizes(cli, trial);
    Text sample = text_new(trial->arena);
    for (int i = 0; i < trial->options.args.count; i++)
        text_format(&sample, "%s%s=%s", i ? ", " : "", trial->options.args.items[i].name,
                    trial->options.args.items[i].value);
    trial->banks.sample = sample.length ? sample.data : "its fixed sizes";
    const tg_config *config = &trial->options.config;
    tg_kernel *kernel;
    trial->options.config.sim = runner->sim;
    arena_check(cli->arena,
                tg_kernel_from_tile(&kernel, tg_kernel_source(trial->kernel), trial->options.file,
                                    trial->options.defines.items, trial->options.defines.count, config));
    cli_defer(cli, destroy_kernel, kernel);
    KernelArgs args = kernel_args_load(cli, &trial->options, kernel, true);
    arena_check(cli->arena, tg_kernel_launch(kernel, args.items, args.count, NULL));
}

static void note_conflicts(void *user, const char *kernel, int ptx_line, int tile_line, uint64_t count)
{
    (void)ptx_line;
    Trial *trial = user;
    Banks *banks = &trial->banks;
    bool own = strcmp(kernel, trial->name) == 0;
    ConflictSite site = {.line = own ? tile_line : 0};
    snprintf(site.kernel, sizeof site.kernel, "%s", own ? "" : kernel);
    int at = 0;
    while (at < banks->site_count &&
           (banks->sites[at].line != site.line || strcmp(banks->sites[at].kernel, site.kernel) != 0))
        at++;
    if (at == banks->site_count && at < MAX_CONFLICT_SITES)
        banks->sites[banks->site_count++] = site;
    if (at < banks->site_count)
        banks->sites[at].count += count;
}

static int compare_sites(const void *left, const void *right)
{
    const ConflictSite *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : a->line - b->line;
}

static void run_trial(Cli *cli, void *context)
{
    Trial *trial = context;
    Runner *runner = ARENA_NEW(cli->arena, Runner, 1);
    *runner = (Runner){.device = DEVICE_SIMULATOR,
                       .settings = {.size = sizeof runner->settings,
                                    .max_steps = MOST_STEPS,
                                    .conflicts = note_conflicts,
                                    .user = trial}};
    runner_open(cli, runner, &trial->options.config);
    (trial->options.file ? run_tile_kernel : run_product)(cli, trial, runner);
    tg_sim_stats stats = {.size = sizeof stats};
    arena_check(cli->arena, tg_sim_get_stats(runner->sim, &stats));
    trial->banks.accesses = stats.shared_accesses;
    trial->banks.conflicts = stats.bank_conflicts;
}

Banks measure_banks(Cli *cli, const Options *options, const tg_kernel *kernel)
{
    tg_kernel_info info = {.size = sizeof info};
    arena_check(cli->arena, tg_kernel_get_info(kernel, &info));
    Trial trial = {.arena = cli->arena, .options = *options, .kernel = kernel, .name = info.name};
    trial.options.config.arch = info.arch;
    tg_status status = cli_scope(cli, run_trial, &trial);
    const char *cure = status == TG_ERROR_INPUT && options->file ? "; --arg NAME=VALUE gives arguments" : "";
    if (status != TG_OK)
        return (Banks){.missing = arena_format(cli->arena, "the run in the simulator failed: %s%s",
                                               error_message(), cure)};
    qsort(trial.banks.sites, (size_t)trial.banks.site_count, sizeof(ConflictSite), compare_sites);
    return trial.banks;
}
