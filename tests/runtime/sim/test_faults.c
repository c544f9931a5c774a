/* Small kernels in pairs: sound as written, and reported once the part between < and > is replaced. */
#include <stdlib.h>

#include "harness.h"

typedef struct Pair {
    const char *code, *spoiled, *report;
    unsigned threads, cluster, blocks;
} Pair;

static void check_pairs(const Pair *pairs, int count)
{
    int failures = 0;
    for (const Pair *pair = pairs; pair < pairs + count; pair++) {
        const char *open = strchr(pair->code, '<'), *close = strchr(open, '>');
        for (int run = 0; run < 12; run++) {
            bool sound = run % 2 == 0;
            Trial trial = {.settings.seed = (uint64_t)run / 2,
                           .threads = pair->threads,
                           .cluster = pair->cluster,
                           .blocks = pair->blocks};
            tg_status status = run_body(&trial,
                                        "mad.lo.u32 r0, tid, 16, smem; setp.eq.u32 p0, tid, 0; setp.eq.u32 "
                                        "p1, warp, 0; add.u32 r9, smem, 65528;\n%.*s%.*s%s",
                                        (int)(open - pair->code), pair->code,
                                        sound ? (int)(close - open - 1) : (int)strlen(pair->spoiled),
                                        sound ? open + 1 : pair->spoiled, close + 1);
            if (sound ? status == TG_OK : status == TG_ERROR_DEVICE && strstr(tg_last_error(), pair->report))
                continue;
            print_error("%s\nrun %d reported %s\n", pair->code, run, status ? tg_last_error() : "nothing");
            failures++;
            break;
        }
    }
    assert_int_equal(failures, 0);
}

#define CHECK_PAIRS(...)                                                                                     \
    (void)state;                                                                                             \
    static const Pair pairs[] = {__VA_ARGS__};                                                               \
    check_pairs(pairs, COUNT_OF(pairs))

#define WAIT(parity)                                                                                         \
    "{ .reg .pred q; w: mbarrier.try_wait.parity.shared.b64 q, [r9], " #parity "; @!q bra w; }"
#define INIT(count) "@p0 mbarrier.init.shared.b64 [r9], " #count "; bar.sync 0;"
#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"
#define TO_PEER                                                                                              \
    "xor.b32 r1, rank, 1; mapa.shared::cluster.u32 r2, r0, r1; mapa.shared::cluster.u32 r3, r9, r1;"
#define FILL "st.shared.v2.b64 [r0], {0, 0};"
#define DESCRIBE "cvt.u64.u32 d0, smem; bfe.u64 d0, d0, 4, 14;"
#define READY FILL "fence.proxy.async; bar.sync 0;" DESCRIBE
#define FENCE "wgmma.fence.sync.aligned;"
#define WGMMA                                                                                                \
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r10, r11, r12, r13}, {r4, r5, r6, r7}, d0, 1, 1, "   \
    "1, 0;"
#define DRAIN "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"

static void addresses(void **state)
{
    CHECK_PAIRS({"ld.global.v2.u32 {r1, r2}, [in+<131064>];", "131072", "offset 131072 from", .threads = 32},
                {"ld.global.u32 r1, [in+<4>];", "2", "misaligned", .threads = 32},
                {"ld.global.u32 r1, [<in>];", "0", "out-of-bounds read of 4 bytes at global address 0",
                 .threads = 32},
                {"st.global.u32 [<out>], 1;", "in+8", "read-only", .threads = 32},
                {"st.shared.u32 [smem+<65532>], 1;", "65536",
                 "at shared offset 65536: the block has 65536 bytes", .threads = 32},
                {"st.shared.u32 [smem+<0>], 1;", "-4", "at shared offset -4", .threads = 32},
                {"st.shared.v4.u32 [r0+<16>], {1, 2, 3, 4};", "8", "not a multiple of 16", .threads = 32},
                {".local .b32 depot[2]; st.local.u32 [depot+<4>], 1;", "8", "local offset 8", .threads = 32},
                {"cp.async.ca.shared.global [r0], [in], <8>;", "2", "cannot copy 2 bytes", .threads = 32},
                {"cp.async.cg.shared.global [r0], [in+<16>], 16;", "8", "misaligned", .threads = 32},
                {"st.shared.u16 [r0], 1; ld.shared.<u16> r1, [r0];", "u32",
                 "offset 2, which nothing has written", .threads = 32},
                {INIT(1) "@p0 st.shared.u32 [r9+<-4>], 0;", "4", "touches the mbarrier", .threads = 32},
                {CLUSTER_SYNC TO_PEER "st.<shared::cluster>.u32 [r2], 0;" CLUSTER_SYNC, "shared",
                 "outside this block", .cluster = 2},
                {"wmma.load.a.sync.aligned.row.m16n16k16.bf16 {r1, r2, r3, r4}, [in], <24>;", "20",
                 "misaligned", .threads = 32});
}

