/* What is refused before any device is looked for, and how defaults are filled in. */
#include <math.h>

#include "api/config.h"
#include "api/problem.h"
#include "api/sized.h"
#include "support.h"

static _Alignas(16) char memory[4][64];

static tg_problem usual(void)
{
    tg_problem problem = tg_problem_init(TG_F16, 3, 4, 5);
    problem.a = memory[0];
    problem.b = memory[1];
    problem.c = memory[2];
    problem.d = memory[3];
    return problem;
}

static tg_status check(const tg_problem *problem)
{
    CheckedProblem checked;
    RETURN_IF_FAILED(problem_read(&checked, problem));
    return problem_check_addresses(&checked);
}

/* The words, or NULL for a problem that is sound; then statements that change `p` from the usual. */
#define EXPECT(words, ...)                                                                                   \
    do {                                                                                                     \
        tg_problem p = usual();                                                                              \
        const char *expected = words;                                                                        \
        __VA_ARGS__;                                                                                         \
        assert_fails(check(&p), expected ? TG_ERROR_INPUT : TG_OK, expected ? expected : "");                \
    } while (0)

static void fills_in_defaults(void **state)
{
    (void)state;
    tg_problem problem = usual();
    problem.dtype = TG_E4M3;
    problem.trans_b = 7;
    problem.pitch_a = 9;
    problem.gated = 1;
    problem.epilogue = "acc0 * acc1 + x";
    tg_arg x = tg_arg_tensor("x", memory, TG_TF32, 2, (int64_t[]){3, 2});
    problem.args = &x;
    problem.arg_count = 1;
    CheckedProblem checked;
    assert_ok(problem_read(&checked, &problem));
    const tg_problem *p = &checked.problem;
    assert_true(p->stored_dtype == TG_E4M3 && p->out_dtype == TG_BF16 && p->c_dtype == TG_BF16);
    assert_true(p->trans_b == 1 && p->chunk == 32 && p->acc_bits == 32);
    assert_true(p->pitch_a == 9 && p->pitch_b == 5 && p->pitch_c == 4 && p->pitch_d == 2);
    assert_true(p->stride_a == 27 && p->stride_b == 20 && p->stride_c == 12 && p->stride_d == 6);
    assert_true(p->args[0].type == TG_F32 && p->args[0].strides[0] == 2 && p->args[0].strides[1] == 1);
}

static void a_range_counts_on_no_alignment_that_m_gives(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 64, 64, 64);
    problem.trans_a = problem.trans_d = 1;
    problem.pitch_d = 128;
    CheckedProblem checked;
    assert_ok(problem_read(&checked, &problem));
    problem_assume_odd_m(&checked, &problem);
    const tg_problem *p = &checked.problem;
    assert_true(p->m == 64 && p->pitch_a % 2 == 1 && p->pitch_b == 64 && p->pitch_d == 128);
}

static void refuses_bad_sizes_and_types(void **state)
{
    (void)state;
    EXPECT("m is -1", p.m = -1);
    EXPECT("k is 2147483648, outside 0 to 2147418112", p.k = INT64_C(1) << 31);
    EXPECT("batch is -5", p.batch = -5);
    EXPECT("dtype is default", p.dtype = TG_TYPE_DEFAULT);
    EXPECT("dtype is i32", p.dtype = TG_I32);
    EXPECT("dtype is unknown (99)", p.dtype = (tg_type)99);
    EXPECT("stored_dtype is bf16", p.stored_dtype = TG_BF16);
    EXPECT("stored_dtype is f32", p.dtype = TG_F64, p.stored_dtype = TG_F32);
    EXPECT(NULL, p.stored_dtype = TG_F32);
    EXPECT("out_dtype is tf32", p.out_dtype = TG_TF32);
    EXPECT("c_dtype is i64", p.c_dtype = TG_I64);
    EXPECT("alpha is 0.5", p.dtype = TG_I8, p.alpha = 0.5);
    EXPECT("beta is 2147483648", p.dtype = TG_I8, p.beta = 0x1p31);
    EXPECT("alpha is nan", p.dtype = TG_I8, p.alpha = NAN);
    EXPECT(NULL, p.dtype = TG_I8, p.alpha = 0.5, p.out_dtype = TG_F32);
    EXPECT("reserved", p.reserved = 1);
}

