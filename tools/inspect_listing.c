/* Just enough of PTX and of nvdisasm's output to count instructions and follow branches. Neither reader
 * judges its input: ptxas does that. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/inspect.h"

#define ORIGIN_COMMENT "// line "

typedef struct Scanner {
    Arena *arena;
    Listing *listing;
    const char *at;
    int line, origin;
} Scanner;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int number_at(const char *text, char **end)
{
    long number = strtol(text, end, 10);
    return number < 0 || number > INT_MAX ? 0 : (int)number;
}

static void add_statement(Scanner *s, Statement statement)
{
    Listing *listing = s->listing;
    listing->statements =
        arena_grow(s->arena, listing->statements, listing->count, &listing->capacity, sizeof statement);
    statement.origin = s->origin;
    listing->statements[listing->count++] = statement;
}

static void advance(Scanner *s, size_t count)
{
    for (; count > 0 && *s->at; count--)
        s->line += *s->at++ == '\n';
}

/* Comments too. */
static void skip_blanks(Scanner *s)
{
    for (;;) {
        advance(s, strspn(s->at, " \t\r\n"));
        if (starts_with(s->at, ORIGIN_COMMENT))
            s->origin = number_at(s->at + strlen(ORIGIN_COMMENT), NULL);
        const char *end = starts_with(s->at, "/*") ? strstr(s->at + 2, "*/") : NULL;
        if (end)
            advance(s, (size_t)(end + 2 - s->at));
        else if (starts_with(s->at, "//"))
            advance(s, strcspn(s->at, "\n"));
        else if (starts_with(s->at, "/*"))
            advance(s, SIZE_MAX);
        else
            return;
    }
}

/* A word, a string or one other character; empty at the end. */
static const char *next_token(Scanner *s)
{
    skip_blanks(s);
    const char *start = s->at, *end = start;
    while (isalnum((unsigned char)*end) || (*end && strchr("_$%.", *end)) || starts_with(end, "::"))
        end += *end == ':' ? 2 : 1;
    if (*start == '"')
        end += 1 + strcspn(start + 1, "\"\n");
    if (*end && (end == start || *start == '"'))
        end++;
    advance(s, (size_t)(end - start));
    return arena_string(s->arena, start, (size_t)(end - start));
}

static bool accept(Scanner *s, char character)
{
    skip_blanks(s);
    bool found = *s->at == character;
    advance(s, found);
    return found;
}

/* From the first token of a label or an instruction on, in PTX and SASS alike. */
static void read_statement(Scanner *s, const char *token)
{
    Statement statement = {.line = s->line, .guarded = *token == '@'};
    if (accept(s, ':')) {
        statement.label = token;
        add_statement(s, statement);
        return;
    }
    if (statement.guarded) {
        accept(s, '!');
        next_token(s);
        token = next_token(s);
    }
    bool branches = strncasecmp(token, "bra", 3) == 0;
    for (const char *operand; *(operand = next_token(s)) && *operand != ';';) {
        statement.guarded |= branches && *operand == ',';
        if (branches && *operand != ')')
            statement.label = operand;
    }
    statement.opcode = token;
    if (isalpha((unsigned char)*token))
        add_statement(s, statement);
}

/* ---- PTX ---- */

/* Code that was inlined from another file keeps the line of its call. */
static void read_location(Scanner *s)
{
    char *end;
    const char *inlined = memmem(s->at, strcspn(s->at, "\n"), "inlined_at", strlen("inlined_at"));
    if (number_at(inlined ? inlined + strlen("inlined_at") : s->at, &end) == 1)
        s->origin = number_at(end, NULL);
    advance(s, strcspn(s->at, "\n"));
}

static void read_kernel(Scanner *s)
{
    for (const char *token; *(token = next_token(s)) && *token != '{';) {
        if (strcmp(token, ".maxntid") != 0 && strcmp(token, ".reqntid") != 0)
            continue;
        s->listing->threads = 1;
        do
            s->listing->threads =
                min_int(s->listing->threads * min_int(number_at(next_token(s), NULL), SHRT_MAX), SHRT_MAX);
        while (accept(s, ','));
    }
    s->origin = 0;
    const char *token;
    for (int depth = 1; depth > 0 && *(token = next_token(s));) {
        if (*token == '{' || *token == '}')
            depth += *token == '{' ? 1 : -1;
        else if (strcmp(token, ".loc") == 0)
            read_location(s);
        else if (*token != ';')
            read_statement(s, token);
    }
}

Listing listing_of_ptx(Arena *arena, const char *ptx, const char *entry)
{
    Listing listing = {.text = ptx};
    Scanner s = {.arena = arena, .listing = &listing, .at = ptx, .line = 1};
    Text entries = text_new(arena);
    for (const char *token; *(token = next_token(&s));) {
        if (strcmp(token, ".target") == 0)
            listing.target = next_token(&s);
        if (strcmp(token, ".entry") != 0)
            continue;
        const char *name = next_token(&s);
        text_format(&entries, "%s%s", entries.length ? ", " : "", name);
        if (!listing.entry && (!entry || strcmp(name, entry) == 0)) {
            listing.entry = name;
            read_kernel(&s);
        }
    }
    listing.entries = entries.data;
    return listing;
}

