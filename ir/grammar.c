#include "ir/grammar.h"

#include <xxhash.h>

static const Operator operators[] = {
    {"||", OP_OR, BINDS_EITHER, false, true},      {"&&", OP_AND, BINDS_BOTH, false, true},
    {"<", OP_LT, BINDS_COMPARISON, false, false},  {">", OP_LT, BINDS_COMPARISON, true, false},
    {"<=", OP_LE, BINDS_COMPARISON, false, false}, {">=", OP_LE, BINDS_COMPARISON, true, false},
    {"==", OP_EQ, BINDS_COMPARISON, false, false}, {"!=", OP_NE, BINDS_COMPARISON, false, false},
    {"|", OP_OR, BINDS_OR, false, false},          {"^", OP_XOR, BINDS_XOR, false, false},
    {"&", OP_AND, BINDS_AND, false, false},        {"<<", OP_SHL, BINDS_SHIFT, false, false},
    {">>", OP_SHR, BINDS_SHIFT, false, false},     {"+", OP_ADD, BINDS_SUM, false, false},
    {"-", OP_SUB, BINDS_SUM, false, false},        {"*", OP_MUL, BINDS_PRODUCT, false, false},
    {"/", OP_DIV, BINDS_PRODUCT, false, false},    {"%", OP_REM, BINDS_PRODUCT, false, false},
    {"-", OP_NEG, BINDS_PREFIX, false, false},     {"!", OP_NOT, BINDS_PREFIX, false, true},
    {"~", OP_NOT, BINDS_PREFIX, false, false},
};

static const char *const reserved_words[] = {"def", "else",   "false", "for",  "if",     "in",  "inf", "let",
                                             "nan", "return", "role",  "true", "unroll", "var", "when"};

const Operator *operator_from_text(const char *text, bool prefix)
{
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].text[0] == text[0] && (operators[i].binds == BINDS_PREFIX) == prefix &&
            strcmp(operators[i].text, text) == 0)
            return &operators[i];
    return NULL;
}

const Operator *operator_for(Op op, bool swapped, bool logical)
{
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].op == op && operators[i].swapped == swapped && (logical || !operators[i].logical))
            return &operators[i];
    return NULL;
}

tg_type grammar_type(const char *word)
{
    for (tg_type type = TG_F16; type_is_valid(type); type++)
        if (strcmp(word, type_name(type)) == 0)
            return type;
    return TG_TYPE_DEFAULT;
}

bool grammar_is_reserved(const char *word)
{
    for (int i = 0; i < COUNT_OF(reserved_words); i++)
        if (strcmp(word, reserved_words[i]) == 0)
            return true;
    return grammar_type(word) != TG_TYPE_DEFAULT;
}

static size_t bucket_of(const Scope *scope, const char *name)
{
    return XXH32(name, strlen(name), 0) % COUNT_OF(scope->buckets);
}

void scope_add(Arena *arena, Scope *scope, const char *name, void *meaning)
{
    int *bucket = &scope->buckets[bucket_of(scope, name)];
    scope->entries = arena_grow(arena, scope->entries, scope->count, &scope->capacity, sizeof(ScopeEntry));
    scope->entries[scope->count++] = (ScopeEntry){name, meaning, *bucket};
    *bucket = scope->count;
}

void *scope_find(const Scope *scope, const char *name)
{
    for (int at = scope->buckets[bucket_of(scope, name)]; at; at = scope->entries[at - 1].previous)
        if (!scope_hides(scope, at - 1) && strcmp(scope->entries[at - 1].name, name) == 0)
            return scope->entries[at - 1].meaning;
    return NULL;
}

void scope_truncate(Scope *scope, int count)
{
    while (scope->count > count) {
        const ScopeEntry *entry = &scope->entries[--scope->count];
        scope->buckets[bucket_of(scope, entry->name)] = entry->previous;
    }
}
