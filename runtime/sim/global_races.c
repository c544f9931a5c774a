/* Finds races between warps on writable global memory, within one launch.
 *
 * Every warp that runs at once has one more clock, and only those pass between clusters, through flags: words
 * that are written with release and read with acquire. To keep memory in proportion, a 16-byte chunk
 * remembers only its latest writer and its latest reader, so a race can be missed; none is made up. */
#include "runtime/sim/machine.h"

enum { PAGE_BYTES = 1024, PAGE_BUCKETS = 1 << 14 };

typedef struct Visit {
    int32_t time;     /* for a bulk store, its place in `store_ends` */
    uint32_t cluster; /* its number in the grid */
    uint32_t instruction : 30, atomic : 1, bulk_store : 1;
    uint16_t warp; /* among those that run at once */
    uint16_t bytes;
} Visit;

typedef struct Flag {
    const uint8_t *address;
    int32_t *clocks;
    struct Flag *next;
} Flag;

struct Page {
    uintptr_t number;
    struct Page *next;
    Flag *flags;
    Visit writes[PAGE_BYTES / CHUNK_BYTES], reads[PAGE_BYTES / CHUNK_BYTES];
};

static Page *page_of(Launch *launch, uintptr_t address)
{
    uintptr_t number = address / PAGE_BYTES;
    if (!launch->pages)
        launch->pages = ARENA_NEW(launch->arena, Page *, PAGE_BUCKETS);
    Page **bucket = &launch->pages[(number * 0x9e3779b97f4a7c15 >> 40) % PAGE_BUCKETS], *page = *bucket;
    while (page && page->number != number)
        page = page->next;
    if (!page) {
        page = ARENA_NEW(launch->arena, Page, 1);
        page->number = number;
        page->next = *bucket;
        *bucket = page;
    }
    return page;
}

/* A cluster takes over the clocks of the one that ran in its place, without coming after it. */
static bool is_after(const Warp *warp, const Visit *earlier)
{
    const Launch *launch = warp->launch;
    const Cluster *cluster = warp->cluster;
    bool own_place = earlier->warp / launch->cluster_warps == cluster->index;
    if (own_place && earlier->cluster != (uint32_t)cluster->number && !cluster->has_seen_flag)
        return false;
    const Warp *other =
        &launch->clusters[earlier->warp / launch->cluster_warps].warps[earlier->warp % launch->cluster_warps];
    int32_t end = earlier->bulk_store ? other->store_ends[earlier->time] : earlier->time;
    return end && (other == warp || warp->view[launch->grid_slots + earlier->warp] >= end);
}

static const char *cure_for(const Warp *warp, const Visit *earlier)
{
    if (earlier->cluster != (uint32_t)warp->cluster->number)
        return "between blocks, that takes a release and an acquire";
    return earlier->bulk_store ? "that takes a wait for the bulk group without .read, and then a barrier. In "
                                 "a tile kernel, use store instead of copy"
                               : "a barrier must come between them";
}

static void check_pair(Warp *warp, uint32_t lanes, uintptr_t chunk, const Visit *earlier, bool wrote,
                       const Access *access)
{
    uint32_t shared = earlier->bytes & access->bytes;
    if (!shared || (earlier->atomic && access->atomic) || (wrote && access->redundant))
        return;
    bool ordered = is_after(warp, earlier);
    bool unfenced = access->async_proxy && wrote && !earlier->bulk_store &&
                    warp->launch->proxy_fenced[earlier->warp] < earlier->time;
    if (ordered && !unfenced)
        return;
    const char *place = bounds_describe(warp->launch, chunk + (uintptr_t)__builtin_ctz(shared));
    const char *verb = access->writes ? "write" : "read";
    Party other = {.cluster = earlier->cluster,
                   .warp = earlier->warp % warp->launch->cluster_warps,
                   .instruction = earlier->instruction};
    if (!ordered)
        warp_fault_with(warp, lanes, other, "race at %s: this %s is not ordered after the %s below; %s",
                        place, verb, wrote ? "write" : "read", cure_for(warp, earlier));
    warp_fault_with(
        warp, lanes, other,
        "missing proxy fence at %s: fence.proxy.async.global must come between the ordinary write below and "
        "this asynchronous %s. In a tile kernel, keep TMA away from what the kernel stores",
        place, verb);
}

