/* Where shared tiles lie, and the address of an element in one. */
#include "codegen/lowering.h"

enum { LEAST_ALIGNMENT = 128 };

typedef struct Allocator {
    Lowering *l;
    int64_t end;
    int region_capacity;
} Allocator;

/* The swizzle acts on address bits, so its pattern of eight rows must start on a multiple of its size. */
static int alignment_of(const SharedPlace *place)
{
    return max_int(8 * place->swizzle, LEAST_ALIGNMENT);
}

static SharedPlace shape_of(tg_type type, int rows, int columns, SharedFacts facts)
{
    int row_bytes = columns * type_bytes(type);
    if (facts.padded) {
        int pitch = row_bytes + facts.padding * type_bytes(type);
        return (SharedPlace){.pitch = pitch, .bytes = rows * pitch, .slab_bytes = rows * pitch};
    }
    int swizzle = power_of_two_factor(row_bytes, 128), slab_bytes = (int)round_up(rows, 8) * swizzle;
    return (SharedPlace){.swizzle = swizzle,
                         .pitch = swizzle,
                         .slab_bytes = slab_bytes,
                         .bytes = row_bytes / swizzle * slab_bytes};
}

int64_t codegen_shared_bytes(tg_type type, int rows, int columns, SharedFacts facts)
{
    return round_up(shape_of(type, rows, columns, facts).bytes, facts.padded ? LEAST_ALIGNMENT : 1024);
}

/* Places the tiles that belong to `pipe`, or lie `over` one, from `start` on. Returns where they end. */
static int64_t place_tiles(Lowering *l, Value pipe, Value over, int64_t start, int *alignment)
{
    for (Value value = 1; value < l->tiles->node_count; value++) {
        const Node *node = tile_node(l, value);
        if (node->op != OP_SHARED || node->shared.pipe != pipe || node->shared.over != over)
            continue;
        SharedPlace *place = &l->lowered[value].place;
        *place = shape_of(node->type.element, node->type.shape[AXIS_ROW], node->type.shape[AXIS_COLUMN],
                          node->shared);
        *alignment = max_int(*alignment, alignment_of(place));
        start = round_up(start, alignment_of(place));
        place->offset = (int)start;
        start += place->bytes;
    }
    return start;
}

static void add_region(Allocator *allocator, SharedRegion region)
{
    Signature *signature = &allocator->l->program->signature;
    signature->regions = arena_grow(allocator->l->arena, signature->regions, signature->region_count,
                                    &allocator->region_capacity, sizeof region);
    signature->regions[signature->region_count++] = region;
}

static void place_pipe(Allocator *allocator, Value value)
{
    Lowering *l = allocator->l;
    Pipe *pipe = &l->lowered[value].pipe;
    int alignment = LEAST_ALIGNMENT;
    int64_t stage_bytes = place_tiles(l, value, 0, 0, &alignment);
    stage_bytes = round_up(stage_bytes, alignment);
    int64_t start = round_up(allocator->end, alignment);
    place_tiles(l, value, 0, start, &alignment);
    pipe->stage_bytes = (int)stage_bytes;
    int64_t stages_end = start + stage_bytes * tile_node(l, value)->pipe.depth;
    int64_t overlay_end = place_tiles(l, 0, value, start, &alignment);
    allocator->end = stages_end > overlay_end ? stages_end : overlay_end;
}

static void list_tiles(Allocator *allocator)
{
    Lowering *l = allocator->l;
    for (Value value = 1; value < l->tiles->node_count; value++) {
        const Node *node = tile_node(l, value);
        if (node->op != OP_SHARED)
            continue;
        const SharedPlace *place = &l->lowered[value].place;
        Value pipe = node->shared.pipe;
        add_region(allocator, (SharedRegion){.name = pipe ? arena_format(l->arena, "%s.%s",
                                                                         tile_node(l, pipe)->name, node->name)
                                                          : node->name,
                                             .offset = place->offset,
                                             .bytes = place->bytes,
                                             .copies = pipe ? tile_node(l, pipe)->pipe.depth : 1,
                                             .copy_stride = pipe ? l->lowered[pipe].pipe.stage_bytes : 0,
                                             .type = node->type.element,
                                             .rows = node->type.shape[AXIS_ROW],
                                             .columns = node->type.shape[AXIS_COLUMN],
                                             .swizzle_bytes = place->swizzle > 16 ? place->swizzle : 0,
                                             .pitch_bytes = place->pitch});
    }
}

