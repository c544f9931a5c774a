#include "runtime/hash.h"

#include <string.h>

#include <xxhash.h>

Hash hash_bytes(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (Hash){hash.low64, hash.high64};
}

Hash hash_string(const char *string)
{
    return hash_bytes(string, strlen(string));
}

Hash hash_join(Hash first, Hash second)
{
    Hash pair[] = {first, second};
    return hash_bytes(pair, sizeof pair);
}

Hash hash_add(Hash hash, const char *string)
{
    return hash_join(hash, hash_string(string));
}
