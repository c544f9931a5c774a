#include "runtime/compile.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtime/disk_cache.h"
#include "runtime/log.h"

enum { IDLE_BYTES_KEPT = 32 << 20, MAX_OPTIONS = 10 };

/* ---- ptxas's log ---- */

static int number_before(const char *log, const char *words)
{
    const char *start = strstr(log, words);
    while (start && start > log && start[-1] >= '0' && start[-1] <= '9')
        start--;
    return start ? (int)(strtoul(start, NULL, 10) % (1U << 30)) : 0;
}

AssemblyFacts assembly_facts(const char *log)
{
    const char *usage = strstr(log, ": Used ");
    AssemblyFacts facts = {
        .registers = usage ? number_before(usage, " registers") : 0,
        .spill_bytes = number_before(log, " bytes spill stores") + number_before(log, " bytes spill loads"),
    };
    for (const char *note = log; (note = strstr(note, "(C75")); note++)
        facts.notes++;
    return facts;
}

/* ---- NVRTC ---- */

typedef struct Compilation {
    const CompileRequest *request;
    Nvrtc *nvrtc;
    char arch_option[48];
    const char *options[MAX_OPTIONS];
    int option_count;
    Hash key;
    char *bytes; /* the packed entry */
    size_t size;
} Compilation;

static void add_option(Compilation *job, const char *option)
{
    job->options[job->option_count++] = option;
}

/* The source holds all that the generator decided, so nothing else of it is needed in the key. */
static void choose_options_and_key(Compilation *job)
{
    const CompileRequest *request = job->request;
    snprintf(job->arch_option, sizeof job->arch_option, "--gpu-architecture=%s_%s",
             request->stop_at_ptx ? "compute" : "sm", request->arch + strlen("sm_"));
    add_option(job, job->arch_option);
    add_option(job, "--fmad=false");
    add_option(job, "--modify-stack-limit=false");
    if (!request->stop_at_ptx)
        add_option(job, "--ptxas-options=--verbose");
    if (request->line_info)
        add_option(job, "--generate-line-info");
    job->key = hash_add((Hash){CACHE_FORMAT_VERSION, 0}, TG_VERSION);
    job->key = hash_add(hash_add(job->key, job->nvrtc->identity), request->name);
    job->key = hash_join(job->key, request->source ? hash_string(request->source) : request->source_hash);
    for (int i = 0; i < job->option_count; i++)
        job->key = hash_add(job->key, job->options[i]);
}

/* These follow from NVRTC's identity, which is in the key. */
static void add_options_of_version(Compilation *job)
{
    int version = job->nvrtc->major * 100 + job->nvrtc->minor;
    if (version >= 1204)
        add_option(job, "--minimal");
    if (version >= 1209)
        add_option(job, "--no-cache"); /* its own cache starts the driver, which spoils a later fork */
}

static char *fetch(NvrtcProgram program, int (*get_size)(NvrtcProgram, size_t *),
                   int (*get)(NvrtcProgram, char *), size_t *size)
{
    char *bytes = get_size(program, size) == NVRTC_OK ? calloc(1, *size + 1) : NULL;
    if (bytes && get(program, bytes) == NVRTC_OK)
        return bytes;
    free(bytes);
    return NULL;
}

static tg_status explain_failure(const Compilation *job, int result, const char *log)
{
    const Nvrtc *nvrtc = job->nvrtc;
    if (result == NVRTC_BAD_OPTION)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "NVRTC %d.%d (%s) cannot compile for %s; install one that can: %s", nvrtc->major,
                         nvrtc->minor, nvrtc->path, job->request->arch, log);
    if (result == NVRTC_NO_BUILTINS)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "NVRTC needs libnvrtc-builtins.so.%d.%d beside %s; reinstall it: %s", nvrtc->major,
                         nvrtc->minor, nvrtc->path, log);
    return error_set(result == NVRTC_NO_MEMORY ? TG_ERROR_MEMORY : TG_ERROR_COMPILE,
                     "NVRTC failed on %s with error %d (TILEGEN_DUMP_DIR keeps the source):\n%s",
                     job->request->name, result, log);
}

static tg_status compile_program(Compilation *job, NvrtcProgram program)
{
    const Nvrtc *nvrtc = job->nvrtc;
    const CompileRequest *request = job->request;
    int result = nvrtc->compile(program, job->option_count, job->options);
    size_t size;
    char *log = fetch(program, nvrtc->log_size, nvrtc->log, &size), *code = NULL;
    if (log && result == NVRTC_OK)
        code = request->stop_at_ptx ? fetch(program, nvrtc->ptx_size, nvrtc->ptx, &size)
                                    : fetch(program, nvrtc->cubin_size, nvrtc->cubin, &size);
    if (code) {
        CacheEntry entry = {job->key, request->name, request->arch,
                            log,      code,          request->stop_at_ptx ? strlen(code) : size};
        job->bytes = cache_entry_pack(&entry, &job->size);
    }
    tg_status status = TG_OK;
    if (result != NVRTC_OK)
        status = explain_failure(job, result, log ? log : "");
    else if (!job->bytes)
        status = error_set(TG_ERROR_MEMORY, "out of memory for the compiled %s", request->name);
    free(code);
    free(log);
    return status;
}

