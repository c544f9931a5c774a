/* The function table: PyTorch's meanings, and the stated accuracy under the hardware's worst errors. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "interpreter.h"
#include "ir/functions.h"
#include "support.h"

enum { SAMPLES = 40000 };

typedef struct Trial {
    const Function *function;
    tg_type type;
    Interpreter interpreter;
    Value result;
} Trial;

static void build(Arena *arena, void *context)
{
    Trial *trial = context;
    Builder *b = ir_begin(arena, "trial");
    Value x[FUNCTION_MAX_ARGUMENTS];
    for (int i = 0; i < FUNCTION_MAX_ARGUMENTS; i++)
        x[i] = ir_scalar(b, "x", trial->type, 1);
    trial->result = function_build(b, trial->function, trial->type, trial->function->least_arguments, x);
    trial->interpreter.module = b->module;
    trial->interpreter.values = ARENA_NEW(arena, Constant, b->module->node_count);
}

static double rounded(tg_type type, double value)
{
    return type == TG_F32 ? (float)value : value;
}

/* Gives the share of the allowed error that was used. */
static double check_point(Trial *trial, const double *point)
{
    const Function *function = trial->function;
    double x[FUNCTION_MAX_ARGUMENTS], worst = 0;
    for (int i = 0; i < FUNCTION_MAX_ARGUMENTS; i++)
        x[i] = trial->interpreter.scalars[i].real = rounded(trial->type, point[i]);
    double wanted = function_evaluate(function, function->least_arguments, x);
    Accuracy accuracy = trial->type == TG_F32 ? function->f32 : function->f64;
    double allowed = accuracy.relative * fabs(wanted) + accuracy.absolute;

    for (int corner = 0; corner < (trial->type == TG_F32 ? 4 : 1); corner++) {
        trial->interpreter.skew[0] = corner & 1 ? 1 : -1;
        trial->interpreter.skew[1] = corner & 2 ? 1 : -1;
        interpret(&trial->interpreter);
        double got = trial->interpreter.values[trial->result].real;
        bool special = !isfinite(rounded(trial->type, wanted)) || allowed == 0;
        bool same = isnan(wanted) ? isnan(got)
                                  : got == rounded(trial->type, wanted) && !signbit(got) == !signbit(wanted);
        if (special ? !same : !(fabs(got - wanted) <= allowed))
            fail_msg("%s(%.17g, ...) in %s gave %.17g, not %.17g", function->name, x[0],
                     type_name(trial->type), got, wanted);
        worst = special ? worst : fmax(worst, fabs(got - wanted) / allowed);
    }
    return worst;
}

static double sample(tg_type type, int round)
{
    double unit = 2 * drand48() - 1;
    int exponents = type == TG_F32 ? 150 : 1075;
    switch (round % 5) {
    case 0:
        return unit;
    case 1:
        return 8 * unit;
    case 2:
        return (type == TG_F32 ? 110 : 760) * unit;
    case 3:
        return 1 + ldexp(unit, -(int)(lrand48() % 24));
    default:
        return ldexp(unit, (int)(lrand48() % (2 * exponents)) - exponents);
    }
}

static void each_function_keeps_its_stated_accuracy(void **state)
{
    (void)state;
    static const double edges[] = {0,       0.5,     0.6,          1,       1.5,     2.5,
                                   40,      88.72,   88.73,        104,     709.7,   709.8,
                                   745,     1e30,    FLT_TRUE_MIN, FLT_MIN, FLT_MAX, DBL_TRUE_MIN,
                                   DBL_MIN, DBL_MAX, INFINITY,     NAN};
    for (const Function *function = functions; function->name; function++) {
        for (tg_type type = TG_F32; type <= TG_F64; type++) {
            Arena arena = {0};
            Trial trial = {.function = function, .type = type};
            assert_ok(arena_run(&arena, build, &trial));
            srand48(1);
            double worst = 0;
            for (int i = 0; i < 2 * COUNT_OF(edges); i++)
                for (int j = 0; j < COUNT_OF(edges); j++)
                    check_point(&trial, (double[]){i & 1 ? -edges[i / 2] : edges[i / 2], edges[j], 1.5});
            for (int i = 0; i < SAMPLES; i++) {
                double point[FUNCTION_MAX_ARGUMENTS];
                for (int j = 0; j < FUNCTION_MAX_ARGUMENTS; j++)
                    point[j] = sample(type, i);
                worst = fmax(worst, check_point(&trial, point));
            }
            if (worst > 0)
                print_message("%s in %s used %.0f%% of its allowance\n", function->name, type_name(type),
                              100 * worst);
            arena_free(&arena);
        }
    }
}

