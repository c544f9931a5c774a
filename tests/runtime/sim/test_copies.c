/* What asynchronous copies move, and the stats that count it. */
#include <stdio.h>

#include "harness.h"

enum { MAP_U16 = 1, MAP_TF32 = 11 };

#define INIT_BARRIER                                                                                         \
    "add.u32 r9, smem, 65528; setp.eq.u32 p1, tid, 0; @p1 mbarrier.init.shared.b64 [r9], 1;"                 \
    "fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
#define WAIT                                                                                                 \
    "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [r9], 0; @!done bra again; }"
#define COPY_OUT                                                                                             \
    "mad.wide.u32 d0, rank, 8192, out; @p1 cp.async.bulk.global.shared::cta.bulk_group [d0], [smem], r8;"    \
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
#define TENSOR_LOAD "shared::cluster.global.mbarrier::complete_tx::bytes"

static int count_up(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(in.u16); i++)
        in.u16[i] = (uint16_t)(i + 1);
    return 0;
}

static int swizzle_index(int index, int width)
{
    return index ^ (2 * index >> 3 & (width - 16)) >> 1;
}

static void cp_async_pads_a_short_source_with_zeros(void **state)
{
    (void)state;
    Trial trial = {0};
    assert_ok(run_body(
        &trial,
        "mad.lo.u32 r0, lane, 16, smem; mad.wide.u32 d0, lane, 16, in; min.u32 r1, lane, 16;"
        "setp.eq.u32 p0, lane, 0; @p0 mov.u64 d0, 1; cp.async.cg.shared.global.L2::128B [r0], [d0], 16, r1;"
        "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;"
        "ld.shared.v2.b64 {d1, d2}, [r0]; mad.wide.u32 d0, lane, 16, out; st.global.v2.b64 [d0], {d1, d2};"));
    for (int i = 0; i < 512; i++)
        assert_int_equal(out.u8[i], i % 16 < i / 16 ? in.u8[i] : 0);
    assert_int_equal(trial.stats.global_read_bytes, 120 + 16 * 16);
    assert_int_equal(trial.stats.global_written_bytes, 512);
}

static void a_tensor_load_swizzles_and_fills_with_zeros(void **state)
{
    (void)state;
    enum { COLUMNS = 13, ROWS = 9, PITCH = 24, MATRIX = 400, BOX_ROWS = 16 };
    for (int code = 0; code < 4; code++) {
        int width = 16 << code, columns = width / 2, x = code == 3 ? -8 : code ? 0 : 8;
        TensorMap map =
            encoded_map(MAP_U16, 3, &in, (uint64_t[]){COLUMNS, ROWS, 3}, (uint64_t[]){2 * PITCH, 2 * MATRIX},
                        (uint32_t[]){(uint32_t)columns, BOX_ROWS, 2}, code);
        assert_ok(run_body(
            &(Trial){.map = &map},
            INIT_BARRIER
            "mov.u32 r8, %d; prefetch.tensormap [map]; @p1 mbarrier.arrive.expect_tx.shared.b64 _, [r9], r8;"
            "@p1 cp.async.bulk.tensor.3d." TENSOR_LOAD " [smem], [map, {%d, -2, 1}], [r9];" WAIT COPY_OUT,
            width * BOX_ROWS * 2, x));
        for (int i = 0; i < columns * BOX_ROWS * 2; i++) {
            int column = x + i % columns, row = i / columns % BOX_ROWS - 2,
                matrix = 1 + i / columns / BOX_ROWS;
            bool inside = column >= 0 && column < COLUMNS && row >= 0 && row < ROWS;
            assert_int_equal(out.u16[swizzle_index(i, width)],
                             inside ? in.u16[matrix * MATRIX + row * PITCH + column] : 0);
        }
    }
}

