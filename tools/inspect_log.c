/* What ptxas said of a kernel, and what it meant. */
#include <stdlib.h>

#include "tools/inspect.h"

#define SERIAL "Each wgmma waits for the one before, which leaves the tensor cores idle in between, because "
#define IGNORED                                                                                              \
    "All warps keep the same number of registers, so a role that asked for more may spill, because "

/* The first whose words the note holds. */
static const Remark meanings[] = {
    {"insufficient register resources",
     SERIAL "its accumulators and operands do not all fit in registers. Use a smaller tile, more warps, or "
            "more registers for the role."},
    {"defining input registers",
     SERIAL "another instruction writes one of its operands while it runs. Prepare them before the fence."},
    {"reading accumulator registers",
     SERIAL "another instruction reads the accumulator while it runs. Wait for it first."},
    {"defining accumulator registers",
     SERIAL "another instruction writes or copies the accumulator while it runs. Keep the accumulator in the "
            "same registers throughout the loop."},
    {"ill formed pipeline stage",
     SERIAL "the fence, the commit and the wait do not enclose it on every path."},
    {"in divergent path", SERIAL "ptxas had to add a fence or a wait on a path that not all warps take."},
    {"are serialized", SERIAL "the kernel calls a function. Inline it."},
    {"warpgroup.arrive is injected", "A wgmma uses registers that were written since the last wgmma.fence, "
                                     "so ptxas added one. It costs little."},
    {"warpgroup.wait is injected",
     "A wgmma's result is used with no wait before it, so ptxas added one, which ends the overlap there."},
    {"unable to determine register count",
     IGNORED "the kernel does not bound its launch. Give it .maxntid and .minnctapersm."},
    {"minimum register requirements",
     IGNORED "a role asks for fewer registers than its code needs. Give that role more."},
    {"'setmaxnreg' ignored",
     IGNORED "the kernel calls a function, or was compiled for linking or debugging."},
    {"", "tilegen has no explanation for this one."},
};

static int number_before(const char *text, const char *words)
{
    const char *start = strstr(text, words);
    while (start && start > text && start[-1] >= '0' && start[-1] <= '9')
        start--;
    return start ? (int)(strtoul(start, NULL, 10) % (1U << 30)) : 0;
}

static void add_remark(Arena *arena, Resources *resources, const char *said, const char *meaning)
{
    resources->remarks = arena_grow(arena, resources->remarks, resources->remark_count,
                                    &resources->remark_capacity, sizeof(Remark));
    resources->remarks[resources->remark_count++] = (Remark){said, meaning};
}

static void explain_notes(Arena *arena, Resources *resources, const char *log, const char *entry)
{
    const char *own = arena_format(arena, "function '%s'", entry);
    for (char *rest = arena_format(arena, "%s", log), *line; (line = strsep(&rest, "\n"));) {
        const char *said = strstr(line, "(C75") ? strstr(line, "(C75") : strstr(line, "warning");
        if (!said || (strstr(said, "function '") && !strstr(said, own)))
            continue;
        /* The line is one of NVRTC's own PTX, which nobody sees. */
        const char *place = strstr(said, " in around line "),
                   *rest_of_note = place ? strstr(place, " by ") : NULL;
        if (rest_of_note)
            said = arena_format(arena, "%.*s%s", (int)(place - said), said, rest_of_note);
        const Remark *known = meanings;
        while (!strstr(said, known->said))
            known++;
        add_remark(arena, resources, said, known->meaning);
    }
}

Resources resources_from_log(Arena *arena, const char *log, const char *entry)
{
    const char *start = strstr(log, arena_format(arena, "Function properties for %s\n", entry));
    const char *usage = start ? strstr(start, ": Used ") : NULL;
    if (!usage)
        return (Resources){.missing = "ptxas did not say"};
    const char *own = arena_string(arena, start, (size_t)(usage - start) + strcspn(usage, "\n"));
    Resources resources = {.registers = number_before(own, " registers"),
                           .spill_store_bytes = number_before(own, " bytes spill stores"),
                           .spill_load_bytes = number_before(own, " bytes spill loads"),
                           .stack_bytes = number_before(own, " bytes stack frame"),
                           .static_shared_bytes = number_before(own, " bytes smem")};
    if (resources.spill_store_bytes || resources.spill_load_bytes)
        add_remark(arena, &resources,
                   arena_format(arena, "%d bytes spill stores, %d bytes spill loads",
                                resources.spill_store_bytes, resources.spill_load_bytes),
                   "The values do not fit in the registers, so some travel to memory and back. That is slow "
                   "if the main loop "
                   "does it, where it shows as LDL and STL. Use a smaller tile or more warps.");
    else if (resources.stack_bytes)
        add_remark(
            arena, &resources, arena_format(arena, "%d bytes stack frame", resources.stack_bytes),
            "An array or a copy of a parameter lives in local memory. A tensor map there cannot be used.");
    explain_notes(arena, &resources, log, entry);
    return resources;
}
