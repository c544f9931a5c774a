/* Trials of one problem's routes on scratch copies of its operands, on a stream of their own. Nothing
 * uses the legacy stream, which would wait for the caller's work and ruin any capture under way. */
#ifndef API_TRIAL_H
#define API_TRIAL_H

#include "api/plan.h"

enum { TRIAL_OPERANDS = MATRIX_COUNT + PRODUCT_MAX_ARGS };

/* Copy 0 is for checking; the others take turns in timing. Each has the alignment of the caller's tensor. */
typedef struct Operand {
    tg_arg tensor;
    DevicePointer memory;
    size_t bytes, copy_stride;
} Operand;

typedef struct Trial {
    const Device *device;
    const tg_problem *problem;
    int operand_count, timed_copies, launches;
    Operand operands[TRIAL_OPERANDS];
    tg_stream stream;
    DriverEvent start, stop;
    DevicePointer workspace;
    size_t workspace_size;
    char *expected, *outcome; /* D's bytes on the host */
} Trial;

/* Close it after a failure too. */
tg_status trial_open(Trial *trial, const Device *device, const Machine *machine,
                     const CheckedProblem *checked);
void trial_close(Trial *trial);

/* Runs a route, and keeps its output as the one that others must give. */
tg_status trial_expect(Trial *trial, Route *route);
tg_status trial_check(Trial *trial, Route *route, bool *agrees);

/* Replays a graph of launches, so that the host's speed does not count. */
tg_status trial_time(Trial *trial, Route *route, double *microseconds);

#endif
