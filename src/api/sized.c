#include "api/sized.h"

enum { MAX_STRUCT_BYTES = 4096 };

static size_t size_of(const void *given)
{
    return *(const size_t *)given;
}

tg_status sized_check(const void *given, size_t own_size, const char *type)
{
    if (!given)
        return error_set(TG_ERROR_INPUT, "the %s is NULL", type);
    if (size_of(given) < own_size || size_of(given) > MAX_STRUCT_BYTES)
        return error_set(TG_ERROR_INPUT, "the %s's size field is %zu, not %zu: set it to sizeof(%s)", type,
                         size_of(given), own_size, type);
    return TG_OK;
}

tg_status sized_read(void *own, size_t own_size, const void *given, const char *type)
{
    RETURN_IF_FAILED(sized_check(given, own_size, type));
    for (size_t offset = own_size; offset < size_of(given); offset++)
        if (((const char *)given)[offset])
            return error_set(TG_ERROR_INPUT,
                             "the %s sets a field at byte %zu, but tilegen " TG_VERSION
                             " knows only its first %zu: "
                             "use the library that came with the header",
                             type, offset, own_size);
    memcpy(own, given, own_size);
    *(size_t *)own = own_size;
    return TG_OK;
}

void sized_write(void *given, const void *own, size_t own_size)
{
    size_t size = size_of(given);
    memset(given, 0, size);
    memcpy(given, own, own_size);
    *(size_t *)given = size;
}
