/* --check must fail when it should. These results are computed on the host, then spoiled. */
#include <math.h>

#include "support.h"
#include "tools/check.h"
#include "tools/job.h"

typedef struct Case {
    tg_problem problem;
    int64_t skipped_k; /* how many of the last k indices the result leaves out */
    void (*spoil)(const tg_problem *problem);
    Verdict verdict;
} Case;

/* In f32 and in order, as a kernel might. */
static void multiply(const Case *test)
{
    const tg_problem *p = &test->problem;
    for (int64_t index = 0; index < p->batch * p->m * p->n; index++) {
        int64_t batch = index / (p->m * p->n), row = index / p->n % p->m, column = index % p->n;
        float sum = 0;
        for (int64_t k = 0; k < p->k - test->skipped_k; k++)
            sum += (float)(operand_element(p, OPERAND_A, batch, row, k) *
                           operand_element(p, OPERAND_B, batch, k, column));
        element_store(p->out_dtype, p->d, index, p->epilogue ? fmaxf(sum, 0) : sum);
    }
}

static void run_case(Arena *arena, void *context)
{
    Case *test = context;
    job_complete(&test->problem);
    operands_fill(arena, &test->problem);
    multiply(test);
    if (test->spoil)
        test->spoil(&test->problem);
    test->verdict = check_product(arena, &test->problem);
}

static Verdict verdict_of(tg_problem problem, int64_t skipped_k, void (*spoil)(const tg_problem *problem))
{
    Case test = {.problem = problem, .skipped_k = skipped_k, .spoil = spoil};
    Arena arena = {0};
    assert_ok(arena_run(&arena, run_case, &test));
    arena_free(&arena);
    return test.verdict;
}

static int64_t last_index(const tg_problem *problem)
{
    return problem->batch * problem->m * problem->n - 1;
}

static void nudge_last(const tg_problem *problem)
{
    double value = element_load(problem->out_dtype, problem->d, last_index(problem));
    element_store(problem->out_dtype, problem->d, last_index(problem),
                  problem->out_dtype == TG_I32 ? value + 1 : value * 1.02 + 0.02 * (value >= 0));
}

static void leave_last_unwritten(const tg_problem *problem)
{
    element_store(problem->out_dtype, problem->d, last_index(problem), NAN);
}

static void one_wrong_element_is_found(void **state)
{
    (void)state;
    const tg_type types[] = {TG_F16, TG_BF16, TG_F32, TG_I8};
    for (int i = 0; i < COUNT_OF(types); i++) {
        tg_problem problem = tg_problem_init(types[i], 19, 35, 100);
        Verdict verdict = verdict_of(problem, 0, NULL);
        assert_int_equal(verdict.wrong, 0);
        assert_int_equal(verdict.checked, 19 * 35);
        assert_int_equal(verdict_of(problem, 0, nudge_last).wrong, 1);
        assert_int_equal(verdict_of(problem, 0, leave_last_unwritten).wrong, 1);
    }
}

static void one_lost_term_is_found_in_a_long_sum(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 16, 16, 16384);
    assert_int_equal(verdict_of(problem, 0, NULL).wrong, 0);
    assert_in_range(verdict_of(problem, 1, NULL).wrong, 32, 256);
}

static void a_lost_tile_is_found_in_fp8(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_E4M3, 16, 16, 4096);
    assert_int_equal(verdict_of(problem, 0, NULL).wrong, 0);
    assert_in_range(verdict_of(problem, 128, NULL).wrong, 32, 256);
}

static void a_sample_includes_the_last_corner(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F32, 700, 800, 1);
    problem.batch = 2;
    Verdict verdict = verdict_of(problem, 0, leave_last_unwritten);
    assert_true(verdict.checked < verdict.total);
    assert_true(verdict.wrong > 0);
}

static void an_epilogue_does_not_hide_errors(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 19, 35, 100);
    problem.epilogue = "relu(acc)";
    assert_int_equal(verdict_of(problem, 0, NULL).wrong, 0);
    assert_int_equal(verdict_of(problem, 0, nudge_last).wrong, 1);
    assert_in_range(verdict_of(problem, 1, NULL).wrong, 250, 400);
}

static void zero_all(const tg_problem *problem)
{
    memset(problem->d, 0, (size_t)(last_index(problem) + 1) * (size_t)type_bytes(problem->out_dtype));
}

static void require_verdict(Arena *arena, void *verdict)
{
    check_require(arena, verdict, "the product");
}

static void zeros_never_pass_under_wide_bounds(void **state)
{
    (void)state;
    tg_problem problems[] = {tg_problem_init(TG_E4M3, 16, 16, 14336), tg_problem_init(TG_F16, 16, 16, 4096)};
    problems[0].fast_accum = 1;
    problems[1].narrowing = TG_ACCUMULATE_THEN_TRUNCATE;
    problems[1].trunc_bits = 18;
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(problems); i++) {
        Verdict right = verdict_of(problems[i], 0, NULL), zeros = verdict_of(problems[i], 0, zero_all);
        assert_ok(arena_run(&arena, require_verdict, &right));
        assert_int_equal(zeros.wrong, 0);
        assert_fails(arena_run(&arena, require_verdict, &zeros), TG_ERROR_DEVICE, "could not be confirmed");
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_wrong_element_is_found),
        cmocka_unit_test(one_lost_term_is_found_in_a_long_sum),
        cmocka_unit_test(a_lost_tile_is_found_in_fp8),
        cmocka_unit_test(a_sample_includes_the_last_corner),
        cmocka_unit_test(zeros_never_pass_under_wide_bounds),
        cmocka_unit_test(an_epilogue_does_not_hide_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
