/* PTX, either as a module or as inline assembly in the least CUDA C that NVRTC will take. */
#include <stdlib.h>

#include "codegen/print.h"
#include "ir/fold.h"

enum { LINE_WIDTH = 110 };

typedef struct PtxPrinter {
    Printer base;
    bool in_shell;
    Text line;
    Value open[IR_MAX_DEPTH + 1];
    bool has_else[IR_MAX_DEPTH + 1];
    int depth;
} PtxPrinter;

/* Spellings for bools, integers and floats. The type follows: as bits after "b", unsigned after "u". */
static const char *const spellings[OP_COUNT][3] = {
    [OP_ADD] = {NULL, "add.s", "add.rn.f"},
    [OP_SUB] = {NULL, "sub.s", "sub.rn.f"},
    [OP_MUL] = {NULL, "mul.lo.s", "mul.rn.f"},
    [OP_DIV] = {NULL, "div.s", "div.rn.f"},
    [OP_REM] = {NULL, "rem.s"},
    [OP_MIN] = {NULL, "min.s"},
    [OP_MAX] = {NULL, "max.s"},
    [OP_NEG] = {NULL, "neg.s", "neg.f"},
    [OP_ABS] = {NULL, "abs.s", "abs.f"},
    [OP_AND] = {"and.pred", "and.b"},
    [OP_OR] = {"or.pred", "or.b"},
    [OP_XOR] = {"xor.pred", "xor.b"},
    [OP_NOT] = {"not.pred", "not.b"},
    [OP_SHL] = {NULL, "shl.b"},
    [OP_SHR] = {NULL, "shr.s"},
    [OP_SHR_UNSIGNED] = {NULL, "shr.u"},
    [OP_LT] = {NULL, "setp.lt.s", "setp.lt.f"},
    [OP_LE] = {NULL, "setp.le.s", "setp.le.f"},
    [OP_EQ] = {NULL, "setp.eq.s", "setp.eq.f"},
    [OP_NE] = {NULL, "setp.ne.s", "setp.neu.f"},
    [OP_LT_UNSIGNED] = {NULL, "setp.lt.u"},
    [OP_SELECT] = {NULL, "selp.b", "selp.f"},
    [OP_FMA] = {NULL, NULL, "fma.rn.f"},
    [OP_SQRT] = {NULL, NULL, "sqrt.rn.f"},
    [OP_BITCAST] = {NULL, "mov.b", "mov.b"},
    [OP_SNAPSHOT] = {"mov.pred", "mov.b", "mov.f"},
    [OP_VAR] = {"mov.pred", "mov.b", "mov.f"},
    [OP_ASSIGN] = {"mov.pred", "mov.b", "mov.f"},
};

static const Node *node_of(const PtxPrinter *p, Value value)
{
    return ir_node(p->base.threads, value);
}

static const char *operand(const PtxPrinter *p, Value value)
{
    const Node *node = node_of(p, value);
    Arena *arena = p->line.arena;
    if (node->op != OP_CONSTANT)
        return p->base.names[value];
    if (node->type.element == TG_F64)
        return arena_format(arena, "0d%016llX", (unsigned long long)node->constant.integer);
    if (node->type.element == TG_F32)
        return arena_format(arena, "0f%08X",
                            (unsigned)ir_convert(OP_BITCAST, TG_F32, TG_I32, node->constant).integer);
    return arena_format(arena, "%lld", (long long)node->constant.integer);
}

/* Ends the line that has been gathered. */
static void flush(PtxPrinter *p, bool indented)
{
    Text *text = &p->base.text;
    text_add(text, p->in_shell ? "\"" : indented ? "    " : "");
    text_append(text, p->line.data, p->line.length);
    text_add(text, p->in_shell ? "\\n\"\n" : "\n");
    p->line.length = 0;
}

static PRINTF_LIKE(2) void put(PtxPrinter *p, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&p->line, format, arguments);
    va_end(arguments);
    flush(p, p->line.data[p->line.length - 1] != ':');
}

static void print_instruction(PtxPrinter *p, const Node *node)
{
    for (const char *at = node->instruction.text; *at;) {
        size_t plain = strcspn(at, "%");
        text_append(&p->line, at, plain);
        at += plain;
        if (at[0] && at[1] == '%') {
            text_add(&p->line, p->in_shell ? "%%" : "%");
            at += 2;
        } else if (at[0]) {
            char *end;
            text_add(&p->line, operand(p, node->operands[strtol(at + 1, &end, 10)]));
            at = end;
        }
    }
    flush(p, true);
}

