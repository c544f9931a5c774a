/* One row of a benchmark: checked, then timed. */
#ifndef TOOLS_MEASURE_H
#define TOOLS_MEASURE_H

#include "tools/cublaslt.h"
#include "tools/results.h"

typedef struct Bench {
    Options options;
    Runner gpu;
    const Cublas *cublas; /* or NULL */
    int rounds;
} Bench;

void measure_product(Cli *cli, const Bench *bench, Result *result);

/* The .tile file's kernel, which has no reference to be checked against. Gives microseconds. */
double measure_kernel(Cli *cli, const Bench *bench);

#endif
