/* PTX text as tokens. */
#ifndef RUNTIME_SIM_TOKENS_H
#define RUNTIME_SIM_TOKENS_H

#include "base/arena.h"

typedef enum PtxTokenKind { PTX_END, PTX_NAME, PTX_DIRECTIVE, PTX_NUMBER, PTX_STRING, PTX_MARK } PtxTokenKind;

/* Stands on one token. An opcode with all its modifiers is one name. */
typedef struct Tokens {
    Arena *arena;
    PtxTokenKind kind;
    const char *start;
    size_t length;
    int line;
    const char *origin; /* the latest comment that reads "line N: ..." */
} Tokens;

Tokens tokens_start(Arena *arena, const char *text);
void tokens_next(Tokens *tokens);
bool tokens_at(const Tokens *tokens, const char *text);
bool tokens_accept(Tokens *tokens, const char *text);
void tokens_expect(Tokens *tokens, const char *text);

/* These take a token of their kind, or fail. */
const char *tokens_name(Tokens *tokens);
uint64_t tokens_integer(Tokens *tokens);
int tokens_count(Tokens *tokens, int limit);

_Noreturn void tokens_fail(const Tokens *tokens, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void tokens_fail_expected(const Tokens *tokens, const char *what);

#endif
