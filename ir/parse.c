#include <errno.h>
#include <stdlib.h>

#include "ir/parser.h"
#include "ir/syntax.h"

enum { MAX_PIPE_TILES = 16, MAX_WARPS = 32, MAX_BLOCKS_PER_SM = 16, MAX_PROMISE = 1 << 16 };

static void statement(Parser *p);

/* ---- Names ---- */

static void add_name(Parser *p, Scope *scope, const char *key, const Token *name, Term term)
{
    const Term *earlier = scope_find(scope, key);
    if (earlier)
        parser_fail(p, name, "'%s' is already declared on line %d; choose another name", name->text,
                    earlier->token->line);
    Term *meaning = ARENA_NEW(p->b->arena, Term, 1);
    *meaning = term;
    meaning->token = name;
    scope_add(p->b->arena, scope, key, meaning);
}

static void declare(Parser *p, const Token *name, Term term)
{
    add_name(p, &p->scope, name->text, name, term);
}

static void declare_value(Parser *p, const Token *name, Value value)
{
    declare(p, name, (Term){.value = ir_name(p->b, value, name->text)});
}

static const Token *new_name(Parser *p)
{
    const Token *name = parser_expect_name(p, "a name");
    if (grammar_is_reserved(name->text))
        parser_fail(p, name, "'%s' is a reserved word; choose another name", name->text);
    return name;
}

/* The name and the punctuation that start most declarations. */
static const Token *new_name_then(Parser *p, const char *next)
{
    const Token *name = new_name(p);
    parser_expect(p, next);
    return name;
}

/* ---- Blocks ---- */

/* A comment reaches the next node that is not pure, unless a blank line comes first. */
static void take_note(Parser *p)
{
    if (p->token->note || p->token->after_blank_line)
        p->b->note = p->token->note;
}

static void end_line(Parser *p)
{
    if (p->token->kind == TOKEN_NEWLINE)
        parser_next(p);
    else if (p->token->kind != TOKEN_END && !token_is(p->token, "}"))
        parser_fail_expected(p, "the end of the line");
}

static const Token *close_brace(Parser *p)
{
    take_note(p);
    return parser_expect(p, "}");
}

/* Gives the closing brace. */
static const Token *braced_statements(Parser *p)
{
    parser_descend(p);
    parser_expect(p, "{");
    while (!token_is(p->token, "}"))
        statement(p);
    p->nesting--;
    return close_brace(p);
}

static void skip_braces(Parser *p)
{
    const Token *brace = parser_expect(p, "{");
    p->token = brace + brace->length_to_partner + 1;
}

/* A block in whose scope `name`, if there is one, stands for `value`. */
static const Token *block(Parser *p, const Token *name, Value value)
{
    int names = p->scope.count;
    if (name)
        declare_value(p, name, value);
    const Token *brace = braced_statements(p);
    scope_truncate(&p->scope, names);
    return brace;
}

static bool accept_else(Parser *p)
{
    if (p->token->kind == TOKEN_NEWLINE && token_is(p->token + 1, "else"))
        parser_next(p);
    return parser_accept(p, "else");
}

/* ---- Compile time ---- */

/* The value of -D NAME=text, which must be of the same sort as the parameter's default. */
static Term defined_value(Parser *p, const Token *name, Term fallback, const char *text)
{
    tg_type type = fallback.type ? TG_TYPE_DEFAULT : ir_type(p->b, fallback.value).element;
    const char *wanted, *end;
    if (fallback.type) {
        if (type_from_name(text))
            return (Term){.type = type_from_name(text)};
        wanted = "a type such as f16 or bf16";
    } else if (type == TG_BOOL) {
        bool yes = !strcmp(text, "true") || !strcmp(text, "1");
        if (yes || !strcmp(text, "false") || !strcmp(text, "0"))
            return (Term){.value = ir_integer(p->b, TG_BOOL, yes)};
        wanted = "true or false";
    } else if (type_is_float(type)) {
        double real = parse_real(text, &end);
        if (*text && !*end)
            return (Term){.value = ir_cast(p->b, ir_real(p->b, TG_F64, real), type), .loose = fallback.loose};
        wanted = "a number";
    } else {
        errno = 0;
        int64_t integer = strtoll(text, (char **)&end, strpbrk(text, "xX") ? 16 : 10);
        if (*text && !*end && errno == 0 && (type == TG_I64 || integer == (int32_t)integer))
            return (Term){.value = ir_integer(p->b, type, integer)};
        wanted = arena_format(p->b->arena, "a whole number that fits in %s", type_name(type));
    }
    parser_fail(p, name, "%s is defined as '%.80s', but must be %s", name->text, text, wanted);
}