void global_races_check(Warp *warp, uint32_t lanes, const uint8_t *start, uint32_t bytes, Access access)
{
    for (uintptr_t address = (uintptr_t)start, end = address + bytes; address < end;) {
        uintptr_t chunk = address / CHUNK_BYTES * CHUNK_BYTES,
                  next = chunk + CHUNK_BYTES < end ? chunk + CHUNK_BYTES : end;
        Page *page = page_of(warp->launch, address);
        Visit *write = &page->writes[address % PAGE_BYTES / CHUNK_BYTES],
              *read = &page->reads[address % PAGE_BYTES / CHUNK_BYTES];
        access.bytes = (uint16_t)((1u << (next - chunk)) - (1u << (address - chunk)));
        check_pair(warp, lanes, chunk, write, true, &access);
        if (access.writes)
            check_pair(warp, lanes, chunk, read, false, &access);

        Visit *own = access.writes ? write : read;
        bool bulk_store = access.writes && access.async_proxy;
        Visit visit = {.time = bulk_store ? warp->store_count - 1 : warp->grid_clock,
                       .cluster = (uint32_t)warp->cluster->number,
                       .instruction = (uint32_t)access.instruction,
                       .atomic = access.atomic,
                       .bulk_store = bulk_store,
                       .warp = (uint16_t)grid_index(warp),
                       .bytes = access.bytes};
        if (own->time == visit.time && own->warp == visit.warp && own->atomic == visit.atomic &&
            own->bulk_store == bulk_store)
            visit.bytes |= own->bytes;
        *own = visit;
        address = next;
    }
}

static void join_grid_clocks(const Launch *launch, int32_t *into, const int32_t *from)
{
    for (int i = 0; i < launch->cluster_count * launch->cluster_warps; i++)
        into[i] = max_int(into[i], from[i]);
}

/* ---- The async proxy ---- */

void global_store_begin(Warp *warp)
{
    warp->store_ends = arena_grow(warp->launch->arena, warp->store_ends, warp->store_count,
                                  &warp->store_capacity, sizeof *warp->store_ends);
    warp->store_ends[warp->store_count++] = 0;
    warp->bulk.issued++;
}

void global_stores_end(Warp *warp)
{
    int first = warp->store_count - warp->bulk.issued; /* of this block */
    EACH_LANE_OF (lane, warp->lanes)
        for (int i = first + warp->clocks[CHANNEL_BULK][lane] - 1; i >= first && !warp->store_ends[i]; i--)
            warp->store_ends[i] = warp->grid_clock;
}

void global_proxy_fence(Warp *warp)
{
    Launch *launch = warp->launch;
    join_grid_clocks(launch, launch->proxy_fenced, warp->view + launch->grid_slots);
    launch->proxy_fenced[grid_index(warp)] = warp->grid_clock++;
}

/* ---- Flags ---- */

static Flag *find_flag(Launch *launch, const uint8_t *address, bool creates)
{
    Page *page = page_of(launch, (uintptr_t)address);
    Flag *flag = page->flags;
    while (flag && flag->address != address)
        flag = flag->next;
    if (!flag && creates) {
        flag = ARENA_NEW(launch->arena, Flag, 1);
        *flag = (Flag){address, ARENA_NEW(launch->arena, int32_t, launch->view_size - launch->grid_slots),
                       page->flags};
        page->flags = flag;
    }
    return flag;
}

void global_flag_write(Warp *warp, const uint8_t *address)
{
    Launch *launch = warp->launch;
    const Instruction *at = warp->at;
    const int32_t *fenced = warp->fenced_view + launch->grid_slots;
    bool releases = (at->has[WORD_release] || at->has[WORD_acq_rel]) && !at->has[WORD_cta];
    if (!releases && (!fenced[grid_index(warp)] || ptx_is_float(at->types[0])))
        return;
    int32_t *clocks = find_flag(launch, address, true)->clocks;
    join_grid_clocks(launch, clocks, releases ? warp->view + launch->grid_slots : fenced);
    if (releases)
        clocks[grid_index(warp)] = warp->grid_clock++;
}

void global_flag_read(Warp *warp, const uint8_t *address)
{
    Launch *launch = warp->launch;
    const Instruction *at = warp->at;
    const Flag *flag = find_flag(launch, address, false);
    bool acquires = (at->has[WORD_acquire] || at->has[WORD_acq_rel]) && !at->has[WORD_cta];
    if (!flag)
        return;
    join_grid_clocks(launch, (acquires ? warp->view : warp->unfenced_view) + launch->grid_slots,
                     flag->clocks);
    warp->cluster->has_seen_flag = true;
}
