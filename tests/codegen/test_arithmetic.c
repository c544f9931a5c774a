/* Casts, divisions and loop counters, which lowering spells out for itself, against the host's. */
#include <math.h>
#include <stdio.h>

#include "base/element.h"
#include "support.h"

enum { COUNT = 4096 };

static _Alignas(16) char inputs[COUNT * 8], outputs[COUNT * 8];

static tg_backend backend;

static void run_program(const char *arch, tg_type from, tg_type to, const char *statements,
                        const char *expression)
{
    char text[1024];
    snprintf(
        text, sizeof text,
        "tilegen 1\nkernel map\ntensor X: %s[%d]\ntensor Y: %s[%d]\nlaunch warps 1\ngrid %d\n"
        "let at = program_index() * 128\nlet x = load(X[at +: 128], row_layout(1, 128, 4))\n%s\nstore(Y[at "
        "+: 128], %s(%s))\n",
        type_name(from), COUNT, type_name(to), COUNT, COUNT / 128, statements, type_name(to), expression);
    tg_config config = tg_config_init();
    config.arch = arch;
    config.backend = backend;
    assert_ok(tg_sim_create(&config.sim, NULL));
    tg_kernel *kernel;
    assert_ok(tg_kernel_from_tile(&kernel, text, "map.tile", NULL, 0, &config));
    const int64_t shape[] = {COUNT};
    const tg_arg args[] = {tg_arg_tensor("X", inputs, from, 1, shape),
                           tg_arg_tensor("Y", outputs, to, 1, shape)};
    assert_ok(tg_kernel_launch(kernel, args, 2, NULL));
    tg_kernel_destroy(kernel);
    tg_sim_destroy(config.sim);
}

static uint64_t next_random(void)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 24;
}

/* Few significant bits give ties, and a nudge gives the near ties that rounding twice gets wrong. */
static double hard_value(int index)
{
    static const double special[] = {
        0,     -0.0,  INFINITY,   -INFINITY,      NAN,   448,      464,        465,   57344,  61440,
        65504, 65520, 0x1.FFp127, 0x1.FFFFFEp127, 1e300, 0x1p-134, 0x1.8p-133, 127.5, -128.5, 0x1p31};
    if (index < COUNT_OF(special))
        return special[index];
    int bits = 2 + (int)(next_random() % 12);
    double value = ldexp((double)(next_random() % (1u << bits)), (int)(next_random() % 60) - 28 - bits);
    double nudge = (double)((int)(next_random() % 3) - 1) * (index % 2 ? 0x1p-40 : 0x1p-23);
    return (index % 3 ? value : -value) * (1 + nudge);
}

static void every_cast_rounds_once(void **state)
{
    (void)state;
    static const char *const targets[] = {"sm_75", "sm_80", "sm_90"};
    for (tg_type from = TG_F16; from <= TG_I32; from++) {
        for (int i = 0; i < COUNT; i++)
            if (type_bytes(from) == 1)
                inputs[i] = (char)i;
            else
                element_store(from, inputs, i, hard_value(i));
        for (int pair = 0; pair < COUNT_OF(targets) * TG_I32; pair++) {
            tg_type to = (tg_type)(TG_F16 + pair % TG_I32);
            run_program(targets[pair / TG_I32], from, to, "", "x");
            for (int i = 0; i < COUNT; i++) {
                double given = element_round(from, element_load(from, inputs, i)),
                       got = element_load(to, outputs, i);
                if (from == TG_E5M2) /* rounding would saturate its infinities */
                    given = element_load(from, inputs, i);
                double wanted = from == to ? given : element_round(to, given);
                bool same_sign = !type_is_float(to) || !signbit(got) == !signbit(wanted);
                if (isnan(wanted) ? !isnan(got) : got != wanted || !same_sign)
                    fail_msg("%s: %s %a became %s %a, not %a", targets[pair / TG_I32], type_name(from), given,
                             type_name(to), got, wanted);
            }
        }
    }
}

