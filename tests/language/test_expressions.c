/* Seeded random epilogues in random products, against the host's evaluator.
 *
 * The inputs are small multiples of a power of two, so `acc` is exact. Each part of an expression carries,
 * for every element, how far a correct kernel may be from the host. That is infinite where rounding could tip
 * a comparison or cross a pole, and such elements are passed over. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/element.h"
#include "base/text.h"
#include "epilogue.h"
#include "ir/functions.h"
#include "rig.h"

enum { BATCH = 2, M = 19, N = 24, K = 64, POINTS = BATCH * M * N, ARGS = 5, NAMES = ARGS + 2 };

typedef struct Trial {
    Arena *arena;
    tg_type type;   /* in which the kernel computes */
    int first_name; /* 1 if there is only one accumulator */
    const char *names[NAMES];
    double values[POINTS][NAMES];
} Trial;

typedef struct Part {
    const char *text;
    double value[POINTS], error[POINTS];
} Part;

static int below(int limit)
{
    return (int)(lrand48() % limit);
}

static double draw_quarters(double scale)
{
    return scale * (below(9) - 4) / 4;
}

static double draw_argument(double scale)
{
    static const double special[] = {0, -0.0, 1, INFINITY, -INFINITY, NAN};
    return below(12) ? draw_uniform(scale) : special[below(COUNT_OF(special))];
}

static Part *new_part(Trial *t, const char *text)
{
    Part *part = ARENA_NEW(t->arena, Part, 1);
    part->text = text;
    const Epilogue *whole = epilogue_parse(t->arena, text, t->names + t->first_name, NAMES - t->first_name);
    for (int i = 0; i < POINTS; i++)
        part->value[i] = epilogue_evaluate(whole, t->values[i] + t->first_name);
    return part;
}

/* How far `form` moves as its operands range over their errors. It tries the ends of each range, and the
 * values inside it at which an operator may jump: zero and the other operand. */
static double spread(const Epilogue *form, Part *const *operands, int count, int point, double centre)
{
    double candidates[3][5] = {{0}}, worst = 0;
    int sizes[3] = {1, 1, 1};
    for (int i = 0; i < count; i++) {
        double value = operands[i]->value[point], error = operands[i]->error[point];
        double tries[] = {value - error, value + error, 0, operands[(i + 1) % count]->value[point]};
        if (isinf(error))
            return INFINITY;
        candidates[i][0] = value;
        for (int j = 0; j < COUNT_OF(tries) && error > 0; j++)
            if (j < 2 || fabs(tries[j] - value) <= error)
                candidates[i][sizes[i]++] = tries[j];
    }
    for (int i = 0; i < sizes[0] * sizes[1] * sizes[2]; i++) {
        double x[] = {candidates[0][i % sizes[0]], candidates[1][i / sizes[0] % sizes[1]],
                      candidates[2][i / sizes[0] / sizes[1]]};
        double y = epilogue_evaluate(form, x);
        if (y != centre && !(isnan(y) && isnan(centre)))
            worst = isfinite(y - centre) ? fmax(worst, fabs(y - centre)) : INFINITY;
    }
    return worst;
}

/* `form` is an expression of X, Y and Z. */
static Part *combine(Trial *t, const char *form, Part *const *operands, int count, Accuracy accuracy)
{
    Text text = text_new(t->arena);
    for (const char *c = form; *c; c++)
        if (*c >= 'X' && *c <= 'Z')
            text_add(&text, operands[*c - 'X']->text);
        else
            text_append(&text, c, 1);
    Part *part = new_part(t, text.data);
    const Epilogue *parsed = epilogue_parse(t->arena, form, (const char *[]){"X", "Y", "Z"}, 3);
    double largest = t->type == TG_F32 ? 1e37 : 1e307;
    for (int i = 0; i < POINTS; i++) {
        double value = part->value[i], error = 1.01 * spread(parsed, operands, count, i, value);
        if (isfinite(value) && isfinite(error))
            error += accuracy.relative * (fabs(value) + error) + accuracy.absolute;
        part->error[i] = isfinite(value) && fabs(value) + error > largest ? INFINITY : error;
    }
    return part;
}

