/* The cards that can be simulated: their limits and their tensor cores. */
#ifndef RUNTIME_SIM_CARDS_H
#define RUNTIME_SIM_CARDS_H

#include "base/error.h"

/* One fused step of a tensor core adds this many products, each cut to `kept_bits` below the largest
 * exponent, and leaves `result_bits` of fraction. */
typedef struct FusedStep {
    int products, kept_bits, result_bits;
} FusedStep;

typedef struct Card {
    int sm;
    int shared_bytes, shared_bytes_per_sm, threads_per_sm, l2_bytes;
    FusedStep half, tf32;
    FusedStep fp8;      /* of mma.sync; no products where it goes through f16 */
    int least_exponent; /* to which a step aligns */
} Card;

/* The newest card that is no newer than this. */
const Card *card_for_sm(int sm);

tg_status card_from_name(const char *name, const Card **card);

#endif
