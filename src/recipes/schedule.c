/* The rules that a config must meet, and what follows from one that does. */
#include "recipes/schedule.h"

#include "base/text.h"

enum {
    PROMOTION_DEPTH = 128,
    STAGE_BARRIER_BYTES = 16,
    LEAST_STAGES_BESIDE_INPUT = 3,
    MOST_FETCH_PARTS = 2,
    MOST_STAGING_BUFFERS = 8,
    TINY_TILE = 512, /* elements */
    SMALL_TILE = 2048,
    MOST_SUMS_WITHOUT_MOVING = 48,
    LEAST_STREAMED_BYTES = 8 << 20
};

/* In the order in which they are tried. */
enum {
    RULE_RECIPE = 1,
    RULE_PRODUCT,
    RULE_WARPS,
    RULE_TILE,
    RULE_DEPTH,
    RULE_SPLIT,
    RULE_REGISTERS,
    RULE_WORKSPACE,
    RULE_MEMORY
};

typedef struct Resolver {
    const Request *request;
    const Product *product;
    const Target *target;
    Schedule *schedule;
    tg_config *config;
    Refusal *refusal;
    int period[2]; /* of the accumulator's layout, along m and n */
} Resolver;

static PRINTF_LIKE(3) bool refuse(const Resolver *r, int rank, const char *format, ...)
{
    r->refusal->rank = rank;
    if (r->refusal->arena) {
        Text text = text_new(r->refusal->arena);
        va_list arguments;
        va_start(arguments, format);
        text_format_list(&text, format, arguments);
        va_end(arguments);
        r->refusal->message = text.data;
    }
    return false;
}

const char *schedule_repack_reason(const Product *product, Matrix matrix)
{
    int size = type_bytes(product->dtype);
    if (product->stored_dtype != product->dtype)
        return "it is stored as f32 and must be rounded";
    if (product->align[matrix] < 16)
        return "its address, pitch or stride is not a multiple of 16 bytes";
    if (product_is_k_major(product, matrix))
        return NULL;
    if (size != 2)
        return "wgmma reads this type only with K along the stored rows";
    return matrix == MATRIX_B && product->gated && product->n / 2 * size % 16
               ? "its second half does not start at a multiple of 16 bytes"
               : NULL;
}

bool schedule_streams(const Product *product, const Schedule *schedule, Matrix matrix, int64_t m)
{
    const tg_config *c = &schedule->config;
    bool once = matrix == MATRIX_A ? product->n <= c->tile_n * c->cluster_n : m <= c->tile_m * c->cluster_m;
    double elements =
        (double)(matrix == MATRIX_A ? m : product->n) * (double)product->k * (double)product->batch;
    return c->recipe == TG_RECIPE_WGMMA && once && !schedule->repacks[matrix] &&
           !(product->repeated[matrix] && product->batch > 1) &&
           elements * type_bytes(product->dtype) >= LEAST_STREAMED_BYTES;
}

static double count_tiles(const Product *product, const Schedule *schedule, int64_t m)
{
    const tg_config *c = &schedule->config;
    return (double)round_up(ceil_div(m, c->tile_m), c->cluster_m) *
           (double)round_up(ceil_div(product->n, c->tile_n), c->cluster_n) * (double)product->batch;
}

int schedule_slices(const Schedule *s)
{
    return (int)(ceil_div(s->config.tile_m, s->slice[0]) * ceil_div(s->width, s->slice[1]));
}

static int slice_registers(const Product *product, const Schedule *s)
{
    int bytes = s->slice[0] * s->slice[1] * type_bytes(product->out_dtype);
    return (int)ceil_div(bytes / 4, (int64_t)s->config.warps_m * WARP_SIZE);
}

static bool has_sm_to_itself(const Request *request, const Schedule *s)
{
    return 2 * s->shared_bytes > request->card.shared_bytes;
}

/* Another team, or another block on the SM, hides an epilogue already. And the slices can leave only while a
 * product is in flight. */
