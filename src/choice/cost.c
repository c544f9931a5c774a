/* A product's time: the longest of what its busiest SM, the DRAM and the card's power limit allow. */
#include "choice/model.h"

/* Rough nominal rates of the T4, A100, RTX 3090, RTX 4090, H100, B200 and RTX 5090. Only their ratios matter.
 */
static const Rates rates_by_sm[] = {
    {75, 1500, 1024, 0, 128, 4, 4.5},      {80, 1400, 2048, 128, 128, 64, 11},
    {86, 1700, 512, 4, 256, 4, 6},         {89, 2500, 512, 4, 256, 4, 3},
    {90, 1700, 2560, 256, 256, 128, 14.3}, {100, 1800, 2048, 128, 256, 128, 26},
    {120, 2400, 512, 4, 256, 4, 4},
};

/* Fitted to timings on an H100, as docs/choice.md describes. */
static const double LAUNCH = 207;
static const double LAUNCH_WGMMA = 9.86;
static const double LAUNCH_WARP = 40.4;
static const double LAUNCH_STAGE = 1.02;
static const double LAUNCH_BLOCK = 0.341;
static const double LAUNCH_CLUSTER = 72.5;
static const double LAUNCH_CLUSTER_BLOCK = 113;
static const double FIRST_LOAD = 2010;
static const double FIRST_STAGE = 0.686;
static const double NEW_BLOCK = 1580;
static const double NEXT_TILE = 574;
static const double L2_RATE = 35.4;
static const double L2_CLASH = 0.564;
static const double FEED_CLASH = 0.0903;
static const double LATENCY_CLASH = 0.131;
static const double EPILOGUE_CLASH = 0.624;
static const double UNHELD_EXIT = 2.73;
static const double HELD_GAP = 59.7;
static const double HELD_CLASH = 3.02;
static const double PARTIAL_ROUND = 0.3;
static const double LAST_STORES = 0.649;
static const double STREAM_SLOWDOWN = 1.17;
static const double STREAM_START = 1570;
static const double STREAM_SUM_RATE = 6.31;
static const double FINISH_START = 1830;
static const double FINISH_OVERLAP = 241;
static const double FINISH_PART = 23.7;
static const double FINISH_BYTE = 1.61;
static const double REPACK_START = 2520;
static const double REPACK_BYTE = 1.23;
static const double REPACK_TURNING = 0.131;
static const double L2_CAPACITY = 1.64e+07;
static const double DRAM_READ = 0.882;
static const double DRAM_UNSTREAMED = 0.0224;
static const double DRAM_SHORT_RUN = 12.8;
static const double DRAM_WRITE = 0.243;
static const double DRAM_SHORT_STREAMED_RUN = 4.7;
static const double DRAM_WRITE_BACK = 0.697;
static const double DRAM_WRITE_BURST = 0.00181;
static const double DRAM_HEAD = 0.295;
static const double DRAM_FEW_SMS = 0.0183;
static const double DRAM_SATURATION = 210;
static const double DRAM_CROWDING = 0.0487;
static const double DRAM_TAIL = 1.08;
static const double DRAM_CLASH = 0.207;
static const double POWER_MATH = 0.379;
static const double POWER_PADDING = 3.1;
static const double POWER_SHARED = 0.038;
static const double POWER_L2_BYTE = 0.0204;
static const double POWER_INBOUND_BYTE = 0.00629;
static const double POWER_ODD_WIDTH = 0.0525;
static const double POWER_LONE_WARPGROUP = 0.0391;
static const double POWER_LAST_STORES = 0.459;
static const double POWER_EPILOGUE = 0.313;
static const double POWER_DRAM = 0.21;

static const Rates *rates_of(const Target *target)
{
    int i = COUNT_OF(rates_by_sm) - 1;
    while (i > 0 && rates_by_sm[i].sm > target->sm)
        i--;
    return &rates_by_sm[i];
}

