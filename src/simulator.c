/* The simulator's part of the API. */
#include "runtime/sim/sim.h"

tg_status tg_sim_create(tg_sim **sim, const tg_sim_settings *settings)
{
    if (!sim)
        return error_set(TG_ERROR_INPUT, "tg_sim_create needs a place for the simulator, not NULL");
    *sim = NULL;
    if (settings && settings->size != sizeof *settings)
        return error_set(TG_ERROR_INPUT,
                         "the settings' size is %zu: set it to sizeof(tg_sim_settings), which is %zu",
                         settings->size, sizeof *settings);
    return sim_create(sim, settings);
}

tg_status tg_sim_get_stats(const tg_sim *sim, tg_sim_stats *stats)
{
    if (!sim || !stats)
        return error_set(TG_ERROR_INPUT,
                         "tg_sim_get_stats needs a simulator and a place for its totals, not NULL");
    if (stats->size != sizeof *stats)
        return error_set(TG_ERROR_INPUT,
                         "the stats' size is %zu: set it to sizeof(tg_sim_stats), which is %zu", stats->size,
                         sizeof *stats);
    *stats = sim_stats(sim);
    stats->size = sizeof *stats;
    return TG_OK;
}

void tg_sim_destroy(tg_sim *sim)
{
    sim_destroy(sim);
}
