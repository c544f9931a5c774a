/* Finds races on shared memory with vector clocks, so that a race is reported whether or not the schedule
 * happened to lose it.
 *
 * Each 16-byte chunk lists its latest writes and the reads since. An access is over, for a warp, once the
 * warp's view has reached the access's time. Ordinary accesses are over as soon as they are made;
 * asynchronous ones get a time that the thread's clock reaches only in a wait, or that belongs to an
 * mbarrier's phase. Lanes publish their clocks one by one, but what one lane learns counts for its whole
 * warp. */
#include "runtime/sim/machine.h"
#include "runtime/sim/vectors.h"

View view_new(Launch *launch)
{
    return ARENA_NEW(launch->arena, int32_t, launch->view_size);
}

void view_clear(const Launch *launch, View view)
{
    memset(view, 0, (size_t)launch->view_size * sizeof *view);
}

VECTORIZED(join, (int32_t *restrict into, const int32_t *restrict from, int count), (into, from, count))
{
    for (int start = 0; start < count; start += WARP_LANES, into += WARP_LANES, from += WARP_LANES)
        EACH_LANE (i)
            into[i] = from[i] > into[i] ? from[i] : into[i];
}

void view_join(const Launch *launch, View into, const int32_t *from)
{
    join(into, from, launch->view_size);
}

/* ---- Synchronisation ---- */

static void tick(Warp *warp)
{
    if (++warp->grid_clock > INT32_MAX / 2)
        warp_fault(warp, warp->lanes,
                   "the simulator follows at most %d synchronisations of a warp in one launch",
                   INT32_MAX / 2);
    EACH_LANE (lane)
        warp->clocks[CHANNEL_PLAIN][lane]++;
}

static void publish(Warp *warp, uint32_t lanes, View view)
{
    view[warp->launch->grid_slots + grid_index(warp)] = warp->grid_clock;
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        int32_t *known = view + view_slot(warp, channel);
        if (lanes == ALL_LANES)
            join(known, warp->clocks[channel], WARP_LANES);
        else
            EACH_LANE_OF (lane, lanes)
                known[lane] = max_int(known[lane], warp->clocks[channel][lane]);
    }
    tick(warp);
}

void order_release(Warp *warp, uint32_t lanes, View view)
{
    view_join(warp->launch, view, warp->view);
    publish(warp, lanes, view);
}

void order_lanes(Warp *warp, uint32_t lanes)
{
    publish(warp, lanes, warp->view);
}

void order_proxy_fence(Warp *warp)
{
    int unfenced = CHANNEL_PLAIN_FENCED * warp->launch->cluster_warps * WARP_LANES;
    join(warp->view + unfenced, warp->view, unfenced);
    EACH_LANE_OF (lane, warp->lanes) {
        warp->clocks[CHANNEL_PLAIN_FENCED][lane] = warp->clocks[CHANNEL_PLAIN][lane];
        warp->clocks[CHANNEL_CP_ASYNC_FENCED][lane] = warp->clocks[CHANNEL_CP_ASYNC][lane];
    }
    tick(warp);
}

static bool have_reached(const int32_t *clocks, const Access *access)
{
    int behind = 0;
    if (access->lanes == ALL_LANES)
        EACH_LANE (lane)
            behind |= clocks[lane] < access->time;
    else
        EACH_LANE_OF (lane, access->lanes)
            behind |= clocks[lane] < access->time;
    return !behind;
}

bool order_is_after(const Warp *warp, uint32_t lanes, const Access *earlier)
{
    return have_reached(warp->view + earlier->slot, earlier) ||
           (earlier->warp == warp->cluster_index && earlier->lanes == lanes &&
            earlier->channel != CHANNEL_MBARRIER && have_reached(warp->clocks[earlier->channel], earlier));
}

void groups_commit(Warp *warp, Groups *groups)
{
    EACH_LANE_OF (lane, warp->lanes)
        groups->ends[groups->committed[lane]++ % KEPT_GROUPS][lane] = groups->issued;
}