static void races(void **state)
{
    CHECK_PAIRS(
        {FILL "<bar.sync 0;> xor.b32 r1, r0, 512; st.shared.u32 [r1], 1;", "",
         "this write is not ordered after the write", .threads = 64},
        {FILL "bar.sync 0; xor.b32 r1, r0, 512; ld.shared.u32 r2, [r1]; <bar.sync 0;>" FILL,
         "bar.warp.sync -1;", "race", .threads = 64},
        {FILL "<bar.warp.sync -1;> xor.b32 r1, r0, 16; ld.shared.u32 r2, [r1];", "",
         "this read is not ordered after the write", .threads = 32},
        {"st.shared.u32 [smem], <7>;", "tid", "race at shared offset 0", .threads = 64},
        {"mad.lo.u32 r1, tid, <1>, smem; st.shared.u8 [r1], tid;", "0", "race", .threads = 64},
        {"@p0 st.shared.u32 [smem], 0; bar.sync 0; red.shared.add.u32 [smem], 1; <bar.sync 0;> ld.shared.u32 "
         "r1, [smem];",
         "", "race", .threads = 64},
        /* bar.arrive publishes, and learns nothing. */
        {FILL "@p1 bar.<sync> 1, 64; @!p1 bar.sync 1, 64; xor.b32 r1, r0, 512; ld.shared.u32 r2, [r1];",
         "arrive", "shared offset", .threads = 64},
        {"cp.async.cg.shared.global [r0], [in], 16; cp.async.commit_group; cp.async.wait_group <0>; "
         "ld.shared.u32 r1, [r0];",
         "1", "wait for the cp.async group", .threads = 32},
        {"cp.async.cg.shared.global [r0], [in], 16; <cp.async.commit_group;> cp.async.wait_group 0; "
         "ld.shared.u32 r1, [r0];",
         "", "wait for the cp.async group", .threads = 32},
        {"cp.async.cg.shared.global [r0], [in], 16; <cp.async.wait_all; bar.sync 0;> ld.shared.u32 r1, "
         "[smem];",
         "bar.sync 0; cp.async.wait_all;", "wait for the cp.async group", .threads = 64},
        {INIT(32) "@p1 cp.async.cg.shared.global [r0], [in], 16; @p1 "
                  "<cp.async.mbarrier.arrive.noinc.shared.b64> [r9];" WAIT(0) "ld.shared.u32 r1, [smem];",
         "mbarrier.arrive.shared.b64 _,", "wait for the cp.async group", .threads = 64},
        /* One lane speaks for its warp only after the warp has come together. */
        {FILL INIT(1) "@p1 ld.shared.u32 r1, [r0+512]; <bar.warp.sync -1;> @p0 mbarrier.arrive.shared.b64 _, "
                      "[r9];" WAIT(0) "@!p1 st.shared.u32 [r0], 1;",
         "", "race", .threads = 64},
        {FILL "<" CLUSTER_SYNC ">" TO_PEER "ld.shared::cluster.u32 r4, [r2];" CLUSTER_SYNC,
         "barrier.cluster.arrive.relaxed; barrier.cluster.wait;", "race", .cluster = 2},
        {FILL CLUSTER_SYNC TO_PEER "ld.shared::cluster.u32 r4, [r2]; <" CLUSTER_SYNC ">", "",
         "end with a cluster barrier", .cluster = 2},
        {"barrier.cluster.arrive.relaxed;" TO_PEER
         "<barrier.cluster.wait; st.shared::cluster.u32 [r2], 0;>" CLUSTER_SYNC,
         "st.shared::cluster.u32 [r2], 0; barrier.cluster.wait;", "may not have started", .cluster = 2},
        /* Warp 1 skips phase 0. The flag fixes the schedule, and orders nothing. */
        {INIT(1) "@!p1 bra late; @p0 mbarrier.arrive.shared.b64 _, [r9];" WAIT(
             0) "late: <bar.sync 0;> @!p1 bra look;"
                "@p0 mbarrier.arrive.shared.b64 _, [r9]; @p0 st.volatile.u32 [out], 1; ret;"
                "look: ld.volatile.u32 r1, [out]; setp.eq.u32 p3, r1, 0; @p3 bra look;" WAIT(1),
         "", "this wait for phase 1 is not ordered after the end of phase 0", .threads = 64},
        {INIT(32) CLUSTER_SYNC TO_PEER "mbarrier.arrive.shared::cluster.b64 _, [r3]; <" WAIT(0) ">", "",
         "end with a cluster barrier", .cluster = 2},
        {INIT(32) "<fence.mbarrier_init.release.cluster;> barrier.cluster.arrive.relaxed; "
                  "barrier.cluster.wait;" TO_PEER "mbarrier.arrive.shared::cluster.b64 _, [r3]; "
                  "barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
         "", "not ordered after its init", .cluster = 2});
}

