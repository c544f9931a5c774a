/* Inputs on which other libraries have failed. */
#include <math.h>
#include <stdlib.h>

#include "base/types.h"
#include "trial.h"

#define FOR_EACH_RECIPE(trial)                                                                               \
    for ((trial).config.recipe = TG_RECIPE_SIMT; (trial).config.recipe <= TG_RECIPE_WGMMA;                   \
         (trial).config.recipe++)

static double constants[MATRIX_COUNT];

static double fill_constant(Matrix matrix, int64_t plane, int64_t row, int64_t column)
{
    (void)plane, (void)row, (void)column;
    return constants[matrix];
}

static void assert_all(const Trial *trial, double value)
{
    const tg_problem *p = &trial->problem;
    for (int64_t i = 0; i < p->batch * p->m * p->n; i++)
        if (trial->output[i] != value)
            fail_msg("%s: element %lld is %.12g, not %.12g", trial->summary, (long long)i, trial->output[i],
                     value);
}

static void assert_constant_product(Trial *trial, double a, double b, double c, double d)
{
    memcpy(constants, (double[]){a, b, c, 0}, sizeof constants);
    trial->filler = fill_constant;
    assert_ok(trial_run(trial));
    assert_all(trial, d);
}

static void offsets_past_32_bits(void **state)
{
    (void)state;
    for (int which = 0; which < 3; which++) {
        Trial trial = trial_new(TG_F16, 3, 16, 16);
        *(int64_t *[]){&trial.problem.pitch_a, &trial.problem.pitch_b, &trial.problem.pitch_d}[which] = 1
                                                                                                        << 30;
        FOR_EACH_RECIPE(trial)
        assert_ok(trial_run(&trial));
    }
    /* The same span of D as the next test's, in few enough rows for the simulator. */
    Trial trial = trial_new(TG_BF16, 300, 80, 16);
    trial.problem.pitch_d = 16745LL * 128256 / 299 / 8 * 8 + 8;
    FOR_EACH_RECIPE(trial)
    assert_ok(trial_run(&trial));
}

static void more_than_2_to_the_31_elements(void **state)
{
    (void)state;
    if (!trials_use_gpu())
        skip();
    Trial trial = trial_new(TG_BF16, 16745, 128256, 16);
    assert_constant_product(&trial, 1, 1, 0, 16);
}

static void a_zero_scalar_leaves_its_operands_unread(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F16, 17, 17, 16);
    for (trial.config.split_k = 1; trial.config.split_k <= 3; trial.config.split_k++)
        FOR_EACH_RECIPE(trial)
    assert_constant_product(&trial, 1, 1, NAN, 16);
    trial.config = tg_config_init();
    trial.problem.alpha = 0;
    trial.problem.beta = 2;
    assert_constant_product(&trial, NAN, NAN, 5, 10);
}

static void empty_sums(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F16, 3, 3, 0);
    assert_constant_product(&trial, 0, 0, 5, 0);
    trial.problem.beta = 1;
    assert_constant_product(&trial, 0, 0, 5, 5);
    trial.problem.epilogue = "acc * acc + 1";
    assert_constant_product(&trial, 0, 0, 5, 26);
}

static void empty_outputs_launch_nothing(void **state)
{
    (void)state;
    tg_config config = tg_config_init();
    assert_ok(tg_sim_create(&config.sim, NULL));
    for (int which = 0; which < 3; which++) {
        tg_problem problem = tg_problem_init(TG_F16, which == 0 ? 0 : 8, which == 1 ? 0 : 8, 8);
        problem.batch = which != 2;
        assert_ok(tg_matmul(&problem, &config, NULL));
    }
    tg_sim_stats stats = {.size = sizeof stats};
    assert_ok(tg_sim_get_stats(config.sim, &stats));
    assert_int_equal(stats.launches, 0);
    tg_sim_destroy(config.sim);
}

