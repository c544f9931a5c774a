#include "codegen/inline_asm.h"

#include <stdlib.h>

#include "ir/fold.h"

bool inline_asm_is_needed(const Module *threads, const Node *node)
{
    if ((node->op != OP_DIV && node->op != OP_REM) || type_is_float(node->type.element))
        return node->op == OP_INSTRUCTION;
    const Node *divisor = ir_node(threads, node->operands[1]);
    return divisor->op != OP_CONSTANT || divisor->constant.integer == 0 || divisor->constant.integer == -1;
}

static void spell_constant(Text *text, const Node *node)
{
    if (node->type.element == TG_F64)
        text_format(text, "0d%016llX", (unsigned long long)node->constant.integer);
    else if (node->type.element == TG_F32)
        text_format(text, "0f%08X", (unsigned)ir_convert(OP_BITCAST, TG_F32, TG_I32, node->constant).integer);
    else
        text_format(text, "%lld", (long long)node->constant.integer);
}

/* `numbers` gives each of the instruction's operands its place among the assembly's. */
static void spell(Text *text, const Module *threads, const Node *instruction, const int *numbers,
                  AsmDialect dialect)
{
    for (const char *at = instruction->instruction.text; *at;) {
        size_t plain = strcspn(at, "%");
        text_append(text, at, plain);
        at += plain;
        if (at[0] && at[1] == '%') {
            text_add(text, dialect == ASM_C ? "%%" : "%");
            at += 2;
        } else if (at[0]) {
            char *end;
            long index = strtol(at + 1, &end, 10);
            const Node *operand = ir_node(threads, instruction->operands[index]);
            if (operand->op == OP_CONSTANT)
                spell_constant(text, operand);
            else if (dialect == ASM_LLVM)
                text_format(text, "$%d", numbers[index]);
            else
                text_format(text, operand->type.element == TG_BOOL ? "flag%d" : "%%%d", numbers[index]);
            at = end;
        }
    }
}

/* C has no constraint for a predicate, so each is converted on its way in or out. */
static const char *with_predicates(Arena *arena, const Module *threads, const InlineAsm *assembly)
{
    Text before = text_new(arena), after = text_new(arena);
    for (int i = 0; i < assembly->count; i++) {
        const Node *operand = ir_node(threads, assembly->operands[i]);
        if (operand->type.element != TG_BOOL)
            continue;
        text_format(&before, ".reg .pred flag%d; ", i);
        if (i < assembly->outputs)
            text_format(&after, " selp.b32 %%%d, 1, 0, flag%d;", i, i);
        else
            text_format(&before, "setp.ne.b32 flag%d, %%%d, 0; ", i, i);
    }
    return before.length ? arena_format(arena, "{ %s%s%s }", before.data, assembly->text, after.data)
                         : assembly->text;
}

InlineAsm inline_asm(const Printer *printer, Value value, AsmDialect dialect)
{
    Arena *arena = printer->text.arena;
    Node node = *ir_node(printer->threads, value);
    Value division[3] = {value};
    if (node.op != OP_INSTRUCTION) {
        memcpy(division + 1, node.operands, 2 * sizeof(Value));
        const char *text = arena_format(arena, "%s.s%d %%0, %%1, %%2;", op_table[node.op].name,
                                        8 * type_bytes(node.type.element));
        node = (Node){.operand_count = 3, .operands = division, .instruction = {INS_BINARY, 1, text}};
    }
    InlineAsm assembly = {.operands = ARENA_NEW(arena, Value, node.operand_count),
                          .outputs = node.instruction.outputs,
                          .effects = instruction_table[node.instruction.row].effects & EFFECT_ORDERS};
    int *numbers = ARENA_NEW(arena, int, node.operand_count);
    for (int i = 0; i < node.operand_count; i++) {
        numbers[i] = assembly.count;
        if (ir_node(printer->threads, node.operands[i])->op != OP_CONSTANT)
            assembly.operands[assembly.count++] = node.operands[i];
    }
    Text text = text_new(arena);
    spell(&text, printer->threads, &node, numbers, dialect);
    assembly.text = text.data;
    if (dialect == ASM_C)
        assembly.text = with_predicates(arena, printer->threads, &assembly);
    return assembly;
}
