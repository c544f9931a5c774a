#include <stdio.h>

#include "api/config.h"
#include "api/sized.h"
#include "export/exporter.h"
#include "export/templates.h"

enum { MANIFEST_VERSION = 1, MAX_NAME_LENGTH = 200 };

typedef struct Job {
    Arena arena;
    Exporter exporter;
    tg_export_settings settings;
    tg_config config;
    const tg_export_item *items;
    int item_count;
    const char *files[3];
} Job;

typedef struct Gap {
    const char *name, *text;
} Gap;

void export_check_name(Arena *arena, const char *what, const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    size_t length = name ? strlen(name) : 0;
    if (length == 0 || length > MAX_NAME_LENGTH || strspn(name, letters) != length ||
        (*name >= '0' && *name <= '9'))
        arena_fail(arena, TG_ERROR_INPUT,
                   "%s is '%.300s', but it must be a C identifier: up to %d letters, digits and underscores, "
                   "with no "
                   "digit first",
                   what, name ? name : "", MAX_NAME_LENGTH);
}

void json_begin_item(Text *list)
{
    text_add(list, list->length ? ",\n    {" : "    {");
}

void export_step(Text *text, int kernel, const Text *scalars, const Text *tensors)
{
    text_format(text, "            {%d,\n", kernel);
    text_format(text, scalars->length ? "             (const Scalar[]){%s},\n" : "             NULL%s,\n",
                scalars->data);
    text_format(text, tensors->length ? "             (const Tensor[]){%s}},\n" : "             NULL%s},\n",
                tensors->data);
}

/* ---- Reading the request ---- */

static void read_targets(Job *job)
{
    Exporter *exporter = &job->exporter;
    Arena *arena = &job->arena;
    const char *list = job->config.arch ? job->config.arch : "sm_90a";
    for (char *rest = arena_format(arena, "%s", list), *name; (name = strsep(&rest, ","));) {
        const Target *target;
        arena_check(arena, target_from_name(name + strspn(name, " "), &target));
        for (int i = 0; i < exporter->target_count; i++)
            if (exporter->machines[i].card.target == target)
                arena_fail(arena, TG_ERROR_INPUT, "the targets %s name %s twice: keep one", list,
                           target->name);
        tg_config *config = &exporter->configs[exporter->target_count];
        *config = job->config;
        config->arch = target->name;
        config->sim = NULL;
        arena_check(arena, machine_for_compiling(&exporter->machines[exporter->target_count++], config));
    }
}

/* Whether one item's name is among those that the other's gives rise to. */
static bool names_clash(const char *name, const char *other)
{
    size_t length = strlen(name);
    const char *suffix = other + length;
    return strncmp(name, other, length) == 0 &&
           (!*suffix || !strcmp(suffix, "_args") || !strcmp(suffix, "_workspace_size"));
}

static tg_export_item *read_items(Job *job)
{
    static const char *const taken[] = {"open", "close", "kernels", "error_string"};
    Arena *arena = &job->arena;
    tg_export_item *items = ARENA_NEW(arena, tg_export_item, job->item_count);
    for (int i = 0; i < job->item_count; i++) {
        const char *given = (const char *)job->items + (size_t)i * job->items->size;
        arena_check(arena, sized_read(&items[i], sizeof *items, given, "tg_export_item"));
        if (items[i].reserved)
            arena_fail(arena, TG_ERROR_INPUT, "item %d's reserved field is %d: set it to 0", i,
                       items[i].reserved);
        const char *name = items[i].name;
        export_check_name(arena, "a function's name", name);
        bool clash = false;
        for (int word = 0; word < COUNT_OF(taken); word++)
            clash |= strcmp(name, taken[word]) == 0;
        for (int other = 0; other < i; other++)
            clash |= names_clash(name, items[other].name) || names_clash(items[other].name, name);
        if (clash)
            arena_fail(arena, TG_ERROR_INPUT, "the name %s_%s is taken: choose another", job->settings.prefix,
                       name);
        if (!items[i].problem == !items[i].tile)
            arena_fail(arena, TG_ERROR_INPUT, "%s needs either a problem or a tile kernel's text", name);
    }
    return items;
}

