/* Runs a product in the simulator, or with --gpu on the card, and checks every byte around and inside D. */
#ifndef TESTS_TRIAL_H
#define TESTS_TRIAL_H

#include "product.h"
#include "support.h"

enum { TRIAL_MAX_ARGS = 4, TRIAL_BUFFERS = MATRIX_COUNT + TRIAL_MAX_ARGS };

/* An input's value by its place in the product, whichever way it is stored. */
typedef double (*Filler)(Matrix matrix, int64_t plane, int64_t row, int64_t column);

typedef struct Trial {
    tg_problem problem; /* the trial gives it pointers */
    tg_config config;
    tg_arg args[TRIAL_MAX_ARGS]; /* tensors have explicit strides */
    int offsets[TRIAL_BUFFERS];  /* elements past an aligned address */
    bool d_over_c, no_workspace;
    bool simulated;     /* even with --gpu */
    const char *ir_has; /* words that the product kernel's IR must contain, or NULL */
    uint64_t seed;      /* of the data and of the simulator's schedule */

    /* By default inputs are small signed integers, and D must be exact. With a filler D is only recorded. */
    Filler filler;

    /* Results, which last until the next run. `output` is dense, batch x m x width. */
    const double *output;
    char summary[200];
    tg_config chosen; /* with nothing left open */
    int shared_bytes;
    tg_sim_stats stats;
} Trial;

Trial trial_new(tg_type dtype, int64_t m, int64_t n, int64_t k);
void trial_set_tile(Trial *trial, tg_recipe recipe, int m, int n, int k, int warps_m, int warps_n);

/* The status of the plan's creation. Anything that goes wrong after that fails the test. */
tg_status trial_run(Trial *trial);

/* A copy of the last output, which the caller frees, and a comparison with it. */
double *trial_keep_output(const Trial *trial);
void trial_assert_same_bits(const Trial *trial, const double *kept, int64_t count);

/* Reals of mixed sizes, whose sums depend on their order. */
double fill_with_reals(Matrix matrix, int64_t plane, int64_t row, int64_t column);

/* Reads --gpu, and exits as skipped if there is none. Returns the other argument, or NULL. */
const char *trials_begin(int argc, char **argv);
bool trials_use_gpu(void);

uint64_t mix_bits(uint64_t bits);

#endif
