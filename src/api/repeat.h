/* A plan's latest launch, kept so that one which differs only in its addresses skips the checks and most of
 * the encoding. A thread that finds it in use takes the long way, so nobody waits. */
#ifndef API_REPEAT_H
#define API_REPEAT_H

#include "api/launch.h"
#include "strategy.h"

typedef struct Repeat Repeat;

/* NULL if memory is short. Free it with free(). */
Repeat *repeat_create(void);

/* Keeps a product's only launch. `given` is the caller's own problem, which has passed every check, and
 * `request` lives as long as the Repeat. */
void repeat_keep(Repeat *repeat, const tg_problem *given, const Request *request, const Launch *launch,
                 const PackedLaunch *packed, const Device *device);

/* False if the problem is no repeat, and then nothing was launched. */
bool repeat_launch(Repeat *repeat, const tg_problem *given, int ordinal, tg_stream stream, tg_status *status);

#endif
