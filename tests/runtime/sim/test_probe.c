/* hopper-gemm.ptx is a Hopper pipeline that the compiler did not write. It must run clean and give the
 * model's bits, and each way of spoiling it must be reported where it bites. */
#include <stdlib.h>

#include "harness.h"
#include "mutations.h"

enum { M = 256, N = 256, K = 320, TILES = 2, MAP_F16 = 6, SWIZZLE_128 = 3 };

static _Alignas(16) uint16_t a[M * K], b[N * K], d[M * N];
static float expected[M * N];
static char *probe;

static TensorMap map_of(void *data, uint64_t rows, uint64_t columns, uint32_t box_rows)
{
    return encoded_map(MAP_F16, 2, data, (uint64_t[]){columns, rows}, (uint64_t[]){2 * columns},
                       (uint32_t[]){64, box_rows}, SWIZZLE_128);
}

static tg_status run_probe(const char *ptx, Trial *trial)
{
    TensorMap maps[] = {map_of(a, M, K, 128), map_of(b, N, K, 256), map_of(d, M, N, 64)};
    uint32_t tiles = TILES, steps = K / 64;
    void *arguments[] = {&maps[0], &maps[1], &maps[2], &tiles, &steps};
    SimRegion regions[] = {{"A", a, sizeof a, 1, 0, 1, 0, false},
                           {"B", b, sizeof b, 1, 0, 1, 0, false},
                           {"D", d, sizeof d, 1, 0, 1, 0, true}};
    Trial own = *trial;
    own.threads = 384;
    own.shared_bytes = 213120;
    own.arguments = arguments;
    own.regions = regions;
    own.region_count = COUNT_OF(regions);
    memset(d, 0xff, sizeof d);
    tg_status status = run_module(&own, ptx);
    trial->stats = own.stats;
    return status;
}

static int count_wrong(void)
{
    int wrong = 0;
    for (int i = 0; i < M * N; i++)
        wrong += element_load(TG_F16, d, i) != expected[i];
    return wrong;
}

static int compute_expected(void **state)
{
    static float a_values[M * K], b_values[N * K];
    size_t size;
    (void)state;
    probe = read_file("hopper-gemm.ptx", &size);
    fill_randomly(TG_F16, a, M * K);
    fill_randomly(TG_F16, b, N * K);
    for (int i = 0; i < M * K; i++)
        a_values[i] = (float)element_load(TG_F16, a, i);
    for (int i = 0; i < N * K; i++)
        b_values[i] = (float)element_load(TG_F16, b, i);
    for (int i = 0; i < M * N; i++)
        expected[i] =
            (float)element_round(TG_F16, tc_dot(a_values + i / N * K, b_values + i % N * K, K, 0, 0));
    return 0;
}

static int free_probe(void **state)
{
    (void)state;
    free(probe);
    return 0;
}

static void the_probe_gives_the_models_bits_under_any_schedule(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 6; seed++) {
        Trial trial = {.settings.seed = seed, .blocks = 1 + seed / 3};
        assert_ok(run_probe(probe, &trial));
        assert_int_equal(count_wrong(), 0);
        assert_int_equal(trial.stats.global_read_bytes, sizeof a + TILES * sizeof b);
        assert_int_equal(trial.stats.global_written_bytes, sizeof d);
        assert_int_equal(trial.stats.shared_accesses, M * N * 2 / 128);
        assert_int_equal(trial.stats.bank_conflicts, 0);
    }
}

/* `report` and `place` are words that the report must have, or NULL if the change does no harm. */
typedef struct Mutation {
    const char *old;
    int index;
    const char *replacement; /* NULL takes the line away */
    const char *report, *place;
} Mutation;

