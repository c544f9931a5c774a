#include <inttypes.h>
#include <unistd.h>

#include "tools/check.h"
#include "tools/kernel_args.h"
#include "tools/product_files.h"
#include "tools/runner.h"

enum { KEY_CHECK = FIRST_COMMAND_KEY, KEY_OUT };

typedef struct Run {
    Options options;
    Runner runner;
    ProductFiles files;
    const char *output;
    Bindings outs;
    bool check, verbose;
} Run;

static const struct argp_option flags[] = {
    {NULL, 'c', "C.npy", 0, "The matrix to add", 1},
    {"output", 'o', "D.npy", 0, "Where the product goes; - is stdout", 1},
    {"out", KEY_OUT, "NAME=FILE.npy", 0, "Where a tensor of the .tile kernel goes", 1},
    {"check", KEY_CHECK, NULL, 0, "Hold the product against f64: all of it, or a sample of a large one", 1},
    {"verbose", 'v', NULL, 0, "Say which kernel ran and where it came from", 1},
    {0},
};

static void sort_files(struct argp_state *state, Run *run)
{
    if (!run->files.a || run->files.b)
        return;
    const char *extension = strrchr(run->files.a, '.');
    if (extension && strcasecmp(extension, ".npy") == 0)
        argp_error(state, "a product takes two files, A.npy and B.npy, but got only '%s'", run->files.a);
    run->options.file = run->files.a;
}

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    Run *run = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        runner_connect(state, &run->options, &run->runner);
        break;
    case ARGP_KEY_ARG:
        if (run->files.b)
            argp_error(state, "'%s' is a third file: C goes after -c, and D after -o", text);
        *(run->files.a ? &run->files.b : &run->files.a) = text;
        break;
    case ARGP_KEY_END:
        sort_files(state, run);
        break;
    case 'c':
        run->files.c = text;
        run->options.product_flag = "-c";
        break;
    case 'o':
        run->output = text;
        break;
    case KEY_OUT:
        option_binding(state, run->options.arena, "--out", text, &run->outs);
        break;
    case KEY_CHECK:
        run->check = true;
        run->options.product_flag = "--check";
        break;
    case 'v':
        run->verbose = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static Output *declare_array(Cli *cli, const char *path)
{
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "a .npy file is binary, and stdout is a terminal: name a file");
    return output_declare(cli, path);
}

static void describe_run(Cli *cli, const Run *run, const char *what, const tg_kernel *kernel)
{
    if (!run->verbose)
        return;
    note("%s ran on the %s", what, run->runner.name);
    if (kernel)
        describe_kernel(cli, kernel);
}

/* ---- Products ---- */

static void check_product_flags(Cli *cli, const Run *run)
{
    const char *fault = NULL;
    if (run->outs.count)
        fault = "--out is for a .tile kernel: a product's result goes to -o D.npy";
    else if (!run->output && !run->check)
        fault = "the result would be lost: add -o D.npy, or --check";
    else if (run->files.c && !run->files.a)
        fault = "-c needs the files of A and B too";
    else if (run->files.a && !run->files.c && run->options.problem.beta != 0)
        fault = "--beta scales C, and there is none: add -c C.npy";
    else if (!run->files.a && run->options.problem.m == NOT_GIVEN && run->options.problem.n == NOT_GIVEN &&
             run->options.problem.k == NOT_GIVEN)
        fault = "name A.npy and B.npy, or a .tile file, or give -m, -n and -k for random matrices";
    if (fault)
        arena_fail(cli->arena, TG_ERROR_INPUT, "%s", fault);
}

static void report_check(Cli *cli, const tg_problem *problem)
{
    Verdict verdict = check_product(cli->arena, problem);
    check_require(cli->arena, &verdict, "the product");
    if (verdict.unbounded)
        note("warning: %" PRId64
             " elements could not be checked, since their sums may overflow or leave a function's domain",
             verdict.unbounded);
    if (verdict.unbounded && !verdict.checked)
        arena_fail(cli->arena, TG_ERROR_DEVICE, "no element could be checked: scale the data down");
    if (verdict.checked && verdict.degenerate == verdict.checked)
        note("warning: every checked element is zero, infinite or NaN in %s; is the data within its range?",
             type_name(problem->out_dtype));
    if (verdict.loose)
        note("warning: this arithmetic bounds each element only loosely, so the RMS error is the better "
             "guide");
    note("check passed: %s%" PRId64 " of %" PRId64 " elements agree with f64; relative RMS error %.2g",
         verdict.checked + verdict.unbounded < verdict.total ? "a sample of " : "", verdict.checked,
         verdict.total, verdict.rms_error);
}

