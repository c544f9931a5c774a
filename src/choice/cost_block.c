/* What one block spends on a step of K, and on writing its tile. */
#include "choice/model.h"

enum {
    WGMMA_FLOPS = 4096,
    SHARED_BYTES = 128,
    LINE_BYTES = 128,
    SECTOR_BYTES = 32,
    INSTRUCTION_DEPTH_BYTES = 32
};

/* Fitted to timings on an H100, as docs/choice.md describes. */
static const double WGMMA_SLOWNESS = 0.93;
static const double WGMMA_SHARED = 0.966;
static const double WGMMA_SHARED_CLASH = 0.178;
static const double WGMMA_LATENCY = 4.48;
static const double STEP_GAP = 0.259;
static const double STEP_LATENCY = 194;
static const double DRAIN = 58.1;
static const double CHUNK_CLASH = 0.616;
static const double PROMOTE = 1.42;
static const double NARROW = 4.11;
static const double TMA_STEP = 0.878;
static const double TMA_BOX = 2.15;
static const double TMA_ROW = 0.193;
static const double TMA_SPLIT_ROW = 0.22;
static const double TMA_SPLIT_SECTOR = 2.1;
static const double TMA_OUTSIDE_ROW = 1.97;
static const double INBOUND_RATE = 103;
static const double INBOUND_CLASH = 0.488;
static const double SPLIT_LINE_TRAFFIC = 0.855;
static const double SHORT_ROW_TRAFFIC = 0.813;
static const double UNMERGED = 0.0329;
static const double UNMERGED_IN_CLUSTERS = 0.365;
static const double NEIGHBOURS = 23.3;
static const double MULTICAST_TRAFFIC = 0.425;
static const double TMA_LATENCY = 1400;
static const double MULTICAST_LATENCY = 39;
static const double STAGE_HOLD = 1.97;
static const double COPY_LATENCY = 1520;
static const double COPY_ISSUE = 1.82;
static const double COPY_INBOUND_RATE = 102;
static const double LOCKSTEP_BARRIER = 4.23;
static const double LOCKSTEP_LATENCY = 59.7;
static const double FRAGMENT_LATENCY = 16.3;
static const double LOCKSTEP_SHARED = 0.137;
static const double LONG_STEP = 250000;
static const double EXIT_START = 428;
static const double TMA_EXIT_RATE = 106;
static const double TMA_EXIT_SLICE = 11;
static const double TMA_EXIT_REGISTER = 4.07;
static const double TMA_EXIT_SPLIT_ROW = 0.0239;
static const double STORE_RATE = 224;
static const double STORE_REGISTER = 6.4;
static const double STAGED_SLICE = 14.8;
static const double SUM_STORE_RATE = 207;
static const double CLUSTER_SUM_START = 741;
static const double CLUSTER_SUM_PART = 185;
static const double CLUSTER_SUM_RATE = 6.95;
static const double EXPRESSION_ELEMENT = 0.0138;
static const double EXPRESSION_REGISTER = 2.6;
static const double INPUT_ELEMENT = 0.453;
static const double EARLY_INPUT_ELEMENT = 0.0248;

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
    return (model->wgmma ? WGMMA_FLOPS : rates->tensor_flops) *
           (model_emulates_fp8(model) ? 0.5 : 2 / model->size);
}

static double strip_bytes(const SharedTile *tile)
{
    return power_of_two_factor((tile->transposed ? tile->rows : tile->columns) * type_bytes(tile->type),
                               LINE_BYTES);
}

/* The share of a matrix's rows of 128 bytes that lie across two cache lines. Pitches are taken to be dense.
 */
static double split_rows(double row_bytes)
{
    return 1 - power_of_two_factor((int64_t)row_bytes, LINE_BYTES) / (double)LINE_BYTES;
}

/* Narrowing or promoting a step's sums. */
static double chunk_cycles(const Model *model)
{
    const tg_config *c = model->c;
    return model->s->chunk ? (double)c->tile_m * c->tile_n * c->tile_k / model->s->chunk / 128 *
                                 (model->product->narrowing ? NARROW : PROMOTE)
                           : 0;
}

/* Neighbouring SMs that ask for one line at one time get it together. Lone blocks are placed in the order of
 * their tiles, so their neighbours are a patch of a band; clusters are scattered. */
static double unmerged_share(const Model *model, Matrix matrix)
{
    double down = model->tiles_down, across = model->tiles_across;
    if (model->cluster > 1)
        return UNMERGED_IN_CLUSTERS + (1 - UNMERGED_IN_CLUSTERS) / (matrix == MATRIX_A ? across : down);
    double rows = fmin(fmax(fmin(model->c->tile_group, NEIGHBOURS), NEIGHBOURS / across), down);
    double readers = matrix == MATRIX_A ? fmin(NEIGHBOURS / rows, across) : rows;
    return UNMERGED + (1 - UNMERGED) / readers;
}

