/* The calls behind `tilegen inspect`. The command's own test checks what they report. */
#include <stdlib.h>

#include "support.h"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>

static int blocks_by_nvidia(const cudaOccDeviceProp *card, int threads, int registers, int bytes)
{
    cudaOccFuncAttributes kernel = {.maxThreadsPerBlock = 1024,
                                    .numRegs = registers,
                                    .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
                                    .maxDynamicSharedSizeBytes = card->sharedMemPerBlockOptin,
                                    .numBlockBarriers = 1};
    cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
    cudaOccResult result = {0};
    assert_int_equal(
        cudaOccMaxActiveBlocksPerMultiprocessor(&result, card, &kernel, &state, threads, (size_t)bytes),
        CUDA_OCC_SUCCESS);
    return result.activeBlocksPerMultiprocessor;
}

static void occupancy_agrees_with_nvidias_calculator(void **state)
{
    (void)state;
    static const struct {
        const char *arch;
        int sm, threads, shared_kib;
    } cards[] = {{"sm_75", 75, 1024, 64},   {"sm_80", 80, 2048, 164},  {"sm_86", 86, 1536, 100},
                 {"sm_89", 89, 1536, 100},  {"sm_90a", 90, 2048, 228}, {"sm_100", 100, 2048, 228},
                 {"sm_120", 120, 1536, 100}};
    for (int i = 0; i < COUNT_OF(cards); i++) {
        size_t reserved = cards[i].sm >= 80 ? 1024 : 0, shared = (size_t)cards[i].shared_kib * 1024;
        cudaOccDeviceProp card = {.computeMajor = cards[i].sm / 10,
                                  .computeMinor = cards[i].sm % 10,
                                  .maxThreadsPerBlock = 1024,
                                  .maxThreadsPerMultiprocessor = cards[i].threads,
                                  .regsPerBlock = 65536,
                                  .regsPerMultiprocessor = 65536,
                                  .warpSize = 32,
                                  .sharedMemPerBlock = 49152,
                                  .sharedMemPerMultiprocessor = shared,
                                  .numSms = 1,
                                  .sharedMemPerBlockOptin = shared - reserved,
                                  .reservedSharedMemPerBlock = reserved};
        for (int threads = 1; threads <= 1024; threads += 31)
            for (int registers = 1; registers <= 255; registers += 7)
                for (int bytes = 0; bytes < 250000; bytes += 97 + bytes / 8) {
                    tg_occupancy ours = {.size = sizeof ours};
                    assert_ok(tg_estimate_occupancy(cards[i].arch, threads, registers, bytes, &ours));
                    if (ours.blocks != blocks_by_nvidia(&card, threads, registers, bytes))
                        fail_msg("%s, %d threads, %d registers, %d bytes: %d blocks", cards[i].arch, threads,
                                 registers, bytes, ours.blocks);
                }
    }
}
#else
static void occupancy_agrees_with_nvidias_calculator(void **state)
{
    (void)state;
    skip();
}
#endif

static void a_kernels_config_asks_for_it_again(void **state)
{
    (void)state;
    static const int sizes[][3] = {{4096, 4096, 4096}, {7, 4096, 14336}, {129, 65, 33}, {64, 64, 16384}};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        tg_problem problem = tg_problem_init(TG_BF16, sizes[i / 2][0], sizes[i / 2][1], sizes[i / 2][2]);
        tg_config open = tg_config_init(), settled = tg_config_init();
        open.arch = i % 2 ? "sm_80" : "sm_90a";
        tg_kernel *chosen, *again;
        assert_ok(tg_kernel_from_problem(&chosen, &problem, &open));
        assert_ok(tg_kernel_get_config(chosen, &settled));
        assert_true(settled.recipe && settled.tile_m && settled.tile_n && settled.tile_k && settled.stages);
        bool overlapped = strstr(tg_kernel_source(chosen), ", followed");
        assert_int_equal(settled.dependent_launch, overlapped ? TG_AUTO : TG_OFF);
        assert_ok(tg_kernel_from_problem(&again, &problem, &settled));
        assert_string_equal(tg_kernel_source(chosen), tg_kernel_source(again));
        assert_contains(tg_kernel_reasons(chosen), "Chosen");
        tg_kernel_destroy(chosen);
        tg_kernel_destroy(again);
    }
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    static const char text[] = "tilegen 1\nkernel idle # as written\nlaunch warps 1\ngrid 1\n";
    tg_config config = tg_config_init();
    tg_occupancy occupancy = {.size = sizeof occupancy};
    tg_kernel *kernel;
    config.arch = "sm_80";
    assert_ok(tg_kernel_from_tile(&kernel, text, NULL, NULL, 0, &config));
    assert_string_equal(tg_kernel_source(kernel), text);
    assert_string_equal(tg_kernel_reasons(kernel), "");
    assert_fails(tg_kernel_get_config(kernel, &config), TG_ERROR_INPUT, "a tile kernel");
    assert_fails(tg_kernel_list_regions(kernel, NULL, NULL), TG_ERROR_INPUT, "not NULL");
    assert_fails(tg_kernel_list_layouts(NULL, NULL, NULL), TG_ERROR_INPUT, "not NULL");
    tg_kernel_destroy(kernel);
    assert_null(tg_kernel_source(NULL));
    assert_null(tg_kernel_reasons(NULL));
    assert_fails(tg_estimate_occupancy("sm_80", 0, 32, 0, &occupancy), TG_ERROR_INPUT, "1 to 1024 threads");
    assert_fails(tg_estimate_occupancy("sm_80", 32, 256, 0, &occupancy), TG_ERROR_INPUT,
                 "1 to 255 registers");
    assert_fails(tg_estimate_occupancy(NULL, 32, 32, 0, &occupancy), TG_ERROR_INPUT, "unknown target");
    assert_fails(tg_assemble(NULL, "sm_80", 0, NULL, NULL), TG_ERROR_INPUT, "not NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(occupancy_agrees_with_nvidias_calculator),
        cmocka_unit_test(a_kernels_config_asks_for_it_again),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