int schedule_held_slices(const Request *request, const Schedule *s, int64_t m)
{
    const Product *product = &request->product;
    const tg_config *c = &s->config;
    if (s->exit != EXIT_TMA || s->ping_pong || s->reduction || s->early_input || !s->overlaps_steps ||
        !has_sm_to_itself(request, s) || count_tiles(product, s, m) <= request->card.sm_count)
        return 0;
    int spare = s->most_registers - s->accumulator_registers - LOOP_REGISTERS -
                (request->epilogue || product->adds_c ? EPILOGUE_REGISTERS : 0);
    int most = min_int(min_int(schedule_slices(s), MOST_HELD_SLICES), (int)ceil_div(product->k, c->tile_k));
    return max_int(min_int(spare / slice_registers(product, s), most), 0);
}

/* Overlap with the user's kernels is theirs to ask for, but both of these are ours. It has been timed only
 * on Hopper. A finish of many blocks loses by it: they crowd onto the SMs that fall idle first. */
bool schedule_overlaps_finish(const Request *request, const Schedule *s, int64_t m)
{
    const Product *product = &request->product;
    double blocks = (double)ceil_div(m, FINISH_LINES) * (double)product->batch *
                    (double)ceil_div(product->n >> product->gated, FINISH_LENGTH);
    return s->config.dependent_launch == TG_AUTO && s->reduction == REDUCE_IN_WORKSPACE &&
           request->card.target->sm == 90 && blocks <= request->card.sm_count;
}

int schedule_output_run(const Product *product)
{
    int64_t length = product->transposed[MATRIX_D] ? product->m_multiple : product->n >> product->gated;
    return power_of_two_factor(length, max_int(product->align[MATRIX_D] / type_bytes(product->out_dtype), 1));
}

/* ---- Rules ---- */

static bool check_recipe(const Resolver *r)
{
    tg_recipe recipe = r->config->recipe;
    tg_type type = r->product->dtype;
    const char *name = recipe_names[recipe];
    if (recipe == TG_RECIPE_WGMMA && !r->target->has_wgmma)
        return refuse(r, RULE_RECIPE,
                      "the wgmma recipe needs sm_90a, but the target is %s: use the mma recipe",
                      r->target->name);
    if (recipe != TG_RECIPE_SIMT && !target_has_tensor_cores_for(r->target, type))
        return refuse(r, RULE_RECIPE,
                      "the %s recipe needs tensor cores, and those of %s do not take %s: use the simt recipe",
                      name, r->target->name, type_name(type));
    if ((recipe == TG_RECIPE_WGMMA && type == TG_F64) ||
        (recipe == TG_RECIPE_WMMA && (type == TG_F64 || type_is_fp8(type))))
        return refuse(r, RULE_RECIPE, "the %s recipe does not take %s: use the mma recipe", name,
                      type_name(type));
    if (recipe != TG_RECIPE_WGMMA &&
        (r->config->cluster_m * r->config->cluster_n > 1 || r->schedule->swapped || r->schedule->ping_pong ||
         r->config->stream_k == TG_ON))
        return refuse(r, RULE_RECIPE,
                      "clusters, swap, ping-pong and stream-K belong to the wgmma recipe on sm_90a, not to "
                      "%s: leave them out",
                      name);
    return true;
}

