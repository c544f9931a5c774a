/* The simulator as a device: what it refuses, its limits, its schedule and its progress. */
#include <stdlib.h>

#include "harness.h"

#define HEAD ".version 8.0\n.target sm_80\n.address_size 64\n"

static void what_it_cannot_run_is_refused_by_name_and_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\n\ntex.1d.v4.s32.s32 {r0, r1, r2, r3}, [d0, {r0}];",
         "PTX line 4: the simulator does not run 'tex.1d.v4.s32.s32'"},
        {"add.cc.u32 r0, r1, r2;", "does not run 'add.cc.u32'"},
        {"add.rn.rz.f32 r0, r1, r2;", "does not run 'add.rn.rz.f32'"},
        {"add.u32 r0, r1;", "expected ',', found ';'"},
        {"add.u32 r0, r1, r300;", "'r300' is no register"},
        {"mov.u32 r0, %clock;", "'%clock' is no register"},
        {"mov.u32 %tid.x, 0;", "cannot be written"},
        {"@r0 ret;", "'r0' must be a predicate"},
        {"{ inner: ret; }\nbra inner;", "PTX line 3: there is no label 'inner'"},
        {"a: a: ret;", "'a' is declared twice"},
        {"mov.u64 d0, 18446744073709551616;", "an integer of at most 64 bits"},
        {"mov.f32 r0, 0f3f80;", "a floating-point constant"},
        {".param .b32 argument;", "found '.param'"},
        {"/* open", "this comment never ends"},
        {"{", "the text ends"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(run_body(&(Trial){0}, "%s", cases[i][0]), TG_ERROR_INPUT, cases[i][1]);
    assert_fails(run_body(&(Trial){.target = "sm_75"}, "cp.async.wait_all;"), TG_ERROR_INPUT,
                 "needs sm_80, and the target is sm_75");
    assert_fails(run_body(&(Trial){.target = "sm_90"}, "wgmma.fence.sync.aligned;"), TG_ERROR_INPUT,
                 "needs the target sm_90a");
    assert_fails(run_module(&(Trial){0}, HEAD ".func f() { ret; }"), TG_ERROR_INPUT, "PTX line 4");
    assert_fails(run_module(&(Trial){0}, "\177ELF"), TG_ERROR_INPUT, "PTX line 1");
}

static void a_launch_is_held_to_the_cards_and_the_kernels_limits(void **state)
{
    (void)state;
    const char *plain = HEAD ".entry k() .maxntid 128 { ret; }";
    assert_ok(run_module(&(Trial){.threads = 100, .shared_bytes = 166912}, plain));
    assert_fails(run_module(&(Trial){.threads = 129}, plain), TG_ERROR_INPUT, "limit of 128 threads");
    assert_fails(run_module(&(Trial){.shared_bytes = 166913}, plain), TG_ERROR_INPUT,
                 "166913 bytes of shared memory, and sm_80 has 166912");
    assert_fails(run_module(&(Trial){.cluster = 2}, plain), TG_ERROR_INPUT, "over the limit of 1");
    assert_ok(run_module(&(Trial){.settings.card = "sm_90", .shared_bytes = 200000, .cluster = 2}, plain));
    assert_fails(run_module(&(Trial){.settings.card = "sm_75"}, plain), TG_ERROR_INPUT,
                 "does not run on the simulated sm_75");
    assert_fails(run_module(&(Trial){0}, HEAD ".entry k() .reqntid 64 { ret; }"), TG_ERROR_INPUT,
                 "requires blocks of 64 x 1 x 1");
    assert_fails(run_body(&(Trial){.settings.card = "sm_100"}, "ret;"), TG_ERROR_INPUT,
                 "a kernel for sm_90a does not run");
    assert_fails(run_body(&(Trial){.cluster = 2, .blocks = 3}, "ret;"), TG_ERROR_INPUT,
                 "does not divide into clusters");
    assert_fails(run_body(&(Trial){.cluster = 16}, "ret;"), TG_ERROR_INPUT, "over the limit of 8");
}

