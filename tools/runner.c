#include "tools/runner.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

#include "tools/job.h"

enum { KEY_DEVICE = 0x200, KEY_CARD, KEY_SEED, KEY_SMS, KEY_MAX_STEPS };
/* The first estimates, made while blocks are still starting, can be far too high. */
enum { LONG_WAIT_SECONDS = 120, REPORTS_BEFORE_WARNING = 5 };

typedef struct Allocation {
    const Runner *runner;
    DevicePointer address;
} Allocation;

/* ---- Flags ---- */

static const struct argp_option flags[] = {
    {NULL, 0, NULL, 0, "The device:", 5},
    {"device", KEY_DEVICE, "auto|sim|N", 0, "GPU number N, or the simulator. Default: GPU 0 if there is one",
     5},
    {"sim-card", KEY_CARD, "sm_XX", 0, "The card to simulate. Default: the kernel's target", 5},
    {"sim-seed", KEY_SEED, "N", 0, "Seed of the simulator's schedule", 5},
    {"sim-sms", KEY_SMS, "N", 0, "SMs that the simulated card has", 5},
    {"sim-max-steps", KEY_MAX_STEPS, "N", 0, "Warp instructions after which a block is stopped", 5},
    {0},
};

static int parse_device(struct argp_state *state, const char *text)
{
    if (isdigit((unsigned char)*text))
        return (int)option_integer(state, "--device", text, 0, SHRT_MAX);
    if (strcasecmp(text, "auto") != 0 && strcasecmp(text, "sim") != 0)
        argp_error(state, "--device takes auto, sim or a GPU's number, not '%s'", text);
    return strcasecmp(text, "sim") == 0 ? DEVICE_SIMULATOR : DEVICE_AUTO;
}

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    Runner *runner = state->input;
    tg_sim_settings *settings = &runner->settings;
    const char **flag = &runner->simulator_flag;
    switch (key) {
    case KEY_DEVICE:
        runner->device = parse_device(state, text);
        break;
    case KEY_CARD:
        *flag = "--sim-card";
        settings->card = text;
        break;
    case KEY_SEED:
        settings->seed = (uint64_t)option_integer(state, *flag = "--sim-seed", text, 0, INT64_MAX);
        break;
    case KEY_SMS:
        settings->sm_count = (int)option_integer(state, *flag = "--sim-sms", text, 1, 1024);
        break;
    case KEY_MAX_STEPS:
        settings->max_steps = (uint64_t)option_integer(state, *flag = "--sim-max-steps", text, 1, INT64_MAX);
        break;
    case ARGP_KEY_END:
        if (*flag && runner->device >= 0)
            argp_error(state, "%s is for the simulator, but --device names GPU %d", *flag, runner->device);
        if (*flag)
            runner->device = DEVICE_SIMULATOR;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp runner_argp = {.options = flags, .parser = parse_flag};
const struct argp_child runner_children[] = {
    {.argp = &problem_argp}, {.argp = &config_argp}, {.argp = &runner_argp}, {0}};

void runner_connect(struct argp_state *state, Options *options, Runner *runner)
{
    *runner = (Runner){.device = DEVICE_AUTO, .settings = {.size = sizeof runner->settings}};
    options_connect(state, options);
    state->child_inputs[2] = runner;
}

/* ---- Opening ---- */

static void show_progress(void *user, double fraction, double seconds_left)
{
    static int long_reports;
    (void)user;
    if (seconds_left > LONG_WAIT_SECONDS && ++long_reports == REPORTS_BEFORE_WARNING) {
        bool hours = seconds_left > 2 * 3600;
        note("the simulator needs about %.0f %s for this; a GPU or smaller sizes would be quicker",
             seconds_left / (hours ? 3600 : 60), hours ? "hours" : "minutes");
    }
    progress("simulating: %.0f%%, %.0f s left", 100 * fraction, seconds_left);
}

static void close_simulator(void *sim)
{
    progress_clear();
    tg_sim_destroy(sim);
}

static void open_simulator(Cli *cli, Runner *runner)
{
    runner->settings.progress = show_progress;
    arena_check(cli->arena, tg_sim_create(&runner->sim, &runner->settings));
    cli_defer(cli, close_simulator, runner->sim);
    snprintf(runner->name, sizeof runner->name, "simulator");
}

/* The context is left for the process's end to release. */
static void open_gpu(Cli *cli, Runner *runner)
{
    arena_check(cli->arena, driver_open(&runner->driver));
    const Driver *driver = runner->driver;
    int count;
    runner_check(cli, runner, driver->device_count(&count), "count the GPUs");
    if (runner->device >= count)
        arena_fail(cli->arena, TG_ERROR_INPUT, "there is no GPU %d: --device takes 0 to %d here, or sim",
                   runner->device, count - 1);
    DriverContext context;
    runner_check(cli, runner, driver->device_get(&runner->device, max_int(runner->device, 0)),
                 "find the GPU");
    runner_check(cli, runner, driver->primary_retain(&context, runner->device), "open the GPU");
    runner_check(cli, runner, driver->context_push(context), "enter the GPU's context");
    runner_check(cli, runner, driver->device_name(runner->name, sizeof runner->name - 1, runner->device),
                 "ask for the GPU's name");
    /* A blocking stream, so that it waits for uploads, which end on the default stream. */
    runner_check(cli, runner, driver->stream_create(&runner->stream, 0), "create a stream");
}

void runner_open(Cli *cli, Runner *runner, tg_config *config)
{
    const Driver *driver;
    if (runner->device == DEVICE_AUTO && driver_open(&driver) != TG_OK) {
        note("there is no GPU, so this runs in the simulator; `tilegen doctor' says why");
        runner->device = DEVICE_SIMULATOR;
    }
    if (runner->device == DEVICE_SIMULATOR)
        open_simulator(cli, runner);
    else
        open_gpu(cli, runner);
    config->sim = runner->sim;
}

void runner_open_gpu(Cli *cli, Runner *runner, tg_config *config)
{
    if (runner->device == DEVICE_SIMULATOR)
        arena_fail(
            cli->arena, TG_ERROR_INPUT,
            "the simulator does not model time, so %s needs a GPU; `tilegen run --check' works without one",
            cli->argv[0]);
    if (driver_open(&runner->driver) != TG_OK)
        arena_fail(cli->arena, TG_ERROR_UNAVAILABLE,
                   "%s needs a GPU, and there is none; `tilegen doctor' says why", cli->argv[0]);
    runner_open(cli, runner, config);
}

void runner_check(Cli *cli, const Runner *runner, DriverResult result, const char *action)
{
    arena_check(cli->arena, driver_check(runner->driver, result, action));
}

int runner_attribute(Cli *cli, const Runner *runner, int attribute)
{
    int value = 0;
    runner_check(cli, runner, runner->driver->device_attribute(&value, attribute, runner->device),
                 "ask for the GPU's properties");
    return value;
}

/* ---- Memory ---- */

static void free_allocation(void *object)
{
    const Allocation *allocation = object;
    if (allocation->address)
        allocation->runner->driver->free(allocation->address);
}

void *runner_allocate(Cli *cli, const Runner *runner, size_t bytes)
{
    if (runner->sim)
        return arena_alloc(cli->arena, bytes + 1, 1);
    Allocation *allocation = ARENA_NEW(cli->arena, Allocation, 1);
    allocation->runner = runner;
    cli_defer(cli, free_allocation, allocation);
    runner_check(cli, runner, runner->driver->allocate(&allocation->address, bytes ? bytes : 1),
                 arena_format(cli->arena, "allocate %zu bytes on the GPU", bytes));
    return (void *)(uintptr_t)allocation->address;
}

void *runner_upload(Cli *cli, const Runner *runner, const Tensor *tensor)
{
    if (runner->sim || !tensor->data)
        return tensor->data;
    size_t bytes = tensor_bytes(tensor);
    void *address = runner_allocate(cli, runner, bytes);
    if (bytes)
        runner_check(cli, runner, runner->driver->upload((uintptr_t)address, tensor->data, bytes),
                     "copy an array to the GPU");
    return address;
}

void runner_wait(Cli *cli, const Runner *runner)
{
    if (runner->driver)
        runner_check(cli, runner, runner->driver->synchronize(runner->stream), "finish the kernel");
}

void runner_download(Cli *cli, const Runner *runner, const Tensor *tensor, const void *address)
{
    runner_wait(cli, runner);
    size_t bytes = tensor_bytes(tensor);
    if (runner->driver && bytes)
        runner_check(cli, runner, runner->driver->download(tensor->data, (uintptr_t)address, bytes),
                     "copy a result from the GPU");
}

tg_plan *runner_multiply(Cli *cli, const Runner *runner, const tg_problem *problem, const tg_config *config)
{
    tg_plan *plan = job_plan(cli, problem, config);
    Tensor operands[OPERAND_COUNT];
    void *addresses[OPERAND_COUNT];
    for (Operand which = 0; which < OPERAND_COUNT; which++) {
        operands[which] = operand_tensor(problem, which);
        addresses[which] = runner_upload(cli, runner, &operands[which]);
    }
    tg_problem placed = *problem;
    operands_point_at(&placed, addresses);
    tg_arg *args = ARENA_NEW(cli->arena, tg_arg, problem->arg_count);
    for (int i = 0; i < problem->arg_count; i++) {
        Tensor tensor = arg_tensor(&problem->args[i]);
        args[i] = problem->args[i];
        args[i].data = runner_upload(cli, runner, &tensor);
    }
    placed.args = args;
    size_t workspace_bytes = tg_plan_workspace_size(plan);
    void *workspace = runner_allocate(cli, runner, workspace_bytes);
    arena_check(cli->arena, tg_plan_launch(plan, &placed, workspace, workspace_bytes, runner->stream));
    runner_download(cli, runner, &operands[OPERAND_D], placed.d);
    return plan;
}
