/* All times are in cycles of one SM, and all rates are for one SM in one cycle. */
#include "choice/cost.h"

#include <math.h>

typedef struct Rates {
    int sm;
    double megahertz;
    double tensor_flops; /* of mma.sync on 16-bit types; it scales with the inverse of the element size */
    double f64_tensor_flops, f32_flops, f64_flops;
    double dram_bytes; /* the card's bandwidth over its SMs */
} Rates;

/* Rough nominal rates of the T4, A100, RTX 3090, RTX 4090, H100, B200 and RTX 5090. Only their ratios matter.
 */
static const Rates rates_by_sm[] = {
    {75, 1500, 1024, 0, 128, 4, 4.5},      {80, 1400, 2048, 128, 128, 64, 11},
    {86, 1700, 512, 4, 256, 4, 6},         {89, 2500, 512, 4, 256, 4, 3},
    {90, 1700, 2560, 256, 256, 128, 14.3}, {100, 1800, 2048, 128, 256, 128, 26},
    {120, 2400, 512, 4, 256, 4, 4},
};

static const double WGMMA_FLOPS = 4096;
static const double SATURATION_CYCLES = 250;
static const double SHARED_BYTES = 128, L2_BYTES = 56, STORE_BYTES = 32;
static const double MEMORY_LATENCY = 1200, LAUNCH = 2500, CLUSTER_BARRIER = 500, BLOCK_BARRIER = 40;

/* Moving data costs power, and so clock speed, even where it is hidden: multicast gains about 3% that way. */
static const double TRAFFIC_WEIGHT = 0.1;

/* Blocks that are at different depths of K share less in L2. */
static const double STREAM_SLOWDOWN = 1.1;

typedef struct Model {
    const Request *request;
    const Product *product;
    const Schedule *s;
    const tg_config *c;
    const Rates *rates;
    double m, size;
    bool wgmma;
} Model;

static const Rates *rates_of(const Target *target)
{
    int i = COUNT_OF(rates_by_sm) - 1;
    while (i > 0 && rates_by_sm[i].sm > target->sm)
        i--;
    return &rates_by_sm[i];
}

/* There ptxas widens the operands of mma.sync to f16. */
static bool emulates_fp8(const Model *model)
{
    tg_type type = model->product->dtype;
    return model->c->recipe == TG_RECIPE_MMA && model->rates->sm >= 90 && model->rates->sm < 120 &&
           type_is_fp8(type);
}

static double flop_rate(const Model *model)
{
    tg_type type = model->product->dtype;
    const Rates *rates = model->rates;
    if (model->c->recipe == TG_RECIPE_SIMT)
        return type == TG_F64   ? rates->f64_flops
               : type == TG_F32 ? 0.85 * rates->f32_flops
                                : 0.5 * rates->f32_flops;
    if (type == TG_F64)
        return rates->f64_tensor_flops;

    return (model->wgmma ? WGMMA_FLOPS : rates->tensor_flops) * (emulates_fp8(model) ? 0.5 : 2 / model->size);
}

/* Whether threads can hand this operand to cp.async, and how many bytes they move at a time. */
static double copy_bytes(const Model *model, Matrix matrix, bool *in_background)
{
    const Product *product = model->product;
    const SharedTile *tile = &model->s->operands[matrix];
    double bytes = tile->transposed == product->transposed[matrix] ? product->align[matrix] : model->size;
    *in_background = bytes >= 4 && model->rates->sm >= 80 && tile->type != TG_TF32 &&
                     product->stored_dtype == product->dtype;
    return bytes;
}

