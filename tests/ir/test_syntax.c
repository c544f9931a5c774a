/* The text form: a golden file, what expressions mean, messages, limits, and round trips of random programs.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "interpreter.h"
#include "ir/builder.h"
#include "ir/syntax.h"
#include "support.h"

/* Four lines, so that a body starts on line 5. */
#define HEAD "tilegen 1\nkernel t\nlaunch warps 4\ngrid 1\n"

static const char *golden_folder;

typedef struct Job {
    const char *text;
    const tg_define *defines;
    int define_count;
    char *printed;
} Job;

static void print_twice(Arena *arena, void *context)
{
    Job *job = context;
    Text first = ir_print(arena, ir_parse(arena, job->text, "t.tile", job->defines, job->define_count));
    Text second = ir_print(arena, ir_parse(arena, first.data, "printed", NULL, 0));
    if (strcmp(first.data, second.data) != 0)
        arena_fail(arena, TG_ERROR_COMPILE, "not a fixed point:\n%s\n%s", first.data, second.data);
    job->printed = strdup(first.data);
}

static _Thread_local char *printed;

static tg_status reprint_with(const char *text, const tg_define *defines, int define_count)
{
    Arena arena = {0};
    Job job = {text, defines, define_count, NULL};
    tg_status status = arena_run(&arena, print_twice, &job);
    arena_free(&arena);
    free(printed);
    printed = job.printed;
    return status;
}

static tg_status reprint(const char *text)
{
    return reprint_with(text, NULL, 0);
}

static char *read_golden(const char *name)
{
    char path[4096];
    size_t size;
    snprintf(path, sizeof path, "%s/%s", golden_folder, name);
    return read_file(path, &size);
}

static void a_version_1_file_keeps_its_meaning(void **state)
{
    (void)state;
    char *source = read_golden("everything.tile"), *wanted = read_golden("everything.printed.tile");
    assert_ok(reprint(source));
    assert_string_equal(printed, wanted);

    char *windows = calloc(2, strlen(source) + 4), *end = stpcpy(windows, "\xEF\xBB\xBF");
    for (const char *c = source; *c; c++)
        end = *c == '\n' ? stpcpy(end, "\r\n") : mempcpy(end, c, 1);
    end[-2] = '\0';
    assert_ok(reprint(windows));
    assert_string_equal(printed, wanted);
    free(windows);
    free(wanted);
    free(source);
}

static void a_kernel_may_be_followed(void **state)
{
    (void)state;
    assert_ok(reprint("tilegen 1\nkernel t\nlaunch warps 1, followed, dependent\ngrid 1\n"));
    assert_contains(printed, "launch warps 1, dependent, followed\n");
}

static void expressions_fold_and_take_their_types(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"1 + 2 * 3 - 4 / 2", "5"},
        {"10 - 3 - 2", "5"},
        {"-7 / 2", "-3"},
        {"-7 % 2", "-1"},
        {"1 << 2 + 1", "8"},
        {"6 & 3 == 2", "true"},
        {"1 | 2 ^ 3 & 1", "3"},
        {"true || false && false", "true"},
        {"3 >= 3 && !(2 > 3)", "true"},
        {"false ? 1 : true ? 2 : 3", "2"},
        {"010", "10"},
        {"2147483647 + 1", "-2147483648"},
        {"2147483648", "i64(2147483648)"},
        {"i64(1) << 63", "i64((-9223372036854775807 - 1))"},
        {"ceil_div(9, 4)", "3"},
        {"ceil_div(8, 4)", "2"},
        {"ceil_div(0, 4)", "0"},
        {"ceil_div(2147483647, 2)", "1073741824"},
        {"1 / 4.0", "0.25"},
        {".5 + 1. + 2E+0", "3.5"},
        {"-0.0", "-0.0"},
        {"i32(2.5)", "2"},
        {"i32(16777217.0)", "16777217"},
        {"f64(1 / 3.0)", "f64(0.3333333333333333)"},
        {"f64(f32(0.1))", "f64(0.10000000149011612)"},
        {"exp(1)", "2.7182817"},
        {"clamp(3, 0, 1.5)", "1.5"},
        {"bitcast(1.0, i32)", "1065353216"},
        {"f16(0.1)", "f16(0.1)"},
        {"x * 2", "x * 2.0"},
        {"x * (1 / 3.0)", "x * 0.33333334"},
        {"y * (1 / 3.0)", "y * 0.3333333333333333"},
        {"n > 0 ? 1 : 0.5", "n > 0 ? 1.0 : 0.5"},
        {"n > 0 ? f64(1) : 0.1", "n > 0 ? f64(1.0) : f64(0.1)"},
        {"n - (n - 1) * -n", "n - (n - 1) * -n"},
        {"(n > 0 ? n : 1) + 1", "(n > 0 ? n : 1) + 1"},
        {"fast_exp2(1)", "fast_exp2(1.0)"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[256], wanted[128];
        snprintf(text, sizeof text, HEAD "scalar n: i32\nscalar x: f32\nscalar y: f64\nvar v = %s",
                 cases[i][0]);
        snprintf(wanted, sizeof wanted, "var v = %s\n", cases[i][1]);
        assert_ok(reprint(text));
        assert_contains(printed, wanted);
    }
}