static void release_item(Exporter *exporter)
{
    for (int i = 0; i < exporter->target_count; i++) {
        tg_plan_destroy(exporter->plans[i]);
        tg_kernel_destroy(exporter->tile_kernels[i]);
        exporter->plans[i] = NULL;
        exporter->tile_kernels[i] = NULL;
    }
}

/* ---- The files ---- */

static const char *driver_constants(const Exporter *exporter)
{
#define CONSTANT(name)                                                                                       \
    {                                                                                                        \
#name, name                                                                                          \
    }
    const struct {
        const char *name;
        int value;
    } constants[] = {
        CONSTANT(DRIVER_NOT_INITIALIZED),
        CONSTANT(DRIVER_INVALID_CONTEXT),
        CONSTANT(DEVICE_SM_COUNT),
        CONSTANT(DEVICE_MAJOR),
        CONSTANT(DEVICE_MINOR),
        CONSTANT(DEVICE_SHARED_BYTES),
        CONSTANT(FUNCTION_DYNAMIC_SHARED_BYTES),
        CONSTANT(LAUNCH_CLUSTER),
        CONSTANT(LAUNCH_DEPENDENT),
        CONSTANT(OVERLAP_VERSION),
        CONSTANT(TMA_NO_INTERLEAVE),
        CONSTANT(TMA_PROMOTE_128),
        CONSTANT(TMA_PROMOTE_256),
        CONSTANT(TMA_FILL_ZERO),
        {"MAX_EXTENT", MAX_EXTENT},
        {"MAX_STEPS", STRATEGY_MAX_STEPS},
        {"MAX_SLOTS", max_int(exporter->most_slots, 1)},
        {"MAX_MAPS", exporter->most_maps},
        {"TARGET_COUNT", exporter->target_count},
        {"KERNEL_COUNT", exporter->kernel_count},
    };
#undef CONSTANT
    Text text = text_new(exporter->arena);
    text_add(&text, "enum {\n");
    for (int i = 0; i < COUNT_OF(constants); i++)
        text_format(&text, "    %s = %d,\n", constants[i].name, constants[i].value);
    text_add(&text, "};\n");
    return text.data;
}

