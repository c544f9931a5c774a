#include "tools/inspect.h"

#include <limits.h>
#include <stdlib.h>

enum { KEY_JSON = FIRST_COMMAND_KEY, KEY_HTML, KEY_NO_RUN, KEY_NVDISASM, KEY_ENTRY, KEY_THREADS, KEY_SHARED };

typedef struct Inspection {
    Options options;
    bool json, no_run;
    const char *page, *nvdisasm;
    const char *ptx_flag; /* one that was given and is only for a PTX file */
    const char *entry;
    int threads, shared_bytes;

    Arena *arena;
    Report report;
    int region_capacity, layout_capacity;
    Text cubin;
    const char *log;
} Inspection;

static const struct argp_option flags[] = {
    {"json", KEY_JSON, NULL, 0, "Write the report for scripts", 1},
    {"html", KEY_HTML, "FILE", 0, "Also write one page with the listings and pictures", 1},
    {"no-run", KEY_NO_RUN, NULL, 0, "Do not count bank conflicts in the simulator", 1},
    {"nvdisasm", KEY_NVDISASM, "FILE", 0, "The program that gives SASS. Default: the one on PATH, if any", 1},
    {"entry", KEY_ENTRY, "NAME", 0, "Which kernel of a PTX file. Default: the first", 1},
    {"threads", KEY_THREADS, "N", 0, "In a block of that kernel. Default: its .maxntid", 1},
    {"shared-bytes", KEY_SHARED, "N", 0, "Its dynamic shared memory", 1},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    Inspection *job = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        options_connect(state, &job->options);
        break;
    case ARGP_KEY_ARG:
        option_file(state, &job->options, text);
        break;
    case KEY_JSON:
        job->json = true;
        break;
    case KEY_HTML:
        job->page = text;
        break;
    case KEY_NO_RUN:
        job->no_run = true;
        break;
    case KEY_NVDISASM:
        job->nvdisasm = text;
        break;
    case KEY_ENTRY:
        job->ptx_flag = "--entry";
        job->entry = text;
        break;
    case KEY_THREADS:
        job->threads = (int)option_integer(state, job->ptx_flag = "--threads", text, 1, 1024);
        break;
    case KEY_SHARED:
        job->shared_bytes = (int)option_integer(state, job->ptx_flag = "--shared-bytes", text, 0, 1 << 20);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Without NVRTC the rest of the report is still worth having. */
static bool assembled(Inspection *job, tg_status status)
{
    if (status == TG_ERROR_UNAVAILABLE) {
        job->report.resources.missing = arena_format(job->arena, "%s", error_message());
        job->report.sass_missing = "it needs NVRTC";
        return false;
    }
    arena_check(job->arena, status);
    return true;
}

static void keep_cubin(void *user, const char *cubin, size_t size, const char *log)
{
    Inspection *job = user;
    job->cubin = text_new(job->arena);
    text_append(&job->cubin, cubin, size);
    job->log = arena_format(job->arena, "%s", log);
}

static void read_cubin(Cli *cli, Inspection *job)
{
    Report *report = &job->report;
    report->resources = resources_from_log(cli->arena, job->log, report->name);
    report->sass = listing_of_cubin(cli, job->nvdisasm ? job->nvdisasm : "nvdisasm", &job->cubin,
                                    report->name, &report->sass_missing);
    if (job->nvdisasm && !report->sass.text)
        arena_fail(cli->arena, TG_ERROR_INPUT, "%s", report->sass_missing);
}

/* ---- Products and tile kernels ---- */

static void keep_region(void *user, const tg_region *region)
{
    Inspection *job = user;
    Report *report = &job->report;
    report->regions =
        arena_grow(job->arena, report->regions, report->region_count, &job->region_capacity, sizeof *region);
    report->regions[report->region_count++] = *region;
}

static void keep_layout(void *user, const tg_layout *layout)
{
    Inspection *job = user;
    Report *report = &job->report;
    report->layouts =
        arena_grow(job->arena, report->layouts, report->layout_count, &job->layout_capacity, sizeof *layout);
    report->layouts[report->layout_count++] = *layout;
}

static void inspect_kernel(Cli *cli, Inspection *job)
{
    Report *report = &job->report;
    Options *options = &job->options;
    /* The page links SASS by line information. So must the other back ends' PTX, which has lost its comments.
     */
    options->config.line_info |= job->page || options->config.backend != TG_BACKEND_PTX;
    tg_kernel *kernel = job_kernel(cli, options);
    const char *bytes;
    size_t size;
    arena_check(cli->arena, tg_kernel_emit(kernel, TG_EMIT_PTX, &bytes, &size));
    report->ptx = listing_of_ptx(cli->arena, bytes, NULL);
    bool has_cubin = assembled(job, tg_kernel_emit(kernel, TG_EMIT_CUBIN, &bytes, &size));

    tg_kernel_info info = {.size = sizeof info};
    arena_check(cli->arena, tg_kernel_get_info(kernel, &info));
    tg_problem problem = options->problem;
    job_complete(&problem);
    report->subject = options->file ? options->file : problem_text(cli->arena, &problem);
    if (problem.epilogue)
        report->subject = arena_format(cli->arena, "%s, epilogue %s", report->subject, problem.epilogue);
    report->name = info.name;
    report->arch = info.arch;
    report->config = info.summary;
    report->reasons = tg_kernel_reasons(kernel);
    report->source = tg_kernel_source(kernel);
    report->threads = info.threads;
    report->shared_bytes = info.shared_bytes;
    report->cluster_size = info.cluster_size;
    arena_check(cli->arena, tg_kernel_list_regions(kernel, keep_region, job));
    arena_check(cli->arena, tg_kernel_list_layouts(kernel, keep_layout, job));
    if (has_cubin) {
        keep_cubin(job, bytes, size, info.compiler_log);
        read_cubin(cli, job);
    }
    report->banks =
        job->no_run ? (Banks){.missing = "--no-run was given"} : measure_banks(cli, options, kernel);
}

/* ---- PTX files ---- */

/* From the comment that opens tilegen's own PTX. */
static int stated_shared_bytes(const char *ptx)
{
    const char *launch = strstr(ptx, "\n// Launch: "), *comma = launch ? strchr(launch, ',') : NULL;
    return comma ? (int)(strtoul(comma + 1, NULL, 10) % (1U << 20)) : 0;
}

static void inspect_ptx_file(Cli *cli, Inspection *job)
{
    Report *report = &job->report;
    const Options *options = &job->options;
    if (options->args.count || options->defines.count)
        arena_fail(cli->arena, TG_ERROR_INPUT, "--arg and -D mean nothing to %s, which is PTX already",
                   options->file);
    Listing ptx = listing_of_ptx(cli->arena, input_text(cli, options->file), job->entry);
    if (!*ptx.entries || !ptx.target)
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "%s has no %s directive, so it is not a PTX module with a kernel", options->file,
                   ptx.target ? ".entry" : ".target");
    if (!ptx.entry)
        arena_fail(cli->arena, TG_ERROR_INPUT, "--entry %s: %s has no such kernel; it has %s", job->entry,
                   options->file, ptx.entries);
    if (!job->entry && strchr(ptx.entries, ','))
        note("%s has the kernels %s; this is the first, and --entry NAME picks another", options->file,
             ptx.entries);
    *report = (Report){.name = ptx.entry,
                       .arch = options->config.arch ? options->config.arch : ptx.target,
                       .subject = options->file,
                       .config = "",
                       .reasons = "",
                       .threads = job->threads ? job->threads : ptx.threads,
                       .shared_bytes =
                           job->shared_bytes == NOT_GIVEN ? stated_shared_bytes(ptx.text) : job->shared_bytes,
                       .ptx = ptx,
                       .banks.missing = "a PTX file does not say what its arguments are"};
    if (job->shared_bytes == NOT_GIVEN && !report->shared_bytes && strstr(ptx.text, ".extern .shared"))
        note("%s does not say how much dynamic shared memory it takes: --shared-bytes N counts it",
             options->file);
    tg_status status = tg_assemble(ptx.text, report->arch, false, keep_cubin, job);
    if (status == TG_ERROR_INPUT)
        arena_fail(cli->arena, status, "%s: %s, with --arch", options->file, error_message());
    if (status == TG_ERROR_COMPILE)
        arena_fail(cli->arena, TG_ERROR_INPUT, "%s does not assemble for %s:\n%s", options->file,
                   report->arch, error_message());
    /* If the module's own debugging sections are in the way, the first cubin stays, and its SASS has no
     * links. */
    if (status == TG_OK && job->page)
        (void)tg_assemble(ptx_with_own_lines(cli->arena, &ptx), report->arch, true, keep_cubin, job);
    if (assembled(job, status))
        read_cubin(cli, job);
    report->shared_bytes += report->resources.static_shared_bytes;
}

