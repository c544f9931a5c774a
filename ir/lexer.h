/* Tokens of .tile files and of epilogues. Everything here runs inside arena_run. */
#ifndef IR_LEXER_H
#define IR_LEXER_H

#include "ir/ir.h"

enum { LEXER_MAX_BYTES = 4 << 20, LEXER_MAX_NAME = 128, LEXER_MAX_BRACKETS = 100 };

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_NEWLINE, /* never inside ( ) or [ ], nor after an operator or a comma */
    TOKEN_NAME,
    TOKEN_INTEGER,
    TOKEN_REAL,
    TOKEN_STRING,
    TOKEN_SYMBOL,
} TokenKind;

typedef struct Token {
    TokenKind kind;
    int line, column;
    int length_to_partner; /* tokens from an opening bracket to the one that closes it */
    bool after_blank_line;
    const char *text; /* a string's has no quotes */
    const char *note; /* the comment lines right above it, or NULL */
    Constant number;
} Token;

/* The tokens of module->source, up to a TOKEN_END. Their brackets are balanced. */
const Token *lex(Arena *arena, const Module *module);

static inline bool token_is(const Token *token, const char *text)
{
    return token->text[0] == text[0] && token->kind != TOKEN_STRING && strcmp(token->text, text) == 0;
}

/* For messages: 'x', or such as "the end of the line". */
const char *token_describe(Arena *arena, const Token *token);

bool is_name_start(char c);
bool is_name_part(char c);

/* Finds the known word that a misspelt one most likely stands for. Start with {word}. */
typedef struct Suggestion {
    const char *word;
    const char *best; /* NULL while nothing is close */
    int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *known);

/* "; did you mean 'x'?", or else `otherwise`. */
const char *suggestion_text(Arena *arena, const Suggestion *suggestion, const char *otherwise);

#endif
