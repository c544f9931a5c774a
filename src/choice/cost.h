/* A model of the card, good enough to rank schedules. docs/choice.md explains it. */
#ifndef CHOICE_COST_H
#define CHOICE_COST_H

#include "recipes/schedule.h"

typedef struct Estimate {
    double microseconds;
    double waves;      /* of tiles over the SMs */
    const char *limit; /* what takes longest */
} Estimate;

Estimate estimate_cost(const Request *request, const Schedule *schedule, int64_t m);

#endif
