/* What kernels are chosen for: a device, or with none a target's typical card. */
#ifndef API_MACHINE_H
#define API_MACHINE_H

#include "runtime/device.h"
#include "strategy.h"

typedef struct Machine {
    Card card;
    DeviceFacts facts; /* zero with no device */
    tg_sim *sim;
    int ordinal;
} Machine;

/* Refuses a target that the GPU cannot run. */
tg_status machine_of_device(Machine *machine, const Device *device, const tg_config *config);

/* For the compiler alone. With config->arch set it leaves the driver closed, so that a fork stays possible.
 */
tg_status machine_for_compiling(Machine *machine, const tg_config *config);

tg_status machine_check_runs(const Target *target, const DeviceFacts *facts);

#endif
