/* Tuning files. Whatever one may hold must also be a config that the API takes. */
#include <stdlib.h>

#include "api/config.h"
#include "api/tuning_file.h"
#include "fuzz.h"

typedef struct Input {
    const char *text;
    size_t size;
} Input;

static void parse(Arena *arena, void *context)
{
    const Input *input = context;
    Tuning tuning = tuning_parse(arena, input->text, input->size, "fuzz");
    for (int i = 0; i < tuning.count; i++) {
        const TunedConfig *entry = &tuning.entries[i];
        tg_config config;
        if (config_read(&config, &entry->config) != TG_OK || entry->m < 1 ||
            (i && entry->line <= entry[-1].line))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    tg_status status = arena_run(&arena, parse, &(Input){(const char *)data, size});
    if (status != TG_OK && (status != TG_ERROR_INPUT || strncmp(error_message(), "fuzz", 4) != 0))
        abort();
    arena_free(&arena);
    return 0;
}