static Part *random_part(Trial *t, int depth)
{
    static const char *const numbers[] = {"0", "1", "2", "0.5", "-1.25", "3e0"};
    static const char *const rounding[] = {"(X + Y)", "(X - Y)", "(X * Y)", "(X / Y)"};
    static const char *const exact[] = {"(X < Y)",  "(X >= Y)",  "(X == Y)",    "(X != Y)",       "(X && Y)",
                                        "(X || Y)", "(!X + -Y)", "(X ? Y : Z)", "(X > Y ? X : Z)"};
    if (depth == 0)
        return new_part(t, below(6) == 0 ? numbers[below(COUNT_OF(numbers))]
                           : below(2)    ? t->names[t->first_name + below(2 - t->first_name)]
                                         : t->names[2 + below(ARGS)]);
    bool single = t->type == TG_F32;
    Accuracy accuracy =
        single ? (Accuracy){FLT_EPSILON, FLT_TRUE_MIN} : (Accuracy){DBL_EPSILON, DBL_TRUE_MIN};
    const char *form;
    int choice = below(10), function_count = 0;
    if (choice < 4) {
        form = rounding[below(COUNT_OF(rounding))];
    } else if (choice < 5) {
        form = exact[below(COUNT_OF(exact))];
        accuracy = strchr(form, '+') ? accuracy : (Accuracy){0, 0};
    } else {
        while (functions[function_count].name)
            function_count++;
        const Function *f = &functions[below(function_count)];
        int count = below(2) ? f->least_arguments : f->most_arguments;
        form = arena_format(t->arena, "%s(%.*s)", f->name, 3 * count - 2, "X, Y, Z");
        accuracy = single ? f->f32 : f->f64;
    }
    Part *operands[3];
    int count = strchr(form, 'Z') ? 3 : strchr(form, 'Y') ? 2 : 1;
    for (int i = 0; i < count; i++)
        operands[i] = random_part(t, i == 0 ? depth - 1 : below(depth));
    return combine(t, form, operands, count, accuracy);
}

static const struct Setting {
    const char *arch;
    tg_recipe recipe;
    tg_type dtype, out_dtype;
    int split_k;
    tg_toggle swap;
} settings[] = {
    {"sm_90a", TG_RECIPE_WGMMA, TG_BF16, TG_F32, 1, TG_OFF},
    {"sm_90a", TG_RECIPE_WGMMA, TG_F16, TG_F16, 1, TG_ON},
    {"sm_90a", TG_RECIPE_AUTO, TG_E4M3, TG_BF16, 0, TG_AUTO},
    {"sm_90a", TG_RECIPE_AUTO, TG_F64, TG_F64, 0, TG_AUTO},
    {"sm_80", TG_RECIPE_MMA, TG_F16, TG_F32, 2, TG_AUTO},
    {"sm_80", TG_RECIPE_MMA, TG_I8, TG_I8, 1, TG_AUTO},
    {"sm_80", TG_RECIPE_WMMA, TG_BF16, TG_F32, 1, TG_AUTO},
    {"sm_75", TG_RECIPE_SIMT, TG_F32, TG_F32, 1, TG_AUTO},
    {"sm_89", TG_RECIPE_AUTO, TG_TF32, TG_E4M3, 0, TG_AUTO},
};

/* A scalar, a row, a column, a matrix and a value for each matrix, of random types. */
static void draw_arguments(Trial *t, tg_arg *args)
{
    static const tg_type types[] = {TG_F32, TG_F16, TG_BF16, TG_E4M3, TG_E5M2, TG_I8, TG_I32};
    static const int64_t shapes[ARGS][3] = {{0}, {1, 1, N}, {1, M, 1}, {BATCH, M, N}, {BATCH, 1, 1}};
    static const int ranks[ARGS] = {0, 1, 2, 3, 3};
    args[0] = tg_arg_scalar(t->names[2], (float)draw_uniform(3));
    for (int i = 0; i < POINTS; i++)
        t->values[i][2] = args[0].value;
    for (int a = 1; a < ARGS; a++) {
        const int64_t *shape = shapes[a];
        tg_type type = t->type == TG_F64 && below(2) ? TG_F64 : types[below(COUNT_OF(types))];
        Array array = rig_array(t->names[2 + a], type, ranks[a], shape + 3 - ranks[a], draw_argument, 3);
        args[a] = array.arg;
        for (int i = 0; i < POINTS; i++)
            t->values[i][2 + a] =
                array.values[(i / (M * N) % shape[0] * shape[1] + i / N % M % shape[1]) * shape[2] +
                             i % N % shape[2]];
    }
}

