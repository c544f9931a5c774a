#include "api/executable.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "api/config.h"
#include "api/machine.h"
#include "api/outline.h"
#include "ir/syntax.h"
#include "runtime/llvm.h"
#include "runtime/log.h"
#include "runtime/ptx_module.h"
#include "runtime/sim/sim.h"

/* The texts that are printed from the IR. */
typedef enum Form { FORM_IR, FORM_PTX, FORM_SHELL, FORM_CUDA, FORM_LLVM, FORM_COUNT } Form;

static const char *const extensions[FORM_COUNT] = {"tile", "ptx", "shell.cu", "cu", "ll"};

/* What each back end hands to its compiler. */
static const Form source_forms[] = {
    [TG_BACKEND_PTX] = FORM_SHELL, [TG_BACKEND_CUDA] = FORM_CUDA, [TG_BACKEND_LLVM] = FORM_LLVM};

enum { SIMULATED = MAX_GPUS, SHARED_BUCKETS = 256, MAP_ALIGNMENT = 64 };

struct Executable {
    Hash key;
    int users; /* this and the next are under the tables' lock */
    Executable *next;

    const Module *tiles;
    const Target *target;
    tg_backend backend;
    bool line_info;
    Outline outline;

    Gate working; /* guards all below, but for reading `codes` */
    Arena arena;
    bool outline_on_disk;
    const char *texts[FORM_COUNT];
    const char *llvm_ptx, *llvm_ptx_as_cuda;
    const Binary *cubin, *compiled_ptx;
    DeviceCode *_Atomic codes[MAX_GPUS + 1]; /* by ordinal, then the simulators' */
};

static void destroy(Executable *executable)
{
    device_code_release(executable->codes[SIMULATED]);
    binary_release(executable->cubin);
    binary_release(executable->compiled_ptx);
    arena_free(&executable->arena);
    free(executable);
}

/* ---- Sharing ---- */

static Executable *shared[SHARED_BUCKETS];

static Executable **find_link(Hash key)
{
    Executable **link = &shared[key.low % SHARED_BUCKETS];
    while (*link && !hash_equal((*link)->key, key))
        link = &(*link)->next;
    return link;
}

/* Takes a share of the executable with this key. With none, `fresh` becomes it, if given. */
static Executable *share(Hash key, Executable *fresh)
{
    tables_lock();
    Executable **link = find_link(key);
    if (!*link)
        *link = fresh;
    Executable *executable = *link;
    if (executable)
        executable->users++;
    tables_unlock();
    return executable;
}

void executable_release(Executable *executable)
{
    if (!executable)
        return;
    tables_lock();
    bool last = --executable->users == 0;
    if (last)
        *find_link(executable->key) = executable->next;
    tables_unlock();
    if (last)
        destroy(executable);
}

/* ---- Lowering and printing ----
 * The thread IR is many times larger than all that is kept, so it lives in a scratch arena and is made again
 * when another text is asked for. */

static void *copy_items(Arena *arena, const void *items, int count, size_t size)
{
    return count ? memcpy(arena_alloc(arena, (size_t)count, size), items, (size_t)count * size) : NULL;
}

#define COPY_NAMED_ITEMS(arena, items, count)                                                                \
    do {                                                                                                     \
        (items) = copy_items(arena, items, count, sizeof *(items));                                          \
        for (int i = 0; i < (count); i++)                                                                    \
            (items)[i].name = arena_copy_string(arena, (items)[i].name);                                     \
    } while (0)

static void adopt_signature(Arena *arena, void *context)
{
    Signature *signature = context;
    int64_t bytes = 0;
    for (const Slot *slot = signature->slots; slot < signature->slots + signature->slot_count; slot++)
        bytes = slot->kind == SLOT_TENSOR_MAP ? round_up(bytes, MAP_ALIGNMENT) + (int64_t)sizeof(TensorMap)
                                              : bytes + (int64_t)sizeof(int64_t);
    if (signature->slot_count > EXECUTABLE_MAX_SLOTS || bytes > EXECUTABLE_MAX_BYTES)
        arena_fail(
            arena, TG_ERROR_INPUT,
            "%s needs %d parameters in %d bytes, and the limits are %d and %d: copy fewer shapes of tile, "
            "since each takes a tensor map of 128 bytes",
            signature->name, signature->slot_count, (int)bytes, EXECUTABLE_MAX_SLOTS, EXECUTABLE_MAX_BYTES);
    signature->name = arena_copy_string(arena, signature->name);
    COPY_NAMED_ITEMS(arena, signature->scalars, signature->scalar_count);
    COPY_NAMED_ITEMS(arena, signature->tensors, signature->tensor_count);
    COPY_NAMED_ITEMS(arena, signature->slots, signature->slot_count);
    COPY_NAMED_ITEMS(arena, signature->regions, signature->region_count);
    signature->grid_steps =
        copy_items(arena, signature->grid_steps, signature->grid_step_count, sizeof(GridStep));
}