static void each_pointer_may_be_one_element_off(void **state)
{
    (void)state;
    for (int which = -1; which < MATRIX_COUNT; which++) {
        Trial trial = trial_new(TG_F16, 64, 64, 64);
        trial.problem.beta = 1;
        if (which >= 0)
            trial.offsets[which] = 1;
        FOR_EACH_RECIPE(trial)
        assert_ok(trial_run(&trial));
    }
}

static void padding_is_neither_used_nor_written(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F16, 64, 64, 64);
    trial.problem.pitch_a = trial.problem.pitch_b = trial.problem.pitch_d = 65;
    FOR_EACH_RECIPE(trial)
    assert_ok(trial_run(&trial));
    for (int variant = 0; variant < 8; variant++) {
        trial = trial_new(TG_F16, 1, 105, 107);
        trial.problem.trans_a = variant & 1;
        trial.problem.trans_b = variant >> 1 & 1;
        trial.problem.pitch_a = trial.problem.pitch_b = trial.problem.pitch_d = variant & 4 ? 112 : 109;
        FOR_EACH_RECIPE(trial)
        assert_ok(trial_run(&trial));
    }
    /* Rows that TMA could reach, but which end inside one of its 16-byte chunks. */
    trial = trial_new(TG_F16, 200, 105, 64);
    trial.problem.pitch_b = trial.problem.pitch_d = 112;
    trial_set_tile(&trial, TG_RECIPE_WGMMA, 128, 128, 64, 8, 1);
    assert_ok(trial_run(&trial));
}

/* D is over C and beta is 1, so an element that is computed twice or never shows. */
static void grids_past_16_bits(void **state)
{
    (void)state;
    for (int batch = trials_use_gpu() ? 65535 : 65537; batch <= 65537; batch++) {
        Trial trial = trials_use_gpu() ? trial_new(TG_F16, 16, 16, 8) : trial_new(TG_F16, 2, 2, 8);
        trial.problem.batch = batch;
        trial.problem.beta = trial.d_over_c = true;
        if (!trials_use_gpu())
            trial_set_tile(&trial, TG_RECIPE_MMA, 16, 8, 16, 1, 1);
        assert_ok(trial_run(&trial));
    }
    Trial trial = trial_new(TG_F16, 1, trials_use_gpu() ? 16777217 : 8 * 65536 + 1, 8);
    trial.problem.beta = trial.d_over_c = true;
    if (!trials_use_gpu())
        trial_set_tile(&trial, TG_RECIPE_MMA, 16, 8, 16, 1, 1);
    assert_ok(trial_run(&trial));
}

static void a_batch_may_repeat_an_input_but_not_its_output(void **state)
{
    (void)state;
    for (int k = 24; k <= 25; k++) {
        Trial trial = trial_new(TG_F16, 20, 24, k);
        trial.problem.batch = 32;
        trial.problem.stride_a = 0;
        FOR_EACH_RECIPE(trial)
        assert_ok(trial_run(&trial));
        trial.config.recipe = TG_RECIPE_AUTO;
        trial.problem.stride_d = 0;
        assert_fails(trial_run(&trial), TG_ERROR_INPUT, "D");
    }
}

static void every_tail_of_k(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F16, 5, 8, 0);
    trial.problem.pitch_a = 112;
    trial.config.stages = 3;
    trial.config.tile_k = 16;
    trial.config.split_k = 1;
    FOR_EACH_RECIPE(trial)
    {
        bool wgmma = trial.config.recipe == TG_RECIPE_WGMMA;
        trial_set_tile(&trial, trial.config.recipe, wgmma ? 64 : 16, 16, 16, wgmma ? 4 : 1, 1);
        for (trial.problem.k = 1; trial.problem.k <= (2 * 3 + 1) * 16; trial.problem.k++)
            assert_constant_product(&trial, 1, 1, 0, (double)trial.problem.k);
    }
}

