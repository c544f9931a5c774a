/* CUDA C with no headers, for NVRTC and for people. Integers are unsigned, so that they wrap, and are cast
 * where the sign matters. Products are __fmul_rn and __dmul_rn, which no compiler option lets into an FMA. */
#include <math.h>

#include "codegen/inline_asm.h"
#include "ir/fold.h"

enum { LINE_WIDTH = 110, INDENT = 4 };

typedef struct CudaPrinter {
    Printer base;
    int depth;
    size_t line_start; /* in the text */
} CudaPrinter;

/* Spellings for bools and integers, f32 and f64. $N is operand N, and #N the same as a signed integer. */
static const char *const spellings[OP_COUNT][3] = {
    [OP_ADD] = {"$0 + $1", "$0 + $1", "$0 + $1"},
    [OP_SUB] = {"$0 - $1", "$0 - $1", "$0 - $1"},
    [OP_MUL] = {"$0 * $1", "__fmul_rn($0, $1)", "__dmul_rn($0, $1)"},
    [OP_DIV] = {"#0 / #1", "__fdiv_rn($0, $1)", "$0 / $1"},
    [OP_REM] = {"#0 % #1"},
    [OP_MIN] = {"#0 < #1 ? $0 : $1"},
    [OP_MAX] = {"#0 > #1 ? $0 : $1"},
    [OP_NEG] = {"0 - $0", "-($0)", "-($0)"},
    [OP_ABS] = {"#0 < 0 ? 0 - $0 : $0", "fabsf($0)", "fabs($0)"},
    [OP_AND] = {"$0 & $1"},
    [OP_OR] = {"$0 | $1"},
    [OP_XOR] = {"$0 ^ $1"},
    [OP_NOT] = {"~$0"},
    [OP_SHL] = {"$0 << #1"},
    [OP_SHR] = {"#0 >> #1"},
    [OP_SHR_UNSIGNED] = {"$0 >> #1"},
    [OP_LT] = {"#0 < #1", "$0 < $1", "$0 < $1"},
    [OP_LE] = {"#0 <= #1", "$0 <= $1", "$0 <= $1"},
    [OP_EQ] = {"$0 == $1", "$0 == $1", "$0 == $1"},
    [OP_NE] = {"$0 != $1", "$0 != $1", "$0 != $1"},
    [OP_LT_UNSIGNED] = {"$0 < $1"},
    [OP_SELECT] = {"$0 ? $1 : $2", "$0 ? $1 : $2", "$0 ? $1 : $2"},
    [OP_FMA] = {NULL, "__fmaf_rn($0, $1, $2)", "__fma_rn($0, $1, $2)"},
    [OP_SQRT] = {NULL, "__fsqrt_rn($0)", "__dsqrt_rn($0)"},
    [OP_CAST] = {"#0", "$0", "$0"},
    [OP_SNAPSHOT] = {"$0", "$0", "$0"},
    [OP_VAR] = {"$0", "$0", "$0"},
    [OP_ASSIGN] = {"$0 = $1", "$0 = $1", "$0 = $1"},
};

static const char *const bitcasts_from[] = {[TG_I32] = "__uint_as_float($0)",
                                            [TG_I64] = "__longlong_as_double($0)",
                                            [TG_F32] = "__float_as_uint($0)",
                                            [TG_F64] = "__double_as_longlong($0)"};

static const Node *node_of(const CudaPrinter *p, Value value)
{
    return ir_node(p->base.threads, value);
}

static const char *c_type(tg_type type)
{
    return type == TG_I32 ? "u32" : type == TG_I64 ? "u64" : print_c_type(type);
}

static void print_real(Text *text, const Node *node)
{
    bool single = node->type.element == TG_F32;
    if (isfinite(node->constant.real)) {
        text_real(text, node->constant.real, single);
        text_add(text, single ? "f" : "");
    } else if (single) {
        text_format(text, "__uint_as_float(0x%08xu)",
                    (unsigned)ir_convert(OP_BITCAST, TG_F32, TG_I32, node->constant).integer);
    } else {
        text_format(text, "__longlong_as_double(0x%016llxull)", (unsigned long long)node->constant.integer);
    }
}

