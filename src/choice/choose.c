/* Enumerate, filter, score. */
#include <math.h>

#include "choice/candidates.h"
#include "choice/cost.h"

enum {
    MOST_KERNELS = 12,
    MOST_SPANS = 12,
    MOST_PARTIAL_BYTES = 64 << 20,
    REASONS_SHOWN = 4,
    SEEDS = 12,
    MOST_TUNING_CANDIDATES = 96,
    MOST_OF_ONE_TILE = 6 /* so that a ranking has a variety of tiles */
};

/* A range of m is cut at these, and each part gets the best schedule for its largest m. */
static const int64_t span_ends[MOST_SPANS - 1] = {16, 32, 64, 128, 256, 384, 512, 768, 1024, 2048, 4096};

typedef struct Scored {
    Schedule schedule;
    Estimate estimate;
    int64_t m;
} Scored;

/* The best few for one m, best first. */
typedef struct Ranking {
    int64_t m;
    Scored *best;
    int count, capacity, most_of_one_tile;
} Ranking;

typedef struct Chooser {
    const Request *request;
    Ranking rankings[MOST_SPANS];
    int ranking_count;
} Chooser;

static bool wastes_workspace(const Request *request, const Schedule *schedule, int64_t m)
{
    const Product *product = &request->product;
    double bytes = (double)m * (double)(product->n + 6) * (double)product->batch * schedule->config.split_k *
                   type_bytes(type_accumulator(product->dtype));
    if (schedule->wave)
        return !request->config.stream_k &&
               8.0 * request->card.sm_count * schedule->config.tile_m * schedule->config.tile_n >
                   MOST_PARTIAL_BYTES;
    return schedule->reduction == REDUCE_IN_WORKSPACE && !request->config.split_k &&
           bytes > MOST_PARTIAL_BYTES;
}

static bool is_one_band(const tg_config *c, int64_t m)
{
    return m <= (int64_t)c->tile_m * c->cluster_m * c->tile_group;
}

/* Tile groups that cover m all give one kernel. */
static bool is_same_kernel(const tg_config *a, const tg_config *b, int64_t m)
{
    tg_config regrouped = *b;
    if (is_one_band(a, m) && is_one_band(b, m))
        regrouped.tile_group = a->tile_group;
    return memcmp(a, &regrouped, sizeof *a) == 0;
}

/* The entry that gives way to a config at `place`, which may be the one past the end; -1 if none does. */
static int entry_to_drop(const Ranking *ranking, const tg_config *config, int place)
{
    int alike = 0;
    for (int i = 0; i < ranking->count; i++) {
        const tg_config *other = &ranking->best[i].schedule.config;
        if (other->tile_m == config->tile_m && other->tile_n == config->tile_n &&
            (++alike == ranking->most_of_one_tile || is_same_kernel(other, config, ranking->m)))
            return i < place ? -1 : i;
    }
    return min_int(ranking->count, ranking->capacity - 1);
}

/* Returns the schedule's time. */
static double rank(const Request *request, Ranking *ranking, const Schedule *schedule)
{
    if (wastes_workspace(request, schedule, ranking->m))
        return INFINITY;
    Estimate estimate = estimate_cost(request, schedule, ranking->m);
    int place = ranking->count;
    while (place > 0 && estimate.microseconds < ranking->best[place - 1].estimate.microseconds)
        place--;
    int dropped = place < ranking->capacity ? entry_to_drop(ranking, &schedule->config, place) : -1;
    if (dropped < 0)
        return estimate.microseconds;
    ranking->count += dropped == ranking->count;
    memmove(&ranking->best[place + 1], &ranking->best[place], (size_t)(dropped - place) * sizeof(Scored));
    ranking->best[place] = (Scored){*schedule, estimate, ranking->m};
    return estimate.microseconds;
}

static void rank_for_each_m(void *context, const Schedule *schedule)
{
    Chooser *chooser = context;
    for (int i = 0; i < chooser->ranking_count; i++)
        rank(chooser->request, &chooser->rankings[i], schedule);
}

/* A walk from neighbour to best neighbour, for as long as that is faster. */
typedef struct Descent {
    const Request *request;
    Ranking *ranking;
    tg_config config;
    double microseconds;
} Descent;

