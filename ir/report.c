/* Messages about IR, in its author's terms. */
#include "base/text.h"
#include "ir/ir.h"

enum { QUOTED_COLUMNS = 160 };

static void quote_line(Text *text, const char *source, int line, int column)
{
    for (int at = 1; at < line && source; at++) {
        source = strchr(source, '\n');
        source = source ? source + 1 : NULL;
    }
    if (!source)
        return;
    int length = (int)strcspn(source, "\r\n");
    int caret = min_int(max_int(column - 1, 0), length);
    int first = max_int(caret - QUOTED_COLUMNS / 2, 0);
    text_format(text, "\n    %.*s\n    ", min_int(length - first, QUOTED_COLUMNS), source + first);
    for (int i = first; i < caret; i++)
        text_add(text, source[i] == '\t' ? "\t" : " ");
    text_add(text, "^");
}

void ir_fail_at(Arena *arena, const Module *module, int line, int column, const char *format, ...)
{
    Text text = text_new(arena);
    if (line > 0)
        text_format(&text, "%s:%d:%d: ", module->file ? module->file : module->name, line, column);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    if (line > 0)
        quote_line(&text, module->source, line, column);
    arena_fail(arena, TG_ERROR_INPUT, "%s", text.data);
}

const char *ir_describe_layout(Arena *arena, const Layout *layout)
{
    int sharing[3] = {1, 1, 1};
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++)
        sharing[layout->threads[i].axis] *= layout->threads[i].extent;
    if (layout->wmma_operand)
        return layout->wmma_operand == 1 ? "layout of wmma's first operand"
                                         : "layout of wmma's second operand";
    if (layout->family != LAYOUT_PLAIN && layout_is_accumulator(layout))
        return arena_format(arena, "%s layout over %dx%d warps",
                            layout->family == LAYOUT_MMA ? "mma" : "wmma", layout->threads[2].extent,
                            layout->threads[3].extent);
    return arena_format(arena, "layout of %dx%d threads that each hold %dx%d elements in runs of %dx%d",
                        sharing[AXIS_ROW], sharing[AXIS_COLUMN], layout_registers(layout, AXIS_ROW),
                        layout_registers(layout, AXIS_COLUMN), layout_run(layout, AXIS_ROW, 64),
                        layout_run(layout, AXIS_COLUMN, 64));
}

const char *ir_describe(Arena *arena, const Type *type)
{
    const char *element = type_name(type->element);
    switch (type->kind) {
    case KIND_VOID:
        return "a statement";
    case KIND_SCALAR:
        return arena_format(arena, "a scalar %s", element);
    case KIND_LAYOUT:
        return arena_format(arena, "a [%d, %d] layout", type->shape[0], type->shape[1]);
    case KIND_TENSOR:
        return arena_format(arena, "a whole %s tensor", element);
    case KIND_PIPE:
        return "a pipe";
    case KIND_STAGE:
        return "a pipe's stage";
    default:
        return arena_format(arena, "%s[%d, %d] in %s", element, type->shape[0], type->shape[1],
                            type->kind == KIND_REGISTERS ? "registers"
                            : type->kind == KIND_SHARED  ? "shared memory"
                                                         : "global memory");
    }
}
