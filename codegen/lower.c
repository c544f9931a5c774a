/* The walk over a tile kernel. */
#include "codegen/lowering.h"

bool target_has(const Lowering *l, Instruction instruction)
{
    const InstructionInfo *info = &instruction_table[instruction];
    return l->target->sm >= info->sm && (l->target->has_wgmma || !(info->effects & EFFECT_HOPPER));
}

static Value emit_list(Lowering *l, Instruction instruction, tg_type type, va_list arguments)
{
    const InstructionInfo *info = &instruction_table[instruction];
    if (!target_has(l, instruction))
        ir_fail(l->b, "this needs sm_%d%s, but the target is %s", info->sm,
                info->effects & EFFECT_HOPPER ? "a" : " or later", l->target->name);
    l->program->ptx_version = max_int(l->program->ptx_version, info->ptx_version);
    return instruction_append(l->b, instruction, type, arguments);
}

void emit(Lowering *l, Instruction instruction, ...)
{
    va_list arguments;
    va_start(arguments, instruction);
    emit_list(l, instruction, TG_TYPE_DEFAULT, arguments);
    va_end(arguments);
}

Value emit_value(Lowering *l, Instruction instruction, tg_type type, ...)
{
    va_list arguments;
    va_start(arguments, type);
    Value value = emit_list(l, instruction, type, arguments);
    va_end(arguments);
    return value;
}

static Value add_parameter(Lowering *l, int index, tg_type type, const char *name, int multiple)
{
    Value value = ir_append(l->b, (Node){.op = OP_SCALAR,
                                         .type = {.kind = KIND_SCALAR, .element = type, .shape = {1, 1}},
                                         .index = index,
                                         .name = name,
                                         .multiple = multiple});
    ir_node(l->b->module, value)->block = 0;
    return value;
}

Value parameter(Lowering *l, Slot slot)
{
    Signature *signature = &l->program->signature;
    for (int i = 0; i < signature->slot_count; i++) {
        const Slot *other = &signature->slots[i];
        if (other->kind == slot.kind && other->index == slot.index && other->axis == slot.axis &&
            other->box_rows == slot.box_rows && other->box_columns == slot.box_columns &&
            other->swizzle_bytes == slot.swizzle_bytes)
            return l->parameters[i];
    }
    int index = signature->slot_count++;
    const ScalarParameter *scalar = slot.kind == SLOT_SCALAR ? &signature->scalars[slot.index] : NULL;
    const char *name = scalar ? scalar->name : signature->tensors[slot.index].name;
    if (slot.kind == SLOT_STRIDE || slot.kind == SLOT_TENSOR_MAP)
        name = arena_format(l->arena, slot.kind == SLOT_STRIDE ? "%s_stride%d" : "%s_map", name, slot.axis);
    /* The suffix keeps users' names apart from each other and from every back end's keywords. */
    slot.name = arena_format(l->arena, "%s_p%d", codegen_identifier(l->arena, name), index);
    signature->slots = arena_grow(l->arena, signature->slots, index, &l->slot_capacity, sizeof slot);
    signature->slots[index] = slot;
    l->parameters = arena_grow(l->arena, l->parameters, index, &l->parameter_capacity, sizeof(Value));
    l->parameters[index] =
        add_parameter(l, index, scalar ? scalar->type : TG_I64, name, scalar ? scalar->multiple : 1);
    return l->parameters[index];
}

Value scalar_of(Lowering *l, Value node)
{
    return IR(l->b, OP_SNAPSHOT, l->lowered[node].tile.elements[0].word);
}

static Value lower_position(Lowering *l, Op op)
{
    if (op == OP_CLUSTER_ROW || op == OP_CLUSTER_COLUMN)
        return cluster_position(l, op == OP_CLUSTER_ROW ? AXIS_ROW : AXIS_COLUMN);
    /* ptxas works %clusterid out in f32, which is not exact in a large grid. */
    Value blocks = emit_value(l, INS_SPECIAL, TG_I32, op == OP_PROGRAM_INDEX ? "ctaid.x" : "nctaid.x");
    return divide(l, OP_DIV, blocks, l->program->signature.cluster_size);
}

