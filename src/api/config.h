/* A caller's config, and the table of its numeric fields. */
#ifndef API_CONFIG_H
#define API_CONFIG_H

#include "base/error.h"
#include "runtime/hash.h"

typedef struct ConfigField {
    const char *name;
    size_t offset;
    int most;
    const char *const *words; /* the names of its values, or NULL */
    bool tuned;               /* a tuning file holds it */
} ConfigField;

extern const ConfigField config_fields[];
extern const int config_field_count;

int config_get(const tg_config *config, const ConfigField *field);
void config_set(tg_config *config, const ConfigField *field, int value);

/* NULL is the default config. Whether the fields suit a problem is the strategy's to say. */
tg_status config_read(tg_config *config, const tg_config *given);

/* Of all but the simulator. */
Hash config_hash(const tg_config *config);

const char *backend_name(tg_backend backend);

#endif
