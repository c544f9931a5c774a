/* The message behind a status code, kept for each thread. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdarg.h>

#include "base/common.h"
#include "tilegen.h"

/* Both return `status`. The arguments may include error_message(). */
tg_status error_set(tg_status status, const char *format, ...) PRINTF_LIKE(2);
tg_status error_set_list(tg_status status, const char *format, va_list arguments);
const char *error_message(void);

#define REFUSE_INPUT(...) error_set(TG_ERROR_INPUT, __VA_ARGS__)

#define RETURN_IF_FAILED(call)                                                                               \
    do {                                                                                                     \
        tg_status failure = (call);                                                                          \
        if (failure != TG_OK)                                                                                \
            return failure;                                                                                  \
    } while (0)

#endif