static void defines_replace_defaults(void **state)
{
    (void)state;
    const char *text = HEAD "param N = 4\nparam M = 2 * N\nparam R = 0.5\nparam ON = false\nparam T = f16\n"
                            "tensor A: T[M]\nvar r = f64(R)\nvar on = ON\n";
    assert_ok(reprint_with(
        text, (tg_define[]){{"N", "1"}, {"N", "0x10"}, {"R", "0.1"}, {"ON", "1"}, {"T", "bfloat16"}}, 5));
    assert_contains(printed, "tensor A: bf16[32]\n");
    assert_contains(printed, "var r = f64(0.1)\nvar on = true\n");

    static const char *const bad[][3] = {
        {"N", "1.5", "t.tile:5:7: N is defined as '1.5', but must be a whole number"},
        {"N", "", "must be a whole number"},
        {"N", "4294967297", "fits in i32"},
        {"N", "1\ngrid 2", "must be a whole number"},
        {"R", "0,5", "must be a number"},
        {"ON", "yes", "must be true or false"},
        {"T", "f17", "must be a type"},
        {"K", "1", "t.tile has no param 'K' to define; it has N, M, R, ON, T"},
        {"N", NULL, "needs both a name and a value"},
    };
    for (int i = 0; i < COUNT_OF(bad); i++)
        assert_fails(reprint_with(text, &(tg_define){bad[i][0], bad[i][1]}, 1), TG_ERROR_INPUT, bad[i][2]);
}

