/* Any text is either refused with a message, or parsed into IR whose printed form is a fixed point. That IR
 * is in turn either refused, or lowered and printed by every back end. */
#include <stdio.h>
#include <stdlib.h>

#include "codegen/codegen.h"
#include "fuzz.h"
#include "ir/syntax.h"

typedef struct Trial {
    const uint8_t *data;
    size_t size;
    const char *printed; /* while it is being parsed again */
} Trial;

static void parse_and_print(Arena *arena, void *context)
{
    Trial *trial = context;
    const char *text = arena_string(arena, (const char *)trial->data, trial->size);
    Module *module = ir_parse(arena, text, "fuzz", NULL, 0);
    trial->printed = ir_print(arena, module).data;
    const char *again = ir_print(arena, ir_parse(arena, trial->printed, "printed", NULL, 0)).data;
    if (strcmp(again, trial->printed) != 0)
        arena_fail(arena, TG_ERROR_COMPILE, "the second printing differs:\n%s", again);

    trial->printed = NULL;
    const Target *target;
    arena_check(arena, target_from_name(
                           (const char *[]){"sm_75", "sm_80", "sm_90a", "sm_90a"}[trial->size % 4], &target));
    const Program *program = codegen_lower(arena, module, target, true);
    codegen_print_ptx_shell(arena, program);
    codegen_print_cuda(arena, program);
    codegen_print_llvm(arena, program);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Trial trial = {data, size, NULL};
    tg_status status = arena_run(&arena, parse_and_print, &trial);
    /* Unrolling can make the printed text larger than a file may be. */
    bool refused =
        status == TG_ERROR_INPUT && (!trial.printed || strstr(error_message(), "bytes, and the limit"));
    if (status != TG_OK && !refused) {
        fprintf(stderr, "%s\n%s\n", trial.printed ? trial.printed : "", error_message());
        abort();
    }
    arena_free(&arena);
    return 0;
}