/* Block 0 writes and raises a flag; block 1 waits for the flag and reads. */
#define HAND_OVER(raise, look)                                                                               \
    "setp.eq.u32 p2, rank, 0; @!p2 bra read; mad.wide.u32 d0, tid, 4, out; st.u32 [d0+64], 5; bar.sync 0; "  \
    "@!p0 ret;" raise "ret;"                                                                                 \
    "read: @!p0 bra ready; w:" look "ready: bar.sync 0; ld.u32 r1, [out+316];"
#define SPIN "setp.eq.u32 p3, r1, 0; @p3 bra w;"

static void global_races(void **state)
{
    CHECK_PAIRS(
        {"mad.wide.u32 d0, rank, <2>, out; @p0 st.u16 [d0], rank;", "0", "offset 0 from out", .blocks = 40},
        {"add.u32 r1, rank, 1; and.b32 r2, rank, <15>; mad.wide.u32 d0, r2, 16, out; bar.sync 0; @p0 st.u32 "
         "[d0], r1;",
         "7", "between blocks", 64, .blocks = 9},
        {"@p0 st.u32 [out], 1; <bar.sync 0;> ld.u32 r1, [out];", "", "a barrier must come between",
         .threads = 64},
        {"<red.add.u32> [out], rank;", "st.u32", "race", .blocks = 3},
        {HAND_OVER("<red.release.gpu.add.u32> [out], 1;", "ld.acquire.gpu.u32 r1, [out];" SPIN),
         "red.relaxed.gpu.add.u32", "and block (0, 0, 0), warp 1", 64, .blocks = 2},
        {HAND_OVER("st.release.gpu.u32 [out], 1;", "ld.<acquire.gpu>.u32 r1, [out];" SPIN), "acquire.cta",
         "a release and an acquire", 64, .blocks = 2},
        {HAND_OVER("<membar.gl;> st.volatile.u32 [out], 1;", "atom.acq_rel.gpu.or.b32 r1, [out], 0;" SPIN),
         "membar.cta;", "a release and an acquire", 64, .blocks = 2},
        {HAND_OVER("st.release.gpu.u32 [out], 1;",
                   "ld.relaxed.gpu.u32 r1, [out];" SPIN "<fence.acq_rel.gpu;>"),
         "", "a release and an acquire", 64, .blocks = 2});
}

#define STORE_OUT(from)                                                                                      \
    "@p0 cp.async.bulk.global.shared::cta.bulk_group [out], [" from "], 16; cp.async.bulk.commit_group;"
#define SEND "st.shared.v4.u32 [r0], {1, 1, 1, tid}; fence.proxy.async; bar.sync 0;" STORE_OUT("smem")
#define FETCH                                                                                                \
    "@p0 mbarrier.arrive.expect_tx.shared.b64 _, [r9], 16; @p0 "                                             \
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [out], 16, [r9];" WAIT(0)