static void rank_neighbour(void *context, const Schedule *schedule)
{
    Descent *descent = context;
    double microseconds = rank(descent->request, descent->ranking, schedule);
    if (microseconds < descent->microseconds) {
        descent->microseconds = microseconds;
        descent->config = schedule->config;
    }
}

static void refine(const Request *request, Ranking *ranking)
{
    Descent descents[SEEDS];
    int count = min_int(ranking->count, SEEDS);
    for (int i = 0; i < count; i++)
        descents[i] = (Descent){request, ranking, ranking->best[i].schedule.config,
                                ranking->best[i].estimate.microseconds};
    for (Descent *descent = descents; descent < descents + count; descent++)
        for (double before = INFINITY; descent->microseconds < before;) {
            tg_config centre = descent->config;
            before = descent->microseconds;
            visit_neighbours(request, &centre, rank_neighbour, descent);
        }
}

static void add_ranking(Arena *arena, Chooser *chooser, int64_t m, int capacity)
{
    chooser->rankings[chooser->ranking_count++] =
        (Ranking){.m = m > 0 ? m : 1,
                  .best = ARENA_NEW(arena, Scored, capacity),
                  .capacity = capacity,
                  .most_of_one_tile = chooser->request->config.tile_m ? capacity : MOST_OF_ONE_TILE};
}

static void rank_candidates(Arena *arena, void *context)
{
    Chooser *chooser = context;
    int64_t max_m = chooser->rankings[chooser->ranking_count - 1].m;
    visit_candidates(arena, chooser->request, max_m, rank_for_each_m, chooser);
    for (int i = 0; i < chooser->ranking_count; i++)
        refine(chooser->request, &chooser->rankings[i]);
}

/* Without a workspace, a config that needs one gives way to the automatic choice. */
static void rank_or_overrule(Arena *arena, Chooser *chooser)
{
    const Request *request = chooser->request;
    tg_status status = arena_run(arena, rank_candidates, chooser);
    if (status != TG_ERROR_INPUT || !request->no_workspace) {
        arena_check(arena, status);
        return;
    }
    Request *open = ARENA_NEW(arena, Request, 1);
    *open = *request;
    open->config = (tg_config){.size = sizeof(tg_config),
                               .backend = request->config.backend,
                               .dependent_launch = request->config.dependent_launch,
                               .line_info = request->config.line_info};
    chooser->request = open;
    rank_candidates(arena, chooser);
}

static const char *summarize(Arena *arena, const Product *product, const Scored *scored)
{
    const Schedule *schedule = &scored->schedule;
    const tg_config *c = &schedule->config;
    Text text = text_new(arena);
    text_format(&text, "%s, tile %dx%dx%d, warps %dx%d, stages %d", recipe_names[c->recipe], c->tile_m,
                c->tile_n, c->tile_k, c->warps_m, c->warps_n, c->stages);
    if (c->recipe != TG_RECIPE_WGMMA)
        text_format(&text, ", frag depth %d", c->frag_depth);
    if (c->cluster_m * c->cluster_n > 1)
        text_format(&text, ", cluster %dx%d", c->cluster_m, c->cluster_n);
    if (schedule->wave)
        text_add(&text, ", stream-K");
    else if (schedule->reduction)
        text_format(&text, ", split-K %d in %s", c->split_k,
                    schedule->reduction == REDUCE_IN_CLUSTER ? "a cluster" : "the workspace");
    text_format(&text, ", tile group %d%s%s", c->tile_group, schedule->swapped ? ", swapped" : "",
                schedule->ping_pong ? ", ping-pong" : "");
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++)
        if (schedule->repacks[matrix] || schedule_streams(product, schedule, matrix, scored->m))
            text_format(&text, ", %c %s", 'A' + matrix, schedule->repacks[matrix] ? "repacked" : "streamed");
    if (c->dependent_launch == TG_ON)
        text_add(&text, ", dependent launch");
    return text.data;
}

