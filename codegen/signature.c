/* A kernel's parameters and grid, read off its tile IR. */
#include "codegen/lowering.h"
#include "ir/fold.h"

static void describe_tensor(const Module *tiles, const Node *node, TensorParameter *tensor)
{
    *tensor = (TensorParameter){.name = node->name,
                                .type = node->type.element,
                                .rank = node->operand_count,
                                .align = node->tensor.align,
                                .strided = node->tensor.strided,
                                .streamed = node->tensor.streamed};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const Node *extent = ir_node(tiles, node->operands[axis]);
        tensor->extent_scalars[axis] = extent->op == OP_SCALAR ? extent->index : -1;
        tensor->extents[axis] = extent->op == OP_SCALAR ? 0 : extent->constant.integer;
    }
}

static void note_accesses(const Module *tiles, const Node *node, Signature *signature)
{
    for (int i = 0; i < node->operand_count && !op_has(node->op, OP_PURE); i++) {
        const Type *view = &ir_node(tiles, node->operands[i])->type;
        if (view->kind != KIND_GLOBAL)
            continue;
        TensorParameter *tensor = &signature->tensors[ir_node(tiles, view->root)->index];
        bool writes = i == 0 && (node->op == OP_STORE || node->op == OP_COPY);
        tensor->written |= writes;
        tensor->read |= !writes;
    }
}

static void list_grid_steps(Arena *arena, const Module *tiles, Signature *signature)
{
    int *step_of = ARENA_NEW(arena, int, tiles->grid + 1);
    step_of[tiles->grid] = 1;
    for (Value value = tiles->grid; value > 0; value--)
        for (int i = 0; step_of[value] && i < ir_node(tiles, value)->operand_count; i++)
            step_of[ir_node(tiles, value)->operands[i]] = 1;
    signature->grid_steps = ARENA_NEW(arena, GridStep, SIGNATURE_MAX_GRID_STEPS);
    for (Value value = 1; value <= tiles->grid; value++) {
        const Node *node = ir_node(tiles, value);
        if (!step_of[value])
            continue;
        bool known_to_host = node->op == OP_CONSTANT || node->op == OP_SCALAR ||
                             node->op == OP_RESIDENT_PROGRAMS || op_has(node->op, OP_ELEMENTWISE);
        if (!known_to_host || node->type.kind != KIND_SCALAR || !ir_is_arithmetic(node->type.element))
            ir_fail_at(arena, tiles, node->line, node->column,
                       "the grid cannot depend on %s: use parameters, constants and resident_programs",
                       op_table[node->op].name);
        if (signature->grid_step_count == SIGNATURE_MAX_GRID_STEPS)
            ir_fail_at(arena, tiles, node->line, node->column,
                       "the grid's expression is longer than the limit of %d operations",
                       SIGNATURE_MAX_GRID_STEPS);
        step_of[value] = signature->grid_step_count++;
        GridStep *step = &signature->grid_steps[step_of[value]];
        step->node = node;
        for (int i = 0; i < node->operand_count; i++)
            step->operands[i] = step_of[node->operands[i]];
    }
}

void describe_parameters(Arena *arena, const Module *tiles, Signature *signature)
{
    *signature = (Signature){.name = arena_format(arena, "tg_%s", codegen_identifier(arena, tiles->name)),
                             .module = tiles,
                             .threads = tiles->warps * WARP_SIZE,
                             .cluster_size = tiles->cluster[AXIS_ROW] * tiles->cluster[AXIS_COLUMN],
                             .scalar_count = tiles->scalar_count,
                             .tensor_count = tiles->tensor_count,
                             .scalars = ARENA_NEW(arena, ScalarParameter, tiles->scalar_count),
                             .tensors = ARENA_NEW(arena, TensorParameter, tiles->tensor_count)};
    for (Value value = 1; value < tiles->node_count; value++) {
        const Node *node = ir_node(tiles, value);
        if (node->op == OP_SCALAR)
            signature->scalars[node->index] =
                (ScalarParameter){node->name, node->type.element, node->multiple};
        else if (node->op == OP_TENSOR)
            describe_tensor(tiles, node, &signature->tensors[node->index]);
        else
            note_accesses(tiles, node, signature);
    }
    list_grid_steps(arena, tiles, signature);
}

/* In 64 bits, so that a count too large for a grid is seen to be so. */
static tg_type widened(tg_type type)
{
    return type == TG_I32 ? TG_I64 : type;
}

int64_t signature_grid(const Signature *signature, const ScalarValue *scalars, int resident)
{
    Constant values[SIGNATURE_MAX_GRID_STEPS];
    int64_t last = -1;
    for (int at = 0; at < signature->grid_step_count; at++) {
        const GridStep *step = &signature->grid_steps[at];
        const Node *node = step->node;
        Constant operands[3] = {{0}}, *result = &values[at];
        tg_type from = TG_TYPE_DEFAULT;
        for (int i = 0; i < node->operand_count; i++) {
            operands[i] = values[step->operands[i]];
            from = signature->grid_steps[step->operands[i]].node->type.element;
        }
        if (node->op == OP_CONSTANT)
            *result = node->constant;
        else if (node->op == OP_SCALAR)
            result->integer = scalars[node->index].integer;
        else if (node->op == OP_RESIDENT_PROGRAMS)
            result->integer = resident;
        else if (node->op == OP_CAST || node->op == OP_BITCAST)
            *result = ir_convert(node->op, from,
                                 node->op == OP_CAST ? widened(node->type.element) : node->type.element,
                                 operands[0]);
        else if (!ir_compute(node->op, widened(from), operands, result))
            return -1;
        last = result->integer;
    }
    return last;
}