static Value lower_control(Lowering *l, Value value)
{
    const Node *node = tile_node(l, value);
    note_control(l, node);
    if (node->op == OP_ROLE)
        return begin_role(l, value);
    if (node->op == OP_END && l->b->depth == l->team.depth)
        end_team(l);
    Value operands[3];
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = scalar_of(l, node->operands[i]);
    return ir_op(l->b, node->op, node->operand_count, operands);
}

static void lower_copy(Lowering *l, const Node *node)
{
    if (copy_uses_tma(l, node)) {
        copy_by_tma(l, node);
        return;
    }
    View to = view_of(l, node->operands[0]), from = view_of(l, node->operands[1]);
    copy_by_threads(l, &to, &from);
}

static void lower_node(Lowering *l, Value value)
{
    const Node *node = tile_node(l, value);
    Lowered *result = &l->lowered[value];
    tg_type type = node->type.element;
    switch (node->op) {
    case OP_TENSOR:
    case OP_PIPE:
    case OP_SHARED:
        return;
    case OP_CONSTANT:
        result->tile = tile_of_scalar(l, type,
                                      type_is_float(type) ? ir_real(l->b, type, node->constant.real)
                                                          : ir_integer(l->b, type, node->constant.integer));
        return;
    case OP_SCALAR:
        result->tile =
            tile_of_scalar(l, type, parameter(l, (Slot){.kind = SLOT_SCALAR, .index = node->index}));
        return;
    case OP_PROGRAM_INDEX:
    case OP_PROGRAM_COUNT:
    case OP_RESIDENT_PROGRAMS: /* the verifier has seen that only the grid's expression uses it */
    case OP_CLUSTER_ROW:
    case OP_CLUSTER_COLUMN:
        result->tile = tile_of_scalar(l, TG_I32, lower_position(l, node->op));
        return;
    case OP_FOR:
    case OP_IF:
    case OP_ELSE:
    case OP_ROLE:
    case OP_END:
        result->tile = tile_of_scalar(l, TG_I32, lower_control(l, value));
        return;
    case OP_VAR:
        result->tile = lower_variable(l, node);
        return;
    case OP_ASSIGN:
        lower_assign(l, node);
        return;
    case OP_LOAD: {
        View view = view_of(l, node->operands[0]);
        result->tile = node->type.layout->family == LAYOUT_WMMA
                           ? load_fragments(l, &view, node->type.layout, "c")
                           : load_tile(l, &view, node->type.layout);
        return;
    }
    case OP_LOAD_A:
    case OP_LOAD_B:
        result->tile = load_operand(l, node->operands[0], tile_node(l, node->operands[1])->type.layout,
                                    node->op == OP_LOAD_A ? AXIS_COLUMN : AXIS_ROW);
        return;
    case OP_STORE: {
        View view = view_of(l, node->operands[0]);
        const Tile *tile = &l->lowered[node->operands[1]].tile;
        (tile->layout->family == LAYOUT_WMMA ? store_fragments : store_tile)(l, &view, tile);
        return;
    }
    case OP_COPY:
    case OP_MULTICAST:
        lower_copy(l, node);
        return;
    case OP_MMA:
        lower_mma(l, node);
        return;
    case OP_MMA_ASYNC:
        lower_mma_async(l, node);
        return;
    case OP_MMA_WAIT:
        lower_mma_wait(l, node);
        return;
    case OP_ACQUIRE:
    case OP_COMMIT:
    case OP_WAIT:
    case OP_RELEASE:
    case OP_SKIP:
        lower_pipe_op(l, value);
        return;
    default:
        if (node->type.kind == KIND_VOID)
            lower_synchronization(l, node);
        else if (node->type.kind == KIND_GLOBAL || node->type.kind == KIND_SHARED)
            result->view = lower_view(l, node);
        else if (node->type.kind != KIND_LAYOUT)
            result->tile = lower_pure_tile(l, node);
    }
}