static Strategy strategy_of(Arena *arena, const Request *request, const Scored *scored)
{
    const Product *product = &request->product;
    const Schedule *schedule = &scored->schedule;
    const tg_config *c = &schedule->config;
    Strategy strategy = {.config = *c,
                         .summary = summarize(arena, product, scored),
                         .one_band = is_one_band(c, scored->m),
                         .finish_overlaps = schedule_overlaps_finish(request, schedule, scored->m),
                         .held_slices = schedule_held_slices(request, schedule, scored->m),
                         .wave = schedule->wave,
                         .estimated_us = scored->estimate.microseconds};
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        strategy.repacks[matrix] = schedule->repacks[matrix];
        strategy.streams[matrix] = schedule_streams(product, schedule, matrix, scored->m);
        if (schedule->repacks[matrix])
            strategy.steps[strategy.step_count++] = matrix == MATRIX_A ? STEP_REPACK_A : STEP_REPACK_B;
    }
    strategy.main_step = strategy.step_count;
    strategy.steps[strategy.step_count++] = STEP_PRODUCT;
    if (schedule->reduction == REDUCE_IN_WORKSPACE || schedule->reduction == REDUCE_LAST_WAVE)
        strategy.steps[strategy.step_count++] = STEP_FINISH;
    return strategy;
}

static void explain_obstacles(Text *text, const Request *request, const Schedule *chosen)
{
    const Product *product = &request->product;
    const Target *target = request->card.target;
    bool has_tensor_cores = target_has_tensor_cores_for(target, product->dtype);
    if (!has_tensor_cores)
        text_format(text, "The tensor cores of %s do not take %s.\n", target->name,
                    type_name(product->dtype));
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        const char *reason = schedule_repack_reason(product, matrix);
        if (chosen->first_in_registers && matrix == (chosen->swapped ? MATRIX_B : MATRIX_A))
            text_format(text, "%c goes through registers: %s.\n", 'A' + matrix, reason);
        else if (reason && target->has_wgmma && has_tensor_cores && product->dtype != TG_F64)
            text_format(text, "wgmma cannot read %c in place: %s.\n", 'A' + matrix, reason);
        else if (product->align[matrix] < 16)
            text_format(text, "%c is copied %d bytes at a time, since that is all its alignment allows.\n",
                        'A' + matrix, product->align[matrix]);
        else if (chosen->config.recipe != TG_RECIPE_WGMMA && chosen->copy_bytes[matrix] < 16 &&
                 chosen->copy_bytes[matrix] == product_copy_bytes(product, matrix))
            text_format(text,
                        "%c is copied %d bytes at a time, so that no copy passes the end of its one row.\n",
                        'A' + matrix, chosen->copy_bytes[matrix]);
    }
    int bytes = schedule_output_run(product) * type_bytes(product->out_dtype);
    if (bytes < 16)
        text_format(text,
                    "D is written %d bytes at a time%s: its address, pitch or row length is not a multiple "
                    "of 16 bytes.\n",
                    bytes, chosen->config.recipe == TG_RECIPE_WGMMA ? ", without TMA" : "");
    if (product->narrowing || product->batch_invariant)
        text_format(text, "Split-K is ruled out by %s.\n",
                    product->narrowing ? "the narrow accumulator" : "batch invariance");
}

static const char *explain(Arena *arena, const Request *request, const Ranking *ranking)
{
    Text text = text_new(arena);
    for (int i = 0; i < min_int(ranking->count, REASONS_SHOWN); i++) {
        const Estimate *estimate = &ranking->best[i].estimate;
        long long tenths = (long long)(estimate->microseconds < 1e15 ? estimate->microseconds * 10 : 1e16);
        long long hundredths = (long long)(estimate->waves < 1e15 ? estimate->waves * 100 : 1e17);
        text_format(&text, "%s %s: modelled at %lld.%lld us, %lld.%02lld tiles an SM, limited by %s.\n",
                    i ? "Next:" : "Chosen:", summarize(arena, &request->product, &ranking->best[i]),
                    tenths / 10, tenths % 10, hundredths / 100, hundredths % 100, estimate->limit);
    }
    explain_obstacles(&text, request, &ranking->best[0].schedule);
    return text.data;
}

static Choice choose_for_empty_sum(Arena *arena, const Request *request, int64_t max_m)
{
    Choice choice = {1, 1, ARENA_NEW(arena, Strategy, 1), ARENA_NEW(arena, Span, 1),
                     "k or alpha is 0, so nothing is multiplied.\n"};
    choice.strategies[0] = (Strategy){
        .config = request->config, .summary = "epilogue only", .step_count = 1, .steps = {STEP_FINISH}};
    choice.spans[0].max_m = max_m;
    return choice;
}

