#include "mutations.h"

#include <stdio.h>
#include <stdlib.h>

#include "support.h"

static const char *occurrence(const char *text, const char *old, int index)
{
    const char *at = strstr(text, old);
    while (at && index--)
        at = strstr(at + 1, old);
    return at;
}

static char *splice(const char *text, const char *start, const char *end, const char *replacement)
{
    char *result;
    assert_true(asprintf(&result, "%.*s%s%s", (int)(start - text), text, replacement, end) >= 0);
    return result;
}

char *mutate(const char *ptx, const char *old, int index, const char *replacement)
{
    const char *at = occurrence(ptx, old, index);
    return at ? splice(ptx, at, at + strlen(old), replacement) : NULL;
}

char *remove_line(const char *ptx, const char *old, int index)
{
    const char *at = occurrence(ptx, old, index);
    if (!at)
        return NULL;
    const char *newline = memrchr(ptx, '\n', (size_t)(at - ptx));
    return splice(ptx, newline ? newline + 1 : ptx, strchrnul(at, '\n'), "");
}