/* Adds an operand's traffic, and returns TMA's time for it. A block fetches only its share of what its
 * cluster has in common. TMA is slow to fill rows that lie outside the matrix, and in a single wave all wait
 * for that block. */
static double add_tma_operand(const Model *model, Matrix matrix, StepCost *step)
{
    const tg_config *c = model->c;
    const SharedTile *tile = &model->s->operands[matrix];
    bool is_a = matrix == MATRIX_A, k_major = tile->transposed != is_a;
    double side = is_a ? c->tile_m : c->tile_n, sharers = is_a ? c->cluster_n : c->cluster_m;
    double extent = is_a ? model->m : (double)model->product->n,
           tiles = is_a ? model->tiles_down : model->tiles_across;
    double strip = strip_bytes(tile), rows = side * c->tile_k * model->size / strip / sharers;
    double outside = 1 - extent / (tiles * side), worst_outside = fmin(outside * tiles, 1);
    double pitch =
        model->s->repacks[matrix] ? LINE_BYTES : (k_major ? (double)model->product->k : extent) * model->size;
    double split = split_rows(pitch);
    double row = TMA_ROW + split * TMA_SPLIT_ROW + (fmod(pitch, SECTOR_BYTES) > 0) * TMA_SPLIT_SECTOR;
    double boxes = (k_major ? c->tile_k : side) * model->size / strip;
    double bytes = rows * (strip + SHORT_ROW_TRAFFIC * (LINE_BYTES - strip)) * (1 - outside) *
                   (1 + SPLIT_LINE_TRAFFIC * split);
    step->fetched_bytes += bytes * (sharers > 1 ? MULTICAST_TRAFFIC : unmerged_share(model, matrix));
    outside += (worst_outside - outside) / model->rounds;
    return boxes * TMA_BOX + rows * (outside * TMA_OUTSIDE_ROW + (1 - outside) * row);
}

static StepCost wgmma_step(const Model *model)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    double first = s->swapped ? c->tile_n : c->tile_m, second = c->tile_m + c->tile_n - first;
    double depth_bytes = c->tile_k * model->size, groups = c->warps_m / 4.0;
    StepCost step = {.math = 2 * first * second * c->tile_k / flop_rate(model),
                     .shared = first / 64 * (64 + second) * depth_bytes / SHARED_BYTES};
    double tensor = overlapped(WGMMA_SLOWNESS * step.math, WGMMA_SHARED * step.shared, WGMMA_SHARED_CLASH);
    double chunks = chunk_cycles(model), at_once = groups * model->together;
    double drains = s->chunk ? ceil((double)c->tile_k / s->chunk) : !s->overlaps_steps;
    double serial =
        first / 64 / groups * depth_bytes / INSTRUCTION_DEPTH_BYTES * WGMMA_LATENCY + STEP_LATENCY;
    step.compute = at_once > 1 ? overlapped(tensor, chunks, CHUNK_CLASH) : tensor + chunks;
    step.compute = fmax(step.compute + (STEP_GAP + drains * DRAIN) / at_once, serial / model->together);

    double tma = TMA_STEP / model->together + add_tma_operand(model, MATRIX_A, &step) +
                 add_tma_operand(model, MATRIX_B, &step);
    step.feed = overlapped(tma, (double)s->stage_bytes / INBOUND_RATE, INBOUND_CLASH);
    step.round_trip = TMA_LATENCY + (c->cluster_m * c->cluster_n > 1) * MULTICAST_LATENCY + step.feed +
                      (drains > 0 ? 1 : STAGE_HOLD) * step.compute;
    return step;
}

