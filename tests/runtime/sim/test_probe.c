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
    return tensor_map(MAP_F16, 2, data, (uint64_t[]){columns, rows}, (uint64_t[]){2 * columns},
                      (uint32_t[]){64, box_rows}, SWIZZLE_128);
}

/* The tensors are `m` rows high and `k` deep within their buffers' first bytes. */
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probe_gives_the_models_bits_under_any_schedule),
    };
    return cmocka_run_group_tests(tests, compute_expected, free_probe);
}
