#include "choice/candidates.h"

/* The values to try for one field of the config, ending with 0. A field that the user has set keeps its
 * value. */
typedef struct Dimension {
    size_t offset;
    int values[24];
} Dimension;

enum { MOST_DEEP_ROWS = 128 }; /* of A and B together, in a tile that is tried with the deepest stage */

#define FIELD(name) offsetof(tg_config, name)

typedef struct Search {
    const Request *request;
    int64_t max_m;
    bool tries_oversized; /* tiles, which only some types and given fields force */
    CandidateVisitor visit;
    void *context;
    const Dimension *dimensions;
    int dimension_count, found;
    tg_config config, nearest_miss;
    int nearest_rank;
    int64_t nearest_bytes;
} Search;

static bool is_oversized(int side, int64_t extent)
{
    return side > 64 && side >= extent + 64;
}

/* Legal, but never the best: left out unless the user's own fields force it. */
static bool is_pointless(const Search *search)
{
    const tg_config *c = &search->config, *given = &search->request->config;
    const Product *product = &search->request->product;
    if (!search->tries_oversized && ((!given->tile_m && is_oversized(c->tile_m, search->max_m)) ||
                                     (!given->tile_n && is_oversized(c->tile_n, product->n))))
        return true;
    if (!given->tile_k && c->tile_k * type_bytes(product->dtype) == MOST_DEPTH_BYTES &&
        c->tile_m + c->tile_n > MOST_DEEP_ROWS)
        return true;
    if (!given->split_k && c->split_k > 1 &&
        (c->cluster_m * c->cluster_n > 1 || c->ping_pong == TG_ON ||
         product->k < 4 * (int64_t)c->split_k * c->tile_k))
        return true;
    return !given->stream_k && c->stream_k == TG_ON &&
           (c->swap == TG_ON || c->ping_pong == TG_ON || c->split_k > 1 || given->split_k ||
            product->k < 32 * (int64_t)c->tile_k);
}

static void try_config(Search *search)
{
    Schedule schedule;
    Refusal refusal = {0};
    if (is_pointless(search))
        return;
    if (schedule_resolve(search->request, &search->config, &schedule, &refusal)) {
        search->found++;
        search->visit(search->context, &schedule);
    } else if (refusal.rank > search->nearest_rank ||
               (refusal.rank == search->nearest_rank && schedule.shared_bytes < search->nearest_bytes)) {
        search->nearest_rank = refusal.rank;
        search->nearest_bytes = schedule.shared_bytes;
        search->nearest_miss = search->config;
    }
}

/* A K of one step needs no ring, and without one several blocks share an SM. */
static void try_without_ring(Search *search)
{
    tg_config *c = &search->config;
    if (c->recipe != TG_RECIPE_WGMMA || c->stages || search->request->product.k > c->tile_k)
        return;
    c->stages = 1;
    try_config(search);
    c->stages = 0;
}

static void try_dimension(Search *search, int index)
{
    if (index == search->dimension_count) {
        try_config(search);
        try_without_ring(search);
        return;
    }
    const Dimension *dimension = &search->dimensions[index];
    int *field = (int *)((char *)&search->config + dimension->offset);
    if (*field) {
        try_dimension(search, index + 1);
        return;
    }
    for (const int *value = dimension->values; *value; value++) {
        *field = *value;
        try_dimension(search, index + 1);
    }
    *field = 0;
}

static void try_dimensions(Search *search, tg_recipe recipe, const Dimension *dimensions, int count)
{
    search->config = search->request->config;
    search->config.recipe = recipe;
    search->dimensions = dimensions;
    search->dimension_count = count;
    try_dimension(search, 0);
}

/* A shorter K than a full row of 128 bytes serves only products that are no deeper. */
static Dimension tile_depths(const Product *product, int least_bytes)
{
    int size = type_bytes(product->dtype), bytes = 128;
    while (bytes > least_bytes && product->k * size <= bytes / 2)
        bytes /= 2;
    return (Dimension){FIELD(tile_k), {bytes / size}};
}