/* Registers take the name of the tile value that made them. */
static void pass_name_on(Lowering *l, Value value, Value first_new)
{
    const Node *node = tile_node(l, value);
    if (!node->name || (node->type.kind != KIND_SCALAR && node->type.kind != KIND_REGISTERS))
        return;
    const Tile *tile = &l->lowered[value].tile;
    for (int i = 0; i < tile_count(tile); i++)
        if (tile->elements[i].word >= first_new)
            ir_name(l->b, tile->elements[i].word, node->name);
}

/* Facts about the whole kernel that its earlier ops depend on. */
static void study_kernel(Lowering *l)
{
    l->wmma_depth = 16;
    for (Value value = 1; value < l->tiles->node_count; value++) {
        const Node *node = tile_node(l, value);
        const Type *first = &tile_node(l, node->operand_count ? node->operands[0] : 0)->type;
        l->reaches_peers |= node->op == OP_PEER;
        l->leaves_together |= node->op == OP_PEER;
        if (node->op == OP_MMA && first->layout->family == LAYOUT_WMMA &&
            tile_node(l, node->operands[1])->type.element == TG_TF32)
            l->wmma_depth = 8;
        if (node->op == OP_SHARED && node->shared.over) {
            bool tma = tile_node(l, node->shared.over)->pipe.tma;
            l->sync_fences_proxy |= tma;
            l->sync_waits_for_copies |= !tma;
        }
        if (node->op == OP_COPY) {
            l->sync_waits_for_copies |= first->kind == KIND_SHARED && !first->stage;
            l->sync_fences_proxy |= first->kind == KIND_GLOBAL;
        }
        if (node->op == OP_MMA_ASYNC)
            note_async_accumulator(l, node->operands[0]);
        for (int i = 1; node->op == OP_MMA_ASYNC && i <= 2; i++) {
            const Type *factor = &tile_node(l, node->operands[i])->type;
            l->sync_fences_proxy |= factor->kind == KIND_SHARED && !factor->stage;
        }
    }
}

Program *codegen_lower(Arena *arena, const Module *tiles, const Target *target, bool line_info)
{
    ir_verify(arena, tiles);
    Program *program = ARENA_NEW(arena, Program, 1);
    Builder *b = ir_begin(arena, tiles->name);
    b->module->file = tiles->file;
    b->module->source = tiles->source;
    *program = (Program){.target = target,
                         .tiles = tiles,
                         .threads = b->module,
                         .ptx_version = target->ptx_version,
                         .line_info = line_info};
    describe_parameters(arena, tiles, &program->signature);
    Lowering *l = ARENA_NEW(arena, Lowering, 1);
    *l = (Lowering){.arena = arena, .tiles = tiles, .target = target, .program = program, .b = b};
    l->lowered = ARENA_NEW(arena, Lowered, tiles->node_count);
    l->shared_memory = add_parameter(l, SHARED_MEMORY_PARAMETER, TG_I32, "shared", 1024);

    study_kernel(l);
    study_pipes(l);
    allocate_shared_memory(l);
    begin_block(l);
    finish_setup(l, set_up_pipes(l));
    for (Value value = 1; value < tiles->node_count; value++) {
        b->line = tile_node(l, value)->line;
        b->column = tile_node(l, value)->column;
        meet_if_due(l, value);
        Value first_new = b->module->node_count;
        guard_async_accumulators(l, tile_node(l, value));
        lower_node(l, value);
        pass_name_on(l, value, first_new);
    }
    if (l->role_warps == 0)
        end_team(l);
    tidy_threads(arena, b->module);
    return program;
}
