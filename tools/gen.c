#include <unistd.h>

#include "tools/job.h"

enum { KEY_EMIT = FIRST_COMMAND_KEY };

typedef struct Gen {
    Options options;
    int format;
    const char *output;
    bool verbose;
} Gen;

static const struct argp_option flags[] = {
    {"emit", KEY_EMIT, "ir|ptx|cuda|llvm|cubin", 0,
     "What to write. Default: what the output's extension says, or ptx", 1},
    {"output", 'o', "FILE", 0, "Default: stdout", 1},
    {"verbose", 'v', NULL, 0, "Say which kernel it is and where it came from", 1},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    static const char *const formats[] = {"ir", "ptx", "cuda", "llvm", "cubin"};
    Gen *gen = state->input;
    if (key == ARGP_KEY_INIT)
        options_connect(state, &gen->options);
    else if (key == ARGP_KEY_ARG)
        option_file(state, &gen->options, text);
    else if (key == KEY_EMIT)
        gen->format = option_choice(state, "--emit", text, formats, COUNT_OF(formats));
    else if (key == 'o')
        gen->output = text;
    else if (key == 'v')
        gen->verbose = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static tg_format format_for(const char *path)
{
    static const char *const extensions[] = {".tile", ".ptx", ".cu", ".ll", ".cubin"};
    const char *extension = path ? strrchr(path, '.') : NULL;
    for (int format = 0; extension && format < COUNT_OF(extensions); format++)
        if (strcmp(extension, extensions[format]) == 0)
            return (tg_format)format;
    return TG_EMIT_PTX;
}

void command_gen(Cli *cli)
{
    static const struct argp parser = {
        .options = flags,
        .parser = parse_flag,
        .args_doc = "[FILE.tile]",
        .doc = "Write the kernel for a product, or of a .tile file. It needs no GPU."
               "\vExample: tilegen gen --dtype bf16 --arch sm_90a --emit ptx",
        .children = options_children,
    };
    Gen gen = {.options = options_new(cli), .format = NOT_GIVEN};
    cli_parse(cli, &parser, &gen);
    options_check(cli, &gen.options);
    tg_format format = gen.format == NOT_GIVEN ? format_for(gen.output) : (tg_format)gen.format;
    if (format == TG_EMIT_CUBIN && !gen.output && isatty(STDOUT_FILENO))
        arena_fail(cli->arena, TG_ERROR_INPUT, "a cubin is binary, and stdout is a terminal: add -o FILE");
    Output *output = output_declare(cli, gen.output);
    tg_kernel *kernel = job_kernel(cli, &gen.options);
    const char *data;
    size_t size;
    arena_check(cli->arena, tg_kernel_emit(kernel, format, &data, &size));
    warn_of_spills(kernel);
    if (gen.verbose)
        describe_kernel(cli, kernel);
    output_write(cli, output, data, size);
}