static void bad_configs_are_refused_by_name(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F16, 200, 200, 72);
    trial.config.tile_k = 24;
    assert_fails(trial_run(&trial), TG_ERROR_INPUT, "K is 24");
    trial_set_tile(&trial, TG_RECIPE_MMA, 64, 104, 32, 1, 12);
    assert_fails(trial_run(&trial), TG_ERROR_INPUT, "N is 104");
    trial_set_tile(&trial, TG_RECIPE_WGMMA, 192, 104, 64, 12, 1);
    assert_ok(trial_run(&trial));

    trial_set_tile(&trial, TG_RECIPE_AUTO, 128, 256, 64, 0, 0);
    trial.config.stages = 4;
    trial.config.arch = "sm_89";
    assert_fails(trial_run(&trial), TG_ERROR_INPUT, "196608 bytes");
    assert_contains(tg_last_error(), "101376");

    trial = trial_new(TG_E4M3, 16, 16, 64);
    trial.problem.narrowing = TG_TRUNCATE_THEN_ACCUMULATE;
    trial.problem.chunk = 16;
    assert_ok(trial_run(&trial));
    trial.config.recipe = TG_RECIPE_MMA;
    assert_fails(trial_run(&trial), TG_ERROR_INPUT, "chunk of 16");
}

static double fill_large_then_small(Matrix matrix, int64_t plane, int64_t row, int64_t column)
{
    (void)plane;
    return (matrix == MATRIX_A ? column : row) == 0 ? 256 : 0.5;
}

static void fp8_sums_are_promoted(void **state)
{
    (void)state;
    for (int ada = 0; ada <= !trials_use_gpu(); ada++) {
        Trial trial = trial_new(TG_E4M3, 8, 8, 16384);
        trial.problem.out_dtype = TG_F32;
        trial.filler = fill_large_then_small;
        trial.config.arch = ada ? "sm_89" : "sm_90a";
        assert_ok(trial_run(&trial));
        for (int i = 0; i < 64; i++)
            assert_true(fabs(trial.output[i] / 69631.75 - 1) < 0.001);
        trial.problem.fast_accum = 1;
        trial.config.split_k = 1;
        trial.config.recipe = ada ? TG_RECIPE_MMA : TG_RECIPE_WGMMA;
        assert_ok(trial_run(&trial));
        assert_all(&trial, 65536);
    }
}

static void tf32_is_rounded_and_f32_is_not(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_TF32, 16, 16, 8);
    trial.problem.stored_dtype = TG_F32;
    for (trial.problem.trans_b = 0; trial.problem.trans_b < 2; trial.problem.trans_b++)
        FOR_EACH_RECIPE(trial)
    assert_constant_product(&trial, 1 + 3 * 0x1p-12, 1, 0, 8.0078125);
    trial = trial_new(TG_F32, 16, 16, 8);
    assert_constant_product(&trial, 1 + 3 * 0x1p-12, 1, 0, 8.005859375);
}

static void int8_sums_are_exact_until_they_wrap(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_I8, 2, 2, 131071);
    assert_constant_product(&trial, 127, 127, 0, 2114044159);
    assert_constant_product(&trial, -128, -128, 0, 2147467264);
    trial.problem.k++;
    assert_constant_product(&trial, -128, -128, 0, INT32_MIN);
}

static void a_row_does_not_depend_on_the_rest_of_its_batch(void **state)
{
    (void)state;
    static const int heights[] = {1, 2, 17, 33, 128, 257, 1024};
    static const tg_type types[] = {TG_BF16, TG_E4M3, TG_TF32};
    int n = trials_use_gpu() ? 2048 : 24, k = trials_use_gpu() ? 2048 : 1024;
    for (int type = 0; type < COUNT_OF(types); type++) {
        double *first = NULL;
        for (int i = 0; i < COUNT_OF(heights); i++) {
            Trial trial = trial_new(types[type], heights[i], n, k);
            trial.problem.trans_b = trial.problem.batch_invariant = 1;
            trial.problem.out_dtype = TG_F32;
            trial.filler = fill_with_reals;
            assert_ok(trial_run(&trial));
            first = first ? first : trial_keep_output(&trial);
            trial_assert_same_bits(&trial, first, n);
        }
        free(first);
    }
}

