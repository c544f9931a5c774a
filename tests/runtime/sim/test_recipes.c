/* Takes each wait, barrier and fence out of generated kernels in turn. Each loss must be reported, or leave
 * the result as it was under every schedule tried. The link wraps sim_driver, so that the library's own
 * launch runs the spoiled text. */
#include <stdlib.h>

#include "harness.h"
#include "mutations.h"
#include "runtime/sim/ptx.h"

enum { M = 192, N = 128, K = 640, SEEDS = 3, MOST_WORDS = 5 };

static _Alignas(16) uint16_t a[M * K], b[K * N];
static _Alignas(16) float d[M * N], expected[M * N];
static const char *spoiled;

const Driver *__real_sim_driver(void);
const Driver *__wrap_sim_driver(void);

static DriverResult launch_spoiled(const LaunchConfig *config, DriverFunction function, void **arguments,
                                   void **extra)
{
    const Driver *driver = __real_sim_driver();
    PtxModule *module = NULL;
    if (spoiled)
        assert_ok(ptx_parse(spoiled, &module));
    if (module && strcmp(module->programs->name, ((const Program *)function)->name) == 0) {
        module->programs->allowed_dynamic_shared = (int)config->shared_bytes;
        function = (DriverFunction)module->programs;
    }
    DriverResult result = driver->launch(config, function, arguments, extra);
    ptx_free(module);
    return result;
}

const Driver *__wrap_sim_driver(void)
{
    static Driver driver;
    driver = *__real_sim_driver();
    driver.launch = launch_spoiled;
    return &driver;
}

static tg_problem problem_of(void)
{
    tg_problem problem = tg_problem_init(TG_F16, M, N, K);
    problem.a = a;
    problem.b = b;
    problem.d = d;
    problem.out_dtype = TG_F32;
    return problem;
}

static tg_status multiply(tg_config config, uint64_t seed, char **ptx)
{
    tg_problem problem = problem_of();
    tg_plan *plan;
    size_t size;
    const char *text;
    assert_ok(tg_sim_create(
        &config.sim, &(tg_sim_settings){.size = sizeof(tg_sim_settings), .seed = seed, .sm_count = 1}));
    assert_ok(tg_plan_create(&plan, &problem, &config));
    if (ptx) {
        assert_ok(tg_kernel_emit(tg_plan_kernel(plan, M), TG_EMIT_PTX, &text, &size));
        *ptx = strdup(text);
    }
    size = tg_plan_workspace_size(plan);
    void *workspace = size ? aligned_alloc(256, (size_t)round_up((int64_t)size, 256)) : NULL;
    memset(d, 0xff, sizeof d);
    tg_status status = tg_plan_launch(plan, &problem, workspace, size, NULL);
    free(workspace);
    tg_plan_destroy(plan);
    tg_sim_destroy(config.sim);
    return status;
}

/* The loss of a `vital` statement must always be reported, with one of the words. */
static const struct {
    const char *opcode;
    bool vital;
    const char *words[MOST_WORDS];
} statements[] = {
    {"mbarrier.try_wait",
     true,
     {"race at", "nothing has written", "too many arrivals", "expect_tx must count",
      "the block exits while"}},
    {"mbarrier.arrive.expect_tx", true, {"deadlock"}},
    {"mbarrier.arrive.shared", false, {"deadlock"}},
    {"wgmma.fence", true, {"missing wgmma.fence"}},
    {"wgmma.commit_group", true, {"wait for the wgmma group", "in flight"}},
    {"wgmma.wait_group", true, {"wait for the wgmma group", "in flight"}},
    {"cp.async.commit_group", false, {"wait for the cp.async group"}},
    {"cp.async.wait_group", true, {"wait for the cp.async group"}},
    {"cp.async.wait_all", false, {"wait for the cp.async group"}},
    {"cp.async.bulk.commit_group", true, {"wait for the bulk group"}},
    {"cp.async.bulk.wait_group", false, {"wait for the bulk group"}},
    {"bar.sync",
     false,
     {"race ", "nothing has written", "a barrier must come between", "missing proxy fence"}},
    {"bar.warp.sync", false, {"race at"}},
    {"bar.arrive", false, {"deadlock"}},
    {"barrier.sync", false, {"a barrier must come between", "not ordered after its init", "deadlock"}},
    {"barrier.cluster.arrive",
     false,
     {"race ", "nothing has written", "a barrier must come between", "with a cluster barrier",
      "without having arrived"}},
    {"barrier.cluster.wait",
     false,
     {"a barrier must come between", "with a cluster barrier", "not ordered after its init",
      "without having waited"}},
    {"fence.proxy.async", false, {"missing proxy fence"}},
    {"fence.mbarrier_init", false, {"not ordered after its init"}},
    {"griddepcontrol.wait", true, {"before griddepcontrol.wait"}},
};

