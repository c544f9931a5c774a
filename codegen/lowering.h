/* What the parts of lowering share. Lowering walks a tile kernel once, in order, and appends what one thread
 * does for each op. Tile-level and thread-level Values are indices into different modules: a parameter named
 * `node`, `view` or `pipe` is at tile level. */
#ifndef CODEGEN_LOWERING_H
#define CODEGEN_LOWERING_H

#include "codegen/codegen.h"
#include "codegen/instruction.h"

enum { MBARRIER_BYTES = 8 };

/* A register, or for a type under 4 bytes a part of one. tf32 is held as i32. */
typedef struct Element {
    Value word;
    int byte;
} Element;

/* One thread's part of a tile, or a scalar. */
typedef struct Tile {
    tg_type type;
    const Layout *layout; /* NULL for a scalar */
    int registers[2];     /* by Axis */
    int fragment;         /* elements in each: above 1 only for wmma, whose operands count whole words */
    bool column_major;    /* how a wmma operand was loaded */
    Element *elements;
} Tile;

/* Constants stay apart from the rest, so that they end up as immediate offsets. */
typedef struct Offset {
    Value dynamic;
    int constant;
} Offset;

typedef struct View {
    Type type;
    Offset origin[2]; /* by the view's own axes, which are the stored ones unless it is transposed */
    Value leading[TG_MAX_RANK - 2];
    Value base; /* the address of a shared tile */
} View;

/* Swizzled tiles are cut into slabs, each `swizzle` bytes wide and all rows high, as TMA writes them. */
typedef struct SharedPlace {
    int offset, bytes;
    int swizzle; /* 0 for plain rows; 16 permutes nothing */
    int pitch, slab_bytes;
} SharedPlace;

typedef struct Pipe {
    int stage_bytes, barrier_offset;
    int releasing_warps; /* of one block */
    bool multicast, read_by_loads, read_by_wgmma;
    bool awaits_draining;                                                /* by the role being lowered */
    Value fill_index, fill_phase, wait_index, wait_phase, release_index; /* variables */
    int expected_bytes;                                                  /* of the stage being filled */
    /* In lockstep: stages not yet waited for, not free, and freed since the last barrier. */
    int committed, held, unsynced;
} Pipe;

typedef union Lowered {
    Tile tile;
    View view;
    SharedPlace place;
    Pipe pipe;
    Value stage_index;
} Lowered;

/* The threads that run the code being lowered. */
typedef struct Team {
    int threads;
    Value thread, warp; /* within the team */
    Value barrier;      /* its named barrier, or 0 for the whole block */
    Value turn, next_turn;
    int depth; /* of thread-level blocks where a role's body stands */
    bool solo; /* it only issues copies, so one thread stands for it */
    bool stores_by_tma;
    Value meets_before; /* the tile-level loop before which it joins the block's first meeting, or 0 */
    Value has_met;      /* a variable; 0 in a team that meets as it begins */
} Team;

typedef struct Division {
    Value dividend, divisor, quotient;
} Division;

typedef struct Lowering {
    Arena *arena;
    const Module *tiles;
    const Target *target;
    Program *program;
    Builder *b;
    Lowered *lowered; /* by tile-level Value */
    Value *parameters;
    int slot_capacity, parameter_capacity;
    Value shared_memory, lane, cluster_rank;
    Team team, block; /* the second is the whole block, once roles have begun */
    int barrier_count, role_warps;
    Value pipes[IR_MAX_PIPES], async_accumulators[IR_MAX_ASYNC_TILES];
    int pipe_count, async_accumulator_count;
    uint64_t sums_read, sums_read_in_block; /* a bit for each of async_accumulators */
    int wmma_depth;
    Division last_division;              /* of scalars: its remainder often comes next */
    bool reaches_peers, leaves_together; /* the blocks of a cluster meet at the start, and at the end */
    bool meets_in_roles;
    bool copies_in_background, sync_waits_for_copies, sync_fences_proxy;
} Lowering;

static inline const Node *tile_node(const Lowering *l, Value node)
{
    return ir_node(l->tiles, node);
}

static inline int constant_operand(const Lowering *l, const Node *node, int index)
{
    return (int)tile_node(l, node->operands[index])->constant.integer;
}

static inline Element *tile_element(const Tile *tile, int row, int column)
{
    return &tile->elements[(row * tile->registers[AXIS_COLUMN] + column) * tile->fragment];
}

/* Register `along` on the axis, and `across` on the other one. */
static inline Element *tile_element_on(const Tile *tile, Axis axis, int along, int across)
{
    return axis == AXIS_ROW ? tile_element(tile, along, across) : tile_element(tile, across, along);
}

static inline int tile_count(const Tile *tile)
{
    return tile->registers[AXIS_ROW] * tile->registers[AXIS_COLUMN] * tile->fragment;
}

/* The axis along which a view's elements are neighbours in memory. */
static inline Axis view_contiguous_axis(const Type *view)
{
    return view->transposed ? AXIS_ROW : AXIS_COLUMN;
}

/* ---- lower.c ---- */

bool target_has(const Lowering *l, Instruction instruction);
void emit(Lowering *l, Instruction instruction, ...);
Value emit_value(Lowering *l, Instruction instruction, tg_type type, ...);

