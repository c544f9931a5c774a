#include "api/machine.h"

#define DEFAULT_ARCH "sm_90a"

tg_status machine_check_runs(const Target *target, const DeviceFacts *facts)
{
    if (target_runs_on(target, facts->sm / 10, facts->sm % 10))
        return TG_OK;
    return error_set(TG_ERROR_INPUT,
                     "a kernel for %s cannot run on the %s, which is sm_%d: leave arch unset, or %s",
                     target->name, facts->name, facts->sm,
                     facts->cuda_major ? "use the simulator" : "simulate another card");
}

tg_status machine_of_device(Machine *machine, const Device *device, const tg_config *config)
{
    *machine = (Machine){.sim = device->sim, .ordinal = device->ordinal};
    const DeviceFacts *facts = &machine->facts;
    const Target *target;
    RETURN_IF_FAILED(device_facts(device, &machine->facts));
    RETURN_IF_FAILED(config->arch ? target_from_name(config->arch, &target)
                                  : target_for_card(facts->sm / 10, facts->sm % 10, &target));
    if (!device->sim) /* whose card may follow the kernel */
        RETURN_IF_FAILED(machine_check_runs(target, facts));
    machine->card = (Card){target, facts->sm_count, min_int(facts->shared_bytes, target->shared_bytes)};
    return TG_OK;
}

tg_status machine_for_compiling(Machine *machine, const tg_config *config)
{
    if (config->sim || !config->arch) {
        Device device;
        tg_status status = device_enter(&device, config->sim, NULL, 0);
        if (status == TG_OK) {
            status = machine_of_device(machine, &device, config);
            device_leave(&device);
            return status;
        }
        if (status != TG_ERROR_UNAVAILABLE)
            return status;
    }
    const Target *target;
    RETURN_IF_FAILED(target_from_name(config->arch ? config->arch : DEFAULT_ARCH, &target));
    *machine = (Machine){.card = {target, target->typical_sm_count, target->shared_bytes}};
    return TG_OK;
}
