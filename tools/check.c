/* Elements are checked in patches of a few rows and columns, so that a row is decoded once for several of
 * them. A small product is tiled with patches. A large one gets its corners and then random rows and columns.
 */
#include "tools/check.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "tools/operands.h"
#include "tools/reference.h"

enum {
    PATCH = 16,
    MAX_PRODUCTS = 1 << 27, /* about half a second */
    LEAST_SAMPLES = 1 << 10,
    MAX_SAMPLES = 1 << 20,
    MAX_EPILOGUE_SAMPLES = 1 << 16,
};

static const double loose_rms_limit = 0.1;

typedef struct Sample {
    int64_t batch, row, column;
    Estimate acc[2]; /* the second is a gated product's */
    Estimate result;
} Sample;

typedef struct Indices {
    int64_t items[PATCH];
    int count;
} Indices;

/* A row of A or a column of B, rounded as the kernel rounds it. Recipes differ in where they take a tie in
 * tf32, so `doubts` has the distance to its other neighbour. */
typedef struct Line {
    double *values, *doubts;
    bool has_ties;
} Line;

typedef struct Checker {
    const tg_problem *problem;
    int halves;
    Line rows[PATCH], column;
    Sample *samples;
    int64_t count;
} Checker;

/* ---- Sums ---- */

static void decode(const tg_problem *problem, Operand which, int64_t batch, int64_t index, Line *line)
{
    line->has_ties = false;
    bool rounds = problem->dtype == TG_TF32 || problem->dtype != problem->stored_dtype;
    for (int64_t k = 0; k < problem->k; k++) {
        double value = which == OPERAND_A ? operand_element(problem, which, batch, index, k)
                                          : operand_element(problem, which, batch, k, index);
        double rounded = line->values[k] = rounds ? element_round(problem->dtype, value) : value;
        if (problem->dtype != TG_TF32)
            continue;
        double other = 2 * value - rounded;
        line->doubts[k] =
            isfinite(other) && element_round(TG_TF32, other) == other ? fabs(other - rounded) : 0;
        line->has_ties |= line->doubts[k] > 0;
    }
}

static double bound_of_ties(const tg_problem *problem, const Line *row, const Line *column)
{
    double bound = 0;
    for (int64_t k = 0; (row->has_ties || column->has_ties) && k < problem->k; k++)
        if (row->doubts[k] > 0 || column->doubts[k] > 0)
            bound += row->doubts[k] * fabs(column->values[k]) + fabs(row->values[k]) * column->doubts[k];
    return isfinite(bound) ? fabs(problem->alpha) * bound : 0;
}

static Line line_new(Arena *arena, const tg_problem *problem)
{
    return (Line){.values = ARENA_NEW(arena, double, problem->k),
                  .doubts = ARENA_NEW(arena, double, problem->dtype == TG_TF32 ? problem->k : 0)};
}

static void add_patch(Checker *checker, int64_t batch, const Indices *rows, const Indices *columns)
{
    const tg_problem *problem = checker->problem;
    for (int i = 0; i < rows->count; i++)
        decode(problem, OPERAND_A, batch, rows->items[i], &checker->rows[i]);
    for (int j = 0; j < columns->count; j++, checker->count += rows->count) {
        for (int half = 0; half < checker->halves; half++) {
            int64_t column = columns->items[j] + half * output_width(problem);
            decode(problem, OPERAND_B, batch, column, &checker->column);
            for (int i = 0; i < rows->count; i++) {
                Sample *sample = &checker->samples[checker->count + i];
                sample->batch = batch;
                sample->row = rows->items[i];
                sample->column = columns->items[j];
                double c =
                    problem->beta != 0 ? operand_element(problem, OPERAND_C, batch, sample->row, column) : 0;
                sample->acc[half] =
                    reference_element(problem, checker->rows[i].values, checker->column.values, c);
                sample->acc[half].bound += bound_of_ties(problem, &checker->rows[i], &checker->column);
                sample->result = sample->acc[0];
            }
        }
    }
}

static Indices consecutive(int64_t first, int64_t extent)
{
    Indices indices = {0};
    for (; indices.count < PATCH && first + indices.count < extent; indices.count++)
        indices.items[indices.count] = first + indices.count;
    return indices;
}

/* One from each of PATCH equal parts. With `ends`, the first and the last index are among them. */
static Indices scattered(int64_t extent, bool ends, uint64_t *seed)
{
    Indices indices = consecutive(0, extent);
    for (int i = 0; i < indices.count; i++) {
        int64_t start = extent * i / indices.count, end = extent * (i + 1) / indices.count;
        indices.items[i] = start + (int64_t)(random_next(seed) % (uint64_t)(end - start));
    }
    if (ends) {
        indices.items[0] = 0;
        indices.items[indices.count - 1] = extent - 1;
    }
    return indices;
}

