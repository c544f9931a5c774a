/* A kernel's grid expression as C. Like signature_grid, it computes every integer in 64 bits. */
#include <inttypes.h>

#include "base/types.h"
#include "export/exporter.h"

/* A, B and C are the operands. */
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
    [OP_SHL] = "(uint64_t)A << (B & 63)",
    [OP_SHR] = "A >> (B & 63)",
    [OP_SHR_UNSIGNED] = "(uint64_t)A >> (B & 63)",
    [OP_LT] = "A < B",
    [OP_LE] = "A <= B",
    [OP_EQ] = "A == B",
    [OP_NE] = "A != B",
    [OP_LT_UNSIGNED] = "(uint64_t)A < (uint64_t)B",
    [OP_SELECT] = "A ? B : C",
    [OP_CAST] = "A",
    [OP_RESIDENT_PROGRAMS] = "resident",
};

static void write_expression(Text *text, const GridStep *step)
{
    const Node *node = step->node;
    if (node->op == OP_CONSTANT) {
        text_format(text, "0x%" PRIx64, (uint64_t)node->constant.integer);
    } else if (node->op == OP_SCALAR) {
        text_format(text, "scalars[%d].integer", node->index);
    } else if (node->type.element == TG_BOOL && (node->op == OP_NOT || node->op == OP_CAST)) {
        text_format(text, "v%d %s 0", step->operands[0], node->op == OP_NOT ? "==" : "!=");
    } else {
        for (const char *letter = spellings[node->op]; *letter; letter++) {
            if (*letter >= 'A' && *letter <= 'C')
                text_format(text, "v%d", step->operands[*letter - 'A']);
            else
                text_append(text, letter, 1);
        }
    }
}

void export_grid(Text *text, const char *name, const Signature *signature)
{
    text_format(
        text,
        "static int64_t %s(const Scalar *scalars, int64_t resident)\n{\n    (void)scalars, (void)resident;\n",
        name);
    for (int i = 0; i < signature->scalar_count; i++)
        if (signature->scalars[i].multiple > 1)
            text_format(text, "    if (scalars[%d].integer %% %d)\n        return -1;\n", i,
                        signature->scalars[i].multiple);
    for (int at = 0; at < signature->grid_step_count; at++) {
        const GridStep *step = &signature->grid_steps[at];
        Op op = step->node->op;
        if (type_is_float(step->node->type.element) ||
            !(spellings[op] || op == OP_CONSTANT || op == OP_SCALAR))
            arena_fail(text->arena, TG_ERROR_INPUT,
                       "the grid of %s uses %s on %s, which cannot be exported: write it in integers",
                       signature->module->name, op_table[op].name, type_name(step->node->type.element));
        if (op == OP_DIV || op == OP_REM)
            text_format(text, "    if (v%d == 0 || v%d == INT64_MIN)\n        return -1;\n",
                        step->operands[1], step->operands[0]);
        text_format(text, "    int64_t v%d = (int64_t)(", at);
        write_expression(text, step);
        text_add(text, ");\n");
    }
    text_format(text, "    return v%d;\n}\n", signature->grid_step_count - 1);
}
