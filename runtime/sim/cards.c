#include "runtime/sim/cards.h"

#include <stdio.h>

/* Oldest first. */
static const Card cards[] = {
    {75, 65536, 65536, 1024, 4 << 20, {8, 24, 23}, {0}, {0}, -132},
    {80, 166912, 167936, 2048, 40 << 20, {8, 24, 23}, {4, 24, 23}, {0}, -132},
    {86, 101376, 102400, 1536, 6 << 20, {8, 24, 23}, {4, 24, 23}, {0}, -132},
    {89, 101376, 102400, 1536, 72 << 20, {8, 24, 23}, {4, 24, 23}, {16, 13, 13}, -132},
    {90, 232448, 233472, 2048, 50 << 20, {16, 25, 23}, {8, 25, 23}, {0}, -133},
    {100, 232448, 233472, 2048, 126 << 20, {16, 25, 23}, {8, 25, 23}, {0}, -133},
    {120, 101376, 102400, 1536, 96 << 20, {16, 25, 23}, {8, 25, 23}, {32, 25, 23}, -133},
};

const Card *card_for_sm(int sm)
{
    int i = COUNT_OF(cards) - 1;
    while (i > 0 && cards[i].sm > sm)
        i--;
    return &cards[i];
}

tg_status card_from_name(const char *name, const Card **card)
{
    for (int i = 0; i < COUNT_OF(cards); i++) {
        char own[16];
        snprintf(own, sizeof own, "sm_%d", cards[i].sm);
        *card = &cards[i];
        if (strcmp(name, own) == 0 || (cards[i].sm == 90 && strcmp(name, "sm_90a") == 0))
            return TG_OK;
    }
    char names[16 * COUNT_OF(cards)];
    for (int i = 0, length = 0; i < COUNT_OF(cards); i++)
        length +=
            snprintf(names + length, sizeof names - (size_t)length, "%ssm_%d", i ? ", " : "", cards[i].sm);
    return error_set(TG_ERROR_INPUT, "the simulator has no card '%.40s': use %s", name, names);
}