static void param(Parser *p)
{
    const Token *name = new_name_then(p, "=");
    Term term = parse_expression(p);
    if (!term.type && ir_node(p->b->module, term_value(p, term))->op != OP_CONSTANT)
        parser_fail(p, term.token, "a param is a number, a bool or a type that is known at compile time");
    for (int i = 0; i < p->define_count; i++)
        if (strcmp(p->defines[i].name, name->text) == 0)
            term = defined_value(p, name, term, p->defines[i].value);
    declare(p, name, term);
    add_name(p, &p->params, name->text, name, term);
    p->b->note = NULL;
}

static void check_defines_are_used(const Parser *p)
{
    for (int i = 0; i < p->define_count; i++) {
        if (scope_find(&p->params, p->defines[i].name))
            continue;
        Text known = text_new(p->b->arena);
        for (int j = 0; j < p->params.count; j++)
            text_format(&known, "%s%s", j ? ", " : "", p->params.entries[j].name);
        arena_fail(p->b->arena, TG_ERROR_INPUT, "%s has no param '%.80s' to define; it has %s",
                   p->b->module->file, p->defines[i].name, known.length ? known.data : "none");
    }
}

static void require(Parser *p)
{
    const Token *keyword = p->token - 1;
    bool holds = parse_bool(p, "a requirement");
    parser_expect(p, ",");
    if (p->token->kind != TOKEN_STRING)
        parser_fail_expected(p, "a message in double quotes");
    const Token *message = parser_next(p);
    if (!holds)
        parser_fail(p, keyword, "%s", message->text);
    p->b->note = NULL;
}

/* Its branches open no scope, so that they can declare things. */
static void when(Parser *p)
{
    bool chosen = false;
    do {
        if (!chosen && parse_bool(p, "the condition of 'when'")) {
            chosen = true;
            braced_statements(p);
        } else {
            while (!token_is(p->token, "{") && p->token->kind > TOKEN_NEWLINE)
                parser_next(p);
            skip_braces(p);
        }
        if (!accept_else(p))
            return;
    } while (parser_accept(p, "when"));
    if (chosen)
        skip_braces(p);
    else
        braced_statements(p);
}

static void unroll(Parser *p)
{
    const Token *keyword = p->token - 1;
    const Token *name = new_name_then(p, "in");
    int64_t start = parse_int(p, "the start of an unrolled loop", INT32_MIN, INT32_MAX);
    parser_expect(p, "..");
    int64_t end = parse_int(p, "the end of an unrolled loop", INT32_MIN, INT32_MAX);
    int64_t step = parser_accept(p, "step") ? parse_int(p, "the step", 1, INT32_MAX) : 1;
    if (ceil_div(end - start, step) > PARSER_MAX_UNROLL)
        parser_fail(p, keyword, "this unrolls %lld times, and the limit is %d; use a for loop",
                    (long long)ceil_div(end - start, step), PARSER_MAX_UNROLL);
    const Token *body = p->token;
    for (int64_t i = start; i < end; i += step) {
        block(p, name, ir_int(p->b, i));
        p->token = body;
    }
    skip_braces(p);
}

static void def(Parser *p)
{
    Definition *definition = ARENA_NEW(p->b->arena, Definition, 1);
    const Token *name = new_name_then(p, "(");
    while (!parser_accept(p, ")")) {
        if (definition->parameter_count == PARSER_MAX_OPERANDS)
            parser_fail(p, p->token, "a def takes at most %d arguments", PARSER_MAX_OPERANDS);
        definition->parameters[definition->parameter_count++] = new_name(p);
        if (!token_is(p->token, ")") && !parser_accept(p, ","))
            parser_fail_expected(p, "',' or ')'");
    }
    definition->body = p->token;
    definition->visible_names = p->scope.count;
    skip_braces(p);
    declare(p, name, (Term){.definition = definition});
    p->b->note = NULL;
}

/* A name for a variable's value must not follow the variable when it changes. */
static Term frozen(Parser *p, Term term)
{
    if (!term.type && ir_node(p->b->module, term_value_as(p, term, TG_F64))->op == OP_VAR)
        term.value = IR(parser_at(p, term.token), OP_SNAPSHOT, term.value);
    return term;
}

