#include <math.h>

#include "base/text.h"
#include "ir/fold.h"
#include "ir/functions.h"
#include "ir/parser.h"

/* ---- Tokens ---- */

void parser_fail(const Parser *p, const Token *at, const char *format, ...)
{
    Text message = text_new(p->b->arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&message, format, arguments);
    va_end(arguments);
    ir_fail_at(p->b->arena, p->b->module, at->line, at->column, "%s", message.data);
}

void parser_fail_expected(const Parser *p, const char *what)
{
    parser_fail(p, p->token, "expected %s, but found %s", what, token_describe(p->b->arena, p->token));
}

const Token *parser_next(Parser *p)
{
    if (++p->tokens_read > PARSER_MAX_TOKENS_READ)
        parser_fail(p, p->token, "unrolled and expanded, the kernel is longer than %d tokens; use a for loop",
                    PARSER_MAX_TOKENS_READ);
    return p->token->kind == TOKEN_END ? p->token : p->token++;
}

bool parser_accept(Parser *p, const char *text)
{
    if (!token_is(p->token, text))
        return false;
    parser_next(p);
    return true;
}

const Token *parser_expect(Parser *p, const char *text)
{
    if (!token_is(p->token, text))
        parser_fail_expected(p, arena_format(p->b->arena, "'%s'", text));
    return parser_next(p);
}

const Token *parser_expect_name(Parser *p, const char *what)
{
    if (p->token->kind != TOKEN_NAME)
        parser_fail_expected(p, what);
    return parser_next(p);
}

void parser_descend(Parser *p)
{
    if (++p->nesting > PARSER_MAX_NESTING)
        parser_fail(p, p->token, "expressions, blocks and calls nest more than %d deep here",
                    PARSER_MAX_NESTING);
}

Builder *parser_at(Parser *p, const Token *token)
{
    p->b->line = token->line;
    p->b->column = token->column;
    return p->b;
}

void parser_need_launch(const Parser *p, const Token *at)
{
    if (!p->launched)
        parser_fail(p, at, "'%s' must come after the launch line, such as: launch warps 4", at->text);
}

/* ---- Terms ---- */

static const Node *node_of(const Parser *p, Term term)
{
    return ir_node(p->b->module, term.value);
}

static bool is_constant(const Parser *p, Term term)
{
    return term.value && node_of(p, term)->op == OP_CONSTANT;
}

static bool is_whole_constant(const Parser *p, Term term)
{
    tg_type type = node_of(p, term)->type.element;
    return is_constant(p, term) && (type == TG_I32 || type == TG_I64);
}

static Term loose_number(Parser *p, double number)
{
    return (Term){.value = ir_real(p->b, TG_F64, number), .loose = true};
}

static Term whole_number(Parser *p, int64_t number)
{
    return (Term){.value = ir_integer(p->b, number == (int32_t)number ? TG_I32 : TG_I64, number)};
}

static void need_value(const Parser *p, Term term)
{
    if (term.type)
        parser_fail(p, term.token, "%s is a type, but a value is needed here", type_name(term.type));
    if (term.definition)
        parser_fail(p, term.token, "'%s' is a def; call it as %s(...)", term.token->text, term.token->text);
    if (!term.value)
        parser_fail(p, term.token, "'%s' gives no value", term.token->text);
}

Value term_value_as(Parser *p, Term term, tg_type type)
{
    need_value(p, term);
    return term.loose && type != TG_F64 ? ir_cast(p->b, term.value, TG_F32) : term.value;
}

Value term_value(Parser *p, Term term)
{
    return term_value_as(p, term, TG_F32);
}

/* The type in which a real operation on these terms is done, or TG_TYPE_DEFAULT if they are all numbers
 * that leave it open. */