static StepCost lockstep_step(const Model *model)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    double depth_bytes = c->tile_k * model->size, warps = s->threads / (double)WARP_SIZE * model->together;
    double read = (c->tile_m * c->warps_n + c->tile_n * c->warps_m) * depth_bytes *
                  (c->recipe == TG_RECIPE_SIMT   ? 4
                   : c->recipe == TG_RECIPE_WMMA ? 2
                                                 : 1);
    StepCost step = {.math = 2.0 * c->tile_m * c->tile_n * c->tile_k / flop_rate(model),
                     .shared = (read + (c->tile_m + c->tile_n) * depth_bytes / 2) / SHARED_BYTES,
                     .fetched_bytes =
                         (fmin(c->tile_m, model->m) + fmin(c->tile_n, (double)model->product->n)) *
                         c->tile_k * type_bytes(model->product->stored_dtype)};
    double issue = 0, chunks = chunk_cycles(model);
    bool in_background = true;
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        issue += s->operands[matrix].rows * s->operands[matrix].columns * model->size /
                 s->copy_bytes[matrix] / WARP_SIZE *
                 (s->copies_in_background[matrix] ? COPY_ISSUE : 2 * COPY_ISSUE);
        in_background &= s->copies_in_background[matrix];
    }
    /* Each of an SM's four schedulers needs a warp, and a second one to cover barriers and loads. */
    double busy = (warps > 4 ? overlapped(step.math, chunks, CHUNK_CLASH) : step.math + chunks) + issue +
                  LOCKSTEP_SHARED * step.shared;
    double stalls =
        LOCKSTEP_LATENCY + (c->recipe == TG_RECIPE_SIMT ? 0 : FRAGMENT_LATENCY * c->tile_k / s->step);
    step.compute =
        fmax(busy / fmin(warps / 4, 1) + LOCKSTEP_BARRIER + (warps < 8 ? stalls / model->together : 0),
             step.shared);
    /* A long step's unrolled code outgrows the instruction cache. Slow f64 units make it no longer. */
    step.compute *= 1 + step.math * fmin(flop_rate(model) / 200, 1) / LONG_STEP;
    if (c->stages == 1 && model->steps > 1) /* a second barrier, with the copies between the two */
        step.compute += COPY_LATENCY / 2 / model->together + LOCKSTEP_LATENCY;
    step.feed = (double)s->stage_bytes / COPY_INBOUND_RATE;
    step.round_trip = COPY_LATENCY + step.feed + step.compute;
    if (!in_background) /* then stages hide nothing */
        step.round_trip = c->stages * (COPY_LATENCY / 2 + step.compute);
    return step;
}

StepCost model_step(const Model *model)
{
    return model->wgmma ? wgmma_step(model) : lockstep_step(model);
}

/* Threads read side inputs in the accumulator's layout: in pairs along its rows, and singly across them. */
static double input_cycles(const Model *model, int input, bool transposed)
{
    return model->s->early_input == input ? EARLY_INPUT_ELEMENT
                                          : (model->s->swapped == transposed ? 1 : 4) * INPUT_ELEMENT;
}

static double inputs_cycles(const Model *model)
{
    const Product *product = model->product;
    double cycles = product->adds_c ? input_cycles(model, INPUT_C, product->transposed[MATRIX_C]) : 0;
    for (int i = 0; i < product->arg_count; i++)
        if (product->args[i].by_row && product->args[i].by_column)
            cycles += input_cycles(model, INPUT_ARG + i, false);
    return cycles;
}

static double exit_cycles(const Model *model, double elements, double registers)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    const Product *product = model->product;
    double size = type_bytes(product->out_dtype), slices = schedule_slices(s);
    if (s->reduction == REDUCE_IN_WORKSPACE)
        return 4 * elements / SUM_STORE_RATE + registers * STORE_REGISTER;
    if (s->reduction == REDUCE_IN_CLUSTER)
        return CLUSTER_SUM_START + CLUSTER_SUM_PART * c->split_k +
               4.0 * c->tile_m * c->tile_n * (1 - 1.0 / c->split_k) / CLUSTER_SUM_RATE;
    if (s->exit == EXIT_TMA) {
        double rows = elements * size / strip_bytes(&s->staging);
        double length = product->transposed[MATRIX_D] ? model->m : (double)(product->n >> product->gated);
        double split = fmax(split_rows(length * size),
                            split_rows((product->transposed[MATRIX_D] ? c->tile_m : s->width) * size));
        return rows * (LINE_BYTES / TMA_EXIT_RATE + split * TMA_EXIT_SPLIT_ROW) + slices * TMA_EXIT_SLICE +
               registers * TMA_EXIT_REGISTER;
    }
    double run_bytes = schedule_output_run(product) * size;
    return elements * size / (STORE_RATE * fmin(run_bytes / 8, 1)) + registers * STORE_REGISTER +
           (s->exit == EXIT_DIRECT ? 0 : slices * STAGED_SLICE);
}

EndCost model_end(const Model *model)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    double elements = fmin(c->tile_m, (double)round_up((int64_t)model->m, 8)) * s->width;
    double registers = c->tile_m * s->width / (double)(c->warps_m * c->warps_n * WARP_SIZE);
    double share = s->reduction == REDUCE_IN_WORKSPACE ? 0 : 1.0 / c->split_k,
           finish = elements * inputs_cycles(model);
    if (model->request->epilogue)
        finish += c->tile_m * s->width * EXPRESSION_ELEMENT + registers * EXPRESSION_REGISTER;
    return (EndCost){share * finish, EXIT_START + exit_cycles(model, elements, registers)};
}
