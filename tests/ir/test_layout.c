#include "ir/layout.h"
#include "support.h"

static void assert_each_element_held(Layout layout, int rows, int columns, int copies)
{
    static int holders[256][256];
    memset(holders, 0, sizeof holders);
    assert_int_equal(layout_extent(&layout, AXIS_ROW), rows);
    assert_int_equal(layout_extent(&layout, AXIS_COLUMN), columns);
    for (int thread = 0; thread < layout_threads(&layout); thread++)
        for (int i = 0; i < layout_registers(&layout, AXIS_ROW); i++)
            for (int j = 0; j < layout_registers(&layout, AXIS_COLUMN); j++)
                holders[layout_thread_offset(&layout, AXIS_ROW, thread) +
                        layout_register_offset(&layout, AXIS_ROW, i)]
                       [layout_thread_offset(&layout, AXIS_COLUMN, thread) +
                        layout_register_offset(&layout, AXIS_COLUMN, j)]++;
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            assert_int_equal(holders[row][column], copies);
}

static void layouts_cover_their_tiles(void **state)
{
    (void)state;
    Layout sums = layout_mma(96, 48, 3, 2);
    assert_each_element_held(sums, 96, 48, 1);
    assert_each_element_held(layout_mma(128, 208, 8, 1), 128, 208, 1);
    assert_each_element_held(layout_fma(48, 96, 2, 3), 48, 96, 1);
    assert_each_element_held(layout_rows(20, 72, 8, 128), 20, 72, 32);
    assert_each_element_held(layout_transposed(&sums), 48, 96, 1);
    assert_each_element_held(layout_resized(&sums, AXIS_COLUMN, 16), 96, 16, 1);
    assert_each_element_held(layout_reduced(&sums, AXIS_COLUMN), 96, 1, 8);
    assert_each_element_held(layout_operand(&sums, AXIS_COLUMN, 64, TG_I8), 96, 64, 2);
    assert_each_element_held(layout_operand(&sums, AXIS_ROW, 8, TG_F64), 8, 48, 3);
}

/* The PTX manual's fragments: lane 13 is in group 3, at place 1. */
static void mma_layouts_are_the_hardware_s(void **state)
{
    (void)state;
    Layout sums = layout_mma(64, 16, 4, 1), b = layout_operand(&sums, AXIS_ROW, 32, TG_E4M3);
    assert_int_equal(layout_thread_offset(&sums, AXIS_ROW, 2 * 32 + 13), 35);
    assert_int_equal(layout_thread_offset(&sums, AXIS_COLUMN, 13), 2);
    assert_int_equal(layout_register_offset(&sums, AXIS_ROW, 1), 8);
    assert_int_equal(layout_register_offset(&sums, AXIS_COLUMN, 3), 9);
    assert_int_equal(layout_thread_offset(&b, AXIS_ROW, 13), 4);
    assert_int_equal(layout_thread_offset(&b, AXIS_COLUMN, 13), 3);
    assert_int_equal(layout_register_offset(&b, AXIS_ROW, 5), 17);
}

static void equality_is_by_meaning(void **state)
{
    (void)state;
    Layout sums = layout_mma(64, 32, 4, 1), wide = layout_mma(64, 32, 2, 2);
    Layout a16 = layout_operand(&sums, AXIS_COLUMN, 32, TG_F16),
           a8 = layout_operand(&sums, AXIS_COLUMN, 32, TG_I8);
    assert_true(layout_equal(&sums, &a16));
    assert_false(layout_equal(&sums, &a8));
    assert_false(layout_equal(&sums, &wide));
    Layout column = layout_reduced(&wide, AXIS_COLUMN), row = layout_reduced(&wide, AXIS_ROW);
    Layout crossed = layout_crossed(&column, &row), turned = layout_transposed(&sums);
    assert_true(layout_equal(&crossed, &wide));
    assert_true(layout_is_accumulator(&crossed));
    assert_false(layout_is_accumulator(&turned));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(layouts_cover_their_tiles),
                                       cmocka_unit_test(mma_layouts_are_the_hardware_s),
                                       cmocka_unit_test(equality_is_by_meaning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
