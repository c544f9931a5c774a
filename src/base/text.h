/* A string that grows in an arena, and numbers as text in any locale. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/arena.h"

typedef struct Text {
    Arena *arena;
    char *data; /* always ends in NUL */
    size_t length, capacity;
} Text;

Text text_new(Arena *arena);
void text_append(Text *text, const char *bytes, size_t length);
void text_add(Text *text, const char *string);

/* Floating-point conversions follow the host's locale: generated source uses text_real instead. */
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_format_list(Text *text, const char *format, va_list arguments) __attribute__((nonnull));

/* Few digits that read back as the same f32 (`single`) or f64. A finite value has a point or an exponent. */
void text_real(Text *text, double value, bool single);

/* strtod in the C locale. */
double parse_real(const char *string, const char **end);

/* It has several lines, and no LF before its last byte. */
bool lines_end_in_cr(const char *text);

#endif
