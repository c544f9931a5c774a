/* What the choice of configs promises, whatever the cost model prefers. */
#include "api/problem.h"
#include "strategy.h"
#include "support.h"

typedef struct Case {
    tg_problem problem;
    int64_t min_m;
    const char *arch;
    Request request;
} Case;

static const int64_t layers[][2] = {{4096, 4096}, {28672, 4096}, {4096, 14336}, {768, 3072},
                                    {50257, 768}, {768, 50257},  {257, 30001},  {64, 65536}};

static Choice choose(Arena *arena, Case *c)
{
    CheckedProblem checked;
    assert_ok(problem_read(&checked, &c->problem));
    product_describe(&checked.problem, c->min_m < c->problem.m, &c->request.product);
    assert_ok(target_from_name(c->arch, &c->request.card.target));
    c->request.card.sm_count = c->request.card.target->typical_sm_count;
    c->request.card.shared_bytes = c->request.card.target->shared_bytes;
    return strategy_choose(arena, &c->request, c->min_m, c->problem.m);
}

static Case layer(int index)
{
    const int64_t *sizes = layers[index % COUNT_OF(layers)];
    Case c = {tg_problem_init(TG_BF16, 8192, sizes[0], sizes[1]), .min_m = 1,
              .arch = index < COUNT_OF(layers) ? "sm_90a" : "sm_80"};
    c.problem.trans_b = 1;
    return c;
}

static void check_spans(Arena *arena, void *context)
{
    Case *c = context;
    Choice choice = choose(arena, c);
    const char *texts[12 * STRATEGY_MAX_STEPS];
    int kernels = 0;
    for (const Strategy *strategy = choice.strategies; strategy < choice.strategies + choice.strategy_count;
         strategy++)
        for (int step = 0, same; step < strategy->step_count; step++) {
            texts[kernels] = strategy_build(arena, &c->request, strategy, step)->source;
            for (same = 0; strcmp(texts[same], texts[kernels]) != 0;)
                same++;
            kernels += same == kernels;
        }
    assert_in_range(kernels, 1, 12);
    assert_int_equal(choice.spans[choice.span_count - 1].max_m, 8192);
    for (int i = 0; i < choice.span_count; i++) {
        const Strategy *strategy = &choice.strategies[choice.spans[i].strategy];
        int64_t m = choice.spans[i].max_m, padded_k = c->problem.k + c->problem.k / 16;
        assert_true(i == 0 || m > choice.spans[i - 1].max_m);
        int64_t copies =
            2 * padded_k * (m * strategy->repacks[MATRIX_A] + c->problem.n * strategy->repacks[MATRIX_B]);
        assert_in_range(strategy_workspace_size(&c->request, strategy, m), 0,
                        c->request.no_workspace ? 0 : (64 << 20) + copies);

        /* A tuning file stores the config alone. */
        Case again = *c;
        again.request.config = strategy->config;
        again.problem.m = m;
        Choice stored = choose(arena, &again);
        assert_string_equal(stored.strategies[stored.strategy_count - 1].summary, strategy->summary);
    }
}

static void a_layer_needs_few_kernels_and_little_workspace(void **state)
{
    (void)state;
    for (int i = 0; i < 4 * COUNT_OF(layers); i++) {
        Arena arena = {0};
        Case c = layer(i / 2);
        c.request.no_workspace = i % 2;
        assert_ok(arena_run(&arena, check_spans, &c));
        arena_free(&arena);
    }
}

static void check_invariant_candidates(Arena *arena, void *context)
{
    Case *c = context;
    tg_recipe recipe = choose(arena, c).strategies[0].config.recipe;
    for (int64_t m = 1; m <= 8192; m *= 8) {
        tg_config *configs;
        int count = strategy_candidates(arena, &c->request, m, &configs);
        assert_true(count > 1);
        for (int i = 0; i < count; i++) {
            assert_int_equal(configs[i].split_k, 1);
            assert_int_equal(configs[i].recipe, recipe);
        }
    }
}

static void tuning_cannot_change_batch_invariant_bits(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        Arena arena = {0};
        Case c = layer(COUNT_OF(layers) - 1);
        c.problem.batch_invariant = 1;
        c.problem.dtype = i % 2 ? TG_E4M3 : TG_TF32;
        c.problem.trans_b = i / 2;
        assert_ok(arena_run(&arena, check_invariant_candidates, &c));
        arena_free(&arena);
    }
}

static void check_variety(Arena *arena, void *context)
{
    Case *c = context;
    tg_config *configs;
    choose(arena, c);
    int count = strategy_candidates(arena, &c->request, c->problem.m, &configs), tiles = 0;
    for (int i = 0, first; i < count; i++) {
        for (first = 0;
             configs[first].tile_m != configs[i].tile_m || configs[first].tile_n != configs[i].tile_n;)
            first++;
        tiles += first == i;
    }
    assert_in_range(tiles, 16, count);
}

static void tuning_tries_many_tiles(void **state)
{
    (void)state;
    for (int64_t m = 16; m <= 4096; m *= 4) {
        Arena arena = {0};
        Case c = layer(0);
        c.problem.m = c.min_m = m;
        assert_ok(arena_run(&arena, check_variety, &c));
        arena_free(&arena);
    }
}

static void check_early_input(Arena *arena, void *context)
{
    Case *c = context;
    const Strategy *strategy = choose(arena, c).strategies;
    assert_contains(strategy_build(arena, &c->request, strategy, strategy->main_step)->source,
                    "input arrives while the tile is multiplied");
}

/* Few steps cannot hide its loads, so this matters more than a last stage. */
static void a_short_k_leaves_room_for_c_to_arrive_early(void **state)
{
    (void)state;
    for (int64_t k = 512; k <= 1024; k += 256) {
        Arena arena = {0};
        Case c = layer(0);
        c.problem.k = k;
        c.problem.beta = 1;
        c.min_m = c.problem.m;
        assert_ok(arena_run(&arena, check_early_input, &c));
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_layer_needs_few_kernels_and_little_workspace),
                                       cmocka_unit_test(a_short_k_leaves_room_for_c_to_arrive_early),
                                       cmocka_unit_test(tuning_tries_many_tiles),
                                       cmocka_unit_test(tuning_cannot_change_batch_invariant_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
