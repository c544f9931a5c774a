#include "codegen/print.h"

enum { NAME_LIMIT = 48, QUOTE_LIMIT = 160 };

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

const char *codegen_identifier(Arena *arena, const char *text)
{
    char *name = arena_format(arena, "%s%.*s", is_letter(*text) ? "" : "x", NAME_LIMIT, text);
    for (char *at = name; *at; at++)
        if (!is_letter(*at) && (*at < '0' || *at > '9'))
            *at = '_';
    return name;
}

/* One line of users' text, with nothing that could end a comment, a string or the line. */
static const char *harmless(Arena *arena, const char *text)
{
    text += strspn(text, " \t");
    char *copy = arena_format(arena, "%.*s", min_int((int)strcspn(text, "\r\n"), QUOTE_LIMIT), text);
    for (char *at = copy; *at; at++)
        if (*at < ' ' || *at > '~' || strchr("\\\"", *at) || (at[0] == '?' && at[1] == '?'))
            *at = '_';
    return copy;
}

static void name_values(Printer *printer)
{
    Arena *arena = printer->text.arena;
    const char *hint = NULL, *identifier = NULL;
    printer->names = ARENA_NEW(arena, const char *, printer->threads->node_count);
    for (Value value = 1, count = 0; value < printer->threads->node_count; value++) {
        const Node *node = ir_node(printer->threads, value);
        bool has_register = node->type.kind == KIND_SCALAR && node->op != OP_NONE && node->op != OP_CONSTANT;
        if (!has_register && node->op != OP_IF)
            continue;
        if (node->name && node->name != hint)
            identifier = codegen_identifier(arena, hint = node->name);
        const char *plain = node->op == OP_IF ? "if" : node->type.element == TG_BOOL ? "p" : "t";
        printer->names[value] =
            arena_format(arena, node->name ? "%s_%d" : "%s%d", node->name ? identifier : plain, ++count);
    }
}

Printer print_begin(Arena *arena, const Program *program)
{
    Printer printer = {.program = program, .threads = program->threads, .text = text_new(arena)};
    name_values(&printer);
    int capacity = 0;
    for (const char *at = program->tiles->source; at; at = strchr(at, '\n') ? strchr(at, '\n') + 1 : NULL) {
        printer.source_lines =
            arena_grow(arena, printer.source_lines, printer.source_line_count, &capacity, sizeof at);
        printer.source_lines[printer.source_line_count++] = at;
    }
    return printer;
}

static void describe_slot(Text *text, const Signature *signature, const Slot *slot)
{
    if (slot->kind == SLOT_SCALAR) {
        text_add(text, type_name(signature->scalars[slot->index].type));
        return;
    }
    const TensorParameter *tensor = &signature->tensors[slot->index];
    if (slot->kind == SLOT_POINTER)
        text_format(text, "pointer to %s, aligned to %d bytes", type_name(tensor->type), tensor->align);
    else if (slot->kind == SLOT_STRIDE)
        text_add(text, "i64, in elements");
    else
        text_format(text, "tensor map of %s, rank %d, box %d x %d, swizzle %d bytes", type_name(tensor->type),
                    tensor->rank, slot->box_rows, slot->box_columns, slot->swizzle_bytes);
}

void print_header(Printer *printer, const char *comment)
{
    Text *text = &printer->text;
    const Signature *signature = &printer->program->signature;
    text_format(text, "%s %s for %s, written by tilegen " TG_VERSION "\n", comment, signature->name,
                printer->program->target->name);
    for (const char *at = printer->program->tiles->description; at && *at; at += *at == '\n') {
        text_format(text, "%s %s\n", comment, harmless(text->arena, at));
        at += strcspn(at, "\n");
    }
    text_format(text, "%s\n%s Launch: %d threads, %d bytes of dynamic shared memory", comment, comment,
                signature->threads, signature->shared_bytes);
    if (signature->cluster_size > 1)
        text_format(text, ", clusters of %d blocks along x", signature->cluster_size);
    text_format(text, "%s.\n", signature->dependent_launch ? ", dependent launch allowed" : "");
    for (int i = 0; i < signature->slot_count; i++) {
        text_format(text, "%s   %-20s ", comment, signature->slots[i].name);
        describe_slot(text, signature, &signature->slots[i]);
        text_add(text, "\n");
    }
    for (int i = 0; i < signature->region_count; i++) {
        const SharedRegion *region = &signature->regions[i];
        text_format(text, "%s   shared + %-11d %s: %d bytes", comment, region->offset,
                    harmless(text->arena, region->name), region->bytes);
        text_format(text, region->copies > 1 ? ", %d times, %d apart\n" : "\n", region->copies,
                    region->copy_stride);
    }
}

const char *print_next_origin(Printer *printer, const Node *node)
{
    if (node->line == printer->line || node->line < 1 || node->line > printer->source_line_count)
        return NULL;
    printer->line = node->line;
    Arena *arena = printer->text.arena;
    return arena_format(arena, "line %d: %s", node->line,
                        harmless(arena, printer->source_lines[node->line - 1]));
}

const char *print_file_name(const Printer *printer)
{
    const Module *tiles = printer->program->tiles;
    return harmless(printer->text.arena, tiles->file ? tiles->file : tiles->name);
}

bool print_step_may_wrap(const Printer *printer, const Node *loop)
{
    int64_t end = INT32_MAX, step = INT32_MAX;
    ir_is_integer_constant(printer->threads, loop->operands[1], &end);
    ir_is_integer_constant(printer->threads, loop->operands[2], &step);
    return end - 1 + step > INT32_MAX;
}

tg_type print_slot_type(const Signature *signature, const Slot *slot)
{
    return slot->kind == SLOT_SCALAR ? signature->scalars[slot->index].type : TG_I64;
}

char print_constraint(tg_type type)
{
    return type == TG_I64 ? 'l' : type == TG_F32 ? 'f' : type == TG_F64 ? 'd' : 'r';
}

const char *print_c_type(tg_type type)
{
    static const char *const names[] = {[TG_BOOL] = "bool",
                                        [TG_I32] = "int",
                                        [TG_I64] = "long long",
                                        [TG_F32] = "float",
                                        [TG_F64] = "double"};
    return names[type];
}

void print_c_prototype(Printer *printer)
{
    Text *text = &printer->text;
    const Signature *signature = &printer->program->signature;
    text_add(text, "struct __align__(64) TensorMap { char bytes[128]; };\n"
                   "extern __shared__ __align__(1024) char shared_memory[];\n\n");
    text_format(text, "extern \"C\" __global__ void __launch_bounds__(%d, %d) %s(", signature->threads,
                printer->program->tiles->blocks_per_sm, signature->name);
    for (int i = 0; i < signature->slot_count; i++) {
        const Slot *slot = &signature->slots[i];
        text_format(text, "%s\n    %s %s", i ? "," : "",
                    slot->kind == SLOT_TENSOR_MAP ? "const __grid_constant__ TensorMap"
                                                  : print_c_type(print_slot_type(signature, slot)),
                    slot->name);
    }
    text_add(text, ")\n");
}
