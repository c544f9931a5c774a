/* An epilogue is parsed into a list of steps, each of which uses only earlier ones. The list is then either
 * built as IR or evaluated on the host. Every value is a real number: a comparison gives 1 or 0. */
#include "epilogue.h"

#include <math.h>

#include "base/text.h"
#include "ir/functions.h"
#include "ir/grammar.h"
#include "ir/lexer.h"

enum { MAX_STEPS = 500, MAX_NESTING = 40 };

typedef enum StepKind { STEP_NUMBER, STEP_NAME, STEP_OP, STEP_CALL } StepKind;

typedef struct Step {
    StepKind kind;
    union {
        double number;
        int name;
        Op op;
        const Function *function;
    };
    int count;
    int operands[FUNCTION_MAX_ARGUMENTS];
} Step;

struct Epilogue {
    const char *const *names;
    int step_count, step_capacity;
    Step *steps;
};

/* ---- Parsing ---- */

typedef struct Reader {
    Arena *arena;
    Module source; /* only its text and file name, for messages */
    const Token *token;
    int name_count, nesting;
    Epilogue *epilogue;
} Reader;

#define FAIL(r, token, ...) ir_fail_at((r)->arena, &(r)->source, (token)->line, (token)->column, __VA_ARGS__)

static int expression(Reader *r);

/* An expression may run over several lines. */
static const Token *next(Reader *r)
{
    const Token *token = r->token;
    r->token += token->kind != TOKEN_END;
    r->token += r->token->kind == TOKEN_NEWLINE;
    return token;
}

static bool accept(Reader *r, const char *text)
{
    return token_is(r->token, text) && next(r);
}

static _Noreturn void fail_expected(const Reader *r, const char *what)
{
    if (token_is(r->token, "**") || token_is(r->token, "^"))
        FAIL(r, r->token, "there is no '%s'; for a power, multiply, as in x * x", r->token->text);
    FAIL(r, r->token, "expected %s, but found %s", what, token_describe(r->arena, r->token));
}

static void descend(Reader *r)
{
    if (++r->nesting > MAX_NESTING)
        FAIL(r, r->token, "the expression nests more than %d deep here", MAX_NESTING);
}

static int add_step(Reader *r, Step step)
{
    Epilogue *epilogue = r->epilogue;
    if (epilogue->step_count == MAX_STEPS)
        FAIL(r, r->token, "an epilogue may have at most %d numbers, names and operations", MAX_STEPS);
    epilogue->steps =
        arena_grow(r->arena, epilogue->steps, epilogue->step_count, &epilogue->step_capacity, sizeof step);
    epilogue->steps[epilogue->step_count] = step;
    return epilogue->step_count++;
}

static int add_op(Reader *r, Op op, int x, int y, int z)
{
    return add_step(r,
                    (Step){STEP_OP, .op = op, .count = op_table[op].least_operands, .operands = {x, y, z}});
}

static int add_number(Reader *r, double number)
{
    return add_step(r, (Step){STEP_NUMBER, .number = number});
}

static _Noreturn void fail_unknown_function(const Reader *r, const Token *name)
{
    Suggestion suggestion = {.word = name->text};
    Text known = text_new(r->arena);
    for (const Function *function = functions; function->name; function++) {
        suggestion_offer(&suggestion, function->name);
        text_format(&known, "%s%s", function == functions ? "; there are " : ", ", function->name);
    }
    FAIL(r, name, "there is no function '%s'%s", name->text,
         suggestion_text(r->arena, &suggestion, known.data));
}

static int call(Reader *r, const Token *name)
{
    const Function *function = function_find(name->text);
    if (!function)
        fail_unknown_function(r, name);
    Step step = {STEP_CALL, .function = function};
    for (; !accept(r, ")"); step.count++) {
        if (step.count && !accept(r, ","))
            fail_expected(r, "',' or ')'");
        step.operands[min_int(step.count, FUNCTION_MAX_ARGUMENTS - 1)] = expression(r);
    }
    int least = function->least_arguments, most = function->most_arguments;
    if (step.count < least || step.count > most)
        FAIL(r, name, "%s takes %d%s argument%s, not %d", name->text, least,
             least == most ? "" : arena_format(r->arena, " or %d", most), most == 1 ? "" : "s", step.count);
    return add_step(r, step);
}

