/* The textbook bound, k * epsilon * sum |a b|, grows so fast with k that it would pass a wrong result. These
 * bounds follow the partial sums instead. Each addition errs in proportion to the sum so far, and however a
 * kernel cuts k into runs, no sum within a run exceeds the distance between the least and the greatest prefix
 * sum. */
#include "tools/reference.h"

#include <float.h>
#include <math.h>

enum { FP8_PROMOTION_INTERVAL = 128, DL16_DROPPED_BITS = 14 };

typedef struct Sum {
    double value;
    double reach;      /* no partial sum or product is larger */
    double magnitudes; /* of the products, added up */
} Sum;

static Sum sum_products(const double *row, const double *column, int64_t start, int64_t end)
{
    double value = 0, least = 0, greatest = 0, magnitudes = 0;
    for (int64_t i = start; i < end; i++) {
        double product = row[i] * column[i];
        value += product;
        magnitudes += fabs(product);
        least = value < least ? value : least;
        greatest = value > greatest ? value : greatest;
    }
    return (Sum){value, greatest - least, magnitudes};
}

static int64_t run_end(const tg_problem *problem, int64_t start, int64_t length)
{
    return start + length < problem->k ? start + length : problem->k;
}

static int chunk_length(const tg_problem *problem)
{
    return problem->chunk ? problem->chunk : type_bytes(problem->dtype) == 1 ? 32 : 16;
}

/* Relative error of one addition: tensor cores cut instead of rounding, and keep 13 bits of an fp8 sum. */
static double addition_error(tg_type dtype)
{
    return dtype == TG_F64 ? 2 * DBL_EPSILON : type_bytes(dtype) == 1 ? 0x1.2p-13 : 0x1.2p-23;
}

static Estimate float_sum(const tg_problem *problem, const double *row, const double *column)
{
    Sum sum = sum_products(row, column, 0, problem->k);
    bool promoted = type_bytes(problem->dtype) == 1 && !problem->fast_accum;
    double unit = addition_error(promoted ? TG_F32 : problem->dtype);
    double bound = unit * ((double)problem->k * sum.reach + sum.magnitudes);
    for (int64_t start = 0; promoted && start < problem->k; start += FP8_PROMOTION_INTERVAL) {
        int64_t end = run_end(problem, start, FP8_PROMOTION_INTERVAL);
        bound += addition_error(problem->dtype) * (double)(end - start) *
                 sum_products(row, column, start, end).reach;
    }
    if (problem->dtype != TG_F64)
        bound += sum.reach > FLT_MAX ? INFINITY : (double)problem->k * FLT_TRUE_MIN;
    return (Estimate){sum.value, bound};
}

/* The exact sum, with a bound that allows for each narrowing. */
static Estimate narrow_float_sum(const tg_problem *problem, const double *row, const double *column, double c)
{
    bool narrows_total = problem->narrowing == TG_ACCUMULATE_THEN_TRUNCATE;
    double narrowing_error = ldexp(1, (problem->dl16 ? DL16_DROPPED_BITS : problem->trunc_bits) - 24);
    double least = problem->dl16 ? 0x1.01p-31 : FLT_MIN, greatest = problem->dl16 ? 0x1.ffp32 : FLT_MAX / 2;
    Estimate total = {c, 0};
    for (int64_t start = 0, end; start < problem->k; start = end) {
        end = run_end(problem, start, chunk_length(problem));
        Sum chunk = sum_products(row, column, start, end);
        double before = fabs(total.value) + total.bound;
        double dot_error = addition_error(problem->dtype) * (double)(end - start + 1) *
                           (chunk.reach + (narrows_total ? before : 0));
        total.value += chunk.value;
        double narrowed = dot_error + (narrows_total ? fabs(total.value) + total.bound : fabs(chunk.value));
        total.bound += dot_error + narrowing_error * narrowed + FLT_EPSILON * (before + chunk.reach) + least;
        if (narrowed > greatest)
            total.bound = INFINITY;
    }
    return total;
}

static double wrapped(double value)
{
    return (int32_t)(uint32_t)(int64_t)fmod(value, 0x1p32);
}

static double narrow_integer(const tg_problem *problem, double value)
{
    double limit = ldexp(1, (problem->acc_bits ? problem->acc_bits : 32) - 1),
           step = ldexp(1, problem->trunc_bits);
    return wrapped(floor(fmin(fmax(value, -limit), limit - 1) / step + 0.5) * step);
}

/* Integer sums are exact, so their narrowing is followed step by step. */
static double narrow_integer_sum(const tg_problem *problem, const double *row, const double *column,
                                 double total)
{
    for (int64_t start = 0, end; start < problem->k; start = end) {
        end = run_end(problem, start, chunk_length(problem));
        double chunk = sum_products(row, column, start, end).value;
        total = problem->narrowing == TG_ACCUMULATE_THEN_TRUNCATE
                    ? narrow_integer(problem, wrapped(total + chunk))
                    : wrapped(total + narrow_integer(problem, chunk));
    }
    return total;
}

static Estimate scale_and_add(const tg_problem *problem, Estimate sum, double beta, double c)
{
    if (problem->dtype == TG_I8 && problem->out_dtype == TG_I32 && !problem->epilogue) {
        int64_t scaled = (int64_t)wrapped(problem->alpha) * (int64_t)sum.value;
        return (Estimate){
            (int32_t)(uint32_t)((uint64_t)scaled + (uint64_t)((int64_t)wrapped(beta) * (int64_t)c)), 0};
    }
    double scaled = problem->alpha * sum.value, added = beta * c;
    double unit = problem->dtype == TG_F64 ? DBL_EPSILON : FLT_EPSILON;
    return (Estimate){scaled + added,
                      fabs(problem->alpha) * sum.bound + 2 * unit * (fabs(scaled) + fabs(added))};
}

Estimate reference_element(const tg_problem *problem, const double *row, const double *column, double c)
{
    bool integers = problem->dtype == TG_I8;
    if (problem->alpha == 0)
        return scale_and_add(problem, (Estimate){0, 0}, problem->beta, c);
    if (problem->narrowing != TG_NARROW_OFF) {
        Estimate sum = integers ? (Estimate){narrow_integer_sum(problem, row, column, c), 0}
                                : narrow_float_sum(problem, row, column, c);
        return scale_and_add(problem, sum, 0, 0);
    }
    Estimate sum = integers ? (Estimate){wrapped(sum_products(row, column, 0, problem->k).value), 0}
                            : float_sum(problem, row, column);
    return scale_and_add(problem, sum, problem->beta, c);
}
