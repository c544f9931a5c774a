/* The module is the inline assembly of an unused function. It closes that function first, and ends by opening
 * another for the compiler's own closing brace. ptxas drops both. */
#include "runtime/ptx_module.h"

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
        if (file)
            text_format(&text, "#line 1 %.*s\n", (int)(line + length - file), file);
        else if (!begins(line, ".version") && !begins(line, ".target") && !begins(line, ".address_size"))
            add_quoted(&body, line, length);
        line += length;
    }
    text_add(&text, "__device__ __attribute__((used)) void before_module() { asm volatile(\"ret; }\\n\"\n");
    text_append(&text, body.data, body.length);
    /* Only an asm with an operand reads %% as a percent sign. */
    text_add(&text, "\".func after_module() {\" :: \"n\"(0)); }\n");
    return text;
}
