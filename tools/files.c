#include "tools/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

enum { MAX_TEXT_BYTES = 16 << 20 };

typedef struct Input {
    struct Input *next;
    const char *path;
    struct stat status;
} Input;

struct Output {
    Output *next;
    const char *path;        /* as the user gave it */
    const char *destination; /* with links resolved; NULL for stdout, a device or a pipe */
    char *temporary;
    FILE *stream;
    bool exists;
    struct stat status;
};

static sigset_t signals_before;
static int temporary_count;

static void close_stream(void *stream)
{
    fclose(stream);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void refuse_overlap(Cli *cli)
{
    for (const Output *output = cli->outputs; output; output = output->next)
        for (const Input *input = cli->inputs; input; input = input->next)
            if (output->exists && is_same_file(&output->status, &input->status))
                arena_fail(cli->arena, TG_ERROR_INPUT,
                           "the output %s would replace the input %s: give the output another name",
                           output->path, input->path);
}

FILE *input_open(Cli *cli, const char *path)
{
    Input *input = ARENA_NEW(cli->arena, Input, 1);
    FILE *stream = fopen(path, "rbe");
    if (stream)
        cli_defer(cli, close_stream, stream);
    if (!stream || fstat(fileno(stream), &input->status) != 0)
        arena_fail(cli->arena, TG_ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (S_ISDIR(input->status.st_mode))
        arena_fail(cli->arena, TG_ERROR_INPUT, "cannot read %s: it is a folder, not a file", path);
    input->path = path;
    input->next = cli->inputs;
    cli->inputs = input;
    refuse_overlap(cli);
    return stream;
}

char *input_text(Cli *cli, const char *path)
{
    FILE *stream = input_open(cli, path);
    Text text = text_new(cli->arena);
    char bytes[BUFSIZ];
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, stream)) > 0;) {
        if (memchr(bytes, '\0', size))
            arena_fail(cli->arena, TG_ERROR_INPUT,
                       "%s holds NUL bytes, as UTF-16 and binary files do: save it as UTF-8 text", path);
        text_append(&text, bytes, size);
        if (text.length > MAX_TEXT_BYTES)
            arena_fail(cli->arena, TG_ERROR_INPUT, "%s is over the limit of %d MiB for a text file", path,
                       MAX_TEXT_BYTES >> 20);
    }
    if (ferror(stream))
        arena_fail(cli->arena, TG_ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    return text.data;
}

/* An interrupt waits while temporary files exist, so that none is left behind. */
static void count_temporaries(int change)
{
    sigset_t interrupts;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    sigaddset(&interrupts, SIGHUP);
    sigaddset(&interrupts, SIGPIPE);
    if (temporary_count == 0)
        pthread_sigmask(SIG_BLOCK, &interrupts, &signals_before);
    temporary_count += change;
    if (temporary_count == 0)
        pthread_sigmask(SIG_SETMASK, &signals_before, NULL);
}

static void discard_output(void *object)
{
    Output *output = object;
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary) {
        unlink(output->temporary);
        count_temporaries(-1);
    }
}

static const char *resolve_destination(Arena *arena, const Output *output, const char *path)
{
    const char *name = basename(arena_format(arena, "%s", path));
    char resolved[PATH_MAX];
    if (!realpath(output->exists ? path : path_folder(arena, path), resolved))
        arena_fail(arena, TG_ERROR_INPUT, "cannot write %s: its folder %s does not exist; make it first",
                   output->path, path_folder(arena, path));
    char *destination =
        output->exists ? arena_format(arena, "%s", resolved) : arena_format(arena, "%s/%s", resolved, name);
    if (access(path_folder(arena, destination), W_OK | X_OK) != 0 ||
        (output->exists && access(path, W_OK) != 0))
        arena_fail(arena, TG_ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
    return destination;
}

Output *output_declare(Cli *cli, const char *path)
{
    Arena *arena = cli->arena;
    Output *output = ARENA_NEW(arena, Output, 1);
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        *output = (Output){.path = "stdout", .stream = stdout};
        return output;
    }
    output->path = path;
    output->exists = stat(path, &output->status) == 0;
    if (!output->exists && errno != ENOENT)
        arena_fail(arena, TG_ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
    const char *target = output->exists ? path : path_follow_links(arena, path);
    if (path_names_no_file(target) || (output->exists && S_ISDIR(output->status.st_mode)))
        arena_fail(arena, TG_ERROR_INPUT, "cannot write '%s': give the name of a file, not a folder", path);
    if (!output->exists || S_ISREG(output->status.st_mode))
        output->destination = resolve_destination(arena, output, target);
    for (const Output *other = cli->outputs; other && output->destination; other = other->next)
        if (other->destination && strcmp(other->destination, output->destination) == 0)
            arena_fail(arena, TG_ERROR_INPUT, "%s is named for two outputs: give each its own file", path);
    output->next = cli->outputs;
    cli->outputs = output;
    cli_defer(cli, discard_output, output);
    refuse_overlap(cli);
    return output;
}

void output_reserve(Cli *cli, const char *path)
{
    if (!output_declare(cli, path)->destination)
        arena_fail(cli->arena, TG_ERROR_INPUT, "cannot keep results in '%s': name an ordinary file", path);
}

static FILE *open_temporary(Arena *arena, Output *output)
{
    char *name = arena_format(arena, "%s/.tilegen-XXXXXX", path_folder(arena, output->destination));
    count_temporaries(1);
    int descriptor = mkostemp(name, O_CLOEXEC);
    if (descriptor < 0) {
        count_temporaries(-1);
        return NULL;
    }
    output->temporary = name;
    mode_t mask = umask(0);
    umask(mask);
    fchmod(descriptor, output->exists ? output->status.st_mode & 0777 : 0666 & ~mask);
    return fdopen(descriptor, "wb");
}

_Noreturn static void fail_to_write(Cli *cli, const Output *output)
{
    arena_fail(cli->arena, TG_ERROR_IO, "could not write %s: %s", output->path, strerror(errno));
}

void output_write(Cli *cli, Output *output, const void *bytes, size_t size)
{
    if (!output->stream)
        output->stream = output->destination ? open_temporary(cli->arena, output) : fopen(output->path, "we");
    if (!output->stream || fwrite(bytes, 1, size, output->stream) != size)
        fail_to_write(cli, output);
}

void outputs_commit(Cli *cli)
{
    /* Every byte is on the disk before the first name changes. */
    for (Output *output = cli->outputs; output; output = output->next)
        if (output->stream &&
            (fflush(output->stream) != 0 || (output->temporary && fsync(fileno(output->stream)) != 0)))
            fail_to_write(cli, output);
    for (Output *output = cli->outputs; output; output = output->next) {
        if (!output->temporary)
            continue;
        if (rename(output->temporary, output->destination) != 0)
            fail_to_write(cli, output);
        output->temporary = NULL;
        count_temporaries(-1);
    }
}