static void print_cast(PtxPrinter *p, Value value)
{
    Value source = node_of(p, value)->operands[0];
    tg_type to = node_of(p, value)->type.element, from = node_of(p, source)->type.element;
    bool rounds = type_is_float(to) && from != TG_F32;
    put(p, "cvt%s.%c%d.%c%d %s, %s;", rounds ? ".rn" : "", type_is_float(to) ? 'f' : 's', 8 * type_bytes(to),
        type_is_float(from) ? 'f' : 's', 8 * type_bytes(from), operand(p, value), operand(p, source));
}

static void print_map(PtxPrinter *p, Value value)
{
    const Node *node = node_of(p, value);
    tg_type type = node_of(p, node->operands[node->operand_count - 1])->type.element;
    text_add(&p->line, spellings[node->op][type == TG_BOOL ? 0 : type_is_float(type) ? 2 : 1]);
    text_add(&p->line, type == TG_BOOL ? " " : type_bytes(type) == 4 ? "32 " : "64 ");
    if (node->op != OP_ASSIGN)
        text_add(&p->line, operand(p, value));
    for (int i = 0; i < node->operand_count; i++) {
        text_add(&p->line, i > 0 || node->op != OP_ASSIGN ? ", " : "");
        text_add(&p->line, operand(p, node->operands[node->op == OP_SELECT ? (i + 1) % 3 : i]));
    }
    text_add(&p->line, ";");
    flush(p, true);
}

/* Loops test at the bottom. Recipes unroll what is worth it, and ptxas would only spend time and registers.
 */
static void print_control(PtxPrinter *p, Value value)
{
    Op op = node_of(p, value)->op;
    if (op_has(op, OP_OPENS)) {
        p->open[++p->depth] = value;
        p->has_else[p->depth] = false;
    }
    const Node *block = node_of(p, p->open[p->depth]);
    const char *name = p->base.names[p->open[p->depth]], *first = operand(p, block->operands[0]);
    if (op == OP_FOR) {
        put(p, "mov.b32 %s, %s;", name, first);
        put(p, "setp.lt.s32 more, %s, %s;", name, operand(p, block->operands[1]));
        put(p, "@!more bra %s_end;", name);
        put(p, "%s_loop:", name);
        put(p, p->in_shell ? ".pragma \\\"nounroll\\\";" : ".pragma \"nounroll\";");
    } else if (op == OP_IF) {
        if (node_of(p, block->operands[0])->op == OP_CONSTANT) {
            put(p, "setp.ne.b32 more, %s, 0;", first);
            first = "more";
        }
        put(p, "@!%s bra %s_not;", first, name);
    } else if (op == OP_ELSE) {
        put(p, "bra %s_end;", name);
        put(p, "%s_not:", name);
        p->has_else[p->depth] = true;
    } else {
        if (block->op == OP_FOR) {
            const char *step = operand(p, block->operands[2]);
            if (print_step_may_wrap(&p->base, block)) {
                put(p, "sub.s32 stride, %s, %s;", operand(p, block->operands[1]), name);
                put(p, "min.u32 stride, stride, %s;", step);
                step = "stride";
            }
            put(p, "add.s32 %s, %s, %s;", name, name, step);
            put(p, "setp.lt.s32 more, %s, %s;", name, operand(p, block->operands[1]));
            put(p, "@more bra %s_loop;", name);
        }
        put(p, block->op == OP_FOR || p->has_else[p->depth] ? "%s_end:" : "%s_not:", name);
        p->depth--;
    }
}

static void print_registers(PtxPrinter *p)
{
    static const tg_type types[] = {TG_BOOL, TG_I32, TG_I64, TG_F32, TG_F64};
    put(p, ".reg .pred more;");
    put(p, ".reg .b32 stride;");
    for (int i = 0; i < COUNT_OF(types); i++) {
        for (Value value = 1; value < p->base.threads->node_count; value++) {
            if (!p->base.names[value] || node_of(p, value)->type.element != types[i])
                continue;
            if (p->line.length == 0)
                text_format(&p->line, ".reg .%s ", instruction_register_type(types[i]));
            else
                text_add(&p->line, ", ");
            text_add(&p->line, p->base.names[value]);
            if (p->line.length > LINE_WIDTH - 20)
                put(p, ";");
        }
        if (p->line.length)
            put(p, ";");
    }
}