static void split_sums_repeat_under_any_schedule(void **state)
{
    (void)state;
    for (int parts = 3; parts <= 4; parts++) {
        double *first = NULL;
        for (uint64_t seed = 0; seed < 4; seed++) {
            Trial trial = trial_new(TG_BF16, 40, 72, 1000);
            trial.problem.out_dtype = TG_F32;
            trial_set_tile(&trial, TG_RECIPE_WGMMA, 64, 64, 64, 4, 1);
            trial.config.split_k = parts;
            trial.config.ping_pong = TG_OFF;
            trial.config.cluster_m = trial.config.cluster_n = 1;
            trial.filler = fill_with_reals;
            trial.seed = seed;
            assert_ok(trial_run(&trial));
            assert_contains(trial.summary, parts == 4 ? "in a cluster" : "in the workspace");
            first = first ? first : trial_keep_output(&trial);
            trial_assert_same_bits(&trial, first, 40 * 72);
        }
        free(first);
    }
}

static void stream_k_takes_every_length_of_tail(void **state)
{
    (void)state;
    for (int tiles = 1; tiles <= 10; tiles++)
        for (int k = 64; k <= 448; k += 192) {
            Trial trial = trial_new(TG_F16, 64, 16 * tiles - 3, k - 8);
            trial.problem.trans_b = 1;
            trial.problem.beta = trial.d_over_c = true;
            trial_set_tile(&trial, TG_RECIPE_WGMMA, 64, 16, 64, 4, 1);
            trial.config.stream_k = TG_ON;
            assert_ok(trial_run(&trial));
            assert_contains(trial.summary, "stream-K");
        }
}

