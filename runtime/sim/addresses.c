/* From an address to bytes of the host, within bounds. Global addresses are the host's own. The other spaces
 * have generic windows where no host has memory. */
#include "runtime/sim/machine.h"

enum { WINDOW_SHIFT = 32, WINDOWS = 0x51000000 };

/* A region, with the longer step outside and without steps that leave no gap. */
struct Bounds {
    const SimRegion *region;
    uint64_t start, extent, run;
    uint64_t outer_count, outer_step, inner_count, inner_step;
    bool contested; /* it overlaps a writable region */
};

uint64_t generic_window(Space space)
{
    if (space == SPACE_GLOBAL || space == SPACE_GENERIC)
        return 0;
    return (uint64_t)(WINDOWS + (space == SPACE_SHARED ? SPACE_CLUSTER : space)) << WINDOW_SHIFT;
}

static void absorb(Bounds *bounds, uint64_t *count, uint64_t *step)
{
    if (*count == 1 || *step <= bounds->run) {
        bounds->run += (*count - 1) * *step;
        *count = 1;
        *step = UINT64_MAX;
    }
}

void bounds_prepare(Launch *launch)
{
    launch->bounds = ARENA_NEW(launch->arena, Bounds, launch->region_count + 1);
    for (int i = 0; i < launch->region_count; i++) {
        const SimRegion *region = &launch->regions[i];
        Bounds *bounds = &launch->bounds[i];
        bool rows_inside = region->pitch <= region->stride || region->count == 1;
        *bounds = (Bounds){.region = region,
                           .start = (uintptr_t)region->base,
                           .run = region->row_bytes,
                           .outer_count = rows_inside ? region->count : region->rows,
                           .outer_step = rows_inside ? region->stride : region->pitch,
                           .inner_count = rows_inside ? region->rows : region->count,
                           .inner_step = rows_inside ? region->pitch : region->stride};
        if (!region->row_bytes || !region->rows || !region->count)
            continue;
        bounds->extent =
            (region->count - 1) * region->stride + (region->rows - 1) * region->pitch + region->row_bytes;
        absorb(bounds, &bounds->inner_count, &bounds->inner_step);
        if (bounds->inner_count == 1 || bounds->outer_count == 1)
            absorb(bounds, &bounds->outer_count, &bounds->outer_step);
    }
    for (Bounds *a = launch->bounds, *end = a + launch->region_count; a < end; a++)
        for (const Bounds *b = launch->bounds; b < end; b++)
            a->contested |=
                b->region->writable && a->start < b->start + b->extent && b->start < a->start + a->extent;
}

uint64_t bounds_writable_bytes(const Launch *launch)
{
    uint64_t bytes = 0;
    for (int i = 0; i < launch->region_count; i++)
        if (launch->regions[i].writable)
            bytes += launch->regions[i].row_bytes * launch->regions[i].rows * launch->regions[i].count;
    return bytes;
}

static uint64_t last_step_within(uint64_t offset, uint64_t step, uint64_t count)
{
    return offset / step < count ? offset / step : count - 1;
}

static bool contains(const Bounds *bounds, uint64_t address, uint64_t bytes)
{
    uint64_t offset = address - bounds->start;
    if (offset >= bounds->extent || bytes > bounds->extent - offset)
        return false;
    if (bounds->run == bounds->extent)
        return true;
    /* Matrices may interleave, so each that reaches this far is tried. */
    uint64_t reach = (bounds->inner_count - 1) * bounds->inner_step + bounds->run;
    for (uint64_t outer = last_step_within(offset, bounds->outer_step, bounds->outer_count);; outer--) {
        uint64_t rest = offset - outer * bounds->outer_step;
        if (rest >= reach)
            return false;
        if (rest - last_step_within(rest, bounds->inner_step, bounds->inner_count) * bounds->inner_step +
                bytes <=
            bounds->run)
            return true;
        if (outer == 0)
            return false;
    }
}

static uint64_t distance_to(const Bounds *bounds, uint64_t address)
{
    if (address < bounds->start)
        return bounds->start - address;
    return address - bounds->start < bounds->extent ? 0 : address - bounds->start - bounds->extent + 1;
}

const char *bounds_describe(const Launch *launch, uint64_t address)
{
    const Bounds *nearest = NULL;
    Text text = text_new(launch->arena);
    for (const Bounds *bounds = launch->bounds; bounds < launch->bounds + launch->region_count; bounds++)
        if (!nearest || distance_to(bounds, address) < distance_to(nearest, address))
            nearest = bounds;
    text_format(&text, "global address %#llx", (unsigned long long)address);
    if (!nearest)
        return text.data;
    const SimRegion *region = nearest->region;
    text_format(&text, ", offset %lld from %s (", (long long)(address - nearest->start), region->name);
    if (region->count > 1)
        text_format(&text, "%llu matrices, %llu bytes apart, of ", (unsigned long long)region->count,
                    (unsigned long long)region->stride);
    if (region->rows > 1)
        text_format(&text, "%llu rows, %llu bytes apart, of ", (unsigned long long)region->rows,
                    (unsigned long long)region->pitch);
    text_format(&text, "%llu bytes%s)", (unsigned long long)region->row_bytes,
                region->writable ? "" : ", read-only");
    return text.data;
}

