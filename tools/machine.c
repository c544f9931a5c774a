#include "tools/machine.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

#include "tools/job.h"

enum { KEY_DEVICE = 0x200, KEY_CARD, KEY_SEED, KEY_SMS, KEY_MAX_STEPS };
enum { LONG_WAIT_SECONDS = 120 };

typedef struct Allocation {
    const Machine *machine;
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
    Machine *machine = state->input;
    tg_sim_settings *settings = &machine->settings;
    const char **flag = &machine->simulator_flag;
    switch (key) {
    case KEY_DEVICE:
        machine->device = parse_device(state, text);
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
        if (*flag && machine->device >= 0)
            argp_error(state, "%s is for the simulator, but --device names GPU %d", *flag, machine->device);
        if (*flag)
            machine->device = DEVICE_SIMULATOR;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp machine_argp = {.options = flags, .parser = parse_flag};
const struct argp_child machine_children[] = {
    {.argp = &problem_argp}, {.argp = &config_argp}, {.argp = &machine_argp}, {0}};

void machine_connect(struct argp_state *state, Options *options, Machine *machine)
{
    *machine = (Machine){.device = DEVICE_AUTO, .settings = {.size = sizeof machine->settings}};
    options_connect(state, options);
    state->child_inputs[2] = machine;
}

/* ---- Opening ---- */

static void show_progress(void *user, double fraction, double seconds_left)
{
    static bool warned;
    (void)user;
    if (seconds_left > LONG_WAIT_SECONDS && !warned) {
        bool hours = seconds_left > 2 * 3600;
        note("the simulator needs about %.0f %s for this; a GPU or smaller sizes would be quicker",
             seconds_left / (hours ? 3600 : 60), hours ? "hours" : "minutes");
        warned = true;
    }
    progress("simulating: %.0f%%, %.0f s left", 100 * fraction, seconds_left);
}

static void close_simulator(void *sim)
{
    progress_clear();
    tg_sim_destroy(sim);
}

static void open_simulator(Cli *cli, Machine *machine)
{
    machine->settings.progress = show_progress;
    arena_check(cli->arena, tg_sim_create(&machine->sim, &machine->settings));
    cli_defer(cli, close_simulator, machine->sim);
    snprintf(machine->name, sizeof machine->name, "simulator");
}

/* The context is left for the process's end to release. */
static void open_gpu(Cli *cli, Machine *machine)
{
    arena_check(cli->arena, driver_open(&machine->driver));
    const Driver *driver = machine->driver;
    int count;
    machine_check(cli, machine, driver->device_count(&count), "count the GPUs");
    if (machine->device >= count)
        arena_fail(cli->arena, TG_ERROR_INPUT, "there is no GPU %d: --device takes 0 to %d here, or sim",
                   machine->device, count - 1);
    DriverContext context;
    machine_check(cli, machine, driver->device_get(&machine->device, max_int(machine->device, 0)),
                  "find the GPU");
    machine_check(cli, machine, driver->primary_retain(&context, machine->device), "open the GPU");
    machine_check(cli, machine, driver->context_push(context), "enter the GPU's context");
    machine_check(cli, machine, driver->device_name(machine->name, sizeof machine->name - 1, machine->device),
                  "ask for the GPU's name");
    /* A blocking stream, so that it waits for uploads, which end on the default stream. */
    machine_check(cli, machine, driver->stream_create(&machine->stream, 0), "create a stream");
}

void machine_open(Cli *cli, Machine *machine, tg_config *config)
{
    const Driver *driver;
    if (machine->device == DEVICE_AUTO && driver_open(&driver) != TG_OK) {
        note("there is no GPU, so this runs in the simulator; `tilegen doctor' says why");
        machine->device = DEVICE_SIMULATOR;
    }
    if (machine->device == DEVICE_SIMULATOR)
        open_simulator(cli, machine);
    else
        open_gpu(cli, machine);
    config->sim = machine->sim;
}

void machine_open_gpu(Cli *cli, Machine *machine, tg_config *config)
{
    if (machine->device == DEVICE_SIMULATOR)
        arena_fail(
            cli->arena, TG_ERROR_INPUT,
            "the simulator does not model time, so %s needs a GPU; `tilegen run --check' works without one",
            cli->argv[0]);
    if (driver_open(&machine->driver) != TG_OK)
        arena_fail(cli->arena, TG_ERROR_UNAVAILABLE, "%s needs a GPU: %s", cli->argv[0], error_message());
    machine_open(cli, machine, config);
}

void machine_check(Cli *cli, const Machine *machine, DriverResult result, const char *action)
{
    arena_check(cli->arena, driver_check(machine->driver, result, action));
}

int machine_attribute(Cli *cli, const Machine *machine, int attribute)
{
    int value = 0;
    machine_check(cli, machine, machine->driver->device_attribute(&value, attribute, machine->device),
                  "ask for the GPU's properties");
    return value;
}

/* ---- Memory ---- */

static void free_allocation(void *object)
{
    const Allocation *allocation = object;
    if (allocation->address)
        allocation->machine->driver->free(allocation->address);
}

void *machine_allocate(Cli *cli, const Machine *machine, size_t bytes)
{
    if (machine->sim)
        return arena_alloc(cli->arena, bytes + 1, 1);
    Allocation *allocation = ARENA_NEW(cli->arena, Allocation, 1);
    allocation->machine = machine;
    cli_defer(cli, free_allocation, allocation);
    machine_check(cli, machine, machine->driver->allocate(&allocation->address, bytes ? bytes : 1),
                  arena_format(cli->arena, "allocate %zu bytes on the GPU", bytes));
    return (void *)(uintptr_t)allocation->address;
}

void *machine_upload(Cli *cli, const Machine *machine, const Tensor *tensor)
{
    if (machine->sim || !tensor->data)
        return tensor->data;
    size_t bytes = tensor_bytes(tensor);
    void *address = machine_allocate(cli, machine, bytes);
    if (bytes)
        machine_check(cli, machine, machine->driver->upload((uintptr_t)address, tensor->data, bytes),
                      "copy an array to the GPU");
    return address;
}

void machine_wait(Cli *cli, const Machine *machine)
{
    if (machine->driver)
        machine_check(cli, machine, machine->driver->synchronize(machine->stream), "finish the kernel");
}

void machine_download(Cli *cli, const Machine *machine, const Tensor *tensor, const void *address)
{
    machine_wait(cli, machine);
    size_t bytes = tensor_bytes(tensor);
    if (machine->driver && bytes)
        machine_check(cli, machine, machine->driver->download(tensor->data, (uintptr_t)address, bytes),
                      "copy a result from the GPU");
}

tg_plan *machine_multiply(Cli *cli, const Machine *machine, const tg_problem *problem,
                          const tg_config *config)
{
    tg_plan *plan = job_plan(cli, problem, config);
    Tensor operands[OPERAND_COUNT];
    void *addresses[OPERAND_COUNT];
    for (Operand which = 0; which < OPERAND_COUNT; which++) {
        operands[which] = operand_tensor(problem, which);
        addresses[which] = machine_upload(cli, machine, &operands[which]);
    }
    tg_problem placed = *problem;
    operands_point_at(&placed, addresses);
    tg_arg *args = ARENA_NEW(cli->arena, tg_arg, problem->arg_count);
    for (int i = 0; i < problem->arg_count; i++) {
        Tensor tensor = arg_tensor(&problem->args[i]);
        args[i] = problem->args[i];
        args[i].data = machine_upload(cli, machine, &tensor);
    }
    placed.args = args;
    size_t workspace_bytes = tg_plan_workspace_size(plan);
    void *workspace = machine_allocate(cli, machine, workspace_bytes);
    arena_check(cli->arena, tg_plan_launch(plan, &placed, workspace, workspace_bytes, machine->stream));
    machine_download(cli, machine, &operands[OPERAND_D], placed.d);
    return plan;
}
