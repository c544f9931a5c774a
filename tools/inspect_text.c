/* The report for a terminal. */
#include <inttypes.h>

#include "tools/inspect.h"

enum { WIDTH = 100, HEADING_WIDTH = 16, GROUP_WIDTH = 23, SITES_SHOWN = 6 };

const char *occupancy_limit(Arena *arena, const tg_occupancy *occupancy)
{
    const struct {
        const char *name;
        int blocks;
    } limits[] = {{"threads", occupancy->by_threads},
                  {"registers", occupancy->by_registers},
                  {"shared memory", occupancy->by_shared_memory},
                  {"block slots", occupancy->by_block_slots}};
    Text text = text_new(arena);
    for (int i = 0; i < COUNT_OF(limits); i++)
        if (limits[i].blocks == occupancy->blocks)
            text_format(&text, "%s%s", text.length ? " and " : "", limits[i].name);
    return text.data;
}

/* Without its indent and its newline. */
static const char *source_line(Arena *arena, const char *source, int line)
{
    for (; line > 1 && *source; line--)
        source += strcspn(source, "\n") + (strchr(source, '\n') != NULL);
    source += strspn(source, " \t");
    return arena_string(arena, source, strcspn(source, "\r\n"));
}

/* Breaks lines between words, and indents what follows. Control characters become spaces. */
static void add_wrapped(Text *text, int indent, const char *words)
{
    for (int column = indent; *words;) {
        int length = (int)strcspn(words, " \n");
        if (*words == '\n' || (column > indent && column + length > WIDTH)) {
            words += *words == '\n';
            text->length -= text->data[text->length - 1] == ' ';
            if (*words)
                text_format(text, "\n%*s", indent, "");
            column = indent;
            continue;
        }
        for (length += words[length] == ' '; length > 0; length--, column++, words++)
            text_append(text, (unsigned char)*words < ' ' ? " " : words, 1);
    }
    text_add(text, "\n");
}

static PRINTF_LIKE(3) void add_row(Text *text, const char *heading, const char *format, ...)
{
    Text words = text_new(text->arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&words, format, arguments);
    va_end(arguments);
    text_format(text, "%-*s", HEADING_WIDTH, heading);
    add_wrapped(text, HEADING_WIDTH, words.data);
}

static void add_resources(Text *text, const Report *report)
{
    const Resources *resources = &report->resources;
    const tg_occupancy *occupancy = &report->occupancy;
    if (resources->missing)
        add_row(text, "Registers", "unknown: %s", resources->missing);
    else if (resources->spill_store_bytes || resources->spill_load_bytes)
        add_row(text, "Registers", "%d a thread at launch; spills of %d bytes stored and %d loaded",
                resources->registers, resources->spill_store_bytes, resources->spill_load_bytes);
    else
        add_row(text, "Registers", "%d a thread at launch; no spills", resources->registers);
    if (report->occupancy_missing)
        add_row(text, "Occupancy", "unknown: %s", report->occupancy_missing);
    else
        add_row(text, "Occupancy", "%d block%s an SM, %d of %d warps; limited by %s", occupancy->blocks,
                occupancy->blocks == 1 ? "" : "s", occupancy->blocks * (int)ceil_div(report->threads, 32),
                occupancy->max_warps, occupancy_limit(text->arena, occupancy));
    if (!resources->missing && resources->remark_count == 0)
        add_row(text, "ptxas", "has no complaint");
    for (int i = 0; i < resources->remark_count; i++)
        add_row(text, i ? "" : "ptxas", "\"%s\"\n%s", resources->remarks[i].said,
                resources->remarks[i].meaning);
}

static void add_shared_memory(Text *text, const Report *report)
{
    if (report->occupancy_missing)
        add_row(text, "Shared memory", "%d bytes", report->shared_bytes);
    else
        add_row(text, "Shared memory", "%d of %d bytes", report->shared_bytes,
                report->occupancy.max_shared_bytes);
    for (int i = 0; i < report->region_count; i++) {
        const tg_region *region = &report->regions[i];
        if (i == 0)
            text_format(text, "%*s%6s %6s %6s %6s  %s\n", HEADING_WIDTH, "", "offset", "bytes", "stages",
                        "apart", "what");
        text_format(text, "%*s%6d %6d %6d %6d  %s", HEADING_WIDTH, "", region->offset, region->bytes,
                    region->copies, region->copy_stride, region->name);
        if (region->type)
            text_format(text, ": %s[%d, %d], ", type_name(region->type), region->rows, region->columns);
        if (region->type)
            text_format(text, region->swizzle_bytes ? "%d-byte swizzle" : "rows %d bytes apart",
                        region->pitch_bytes);
        text_add(text, "\n");
    }
}

static void add_banks(Text *text, const Report *report)
{
    const Banks *banks = &report->banks;
    if (banks->missing) {
        add_row(text, "Bank conflicts", "unknown: %s", banks->missing);
        return;
    }
    add_row(text, "Bank conflicts",
            "%" PRIu64 " extra passes in %" PRIu64 " accesses by warps, simulated with %s", banks->conflicts,
            banks->accesses, banks->sample);
    for (int i = 0; i < min_int(banks->site_count, SITES_SHOWN); i++) {
        const ConflictSite *site = &banks->sites[i];
        if (site->line)
            add_row(text, "", "%" PRIu64 " at line %d: %s", site->count, site->line,
                    source_line(text->arena, report->source, site->line));
        else
            add_row(text, "", "%" PRIu64 " in %s", site->count, *site->kernel ? site->kernel : report->name);
    }
    if (banks->site_count > SITES_SHOWN)
        add_row(text, "", "and at %d more lines", banks->site_count - SITES_SHOWN);
}

static void add_loop(Text *text, const char *heading, const Loop *loop)
{
    if (loop->instructions == 0) {
        add_row(text, heading, "none");
        return;
    }
    add_row(text, heading, "%d instructions", loop->instructions);
    for (int first = 0, end; first < loop->tally_count; first = end) {
        Text opcodes = text_new(text->arena);
        int count = 0;
        for (end = first; end < loop->tally_count && loop->tallies[end].group == loop->tallies[first].group;
             end++) {
            text_format(&opcodes, "%s%s*%d", end > first ? " " : "", loop->tallies[end].opcode,
                        loop->tallies[end].count);
            count += loop->tallies[end].count;
        }
        text_format(text, "%*s%5d %-*s", HEADING_WIDTH, "", count, GROUP_WIDTH - 6,
                    loop->tallies[first].group);
        add_wrapped(text, HEADING_WIDTH + GROUP_WIDTH, opcodes.data);
    }
}

Text report_as_text(Arena *arena, const Report *report)
{
    Text text = text_new(arena);
    add_row(&text, "Kernel", "%s for %s, from %s", report->name, report->arch, report->subject);
    if (*report->config)
        add_row(&text, "Config", "%s", report->config);
    if (*report->reasons)
        add_row(&text, "Why", "%s", report->reasons);
    if (report->cluster_size > 1)
        add_row(&text, "Launch", "%d threads a block, %d blocks a cluster", report->threads,
                report->cluster_size);
    else if (report->threads)
        add_row(&text, "Launch", "%d threads a block", report->threads);
    add_resources(&text, report);
    add_shared_memory(&text, report);
    add_banks(&text, report);
    add_loop(&text, "Main loop, PTX", &report->ptx_loop);
    if (report->sass.text)
        add_loop(&text, "Main loop, SASS", &report->sass_loop);
    else
        add_row(&text, "Main loop, SASS", "unknown: %s", report->sass_missing);
    return text;
}
