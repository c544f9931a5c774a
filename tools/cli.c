#include "tools/cli.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

typedef struct Cleanup {
    struct Cleanup *next;
    void (*release)(void *object);
    void *object;
} Cleanup;

typedef struct Scope {
    Cli *cli;
    void (*work)(Cli *cli, void *context);
    void *context;
} Scope;

static bool progress_is_shown;

void cli_parse(Cli *cli, const struct argp *parser, void *input)
{
    int error = argp_parse(parser, cli->argc, cli->argv, 0, NULL, input);
    if (error)
        arena_fail(cli->arena, TG_ERROR_INPUT, "could not read the command line: %s", strerror(error));
}

void cli_defer(Cli *cli, void (*release)(void *object), void *object)
{
    Cleanup *cleanup = ARENA_NEW(cli->arena, Cleanup, 1);
    *cleanup = (Cleanup){cli->cleanups, release, object};
    cli->cleanups = cleanup;
}

static void enter_scope(Arena *arena, void *context)
{
    Scope *scope = context;
    scope->cli->arena = arena;
    scope->work(scope->cli, scope->context);
}

tg_status cli_scope(Cli *cli, void (*work)(Cli *cli, void *context), void *context)
{
    Arena arena = {0};
    Cli inner = *cli;
    inner.cleanups = NULL;
    tg_status status = arena_run(&arena, enter_scope, &(Scope){&inner, work, context});
    for (Cleanup *cleanup = inner.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->object);
    arena_free(&arena);
    return status;
}

void note(const char *format, ...)
{
    progress_clear();
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    fputs("tilegen: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void progress(const char *format, ...)
{
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%.*s\033[K", (window.ws_col ? window.ws_col : 80) - 1, line);
    progress_is_shown = true;
}

void progress_clear(void)
{
    if (progress_is_shown)
        fputs("\r\033[K", stderr);
    progress_is_shown = false;
}
