/* A kernel's grid expression as C. Each value is an int64_t, computed without overflow and then cut to its
 * own type's width, as the IR's arithmetic wraps. */
#include <inttypes.h>

#include "base/types.h"
#include "export/exporter.h"

/* A, B and C are the operands, and W is the width less one. */
static const char *const spellings[OP_COUNT] = {
    [OP_ADD] = "(uint64_t)A + (uint64_t)B",
    [OP_SUB] = "(uint64_t)A - (uint64_t)B",
    [OP_MUL] = "(uint64_t)A * (uint64_t)B",
    [OP_DIV] = "A / B",
    [OP_REM] = "A % B",
    [OP_MIN] = "A < B ? A : B",
    [OP_MAX] = "A > B ? A : B",
    [OP_NEG] = "-(uint64_t)A",
    [OP_ABS] = "A < 0 ? -(uint64_t)A : (uint64_t)A",
    [OP_AND] = "A & B",
    [OP_OR] = "A | B",
    [OP_XOR] = "A ^ B",
    [OP_NOT] = "~A",
    [OP_SHL] = "(uint64_t)A << (B & W)",
    [OP_SHR] = "A >> (B & W)",
    [OP_SHR_UNSIGNED] = "((uint64_t)A & ~0ull >> (63 - W)) >> (B & W)",
    [OP_LT] = "A < B",
    [OP_LE] = "A <= B",
    [OP_EQ] = "A == B",
    [OP_NE] = "A != B",
    [OP_LT_UNSIGNED] = "(uint64_t)A < (uint64_t)B",
    [OP_SELECT] = "A ? B : C",
    [OP_CAST] = "A",
    [OP_RESIDENT_PROGRAMS] = "resident",
};

static void write_expression(Text *text, const Node *node)
{
    if (node->op == OP_CONSTANT) {
        text_format(text, "0x%" PRIx64, (uint64_t)node->constant.integer);
    } else if (node->op == OP_SCALAR) {
        text_format(text, "scalars[%d].integer", node->index);
    } else if (node->type.element == TG_BOOL && (node->op == OP_NOT || node->op == OP_CAST)) {
        text_format(text, "v%d %s 0", node->operands[0], node->op == OP_NOT ? "==" : "!=");
    } else {
        for (const char *letter = spellings[node->op]; *letter; letter++) {
            if (*letter >= 'A' && *letter <= 'C')
                text_format(text, "v%d", node->operands[*letter - 'A']);
            else if (*letter == 'W')
                text_add(text, node->type.element == TG_I64 ? "63" : "31");
            else
                text_append(text, letter, 1);
        }
    }
}

static void write_value(Text *text, const Module *module, Value value)
{
    const Node *node = ir_node(module, value);
    if (type_is_float(node->type.element) ||
        !(spellings[node->op] || node->op == OP_CONSTANT || node->op == OP_SCALAR))
        arena_fail(text->arena, TG_ERROR_INPUT,
                   "the grid of %s uses %s on %s, which cannot be exported: write it in integers",
                   module->name, op_table[node->op].name, type_name(node->type.element));
    if (node->op == OP_DIV || node->op == OP_REM)
        text_format(text, "    if (v%d == 0 || v%d == INT64_MIN)\n        return -1;\n", node->operands[1],
                    node->operands[0]);
    text_format(text, "    int64_t v%d = (int%d_t)(", value, node->type.element == TG_I64 ? 64 : 32);
    write_expression(text, node);
    text_add(text, ");\n");
}

void export_grid(Text *text, const char *name, const Signature *signature)
{
    const Module *module = signature->module;
    text_format(
        text,
        "static int64_t %s(const Scalar *scalars, int64_t resident)\n{\n    (void)scalars, (void)resident;\n",
        name);
    for (int i = 0; i < signature->scalar_count; i++)
        if (signature->scalars[i].multiple > 1)
            text_format(text, "    if (scalars[%d].integer %% %d)\n        return -1;\n", i,
                        signature->scalars[i].multiple);

    bool *needed = ARENA_NEW(text->arena, bool, module->node_count);
    needed[module->grid] = true;
    for (Value value = module->grid; value > 0; value--)
        for (int i = 0; needed[value] && i < ir_node(module, value)->operand_count; i++)
            needed[ir_node(module, value)->operands[i]] = true;
    for (Value value = 1; value <= module->grid; value++)
        if (needed[value])
            write_value(text, module, value);
    text_format(text, "    return v%d;\n}\n", module->grid);
}
