/* One immutable, self-checking file a kernel, named after its key. There is no index and no lock: writers
 * rename, readers verify, and whatever goes wrong is a miss. */
#ifndef RUNTIME_DISK_CACHE_H
#define RUNTIME_DISK_CACHE_H

#include "base/error.h"
#include "runtime/cache_entry.h"

/* Fills PATH_MAX bytes. The folder need not exist. */
tg_status disk_cache_folder(char *path);

/* The size cap; 0 if the cache is off. */
int64_t disk_cache_cap(void);

/* The verified bytes that `entry` points into, which the caller frees. NULL is a miss. */
char *disk_cache_read(Hash key, CacheEntry *entry, size_t *size);

/* Takes packed bytes, and evicts as needed. A failure is only logged. */
void disk_cache_write(Hash key, const char *bytes, size_t size);

tg_status disk_cache_list(void (*visit)(void *user, const tg_cache_entry *entry), void *user);

typedef struct CacheTotals {
    int64_t kept_files, kept_bytes, removed_files, removed_bytes;
} CacheTotals;

/* Removes abandoned temporary files, damaged entries if `verify`, then the oldest beyond max_bytes. */
tg_status disk_cache_prune(int64_t max_bytes, bool verify, CacheTotals *totals);

#endif
