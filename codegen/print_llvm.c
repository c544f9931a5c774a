/* LLVM IR for NVPTX. Variables are stack slots, which LLVM turns into registers, and instructions are inline
 * assembly. No op carries a flag such as nsw or contract, so integers wrap and floats round after each op.
 *
 * LLVM has moved a kernel's properties from nvvm.annotations to attributes, a few in each release since 19.
 * Each is given in both ways, since a release ignores the one that it does not know. */
#include "codegen/inline_asm.h"
#include "ir/fold.h"

/* Metadata nodes. Those of single instructions follow. */
enum {
    META_KERNEL,
    META_MAPS,
    META_NO_UNROLL,
    META_UNIT,
    META_FILE,
    META_FUNCTION,
    META_VERSION,
    META_FIXED
};

typedef struct LlvmPrinter {
    Printer base;
    Text metadata;
    int metadata_count, temporary_count;
    int location; /* the metadata node of the present line, or 0 */
    Value open[IR_MAX_DEPTH + 1];
    bool has_else[IR_MAX_DEPTH + 1];
    int depth;
} LlvmPrinter;

/* Spellings for bools and integers, and for floats. $N is operand N, and #N the same after its type. T is the
 * type of the last operand, S the same as an intrinsic's suffix, and R the result's type. */
static const char *const spellings[OP_COUNT][2] = {
    [OP_ADD] = {"add #0, $1", "fadd #0, $1"},
    [OP_SUB] = {"sub #0, $1", "fsub #0, $1"},
    [OP_MUL] = {"mul #0, $1", "fmul #0, $1"},
    [OP_DIV] = {"sdiv #0, $1", "fdiv #0, $1"},
    [OP_REM] = {"srem #0, $1"},
    [OP_MIN] = {"call T @llvm.smin.S(#0, #1)"},
    [OP_MAX] = {"call T @llvm.smax.S(#0, #1)"},
    [OP_NEG] = {"sub T 0, $0", "fneg #0"},
    [OP_ABS] = {"call T @llvm.abs.S(#0, i1 false)", "call T @llvm.fabs.S(#0)"},
    [OP_AND] = {"and #0, $1"},
    [OP_OR] = {"or #0, $1"},
    [OP_XOR] = {"xor #0, $1"},
    [OP_NOT] = {"xor #0, -1"},
    [OP_SHL] = {"shl #0, $1"},
    [OP_SHR] = {"ashr #0, $1"},
    [OP_SHR_UNSIGNED] = {"lshr #0, $1"},
    [OP_LT] = {"icmp slt #0, $1", "fcmp olt #0, $1"},
    [OP_LE] = {"icmp sle #0, $1", "fcmp ole #0, $1"},
    [OP_EQ] = {"icmp eq #0, $1", "fcmp oeq #0, $1"},
    [OP_NE] = {"icmp ne #0, $1", "fcmp une #0, $1"},
    [OP_LT_UNSIGNED] = {"icmp ult #0, $1"},
    [OP_SELECT] = {"select #0, #1, #2", "select #0, #1, #2"},
    [OP_FMA] = {NULL, "call T @llvm.fma.S(#0, #1, #2)"},
    [OP_SQRT] = {NULL, "call T @llvm.sqrt.S(#0)"},
    [OP_BITCAST] = {"bitcast #0 to R", "bitcast #0 to R"},
    [OP_SNAPSHOT] = {"bitcast #0 to R", "bitcast #0 to R"},
};

static const Node *node_of(const LlvmPrinter *p, Value value)
{
    return ir_node(p->base.threads, value);
}

static const char *llvm_type(tg_type type)
{
    static const char *const names[] = {
        [TG_BOOL] = "i1", [TG_I32] = "i32", [TG_I64] = "i64", [TG_F32] = "float", [TG_F64] = "double"};
    return names[type];
}

static const char *type_of(const LlvmPrinter *p, Value value)
{
    return llvm_type(node_of(p, value)->type.element);
}

