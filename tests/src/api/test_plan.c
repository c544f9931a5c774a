/* Plans, the easy call and tg_gemm_ex, in the simulator. */
#include <stdlib.h>

#include "base/element.h"
#include "sample.h"
#include "support.h"

static tg_config simulated;

static uint64_t launches(void)
{
    tg_sim_stats stats = {.size = sizeof stats};
    assert_ok(tg_sim_get_stats(simulated.sim, &stats));
    return stats.launches;
}

static void multiply_and_check(tg_problem problem)
{
    Sample sample = sample_create(problem, NULL);
    assert_ok(tg_matmul(&sample.problem, &simulated, NULL));
    assert_true(sample_is_right(&sample, NULL));
    sample_destroy(&sample);
}

static void the_easy_call_tells_products_apart(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 24, 40, 16);
    multiply_and_check(problem);
    problem.alpha = 2;
    multiply_and_check(problem);
    problem.beta = -1;
    multiply_and_check(problem);
    problem.trans_b = 1;
    multiply_and_check(problem);
    problem.pitch_a = 17;
    multiply_and_check(problem);
    problem.batch = 3;
    problem.stride_b = 0;
    multiply_and_check(problem);
    problem.stride_b = TG_DENSE;
    multiply_and_check(problem);
    problem.m = 1;
    multiply_and_check(problem);
    problem.k = 0;
    multiply_and_check(problem);
}

static void the_easy_call_crosses_its_bands(void **state)
{
    (void)state;
    for (int64_t m = 8192; m <= 8193; m++)
        multiply_and_check(tg_problem_init(TG_F16, m, 8, 8));
}

static void the_easy_call_tells_epilogues_apart(void **state)
{
    (void)state;
    float a = 3, b = 5, d = 0;
    tg_problem problem = tg_problem_init(TG_F32, 1, 1, 1);
    problem.a = &a, problem.b = &b, problem.d = &d;
    tg_arg args[] = {tg_arg_scalar("x", 2), tg_arg_scalar("y", 7)};
    problem.args = args;
    problem.arg_count = 2;
    char epilogue[] = "acc * x + y";
    problem.epilogue = epilogue;
    assert_ok(tg_matmul(&problem, &simulated, NULL));
    assert_true(d == 37);
    *strchr(epilogue, '+') = '-';
    assert_ok(tg_matmul(&problem, &simulated, NULL));
    assert_true(d == 23);
    args[0].name = "y";
    args[1].name = "x";
    assert_ok(tg_matmul(&problem, &simulated, NULL));
    assert_true(d == 103);
    problem.epilogue = "acc * z";
    assert_fails(tg_matmul(&problem, &simulated, NULL), TG_ERROR_INPUT, "z");
    assert_true(d == 103);
}

static void an_empty_output_launches_nothing(void **state)
{
    (void)state;
    uint64_t before = launches();
    for (int zero = 0; zero < 3; zero++) {
        tg_problem problem = tg_problem_init(TG_BF16, zero == 0 ? 0 : 8, zero == 1 ? 0 : 8, 8);
        problem.batch = zero != 2;
        tg_plan *plan;
        assert_ok(tg_matmul(&problem, &simulated, NULL));
        assert_ok(tg_plan_create(&plan, &problem, &simulated));
        assert_ok(tg_plan_launch(plan, &problem, NULL, 0, NULL));
        assert_null(tg_plan_kernel(plan, problem.m));
        assert_int_equal(tg_plan_workspace_size(plan), 0);
        tg_problem full = tg_problem_init(TG_BF16, 8, 8, 8);
        assert_fails(tg_plan_launch(plan, &full, NULL, 0, NULL), TG_ERROR_INPUT, "the plan is for");
        tg_plan_destroy(plan);
    }
    assert_int_equal(launches(), before);
}

