/* The public structs start with their size. A later header may add fields, for which zero is the default. */
#ifndef API_SIZED_H
#define API_SIZED_H

#include "base/error.h"

/* Copies the caller's struct. What an earlier header's lacks becomes zero. A later header's is taken only if
 * all that this library does not know is zero. */
tg_status sized_read(void *own, size_t own_size, const void *given, const char *type);

/* Whether the caller's struct can take a result. */
tg_status sized_check(const void *given, size_t own_size, const char *type);

/* Fills a checked struct. It keeps its size, and fields that this library does not know become zero. */
void sized_write(void *given, const void *own, size_t own_size);

#endif
