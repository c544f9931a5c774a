/* Locks that survive fork, and a thread with room for a compiler. */
#ifndef RUNTIME_THREADS_H
#define RUNTIME_THREADS_H

#include "base/error.h"

/* The one lock of the library's tables. Hold it for a look-up or an insertion, never for slow work. */
void tables_lock(void);
void tables_unlock(void);

/* A lock for slow work on one object; zero is open. In a forked child it is open again, whoever held it, so
 * the work must publish its result in one last step. A thread cannot be cancelled while it is inside. */
typedef struct Gate {
    unsigned holder_generation;
    int cancel_state;
} Gate;

void gate_enter(Gate *gate);
void gate_leave(Gate *gate);

/* Starts at 1, and is larger in a forked child than in its parent. */
unsigned fork_generation(void);

/* Runs `work` on an 8 MiB stack, in the C locale and the default floating-point environment, and returns its
 * status and message. A fork waits for it, since the child would inherit the compilers' locks. */
tg_status run_on_large_stack(tg_status (*work)(void *context), void *context);

/* Calls `work` with each index under `count`, on as many threads as there are processors. */
void run_in_parallel(void (*work)(void *context, int index), void *context, int count);
int parallel_thread_count(void);

#endif
