/* The commands that look after an installation: cache and doctor. */
#include <inttypes.h>
#include <limits.h>
#include <time.h>

#include "tools/options.h"

enum { KEY_MAX_MIB = FIRST_COMMAND_KEY };

typedef enum Action { ACTION_LS, ACTION_VERIFY, ACTION_PRUNE, ACTION_PATH } Action;

typedef struct CacheJob {
    int action;
    int64_t max_bytes;
    int64_t files, bytes, damaged;
} CacheJob;

static const struct argp_option cache_flags[] = {
    {"max-mib", KEY_MAX_MIB, "MIB", 0, "What prune leaves; 0 empties the cache. Default: the cache's cap", 0},
    {0},
};

static error_t parse_cache_flag(int key, char *text, struct argp_state *state)
{
    static const char *const actions[] = {"ls", "verify", "prune", "path"};
    CacheJob *job = state->input;
    if (key == ARGP_KEY_ARG && job->action == NOT_GIVEN)
        job->action = option_choice(state, "cache", text, actions, COUNT_OF(actions));
    else if (key == KEY_MAX_MIB)
        job->max_bytes = option_integer(state, "--max-mib", text, 0, INT_MAX) << 20;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "say what to do: ls, verify, prune or path");
    else if (key == ARGP_KEY_END && job->max_bytes != NOT_GIVEN && job->action != ACTION_PRUNE)
        argp_error(state, "--max-mib is for prune");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void visit_entry(void *user, const tg_cache_entry *entry)
{
    CacheJob *job = user;
    job->files++;
    job->bytes += (int64_t)entry->bytes;
    job->damaged += entry->damage != NULL;
    if (job->action == ACTION_VERIFY) {
        if (entry->damage)
            printf("%s: %s\n", entry->file, entry->damage);
        return;
    }
    char used[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){entry->last_used}, &local))
        strftime(used, sizeof used, "%Y-%m-%d %H:%M", &local);
    printf("%s %9" PRIu64 "  %-7s %s  %s\n", used, entry->bytes, entry->damage ? "damaged" : entry->arch,
           entry->file, entry->name);
}

void command_cache(Cli *cli)
{
    static const struct argp parser = {
        .options = cache_flags,
        .parser = parse_cache_flag,
        .args_doc = "ls|verify|prune|path",
        .doc = "Look after the disk cache of compiled kernels.\v"
               "  ls      List the kernels: last use, bytes, target, file and name\n"
               "  verify  Read each one, and name those that are damaged\n"
               "  prune   Remove damaged kernels, then the least recently used\n"
               "  path    Print the folder, which TILEGEN_CACHE_DIR or XDG_CACHE_HOME places",
    };
    CacheJob job = {.action = NOT_GIVEN, .max_bytes = NOT_GIVEN};
    cli_parse(cli, &parser, &job);
    char folder[PATH_MAX];
    arena_check(cli->arena, tg_cache_path(folder, sizeof folder));
    if (job.action == ACTION_PATH) {
        puts(folder);
    } else if (job.action == ACTION_PRUNE) {
        arena_check(cli->arena, tg_cache_prune(job.max_bytes, &job.files, &job.bytes));
        note("files removed from %s: %" PRId64 ", %" PRId64 " KiB", folder, job.files,
             ceil_div(job.bytes, 1024));
    } else {
        arena_check(cli->arena, tg_cache_list(visit_entry, &job));
        if (job.action == ACTION_VERIFY && job.damaged)
            arena_fail(cli->arena, TG_ERROR_IO,
                       "damaged entries: %" PRId64 " of %" PRId64
                       ". They are never loaded, and `tilegen cache prune' removes them",
                       job.damaged, job.files);
        note("entries in %s: %" PRId64 ", %" PRId64 " KiB%s", folder, job.files, ceil_div(job.bytes, 1024),
             job.action == ACTION_VERIFY ? ", all sound" : "");
    }
}

void command_doctor(Cli *cli)
{
    static const struct argp parser = {
        .doc = "Try the driver, NVRTC, LLVM and the cache, and give the cure for each that is missing."};
    static const struct {
        const char *name, *without;
    } components[] = {
        [TG_DRIVER] = {"driver", "kernels run only in the simulator"},
        [TG_NVRTC] = {"NVRTC", "the driver compiles each kernel, and there are no cubins to cache or export"},
        [TG_LLVM] = {"LLVM", "only --backend llvm is lost"},
        [TG_CACHE] = {"cache", "each process compiles its kernels anew"},
    };
    cli_parse(cli, &parser, NULL);
    printf("%-8s ok       %s\n", "tilegen", tg_version());
    for (int component = 0; component < COUNT_OF(components); component++) {
        char description[PATH_MAX + 1024];
        const char *name = components[component].name;
        if (tg_probe((tg_component)component, description, sizeof description) == TG_OK)
            printf("%-8s ok       %s\n", name, description);
        else
            printf("%-8s missing  %s\n%18sWithout it, %s.\n", name, tg_last_error(), "",
                   components[component].without);
    }
}