static void refuses_bad_narrowing(void **state)
{
    (void)state;
    tg_narrowing on = TG_TRUNCATE_THEN_ACCUMULATE;
    EXPECT("narrowing is off", p.trunc_bits = 8);
    EXPECT("narrowing is 3", p.narrowing = (tg_narrowing)3);
    EXPECT("f64", p.narrowing = on, p.dtype = TG_F64);
    EXPECT("chunk is 24", p.narrowing = on, p.chunk = 24);
    EXPECT("chunk is 4", p.narrowing = on, p.chunk = 4);
    EXPECT("trunc_bits is 23, outside 0 to 22", p.narrowing = on, p.trunc_bits = 23);
    EXPECT(NULL, p.narrowing = on, p.dtype = TG_I8, p.trunc_bits = 31, p.acc_bits = 24);
    EXPECT("acc_bits is 33", p.narrowing = on, p.dtype = TG_I8, p.acc_bits = 33);
    EXPECT("only for i8", p.narrowing = on, p.acc_bits = 24);
    EXPECT("only for floats", p.narrowing = on, p.dtype = TG_I8, p.dl16 = 1);
    EXPECT("beta is 2", p.narrowing = on, p.beta = 2);
}

static void refuses_bad_layouts(void **state)
{
    (void)state;
    EXPECT("pitch_a is 4, less than the 5", p.pitch_a = 4);
    EXPECT(NULL, p.pitch_a = 4, p.trans_a = 1);
    EXPECT(NULL, p.pitch_a = 0, p.m = 1);
    EXPECT("pitch_b is -2", p.pitch_b = -2);
    EXPECT("stride_c is -2", p.stride_c = -2);
    EXPECT("2^60", p.pitch_a = INT64_C(1) << 59);
    EXPECT("2^60", p.m = p.n = p.batch = 2000000000);
    EXPECT(NULL, p.pitch_d = 1 << 30);
    EXPECT(NULL, p.batch = 32, p.stride_a = 0);
    EXPECT("has stride 0", p.batch = 32, p.stride_d = 0);
    EXPECT("has stride 11: it needs at least 12", p.batch = 2, p.stride_d = 11);
    EXPECT(NULL, p.batch = 2, p.stride_d = 4, p.pitch_d = 8); /* side by side, as attention heads are */
    EXPECT("must not overlap", p.batch = 3, p.stride_d = 4, p.pitch_d = 8);
}

static void refuses_bad_addresses(void **state)
{
    (void)state;
    EXPECT("A is NULL", p.a = NULL);
    EXPECT("D is NULL", p.d = NULL);
    EXPECT("C is NULL", p.c = NULL, p.beta = 1);
    EXPECT(NULL, p.c = NULL);
    EXPECT(NULL, p.a = p.b = NULL, p.k = 0);
    EXPECT(NULL, p.a = p.b = NULL, p.alpha = 0);
    EXPECT(NULL, p.a = p.b = p.d = NULL, p.m = 0);
    EXPECT("multiple of 2", p.b = memory[1] + 1);
    EXPECT(NULL, p.b = memory[1] + 2);
    EXPECT("address of A", p.d = memory[0]);
    EXPECT(NULL, p.c = p.d, p.beta = 1);
    EXPECT("another layout", p.c = p.d, p.beta = 1, p.trans_c = 1);
    EXPECT("another layout", p.c = p.d, p.beta = 1, p.c_dtype = TG_F32);
    EXPECT("another layout", p.c = p.d, p.beta = 1, p.batch = 2, p.stride_c = 0);
}

#define WITH_ARG(...)                                                                                        \
    tg_arg arg = __VA_ARGS__;                                                                                \
    p.epilogue = "acc + x", p.args = &arg, p.arg_count = 1
