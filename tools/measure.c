#include "tools/measure.h"

#include "tools/check.h"
#include "tools/kernel_args.h"
#include "tools/timing.h"

enum { SELECTION_ROUNDS = 3 };

/* Arguments with a ring for each tensor. */
typedef struct ArgRings {
    tg_arg *args;
    Ring *rings;
    int count;
} ArgRings;

typedef struct Trial {
    const Bench *bench;
    tg_problem host; /* with the host's pointers */
    int copies;
    Ring operands[OPERAND_COUNT];
    ArgRings args;

    tg_plan *plan;
    void *workspace;
    size_t workspace_bytes;

    const CublasProduct *peer;
    int algorithm;
} Trial;

typedef struct KernelTrial {
    tg_kernel *kernel;
    ArgRings args;
    tg_stream stream;
} KernelTrial;

static size_t args_bytes(const tg_arg *args, int count)
{
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        Tensor tensor = arg_tensor(&args[i]);
        bytes += tensor_bytes(&tensor);
    }
    return bytes;
}

static ArgRings upload_args(Cli *cli, const Runner *gpu, const tg_arg *args, int count, int copies)
{
    ArgRings placed = {ARENA_NEW(cli->arena, tg_arg, count), ARENA_NEW(cli->arena, Ring, count), count};
    for (int i = 0; i < count; i++) {
        Tensor tensor = arg_tensor(&args[i]);
        placed.args[i] = args[i];
        placed.rings[i] = ring_upload(cli, gpu, &tensor, copies);
    }
    return placed;
}

static const tg_arg *args_at(const ArgRings *placed, int copy)
{
    for (int i = 0; i < placed->count; i++)
        placed->args[i].data = ring_at(placed->rings[i], copy);
    return placed->args;
}

/* ---- Products ---- */

static size_t problem_bytes(const tg_problem *problem)
{
    size_t bytes = args_bytes(problem->args, problem->arg_count);
    for (Operand which = 0; which < OPERAND_COUNT; which++) {
        Tensor tensor = operand_tensor(problem, which);
        bytes += tensor.data ? tensor_bytes(&tensor) : 0;
    }
    return bytes;
}

/* cuBLASLt does not say how it shortens f32 inputs, so both libraries get inputs that need no rounding. */
static void round_inputs(const tg_problem *problem)
{
    if (problem->dtype != TG_TF32 && problem->dtype == problem->stored_dtype)
        return;
    for (Operand which = OPERAND_A; which <= OPERAND_B; which++) {
        Tensor tensor = operand_tensor(problem, which);
        float *values = tensor.data;
        for (int64_t i = 0, count = tensor_count(&tensor); i < count; i++)
            values[i] = (float)element_round(problem->dtype, values[i]);
    }
}

static tg_problem problem_at(const Trial *trial, int copy)
{
    tg_problem problem = trial->host;
    void *addresses[OPERAND_COUNT];
    for (Operand which = 0; which < OPERAND_COUNT; which++)
        addresses[which] = ring_at(trial->operands[which], copy);
    operands_point_at(&problem, addresses);
    problem.args = args_at(&trial->args, copy);
    return problem;
}

static tg_status launch_ours(void *user, int copy)
{
    const Trial *trial = user;
    tg_problem problem = problem_at(trial, copy);
    return tg_plan_launch(trial->plan, &problem, trial->workspace, trial->workspace_bytes,
                          trial->bench->gpu.stream);
}

static tg_status launch_peer(void *user, int copy)
{
    const Trial *trial = user;
    tg_problem problem = problem_at(trial, copy);
    return cublas_launch(trial->peer, trial->algorithm, &problem);
}

/* The last copy is the one to check: a launch that kept an earlier one's addresses never writes it. */
static Contender checked_contender(Trial *trial, tg_status (*launch)(void *user, int copy))
{
    Tensor d = operand_tensor(&trial->host, OPERAND_D);
    return (Contender){.launch = launch,
                       .user = trial,
                       .output = ring_at(trial->operands[OPERAND_D], trial->copies - 1),
                       .output_bytes = tensor_bytes(&d)};
}

static void check_trial(Cli *cli, const Trial *trial, const char *whose)
{
    Tensor d = operand_tensor(&trial->host, OPERAND_D);
    runner_download(cli, &trial->bench->gpu, &d, ring_at(trial->operands[OPERAND_D], trial->copies - 1));
    Verdict verdict = check_product(cli->arena, &trial->host);
    check_require(cli->arena, &verdict, whose);
}

