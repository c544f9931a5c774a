#include "api/tuning_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "api/config.h"
#include "base/path.h"
#include "base/types.h"
#include "runtime/disk_cache.h"
#include "runtime/file.h"
#include "runtime/log.h"
#include "runtime/threads.h"

#define HEADING "tilegen tuning "
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BLANKS " \t\r"

static _Atomic uint64_t generation;

uint64_t tuning_generation(void)
{
    return atomic_load(&generation);
}

/* ---- Keys ---- */

static const char *describe_gpu(Arena *arena, const Machine *machine, tg_backend backend)
{
    char *gpu = arena_format(arena, "%s, %d SMs, %s, %s", machine->facts.name, machine->card.sm_count,
                             machine->card.target->name, backend_name(backend));
    for (char *reserved = gpu; (reserved = strpbrk(reserved, "|#\n"));)
        *reserved = '_';
    return gpu;
}

static void add_unless(Text *text, const char *name, int64_t value, int64_t usual)
{
    if (value != usual)
        text_format(text, " %s=%" PRId64, name, value);
}

/* The user's text enters only as a hash. */
static uint64_t hash_epilogue(Arena *arena, const tg_problem *problem, const Product *product)
{
    Hash hash = hash_add((Hash){0}, problem->epilogue);
    for (int i = 0; i < product->arg_count; i++) {
        const ArgFacts *arg = &product->args[i];
        hash = hash_add(hash,
                        arena_format(arena, "%s %s %d %d %d %d", problem->args[i].name, type_name(arg->type),
                                     arg->by_row, arg->by_column, arg->strided, arg->align));
    }
    return hash.low;
}

/* Usual values are left out, so that a fact added later does not change today's lines. */
static const char *describe_product(Arena *arena, const tg_problem *problem)
{
    Product product;
    product_describe(problem, true, &product);
    Text text = text_new(arena);
    text_format(&text, "%s n=%" PRId64 " k=%" PRId64, type_name(product.dtype), product.n, product.k);
    add_unless(&text, "batch", product.batch, 1);
    if (product.stored_dtype != product.dtype)
        text_format(&text, " stored=%s", type_name(product.stored_dtype));
    if (product.out_dtype != type_default_output(product.dtype))
        text_format(&text, " out=%s", type_name(product.out_dtype));
    if (product.adds_c)
        text_format(&text, " c=%s", type_name(product.c_dtype));
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        if (matrix == MATRIX_C && !product.adds_c)
            continue;
        add_unless(&text, arena_format(arena, "trans_%c", 'a' + matrix), product.transposed[matrix], 0);
        add_unless(&text, arena_format(arena, "align_%c", 'a' + matrix), product.align[matrix], 16);
    }
    add_unless(&text, "repeated_a", product.batch > 1 && product.repeated[MATRIX_A], 0);
    add_unless(&text, "repeated_b", product.batch > 1 && product.repeated[MATRIX_B], 0);
    add_unless(&text, "empty_sum", product.empty_sum, 0);
    add_unless(&text, "gated", product.gated, 0);
    add_unless(&text, "fast_accum", product.fast_accum, 0);
    add_unless(&text, "batch_invariant", product.batch_invariant, 0);
    if (product.narrowing)
        text_format(&text, " narrowing=%d chunk=%d trunc_bits=%d acc_bits=%d dl16=%d", product.narrowing,
                    product.chunk, product.trunc_bits, product.acc_bits, product.dl16);
    if (problem->epilogue)
        text_format(&text, " epilogue=%016" PRIx64, hash_epilogue(arena, problem, &product));
    return text.data;
}

/* ---- Parsing ---- */

typedef struct Parser {
    Arena *arena;
    const char *file;
    int line;
} Parser;