static bool resolve_chunks(const Resolver *r)
{
    Schedule *s = r->schedule;
    const Product *product = r->product;
    tg_recipe recipe = r->config->recipe;
    int size = type_bytes(product->dtype);
    bool promotes = type_is_fp8(product->dtype) && !product->fast_accum && recipe != TG_RECIPE_SIMT;
    s->chunk = product->narrowing ? product->chunk : promotes ? PROMOTION_DEPTH : 0;
    s->has_partial_sum = s->chunk && product->narrowing != TG_ACCUMULATE_THEN_TRUNCATE;
    s->step = recipe == TG_RECIPE_SIMT ? 1 : recipe == TG_RECIPE_WMMA && size == 1 ? 16 : 32 / size;
    if (recipe == TG_RECIPE_MMA && !type_is_fp8(product->dtype) && s->chunk > 0 && 2 * s->chunk == s->step)
        s->step = s->chunk;
    if (s->chunk % s->step)
        return refuse(r, RULE_PRODUCT,
                      "a chunk of %d is shorter than the %d that one %s instruction sums in %s: use a longer "
                      "chunk, or the simt recipe",
                      s->chunk, s->step, recipe_names[recipe], type_name(product->dtype));
    s->stages_c = product->narrowing && product->adds_c && (product->gated || recipe == TG_RECIPE_WMMA);
    if (s->stages_c && recipe == TG_RECIPE_WGMMA)
        return refuse(r, RULE_PRODUCT,
                      "the wgmma recipe cannot start a gated narrow accumulator from C: use the mma recipe");
    return true;
}

static bool check_warps(Resolver *r)
{
    const tg_config *c = r->config;
    Schedule *s = r->schedule;
    int warps = c->warps_m * c->warps_n;
    if (c->recipe != TG_RECIPE_WGMMA) {
        if (warps > 32)
            return refuse(r, RULE_WARPS, "%dx%d warps are more than the 32 of a block", c->warps_m,
                          c->warps_n);
        r->period[0] = c->warps_m * (c->recipe == TG_RECIPE_SIMT ? 4 : 16);
        r->period[1] = c->warps_n * (c->recipe == TG_RECIPE_WMMA ? 16 : 8);
        for (int axis = 0; axis < 2 && c->recipe == TG_RECIPE_SIMT;
             axis++) /* runs as long as the tile allows */
            r->period[axis] *=
                power_of_two_factor(max_int((axis ? c->tile_n : c->tile_m) / r->period[axis], 1), 4);
        return true;
    }
    if (c->warps_n != 1 || warps % 4 || warps > (s->ping_pong ? 4 : 12))
        return refuse(
            r, RULE_WARPS,
            "the wgmma recipe cannot have %dx%d warps: use 4x1, or without ping-pong also 8x1 or 12x1",
            c->warps_m, c->warps_n);
    if (c->cluster_m * c->cluster_n > IR_MAX_CLUSTER)
        return refuse(r, RULE_WARPS, "a cluster of %dx%d is more than the limit of %d blocks", c->cluster_m,
                      c->cluster_n, IR_MAX_CLUSTER);
    r->period[s->swapped] = 16 * warps;
    r->period[!s->swapped] = r->product->dtype == TG_I8 ? 16 : 8;
    return true;
}

static bool check_tile(const Resolver *r)
{
    const tg_config *c = r->config;
    Schedule *s = r->schedule;
    const Product *product = r->product;
    const int sides[] = {c->tile_m, c->tile_n, c->tile_k}, size = type_bytes(product->dtype);
    int multiples[] = {r->period[0], r->period[1] << product->gated,
                       max_int(s->step, c->recipe == TG_RECIPE_MMA ? 16 / size : 1)};
    if (c->recipe == TG_RECIPE_WGMMA && product->gated && !product_is_k_major(product, MATRIX_B) &&
        !s->repacks[MATRIX_B])
        multiples[1] = max_int(multiples[1], 256 / size);
    if (c->recipe == TG_RECIPE_MMA && size == 1 && !product_is_k_major(product, MATRIX_B))
        multiples[1] *= multiples[1] % 16 ? 2 : 1; /* a stored row is whole chunks of 16 bytes */
    for (int i = 0; i < 3; i++) {
        int limit = c->recipe == TG_RECIPE_WGMMA && i == !s->swapped ? 256 : 1024;
        if (sides[i] % max_int(multiples[i], 1) || sides[i] > limit)
            return refuse(r, i < 2 ? RULE_TILE : RULE_DEPTH,
                          "the tile's %c is %d, but the %s recipe with %dx%d warps needs a multiple of %d up "
                          "to %d for this product: change the tile%s",
                          "MNK"[i], sides[i], recipe_names[c->recipe], c -> warps_m, c -> warps_n,
                          multiples[i], limit, i < 2 ? " or the warps" : "");
    }
    if (s->chunk && s->chunk % c->tile_k && c->tile_k % s->chunk)
        return refuse(r, RULE_DEPTH,
                      "the tile's K is %d, but sums are %s every %d: use a divisor or a multiple of that",
                      c->tile_k, product->narrowing ? "narrowed" : "promoted to f32", s->chunk);
    if (c->frag_depth > (c->recipe == TG_RECIPE_WGMMA ? 1 : 16))
        return refuse(r, RULE_DEPTH,
                      "a fragment depth of %d is over the limit of 16, or of 1 for wgmma, which reads shared "
                      "memory itself",
                      c->frag_depth);
    if (c->stages > IR_MAX_STAGES)
        return refuse(r, RULE_DEPTH, "%d stages are more than the limit of %d", c->stages, IR_MAX_STAGES);
    s->width = c->tile_n >> product->gated;
    return true;
}

