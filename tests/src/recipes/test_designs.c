/* Four published kernel designs, each as a config of the ordinary recipes. The simulator gets smaller sizes.
 */
#include <math.h>
#include <stdlib.h>

#include "base/element.h"
#include "trial.h"

static void run_in_all_layouts(Trial *trial)
{
    for (int layout = 0; layout < 4; layout++) {
        trial->problem.trans_a = layout & 1;
        trial->problem.trans_b = layout >> 1;
        assert_ok(trial_run(trial));
    }
}

/* ---- CubeCL's cooperative-matrix product ---- */

static const int wmma_blocks[][2] = {{16, 16}, {32, 16}, {32, 32},  {64, 16},
                                     {64, 32}, {64, 64}, {128, 16}, {128, 32}};

static Trial wmma_trial(const int *block, int m, int n, int k, int batch)
{
    int warps = block[0] * block[1] / 256, down = min_int(block[0] / 16, warps > 2 ? warps / 2 : warps);
    Trial trial = trial_new(TG_F16, m, n, k);
    trial.problem.batch = batch;
    trial.problem.out_dtype = TG_F32;
    trial_set_tile(&trial, TG_RECIPE_WMMA, block[0], block[0], block[1], down, warps / down);
    return trial;
}

static void every_wmma_block_is_right(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(wmma_blocks); i++)
        for (int old = 0; old < 2; old++) {
            Trial trial = wmma_trial(wmma_blocks[i], 128, 128, 128, 2);
            trial.config.arch = old ? "sm_75" : "sm_90";
            trial.problem.stored_dtype = old ? TG_F32 : TG_F16;
            assert_ok(trial_run(&trial));
        }
}

static void wmma_takes_ragged_sizes_in_all_layouts(void **state)
{
    (void)state;
    static const int shapes[][4] = {{60, 60, 60, 1},   {64, 64, 64, 1}, {256, 256, 256, 1},
                                    {62, 62, 62, 3},   {63, 63, 63, 3}, {64, 64, 64, 3},
                                    {100, 99, 100, 1}, {23, 1, 17, 1},  {1, 256, 256, 1}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        Trial trial = wmma_trial(wmma_blocks[i % COUNT_OF(wmma_blocks)], shapes[i][0], shapes[i][1],
                                 shapes[i][2], shapes[i][3]);
        trial.config.arch = i % 2 ? "sm_75" : "sm_80";
        run_in_all_layouts(&trial);
    }
}

static void a_wide_wmma_block_stages_its_output_in_16_kib(void **state)
{
    (void)state;
    for (int layout = 0; layout < 4; layout++) {
        Trial trial = wmma_trial((int[]){128, 16}, 128, 128, 32, 1);
        trial.problem.trans_a = layout & 1;
        trial.problem.trans_b = layout >> 1;
        trial.config.stages = 1;
        assert_ok(trial_run(&trial));
        assert_in_range(trial.shared_bytes, 1, 16 << 10);
    }
}

/* ---- TileFusion's warp layouts ---- */

static const int warp_tiles[][5] = {{1, 1, 16, 16, 64},   {1, 1, 32, 16, 64},    {1, 1, 16, 32, 64},
                                    {1, 1, 32, 32, 64},   {1, 1, 64, 64, 64},    {1, 1, 128, 64, 64},
                                    {2, 1, 32, 64, 128},  {2, 1, 64, 64, 128},   {2, 1, 32, 128, 128},
                                    {2, 1, 128, 64, 128}, {2, 1, 128, 128, 128}, {1, 2, 32, 128, 128},
                                    {1, 2, 64, 128, 128}, {2, 2, 64, 64, 128},   {4, 1, 64, 16, 256},
                                    {1, 4, 64, 128, 64},  {2, 4, 64, 128, 64},   {4, 2, 64, 128, 64}};

static Trial warp_trial(const int *row, int m, int n, int k)
{
    Trial trial = trial_new(TG_F16, m, n, k);
    trial.problem.trans_b = 1;
    trial.problem.out_dtype = TG_F32;
    trial_set_tile(&trial, TG_RECIPE_MMA, row[2], row[3], row[4], row[0], row[1]);
    return trial;
}