Term parse_expansion(Parser *p, const Definition *definition, const Term *arguments)
{
    const Token *caller = p->token;
    int names = p->scope.count, hidden_from = p->scope.hidden_from, hidden_to = p->scope.hidden_to;
    p->scope.hidden_from = definition->visible_names;
    p->scope.hidden_to = names;
    for (int i = 0; i < definition->parameter_count; i++)
        declare(p, definition->parameters[i], arguments[i]);

    Term result = {0};
    p->token = definition->body;
    parser_descend(p);
    parser_expect(p, "{");
    while (!token_is(p->token, "}") && !token_is(p->token, "return"))
        statement(p);
    if (parser_accept(p, "return")) {
        result = frozen(p, parse_expression(p));
        end_line(p);
        if (!token_is(p->token, "}"))
            parser_fail(p, p->token, "nothing may follow 'return' in a def");
    }

    scope_truncate(&p->scope, names);
    p->scope.hidden_from = hidden_from;
    p->scope.hidden_to = hidden_to;
    p->token = caller;
    p->nesting--;
    return result;
}

/* ---- Declarations ---- */

static void scalar(Parser *p)
{
    const Token *name = new_name_then(p, ":");
    tg_type type = parse_type(p);
    int multiple = 1;
    if (parser_accept(p, ",")) {
        parser_expect(p, "multiple");
        multiple = parse_int(p, "the multiple", 1, MAX_PROMISE);
    }
    declare_value(p, name, ir_scalar(parser_at(p, name), name->text, type, multiple));
}

/* A name that is new declares an i32 scalar. */
static Value tensor_extent(Parser *p)
{
    const Token *name = p->token;
    if (name->kind == TOKEN_NAME && !scope_find(&p->scope, name->text) &&
        (token_is(name + 1, ",") || token_is(name + 1, "]"))) {
        const char *note = p->b->note;
        p->b->note = NULL;
        Value extent = ir_scalar(parser_at(p, name), new_name(p)->text, TG_I32, 1);
        declare_value(p, name, extent);
        p->b->note = note;
        return extent;
    }
    return parse_value(p);
}

static void tensor(Parser *p)
{
    const Token *name = new_name_then(p, ":");
    tg_type type = parse_type(p);
    Value extents[TG_MAX_RANK];
    int rank = 0;
    parser_expect(p, "[");
    do {
        if (rank == TG_MAX_RANK)
            parser_fail(p, p->token, "a tensor has at most %d axes", TG_MAX_RANK);
        extents[rank++] = tensor_extent(p);
    } while (parser_accept(p, ","));
    parser_expect(p, "]");

    TensorFacts facts = {.align = DEFAULT_ALIGN};
    while (parser_accept(p, ",")) {
        if (parser_accept(p, "align"))
            facts.align = parse_int(p, "the alignment", 1, MAX_PROMISE);
        else if (parser_accept(p, "strided"))
            facts.strided = true;
        else if (parser_accept(p, "streamed"))
            facts.streamed = true;
        else if (parser_accept(p, "unchecked"))
            facts.unchecked |= 1U << parse_int(p, "the unchecked axis", 0, rank - 1);
        else
            parser_fail_expected(p, "align, strided, streamed or unchecked");
    }
    declare_value(p, name, ir_tensor(parser_at(p, name), name->text, type, rank, extents, facts));
}

typedef struct SharedTile {
    const Token *name;
    tg_type type;
    int rows, columns;
    SharedFacts facts;
} SharedTile;

static SharedTile shared_tile(Parser *p)
{
    SharedTile tile = {.name = new_name_then(p, ":")};
    tile.type = parse_type(p);
    parser_expect(p, "[");
    tile.rows = parse_int(p, "the number of rows", 1, IR_MAX_TILE_SIDE);
    parser_expect(p, ",");
    tile.columns = parse_int(p, "the number of columns", 1, IR_MAX_TILE_SIDE);
    parser_expect(p, "]");
    while (parser_accept(p, ",")) {
        if (parser_accept(p, "padded")) {
            tile.facts.padded = true;
            tile.facts.padding = parse_int(p, "the padding", 0, IR_MAX_TILE_SIDE);
        } else if (parser_accept(p, "over")) {
            const Token *at = p->token;
            tile.facts.over = parse_value(p);
            if (ir_type(p->b, tile.facts.over).kind != KIND_PIPE)
                parser_fail(p, at, "'over' needs a pipe, whose memory the tile reuses");
        } else {
            parser_fail_expected(p, "padded or over");
        }
    }
    return tile;
}