static void bulk_copies_in_global_memory(void **state)
{
    CHECK_PAIRS({SEND "cp.async.bulk.<wait_group> 0; bar.sync 0; ld.u32 r1, [out];", "wait_group.read",
                 "without .read", .threads = 64},
                {SEND "<cp.async.bulk.wait_group 0; bar.sync 0;> @!p1 ld.u32 r1, [out];",
                 "bar.sync 0; cp.async.bulk.wait_group 0;", "without .read", .threads = 64},
                {SEND "cp.async.bulk.wait_group <0>;" STORE_OUT("smem+16") "cp.async.bulk.wait_group 0;", "1",
                 "this write is not ordered after the write", .threads = 32},
                {INIT(1) "@p0 st.u32 [out], 1; fence.proxy.async<.global>;" FETCH, ".shared::cta",
                 "missing proxy fence at global", .threads = 32},
                {INIT(1) "@!p1 st.u32 [out], 1; <bar.sync 0; @p0 fence.proxy.async;>" FETCH,
                 "@p0 fence.proxy.async; bar.sync 0;", "missing proxy fence at global", .threads = 64});
}

static void wgmma_rules(void **state)
{
    CHECK_PAIRS({FILL "<fence.proxy.async; bar.sync 0;>" DESCRIBE FENCE WGMMA DRAIN, "bar.sync 0;",
                 "missing proxy fence", .threads = 128},
                {FILL "<bar.sync 0; fence.proxy.async;>" DESCRIBE FENCE WGMMA DRAIN,
                 "bar.sync 0; fence.proxy.async.global;", "missing proxy fence", .threads = 128},
                {"cp.async.cg.shared.global [r0], [in], 16; <cp.async.wait_all; fence.proxy.async;> bar.sync "
                 "0;" DESCRIBE FENCE WGMMA DRAIN,
                 "fence.proxy.async; cp.async.wait_all;", "missing proxy fence", .threads = 128},
                {READY FENCE WGMMA "<" DRAIN "> add.f32 r1, r10, r10;" DRAIN,
                 "wgmma.wait_group.sync.aligned 0;", "the accumulator r10 is in flight", .threads = 128},
                {READY FENCE WGMMA "<" DRAIN "> add.u32 r4, r1, 1;" DRAIN, "", "the operand r4 is in flight",
                 .threads = 128},
                {READY FENCE WGMMA "mov.b32 r1, r10; <" DRAIN "> add.f32 r1, r1, r1;" DRAIN, "",
                 "the accumulator r1 is in flight", .threads = 128},
                {READY FENCE WGMMA DRAIN "add.f32 r12, r1, r1; <" FENCE ">" WGMMA DRAIN, "",
                 "missing wgmma.fence between the use of r12", .threads = 128},
                {READY FENCE WGMMA "<" DRAIN "> bar.sync 0;" FILL DRAIN, "", "wait for the wgmma group",
                 .threads = 128},
                {READY FENCE "<>" WGMMA DRAIN, "@p1 ret;", "the four warps of a warpgroup", .threads = 128},
                {READY "<>" FENCE WGMMA DRAIN, "@p0 add.u64 d0, d0, 1;", "must be the same in every lane",
                 .threads = 128},
                {READY "<>" FENCE WGMMA DRAIN, "or.b64 d0, d0, 0x4000;", "reserved bits", .threads = 128});
}

static void hangs(void **state)
{
    CHECK_PAIRS(
        {"@p1 bar.sync 1, 64; @!p1 bar.sync <1>, 64;", "2",
         "at barrier 1, which 32 of 64 threads have reached", .threads = 64},
        {"@p1 bar.arrive 1, 96; bar.sync 0; @!p1 bar.sync 1, <96>;", "64", "those already there count 96",
         .threads = 96},
        {"@!p1 <ret>; bar.sync 0;", "bar.sync 1", "deadlock", .threads = 64},
        {"@p1 bar.arrive 1, 64; <> bar.sync 0;", "@p1 bar.arrive 1, 64;", "again before it has opened",
         .threads = 96},
        {"bar.sync <15>;", "16", "no barrier 16", .threads = 32},
        {"@p0 bra <a>; a: shfl.sync.idx.b32 r1, r0, 0, 31, -1; b: bar.sync 0;", "b",
         "for lanes 0x00000001 of the same warp", .threads = 32},
        {FILL "bar.sync 0; <> ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r1}, [r0];", "@p0 ret;",
         "needs all 32 lanes", .threads = 32},
        {"@p0 mbarrier.init.shared.b64 [r9], <32>; bar.sync 0;"
         "mbarrier.arrive.shared.b64 d0, [r9]; w: mbarrier.test_wait.shared.b64 p2, [r9], d0; @!p2 bra w;",
         "33", "in a loop", .threads = 32},
        {INIT(1) "<@p0 mbarrier.arrive.shared.b64 _, [r9];>" WAIT(0), "", "lacks 1 of 1 arrivals",
         .threads = 64},
        /* A try_wait that gives up lets its thread go on. */
        {INIT(1) "mbarrier.try_wait.parity.shared.b64 p2, [r9], 0; @<p2> trap;", "!p2", "the kernel trapped",
         .threads = 32},
        {"setp.eq.u32 p2, tid, 31; @p2 bra set; w: ld.acquire.gpu.u32 r1, [out]; setp.eq.u32 p3, r1, 0; @p3 "
         "bra w; ret; set: st.release.gpu.u32 [out], <1>;",
         "0", "for a value that nothing running writes", .threads = 32},
        {"<barrier.cluster.arrive;> barrier.cluster.wait;", "", "without having arrived", .cluster = 2});
}

