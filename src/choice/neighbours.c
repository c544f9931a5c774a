/* The fine steps between candidates: clusters, depths, stages, widths, splits and the order of tiles. */
#include "choice/candidates.h"

enum { LINE_BYTES = 128, MOST_UNROLLED_DEPTH = 128, MOST_TILE_GROUP = 32, WIDTH_STEP = 8 };

typedef struct Neighbourhood {
    const Request *request;
    CandidateVisitor visit;
    void *context;
    tg_config centre;
} Neighbourhood;

static void try_config(const Neighbourhood *near, const tg_config *config)
{
    Schedule schedule;
    if (schedule_resolve(near->request, config, &schedule, &(Refusal){0}))
        near->visit(near->context, &schedule);
}

/* The centre, with what follows from a tile's shape left open again. */
static tg_config reopened(const Neighbourhood *near)
{
    tg_config config = near->centre;
    config.stages = near->request->config.stages;
    config.tile_group = near->request->config.tile_group;
    return config;
}

static void try_clusters(const Neighbourhood *near)
{
    static const int shapes[][2] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}};
    const tg_config *given = &near->request->config;
    for (int i = 0; i < COUNT_OF(shapes) && near->centre.split_k == 1; i++) {
        tg_config config = reopened(near);
        config.cluster_m = shapes[i][0];
        config.cluster_n = shapes[i][1];
        if ((!given->cluster_m || given->cluster_m == config.cluster_m) &&
            (!given->cluster_n || given->cluster_n == config.cluster_n))
            try_config(near, &config);
    }
}

static void try_depths(const Neighbourhood *near)
{
    const Product *product = &near->request->product;
    int size = type_bytes(product->dtype);
    /* The other recipes unroll a step's loads of fragments, which soon spills. */
    int most =
        near->centre.recipe == TG_RECIPE_WGMMA ? MOST_DEPTH_BYTES : MOST_UNROLLED_DEPTH * min_int(size, 2);
    int least = near->centre.recipe == TG_RECIPE_WGMMA ? LINE_BYTES : LINE_BYTES / 2;
    for (int bytes = least; bytes <= most && bytes / size < 2 * product->k; bytes *= 2) {
        tg_config config = reopened(near);
        config.tile_k = bytes / size;
        if (config.tile_k != near->centre.tile_k)
            try_config(near, &config);
    }
}

static void try_widths(const Neighbourhood *near)
{
    const tg_config *given = &near->request->config;
    bool swapped = near->centre.swap == TG_ON;
    for (int change = -WIDTH_STEP; change <= WIDTH_STEP && !(swapped ? given->tile_m : given->tile_n);
         change += 2 * WIDTH_STEP) {
        tg_config config = reopened(near);
        int *width = swapped ? &config.tile_m : &config.tile_n;
        *width += change;
        if (*width > 0)
            try_config(near, &config);
    }
}

/* Fewer stages let more blocks share an SM. */
static void try_stages(const Neighbourhood *near)
{
    static const int counts[] = {1, 2, 3, 4, 6};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        tg_config config = near->centre;
        config.stages = counts[i];
        if (config.stages != near->centre.stages)
            try_config(near, &config);
    }
}

static void try_tile_groups(const Neighbourhood *near)
{
    for (int group = 1; group <= MOST_TILE_GROUP; group *= 2) {
        tg_config config = near->centre;
        config.tile_group = group;
        if (group != near->centre.tile_group)
            try_config(near, &config);
    }
}

/* Ping-pong is among these because it adds the parts up in the workspace, not in a cluster. */
static void try_splits(const Neighbourhood *near)
{
    const tg_config *given = &near->request->config;
    int parts = near->centre.split_k, change = max_int(parts / 4, 1);
    for (int other = parts - change; other <= parts + change && parts > 1; other += change) {
        tg_config config = reopened(near);
        config.split_k = other;
        if (other == parts && config.recipe == TG_RECIPE_WGMMA && !given->ping_pong)
            config.ping_pong = config.ping_pong == TG_ON ? TG_OFF : TG_ON;
        if (other == parts ||
            (!given->split_k && near->request->product.k >= 2 * (int64_t)other * config.tile_k))
            try_config(near, &config);
    }
}

void visit_neighbours(const Request *request, const tg_config *config, CandidateVisitor visit, void *context)
{
    Neighbourhood near = {request, visit, context, *config};
    const tg_config *given = &request->config;
    if (!given->tile_k && config->recipe != TG_RECIPE_SIMT)
        try_depths(&near);
    if (!given->stages)
        try_stages(&near);
    try_splits(&near);
    if (config->recipe != TG_RECIPE_WGMMA)
        return;
    try_clusters(&near);
    try_widths(&near);
    if (!given->tile_group)
        try_tile_groups(&near);
}