static void a_plan_refuses_what_it_was_not_made_for(void **state)
{
    (void)state;
    Sample sample = sample_create(tg_problem_init(TG_F16, 64, 64, 64), NULL);
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &sample.problem, &simulated));
    tg_problem others[8];
    for (int i = 0; i < COUNT_OF(others); i++)
        others[i] = sample.problem;
    others[0].m = 63;
    others[1].n = 32;
    others[2].k = 32;
    others[3].dtype = TG_BF16;
    others[4].a = (const char *)others[4].a + 2;
    others[5].trans_b = 1;
    others[6].epilogue = "relu(acc)";
    others[7].beta = 1, others[7].c = others[7].d;
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_fails(tg_plan_launch(plan, &others[i], NULL, 0, NULL), TG_ERROR_INPUT, "plan");
    assert_true(sample_is_untouched(&sample));
    assert_ok(tg_plan_launch(plan, &sample.problem, NULL, 0, NULL));
    assert_true(sample_is_right(&sample, NULL));
    tg_plan_destroy(plan);
    sample_destroy(&sample);
}

static void a_plan_keeps_its_own_strings(void **state)
{
    (void)state;
    float a = 3, b = 5, d = 0;
    tg_problem problem = tg_problem_init(TG_F32, 1, 1, 1);
    problem.a = &a, problem.b = &b, problem.d = &d;
    char epilogue[] = "acc * x + y", name[] = "x";
    tg_arg args[] = {tg_arg_scalar(name, 0), tg_arg_scalar("y", 0)};
    problem.epilogue = epilogue, problem.args = args, problem.arg_count = 2;
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &problem, &simulated));
    epilogue[0] = name[0] = '?';
    problem.epilogue = "acc * x + y";
    args[0] = tg_arg_scalar("y", 7), args[1] = tg_arg_scalar("x", 2);
    assert_fails(tg_plan_launch(plan, &problem, NULL, 0, NULL), TG_ERROR_INPUT, "keep the order");
    args[0] = tg_arg_scalar("x", 2), args[1] = tg_arg_scalar("y", 7);
    assert_ok(tg_plan_launch(plan, &problem, NULL, 0, NULL));
    assert_true(d == 37);
    tg_plan_destroy(plan);
}

/* A is stored transposed, so its dense pitch is m. */
static void a_range_serves_each_of_its_sizes(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_BF16, 64, 32, 32);
    problem.trans_a = 1;
    tg_plan *plan;
    assert_fails(tg_plan_create_range(&plan, &problem, 9, 8, &simulated), TG_ERROR_INPUT, "from 9 to 8");
    assert_ok(tg_plan_create_range(&plan, &problem, 2, 300, &simulated));
    size_t size = tg_plan_workspace_size(plan);
    void *workspace = malloc(size);
    static const int sizes[] = {1, 2, 3, 17, 64, 129, 300, 301};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        problem.m = sizes[i];
        Sample sample = sample_create(problem, NULL);
        tg_status status = tg_plan_launch(plan, &sample.problem, workspace, size, NULL);
        if (tg_plan_kernel(plan, sizes[i]))
            assert_true(status == TG_OK && sample_is_right(&sample, NULL));
        else
            assert_fails(status, TG_ERROR_INPUT, "m from 2 to 300");
        assert_int_equal(status == TG_OK, sizes[i] >= 2 && sizes[i] <= 300);
        sample_destroy(&sample);
    }
    free(workspace);
    tg_plan_destroy(plan);
}

static void a_layer_needs_at_most_12_kernels(void **state)
{
    (void)state;
    tg_problem layer = tg_problem_init(TG_BF16, 1, 14336, 4096);
    layer.trans_b = 1;
    tg_config config = tg_config_init();
    assert_ok(
        tg_sim_create(&config.sim, &(tg_sim_settings){.size = sizeof(tg_sim_settings), .sm_count = 132}));
    tg_plan *plan;
    assert_ok(tg_plan_create_range(&plan, &layer, 1, 8192, &config));
    const tg_kernel *seen[12];
    int count = 0;
    for (int m = 1; m <= 8192; m++) {
        const tg_kernel *kernel = tg_plan_kernel(plan, m);
        assert_non_null(kernel);
        int index = 0;
        while (index < count && seen[index] != kernel)
            index++;
        assert_in_range(index, 0, COUNT_OF(seen) - 1);
        seen[index] = kernel;
        count = max_int(count, index + 1);
    }
    assert_true(count > 1);
    assert_true(tg_plan_workspace_size(plan) <= 64 << 20);
    tg_plan_destroy(plan);
    tg_sim_destroy(config.sim);
}