static tg_status run_nvrtc(void *context)
{
    Compilation *job = context;
    RETURN_IF_FAILED(nvrtc_load(job->nvrtc));
    add_options_of_version(job);
    NvrtcProgram program;
    int result = job->nvrtc->create(&program, job->request->source, "kernel.cu", 0, NULL, NULL);
    if (result != NVRTC_OK)
        return explain_failure(job, result, "");
    tg_status status = compile_program(job, program);
    job->nvrtc->destroy(&program);
    return status;
}

tg_status compile_trial(Nvrtc *nvrtc)
{
    CompileRequest request = {.name = "trial", .source = "__global__ void trial() {}", .arch = "sm_80"};
    Compilation job = {.request = &request, .nvrtc = nvrtc};
    choose_options_and_key(&job);
    tg_status status = run_on_large_stack(run_nvrtc, &job);
    free(job.bytes);
    return status;
}

/* ---- The memory cache ---- */

typedef struct Slot {
    Binary binary;
    Hash key;
    char *bytes; /* NULL until it is filled */
    size_t size;
    Gate filling;
    int users;
    struct Slot *next;
} Slot;

static Slot *slots; /* the most recently used first */

static Slot *acquire_slot(Hash key)
{
    tables_lock();
    Slot **link = &slots;
    while (*link && !hash_equal((*link)->key, key))
        link = &(*link)->next;
    Slot *slot = *link;
    if (slot)
        *link = slot->next;
    else
        slot = calloc(1, sizeof *slot);
    if (slot) {
        slot->key = key;
        slot->users++;
        slot->next = slots;
        slots = slot;
    }
    tables_unlock();
    return slot;
}

void memory_cache_trim(size_t max_bytes)
{
    size_t idle_bytes = 0;
    tables_lock();
    for (Slot **link = &slots, *slot; (slot = *link);) {
        if (slot->users == 0 && (!slot->bytes || (idle_bytes += slot->size) > max_bytes)) {
            *link = slot->next;
            free(slot->bytes);
            free(slot);
        } else {
            link = &slot->next;
        }
    }
    tables_unlock();
}

void binary_release(const Binary *binary)
{
    if (!binary)
        return;
    tables_lock();
    ((Slot *)binary)->users--;
    tables_unlock();
    memory_cache_trim(IDLE_BYTES_KEPT);
}

static tg_status fill_slot(Slot *slot, Compilation *job, tg_origin *origin)
{
    CacheEntry entry;
    job->bytes = disk_cache_read(job->key, &entry, &job->size);
    *origin = job->bytes ? TG_FROM_DISK : TG_COMPILED;
    if (!job->bytes && !job->request->source)
        return error_set(TG_ERROR_UNAVAILABLE, "%s is not in the cache", job->request->name);
    if (!job->bytes) {
        RETURN_IF_FAILED(run_on_large_stack(run_nvrtc, job));
        cache_entry_unpack(job->bytes, job->size, &entry);
        disk_cache_write(job->key, job->bytes, job->size);
    }
    tables_lock();
    slot->binary = (Binary){entry, assembly_facts(entry.log), job->nvrtc->major};
    slot->bytes = job->bytes;
    slot->size = job->size;
    tables_unlock();
    return TG_OK;
}

static void report(const CompileRequest *request, const Binary *binary, tg_origin origin, double ms)
{
    const char *how = origin == TG_COMPILED    ? "compiled"
                      : origin == TG_FROM_DISK ? "disk cache hit"
                                               : "memory cache hit";
    if (request->stop_at_ptx)
        log_line("%s to PTX for %s: %s in %.1f ms", request->name, request->arch, how, ms);
    else
        log_line("%s for %s: %s in %.1f ms; %d registers, %d bytes spilled, %d performance notes",
                 request->name, request->arch, how, ms, binary->facts.registers, binary->facts.spill_bytes,
                 binary->facts.notes);
}

tg_status compile_source(const CompileRequest *request, const Binary **binary, tg_origin *origin)
{
    double start = clock_ms();
    Compilation job = {.request = request};
    RETURN_IF_FAILED(nvrtc_find(request->driver_major, &job.nvrtc));
    choose_options_and_key(&job);
    Slot *slot = acquire_slot(job.key);
    if (!slot)
        return error_set(TG_ERROR_MEMORY, "out of memory for the compiled %s", request->name);
    *origin = TG_FROM_MEMORY;
    gate_enter(&slot->filling);
    tg_status status = slot->bytes ? TG_OK : fill_slot(slot, &job, origin);
    gate_leave(&slot->filling);
    if (status != TG_OK) {
        binary_release(&slot->binary);
        return status;
    }
    *binary = &slot->binary;
    report(request, *binary, *origin, clock_ms() - start);
    return TG_OK;
}