static tg_problem draw_product(Trial *t, tg_type dtype, bool gated)
{
    int64_t n = gated ? 2 * N : N;
    tg_type stored = dtype == TG_TF32 ? TG_F32 : dtype;
    double scale = dtype == TG_I8 ? 4 : 1;
    Array a = rig_array("A", stored, 3, (int64_t[]){BATCH, M, K}, draw_quarters, scale);
    Array b = rig_array("B", stored, 3, (int64_t[]){BATCH, n, K}, draw_quarters, scale);
    tg_problem problem = tg_problem_init(dtype, M, n, K);
    problem.batch = BATCH;
    problem.a = a.arg.data;
    problem.b = b.arg.data;
    problem.trans_b = true;
    problem.gated = gated;
    problem.alpha = 0.5 / (scale * scale);
    for (int i = 0; i < POINTS; i++) {
        for (int half = 0; half <= gated; half++) {
            const double *row = a.values + i / N * K;
            const double *column = b.values + (i / (M * N) * n + half * N + i % N) * K;
            double sum = 0;
            for (int j = 0; j < K; j++)
                sum += row[j] * column[j];
            t->values[i][t->first_name + half] = problem.alpha * sum;
        }
    }
    return problem;
}

static int decided, compared;

static void run_trial(Arena *arena, void *context)
{
    int seed = *(int *)context;
    const struct Setting *setting = &settings[seed % COUNT_OF(settings)];
    if (!rig_runs(setting->arch))
        return;
    srand48(seed);
    tg_config config = rig_reset(setting->arch, (uint64_t)seed);
    config.recipe = setting->recipe;
    config.split_k = setting->split_k;
    config.swap = setting->swap;
    config.backend = rig_is_gpu() && below(2) ? TG_BACKEND_CUDA : TG_BACKEND_PTX;

    bool gated = below(3) == 0;
    Trial *t = ARENA_NEW(arena, Trial, 1);
    t->arena = arena;
    t->type = setting->dtype == TG_F64 ? TG_F64 : TG_F32;
    t->first_name = !gated;
    /* Some names are words of the tile language, of C or of the recipes, which must not matter. */
    memcpy(t->names, (const char *[]){"acc0", gated ? "acc1" : "acc", "for", "bias", "m", "A", "f32"},
           sizeof t->names);
    tg_problem problem = draw_product(t, setting->dtype, gated);
    tg_arg drawn[ARGS], args[ARGS];
    draw_arguments(t, drawn);
    const Part *part = random_part(t, 2 + below(3));
    const Epilogue *epilogue = epilogue_parse(arena, part->text, t->names, NAMES);
    for (int a = 0; a < ARGS; a++)
        if (epilogue_uses(epilogue, 2 + a))
            args[problem.arg_count++] = drawn[a];

    tg_type out = setting->out_dtype;
    Array d = rig_array("D", out, 3, (int64_t[]){BATCH, M, N}, draw_uniform, 100);
    problem.d = d.arg.data;
    problem.out_dtype = out;
    problem.epilogue = part->text;
    problem.args = args;
    if (tg_matmul(&problem, &config, NULL) != TG_OK)
        fail_msg("seed %d, %s: %s", seed, part->text, tg_last_error());
    rig_fetch(&d);

    for (int i = 0; i < POINTS; i++, compared++) {
        double wanted = part->value[i], error = part->error[i], got = d.values[i];
        if (isinf(error))
            continue;
        decided++;
        double low = element_round(out, wanted - error), high = element_round(out, wanted + error);
        if (isnan(low) ? !isnan(got) : !(got >= low && got <= high))
            fail_msg("seed %d, %s: element %d is %.17g, not %.17g within %g", seed, part->text, i, got,
                     wanted, error);
    }
}

static void random_epilogues_agree_with_the_host(void **state)
{
    (void)state;
    for (int seed = 0; seed < 50 * COUNT_OF(settings); seed++) {
        Arena arena = {0};
        assert_ok(arena_run(&arena, run_trial, &seed));
        arena_free(&arena);
    }
    print_message("%d of %d elements could be judged\n", decided, compared);
    assert_true(decided > 0.9 * compared);
}

int main(int argc, char **argv)
{
    if (!rig_open(argc, argv))
        return 77;
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_epilogues_agree_with_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
