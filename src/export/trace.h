/* strategy_bind as C expressions.
 *
 * A step's arguments are sums of multiples of what the caller gives: m, addresses, pitches, strides and
 * scalars. Each multiple is found by moving one of those and binding again, and the sums are then confirmed
 * at another point. So the exporter knows nothing of any recipe's parameters. */
#ifndef EXPORT_TRACE_H
#define EXPORT_TRACE_H

#include "export/exporter.h"

enum { TRACE_MAX_INPUTS = 2 * PRODUCT_MAX_ARGS + 3 * MATRIX_COUNT + 4 };

typedef enum InputKind { INPUT_INTEGER, INPUT_ADDRESS, INPUT_REAL } InputKind;

/* A field of the traced problem that the exported function's caller sets. */
typedef struct Input {
    const char *name; /* of a local variable there */
    InputKind kind;
    void *field;
} Input;

typedef struct Trace {
    CheckedProblem checked;
    void *workspace;
    Input inputs[TRACE_MAX_INPUTS]; /* m, the workspace, then the rest */
    int input_count;
} Trace;

/* Call it once `checked` is read. */
void trace_begin(Trace *trace);
void trace_add(Trace *trace, const char *name, InputKind kind, void *field);

/* The initialisers of one step's scalars and tensors, for m from min_m to max_m. The workspace is laid out
 * for max_m throughout. */
void trace_step(Trace *trace, const Route *route, int step, int64_t min_m, int64_t max_m, Text *scalars,
                Text *tensors);

#endif