static Value build_shared(Parser *p, const SharedTile *tile)
{
    return ir_shared(parser_at(p, tile->name), tile->name->text, tile->type, tile->rows, tile->columns,
                     tile->facts);
}

static void shared(Parser *p)
{
    SharedTile tile = shared_tile(p);
    declare_value(p, tile.name, build_shared(p, &tile));
}

static void pipe_declaration(Parser *p)
{
    const Token *keyword = p->token - 1;
    const Token *name = new_name_then(p, ":");
    parser_expect(p, "stages");
    PipeFacts facts = {.depth = parse_int(p, "the number of stages", 1, IR_MAX_STAGES)};
    if ((facts.tma = parser_accept(p, ",")))
        parser_expect(p, "tma");
    if ((facts.drained = facts.tma && parser_accept(p, ",")))
        parser_expect(p, "drained");

    /* The tiles must follow their pipe directly, so their sizes are worked out first. */
    SharedTile tiles[MAX_PIPE_TILES];
    int count = 0;
    parser_expect(p, "{");
    do {
        if (count == MAX_PIPE_TILES)
            parser_fail(p, p->token, "a pipe has at most %d tiles", MAX_PIPE_TILES);
        tiles[count++] = shared_tile(p);
        end_line(p);
    } while (!parser_accept(p, "}"));

    Value pipe = ir_pipe(parser_at(p, keyword), name->text, facts);
    declare_value(p, name, pipe);
    for (int i = 0; i < count; i++) {
        tiles[i].facts.pipe = pipe;
        p->b->note = tiles[i].name->note;
        add_name(p, &p->fields, arena_format(p->b->arena, "%d.%s", pipe, tiles[i].name->text), tiles[i].name,
                 (Term){.value = build_shared(p, &tiles[i])});
    }
}

static void cluster_shape(Parser *p)
{
    int *cluster = p->b->module->cluster;
    const Token *bracket = parser_expect(p, "[");
    cluster[AXIS_ROW] = parse_int(p, "a cluster's height", 1, IR_MAX_CLUSTER);
    parser_expect(p, ",");
    cluster[AXIS_COLUMN] = parse_int(p, "a cluster's width", 1, IR_MAX_CLUSTER);
    parser_expect(p, "]");
    if (cluster[AXIS_ROW] * cluster[AXIS_COLUMN] > IR_MAX_CLUSTER)
        parser_fail(p, bracket, "this cluster has %d blocks, and the limit is %d",
                    cluster[AXIS_ROW] * cluster[AXIS_COLUMN], IR_MAX_CLUSTER);
}

static void launch(Parser *p)
{
    const Token *keyword = p->token - 1;
    Module *module = p->b->module;
    if (p->launched)
        parser_fail(p, keyword, "a kernel has only one launch line");
    parser_expect(p, "warps");
    module->warps = parse_int(p, "the number of warps", 1, MAX_WARPS);
    while (parser_accept(p, ",")) {
        if (parser_accept(p, "cluster"))
            cluster_shape(p);
        else if (parser_accept(p, "blocks_per_sm"))
            module->blocks_per_sm = parse_int(p, "blocks_per_sm", 1, MAX_BLOCKS_PER_SM);
        else if (parser_accept(p, "dependent"))
            module->dependent_launch = true;
        else if (parser_accept(p, "followed"))
            module->followed = true;
        else
            parser_fail_expected(p, "cluster, blocks_per_sm, dependent or followed");
    }
    p->launched = true;
    p->b->note = NULL;
}

static void grid(Parser *p)
{
    const Token *keyword = p->token - 1;
    if (p->b->module->grid)
        parser_fail(p, keyword, "a kernel has only one grid line");
    const Token *start = p->token;
    Value value = parse_value(p);
    Type type = ir_type(p->b, value);
    if (type.kind != KIND_SCALAR || (type.element != TG_I32 && type.element != TG_I64))
        parser_fail(p, start, "the grid is a whole number of programs, not %s",
                    ir_describe(p->b->arena, &type));
    p->b->module->grid = value;
}

/* ---- Statements ---- */

static void let(Parser *p)
{
    const Token *name = new_name_then(p, "=");
    Term term = frozen(p, parse_expression(p));
    if (term.value)
        ir_name(p->b, term.value, name->text);
    declare(p, name, term);
}

