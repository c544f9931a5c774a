#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/job.h"

enum { KEY_SHAPES = FIRST_COMMAND_KEY, KEY_PREFIX, KEY_MIN_M };

typedef struct File {
    char *name, *text;
} File;

typedef struct Export {
    Options options;
    const char *prefix, *folder;
    int64_t min_m;
    File files[3];
    int file_count;
} Export;

static const struct argp_option flags[] = {
    {"shapes", KEY_SHAPES, "FILE.csv", 0, "A list of products. Rows that differ only in M share a function",
     1},
    {"prefix", KEY_PREFIX, "NAME", 0, "Starts the name of each file and function", 1},
    {"output", 'o', "FOLDER", 0, "Where NAME.c, NAME.h and NAME.json go", 1},
    {"min-m", KEY_MIN_M, "M", 0, "The least M to serve. Default 1. The greatest is the largest that is given",
     1},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    Export *job = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        options_connect(state, &job->options);
        break;
    case ARGP_KEY_ARG:
        option_file(state, &job->options, text);
        break;
    case KEY_SHAPES:
        job->options.shapes = text;
        break;
    case KEY_PREFIX:
        job->prefix = text;
        break;
    case KEY_MIN_M:
        job->min_m = option_integer(state, job->options.product_flag = "--min-m", text, 1, MAX_EXTENT);
        break;
    case 'o':
        job->folder = text;
        break;
    case ARGP_KEY_END:
        if (!job->prefix || !job->folder)
            argp_error(state, "give both --prefix NAME and -o FOLDER");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Everything but m that a row can set. */
static const char *function_name(Arena *arena, const tg_problem *problem)
{
    Text name = text_new(arena);
    text_format(&name, "n%" PRId64 "_k%" PRId64, problem->n, problem->k);
    if (problem->batch != 1)
        text_format(&name, "_batch%" PRId64, problem->batch);
    text_format(&name, "_%s", type_name(problem->dtype));
    if (problem->out_dtype != type_default_output(problem->dtype))
        text_format(&name, "_to_%s", type_name(problem->out_dtype));
    text_format(&name, "_%s", layout_name(problem));
    return name.data;
}

static int product_items(Cli *cli, const Export *job, tg_export_item **items)
{
    ShapeList list = job_problems(cli, &job->options);
    tg_problem *problems = ARENA_NEW(cli->arena, tg_problem, list.count);
    *items = ARENA_NEW(cli->arena, tg_export_item, list.count);
    int count = 0;
    for (const Shape *row = list.items; row < list.items + list.count; row++) {
        const char *name = function_name(cli->arena, &row->problem);
        int index = 0;
        while (index < count && strcmp((*items)[index].name, name) != 0)
            index++;
        if (index == count || row->problem.m > problems[index].m)
            problems[index] = row->problem;
        if (index == count)
            (*items)[count++] = (tg_export_item){
                .size = sizeof **items, .name = name, .problem = &problems[index], .min_m = job->min_m};
    }
    for (int i = 0; i < count; i++)
        job_bind_args(cli, &job->options, &problems[i]);
    return count;
}

static int tile_item(Cli *cli, const Options *options, tg_export_item **item)
{
    if (options->args.count)
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "--arg %s: an exported kernel takes its arguments at launch; -D sets a parameter",
                   options->args.items[0].name);
    *item = ARENA_NEW(cli->arena, tg_export_item, 1);
    **item = (tg_export_item){.size = sizeof **item,
                              .name = "launch",
                              .tile = input_text(cli, options->file),
                              .file_name = options->file,
                              .defines = options->defines.items,
                              .define_count = options->defines.count};
    return 1;
}

static void show_progress(void *user, int done, int total)
{
    (void)user;
    progress("compiling function %d of %d", done + 1, total);
}

/* The library's frames are below this one, so it cannot fail through the arena. */
static void keep_file(void *user, const char *name, const char *text)
{
    Export *job = user;
    job->files[job->file_count++] = (File){strdup(name), strdup(text)};
}

static void free_files(void *object)
{
    Export *job = object;
    for (int i = 0; i < job->file_count; i++) {
        free(job->files[i].name);
        free(job->files[i].text);
    }
}

static void remove_if_empty(void *folder)
{
    rmdir(folder);
}

static void make_folder(Cli *cli, const char *folder)
{
    struct stat status;
    if (mkdir(folder, 0777) == 0)
        cli_defer(cli, remove_if_empty, (void *)folder);
    else if (errno != EEXIST)
        arena_fail(cli->arena, TG_ERROR_INPUT, "cannot make the folder %s: %s", folder, strerror(errno));
    else if (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "%s is not a folder: -o names the one that takes the three files", folder);
}

void command_export(Cli *cli)
{
    static const struct argp parser = {
        .options = flags,
        .parser = parse_flag,
        .args_doc = "[FILE.tile]",
        .doc = "Write products or a .tile kernel as C with embedded cubins, which needs only the driver. It "
               "takes no "
               "GPU. --arch may list several targets."
               "\vExample: tilegen export --shapes layers.csv --arch sm_80,sm_90a --prefix llama -o out",
        .children = options_children,
    };
    Export *job = ARENA_NEW(cli->arena, Export, 1);
    job->options = options_new(cli);
    cli_parse(cli, &parser, job);
    options_check(cli, &job->options);
    tg_export_item *items;
    int count = job->options.file ? tile_item(cli, &job->options, &items) : product_items(cli, job, &items);
    make_folder(cli, job->folder);

    cli_defer(cli, free_files, job);
    tg_export_settings settings = {sizeof settings, job->prefix, keep_file, show_progress, job};
    arena_check(cli->arena, tg_export(items, count, &job->options.config, &settings));
    for (const File *file = job->files; file < job->files + job->file_count; file++) {
        if (!file->name || !file->text)
            arena_fail(cli->arena, TG_ERROR_MEMORY, "out of memory for the exported files");
        Output *output = output_declare(cli, arena_format(cli->arena, "%s/%s", job->folder, file->name));
        output_write(cli, output, file->text, strlen(file->text));
    }
    progress_clear();
}