typedef struct Printing {
    Executable *executable;
    Form form;
    Text text;
} Printing;

static void adopt_text(Arena *arena, void *context)
{
    Printing *printing = context;
    printing->executable->texts[printing->form] =
        arena_string(arena, printing->text.data, printing->text.length);
}

static void lower_and_print(Arena *scratch, void *context)
{
    static Text (*const printers[FORM_COUNT])(Arena *, const Program *) = {
        [FORM_PTX] = codegen_print_ptx,
        [FORM_SHELL] = codegen_print_ptx_shell,
        [FORM_CUDA] = codegen_print_cuda,
        [FORM_LLVM] = codegen_print_llvm,
    };
    Printing *printing = context;
    Executable *executable = printing->executable;
    if (printing->form == FORM_IR) {
        printing->text = ir_print(scratch, executable->tiles);
    } else {
        const Program *program =
            codegen_lower(scratch, executable->tiles, executable->target, executable->line_info);
        if (!executable->outline.signature.name) {
            executable->outline.signature = program->signature;
            executable->outline.ptx_version = program->ptx_version;
            arena_check(scratch,
                        arena_run(&executable->arena, adopt_signature, &executable->outline.signature));
        }
        printing->text = printers[printing->form](scratch, program);
    }
    arena_check(scratch, arena_run(&executable->arena, adopt_text, printing));
    dump_file(executable->outline.signature.name, executable->key, extensions[printing->form],
              printing->text.data, printing->text.length);
}

static tg_status print_in_scratch(void *printing)
{
    Arena scratch = {0};
    tg_status status = arena_run(&scratch, lower_and_print, printing);
    arena_free(&scratch);
    return status;
}

static tg_status print(Executable *executable, Form form)
{
    Printing printing = {.executable = executable, .form = form};
    return executable->texts[form] ? TG_OK : run_on_large_stack(print_in_scratch, &printing);
}

/* ---- Creating ---- */

typedef struct Creation {
    const Blueprint *blueprint;
    Executable *fresh, *result;
} Creation;

static void make_tiles(Arena *arena, void *context)
{
    const Creation *creation = context;
    Executable *fresh = creation->fresh;
    fresh->tiles = creation->blueprint->make(arena, creation->blueprint->context);
    const char *parts[] = {fresh->tiles->source, fresh->tiles->file ? fresh->tiles->file : "",
                           fresh->target->name, backend_name(fresh->backend),
                           fresh->line_info ? "lines" : ""};
    fresh->key = creation->blueprint->salt;
    for (int i = 0; i < COUNT_OF(parts); i++)
        fresh->key = hash_add(fresh->key, parts[i]);
}

static tg_status find_or_lower(void *context)
{
    Creation *creation = context;
    Executable *fresh = creation->fresh;
    RETURN_IF_FAILED(arena_run(&fresh->arena, make_tiles, creation));
    if ((creation->result = share(fresh->key, NULL)))
        return TG_OK;
    fresh->outline_on_disk =
        !dump_is_on() && outline_read(&fresh->arena, fresh->key, fresh->tiles, &fresh->outline);
    if (fresh->outline_on_disk) {
        log_line("%s was not lowered: the disk cache has its outline", fresh->outline.signature.name);
    } else {
        RETURN_IF_FAILED(print(fresh, source_forms[fresh->backend]));
        fresh->outline.source = hash_string(fresh->texts[source_forms[fresh->backend]]);
    }
    if (dump_is_on())
        RETURN_IF_FAILED(print(fresh, FORM_IR));
    if (dump_is_on() && fresh->backend == TG_BACKEND_PTX)
        RETURN_IF_FAILED(print(fresh, FORM_PTX));
    creation->result = share(fresh->key, fresh);
    return TG_OK;
}

tg_status executable_create(Executable **executable, const Blueprint *blueprint, Costs *costs)
{
    double start = clock_ms();
    Creation creation = {.blueprint = blueprint, .fresh = calloc(1, sizeof(Executable))};
    if (!creation.fresh)
        return error_set(TG_ERROR_MEMORY, "out of memory for a kernel");
    creation.fresh->target = blueprint->target;
    creation.fresh->backend = blueprint->backend;
    creation.fresh->line_info = blueprint->line_info;
    tg_status status = run_on_large_stack(find_or_lower, &creation);
    if (creation.result != creation.fresh)
        destroy(creation.fresh);
    *executable = creation.result;
    *costs = (Costs){.build_ms = clock_ms() - start};
    return status;
}

const Signature *executable_signature(const Executable *executable)
{
    return &executable->outline.signature;
}