static void no_copy_reaches_past_a_lone_row(void **state)
{
    (void)state;
    static const struct {
        int64_t m, n, k;
        int trans_a, trans_b;
        const char *declaration;
    } cases[] = {{1, 32, 33, 0, 0, "A: f16[m, k], align 2"}, {1, 32, 36, 0, 0, "A: f16[m, k], align 8"},
                 {6, 32, 1, 1, 0, "A: f16[k, m], align 4"},  {32, 1, 34, 0, 1, "B: f16[n, k], align 4"},
                 {32, 9, 1, 0, 0, "B: f16[k, n], align 2"},  {1, 32, 32, 0, 0, "A: f16[m, k], unchecked"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Trial trial = trial_new(TG_F16, cases[i].m, cases[i].n, cases[i].k);
        trial.problem.trans_a = cases[i].trans_a;
        trial.problem.trans_b = cases[i].trans_b;
        trial_set_tile(&trial, TG_RECIPE_MMA, 16, 16, 32, 1, 1);
        trial.ir_has = cases[i].declaration;
        assert_ok(trial_run(&trial));
    }
}

/* In one group, in a loop, and in a loop with some left over. */
static void any_number_of_parts_is_added_up(void **state)
{
    (void)state;
    static const int counts[] = {13, 32, 33, 64, 67};
    for (int i = 0; i < 2 * COUNT_OF(counts); i++) {
        Trial trial = trial_new(i % 2 ? TG_F64 : TG_F16, 9, 24, 16 * counts[i / 2]);
        trial_set_tile(&trial, TG_RECIPE_MMA, 16, 32, 16, 1, 1);
        trial.config.split_k = counts[i / 2];
        assert_ok(trial_run(&trial));
    }
}

static void spare_memory_holds_more_slices_on_their_way_out(void **state)
{
    (void)state;
    static const struct {
        int tile_m, stages;
        const char *staging[2]; /* without ping-pong, and with it */
    } cases[] = {{96, 8, {"staging: f16[96, 64]", "staging: f16[192, 64]"}},
                 {224, 5, {"staging: f16[224, 64]", "staging: f16[128, 64]"}},
                 {256, 4, {"staging: f16[256, 64]", "staging: f16[512, 64]"}}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        Trial trial = trial_new(TG_F16, trials_use_gpu() ? 20003 : 1003, 200, 72);
        trial_set_tile(&trial, TG_RECIPE_WGMMA, cases[i / 2].tile_m, 64, 64, 4, 1);
        trial.config.swap = TG_ON;
        trial.config.ping_pong = i % 2 ? TG_ON : TG_OFF;
        trial.config.stages = cases[i / 2].stages;
        trial.config.split_k = 1;
        trial.ir_has = cases[i / 2].staging[i % 2];
        assert_ok(trial_run(&trial));
    }
}

/* Blocks take several tiles each, so a tile's input is copied to buffers that the last one's output has left.
 */
static void an_input_like_d_arrives_during_the_product(void **state)
{
    (void)state;
    for (int variant = 0; variant < 16; variant++) {
        int m = trials_use_gpu() ? 8003 : 331;
        Trial trial = trial_new(TG_F16, m, 328, 72);
        tg_problem *p = &trial.problem;
        bool is_c = variant & 1;
        trial_set_tile(&trial, TG_RECIPE_WGMMA, 64, 128, 64, 4, 1);
        trial.config.ping_pong = variant & 2 ? TG_ON : TG_OFF;
        trial.config.swap = variant & 4 ? TG_ON : TG_OFF;
        trial.config.stages = variant & 8 ? 2 : 3;
        trial.config.split_k = 1;
        p->beta = trial.d_over_c = is_c;
        p->epilogue = "acc + residual";
        p->arg_count = 1;
        trial.args[0] = tg_arg_tensor("residual", NULL, TG_F16, 2, (int64_t[]){m, 328});
        trial.args[0].strides[0] = 328;
        trial.args[0].strides[1] = 1;
        assert_ok(trial_run(&trial));
    }
}

/* Only a long K has its copies spread over the step. */
static void copies_in_parts_cover_each_stage(void **state)
{
    (void)state;
    for (int variant = 0; variant < 16; variant++) {
        bool simt = variant & 4;
        Trial trial = trial_new(simt ? TG_F32 : TG_F16, 70, 136, simt ? 404 : 1544);
        tg_problem *p = &trial.problem;
        p->trans_a = variant & 1;
        p->trans_b = variant >> 1 & 1;
        p->pitch_a = p->trans_a ? 72 : TG_DENSE;
        p->gated = variant >> 3;
        p->n += 8 * p->gated;
        p->epilogue = p->gated ? "acc0 - acc1" : NULL;
        p->out_dtype = TG_F32;
        trial_set_tile(&trial, simt ? TG_RECIPE_SIMT : TG_RECIPE_MMA, 64, 64, simt ? 16 : 64, 2, 1);
        trial.config.stages = 3;
        trial.config.split_k = 1;
        assert_ok(trial_run(&trial));
    }
}

/* Enough tiles that every block has several, the last of them ragged. */
static Trial holding_trial(tg_type type, int64_t k, int tile_m, int tile_n)
{
    Trial trial = trial_new(type, (trials_use_gpu() ? 150 : 5) * tile_m - 8, 2 * tile_n - 16, k);
    trial.problem.trans_b = 1;
    trial_set_tile(&trial, TG_RECIPE_WGMMA, tile_m, tile_n, 128 / type_bytes(type), 8, 1);
    trial.config.ping_pong = trial.config.stream_k = trial.config.swap = TG_OFF;
    trial.config.split_k = 1;
    trial.config.stages = 4;
    trial.ir_has = "held_until";
    return trial;
}

static void held_slices_leave_during_the_next_tile(void **state)
{
    (void)state;
    static const int depths[] = {40, 136, 256, 520};
    for (int i = 0; i < COUNT_OF(depths); i++) {
        Trial trial = holding_trial(TG_F16, depths[i], 128, i % 2 ? 208 : 256);
        trial.config.cluster_m = 1 + i / 2;
        trial.config.cluster_n = 1;
        trial.problem.trans_d = i == 2;
        trial.seed = (uint64_t)i;
        assert_ok(trial_run(&trial));
    }
    Trial trial = holding_trial(TG_I8, 272, 128, 128); /* only some of its slices fit */
    trial.problem.batch = 2;
    assert_ok(trial_run(&trial));

    trial = holding_trial(TG_BF16, 200, 144, 128);
    trial.config.swap = TG_ON;
    trial.problem.epilogue = "max(acc, bias)";
    trial.problem.arg_count = 1;
    trial.args[0] = tg_arg_tensor("bias", NULL, TG_F32, 1, &trial.problem.n);
    trial.args[0].strides[0] = 1;
    assert_ok(trial_run(&trial));
}

/* A block that fetched for itself what its cluster shares would be right, but slow. */
static void a_cluster_reads_what_it_shares_once(void **state)
{
    (void)state;
    uint64_t bytes[2];
    for (int shares = 0; shares < 2; shares++) {
        Trial trial = trial_new(TG_F16, 512, 128, 128);
        trial_set_tile(&trial, TG_RECIPE_WGMMA, 64, 64, 64, 4, 1);
        trial.config.cluster_m = trial.config.cluster_n = 1 + shares;
        trial.config.tile_group = 3;
        trial.config.split_k = 1;
        trial.simulated = true;
        assert_ok(trial_run(&trial));
        bytes[shares] = trial.stats.global_read_bytes;
    }
    assert_int_equal(2 * bytes[1], bytes[0]);
}

/* Where slices are held, the first product overwrites the sums instead of adding to +0. */
static void a_sum_of_negative_zeros_is_zero_whatever_m(void **state)
{
    (void)state;
    Trial trial = holding_trial(TG_BF16, 128, 128, 128);
    constants[MATRIX_A] = 0;
    constants[MATRIX_B] = -1;
    trial.filler = fill_constant;
    for (int holds = 1; holds >= 0; holds--) {
        assert_ok(trial_run(&trial));
        for (int64_t i = 0; i < trial.problem.m * trial.problem.n; i++)
            assert_true(trial.output[i] == 0 && !signbit(trial.output[i]));
        trial.problem.m = 8;
        trial.ir_has = NULL;
    }
}

/* Each lies halfway between two tf32 values. */
static double fill_with_ties(Matrix matrix, int64_t plane, int64_t row, int64_t column)
{
    return 1 + (2 * floor(fabs(fill_with_reals(matrix, plane, row, column)) * 64) + 1) * 0x1p-11;
}

static void the_first_tf32_operand_needs_no_repack(void **state)
{
    (void)state;
    for (int swapped = 0; swapped < 2; swapped++) {
        Trial trial = trial_new(TG_TF32, 200, 136, 100);
        trial.problem.trans_a = trial.problem.trans_b = !swapped;
        trial_set_tile(&trial, TG_RECIPE_WGMMA, 128, 128, 32, 8, 1);
        trial.config.swap = swapped ? TG_ON : TG_OFF;
        trial.config.split_k = 1;
        trial.ir_has = "load_a(";
        assert_ok(trial_run(&trial));
        assert_null(strstr(trial.summary, "repacked"));

        trial.filler = fill_with_ties;
        assert_ok(trial_run(&trial));
        double *through_registers = trial_keep_output(&trial);
        trial.config.swap = swapped ? TG_OFF : TG_ON;
        trial.ir_has = NULL;
        assert_ok(trial_run(&trial));
        assert_contains(trial.summary, "repacked");
        trial_assert_same_bits(&trial, through_registers, 200 * 136);
        free(through_registers);
    }
}

/* ptxas can leave out the wait between two rounds of such a loop, which only a card shows. */
static void f64_sums_in_one_fragment_are_right(void **state)
{
    (void)state;
    for (int variant = 0; variant < 16; variant++) {
        Trial trial = trial_new(TG_F64, 41, 155, 155);
        int warps = 1 + variant % 2;
        trial.problem.trans_a = variant >> 1 & 1;
        trial_set_tile(&trial, TG_RECIPE_MMA, 16 * warps, 8 * warps, variant & 4 ? 32 : 8, warps, warps);
        trial.config.stages = variant & 8 ? 6 : 1;
        trial.config.split_k = 1;
        for (trial.config.frag_depth = 2; trial.config.frag_depth <= 4; trial.config.frag_depth += 2)
            assert_ok(trial_run(&trial));
        trial.config.tile_n *= 4;
        trial.config.frag_depth = 4;
        assert_ok(trial_run(&trial));
    }
}

/* The first release chose these stages, and tuning files hold them. */
static void stages_that_fill_shared_memory_need_no_staging(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F16, 128, 64, 512);
    trial.problem.out_dtype = TG_F32;
    trial_set_tile(&trial, TG_RECIPE_WGMMA, 128, 16, 128, 4, 1);
    trial.config.ping_pong = TG_ON;
    trial.config.swap = TG_OFF;
    trial.config.split_k = 1;
    trial.config.stages = 6;
    assert_ok(trial_run(&trial));
}