static void a_tensor_map_is_held_to_the_drivers_rules(void **state)
{
    (void)state;
    static const struct {
        int offset;
        uint64_t columns, pitch;
        uint32_t box[2];
        const char *words;
    } cases[] = {
        {8, 64, 128, {64, 8}, "global address"}, {0, 0, 128, {64, 8}, "size is 0"},
        {0, 64, 130, {64, 8}, "stride is 130"},  {0, 64, 128, {64, 257}, "box size is 257"},
        {0, 64, 128, {60, 8}, "is 120"},         {0, 64, 128, {128, 8}, "at most the swizzle's width"}};
    TensorMap map;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(sim_driver()->encode_tensor_map(&map, 6, 2, in.u8 + cases[i].offset,
                                                         (uint64_t[]){cases[i].columns, 8}, &cases[i].pitch,
                                                         cases[i].box, (uint32_t[]){1, 1}, 0, 3, 0, 0),
                         DRIVER_INVALID_VALUE);
        assert_contains(tg_last_error(), cases[i].words);
    }
    map = encoded_map(6, 2, &in, (uint64_t[]){64, 8}, (uint64_t[]){128}, (uint32_t[]){64, 8}, 3);
    assert_ok(run_body(&(Trial){.map = &map}, "cp.async.bulk.prefetch.tensor.2d.L2.global [map, {8, 1}];"));
    assert_fails(run_body(&(Trial){.map = &map}, "cp.async.bulk.prefetch.tensor.2d.L2.global [map, {4, 1}];"),
                 TG_ERROR_DEVICE, "misaligned box");
    assert_fails(run_body(&(Trial){.map = &map}, "cp.async.bulk.prefetch.tensor.1d.L2.global [map, {0}];"),
                 TG_ERROR_DEVICE, "has 2 dimensions");
    assert_fails(run_body(&(Trial){0}, "prefetch.tensormap [map];"), TG_ERROR_DEVICE,
                 "not that of a tensor map");
    assert_fails(
        run_body(&(Trial){0},
                 ".local .align 64 .b8 copy[128]; cvta.local.u64 d0, copy; prefetch.tensormap [d0];"),
        TG_ERROR_DEVICE, "a copy in local memory");
}

static void bad_settings_are_refused(void **state)
{
    (void)state;
    tg_sim *sim;
    assert_fails(tg_sim_create(NULL, NULL), TG_ERROR_INPUT, "NULL");
    assert_fails(tg_sim_create(&sim, &(tg_sim_settings){0}), TG_ERROR_INPUT, "size field is 0");
    assert_fails(tg_sim_create(&sim, &(tg_sim_settings){.size = sizeof(tg_sim_settings), .card = "h100"}),
                 TG_ERROR_INPUT, "no card 'h100': use sm_75");
    assert_fails(tg_sim_create(&sim, &(tg_sim_settings){.size = sizeof(tg_sim_settings), .sm_count = -1}),
                 TG_ERROR_INPUT, "sm_count is -1");
    assert_null(sim);
    assert_ok(tg_sim_create(&sim, NULL));
    assert_fails(tg_sim_get_stats(sim, &(tg_sim_stats){0}), TG_ERROR_INPUT, "size field is 0");
    tg_sim_destroy(sim);
    tg_sim_destroy(NULL);
}

static void a_kernel_that_never_ends_is_stopped(void **state)
{
    (void)state;
    assert_fails(run_body(&(Trial){.settings.max_steps = 100000}, "forever: add.u32 r0, r0, 1; bra forever;"),
                 TG_ERROR_DEVICE, "limit of 100000 warp instructions");
}

static void the_seed_decides_the_order_of_warps(void **state)
{
    (void)state;
    enum { WARPS = 16 };
    uint32_t orders[3][WARPS];
    for (int run = 0; run < 3; run++) {
        assert_ok(run_body(&(Trial){.settings.seed = run == 2, .threads = 32 * WARPS},
                           "elect.sync _|p0, -1; @!p0 ret; atom.global.add.u32 r0, [out+1024], 1; "
                           "mad.wide.u32 d0, r0, 4, out; st.global.u32 [d0], warp;"));
        memcpy(orders[run], &out, sizeof orders[run]);
    }
    assert_memory_equal(orders[0], orders[1], sizeof orders[0]);
    assert_memory_not_equal(orders[0], orders[2], sizeof orders[0]);
}

