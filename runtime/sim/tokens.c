#include "runtime/sim/tokens.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_part(char c)
{
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

void tokens_fail(const Tokens *tokens, const char *format, ...)
{
    Text text = text_new(tokens->arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    arena_fail(tokens->arena, TG_ERROR_INPUT, "PTX line %d: %s", tokens->line, text.data);
}

void tokens_fail_expected(const Tokens *tokens, const char *what)
{
    if (tokens->kind == PTX_END)
        tokens_fail(tokens, "expected %s, but the text ends", what);
    tokens_fail(tokens, "expected %s, found '%.*s'", what, tokens->length < 60 ? (int)tokens->length : 60,
                tokens->start);
}

static const char *skip_blanks(Tokens *tokens, const char *at)
{
    for (;;) {
        if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n') {
            tokens->line += *at++ == '\n';
        } else if (at[0] == '/' && at[1] == '/') {
            if (strncmp(at, "// line ", 8) == 0 && is_digit(at[8]))
                tokens->origin = at + 3;
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end)
                tokens_fail(tokens, "this comment never ends");
            while (at < end + 2)
                tokens->line += *at++ == '\n';
        } else {
            return at;
        }
    }
}

static const char *end_of_name(const char *at, bool takes_dots)
{
    for (;;) {
        if (is_name_part(*at) || (takes_dots && *at == '.'))
            at++;
        else if (at[0] == ':' && at[1] == ':')
            at += 2;
        else
            return at;
    }
}

void tokens_next(Tokens *tokens)
{
    const char *start = skip_blanks(tokens, tokens->start + tokens->length), *end = start + 1;
    if (!*start) {
        tokens->kind = PTX_END;
        end = start;
    } else if (is_digit(*start)) {
        tokens->kind = PTX_NUMBER;
        end = end_of_name(end, true);
        if (memchr(start, '.', (size_t)(end - start)) && (end[-1] | 32) == 'e' &&
            (*end == '-' || *end == '+'))
            end = end_of_name(end + 1, false);
    } else if (is_name_part(*start) || *start == '%' || *start == '.') {
        tokens->kind = *start == '.' ? PTX_DIRECTIVE : PTX_NAME;
        end = end_of_name(end, tokens->kind == PTX_NAME);
    } else if (*start == '"') {
        tokens->kind = PTX_STRING;
        for (; *end != '"'; end += end[0] == '\\' && end[1] ? 2 : 1)
            if (!*end || *end == '\n')
                tokens_fail(tokens, "this string never ends");
        end++;
    } else {
        tokens->kind = PTX_MARK;
    }
    tokens->start = start;
    tokens->length = (size_t)(end - start);
}

Tokens tokens_start(Arena *arena, const char *text)
{
    Tokens tokens = {.arena = arena, .start = text, .line = 1};
    tokens_next(&tokens);
    return tokens;
}

bool tokens_at(const Tokens *tokens, const char *text)
{
    return tokens->start[0] == text[0] && strncmp(tokens->start, text, tokens->length) == 0 &&
           !text[tokens->length];
}

bool tokens_accept(Tokens *tokens, const char *text)
{
    bool found = tokens_at(tokens, text);
    if (found)
        tokens_next(tokens);
    return found;
}

void tokens_expect(Tokens *tokens, const char *text)
{
    if (!tokens_accept(tokens, text))
        tokens_fail_expected(tokens, arena_format(tokens->arena, "'%s'", text));
}

const char *tokens_name(Tokens *tokens)
{
    if (tokens->kind != PTX_NAME)
        tokens_fail_expected(tokens, "a name");
    const char *name = arena_string(tokens->arena, tokens->start, tokens->length);
    tokens_next(tokens);
    return name;
}

uint64_t tokens_integer(Tokens *tokens)
{
    if (tokens->kind != PTX_NUMBER)
        tokens_fail_expected(tokens, "an integer");
    bool binary = tokens->start[0] == '0' && (tokens->start[1] | 32) == 'b';
    char *end;
    errno = 0;
    uint64_t value = strtoull(tokens->start + (binary ? 2 : 0), &end, binary ? 2 : 0);
    if (errno || end + (*end == 'U') != tokens->start + tokens->length)
        tokens_fail_expected(tokens, "an integer of at most 64 bits");
    tokens_next(tokens);
    return value;
}

int tokens_count(Tokens *tokens, int limit)
{
    Tokens before = *tokens;
    uint64_t value = tokens_integer(tokens);
    if (value > (uint64_t)limit)
        tokens_fail(&before, "%llu is over the limit of %d", (unsigned long long)value, limit);
    return (int)value;
}
