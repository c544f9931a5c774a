/* XXH3-128, for keys and checksums. */
#ifndef RUNTIME_HASH_H
#define RUNTIME_HASH_H

#include "base/common.h"

typedef struct Hash {
    uint64_t low, high;
} Hash;

Hash hash_bytes(const void *bytes, size_t size);
Hash hash_string(const char *string);
Hash hash_join(Hash first, Hash second);

/* Adds a string to a hash. Where one string ends and the next begins counts too. */
Hash hash_add(Hash hash, const char *string);

static inline bool hash_equal(Hash a, Hash b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