static tg_type settled_type(const Parser *p, int count, const Term *terms)
{
    tg_type type = TG_TYPE_DEFAULT;
    for (int i = 0; i < count; i++) {
        need_value(p, terms[i]);
        if (!is_constant(p, terms[i]))
            return node_of(p, terms[i])->type.element;
        if (!terms[i].loose && !is_whole_constant(p, terms[i]) && type != TG_F64)
            type = node_of(p, terms[i])->type.element;
    }
    return type;
}

static Value number_as(Parser *p, Term term, tg_type type)
{
    bool real = type == TG_F32 || type == TG_F64;
    return real && is_whole_constant(p, term) ? ir_cast(p->b, term.value, type)
                                              : term_value_as(p, term, type);
}

static Term result_term(const Parser *p, Value value, bool open)
{
    const Node *node = ir_node(p->b->module, value);
    return (Term){.value = value, .loose = open && node->op == OP_CONSTANT && node->type.element == TG_F64};
}

Term term_map(Parser *p, const Token *at, Op op, int count, const Term *operands)
{
    Value values[PARSER_MAX_OPERANDS];
    int first = op == OP_SELECT;
    parser_at(p, at);
    if (first)
        values[0] = term_value(p, operands[0]);

    tg_type type = settled_type(p, count - first, operands + first);
    bool real = !(op_table[op].flags & OP_INTEGERS) && op != OP_SNAPSHOT;
    for (int i = first; i < count; i++)
        real |= operands[i].loose;
    bool open = !type && real && op_has(op, OP_F64) && (!first || is_constant(p, operands[0]));
    if (!type && real)
        type = open ? TG_F64 : TG_F32;
    for (int i = first; i < count; i++)
        values[i] = number_as(p, operands[i], type);
    return result_term(p, ir_op(p->b, op, count, values), open);
}

/* ---- Calls ---- */

static void check_count(const Parser *p, const Token *name, int count, int least, int most)
{
    if (count >= least && count <= most)
        return;
    if (least == most)
        parser_fail(p, name, "%s takes %d argument%s, not %d", name->text, least, least == 1 ? "" : "s",
                    count);
    parser_fail(p, name, "%s takes %d to %d arguments, not %d", name->text, least, most, count);
}

static int arguments(Parser *p, Term *terms)
{
    int count = 0;
    parser_expect(p, "(");
    while (!parser_accept(p, ")")) {
        if (count == PARSER_MAX_OPERANDS)
            parser_fail(p, p->token, "a call takes at most %d arguments", PARSER_MAX_OPERANDS);
        terms[count++] = parse_expression(p);
        if (!token_is(p->token, ")") && !parser_accept(p, ","))
            parser_fail_expected(p, "',' or ')'");
    }
    return count;
}

/* Ops with a syntax of their own cannot be called. */
static bool is_callable(Op op)
{
    return op != OP_NONE && op != OP_VAR && op != OP_ASSIGN && op != OP_ELSE && op != OP_END &&
           op != OP_FIELD && op != OP_SLICE && !(op_table[op].flags & (OP_SPECIAL | OP_OPENS));
}