/* ---- The command ---- */

static void estimate_occupancy(Arena *arena, Report *report)
{
    report->occupancy.size = sizeof report->occupancy;
    if (report->resources.missing)
        report->occupancy_missing = "it depends on the registers";
    else if (!report->threads)
        report->occupancy_missing = "the kernel has no .maxntid: give --threads N";
    else
        arena_check(arena, tg_estimate_occupancy(report->arch, report->threads, report->resources.registers,
                                                 report->shared_bytes, &report->occupancy));
}

void command_inspect(Cli *cli)
{
    static const struct argp parser = {
        .options = flags,
        .parser = parse_flag,
        .args_doc = "[FILE.tile|FILE.ptx]",
        .doc =
            "Show what is inside the kernel of a product or of a file: its config and why, registers, shared "
            "memory, occupancy, main loop and bank conflicts. It needs no GPU."
            "\vExample: tilegen inspect -m 4096 -n 4096 -k 4099 --dtype bf16 --html kernel.html",
        .children = options_children,
    };
    Inspection job = {.options = options_new(cli), .shared_bytes = NOT_GIVEN, .arena = cli->arena};
    cli_parse(cli, &parser, &job);
    options_check(cli, &job.options);
    const char *extension = job.options.file ? strrchr(job.options.file, '.') : NULL;
    bool is_ptx = extension && strcmp(extension, ".ptx") == 0;
    if (job.ptx_flag && !is_ptx)
        arena_fail(cli->arena, TG_ERROR_INPUT, "%s is for a .ptx file, and none was given", job.ptx_flag);
    bool page_alone = job.page && strcmp(job.page, "-") == 0;
    if (page_alone && job.json)
        arena_fail(cli->arena, TG_ERROR_INPUT, "--json and --html - both want stdout: give --html a file");
    Output *page = job.page ? output_declare(cli, job.page) : NULL;

    Report *report = &job.report;
    (is_ptx ? inspect_ptx_file : inspect_kernel)(cli, &job);
    estimate_occupancy(cli->arena, report);
    report->ptx_loop = main_loop(cli->arena, &report->ptx);
    report->sass_loop = main_loop(cli->arena, &report->sass);
    if (page) {
        Text text = report_as_page(cli->arena, report);
        output_write(cli, page, text.data, text.length);
    }
    if (!page_alone)
        fputs((job.json ? report_as_json : report_as_text)(cli->arena, report).data, stdout);
}