void groups_wait(Warp *warp, Groups *groups, Channel channel, uint64_t pending)
{
    if (pending >= KEPT_GROUPS)
        warp_fault(warp, warp->lanes, "the simulator follows at most %d pending groups", KEPT_GROUPS - 1);
    EACH_LANE_OF (lane, warp->lanes) {
        int32_t *clock = &warp->clocks[channel][lane];
        if (groups->committed[lane] > pending)
            *clock =
                max_int(*clock, groups->ends[(groups->committed[lane] - pending - 1) % KEPT_GROUPS][lane]);
    }
}

/* ---- Accesses ---- */

Access access_plain(const Warp *warp, uint32_t lanes, bool writes)
{
    return (Access){.slot = view_slot(warp, CHANNEL_PLAIN),
                    .time = warp->clocks[CHANNEL_PLAIN][0],
                    .lanes = lanes,
                    .instruction = (int)(warp->at - warp->launch->program->instructions),
                    .warp = (uint16_t)warp->cluster_index,
                    .channel = CHANNEL_PLAIN,
                    .writes = writes};
}

Access access_async(const Warp *warp, uint32_t lanes, bool writes, Channel channel, const Groups *groups)
{
    Access access = access_plain(warp, lanes, writes);
    access.slot = view_slot(warp, channel);
    access.time = groups->issued;
    access.channel = channel;
    access.async_proxy = channel != CHANNEL_CP_ASYNC;
    return access;
}

static const char *cure_for(const Access *access)
{
    switch (access->channel) {
    case CHANNEL_CP_ASYNC:
        return "its thread must wait for the cp.async group, and then pass a barrier";
    case CHANNEL_BULK:
        return "its thread must wait for the bulk group, and then pass a barrier";
    case CHANNEL_WGMMA:
        return "its warp must wait for the wgmma group before it releases the memory";
    case CHANNEL_MBARRIER:
        return "wait for the right phase of the copy's mbarrier";
    default:
        return "a barrier must come between them";
    }
}

static const char *verb_of(const Access *access)
{
    return access->writes ? "write" : "read";
}

static uint32_t first_offset(uint32_t chunk, uint32_t bytes)
{
    return chunk * CHUNK_BYTES + (uint32_t)__builtin_ctz(bytes) - SHARED_START;
}

static void check_pair(Warp *warp, uint32_t lanes, uint32_t chunk, const Access *earlier,
                       const Access *access)
{
    if (!order_is_after(warp, lanes, earlier))
        warp_fault_with(warp, lanes, party_of(warp, earlier),
                        "race at shared offset %u: this %s is not ordered after the %s below; %s",
                        first_offset(chunk, earlier->bytes & access->bytes), verb_of(access),
                        verb_of(earlier), cure_for(earlier));
    if (!access->async_proxy || !earlier->writes || earlier->channel > CHANNEL_CP_ASYNC)
        return;
    Access fenced = *earlier;
    fenced.channel += CHANNEL_PLAIN_FENCED;
    fenced.slot += CHANNEL_PLAIN_FENCED * warp->launch->cluster_warps * WARP_LANES;
    if (!order_is_after(warp, lanes, &fenced))
        warp_fault_with(
            warp, lanes, party_of(warp, earlier),
            "missing proxy fence at shared offset %u: fence.proxy.async must come between the ordinary "
            "write below and this asynchronous %s",
            first_offset(chunk, earlier->bytes & access->bytes), verb_of(access));
}

/* Makes room by dropping reads that the new one comes after: what follows it follows them too. */
static void make_room(Warp *warp, uint32_t lanes, Chunk *chunk, const Access *access)
{
    int kept = 0;
    for (int i = 0; i < chunk->count; i++) {
        const Access *old = &chunk->accesses[i];
        if (old->writes || (old->bytes & ~access->bytes) || !order_is_after(warp, lanes, old))
            chunk->accesses[kept++] = *old;
    }
    chunk->count = kept;
    if (kept < chunk->capacity)
        return;
    chunk->capacity = max_int(2 * kept, 4);
    Access *larger = ARENA_NEW(warp->launch->arena, Access, chunk->capacity);
    if (kept)
        memcpy(larger, chunk->accesses, (size_t)kept * sizeof *larger);
    chunk->accesses = larger;
}

