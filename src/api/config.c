#include "api/config.h"

#include "api/sized.h"
#include "base/names.h"

/* Far above any usable value, and low enough that the product of two fits in an int. */
enum { MOST = 1 << 15 };

static const char *const toggles[] = {"auto", "on", "off"};

#define NUMBER(name, tuned)                                                                                  \
    {                                                                                                        \
#name, offsetof(tg_config, name), MOST, NULL, tuned                                                  \
    }
#define WORD(name, words, tuned)                                                                             \
    {                                                                                                        \
#name, offsetof(tg_config, name), COUNT_OF(words) - 1, words, tuned                                  \
    }

const ConfigField config_fields[] = {
    WORD(backend, backend_names, false),
    WORD(recipe, recipe_names, true),
    NUMBER(tile_m, true),
    NUMBER(tile_n, true),
    NUMBER(tile_k, true),
    NUMBER(warps_m, true),
    NUMBER(warps_n, true),
    NUMBER(frag_depth, true),
    NUMBER(stages, true),
    NUMBER(cluster_m, true),
    NUMBER(cluster_n, true),
    NUMBER(split_k, true),
    NUMBER(tile_group, true),
    WORD(swap, toggles, true),
    WORD(ping_pong, toggles, true),
    WORD(dependent_launch, toggles, false),
    NUMBER(line_info, false),
    WORD(stream_k, toggles, true),
};
const int config_field_count = COUNT_OF(config_fields);

_Static_assert(sizeof(tg_config) - offsetof(tg_config, backend) == COUNT_OF(config_fields) * sizeof(int),
               "each numeric field of tg_config needs a row");

int config_get(const tg_config *config, const ConfigField *field)
{
    int value;
    memcpy(&value, (const char *)config + field->offset, sizeof value);
    return value;
}

void config_set(tg_config *config, const ConfigField *field, int value)
{
    memcpy((char *)config + field->offset, &value, sizeof value);
}

tg_status config_read(tg_config *config, const tg_config *given)
{
    if (!given) {
        *config = tg_config_init();
        return TG_OK;
    }
    RETURN_IF_FAILED(sized_read(config, sizeof *config, given, "tg_config"));
    for (const ConfigField *field = config_fields; field < config_fields + config_field_count; field++) {
        int value = config_get(config, field);
        if (value < 0 || value > field->most)
            return error_set(TG_ERROR_INPUT, "%s is %d, outside 0 to %d: leave it 0 for the default",
                             field->name, value, field->most);
    }
    return TG_OK;
}

Hash config_hash(const tg_config *config)
{
    Hash hash = hash_bytes((const char *)config + offsetof(tg_config, backend),
                           sizeof(int) * COUNT_OF(config_fields));
    if (config->arch)
        hash = hash_add(hash_add(hash, "arch"), config->arch);
    return config->tuning ? hash_add(hash_add(hash, "tuning"), config->tuning) : hash;
}

const char *backend_name(tg_backend backend)
{
    return backend_names[backend];
}