/* ---- Compiling. These run inside the gate. ---- */

typedef struct Bytes {
    const char *data;
    size_t size;
} Bytes;

static tg_status get_text(Executable *executable, Form form, Bytes *text)
{
    RETURN_IF_FAILED(print(executable, form));
    *text = (Bytes){executable->texts[form], strlen(executable->texts[form])};
    return TG_OK;
}

static tg_status get_from_llvm(Executable *executable, Costs *costs, Bytes *ptx)
{
    if (!executable->llvm_ptx) {
        double start = clock_ms();
        LlvmRequest request = {executable->outline.signature.name, executable->texts[FORM_LLVM],
                               executable->target->name, executable->outline.ptx_version};
        RETURN_IF_FAILED(llvm_compile(&executable->arena, &request, &executable->llvm_ptx, &costs->origin));
        costs->compile_ms += clock_ms() - start;
        dump_file(request.name, executable->key, "ptx", executable->llvm_ptx, strlen(executable->llvm_ptx));
    } else if (costs->origin == TG_NOT_COMPILED) {
        costs->origin = TG_FROM_MEMORY;
    }
    *ptx = (Bytes){executable->llvm_ptx, strlen(executable->llvm_ptx)};
    return TG_OK;
}

static void wrap_llvm_ptx(Arena *arena, void *context)
{
    Executable *executable = context;
    executable->llvm_ptx_as_cuda =
        ptx_module_as_cuda(arena, executable->llvm_ptx, executable->line_info).data;
}

static tg_status get_nvrtc_source(Executable *executable, Costs *costs, const char **source)
{
    if (executable->backend == TG_BACKEND_LLVM && !executable->llvm_ptx_as_cuda) {
        Bytes ptx;
        RETURN_IF_FAILED(get_from_llvm(executable, costs, &ptx));
        RETURN_IF_FAILED(arena_run(&executable->arena, wrap_llvm_ptx, executable));
    }
    RETURN_IF_FAILED(print(executable, source_forms[executable->backend]));
    *source = executable->backend == TG_BACKEND_LLVM ? executable->llvm_ptx_as_cuda
                                                     : executable->texts[source_forms[executable->backend]];
    return TG_OK;
}

static tg_status get_from_nvrtc(Executable *executable, bool stop_at_ptx, int driver_major, Costs *costs,
                                Bytes *code)
{
    const Binary **binary = stop_at_ptx ? &executable->compiled_ptx : &executable->cubin;
    if (!*binary) {
        CompileRequest request = {.name = executable->outline.signature.name,
                                  .source_hash = executable->outline.source,
                                  .arch = executable->target->name,
                                  .stop_at_ptx = stop_at_ptx,
                                  .line_info = executable->line_info,
                                  .driver_major = driver_major};
        tg_origin origin;
        double start = clock_ms();
        if (!executable->outline_on_disk || compile_source(&request, binary, &origin) != TG_OK) {
            RETURN_IF_FAILED(get_nvrtc_source(executable, costs, &request.source));
            start = clock_ms();
            RETURN_IF_FAILED(compile_source(&request, binary, &origin));
        }
        costs->origin = origin;
        costs->compile_ms += clock_ms() - start;
        const CacheEntry *entry = &(*binary)->entry;
        dump_file(entry->name, executable->key, stop_at_ptx ? "ptx" : "cubin", entry->code, entry->code_size);
        if (!stop_at_ptx)
            dump_file(entry->name, executable->key, "log", entry->log, strlen(entry->log));
    } else if (costs->origin == TG_NOT_COMPILED) {
        costs->origin = TG_FROM_MEMORY;
    }
    *code = (Bytes){(*binary)->entry.code, (*binary)->entry.code_size};
    return TG_OK;
}

static tg_status get_ptx(Executable *executable, int driver_major, Costs *costs, Bytes *ptx)
{
    switch (executable->backend) {
    case TG_BACKEND_PTX:
        return get_text(executable, FORM_PTX, ptx);
    case TG_BACKEND_CUDA:
        return get_from_nvrtc(executable, true, driver_major, costs, ptx);
    default:
        return get_from_llvm(executable, costs, ptx);
    }
}

static tg_status emit(Executable *executable, tg_format format, Costs *costs, Bytes *bytes)
{
    switch (format) {
    case TG_EMIT_IR:
        return get_text(executable, FORM_IR, bytes);
    case TG_EMIT_PTX:
        return get_ptx(executable, 0, costs, bytes);
    case TG_EMIT_CUDA:
        return get_text(executable, FORM_CUDA, bytes);
    case TG_EMIT_LLVM:
        return get_text(executable, FORM_LLVM, bytes);
    case TG_EMIT_CUBIN:
        return get_from_nvrtc(executable, false, 0, costs, bytes);
    }
    return error_set(TG_ERROR_INPUT, "there is no format %d: they run from 0 to %d", format, TG_EMIT_CUBIN);
}

