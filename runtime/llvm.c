#include "runtime/llvm.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/disk_cache.h"
#include "runtime/log.h"
#include "runtime/threads.h"

#define TRIPLE "nvptx64-nvidia-cuda"
#define CURE                                                                                                 \
    "install LLVM 19 or later (Debian: libllvm19), and set TILEGEN_LLVM to its libLLVM.so if it is not "     \
    "found"

/* The newest target and PTX that the oldest LLVM knows. */
enum { NEWEST_SM = 90, NEWEST_PTX = 85 };

typedef struct Llvm {
#define X(field, name, result, parameters) result(*field) parameters;
    LLVM_FUNCTIONS(X)
#undef X
    char description[PATH_MAX + 64];
} Llvm;

static Llvm llvm;
static bool loaded;
static Gate loading;

/* ---- Loading ---- */

/* The oldest that will do is the best tested. */
static tg_status find_library(void **library)
{
    const char *path = environment("TILEGEN_LLVM");
    if (path && !(*library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        return error_set(TG_ERROR_UNAVAILABLE, "could not load LLVM (%s): " CURE, dlerror());
    for (int major = LLVM_OLDEST_MAJOR; !*library && major <= LLVM_LAST_SOUGHT_MAJOR; major++) {
        char name[32];
        snprintf(name, sizeof name, "libLLVM.so.%d.1", major);
        *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
    return *library ? TG_OK : error_set(TG_ERROR_UNAVAILABLE, "no LLVM was found: " CURE);
}

static tg_status open_library(void *unused)
{
    (void)unused;
    double start = clock_ms();
    void *library = NULL;
    RETURN_IF_FAILED(find_library(&library));
    const char *missing = NULL;
#define X(field, name, result, parameters)                                                                   \
    if (!(llvm.field = (__typeof__(llvm.field))dlsym(library, #name)) && !missing)                           \
        missing = #name;
    LLVM_FUNCTIONS(X)
#undef X
    if (missing)
        return error_set(TG_ERROR_UNAVAILABLE, "this LLVM lacks %s, so it is too old or has no NVPTX: " CURE,
                         missing);
    unsigned major, minor, patch;
    Dl_info file;
    llvm.version(&major, &minor, &patch);
    dladdr((void *)llvm.version, &file);
    snprintf(llvm.description, sizeof llvm.description, "%u.%u.%u at %s", major, minor, patch,
             file.dli_fname);
    if (major < LLVM_OLDEST_MAJOR)
        return error_set(TG_ERROR_UNAVAILABLE, "LLVM %s is too old: " CURE, llvm.description);
    llvm.start_target_info();
    llvm.start_target();
    llvm.start_machine_code();
    llvm.start_printer();
    loaded = true;
    log_line("loaded LLVM %s in %.1f ms", llvm.description, clock_ms() - start);
    return TG_OK;
}

tg_status llvm_probe(const char **description)
{
    if (!TG_WITH_LLVM)
        return error_set(TG_ERROR_UNAVAILABLE,
                         "this build has no LLVM back end: configure it with -Dllvm=true");
    gate_enter(&loading);
    tg_status status = loaded ? TG_OK : run_on_large_stack(open_library, NULL);
    gate_leave(&loading);
    *description = llvm.description;
    return status;
}

/* ---- Compiling ---- */

typedef struct Compilation {
    const LlvmRequest *request;
    Arena *arena;
    char *complaint;  /* LLVM's first error */
    const char *code; /* not yet in the arena */
    size_t code_size;
    const char *ptx;
} Compilation;

/* With no handler, LLVM would print an error and exit. */
static void take_diagnostic(LlvmRef diagnostic, void *user)
{
    Compilation *job = user;
    if (llvm.severity(diagnostic) == LLVM_SEVERITY_ERROR && !job->complaint)
        job->complaint = llvm.describe(diagnostic);
}

static void keep_cached(Arena *arena, void *context)
{
    Compilation *job = context;
    job->ptx = arena_string(arena, job->code, job->code_size);
}

/* Whatever depends on the target is inline assembly, so LLVM need not know a new one: it compiles for an
 * older one, and the module's two opening directives are put right here. */
static void keep_compiled(Arena *arena, void *context)
{
    Compilation *job = context;
    const LlvmRequest *request = job->request;
    const char *rest = memmem(job->code, job->code_size, ".address_size", strlen(".address_size"));
    if (!rest || memmem(job->code, job->code_size, "__local_depot", strlen("__local_depot")))
        arena_fail(
            arena, TG_ERROR_COMPILE,
            "LLVM %s moved parameters or variables of %s to local memory: use another release or back end",
            llvm.description, request->name);
    job->ptx = arena_format(arena, "// %s, written by tilegen and LLVM\n\n.version %d.%d\n.target %s\n%.*s",
                            request->name, request->ptx_version / 10, request->ptx_version % 10,
                            request->arch, (int)(job->code + job->code_size - rest), rest);
}

static LlvmRef new_machine(const LlvmRequest *request, LlvmRef target)
{
    char features[16];
    snprintf(features, sizeof features, "+ptx%d", min_int(request->ptx_version, NEWEST_PTX));
    const char *cpu = strtol(request->arch + strlen("sm_"), NULL, 10) > NEWEST_SM ? "sm_90" : request->arch;
    return llvm.new_machine(target, TRIPLE, cpu, features, LLVM_LEVEL_DEFAULT, LLVM_RELOCATION_DEFAULT,
                            LLVM_CODE_MODEL_DEFAULT);
}

/* NULL, with a complaint, if it fails. The context owns the module, and the parser frees its input. */
static LlvmRef translate(Compilation *job, LlvmRef context)
{
    const LlvmRequest *request = job->request;
    LlvmRef input = llvm.new_buffer(request->source, strlen(request->source), request->name, true);
    LlvmRef module, target, output = NULL;
    if (llvm.parse(context, input, &module, &job->complaint) ||
        llvm.find_target(TRIPLE, &target, &job->complaint))
        return NULL;
    if (llvm.verify(module, LLVM_RETURN_STATUS, NULL)) {
        llvm.verify(module, LLVM_RETURN_STATUS, &job->complaint);
        return NULL;
    }
    LlvmRef machine = new_machine(request, target);
    llvm.emit(machine, module, LLVM_ASSEMBLY_FILE, &job->complaint, &output);
    llvm.free_machine(machine);
    return output;
}

static tg_status run_llvm(void *argument)
{
    Compilation *job = argument;
    LlvmRef context = llvm.new_context();
    llvm.set_handler(context, take_diagnostic, job);
    LlvmRef output = translate(job, context);
    tg_status status;
    if (job->complaint) {
        status = error_set(TG_ERROR_COMPILE, "LLVM failed on %s (TILEGEN_DUMP_DIR keeps the source):\n%s",
                           job->request->name, job->complaint);
    } else {
        job->code = llvm.buffer_start(output);
        job->code_size = llvm.buffer_size(output);
        status = arena_run(job->arena, keep_compiled, job);
    }
    llvm.free_message(job->complaint);
    llvm.free_buffer(output);
    llvm.free_context(context);
    return status;
}

static void save(Hash key, const Compilation *job)
{
    size_t size;
    CacheEntry entry = {key, job->request->name, job->request->arch, "", job->ptx, strlen(job->ptx)};
    char *bytes = cache_entry_pack(&entry, &size);
    if (bytes)
        disk_cache_write(key, bytes, size);
    free(bytes);
}

tg_status llvm_compile(Arena *arena, const LlvmRequest *request, const char **ptx, tg_origin *origin)
{
    double start = clock_ms();
    const char *description;
    RETURN_IF_FAILED(llvm_probe(&description));
    Hash key = {CACHE_FORMAT_VERSION, (uint64_t)request->ptx_version};
    key = hash_add(hash_add(hash_add(key, description), request->arch), request->source);
    CacheEntry entry = {0};
    size_t size;
    char *bytes = disk_cache_read(key, &entry, &size);
    Compilation job = {.request = request, .arena = arena, .code = entry.code, .code_size = entry.code_size};
    *origin = bytes ? TG_FROM_DISK : TG_COMPILED;
    tg_status status = bytes ? arena_run(arena, keep_cached, &job) : run_on_large_stack(run_llvm, &job);
    free(bytes);
    RETURN_IF_FAILED(status);
    if (*origin == TG_COMPILED)
        save(key, &job);
    log_line("%s to PTX for %s by LLVM: %s in %.1f ms", request->name, request->arch,
             *origin == TG_COMPILED ? "compiled" : "disk cache hit", clock_ms() - start);
    *ptx = job.ptx;
    return TG_OK;
}
