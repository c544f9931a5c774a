#include "tools/job.h"
#include "tools/runner.h"

enum { KEY_SHAPES = FIRST_COMMAND_KEY, KEY_SECONDS };

typedef struct Tune {
    Options options;
    Runner runner;
    const char *output;
    double seconds;
    const Shape *row; /* the one under way */
    const char *label;
} Tune;

static const struct argp_option flags[] = {
    {"shapes", KEY_SHAPES, "FILE.csv", 0, "A list of products", 1},
    {"output", 'o', "FILE", 0,
     "The tuning file to add to. Default: the one in the cache, which every run reads", 1},
    {"seconds", KEY_SECONDS, "S", 0, "Time to spend on each product. Default 10", 1},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    Tune *tune = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        runner_connect(state, &tune->options, &tune->runner);
        break;
    case KEY_SHAPES:
        tune->options.shapes = text;
        break;
    case 'o':
        tune->output = text;
        break;
    case KEY_SECONDS:
        tune->seconds = option_real(state, "--seconds", text);
        if (tune->seconds <= 0)
            argp_error(state, "--seconds takes a number above 0, not '%s'", text);
        break;
    case ARGP_KEY_END:
        if (tune->options.config.tuning)
            argp_error(state, "--tuning is for reading results: name the file to add to with -o");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void show_progress(void *user, int done, int total, const char *best_summary, double best_us)
{
    const Tune *tune = user;
    progress("%s: %d of %d, best %.2f us: %s", tune->label, done, total, best_us,
             best_summary ? best_summary : "");
}

static void tune_row(Cli *cli, void *context)
{
    Tune *tune = context;
    tg_problem problem = tune->row->problem;
    job_bind_args(cli, &tune->options, &problem);
    tune->label = problem_text(cli->arena, &problem);
    tg_tune_settings settings = {sizeof settings, tune->seconds, show_progress, tune};
    tg_tune_result result = {.size = sizeof result};
    tg_status status = tg_tune(&problem, &tune->options.config, &settings, &result);
    if (status != TG_OK)
        arena_fail(cli->arena, status, "%s: %s", tune->label, error_message());
    progress_clear();
    printf("%-36s %10.2f %10.2f %6d %8d  %s\n", tune->label, result.default_us, result.best_us, result.timed,
           result.rejected, result.summary);
    fflush(stdout);
}

void command_tune(Cli *cli)
{
    static const struct argp parser = {
        .options = flags,
        .parser = parse_flag,
        .doc =
            "Check and time many configs of each product, and save the fastest for this model of GPU. Config "
            "flags narrow the search."
            "\vExample: tilegen tune --shapes layers.csv -o layers.tuning",
        .children = runner_children,
    };
    Tune *tune = ARENA_NEW(cli->arena, Tune, 1);
    tune->options = options_new(cli);
    cli_parse(cli, &parser, tune);
    options_check(cli, &tune->options);
    ShapeList list = job_problems(cli, &tune->options);
    if (tune->output)
        output_reserve(cli, tune->output);
    runner_open_gpu(cli, &tune->runner, &tune->options.config);
    job_check_rows(cli, &tune->options, &list);

    tune->options.config.tuning = tune->output;
    printf("%-36s %10s %10s %6s %8s  %s\n", "product", "default us", "best us", "timed", "rejected",
           "config");
    for (tune->row = list.items; tune->row < list.items + list.count; tune->row++)
        arena_check(cli->arena, cli_scope(cli, tune_row, tune));
    if (tune->output)
        note("saved in %s; give it to later runs with --tuning, or as tg_config.tuning", tune->output);
    else
        note("saved in the cache folder, where later runs on the %s find it", tune->runner.name);
}