static void add_every_patch(Checker *checker)
{
    const tg_problem *problem = checker->problem;
    for (int64_t batch = 0; batch < problem->batch; batch++)
        for (int64_t row = 0; row < problem->m; row += PATCH)
            for (int64_t column = 0; column < output_width(problem); column += PATCH) {
                Indices rows = consecutive(row, problem->m),
                        columns = consecutive(column, output_width(problem));
                add_patch(checker, batch, &rows, &columns);
            }
}

static void add_random_patches(Checker *checker, int64_t wanted)
{
    const tg_problem *problem = checker->problem;
    uint64_t seed = 0;
    for (int64_t patch = 0; checker->count < wanted; patch++) {
        bool corners = patch < 2;
        int64_t batch =
            corners ? patch * (problem->batch - 1) : (int64_t)(random_next(&seed) % (uint64_t)problem->batch);
        Indices rows = scattered(problem->m, corners, &seed);
        Indices columns = scattered(output_width(problem), corners, &seed);
        add_patch(checker, batch, &rows, &columns);
    }
}

/* ---- The epilogue ----
 * Each sample is evaluated at its exact inputs, and again with each input in turn moved down and up by its
 * uncertainty. What that does to the result goes into its bound. */

static double arg_element(const tg_arg *arg, const Sample *sample)
{
    const int64_t position[TG_MAX_RANK] = {0, sample->batch, sample->row, sample->column};
    int64_t index = 0;
    for (int axis = 0; axis < arg->rank; axis++)
        index =
            index * arg->shape[axis] + (arg->shape[axis] > 1 ? position[TG_MAX_RANK - arg->rank + axis] : 0);
    return arg->data ? element_load(arg->type, arg->data, index) : arg->value;
}

/* Fills one input's column of a sample's points. */
static void fill_input(double *points, int input, int input_count, Estimate estimate)
{
    for (int point = 0; point < 1 + 2 * input_count; point++)
        points[point * input_count + input] = estimate.value;
    if (isfinite(estimate.value)) {
        points[(1 + 2 * input) * input_count + input] -= estimate.bound;
        points[(2 + 2 * input) * input_count + input] += estimate.bound;
    }
}

static Estimate spread_of(const double *results, int input_count)
{
    Estimate spread = {results[0], 0};
    for (const double *pair = results + 1; pair < results + 1 + 2 * input_count; pair += 2) {
        if (isnan(pair[0]) != isnan(pair[1]))
            return (Estimate){0, INFINITY}; /* at the edge of a function's domain */
        spread.bound += fmax(fabs(pair[0] - spread.value), fabs(pair[1] - spread.value));
    }
    return spread;
}

static void apply_epilogue(Arena *arena, Checker *checker)
{
    const tg_problem *problem = checker->problem;
    /* Room for the roundings and the approximate functions inside an expression. */
    double slack = 64 * (problem->dtype == TG_F64 ? DBL_EPSILON : FLT_EPSILON);
    int halves = checker->halves, inputs = halves + problem->arg_count, points = 1 + 2 * inputs;
    const char **names = ARENA_NEW(arena, const char *, inputs);
    for (int input = 0; input < inputs; input++)
        names[input] = input >= halves ? problem->args[input - halves].name
                       : halves == 1   ? "acc"
                       : input         ? "acc1"
                                       : "acc0";
    double *values = ARENA_NEW(arena, double, (checker->count * points * inputs));
    for (int64_t i = 0; i < checker->count; i++)
        for (int input = 0; input < inputs; input++) {
            const Sample *sample = &checker->samples[i];
            Estimate estimate = input < halves
                                    ? sample->acc[input]
                                    : (Estimate){arg_element(&problem->args[input - halves], sample), 0};
            estimate.bound += slack * fabs(estimate.value);
            fill_input(values + i * points * inputs, input, inputs, estimate);
        }
    double *results = ARENA_NEW(arena, double, (checker->count * points));
    arena_check(arena, tg_epilogue_evaluate(problem->epilogue, names, inputs, values, checker->count * points,
                                            results));

    /* A function such as gelu errs by an absolute amount where it is nearly zero. */
    double typical = 0;
    for (int64_t i = 0; i < checker->count; i++)
        typical +=
            isfinite(results[i * points]) ? fmin(fabs(results[i * points]), 1) / (double)checker->count : 0;
    for (int64_t i = 0; i < checker->count; i++) {
        Estimate *result = &checker->samples[i].result;
        *result = spread_of(results + i * points, inputs);
        result->bound += slack * (fabs(result->value) + typical);
    }
}