static void division_by_a_constant_rounds_towards_zero(void **state)
{
    (void)state;
    static const int32_t divisors[] = {2, 3, 7, 64, 208, 641, 1 << 30, (1 << 30) + 1, INT32_MAX};
    for (int d = 0; d < 2 * COUNT_OF(divisors); d++) {
        int32_t divisor = divisors[d / 2],
                dividends[COUNT] = {INT32_MIN, INT32_MIN + 1, INT32_MAX, INT32_MAX - 1, -1};
        for (int i = 6; i < COUNT; i++)
            dividends[i] =
                (int32_t)((uint32_t)((int32_t)next_random() / divisor * divisor) + (uint32_t)(i % 3 - 1));
        memcpy(inputs, dividends, sizeof dividends);
        char expression[32];
        snprintf(expression, sizeof expression, "x %c %d", d % 2 ? '%' : '/', divisor);
        run_program("sm_80", TG_I32, TG_I32, "", expression);
        for (int i = 0; i < COUNT; i++)
            assert_int_equal((int32_t)element_load(TG_I32, outputs, i),
                             d % 2 ? dividends[i] % divisor : dividends[i] / divisor);
    }
}

/* Dividends lie on and beside multiples of the divisor, on both sides of where floats stop being used. */
static void division_of_scalars_is_exact(void **state)
{
    (void)state;
    run_program("sm_80", TG_I32, TG_I32,
                "var sum = 0\n"
                "for i in 1..1500 {\n"
                "let p = program_index()\n"
                "let d = (p % 2 == 0 ? i : i * i) * (p == 30 ? -1 : 1)\n"
                "let n = ((1 << (14 + p / 2)) / d * d + i % 3 - 1) * (p == 6 ? -1 : 1)\n"
                "sum += n / d * i + n % d\n"
                "}",
                "x * 0 + sum");
    for (int p = 0; p < COUNT / 128; p++) {
        uint32_t sum = 0;
        for (int i = 1; i < 1500; i++) {
            int d = (p % 2 == 0 ? i : i * i) * (p == 30 ? -1 : 1);
            int n = ((1 << (14 + p / 2)) / d * d + i % 3 - 1) * (p == 6 ? -1 : 1);
            sum += (uint32_t)(n / d) * (uint32_t)i + (uint32_t)(n % d);
        }
        assert_int_equal((int32_t)element_load(TG_I32, outputs, 128 * p), (int32_t)sum);
    }
}

static void a_quotient_is_reused_only_where_it_still_holds(void **state)
{
    (void)state;
    run_program("sm_80", TG_I32, TG_I32,
                "let d = program_index() + 2\n"
                "let n = 1000 + d\n"
                "var sum = 0\n"
                "if d % 2 == 0 { sum = n / d } else { sum = n % d }\n"
                "sum += n % d\n"
                "var rest = n\n"
                "for i in 0..3 { rest = rest / d\nsum = 7 * sum + rest % d }",
                "x * 0 + sum");
    for (int d = 2; d < COUNT / 128 + 2; d++) {
        int n = 1000 + d, sum = (d % 2 == 0 ? n / d : n % d) + n % d;
        for (int i = 0, rest = n / d; i < 3; i++, rest /= d)
            sum = 7 * sum + rest % d;
        assert_int_equal(element_load(TG_I32, outputs, 128 * (d - 2)), sum);
    }
}

static void a_loop_s_counter_does_not_wrap(void **state)
{
    (void)state;
    char description[256];
    tg_backend last =
        tg_probe(TG_LLVM, description, sizeof description) == TG_OK ? TG_BACKEND_LLVM : TG_BACKEND_CUDA;
    for (backend = TG_BACKEND_PTX; backend <= last; backend++) {
        run_program("sm_80", TG_I32, TG_I32,
                    "var rounds = 0\nfor i in program_index()..2100000000 step 1000000000 { rounds += 1 }",
                    "x * 0 + rounds");
        assert_int_equal(element_load(TG_I32, outputs, COUNT - 1), 3);
    }
    backend = TG_BACKEND_PTX;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_cast_rounds_once),
                                       cmocka_unit_test(division_of_scalars_is_exact),
                                       cmocka_unit_test(a_quotient_is_reused_only_where_it_still_holds),
                                       cmocka_unit_test(a_loop_s_counter_does_not_wrap),
                                       cmocka_unit_test(division_by_a_constant_rounds_towards_zero)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
