/* The report as JSON, and the page, which is a fixed text around that JSON. */
#include <inttypes.h>
#include <locale.h>
#include <wchar.h>

#include "tools/inspect.h"
#include "tools/inspect_page.h"

enum { REPORT_VERSION = 1, LAST_CODE_POINT = 0x10FFFF };

/* Bytes that are not UTF-8 become U+FFFD. With no "<" left, no text can end the page's script element. */
static void add_string(Text *text, const char *string)
{
    if (!string) {
        text_add(text, "null");
        return;
    }
    text_add(text, "\"");
    for (const char *at = string; *at;) {
        wchar_t code = 0;
        size_t length = mbrtowc(&code, at, strnlen(at, 4), &(mbstate_t){0});
        bool valid = length <= 4 && code <= LAST_CODE_POINT;
        if (!valid)
            text_add(text, "\\ufffd");
        else if (*at == '\n' || *at == '"' || *at == '\\')
            text_format(text, "\\%c", *at == '\n' ? 'n' : *at);
        else if ((unsigned char)*at < ' ' || *at == '<')
            text_format(text, "\\u%04x", *at);
        else
            text_append(text, at, length);
        at += valid ? length : 1;
    }
    text_add(text, "\"");
}

/* Adds `before`, which is JSON, and a string. */
static void add_after(Text *text, const char *before, const char *string)
{
    text_add(text, before);
    add_string(text, string);
}

/* A part that could not be found out is an object that only says why. */
static bool begin_part(Text *text, const char *name, const char *missing)
{
    text_format(text, ",\n  \"%s\": {", name);
    if (missing) {
        add_after(text, "\"unknown\": ", missing);
        text_add(text, "}");
    }
    return !missing;
}

static void add_resources(Text *text, const Resources *resources)
{
    if (!begin_part(text, "resources", resources->missing))
        return;
    text_format(text,
                "\"registers\": %d, \"spill_store_bytes\": %d, \"spill_load_bytes\": %d, \"stack_bytes\": "
                "%d, \"notes\": [",
                resources->registers, resources->spill_store_bytes, resources->spill_load_bytes,
                resources->stack_bytes);
    for (int i = 0; i < resources->remark_count; i++) {
        add_after(text, i ? ",\n    {\"ptxas\": " : "\n    {\"ptxas\": ", resources->remarks[i].said);
        add_after(text, ", \"meaning\": ", resources->remarks[i].meaning);
        text_add(text, "}");
    }
    text_add(text, "]}");
}

static void add_occupancy(Text *text, const Report *report)
{
    const tg_occupancy *occupancy = &report->occupancy;
    if (!begin_part(text, "occupancy", report->occupancy_missing))
        return;
    text_format(text,
                "\"blocks\": %d, \"warps\": %d, \"max_warps\": %d, \"max_shared_bytes\": %d, \"limited_by\": "
                "\"%s\",\n    "
                "\"by_threads\": %d, \"by_registers\": %d, \"by_shared_memory\": %d, \"by_block_slots\": %d}",
                occupancy->blocks, occupancy->blocks * (int)ceil_div(report->threads, 32),
                occupancy->max_warps, occupancy->max_shared_bytes, occupancy_limit(text->arena, occupancy),
                occupancy->by_threads, occupancy->by_registers, occupancy->by_shared_memory,
                occupancy->by_block_slots);
}

static void add_regions(Text *text, const Report *report)
{
    text_add(text, ",\n  \"regions\": [");
    for (int i = 0; i < report->region_count; i++) {
        const tg_region *region = &report->regions[i];
        add_after(text, i ? ",\n    {\"name\": " : "\n    {\"name\": ", region->name);
        text_format(text, ", \"offset\": %d, \"bytes\": %d, \"stages\": %d, \"stage_stride\": %d",
                    region->offset, region->bytes, region->copies, region->copy_stride);
        if (region->type)
            text_format(text,
                        ", \"type\": \"%s\", \"element_bytes\": %d, \"rows\": %d, \"columns\": %d, "
                        "\"swizzle_bytes\": %d, \"pitch_bytes\": %d",
                        type_name(region->type), type_bytes(region->type), region->rows, region->columns,
                        region->swizzle_bytes, region->pitch_bytes);
        text_add(text, "}");
    }
    text_add(text, "]");
}

static void add_digits(Text *text, const char *name, const tg_digit *digits, int count)
{
    text_format(text, ", \"%s\": [", name);
    for (int i = 0; i < count; i++)
        text_format(text, "%s[%d, %d, %d]", i ? ", " : "", digits[i].extent, digits[i].axis,
                    digits[i].stride);
    text_add(text, "]");
}