/* In the shell, each asm has an operand, since NVRTC reads %% as a percent sign only then. */
static void print_origin(PtxPrinter *p, const Node *node)
{
    const char *origin = print_next_origin(&p->base, node);
    bool line_info = p->base.program->line_info;
    if (origin && !p->in_shell) {
        put(p, "// %s", origin);
        if (line_info)
            put(p, ".loc 1 %d %d", node->line, node->column);
    } else if (origin && line_info) {
        text_format(&p->base.text, ":: \"n\"(0) : \"memory\");\n#line %d \"%s\"\nasm volatile(\"\"",
                    node->line, print_file_name(&p->base));
    }
}

static void print_body(PtxPrinter *p)
{
    for (Value value = 1; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op == OP_NONE || node->op == OP_CONSTANT || node->op == OP_SCALAR ||
            node->op == OP_RESULT || (node->op == OP_INSTRUCTION && node->instruction.row == INS_TIE))
            continue;
        print_origin(p, node);
        if (node->op == OP_INSTRUCTION)
            print_instruction(p, node);
        else if (node->op == OP_CAST)
            print_cast(p, value);
        else if (op_has(node->op, OP_OPENS) || node->op == OP_ELSE || node->op == OP_END)
            print_control(p, value);
        else
            print_map(p, value);
    }
}

static const Slot *slot_of(const PtxPrinter *p, const Node *parameter)
{
    return parameter->index == SHARED_MEMORY_PARAMETER ? NULL
                                                       : &p->base.program->signature.slots[parameter->index];
}

static void print_parameter_loads(PtxPrinter *p)
{
    for (Value value = 1, count = 0; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op != OP_SCALAR)
            continue;
        const Slot *slot = slot_of(p, node);
        const char *name = p->base.names[value], *type = instruction_register_type(node->type.element);
        if (p->in_shell)
            put(p, "mov.%s %s, %%%d;", type, name, count++);
        else if (!slot)
            put(p, "mov.u32 %s, shared_memory;", name);
        else if (slot->kind == SLOT_TENSOR_MAP)
            put(p, "mov.b64 %s, %s; cvta.param.u64 %s, %s;", name, slot->name, name, name);
        else
            put(p, "ld.param.%s %s, [%s];", type, name, slot->name);
    }
}

Text codegen_print_ptx(Arena *arena, const Program *program)
{
    PtxPrinter p = {.base = print_begin(arena, program), .line = text_new(arena)};
    Text *text = &p.base.text;
    const Signature *signature = &program->signature;
    print_header(&p.base, "//");
    text_format(text, "\n.version %d.%d\n.target %s\n.address_size 64\n\n", program->ptx_version / 10,
                program->ptx_version % 10, program->target->name);
    if (program->line_info)
        text_format(text, ".file 1 \"%s\"\n", print_file_name(&p.base));
    text_format(text, ".extern .shared .align 1024 .b8 shared_memory[];\n\n.visible .entry %s(",
                signature->name);
    for (int i = 0; i < signature->slot_count; i++) {
        const Slot *slot = &signature->slots[i];
        text_add(text, i ? ",\n    " : "\n    ");
        if (slot->kind == SLOT_TENSOR_MAP)
            text_format(text, ".param .align 64 .b8 %s[128]", slot->name);
        else
            text_format(text, ".param .%s %s", instruction_register_type(print_slot_type(signature, slot)),
                        slot->name);
    }
    text_format(text, ")\n.maxntid %d, 1, 1\n.minnctapersm %d\n{\n", signature->threads,
                program->tiles->blocks_per_sm);
    print_registers(&p);
    print_parameter_loads(&p);
    print_body(&p);
    text_add(text, "    ret;\n}\n");
    return *text;
}

static void print_shell_operands(PtxPrinter *p)
{
    Text *text = &p->base.text;
    const char *separator = "::";
    for (Value value = 1; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op != OP_SCALAR)
            continue;
        const Slot *slot = slot_of(p, node);
        text_format(text, "%s \"%c\"(%s%s)", separator, print_constraint(node->type.element),
                    slot && slot->kind == SLOT_TENSOR_MAP ? "&" : "",
                    slot ? slot->name : "(unsigned)__cvta_generic_to_shared(shared_memory)");
        separator = ",";
    }
}

Text codegen_print_ptx_shell(Arena *arena, const Program *program)
{
    PtxPrinter p = {.base = print_begin(arena, program), .in_shell = true, .line = text_new(arena)};
    Text *text = &p.base.text;
    print_c_prototype(&p.base);
    text_add(text, "{\nasm volatile(\"{\\n\"\n");
    print_registers(&p);
    print_parameter_loads(&p);
    print_shell_operands(&p);
    text_add(text, ");\nasm volatile(\"\"\n");
    print_body(&p);
    text_add(text, "\"}\" :: \"n\"(0) : \"memory\");\n}\n");
    return *text;
}