static bool resolve_stream(const Resolver *r)
{
    const tg_config *c = r->config;
    Schedule *s = r->schedule;
    s->reduction = REDUCE_LAST_WAVE;
    s->wave = max_int(r->request->card.sm_count / (c->cluster_m * c->cluster_n), 1);
    if (c->split_k > 1)
        return refuse(r, RULE_SPLIT, "stream-K and a split-K of %d both divide K: use one of them",
                      c->split_k);
    if (ceil_div(r->product->k, c->tile_k) * (s->wave + 2) > MAX_EXTENT)
        return refuse(r, RULE_SPLIT,
                      "k is too long for stream-K, which counts a wave's steps in 32 bits: use split-K");
    return true;
}

static bool resolve_split(const Resolver *r)
{
    const tg_config *c = r->config;
    const Product *product = r->product;
    const char *name = c->stream_k == TG_ON ? "stream-K" : "split-K";
    if (c->split_k == 1 && c->stream_k != TG_ON)
        return true;
    if (product->narrowing || product->batch_invariant)
        return refuse(r, RULE_SPLIT, "%s changes the order of the sum, which %s fixes: leave it out", name,
                      product->narrowing ? "a narrow accumulator" : "batch invariance");
    if (c->split_k > 1024 || (c->split_k * product->batch << product->gated) > MAX_EXTENT)
        return refuse(r, RULE_SPLIT,
                      "split-K of %d is over the limit of 1024, or makes more than 2^31 partial matrices",
                      c->split_k);
    bool in_cluster = c->recipe == TG_RECIPE_WGMMA && !r->schedule->ping_pong &&
                      c->cluster_m * c->cluster_n == 1 && c->split_k > 1 && c->split_k <= IR_MAX_CLUSTER &&
                      c->tile_m % c->split_k == 0;
    r->schedule->reduction = in_cluster ? REDUCE_IN_CLUSTER : REDUCE_IN_WORKSPACE;
    if (!in_cluster && r->request->no_workspace)
        return refuse(r, RULE_SPLIT, "this %s needs a workspace, and there is none", name);
    return c->stream_k != TG_ON || resolve_stream(r);
}

/* Registers move between whole warpgroups, so a producer is one only where the consumers need its share. */
static void resolve_threads(Schedule *s)
{
    int warps = s->config.warps_m * s->config.warps_n * (1 + s->ping_pong);
    if (s->config.recipe != TG_RECIPE_WGMMA) {
        s->threads = warps * WARP_SIZE;
        s->most_registers = min_int(240, 65536 / s->threads);
        return;
    }
    s->moves_registers = warps > 8 || (warps == 8 && s->accumulator_registers > MOST_SUMS_WITHOUT_MOVING);
    s->threads = (warps + (s->moves_registers ? 4 : 1)) * WARP_SIZE;
    s->most_registers = warps > 8 ? 152 : warps == 8 && !s->moves_registers ? 168 : 240;
}