static Term call_op(Parser *p, const Token *name, Op op, int count, const Term *terms)
{
    check_count(p, name, count, op_table[op].least_operands, op_table[op].most_operands);
    if (op_has(op, OP_ELEMENTWISE))
        return term_map(p, name, op, count, terms);
    parser_need_launch(p, name);
    Value values[PARSER_MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        values[i] = term_value(p, terms[i]);
    Value result = ir_op(p->b, op, count, values);
    return (Term){.value = result && ir_type(p->b, result).kind != KIND_VOID ? result : 0};
}

static Term call_function(Parser *p, const Token *name, const Function *function, int count,
                          const Term *terms)
{
    check_count(p, name, count, function->least_arguments, function->most_arguments);
    tg_type settled = settled_type(p, count, terms);
    tg_type type = settled ? settled : TG_F64;
    if (type != TG_F32 && type != TG_F64)
        parser_fail(p, name, "%s takes f32 or f64, not %s; convert with f32(...)", name->text,
                    type_name(type));
    Value values[PARSER_MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        values[i] = number_as(p, terms[i], type);
    return result_term(p, function_build(p->b, function, type, count, values), !settled);
}

static Term call_cast(Parser *p, const Token *name, tg_type type, int count, const Term *terms)
{
    check_count(p, name, count, 1, 1);
    Value value = term_value_as(p, terms[0], ir_is_arithmetic(type) ? TG_F64 : TG_F32);
    return (Term){.value = ir_cast(p->b, value, type)};
}

static Term call_bitcast(Parser *p, const Token *name, int count, const Term *terms)
{
    check_count(p, name, count, 2, 2);
    if (!terms[1].type)
        parser_fail(p, terms[1].token, "bitcast needs a type here, as in bitcast(x, i32)");
    Value value = term_value_as(p, terms[0], terms[1].type == TG_I64 ? TG_F64 : TG_F32);
    return (Term){.value = ir_bitcast(p->b, value, terms[1].type)};
}

/* (a - 1) / b + 1, or 0 for a = 0. The usual a + b - 1 would overflow for the largest extents. */
static Term call_ceil_div(Parser *p, const Token *name, int count, const Term *terms)
{
    check_count(p, name, count, 2, 2);
    Builder *b = p->b;
    Value value = term_value(p, terms[0]), divisor = term_value(p, terms[1]);
    if (type_is_float(ir_type(b, value).element) || type_is_float(ir_type(b, divisor).element))
        parser_fail(p, name, "ceil_div takes whole numbers; for real ones, write -floor(-a / b)");
    Value one = IR(b, OP_MIN, value, ir_int(b, 1));
    return (Term){.value = IR(b, OP_ADD, IR(b, OP_DIV, IR(b, OP_SUB, value, one), divisor), one)};
}

static Suggestion suggest_declared(const Parser *p, const Token *name)
{
    Suggestion suggestion = {.word = name->text};
    for (int i = 0; i < p->scope.count; i++)
        if (!scope_hides(&p->scope, i))
            suggestion_offer(&suggestion, p->scope.entries[i].name);
    return suggestion;
}

static _Noreturn void fail_unknown_function(const Parser *p, const Token *name)
{
    if (scope_find(&p->scope, name->text))
        parser_fail(p, name, "'%s' is a value, which cannot be called; slices are written with [ ]",
                    name->text);
    Suggestion suggestion = suggest_declared(p, name);
    for (Op op = OP_NONE; op < OP_COUNT; op++)
        if (is_callable(op))
            suggestion_offer(&suggestion, op_table[op].name);
    for (const Function *function = functions; function->name; function++)
        suggestion_offer(&suggestion, function->name);
    suggestion_offer(&suggestion, "bitcast");
    suggestion_offer(&suggestion, "ceil_div");
    parser_fail(p, name, "there is no function '%s'%s", name->text,
                suggestion_text(p->b->arena, &suggestion, ""));
}

static Term call(Parser *p, const Token *name)
{
    Term *terms = p->arguments[p->nesting];
    int count = arguments(p, terms);
    parser_at(p, name);

    const Term *declared = scope_find(&p->scope, name->text);
    if (declared && declared->definition) {
        int wanted = declared->definition->parameter_count;
        check_count(p, name, count, wanted, wanted);
        return parse_expansion(p, declared->definition, terms);
    }
    for (Op op = OP_NONE; op < OP_COUNT && !(declared && declared->type); op++)
        if (token_is(name, op_table[op].name) && is_callable(op))
            return call_op(p, name, op, count, terms);
    tg_type type = declared ? declared->type : grammar_type(name->text);
    if (type)
        return call_cast(p, name, type, count, terms);
    if (token_is(name, "bitcast"))
        return call_bitcast(p, name, count, terms);
    if (token_is(name, "ceil_div"))
        return call_ceil_div(p, name, count, terms);
    const Function *function = function_find(name->text);
    if (!function)
        fail_unknown_function(p, name);
    return call_function(p, name, function, count, terms);
}

/* ---- Slices and fields ---- */

typedef struct Range {
    const Token *token;
    Value start;  /* 0 for the whole axis */
    Value extent; /* 0 for a single index */
} Range;

static Range range(Parser *p)
{
    Range range = {.token = p->token};
    if (parser_accept(p, ":"))
        return range;
    range.start = parse_value(p);
    if (parser_accept(p, "+:"))
        range.extent = ir_int(p->b, parse_int(p, "a slice's size", 1, IR_MAX_TILE_SIDE));
    else if (token_is(p->token, ":") || token_is(p->token, ".."))
        parser_fail(p, p->token, "a range is written START +: SIZE");
    return range;
}

/* Gives the start, and the extent two operands later. */
static void range_operands(Parser *p, Value whole, int axis, Range range, Value *operands)
{
    const Node *node = ir_node(p->b->module, whole);
    if (range.start) {
        operands[0] = range.start;
        operands[2] = range.extent ? range.extent : ir_int(p->b, 1);
        return;
    }
    int64_t extent;
    if (node->op != OP_TENSOR)
        extent = node->type.shape[axis];
    else if (!ir_is_integer_constant(p->b->module, node->operands[axis], &extent))
        parser_fail(p, range.token, "this axis has no fixed size; give the tile's, as in 0 +: 64");
    operands[0] = ir_int(p->b, 0);
    operands[2] = ir_int(p->b, extent);
}

static Value slice(Parser *p, Term sliced)
{
    const Token *bracket = parser_next(p);
    Value operands[TG_MAX_RANK + 3] = {term_value(p, sliced)};
    const Node *node = ir_node(p->b->module, operands[0]);
    if (node->type.kind == KIND_SCALAR || node->type.kind == KIND_PIPE || node->type.kind == KIND_STAGE)
        parser_fail(p, bracket, "only tensors and tiles can be sliced, and this is %s",
                    ir_describe(p->b->arena, &node->type));
    int rank = node->op == OP_TENSOR ? node->operand_count : 2;

    Range ranges[TG_MAX_RANK] = {0};
    int count = 0;
    do {
        ranges[count++] = range(p);
    } while (count < TG_MAX_RANK && parser_accept(p, ","));
    parser_expect(p, "]");
    /* A tensor of rank 1 may also be sliced as the single row that it counts as. */
    if (count != rank && !(rank == 1 && count == 2 && ranges[0].start))
        parser_fail(p, bracket, "this has %d ax%cs, but is sliced along %d", rank, rank == 1 ? 'i' : 'e',
                    count);

    parser_at(p, bracket);
    int leading = max_int(count - 2, 0);
    for (int axis = 0; axis < leading; axis++) {
        if (!ranges[axis].start || ranges[axis].extent)
            parser_fail(p, ranges[axis].token, "only the last two axes take ranges; give one index here");
        operands[1 + axis] = ranges[axis].start;
    }
    Range rows = count > 1 ? ranges[count - 2] : (Range){.start = ir_int(p->b, 0)};
    range_operands(p, operands[0], rank - 2, rows, &operands[1 + leading]);
    range_operands(p, operands[0], rank - 1, ranges[count - 1], &operands[2 + leading]);
    return ir_op(p->b, OP_SLICE, leading + 5, operands);
}

static Value field(Parser *p, Term owner)
{
    Arena *arena = p->b->arena;
    const Token *dot = parser_next(p);
    const Token *name = parser_expect_name(p, "the name of one of the pipe's tiles");
    Value stage = term_value(p, owner);
    Type type = ir_type(p->b, stage);
    if (type.kind != KIND_STAGE)
        parser_fail(p, dot, "only a stage, from acquire(pipe) or wait(pipe), has tiles; this is %s",
                    ir_describe(arena, &type));
    const Term *tile = scope_find(&p->fields, arena_format(arena, "%d.%s", type.root, name->text));
    if (tile)
        return IR(parser_at(p, name), OP_FIELD, stage, tile->value);

    Text known = text_new(arena);
    for (int i = 0; i < p->fields.count; i++) {
        tile = p->fields.entries[i].meaning;
        if (node_of(p, *tile)->shared.pipe == type.root)
            text_format(&known, "%s%s", known.length ? ", " : "", tile->token->text);
    }
    parser_fail(p, name, "the pipe has no tile '%s', only: %s", name->text, known.data);
}

/* ---- The grammar, from the tightest binding up ---- */

static Term word(Parser *p)
{
    const Token *name = parser_next(p);
    if (token_is(p->token, "("))
        return call(p, name);
    const Term *declared = scope_find(&p->scope, name->text);
    if (declared)
        return *declared;
    if (token_is(name, "true") || token_is(name, "false"))
        return (Term){.value = ir_integer(p->b, TG_BOOL, token_is(name, "true"))};
    if (token_is(name, "inf") || token_is(name, "nan"))
        return loose_number(p, token_is(name, "inf") ? INFINITY : NAN);
    if (grammar_type(name->text))
        return (Term){.type = grammar_type(name->text)};

    Suggestion suggestion = suggest_declared(p, name);
    if (type_from_name(name->text))
        suggestion.best = type_name(type_from_name(name->text));
    parser_fail(p, name, "'%s' is not declared here%s", name->text,
                suggestion_text(p->b->arena, &suggestion, ""));
}

static Term primary(Parser *p)
{
    if (p->token->kind == TOKEN_NAME)
        return word(p);
    if (p->token->kind == TOKEN_INTEGER)
        return whole_number(p, parser_next(p)->number.integer);
    if (p->token->kind == TOKEN_REAL)
        return loose_number(p, parser_next(p)->number.real);
    if (!parser_accept(p, "("))
        parser_fail_expected(p, "a value");
    Term term = parse_expression(p);
    parser_expect(p, ")");
    return term;
}

static Term postfix(Parser *p)
{
    const Token *start = p->token;
    Term term = primary(p);
    for (term.token = start; token_is(p->token, "[") || token_is(p->token, ".");)
        term = (Term){.value = token_is(p->token, "[") ? slice(p, term) : field(p, term), .token = start};
    return term;
}

/* Folding would turn 1 << 32 into 1. */
static void check_shift(const Parser *p, const Token *at, const Term *operands)
{
    if (!is_whole_constant(p, operands[0]) || !is_whole_constant(p, operands[1]))
        return;
    bool wide =
        node_of(p, operands[0])->type.element == TG_I64 || node_of(p, operands[1])->type.element == TG_I64;
    int64_t count = node_of(p, operands[1])->constant.integer;
    if (count < 0 || count >= (wide ? 64 : 32))
        parser_fail(p, at, "this shifts by %lld, but the count must be from 0 to %s", (long long)count,
                    wide ? "63" : "31; for more, shift an i64(...)");
}

static Term apply(Parser *p, const Token *at, const Operator *infix, int count, const Term *operands)
{
    for (int i = 0; i < count && infix->logical; i++) {
        Type type = ir_type(p->b, term_value(p, operands[i]));
        if (type.element != TG_BOOL)
            parser_fail(p, at, "'%s' takes bools, not %s; compare first, as in x != 0", at->text,
                        ir_describe(p->b->arena, &type));
    }
    if (infix->op == OP_SHL || infix->op == OP_SHR)
        check_shift(p, at, operands);
    return term_map(p, at, infix->op, count, operands);
}

static const Operator *next_operator(const Parser *p, bool prefix)
{
    if (token_is(p->token, "**"))
        parser_fail(p, p->token, "there is no '**'; multiply, as in x * x");
    return p->token->kind == TOKEN_SYMBOL ? operator_from_text(p->token->text, prefix) : NULL;
}

static Term unary(Parser *p)
{
    const Operator *prefix = next_operator(p, true);
    if (!prefix)
        return postfix(p);
    const Token *at = parser_next(p);
    Term term;
    if (prefix->op == OP_NEG && p->token->kind == TOKEN_INTEGER) {
        term = whole_number(p, -parser_next(p)->number.integer); /* so that -2147483648 is an i32 */
    } else {
        parser_descend(p);
        term = unary(p);
        p->nesting--;
        term = apply(p, at, prefix, 1, &term);
    }
    term.token = at;
    return term;
}

static bool is_comparison(const Operator *infix)
{
    return infix && infix->binds == BINDS_COMPARISON;
}

static Term binary(Parser *p, Precedence least)
{
    const Token *start = p->token;
    Term left = unary(p);
    for (const Operator *infix; (infix = next_operator(p, false)) && infix->binds >= least;) {
        const Token *at = parser_next(p);
        parser_descend(p);
        Term right = binary(p, infix->binds + 1);
        p->nesting--;
        if (is_comparison(infix) && is_comparison(next_operator(p, false)))
            parser_fail(p, p->token, "comparisons do not chain; write a < b && b < c");
        if (left.type && right.type && (infix->op == OP_EQ || infix->op == OP_NE))
            left =
                (Term){.value = ir_integer(p->b, TG_BOOL, (left.type == right.type) == (infix->op == OP_EQ))};
        else
            left = apply(p, at, infix, 2, infix->swapped ? (Term[]){right, left} : (Term[]){left, right});
        left.token = start;
    }
    return left;
}

static bool is_bool_constant(const Parser *p, Term term)
{
    return is_constant(p, term) && node_of(p, term)->type.element == TG_BOOL;
}

static bool is_number(const Parser *p, Term term)
{
    const Type *type = &node_of(p, term)->type;
    return (type->kind == KIND_SCALAR || type->kind == KIND_REGISTERS) && type->element != TG_BOOL &&
           ir_is_arithmetic(type->element);
}

Term parse_expression(Parser *p)
{
    parser_descend(p);
    const Token *start = p->token;
    Term term = binary(p, BINDS_EITHER);
    if (token_is(p->token, "?")) {
        const Token *at = parser_next(p);
        Term operands[3] = {term, parse_expression(p)};
        parser_expect(p, ":");
        operands[2] = parse_expression(p);
        /* A condition that is known may also choose between types, views and the like. */
        if (is_bool_constant(p, term) && !(is_number(p, operands[1]) && is_number(p, operands[2])))
            term = operands[node_of(p, term)->constant.integer ? 1 : 2];
        else
            term = term_map(p, at, OP_SELECT, 3, operands);
        term.token = start;
    }
    p->nesting--;
    return term;
}

Value parse_value(Parser *p)
{
    return term_value(p, parse_expression(p));
}

int parse_int(Parser *p, const char *what, int least, int most)
{
    Term term = parse_expression(p);
    need_value(p, term);
    if (!is_whole_constant(p, term))
        parser_fail(p, term.token, "%s must be a whole number that is known at compile time", what);
    int64_t number = node_of(p, term)->constant.integer;
    if (number < least || number > most)
        parser_fail(p, term.token, "%s is %lld, but must be from %d to %d", what, (long long)number, least,
                    most);
    return (int)number;
}

bool parse_bool(Parser *p, const char *what)
{
    Term term = parse_expression(p);
    if (!is_bool_constant(p, term))
        parser_fail(p, term.token, "%s must be a bool that is known at compile time", what);
    return node_of(p, term)->constant.integer;
}

tg_type parse_type(Parser *p)
{
    const Token *start = p->token;
    tg_type type = start->kind == TOKEN_NAME && !token_is(start + 1, "(") ? word(p).type : TG_TYPE_DEFAULT;
    if (!type)
        parser_fail(p, start, "expected a type such as f32 or bf16, but found %s",
                    token_describe(p->b->arena, start));
    return type;
}
