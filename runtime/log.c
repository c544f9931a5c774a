#include "runtime/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/file.h"

const char *environment(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

double clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

void log_line(const char *format, ...)
{
    const char *setting = environment("TILEGEN_LOG");
    if (!setting || strcmp(setting, "0") == 0)
        return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(fileno(stderr), "tilegen: %s\n", line);
}

bool dump_is_on(void)
{
    return environment("TILEGEN_DUMP_DIR") != NULL;
}

void dump_file(const char *name, Hash id, const char *extension, const void *bytes, size_t size)
{
    const char *folder = environment("TILEGEN_DUMP_DIR");
    if (!folder)
        return;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%.128s-%016" PRIx64 ".%s", folder, name, id.high, extension) >=
        PATH_MAX)
        return;
    int error = folder_create(folder);
    if (!error)
        error = file_replace(path, bytes, size, 0644);
    if (error)
        log_line("could not write %s: %s", path, strerror(error));
}
