#include "codegen/target.h"

#include <stdio.h>

/* Oldest first: a card gets the last that it runs. */
static const Target targets[] = {
    {"sm_75", 75, false, 65, 65536, 65536, 1024, 16, 40},
    {"sm_80", 80, false, 70, 166912, 167936, 2048, 32, 108},
    {"sm_86", 86, false, 71, 101376, 102400, 1536, 16, 82},
    {"sm_89", 89, false, 78, 101376, 102400, 1536, 24, 128},
    {"sm_90", 90, false, 78, 232448, 233472, 2048, 32, 132},
    {"sm_90a", 90, true, 80, 232448, 233472, 2048, 32, 132},
    {"sm_100", 100, false, 86, 232448, 233472, 2048, 32, 148},
    {"sm_120", 120, false, 87, 101376, 102400, 1536, 24, 170},
};

tg_status target_from_name(const char *name, const Target **target)
{
    for (int i = 0; i < COUNT_OF(targets); i++) {
        *target = &targets[i];
        if (strcmp(name, targets[i].name) == 0)
            return TG_OK;
    }
    char names[16 * COUNT_OF(targets)];
    for (int i = 0, length = 0; i < COUNT_OF(targets); i++)
        length +=
            snprintf(names + length, sizeof names - (size_t)length, "%s%s", i ? ", " : "", targets[i].name);
    return error_set(TG_ERROR_INPUT, "unknown target '%.40s': use %s", name, names);
}

bool target_runs_on(const Target *target, int major, int minor)
{
    int sm = major * 10 + minor;
    return target->has_wgmma ? sm == target->sm : sm >= target->sm;
}

tg_status target_for_card(int major, int minor, const Target **target)
{
    for (int i = COUNT_OF(targets) - 1; i >= 0; i--) {
        *target = &targets[i];
        if (target_runs_on(*target, major, minor))
            return TG_OK;
    }
    return error_set(TG_ERROR_UNAVAILABLE,
                     "this GPU is sm_%d%d, and the oldest target is sm_75: use a newer card or the simulator",
                     major, minor);
}

bool target_has_tensor_cores_for(const Target *target, tg_type type)
{
    switch (type) {
    case TG_F16:
    case TG_I8:
        return true;
    case TG_BF16:
    case TG_TF32:
    case TG_F64:
        return target->sm >= 80;
    case TG_E4M3:
    case TG_E5M2:
        return target->sm >= 89;
    default:
        return false;
    }
}
