/* Recipes build tile IR from a schedule. This is what they share. All of it runs inside arena_run. */
#ifndef RECIPES_RECIPE_H
#define RECIPES_RECIPE_H

#include "epilogue.h"
#include "recipes/schedule.h"

typedef struct Recipe {
    Builder *b;
    const Request *request;
    const Product *product;
    const Schedule *schedule;
    const tg_config *config;
    const Epilogue *epilogue; /* or NULL */
    bool one_band;            /* these two are the strategy's */
    int held_slices;

    /* Parameters, or 0 where the kernel has none. `width` is D's, and `partials` holds split sums. */
    Value m, n, k, width, batch, alpha, beta;
    Value matrices[MATRIX_COUNT], partials;
    Value args[PRODUCT_MAX_ARGS];
    bool transposed[MATRIX_COUNT];

    Value pipe, operands[2], staging, staged_c;
    Value tiles_down, tiles_across, work_count;
    Value whole_tiles, tail_tiles, tail_steps, share; /* of stream-K */
} Recipe;

/* What a block works on: a tile of D, and steps of tile_k along K. */
typedef struct Work {
    Value matrix, row, column;
    Value part, first_step, end_step;
} Work;

/* ---- The recipes ---- */

void build_wgmma(Recipe *r);

/* simt, wmma and mma, which differ in their layouts alone. */
void build_lockstep(Recipe *r);

/* Adds partial sums, if there are any, and applies the epilogue. */
void build_finish(Recipe *r);

void build_repack(Recipe *r, Matrix matrix);

/* ---- parameters.c ---- */

/* Where the workspace holds what, in bytes, and its rows' length in elements. */
typedef struct WorkspaceMap {
    size_t repacked[2], partials, size;
    int64_t repacked_pitch, partial_rows, partial_pitch;
} WorkspaceMap;

WorkspaceMap map_workspace(const Product *product, const Strategy *strategy, int64_t m);

/* strategy_bind gives the arguments in the order in which this declares the parameters. */
void declare_parameters(Recipe *r, const Strategy *strategy, Step step);

/* The type in which alpha, beta and the epilogue are applied. */
tg_type epilogue_type(const Request *request);

/* ---- tiles.c ---- */

/* A [rows, columns] tile of a matrix as the product sees it. `matrix` is ignored outside a batch. */
Value matrix_tile(Recipe *r, Value tensor, bool transposed, Value matrix, Value row, Value column, int rows,
                  int columns);

Value declare_shared(Recipe *r, const char *name, const SharedTile *tile, int copies, Value pipe, Value over);
Value oriented(Recipe *r, Value tile, bool transposed);
Value slice_at(Recipe *r, Value tile, int row, int column, int rows, int columns);

/* A layout in runs along the rows of a matrix that is stored so. */
Value rows_layout(Recipe *r, int rows, int columns, bool transposed, int run);

/* Counts the pieces of work, each a cluster's, and gives the one with this index. */
void count_work(Recipe *r, int parts);
Work find_work(Recipe *r, Value index, int parts);

/* Only the tile, for the block at this place in its cluster. */
Work place_tile(Recipe *r, Value index, int parts, const Value in_cluster[2]);

Value count_steps(Recipe *r);

/* Takes the least significant digit off an index. */
Value take_digit(Builder *b, Value *index, Value base);

void declare_pipe(Recipe *r, bool tma);

/* The copy of one step of A and B into a stage, or of one of several bands of their stored rows. */
typedef struct Fetch {
    Op copy; /* OP_COPY or OP_MULTICAST */
    const Work *work;
    Value stage, step;
    int part, parts;
} Fetch;

void fetch_operands(Recipe *r, const Fetch *fetch);

/* [tile_m, depth] of A or [depth, tile_n] of B. */
Value stage_operand(Recipe *r, Value stage, Matrix matrix, int first_k, int depth);

/* ---- stream.c ---- */

/* In place of, or after, their namesakes. A piece of the last wave has a `part` from 0 up. */
void count_stream_work(Recipe *r);
Work find_stream_work(Recipe *r, Value index);
void write_stream_tile(Recipe *r, Value total, const Work *work, Value team);
void build_stream_finish(Recipe *r);

/* ---- sum.c ---- */

/* The variables of a sum. Products go to `partial`, which is `total` unless chunks start from zero. */
typedef struct Sum {
    Value total, partial;
} Sum;

Value zero_sums(Recipe *r, Value layout);
Sum begin_sum(Recipe *r, Value layout, const Work *work);

/* The K indices of a step that are multiplied between two calls of end_piece. */
int piece_depth(const Recipe *r);

/* Around each piece, which starts `first_k` into the step. With `clears`, a chunk's end zeroes `partial`. */
void begin_piece(Recipe *r, Value step, int first_k);
void end_piece(Recipe *r, const Sum *sum, const Work *work, Value step, int first_k, bool clears);

/* Whether the piece adds to a chunk that has already begun. */
Value continues_chunk(Recipe *r, const Work *work, Value step);

/* ---- finish.c ---- */

/* A part of a tile of D: its sums (two tiles if gated), its place, and the inputs that its epilogue reads. */
typedef struct Slice {
    Value sums[2];
    Value matrix, row, column;
    Value buffer; /* in staging */
    bool has_inputs;
    Value c[2], args[PRODUCT_MAX_ARGS];
} Slice;

/* Copies the early input's part of the slice to its buffer. */
void copy_early_input(Recipe *r, const Slice *slice);

/* finish_values loads the inputs itself unless they are there, and gives values of D's type. */
void load_inputs(Recipe *r, Slice *slice);
Value finish_values(Recipe *r, Slice *slice);

/* The tile of D at this place that has the shape of `like`. */
Value output_tile(Recipe *r, Value like, Value matrix, Value row, Value column);
void store_output(Recipe *r, Value values, Value matrix, Value row, Value column);

/* Applies alpha, C and the epilogue to sums in a rows_layout (two tiles if gated), and stores them in D. */
void finish_and_store(Recipe *r, const Value *sums, Value matrix, Value row, Value column);

/* ---- output.c ---- */

Value partial_tile(Recipe *r, Value part, int half, Value matrix, Value row, Value column, int rows,
                   int columns);

/* Starts to copy the schedule's early input, if it has one. write_tile waits for it. */
void fetch_early_input(Recipe *r, const Work *work, Value team);

/* Takes a block's [tile_m, tile_n] sums to D or to the workspace. `team` picks its staging buffers. */
void write_tile(Recipe *r, Value total, const Work *work, Value team);

/* Its parts. Without `total`, a slice has only its place and its buffer. The strategy's held slices go to the
 * variables in `held`. */
Slice cut_slice(Recipe *r, Value total, const Work *work, Value team, int index);
void write_slices(Recipe *r, Value total, const Work *work, Value team, const Value *held);
void write_staged_slice(Recipe *r, const Slice *slice, Value values);

/* ---- held.c ---- */

/* The variables that carry slices into the next tile's steps. One leaves every `gap` steps, until `end`. */
typedef struct Held {
    Value values[MOST_HELD_SLICES];
    Value matrix, down, across; /* counted in tiles, so that TMA sees what their place is a multiple of */
    Value gap, end;
} Held;

Held begin_holding(Recipe *r, Value layout);

/* In place of write_tile. */
void write_and_hold_tile(Recipe *r, Value total, const Work *work, const Held *held, Value is_last);
void write_due_slice(Recipe *r, const Held *held, Value step);

#endif