void allocate_shared_memory(Lowering *l)
{
    Allocator allocator = {.l = l};
    int alignment = 0;
    for (int i = 0; i < l->pipe_count; i++)
        place_pipe(&allocator, l->pipes[i]);
    allocator.end = place_tiles(l, 0, 0, allocator.end, &alignment);
    list_tiles(&allocator);
    for (int i = 0; i < l->pipe_count; i++) {
        const Node *node = tile_node(l, l->pipes[i]);
        if (!node->pipe.tma)
            continue;
        int64_t start = round_up(allocator.end, MBARRIER_BYTES);
        int bytes = 2 * node->pipe.depth * MBARRIER_BYTES;
        l->lowered[l->pipes[i]].pipe.barrier_offset = (int)start;
        add_region(&allocator, (SharedRegion){.name = arena_format(l->arena, "%s barriers", node->name),
                                              .offset = (int)start,
                                              .bytes = bytes,
                                              .copies = 1});
        allocator.end = start + bytes;
    }
    if (allocator.end > l->target->shared_bytes)
        ir_fail(l->b,
                "the kernel needs %lld bytes of shared memory, but a block on %s has %d: use fewer stages or "
                "smaller tiles",
                (long long)allocator.end, l->target->name, l->target->shared_bytes);
    l->program->signature.shared_bytes = (int)allocator.end;
}

/* Whole slabs and whole groups of eight rows do not change the swizzle, so they go into the immediate. What
 * is left takes few different values, each of which is computed once. */
static Address address_of(Lowering *l, const View *view, const Offset position[2], bool swizzled)
{
    Builder *b = l->b;
    const SharedPlace *place = &l->lowered[view->type.root].place;
    Axis along = view_contiguous_axis(&view->type), across = axis_other(along);
    int size = type_bytes(view->type.element), width = place->swizzle;
    Value row = IR(b, OP_ADD, view->origin[across].dynamic, position[across].dynamic);
    Value byte = ir_mul_int(b, IR(b, OP_ADD, view->origin[along].dynamic, position[along].dynamic), size);
    int fixed_row = view->origin[across].constant + position[across].constant;
    int fixed_byte = (view->origin[along].constant + position[along].constant) * size;
    Value offset = ir_mul_int(b, row, place->pitch);
    int immediate = fixed_row * place->pitch + fixed_byte;
    if (width == 0)
        return (Address){IR(b, OP_ADD, view->base, IR(b, OP_ADD, offset, byte)), immediate};

    int row_part = swizzled ? fixed_row & 7 : 0, byte_part = fixed_byte & (width - 1);
    immediate = (fixed_row - row_part) * width + (fixed_byte - byte_part) / width * place->slab_bytes;
    if (!swizzled && ir_node(b->module, byte)->multiple >= width) {
        immediate += byte_part;
        byte_part = 0;
    }
    offset = ir_add_int(b, offset, row_part * width);
    byte = ir_add_int(b, byte, byte_part);
    Value slab = ir_int(b, 0);
    if (place->bytes > place->slab_bytes) {
        slab = ir_mul_int(b, IR(b, OP_SHR, byte, ir_int(b, __builtin_ctz(width))), place->slab_bytes);
        byte = IR(b, OP_AND, byte, ir_int(b, width - 1));
    }
    if (swizzled) {
        Value pattern = IR(b, OP_SHR, offset, ir_int(b, 3));
        byte = IR(b, OP_XOR, byte, IR(b, OP_AND, pattern, ir_int(b, width - 16)));
    }
    return (Address){IR(b, OP_ADD, view->base, IR(b, OP_ADD, IR(b, OP_ADD, offset, byte), slab)), immediate};
}

Address shared_address(Lowering *l, const View *view, const Offset position[2])
{
    return address_of(l, view, position, true);
}

Address shared_corner(Lowering *l, const View *view, const Offset position[2])
{
    return address_of(l, view, position, false);
}