tg_status executable_emit(Executable *executable, tg_format format, Costs *costs, const char **data,
                          size_t *size)
{
    Bytes bytes = {0};
    gate_enter(&executable->working);
    tg_status status = emit(executable, format, costs, &bytes);
    gate_leave(&executable->working);
    *data = bytes.data;
    if (size)
        *size = bytes.size;
    return status;
}

void executable_describe(Executable *executable, const Costs *costs, tg_kernel_info *info)
{
    const Signature *signature = &executable->outline.signature;
    gate_enter(&executable->working);
    const Binary *cubin = executable->cubin;
    *info = (tg_kernel_info){.name = signature->name,
                             .arch = executable->target->name,
                             .compiler_log = cubin ? cubin->entry.log : "",
                             .registers = cubin ? cubin->facts.registers : 0,
                             .spill_bytes = cubin ? cubin->facts.spill_bytes : 0,
                             .origin = costs->origin,
                             .threads = signature->threads,
                             .shared_bytes = signature->shared_bytes,
                             .cluster_size = signature->cluster_size,
                             .build_ms = costs->build_ms,
                             .compile_ms = costs->compile_ms,
                             .load_ms = costs->load_ms,
                             .parameter_count = signature->tensor_count + signature->scalar_count};
    gate_leave(&executable->working);
}

/* ---- Loading ---- */

/* LLVM's output is not settled by the module alone, so its kernels have none. */
static void keep_outline(Executable *executable)
{
    if (executable->outline_on_disk || executable->backend == TG_BACKEND_LLVM)
        return;
    outline_write(executable->key, executable->target->name, &executable->outline);
    executable->outline_on_disk = true;
}

/* A cubin where NVRTC can make one that this card and driver take; otherwise PTX, for the driver to compile.
 */
static tg_status get_gpu_image(Executable *executable, const Device *device, Costs *costs, Bytes *image)
{
    DeviceFacts facts;
    RETURN_IF_FAILED(device_facts(device, &facts));
    RETURN_IF_FAILED(machine_check_runs(executable->target, &facts));
    if (executable->outline.signature.shared_bytes > facts.shared_bytes)
        return error_set(
            TG_ERROR_INPUT,
            "%s needs %d bytes of shared memory, and the %s has %d: use smaller tiles or fewer stages",
            executable->outline.signature.name, executable->outline.signature.shared_bytes, facts.name,
            facts.shared_bytes);
    if (facts.sm == executable->target->sm) {
        tg_status status = get_from_nvrtc(executable, false, facts.cuda_major, costs, image);
        if (status == TG_OK && executable->cubin->nvrtc_major > facts.cuda_major)
            status = error_set(TG_ERROR_UNAVAILABLE, "the cubin that was emitted is newer than the driver");
        if (status == TG_OK)
            keep_outline(executable);
        if (status != TG_ERROR_UNAVAILABLE)
            return status;
        log_line("%s goes to the driver as PTX: %s", executable->outline.signature.name, error_message());
    }
    return get_ptx(executable, facts.cuda_major, costs, image);
}

static tg_status get_simulator_image(Executable *executable, const Device *device, Costs *costs, Bytes *image)
{
    DeviceFacts facts = {.name = "simulated card", .sm = sim_fixed_sm(device->sim)};
    if (facts.sm)
        RETURN_IF_FAILED(machine_check_runs(executable->target, &facts));
    return get_ptx(executable, 0, costs, image);
}

static tg_status load(Executable *executable, const Device *device, Costs *costs)
{
    const Signature *signature = &executable->outline.signature;
    Bytes bytes = {0};
    RETURN_IF_FAILED((device->sim ? get_simulator_image : get_gpu_image)(executable, device, costs, &bytes));
    double start = clock_ms();
    DeviceCode *code = executable_code(executable, device);
    if (!code) {
        CodeImage image = {
            signature->name,        bytes.data, bytes.size, signature->threads, signature->shared_bytes,
            signature->cluster_size};
        RETURN_IF_FAILED(device_code_load(device, &image, &code));
        atomic_store(&executable->codes[device->sim ? SIMULATED : device->ordinal], code);
    }
    int resident;
    RETURN_IF_FAILED(device_code_prepare(code, device, &resident));
    costs->load_ms += clock_ms() - start;
    return TG_OK;
}

tg_status executable_load(Executable *executable, const Device *device, Costs *costs)
{
    gate_enter(&executable->working);
    tg_status status = load(executable, device, costs);
    gate_leave(&executable->working);
    return status;
}

DeviceCode *executable_code(const Executable *executable, const Device *device)
{
    return atomic_load(&executable->codes[device->sim ? SIMULATED : device->ordinal]);
}
