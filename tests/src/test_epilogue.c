/* What expressions mean on the host, and how bad ones are refused. */
#include <math.h>
#include <stdlib.h>

#include "support.h"

static const char *const names[] = {"acc", "bias", "max"};

static tg_status check(const char *text)
{
    return tg_epilogue_evaluate(text, names, COUNT_OF(names), NULL, 0, NULL);
}

static void operators_work_as_in_c_on_real_numbers(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        double value;
    } cases[] = {
        {"acc", 3},
        {"acc + bias * 4 - 1", -6},
        {"(acc + bias) * 4", 4},
        {"acc - bias - 1", 4},
        {"acc / bias / 2", -0.75},
        {"1 / 2", 0.5},
        {"-acc * -bias + +1", -5},
        {"1e-3 * .5E+3 + 0x10 + 2.", 18.5},
        {"(acc > bias) + (acc >= 3) + (acc < 3) + (bias <= -2)", 3},
        {"acc == 3 && bias != -2", 0},
        {"1 || 0 && 0", 1},
        {"!bias + !0", 1},
        {"acc < 0 ? 1 : bias < 0 ? 2 : 3", 2},
        {"nan ? 1 : 2", 1},
        {"(nan == nan) + (nan < 1) + (nan >= 1) + 2 * (nan != nan)", 2},
        {"acc > 0 ? acc : log(bias)", 3},
        {"max(max, acc)", 7},
        {"clamp(acc, -inf, 1)", 1},
        {"leaky_relu(bias) + leaky_relu(bias, 2)", -4.02},
        {"\n acc # the sum\r\n + bias *\n 2\n", -1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        double result;
        assert_ok(tg_epilogue_evaluate(cases[i].text, names, 3, (double[]){3, -2, 7}, 1, &result));
        if (result != cases[i].value)
            fail_msg("%s gave %.17g, not %.17g", cases[i].text, result, cases[i].value);
    }
}

static void each_point_is_a_row_of_values(void **state)
{
    (void)state;
    double results[3];
    assert_ok(tg_epilogue_evaluate("acc / bias", names, 2, (double[]){1, 4, 1, 0, 0, 0}, 3, results));
    assert_true(results[0] == 0.25 && results[1] == INFINITY && isnan(results[2]));
    assert_fails(tg_epilogue_evaluate("acc", names, 1, NULL, 1, results), TG_ERROR_INPUT, "must not be NULL");
    assert_fails(tg_epilogue_evaluate("acc", names, 1, NULL, -1, NULL), TG_ERROR_INPUT, "-1 points");
    assert_fails(check(NULL), TG_ERROR_INPUT, "must not be NULL");
}

static void mistakes_are_named_and_placed(void **state)
{
    (void)state;
    assert_int_equal(check("relu(acc + bais)"), TG_ERROR_INPUT);
    assert_string_equal(tg_last_error(), "epilogue:1:12: 'bais' has no value; pass an argument of that name, "
                                         "or use one of: acc, bias, max\n"
                                         "    relu(acc + bais)\n"
                                         "               ^");
    static const char *const cases[][2] = {
        {"", "1:1: expected a value, but found the end of the text"},
        {"acc +", "1:6: expected a value"},
        {"acc bias", "1:5: expected an operator, but found 'bias'"},
        {"acc = 1", "1:5: expected an operator, but found '='"},
        {"acc % 2", "1:5: expected an operator, but found '%'"},
        {"acc ** 2", "1:5: there is no '**'; for a power, multiply"},
        {"acc ^ 2", "1:5: there is no '^'"},
        {"gelu(acc", "1:5: this '(' is never closed"},
        {"acc)", "1:4: this ')' closes nothing"},
        {"acc ? 1", "1:8: expected ':'"},
        {"0 < acc < 1", "1:9: comparisons do not chain"},
        {"sigmod(acc)", "1:1: there is no function 'sigmod'; did you mean 'sigmoid'?"},
        {"erf(acc)", "there is no function 'erf'; there are abs, clamp, exp,"},
        {"relu", "1:1: relu is a function; call it, as in relu(acc)"},
        {"relu()", "relu takes 1 argument, not 0"},
        {"clamp(1, 2, 3, 4, 5)", "clamp takes 3 arguments, not 5"},
        {"leaky_relu(1, 2, 3)", "leaky_relu takes 1 or 2 arguments, not 3"},
        {"silu(acc0) * acc1", "1:6: 'acc0' has no value; make the product gated"},
        {"acc * 0.5f", "1:7: '0.5f' is not a number"},
        {"acc; exit", "1:4: unexpected character ';'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(check(cases[i][0]), TG_ERROR_INPUT, cases[i][1]);
    assert_fails(tg_epilogue_evaluate("acc", (const char *[]){"acc0", "acc1"}, 2, NULL, 0, NULL),
                 TG_ERROR_INPUT, "1:1: a gated product has no 'acc'");
}

static void exceed_a_limit(int index)
{
    static const char *const ways[][3] = {
        {"abs(", ")", "nests more than 40 deep"},
        {"-", "", "nests more than 40 deep"},
        {"1 || 1 && 1 < 1 + 1 * (", ")", "nests more than 40 deep"},
        {"1 + 2 + 3 + ", "", "at most 500 numbers, names and operations"},
    };
    char text[4096], *end = text;
    for (int i = 0; i < 90; i++)
        end = stpcpy(end, ways[index][0]);
    end = stpcpy(end, "acc");
    for (int i = 0; i < 90; i++)
        end = stpcpy(end, ways[index][1]);
    REQUIRE(check(text) == TG_ERROR_INPUT && strstr(tg_last_error(), ways[index][2]));
}

static void limits_come_before_the_stack_runs_out(void **state)
{
    (void)state;
    run_on_small_stacks(exceed_a_limit, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_work_as_in_c_on_real_numbers),
        cmocka_unit_test(each_point_is_a_row_of_values),
        cmocka_unit_test(mistakes_are_named_and_placed),
        cmocka_unit_test(limits_come_before_the_stack_runs_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
