/* Cache entries. Half the work is done with the checksum mended, since a fuzzer cannot get past it. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "runtime/compile.h"

static void unpack(const char *bytes, size_t size)
{
    CacheEntry entry, again;
    if (cache_entry_unpack(bytes, size, &entry))
        return;
    AssemblyFacts facts = assembly_facts(entry.log);
    if (facts.registers < 0 || facts.spill_bytes < 0)
        abort();
    size_t packed_size;
    char *packed = cache_entry_pack(&entry, &packed_size);
    if (packed_size > size || cache_entry_unpack(packed, packed_size, &again) ||
        again.code_size != entry.code_size || memcmp(again.code, entry.code, entry.code_size) != 0 ||
        strcmp(again.log, entry.log) != 0)
        abort();
    free(packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unpack((const char *)data, size);
    if (size < sizeof(Hash))
        return 0;
    char *mended = memcpy(malloc(size), data, size);
    Hash checksum = hash_bytes(data, size - sizeof checksum);
    memcpy(mended + size - sizeof checksum, &checksum, sizeof checksum);
    unpack(mended, size);
    free(mended);
    return 0;
}
