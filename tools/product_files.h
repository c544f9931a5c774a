/* A product whose matrices are .npy files. Their shapes follow numpy.matmul, with at most one batch axis. */
#ifndef TOOLS_PRODUCT_FILES_H
#define TOOLS_PRODUCT_FILES_H

#include "tools/job.h"

typedef struct ProductFiles {
    const char *a, *b, *c; /* c may be NULL */
} ProductFiles;

/* Which axes the result's file has: a vector operand takes one away. */
typedef struct ResultAxes {
    bool batch, rows, columns;
} ResultAxes;

/* Completes the problem from the files, and points it at their data. */
ResultAxes product_files_load(Cli *cli, const ProductFiles *files, tg_problem *problem);

/* D with those axes. */
Tensor product_result(const tg_problem *problem, ResultAxes axes);

#endif