/* A plan's kernels are loaded on other threads, which have no context. */
static void a_simulator_with_a_fixed_card_takes_what_that_card_runs(void **state)
{
    (void)state;
    tg_config config = workspace_config();
    assert_ok(
        tg_sim_create(&config.sim, &(tg_sim_settings){.size = sizeof(tg_sim_settings), .card = "sm_80"}));
    Sample sample = sample_create(workspace_problem(), NULL);
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &sample.problem, &config));
    assert_ok(tg_plan_launch(plan, &sample.problem, NULL, 0, NULL));
    assert_true(sample_is_right(&sample, NULL));
    tg_plan_destroy(plan);
    config.arch = "sm_90a";
    assert_fails(tg_plan_create(&plan, &sample.problem, &config), TG_ERROR_INPUT, "simulate another card");
    tg_sim_destroy(config.sim);
    sample_destroy(&sample);
}

static void a_plan_runs_with_any_workspace(void **state)
{
    (void)state;
    tg_config config = workspace_config();
    config.sim = simulated.sim;
    Sample sample = sample_create(workspace_problem(), NULL);
    tg_plan *plan;
    assert_ok(tg_plan_create(&plan, &sample.problem, &config));
    size_t size = tg_plan_workspace_size(plan);
    assert_true(size > 0);
    char *workspace = memset(malloc(size + 16), 0xFF, size + 16);
    assert_fails(tg_plan_launch(plan, &sample.problem, workspace + 4, size, NULL), TG_ERROR_INPUT,
                 "multiple of 16");
    assert_ok(tg_plan_launch(plan, &sample.problem, NULL, 0, NULL));
    assert_true(sample_is_right(&sample, NULL));
    assert_ok(tg_plan_launch(plan, &sample.problem, workspace, size - 1, NULL));
    assert_true(sample_is_right(&sample, NULL));
    assert_true(workspace[0] == (char)0xFF && memcmp(workspace, workspace + 1, size + 15) == 0);
    assert_ok(tg_plan_launch(plan, &sample.problem, workspace, size, NULL));
    assert_true(sample_is_right(&sample, NULL));
    assert_true(memcmp(workspace, workspace + 1, size) != 0);
    assert_true(workspace[size] == (char)0xFF && memcmp(workspace + size, workspace + size + 1, 15) == 0);
    free(workspace);
    tg_plan_destroy(plan);
    sample_destroy(&sample);
}

/* ---- tg_gemm_ex ---- */

enum { M = 5, N = 7, K = 9, LD = 12, STRIDE = 160, BATCH = 2 };

static void check_gemm(tg_operation trans_a, tg_operation trans_b, tg_type input, tg_type output,
                       tg_type compute)
{
    double a[BATCH * STRIDE], b[BATCH * STRIDE], c[BATCH * STRIDE], expected[BATCH * STRIDE], alpha, beta;
    for (int i = 0; i < BATCH * STRIDE; i++) {
        element_store(input, a, i, i % 7 - 3);
        element_store(input, b, i, i % 5 - 2);
        element_store(output, c, i, expected[i] = i % 11);
    }
    tg_type scalar = compute == TG_F64 || compute == TG_I32 ? compute : TG_F32;
    element_store(scalar, &alpha, 0, 2);
    element_store(scalar, &beta, 0, -3);
    for (int i = 0; i < BATCH * M * N; i++) {
        int base = i / (M * N) * STRIDE, row = i % M, column = i / M % N;
        double sum = 0;
        for (int l = 0; l < K; l++)
            sum += element_load(input, a, base + (trans_a ? row * LD + l : l * LD + row)) *
                   element_load(input, b, base + (trans_b ? l * LD + column : column * LD + l));
        expected[base + column * LD + row] = 2 * sum - 3 * expected[base + column * LD + row];
    }
    assert_ok(tg_gemm_ex(NULL, trans_a, trans_b, M, N, K, &alpha, a, input, LD, STRIDE, b, input, LD, STRIDE,
                         &beta, c, output, LD, STRIDE, BATCH, compute, &simulated));
    for (int i = 0; i < BATCH * STRIDE; i++)
        assert_true(element_load(output, c, i) == expected[i]);
}