static bool says_one_of(const char *report, const char *const words[MOST_WORDS])
{
    for (int i = 0; i < MOST_WORDS && words[i]; i++)
        if (strstr(report, words[i]))
            return strstr(report, "PTX line ");
    return false;
}

/* A later commit covers one that is lost, if no buffer is reused in between. A block's last held slices reuse
 * none, and nor do slices that have no wait between them. */
static bool is_vital(const char *ptx, int kind, int index)
{
    const char *opcode = statements[kind].opcode;
    if (strcmp(opcode, "cp.async.bulk.commit_group") != 0)
        return statements[kind].vital;
    const char *next = strstr(ptx, opcode), *wait = NULL;
    for (int i = 0; i <= index; i++) {
        wait = strstr(next, "cp.async.bulk.wait_group");
        next = strstr(next + 1, opcode);
    }
    return !strstr(ptx, "held_until") && (!next || wait < next);
}

/* Returns whether the loss was reported. */
static bool try_without(const tg_config *config, int kind, int index, bool vital)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        if (multiply(*config, seed, NULL) != TG_OK) {
            if (!says_one_of(tg_last_error(), statements[kind].words))
                fail_msg("without %s #%d: %s", statements[kind].opcode, index, tg_last_error());
            return true;
        }
        if (vital || memcmp((const void *)d, (const void *)expected, sizeof d) != 0)
            fail_msg("without %s #%d, seed %d draws no report", statements[kind].opcode, index, (int)seed);
    }
    return false;
}

static void spoil_in_turn(void **state)
{
    tg_config config = *(const tg_config *)*state;
    char *ptx, *mutant;
    int reported = 0;
    config.size = sizeof config;
    spoiled = NULL;
    assert_ok(multiply(config, 0, &ptx));
    memcpy(expected, d, sizeof d);
    for (int kind = 0; kind < COUNT_OF(statements); kind++) {
        for (int index = 0; (spoiled = mutant = remove_line(ptx, statements[kind].opcode, index)); index++) {
            reported += try_without(&config, kind, index, is_vital(ptx, kind, index));
            free(mutant);
        }
    }
    free(ptx);
    assert_true(reported > 0);
}

#define RECIPE_TEST(name, ...)                                                                               \
    {                                                                                                        \
        name, spoil_in_turn, .initial_state = &(tg_config)                                                   \
        {                                                                                                    \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }
#define TILE .tile_m = 64, .tile_n = 64

int main(void)
{
    fill_randomly(TG_F16, a, COUNT_OF(a));
    fill_randomly(TG_F16, b, COUNT_OF(b));
    const struct CMUnitTest tests[] = {
        RECIPE_TEST("simt", .recipe = TG_RECIPE_SIMT, .arch = "sm_75", TILE),
        RECIPE_TEST("wmma", .recipe = TG_RECIPE_WMMA, .arch = "sm_80", TILE),
        RECIPE_TEST("mma", .recipe = TG_RECIPE_MMA, .arch = "sm_80", TILE, .stages = 3),
        RECIPE_TEST("wgmma", .recipe = TG_RECIPE_WGMMA, TILE, .stages = 3, .dependent_launch = TG_ON),
        RECIPE_TEST("held slices", .recipe = TG_RECIPE_WGMMA, TILE, .tile_k = 64, .stages = 8,
                    .ping_pong = TG_OFF, .split_k = 1, .stream_k = TG_OFF, .cluster_m = 1, .cluster_n = 1),
        RECIPE_TEST("ping-pong", .recipe = TG_RECIPE_WGMMA, TILE, .stages = 3, .ping_pong = TG_ON),
        RECIPE_TEST("multicast", .recipe = TG_RECIPE_WGMMA, TILE, .stages = 3, .cluster_n = 2),
        RECIPE_TEST("split", .recipe = TG_RECIPE_WGMMA, TILE, .stages = 3, .split_k = 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
