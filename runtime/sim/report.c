/* The text of a fault: what happened, then where, for each party. */
#include <stdlib.h>

#include "runtime/sim/machine.h"

enum { QUOTED_CHARACTERS = 150, MAX_WAITERS = 10 };

/* One line, with its blanks evened and a long vector shortened. */
static void quote(Text *text, const char *start, const char *stops)
{
    size_t length = strcspn(start, stops), limit = text->length + QUOTED_CHARACTERS;
    for (size_t i = 0; i < length && text->length < limit; i++) {
        const char *close = start[i] == '{' ? memchr(start + i, '}', length - i) : NULL;
        bool blank = strchr(" \t\r\n", start[i]);
        if (close && close - (start + i) > 60) {
            text_add(text, "{...}");
            i = (size_t)(close - start);
        } else if (!blank || text->data[text->length - 1] != ' ') {
            text_append(text, blank ? " " : start + i, 1);
        }
    }
}

static void add_instruction(Text *text, const Program *program, const Instruction *instruction)
{
    text_format(text, "\n    PTX line %d: ", instruction->line);
    quote(text, instruction->text, instruction->text[0] == '}' ? "\n" : ";");
    if (instruction->origin) {
        text_add(text, "\n    from ");
        quote(text, instruction->origin, "\r\n");
    } else if (instruction->loc_line) {
        text_format(text, "\n    from line %d", instruction->loc_line);
        for (const SourceFile *file = program->module->files; file; file = file->next)
            if (file->number == instruction->loc_file)
                text_format(text, " of %.200s", file->name);
    }
}

static void add_block(Text *text, const uint32_t id[3])
{
    text_format(text, "block (%u, %u, %u)", id[0], id[1], id[2]);
}

static void add_lanes(Text *text, uint32_t lanes)
{
    if (__builtin_popcount(lanes) == 1)
        text_format(text, ", lane %d", __builtin_ctz(lanes));
    else if (lanes && lanes != ALL_LANES)
        text_format(text, ", lanes %#010x", lanes);
}

static void add_party(Text *text, const char *role, const Launch *launch, Party party)
{
    uint32_t id[3];
    launch_block_id(launch, party.cluster, party.warp / launch->block_warps, id);
    text_format(text, "\n  %s ", role);
    add_block(text, id);
    text_format(text, ", warp %d", party.warp % launch->block_warps);
    add_lanes(text, party.lanes);
    add_instruction(text, launch->program, &launch->program->instructions[party.instruction]);
}

static Text describe(const Warp *warp, uint32_t lanes, const char *format, va_list arguments)
{
    Text text = text_new(warp->launch->arena);
    text_format_list(&text, format, arguments);
    add_party(&text, "in", warp->launch,
              (Party){warp->cluster->number, warp->cluster_index, lanes,
                      (int)(warp->at - warp->launch->program->instructions)});
    return text;
}

void warp_fault(const Warp *warp, uint32_t lanes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Text text = describe(warp, lanes, format, arguments);
    va_end(arguments);
    arena_fail(text.arena, TG_ERROR_DEVICE, "%s", text.data);
}

void warp_fault_with(const Warp *warp, uint32_t lanes, Party other, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Text text = describe(warp, lanes, format, arguments);
    va_end(arguments);
    add_party(&text, "and", warp->launch, other);
    arena_fail(text.arena, TG_ERROR_DEVICE, "%s", text.data);
}

static void add_wait(Text *text, const Warp *warp, const Path *path)
{
    const Mbarrier *mbarrier = path->mbarrier;
    const NamedBarrier *barrier = &warp->block->barriers[path->detail % NAMED_BARRIERS];
    switch (path->stall) {
    case STALL_LANES:
        text_format(text, "for lanes %#010x of the same warp", path->detail);
        break;
    case STALL_BARRIER:
        text_format(text, "at barrier %u, which %d of %d threads have reached", path->detail,
                    __builtin_popcount(barrier->arrived) * WARP_LANES,
                    barrier->expected ? barrier->expected
                                      : __builtin_popcount(warp->block->live_warps) * WARP_LANES);
        break;
    case STALL_CLUSTER:
        text_add(text, "at the cluster's barrier");
        break;
    case STALL_MBARRIER:
        text_format(text,
                    "for parity %u of the mbarrier at shared offset %u, whose phase %d lacks %d of %d "
                    "arrivals and %lld bytes",
                    path->detail, mbarrier->offset - SHARED_START, mbarrier->phase - mbarrier->first_phase,
                    mbarrier->pending, mbarrier->expected, (long long)mbarrier->pending_bytes);
        break;
    case STALL_REGISTERS:
        text_format(text, "for %u registers a thread, with %d now and too few given up by other warps",
                    path->detail, warp->register_limit);
        break;
    default:
        text_add(text, "in a loop, for a value that nothing running writes");
    }
}

static bool wait_alike(const Warp *a, const Warp *b)
{
    const Path *first = a->paths, *second = b->paths;
    return a->block == b->block && a->path_count == 1 && b->path_count == 1 && first->pc == second->pc &&
           first->stall == second->stall && first->detail == second->detail &&
           first->mbarrier == second->mbarrier;
}

void launch_report_deadlock(const Launch *launch)
{
    Text text = text_new(launch->arena);
    int listed = 0;
    text_add(&text, "deadlock: every warp that has not exited is waiting");
    for (int i = 0; i < launch->cluster_count; i++) {
        const Warp *end = launch->clusters[i].warps + launch->cluster_warps;
        for (const Warp *warp = launch->clusters[i].warps, *last; warp < end; warp = last + 1) {
            for (last = warp; last + 1 < end && wait_alike(warp, last + 1);)
                last++;
            for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
                if (listed++ >= MAX_WAITERS)
                    continue;
                text_add(&text, "\n  ");
                add_block(&text, warp->block->id);
                if (last == warp)
                    text_format(&text, ", warp %d", warp->index);
                else
                    text_format(&text, ", warps %d to %d", warp->index, last->index);
                add_lanes(&text, path->lanes);
                text_add(&text, ": ");
                add_wait(&text, warp, path);
                add_instruction(&text, launch->program, &launch->program->instructions[path->pc]);
            }
        }
    }
    if (listed > MAX_WAITERS)
        text_format(&text, "\n  and %d more", listed - MAX_WAITERS);
    arena_fail(launch->arena, TG_ERROR_DEVICE, "%s", text.data);
}

void launch_report_conflicts(const Launch *launch)
{
    const Program *program = launch->program;
    for (int i = 0; i < program->instruction_count; i++) {
        const Instruction *at = &program->instructions[i];
        if (!launch->conflicts[i])
            continue;
        int tile_line = at->origin ? (int)strtol(at->origin + strlen("line "), NULL, 10) : at->loc_line;
        launch->settings.conflicts(launch->settings.user, program->name, at->line, tile_line,
                                   launch->conflicts[i]);
    }
}
