/* What the parts of the cost model share. All times are in cycles of one SM, and all rates are bytes or
 * operations for one SM in one cycle. */
#ifndef CHOICE_MODEL_H
#define CHOICE_MODEL_H

#include <math.h>

#include "choice/cost.h"

typedef struct Rates {
    int sm;
    double megahertz;
    double tensor_flops; /* of mma.sync on 16-bit types; it scales with the inverse of the element size */
    double f64_tensor_flops, f32_flops, f64_flops;
    double dram_bytes; /* the card's bandwidth over its SMs */
} Rates;

typedef struct Model {
    const Request *request;
    const Product *product;
    const Schedule *s;
    const tg_config *c;
    const Rates *rates;
    double m, size;
    bool wgmma, persistent;
    int cluster, held_slices;
    double tiles_down, tiles_across, steps;
    double blocks, sms; /* the SMs are those that clusters of this size can fill */
    double together;    /* blocks that share an SM */
    double rounds;      /* of that many tiles, on the busiest SM */
} Model;

/* One step of K in one block, by what it occupies. */
typedef struct StepCost {
    double math, shared; /* the arithmetic units and shared memory, at their peak rates */
    double compute;      /* the consumers, with their stalls */
    double feed;         /* the way from L2 into this SM */
    double fetched_bytes;
    double round_trip; /* of a stage, from its release to the next */
} StepCost;

StepCost model_step(const Model *model);

/* The end of a tile: computing its values, and taking them out. */
typedef struct EndCost {
    double finish, exit;
} EndCost;

EndCost model_end(const Model *model);
double model_blocks_per_sm(const Model *model);
bool model_spills(const Model *model);

/* There ptxas widens the operands of mma.sync to f16. */
static inline bool model_emulates_fp8(const Model *model)
{
    return model->c->recipe == TG_RECIPE_MMA && model->rates->sm >= 90 && model->rates->sm < 120 &&
           type_is_fp8(model->product->dtype);
}

/* The time of two things that overlap, though never perfectly: a `clash` of 0 gives the longer. */
static inline double overlapped(double a, double b, double clash)
{
    double longer = a > b ? a : b, shorter = a > b ? b : a;
    return longer > 0 ? longer + clash * shorter * shorter / longer : 0;
}

#endif