static PRINTF_LIKE(2) void put(LlvmPrinter *p, const char *format, ...)
{
    Text *text = &p->base.text;
    text_add(text, "  ");
    va_list arguments;
    va_start(arguments, format);
    text_format_list(text, format, arguments);
    va_end(arguments);
    text_format(text, p->location ? ", !dbg !%d\n" : "\n", p->location);
}

static void put_label(LlvmPrinter *p, const char *name, const char *part)
{
    text_format(&p->base.text, "%s.%s:\n", name, part);
}

static const char *temporary(LlvmPrinter *p, const char *name)
{
    return arena_format(p->base.text.arena, "%%%s.%d", name, ++p->temporary_count);
}

/* Reading a variable prints a load, so call this before the line that uses the result is begun. */
static const char *operand(LlvmPrinter *p, Value value)
{
    Arena *arena = p->base.text.arena;
    const Node *node = node_of(p, value);
    if (node->op == OP_VAR) {
        const char *loaded = temporary(p, p->base.names[value]);
        put(p, "%s = load %s, ptr %%%s", loaded, type_of(p, value), p->base.names[value]);
        return loaded;
    }
    if (node->op != OP_CONSTANT)
        return arena_format(arena, "%%%s", p->base.names[value]);
    if (node->type.element == TG_F32)
        return arena_format(arena, "bitcast (i32 u0x%08X to float)",
                            (unsigned)ir_convert(OP_BITCAST, TG_F32, TG_I32, node->constant).integer);
    return arena_format(arena, node->type.element == TG_F64 ? "0x%016llX" : "%lld",
                        (long long)node->constant.integer);
}

static void store(LlvmPrinter *p, Value variable, const char *value)
{
    put(p, "store %s %s, ptr %%%s", type_of(p, variable), value, p->base.names[variable]);
}

static const char *cast_spelling(tg_type from, tg_type to)
{
    bool widens = type_bytes(to) > type_bytes(from);
    if (type_is_float(from))
        return widens ? "fpext #0 to R" : "fptrunc #0 to R";
    return type_is_float(to) ? "sitofp #0 to R" : widens ? "sext #0 to R" : "trunc #0 to R";
}

static void print_map(LlvmPrinter *p, Value value)
{
    const Node *node = node_of(p, value);
    tg_type type = node_of(p, node->operands[node->operand_count - 1])->type.element;
    Text line = text_new(p->base.text.arena);
    const char *at = node->op == OP_CAST ? cast_spelling(type, node->type.element)
                                         : spellings[node->op][type_is_float(type)];
    for (; *at; at++) {
        if (*at == '$' || *at == '#') {
            Value source = node->operands[at[1] - '0'];
            if (*at++ == '#')
                text_format(&line, "%s ", type_of(p, source));
            text_add(&line, operand(p, source));
        } else if (*at == 'T' || *at == 'R') {
            text_add(&line, llvm_type(*at == 'T' ? type : node->type.element));
        } else if (*at == 'S') {
            text_add(&line, type_name(type));
        } else {
            text_append(&line, at, 1);
        }
    }
    put(p, "%%%s = %s", p->base.names[value], line.data);
}

static PRINTF_LIKE(2) void add_item(Text *list, const char *format, ...)
{
    text_add(list, list->length ? ", " : "");
    va_list arguments;
    va_start(arguments, format);
    text_format_list(list, format, arguments);
    va_end(arguments);
}

/* A variable among the outputs is also an input, tied to that output and placed after the true inputs. */
static const char *assembly_constraints(const LlvmPrinter *p, const InlineAsm *assembly)
{
    Text list = text_new(p->base.text.arena);
    for (int i = 0; i < assembly->count; i++) {
        tg_type type = node_of(p, assembly->operands[i])->type.element;
        text_format(&list, ",%s%c", i < assembly->outputs ? "=" : "",
                    type == TG_BOOL ? 'b' : print_constraint(type));
    }
    for (int i = 0; i < assembly->outputs; i++)
        if (node_of(p, assembly->operands[i])->op == OP_VAR)
            text_format(&list, ",%d", i);
    text_add(&list, assembly->effects & EFFECT_MEMORY ? ",~{memory}" : "");
    return list.data + (list.length > 0);
}

