/* What every command shares. A command runs inside arena_run and fails through arena_fail: the message goes
 * to stderr, and the exit status is 2 for TG_ERROR_INPUT and 1 for the rest. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <argp.h>

#include "base/arena.h"

enum { EXIT_BAD_INPUT = 2 };

typedef struct Cli {
    Arena *arena;
    int argc; /* the command's own arguments, after "tilegen NAME" in argv[0] */
    char **argv;
    struct Cleanup *cleanups;
    struct Input *inputs;
    struct Output *outputs;
} Cli;

/* Exits after --help or a bad flag. */
void cli_parse(Cli *cli, const struct argp *parser, void *input);

/* Calls `release` when the command ends or fails, the latest first. */
void cli_defer(Cli *cli, void (*release)(void *object), void *object);

/* Runs `work` with an arena and cleanups of its own, so that a long list does not pile up memory. */
tg_status cli_scope(Cli *cli, void (*work)(Cli *cli, void *context), void *context);

/* A line on stderr. */
void note(const char *format, ...) PRINTF_LIKE(1);

/* A line that the next one replaces, shown only if stderr is a terminal. */
void progress(const char *format, ...) PRINTF_LIKE(1);
void progress_clear(void);

void command_gen(Cli *cli);
void command_run(Cli *cli);
void command_inspect(Cli *cli);
void command_bench(Cli *cli);
void command_tune(Cli *cli);
void command_export(Cli *cli);
void command_cache(Cli *cli);
void command_doctor(Cli *cli);

#endif