/* On a card, the second size has more tiles than floats can number. */
static void every_tile_is_found_once(void **state)
{
    (void)state;
    for (int many = 0; many <= trials_use_gpu(); many++) {
        Trial trial =
            trial_new(TG_F16, 16 * (trials_use_gpu() ? 1021 + 8 * many : 7), trials_use_gpu() ? 8216 : 88, 1);
        trial_set_tile(&trial, TG_RECIPE_MMA, 16, 8, 16, 1, 1);
        trial.config.tile_group = 3;
        assert_ok(trial_run(&trial));
    }
}

int main(int argc, char **argv)
{
    trials_begin(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offsets_past_32_bits),
        cmocka_unit_test(more_than_2_to_the_31_elements),
        cmocka_unit_test(a_zero_scalar_leaves_its_operands_unread),
        cmocka_unit_test(empty_sums),
        cmocka_unit_test(empty_outputs_launch_nothing),
        cmocka_unit_test(each_pointer_may_be_one_element_off),
        cmocka_unit_test(padding_is_neither_used_nor_written),
        cmocka_unit_test(grids_past_16_bits),
        cmocka_unit_test(a_batch_may_repeat_an_input_but_not_its_output),
        cmocka_unit_test(every_tail_of_k),
        cmocka_unit_test(bad_configs_are_refused_by_name),
        cmocka_unit_test(fp8_sums_are_promoted),
        cmocka_unit_test(tf32_is_rounded_and_f32_is_not),
        cmocka_unit_test(int8_sums_are_exact_until_they_wrap),
        cmocka_unit_test(a_row_does_not_depend_on_the_rest_of_its_batch),
        cmocka_unit_test(split_sums_repeat_under_any_schedule),
        cmocka_unit_test(no_copy_reaches_past_a_lone_row),
        cmocka_unit_test(any_number_of_parts_is_added_up),
        cmocka_unit_test(spare_memory_holds_more_slices_on_their_way_out),
        cmocka_unit_test(stream_k_takes_every_length_of_tail),
        cmocka_unit_test(copies_in_parts_cover_each_stage),
        cmocka_unit_test(an_input_like_d_arrives_during_the_product),
        cmocka_unit_test(held_slices_leave_during_the_next_tile),
        cmocka_unit_test(a_sum_of_negative_zeros_is_zero_whatever_m),
        cmocka_unit_test(a_cluster_reads_what_it_shares_once),
        cmocka_unit_test(the_first_tf32_operand_needs_no_repack),
        cmocka_unit_test(stages_that_fill_shared_memory_need_no_staging),
        cmocka_unit_test(f64_sums_in_one_fragment_are_right),
        cmocka_unit_test(every_tile_is_found_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