static void the_definitions_are_pytorchs(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int count;
        double x[FUNCTION_MAX_ARGUMENTS], y;
    } cases[] = {
        /* PyTorch's formulas, worked out to 40 digits. */
        {"abs", 1, {-2}, 2},
        {"clamp", 3, {5, 0, 1}, 1},
        {"clamp", 3, {0, 2, 1}, 1},
        {"clamp", 3, {0, NAN, 1}, NAN},
        {"clamp", 3, {0, -1, NAN}, NAN},
        {"exp", 1, {1}, 2.718281828459045},
        {"exp", 1, {-INFINITY}, 0},
        {"floor", 1, {-0.5}, -1},
        {"gelu", 1, {-0.75}, -0.16997051428265114},
        {"gelu", 1, {2}, 1.9544997361036416},
        {"gelu", 1, {INFINITY}, INFINITY},
        {"gelu", 1, {-INFINITY}, NAN},
        {"gelu_tanh", 1, {-0.75}, -0.1700394448343797},
        {"gelu_tanh", 1, {INFINITY}, INFINITY},
        {"gelu_tanh", 1, {-INFINITY}, NAN},
        {"leaky_relu", 1, {-3}, -0.03},
        {"leaky_relu", 2, {-3, 2}, -6},
        {"log", 1, {0}, -INFINITY},
        {"log", 1, {-1}, NAN},
        {"log", 1, {10}, 2.302585092994046},
        {"max", 2, {1, NAN}, NAN},
        {"min", 2, {1, NAN}, NAN},
        {"min", 2, {1, 2}, 1},
        {"relu", 1, {-INFINITY}, 0},
        {"round", 1, {2.5}, 2},
        {"round", 1, {-3.5}, -4},
        {"rsqrt", 1, {0}, INFINITY},
        {"rsqrt", 1, {2}, 0.7071067811865476},
        {"sigmoid", 1, {-3}, 0.04742587317756678},
        {"sigmoid", 1, {-INFINITY}, 0},
        {"silu", 1, {-3}, -0.14227761953270035},
        {"silu", 1, {INFINITY}, INFINITY},
        {"silu", 1, {-INFINITY}, NAN},
        {"sqrt", 1, {-1}, NAN},
        {"tanh", 1, {0.5}, 0.46211715726000974},
        {"tanh", 1, {-INFINITY}, -1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        double got = function_evaluate(function_find(cases[i].name), cases[i].count, cases[i].x),
               y = cases[i].y;
        if (isnan(y) ? !isnan(got) : got != y && !(fabs(got - y) < 1e-15 * fabs(y)))
            fail_msg("%s(%g, ...) gave %.17g, not %.17g", cases[i].name, cases[i].x[0], got, y);
    }
    assert_false(signbit(function_evaluate(function_find("relu"), 1, (double[]){-0.0})));
    assert_true(signbit(function_evaluate(function_find("min"), 2, (double[]){0.0, -0.0})));
    for (const Function *function = functions; function->name; function++)
        assert_true(isnan(function_evaluate(function, function->most_arguments, (double[]){NAN, 1, 2})));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_definitions_are_pytorchs),
        cmocka_unit_test(each_function_keeps_its_stated_accuracy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
