#include "runtime/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/arena.h"
#include "runtime/file.h"
#include "runtime/log.h"

#define SUFFIX ".kernel"

enum {
    KEY_DIGITS = 32,
    NAME_BYTES = 64,
    DEFAULT_CAP_MIB = 1024,
    TOUCH_AFTER_SECONDS = 60,
    ABANDONED_AFTER_SECONDS = 3600,
    SCANS_PER_CAP = 16,
};

tg_status disk_cache_folder(char *path)
{
    const char *own = environment("TILEGEN_CACHE_DIR"), *xdg = environment("XDG_CACHE_HOME");
    const char *home = environment("HOME");
    int length;
    if (own)
        length = snprintf(path, PATH_MAX, "%s", own);
    else if (xdg && xdg[0] == '/')
        length = snprintf(path, PATH_MAX, "%s/tilegen", xdg);
    else if (home)
        length = snprintf(path, PATH_MAX, "%s/.cache/tilegen", home);
    else
        return error_set(TG_ERROR_UNAVAILABLE, "there is no cache folder: set TILEGEN_CACHE_DIR or HOME");
    if (length >= PATH_MAX - NAME_BYTES)
        return error_set(
            TG_ERROR_UNAVAILABLE,
            "the cache folder's path has %d bytes, over the limit of %d: set a shorter TILEGEN_CACHE_DIR",
            length, PATH_MAX - NAME_BYTES - 1);
    return TG_OK;
}

int64_t disk_cache_cap(void)
{
    const char *setting = environment("TILEGEN_CACHE_MIB");
    char *end = NULL;
    long long mib = setting ? strtoll(setting, &end, 10) : DEFAULT_CAP_MIB;
    if (setting && (*end || mib < 0 || mib > INT_MAX)) {
        log_line("TILEGEN_CACHE_MIB is \"%s\", not a whole number of MiB: using %d", setting,
                 DEFAULT_CAP_MIB);
        mib = DEFAULT_CAP_MIB;
    }
    return (int64_t)mib << 20;
}

/* ---- One entry ---- */

static void name_entry(Hash key, char *name)
{
    snprintf(name, NAME_BYTES, "%016" PRIx64 "%016" PRIx64 SUFFIX, key.high, key.low);
}

static void append_entry_name(char *folder, Hash key)
{
    name_entry(key, stpcpy(folder + strlen(folder), "/"));
}

/* Returns NULL or the damage, and bytes to free either way. `error` is that of reading them. */
static const char *read_entry(const char *path, char **bytes, struct stat *facts, CacheEntry *entry,
                              int *error)
{
    *error = file_read(path, CACHE_ENTRY_MAX_BYTES, bytes, facts);
    if (*error)
        return *error == EINVAL ? "it is not a regular file" : strerror(*error);
    /* An entry is code, and a checksum does not say who wrote it. */
    if (facts->st_uid != geteuid() && facts->st_uid != 0)
        return "it belongs to another user";
    const char *damage = cache_entry_unpack(*bytes, (size_t)facts->st_size, entry);
    if (damage)
        return damage;
    char name[NAME_BYTES];
    name_entry(entry->key, name);
    return strcmp(name, strrchr(path, '/') + 1) == 0 ? NULL : "it holds another kernel than its name says";
}

char *disk_cache_read(Hash key, CacheEntry *entry, size_t *size)
{
    char path[PATH_MAX], *bytes;
    if (disk_cache_cap() == 0 || disk_cache_folder(path) != TG_OK)
        return NULL;
    append_entry_name(path, key);
    struct stat facts;
    int error;
    const char *damage = read_entry(path, &bytes, &facts, entry, &error);
    if (damage) {
        if (error != ENOENT)
            log_line("ignoring %s: %s", path, damage);
        free(bytes);
        return NULL;
    }
    if (time(NULL) - facts.st_mtime > TOUCH_AFTER_SECONDS)
        utimensat(AT_FDCWD, path, NULL, 0);
    *size = (size_t)facts.st_size;
    return bytes;
}

/* Listing the folder costs time, so a process does it on its first write and then now and again. */
static void evict_after_writing(size_t size, int64_t cap)
{
    static _Atomic int64_t bytes_until_scan;
    if (atomic_fetch_sub(&bytes_until_scan, (int64_t)size) > (int64_t)size)
        return;
    atomic_store(&bytes_until_scan, cap / SCANS_PER_CAP);
    CacheTotals totals;
    if (disk_cache_prune(cap - cap / SCANS_PER_CAP, false, &totals) == TG_OK && totals.removed_files)
        log_line("evicted %" PRId64 " files from the cache", totals.removed_files);
}

void disk_cache_write(Hash key, const char *bytes, size_t size)
{
    char path[PATH_MAX];
    int64_t cap = disk_cache_cap();
    if (cap == 0 || size > CACHE_ENTRY_MAX_BYTES || disk_cache_folder(path) != TG_OK)
        return;
    int error = folder_create(path);
    append_entry_name(path, key);
    if (!error)
        error = file_replace(path, bytes, size, 0644);
    if (error)
        log_line("could not write %s: %s", path, strerror(error));
    else
        evict_after_writing(size, cap);
}

/* ---- The whole folder ---- */

typedef struct CacheFile {
    const char *path;
    int64_t bytes;
    struct timespec used;
    bool temporary;
} CacheFile;