static int find_or_add(Choice *choice, Strategy strategy)
{
    int index = 0;
    while (index < choice->strategy_count && strcmp(choice->strategies[index].summary, strategy.summary) != 0)
        index++;
    choice->strategy_count += index == choice->strategy_count;
    choice->strategies[index] = strategy;
    return index;
}

/* Counts generously: two strategies may share a finishing kernel. */
static int count_kernels(const Choice *choice)
{
    int count = 0;
    bool repacks[2] = {false, false};
    for (const Strategy *strategy = choice->strategies;
         strategy < choice->strategies + choice->strategy_count; strategy++) {
        count += strategy->step_count - strategy->main_step;
        for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++)
            repacks[matrix] |= strategy->repacks[matrix];
    }
    return count + repacks[MATRIX_A] + repacks[MATRIX_B];
}

static void list_spans(Arena *arena, const Chooser *chooser, Choice *choice)
{
    choice->strategy_count = choice->span_count = 0;
    for (int i = 0; i < chooser->ranking_count; i++) {
        int strategy = find_or_add(choice, strategy_of(arena, chooser->request, chooser->rankings[i].best));
        choice->span_count +=
            choice->span_count == 0 || choice->spans[choice->span_count - 1].strategy != strategy;
        choice->spans[choice->span_count - 1] = (Span){chooser->rankings[i].m, strategy};
    }
}

/* Drops the cut that is missed least. The part below it then runs the schedule of the part above. */
static void join_two_spans(Chooser *chooser)
{
    int dropped = 0;
    double least_loss = INFINITY;
    for (int i = 0; i + 1 < chooser->ranking_count; i++) {
        const Ranking *ranking = &chooser->rankings[i];
        double loss = estimate_cost(chooser->request, &ranking[1].best->schedule, ranking->m).microseconds /
                      ranking->best->estimate.microseconds;
        dropped = loss < least_loss ? i : dropped;
        least_loss = fmin(loss, least_loss);
    }
    chooser->ranking_count--;
    memmove(&chooser->rankings[dropped], &chooser->rankings[dropped + 1],
            (size_t)(chooser->ranking_count - dropped) * sizeof(Ranking));
}

Choice strategy_choose(Arena *arena, const Request *request, int64_t min_m, int64_t max_m)
{
    const Product *product = &request->product;
    if (product->empty_sum)
        return choose_for_empty_sum(arena, request, max_m);
    if (product->narrowing && product->scaled && product->adds_c)
        arena_fail(arena, TG_ERROR_INPUT,
                   "a narrow accumulator starts as C, so alpha would scale C too: use an alpha of 1, or a "
                   "beta of 0");
    Chooser chooser = {.request = request};
    for (int i = 0; i < COUNT_OF(span_ends); i++)
        if (span_ends[i] >= min_m && span_ends[i] < max_m)
            add_ranking(arena, &chooser, span_ends[i], SEEDS);
    add_ranking(arena, &chooser, max_m, SEEDS);
    rank_or_overrule(arena, &chooser);

    Choice choice = {.strategies = ARENA_NEW(arena, Strategy, MOST_SPANS),
                     .spans = ARENA_NEW(arena, Span, MOST_SPANS)};
    for (list_spans(arena, &chooser, &choice); count_kernels(&choice) > MOST_KERNELS;
         list_spans(arena, &chooser, &choice))
        join_two_spans(&chooser);
    choice.reasons = explain(arena, request, &chooser.rankings[chooser.ranking_count - 1]);
    return choice;
}

int strategy_candidates(Arena *arena, const Request *request, int64_t m, tg_config **configs)
{
    *configs = ARENA_NEW(arena, tg_config, MOST_TUNING_CANDIDATES);
    if (request->product.empty_sum) {
        **configs = request->config;
        return 1;
    }
    Chooser chooser = {.request = request};
    add_ranking(arena, &chooser, m, MOST_TUNING_CANDIDATES);
    rank_or_overrule(arena, &chooser);
    const Ranking *ranking = &chooser.rankings[0];
    int count = 0;
    for (; count < ranking->count &&
           ranking->best[count].estimate.microseconds < 3 * ranking->best[0].estimate.microseconds;
         count++)
        (*configs)[count] = ranking->best[count].schedule.config;
    return count;
}
