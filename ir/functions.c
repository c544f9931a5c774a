/* In f32 the functions lean on the hardware's exp2 and reciprocal, and in f64 on series. None has a branch.
 * The fitted polynomials are near-minimax for the error that each comment names. */
#include "ir/functions.h"

#include <float.h>
#include <math.h>

typedef struct Reals {
    Builder *b;
    tg_type type;
    bool single;
} Reals;

#define SQRT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)
#define GELU_CUBIC 0.044715
#define LN2_REST 2.3190468138462996e-17 /* ln 2 - M_LN2 */

/* ---- Pieces ---- */

static Value number(const Reals *r, double value)
{
    return ir_real(r->b, r->type, value);
}

static Value with(const Reals *r, Op op, Value x, double constant)
{
    return IR(r->b, op, x, number(r, constant));
}

static Value limited(const Reals *r, Value x, double least, double most)
{
    return with(r, OP_MIN, with(r, OP_MAX, x, least), most);
}

static Value reciprocal(const Reals *r, Value x)
{
    return r->single ? IR(r->b, OP_FAST_RCP, x) : IR(r->b, OP_DIV, number(r, 1), x);
}

/* The constant term comes first. */
static Value polynomial(const Reals *r, Value x, const double *terms, int count)
{
    Value sum = number(r, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = IR(r->b, OP_FMA, sum, x, number(r, terms[i]));
    return sum;
}

/* x - k ln 2, with ln 2 in two parts. */
static Value less_ln2s(const Reals *r, Value x, Value k)
{
    double high = r->single ? (float)M_LN2 : M_LN2;
    x = IR(r->b, OP_FMA, k, number(r, -high), x);
    return IR(r->b, OP_FMA, k, number(r, high - M_LN2 - LN2_REST), x);
}

/* 2^k in f64, for a whole k from -1022 to 1023. */
static Value power_of_two(const Reals *r, Value k)
{
    Value exponent = ir_add_int(r->b, ir_cast(r->b, k, TG_I64), DBL_MAX_EXP - 1);
    return ir_bitcast(r->b, IR(r->b, OP_SHL, exponent, ir_int(r->b, DBL_MANT_DIG - 1)), TG_F64);
}

/* e^x / 2^k - 1 in f64, for the k that brings it nearest to 0. */
static Value reduced_expm1(const Reals *r, Value x, Value *k)
{
    double terms[13] = {1};
    for (int i = 1; i < COUNT_OF(terms); i++)
        terms[i] = terms[i - 1] / (i + 1);
    *k = IR(r->b, OP_ROUND, with(r, OP_MUL, x, M_LOG2E));
    Value rest = less_ln2s(r, x, *k);
    return IR(r->b, OP_MUL, rest, polynomial(r, rest, terms, COUNT_OF(terms)));
}

/* ---- The functions ---- */

static Value build_exp(const Reals *r, const Value *x)
{
    Builder *b = r->b;
    if (r->single) {
        /* Rounding x / ln 2 loses bits when x is large, which the second factor puts back. */
        Value near = limited(r, *x, -104, 89);
        Value power = with(r, OP_MUL, near, M_LOG2E);
        Value correction = with(r, OP_ADD, less_ln2s(r, near, power), 1);
        return IR(b, OP_MUL, IR(b, OP_FAST_EXP2, power), correction);
    }
    /* 2^k comes in two factors, so that results reach the subnormals and infinity. */
    Value k, result = with(r, OP_ADD, reduced_expm1(r, limited(r, *x, -746, 710), &k), 1);
    Value half = IR(b, OP_FLOOR, with(r, OP_MUL, k, 0.5));
    result = IR(b, OP_MUL, result, power_of_two(r, half));
    return IR(b, OP_MUL, result, power_of_two(r, IR(b, OP_SUB, k, half)));
}

/* x is 2^k m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). The hardware's log2 is too coarse near 1.
 */
static Value build_log(const Reals *r, const Value *x)
{
    Builder *b = r->b;
    tg_type integer = r->single ? TG_I32 : TG_I64;
    Value fraction_bits = ir_int(b, r->single ? FLT_MANT_DIG - 1 : DBL_MANT_DIG - 1);
    Value tiny = with(r, OP_LT, *x, r->single ? FLT_MIN : DBL_MIN);
    Value bits = ir_bitcast(b, IR(b, OP_SELECT, tiny, with(r, OP_MUL, *x, 0x1p64), *x), integer);
    Value exponent =
        IR(b, OP_SHR, IR(b, OP_SUB, bits, ir_bitcast(b, number(r, M_SQRT1_2), integer)), fraction_bits);
    Value m = ir_bitcast(b, IR(b, OP_SUB, bits, IR(b, OP_SHL, exponent, fraction_bits)), r->type);
    Value k = ir_cast(b, exponent, r->type);
    k = IR(b, OP_SELECT, tiny, with(r, OP_SUB, k, 64), k);

    double terms[11];
    for (int i = 0; i < COUNT_OF(terms); i++)
        terms[i] = 2.0 / (2 * i + 1);
    Value below = with(r, OP_SUB, m, 1);
    Value ratio = IR(b, OP_MUL, below, reciprocal(r, with(r, OP_ADD, m, 1)));
    Value series = polynomial(r, IR(b, OP_MUL, ratio, ratio), terms, r->single ? 5 : COUNT_OF(terms));
    Value result = IR(b, OP_FMA, k, number(r, M_LN2), IR(b, OP_MUL, ratio, series));

    result = IR(b, OP_SELECT, with(r, OP_LT, *x, INFINITY), result, *x);
    result = IR(b, OP_SELECT, with(r, OP_LT, *x, 0), number(r, NAN), result);
    return IR(b, OP_SELECT, with(r, OP_EQ, *x, 0), number(r, -INFINITY), result);
}

/* What an argument of `logistic` must be scaled by to give the sigmoid. */
static double logistic_scale(const Reals *r)
{
    return r->single ? -M_LOG2E : -1;
}

static Value logistic(const Reals *r, Value scaled)
{
    Value power = r->single ? IR(r->b, OP_FAST_EXP2, scaled) : build_exp(r, &scaled);
    return reciprocal(r, with(r, OP_ADD, power, 1));
}

static Value build_sigmoid(const Reals *r, const Value *x)
{
    return logistic(r, with(r, OP_MUL, *x, logistic_scale(r)));
}

static Value build_silu(const Reals *r, const Value *x)
{
    return IR(r->b, OP_MUL, *x, build_sigmoid(r, x));
}

/* (1 + tanh u) / 2 is the sigmoid of 2u. */
static Value build_gelu_tanh(const Reals *r, const Value *x)
{
    double linear = 2 * SQRT_2_OVER_PI * logistic_scale(r);
    Value factor = polynomial(r, IR(r->b, OP_MUL, *x, *x), (double[]){linear, linear * GELU_CUBIC}, 2);
    return IR(r->b, OP_MUL, *x, logistic(r, IR(r->b, OP_MUL, *x, factor)));
}

static Value build_tanh(const Reals *r, const Value *x)
{
    Builder *b = r->b;
    if (r->single) {
        /* tanh(x) / x in x^2 up to x = 0.6, for relative error. Beyond it, nothing cancels. */
        static const double terms[] = {1, -0.333325982, 0.133131146, -0.0522117317, 0.0156125082};
        Value square = IR(b, OP_MUL, *x, *x);
        Value near = IR(b, OP_MUL, *x, polynomial(r, square, terms, COUNT_OF(terms)));
        Value far = IR(b, OP_FMA, logistic(r, with(r, OP_MUL, *x, 2 * M_LOG2E)), number(r, -2), number(r, 1));
        return IR(b, OP_SELECT, with(r, OP_LT, square, 0.6 * 0.6), near, far);
    }
    Value k, reduced = reduced_expm1(r, with(r, OP_MUL, limited(r, *x, -40, 40), 2), &k);
    Value scale = power_of_two(r, k);
    Value expm1 = IR(b, OP_FMA, scale, reduced, with(r, OP_SUB, scale, 1));
    Value result = IR(b, OP_DIV, expm1, with(r, OP_ADD, expm1, 2));
    return IR(b, OP_SELECT, with(r, OP_EQ, *x, 0), *x, result);
}

/* The chance that a standard normal variable exceeds a, which is not negative. */
static Value normal_tail(const Reals *r, Value a)
{
    if (r->single) {
        /* Its log2, for absolute error in the tail and in a times the tail. It falls for every a. */
        static const double terms[] = {
            -1, -1.15107012, -0.459368199, -0.0523880646, 0.00730067957, -0.000502870767};
        return IR(r->b, OP_FAST_EXP2, polynomial(r, a, terms, COUNT_OF(terms)));
    }
    /* The tail times e^(a^2 / 2) (a + 4), in (a - 4) / (a + 4) up to a = 40, for absolute error. */
    static const double terms[] = {
        0.7552851304157515,     -0.6078966419718909,     0.3871374007422045,     -0.1865218579597869,
        0.0603965748913666,     -0.007540188962745412,   -0.003479692374093425,  0.0016308184012054894,
        0.00013334435888957092, -0.00023109449502025509, -1.908383391891129e-06, 3.514262282776373e-05,
        7.164693602343691e-07,  -5.914153207769086e-06,  -6.273715787514704e-07, 1.0106593524647588e-06,
        2.648837433367094e-07,  -1.4340795532318193e-07, -7.503821538179396e-08, 7.351899004014276e-09,
        1.1627945885955583e-08, 2.137304001281681e-09};
    Value inverse = reciprocal(r, with(r, OP_ADD, a, 4));
    Value fit = polynomial(r, IR(r->b, OP_FMA, inverse, number(r, -8), number(r, 1)), terms, COUNT_OF(terms));
    Value scaled = IR(r->b, OP_MUL, fit, inverse);
    Value exponent = with(r, OP_MUL, IR(r->b, OP_MUL, a, a), -0.5);
    return IR(r->b, OP_MUL, scaled, build_exp(r, &exponent));
}

static Value build_relu(const Reals *r, const Value *x)
{
    return with(r, OP_MAX, *x, 0);
}

/* relu(x) - |x| tail(|x|). Capping x keeps infinity times zero away from +inf; -inf gives NaN in PyTorch too.
 */
static Value build_gelu(const Reals *r, const Value *x)
{
    Value size = IR(r->b, OP_ABS, with(r, OP_MIN, *x, 40));
    Value tail = normal_tail(r, size);
    Value negated = IR(r->b, OP_NEG, size);
    return IR(r->b, OP_FMA, negated, tail, build_relu(r, x));
}

static Value build_leaky_relu(const Reals *r, const Value *x)
{
    Value positive = IR(r->b, OP_LT, number(r, 0), x[0]);
    return IR(r->b, OP_SELECT, positive, x[0], IR(r->b, OP_MUL, x[0], x[1]));
}

static Value build_rsqrt(const Reals *r, const Value *x)
{
    if (!r->single)
        return reciprocal(r, IR(r->b, OP_SQRT, *x));
    /* The hardware would take a subnormal for zero. */
    Value scale = IR(r->b, OP_SELECT, with(r, OP_LT, *x, FLT_MIN), number(r, 0x1p16), number(r, 1));
    Value scaled = IR(r->b, OP_MUL, IR(r->b, OP_MUL, *x, scale), scale);
    return IR(r->b, OP_MUL, IR(r->b, OP_FAST_RSQRT, scaled), scale);
}

static Value build_clamp(const Reals *r, const Value *x)
{
    return IR(r->b, OP_MIN, IR(r->b, OP_MAX, x[0], x[1]), x[2]);
}

#define FROM_OP(name, op)                                                                                    \
    static Value build_##name(const Reals *r, const Value *x)                                                \
    {                                                                                                        \
        return ir_op(r->b, op, op_table[op].least_operands, x);                                              \
    }

FROM_OP(abs, OP_ABS)
FROM_OP(floor, OP_FLOOR)
FROM_OP(max, OP_MAX)
FROM_OP(min, OP_MIN)
FROM_OP(round, OP_ROUND)
FROM_OP(sqrt, OP_SQRT)

/* ---- Their definitions ---- */

static double larger(double a, double b)
{
    return isnan(a) || a > b || (a == b && signbit(b)) ? a : b;
}

static double smaller(double a, double b)
{
    return -larger(-a, -b);
}

#define REFERENCE(name, formula)                                                                             \
    static double reference_##name(const double *x)                                                          \
    {                                                                                                        \
        return formula;                                                                                      \
    }

REFERENCE(abs, fabs(x[0]))
REFERENCE(clamp, smaller(larger(x[0], x[1]), x[2]))
REFERENCE(exp, exp(x[0]))
REFERENCE(floor, floor(x[0]))
REFERENCE(gelu, x[0] / 2 * erfc(-x[0] * M_SQRT1_2))
REFERENCE(gelu_tanh, x[0] / 2 * (1 + tanh(SQRT_2_OVER_PI * (x[0] + GELU_CUBIC * pow(x[0], 3)))))
REFERENCE(leaky_relu, x[0] > 0 ? x[0] : x[0] * x[1])
REFERENCE(log, log(x[0]))
REFERENCE(max, larger(x[0], x[1]))
REFERENCE(min, smaller(x[0], x[1]))
REFERENCE(relu, larger(x[0], 0))
REFERENCE(round, roundeven(x[0]))
REFERENCE(rsqrt, 1 / sqrt(x[0]))
REFERENCE(sigmoid, 1 / (1 + exp(-x[0])))
REFERENCE(silu, x[0] / (1 + exp(-x[0])))
REFERENCE(sqrt, sqrt(x[0]))
REFERENCE(tanh, tanh(x[0]))

#define ROW(name_, least, most)                                                                              \
    .name = #name_, .least_arguments = least, .most_arguments = most, .build = build_##name_,                \
    .reference = reference_##name_

/* A row with no accuracy is exact. The f32 figures allow for the errors that PTX permits its approximations.
 */
const Function functions[] = {
    {ROW(abs, 1, 1)},
    {ROW(clamp, 3, 3)},
    {ROW(exp, 1, 1), .f32 = {5e-7, 2e-38}, .f64 = {5e-16, 1e-323}},
    {ROW(floor, 1, 1)},
    {ROW(gelu, 1, 1), .f32 = {2e-7, 1e-6}, .f64 = {5e-16, 5e-16}},
    {ROW(gelu_tanh, 1, 1), .f32 = {5e-7, 2e-7}, .f64 = {1e-15, 1e-15}},
    {ROW(leaky_relu, 1, 2), .f32 = {2e-7, 2e-45}, .last_default = 0.01},
    {ROW(log, 1, 1), .f32 = {5e-7, 0}, .f64 = {1e-15, 0}},
    {ROW(max, 2, 2)},
    {ROW(min, 2, 2)},
    {ROW(relu, 1, 1)},
    {ROW(round, 1, 1)},
    {ROW(rsqrt, 1, 1), .f32 = {3e-7, 0}, .f64 = {3e-16, 0}},
    {ROW(sigmoid, 1, 1), .f32 = {6e-6, 2e-38}, .f64 = {1e-15, 1e-308}},
    {ROW(silu, 1, 1), .f32 = {6e-6, 2e-36}, .f64 = {1e-15, 1e-305}},
    {ROW(sqrt, 1, 1), .f32 = {6e-8, 0}},
    {ROW(tanh, 1, 1), .f32 = {1e-6, 0}, .f64 = {1e-15, 0}},
    {0},
};

const Function *function_find(const char *name)
{
    for (const Function *function = functions; function->name; function++)
        if (strcmp(function->name, name) == 0)
            return function;
    return NULL;
}

Value function_build(Builder *b, const Function *function, tg_type type, int count, const Value *arguments)
{
    Reals reals = {b, type, type == TG_F32};
    Value x[FUNCTION_MAX_ARGUMENTS] = {0};
    for (int i = 0; i < function->most_arguments; i++)
        x[i] = i < count ? arguments[i] : number(&reals, function->last_default);
    return function->build(&reals, x);
}

double function_evaluate(const Function *function, int count, const double *arguments)
{
    double x[FUNCTION_MAX_ARGUMENTS] = {0};
    for (int i = 0; i < function->most_arguments; i++)
        x[i] = i < count ? arguments[i] : function->last_default;
    return function->reference(x);
}
