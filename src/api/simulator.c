/* The simulator's part of the API. */
#include "api/sized.h"
#include "runtime/sim/sim.h"

tg_status tg_sim_create(tg_sim **sim, const tg_sim_settings *settings)
{
    tg_sim_settings own = {0};
    if (!sim)
        return error_set(TG_ERROR_INPUT, "tg_sim_create needs a place for the simulator, not NULL");
    *sim = NULL;
    if (settings)
        RETURN_IF_FAILED(sized_read(&own, sizeof own, settings, "tg_sim_settings"));
    if (own.reserved)
        return error_set(TG_ERROR_INPUT, "the tg_sim_settings's reserved field is %d, and must be 0",
                         own.reserved);
    return sim_create(sim, &own);
}

tg_status tg_sim_get_stats(const tg_sim *sim, tg_sim_stats *stats)
{
    if (!sim)
        return error_set(TG_ERROR_INPUT, "the simulator is NULL");
    RETURN_IF_FAILED(sized_check(stats, sizeof *stats, "tg_sim_stats"));
    tg_sim_stats own = sim_stats(sim);
    sized_write(stats, &own, sizeof own);
    return TG_OK;
}

void tg_sim_destroy(tg_sim *sim)
{
    sim_destroy(sim);
}