static void a_tensor_store_clips_in_whole_chunks(void **state)
{
    (void)state;
    enum { COLUMNS = 19, ROWS = 5, PITCH = 40 };
    TensorMap map = encoded_map(MAP_U16, 2, &out, (uint64_t[]){COLUMNS, ROWS}, (uint64_t[]){2 * PITCH},
                                (uint32_t[]){32, 8}, 2);
    const char *code =
        INIT_BARRIER "@p1 mbarrier.arrive.expect_tx.shared.b64 _, [r9], 512; @p1 cp.async.bulk." TENSOR_LOAD
                     " [smem], [in], 512, [r9];" WAIT
                     "@p1 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [map, {0, 1}], [smem]; "
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    assert_ok(run_body(&(Trial){.map = &map}, "%s", code));
    for (int i = 0; i < 10 * PITCH; i++) {
        int row = i / PITCH, column = i % PITCH;
        assert_int_equal(out.u16[i], row >= 1 && row < ROWS && column < 24
                                         ? in.u16[swizzle_index((row - 1) * 32 + column, 64)]
                                         : 0);
    }
    SimRegion exact[] = {{"in", &in, 512, 1, 0, 1, 0, false},
                         {"D", &out, 2 * COLUMNS, ROWS, 2 * PITCH, 1, 0, true}};
    assert_fails(run_body(&(Trial){.map = &map, .regions = exact, .region_count = 2}, "%s", code),
                 TG_ERROR_DEVICE, "offset 112 from D (5 rows, 80 bytes apart, of 38 bytes)");
}

static void a_tf32_map_rounds_and_a_reduction_adds(void **state)
{
    (void)state;
    memcpy(&in, (uint32_t[]){0x3f801001, 0x3f800fff, 0xbf803000, 0x7f800000}, 16);
    TensorMap map = encoded_map(MAP_TF32, 1, &in, (uint64_t[]){4}, NULL, (uint32_t[]){4}, 0);
    assert_ok(
        run_body(&(Trial){.map = &map}, INIT_BARRIER
                 "mov.u32 r8, 16; @p1 mbarrier.arrive.expect_tx.shared.b64 _, [r9], r8; @p1 "
                 "cp.async.bulk.tensor.1d." TENSOR_LOAD " [smem], [map, {0}], [r9];" WAIT
                 "setp.lt.u32 p2, lane, 2; @p2 cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 "
                 "[out+16], [smem], 16;" COPY_OUT));
    const uint32_t expected[] = {0x3f802000, 0x3f800000, 0xbf804000, 0x7f800000,
                                 0x40002000, 0x40000000, 0xc0004000, 0x7f800000};
    assert_memory_equal(&out, expected, sizeof expected);
}

static void each_block_multicasts_a_slice_to_all(void **state)
{
    (void)state;
    TensorMap map =
        encoded_map(MAP_U16, 2, &in, (uint64_t[]){64, 32}, (uint64_t[]){128}, (uint32_t[]){64, 8}, 3);
    for (unsigned seed = 0; seed < 6; seed++) {
        Trial trial = {.settings.seed = seed, .map = &map, .cluster = 4, .blocks = 12};
        assert_ok(run_body(
            &trial, INIT_BARRIER
            "mov.u32 r8, 4096; @p1 mbarrier.arrive.expect_tx.shared.b64 _, [r9], r8;"
            "mov.u32 r0, %%cluster_ctarank; mad.lo.u32 r1, r0, 1024, smem; shl.b32 r0, r0, 3; mov.b16 h0, 15;"
            "@p1 cp.async.bulk.tensor.2d." TENSOR_LOAD
            ".multicast::cluster [r1], [map, {0, r0}], [r9], h0;" WAIT COPY_OUT));
        for (int block = 0; block < 12; block++)
            for (int i = 0; i < 2048; i++)
                assert_int_equal(out.u16[4096 * block + swizzle_index(i, 128)], in.u16[i]);
        assert_int_equal(trial.stats.global_read_bytes, 3 * 4096);
    }
}