/* Those rows of the library's own table that the template's Driver has. */
static const char *driver_functions(Arena *arena)
{
    Text text = text_new(arena);
#define X(field, name, version, parameters)                                                                  \
    if (strstr(SOURCE_TEMPLATE, "    int (*" #field ")("))                                                   \
        text_add(&text, "        {\"" #name "\", " #version ", offsetof(Driver, " #field ")},\n");
    DRIVER_LAUNCH_FUNCTIONS(X)
    DRIVER_GPU_FUNCTIONS(X)
#undef X
    return text.data;
}

static const char *kernel_section(Exporter *exporter)
{
    Text *text = &exporter->kernels;
    text_add(text, "\nstatic const Target targets[] = {\n");
    for (int i = 0; i < exporter->target_count; i++) {
        const Target *target = exporter->machines[i].card.target;
        text_format(text, "    {%d, %d, %d},\n", target->sm / 10, target->sm % 10, target->has_wgmma);
    }
    text_format(text, "};\n\nstatic const Kernel kernel_table[] = {\n%s};\n", exporter->kernel_table.data);
    return text->data;
}

static const char *fill(Arena *arena, const char *pattern, const Gap *gaps)
{
    Text text = text_new(arena);
    for (const char *mark; (mark = strchr(pattern, '@'));) {
        const Gap *gap = gaps;
        while (strncmp(mark, gap->name, strlen(gap->name)) != 0)
            gap++;
        text_append(&text, pattern, (size_t)(mark - pattern));
        text_add(&text, gap->text);
        pattern = mark + strlen(gap->name);
    }
    text_add(&text, pattern);
    return text.data;
}

static void write_files(Job *job)
{
    Exporter *exporter = &job->exporter;
    Arena *arena = &job->arena;
    Text targets = text_new(arena), quoted = text_new(arena);
    for (int i = 0; i < exporter->target_count; i++) {
        text_format(&targets, "%s%s", i ? ", " : "", exporter->configs[i].arch);
        text_format(&quoted, "%s\"%s\"", i ? ", " : "", exporter->configs[i].arch);
    }
    const Gap gaps[] = {
        {"@p@", exporter->prefix},
        {"@P@", exporter->upper_prefix},
        {"@version@", TG_VERSION},
        {"@targets@", targets.data},
        {"@declarations@", exporter->declarations.data},
        {"@constants@", driver_constants(exporter)},
        {"@driver_functions@", driver_functions(arena)},
        {"@kernels@", kernel_section(exporter)},
        {"@functions@", exporter->functions.data},
    };
    job->files[0] = fill(arena, HEADER_TEMPLATE, gaps);
    job->files[1] = fill(arena, SOURCE_TEMPLATE, gaps);
    job->files[2] =
        arena_format(arena,
                     "{\n  \"format\": \"tilegen-export\",\n  \"version\": %d,\n  \"tilegen\": \"%s\",\n"
                     "  \"prefix\": \"%s\",\n  \"targets\": [%s],\n  \"functions\": [\n%s\n  ],\n"
                     "  \"kernels\": [\n%s\n  ]\n}\n",
                     MANIFEST_VERSION, TG_VERSION, exporter->prefix, quoted.data,
                     exporter->function_list.data, exporter->kernel_list.data);
}

static void export_all(Arena *arena, void *context)
{
    Job *job = context;
    Exporter *exporter = &job->exporter;
    export_check_name(arena, "the prefix", job->settings.prefix);
    char *upper = arena_format(arena, "%s", job->settings.prefix);
    for (char *letter = upper; *letter; letter++)
        *letter = *letter >= 'a' ? (char)(*letter - 'a' + 'A') : *letter;
    *exporter = (Exporter){.arena = arena, .prefix = job->settings.prefix, .upper_prefix = upper};
    Text *texts[] = {&exporter->declarations, &exporter->kernels,     &exporter->kernel_table,
                     &exporter->functions,    &exporter->kernel_list, &exporter->function_list};
    for (int i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = text_new(arena);
    read_targets(job);
    const tg_export_item *items = read_items(job);
    for (int i = 0; i < job->item_count; i++) {
        if (job->settings.progress)
            job->settings.progress(job->settings.user, i, job->item_count);
        if (items[i].problem)
            export_product(exporter, &items[i]);
        else
            export_tile(exporter, &items[i]);
        release_item(exporter);
    }
    write_files(job);
}

tg_status tg_export(const tg_export_item *items, int item_count, const tg_config *config,
                    const tg_export_settings *settings)
{
    static const char *const extensions[] = {"h", "c", "json"};
    Job job = {.items = items, .item_count = item_count};
    RETURN_IF_FAILED(sized_read(&job.settings, sizeof job.settings, settings, "tg_export_settings"));
    RETURN_IF_FAILED(config_read(&job.config, config));
    if (!items || item_count < 1 || !job.settings.save)
        return error_set(TG_ERROR_INPUT,
                         "tg_export needs at least one item, and a function that saves files");
    tg_status status = arena_run(&job.arena, export_all, &job);
    release_item(&job.exporter);
    for (int i = 0; i < COUNT_OF(extensions) && status == TG_OK; i++) {
        char name[MAX_NAME_LENGTH + 8];
        snprintf(name, sizeof name, "%s.%s", job.settings.prefix, extensions[i]);
        job.settings.save(job.settings.user, name, job.files[i]);
    }
    arena_free(&job.arena);
    return status;
}