static void var(Parser *p)
{
    const Token *keyword = p->token - 1;
    const Token *name = new_name_then(p, "=");
    Value first = parse_value(p);
    declare_value(p, name, IR(parser_at(p, keyword), OP_VAR, first));
}

static void for_loop(Parser *p)
{
    const Token *keyword = p->token - 1;
    const Token *name = new_name_then(p, "in");
    Value start = parse_value(p);
    parser_expect(p, "..");
    Value end = parse_value(p);
    Value step = parser_accept(p, "step") ? parse_value(p) : ir_int(p->b, 1);
    Value counter = IR(parser_at(p, keyword), OP_FOR, start, end, step);
    const Token *brace = block(p, name, counter);
    IR0(parser_at(p, brace), OP_END);
}

static void conditional(Parser *p)
{
    const Token *keyword = p->token - 1;
    Value condition = parse_value(p);
    IR(parser_at(p, keyword), OP_IF, condition);
    const Token *brace = block(p, NULL, 0);
    if (accept_else(p)) {
        IR0(parser_at(p, brace), OP_ELSE);
        if (parser_accept(p, "if"))
            conditional(p);
        else
            brace = block(p, NULL, 0);
    }
    IR0(parser_at(p, brace), OP_END);
}

static void role(Parser *p)
{
    const Token *keyword = p->token - 1;
    const Token *name = new_name_then(p, ":");
    parser_expect(p, "warps");
    int warps = parse_int(p, "the number of warps", 1, MAX_WARPS), registers = 0, teams = 1;
    while (parser_accept(p, ",")) {
        if (parser_accept(p, "registers"))
            registers = parse_int(p, "the number of registers", 0, 256);
        else if (parser_accept(p, "teams"))
            teams = parse_int(p, "the number of teams", 1, MAX_WARPS);
        else
            parser_fail_expected(p, "registers or teams");
    }
    Builder *b = parser_at(p, keyword);
    Value team = IR(b, OP_ROLE, ir_int(b, warps), ir_int(b, registers), ir_int(b, teams));
    const Token *brace = block(p, name, team);
    IR0(parser_at(p, brace), OP_END);
}

static bool is_assignment(const Token *token)
{
    return token_is(token, "=") || token_is(token, "+=") || token_is(token, "-=") || token_is(token, "*=") ||
           token_is(token, "/=");
}

static void assignment(Parser *p, Term target)
{
    const Token *sign = parser_next(p);
    if (ir_node(p->b->module, target.value)->op != OP_VAR)
        parser_fail(p, target.token,
                    "only a whole variable, declared with var, can be assigned; memory is written with "
                    "store(view, tile)");
    Term term = parse_expression(p);
    if (sign->text[1]) {
        Op op = operator_from_text((char[]){sign->text[0], '\0'}, false)->op;
        term = term_map(p, sign, op, 2, (Term[]){target, term});
    }
    Value value = term_value_as(p, term, ir_type(p->b, target.value).element);
    IR(parser_at(p, sign), OP_ASSIGN, target.value, value);
}

static void expression_statement(Parser *p)
{
    if (p->token->kind == TOKEN_NAME && token_is(p->token + 1, "=") && !scope_find(&p->scope, p->token->text))
        parser_fail(p, p->token, "'%s' is not declared here; start the line with let or var", p->token->text);
    const Term *first = scope_find(&p->scope, p->token->text);
    bool calls_def = first && first->definition && token_is(p->token + 1, "(");
    Term term = parse_expression(p);
    bool has_effect = calls_def || ir_type(p->b, term.value).kind == KIND_STAGE;
    if (is_assignment(p->token))
        assignment(p, term);
    else if (!has_effect && (term.value || term.type || term.definition))
        parser_fail(p, term.token, "this value is thrown away; name it with let, or assign it to a variable");
}

enum { OUTERMOST = 1, AFTER_LAUNCH = 2 };

static const struct {
    const char *keyword;
    void (*parse)(Parser *p); /* starts after the keyword */
    unsigned place;
} statements[] = {
    {"let", let, 0},
    {"var", var, AFTER_LAUNCH},
    {"for", for_loop, AFTER_LAUNCH},
    {"if", conditional, AFTER_LAUNCH},
    {"role", role, AFTER_LAUNCH},
    {"when", when, 0},
    {"unroll", unroll, 0},
    {"require", require, 0},
    {"def", def, OUTERMOST},
    {"param", param, OUTERMOST},
    {"scalar", scalar, OUTERMOST},
    {"tensor", tensor, OUTERMOST},
    {"launch", launch, OUTERMOST},
    {"grid", grid, OUTERMOST},
    {"shared", shared, OUTERMOST | AFTER_LAUNCH},
    {"pipe", pipe_declaration, OUTERMOST | AFTER_LAUNCH},
};