static void every_warp_layout_is_right(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(warp_tiles); i++) {
        const int *row = warp_tiles[i];
        Trial whole = warp_trial(row, row[2], row[3], row[4]),
              ragged = warp_trial(row, row[2] + 5, 2 * row[3] - 3, 2 * row[4] + 8);
        assert_ok(trial_run(&whole));
        assert_ok(trial_run(&ragged));
    }
}

static void fragment_depths_give_the_same_bits(void **state)
{
    (void)state;
    for (tg_recipe recipe = TG_RECIPE_SIMT; recipe <= TG_RECIPE_MMA; recipe++) {
        double *first = NULL;
        for (int depth = 1; depth <= 4; depth *= 2) {
            Trial trial = warp_trial((int[]){2, 2, 64, 64, 32}, 70, 50, 200);
            trial.filler = fill_with_reals;
            trial.config.recipe = recipe;
            trial.config.frag_depth = depth;
            assert_ok(trial_run(&trial));
            first = first ? first : trial_keep_output(&trial);
            trial_assert_same_bits(&trial, first, 70 * 50);
        }
        free(first);
    }
}

static void swizzled_tiles_have_no_bank_conflicts(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(warp_tiles); i++) {
        const int *row = warp_tiles[i];
        Trial trial = warp_trial(row, row[2], row[3], row[4]);
        trial.simulated = true;
        trial.problem.trans_a = i % 2;
        trial.problem.trans_b = i % 3 != 0;
        assert_ok(trial_run(&trial));
        assert_true(trial.stats.shared_accesses > 0);
        if (trial.stats.bank_conflicts)
            fail_msg("%s: %d conflicts", trial.summary, (int)trial.stats.bank_conflicts);
    }
}

/* ---- CUTLASS's SM80 pipelines ---- */

static void check_column_major_product(Trial *trial, double alpha, double beta)
{
    tg_problem *p = &trial->problem;
    p->trans_a = p->trans_c = p->trans_d = 1;
    p->alpha = alpha;
    p->beta = beta;
    trial->d_over_c = true;
    trial->filler = fill_with_reals;
    trial->config.arch = "sm_80";
    assert_ok(trial_run(trial));
    for (int sample = 0; sample < 2000; sample++) {
        int64_t row = (int64_t)(mix_bits(2 * sample) % (uint64_t)p->m),
                column = (int64_t)(mix_bits(2 * sample + 1) % (uint64_t)p->n);
        double sum = beta * (float)fill_with_reals(MATRIX_C, 0, row, column), size = fabs(sum);
        for (int64_t k = 0; k < p->k; k++) {
            double term = alpha * element_round(p->dtype, (float)fill_with_reals(MATRIX_A, 0, row, k)) *
                          element_round(p->dtype, (float)fill_with_reals(MATRIX_B, 0, k, column));
            sum += term;
            size += fabs(term);
        }
        /* Cutting the inputs instead of rounding them would miss this. */
        assert_true(fabs(trial->output[row * p->n + column] - sum) <= 0x1p-19 * size);
    }
}

static void the_tf32_pipeline_is_right(void **state)
{
    (void)state;
    int scale = trials_use_gpu() ? 1024 : 64;
    for (int scaled = 0; scaled < 2; scaled++) {
        Trial trial = trial_new(TG_TF32, 5 * scale, (5 - scaled) * scale, 4 * scale);
        trial_set_tile(&trial, TG_RECIPE_MMA, 128, 128, 32, 2, 2);
        trial.config.stages = 3;
        check_column_major_product(&trial, scaled ? 2 : 1, scaled ? 0.707 : 0);
    }
}

static void the_f32_companion_is_right(void **state)
{
    (void)state;
    Trial trial = trial_new(TG_F32, 160, 136, 100);
    trial_set_tile(&trial, TG_RECIPE_SIMT, 128, 128, 8, 4, 2);
    check_column_major_product(&trial, 2, 0.707);
}

int main(int argc, char **argv)
{
    trials_begin(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_wmma_block_is_right),
        cmocka_unit_test(wmma_takes_ragged_sizes_in_all_layouts),
        cmocka_unit_test(a_wide_wmma_block_stages_its_output_in_16_kib),
        cmocka_unit_test(every_warp_layout_is_right),
        cmocka_unit_test(fragment_depths_give_the_same_bits),
        cmocka_unit_test(swizzled_tiles_have_no_bank_conflicts),
        cmocka_unit_test(the_tf32_pipeline_is_right),
        cmocka_unit_test(the_f32_companion_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
