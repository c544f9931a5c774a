/* A benchmark's results as a table, as CSV and as a chart. */
#ifndef TOOLS_RESULTS_H
#define TOOLS_RESULTS_H

#include "base/text.h"
#include "tools/shapes.h"

/* A time that was not measured is 0. */
typedef struct Result {
    Shape shape;
    double us, peer_us, roofline_us;
} Result;

typedef struct Results {
    Result *items;
    int count;
    const char *gpu;
    const char *peer; /* its name and version, or NULL */
} Results;

double result_operations(const Result *result);

/* The peer's time over ours, or 0. */
double result_ratio(const Result *result);

/* The table is printed a row at a time, as the rows are measured. */
void table_print_head(const Results *results);
void table_print_row(Arena *arena, const Results *results, const Result *result);
void table_print_means(const Results *results);

Text results_csv(Arena *arena, const Results *results);

/* Bars of the ratio, or with no peer of TFLOP/s. */
Text results_svg(Arena *arena, const Results *results);

#endif
