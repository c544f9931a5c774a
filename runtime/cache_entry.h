/* The bytes of one compiled kernel, the same in memory as on disk:
 *
 *     "tilegen\n", format version, four sizes, key | code, name, arch, log, each with a NUL | checksum of all
 * that
 */
#ifndef RUNTIME_CACHE_ENTRY_H
#define RUNTIME_CACHE_ENTRY_H

#include "runtime/hash.h"

enum { CACHE_FORMAT_VERSION = 1, CACHE_ENTRY_MAX_BYTES = 256 << 20 };

typedef struct CacheEntry {
    Hash key;
    const char *name, *arch, *log;
    const char *code; /* a cubin or PTX; when unpacked, aligned to 16 within the bytes */
    size_t code_size;
} CacheEntry;

/* The caller frees the bytes. NULL if there is no memory for them. */
char *cache_entry_pack(const CacheEntry *entry, size_t *size);

/* Points `entry` into the bytes and returns NULL, or says what is wrong with them. */
const char *cache_entry_unpack(const char *bytes, size_t size, CacheEntry *entry);

#endif