/* ---- Comparing ---- */

/* Rounding never reverses an order, so the rounded ends of the range bound the rounded result. */
static bool is_within(tg_type type, double got, Estimate want)
{
    double bound = isfinite(want.value) ? want.bound : 0;
    double least = element_round(type, want.value - bound),
           greatest = element_round(type, want.value + bound);
    return isnan(least) ? isnan(got) : least <= got && got <= greatest;
}

static const char *describe_wrong(Arena *arena, const tg_problem *problem, const Sample *sample, double got)
{
    const char *batch = problem->batch > 1 ? arena_format(arena, "%" PRId64 ", ", sample->batch) : "";
    bool overflows = problem->epilogue && problem->dtype != TG_F64 && !isfinite(got);
    return arena_format(
        arena, "D[%s%" PRId64 ", %" PRId64 "] is %.9g, and should be %.9g +- %.2g before rounding to %s%s",
        batch, sample->row, sample->column, got, sample->result.value, sample->result.bound,
        type_name(problem->out_dtype),
        overflows ? "; a part of the epilogue may overflow f32, which the reference, in f64, does not" : "");
}

static void compare(Arena *arena, const Checker *checker, Verdict *verdict)
{
    const tg_problem *problem = checker->problem;
    double errors = 0, squares = 0;
    int64_t nonzero = 0, blind = 0;
    for (const Sample *sample = checker->samples; sample < checker->samples + checker->count; sample++) {
        Estimate want = sample->result;
        double got = operand_element(problem, OPERAND_D, sample->batch, sample->row, sample->column);
        if (isfinite(want.value) && !isfinite(want.bound)) {
            verdict->unbounded++;
            continue;
        }
        verdict->checked++;
        verdict->degenerate += !isnormal(element_round(problem->out_dtype, want.value));
        if (element_round(problem->out_dtype, want.value) != 0) {
            nonzero++;
            blind += is_within(problem->out_dtype, 0, want);
        }
        if (!is_within(problem->out_dtype, got, want) && verdict->wrong++ == 0)
            verdict->first_wrong = describe_wrong(arena, problem, sample, got);
        if (isfinite(got - want.value)) {
            errors += (got - want.value) * (got - want.value);
            squares += want.value * want.value;
        }
    }
    verdict->loose = 2 * blind > nonzero;
    verdict->rms_error = squares > 0 ? sqrt(errors / squares) : 0;
}

Verdict check_product(Arena *arena, const tg_problem *problem)
{
    Tensor d = operand_tensor(problem, OPERAND_D);
    Verdict verdict = {.total = tensor_count(&d)};
    if (verdict.total == 0)
        return verdict;
    int64_t wanted = max_int((int)(MAX_PRODUCTS / (problem->k ? problem->k : 1)), LEAST_SAMPLES);
    wanted = min_int((int)wanted, problem->epilogue ? MAX_EPILOGUE_SAMPLES : MAX_SAMPLES);
    Checker checker = {
        .problem = problem,
        .halves = problem->gated ? 2 : 1,
        .column = line_new(arena, problem),
        .samples = ARENA_NEW(arena, Sample, wanted + PATCH * PATCH),
    };
    for (int i = 0; i < consecutive(0, problem->m).count; i++)
        checker.rows[i] = line_new(arena, problem);
    if (verdict.total <= wanted + PATCH * PATCH)
        add_every_patch(&checker);
    else
        add_random_patches(&checker, wanted);
    if (problem->epilogue)
        apply_epilogue(arena, &checker);
    compare(arena, &checker, &verdict);
    return verdict;
}

void check_require(Arena *arena, const Verdict *verdict, const char *whose)
{
    if (verdict->wrong)
        arena_fail(arena, TG_ERROR_DEVICE, "%s failed its check at %" PRId64 " of %" PRId64 " elements: %s",
                   whose, verdict->wrong, verdict->checked, verdict->first_wrong);
    if (verdict->loose && verdict->rms_error > loose_rms_limit)
        arena_fail(
            arena, TG_ERROR_DEVICE,
            "%s could not be confirmed: this arithmetic may lose nearly every digit, and the relative RMS "
            "error is %.2g, over the limit of %g. Check it with a shorter K or a wider accumulator",
            whose, verdict->rms_error, loose_rms_limit);
}
