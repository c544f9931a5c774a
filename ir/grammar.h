/* What the parser and the printer must agree on: operators, reserved words, and which names are visible. */
#ifndef IR_GRAMMAR_H
#define IR_GRAMMAR_H

#include "ir/ir.h"

enum { GRAMMAR_VERSION = 1, DEFAULT_ALIGN = 16 };

/* Unlike in C, the bit operators bind more tightly than comparisons. */
typedef enum Precedence {
    BINDS_CHOICE,
    BINDS_EITHER,
    BINDS_BOTH,
    BINDS_COMPARISON,
    BINDS_OR,
    BINDS_XOR,
    BINDS_AND,
    BINDS_SHIFT,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_PREFIX,
    BINDS_POSTFIX,
} Precedence;

typedef struct Operator {
    const char *text;
    Op op;
    Precedence binds;
    bool swapped; /* a > b is b < a */
    bool logical; /* only for bools */
} Operator;

/* Both give NULL if there is none. */
const Operator *operator_from_text(const char *text, bool prefix);
const Operator *operator_for(Op op, bool swapped, bool logical);

/* Only the canonical names are types in source. TG_TYPE_DEFAULT for any other word. */
tg_type grammar_type(const char *word);

bool grammar_is_reserved(const char *word);

typedef struct ScopeEntry {
    const char *name;
    void *meaning;
    int previous; /* in its bucket, from 1 */
} ScopeEntry;

/* A stack of names. Zero is an empty one. */
typedef struct Scope {
    ScopeEntry *entries;
    int count, capacity;
    int hidden_from, hidden_to; /* entries that scope_find passes over */
    int buckets[1024];
} Scope;

void scope_add(Arena *arena, Scope *scope, const char *name, void *meaning);
void *scope_find(const Scope *scope, const char *name);

/* Forgets all but the first `count` names. */
void scope_truncate(Scope *scope, int count);

static inline bool scope_hides(const Scope *scope, int index)
{
    return index >= scope->hidden_from && index < scope->hidden_to;
}

#endif
