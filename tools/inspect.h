/* What `tilegen inspect` finds out about a kernel. Each part that could not be found out says why. */
#ifndef TOOLS_INSPECT_H
#define TOOLS_INSPECT_H

#include "base/text.h"
#include "tools/job.h"

/* ---- PTX and SASS, read as text ---- */

typedef struct Statement {
    const char *opcode; /* with its modifiers; NULL for a label */
    const char *label;  /* its own name, or a branch's target, or NULL */
    bool guarded;
    int line;   /* of the listing, from 1 */
    int origin; /* the line of source that it came from, or 0 */
} Statement;

typedef struct Listing {
    const char *text; /* NULL if there is none */
    bool is_sass;
    Statement *statements; /* of one kernel */
    int count, capacity;

    /* What a PTX module's directives say; NULL or 0 where they do not. */
    const char *entry, *target;
    const char *entries; /* all its kernels, with commas between them */
    int threads;
} Listing;

/* Reads the kernel named `entry`, or with NULL the first. */
Listing listing_of_ptx(Arena *arena, const char *ptx, const char *entry);

/* The same module, with line information that points at its own lines. */
const char *ptx_with_own_lines(Arena *arena, const Listing *ptx);

/* Runs nvdisasm. With no listing, *missing says why. */
Listing listing_of_cubin(Cli *cli, const char *nvdisasm, const Text *cubin, const char *entry,
                         const char **missing);

typedef struct Tally {
    const char *opcode, *group;
    int count;
} Tally;

typedef struct Loop {
    int instructions; /* 0 if there is no loop */
    int first_line, last_line;
    bool *members;  /* by statement */
    Tally *tallies; /* by group, the commonest first in each */
    int tally_count;
} Loop;

/* The innermost loop with the most tensor-core instructions; or failing those, FMAs; or failing those, any.
 */
Loop main_loop(Arena *arena, const Listing *listing);

/* ---- The report ---- */

typedef struct Remark {
    const char *said; /* by ptxas */
    const char *meaning;
} Remark;

typedef struct Resources {
    const char *missing;
    int registers, spill_store_bytes, spill_load_bytes, stack_bytes, static_shared_bytes;
    Remark *remarks;
    int remark_count, remark_capacity;
} Resources;

Resources resources_from_log(Arena *arena, const char *log, const char *entry);

enum { MAX_CONFLICT_SITES = 64 };

typedef struct ConflictSite {
    char kernel[64]; /* empty for the inspected one; else another step of the product, such as a repack */
    int line;        /* of the inspected kernel's tile IR, or 0 */
    uint64_t count;
} ConflictSite;

typedef struct Banks {
    const char *missing;
    const char *sample; /* the sizes that were simulated */
    uint64_t accesses, conflicts;
    ConflictSite sites[MAX_CONFLICT_SITES]; /* the worst first */
    int site_count;
} Banks;

/* Runs the kernel in the simulator, on small sizes. */
Banks measure_banks(Cli *cli, const Options *options, const tg_kernel *kernel);

typedef struct Report {
    const char *name, *arch;
    const char *subject;          /* the product or the file */
    const char *config, *reasons; /* empty but for a product */
    const char *source;           /* tile IR; NULL for a PTX file */
    int threads, shared_bytes, cluster_size;
    Resources resources;
    const char *occupancy_missing;
    tg_occupancy occupancy;
    tg_region *regions;
    tg_layout *layouts;
    int region_count, layout_count;
    Listing ptx, sass;
    const char *sass_missing;
    Loop ptx_loop, sass_loop;
    Banks banks;
} Report;

/* Such as "registers and shared memory". */
const char *occupancy_limit(Arena *arena, const tg_occupancy *occupancy);

Text report_as_text(Arena *arena, const Report *report);
Text report_as_json(Arena *arena, const Report *report);
Text report_as_page(Arena *arena, const Report *report);

#endif