static void mistakes_are_named_and_placed(void **state)
{
    (void)state;
    assert_int_equal(reprint(HEAD "let total = 1\n\tlet b = totla + 1\r\n"), TG_ERROR_INPUT);
    assert_string_equal(error_message(), "t.tile:6:10: 'totla' is not declared here; did you mean 'total'?\n"
                                         "    \tlet b = totla + 1\n"
                                         "    \t        ^");
#define PIPE HEAD "pipe p: stages 2 {\na: f16[8, 8]\n}\n"
    static const char *const cases[][2] = {
        {"", "1:1: the first line of a tile kernel must be: tilegen 1"},
        {"tilegen 2\n@", "1:9: this tilegen reads version 1 of the language, not '2'"},
        {"\r\n# A licence\n  tilegen 2\n", "3:11: this tilegen reads version 1"},
        {"\n\t\n# A licence\n tilegen 1\nkernel t\ngrid 1\n", "needs a launch line"},
        {"# Only a comment", "1:1: the first line of a tile kernel must be"},
        {"# A licence\rtilegen 1\rkernel t\r", "1:12: the lines end in CR alone"},
        {"tilegen 1\rkernel t\r\n", "1:10: the lines end in CR alone"},
        {"tilegen 1.5\n", "1:9: expected a whole version number"},
        {"tilegen 1\nlet a = 1", "2:1: expected the kernel's name"},
        {"tilegen 1\nkernel t\ngrid 1\n", "needs a launch line"},
        {"tilegen 1\nkernel t\nlaunch warps 1\n", "needs a grid line"},
        {"tilegen 1\nkernel t\nlet r = cluster_row()", "3:9: 'cluster_row' must come after the launch line"},
        {"tilegen 1\nkernel t\nlaunch warps 33", "3:14: the number of warps is 33, but must be from 1 to 32"},
        {"tilegen 1\nkernel t\nlaunch warps 1, cluster [4, 4]", "3:25: this cluster has 16 blocks"},
        {"tilegen 1\nkernel t\ngrid 1.5", "3:6: the grid is a whole number of programs"},
        {HEAD "grid 2", "5:1: a kernel has only one grid line"},
        {HEAD "launch warps 2", "5:1: a kernel has only one launch line"},
        {HEAD "let a = 1.0f", "5:9: '1.0f' is not a number"},
        {HEAD "let a = 1e999", "5:9: 1e999 does not fit in f64"},
        {HEAD "let a = 9223372036854775808", "does not fit in i64"},
        {HEAD "let a = 1;", "5:10: unexpected character ';'"},
        {HEAD "let a = 2 \xC3\x97 3", "5:11: unexpected byte 0xc3"},
        {HEAD "// why", "5:1: there is no '//'; a comment starts with #"},
        {HEAD "let a = 2 ** 3", "5:11: there is no '**'"},
        {HEAD "if true {\nsync(\n}", "6:5: this '(' is still open at the '}' on line 7"},
        {HEAD "if true {\n", "5:9: this '{' is never closed"},
        {HEAD "}", "5:1: this '}' closes nothing"},
        {HEAD "require false, \"no", "5:16: this string needs a closing"},
        {HEAD "require 1 > 2, \"100%s sure\"", "5:1: 100%s sure"},
        {HEAD "let a = 1 2", "5:11: expected the end of the line, but found '2'"},
        {HEAD "let a =", "expected a value, but found the end of the text"},
        {HEAD "let for = 1", "5:5: 'for' is a reserved word"},
        {HEAD "let a = 1\nif true { let a = 2 }", "6:15: 'a' is already declared on line 5"},
        {HEAD "if true { let a = 2 }\nlet b = a", "6:9: 'a' is not declared here"},
        {HEAD "a = 1", "5:1: 'a' is not declared here; start the line with let or var"},
        {HEAD "let a = 1\na += 1", "6:1: only a whole variable, declared with var, can be assigned"},
        {HEAD "var a = 1\na == 2", "6:1: this value is thrown away"},
        {HEAD "var a = 1\na = 0.5", "6:3: a scalar f32 cannot be assigned to 'a'"},
        {HEAD "let a = sync()", "5:9: 'sync' gives no value"},
        {HEAD "let a = 1 < 2 < 3", "5:15: comparisons do not chain"},
        {HEAD "let a = 1 << 32", "5:11: this shifts by 32, but the count must be from 0 to 31"},
        {HEAD "let a = i64(1) >> -1", "5:16: this shifts by -1, but the count must be from 0 to 63"},
        {HEAD "let a = ceil_div(7.5, 2)", "5:9: ceil_div takes whole numbers"},
        {HEAD "let a = 1 && 2", "5:11: '&&' takes bools"},
        {HEAD "let a = f32 + 1", "5:9: f32 is a type, but a value is needed"},
        {HEAD "let a = gleu(1)", "5:9: there is no function 'gleu'; did you mean 'gelu'?"},
        {HEAD "let a = fma(1, 2)", "5:9: fma takes 3 arguments, not 2"},
        {HEAD "let a = exp(program_index())", "5:9: exp takes f32 or f64, not i32"},
        {HEAD "tensr A: f16[8]", "5:1: no statement starts with 'tensr'; did you mean 'tensor'?"},
        {HEAD "tensor A: half[8]", "5:11: 'half' is not declared here; did you mean 'f16'?"},
        {HEAD "tensor A: f16[1, 1, 1, 1, 1]", "5:27: a tensor has at most 4 axes"},
        {HEAD "tensor A: f16[m, n]\nlet a = A[0 +: 8]", "6:10: this has 2 axes, but is sliced along 1"},
        {HEAD "tensor A: f16[m, n]\nlet a = A[0:8, 0]", "6:12: a range is written START +: SIZE"},
        {HEAD "tensor A: f16[m, n]\nlet a = A[:, 0]", "6:11: this axis has no fixed size"},
        {HEAD "tensor A: f16[m, n]\nlet a = A[0 +: m, 0]",
         "6:16: a slice's size must be a whole number that is known"},
        {HEAD "tensor A: f16[m, m, m]\nlet a = A[0 +: 2, 0, 0]", "6:11: only the last two axes take ranges"},
        {HEAD "if true {\nshared s: f16[8, 8]\n}", "6:1: 'shared' must stand outside every role"},
        {PIPE "let x = wait(p).b", "8:17: the pipe has no tile 'b', only: a"},
        {PIPE "let x = p.a", "8:10: only a stage, from acquire(pipe) or wait(pipe), has tiles"},
        {HEAD "when program_index() > 0 {}", "5:6: the condition of 'when' must be a bool that is known"},
        {HEAD "param P = program_index()", "5:11: a param is a number, a bool or a type"},
        {HEAD "def f() { f() }\nf()", "5:11: there is no function 'f'"},
        {HEAD "def f() { return late }\nlet late = 1\nlet a = f()", "5:18: 'late' is not declared here"},
        {HEAD "def f() { if true { return 1 } }\nf()", "5:21: 'return' can only be the last line of a def"},
        {HEAD "def f(g) { g(g) }\nf(f)", "nest more than 40 deep"},
        {HEAD "unroll i in 0..1025 {}", "5:1: this unrolls 1025 times, and the limit is 1024"},
        {HEAD "unroll i in 0..1024 { unroll j in 0..1024 { unroll k in 0..1024 {} } }",
         "longer than 4194304 tokens"},
        {HEAD "let a = broadcast(0.0, mma_layout(64, 8, 4, 1)) +\n  broadcast(0.0, row_layout(64, 8, 1))",
         "5:49: the layouts differ"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(reprint(cases[i][0]), TG_ERROR_INPUT, cases[i][1]);
}

static char *nested(const char *start, const char *open, const char *close, size_t depth)
{
    char *text = malloc(strlen(start) + depth * (strlen(open) + strlen(close)) + 2),
         *end = stpcpy(text, start);
    for (size_t i = 0; i < depth; i++)
        end = stpcpy(end, open);
    end = stpcpy(end, "1");
    for (size_t i = 0; i < depth; i++)
        end = stpcpy(end, close);
    return text;
}

enum { WAYS_TO_NEST = 7 };

static void nest_too_deeply(int index)
{
    static const char *const ways[WAYS_TO_NEST][3] = {
        {HEAD "let a = ", "abs(", ")"},
        {HEAD "let a = ", "1|1^1&1<<1+1*(", ")"},
        {HEAD "let a = ", "~", ""},
        {HEAD "let a = ", "true ? 1 : ", ""},
        {HEAD, "when true {", "}"},
        {HEAD "tensor A: f32[8]\nlet a = ", "A[", "]"},
        {HEAD "def f(g) { g(g) }\nf(f)\n", "", ""},
    };
    char *text = nested(ways[index][0], ways[index][1], ways[index][2], 90);
    REQUIRE(reprint(text) == TG_ERROR_INPUT && strstr(error_message(), "nest more than 40 deep"));
    free(text);
}

static void the_deepest_nesting_fits_a_small_stack(void **state)
{
    (void)state;
    run_on_small_stacks(nest_too_deeply, WAYS_TO_NEST);
}

static void sizes_have_limits(void **state)
{
    (void)state;
    for (int i = 0; i < WAYS_TO_NEST; i++)
        nest_too_deeply(i);
    static const struct {
        const char *open, *close;
        size_t depth;
        const char *message;
    } cases[] = {
        {"(", ")", 101, "brackets nest more than 100 deep"},
        {"n", "", 128, "this name has 129 characters, and the limit is 128"},
        {" ", "", 4 << 20, "and the limit is 4194304"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *text = nested(HEAD "let a = ", cases[i].open, cases[i].close, cases[i].depth);
        assert_fails(reprint(text), TG_ERROR_INPUT, cases[i].message);
        free(text);
    }
}

/* ---- Random programs, built as a recipe would build them ---- */

typedef struct Maker {
    Builder *b;
    Value pipe;
    Value pool[4096]; /* the visible i32 values */
    int count;
} Maker;

static int below(int limit)
{
    return (int)(lrand48() % limit);
}

static Value pick(Maker *m)
{
    if (below(5) == 0)
        return ir_int(m->b, below(7) - 2);
    return m->pool[below(2) ? m->count - 1 : below(m->count)];
}

static Value random_value(Maker *m)
{
    static const Op ops[] = {OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_REM,
                             OP_MIN, OP_AND, OP_OR,  OP_XOR, OP_SHL, OP_SHR};
    static const double reals[] = {0.1, -0.0, 1e-40, 3, INFINITY, NAN};
    Builder *b = m->b;
    Value x = pick(m), y = pick(m);
    switch (below(8)) {
    case 0: {
        Value condition = IR(b, below(2) ? OP_LE : OP_NE, pick(m), x);
        return IR(b, OP_SELECT, below(2) ? condition : IR(b, OP_NOT, condition), x, y);
    }
    case 1:
        return IR(b, below(2) ? OP_SNAPSHOT : below(2) ? OP_NEG : OP_NOT, x);
    case 2: {
        tg_type type = (tg_type[]){TG_F32, TG_F64}[below(2)];
        Value factor = ir_real(b, type, reals[below(COUNT_OF(reals))]);
        return ir_cast(b, IR(b, OP_DIV, ir_cast(b, x, type), factor), TG_I32);
    }
    default:
        return IR(b, ops[below(COUNT_OF(ops))], x, y);
    }
}

static void random_block(Maker *m, Value counter, int length)
{
    static const char *const names[] = {"x", "x", "x_2", "t", "for", "inf", "f32", "min", "grid", "2 b", ""};
    static const char *const notes[] = {"why", "two\nlines \n", " ", "}\r\n\n\x01 # \"", "\nlate"};
    Builder *b = m->b;
    int outer = m->count;
    if (counter)
        m->pool[m->count++] = counter;
    for (int i = 0; i < length; i++) {
        Value value = 0, x = pick(m);
        int choice = below(b->depth < 3 ? 16 : 14);
        if (below(8) == 0)
            b->note = notes[below(COUNT_OF(notes))];
        if (choice < 8) {
            value = random_value(m);
        } else if (choice < 9) {
            value = IR(b, OP_VAR, x);
        } else if (choice < 12) {
            Value target = m->pool[2 + below(m->count - 2)];
            IR(b, OP_ASSIGN, ir_node(b->module, target)->op == OP_VAR ? target : m->pool[2], x);
        } else if (choice < 14) {
            IR(b, OP_SKIP, m->pipe, x);
        } else if (choice == 14) {
            random_block(
                m, IR(b, OP_FOR, ir_int(b, -1), IR(b, OP_AND, x, ir_int(b, 3)), ir_int(b, 1 + below(2))), 8);
            IR0(b, OP_END);
        } else {
            IR(b, OP_IF, IR(b, OP_LT, x, pick(m)));
            random_block(m, 0, 6);
            if (below(2)) {
                IR0(b, OP_ELSE);
                random_block(m, 0, 6);
            }
            IR0(b, OP_END);
        }
        if (value)
            m->pool[m->count++] = below(4) ? value : ir_name(b, value, names[below(COUNT_OF(names))]);
    }
    IR(b, OP_SKIP, m->pipe, m->pool[2]);
    m->count = outer;
}

static uint64_t trace_of(Arena *arena, const Module *module)
{
    Interpreter interpreter = {.module = module,
                               .scalars = {{.integer = 7}, {.integer = -22}},
                               .values = ARENA_NEW(arena, Constant, module->node_count)};
    interpret(&interpreter);
    return interpreter.trace;
}

static void round_trip_random_program(Arena *arena, void *context)
{
    (void)context;
    Maker *m = ARENA_NEW(arena, Maker, 1);
    Builder *b = m->b = ir_begin(arena, "random");
    m->pool[m->count++] = ir_scalar(b, "x", TG_I32, 1);
    m->pool[m->count++] = ir_scalar(b, "in", TG_I32, 2);
    b->module->grid = random_value(m);
    m->pipe = ir_pipe(b, "x", (PipeFacts){.depth = 2});
    ir_shared(b, "x", TG_F16, 8, 8, (SharedFacts){.pipe = m->pipe});
    m->pool[m->count++] = IR(b, OP_VAR, m->pool[0]);
    random_block(m, 0, 40);

    Text first = ir_print(arena, b->module);
    Module *parsed = ir_parse(arena, first.data, "random", NULL, 0);
    assert_string_equal(ir_print(arena, parsed).data, first.data);
    if (trace_of(arena, parsed) != trace_of(arena, b->module))
        fail_msg("this no longer means what was built:\n%s", first.data);
}

static void random_programs_survive_printing(void **state)
{
    (void)state;
    for (int seed = 0; seed < 3000; seed++) {
        Arena arena = {0};
        srand48(seed);
        assert_ok(arena_run(&arena, round_trip_random_program, NULL));
        arena_free(&arena);
    }
}

int main(int argc, char **argv)
{
    /* Apart from the rest, since sanitizers make frames several times larger. */
    const struct CMUnitTest stack_tests[] = {cmocka_unit_test(the_deepest_nesting_fits_a_small_stack)};
    if (argc > 1 && strcmp(argv[1], "--stack") == 0)
        return cmocka_run_group_tests(stack_tests, NULL, NULL);

    golden_folder = argc > 1 ? argv[1] : "tests/ir/golden";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_1_file_keeps_its_meaning),    cmocka_unit_test(a_kernel_may_be_followed),
        cmocka_unit_test(expressions_fold_and_take_their_types), cmocka_unit_test(defines_replace_defaults),
        cmocka_unit_test(mistakes_are_named_and_placed),         cmocka_unit_test(sizes_have_limits),
        cmocka_unit_test(random_programs_survive_printing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