PRINTF_LIKE(2) static _Noreturn void refuse(const Parser *parser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(TG_ERROR_INPUT, format, arguments);
    va_end(arguments);
    arena_fail(parser->arena, TG_ERROR_INPUT, "%s:%d: %s", parser->file, parser->line, error_message());
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

static int64_t parse_number(const Parser *parser, const char *name, const char *digits, int64_t least,
                            int64_t most)
{
    char *end;
    int64_t value = strtoll(digits, &end, 10);
    if (*end || end == digits || value < least || value > most)
        refuse(parser, "%s is '%.40s', not a whole number from %" PRId64 " to %" PRId64, name, digits, least,
               most);
    return value;
}

static int parse_value(const Parser *parser, const ConfigField *field, const char *value)
{
    if (!field->words)
        return (int)parse_number(parser, field->name, value, 0, field->most);
    Text words = text_new(parser->arena);
    for (int i = 0; i <= field->most; i++) {
        if (strcmp(value, field->words[i]) == 0)
            return i;
        text_format(&words, " %s", field->words[i]);
    }
    refuse(parser, "%s is '%.40s', not one of:%s", field->name, value, words.data);
}

static void parse_setting(const Parser *parser, char *setting, tg_config *config)
{
    const char *name = strsep(&setting, "=");
    for (const ConfigField *field = config_fields; setting && field < config_fields + config_field_count;
         field++) {
        if (field->tuned && strcmp(name, field->name) == 0) {
            config_set(config, field, parse_value(parser, field, setting));
            return;
        }
    }
    refuse(parser, "'%.40s' is no setting such as tile_m=128: mend or remove the line", name);
}

static TunedConfig parse_entry(const Parser *parser, char *line)
{
    char *parts[4];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = strsep(&line, "|");
        if (!line != (i == COUNT_OF(parts) - 1))
            refuse(parser, "this is not GPU | product | m=M | config: mend or remove the line");
        parts[i] = trim(parts[i]);
    }
    if (strncmp(parts[2], "m=", 2) != 0)
        refuse(parser, "the third part is '%.40s', not a size such as m=128", parts[2]);
    TunedConfig entry = {parts[0], parts[1], parse_number(parser, "m", parts[2] + 2, 1, MAX_EXTENT),
                         tg_config_init(), parser->line};
    for (char *setting; (setting = strsep(&parts[3], BLANKS));)
        if (*setting)
            parse_setting(parser, setting, &entry.config);
    return entry;
}

static void parse_heading(const Parser *parser, const char *line)
{
    if (strncmp(line, HEADING, strlen(HEADING)) != 0)
        refuse(parser, "this is no tuning file, which starts with '" HEADING "%d': name another",
               TUNING_FORMAT_VERSION);
    int64_t version = parse_number(parser, "the version", line + strlen(HEADING), 1, INT_MAX);
    if (version != TUNING_FORMAT_VERSION)
        refuse(parser,
               "the file has version %" PRId64 ", and tilegen " TG_VERSION
               " reads %d: update it, or tune into another file",
               version, TUNING_FORMAT_VERSION);
}

Tuning tuning_parse(Arena *arena, const char *text, size_t size, const char *file)
{
    Parser parser = {arena, file, 0};
    char *rest = arena_string(arena, text, size);
    if (strlen(rest) != size)
        arena_fail(arena, TG_ERROR_INPUT,
                   "%s holds a NUL byte, so it is no tuning file in UTF-8: name another", file);
    Tuning tuning = {0};
    int capacity = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        parser.line++;
        line = trim(strsep(&line, "#"));
        if (*line && !tuning.headed) {
            parse_heading(&parser, line);
            tuning.headed = true;
        } else if (*line) {
            tuning.entries = arena_grow(arena, tuning.entries, tuning.count, &capacity, sizeof(TunedConfig));
            tuning.entries[tuning.count++] = parse_entry(&parser, line);
        }
    }
    return tuning;
}

/* ---- The file ---- */

typedef struct TuningFile {
    const char *path;
    char *bytes; /* to free */
    const char *text;
    struct stat facts;
    Tuning tuning;
} TuningFile;