static void blocks_of_a_cluster_reach_each_others_memory(void **state)
{
    (void)state;
    static const char *const ways[] = {
        "barrier.cluster.arrive; barrier.cluster.wait; ld.shared::cluster.u32 r4, [r2];",
        "st.shared::cluster.u32 [r2+128], r1; barrier.cluster.arrive.release; barrier.cluster.wait.acquire; "
        "ld.shared.u32 r4, [r0+128];",
        "@p1 mbarrier.arrive.expect_tx.shared.b64 _, [r9], 128; "
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [r2+128], r1, [r3];" WAIT
        "ld.shared.u32 r4, [r0+128];",
        "fence.proxy.async; bar.sync 0; @p1 mbarrier.arrive.expect_tx.shared.b64 _, [r9], 128;"
        "@p1 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [r2+128], [r0], 128, "
        "[r3];" WAIT "ld.shared.u32 r4, [r0+128];",
        "bar.warp.sync -1; @p1 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r3];" WAIT
        "cvt.u64.u32 d1, r0; cvta.shared.u64 d1, d1; mapa.u64 d1, d1, r5; ld.u32 r4, [d1];",
    };
    for (int run = 0; run < 3 * COUNT_OF(ways); run++) {
        assert_ok(run_body(&(Trial){.settings.seed = (uint64_t)run, .cluster = 2},
                           INIT_BARRIER
                           "mad.lo.u32 r0, lane, 4, smem; mad.lo.u32 r1, rank, 32, lane; st.shared.u32 [r0], "
                           "r1; xor.b32 r5, rank, 1;"
                           "mapa.shared::cluster.u32 r2, r0, r5; mapa.shared::cluster.u32 r3, r9, r5; %s"
                           "mad.wide.u32 d0, r1, 4, out; st.global.u32 [d0], r4; barrier.cluster.arrive; "
                           "barrier.cluster.wait;",
                           ways[run / 3]));
        for (int i = 0; i < 64; i++)
            assert_int_equal(out.u32[i], i ^ 32);
    }
}

static void bank_conflicts_are_counted_by_pass(void **state)
{
    (void)state;
    static const struct {
        const char *store;
        int stride, accesses, conflicts;
    } cases[] = {
        {"st.shared.b32 [r0], 0", 4, 1, 0},
        {"st.shared.b32 [r0], 0", 0, 1, 0},
        {"st.shared.b32 [r0], 0", 8, 1, 1},
        {"st.shared.b32 [r0], 0", 128, 1, 31},
        {"st.shared.b32 [r0], 0", 132, 1, 0},
        {"st.shared.b8 [r0], 0", 1, 1, 0},
        {"st.shared.b64 [r0], 0", 8, 2, 0},
        {"st.shared.v2.b64 [r0], {0, 0}", 16, 4, 0},
        {"st.shared.v2.b64 [r0], {0, 0}", 64, 4, 12},
        {"stmatrix.sync.aligned.m8n8.x2.shared.b16 [r0], {r1, r2}", 128, 2, 14},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Trial trial = {0};
        assert_ok(run_body(&trial, "mad.lo.u32 r0, lane, %d, smem; %s;", cases[i].stride, cases[i].store));
        assert_int_equal(trial.stats.shared_accesses, cases[i].accesses);
        assert_int_equal(trial.stats.bank_conflicts, cases[i].conflicts);
    }
}

static void note_conflicts(void *user, const char *kernel, int ptx_line, int tile_line, uint64_t count)
{
    char *text = user;
    sprintf(text + strlen(text), "%s %d %d %d;", kernel, ptx_line, tile_line, (int)count);
}

static void bank_conflicts_are_told_by_line(void **state)
{
    (void)state;
    char told[100] = "";
    assert_ok(run_body(&(Trial){.settings = {.conflicts = note_conflicts, .user = told}, .blocks = 3},
                       "mad.lo.u32 r0, lane, 8, smem; st.shared.b32 [r0], 0; st.shared.b64 [r0], 0;\n"
                       "// line 40: x = load s\n"
                       "mad.lo.u32 r0, lane, 16, smem; st.shared.b32 [r0+1024], 0;"));
    assert_string_equal(told, "k 2 0 3;k 4 40 9;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cp_async_pads_a_short_source_with_zeros),
        cmocka_unit_test(a_tensor_load_swizzles_and_fills_with_zeros),
        cmocka_unit_test(a_tensor_store_clips_in_whole_chunks),
        cmocka_unit_test(each_block_multicasts_a_slice_to_all),
        cmocka_unit_test(blocks_of_a_cluster_reach_each_others_memory),
        cmocka_unit_test(bank_conflicts_are_counted_by_pass),
        cmocka_unit_test(bank_conflicts_are_told_by_line),
        cmocka_unit_test_teardown(a_tf32_map_rounds_and_a_reduction_adds, count_up),
    };
    return cmocka_run_group_tests(tests, count_up, NULL);
}
