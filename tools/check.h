/* Holds a product's result against f64, in full or on a sample. */
#ifndef TOOLS_CHECK_H
#define TOOLS_CHECK_H

#include "tools/machine.h"

typedef struct Verdict {
    int64_t checked, total, wrong; /* elements */
    int64_t unbounded;             /* not counted as checked: their sums may overflow on the way */
    double rms_error;              /* relative to the reference's own RMS */
    const char *first_wrong;       /* where, what it is and what it should be */
} Verdict;

/* The problem's pointers are the host's. An epilogue is evaluated in f64 by a kernel on the machine. */
Verdict check_product(Cli *cli, const Machine *machine, const tg_problem *problem);

/* Fails with TG_ERROR_DEVICE if an element is wrong. `whose` starts the message. */
void check_require(Cli *cli, const Verdict *verdict, const char *whose);

#endif
