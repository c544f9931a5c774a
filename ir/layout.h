/* Which thread holds which element of a tile in registers.
 *
 * A thread's index in its team, and a register's index along each axis, are read as mixed-radix numbers,
 * least significant digit first. Each digit moves `stride` elements along its axis, and an element's position
 * is the sum of all the moves. Threads that differ only in a digit with no axis hold copies. */
#ifndef IR_LAYOUT_H
#define IR_LAYOUT_H

#include "base/types.h"

typedef enum Axis { AXIS_ROW, AXIS_COLUMN, AXIS_NONE } Axis;

typedef struct Digit {
    int extent;
    Axis axis;
    int stride;
} Digit;

typedef enum LayoutFamily {
    LAYOUT_PLAIN, /* multiplied with FMA instructions */
    LAYOUT_MMA,   /* an accumulator of mma.sync or wgmma */
    LAYOUT_WMMA,  /* the hardware does not tell the order inside a fragment, so a register is a fragment */
} LayoutFamily;

enum { LAYOUT_THREAD_DIGITS = 4, WARP_SIZE = 32 };

typedef struct Layout {
    LayoutFamily family;
    int wmma_operand; /* 1 for A and 2 for B, whose fragments are like neither each other nor a sum */
    Digit threads[LAYOUT_THREAD_DIGITS];
    Digit registers[2][2]; /* by axis; the second is the most significant digit of its axis */
} Layout;

/* The sizes must be multiples of the pattern that repeats, which layout_extent shows by giving them back. */
Layout layout_mma(int rows, int columns, int warps_m, int warps_n);
Layout layout_wmma(int rows, int columns, int warps_m, int warps_n);
Layout layout_fma(int rows, int columns, int warps_m, int warps_n);

/* Runs of `run` elements, with neighbouring threads along a row. */
Layout layout_rows(int rows, int columns, int run, int threads);

/* What an mma on `accumulator` needs of its first (`k_axis` is AXIS_COLUMN) or second operand. */
Layout layout_operand(const Layout *accumulator, Axis k_axis, int k, tg_type type);

Layout layout_transposed(const Layout *layout);

/* The axis shrinks to one element, of which every thread that had a part gets a copy. */
Layout layout_reduced(const Layout *layout, Axis axis);

/* The layout whose reductions are these two, if there is one. */
Layout layout_crossed(const Layout *column, const Layout *row);

/* Slices start and end at multiples of layout_period. */
Layout layout_resized(const Layout *layout, Axis axis, int extent);
int layout_period(const Layout *layout, Axis axis);

int layout_extent(const Layout *layout, Axis axis);
int layout_threads(const Layout *layout);
int layout_thread_offset(const Layout *layout, Axis axis, int thread);

/* A thread's registers along an axis: how many, and where each lies. */
int layout_registers(const Layout *layout, Axis axis);
int layout_register_offset(const Layout *layout, Axis axis, int index);

/* How many neighbours along the axis a thread holds together, as a power of two up to `limit`. */
int layout_run(const Layout *layout, Axis axis, int limit);

bool layout_is_accumulator(const Layout *layout);
bool layout_equal(const Layout *a, const Layout *b);

static inline Axis axis_other(Axis axis)
{
    return axis == AXIS_ROW ? AXIS_COLUMN : AXIS_ROW;
}

#endif
