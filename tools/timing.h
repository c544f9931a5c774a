/* Times launches as replays of a CUDA graph, over enough copies of the data that none stays in L2. */
#ifndef TOOLS_TIMING_H
#define TOOLS_TIMING_H

#include "tools/runner.h"

/* Copies of one array on the GPU. */
typedef struct Ring {
    char *first; /* NULL for no array */
    size_t spacing;
} Ring;

/* How many copies of `bytes` of data it takes to exceed L2 well. */
int ring_copies(Cli *cli, const Runner *gpu, size_t bytes);
Ring ring_upload(Cli *cli, const Runner *gpu, const Tensor *tensor, int copies);

static inline void *ring_at(Ring ring, int copy)
{
    return ring.first ? ring.first + (size_t)copy * ring.spacing : NULL;
}

typedef struct Contender {
    /* Puts the work on the runner's stream, on one copy of the data. */
    tg_status (*launch)(void *user, int copy);
    void *user;
    /* If set, it is poisoned after the rounds and the timed graph replayed, so that it holds what that
     * writes. */
    void *output;
    size_t output_bytes;
    double us; /* the result: the median for one launch */
} Contender;

/* Each round times every contender, since a card's speed drifts with its temperature. */
void time_contenders(Cli *cli, const Runner *gpu, Contender *contenders, int count, int copies, int rounds);

/* The least time that the card's nominal arithmetic rate and bandwidth allow, or 0 for an unknown card. */
double roofline_us(Cli *cli, const Runner *gpu, tg_type dtype, double operations, double bytes);

#endif
