/* A million launches over thousands of shapes leave memory, open files and threads flat.
 * Usage: test_endurance STANDIN_NVRTC */
#include <malloc.h>
#include <stdlib.h>

#include "runtime/device.h"
#include "standin_cuda.h"
#include "support.h"

/* Each half has more kinds of product than the easy call keeps plans for. */
enum { KINDS = 600, SIZES_OF_M = 840 };

static void multiply_kinds(int first)
{
    for (int kind = first; kind < first + KINDS; kind++) {
        tg_problem problem = tg_problem_init(TG_BF16, 1, 1024 + 256 * (kind % 8), 1024 + 128 * (kind / 8));
        problem.trans_b = 1;
        for (int i = 0; i < SIZES_OF_M; i++) {
            problem.m = 1 + i % 40;
            problem.a = pointer_from_device((DevicePointer)(i + 1) << 30);
            problem.b = pointer_from_device((DevicePointer)(i + 2) << 30);
            problem.d = pointer_from_device((DevicePointer)(i + 3) << 30);
            assert_ok(tg_matmul(&problem, NULL, NULL));
        }
    }
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void stays_flat(void **state)
{
    (void)state;
    multiply_kinds(0);
    size_t bytes = heap_bytes();
    int files = count_files("/proc/self/fd"), loads = standin_cuda.loads;
    multiply_kinds(KINDS);
    print_message("%d launches; heap %zu KiB at half time and %zu at the end; %d kernels, then %d\n",
                  standin_cuda.launches, bytes >> 10, heap_bytes() >> 10, loads, standin_cuda.loads);
    assert_true(standin_cuda.launches >= 1000000);
    assert_true(heap_bytes() < bytes + bytes / 8);
    assert_true(standin_cuda.loads < KINDS / 4); /* sizes are arguments, so shapes share kernels */
    assert_int_equal(count_files("/proc/self/fd"), files);
    assert_int_equal(count_files("/proc/self/task"), 1);
    assert_int_equal(standin_cuda.live_objects, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {scratch_test(stays_flat)};
    REQUIRE(argc == 2);
    setenv("TILEGEN_NVRTC", argv[1], 1);
    standin_cuda.idle = true;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
