/* Writes kernels as C that needs only the driver. header.h.in and source.c.in are the fixed parts, and these
 * functions fill their gaps. All of them run inside arena_run. */
#ifndef EXPORT_EXPORTER_H
#define EXPORT_EXPORTER_H

#include "api/plan.h"
#include "base/text.h"

enum { EXPORT_MAX_TARGETS = 16 };

typedef struct Exporter {
    Arena *arena;
    const char *prefix, *upper_prefix;
    int target_count;
    tg_config configs[EXPORT_MAX_TARGETS];
    Machine machines[EXPORT_MAX_TARGETS];

    /* For each target, what the item under way is written from. */
    tg_plan *plans[EXPORT_MAX_TARGETS];
    tg_kernel *tile_kernels[EXPORT_MAX_TARGETS];

    Hash *kernel_keys;
    int kernel_count, kernel_capacity;
    int most_slots, most_maps;

    Text declarations, kernels, kernel_table, functions; /* C */
    Text kernel_list, function_list;                     /* JSON */
} Exporter;

/* Embeds a kernel unless an equal one is there. Gives its index. */
int export_kernel(Exporter *exporter, int target, tg_kernel *kernel);

/* A C function `name` that checks the scalars and computes the kernel's grid. */
void export_grid(Text *text, const char *name, const Signature *signature);

void export_product(Exporter *exporter, const tg_export_item *item);
void export_tile(Exporter *exporter, const tg_export_item *item);

/* A step's initialiser, from those of its scalars and tensors, each followed by a comma. */
void export_step(Text *text, int kernel, const Text *scalars, const Text *tensors);

/* Refuses a name that cannot be part of C source. `what` is for the message. */
void export_check_name(Arena *arena, const char *what, const char *name);

/* Starts the next object of a JSON array. */
void json_begin_item(Text *list);

#endif