static const Mutation mutations[] = {
    /* Waits. */
    {"mbarrier.try_wait", 0, NULL, "too many arrivals", "mbarrier.arrive.expect_tx"},
    {"mbarrier.try_wait", 1, NULL, "shared offset", "wgmma.mma_async"},
    {"wgmma.wait_group", 0, NULL, "wait for the wgmma group", "cp.async.bulk.tensor"},
    {"wgmma.wait_group", 1, NULL, "%f41 is in flight", "cvt.rn.f16x2.f32"},
    {"wait_group.sync.aligned 1", 0, "wait_group.sync.aligned 2", "wait for the wgmma group",
     "cp.async.bulk.tensor"},
    {"wait_group.sync.aligned 1", 0, "wait_group.sync.aligned 0", NULL, NULL},
    {"wgmma.commit_group", 0, NULL, "wait for the wgmma group", "cp.async.bulk.tensor"},
    {"cp.async.bulk.wait_group", 0, NULL, "wait for the bulk group", "stmatrix"},
    {"cp.async.bulk.wait_group", 1, NULL, "the block exits while", "bulk_group"},
    {"cp.async.bulk.commit_group", 0, NULL, "wait for the bulk group", "stmatrix"},

    /* Barriers and arrivals. */
    {"bar.sync", 0, NULL, "a barrier must come between", "mbarrier.try_wait"},
    {"bar.sync", 1, NULL, "wait for the bulk group", "stmatrix"},
    {"bar.sync", 2, NULL, "shared offset", "bulk_group"},
    {"mbarrier.init", 1, NULL, "no mbarrier has been initialised at shared offset 213056",
     "mbarrier.try_wait"},
    {"mbarrier.arrive.expect_tx", 0, NULL, "deadlock", "lacks 1 of 1 arrivals and -49152 bytes"},
    {"mbarrier.arrive.shared", 0, NULL, "deadlock", "lacks 8 of 8 arrivals"},
    {"mbarrier.arrive.shared", 1, NULL, "deadlock", "lacks 8 of 8 arrivals"},
    {"[%r12], 8", 0, "[%r12], 9", "deadlock", "lacks 1 of 9 arrivals"},
    {"[%r12], 8", 0, "[%r12], 7", "wait for the wgmma group", "cp.async.bulk.tensor"},
    {"setmaxnreg.dec", 0, NULL, "deadlock", "for 232 registers a thread, with 168 now"},

    /* Fences. The one after the inits matters only to other blocks, and the probe has no cluster. */
    {"fence.mbarrier_init", 0, NULL, NULL, NULL},
    {"fence.proxy.async", 0, NULL, "missing proxy fence", "stmatrix"},
    {"wgmma.fence", 0, NULL, "missing wgmma.fence", "wgmma.mma_async"},

    /* Phases. */
    {"mov.b32 %r18, 1", 0, "mov.b32 %r18, 0", "deadlock", "parity 0 of the mbarrier at shared offset 213056"},
    {"mov.b32 %r38, 0", 0, "mov.b32 %r38, 1", "shared offset", "warp"},
    {"xor.b32 %r18", 0, NULL, "too many arrivals", "mbarrier.arrive.expect_tx"},
    {"xor.b32 %r38", 0, NULL, "race at shared offset", "wgmma.mma_async"},

    /* Byte counts. */
    {"[%r26], 49152", 0, "[%r26], 49168", "deadlock", "lacks 0 of 1 arrivals and 16 bytes"},
    {"[%r26], 49152", 0, "[%r26], 49136", "deadlock", "lacks 0 of 1 arrivals and -16 bytes"},
    {"[%r26], 49152", 0, "[%r26], 16384", "without the 32768 bytes", "cp.async.bulk.tensor"},

    /* Addresses. */
    {"%r32, %r28, 16384", 0, "%r32, %r28, 16400", "misaligned", "cp.async.bulk.tensor"},
    {"%r32, %r28, 16384", 0, "%r32, %r28, 15360", "race at shared offset 15360", "cp.async.bulk.tensor"},
    {"%r209, %r8, 147456", 0, "%r209, %r8, 212992", "out-of-bounds", "stmatrix"},
    {"%r257, %r220, 8192", 0, "%r257, %r220, 8200", "misaligned", "stmatrix"},
    {"%r257, %r220, 8192", 0, "%r257, %r220, 0", "which nothing has written", "bulk_group"},
    {"%r178, %r174, 16384", 0, "%r178, %r174, 17408", "shared offset 49152", "wgmma.mma_async"},
};

static void each_mutation_is_reported_or_harmless(void **state)
{
    (void)state;
    int failures = 0;
    for (const Mutation *change = mutations; change < mutations + COUNT_OF(mutations); change++) {
        char *ptx = change->replacement ? mutate(probe, change->old, change->index, change->replacement)
                                        : remove_line(probe, change->old, change->index);
        assert_non_null(ptx);
        for (unsigned seed = 0; seed < 3; seed++) {
            tg_status status = run_probe(ptx, &(Trial){.settings.seed = seed});
            const char *report = status == TG_OK ? "nothing" : tg_last_error();
            if (change->report ? status == TG_ERROR_DEVICE && strstr(report, change->report) &&
                                     strstr(report, change->place)
                               : status == TG_OK && count_wrong() == 0)
                continue;
            print_error("'%s' #%d with seed %u reported %s\n", change->old, change->index, seed, report);
            failures++;
        }
        free(ptx);
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probe_gives_the_models_bits_under_any_schedule),
        cmocka_unit_test(each_mutation_is_reported_or_harmless),
    };
    return cmocka_run_group_tests(tests, compute_expected, free_probe);
}