static void gemm_ex_is_column_major(void **state)
{
    (void)state;
    check_gemm(TG_OP_N, TG_OP_N, TG_F16, TG_F32, TG_F32);
    check_gemm(TG_OP_T, TG_OP_N, TG_I8, TG_I32, TG_I32);
    check_gemm(TG_OP_N, TG_OP_C, TG_F64, TG_F64, TG_F64);
    check_gemm(TG_OP_T, TG_OP_T, TG_F32, TG_F32, TG_BF16);
}

static tg_status small_gemm(float *c, tg_type b_type, int64_t ldc, tg_type compute)
{
    float a[] = {1 + 0x3p-12F, 0}, one = 1, zero = 0;
    return tg_gemm_ex(NULL, TG_OP_N, TG_OP_N, 2, 1, 1, &one, a, TG_F32, 2, 0, &one, b_type, 1, 0, &zero, c,
                      TG_F32, ldc, 0, 1, compute, &simulated);
}

static void gemm_ex_computes_as_asked_or_refuses(void **state)
{
    (void)state;
    float c[2];
    assert_ok(small_gemm(c, TG_F32, 2, TG_F32));
    assert_true(c[0] == 1 + 0x3p-12F);
    assert_ok(small_gemm(c, TG_F32, 2, TG_TF32));
    assert_true(c[0] == 1 + 0x1p-10F);
    assert_fails(small_gemm(c, TG_F32, 1, TG_F32), TG_ERROR_INPUT, "ldc is 1, less than the 2");
    assert_fails(small_gemm(c, TG_F16, 2, TG_F32), TG_ERROR_INPUT, "b_type is f16");
    assert_fails(small_gemm(c, TG_F32, 2, TG_I32), TG_ERROR_INPUT, "compute is i32");
}

static void null_handles_are_errors(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 8, 8, 8);
    assert_fails(tg_plan_create(NULL, &problem, &simulated), TG_ERROR_INPUT, "place");
    assert_fails(tg_plan_launch(NULL, &problem, NULL, 0, NULL), TG_ERROR_INPUT, "NULL");
    assert_fails(tg_matmul(NULL, &simulated, NULL), TG_ERROR_INPUT, "NULL");
    assert_fails(tg_kernel_launch(NULL, NULL, 0, NULL), TG_ERROR_INPUT, "NULL");
    assert_null(tg_plan_kernel(NULL, 1));
    tg_plan_destroy(NULL);
    tg_kernel_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_easy_call_tells_products_apart),
        cmocka_unit_test(the_easy_call_crosses_its_bands),
        cmocka_unit_test(the_easy_call_tells_epilogues_apart),
        cmocka_unit_test(an_empty_output_launches_nothing),
        cmocka_unit_test(a_plan_refuses_what_it_was_not_made_for),
        cmocka_unit_test(a_plan_keeps_its_own_strings),
        cmocka_unit_test(a_range_serves_each_of_its_sizes),
        cmocka_unit_test(a_layer_needs_at_most_12_kernels),
        cmocka_unit_test(a_plan_runs_with_any_workspace),
        cmocka_unit_test(a_simulator_with_a_fixed_card_takes_what_that_card_runs),
        cmocka_unit_test(gemm_ex_is_column_major),
        cmocka_unit_test(gemm_ex_computes_as_asked_or_refuses),
        cmocka_unit_test(null_handles_are_errors),
    };
    simulated = tg_config_init();
    REQUIRE(tg_sim_create(&simulated.sim, NULL) == TG_OK);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tg_sim_destroy(simulated.sim);
    tg_matmul_forget();
    return failures;
}