typedef struct Listing {
    DIR *folder;
    char path[PATH_MAX];
    CacheFile *files;
    int count, capacity;
} Listing;

/* What follows the name of an entry, or NULL for a file that is not ours. */
static const char *after_entry_name(const char *name)
{
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS ||
        strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) != 0)
        return NULL;
    const char *rest = name + KEY_DIGITS + strlen(SUFFIX);
    bool temporary = strlen(rest) == strlen(".XXXXXX.tmp") && strcmp(rest + strlen(".XXXXXX"), ".tmp") == 0;
    return !*rest || temporary ? rest : NULL;
}

static int newest_first(const void *left, const void *right)
{
    const CacheFile *a = left, *b = right;
    if (a->used.tv_sec != b->used.tv_sec)
        return a->used.tv_sec > b->used.tv_sec ? -1 : 1;
    if (a->used.tv_nsec != b->used.tv_nsec)
        return a->used.tv_nsec > b->used.tv_nsec ? -1 : 1;
    return strcmp(a->path, b->path);
}

static void read_folder(Arena *arena, void *context)
{
    Listing *listing = context;
    for (struct dirent *item; (item = readdir(listing->folder));) {
        const char *rest = after_entry_name(item->d_name);
        struct stat facts;
        if (!rest || fstatat(dirfd(listing->folder), item->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        listing->files =
            arena_grow(arena, listing->files, listing->count, &listing->capacity, sizeof(CacheFile));
        listing->files[listing->count++] =
            (CacheFile){arena_format(arena, "%s/%s", listing->path, item->d_name), facts.st_size,
                        facts.st_mtim, *rest != '\0'};
    }
    if (listing->count)
        qsort(listing->files, (size_t)listing->count, sizeof(CacheFile), newest_first);
}

static tg_status list_files(Arena *arena, Listing *listing)
{
    RETURN_IF_FAILED(disk_cache_folder(listing->path));
    listing->folder = opendir(listing->path);
    if (!listing->folder)
        return errno == ENOENT ? TG_OK
                               : error_set(TG_ERROR_IO, "could not read the cache folder %s: %s",
                                           listing->path, strerror(errno));
    tg_status status = arena_run(arena, read_folder, listing);
    closedir(listing->folder);
    return status;
}

/* A file that another process has just removed is left out. */
static tg_status visit_file(const CacheFile *file, void (*visit)(void *user, const tg_cache_entry *entry),
                            void *user)
{
    char *bytes;
    struct stat facts;
    CacheEntry entry = {0};
    int error;
    const char *damage = read_entry(file->path, &bytes, &facts, &entry, &error);
    if (error == ENOMEM || error == EMFILE || error == ENFILE)
        return error_set(error == ENOMEM ? TG_ERROR_MEMORY : TG_ERROR_IO, "could not read %s: %s", file->path,
                         damage);
    if (error != ENOENT || lstat(file->path, &facts) == 0)
        visit(user, &(tg_cache_entry){.size = sizeof(tg_cache_entry),
                                      .file = file->path,
                                      .name = damage ? "" : entry.name,
                                      .arch = damage ? "" : entry.arch,
                                      .damage = damage,
                                      .bytes = (uint64_t)file->bytes,
                                      .last_used = file->used.tv_sec});
    free(bytes);
    return TG_OK;
}

tg_status disk_cache_list(void (*visit)(void *user, const tg_cache_entry *entry), void *user)
{
    Arena arena = {0};
    Listing listing = {0};
    tg_status status = list_files(&arena, &listing);
    for (int i = 0; i < listing.count && status == TG_OK; i++)
        if (!listing.files[i].temporary)
            status = visit_file(&listing.files[i], visit, user);
    arena_free(&arena);
    return status;
}

static void note_damage(void *damaged, const tg_cache_entry *entry)
{
    *(bool *)damaged = entry->damage != NULL;
}

static tg_status remove_file(const CacheFile *file, CacheTotals *totals)
{
    if (remove(file->path) != 0)
        return errno == ENOENT
                   ? TG_OK
                   : error_set(TG_ERROR_IO, "could not remove %s: %s", file->path, strerror(errno));
    totals->removed_files++;
    totals->removed_bytes += file->bytes;
    return TG_OK;
}

tg_status disk_cache_prune(int64_t max_bytes, bool verify, CacheTotals *totals)
{
    Arena arena = {0};
    Listing listing = {0};
    *totals = (CacheTotals){0};
    tg_status status = list_files(&arena, &listing), removal = TG_OK;
    bool full = false;
    for (int i = 0; i < listing.count && status == TG_OK; i++) {
        const CacheFile *file = &listing.files[i];
        bool unwanted = file->temporary && time(NULL) - file->used.tv_sec > ABANDONED_AFTER_SECONDS;
        if (verify && !file->temporary)
            status = visit_file(file, note_damage, &unwanted);
        if (!file->temporary && !unwanted) {
            unwanted = full = full || file->bytes > max_bytes - totals->kept_bytes;
            totals->kept_files += !full;
            totals->kept_bytes += full ? 0 : file->bytes;
        }
        if (unwanted && remove_file(file, totals) != TG_OK)
            removal = TG_ERROR_IO; /* one stubborn file must not shield the older ones */
    }
    arena_free(&arena);
    return status != TG_OK ? status : removal;
}
