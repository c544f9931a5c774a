/* The schedules that a request leaves open. */
#ifndef CHOICE_CANDIDATES_H
#define CHOICE_CANDIDATES_H

#include "recipes/schedule.h"

typedef void (*CandidateVisitor)(void *context, const Schedule *schedule);

/* Visits every schedule that agrees with the request's config, in a fixed order. If there is none, fails with
 * the reason of the nearest miss. */
void visit_candidates(Arena *arena, const Request *request, CandidateVisitor visit, void *context);

#endif
