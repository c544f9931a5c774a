#include "api/sized.h"

enum { MAX_STRUCT_BYTES = 4096 };

/* Each struct's size in the first header, which programs built against it go on passing. */
static size_t first_size(const char *type, size_t own_size)
{
#define UP_TO(Struct, field)                                                                                 \
    {                                                                                                        \
#Struct, offsetof(Struct, field) + sizeof(__typeof__(((Struct *)0)->field))                          \
    }
    static const struct {
        const char *type;
        size_t size;
    } firsts[] = {
        UP_TO(tg_arg, strides),           UP_TO(tg_problem, reserved),
        UP_TO(tg_config, stream_k),       UP_TO(tg_kernel_info, reserved),
        UP_TO(tg_parameter, extents),     UP_TO(tg_occupancy, reserved),
        UP_TO(tg_tune_settings, user),    UP_TO(tg_tune_result, summary),
        UP_TO(tg_export_item, reserved),  UP_TO(tg_export_settings, user),
        UP_TO(tg_sim_settings, reserved), UP_TO(tg_sim_stats, bank_conflicts),
    };
#undef UP_TO
    for (int i = 0; i < COUNT_OF(firsts); i++)
        if (strcmp(firsts[i].type, type) == 0)
            return firsts[i].size;
    return own_size;
}

static size_t size_of(const void *given)
{
    return *(const size_t *)given;
}

tg_status sized_check(const void *given, size_t own_size, const char *type)
{
    if (!given)
        return error_set(TG_ERROR_INPUT, "the %s is NULL", type);
    if ((size_of(given) < own_size && size_of(given) < first_size(type, own_size)) ||
        size_of(given) > MAX_STRUCT_BYTES)
        return error_set(TG_ERROR_INPUT, "the %s's size field is %zu, not %zu: set it to sizeof(%s)", type,
                         size_of(given), own_size, type);
    return TG_OK;
}

static void copy_into(void *to, size_t to_size, const void *from, size_t from_size)
{
    size_t common = to_size < from_size ? to_size : from_size;
    memset(mempcpy(to, from, common), 0, to_size - common);
    *(size_t *)to = to_size;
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
    copy_into(own, own_size, given, size_of(given));
    return TG_OK;
}

void sized_write(void *given, const void *own, size_t own_size)
{
    copy_into(given, size_of(given), own, own_size);
}
