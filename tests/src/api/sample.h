/* A product of small whole numbers, whose right result is exact, in a device's memory or the host's. */
#ifndef TESTS_SAMPLE_H
#define TESTS_SAMPLE_H

#include "product.h"
#include "runtime/driver.h"

typedef struct Sample {
    tg_problem problem; /* it points at the operands; its m may be lowered, if its pitches are fixed */
    const Driver *driver;
    size_t bytes[MATRIX_COUNT];
    char *host[MATRIX_COUNT], *memory[MATRIX_COUNT];
} Sample;

/* With no driver the operands are the host's; with one, a context must be current. `problem` has no epilogue.
 */
Sample sample_create(tg_problem problem, const Driver *driver);
void sample_destroy(Sample *sample);

/* Waits for the stream and checks every byte of D, gaps included. It then spoils D for the next run. */
bool sample_is_right(Sample *sample, tg_stream stream);

/* Whether nothing has written to D. */
bool sample_is_untouched(Sample *sample);

/* Opens the driver and makes GPU 0's primary context current. NULL if there is no GPU. */
const Driver *enter_gpu(DriverContext *context);

/* Needs a workspace on every target: neither operand's rows are aligned, and k is split. */
tg_problem workspace_problem(void);
tg_config workspace_config(void);

#endif