const char *ptx_with_own_lines(Arena *arena, const Listing *ptx)
{
    Text text = text_new(arena);
    int next = 0, line = 1;
    for (const char *at = ptx->text; *at; line++) {
        size_t length = strcspn(at, "\n");
        const char *first = at + strspn(at, " \t{");
        while (next < ptx->count && ptx->statements[next].line < line)
            next++;
        const Statement *statement = next < ptx->count ? &ptx->statements[next] : NULL;
        /* The line may begin with the end of an earlier statement, which nothing may interrupt. */
        if (statement && statement->line == line &&
            (*first == '@' || starts_with(first, ".reg") ||
             starts_with(first, statement->opcode ? statement->opcode : statement->label)))
            text_format(&text, ".loc 1 %d 0\n", line);
        if (!starts_with(first, ".file") && !(starts_with(first, ".loc") && isspace((unsigned char)first[4])))
            text_append(&text, at, length);
        text_add(&text, "\n");
        at += length + (at[length] == '\n');
    }
    text_add(&text, ".file 1 \"module.ptx\"\n");
    return text.data;
}

/* ---- SASS ---- */

static void close_stream(void *stream)
{
    fclose(stream);
}

static FILE *scratch_file(Cli *cli)
{
    FILE *stream = tmpfile();
    if (!stream)
        arena_fail(cli->arena, TG_ERROR_IO, "cannot make a temporary file for nvdisasm: %s", strerror(errno));
    cli_defer(cli, close_stream, stream);
    return stream;
}

static const char *disassemble(Cli *cli, const char *nvdisasm, const Text *cubin, const char **missing)
{
    FILE *input = scratch_file(cli), *output = scratch_file(cli);
    if (fwrite(cubin->data, 1, cubin->length, input) != cubin->length || fflush(input) != 0)
        arena_fail(cli->arena, TG_ERROR_IO, "cannot write a temporary file for nvdisasm: %s",
                   strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    char *words[] = {(char *)nvdisasm, "--print-code", "--print-line-info", "/dev/stdin", NULL};
    pid_t child;
    int status = 0, error = posix_spawnp(&child, nvdisasm, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        *missing = arena_format(
            cli->arena,
            "cannot run %s (%s): install the CUDA toolkit's, and put it on PATH or give --nvdisasm FILE",
            nvdisasm, strerror(error));
        return NULL;
    }
    if (waitpid(child, &status, 0) < 0 || status != 0) {
        *missing = arena_format(cli->arena, "%s failed; it must be as new as NVRTC", nvdisasm);
        return NULL;
    }
    size_t size = (size_t)lseek(fileno(output), 0, SEEK_END);
    char *text = arena_alloc(cli->arena, size + 1, 1);
    if (pread(fileno(output), text, size, 0) < 0)
        arena_fail(cli->arena, TG_ERROR_IO, "cannot read what nvdisasm wrote: %s", strerror(errno));
    return text;
}

/* Keeps the kernel's labels and instructions, without the wide gaps. */
static void read_sass_line(Scanner *s, Text *text, const char *line)
{
    const char *number = starts_with(line, "//## File") ? strstr(line, "\", line ") : NULL;
    if (number)
        s->origin = number_at(number + strlen("\", line "), NULL);
    const char *address_end = starts_with(line, "/*") ? strstr(line, "*/") : NULL;
    if (address_end) {
        s->at = address_end + 2 + strspn(address_end + 2, " ");
        text_format(text, "%.*s  %s\n", (int)(address_end - line - 2), line + 2, s->at);
    } else if (starts_with(line, ".L")) {
        s->at = line;
        text_format(text, "%s\n", line);
    } else {
        return;
    }
    s->line++;
    read_statement(s, next_token(s));
}

Listing listing_of_cubin(Cli *cli, const char *nvdisasm, const Text *cubin, const char *entry,
                         const char **missing)
{
    Listing listing = {.is_sass = true};
    const char *all = disassemble(cli, nvdisasm, cubin, missing);
    const char *at = all ? strstr(all, arena_format(cli->arena, "\n.text.%s:", entry)) : NULL;
    if (all && !at)
        *missing = arena_format(cli->arena, "%s printed no code for %s", nvdisasm, entry);
    if (!at)
        return listing;
    Scanner s = {.arena = cli->arena, .listing = &listing};
    Text text = text_new(cli->arena);
    while (*(at += strspn(at, " \t\n")) && !starts_with(at, "//---")) {
        size_t length = strcspn(at, "\n");
        read_sass_line(&s, &text, arena_string(cli->arena, at, length));
        at += length;
    }
    listing.text = text.data;
    return listing;
}
