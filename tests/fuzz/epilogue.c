/* Any text is either refused with a message, or an epilogue that builds in both types and evaluates. */
#include <stdio.h>
#include <stdlib.h>

#include "epilogue.h"
#include "fuzz.h"

typedef struct Trial {
    const uint8_t *data;
    size_t size;
    const Epilogue *epilogue;
} Trial;

static void parse_and_build(Arena *arena, void *context)
{
    static const char *const names[] = {"acc", "bias", "s"};
    Trial *trial = context;
    const char *text = arena_string(arena, (const char *)trial->data, trial->size);
    trial->epilogue = epilogue_parse(arena, text, names, COUNT_OF(names));
    epilogue_evaluate(trial->epilogue, (double[]){1, -2, 0});

    for (tg_type type = TG_F32; type <= TG_F64; type++) {
        Builder *b = ir_begin(arena, "fuzz");
        Value scalar = ir_scalar(b, "s", type, 1);
        Value layout = IR(b, OP_MMA_LAYOUT, ir_int(b, 16), ir_int(b, 8), ir_int(b, 1), ir_int(b, 1));
        Value tile = IR(b, OP_VAR, IR(b, OP_BROADCAST, scalar, layout));
        Value row = ir_cast(b, IR(b, OP_IOTA, layout, ir_int(b, AXIS_COLUMN)), type);
        if (ir_type(b, epilogue_build(b, trial->epilogue, (Value[]){tile, row, scalar}, type)).element !=
            type)
            arena_fail(arena, TG_ERROR_COMPILE, "the result is not %s", type_name(type));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Trial trial = {data, size, NULL};
    tg_status status = arena_run(&arena, parse_and_build, &trial);
    if (status != TG_OK && (trial.epilogue || status != TG_ERROR_INPUT)) {
        fprintf(stderr, "%s\n", error_message());
        abort();
    }
    arena_free(&arena);
    return 0;
}
