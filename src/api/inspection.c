/* What a program can learn of a kernel's inside. */
#include "api/plan.h"
#include "api/sized.h"

#define NO_KERNEL_OR_VISITOR                                                                                 \
    error_set(TG_ERROR_INPUT, "%s needs a kernel and a function to call, not NULL", __func__)

const char *tg_kernel_reasons(const tg_kernel *kernel)
{
    return kernel ? kernel->reasons : NULL;
}

const char *tg_kernel_source(const tg_kernel *kernel)
{
    return kernel ? kernel_signature(kernel)->module->source : NULL;
}

tg_status tg_kernel_get_config(const tg_kernel *kernel, tg_config *config)
{
    if (!kernel || !kernel->plan)
        return error_set(TG_ERROR_INPUT, "only a product's kernel has a config, and this is %s",
                         kernel ? "a tile kernel" : "NULL");
    RETURN_IF_FAILED(sized_check(config, sizeof *config, "tg_config"));
    const tg_plan *plan = kernel->plan;
    for (int i = -2; i < plan->tuned_count; i++) {
        const Routing *routing = i == -2 ? &plan->usual : i == -1 ? &plan->frugal : &plan->tuned[i];
        for (int index = 0; index < routing->route_count; index++) {
            const Route *route = &routing->routes[index];
            if (kernel != &route->kernels[route->strategy.main_step])
                continue;
            tg_config own = route->strategy.config;
            own.arch = route->request->card.target->name;
            own.sim = kernel->sim;
            own.tuning = NULL;
            if (own.dependent_launch == TG_AUTO && !route->strategy.finish_overlaps)
                own.dependent_launch = TG_OFF;
            sized_write(config, &own, sizeof own);
        }
    }
    return TG_OK;
}

/* ---- Shared memory and registers ---- */

tg_status tg_kernel_list_regions(const tg_kernel *kernel, void (*visit)(void *user, const tg_region *region),
                                 void *user)
{
    if (!kernel || !visit)
        return NO_KERNEL_OR_VISITOR;
    const Signature *signature = kernel_signature(kernel);
    for (int i = 0; i < signature->region_count; i++) {
        const SharedRegion *region = &signature->regions[i];
        visit(user, &(tg_region){.size = sizeof(tg_region),
                                 .name = region->name,
                                 .offset = region->offset,
                                 .bytes = region->bytes,
                                 .copies = region->copies,
                                 .copy_stride = region->copy_stride,
                                 .type = region->type,
                                 .rows = region->rows,
                                 .columns = region->columns,
                                 .swizzle_bytes = region->swizzle_bytes,
                                 .pitch_bytes = region->pitch_bytes});
    }
    return TG_OK;
}

enum { LAYOUTS_REMEMBERED = 64 };

typedef struct LayoutWalk {
    void (*visit)(void *user, const tg_layout *layout);
    void *user;
    Layout seen[LAYOUTS_REMEMBERED];
    int count;
} LayoutWalk;

static tg_digit public_digit(Digit digit)
{
    return (tg_digit){digit.extent, (int)digit.axis, digit.stride};
}

static void visit_layout(LayoutWalk *walk, const Layout *layout, const Type *type, const char *name, int line)
{
    for (int i = 0; i < min_int(walk->count, LAYOUTS_REMEMBERED); i++)
        if (layout_equal(&walk->seen[i], layout))
            return;
    walk->seen[walk->count++ % LAYOUTS_REMEMBERED] = *layout;
    tg_layout result = {.size = sizeof result,
                        .name = name,
                        .line = line,
                        .type = type->element,
                        .rows = type->shape[AXIS_ROW],
                        .columns = type->shape[AXIS_COLUMN],
                        .opaque = layout->family == LAYOUT_WMMA};
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++) {
        result.threads[i] = public_digit(layout->threads[i]);
        result.registers[i] = public_digit(layout->registers[i % 2 ? AXIS_ROW : AXIS_COLUMN][i / 2]);
    }
    walk->visit(walk->user, &result);
}

/* An mma loads a factor in shared memory into registers that no tile value names. */
static void visit_factors(LayoutWalk *walk, const Module *tiles, const Node *mma)
{
    const Layout *sum = ir_node(tiles, mma->operands[0])->type.layout;
    for (int i = 0; i < 2; i++) {
        const Type *factor = &ir_node(tiles, mma->operands[1 + i])->type;
        Axis k_axis = i == 0 ? AXIS_COLUMN : AXIS_ROW;
        Layout layout = layout_operand(sum, k_axis, factor->shape[k_axis], factor->element);
        if (factor->kind != KIND_REGISTERS)
            visit_layout(walk, &layout, factor, i == 0 ? "first factor" : "second factor", mma->line);
    }
}

tg_status tg_kernel_list_layouts(const tg_kernel *kernel, void (*visit)(void *user, const tg_layout *layout),
                                 void *user)
{
    if (!kernel || !visit)
        return NO_KERNEL_OR_VISITOR;
    const Module *tiles = kernel_signature(kernel)->module;
    LayoutWalk walk = {.visit = visit, .user = user};
    /* Variables go first, since they have the names that people know. */
    for (int pass = 0; pass < 2; pass++)
        for (Value value = 1; value < tiles->node_count; value++) {
            const Node *node = ir_node(tiles, value);
            const Type *type = &node->type;
            if (pass == 0 && node->op != OP_VAR)
                continue;
            if (node->op == OP_MMA)
                visit_factors(&walk, tiles, node);
            else if (type->kind == KIND_REGISTERS && type->shape[AXIS_ROW] > 1 &&
                     type->shape[AXIS_COLUMN] > 1)
                visit_layout(&walk, type->layout, type, node->name ? node->name : op_table[node->op].name,
                             node->line);
        }
    return TG_OK;
}