static void print_operand(CudaPrinter *p, Value value, bool with_sign)
{
    Text *text = &p->base.text;
    const Node *node = node_of(p, value);
    bool wide = node->type.element == TG_I64;
    const char *cast = !with_sign ? "" : wide ? "(i64)" : "(int)";
    long long integer = node->constant.integer;
    if (node->op != OP_CONSTANT)
        text_format(text, "%s%s", cast, p->base.names[value]);
    else if (type_is_float(node->type.element))
        print_real(text, node);
    else if (node->type.element == TG_BOOL)
        text_add(text, integer ? "true" : "false");
    else if (with_sign && integer != (wide ? INT64_MIN : INT32_MIN))
        text_format(text, "%lld%s", integer, wide ? "ll" : "");
    else if (wide)
        text_format(text, integer < 0 ? "%s0x%llxull" : "%s%lluull", cast, (unsigned long long)integer);
    else
        text_format(text, integer < 0 ? "%s0x%xu" : "%s%uu", cast, (unsigned)integer);
}

static void print_expression(CudaPrinter *p, const char *spelling, const Value *operands)
{
    for (const char *at = spelling; *at; at++) {
        if (*at == '$' || *at == '#') {
            print_operand(p, operands[at[1] - '0'], *at == '#');
            at++;
        } else {
            text_append(&p->base.text, at, 1);
        }
    }
}

static void indent(CudaPrinter *p, int extra)
{
    p->line_start = p->base.text.length;
    text_format(&p->base.text, "%*s", (p->depth + extra) * INDENT, "");
}

/* The compiler counts lines on from a #line, so every statement needs its own. */
static void begin_statement(CudaPrinter *p)
{
    if (p->base.program->line_info && p->base.line)
        text_format(&p->base.text, "#line %d \"%s\"\n", p->base.line, print_file_name(&p->base));
    indent(p, 0);
}

/* Adds a word to a statement that may run over several lines. */
static void add_word(CudaPrinter *p, const char *word)
{
    Text *text = &p->base.text;
    if (text->length - p->line_start + strlen(word) + 3 > LINE_WIDTH) {
        text_add(text, "\n");
        indent(p, 1);
    } else {
        text_add(text, " ");
    }
    text_add(text, word);
}

static void declare_results(CudaPrinter *p, const InlineAsm *assembly)
{
    for (int i = 0; i < assembly->outputs; i++) {
        const Node *node = node_of(p, assembly->operands[i]);
        if (node->op == OP_VAR)
            continue;
        const Node *next = node_of(p, i + 1 < assembly->outputs ? assembly->operands[i + 1] : 0);
        const Node *last = node_of(p, i > 0 ? assembly->operands[i - 1] : 0);
        if (last->op != node->op || last->type.element != node->type.element) {
            indent(p, 0);
            text_add(&p->base.text, c_type(node->type.element == TG_BOOL ? TG_I32 : node->type.element));
        }
        add_word(p, p->base.names[assembly->operands[i]]);
        text_add(&p->base.text,
                 next->op == node->op && next->type.element == node->type.element ? "," : ";\n");
    }
}

/* In pieces that end at a space, where it is too long for a line. */
static void print_assembly_text(CudaPrinter *p, const char *at)
{
    Text *text = &p->base.text;
    text_add(text, "\"");
    while (*at) {
        size_t length = strcspn(at, " ");
        length += at[length] == ' ';
        if (text->length - p->line_start + length + 1 > LINE_WIDTH) {
            text_add(text, "\"\n");
            indent(p, 1);
            text_add(text, "\"");
        }
        text_append(text, at, length);
        at += length;
    }
    text_add(text, "\"");
}

static void print_assembly_operands(CudaPrinter *p, const InlineAsm *assembly, int first, int end)
{
    add_word(p, ":");
    for (int i = first; i < end; i++) {
        const Node *node = node_of(p, assembly->operands[i]);
        bool is_output = i < assembly->outputs;
        const char *access = !is_output ? "" : node->op == OP_VAR ? "+" : "=";
        add_word(p, arena_format(p->base.text.arena, "\"%s%c\"(%s%s)%s", access,
                                 print_constraint(node->type.element),
                                 node->type.element == TG_BOOL && !is_output ? "(u32)" : "",
                                 p->base.names[assembly->operands[i]], i + 1 < end ? "," : ""));
    }
}

