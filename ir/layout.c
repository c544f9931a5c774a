#include "ir/layout.h"

static const Digit unit = {1, AXIS_NONE, 1};

/* `inner` registers `inner_stride` apart, repeated every `period` elements up to `extent`. */
static void set_registers(Layout *layout, Axis axis, int inner, int inner_stride, int extent, int period)
{
    layout->registers[axis][0] = (Digit){inner, axis, inner_stride};
    layout->registers[axis][1] = (Digit){extent / period, axis, period};
}

/* Warps interleave, so that a slice at any multiple of the period is spread over all of them. */
Layout layout_mma(int rows, int columns, int warps_m, int warps_n)
{
    Layout layout = {
        .family = LAYOUT_MMA,
        .threads = {
            {4, AXIS_COLUMN, 2}, {8, AXIS_ROW, 1}, {warps_m, AXIS_ROW, 16}, {warps_n, AXIS_COLUMN, 8}}};
    set_registers(&layout, AXIS_ROW, 2, 8, rows, 16 * warps_m);
    set_registers(&layout, AXIS_COLUMN, 2, 1, columns, 8 * warps_n);
    return layout;
}

Layout layout_wmma(int rows, int columns, int warps_m, int warps_n)
{
    Layout layout = {
        .family = LAYOUT_WMMA,
        .threads = {{WARP_SIZE, AXIS_NONE, 1}, unit, {warps_m, AXIS_ROW, 16}, {warps_n, AXIS_COLUMN, 16}}};
    set_registers(&layout, AXIS_ROW, 1, 1, rows, 16 * warps_m);
    set_registers(&layout, AXIS_COLUMN, 1, 1, columns, 16 * warps_n);
    return layout;
}

/* A warp is 4 by 8 threads, each with blocks of up to 4 by 4, which it reads with vector loads. */
Layout layout_fma(int rows, int columns, int warps_m, int warps_n)
{
    int down = power_of_two_factor(rows / (4 * warps_m), 4);
    int across = power_of_two_factor(columns / (8 * warps_n), 4);
    Layout layout = {.family = LAYOUT_PLAIN,
                     .threads = {{8, AXIS_COLUMN, across},
                                 {4, AXIS_ROW, down},
                                 {warps_m, AXIS_ROW, 4 * down},
                                 {warps_n, AXIS_COLUMN, 8 * across}}};
    set_registers(&layout, AXIS_ROW, down, 1, rows, 4 * down * warps_m);
    set_registers(&layout, AXIS_COLUMN, across, 1, columns, 8 * across * warps_n);
    return layout;
}

static int common_divisor(int a, int b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

Layout layout_rows(int rows, int columns, int run, int threads)
{
    int across = common_divisor(max_int(columns / run, 1), threads);
    int down = common_divisor(rows, threads / across);
    Layout layout = {
        .family = LAYOUT_PLAIN,
        .threads = {
            {across, AXIS_COLUMN, run}, {down, AXIS_ROW, 1}, {threads / across / down, AXIS_NONE, 1}, unit}};
    set_registers(&layout, AXIS_ROW, 1, 1, rows, down);
    set_registers(&layout, AXIS_COLUMN, run, 1, columns, run * across);
    return layout;
}

Layout layout_operand(const Layout *accumulator, Axis k_axis, int k, tg_type type)
{
    Layout layout = layout_reduced(accumulator, k_axis);
    if (layout.family != LAYOUT_MMA) {
        int fragment = type_bytes(type) == 4 ? 8 : 16;
        layout.wmma_operand = layout.family != LAYOUT_WMMA ? 0 : k_axis == AXIS_COLUMN ? 1 : 2;
        set_registers(&layout, k_axis, 1, 1, k, layout.family == LAYOUT_WMMA ? fragment : 1);
        return layout;
    }
    int in_word = max_int(4 / type_bytes(type), 1);
    layout.threads[0] = (Digit){4, k_axis, in_word};
    set_registers(&layout, k_axis, in_word, 1, k, 4 * in_word);
    if (k_axis == AXIS_ROW) {
        layout.threads[1] = (Digit){8, AXIS_COLUMN, 1};
        layout.registers[AXIS_COLUMN][0].extent = 1;
    }
    return layout;
}

Layout layout_transposed(const Layout *layout)
{
    Layout result = *layout;
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++)
        if (result.threads[i].axis != AXIS_NONE)
            result.threads[i].axis = axis_other(result.threads[i].axis);
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++)
        for (int i = 0; i < 2; i++) {
            result.registers[axis][i] = layout->registers[axis_other(axis)][i];
            result.registers[axis][i].axis = axis;
        }
    return result;
}

