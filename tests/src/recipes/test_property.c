/* Seeded random products and configs: each is right, or its config is refused by name.
 * The argument is the number of draws, or FIRST:END. */
#include <stdio.h>
#include <stdlib.h>

#include "base/types.h"
#include "trial.h"

static uint64_t state;
static long first_draw, end_draw = 150;

static int below(int limit)
{
    return (int)(mix_bits(state++) % (uint64_t)limit);
}

static bool one_in(int odds)
{
    return below(odds) == 0;
}

#define PICK(...) ((int[]){__VA_ARGS__}[below(COUNT_OF(((int[]){__VA_ARGS__})))])

static int draw_size(bool tidy)
{
    return tidy ? 16 * (1 + below(PICK(2, 8, 20))) : one_in(40) ? 0 : 1 + below(PICK(8, 70, 300));
}

static void draw_storage(Trial *trial, bool tidy)
{
    tg_problem *p = &trial->problem;
    int *flags[] = {&p->trans_a, &p->trans_b, &p->trans_c, &p->trans_d};
    int64_t *pitches[] = {&p->pitch_a, &p->pitch_b, &p->pitch_c, &p->pitch_d};
    int64_t *strides[] = {&p->stride_a, &p->stride_b, &p->stride_c, &p->stride_d};
    const int64_t sides[][2] = {{p->m, p->k}, {p->k, p->n}, {p->m, p->n}, {p->m, p->n >> p->gated}};
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        int transposed = *flags[matrix] = one_in(matrix <= MATRIX_B ? 2 : 4);
        int64_t length = sides[matrix][!transposed];
        *pitches[matrix] = tidy || one_in(2) ? round_up(length, 16) + 16 * below(2) : length + below(3);
        *strides[matrix] = *pitches[matrix] * (sides[matrix][transposed] + below(2));
        if (matrix != MATRIX_D && one_in(5))
            *strides[matrix] = 0;
        trial->offsets[matrix] = !tidy && one_in(5) ? 1 + below(4) : 0;
    }
    trial->d_over_c = p->beta != 0 && !p->gated && one_in(3);
    if (trial->d_over_c) {
        p->c_dtype = p->out_dtype;
        p->trans_c = p->trans_d;
        p->pitch_c = p->pitch_d;
        p->stride_c = p->stride_d;
    }
}

static tg_arg draw_arg(const Trial *trial, const char *name)
{
    const tg_problem *p = &trial->problem;
    if (one_in(5))
        return tg_arg_scalar(name, below(5) - 2);
    const int64_t shape[] = {one_in(2) ? p->batch : 1, one_in(2) ? p->m : 1,
                             one_in(4) ? 1 : p->n >> p->gated};
    int rank = 1 + below(3);
    tg_arg arg =
        tg_arg_tensor(name, NULL, PICK(TG_F16, TG_BF16, TG_F32, TG_F64, TG_E4M3, TG_E5M2, TG_I8, TG_I32),
                      rank, shape + 3 - rank);
    for (int64_t axis = rank - 1, stride = one_in(6) ? 2 : 1; axis >= 0; stride *= arg.shape[axis--])
        arg.strides[axis] = stride;
    return arg;
}

static void draw_arithmetic(Trial *trial)
{
    tg_problem *p = &trial->problem;
    if (one_in(2))
        p->out_dtype = PICK(TG_F16, TG_BF16, TG_F32, TG_F32, TG_F64, TG_E4M3, TG_E5M2, TG_I8, TG_I32);
    if (one_in(8))
        p->c_dtype = PICK(TG_F16, TG_BF16, TG_F32, TG_I8);
    if (p->dtype != TG_F64 && one_in(10))
        p->stored_dtype = TG_F32;
    p->alpha = PICK(1, 1, 1, 1, 2, -3) * !one_in(40);
    p->beta = PICK(0, 0, 0, 1, -2);
    p->fast_accum = one_in(3);
    if (p->dtype != TG_F64 && one_in(6)) {
        p->narrowing = PICK(TG_TRUNCATE_THEN_ACCUMULATE, TG_ACCUMULATE_THEN_TRUNCATE);
        p->chunk = PICK(8, 16, 32, 64, 128, 256);
        p->trunc_bits = p->dtype == TG_I8 ? below(5) : 19 + below(4);
        p->acc_bits = p->dtype == TG_I8 ? PICK(7, 32) : 32;
        p->beta = below(2);
        p->alpha = p->beta != 0 ? 1 : p->alpha;
    }
    p->batch_invariant = one_in(12);
    if (!one_in(4))
        return;
    p->gated = one_in(2);
    p->n += p->n % 2 * p->gated;
    p->epilogue = p->gated ? "max(acc0, x) - acc1 * y" : "acc < x ? acc * y : abs(acc) + 1";
    p->arg_count = 2;
    trial->args[0] = draw_arg(trial, "x");
    trial->args[1] = draw_arg(trial, "y");
}

