/* Which kernels compute a product, and with what arguments. Functions with an arena run inside arena_run. */
#ifndef STRATEGY_H
#define STRATEGY_H

#include "codegen/codegen.h"
#include "product.h"

typedef struct Card {
    const Target *target; /* to write for */
    int sm_count;
    int shared_bytes; /* a block's limit: the less of the card's and the target's */
} Card;

typedef struct Request {
    Product product;
    const char *epilogue; /* or NULL */
    const char *arg_names[PRODUCT_MAX_ARGS];
    tg_config config; /* the user's or a tuned one; its pointers are not read */
    Card card;
    bool no_workspace; /* choose among strategies that need none, overruling the config where it must */
} Request;

typedef enum Step { STEP_REPACK_A, STEP_REPACK_B, STEP_PRODUCT, STEP_FINISH } Step;

enum { STRATEGY_MAX_STEPS = 4 };

typedef struct Strategy {
    tg_config config;    /* with nothing left to choose: asking for it gives this strategy again */
    const char *summary; /* the config in one line */
    double estimated_us;
    int step_count;
    Step steps[STRATEGY_MAX_STEPS]; /* to launch in order on one stream */
    int main_step;                  /* the index of the one that users call the kernel */
    bool repacks[2];                /* A, B */
    bool streams[2];                /* they are read only once */
    bool one_band;                  /* the tile group covers m, so tiles simply go down each column */
    bool finish_overlaps;           /* it sets up while the product runs */
    int held_slices;                /* of a tile, which leave while the next is multiplied */
    int wave;                       /* clusters that share the last wave in stream-K; otherwise 0 */
} Strategy;

/* Sizes up to max_m, from where the span before ends, use strategies[strategy]. */
typedef struct Span {
    int64_t max_m;
    int strategy;
} Span;

typedef struct Choice {
    int strategy_count, span_count;
    Strategy *strategies; /* at most 12 */
    Span *spans;
    const char *reasons; /* lines for people: what was weighed at max_m, and what ruled out a faster way */
} Choice;

/* Refuses by name a config that cannot work. An empty m or n is treated as 1. */
Choice strategy_choose(Arena *arena, const Request *request, int64_t min_m, int64_t max_m);

/* Every config worth timing that agrees with the request's, the most promising first. Returns how many. */
int strategy_candidates(Arena *arena, const Request *request, int64_t m, tg_config **configs);

/* The tile IR of steps[index], with its text in `source`. */
Module *strategy_build(Arena *arena, const Request *request, const Strategy *strategy, int index);

/* Never shrinks as m grows. The workspace must be aligned to 16 bytes. */
size_t strategy_workspace_size(const Request *request, const Strategy *strategy, int64_t m);

/* The arguments of steps[index], in its signature's order. */
void strategy_bind(const Request *request, const Strategy *strategy, int index, const tg_problem *problem,
                   void *workspace, Bindings *bindings);

#endif
