/* What the environment asks the library to show: TILEGEN_LOG and TILEGEN_DUMP_DIR. */
#ifndef RUNTIME_LOG_H
#define RUNTIME_LOG_H

#include "runtime/hash.h"

/* NULL if it is unset or empty, or if the program runs with raised privileges. */
const char *environment(const char *name);

/* A monotonic clock. */
double clock_ms(void);

/* One line on stderr, if TILEGEN_LOG is set to anything but 0. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

bool dump_is_on(void);

/* Writes NAME-ID.EXTENSION into TILEGEN_DUMP_DIR, if that is set. A failure is only logged. */
void dump_file(const char *name, Hash id, const char *extension, const void *bytes, size_t size);

#endif
