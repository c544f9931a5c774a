#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/text.h"
#include "tools/files.h"

typedef struct Command {
    const char *name;
    void (*run)(Cli *cli);
    const char *summary;
} Command;

static const Command commands[] = {
    {"gen", command_gen, "Write a kernel as tile IR, PTX, CUDA C, LLVM IR or a cubin"},
    {"run", command_run, "Multiply .npy files, or run a .tile kernel"},
    {"inspect", command_inspect, "Show a kernel's config, resources, main loop and code"},
    {"bench", command_bench, "Time products or a .tile kernel, beside cuBLASLt if asked"},
    {"tune", command_tune, "Find and save the fastest configs for this GPU"},
    {"export", command_export, "Write kernels as C that needs only the driver"},
    {"cache", command_cache, "List, verify or prune the disk cache"},
    {"doctor", command_doctor, "Say what is installed, what is missing and the cure"},
};

static const Command *find_command(const char *name)
{
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static error_t parse_command(int key, char *text, struct argp_state *state)
{
    Cli *cli = state->input;
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    if (!find_command(text))
        argp_error(state, "there is no command '%s'", text);
    cli->argv = state->argv + state->next - 1;
    cli->argc = state->argc - state->next + 1;
    state->next = state->argc;
    return 0;
}

static void print_version(FILE *stream, struct argp_state *state)
{
    (void)state;
    fprintf(stream, "tilegen %s\n", tg_version());
}

static void dispatch(Cli *cli, void *context)
{
    (void)context;
    Text doc = text_new(cli->arena);
    text_add(&doc, "Write, run and time tensor-core kernels.\n\nCommands:\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        text_format(&doc, "  %-9s%s\n", commands[i].name, commands[i].summary);
    text_add(&doc, "\vFor a command's flags, see `tilegen COMMAND --help'.");
    struct argp parser = {.parser = parse_command, .args_doc = "COMMAND [ARGUMENT...]", .doc = doc.data};
    argp_parse(&parser, cli->argc, cli->argv, ARGP_IN_ORDER, NULL, cli);

    const Command *command = find_command(cli->argv[0]);
    if (!command)
        arena_fail(cli->arena, TG_ERROR_INPUT, "name a command; `tilegen --help' lists them");
    cli->argv[0] = arena_format(cli->arena, "tilegen %s", command->name);
    command->run(cli);
    if (fflush(stdout) != 0 || ferror(stdout))
        arena_fail(cli->arena, TG_ERROR_IO, "could not write to stdout: %s", strerror(errno));
    outputs_commit(cli);
}

int main(int argc, char **argv)
{
    argp_err_exit_status = EXIT_BAD_INPUT;
    argp_program_version_hook = print_version;
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and its temporary file is removed */
    tg_status status = cli_scope(&(Cli){.argc = argc, .argv = argv}, dispatch, NULL);
    if (status == TG_OK)
        return EXIT_SUCCESS;
    note("%s", error_message());
    return status == TG_ERROR_INPUT ? EXIT_BAD_INPUT : EXIT_FAILURE;
}
