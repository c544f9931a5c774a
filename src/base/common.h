/* Small helpers that every folder uses. */
#ifndef BASE_COMMON_H
#define BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

static inline int64_t ceil_div(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return ceil_div(value, multiple) * multiple;
}

static inline int min_int(int a, int b)
{
    return a < b ? a : b;
}

static inline int max_int(int a, int b)
{
    return a > b ? a : b;
}

static inline bool is_power_of_two(int64_t value)
{
    return value > 0 && (value & (value - 1)) == 0;
}

/* The largest power of two up to `limit` that divides `value`. */
static inline int power_of_two_factor(int64_t value, int limit)
{
    uint64_t bits = (uint64_t)value | (uint64_t)limit;
    return (int)(bits & (~bits + 1));
}

#endif
