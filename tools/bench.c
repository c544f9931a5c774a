#include "tools/job.h"
#include "tools/measure.h"

enum { KEY_SHAPES = FIRST_COMMAND_KEY, KEY_VS, KEY_CSV, KEY_SVG, KEY_ROUNDS, KEY_FLOPS };
enum { DEFAULT_ROUNDS = 11 };

typedef struct BenchJob {
    Bench bench;
    bool versus;
    const char *csv, *svg;
    double flops;
    Result *row; /* the one under way */
} BenchJob;

static const struct argp_option flags[] = {
    {"shapes", KEY_SHAPES, "FILE.csv", 0, "A list of products", 1},
    {"vs", KEY_VS, "cublaslt", 0, "Time cuBLASLt beside each", 1},
    {"csv", KEY_CSV, "FILE", 0, "Save the results", 1},
    {"svg", KEY_SVG, "FILE", 0, "Draw them", 1},
    {"rounds", KEY_ROUNDS, "N", 0, "Timings to take the median of. Default 11", 1},
    {"flops", KEY_FLOPS, "COUNT", 0, "Operations in one launch of the .tile kernel, to print its rate", 1},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    static const char *const peers[] = {"cublaslt"};
    BenchJob *job = state->input;
    Options *options = &job->bench.options;
    switch (key) {
    case ARGP_KEY_INIT:
        runner_connect(state, options, &job->bench.gpu);
        break;
    case ARGP_KEY_ARG:
        option_file(state, options, text);
        break;
    case KEY_SHAPES:
        options->shapes = text;
        break;
    case KEY_VS:
        option_choice(state, options->product_flag = "--vs", text, peers, COUNT_OF(peers));
        job->versus = true;
        break;
    case KEY_CSV:
        options->product_flag = "--csv";
        job->csv = text;
        break;
    case KEY_SVG:
        options->product_flag = "--svg";
        job->svg = text;
        break;
    case KEY_ROUNDS:
        job->bench.rounds = (int)option_integer(state, "--rounds", text, 1, 10000);
        break;
    case KEY_FLOPS:
        job->flops = option_real(state, "--flops", text);
        if (job->flops <= 0)
            argp_error(state, "--flops takes a number above 0, not '%s'", text);
        break;
    case ARGP_KEY_END:
        if (job->csv && job->svg && strcmp(job->csv, "-") == 0 && strcmp(job->svg, "-") == 0)
            argp_error(state, "--csv and --svg cannot both go to stdout: name a file for one");
        if (job->flops > 0 && !options->file)
            argp_error(state, "--flops is for a .tile file: a product's count is known");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void bench_kernel(Cli *cli, BenchJob *job)
{
    Bench *bench = &job->bench;
    runner_open_gpu(cli, &bench->gpu, &bench->options.config);
    double us = measure_kernel(cli, bench);
    printf("%s on the %s: %.2f us", bench->options.file, bench->gpu.name, us);
    if (job->flops > 0)
        printf(", %.1f TFLOP/s", job->flops / us / 1e6);
    puts("; its result is not checked");
}

static Results blank_results(Cli *cli, const ShapeList *list)
{
    Results results = {.items = ARENA_NEW(cli->arena, Result, list->count), .count = list->count};
    for (int i = 0; i < list->count; i++) {
        const tg_problem *problem = &list->items[i].problem;
        if (!problem->m || !problem->n || !problem->batch)
            arena_fail(cli->arena, TG_ERROR_INPUT,
                       "%s has an empty result, so there is nothing to time: remove it",
                       problem_text(cli->arena, problem));
        results.items[i].shape = list->items[i];
    }
    return results;
}

static void measure_row(Cli *cli, void *context)
{
    BenchJob *job = context;
    measure_product(cli, &job->bench, job->row);
}

static void save(Cli *cli, Output *output, Text text)
{
    output_write(cli, output, text.data, text.length);
}

static void bench_products(Cli *cli, BenchJob *job)
{
    Bench *bench = &job->bench;
    ShapeList list = job_problems(cli, &bench->options);
    Results results = blank_results(cli, &list);
    Output *csv = job->csv ? output_declare(cli, job->csv) : NULL;
    Output *svg = job->svg ? output_declare(cli, job->svg) : NULL;
    bool prints_table = !(csv && strcmp(job->csv, "-") == 0) && !(svg && strcmp(job->svg, "-") == 0);
    runner_open_gpu(cli, &bench->gpu, &bench->options.config);
    job_check_rows(cli, &bench->options, &list);
    results.gpu = bench->gpu.name;
    if (job->versus) {
        bench->cublas = cublas_open(cli, &bench->gpu);
        bool plain = bench->options.problem.epilogue || bench->options.problem.narrowing;
        results.peer = arena_format(cli->arena, "cuBLASLt %s%s", cublas_version(bench->cublas),
                                    plain ? " on the plain product" : "");
    }

    int failures = 0;
    if (prints_table)
        table_print_head(&results);
    for (int i = 0; i < results.count; i++) {
        job->row = &results.items[i];
        const char *label = problem_text(cli->arena, &job->row->shape.problem);
        progress("timing %s, %d of %d", label, i + 1, results.count);
        if (cli_scope(cli, measure_row, job) != TG_OK) {
            note("%s: %s", label, error_message());
            failures++;
        }
        progress_clear();
        if (prints_table)
            table_print_row(cli->arena, &results, job->row);
    }
    if (prints_table)
        table_print_means(&results);
    if (csv)
        save(cli, csv, results_csv(cli->arena, &results));
    if (svg)
        save(cli, svg, results_svg(cli->arena, &results));
    if (failures == 0)
        return;
    if (failures < results.count)
        outputs_commit(cli); /* the other rows' times still stand */
    arena_fail(cli->arena, TG_ERROR_DEVICE, "%d of %d rows failed", failures, results.count);
}

void command_bench(Cli *cli)
{
    static const struct argp parser = {
        .options = flags,
        .parser = parse_flag,
        .args_doc = "[FILE.tile]",
        .doc = "Time products on a GPU and check their results, or time a .tile kernel."
               "\vExample: tilegen bench --shapes layers.csv --vs cublaslt --csv times.csv",
        .children = runner_children,
    };
    BenchJob *job = ARENA_NEW(cli->arena, BenchJob, 1);
    job->bench = (Bench){.options = options_new(cli), .rounds = DEFAULT_ROUNDS};
    cli_parse(cli, &parser, job);
    options_check(cli, &job->bench.options);
    if (job->bench.options.file)
        bench_kernel(cli, job);
    else
        bench_products(cli, job);
}
