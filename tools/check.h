/* Holds a product's result against f64, in full or on a sample. */
#ifndef TOOLS_CHECK_H
#define TOOLS_CHECK_H

#include "base/arena.h"

typedef struct Verdict {
    int64_t checked, total, wrong; /* elements */
    int64_t unbounded;             /* not counted as checked: their sums may overflow on the way */
    double rms_error;              /* relative to the reference's own RMS */
    int64_t degenerate;            /* checked, but zero, infinite or NaN in D's type */
    bool loose;                    /* the bounds are so wide that zeros would mostly pass */
    const char *first_wrong;       /* where, what it is and what it should be */
} Verdict;

/* The problem's pointers are the host's. */
Verdict check_product(Arena *arena, const tg_problem *problem);

/* Fails with TG_ERROR_DEVICE if an element is wrong, or if loose bounds leave a large RMS error unexplained.
 * `whose` starts the message. */
void check_require(Arena *arena, const Verdict *verdict, const char *whose);

#endif