static const char *assembly_call(LlvmPrinter *p, const InlineAsm *assembly, const char *type)
{
    static const char *const attributes[] = {[EFFECT_PURE] = "nounwind willreturn memory(none)",
                                             [EFFECT_CONVERGENT] = "nounwind convergent",
                                             [EFFECT_MEMORY] = "nounwind",
                                             [EFFECT_ORDERS] = "nounwind convergent"};
    Text arguments = text_new(p->base.text.arena);
    for (int i = 0; i < assembly->count; i++) {
        int index = (i + assembly->outputs) % assembly->count;
        Value source = assembly->operands[index];
        if (index >= assembly->outputs || node_of(p, source)->op == OP_VAR)
            add_item(&arguments, "%s %s", type_of(p, source), operand(p, source));
    }
    return arena_format(arguments.arena, "call %s asm %s\"%s\", \"%s\"(%s) %s", type,
                        assembly->effects ? "sideeffect " : "", assembly->text,
                        assembly_constraints(p, assembly), arguments.data, attributes[assembly->effects]);
}

static void define_output(LlvmPrinter *p, Value output, const char *expression)
{
    const char *name = p->base.names[output];
    bool is_variable = node_of(p, output)->op == OP_VAR;
    const char *result = is_variable ? temporary(p, name) : operand(p, output);
    put(p, "%s = %s", result, expression);
    if (is_variable)
        store(p, output, result);
}

static void print_assembly(LlvmPrinter *p, Value value)
{
    Arena *arena = p->base.text.arena;
    InlineAsm assembly = inline_asm(&p->base, value, ASM_LLVM);
    if (assembly.outputs == 0) {
        put(p, "%s", assembly_call(p, &assembly, "void"));
        return;
    }
    if (assembly.outputs == 1) {
        define_output(p, assembly.operands[0], assembly_call(p, &assembly, type_of(p, assembly.operands[0])));
        return;
    }
    /* The type has a name, or each of wgmma's 128 extractions would repeat its 128 fields. */
    const char *type = arena_format(arena, "%%%s.x%d", type_of(p, assembly.operands[0]), assembly.outputs);
    const char *all = temporary(p, "all");
    put(p, "%s = %s", all, assembly_call(p, &assembly, type));
    for (int i = 0; i < assembly.outputs; i++)
        define_output(p, assembly.operands[i], arena_format(arena, "extractvalue %s %s, %d", type, all, i));
}

/* The outputs of one instruction share a type. */
static void print_output_types(LlvmPrinter *p)
{
    Text *text = &p->base.text;
    size_t start = text->length;
    for (Value value = 1; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op != OP_INSTRUCTION || node->instruction.outputs < 2)
            continue;
        const char *field = type_of(p, node->operands[0]);
        const char *head = arena_format(text->arena, "%%%s.x%d = type {", field, node->instruction.outputs);
        if (strstr(text->data + start, head))
            continue;
        text_add(text, head);
        for (int i = 0; i < node->instruction.outputs; i++)
            text_format(text, "%s%s", i ? ", " : "", field);
        text_add(text, "}\n");
    }
}

static void open_loop(LlvmPrinter *p, Value loop)
{
    const char *name = p->base.names[loop], *start = operand(p, node_of(p, loop)->operands[0]);
    put(p, "%%%s.runs = icmp slt i32 %s, %s", name, start, operand(p, node_of(p, loop)->operands[1]));
    put(p, "br i1 %%%s.runs, label %%%s.enter, label %%%s.end", name, name, name);
    put_label(p, name, "enter");
    put(p, "br label %%%s.loop", name);
    put_label(p, name, "loop");
    put(p, "%%%s = phi i32 [%s, %%%s.enter], [%%%s.next, %%%s.latch]", name, start, name, name, name);
}