static int named_value(Reader *r, const Token *name)
{
    const char *const *names = r->epilogue->names;
    for (int i = 0; i < r->name_count; i++)
        if (token_is(name, names[i]))
            return add_step(r, (Step){STEP_NAME, .name = i});
    if (token_is(name, "inf") || token_is(name, "nan"))
        return add_number(r, token_is(name, "inf") ? INFINITY : NAN);
    if (function_find(name->text))
        FAIL(r, name, "%s is a function; call it, as in %s(%s)", name->text, name->text,
             r->name_count ? names[0] : "1");

    Text known = text_new(r->arena);
    for (int i = 0; i < r->name_count; i++)
        text_format(&known, "%s%s", i ? ", " : "", names[i]);
    if (token_is(name, "acc") && r->name_count && strcmp(names[0], "acc0") == 0)
        FAIL(r, name, "a gated product has no 'acc'; its halves are acc0 and acc1, as in silu(acc0) * acc1");
    bool half = token_is(name, "acc0") || token_is(name, "acc1");
    FAIL(r, name, "'%s' has no value; %s, or use one of: %s", name->text,
         half ? "make the product gated" : "pass an argument of that name", known.data);
}

static int primary(Reader *r)
{
    const Token *token = r->token;
    if (token->kind == TOKEN_INTEGER || token->kind == TOKEN_REAL) {
        next(r);
        return add_number(r, token->kind == TOKEN_REAL ? token->number.real : (double)token->number.integer);
    }
    if (token->kind == TOKEN_NAME) {
        next(r);
        return accept(r, "(") ? call(r, token) : named_value(r, token);
    }
    if (!accept(r, "("))
        fail_expected(r, "a value");
    int step = expression(r);
    if (!accept(r, ")"))
        fail_expected(r, "an operator or ')'");
    return step;
}

/* The operators of .tile files, less those that need integers. */
static const Operator *next_operator(const Reader *r, bool prefix)
{
    const Operator *found =
        r->token->kind == TOKEN_SYMBOL ? operator_from_text(r->token->text, prefix) : NULL;
    return found && (found->logical || op_has(found->op, OP_FLOATS)) ? found : NULL;
}

static int unary(Reader *r)
{
    while (accept(r, "+"))
        continue;
    const Operator *prefix = next_operator(r, true);
    if (!prefix)
        return primary(r);
    next(r);
    descend(r);
    int operand = unary(r);
    r->nesting--;
    return add_op(r, prefix->op, operand, 0, 0);
}

static int binary(Reader *r, Precedence least)
{
    int left = unary(r);
    for (const Operator *infix; (infix = next_operator(r, false)) && infix->binds >= least;) {
        next(r);
        descend(r);
        int right = binary(r, infix->binds + 1);
        r->nesting--;
        const Operator *following = next_operator(r, false);
        if (infix->binds == BINDS_COMPARISON && following && following->binds == BINDS_COMPARISON)
            FAIL(r, r->token, "comparisons do not chain; write a < b && b < c");
        left = add_op(r, infix->op, infix->swapped ? right : left, infix->swapped ? left : right, 0);
    }
    return left;
}

static int expression(Reader *r)
{
    descend(r);
    int step = binary(r, BINDS_EITHER);
    if (accept(r, "?")) {
        int if_true = expression(r);
        if (!accept(r, ":"))
            fail_expected(r, "':'");
        step = add_op(r, OP_SELECT, step, if_true, expression(r));
    }
    r->nesting--;
    return step;
}

const Epilogue *epilogue_parse(Arena *arena, const char *text, const char *const *names, int name_count)
{
    Reader r = {.arena = arena, .source = {.file = "epilogue", .source = text}, .name_count = name_count};
    r.epilogue = ARENA_NEW(arena, Epilogue, 1);
    const char **kept = ARENA_NEW(arena, const char *, name_count);
    for (int i = 0; i < name_count; i++)
        kept[i] = arena_string(arena, names[i], strlen(names[i]));
    r.epilogue->names = kept;
    r.token = lex(arena, &r.source);
    expression(&r);
    if (r.token->kind != TOKEN_END)
        fail_expected(&r, "an operator");
    return r.epilogue;
}

bool epilogue_uses(const Epilogue *epilogue, int name)
{
    for (int i = 0; i < epilogue->step_count; i++)
        if (epilogue->steps[i].kind == STEP_NAME && epilogue->steps[i].name == name)
            return true;
    return false;
}

/* ---- As IR, where a comparison stays a bool until it is used as a number ---- */