static bool check_registers(const Resolver *r)
{
    const tg_config *c = r->config;
    Schedule *s = r->schedule;
    int elements = c->tile_m * c->tile_n / (c->warps_m * c->warps_n * WARP_SIZE);
    s->accumulator_registers =
        elements * type_bytes(type_accumulator(r->product->dtype)) / 4 * (1 + s->has_partial_sum);
    resolve_threads(s);
    /* Spilled accumulators only slow the other recipes down, but wgmma needs all of its own in registers. */
    int limit = c->recipe != TG_RECIPE_WGMMA ? 512 : s->threads > 384 ? 96 : 208;
    if (s->accumulator_registers > limit)
        return refuse(r, RULE_REGISTERS,
                      "a tile of %dx%d over %dx%d warps needs %d accumulator registers a thread, and the "
                      "limit is %d: use a smaller tile or more warps",
                      c->tile_m, c->tile_n, c->warps_m, c->warps_n, s->accumulator_registers, limit);
    return true;
}

static bool resolve_repacks(const Resolver *r)
{
    const tg_config *c = r->config;
    const Product *product = r->product;
    Schedule *s = r->schedule;
    Matrix first = s->swapped ? MATRIX_B : MATRIX_A;
    int fragments = (s->swapped ? c->tile_n : c->tile_m) * c->tile_k / (c->warps_m * WARP_SIZE);
    s->first_in_registers = c->recipe == TG_RECIPE_WGMMA && product->dtype == TG_TF32 &&
                            !product_is_k_major(product, first) && product->align[first] == 16 &&
                            product->stored_dtype == TG_TF32 && !product->gated && !s->chunk &&
                            s->accumulator_registers + fragments + LOOP_REGISTERS <= s->most_registers;
    s->fragment_registers = s->first_in_registers ? fragments : 0;
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        s->repacks[matrix] = c->recipe == TG_RECIPE_WGMMA && schedule_repack_reason(product, matrix) &&
                             !(matrix == first && s->first_in_registers);
        if (s->repacks[matrix] && r->request->no_workspace)
            return refuse(r, RULE_WORKSPACE,
                          "%c must be repacked because %s, and there is no workspace: give the launch one",
                          'A' + matrix, schedule_repack_reason(product, matrix));
    }
    return true;
}

/* ---- Shared memory ---- */

static int64_t bytes_of(const SharedTile *tile)
{
    return codegen_shared_bytes(tile->type, tile->transposed ? tile->columns : tile->rows,
                                tile->transposed ? tile->rows : tile->columns, tile->facts);
}

static SharedTile operand_tile(const Resolver *r, Matrix matrix)
{
    const tg_config *c = r->config;
    int size = type_bytes(r->product->dtype), padding = 0;
    bool k_major = r->schedule->repacks[matrix] || product_is_k_major(r->product, matrix);
    SharedTile tile = {.type = r->product->dtype,
                       .rows = matrix == MATRIX_A ? c->tile_m : c->tile_k,
                       .columns = matrix == MATRIX_A ? c->tile_k : c->tile_n};
    if (c->recipe == TG_RECIPE_SIMT) {
        k_major = false; /* a thread reads runs along m and n */
        padding = 16 / size;
    } else if (c->recipe == TG_RECIPE_WMMA) {
        padding = 32 / size;
    } else if (c->recipe == TG_RECIPE_MMA && (size == 8 || (size == 4 && !k_major))) {
        padding = 32 / size; /* with no ldmatrix for these, a warp reads four rows at once */
    }
    if (c->recipe == TG_RECIPE_MMA && tile.type == TG_TF32)
        tile.type = TG_F32; /* cp.async cannot round, so the fragments are rounded instead */
    tile.transposed = k_major == (matrix == MATRIX_B);
    tile.facts = (SharedFacts){.padded = padding > 0, .padding = padding};
    return tile;
}