/* Gives the trial a poisoned D of its own, so that one contender's result cannot pass for another's. */
static void add_output(Cli *cli, Trial *trial)
{
    trial->host.d = NULL;
    operands_fill(cli->arena, &trial->host);
    Tensor d = operand_tensor(&trial->host, OPERAND_D);
    trial->operands[OPERAND_D] = ring_upload(cli, &trial->bench->gpu, &d, trial->copies);
}

/* The plain product on the same inputs, by the fastest algorithm that cuBLASLt suggests. NULL if it has none.
 */
static Trial *peer_trial(Cli *cli, const Trial *ours)
{
    const Bench *bench = ours->bench;
    Trial peer = *ours;
    peer.host.epilogue = NULL;
    peer.host.arg_count = peer.host.gated = 0;
    peer.host.narrowing = TG_NARROW_OFF;
    int count;
    peer.peer = cublas_prepare(cli, bench->cublas, &peer.host, &count);
    if (count == 0) {
        note("%s has no ratio: %s", problem_text(cli->arena, &peer.host), error_message());
        return NULL;
    }
    add_output(cli, &peer);
    Trial *trials = ARENA_NEW(cli->arena, Trial, count);
    Contender *contenders = ARENA_NEW(cli->arena, Contender, count);
    for (int i = 0; i < count; i++) {
        trials[i] = peer;
        trials[i].algorithm = i;
        contenders[i] = (Contender){.launch = launch_peer, .user = &trials[i]};
    }
    time_contenders(cli, &bench->gpu, contenders, count, peer.copies, SELECTION_ROUNDS);
    int best = 0;
    for (int i = 1; i < count; i++)
        best = contenders[i].us < contenders[best].us ? i : best;
    return &trials[best];
}

void measure_product(Cli *cli, const Bench *bench, Result *result)
{
    const Runner *gpu = &bench->gpu;
    Trial ours = {.bench = bench, .host = result->shape.problem};
    tg_problem *problem = &ours.host;
    operands_fill(cli->arena, problem);
    job_bind_args(cli, &bench->options, problem);
    ours.plan = job_plan(cli, problem, &bench->options.config);
    round_inputs(problem);
    ours.workspace_bytes = tg_plan_workspace_size(ours.plan);
    ours.workspace = runner_allocate(cli, gpu, ours.workspace_bytes);
    size_t bytes = problem_bytes(problem);
    ours.copies = ring_copies(cli, gpu, bytes);
    for (Operand which = 0; which < OPERAND_COUNT; which++) {
        Tensor tensor = operand_tensor(problem, which);
        ours.operands[which] = ring_upload(cli, gpu, &tensor, ours.copies);
    }
    ours.args = upload_args(cli, gpu, problem->args, problem->arg_count, ours.copies);

    Trial *peer = bench->cublas ? peer_trial(cli, &ours) : NULL;
    Contender contenders[] = {checked_contender(&ours, launch_ours),
                              peer ? checked_contender(peer, launch_peer) : (Contender){0}};
    time_contenders(cli, gpu, contenders, peer ? 2 : 1, ours.copies, bench->rounds);
    check_trial(cli, &ours, "tilegen");
    if (peer)
        check_trial(cli, peer, "cuBLASLt");
    result->roofline_us = roofline_us(cli, gpu, problem->dtype, result_operations(result), (double)bytes);
    result->us = contenders[0].us;
    result->peer_us = contenders[1].us;
}

/* ---- Tile kernels ---- */

static tg_status launch_kernel(void *user, int copy)
{
    const KernelTrial *trial = user;
    return tg_kernel_launch(trial->kernel, args_at(&trial->args, copy), trial->args.count, trial->stream);
}

double measure_kernel(Cli *cli, const Bench *bench)
{
    KernelTrial trial = {.kernel = job_kernel(cli, &bench->options), .stream = bench->gpu.stream};
    KernelArgs args = kernel_args_load(cli, &bench->options, trial.kernel, true);
    int copies = ring_copies(cli, &bench->gpu, args_bytes(args.items, args.count));
    trial.args = upload_args(cli, &bench->gpu, args.items, args.count, copies);
    Contender contender = {.launch = launch_kernel, .user = &trial};
    time_contenders(cli, &bench->gpu, &contender, 1, copies, bench->rounds);
    warn_of_spills(trial.kernel);
    return contender.us;
}
