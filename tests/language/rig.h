/* Arrays on the device that a test runs on: the simulator, or with --gpu the GPU. */
#ifndef TESTS_LANGUAGE_RIG_H
#define TESTS_LANGUAGE_RIG_H

#include "support.h"

/* False if --gpu was given and there is no GPU, which it reports. */
bool rig_open(int argc, char **argv);
bool rig_is_gpu(void);
bool rig_runs(const char *arch);

/* Frees every array, and gives a config for a new simulator with this seed, or for the GPU. */
tg_config rig_reset(const char *arch, uint64_t seed);

typedef struct Array {
    tg_arg arg; /* dense, on the device */
    int64_t count;
    double *values; /* on the host, as rounded to the type */
} Array;

/* Each element is draw(scale), or NaN if `draw` is NULL. */
Array rig_array(const char *name, tg_type type, int rank, const int64_t *shape, double (*draw)(double),
                double scale);

/* Waits for the device, and brings `values` up to date. */
void rig_fetch(Array *array);

/* From -scale to scale. */
double draw_uniform(double scale);

#endif