static double thread_registers(const Model *model)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    double rows = (double)c->tile_m / c->warps_m, columns = (double)c->tile_n / c->warps_n;
    double fragments = c->recipe == TG_RECIPE_SIMT ? (rows / 4 + columns / 8) * fmax(model->size / 4, 1)
                                                   : (rows + columns) * s->step * model->size / 128;
    double registers = 32 + s->accumulator_registers;
    if (model->wgmma) {
        /* Any epilogue but a cast and a TMA store needs room for a slice's inputs and addresses. */
        bool plain = s->exit == EXIT_TMA && !model->request->epilogue && !model->product->adds_c;
        double finishing = plain ? 0 : 72.0 + (s->accumulator_registers >> s->has_partial_sum);
        int row_blocks = (s->swapped ? c->tile_n : c->tile_m) / (16 * c->warps_m);
        return fmax(registers + (model->product->narrowing ? 24 : 0) + (row_blocks > 1 || s->wave ? 8 : 0),
                    finishing);
    }
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        bool in_background;
        double bytes = copy_bytes(model, matrix, &in_background);
        double copies =
            s->operands[matrix].rows * s->operands[matrix].columns * model->size / bytes / s->threads;
        registers += copies * (in_background ? 1 : 1 + fmax(bytes / 4, 1));
        if (c->recipe == TG_RECIPE_MMA && model->size == 1 &&
            s->operands[matrix].transposed == (matrix == MATRIX_A))
            registers += 2 * fragments;
    }
    registers += fragments * (c->frag_depth + (model->product->dtype == TG_TF32) + 2 * emulates_fp8(model));
    return fmax(registers,
                model->request->epilogue && model->size == 8 ? 128.0 + s->accumulator_registers : 0);
}

static double blocks_per_sm(const Model *model)
{
    const Target *target = model->request->card.target;
    int threads = model->s->threads;
    if (model->wgmma && threads > 256)
        return 1;
    double by_registers = floor(65536 / (fmin(thread_registers(model) + 24, 255) * threads));
    double by_memory = floor((double)target->shared_bytes_per_sm / (double)(model->s->shared_bytes + 1024));
    return fmax(
        fmin(fmin(by_registers, by_memory), fmin(floor((double)target->threads_per_sm / threads), 16)), 1);
}

/* A block fetches only its share of what its cluster has in common, and nothing past the last row. */
static double fetched_bytes(const Model *model)
{
    const tg_config *c = model->c;
    double rows = fmin(c->tile_m, model->m), columns = fmin(c->tile_n, (double)model->product->n);
    if (c->tile_m % (8 * c->cluster_n) == 0)
        rows /= c->cluster_n;
    if (model->s->width % (8 * c->cluster_m) == 0)
        columns /= c->cluster_m;
    return (rows + columns) * c->tile_k *
           type_bytes(model->wgmma ? model->product->dtype : model->product->stored_dtype);
}

static double strip_bytes(const SharedTile *tile)
{
    return power_of_two_factor((tile->transposed ? tile->rows : tile->columns) * type_bytes(tile->type), 128);
}

static double shared_cycles(const Model *model)
{
    const tg_config *c = model->c;
    double depth_bytes = c->tile_k * model->size, read;
    if (model->wgmma) {
        double first = model->s->swapped ? c->tile_n : c->tile_m, second = c->tile_m + c->tile_n - first;
        read = first / 64 * (64 + second) * depth_bytes;
    } else {
        read = (c->tile_m * c->warps_n + c->tile_n * c->warps_m) * depth_bytes;
        read *= c->recipe == TG_RECIPE_SIMT ? 4 : c->recipe == TG_RECIPE_WMMA ? 2 : 1;
    }
    /* Writes mostly fit between the reads. TMA writes a row of a strip at a time, however narrow it is. */
    double written = 0;
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        const SharedTile *tile = &model->s->operands[matrix];
        written +=
            tile->rows * tile->columns * model->size / (model->wgmma ? strip_bytes(tile) : SHARED_BYTES);
    }
    return read / SHARED_BYTES + written / 2;
}