static const char *path_of(Arena *arena, const tg_config *config)
{
    if (config->tuning)
        return config->tuning;
    char folder[PATH_MAX];
    arena_check(arena, disk_cache_folder(folder));
    return arena_format(arena, "%s/tuning.txt", folder);
}

/* In a file whose lines all end in CR, a leading comment would hide the rest. Among LFs, a CR is a blank. */
static char *with_line_feeds(char *text)
{
    if (lines_end_in_cr(text))
        for (char *end = text; (end = strchr(end, '\r')); end++)
            *end = '\n';
    return text;
}

static void parse_bytes(Arena *arena, void *context)
{
    TuningFile *file = context;
    size_t size = (size_t)file->facts.st_size;
    size_t mark =
        strncmp(file->bytes, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
    file->text = with_line_feeds(arena_string(arena, file->bytes + mark, size - mark));
    file->tuning = tuning_parse(arena, file->text, size - mark, file->path);
}

static tg_status read_file(Arena *arena, TuningFile *file, bool must_exist)
{
    file->text = "";
    int error = file_read(file->path, TUNING_MAX_BYTES, &file->bytes, &file->facts);
    if (error == ENOENT && !must_exist)
        return TG_OK;
    if (error == EFBIG)
        return error_set(TG_ERROR_INPUT, "%s is over the limit of %d MiB for a tuning file: split it",
                         file->path, TUNING_MAX_BYTES >> 20);
    if (error)
        return error_set(error == ENOMEM ? TG_ERROR_MEMORY : TG_ERROR_INPUT,
                         "could not read the tuning file %s: %s", file->path,
                         error == EINVAL ? "it is not a regular file" : strerror(error));
    tg_status status = arena_run(arena, parse_bytes, file);
    free(file->bytes);
    return status;
}

/* ---- Finding ---- */

/* False if the user has set a field otherwise. */
static bool merge(tg_config *tuned, const tg_config *users)
{
    for (const ConfigField *field = config_fields; field < config_fields + config_field_count; field++) {
        int wanted = config_get(users, field), found = config_get(tuned, field);
        if (wanted && found && wanted != found)
            return false;
        config_set(tuned, field, wanted ? wanted : found);
    }
    return true;
}

/* With no device, any card that was tuned for the same target and back end will do. */
static bool gpu_matches(const char *tuned, const char *gpu, const Machine *machine)
{
    if (machine->facts.sm)
        return strcmp(tuned, gpu) == 0;
    const char *target = strstr(gpu, " SMs, "), *tuned_target = strstr(tuned, " SMs, ");
    return tuned_target && strcmp(tuned_target, target) == 0;
}

int tuning_find(Arena *arena, const tg_problem *problem, const tg_config *config, const Machine *machine,
                TunedConfig **found)
{
    char folder[PATH_MAX];
    if (!config->tuning && (!machine->facts.cuda_major || disk_cache_folder(folder) != TG_OK))
        return 0;
    TuningFile file = {.path = path_of(arena, config)};
    tg_status status = read_file(arena, &file, config->tuning != NULL);
    if (status == TG_ERROR_INPUT && !config->tuning) {
        log_line("ignoring the tuned configs: %s", error_message());
        return 0;
    }
    arena_check(arena, status);
    const char *gpu = describe_gpu(arena, machine, config->backend),
               *product = describe_product(arena, problem);
    int count = 0;
    *found = file.tuning.entries;
    for (int i = 0; i < file.tuning.count; i++) {
        TunedConfig entry = file.tuning.entries[i];
        if (gpu_matches(entry.gpu, gpu, machine) && strcmp(entry.product, product) == 0 &&
            merge(&entry.config, config))
            file.tuning.entries[count++] = entry;
    }
    return count;
}

/* ---- Saving ---- */

void tuning_check_writable(Arena *arena, const tg_config *config)
{
    TuningFile file = {.path = path_follow_links(arena, path_of(arena, config))};
    arena_check(arena, read_file(arena, &file, false));
    const char *folder = path_folder(arena, file.path);
    int error = path_names_no_file(file.path) ? EISDIR : config->tuning ? 0 : folder_create(folder);
    if (!error && access(folder, W_OK | X_OK) != 0)
        error = errno;
    if (error)
        arena_fail(arena, TG_ERROR_IO, "cannot write the tuning file %s (%s): name one in a writable folder",
                   file.path, strerror(error));
}

typedef struct Saving {
    const tg_problem *problem;
    const tg_config *config, *winner;
    const Machine *machine;
    double best_us, default_us;
    int locked_folder;
} Saving;

static void add_entry(Text *text, const Saving *saving, const char *gpu, const char *product)
{
    text_format(text, "%s | %s | m=%" PRId64 " |", gpu, product, saving->problem->m);
    for (const ConfigField *field = config_fields; field < config_fields + config_field_count; field++) {
        int value = config_get(saving->winner, field);
        if (field->tuned && value && field->words)
            text_format(text, " %s=%s", field->name, field->words[value]);
        else if (field->tuned && value)
            text_format(text, " %s=%d", field->name, value);
    }
    text_format(text, " # %.2f us, untuned %.2f\n", saving->best_us, saving->default_us);
}

static Text rewrite(Arena *arena, const TuningFile *file, const Saving *saving)
{
    const char *gpu = describe_gpu(arena, saving->machine, saving->config->backend);
    const char *product = describe_product(arena, saving->problem);
    const TunedConfig *entry = file->tuning.entries, *end = entry ? entry + file->tuning.count : NULL;
    Text text = text_new(arena);
    if (!file->tuning.headed)
        text_format(&text, HEADING "%d\n", TUNING_FORMAT_VERSION);
    bool added = false;
    int number = 1;
    for (const char *line = file->text; *line; number++) {
        size_t length = strcspn(line, "\n");
        const TunedConfig *here = entry != end && entry->line == number ? entry++ : NULL;
        if (!here || here->m != saving->problem->m || strcmp(here->gpu, gpu) != 0 ||
            strcmp(here->product, product) != 0) {
            text_format(&text, "%.*s\n", (int)length, line);
        } else if (!added) {
            add_entry(&text, saving, gpu, product);
            added = true;
        }
        line += length + (line[length] != '\0');
    }
    if (!added)
        add_entry(&text, saving, gpu, product);
    return text;
}

static void save(Arena *arena, void *context)
{
    Saving *saving = context;
    TuningFile file = {.path = path_follow_links(arena, path_of(arena, saving->config)),
                       .facts.st_mode = 0644};
    /* So that processes that tune side by side keep each other's lines. Some file systems have no locks. */
    saving->locked_folder = open(path_folder(arena, file.path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    (void)flock(saving->locked_folder, LOCK_EX);
    arena_check(arena, read_file(arena, &file, false));
    Text text = rewrite(arena, &file, saving);
    int error = text.length > TUNING_MAX_BYTES
                    ? EFBIG
                    : file_replace_durably(file.path, text.data, text.length, file.facts.st_mode & 0777);
    if (error)
        arena_fail(arena, TG_ERROR_IO, "could not write the tuning file %s: %s", file.path, strerror(error));
    atomic_fetch_add(&generation, 1);
}

static tg_status save_in_arena(void *context)
{
    Saving *saving = context;
    Arena arena = {0};
    tg_status status = arena_run(&arena, save, saving);
    if (saving->locked_folder >= 0)
        close(saving->locked_folder);
    arena_free(&arena);
    return status;
}

tg_status tuning_save(const tg_problem *problem, const tg_config *config, const Machine *machine,
                      const tg_config *winner, double best_us, double default_us)
{
    Saving saving = {problem, config, winner, machine, best_us, default_us, -1};
    return run_on_large_stack(save_in_arena, &saving); /* for its C locale */
}
