#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void reserve(Text *text, size_t more)
{
    if (text->length + more < text->capacity)
        return;
    size_t capacity = 2 * (text->length + more) + 32;
    char *data = arena_alloc(text->arena, capacity, 1);
    text->data = text->length ? memcpy(data, text->data, text->length) : data;
    text->capacity = capacity;
}

Text text_new(Arena *arena)
{
    Text text = {.arena = arena};
    reserve(&text, 0);
    return text;
}

void text_append(Text *text, const char *bytes, size_t length)
{
    reserve(text, length);
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_add(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_format_list(Text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t room = text->capacity - text->length;
    size_t length = (size_t)max_int(vsnprintf(text->data + text->length, room, format, arguments), 0);
    if (length >= room) {
        reserve(text, length);
        vsnprintf(text->data + text->length, length + 1, format, again);
    }
    va_end(again);
    text->length += length;
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_format_list(text, format, arguments);
    va_end(arguments);
}

/* glibc answers with a static object here, so there is nothing to check or free. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

void text_real(Text *text, double value, bool single)
{
    char digits[32];
    locale_t callers = uselocale(c_locale());
    for (int precision = 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        double back = strtod(digits, NULL);
        if (single ? (float)back == (float)value : back == value)
            break;
    }
    uselocale(callers);
    text_add(text, digits);
    if (isfinite(value) && !strpbrk(digits, ".e"))
        text_add(text, ".0");
}

double parse_real(const char *string, const char **end)
{
    return strtod_l(string, (char **)end, c_locale());
}

bool lines_end_in_cr(const char *text)
{
    size_t first_feed = strcspn(text, "\n");
    return strcspn(text, "\r") + 1 < first_feed && first_feed + 1 >= strlen(text);
}