/* A burst of copies holds up the loads from shared memory that are queued behind it. */
static void resolve_copies(const Resolver *r)
{
    const Product *product = r->product;
    const tg_config *c = r->config;
    Schedule *s = r->schedule;
    bool spreads =
        c->stages > 2 && !s->chunk && product->k >= 8 * (int64_t)c->stages * c->tile_k * c->split_k;
    s->fetch_parts = power_of_two_factor(c->tile_k / s->step, MOST_FETCH_PARTS);
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        const SharedTile *tile = &s->operands[matrix];
        int size = type_bytes(product->dtype);
        int bytes = s->copy_bytes[matrix] =
            tile->transposed == product->transposed[matrix] ? product_copy_bytes(product, matrix) : size;
        s->copies_in_background[matrix] = bytes >= 4 && r->target->sm >= 80 && tile->type != TG_TF32 &&
                                          product->stored_dtype == product->dtype;
        int columns = tile->columns >> (matrix == MATRIX_B && product->gated);
        int stored_rows = product->transposed[matrix] ? columns : tile->rows;
        int copies = tile->rows * columns * size / bytes / s->threads;
        spreads &= s->copies_in_background[matrix];
        while (s->fetch_parts > 1 && (s->fetch_parts > copies || stored_rows % (8 * s->fetch_parts)))
            s->fetch_parts /= 2;
    }
    if (!spreads)
        s->fetch_parts = 1;
}

/* TMA moves strips as wide as a staging tile's swizzle, so all slices must be made of the same strips. */
static int tma_slice(int extent, int size)
{
    int strip = power_of_two_factor(extent * size, 128);
    int bytes = strip >= 64 ? strip : strip * (96 / strip | 1);
    return min_int(max_int(bytes / size, 8), extent);
}

static void resolve_exit(const Resolver *r, int most_without_tma)
{
    const tg_config *c = r->config;
    const Product *product = r->product;
    Schedule *s = r->schedule;
    int size = type_bytes(product->out_dtype), extents[2] = {c->tile_m, s->width};
    bool transposed = product->transposed[MATRIX_D], wgmma = c->recipe == TG_RECIPE_WGMMA;
    bool whole_chunks = schedule_output_run(product) * size == 16;
    /* Four lanes write two neighbours each, which fills a 32-byte sector only with 32-bit elements. */
    bool direct_is_dense = size >= 4 || c->recipe == TG_RECIPE_SIMT || c->tile_m * s->width <= SMALL_TILE;
    /* Staged sums are finished in a loop, which keeps long functions and the slowest recipe from being
     * unrolled. */
    bool long_epilogue = r->request->epilogue && (product->dtype == TG_F64 || c->recipe == TG_RECIPE_SIMT);
    s->exit = c->recipe == TG_RECIPE_WMMA || long_epilogue || s->reduction == REDUCE_IN_CLUSTER ? EXIT_AS_SUMS
              : s->reduction == REDUCE_IN_WORKSPACE                                             ? EXIT_DIRECT
              : wgmma && whole_chunks && c->tile_m * s->width > most_without_tma                ? EXIT_TMA
              : direct_is_dense                                                                 ? EXIT_DIRECT
                                                                                                : EXIT_STAGED;
    for (int axis = 0; axis < 2; axis++) {
        int period = max_int(r->period[axis], 1);

        int wanted = s->exit == EXIT_AS_SUMS || s->exit == EXIT_DIRECT ? 32 << axis : 64;
        int periods = c->recipe == TG_RECIPE_WMMA ? 1 : max_int(wanted / period, 1);
        s->slice[axis] = min_int(periods * period, extents[axis]);
        if (s->exit == EXIT_TMA && axis == !s->swapped)
            s->slice[axis] = tma_slice(extents[axis], size);
    }
    if (s->exit != EXIT_AS_SUMS && s->slice[!transposed] * size % 16)
        s->exit = EXIT_DIRECT;
    s->staging = (SharedTile){product->out_dtype, s->slice[0], s->slice[1], transposed, {0}};
    s->staging_buffers = s->slice[0] < extents[0] || s->slice[1] < extents[1] ? 2 : 1;
    if (s->exit == EXIT_AS_SUMS) {
        s->staging.type = type_accumulator(product->dtype);
        s->staging.facts = (SharedFacts){.padded = true, .padding = 8};
        s->staging_buffers = s->reduction == REDUCE_IN_CLUSTER ? 1 : 1 + product->gated;
    }
    if (s->reduction == REDUCE_IN_CLUSTER) {
        s->staging.rows = c->tile_m;
        s->staging.columns = c->tile_n;
        s->staging.facts.padding = s->swapped == transposed ? 8 : 4;
    }
    if (s->exit == EXIT_DIRECT)
        s->staging_buffers = 0;
}

