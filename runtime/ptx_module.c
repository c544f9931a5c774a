/* The module is the inline assembly of an unused function. It closes that function first, and ends by opening
 * another for the compiler's own closing brace. ptxas drops both. */
#include "runtime/ptx_module.h"

#include <stdlib.h>

#define OPENING "ret; } // the module follows"

static bool begins(const char *line, const char *directive)
{
    return strncmp(line + strspn(line, " \t"), directive, strlen(directive)) == 0;
}

static void add_quoted(Text *text, const char *line, size_t length)
{
    text_add(text, "\"");
    for (const char *at = line; at < line + length; at++) {
        text_add(text, *at == '%' ? "%" : *at == '"' || *at == '\\' || *at == '?' ? "\\" : "");
        text_append(text, (unsigned char)*at < ' ' || (unsigned char)*at > '~' ? " " : at, 1);
    }
    text_add(text, "\\n\"\n");
}

Text ptx_module_as_cuda(Arena *arena, const char *ptx, bool line_info)
{
    Text text = text_new(arena), body = text_new(arena);
    for (const char *line = ptx; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        const char *file = line_info && begins(line, ".file") ? memchr(line, '"', length) : NULL;
        /* NVRTC writes these directives itself. */
        bool dropped =
            file || begins(line, ".version") || begins(line, ".target") || begins(line, ".address_size");
        if (file)
            text_format(&text, "#line 1 \"%.*s\"\n", (int)strcspn(file + 1, "\"\\\r\n"), file + 1);
        add_quoted(&body, line, dropped ? 0 : length);
        line += length;
    }
    text_add(&text,
             "__device__ __attribute__((used)) void before_module() { asm volatile(\"" OPENING "\\n\"\n");
    text_append(&text, body.data, body.length);
    /* Only an asm with an operand reads %% as a percent sign. */
    text_add(&text, "\".func after_module() {\" :: \"n\"(0)); }\n");
    return text;
}

Text ptx_module_complaints(Arena *arena, const char *message, const char *compiled)
{
    const char *opening = strstr(compiled, OPENING);
    long lines_before = 1;
    for (const char *at = compiled; opening && at < opening; at++)
        lines_before += *at == '\n';
    Text text = text_new(arena);
    for (const char *at = message; (at = strstr(at, ", line "));) {
        char *rest;
        long line = strtol(at + strlen(", line "), &rest, 10) - lines_before;
        text_format(&text, "%sline %ld%.*s", text.length ? "\n" : "", line, (int)strcspn(rest, "\n"), rest);
        at = rest;
    }
    if (text.length == 0)
        text_add(&text, message);
    return text;
}