/* Neither order of two such accesses is wrong. */
static bool may_overlap(const Access *earlier, const Access *access)
{
    return (earlier->atomic && access->atomic) ||
           (access->redundant && earlier->writes && earlier->instruction == access->instruction);
}

static void check_chunk(Warp *warp, uint32_t lanes, Block *block, uint32_t index, Access access)
{
    Chunk *chunk = &block->chunks[index];
    Access *same = NULL;
    if (chunk->mbarrier_bytes & access.bytes)
        warp_fault(warp, lanes, "this %s touches the mbarrier at shared offset %u", verb_of(&access),
                   first_offset(index, chunk->mbarrier_bytes & access.bytes) / 8 * 8);
    for (int i = 0; i < chunk->count; i++) {
        Access *old = &chunk->accesses[i];
        bool alike = old->slot == access.slot && old->writes == access.writes && old->atomic == access.atomic;
        if ((old->writes || access.writes) && (old->bytes & access.bytes) && !may_overlap(old, &access)) {
            check_pair(warp, lanes, index, old, &access);
            if (access.writes && !access.atomic)
                old->bytes &= ~access.bytes;
        } else if (alike && old->time != access.time && !(old->bytes & ~access.bytes)) {
            old->lanes &= ~access.lanes;
        }
        if (!old->bytes || !old->lanes)
            chunk->accesses[i--] = chunk->accesses[--chunk->count];
        else if (alike && old->time == access.time &&
                 (old->bytes == access.bytes ||
                  (old->lanes == access.lanes && old->instruction == access.instruction)))
            same = old;
    }
    if (access.writes)
        chunk->written |= access.bytes;
    else if (access.bytes & ~chunk->written)
        warp_fault(warp, lanes, "read of shared offset %u, which nothing has written",
                   first_offset(index, access.bytes & ~chunk->written));
    if (same) {
        same->lanes |= access.lanes;
        same->bytes |= access.bytes;
        return;
    }
    if (chunk->count == chunk->capacity)
        make_room(warp, lanes, chunk, &access);
    chunk->accesses[chunk->count++] = access;
}

void races_check(Warp *warp, uint32_t lanes, Place place, uint32_t bytes, Access access)
{
    if (place.contested)
        global_races_check(warp, lanes, place.bytes, bytes, access);
    if (!place.block)
        return;
    for (uint32_t offset = place.offset, end = offset + bytes; offset < end;) {
        uint32_t within = offset % CHUNK_BYTES,
                 count = (uint32_t)min_int(CHUNK_BYTES - (int)within, (int)(end - offset));
        access.bytes = (uint16_t)(((1u << count) - 1) << within);
        check_chunk(warp, lanes, place.block, offset / CHUNK_BYTES, access);
        offset += count;
    }
}

static void require_over(Warp *warp, const Access *access)
{
    const Block *block = warp->block;
    if (have_reached(block->exit_view + access->slot, access))
        return;
    bool foreign = warp->cluster->warps[access->warp].block != block && access->channel == CHANNEL_PLAIN;
    warp_fault_with(warp, warp->lanes, party_of(warp, access),
                    "the block exits while the access below may still use its shared memory; %s",
                    foreign ? "end with a cluster barrier" : cure_for(access));
}

void races_check_exit(Warp *warp)
{
    const Launch *launch = warp->launch;
    const Block *block = warp->block;
    if (launch->program->module->sm < 90)
        return;
    for (int i = 0; i < launch->cluster_warps; i++)
        require_over(warp, &block->visits[i]);
    for (const Chunk *chunk = block->chunks;
         chunk < block->chunks + ceil_div(launch->shared_end, CHUNK_BYTES); chunk++)
        for (int i = 0; i < chunk->count; i++)
            if (chunk->accesses[i].channel != CHANNEL_CP_ASYNC)
                require_over(warp, &chunk->accesses[i]);
    for (int i = 0; i < block->mbarrier_count; i++)
        if (block->mbarriers[i]->copies_in_flight)
            warp_fault(warp, warp->lanes,
                       "the block exits while a copy has yet to signal its mbarrier at shared offset %u",
                       block->mbarriers[i]->offset - SHARED_START);
}