static Model model_of(const Request *request, const Schedule *s, int64_t m)
{
    const Product *product = &request->product;
    const tg_config *c = &s->config;
    Model model = {.request = request,
                   .product = product,
                   .s = s,
                   .c = c,
                   .rates = rates_of(request->card.target),
                   .m = (double)m,
                   .size = type_bytes(product->dtype),
                   .wgmma = c->recipe == TG_RECIPE_WGMMA,
                   .persistent = c->recipe == TG_RECIPE_WGMMA && s->reduction != REDUCE_IN_CLUSTER,
                   .cluster = s->reduction == REDUCE_IN_CLUSTER ? c->split_k : c->cluster_m * c->cluster_n,
                   .held_slices = schedule_held_slices(request, s, m),
                   .tiles_down = (double)round_up(ceil_div(m, c->tile_m), c->cluster_m),
                   .tiles_across =
                       (double)round_up(ceil_div(product->n > 0 ? product->n : 1, c->tile_n), c->cluster_n),
                   .steps = (double)ceil_div(ceil_div(product->k, c->tile_k), c->split_k)};
    /* Clusters of more than two do not tile a card's groups of SMs, and leave about one SM in eleven idle. */
    int usable = model.cluster > 2 ? request->card.sm_count * 10 / 11 : request->card.sm_count;
    model.sms = max_int(usable / model.cluster, 1) * model.cluster;
    model.blocks = model.tiles_down * model.tiles_across * fmax((double)product->batch, 1) * c->split_k;
    double per_sm = ceil(model.blocks / model.sms);
    model.together = s->wave ? 1 : fmin(model_blocks_per_sm(&model), per_sm);
    model.rounds = per_sm / model.together;
    return model;
}

static double card_bytes(const Model *model)
{
    return model->rates->dram_bytes * model->request->card.sm_count;
}

static double operand_bytes(const Model *model, Matrix matrix)
{
    const Product *product = model->product;
    return (matrix == MATRIX_A ? model->m : (double)product->n) * (double)product->k * model->size *
           (product->repeated[matrix] ? 1 : (double)product->batch);
}

/* ---- The busiest SM ---- */

/* One step of all the blocks that share it. */
static double step_cycles(const Model *model, const StepCost *step, const char **limit)
{
    double stages = model->c->stages, in_a_row = model->steps * (model->persistent ? model->rounds : 1);
    double busy_share = model->blocks / (model->rounds * model->together * model->request->card.sm_count);
    double feed = overlapped(step->feed, step->fetched_bytes * busy_share / L2_RATE, L2_CLASH);
    double busy = model->together * overlapped(step->compute, feed, FEED_CLASH);
    double latency = step->round_trip / stages * fmax(1 - stages / in_a_row, 0);
    *limit = latency > busy              ? "memory latency"
             : feed > step->compute      ? "L2 bandwidth"
             : step->shared > step->math ? "shared memory"
                                         : "arithmetic";
    return overlapped(busy, latency, LATENCY_CLASH);
}

static double sm_cycles(const Model *model, const StepCost *step, EndCost end, const char **limit)
{
    double epilogue = end.finish + end.exit, held = (double)model->held_slices / schedule_slices(model->s);
    const Schedule *s = model->s;
    double main = model->steps * step_cycles(model, step, limit), rounds = model->rounds;
    /* A persistent block refills its ring during the epilogue; a new block starts with an empty one. */
    double gap = epilogue + (model->persistent ? NEXT_TILE : NEW_BLOCK);
    double refill =
        fmin(model->c->stages, model->steps) * fmax(main / model->steps - model->together * step->compute, 0);
    double round = s->ping_pong ? fmax(main, (main + gap) / 2)
                   : held > 0 ? overlapped(main + end.finish + (1 - held) * end.exit * UNHELD_EXIT + HELD_GAP,
                                           held * end.exit, HELD_CLASH)
                   : model->together > 1
                       ? overlapped(main / model->together + gap, fmax(main, model->together * epilogue / 2),
                                    EPILOGUE_CLASH)
                   : model->persistent ? main + fmax(gap - refill, 0)
                                       : main + gap;
    /* Tiles are dealt out beforehand, so the blocks of an SM do not share them evenly. */
    if (model->persistent)
        rounds += PARTIAL_ROUND * (ceil(rounds) - rounds);
    if (!s->wave)
        return FIRST_STAGE * step->feed + (rounds - 1) * round + main + epilogue;
    double waves = model->blocks / model->sms;
    return floor(waves) * round + (waves - floor(waves)) * main * STREAM_SLOWDOWN;
}