static void print_assembly(CudaPrinter *p, Value value)
{
    InlineAsm assembly = inline_asm(&p->base, value, ASM_C);
    bool touches_memory = assembly.effects & EFFECT_MEMORY;
    declare_results(p, &assembly);
    begin_statement(p);
    text_add(&p->base.text, assembly.effects ? "asm volatile(" : "asm(");
    print_assembly_text(p, assembly.text);
    print_assembly_operands(p, &assembly, 0, assembly.outputs);
    if (assembly.count > assembly.outputs || touches_memory)
        print_assembly_operands(p, &assembly, assembly.outputs, assembly.count);
    if (touches_memory)
        add_word(p, ": \"memory\"");
    text_add(&p->base.text, ");\n");
}

static void print_map(CudaPrinter *p, Value value)
{
    Text *text = &p->base.text;
    const Node *node = node_of(p, value);
    tg_type type = node_of(p, node->operands[node->operand_count - 1])->type.element;
    const char *spelling = spellings[node->op][type == TG_F32 ? 1 : type == TG_F64 ? 2 : 0];
    if (node->op == OP_BITCAST)
        spelling = bitcasts_from[type];
    else if (node->op == OP_NOT && type == TG_BOOL)
        spelling = "!$0";
    begin_statement(p);
    if (node->op != OP_ASSIGN)
        text_format(text, "%s%s %s = ", node->op == OP_VAR ? "" : "const ", c_type(node->type.element),
                    p->base.names[value]);
    if (node->op == OP_CAST)
        text_format(text, "(%s)", c_type(node->type.element));
    print_expression(p, spelling, node->operands);
    text_add(text, ";\n");
}

static void print_control(CudaPrinter *p, Value value)
{
    const Node *node = node_of(p, value);
    if (node->op == OP_FOR) {
        indent(p, 0);
        text_add(&p->base.text, "#pragma unroll 1\n");
        begin_statement(p);
        Value operands[] = {node->operands[0], node->operands[1], node->operands[2], value};
        print_expression(p,
                         print_step_may_wrap(&p->base, node)
                             ? "for (u32 $3 = $0; #3 < #1; $3 += min((u32)$2, (u32)$1 - $3)) {\n"
                             : "for (u32 $3 = $0; #3 < #1; $3 += $2) {\n",
                         operands);
    } else if (node->op == OP_IF) {
        begin_statement(p);
        print_expression(p, "if ($0) {\n", node->operands);
    } else {
        p->depth--;
        indent(p, 0);
        text_add(&p->base.text, node->op == OP_ELSE ? "} else {\n" : "}\n");
    }
    p->depth += node->op != OP_END;
}

static void print_parameters(CudaPrinter *p)
{
    Text *text = &p->base.text;
    for (Value value = 1; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op != OP_SCALAR)
            continue;
        indent(p, 0);
        text_format(text, "const %s %s = ", c_type(node->type.element), p->base.names[value]);
        if (node->index == SHARED_MEMORY_PARAMETER) {
            text_add(text, "(u32)__cvta_generic_to_shared(shared_memory);\n");
            continue;
        }
        const Slot *slot = &p->base.program->signature.slots[node->index];
        text_format(text, "%s%s;\n", slot->kind == SLOT_TENSOR_MAP ? "(u64)&" : "", slot->name);
    }
}

Text codegen_print_cuda(Arena *arena, const Program *program)
{
    CudaPrinter p = {.base = print_begin(arena, program), .depth = 1};
    Text *text = &p.base.text;
    print_header(&p.base, "//");
    text_add(text, "\ntypedef unsigned u32;\ntypedef unsigned long long u64;\ntypedef long long i64;\n");
    print_c_prototype(&p.base);
    text_add(text, "{\n");
    print_parameters(&p);
    for (Value value = 1; value < p.base.threads->node_count; value++) {
        const Node *node = node_of(&p, value);
        if (node->op == OP_NONE || node->op == OP_CONSTANT || node->op == OP_SCALAR || node->op == OP_RESULT)
            continue;
        bool closes = node->op == OP_ELSE || node->op == OP_END;
        const char *origin = closes ? NULL : print_next_origin(&p.base, node);
        if (origin) {
            indent(&p, 0);
            text_format(text, "// %s\n", origin);
        }
        if (inline_asm_is_needed(p.base.threads, node))
            print_assembly(&p, value);
        else if (closes || op_has(node->op, OP_OPENS))
            print_control(&p, value);
        else
            print_map(&p, value);
    }
    text_add(text, "}\n");
    return *text;
}