#define TENSOR(data, type, ...)                                                                              \
    tg_arg_tensor("x", data, type, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static void refuses_bad_arguments(void **state)
{
    (void)state;
    tg_arg twins[] = {tg_arg_scalar("x", 1), tg_arg_scalar("x", 2)};
    EXPECT(NULL, WITH_ARG(TENSOR(memory, TG_F32, 4)));
    EXPECT(NULL, WITH_ARG(TENSOR(memory, TG_F32, 1, 3, 1)));
    EXPECT("shape (m, 1)", WITH_ARG(TENSOR(memory, TG_F32, 3)));
    EXPECT("axis 0 has size 2, not 1 or 1", WITH_ARG(TENSOR(memory, TG_F32, 2, 3, 4)));
    EXPECT("not 1 or 2", WITH_ARG(TENSOR(memory, TG_F32, 4)), p.gated = 1);
    EXPECT("rank 4", WITH_ARG(TENSOR(memory, TG_F32, 1, 1, 3, 4)));
    EXPECT("rank 9", WITH_ARG(TENSOR(memory, TG_F32, 4)), arg.rank = 9);
    EXPECT("stride -4", WITH_ARG(TENSOR(memory, TG_F32, 4)), arg.strides[0] = -4);
    EXPECT("x is i64", WITH_ARG(TENSOR(memory, TG_I64, 4)));
    EXPECT("x is NULL", WITH_ARG(TENSOR(NULL, TG_F32, 4)));
    EXPECT("multiple of 4", WITH_ARG(TENSOR(memory[0] + 2, TG_F32, 4)));
    EXPECT("no type", WITH_ARG(TENSOR(memory, TG_TYPE_DEFAULT, 4)));
    EXPECT(NULL, WITH_ARG(TENSOR(p.d, TG_F16, 3, 4))); /* a residual added in place */
    EXPECT("another layout", WITH_ARG(TENSOR(p.d, TG_F16, 4)));
    EXPECT("cannot be called acc", WITH_ARG(tg_arg_scalar("acc", 1)));
    EXPECT("no name", WITH_ARG(tg_arg_scalar(NULL, 1)));
    EXPECT("no epilogue", WITH_ARG(tg_arg_scalar("x", 1)), p.epilogue = NULL);
    EXPECT("x is given twice", p.epilogue = "x", p.args = twins, p.arg_count = 2);
    EXPECT("17 arguments, outside 0 to 16", p.epilogue = "x", p.args = twins, p.arg_count = 17);
    EXPECT("tg_arg is NULL", p.epilogue = "x", p.arg_count = 2);
    EXPECT("needs an epilogue", p.gated = 1);
    EXPECT("n is 5", p.gated = 1, p.n = 5);
}

static void refuses_bad_configs(void **state)
{
    (void)state;
    tg_config own, config = tg_config_init();
    config.stages = -1;
    assert_fails(config_read(&own, &config), TG_ERROR_INPUT, "stages is -1");
    config.stages = 0;
    config.backend = (tg_backend)3;
    assert_fails(config_read(&own, &config), TG_ERROR_INPUT, "backend is 3, outside 0 to 2");
    assert_fails(config_read(&own, &(tg_config){0}), TG_ERROR_INPUT, "sizeof(tg_config)");
}

static void takes_the_structs_of_a_later_header(void **state)
{
    (void)state;
    struct {
        tg_arg known;
        int64_t added;
    } args[] = {{tg_arg_scalar("x", 1), 0}, {tg_arg_scalar("y", 2), 0}};
    struct {
        tg_problem known;
        int64_t added;
    } problem = {usual(), 0};
    problem.known.size = sizeof problem;
    problem.known.epilogue = "x + y";
    problem.known.args = &args[0].known;
    problem.known.arg_count = 2;
    args[0].known.size = args[1].known.size = sizeof args[0];
    CheckedProblem checked;
    assert_ok(problem_read(&checked, &problem.known));
    assert_string_equal(checked.args[1].name, "y");
    problem.added = 1;
    assert_fails(check(&problem.known), TG_ERROR_INPUT, "use the library that came with the header");
    assert_fails(check(NULL), TG_ERROR_INPUT, "tg_problem is NULL");
    EXPECT("size field is 16", p.size = 16);

    struct {
        tg_kernel_info known;
        int64_t added;
    } info = {{.size = sizeof info}, 5};
    sized_write(&info, &(tg_kernel_info){.threads = 32}, sizeof(tg_kernel_info));
    assert_true(info.known.size == sizeof info && info.known.threads == 32 && info.added == 0);
}

/* The library's side is played by a longer struct. */
static void a_later_library_takes_the_structs_of_this_header(void **state)
{
    (void)state;
    struct {
        tg_config first;
        int64_t added;
    } own = {.added = 5}, callers = {{.size = sizeof(tg_config), .stages = 3}, 7};
    assert_ok(sized_read(&own, sizeof own, &callers, "tg_config"));
    assert_true(own.first.size == sizeof own && own.first.stages == 3 && own.added == 0);
    own.first.stages = 4;
    sized_write(&callers, &own, sizeof own);
    assert_true(callers.first.size == sizeof(tg_config) && callers.first.stages == 4 && callers.added == 7);
    callers.first.size -= sizeof(int);
    assert_fails(sized_check(&callers, sizeof own, "tg_config"), TG_ERROR_INPUT, "size field");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_in_defaults),
        cmocka_unit_test(a_range_counts_on_no_alignment_that_m_gives),
        cmocka_unit_test(refuses_bad_sizes_and_types),
        cmocka_unit_test(refuses_bad_narrowing),
        cmocka_unit_test(refuses_bad_layouts),
        cmocka_unit_test(refuses_bad_addresses),
        cmocka_unit_test(refuses_bad_arguments),
        cmocka_unit_test(refuses_bad_configs),
        cmocka_unit_test(takes_the_structs_of_a_later_header),
        cmocka_unit_test(a_later_library_takes_the_structs_of_this_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