static void a_report_names_both_parties_and_their_tile_lines(void **state)
{
    (void)state;
    assert_fails(
        run_body(&(Trial){.threads = 64, .blocks = 3},
                 "setp.ne.u32 p0, rank, 2; @p0 ret; setp.eq.u32 p0, tid, 3; setp.eq.u32 p1, tid, 40;\n"
                 ".file 1 \"a.tile\"\n.loc 1 7 0\n"
                 "@p0 st.shared.u32 \t[smem+8], 1; @p0 st.volatile.u32 [out], 1;\n"
                 "w: ld.volatile.u32 r0, [out]; setp.eq.u32 p2, r0, 0; @p2 bra w;\n"
                 "// line 12: x = load s\n"
                 "@p1 ld.shared.u32 r0, [smem+8];"),
        TG_ERROR_DEVICE,
        "race at shared offset 8: this read is not ordered after the write below; a barrier must come "
        "between them\n"
        "  in block (2, 0, 0), warp 1, lane 8\n"
        "    PTX line 8: @p1 ld.shared.u32 r0, [smem+8]\n"
        "    from line 12: x = load s\n"
        "  and block (2, 0, 0), warp 0, lane 3\n"
        "    PTX line 5: @p0 st.shared.u32 [smem+8], 1\n"
        "    from line 7 of a.tile");
}

static void a_dependent_launch_must_wait_for_the_grid_before(void **state)
{
    (void)state;
    const char *code = "setp.eq.u32 p0, warp, 0; @p0 griddepcontrol.wait; %s "
                       "griddepcontrol.launch_dependents; ld.global.u32 r0, [in];";
    assert_ok(run_body(&(Trial){.threads = 64, .dependent = true}, code, "bar.sync 0;"));
    assert_ok(run_body(&(Trial){.threads = 64}, code, ""));
    assert_fails(run_body(&(Trial){.threads = 64, .dependent = true}, code, ""), TG_ERROR_DEVICE,
                 "before griddepcontrol.wait");
}

static void only_the_declared_bytes_of_strided_matrices_may_be_touched(void **state)
{
    (void)state;
    static const SimRegion regions[] = {{"x", &in, 3, 2, 5, 2, 12, false}, {"x", &in, 2, 3, 8, 2, 3, false},
                                        {"x", &in, 1, 3, 4, 3, 5, false},  {"x", &in, 4, 2, 4, 2, 10, false},
                                        {"x", &in, 3, 2, 5, 7, 0, false},  {"x", &in, 3, 0, 5, 1, 0, false}};
    for (const SimRegion *region = regions; region < regions + COUNT_OF(regions); region++) {
        bool declared[24] = {0};
        for (uint64_t i = 0; i < region->count * region->rows; i++)
            memset(declared + i / region->rows * region->stride + i % region->rows * region->pitch, true,
                   region->row_bytes);
        for (int offset = 0; offset < COUNT_OF(declared); offset++)
            assert_int_equal(
                run_body(&(Trial){.regions = region, .region_count = 1}, "ld.global.u8 r0, [in+%d];", offset),
                declared[offset] ? TG_OK : TG_ERROR_DEVICE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses),
        cmocka_unit_test(races),
        cmocka_unit_test(global_races),
        cmocka_unit_test(bulk_copies_in_global_memory),
        cmocka_unit_test(wgmma_rules),
        cmocka_unit_test(hangs),
        cmocka_unit_test(a_report_names_both_parties_and_their_tile_lines),
        cmocka_unit_test(a_dependent_launch_must_wait_for_the_grid_before),
        cmocka_unit_test(only_the_declared_bytes_of_strided_matrices_may_be_touched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
