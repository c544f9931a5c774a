/* The text file of tuned configs. After a first line with the version, each line is
 *
 *     GPU | product | m=M | config
 *
 * The first two are matched as text. The functions with an arena run inside arena_run. */
#ifndef API_TUNING_FILE_H
#define API_TUNING_FILE_H

#include "api/machine.h"

enum { TUNING_FORMAT_VERSION = 1, TUNING_MAX_BYTES = 16 << 20 };

typedef struct TunedConfig {
    const char *gpu, *product;
    int64_t m;
    tg_config config;
    int line; /* from 1 */
} TunedConfig;

typedef struct Tuning {
    bool headed; /* only a file of comments and blank lines is not */
    int count;
    TunedConfig *entries;
} Tuning;

/* Errors give the file and the line. */
Tuning tuning_parse(Arena *arena, const char *text, size_t size, const char *file);

/* The tuned configs for this problem at any m that agree with `config`, each merged with it. A file that the
 * config names must be sound; the cache's own is ignored if it is not. */
int tuning_find(Arena *arena, const tg_problem *problem, const tg_config *config, const Machine *machine,
                TunedConfig **found);

/* Fails now if tuning_save would. */
void tuning_check_writable(Arena *arena, const tg_config *config);

/* Adds the problem's line or replaces it, and keeps all other lines as they are. */
tg_status tuning_save(const tg_problem *problem, const tg_config *config, const Machine *machine,
                      const tg_config *winner, double best_us, double default_us);

/* Grows with each save in this process. */
uint64_t tuning_generation(void);

#endif