static Value as_real(Builder *b, Value value, tg_type type)
{
    if (ir_type(b, value).element != TG_BOOL)
        return value;
    return IR(b, OP_SELECT, value, ir_real(b, type, 1), ir_real(b, type, 0));
}

static Value as_bool(Builder *b, Value value, tg_type type)
{
    return ir_type(b, value).element == TG_BOOL ? value : IR(b, OP_NE, value, ir_real(b, type, 0));
}

static Value build_step(Builder *b, const Step *step, const Value *earlier, tg_type type)
{
    Value x[FUNCTION_MAX_ARGUMENTS] = {0};
    for (int i = 0; i < step->count; i++) {
        bool truth =
            step->kind == STEP_OP && (op_has(step->op, OP_BOOLS) || (step->op == OP_SELECT && i == 0));
        x[i] = (truth ? as_bool : as_real)(b, earlier[step->operands[i]], type);
    }
    if (step->kind == STEP_OP)
        return ir_op(b, step->op, step->count, x);
    int first_new = b->module->node_count;
    Value result = function_build(b, step->function, type, step->count, x);
    return result >= first_new ? ir_name(b, result, step->function->name) : result;
}

Value epilogue_build(Builder *b, const Epilogue *epilogue, const Value *values, tg_type type)
{
    Value built[MAX_STEPS], result = 0;
    for (int i = 0; i < epilogue->step_count; i++) {
        const Step *step = &epilogue->steps[i];
        result = built[i] = step->kind == STEP_NUMBER ? ir_real(b, type, step->number)
                            : step->kind == STEP_NAME ? values[step->name]
                                                      : build_step(b, step, built, type);
    }
    return as_real(b, result, type);
}

/* ---- On the host ---- */

static double evaluate_op(Op op, const double *x)
{
    switch (op) {
        /* clang-format off */
    case OP_ADD: return x[0] + x[1];
    case OP_SUB: return x[0] - x[1];
    case OP_MUL: return x[0] * x[1];
    case OP_DIV: return x[0] / x[1];
    case OP_NEG: return -x[0];
    case OP_LT: return x[0] < x[1];
    case OP_LE: return x[0] <= x[1];
    case OP_EQ: return x[0] == x[1];
    case OP_NE: return x[0] != x[1];
    case OP_AND: return x[0] != 0 && x[1] != 0;
    case OP_OR: return x[0] != 0 || x[1] != 0;
    case OP_NOT: return x[0] == 0;
    default: return x[0] != 0 ? x[1] : x[2];
        /* clang-format on */
    }
}

double epilogue_evaluate(const Epilogue *epilogue, const double *values)
{
    double results[MAX_STEPS], result = 0;
    for (int i = 0; i < epilogue->step_count; i++) {
        const Step *step = &epilogue->steps[i];
        double x[FUNCTION_MAX_ARGUMENTS] = {0};
        for (int j = 0; j < step->count; j++)
            x[j] = results[step->operands[j]];
        result = results[i] = step->kind == STEP_NUMBER ? step->number
                              : step->kind == STEP_NAME ? values[step->name]
                              : step->kind == STEP_OP   ? evaluate_op(step->op, x)
                                                        : function_evaluate(step->function, step->count, x);
    }
    return result;
}

typedef struct Evaluation {
    const char *text;
    const char *const *names;
    int name_count;
    const double *values;
    int64_t count;
    double *results;
} Evaluation;

static void evaluate_all(Arena *arena, void *context)
{
    const Evaluation *job = context;
    const Epilogue *epilogue = epilogue_parse(arena, job->text, job->names, job->name_count);
    for (int64_t i = 0; i < job->count; i++)
        job->results[i] = epilogue_evaluate(epilogue, job->values + i * job->name_count);
}

tg_status tg_epilogue_evaluate(const char *epilogue, const char *const *names, int name_count,
                               const double *values, int64_t count, double *results)
{
    if (name_count < 1 || count < 0)
        return error_set(TG_ERROR_INPUT, "cannot evaluate %lld points of %d names: it takes one name or more",
                         (long long)count, name_count);
    bool complete = epilogue && names && (count == 0 || (values && results));
    for (int i = 0; complete && i < name_count; i++)
        complete = names[i] != NULL;
    if (!complete)
        return error_set(TG_ERROR_INPUT,
                         "the epilogue, its names, the values and the results must not be NULL");
    Arena arena = {0};
    tg_status status =
        arena_run(&arena, evaluate_all, &(Evaluation){epilogue, names, name_count, values, count, results});
    arena_free(&arena);
    return status;
}