/* Every block's last tile leaves at the same time, with nothing left to hide it. */
static double last_stores_cycles(const Model *model)
{
    double tiles = fmin(model->blocks, model->sms * model->together) / model->c->split_k;
    double elements = fmin(model->c->tile_m, model->m) * model->s->width;
    return LAST_STORES * tiles * elements * type_bytes(model->product->out_dtype) / card_bytes(model);
}

/* ---- DRAM ---- */

/* The share of a working set that has left L2 by the time it is read again. */
static double misses(double bytes)
{
    double fill = bytes / L2_CAPACITY, cube = fill * fill * fill;
    return cube / (1 + cube);
}

/* A band of A's rows is read once for each wave across it, and B once for each band. */
static double reread_bytes(const Model *model)
{
    const tg_config *c = model->c;
    double band = fmin(c->tile_group * c->cluster_m, model->tiles_down), wave = model->sms * model->together;
    double row_bytes = (double)model->product->k * model->size / c->split_k;
    double band_bytes = fmin(band * c->tile_m, model->m) * row_bytes,
           b_bytes = (double)model->product->n * row_bytes;
    double waves_across = band * model->tiles_across / wave, bands = ceil(model->tiles_down / band);
    double a_again = fmax(waves_across - 1, 0) * misses(band_bytes + b_bytes / fmax(waves_across, 1));
    double b_again =
        (bands - 1) * fmin(waves_across, 1) * misses(b_bytes + band_bytes / fmin(waves_across, 1));
    return a_again * operand_bytes(model, MATRIX_A) + b_again * operand_bytes(model, MATRIX_B);
}

static double dram_cycles(const Model *model)
{
    const Product *product = model->product;
    double reads = reread_bytes(model);
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        const SharedTile *tile = &model->s->operands[matrix];
        double run = (tile->transposed ? tile->rows : tile->columns) * model->size;
        bool streamed = schedule_streams(product, model->s, matrix, (int64_t)model->m);
        double waste = streamed ? DRAM_SHORT_STREAMED_RUN / run : DRAM_UNSTREAMED + DRAM_SHORT_RUN / run;
        reads += operand_bytes(model, matrix) * (1 + waste);
    }
    double outputs = model->m * (double)((product->n >> product->gated) * product->batch);
    reads += product->adds_c * outputs * type_bytes(product->c_dtype);
    for (int i = 0; i < product->arg_count; i++)
        reads += product->args[i].by_row && product->args[i].by_column
                     ? outputs * type_bytes(product->args[i].type)
                     : 0;
    /* A result that overflows L2 is written back in step with the kernel, and best in small, steady pieces.
     */
    double writes = outputs * type_bytes(product->out_dtype),
           tile = (double)model->c->tile_m * model->s->width;
    writes *=
        DRAM_WRITE + misses(writes) * (DRAM_WRITE_BACK + DRAM_WRITE_BURST * sqrt(tile) / model->together);
    return (DRAM_READ * reads + writes) / card_bytes(model);
}

/* Bandwidth is reached only with enough different bytes on their way, and suffers a little from too many
 * readers. */
static double memory_cycles(const Model *model, double dram)
{
    double running = fmin(model->blocks, model->sms * model->together);
    double trips =
        model->blocks / running * fmax(model->steps / fmax(model->c->stages - 1, 1), 1 / model->rounds);
    double busy = running / model->request->card.sm_count / model->together;
    return dram * (1 + DRAM_CROWDING * busy + DRAM_FEW_SMS * pow(1 - busy, 4)) + trips * DRAM_SATURATION;
}

/* ---- Power ---- */

/* A card at its power limit lowers its clock, so traffic costs time even where it is hidden. */
static double power_cycles(const Model *model, const StepCost *step, EndCost end, double last_stores,
                           double dram)
{
    const tg_config *c = model->c;
    double used = model->m * (double)model->product->n /
                  (model->tiles_down * c->tile_m * model->tiles_across * c->tile_n);
    double energy =
        (POWER_MATH * step->math + POWER_SHARED * step->shared) * (used + POWER_PADDING * (1 - used)) +
        POWER_L2_BYTE * step->fetched_bytes + POWER_INBOUND_BYTE * (double)model->s->stage_bytes;
    if (model->wgmma && (model->s->swapped ? c->tile_m : c->tile_n) % 32)
        energy *= 1 + POWER_ODD_WIDTH;
    if (model->wgmma && c->warps_m == 4 && !model->s->ping_pong && model->together == 1 && model->rounds > 1)
        energy *= 1 + POWER_LONE_WARPGROUP;
    /* The clock does not make up for all the time that the tensor cores stand idle. */
    double tiles = model->blocks / model->request->card.sm_count;
    double epilogues = model->s->ping_pong ? 0 : (end.finish + end.exit) * fmax(tiles - 1, 0);
    double idle = POWER_EPILOGUE * epilogues + POWER_LAST_STORES * last_stores;
    return energy * model->steps * tiles + idle + POWER_DRAM * dram;
}