static void close_loop(LlvmPrinter *p, Value loop)
{
    const char *name = p->base.names[loop];
    int id = p->metadata_count++;
    text_format(&p->metadata, "!%d = distinct !{!%d, !%d}\n", id, id, META_NO_UNROLL);
    put(p, "br label %%%s.latch", name);
    put_label(p, name, "latch");
    const char *end = operand(p, node_of(p, loop)->operands[1]),
               *step = operand(p, node_of(p, loop)->operands[2]);
    put(p, "%%%s.next = add i32 %%%s, %s", name, name, step);
    if (print_step_may_wrap(&p->base, node_of(p, loop))) {
        put(p, "%%%s.left = sub i32 %s, %%%s", name, end, name);
        put(p, "%%%s.more = icmp ugt i32 %%%s.left, %s", name, name, step);
    } else {
        put(p, "%%%s.more = icmp slt i32 %%%s.next, %s", name, name, end);
    }
    put(p, "br i1 %%%s.more, label %%%s.loop, label %%%s.end, !llvm.loop !%d", name, name, name, id);
    put_label(p, name, "end");
}

static void print_control(LlvmPrinter *p, Value value)
{
    Op op = node_of(p, value)->op;
    if (op_has(op, OP_OPENS)) {
        p->open[++p->depth] = value;
        p->has_else[p->depth] = false;
    }
    Value block = p->open[p->depth];
    const char *name = p->base.names[block];
    if (op == OP_FOR) {
        open_loop(p, block);
    } else if (op == OP_IF) {
        put(p, "br i1 %s, label %%%s.then, label %%%s.not", operand(p, node_of(p, block)->operands[0]), name,
            name);
        put_label(p, name, "then");
    } else if (op == OP_ELSE) {
        put(p, "br label %%%s.end", name);
        put_label(p, name, "not");
        p->has_else[p->depth] = true;
    } else if (node_of(p, block)->op == OP_FOR) {
        close_loop(p, block);
    } else {
        put(p, "br label %%%s.%s", name, p->has_else[p->depth] ? "end" : "not");
        put_label(p, name, p->has_else[p->depth] ? "end" : "not");
    }
    p->depth -= op == OP_END;
}

static void print_origin(LlvmPrinter *p, const Node *node)
{
    const char *origin = print_next_origin(&p->base, node);
    if (origin)
        text_format(&p->base.text, "  ; %s\n", origin);
    if (origin && p->base.program->line_info) {
        p->location = p->metadata_count++;
        text_format(&p->metadata, "!%d = !DILocation(line: %d, column: %d, scope: !%d)\n", p->location,
                    node->line, min_int(node->column, UINT16_MAX), META_FUNCTION);
    }
}

static void print_body(LlvmPrinter *p)
{
    for (Value value = 1; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op == OP_NONE || node->op == OP_CONSTANT || node->op == OP_SCALAR || node->op == OP_RESULT)
            continue;
        print_origin(p, node);
        if (inline_asm_is_needed(p->base.threads, node))
            print_assembly(p, value);
        else if (op_has(node->op, OP_OPENS) || node->op == OP_ELSE || node->op == OP_END)
            print_control(p, value);
        else if (node->op == OP_VAR || node->op == OP_ASSIGN)
            store(p, node->op == OP_VAR ? value : node->operands[0],
                  operand(p, node->operands[node->operand_count - 1]));
        else
            print_map(p, value);
    }
}

static void print_prototype(LlvmPrinter *p)
{
    Text *text = &p->base.text;
    const Program *program = p->base.program;
    const Signature *signature = &program->signature;
    text_format(text, "\ndefine ptx_kernel void @%s(", signature->name);
    for (int i = 0; i < signature->slot_count; i++) {
        const Slot *slot = &signature->slots[i];
        text_format(text, "%s\n    %s %%%s", i ? "," : "",
                    slot->kind == SLOT_TENSOR_MAP ? "ptr byval([128 x i8]) align 64 \"nvvm.grid_constant\""
                                                  : llvm_type(print_slot_type(signature, slot)),
                    slot->name);
    }
    text_format(text, ")\n    nounwind convergent \"nvvm.maxntid\"=\"%d\" \"nvvm.minctasm\"=\"%d\"",
                signature->threads, program->tiles->blocks_per_sm);
    text_format(text, program->line_info ? " !dbg !%d {\nentry:\n" : " {\nentry:\n", META_FUNCTION);
}