static void run_product(Cli *cli, Run *run)
{
    check_product_flags(cli, run);
    Output *output = run->output ? declare_array(cli, run->output) : NULL;
    tg_problem problem = run->options.problem;
    if (run->files.c && !run->options.beta_given)
        problem.beta = 1;
    ResultAxes axes = {problem.batch != NOT_GIVEN, true, true};
    if (run->files.a)
        axes = product_files_load(cli, &run->files, &problem);
    job_complete(&problem);
    operands_fill(cli->arena, &problem);
    job_bind_args(cli, &run->options, &problem);

    runner_open(cli, &run->runner, &run->options.config);
    tg_plan *plan = runner_multiply(cli, &run->runner, &problem, &run->options.config);
    describe_run(cli, run, problem_text(cli->arena, &problem), tg_plan_kernel(plan, problem.m));
    if (run->check)
        report_check(cli, &problem);
    if (output)
        save_npy(cli, output, product_result(&problem, axes));
}

/* ---- Tile kernels ---- */

static void run_kernel(Cli *cli, Run *run)
{
    if (run->output)
        arena_fail(cli->arena, TG_ERROR_INPUT, "-o is for a product: a kernel's tensors go to --out NAME=%s",
                   run->output);
    runner_open(cli, &run->runner, &run->options.config);
    tg_kernel *kernel = job_kernel(cli, &run->options);
    KernelArgs args = kernel_args_load(cli, &run->options, kernel, false);
    Output **outputs = ARENA_NEW(cli->arena, Output *, args.count);
    for (const tg_define *out = run->outs.items; out && out < run->outs.items + run->outs.count; out++) {
        if (!kernel_parameter(cli, &args, "--out", out->name)->written)
            arena_fail(cli->arena, TG_ERROR_INPUT, "--out %s: the kernel does not write it", out->name);
        outputs[kernel_args_find(&args, out->name)] = declare_array(cli, out->value);
    }

    Tensor *tensors = ARENA_NEW(cli->arena, Tensor, args.count);
    for (int i = 0; i < args.count; i++) {
        tensors[i] = arg_tensor(&args.items[i]);
        args.items[i].data = runner_upload(cli, &run->runner, &tensors[i]);
    }
    arena_check(cli->arena, tg_kernel_launch(kernel, args.items, args.count, run->runner.stream));
    runner_wait(cli, &run->runner);
    warn_of_spills(kernel);
    describe_run(cli, run, run->options.file, kernel);
    for (int i = 0; i < args.count; i++) {
        if (!outputs[i])
            continue;
        runner_download(cli, &run->runner, &tensors[i], args.items[i].data);
        save_npy(cli, outputs[i], tensors[i]);
    }
    if (run->outs.count == 0)
        note("the kernel ran; --out NAME=FILE.npy would save a result");
}

void command_run(Cli *cli)
{
    static const struct argp parser = {
        .options = flags,
        .parser = parse_flag,
        .args_doc = "A.npy B.npy [-c C.npy] -o D.npy\n"
                    "-m M -n N -k K --check\n"
                    "FILE.tile --arg NAME=VALUE... --out NAME=FILE.npy...",
        .doc = "Multiply the matrices of .npy files or random ones, or run a .tile kernel. With no GPU, it "
               "runs in "
               "the simulator."
               "\vExample: tilegen run x.npy w.npy --trans-b --dtype bf16 -o y.npy --check",
        .children = runner_children,
    };
    Run *run = ARENA_NEW(cli->arena, Run, 1); /* cleanups read the runner after this returns */
    run->options = options_new(cli);
    cli_parse(cli, &parser, run);
    options_check(cli, &run->options);
    if (run->options.file)
        run_kernel(cli, run);
    else
        run_product(cli, run);
}
