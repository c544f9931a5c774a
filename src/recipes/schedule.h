/* A config with all that follows from it for one product. Recipes build what it says and decide nothing. */
#ifndef RECIPES_SCHEDULE_H
#define RECIPES_SCHEDULE_H

#include "base/names.h"
#include "strategy.h"

typedef enum Reduction {
    REDUCE_NOTHING,
    REDUCE_IN_CLUSTER,   /* the blocks of a cluster split K, and add through each other's shared memory */
    REDUCE_IN_WORKSPACE, /* a second kernel adds the partial sums */
    REDUCE_LAST_WAVE,    /* the same, but only for the tiles that do not fill a wave */
} Reduction;

/* How results get from the accumulator to D. */
typedef enum Exit {
    EXIT_DIRECT,
    EXIT_STAGED,  /* finished, then through shared memory into rows */
    EXIT_TMA,     /* finished, then through shared memory and TMA */
    EXIT_AS_SUMS, /* through shared memory into rows, then finished */
} Exit;

/* An input of the epilogue: one of these, or an argument's index from INPUT_ARG on. */
enum { INPUT_NONE, INPUT_C, INPUT_ARG };

enum { MOST_HELD_SLICES = 8 };

/* What a thread that multiplies needs beside its tiles: for its loops, and for a short epilogue. */
enum { LOOP_REGISTERS = 40, EPILOGUE_REGISTERS = 48 };

/* A shared tile as the product sees it, and whether it is stored the other way round. */
typedef struct SharedTile {
    tg_type type;
    int rows, columns;
    bool transposed;
    SharedFacts facts;
} SharedTile;

typedef struct Schedule {
    tg_config config; /* with nothing left to choose */
    bool swapped, ping_pong;
    bool repacks[2];         /* A, B: into the workspace, with K along aligned rows */
    bool first_in_registers; /* threads load wgmma's first operand, which spares it a repack */
    bool overlaps_steps;     /* a wgmma is issued while the one of the step before is in flight */
    Reduction reduction;
    int wave;             /* clusters that share the last wave */
    int width;            /* of a tile of D: half of tile_n in a gated product */
    int step;             /* of K, in one round of fragments */
    int chunk;            /* K indices between two narrowings or promotions of the sum, or 0 */
    bool has_partial_sum; /* each chunk is summed from zero in registers of its own */
    SharedTile operands[2];
    int copy_bytes[2]; /* that a thread moves at a time, where TMA does not */
    bool copies_in_background[2];
    int fetch_parts; /* of a step's copies, which take turns with the fragments' loads */

    Exit exit;
    int slice[2];     /* rows and columns of D that are finished at a time */
    bool reads_ahead; /* the epilogue's inputs are loaded a slice early, to hide their latency */
    SharedTile staging;
    int staging_buffers;
    int early_input; /* it is copied to staging, a buffer for each slice, before the tile is multiplied */
    bool stages_c;   /* a narrow accumulator gets its first value through shared memory */
    SharedTile staged_c;

    int threads;
    bool moves_registers; /* from the producer to the consumers */
    int64_t stage_bytes, shared_bytes;
    int accumulator_registers, most_registers; /* in a thread that multiplies */
    int fragment_registers;                    /* of a first operand in registers */
} Schedule;

/* Why a config cannot work. Rules are tried in order, so a higher rank is a nearer miss. */
typedef struct Refusal {
    Arena *arena; /* NULL if no message is wanted */
    int rank;
    const char *message;
} Refusal;

/* `config` must have its recipe, tile, warps, cluster, split and toggles. The stages and the fragment depth
 * are chosen if they are 0. */
bool schedule_resolve(const Request *request, const tg_config *config, Schedule *schedule, Refusal *refusal);

/* Why wgmma cannot read this operand in place, or NULL if it can. */
const char *schedule_repack_reason(const Product *product, Matrix matrix);

/* Whether TMA reads each element of this large operand only once, at this m or any below it. */
bool schedule_streams(const Product *product, const Schedule *schedule, Matrix matrix, int64_t m);

/* Into how many slices a tile of D is cut. */
int schedule_slices(const Schedule *schedule);

/* How many of a tile's slices wait in registers for the block's next tile, where it has one at this m. */
int schedule_held_slices(const Request *request, const Schedule *schedule, int64_t m);

/* The part of D for which one block adds up partial sums. */
enum { FINISH_LINES = 8, FINISH_LENGTH = 64 };

/* Whether that kernel sets up while the product runs. */
bool schedule_overlaps_finish(const Request *request, const Schedule *schedule, int64_t m);

/* How many neighbours in a stored row of D can be written as one. */
int schedule_output_run(const Product *product);

#endif