static void add_layouts(Text *text, const Report *report)
{
    text_add(text, ",\n  \"layouts\": [");
    for (int i = 0; i < report->layout_count; i++) {
        const tg_layout *layout = &report->layouts[i];
        add_after(text, i ? ",\n    {\"name\": " : "\n    {\"name\": ", layout->name);
        text_format(text, ", \"line\": %d, \"type\": \"%s\", \"rows\": %d, \"columns\": %d, \"opaque\": %s",
                    layout->line, type_name(layout->type), layout->rows, layout->columns,
                    layout->opaque ? "true" : "false");
        add_digits(text, "threads", layout->threads, COUNT_OF(layout->threads));
        add_digits(text, "registers", layout->registers, COUNT_OF(layout->registers));
        text_add(text, "}");
    }
    text_add(text, "]");
}

static void add_banks(Text *text, const Banks *banks, const char *name)
{
    if (!begin_part(text, "bank_conflicts", banks->missing))
        return;
    add_after(text, "\"sample\": ", banks->sample);
    text_format(text, ", \"accesses\": %" PRIu64 ", \"extra_passes\": %" PRIu64 ", \"sites\": [",
                banks->accesses, banks->conflicts);
    for (int i = 0; i < banks->site_count; i++) {
        const ConflictSite *site = &banks->sites[i];
        add_after(text,
                  i ? ",\n    {\"kernel\": " : "\n    {\"kernel\": ", *site->kernel ? site->kernel : name);
        text_format(text, ", \"line\": %d, \"extra_passes\": %" PRIu64 "}", site->line, site->count);
    }
    text_add(text, "]}");
}

static void add_loop(Text *text, const char *name, const Loop *loop, const char *missing)
{
    if (!begin_part(text, name, missing))
        return;
    text_format(text, "\"instructions\": %d, \"first_line\": %d, \"last_line\": %d, \"mix\": [",
                loop->instructions, loop->first_line, loop->last_line);
    for (int i = 0; i < loop->tally_count; i++) {
        add_after(text, i ? ",\n    {\"opcode\": " : "\n    {\"opcode\": ", loop->tallies[i].opcode);
        text_format(text, ", \"group\": \"%s\", \"count\": %d}", loop->tallies[i].group,
                    loop->tallies[i].count);
    }
    text_add(text, "]}");
}

/* Each statement is [line, the line of source that it came from, whether the main loop holds it]. */
static void add_listing(Text *text, const char *name, const Listing *listing, const Loop *loop)
{
    text_format(text, ",\n  \"%s\": {", name);
    add_after(text, "\"text\": ", listing->text);
    text_add(text, ", \"statements\": [");
    for (int i = 0; i < listing->count; i++)
        text_format(text, "%s[%d,%d,%d]", i ? "," : "", listing->statements[i].line,
                    listing->statements[i].origin, loop->members[i]);
    text_add(text, "]}");
}

static void add_report(Text *text, const Report *report, bool with_listings)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    text_format(text, "{\n  \"version\": %d", REPORT_VERSION);
    add_after(text, ",\n  \"name\": ", report->name);
    add_after(text, ",\n  \"arch\": ", report->arch);
    add_after(text, ",\n  \"subject\": ", report->subject);
    add_after(text, ",\n  \"config\": ", report->config);
    add_after(text, ",\n  \"reasons\": ", report->reasons);
    text_format(text, ",\n  \"threads\": %d,\n  \"cluster_size\": %d,\n  \"shared_bytes\": %d",
                report->threads, report->cluster_size, report->shared_bytes);
    add_resources(text, &report->resources);
    add_occupancy(text, report);
    add_regions(text, report);
    add_layouts(text, report);
    add_banks(text, &report->banks, report->name);
    add_loop(text, "ptx_loop", &report->ptx_loop, NULL);
    add_loop(text, "sass_loop", &report->sass_loop, report->sass_missing);
    if (with_listings) {
        add_after(text, ",\n  \"source\": ", report->source);
        add_listing(text, "ptx", &report->ptx, &report->ptx_loop);
        add_listing(text, "sass", &report->sass, &report->sass_loop);
    }
    text_add(text, "\n}\n");
}

Text report_as_json(Arena *arena, const Report *report)
{
    Text text = text_new(arena);
    add_report(&text, report, false);
    return text;
}

Text report_as_page(Arena *arena, const Report *report)
{
    Text text = text_new(arena);
    text_add(&text, PAGE_HEAD "<script type=\"application/json\" id=\"report\">");
    add_report(&text, report, true);
    text_add(&text, "</script>\n<script>\n" PAGE_SCRIPT "</script>\n");
    return text;
}