/* The thread-level value of a slot, which is added to the signature on first use. */
Value parameter(Lowering *l, Slot slot);

/* A scalar's value at this point. */
Value scalar_of(Lowering *l, Value node);

/* ---- lower_start.c ---- */

void finish_setup(Lowering *l, bool has_mbarriers);

void meet(Lowering *l);

/* The first is called as a role begins, and the second before each op. */
void plan_meeting(Lowering *l, Value role);
void meet_if_due(Lowering *l, Value node);

/* ---- lower_team.c ---- */

int registers_at_launch(const Lowering *l);
void begin_block(Lowering *l);
Value begin_role(Lowering *l, Value node);
void end_team(Lowering *l);
void sync_team(Lowering *l);
void lower_synchronization(Lowering *l, const Node *node);
Value cluster_position(Lowering *l, Axis axis);

/* Code between these runs in the team's first warp, or in one thread of it. */
void begin_first_warp(Lowering *l);
void end_first_warp(Lowering *l);
void begin_leader(Lowering *l);
void end_leader(Lowering *l);

/* ---- lower_tile.c ---- */

Tile tile_new(Lowering *l, tg_type type, const Layout *layout);
Tile tile_of_scalar(Lowering *l, tg_type type, Value word);
tg_type word_type(tg_type type);

/* The axis along which neighbouring elements share a word, and how many do. */
int tile_packing(const Tile *tile, Axis *axis);

/* A word of `count` elements from register `along` on. Bytes above them are undefined. */
Value pack_word(Lowering *l, const Tile *tile, Axis axis, int along, int across, int count);
void unpack_word(const Tile *tile, Axis axis, int along, int across, int count, Value word);

/* OP_DIV or OP_REM of an i32 by a positive constant. */
Value divide(Lowering *l, Op op, Value dividend, int divisor);

/* What the digits from `first` on add to this thread's position along the axis. */
Value thread_offset(Lowering *l, const Layout *layout, Axis axis, int first);

/* True in one of each set of threads that hold the same elements. */
Value holds_original(Lowering *l, const Layout *layout);

Tile lower_variable(Lowering *l, const Node *node);
void lower_assign(Lowering *l, const Node *node);
Tile lower_pure_tile(Lowering *l, const Node *node);

/* ---- lower_cast.c ---- */

Tile cast_tile(Lowering *l, const Tile *tile, tg_type type);

/* ---- shared_memory.c ---- */

void allocate_shared_memory(Lowering *l);

/* Of the element at `position` in the view. */
Address shared_address(Lowering *l, const View *view, const Offset position[2]);

/* The same before swizzling, which is what TMA and wgmma are given. */
Address shared_corner(Lowering *l, const View *view, const Offset position[2]);

/* ---- lower_memory.c ---- */

View view_of(Lowering *l, Value node);
View lower_view(Lowering *l, const Node *node);

/* A power of two up to `limit` that divides the offset. */
int offset_multiple(const Lowering *l, Offset offset, int limit);
Value tensor_stride(Lowering *l, const Node *tensor, int axis);
Tile load_tile(Lowering *l, const View *view, const Layout *layout);
void store_tile(Lowering *l, const View *view, const Tile *tile);
void copy_by_threads(Lowering *l, const View *to, const View *from);

/* ---- lower_matrices.c ---- */

/* ldmatrix or stmatrix, if they fit. */
bool move_matrices(Lowering *l, const View *view, const Tile *tile, bool store);

/* wmma's loads and stores. `role` is "a", "b" or "c". */
Tile load_fragments(Lowering *l, const View *view, const Layout *layout, const char *role);
void store_fragments(Lowering *l, const View *view, const Tile *tile);

/* ---- lower_tma.c ---- */

bool copy_uses_tma(const Lowering *l, const Node *node);

/* How many blocks share the source of a copy, each fetching a part. */
int copy_sharers(const Lowering *l, const Node *node);
Value tensor_map(Lowering *l, const Node *node);
void copy_by_tma(Lowering *l, const Node *node);

/* ---- lower_pipe.c ---- */

void study_pipes(Lowering *l);

/* Returns whether there are any mbarriers. */
bool set_up_pipes(Lowering *l);
Address full_barrier(Lowering *l, Value pipe, Value index);
void lower_pipe_op(Lowering *l, Value node);
void drain_pipes(Lowering *l);

/* Lockstep pipes are told of each barrier that the team passes, and of each loop and branch. */
void note_barrier(Lowering *l);
void note_control(Lowering *l, const Node *node);

/* ---- lower_mma.c ---- */

Tile load_operand(Lowering *l, Value view, const Layout *accumulator, Axis k_axis);
void lower_mma(Lowering *l, const Node *node);

/* ---- lower_wgmma.c ---- */

void note_async_accumulator(Lowering *l, Value variable);

/* Called before each op, to keep reads of an accumulator apart from its next mma_async. */
void guard_async_accumulators(Lowering *l, const Node *node);

void lower_mma_async(Lowering *l, const Node *node);
void lower_mma_wait(Lowering *l, const Node *node);

/* ---- tidy.c ---- */

void tidy_threads(Arena *arena, Module *threads);

/* ---- signature.c ---- */

void describe_parameters(Arena *arena, const Module *tiles, Signature *signature);

#endif
