/* What the two halves of the .tile parser share: parse.c reads statements, parse_expression.c expressions.
 *
 * There is no syntax tree. Each construct goes straight to the builder, whose folding is also the language's
 * compile-time arithmetic. `unroll` and `def` read their tokens again, and `when` jumps over them. */
#ifndef IR_PARSER_H
#define IR_PARSER_H

#include "ir/builder.h"
#include "ir/grammar.h"
#include "ir/lexer.h"

enum {
    PARSER_MAX_NESTING = 40, /* of expressions, blocks and calls together, so that small stacks suffice */
    PARSER_MAX_OPERANDS = 16,
    PARSER_MAX_UNROLL = 1024,
    PARSER_MAX_TOKENS_READ = 1 << 22,
};

typedef struct Definition {
    const Token *parameters[PARSER_MAX_OPERANDS];
    int parameter_count;
    const Token *body;
    int visible_names; /* those declared before it */
} Definition;

/* What an expression or a name stands for: a value, a type or a def, or nothing if all are zero. */
typedef struct Term {
    Value value;
    bool loose; /* a real number whose type is not settled yet, held as an f64 constant */
    tg_type type;
    const Definition *definition;
    const Token *token; /* where it starts, or where the name was declared */
} Term;

typedef struct Parser {
    Builder *b;
    const Token *token; /* the next one */
    Scope scope;
    int nesting, tokens_read;
    bool launched;
    Term arguments[PARSER_MAX_NESTING + 1][PARSER_MAX_OPERANDS]; /* of the call at each level of nesting */

    const tg_define *defines;
    int define_count;
    Scope params;
    Scope fields; /* the tiles of every pipe, as "PIPE.name" where PIPE is the node's index */
} Parser;

_Noreturn void parser_fail(const Parser *p, const Token *at, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void parser_fail_expected(const Parser *p, const char *what);

const Token *parser_next(Parser *p);
bool parser_accept(Parser *p, const char *text);
const Token *parser_expect(Parser *p, const char *text);
const Token *parser_expect_name(Parser *p, const char *what);

/* Adds one to `nesting`, which the caller takes back. */
void parser_descend(Parser *p);

/* The builder, set to give this token's place to new nodes and errors. */
Builder *parser_at(Parser *p, const Token *token);

void parser_need_launch(const Parser *p, const Token *at);

/* A loose number becomes an f32. */
Value term_value(Parser *p, Term term);

/* An elementwise op, in which loose numbers take the type of the other operands. */
Term term_map(Parser *p, const Token *at, Op op, int count, const Term *operands);

/* Rounds a loose number to `type`, if that is f32 or f64. */
Value term_value_as(Parser *p, Term term, tg_type type);

Term parse_expression(Parser *p);
Value parse_value(Parser *p);

/* These must be known at compile time. `what` names the thing in messages. */
int parse_int(Parser *p, const char *what, int least, int most);
bool parse_bool(Parser *p, const char *what);
tg_type parse_type(Parser *p);

/* Reads a def's body with its parameters bound, and gives what it returns. */
Term parse_expansion(Parser *p, const Definition *definition, const Term *arguments);

#endif