/* One step of one block while `together` blocks share its SM. */
static double step_cycles(const Model *model, double together, const char **limit)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    double elements = (double)c->tile_m * c->tile_n, math = 2 * elements * c->tile_k / flop_rate(model);
    double warps = model->wgmma ? c->warps_m * (1 + s->ping_pong) : s->threads / WARP_SIZE;
    double latency = MEMORY_LATENCY / fmax(c->stages - 1, 1), issue = 0;
    if (s->chunk) {
        double chunks = elements * c->tile_k / s->chunk * (model->product->narrowing ? 4.0 / 64 : 1.0 / 128);
        math = warps * together > 4 && !s->ping_pong ? fmax(math, chunks) + 0.2 * fmin(math, chunks)
                                                     : math + chunks;
    }
    for (Matrix matrix = MATRIX_A; !model->wgmma && matrix <= MATRIX_B; matrix++) {
        bool in_background;
        double bytes = copy_bytes(model, matrix, &in_background);
        issue += s->operands[matrix].rows * s->operands[matrix].columns * model->size / bytes / WARP_SIZE *
                 (in_background ? 1 : 2);
        latency = in_background ? latency : fmax(latency, MEMORY_LATENCY / 2 + math);
    }
    /* Each of an SM's four schedulers needs a warp, and a second one to cover barriers and loads. */
    if (!model->wgmma)
        math = (math + issue + shared_cycles(model) / 4) / fmin(warps * together / 4, 1) +
               (warps * together < 8 ? 4 : 1) * BLOCK_BARRIER;
    double shared = shared_cycles(model), inbound = (double)s->stage_bytes / L2_BYTES;
    double busy = together * fmax(math, fmax(shared, inbound));
    *limit = latency > busy                  ? "memory latency"
             : math >= fmax(shared, inbound) ? "arithmetic"
             : shared > inbound              ? "shared memory"
                                             : "L2 bandwidth";
    return fmax(busy, latency) + TRAFFIC_WEIGHT * together * (fetched_bytes(model) / L2_BYTES + shared);
}

static double epilogue_cycles(const Model *model)
{
    const Schedule *s = model->s;
    const Product *product = model->product;
    double elements = fmin(model->c->tile_m, round_up((int64_t)model->m, 8)) * s->width;
    bool writes_sums = model->c->split_k > 1;
    double bytes = writes_sums ? 4 : type_bytes(product->out_dtype);
    double slices = ceil((double)model->c->tile_m / s->slice[0]) * ceil((double)s->width / s->slice[1]);
    double rate = s->exit == EXIT_TMA ? strip_bytes(&s->staging) / 2
                  : writes_sums       ? STORE_BYTES
                                : fmin(4.0 * schedule_output_run(product) * type_bytes(product->out_dtype),
                                       STORE_BYTES);
    double cycles = 300 + elements * bytes / rate + slices * BLOCK_BARRIER;
    if (model->request->epilogue)
        cycles += model->c->tile_m * s->width * 16.0 / 128;
    /* Threads read side inputs in the accumulator's layout: in pairs along its rows, and singly across them.
     */
    for (int i = -1; i < product->arg_count; i++)
        if (i < 0 ? product->adds_c : product->args[i].by_row && product->args[i].by_column)
            cycles += elements / (s->swapped == (i < 0 && product->transposed[MATRIX_C]) ? 16 : 4);
    return s->reduction == REDUCE_IN_CLUSTER ? cycles + 2 * CLUSTER_BARRIER : cycles;
}

static double operand_bytes(const Model *model, Matrix matrix, double size)
{
    const Product *product = model->product;
    return (matrix == MATRIX_A ? model->m : (double)product->n) * (double)product->k * size *
           (product->repeated[matrix] ? 1 : (double)product->batch);
}

/* The kernels before and after the product, which only move memory. */
static double pass_cycles(const Model *model, double card_bytes)
{
    const Product *product = model->product;
    double cycles = 0;
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++)
        if (model->s->repacks[matrix])
            cycles += LAUNCH + operand_bytes(model, matrix, model->size + type_bytes(product->stored_dtype)) /
                                   card_bytes;
    if (model->s->reduction == REDUCE_IN_WORKSPACE)
        cycles +=
            LAUNCH + model->c->split_k * (MEMORY_LATENCY / 8 +
                                          model->m * (double)(product->n * product->batch) * 4 / card_bytes);
    return cycles;
}