/* An input that is stored as D is, so that each slice of D can take its place. */
static int find_input_like_d(const Product *product)
{
    if (product->adds_c && !product->gated && !product->narrowing && product->c_dtype == product->out_dtype &&
        product->transposed[MATRIX_C] == product->transposed[MATRIX_D] && product->align[MATRIX_C] == 16)
        return INPUT_C;
    for (int i = 0; i < product->arg_count && !product->transposed[MATRIX_D]; i++) {
        const ArgFacts *arg = &product->args[i];
        if (arg->type == product->out_dtype && arg->by_row && arg->by_column && !arg->strided &&
            arg->align == 16)
            return INPUT_ARG + i;
    }
    return INPUT_NONE;
}

/* Threads that read a whole tile of inputs from DRAM in the epilogue wait for each slice. */
static void resolve_inputs(const Resolver *r)
{
    const tg_config *c = r->config;
    const Product *product = r->product;
    Schedule *s = r->schedule;
    if (s->exit != EXIT_TMA)
        return;
    int slices = schedule_slices(s);
    int64_t left = r->request->card.shared_bytes - slices * (1 + s->ping_pong) * bytes_of(&s->staging);
    int stages = c->stages ? c->stages : LEAST_STAGES_BESIDE_INPUT;
    if (!s->wave && stages >= LEAST_STAGES_BESIDE_INPUT &&
        stages * (s->stage_bytes + STAGE_BARRIER_BYTES) <= left)
        s->early_input = find_input_like_d(product);
    if (s->early_input)
        s->staging_buffers = slices;
    int bytes = (product->adds_c && s->early_input != INPUT_C) * type_bytes(product->c_dtype)
                << product->gated;
    for (int i = 0; i < product->arg_count; i++)
        if (product->args[i].by_column && s->early_input != INPUT_ARG + i)
            bytes += type_bytes(product->args[i].type);
    s->reads_ahead = bytes > 0 && bytes <= 4 && s->accumulator_registers <= 128;
}

static bool resolve_stages(const Resolver *r)
{
    tg_config *c = r->config;
    Schedule *s = r->schedule;
    bool wgmma = c->recipe == TG_RECIPE_WGMMA;
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        s->operands[matrix] = operand_tile(r, matrix);
        s->stage_bytes += bytes_of(&s->operands[matrix]);
    }
    resolve_inputs(r);
    /* Where a block has only one tile, staging reuses the stages. */
    int64_t staging =
        s->staging_buffers ? s->staging_buffers * (1 + s->ping_pong) * bytes_of(&s->staging) : 0;
    if (s->stages_c) {
        s->staged_c = (SharedTile){
            type_accumulator(r->product->dtype), c->tile_m, c->tile_n, false, {.padded = true, .padding = 8}};
        staging += bytes_of(&s->staged_c);
    }
    int64_t beside = wgmma && s->reduction != REDUCE_IN_CLUSTER ? staging : 0;
    int64_t limit = r->request->card.shared_bytes, barrier_bytes = wgmma ? STAGE_BARRIER_BYTES : 0;
    if (c->stages == 0) {
        bool streams = s->stage_bytes <= 12288 && r->product->k >= 32 * (int64_t)c->tile_k * c->split_k;
        int most = wgmma ? (streams ? 16 : 8) : r->target->sm < 80 ? 2 : s->stage_bytes > 16384 ? 3 : 4;
        if (!wgmma) /* more blocks to an SM serve a short K better than stages that are never filled */
            most = min_int(most, (int)ceil_div(r->product->k, (int64_t)c->tile_k * c->split_k));
        c->stages = max_int(min_int((int)((limit - beside) / (s->stage_bytes + barrier_bytes)), most), 1);
    }
    s->shared_bytes = c->stages * s->stage_bytes + beside;
    s->shared_bytes = (s->shared_bytes > staging ? s->shared_bytes : staging) + c->stages * barrier_bytes;
    if (s->shared_bytes > limit)
        return refuse(
            r, RULE_MEMORY,
            "a tile of %dx%dx%d with %d stages needs %lld bytes of shared memory, but a block on %s "
            "has %lld: use fewer stages or a smaller tile",
            c->tile_m, c->tile_n, c->tile_k, c->stages, (long long)s->shared_bytes, r->target->name,
            (long long)limit);
    return true;
}

