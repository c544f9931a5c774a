/* A caller's problem, checked and with its defaults filled in. Nothing here allocates. */
#ifndef API_PROBLEM_H
#define API_PROBLEM_H

#include "product.h"

/* It points into itself, so it must not be copied. */
typedef struct CheckedProblem {
    tg_problem problem;
    tg_arg args[PRODUCT_MAX_ARGS];
    tg_arg matrices[MATRIX_COUNT]; /* as stored: batch, rows, columns. One that is not read is empty */
} CheckedProblem;

/* Lets pointers be NULL. */
tg_status problem_read(CheckedProblem *checked, const tg_problem *given);

/* What a launch needs besides: every address that it uses, and a D that spoils no input. */
tg_status problem_check_addresses(const CheckedProblem *checked);

/* A dense pitch or stride may grow with m. This gives those of `given` the least alignment that any m has. */
void problem_assume_odd_m(CheckedProblem *checked, const tg_problem *given);

static inline bool problem_is_empty(const tg_problem *problem)
{
    return problem->m == 0 || problem->n == 0 || problem->batch == 0;
}

#endif
