#include "ir/lexer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"

typedef struct Lexer {
    Arena *arena;
    const Module *module;
    const char *at, *line_start;
    int line;
    Token *tokens;
    int count, capacity;
    int open[LEXER_MAX_BRACKETS], depth;
    Text note; /* its data is NULL while no comment is waiting */
    bool line_is_blank, after_blank_line;
} Lexer;

/* Longer ones first. */
static const char *const symbols[] = {
    "(",  ")",  ",",  "[",  "]",  "{",  "}",  "..", "+:", "+=", "-=", "*=", "/=",
    "**", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+",  "-",  "*",  "/",
    "%",  "&",  "|",  "^",  "~",  "!",  "<",  ">",  "=",  "?",  ":",  "."};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool is_name_start(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool is_name_part(char c)
{
    return is_name_start(c) || is_digit(c);
}

#define FAIL_HERE(lexer, ...)                                                                                \
    ir_fail_at((lexer)->arena, (lexer)->module, (lexer)->line, (int)((lexer)->at - (lexer)->line_start) + 1, \
               __VA_ARGS__)

static Token *add_token(Lexer *lexer, TokenKind kind, const char *text)
{
    lexer->tokens = arena_grow(lexer->arena, lexer->tokens, lexer->count, &lexer->capacity, sizeof(Token));
    Token *token = &lexer->tokens[lexer->count++];
    *token = (Token){.kind = kind,
                     .line = lexer->line,
                     .column = (int)(lexer->at - lexer->line_start) + 1,
                     .after_blank_line = lexer->after_blank_line,
                     .text = text,
                     .note = lexer->note.data};
    lexer->note.data = NULL;
    lexer->line_is_blank = lexer->after_blank_line = false;
    return token;
}

static bool statement_may_end(const Lexer *lexer)
{
    if (lexer->count == 0 || (lexer->depth && !token_is(&lexer->tokens[lexer->open[lexer->depth - 1]], "{")))
        return false;
    const Token *last = &lexer->tokens[lexer->count - 1];
    return last->kind == TOKEN_SYMBOL ? strchr(")]}", last->text[0]) != NULL : last->kind != TOKEN_NEWLINE;
}

static void newline(Lexer *lexer)
{
    if (lexer->line_is_blank) {
        lexer->note.data = NULL;
        lexer->after_blank_line = true;
    } else if (statement_may_end(lexer)) {
        add_token(lexer, TOKEN_NEWLINE, "\n");
    }
    lexer->line_start = ++lexer->at;
    lexer->line++;
    lexer->line_is_blank = true;
}

static void comment(Lexer *lexer)
{
    const char *start = lexer->at + 1 + (lexer->at[1] == ' ');
    lexer->at = strchrnul(start, '\n');
    if (!lexer->line_is_blank)
        return;
    if (lexer->note.data)
        text_add(&lexer->note, "\n");
    else
        lexer->note = text_new(lexer->arena);
    text_append(&lexer->note, start, (size_t)(lexer->at - start) - (lexer->at[-1] == '\r'));
    lexer->line_is_blank = false;
}

static void name(Lexer *lexer)
{
    size_t length = 0;
    while (is_name_part(lexer->at[length]))
        length++;
    if (length > LEXER_MAX_NAME)
        FAIL_HERE(lexer, "this name has %zu characters, and the limit is %d", length, LEXER_MAX_NAME);
    add_token(lexer, TOKEN_NAME, arena_string(lexer->arena, lexer->at, length));
    lexer->at += length;
}

static void number(Lexer *lexer)
{
    const char *end = lexer->at;
    bool hex = end[0] == '0' && (end[1] == 'x' || end[1] == 'X');
    while (is_name_part(*end) || (*end == '.' && end[1] != '.') ||
           (!hex && (*end == '+' || *end == '-') && (end[-1] == 'e' || end[-1] == 'E')))
        end++;
    const char *text = arena_string(lexer->arena, lexer->at, (size_t)(end - lexer->at));
    bool real = !hex && strpbrk(text, ".eE");

    Constant value;
    const char *rest;
    errno = 0;
    if (real)
        value.real = parse_real(text, &rest);
    else
        value.integer = strtoll(text, (char **)&rest, hex ? 16 : 10);
    if (*rest)
        FAIL_HERE(lexer, "'%.40s' is not a number; write one such as 12, 0x1f, 0.5 or 1e-3", text);
    if (real ? isinf(value.real) : errno == ERANGE)
        FAIL_HERE(lexer, "%.40s does not fit in %s", text,
                  real ? "f64; infinity is written inf" : "i64; add a point to make it a real number");
    add_token(lexer, real ? TOKEN_REAL : TOKEN_INTEGER, text)->number = value;
    lexer->at = end;
}

static void string(Lexer *lexer)
{
    size_t length = strcspn(lexer->at + 1, "\"\n");
    if (lexer->at[1 + length] != '"')
        FAIL_HERE(lexer, "this string needs a closing \" on the same line");
    add_token(lexer, TOKEN_STRING, arena_string(lexer->arena, lexer->at + 1, length));
    lexer->at += length + 2;
}

static void match_bracket(Lexer *lexer, char bracket)
{
    static const char opening[] = "([{", closing[] = ")]}";
    if (strchr(opening, bracket)) {
        if (lexer->depth == LEXER_MAX_BRACKETS)
            FAIL_HERE(lexer, "brackets nest more than %d deep", LEXER_MAX_BRACKETS);
        lexer->open[lexer->depth++] = lexer->count;
    } else if (strchr(closing, bracket)) {
        if (lexer->depth == 0)
            FAIL_HERE(lexer, "this '%c' closes nothing", bracket);
        int index = lexer->open[--lexer->depth];
        Token *opener = &lexer->tokens[index];
        if (closing[strchr(opening, opener->text[0]) - opening] != bracket)
            ir_fail_at(lexer->arena, lexer->module, opener->line, opener->column,
                       "this '%s' is still open at the '%c' on line %d", opener->text, bracket, lexer->line);
        opener->length_to_partner = lexer->count - index;
    }
}

static void symbol(Lexer *lexer)
{
    char c = *lexer->at;
    if (c == '/' && (lexer->at[1] == '/' || lexer->at[1] == '*'))
        FAIL_HERE(lexer, "there is no '%.2s'; a comment starts with #, and / divides", lexer->at);
    for (int i = 0; i < COUNT_OF(symbols); i++) {
        const char *text = symbols[i];
        if (text[0] == c && (!text[1] || text[1] == lexer->at[1])) {
            match_bracket(lexer, c);
            add_token(lexer, TOKEN_SYMBOL, text);
            lexer->at += strlen(text);
            return;
        }
    }
    if (c > ' ' && c <= '~')
        FAIL_HERE(lexer, "unexpected character '%c'", c);
    FAIL_HERE(lexer, "unexpected byte 0x%02x; outside comments, use plain ASCII", (unsigned char)c);
}

const Token *lex(Arena *arena, const Module *module)
{
    size_t bytes = strlen(module->source);
    if (bytes > LEXER_MAX_BYTES)
        arena_fail(arena, TG_ERROR_INPUT, "%s has %zu bytes, and the limit is %d", module->file, bytes,
                   LEXER_MAX_BYTES);
    Lexer lexer = {.arena = arena,
                   .module = module,
                   .at = module->source,
                   .line_start = module->source,
                   .line = 1,
                   .line_is_blank = true};
    for (char c; (c = *lexer.at);) {
        if (c == ' ' || c == '\t' || c == '\r')
            lexer.at++;
        else if (c == '\n')
            newline(&lexer);
        else if (c == '#')
            comment(&lexer);
        else if (is_name_start(c))
            name(&lexer);
        else if (is_digit(c) || (c == '.' && is_digit(lexer.at[1])))
            number(&lexer);
        else if (c == '"')
            string(&lexer);
        else
            symbol(&lexer);
    }
    if (lexer.depth) {
        const Token *opener = &lexer.tokens[lexer.open[lexer.depth - 1]];
        ir_fail_at(arena, module, opener->line, opener->column, "this '%s' is never closed", opener->text);
    }
    add_token(&lexer, TOKEN_END, "");
    return lexer.tokens;
}

const char *token_describe(Arena *arena, const Token *token)
{
    switch (token->kind) {
    case TOKEN_END:
        return "the end of the text";
    case TOKEN_NEWLINE:
        return "the end of the line";
    case TOKEN_STRING:
        return "a string";
    default:
        return arena_format(arena, "'%.*s'", LEXER_MAX_NAME, token->text);
    }
}

/* Letters to add, drop, change or swap with a neighbour. */
static int edit_distance(const char *a, const char *b, int limit)
{
    while (*a && (*a | ' ') == (*b | ' ') && *b) {
        a++;
        b++;
    }
    if (!*a || !*b)
        return (int)(strlen(a) + strlen(b));
    if (limit == 0)
        return 1;
    int least = min_int(edit_distance(a + 1, b, limit - 1), edit_distance(a, b + 1, limit - 1));
    int skip = a[0] == b[1] && a[1] == b[0] ? 2 : 1;
    return 1 + min_int(least, edit_distance(a + skip, b + skip, limit - 1));
}

void suggestion_offer(Suggestion *suggestion, const char *known)
{
    int limit = min_int((int)strlen(suggestion->word) / 3, 2);
    int distance = edit_distance(suggestion->word, known, limit);
    if (distance <= limit && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(Arena *arena, const Suggestion *suggestion, const char *otherwise)
{
    return suggestion->best ? arena_format(arena, "; did you mean '%s'?", suggestion->best) : otherwise;
}