Layout layout_reduced(const Layout *layout, Axis axis)
{
    Layout result = *layout;
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++)
        if (result.threads[i].axis == axis)
            result.threads[i] = (Digit){result.threads[i].extent, AXIS_NONE, 1};
    set_registers(&result, axis, 1, 1, 1, 1);
    return result;
}

Layout layout_crossed(const Layout *column, const Layout *row)
{
    Layout result = *column;
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++)
        if (result.threads[i].axis == AXIS_NONE && result.threads[i].extent == row->threads[i].extent)
            result.threads[i] = row->threads[i];
    memcpy(result.registers[AXIS_COLUMN], row->registers[AXIS_COLUMN], sizeof row->registers[AXIS_COLUMN]);
    return result;
}

Layout layout_resized(const Layout *layout, Axis axis, int extent)
{
    Layout result = *layout;
    result.registers[axis][1].extent = extent / layout_period(layout, axis);
    return result;
}

int layout_period(const Layout *layout, Axis axis)
{
    return layout->registers[axis][1].stride;
}

int layout_extent(const Layout *layout, Axis axis)
{
    return layout->registers[axis][1].extent * layout_period(layout, axis);
}

int layout_threads(const Layout *layout)
{
    int threads = 1;
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++)
        threads *= layout->threads[i].extent;
    return threads;
}

int layout_thread_offset(const Layout *layout, Axis axis, int thread)
{
    int offset = 0;
    for (int i = 0; i < LAYOUT_THREAD_DIGITS; i++) {
        const Digit *digit = &layout->threads[i];
        if (digit->axis == axis)
            offset += thread % digit->extent * digit->stride;
        thread /= digit->extent;
    }
    return offset;
}

int layout_registers(const Layout *layout, Axis axis)
{
    return layout->registers[axis][0].extent * layout->registers[axis][1].extent;
}

int layout_register_offset(const Layout *layout, Axis axis, int index)
{
    const Digit *digits = layout->registers[axis];
    return index % digits[0].extent * digits[0].stride + index / digits[0].extent * digits[1].stride;
}

int layout_run(const Layout *layout, Axis axis, int limit)
{
    const Digit *digits = layout->registers[axis];
    int run = digits[0].stride == 1 ? digits[0].extent : 1;
    if (digits[1].stride == run)
        run *= digits[1].extent;
    return power_of_two_factor(run, limit);
}

bool layout_is_accumulator(const Layout *layout)
{
    if (layout->family == LAYOUT_PLAIN)
        return true;
    Layout expected = (layout->family == LAYOUT_MMA ? layout_mma : layout_wmma)(
        layout_extent(layout, AXIS_ROW), layout_extent(layout, AXIS_COLUMN), layout->threads[2].extent,
        layout->threads[3].extent);
    return layout_equal(layout, &expected);
}

/* Different digits can describe the same placement, so this compares what they mean. */
bool layout_equal(const Layout *a, const Layout *b)
{
    if (memcmp(a, b, sizeof *a) == 0)
        return true;
    int threads = layout_threads(a);
    if ((a->family == LAYOUT_WMMA) != (b->family == LAYOUT_WMMA) || a->wmma_operand != b->wmma_operand ||
        threads != layout_threads(b))
        return false;
    for (Axis axis = AXIS_ROW; axis <= AXIS_COLUMN; axis++) {
        int count = layout_registers(a, axis);
        if (count != layout_registers(b, axis) || layout_extent(a, axis) != layout_extent(b, axis))
            return false;
        for (int i = 0; i < count; i++)
            if (layout_register_offset(a, axis, i) != layout_register_offset(b, axis, i))
                return false;
        for (int thread = 0; thread < threads; thread++)
            if (layout_thread_offset(a, axis, thread) != layout_thread_offset(b, axis, thread))
                return false;
    }
    return true;
}