static void draw_config(Trial *trial)
{
    tg_config *c = &trial->config;
    bool hopper = strcmp(c->arch, "sm_90a") == 0;
    c->recipe = hopper && !one_in(4) ? TG_RECIPE_WGMMA
                                     : PICK(TG_RECIPE_SIMT, TG_RECIPE_WMMA, TG_RECIPE_MMA, TG_RECIPE_MMA);
    if (c->recipe == TG_RECIPE_WGMMA) {
        c->swap = PICK(TG_OFF, TG_OFF, TG_ON);
        c->ping_pong = PICK(TG_AUTO, TG_OFF, TG_ON);
        *(c->swap == TG_ON ? &c->tile_n : &c->tile_m) = PICK(64, 64, 128, 128, 192, 256);
        *(c->swap == TG_ON ? &c->tile_m : &c->tile_n) =
            PICK(8 * (1 + below(32)), 16 * (1 + below(8)), 64, 128);
        c->cluster_m = PICK(1, 1, 1, 2, 4);
        c->cluster_n = PICK(1, 1, 1, 2);
    } else {
        c->warps_m = PICK(0, 1, 2, 2, 3, 4);
        c->warps_n = PICK(0, 1, 2, 2, 4);
        c->tile_m = 16 * max_int(c->warps_m, 1) * PICK(1, 1, 2, 3);
        c->tile_n = PICK(8, 16, 16, 32, 48) * max_int(c->warps_n, 1);
        c->frag_depth = PICK(0, 1, 2, 3, 4);
    }
    c->tile_k = PICK(0, 32, 64, 96, 128, 256) / type_bytes(trial->problem.dtype);
    c->stages = PICK(0, 1, 2, 3, 5);
    c->split_k = one_in(3) ? PICK(2, 2, 3, 4, 8, 11) : 1;
    if (c->split_k > 1 && !one_in(4))
        c->cluster_m = c->cluster_n = 1;
    c->stream_k = c->recipe == TG_RECIPE_WGMMA && c->split_k == 1 && one_in(3) ? TG_ON : TG_OFF;
    c->tile_group = PICK(0, 1, 3);
    c->dependent_launch = PICK(TG_AUTO, TG_ON);
}

static Trial draw_trial(long draw, bool *automatic)
{
    static const char *const targets[] = {"sm_90a", "sm_90a", "sm_90a", "sm_90a", "sm_90a", "sm_90a", "sm_75",
                                          "sm_80",  "sm_86",  "sm_89",  "sm_90",  "sm_100", "sm_120"};
    state = mix_bits((uint64_t)draw);
    bool tidy = one_in(2);
    tg_type type = PICK(TG_F16, TG_F16, TG_BF16, TG_BF16, TG_TF32, TG_F32, TG_F64, TG_E4M3, TG_E5M2, TG_I8);
    int m = draw_size(tidy && one_in(2)), n = draw_size(tidy);
    Trial trial = trial_new(type, m, n, draw_size(tidy));
    trial.seed = (uint64_t)draw;
    trial.problem.batch = one_in(4) ? 2 + below(2) : 1;
    draw_arithmetic(&trial);
    draw_storage(&trial, tidy);
    trial.config.arch = targets[below(COUNT_OF(targets) - 2 * trials_use_gpu())];
    /* The other two back ends need a compiler even in the simulator, which takes most of a draw's time. */
    trial.config.backend = one_in(trials_use_gpu() ? 4 : 25) ? TG_BACKEND_CUDA : TG_BACKEND_PTX;
    char description[256];
    if (one_in(25) && tg_probe(TG_LLVM, description, sizeof description) == TG_OK)
        trial.config.backend = TG_BACKEND_LLVM;
    trial.no_workspace = one_in(10) && !trial.problem.batch_invariant;
    *automatic = one_in(4);
    if (!*automatic)
        draw_config(&trial);
    return trial;
}

static void assert_card_agrees_with_simulator(Trial *trial)
{
    const tg_problem *p = &trial->problem;
    trial->filler = fill_with_reals;
    assert_ok(trial_run(trial));
    double *on_card = trial_keep_output(trial);

    /* The simulator has few SMs, so it might choose another depth, and with it other cuts of a split K. */
    trial->config.tile_k = trial->chosen.tile_k;
    trial->simulated = true;
    assert_ok(trial_run(trial));
    trial_assert_same_bits(trial, on_card, p->batch * p->m * (p->n >> p->gated));
    free(on_card);
}

static void each_draw_is_right_or_refused(void **unused)
{
    (void)unused;
    long accepted = 0;
    for (long draw = first_draw; draw < end_draw; draw++) {
        bool automatic;
        Trial trial = draw_trial(draw, &automatic);
        const tg_problem *p = &trial.problem;
        printf("draw %ld: %s %lldx%lldx%lld: ", draw, type_name(p->dtype), (long long)p->m, (long long)p->n,
               (long long)p->k);
        fflush(stdout);
        tg_status status = trial_run(&trial);
        puts(status == TG_OK ? trial.summary : tg_last_error());
        /* A refusal that quotes a line of the IR came from the compiler, and so was not foreseen. */
        if (status != TG_OK && (automatic || status != TG_ERROR_INPUT || strchr(tg_last_error(), '\n')))
            fail_msg("draw %ld failed", draw);
        accepted += status == TG_OK;
        /* The automatic choice and stream-K depend on the number of SMs, which the simulator keeps small. */
        if (status == TG_OK && trials_use_gpu() && !automatic && trial.config.stream_k != TG_ON &&
            draw % 3 == 0)
            assert_card_agrees_with_simulator(&trial);
    }
    assert_true(accepted >= (end_draw - first_draw) / 3);
}

int main(int argc, char **argv)
{
    char *range = (char *)trials_begin(argc, argv);
    if (range)
        end_draw = strtol(range, &range, 10);
    if (range && *range == ':') {
        first_draw = end_draw;
        end_draw = strtol(range + 1, NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_draw_is_right_or_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
