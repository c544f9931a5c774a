#include "base/error.h"

#include <stdio.h>

enum { MESSAGE_BYTES = 4096 };

static _Thread_local char message[MESSAGE_BYTES];

tg_status error_set_list(tg_status status, const char *format, va_list arguments)
{
    char next[MESSAGE_BYTES];
    vsnprintf(next, sizeof next, format, arguments);
    memcpy(message, next, strlen(next) + 1);
    return status;
}

tg_status error_set(tg_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(status, format, arguments);
    va_end(arguments);
    return status;
}

const char *error_message(void)
{
    return message;
}