Estimate estimate_cost(const Request *request, const Schedule *schedule, int64_t m)
{
    const Product *product = &request->product;
    const tg_config *c = &schedule->config;
    Model model = {request,
                   product,
                   schedule,
                   c,
                   rates_of(request->card.target),
                   (double)m,
                   type_bytes(product->dtype),
                   c->recipe == TG_RECIPE_WGMMA};
    int cluster = schedule->reduction == REDUCE_IN_CLUSTER ? c->split_k : c->cluster_m * c->cluster_n;
    /* Clusters of more than two do not tile a card's groups of SMs, and leave about one SM in eleven idle. */
    int usable = cluster > 2 ? request->card.sm_count * 10 / 11 : request->card.sm_count;
    double sms = max_int(usable / cluster, 1) * cluster;
    double blocks = (double)round_up(ceil_div(m, c->tile_m), c->cluster_m) *
                    (double)round_up(ceil_div(product->n > 0 ? product->n : 1, c->tile_n), c->cluster_n) *
                    fmax((double)product->batch, 1) * c->split_k;
    double per_sm = ceil(blocks / sms), together = fmin(blocks_per_sm(&model), per_sm),
           rounds = per_sm / together;

    Estimate estimate = {.waves = blocks / sms};
    double steps = (double)ceil_div(ceil_div(product->k, c->tile_k), c->split_k);
    double main = steps * step_cycles(&model, together, &estimate.limit);
    double epilogue = epilogue_cycles(&model);
    /* A persistent block refills its ring during the epilogue; a new block starts with an empty one. */
    bool persistent = model.wgmma && schedule->reduction != REDUCE_IN_CLUSTER;
    double gap = epilogue + (persistent ? 0 : MEMORY_LATENCY);
    double cycles = schedule->ping_pong ? (rounds - 1) * fmax(main, (main + epilogue) / 2) + main + epilogue
                                        : rounds * (main + gap);
    double stream_cycles = 0;
    if (schedule->wave) {
        /* Each block writes the sums of up to two pieces, and a second kernel reads a tile's one after
         * another. */
        double tail = fmod(blocks, sms) / sms, sum_bytes = 4.0 * c->tile_m * c->tile_n * (1 + tail);
        cycles = floor(blocks / sms) * (main + gap) + tail * main * STREAM_SLOWDOWN;
        stream_cycles =
            LAUNCH + 2 * sum_bytes / STORE_BYTES + MEMORY_LATENCY * (2 + 0.25 / fmax(tail, 1 / sms));
    }
    cycles += (persistent ? MEMORY_LATENCY : 0) + (cluster > 1 ? 2 * CLUSTER_BARRIER : 0);

    double card_bytes = model.rates->dram_bytes * request->card.sm_count;
    double inputs = operand_bytes(&model, MATRIX_A, model.size) + operand_bytes(&model, MATRIX_B, model.size);
    double outputs = model.m * (double)(product->n * product->batch) * type_bytes(product->out_dtype);
    /* Bandwidth is reached only with enough different bytes on their way. */
    double in_flight =
        inputs / blocks / steps * fmin(blocks, sms * together) * fmin(fmax(c->stages - 1, 1), steps * rounds);
    double memory =
        (inputs + outputs) / card_bytes + inputs / in_flight * SATURATION_CYCLES + MEMORY_LATENCY + epilogue;
    if (memory > cycles)
        estimate.limit = "DRAM bandwidth";
    /* The lesser of the two is never hidden entirely. */
    cycles = fmax(cycles, memory) + 0.1 * fmin(cycles, memory);
    /* An expression is unrolled over a thread's sums, and compile time grows with them. */
    if (request->epilogue &&
        schedule->accumulator_registers >> (product->gated + schedule->has_partial_sum) > 128)
        cycles *= 1.05;
    if (thread_registers(&model) >
        (model.wgmma ? (schedule->threads > 384 ? 152 : 240) : fmin(240, 65536.0 / schedule->threads))) {
        cycles *= 10;
        estimate.limit = "spilled registers";
    }
    estimate.microseconds =
        (LAUNCH + cycles + stream_cycles + pass_cycles(&model, card_bytes)) / model.rates->megahertz;
    return estimate;
}
