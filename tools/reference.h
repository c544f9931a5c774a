/* One element of a product in f64, with a bound on how far a correct kernel may be from it. */
#ifndef TOOLS_REFERENCE_H
#define TOOLS_REFERENCE_H

#include "base/types.h"

typedef struct Estimate {
    double value, bound;
} Estimate;

/* alpha * (row . column) + beta * c, where both vectors hold k values of the problem's type. */
Estimate reference_element(const tg_problem *problem, const double *row, const double *column, double c);

#endif