static void statement(Parser *p)
{
    const Token *first = p->token;
    take_note(p);
    if (token_is(first, "return"))
        parser_fail(p, first, "'return' can only be the last line of a def");

    Suggestion suggestion = {.word = first->text};
    bool assigns = first->kind == TOKEN_NAME && is_assignment(first + 1);
    for (int i = 0; i < COUNT_OF(statements) && !assigns; i++) {
        if (!token_is(first, statements[i].keyword))
            continue;
        if ((statements[i].place & OUTERMOST) && (p->b->depth || p->scope.hidden_to))
            parser_fail(p, first, "'%s' must stand outside every role, loop, if and def", first->text);
        if (statements[i].place & AFTER_LAUNCH)
            parser_need_launch(p, first);
        parser_next(p);
        statements[i].parse(p);
        end_line(p);
        return;
    }
    if (first->kind == TOKEN_NAME && first[1].kind == TOKEN_NAME) {
        for (int i = 0; i < COUNT_OF(statements); i++)
            suggestion_offer(&suggestion, statements[i].keyword);
        parser_fail(p, first, "no statement starts with '%s'%s", first->text,
                    suggestion_text(p->b->arena, &suggestion, ""));
    }
    expression_statement(p);
    end_line(p);
}

/* ---- Files ---- */

/* Checked ahead of the lexer, so that another kind of file, or a later version's, is named as such. */
static void check_version(Arena *arena, const Module *module)
{
    static const char word[] = "tilegen ";
    const char *line = module->source, *start = line + strspn(line, " \t\r");
    if (lines_end_in_cr(line))
        ir_fail_at(arena, module, 1, 1 + (int)strcspn(line, "\r"),
                   "the lines end in CR alone: save them with LF or CRLF");
    int number = 1;
    while ((*start == '\n' || *start == '#') && strchr(start, '\n')) {
        line = strchr(start, '\n') + 1;
        start = line + strspn(line, " \t\r");
        number++;
    }
    int column = 1 + (int)(start - line);
    if (strncmp(start, word, strlen(word)) != 0)
        ir_fail_at(arena, module, number, column, "the first line of a tile kernel must be: tilegen %d",
                   GRAMMAR_VERSION);
    const char *version = start + strlen(word);
    if (strtol(version, NULL, 10) != GRAMMAR_VERSION)
        ir_fail_at(arena, module, number, column + (int)strlen(word),
                   "this tilegen reads version %d of the language, not '%.*s'", GRAMMAR_VERSION,
                   min_int((int)strcspn(version, "\r\n"), 20), version);
}

static void heading(Parser *p)
{
    parser_expect(p, "tilegen");
    if (p->token->kind != TOKEN_INTEGER)
        parser_fail_expected(p, "a whole version number");
    parser_next(p);
    end_line(p);
    if (!token_is(p->token, "kernel"))
        parser_fail_expected(p, "the kernel's name, as in: kernel matmul");
    p->b->module->description = parser_next(p)->note;
    p->b->module->name = new_name(p)->text;
    end_line(p);
}

Module *ir_parse(Arena *arena, const char *text, const char *file, const tg_define *defines, int define_count)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    for (int i = 0; i < define_count; i++)
        if (!defines[i].name || !defines[i].value)
            arena_fail(arena, TG_ERROR_INPUT, "define %d needs both a name and a value", i);

    Parser *p = ARENA_NEW(arena, Parser, 1);
    p->b = ir_begin(arena, "kernel");
    p->defines = defines;
    p->define_count = define_count;
    Module *module = p->b->module;
    module->file = arena_format(arena, "%s", file ? file : "kernel.tile");
    module->source = arena_string(arena, text, strlen(text));
    check_version(arena, module);
    p->token = lex(arena, module);

    heading(p);
    while (p->token->kind != TOKEN_END)
        statement(p);
    if (!p->launched)
        parser_fail(p, p->token, "the kernel needs a launch line, such as: launch warps 4");
    if (!module->grid)
        parser_fail(p, p->token, "the kernel needs a grid line, which says how many programs run: grid 1");
    check_defines_are_used(p);
    return module;
}