static void print_parameters_and_variables(LlvmPrinter *p)
{
    for (Value value = 1; value < p->base.threads->node_count; value++) {
        const Node *node = node_of(p, value);
        const char *name = p->base.names[value];
        if (node->op == OP_VAR)
            put(p, "%%%s = alloca %s", name, type_of(p, value));
        if (node->op != OP_SCALAR)
            continue;
        const Slot *slots = p->base.program->signature.slots;
        if (node->index == SHARED_MEMORY_PARAMETER)
            put(p, "%%%s = ptrtoint ptr addrspace(3) @shared_memory to i32", name);
        else if (slots[node->index].kind == SLOT_TENSOR_MAP)
            put(p, "%%%s = ptrtoint ptr %%%s to i64", name, slots[node->index].name);
        else
            put(p, "%%%s = bitcast %s %%%s to %s", name, type_of(p, value), slots[node->index].name,
                type_of(p, value));
    }
}

static void print_annotations(LlvmPrinter *p)
{
    Text *text = &p->base.text, maps = text_new(text->arena);
    const Signature *signature = &p->base.program->signature;
    for (int i = 0; i < signature->slot_count; i++)
        if (signature->slots[i].kind == SLOT_TENSOR_MAP)
            add_item(&maps, "i32 %d", i + 1);
    text_format(text, "!nvvm.annotations = !{!%d}\n", META_KERNEL);
    text_format(text, "!%d = !{ptr @%s, !\"kernel\", i32 1, !\"maxntidx\", i32 %d, !\"minctasm\", i32 %d",
                META_KERNEL, signature->name, signature->threads, p->base.program->tiles->blocks_per_sm);
    if (maps.length)
        text_format(text, ", !\"grid_constant\", !%d}\n!%d = !{%s", META_MAPS, META_MAPS, maps.data);
    text_format(text, "}\n!%d = !{!\"llvm.loop.unroll.disable\"}\n", META_NO_UNROLL);
}

static void print_debug_unit(LlvmPrinter *p)
{
    Text *text = &p->base.text;
    text_format(text, "!llvm.dbg.cu = !{!%d}\n!llvm.module.flags = !{!%d}\n", META_UNIT, META_VERSION);
    text_format(text,
                "!%d = distinct !DICompileUnit(language: DW_LANG_C, file: !%d, isOptimized: true, "
                "emissionKind: DebugDirectivesOnly)\n",
                META_UNIT, META_FILE);
    text_format(text, "!%d = !DIFile(filename: \"%s\", directory: \"\")\n", META_FILE,
                print_file_name(&p->base));
    text_format(text,
                "!%d = distinct !DISubprogram(name: \"%s\", file: !%d, line: 1, type: !DISubroutineType("
                "types: !{}), spFlags: DISPFlagDefinition, unit: !%d)\n",
                META_FUNCTION, p->base.program->signature.name, META_FILE, META_UNIT);
    text_format(text, "!%d = !{i32 2, !\"Debug Info Version\", i32 3}\n", META_VERSION);
}

Text codegen_print_llvm(Arena *arena, const Program *program)
{
    LlvmPrinter p = {
        .base = print_begin(arena, program), .metadata = text_new(arena), .metadata_count = META_FIXED};
    Text *text = &p.base.text;
    print_header(&p.base, ";");
    text_format(text, ";\n; llc -mcpu=%s -mattr=+ptx%d\n\ntarget triple = \"nvptx64-nvidia-cuda\"\n\n",
                program->target->name, program->ptx_version);
    print_output_types(&p);
    text_add(text, "@shared_memory = external addrspace(3) global [0 x i8], align 1024\n");
    print_prototype(&p);
    print_parameters_and_variables(&p);
    print_body(&p);
    put(&p, "ret void");
    text_add(text, "}\n\n");
    print_annotations(&p);
    if (program->line_info)
        print_debug_unit(&p);
    text_append(text, p.metadata.data, p.metadata.length);
    return *text;
}
