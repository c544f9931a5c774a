#include "runtime/cache_entry.h"

#include <stdlib.h>
#include <string.h>

enum { CODE, NAME, ARCH, LOG, PART_COUNT };

typedef struct Header {
    char magic[8];
    uint64_t version;
    uint32_t sizes[PART_COUNT];
    Hash key;
} Header;

_Static_assert(sizeof(Header) == 48, "the header has no padding, and leaves the code aligned");

static const char magic[8] = {'t', 'i', 'l', 'e', 'g', 'e', 'n', '\n'};

static uint64_t total_size(const Header *header)
{
    uint64_t size = sizeof *header + sizeof(Hash);
    for (int part = 0; part < PART_COUNT; part++)
        size += (uint64_t)header->sizes[part] + 1;
    return size;
}

char *cache_entry_pack(const CacheEntry *entry, size_t *size)
{
    const char *parts[] = {entry->code, entry->name, entry->arch, entry->log};
    Header header = {.version = CACHE_FORMAT_VERSION, .key = entry->key};
    memcpy(header.magic, magic, sizeof magic);
    for (int part = 0; part < PART_COUNT; part++)
        header.sizes[part] = (uint32_t)(part == CODE ? entry->code_size : strlen(parts[part]));
    *size = total_size(&header);
    char *bytes = calloc(1, *size);
    if (!bytes)
        return NULL;
    char *next = mempcpy(bytes, &header, sizeof header);
    for (int part = 0; part < PART_COUNT; part++)
        next = (char *)mempcpy(next, parts[part], header.sizes[part]) + 1;
    Hash checksum = hash_bytes(bytes, (size_t)(next - bytes));
    memcpy(next, &checksum, sizeof checksum);
    return bytes;
}

const char *cache_entry_unpack(const char *bytes, size_t size, CacheEntry *entry)
{
    Header header;
    Hash checksum;
    if (size < sizeof header + sizeof checksum)
        return "it is cut short";
    memcpy(&header, bytes, sizeof header);
    if (memcmp(header.magic, magic, sizeof magic) != 0)
        return "it is not a tilegen cache entry";
    if (header.version != CACHE_FORMAT_VERSION)
        return "it is of another format version";
    if (total_size(&header) != size)
        return "its length is wrong";
    memcpy(&checksum, bytes + size - sizeof checksum, sizeof checksum);
    if (!hash_equal(checksum, hash_bytes(bytes, size - sizeof checksum)))
        return "its checksum is wrong";
    const char *parts[PART_COUNT], *next = bytes + sizeof header;
    for (int part = 0; part < PART_COUNT; part++) {
        parts[part] = next;
        next += header.sizes[part];
        if (*next++ != '\0')
            return "a part of it has no end";
    }
    *entry = (CacheEntry){header.key, parts[NAME], parts[ARCH], parts[LOG], parts[CODE], header.sizes[CODE]};
    return NULL;
}