/* ---- Around the product ---- */

static double launch_cycles(const Model *model)
{
    double cycles = LAUNCH + LAUNCH_WARP * model->s->threads / WARP_SIZE +
                    LAUNCH_BLOCK * fmin(model->blocks, model->sms * model->together);
    if (model->wgmma)
        cycles += LAUNCH_WGMMA + LAUNCH_STAGE * model->c->stages;
    return cycles + (model->cluster > 1 ? LAUNCH_CLUSTER + LAUNCH_CLUSTER_BLOCK * model->cluster : 0);
}

/* The kernels before and after it, which only move memory. */
static double pass_cycles(const Model *model)
{
    const Product *product = model->product;
    const tg_config *c = model->c;
    double cycles = 0, read_and_written = 1 + type_bytes(product->stored_dtype) / model->size;
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++)
        if (model->s->repacks[matrix])
            cycles +=
                REPACK_START + operand_bytes(model, matrix) * read_and_written / card_bytes(model) *
                                   (REPACK_BYTE + (product_is_k_major(product, matrix) ? 0 : REPACK_TURNING));
    if (model->s->reduction == REDUCE_IN_WORKSPACE)
        cycles += FINISH_START -
                  FINISH_OVERLAP * schedule_overlaps_finish(model->request, model->s, (int64_t)model->m) +
                  c->split_k * (FINISH_PART + FINISH_BYTE * 4 * model->m *
                                                  (double)(product->n * product->batch) / card_bytes(model));
    if (model->s->wave) {
        /* Each block writes the sums of up to two pieces, and a second kernel reads a tile's one after
         * another. */
        double tail = fmod(model->blocks, model->sms) / model->sms;
        cycles += STREAM_START + 4.0 * c->tile_m * c->tile_n * (1 + tail) / STREAM_SUM_RATE +
                  FIRST_LOAD / 4 / fmax(tail, 1 / model->sms);
    }
    return cycles;
}

/* Between near equals, the shorter code wins. An expression is unrolled over a thread's sums, and outside
 * wgmma the first copies are unrolled over the stages. */
static double compile_time_handicap(const Model *model)
{
    const Schedule *s = model->s;
    int sums = s->accumulator_registers >> (model->product->gated + s->has_partial_sum);
    return (model->request->epilogue && sums > 128 ? 1.01 : 1) *
           (!model->wgmma && sums >= 64 ? 1 + 0.005 * model->c->stages : 1);
}

Estimate estimate_cost(const Request *request, const Schedule *schedule, int64_t m)
{
    Model model = model_of(request, schedule, m);
    Estimate estimate = {.waves = model.blocks / model.sms};
    StepCost step = model_step(&model);
    EndCost end = model_end(&model);
    double dram = dram_cycles(&model);
    double sm = sm_cycles(&model, &step, end, &estimate.limit);
    double memory = memory_cycles(&model, dram) + DRAM_HEAD * step.feed +
                    DRAM_TAIL * (end.finish + end.exit + step.compute);
    double last_stores = last_stores_cycles(&model);
    double power = power_cycles(&model, &step, end, last_stores, dram);
    if (fmax(memory, power) > sm)
        estimate.limit = memory > power ? "DRAM bandwidth" : "power";
    double cycles = fmax(overlapped(sm, memory, DRAM_CLASH), power) + last_stores;
    cycles *= compile_time_handicap(&model);
    if (model_spills(&model)) {
        cycles *= 10;
        estimate.limit = "spilled registers";
    }
    estimate.microseconds =
        (launch_cycles(&model) + FIRST_LOAD + cycles + pass_cycles(&model)) / model.rates->megahertz;
    return estimate;
}