/* TMA is a small tile's quickest way out, but its staging gives way to the stages that were asked for. */
static bool resolve_memory(const Resolver *r)
{
    Schedule *s = r->schedule, before = *s;
    resolve_exit(r, TINY_TILE);
    if (resolve_stages(r))
        return true;
    if (s->exit != EXIT_TMA || r->config->tile_m * s->width > SMALL_TILE)
        return false;
    *s = before;
    resolve_exit(r, SMALL_TILE);
    return resolve_stages(r);
}

/* With two buffers each slice waits for TMA to read the one before. A block that has its SM to itself can
 * spend the memory that is left on more. */
static void widen_staging(const Resolver *r)
{
    Schedule *s = r->schedule;
    int64_t limit = r->request->card.shared_bytes;
    if (s->exit != EXIT_TMA || s->early_input || !has_sm_to_itself(r->request, s))
        return;
    int64_t bytes = (1 + s->ping_pong) * bytes_of(&s->staging);
    int slices = schedule_slices(s), most = s->staging_buffers + (int)((limit - s->shared_bytes) / bytes);
    int buffers = min_int(most, MOST_STAGING_BUFFERS);
    while (slices % buffers)
        buffers--;
    if (buffers <= s->staging_buffers)
        return;
    s->shared_bytes += (buffers - s->staging_buffers) * bytes;
    s->staging_buffers = buffers;
}

bool schedule_resolve(const Request *request, const tg_config *config, Schedule *schedule, Refusal *refusal)
{
    *schedule = (Schedule){
        .config = *config, .swapped = config->swap == TG_ON, .ping_pong = config->ping_pong == TG_ON};
    Resolver r = {request, &request->product, request->card.target, schedule, &schedule->config, refusal,
                  {0}};
    if (!check_recipe(&r) || !resolve_chunks(&r) || !check_warps(&r) || !check_tile(&r) ||
        !resolve_split(&r) || !check_registers(&r) || !resolve_repacks(&r))
        return false;
    tg_config *c = r.config;
    if (c->frag_depth == 0)
        c->frag_depth = c->recipe == TG_RECIPE_WGMMA || c->recipe == TG_RECIPE_WMMA ? 1 : 2;
    /* A wave of tiles reads least from DRAM when it is about square. */
    for (int rows = 1; !config->tile_group &&
                       rows * rows * c->tile_m <= 2 * request->card.sm_count * c->tile_n && rows <= 16;
         rows *= 2)
        c->tile_group = max_int(rows / c->cluster_m, 1);
    c->tile_group = max_int(c->tile_group, 1);
    if (!resolve_memory(&r))
        return false;
    widen_staging(&r);
    if (c->recipe != TG_RECIPE_WGMMA)
        resolve_copies(&r);
    else
        schedule->overlaps_steps = schedule->chunk == 0 && c->stages > 1 && !schedule->first_in_registers;
    return true;
}
