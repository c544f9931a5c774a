#include "runtime/hash.h"

#include <string.h>

#include <xxhash.h>

Hash hash_bytes(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (Hash){hash.low64, hash.high64};
}

Hash hash_add(Hash hash, const char *string)
{
    Hash pair[] = {hash, hash_bytes(string, strlen(string))};
    return hash_bytes(pair, sizeof pair);
}