static void a_block_that_waits_for_a_later_one_hangs_on_too_few_sms(void **state)
{
    (void)state;
    const char *code = "setp.eq.u32 p0, rank, 3; @p0 st.release.gpu.u32 [out], 1; w: ld.acquire.gpu.u32 r0, "
                       "[out]; setp.eq.u32 p0, r0, 0; @p0 bra w;";
    assert_ok(run_body(&(Trial){.settings.sm_count = 2, .blocks = 4}, "%s", code));
    assert_fails(run_body(&(Trial){.settings.sm_count = 1, .blocks = 4}, "%s", code), TG_ERROR_DEVICE,
                 "deadlock");
}

typedef struct Reports {
    int count;
    double first, last;
} Reports;

/* Ends the kernel, so that the test takes as long on any machine. */
static void note_progress(void *user, double fraction, double seconds_left)
{
    Reports *reports = user;
    if (reports->count++ == 0) {
        reports->first = fraction;
        assert_true(seconds_left > 3600);
    }
    reports->last = fraction;
    in.u32[0] = 1;
}

static void a_long_job_says_so_in_its_first_report(void **state)
{
    (void)state;
    Reports reports = {0};
    in.u32[0] = 0;
    sim_expect_work(1e18);
    assert_ok(
        run_body(&(Trial){.settings = {.progress = note_progress, .user = &reports}},
                 "w: fma.rn.f32 r1, r2, r2, r2; ld.global.u32 r0, [in]; setp.eq.u32 p0, r0, 0; @p0 bra w;"));
    assert_true(reports.first > 0 && reports.first < 1e-6);
    assert_true(reports.last == 1);
}

static tg_sim *shared_sim;
static DriverKernel shared_kernel;

static void launch_on_own_allocation(int index)
{
    const Driver *driver = sim_driver();
    DevicePointer address = 0, beyond;
    DriverContext popped;
    uint32_t value = (uint32_t)index, got = 0;
    LaunchConfig config = {{1, 1, 1}, {1, 1, 1}, 0, NULL, NULL, 0};
    REQUIRE(driver->context_push(sim_context(shared_sim)) == DRIVER_OK &&
            driver->allocate(&address, 4) == DRIVER_OK);
    REQUIRE(driver->launch(&config, (DriverFunction)shared_kernel, (void *[]){&address, &value}, NULL) ==
            DRIVER_OK);
    REQUIRE(driver->download(&got, address, 4) == DRIVER_OK && got == value);
    beyond = address + 4;
    REQUIRE(driver->launch(&config, (DriverFunction)shared_kernel, (void *[]){&beyond, &value}, NULL) ==
            DRIVER_LAUNCH_FAILED);
    REQUIRE(driver->free(address) == DRIVER_OK && driver->context_pop(&popped) == DRIVER_OK);
}

static void threads_share_a_simulator_and_a_kernel(void **state)
{
    (void)state;
    const Driver *driver = sim_driver();
    DriverLibrary library;
    tg_sim_stats stats = {.size = sizeof stats};
    assert_ok(tg_sim_create(&shared_sim, NULL));
    assert_int_equal(
        driver->library_load(
            &library,
            HEAD ".entry k(.param .u64 to, .param .u32 value) { .reg .b64 a; .reg .b32 v;"
                 "ld.param.u64 a, [to]; ld.param.u32 v, [value]; st.u32 [a], v; } .entry other() { trap; }",
            NULL, NULL, 0, NULL, NULL, 0),
        DRIVER_OK);
    assert_int_equal(driver->library_kernel(&shared_kernel, library, "absent"), DRIVER_NOT_FOUND);
    assert_int_equal(driver->library_kernel(&shared_kernel, library, "k"), DRIVER_OK);
    run_on_small_stacks(launch_on_own_allocation, 8);
    assert_ok(tg_sim_get_stats(shared_sim, &stats));
    assert_int_equal(stats.launches, 16);
    assert_int_equal(stats.global_written_bytes, 32);
    tg_sim_destroy(shared_sim);
    driver->library_unload(library);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_it_cannot_run_is_refused_by_name_and_line),
        cmocka_unit_test(a_launch_is_held_to_the_cards_and_the_kernels_limits),
        cmocka_unit_test(a_tensor_map_is_held_to_the_drivers_rules),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(a_kernel_that_never_ends_is_stopped),
        cmocka_unit_test(the_seed_decides_the_order_of_warps),
        cmocka_unit_test(a_block_that_waits_for_a_later_one_hangs_on_too_few_sms),
        cmocka_unit_test(a_long_job_says_so_in_its_first_report),
        cmocka_unit_test(threads_share_a_simulator_and_a_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
