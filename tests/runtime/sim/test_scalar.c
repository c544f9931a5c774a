/* Instructions that work lane by lane or across a warp, against values worked out from the PTX manual. */
#include <fenv.h>
#include <math.h>

#include "harness.h"
#include "runtime/sim/floats.h"

/* The code leaves its result in r0, h0, d0 or p0, and lane 5's is looked at. */
typedef struct Case {
    const char *code;
    uint64_t expected;
} Case;

static void check_cases(const Case *cases, int count)
{
    int failures = 0;
    for (const Case *one = cases; one < cases + count; one++) {
        const char *widen = strstr(one->code, "d0")   ? ""
                            : strstr(one->code, "r0") ? "cvt.u64.u32 d0, r0;"
                            : strstr(one->code, "h0") ? "cvt.u64.u16 d0, h0;"
                                                      : "selp.b64 d0, 1, 0, p0;";
        assert_ok(run_body(&(Trial){0}, "%s; %s mad.wide.u32 out, lane, 8, out; st.global.u64 [out], d0;",
                           one->code, widen));
        if (out.u64[5] != one->expected) {
            print_error("%s gives %#llx, not %#llx\n", one->code, (unsigned long long)out.u64[5],
                        (unsigned long long)one->expected);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

static void integers(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"add.s32 r0, 0x7fffffff, 1", 0x80000000},
        {"add.sat.s32 r0, 0x7fffffff, 1", 0x7fffffff},
        {"sub.sat.s32 r0, -2, 0x7fffffff", 0x80000000},
        {"sub.u16 h0, 1, 2", 0xffff},
        {"add.u32 r1, -1, 2; mul.wide.u32 d0, r1, 3", 3},
        {"mul.wide.s32 d0, -2, 0x40000000", 0xffffffff80000000},
        {"mul.wide.u16 r0, 0xffff, 0xffff", 0xfffe0001},
        {"mul.hi.u32 r0, -1, -1", 0xfffffffe},
        {"mul.hi.s32 r0, -1, 5", 0xffffffff},
        {"mul.hi.u64 d0, -1, 3", 2},
        {"mul.hi.s64 d0, -4, 0x4000000000000000", UINT64_MAX},
        {"mad.lo.s32 r0, lane, -3, 1", (uint32_t)-14},
        {"mad.hi.u32 r0, 0x80000000, 4, 7", 9},
        {"div.s32 r0, -7, 2", (uint32_t)-3},
        {"div.u32 r0, -7, 2", 0x7ffffffc},
        {"div.s64 d0, 0x8000000000000000, -1", 0x8000000000000000},
        {"rem.s32 r0, -7, 2", 0xffffffff},
        {"rem.u64 d0, -7, 10", 9},
        {"min.s32 r0, -1, 1", 0xffffffff},
        {"min.u32 r0, -1, 1", 1},
        {"max.s16 h0, 0x8000, 1", 1},
        {"abs.s32 r0, -9", 9},
        {"neg.s16 h0, 1", 0xffff},
        {"shl.b32 r0, 3, 31", 0x80000000},
        {"shl.b32 r0, 1, 32", 0},
        {"shl.b64 d0, 1, 64", 0},
        {"shr.s32 r0, 0x80000000, 99", 0xffffffff},
        {"shr.u32 r0, -1, 28", 15},
        {"shr.b64 d0, -1, 64", 0},
        {"shf.l.wrap.b32 r0, 0x12345678, 0x9abcdef0, 40", 0xbcdef012},
        {"shf.r.clamp.b32 r0, 0x12345678, 0x9abcdef0, 40", 0x9abcdef0},
        {"not.b32 r0, 0b101", 0xfffffffa},
        {"cnot.b32 r0, 010", 0},
        {"lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0x1e", 0x1e},
        {"popc.b32 r0, -1", 32},
        {"clz.b32 r0, 1", 31},
        {"clz.b64 r0, 0", 64},
        {"brev.b32 r0, 6", 0x60000000},
        {"bfind.s32 r0, -5", 2},
        {"bfind.shiftamt.u32 r0, 0x10", 27},
        {"bfe.u32 r0, 0xabcd, 4, 8", 0xbc},
        {"bfe.s32 r0, 0xabcd, 4, 8", 0xffffffbc},
        {"bfe.s32 r0, 0x80000000, 28, 8", 0xfffffff8},
        {"bfe.s32 r0, -1, 3, 0", 0},
        {"bfi.b32 r0, 0x1ff, 0x12345678, 8, 8", 0x1234ff78},
        {"prmt.b32 r0, 0x33221100, 0xf7665544, 0x7f15", 0xf7ff1155},
        {"dp4a.s32.u32 r0, 0xff020304, 0xff010101, 10", (uint32_t)(10 - 255 + 9)},
        {"cvt.pack.sat.s8.s32.b32 r0, 300, -300, 0xabcd", 0xabcd7f80},
        {"dp2a.hi.s32.s32 r0, 0xff000003, 0xfe050707, 1", 1 + 15 + 512},
        {"dp2a.lo.u32.s32 r0, 0xff000003, 0x0707ff05, 0", (uint32_t)(15 - 0xff00)},
        {"mad24.lo.s32 r0, 0x1ffffff, 3, 5", 2},
        {"mul24.hi.u32 r0, 0xffffff, 0x10000", 0xffffff},
        {"sad.s32 r0, -3, 4, 10", 17},
        {"cvt.pack.sat.u16.s32 r0, -1, 70000", 0x0000ffff},
        {"cvt.s32.s8 r0, 0x180", 0xffffff80},
        {"cvt.s8.s32 r0, 0x180", 0xffffff80},
        {"cvt.sat.u8.s32 r0, -3", 0},
        {"cvt.sat.s32.u64 r0, -1", 0x7fffffff},
        {"mov.b64 d0, {1, 2}", 0x200000001},
        {"mov.b64 d1, 0x0004000300020001; mov.b64 {h1, _, h0, h2}, d1", 3},
        {"mov.b32 r1, -1; mov.b32 {h1, h2}, r1; mov.b16 h2, 0; mov.b32 r0, {h1, h2}", 0xffff},
        {"setp.lt.s32 p0, -1, 0", 1},
        {"setp.hs.u32 p0, -1, 0", 1},
        {"setp.eq.b16 p0, 0x10001, 1", 1},
        {"mov.pred p2, 1; setp.gt.and.s32 p1|p0, 1, 2, p2", 1},
        {"mov.pred p2, 1; setp.le.or.s32 p0, 3, 2, !p2", 0},
        {"setp.eq.u32 p1, lane, 5; not.pred p2, p1; xor.pred p0, p1, p2", 1},
        {"setp.eq.u32 p1, lane, 4; mov.u32 r0, 1; @p1 mov.u32 r0, 2", 1},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void floats(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"add.f32 r0, 1.5, 2.5e-1", 0x3fe00000},
        {"add.rn.f32 r0, 0f3f800000, 0f33800000", 0x3f800000},
        {"add.rp.f32 r0, 0f3f800000, 0f00000001", 0x3f800001},
        {"sub.rz.f32 r0, 0f3f800000, 0f00000001", 0x3f7fffff},
        {"sub.rm.f32 r0, 1.0, 1.0", 0x80000000},
        {"add.rm.f64 d0, -1.0, -1.0e-300", 0xbff0000000000001},
        {"mul.rz.f32 r0, 0f7f000000, 4.0", 0x7f7fffff},
        {"mul.f32 r0, 0f7f800000, 0.0", 0x7fffffff},
        {"mul.f32 r0, 0f00800000, -0.5", 0x80400000},
        {"mul.ftz.f32 r0, 0f00800000, -0.5", 0x80000000},
        {"add.sat.f32 r0, 0f7fc00000, 1.0", 0},
        {"fma.rn.f32 r0, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000},
        /* (1 + 2^-12)^2 is a tie in f32, and the addend is lost in a double. */
        {"fma.rn.f32 r0, 0f3f800800, 0f3f800800, 0f0d800000", 0x3f801001},
        {"fma.rn.ftz.f32 r0, 0f3f800800, 0f3f800800, 0f0d800000", 0x3f801001},
        {"fma.rn.f64 d0, 0d3ff0000000000001, 0d3ff0000000000001, 0dbff0000000000002", 0x3970000000000000},
        {"fma.rn.relu.f16x2 r0, 0x4000c000, 0x40004000, 0x3c003c00", 0x45000000},
        {"add.rn.bf16x2 r0, 0x3f803f80, 0x3b803c40", 0x3f803f82},
        {"div.rn.f32 r0, 1.0, 3.0", 0x3eaaaaab},
        {"div.approx.f32 r0, 1.0, 0f7f000000", 0},
        {"min.f32 r0, 0f7fc00000, 2.0", 0x40000000},
        {"min.NaN.f32 r0, 0fffc00000, 2.0", 0x7fffffff},
        {"min.f32 r0, 0.0, -0.0", 0x80000000},
        {"max.f32 r0, -0.0, 0.0", 0},
        {"max.NaN.f16x2 r0, 0x7e003c00, 0x3c004000", 0x7fff4000},
        {"neg.f32 r0, 0.0", 0x80000000},
        {"abs.bf16 h0, 0xbf80", 0x3f80},
        {"copysign.f32 r0, -1.0, 2.0", 0xc0000000},
        {"sqrt.rn.f32 r0, 2.0", 0x3fb504f3},
        {"rsqrt.approx.f32 r0, -0.0", 0xff800000},
        {"rcp.approx.ftz.f64 d0, 3.0", 0x3fd5555500000000},
        {"ex2.approx.f32 r0, -127.0", 0x00400000},
        {"ex2.approx.ftz.f32 r0, -127.0", 0},
        {"lg2.approx.f32 r0, 8.0", 0x40400000},
        {"tanh.approx.f32 r0, 0fff800000", 0xbf800000},
        {"setp.ne.f32 p0, 0f7fc00000, 1.0", 0},
        {"setp.neu.f32 p0, 0f7fc00000, 1.0", 1},
        {"setp.nan.f64 p0, 1.0, 1.0", 0},
        {"setp.eq.ftz.f32 p0, 0f00000001, 0.0", 1},
        {"testp.subnormal.f32 p0, 0f00000001", 1},
        {"testp.finite.f32 p0, 0f7f800000", 0},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void conversions(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"cvt.rn.f16.f32 h0, 65520.0", 0x7c00},
        {"cvt.rn.satfinite.f16.f32 h0, 0fff800000", 0xfbff},
        {"cvt.rz.f16.f32 h0, 1.0e6", 0x7bff},
        {"cvt.rp.f16.f32 h0, 1.0e-20", 1},
        {"cvt.rm.f16.f32 h0, 1.0e-20", 0},
        {"cvt.rn.f16.f64 h0, 0d3ff0020000000001", 0x3c01},
        {"cvt.rn.f16x2.f32 r0, 1.0, -2.0", 0x3c00c000},
        {"cvt.rn.relu.bf16x2.f32 r0, 0fffc00000, -2.0", 0x7fff0000},
        {"cvt.rz.bf16.f32 h0, 0f3f80ffff", 0x3f80},
        {"cvt.rna.tf32.f32 r0, 0f3f801000", 0x3f802000},
        {"cvt.rn.tf32.f32 r0, 0f3f801000", 0x3f800000},
        {"cvt.rna.satfinite.tf32.f32 r0, 0f7f7fffff", 0x7f7fe000},
        {"cvt.rn.satfinite.e4m3x2.f32 h0, 1000.0, -1.0", 0x7eb8},
        {"cvt.rn.satfinite.e4m3x2.f32 h0, 0f7fc00000, 0.001953125", 0x7f01},
        {"cvt.rn.satfinite.e5m2x2.f16x2 h0, 0x7c003c00", 0x7b3c},
        {"cvt.rn.f16x2.e4m3x2 r0, 0x7eb8", 0x5f00bc00},
        {"cvt.f32.f16 r0, 0x8001", 0xb3800000},
        {"cvt.f32.bf16 r0, 0x3f81", 0x3f810000},
        {"cvt.f64.f32 d0, 0f3f800001", 0x3ff0000020000000},
        {"cvt.rni.f32.f32 r0, 2.5", 0x40000000},
        {"cvt.rmi.s32.f32 r0, -0.25", 0xffffffff},
        {"cvt.rzi.s32.f32 r0, 3.0e9", 0x7fffffff},
        {"cvt.rni.sat.s8.f32 r0, -500.0", 0xffffff80},
        {"cvt.rzi.u32.f32 r0, -5.0", 0},
        {"cvt.rzi.s32.f32 r0, 0f7fc00000", 0},
        {"cvt.rzi.s32.f64 r0, 0d7ff8000000000000", 0x80000000},
        {"cvt.rzi.u64.f64 d0, 1.0e30", UINT64_MAX},
        {"cvt.rn.f32.s32 r0, -16777217", 0xcb800000},
        {"cvt.rp.f32.u32 r0, 16777217", 0x4b800001},
        {"cvt.rn.f32.u64 r0, 0x8000008000000001", 0x5f000001},
        {"cvt.rn.f64.s64 d0, 0x20000000000003", 0x4340000000000002},
        {"cvt.rz.f64.u64 d0, -1", 0x43efffffffffffff},
        {"cvt.sat.f32.f32 r0, 7.0", 0x3f800000},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void lanes_and_memory(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"shfl.sync.bfly.b32 r0, lane, 16, 31, -1", 21},
        {"shfl.sync.idx.b32 r0, lane, 7, 0x1c1f, -1", 7},
        {"shfl.sync.idx.b32 r0, lane, 8, 0x1c1f, -1", 4},
        {"shfl.sync.down.b32 r0, lane, 3, 0x181f, -1", 5},
        {"shfl.sync.up.b32 r0, lane, 5, 0, -1", 0},
        {"shfl.sync.up.b32 r1|p0, lane, 6, 0, -1", 0},
        {"setp.lt.u32 p1, lane, 3; vote.sync.ballot.b32 r0, !p1, -1", 0xfffffff8},
        {"setp.lt.u32 p1, lane, 3; vote.sync.all.pred p0, p1, -1", 0},
        {"setp.lt.u32 p1, lane, 3; vote.sync.any.pred p0, p1, -1", 1},
        {"redux.sync.add.u32 r0, lane, -1", 496},
        {"elect.sync _|p1, -1; vote.sync.ballot.b32 r0, p1, -1", 1},
        {"setp.gt.u32 p1, lane, 7; @p1 bra over; activemask.b32 r0; over: mov.b32 r1, 0", 0xff},
        {"mov.u32 r0, 0; again: add.u32 r0, r0, 1; setp.lt.u32 p1, r0, lane; @p1 bra again; "
         "shfl.sync.down.b32 r0, r0, 9, 31, -1",
         14},
        {"mov.u32 r0, %lanemask_lt", 31},
        {"mad.lo.u32 r1, lane, 0x20002, 0x10000; movmatrix.sync.aligned.m8n8.trans.b16 r0, r1", 0x00190011},
        {"{ .reg .b32 r0; mov.b32 r0, 1; } { .reg.b32 %x<3>, y; mov.b32 %x2, 4; mov.b32 r0, %x2; }", 4},
        {"st.shared.u8 [smem+3], 0x80; bar.warp.sync -1; ld.shared.s8 r0, [buffer+3]", 0xffffff80},
        {".local .align 8 .b8 depot[16]; st.local.v2.u32 [depot+8], {1, lane}; mov.u64 d1, depot; "
         "cvta.local.u64 d1, d1; ld.u64 d0, [d1+8]",
         0x500000001},
        {".shared .u32 word; cvta.shared.u64 d1, word; st.u32 [d1], 9; bar.sync 0; ld.shared.u32 r0, [word]",
         9},
        {"add.u64 d1, out, 516; atom.global.add.u32 r1, [d1+-4], lane; bar.sync 0; ld.global.u32 r0, [d1-4]",
         496},
        {"red.global.add.f32 [out+512], 0.5; bar.sync 0; ld.global.u32 r0, [out+512]", 0x41800000},
        {"atom.global.inc.u32 r1, [out+512], 4; bar.sync 0; ld.global.u32 r0, [out+512]", 2},
        {"atom.global.cas.b32 r1, [out+512], 0, 7; setp.eq.u32 p1, r1, 0; vote.sync.ballot.b32 r1, p1, -1; "
         "popc.b32 r0, r1",
         1},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void narrow_floats_agree_with_the_hosts_rounding(void **state)
{
    (void)state;
    static const struct {
        PtxType ptx;
        tg_type host;
    } types[] = {{PTX_F16, TG_F16}, {PTX_BF16, TG_BF16}, {PTX_E4M3, TG_E4M3}, {PTX_E5M2, TG_E5M2}};
    for (int i = 0; i < COUNT_OF(types); i++) {
        for (uint32_t bits = 0; bits < 1u << ptx_bits(types[i].ptx); bits++) {
            double value = float_decode(types[i].ptx, bits), next = float_decode(types[i].ptx, bits + 1);
            double host = element_load(types[i].host, &bits, 0), tie = (value + next) / 2;
            assert_true(isnan(host) ? isnan(value) : bits_of_f64(value) == bits_of_f64(host));
            const double probes[] = {value, tie, nextafter(tie, 0), nextafter(tie, 2 * tie)};
            for (int j = 0; j < COUNT_OF(probes) && isfinite(tie); j++)
                assert_true(
                    float_decode(types[i].ptx, float_encode(types[i].ptx, probes[j], WORD_rn, false)) ==
                    element_round(types[i].host, probes[j]));
        }
    }
}

static void the_hosts_rounding_mode_is_neither_used_nor_changed(void **state)
{
    (void)state;
    fesetround(FE_UPWARD);
    tg_status status = run_body(
        &(Trial){0}, "add.f32 r0, 0f3f800000, 0f30000000; add.rz.f32 r1, r0, r0; st.global.f32 [out], r0;");
    int after = fegetround();
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_int_equal(out.u32[0], 0x3f800000);
    assert_int_equal(after, FE_UPWARD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers),
        cmocka_unit_test(floats),
        cmocka_unit_test(conversions),
        cmocka_unit_test(lanes_and_memory),
        cmocka_unit_test(narrow_floats_agree_with_the_hosts_rounding),
        cmocka_unit_test(the_hosts_rounding_mode_is_neither_used_nor_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