static Place global_place(Warp *warp, uint32_t lane, uint64_t address, uint64_t bytes, bool writes)
{
    Launch *launch = warp->launch;
    if (launch->dependent && !warp->view[launch->view_size - 1])
        warp_fault(
            warp, 1u << lane,
            "race with the grid before: a dependent launch touches global memory before griddepcontrol.wait");
    for (int tried = 0; tried < launch->region_count; tried++) {
        const Bounds *bounds = &launch->bounds[launch->recent_bounds];
        if (contains(bounds, address, bytes) && (!writes || bounds->region->writable)) {
            *(writes ? &launch->stats.global_written_bytes : &launch->stats.global_read_bytes) += bytes;
            return (Place){.bytes = (uint8_t *)bounds->region->base + (address - bounds->start),
                           .contested = bounds->contested};
        }
        if (++launch->recent_bounds == launch->region_count)
            launch->recent_bounds = 0;
    }
    warp_fault(warp, 1u << lane, "out-of-bounds %s of %llu bytes at %s", writes ? "write" : "read",
               (unsigned long long)bytes, bounds_describe(launch, address));
}

Place place_in_block(Warp *warp, uint32_t lane, Block *block, uint64_t offset, uint64_t bytes, int alignment)
{
    uint64_t end = (uint64_t)warp->launch->shared_end;
    if (offset < SHARED_START || offset > end || bytes > end - offset)
        warp_fault(warp, 1u << lane,
                   "out-of-bounds access of %llu bytes at shared offset %lld: the block has %d bytes",
                   (unsigned long long)bytes, (long long)(offset - SHARED_START), (int)end - SHARED_START);
    if (offset & (uint64_t)(alignment - 1))
        warp_fault(warp, 1u << lane, "misaligned access: shared offset %d is not a multiple of %d",
                   (int)offset - SHARED_START, alignment);
    if (block != warp->block && !warp->cluster_waits)
        warp_fault(warp, 1u << lane,
                   "access to the shared memory of block %d of the cluster, which may not have started; "
                   "begin with a cluster barrier",
                   block->rank);
    if (!block->live_warps)
        warp_fault(warp, 1u << lane,
                   "access to the shared memory of block %d of the cluster, which has exited; end with a "
                   "cluster barrier",
                   block->rank);
    return (Place){block->shared + offset, block, (uint32_t)offset, false};
}

static Place shared_place(Warp *warp, uint32_t lane, Space space, uint32_t address, uint64_t bytes,
                          int alignment)
{
    int rank = (int)(address >> SHARED_RANK_SHIFT);
    if (space == SPACE_SHARED ? rank != warp->block->rank : rank >= warp->launch->cluster_blocks)
        warp_fault(warp, 1u << lane, "out-of-bounds access: the shared address %#x is outside this %s",
                   address, space == SPACE_SHARED ? "block" : "cluster");
    return place_in_block(warp, lane, &warp->cluster->blocks[rank], low_bits(address, SHARED_RANK_SHIFT),
                          bytes, alignment);
}

Place place_of(Warp *warp, uint32_t lane, Space space, uint64_t address, uint64_t bytes, int alignment,
               bool writes)
{
    const Program *program = warp->launch->program;
    if (space == SPACE_GENERIC) {
        uint64_t window = (address >> WINDOW_SHIFT) - WINDOWS;
        space = window >= SPACE_CLUSTER && window <= SPACE_PARAM ? (Space)window : SPACE_GLOBAL;
        address -= generic_window(space);
    }
    if (space == SPACE_SHARED || space == SPACE_CLUSTER)
        return shared_place(warp, lane, space, (uint32_t)address, bytes, alignment);
    const char *name = space == SPACE_GLOBAL ? "global" : space == SPACE_LOCAL ? "local" : "parameter";
    if (address & (uint64_t)(alignment - 1))
        warp_fault(warp, 1u << lane, "misaligned access: the %s address %#llx is not a multiple of %d", name,
                   (unsigned long long)address, alignment);
    if (space == SPACE_GLOBAL)
        return global_place(warp, lane, address, bytes, writes);
    uint64_t size = (uint64_t)(space == SPACE_LOCAL ? program->local_bytes : program->parameter_bytes);
    if (address > size || bytes > size - address)
        warp_fault(warp, 1u << lane,
                   "out-of-bounds access of %llu bytes at %s offset %lld: there are %llu bytes",
                   (unsigned long long)bytes, name, (long long)address, (unsigned long long)size);
    if (space == SPACE_PARAM && writes)
        warp_fault(warp, 1u << lane, "a kernel's parameters cannot be written");
    return (Place){.bytes = (space == SPACE_LOCAL ? warp->local + lane * size : warp->launch->parameters) +
                            address};
}

/* A pass serves 128 bytes, to as many consecutive lanes as could ask for that much. It is repeated for each
 * further word that one bank must give. */
void count_bank_conflicts(Warp *warp, const uint32_t offsets[WARP_LANES], uint32_t lanes, int bytes)
{
    Launch *launch = warp->launch;
    int shift = __builtin_ctz((uint32_t)max_int(bytes, 4)), group = 128 >> shift;
    for (int first = 0; first < WARP_LANES; first += group) {
        uint32_t members = lanes & (ALL_LANES >> (WARP_LANES - group) << first),
                 words[WARP_LANES][WARP_LANES];
        uint8_t counts[WARP_LANES] = {0};
        int passes = 0;
        EACH_LANE_OF (lane, members) {
            uint32_t word = offsets[lane] >> shift, bank = word & (uint32_t)(group - 1);
            int seen = 0;
            while (seen < counts[bank] && words[bank][seen] != word)
                seen++;
            if (seen == counts[bank])
                words[bank][counts[bank]++] = word;
            passes = max_int(passes, counts[bank]);
        }
        launch->stats.shared_accesses += passes > 0;
        launch->stats.bank_conflicts += (uint64_t)max_int(passes - 1, 0);
        launch->conflicts[warp->at - launch->program->instructions] += (uint64_t)max_int(passes - 1, 0);
    }
}