static void try_wgmma(Search *search)
{
    tg_toggle given = search->request->config.swap;
    const Product *product = &search->request->product;
    int deep = MOST_DEPTH_BYTES / type_bytes(product->dtype);
    Dimension depths = tile_depths(product, 32);
    depths.values[1] = product->k >= 4 * (int64_t)deep ? deep : 0;
    for (tg_toggle swap = TG_OFF; swap >= TG_ON; swap--) {
        if (given && given != swap)
            continue;
        const Dimension dimensions[] = {
            {FIELD(swap), {swap}},
            {FIELD(ping_pong), {TG_OFF, TG_ON}},
            {FIELD(stream_k), {TG_OFF, TG_ON}},
            {FIELD(warps_m), {8, 4}},
            {FIELD(warps_n), {1}},
            {swap == TG_ON ? FIELD(tile_n) : FIELD(tile_m), {128, 64, 192, 256}},
            {swap == TG_ON ? FIELD(tile_m) : FIELD(tile_n),
             {256, 224, 208, 192, 176, 160, 144, 128, 112, 96, 80, 64, 48, 32, 16, 8}},
            depths,
            {FIELD(cluster_m), {1}},
            {FIELD(cluster_n), {1}},
            {FIELD(split_k), {1, 2, 4, 7, 20}},
        };
        try_dimensions(search, TG_RECIPE_WGMMA, dimensions, COUNT_OF(dimensions));
    }
}

static void try_lockstep(Search *search, tg_recipe recipe)
{
    Dimension depths = tile_depths(&search->request->product, 64);
    depths.values[1] =
        depths.values[0] * type_bytes(search->request->product.dtype) > 64 ? depths.values[0] / 2 : 0;
    const Dimension dimensions[] = {
        {FIELD(swap), {TG_OFF}},
        {FIELD(ping_pong), {TG_OFF}},
        {FIELD(stream_k), {TG_OFF}},
        {FIELD(cluster_m), {1}},
        {FIELD(cluster_n), {1}},
        {FIELD(warps_m), {2, 4, 1}},
        {FIELD(warps_n), {2, 4, 1}},
        {FIELD(tile_m), {128, 256, 64, 32, 16}},
        {FIELD(tile_n), {128, 256, 64, 32, 16}},
        recipe == TG_RECIPE_SIMT ? (Dimension){FIELD(tile_k), {16, 8}} : depths,
        {FIELD(split_k), {1, 2, 4, 8, 32}},
    };
    try_dimensions(search, recipe, dimensions, COUNT_OF(dimensions));
}

static void try_recipe(Search *search, tg_recipe recipe)
{
    if (recipe == TG_RECIPE_WGMMA)
        try_wgmma(search);
    else
        try_lockstep(search, recipe);
}

/* wgmma and mma.sync give the same bits except in fp8 and in how tf32 ties are rounded. Where bits must not
 * depend on m or on tuning, those types get one recipe, by facts that do not change with m. */
static void try_automatic_recipes(Search *search)
{
    const Request *request = search->request;
    const Product *product = &request->product;
    tg_type type = product->dtype;
    int least_chunk = type == TG_I8           ? 16
                      : type_bytes(type) == 1 ? 32
                                              : 8; /* of any tensor-core instruction */
    if (!target_has_tensor_cores_for(request->card.target, type) ||
        (product->narrowing && product->chunk < least_chunk)) {
        try_recipe(search, TG_RECIPE_SIMT);
        return;
    }
    bool one_recipe =
        (product->batch_invariant || product->narrowing) && (type == TG_TF32 || type_is_fp8(type));
    bool k_major = product_is_k_major(product, MATRIX_A) && product_is_k_major(product, MATRIX_B) &&
                   product->stored_dtype == type;
    if (request->card.target->has_wgmma && type != TG_F64 &&
        (!one_recipe || k_major || !product->batch_invariant)) {
        try_recipe(search, TG_RECIPE_WGMMA);
        if (one_recipe && (search->found || (product->batch_invariant && request->no_workspace)))
            return;
    }
    try_recipe(search, TG_RECIPE_MMA);
}

static void try_recipes(Search *search)
{
    if (search->request->config.recipe)
        try_recipe(search, search->request->config.recipe);
    else
        try_automatic_recipes(search);
}

void visit_candidates(Arena *arena, const Request *request, int64_t max_m, CandidateVisitor visit,
                      void *context)
{
    Search search = {.request = request, .max_m = max_m, .visit = visit, .context = context};
    try_recipes(&search);
    search.tries_oversized = !search.found;
    if (search.tries_oversized)
        try_recipes(&search);
    if (search.found)
        return;
    Schedule schedule;
    Refusal refusal = {.arena = arena};
    schedule_resolve(request, &search.nearest_miss, &schedule, &refusal);
    arena_fail(arena, TG_ERROR_INPUT, "%s", refusal.message);
}
