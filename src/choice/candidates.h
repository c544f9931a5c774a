/* The schedules that a request leaves open. There are too many to weigh them all, so they are met in two
 * steps: a coarse grid, and the neighbours of any one of them. */
#ifndef CHOICE_CANDIDATES_H
#define CHOICE_CANDIDATES_H

#include "recipes/schedule.h"

enum { MOST_DEPTH_BYTES = 512 }; /* of a wgmma stage, along K */

typedef void (*CandidateVisitor)(void *context, const Schedule *schedule);

/* Visits the grid's schedules that agree with the request's config, in a fixed order. If there is none, fails
 * with the reason of the nearest miss. */
void visit_candidates(Arena *arena, const Request *request, int64_t max_m, CandidateVisitor visit,
                      void *context);

/* Visits those that differ from `config` in one respect that the request leaves open. */
void visit_neighbours(const Request *request, const tg_config *config, CandidateVisitor visit, void *context);

#endif
