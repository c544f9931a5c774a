#include "codegen/instruction.h"

#include "base/text.h"

enum { PURE = EFFECT_PURE, CONVERGENT = EFFECT_CONVERGENT, MEMORY = EFFECT_MEMORY };
enum { ORDERS = EFFECT_ORDERS, HOPPER = EFFECT_HOPPER };

const InstructionInfo instruction_table[INSTRUCTION_COUNT] = {
#define X(name, effects, sm, ptx_version, spelling) [name] = {effects, sm, ptx_version, spelling},
#include "codegen/instructions.def"
#undef X
};

/* wgmma has the most: 128 accumulators and a few more. */
enum { MAX_OPERANDS = 144 };

typedef struct Draft {
    Builder *b;
    Text text;
    Value operands[MAX_OPERANDS];
    int count, outputs;
} Draft;

const char *instruction_register_type(tg_type type)
{
    return type == TG_BOOL ? "pred" : type == TG_I32 ? "b32" : type == TG_I64 ? "b64" : type_name(type);
}

Value instruction_result(Builder *b, tg_type type)
{
    return ir_append(
        b, (Node){.op = OP_RESULT, .type = {.kind = KIND_SCALAR, .element = type, .shape = {1, 1}}});
}

static Value append(Builder *b, Instruction instruction, tg_type result, ...)
{
    va_list arguments;
    va_start(arguments, result);
    Value value = instruction_append(b, instruction, result, arguments);
    va_end(arguments);
    return value;
}

static Value in_register(Builder *b, Value value)
{
    Node node = *ir_node(b->module, value);
    if (node.op != OP_CONSTANT)
        return value;
    if (node.type.element == TG_BOOL)
        return append(b, INS_TRUTH, TG_BOOL, (int)node.constant.integer);
    return append(b, INS_MOVE, node.type.element, instruction_register_type(node.type.element), value);
}

static int operand_index(Draft *draft, Value value)
{
    for (int i = 0; i < draft->count; i++)
        if (draft->operands[i] == value)
            return i;
    draft->operands[draft->count] = value;
    return draft->count++;
}

static void spell_value(Draft *draft, Value value)
{
    int index = operand_index(draft, value);
    char digits[] = {'0' + index / 100, '0' + index / 10 % 10, '0' + index % 10, 0};
    text_add(&draft->text, "%");
    text_add(&draft->text, digits + (index < 100) + (index < 10));
}

static void spell_list(Draft *draft, char directive, Values list)
{
    bool braces = list.count > 1 || (directive != 'l' && directive != 'L');
    text_add(&draft->text, braces ? "{" : "");
    for (int i = 0; i < list.count; i++) {
        text_add(&draft->text, i ? ", " : "");
        Value value = directive == 'A' ? list.items[i] : ir_current(draft->b, list.items[i]);
        spell_value(draft, in_register(draft->b, value));
    }
    text_add(&draft->text, braces ? "}" : "");
}

static void spell_guard(Draft *draft, Value guard)
{
    int64_t always = guard == 0;
    if (guard)
        ir_is_integer_constant(draft->b->module, guard, &always);
    if (always)
        return;
    text_add(&draft->text, "@");
    spell_value(draft, in_register(draft->b, guard));
    text_add(&draft->text, " ");
}

/* Outputs come first among the operands, so one walk over the spelling finds them and a second spells. */
static void walk(Draft *draft, const char *spelling, bool spells, tg_type result, va_list arguments)
{
    Builder *b = draft->b;
    for (const char *at = spelling; *at; at++) {
        size_t plain = strcspn(at, "%");
        if (spells)
            text_append(&draft->text, at, plain);
        at += plain;
        if (!*at)
            break;
        char directive = *++at;
        if (strchr("VWLlAh", directive)) {
            Values list = va_arg(arguments, Values);
            Values hidden = directive == 'h' ? va_arg(arguments, Values) : (Values){0};
            if (spells ? directive == 'h' : strchr("WLh", directive) != NULL)
                for (int i = 0; i < (spells ? hidden : list).count; i++)
                    operand_index(draft, (spells ? hidden : list).items[i]);
            else if (spells)
                spell_list(draft, directive, list);
        } else if (directive == 'o') {
            if (spells)
                spell_value(draft, draft->operands[0]);
            else
                operand_index(draft, instruction_result(b, result));
        } else if (directive == 'a') {
            Address address = va_arg(arguments, Address);
            if (spells) {
                text_add(&draft->text, "[");
                spell_value(draft, in_register(b, address.base));
                text_format(&draft->text, address.offset ? "+%d]" : "]", address.offset);
            }
        } else if (directive == 's') {
            const char *string = va_arg(arguments, const char *);
            text_add(&draft->text, spells ? string : "");
        } else if (directive == '%') {
            text_add(&draft->text, spells ? "%%" : "");
        } else {
            int number = va_arg(arguments, int);
            if (!spells)
                continue;
            if (directive == 'g')
                spell_guard(draft, number);
            else if (directive == 'v' || directive == 'r')
                spell_value(draft, directive == 'r' ? in_register(b, number) : ir_current(b, number));
            else
                text_format(&draft->text, directive == 'x' ? "0x%04x" : "%d", number);
        }
    }
}

Value instruction_append(Builder *b, Instruction instruction, tg_type result, va_list arguments)
{
    Draft draft = {.b = b, .text = text_new(b->arena)};
    const char *spelling = instruction_table[instruction].spelling;
    va_list again;
    va_copy(again, arguments);
    walk(&draft, spelling, false, result, again);
    va_end(again);
    draft.outputs = draft.count;
    walk(&draft, spelling, true, result, arguments);
    ir_append(b, (Node){.op = OP_INSTRUCTION,
                        .operand_count = draft.count,
                        .operands = draft.operands,
                        .instruction = {instruction, draft.outputs, draft.text.data}});
    return draft.outputs ? draft.operands[0] : 0;
}
