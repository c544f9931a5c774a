/* Other people's PTX, to a cubin. */
#include "codegen/target.h"
#include "runtime/compile.h"
#include "runtime/ptx_module.h"

typedef struct Assembly {
    const char *ptx;
    CompileRequest request;
    const Binary *binary;
} Assembly;

static void assemble(Arena *arena, void *context)
{
    Assembly *assembly = context;
    tg_origin origin;
    assembly->request.source = ptx_module_as_cuda(arena, assembly->ptx, assembly->request.line_info).data;
    tg_status status = compile_source(&assembly->request, &assembly->binary, &origin);
    if (status != TG_ERROR_COMPILE) {
        arena_check(arena, status);
        return;
    }
    const char *message = arena_format(arena, "%s", error_message());
    assembly->request.stop_at_ptx = true;
    if (compile_source(&assembly->request, &assembly->binary, &origin) == TG_OK)
        message = ptx_module_complaints(arena, message, assembly->binary->entry.code).data;
    arena_fail(arena, status, "%s", message);
}

tg_status tg_assemble(const char *ptx, const char *arch, int line_info,
                      void (*take)(void *user, const char *cubin, size_t size, const char *log), void *user)
{
    if (!ptx || !arch || !take)
        return error_set(TG_ERROR_INPUT, "tg_assemble needs PTX, a target and a function to call, not NULL");
    const Target *target;
    RETURN_IF_FAILED(target_from_name(arch, &target));
    Assembly assembly = {
        ptx, {.name = "ptx_module", .arch = target->name, .line_info = line_info != 0}, NULL};
    Arena arena = {0};
    tg_status status = arena_run(&arena, assemble, &assembly);
    arena_free(&arena);
    if (status == TG_OK)
        take(user, assembly.binary->entry.code, assembly.binary->entry.code_size, assembly.binary->entry.log);
    binary_release(assembly.binary);
    return status;
}
