/* How many blocks an SM holds, worked out with no GPU. */
#include "api/sized.h"
#include "codegen/target.h"
#include "ir/layout.h"

enum {
    SM_QUARTERS = 4,
    REGISTERS_IN_QUARTER = 16384,
    REGISTER_UNIT = 256,
    MAX_THREADS = 1024,
    MAX_REGISTERS = 255
};

tg_status tg_estimate_occupancy(const char *arch, int threads, int registers, int shared_bytes,
                                tg_occupancy *occupancy)
{
    const Target *target;
    RETURN_IF_FAILED(sized_check(occupancy, sizeof *occupancy, "tg_occupancy"));
    RETURN_IF_FAILED(target_from_name(arch ? arch : "", &target));
    if (threads < 1 || threads > MAX_THREADS || registers < 1 || registers > MAX_REGISTERS ||
        shared_bytes < 0)
        return error_set(
            TG_ERROR_INPUT,
            "no block has %d threads, %d registers a thread and %d bytes of shared memory: give 1 to "
            "%d threads, 1 to %d registers and 0 bytes or more",
            threads, registers, shared_bytes, MAX_THREADS, MAX_REGISTERS);
    int warps = (int)ceil_div(threads, WARP_SIZE);
    int warp_registers = (int)round_up((int64_t)registers * WARP_SIZE, REGISTER_UNIT);
    int kept_by_card = target->shared_bytes_per_sm - target->shared_bytes;
    int64_t block_bytes = round_up((int64_t)shared_bytes + kept_by_card, target->sm < 80 ? 256 : 128);
    tg_occupancy own = {
        .max_warps = target->threads_per_sm / WARP_SIZE,
        .max_shared_bytes = target->shared_bytes,
        .by_threads = target->threads_per_sm / WARP_SIZE / warps,
        .by_registers = REGISTERS_IN_QUARTER / warp_registers * SM_QUARTERS / warps,
        .by_shared_memory =
            block_bytes ? (int)(target->shared_bytes_per_sm / block_bytes) : target->blocks_per_sm,
        .by_block_slots = target->blocks_per_sm,
    };
    own.blocks =
        min_int(min_int(own.by_threads, own.by_registers), min_int(own.by_shared_memory, own.by_block_slots));
    sized_write(occupancy, &own, sizeof own);
    return TG_OK;
}
