/* Where mma, wmma, wgmma, ldmatrix and stmatrix find each element. Values are small integers, so that every
 * sum is exact and only a wrong place can change it. The places are written out here case by case, from the
 * manual. */
#include <stdio.h>

#include "harness.h"

enum { MAX_M = 64, MAX_N = 128, MAX_K = 32 };

static int a[MAX_M][MAX_K], b[MAX_K][MAX_N], c[MAX_M][MAX_N];

typedef struct Shape {
    const char *opcode;
    int m, n, k;
    tg_type type, sum;
} Shape;

static int draw_matrices(void **state)
{
    (void)state;
    for (int i = 0; i < MAX_M * MAX_N; i++) {
        a[i % MAX_M][i / MAX_M % MAX_K] = (int)(random_bits() % 9) - 4;
        b[i / MAX_N % MAX_K][i % MAX_N] = (int)(random_bits() % 9) - 4;
        c[i / MAX_N][i % MAX_N] = (int)(random_bits() % 99) - 49;
    }
    return 0;
}

static int dot(int row, int column, int depth)
{
    int sum = 0;
    for (int k = 0; k < depth; k++)
        sum += a[row][k] * b[k][column];
    return sum;
}

/* "{r10, r11}". Valid for the next seven calls too. */
static const char *vector(char letter, int first, int count)
{
    static char texts[8][1024];
    static int turn;
    char *text = texts[turn++ % 8], *end = text;
    for (int i = 0; i < count; i++)
        end += sprintf(end, "%s%c%d", i ? ", " : "{", letter, first + i);
    memcpy(end, "}", 2);
    return text;
}

/* Moves registers from or to a thread's own bytes at d30 or d31, from `offset` on. */
static const char *transfer(bool stores, char letter, int first, int count, int offset)
{
    static char texts[8][4096];
    static int turn;
    char *text = texts[turn++ % 8], *end = text;
    int size = letter == 'd' ? 8 : 4;
    *text = 0;
    for (int i = 0; i < count; i++)
        end += stores ? sprintf(end, "st.global.b%d [d31+%d], %c%d;", 8 * size, offset + i * size, letter,
                                first + i)
                      : sprintf(end, "ld.global.b%d %c%d, [d30+%d];", 8 * size, letter, first + i,
                                offset + i * size);
    return text;
}

/* ---- mma ---- */

/* The k of element i of a lane whose place in its group of four is q. */
static int k_of_a(tg_type type, int q, int i)
{
    switch (type_bytes(type)) {
    case 1:
        return 4 * q + (i & 3) + (i >= 8 ? 16 : 0);
    case 2:
        return 2 * q + (i & 1) + (i >= 4 ? 8 : 0);
    default:
        return q + 4 * (i >> 1);
    }
}

static int row_of_a(tg_type type, int g, int i)
{
    int lower = type_bytes(type) == 1 ? i & 4 : type_bytes(type) == 2 ? i & 2 : i & 1;
    return lower ? g + 8 : g;
}

static int k_of_b(tg_type type, int q, int i)
{
    switch (type_bytes(type)) {
    case 1:
        return 4 * q + (i & 3) + (i >= 4 ? 16 : 0);
    case 2:
        return 2 * q + (i & 1) + (i >= 2 ? 8 : 0);
    default:
        return q + 4 * i;
    }
}

static void mma_has_the_manuals_fragments(void **state)
{
    (void)state;
    static const Shape shapes[] = {
        {"f32.f16.f16.f32", 16, 8, 8, TG_F16, TG_F32},
        {"f32.f16.f16.f32", 16, 8, 16, TG_F16, TG_F32},
        {"f16.f16.f16.f16", 16, 8, 16, TG_F16, TG_F16},
        {"f32.bf16.bf16.f32", 16, 8, 8, TG_BF16, TG_F32},
        {"f32.bf16.bf16.f32", 16, 8, 16, TG_BF16, TG_F32},
        {"f32.tf32.tf32.f32", 16, 8, 4, TG_TF32, TG_F32},
        {"f32.tf32.tf32.f32", 16, 8, 8, TG_TF32, TG_F32},
        {"f32.e4m3.e4m3.f32", 16, 8, 32, TG_E4M3, TG_F32},
        {"f32.e5m2.e5m2.f32", 16, 8, 32, TG_E5M2, TG_F32},
        {"s32.s8.s8.s32", 8, 8, 16, TG_I8, TG_I32},
        {"s32.s8.s8.s32", 16, 8, 16, TG_I8, TG_I32},
        {"satfinite.s32.s8.s8.s32", 16, 8, 32, TG_I8, TG_I32},
        {"f64.f64.f64.f64", 8, 8, 4, TG_F64, TG_F64},
        {"f64.f64.f64.f64", 16, 8, 4, TG_F64, TG_F64},
        {"f64.f64.f64.f64", 16, 8, 16, TG_F64, TG_F64},
    };
    for (const Shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
        char letter = s->type == TG_F64 ? 'd' : 'r';
        int size = letter == 'd' ? 8 : 4, a_count = s->m * s->k / 32, b_count = s->k / 4, c_count = s->m / 4;
        for (int lane = 0; lane < 32; lane++) {
            int g = lane >> 2, q = lane & 3;
            for (int i = 0; i < a_count; i++)
                element_store(s->type, in.u8 + 192 * lane, i,
                              a[row_of_a(s->type, g, i)][k_of_a(s->type, q, i)]);
            for (int i = 0; i < b_count; i++)
                element_store(s->type, in.u8 + 192 * lane + 64, i, b[k_of_b(s->type, q, i)][g]);
            for (int i = 0; i < c_count; i++)
                element_store(s->sum, in.u8 + 192 * lane + 128, i, c[g + (i & 2) * 4][2 * q + (i & 1)]);
        }
        const char *sums = vector(letter, 16, c_count * type_bytes(s->sum) / size);
        assert_ok(run_body(&(Trial){0},
                           "mad.wide.u32 d30, lane, 192, in; mad.wide.u32 d31, lane, 32, out; %s %s %s"
                           "mma.sync.aligned.m%dn8k%d.row.col.%s %s, %s, %s, %s; %s",
                           transfer(false, letter, 0, 8, 0), transfer(false, letter, 8, 8, 64),
                           transfer(false, letter, 16, 4, 128), s->m, s->k, s->opcode, sums,
                           vector(letter, 0, a_count * type_bytes(s->type) / size),
                           vector(letter, 8, b_count * type_bytes(s->type) / size), sums,
                           transfer(true, letter, 16, 4, 0)));
        for (int lane = 0; lane < 32; lane++) {
            for (int i = 0; i < c_count; i++) {
                int row = (lane >> 2) + (i & 2) * 4, column = 2 * (lane & 3) + (i & 1);
                assert_int_equal((int)element_load(s->sum, out.u8 + 32 * lane, i),
                                 c[row][column] + dot(row, column, s->k));
            }
        }
    }
}

/* ---- wmma ---- */

static void wmma_loads_multiplies_and_stores_either_way_round(void **state)
{
    (void)state;
    enum { PITCH = 64, B_AT = 1 << 14, C_AT = 1 << 15 };
    static const struct {
        Shape shape;
        const char *type, *sum;
        int a_count, b_count;
    } cases[] = {
        {{"f32.f32", 16, 16, 16, TG_F16, TG_F32}, "f16", "f32", 8, 8},
        {{"f32.f32", 32, 8, 16, TG_F16, TG_F32}, "f16", "f32", 8, 8},
        {{"f32.bf16.bf16.f32", 16, 16, 16, TG_BF16, TG_F32}, "bf16", "f32", 4, 4},
        {{"f32.bf16.bf16.f32", 8, 32, 16, TG_BF16, TG_F32}, "bf16", "f32", 2, 8},
        {{"f32.tf32.tf32.f32", 16, 16, 8, TG_TF32, TG_F32}, "tf32", "f32", 4, 4},
        {{"s32.s8.s8.s32", 16, 16, 16, TG_I8, TG_I32}, "s8", "s32", 2, 2},
    };
    for (int run = 0; run < 2 * COUNT_OF(cases); run++) {
        const Shape *s = &cases[run / 2].shape;
        int down = run % 2 ? 1 : PITCH, across = run % 2 ? PITCH : 1;
        const char *layout = run % 2 ? "col" : "row", *type = cases[run / 2].type, *sum = cases[run / 2].sum;
        for (int i = 0; i < 32; i++) {
            for (int j = 0; j < 32; j++) {
                element_store(s->type, in.u8, i * down + j * across, a[i][j]);
                element_store(s->type, in.u8 + B_AT, i * down + j * across, b[i][j]);
                element_store(s->sum, in.u8 + C_AT, i * down + j * across, c[i][j]);
            }
        }
        char shape[32];
        snprintf(shape, sizeof shape, "%s.m%dn%dk%d", layout, s->m, s->n, s->k);
        const char *as = vector('r', 0, cases[run / 2].a_count), *bs = vector('r', 8, cases[run / 2].b_count),
                   *cs = vector('r', 16, 8);
        assert_ok(run_body(
            &(Trial){0},
            "wmma.load.a.sync.aligned.%s.global.%s %s, [in], 64; wmma.load.b.sync.aligned.%s.%s %s, [in+%d], "
            "64;"
            "wmma.load.c.sync.aligned.%s.%s %s, [in+%d], 64; wmma.mma.sync.aligned.%s.%s.%s %s, %s, %s, %s;"
            "wmma.store.d.sync.aligned.row.%s.%s [out], %s;",
            shape, type, as, shape, type, bs, B_AT, shape, sum, cs, C_AT, layout, shape, s->opcode, cs, as,
            bs, cs, shape + 4, sum, cs));
        for (int i = 0; i < s->m * s->n; i++)
            assert_int_equal((int)element_load(s->sum, &out, i),
                             c[i / s->n][i % s->n] + dot(i / s->n, i % s->n, s->k));
    }
}

/* ---- wgmma ---- */

enum { LEADING = 4096, STRIDE = 1024, B_START = 1 << 15, REGISTERS_AT = 1 << 16 };

/* Swizzle codes 0 to 3 are none, 128, 64 and 32 bytes. */
static int place_in_tile(int code, bool mn_major, int size, int mn, int k)
{
    int width = code ? 256 >> code : 16, run = width / size, offset;
    if (!code && mn_major)
        offset = mn / run * (STRIDE / 4) + mn % run * size + k / 8 * LEADING + k % 8 * 16;
    else if (!code)
        offset = mn / 8 * (STRIDE / 4) + mn % 8 * 16 + k / run * LEADING + k % run * size;
    else if (mn_major)
        offset = mn / run * LEADING + mn % run * size + k / 8 * STRIDE + k % 8 * width;
    else
        offset = mn / 8 * STRIDE + mn % 8 * width + k * size + (width - 32);
    return offset ^ (offset >> 3 & (width - 16));
}

/* A swizzled K-major tile is entered at its last 32 bytes of k. */
static unsigned long long descriptor(int code, bool mn_major, int start)
{
    start += code && !mn_major ? (256 >> code) - 32 : 0;
    return (unsigned long long)code << 62 | (unsigned long long)((code ? STRIDE : STRIDE / 4) >> 4) << 32 |
           LEADING >> 4 << 16 | start >> 4;
}

static void check_wgmma(const Shape *s, int code, bool a_major, bool b_major, bool a_in_registers)
{
    int size = type_bytes(s->type), sums = s->n / 2 * type_bytes(s->sum) / 4;
    char a_operand[64] = "d1", tail[32] = "";
    for (int k = 0; k < s->k; k++) {
        for (int mn = 0; mn < MAX_M; mn++)
            element_store(s->type, in.u8 + place_in_tile(code, a_major, size, mn, k), 0, a[mn][k]);
        for (int mn = 0; mn < s->n; mn++)
            element_store(s->type, in.u8 + B_START + place_in_tile(code, b_major, size, mn, k), 0, b[k][mn]);
    }
    for (int thread = 0; thread < 128; thread++) {
        for (int i = 0; i < 16 / size; i++) {
            int row = thread / 32 * 16 + row_of_a(s->type, thread % 32 / 4, i),
                k = k_of_a(s->type, thread % 4, i);
            element_store(s->type, in.u8 + REGISTERS_AT + 16 * thread, i, a[row][k]);
        }
    }
    if (a_in_registers)
        snprintf(a_operand, sizeof a_operand, "%s", vector('r', 2, 4));
    if (s->type != TG_I8)
        snprintf(tail, sizeof tail, ", -1, 1%s%s",
                 size != 2 || a_in_registers ? ""
                 : a_major                   ? ", 1"
                                             : ", 0",
                 size != 2 ? ""
                 : b_major ? ", 1"
                           : ", 0");
    const char *d = vector('r', 10, sums);
    assert_ok(run_body(&(Trial){.threads = 128},
                       "shl.b32 r0, tid, 4; copy: mad.wide.u32 d0, r0, 1, in; add.u32 r1, smem, r0;"
                       "cp.async.cg.shared.global [r1], [d0], 16; add.u32 r0, r0, 2048; setp.lt.u32 p0, r0, "
                       "65536; @p0 bra copy;"
                       "cp.async.wait_all; fence.proxy.async; bar.sync 0;"
                       "mad.wide.u32 d30, tid, 16, in; mad.wide.u32 d31, tid, 256, out; %s"
                       "cvt.u64.u32 d0, smem; shr.u64 d0, d0, 4; add.u64 d1, d0, %llu; add.u64 d2, d0, %llu; "
                       "wgmma.fence.sync.aligned;"
                       "wgmma.mma_async.sync.aligned.m64n%dk%d.%s %s, %s, d2, 0%s; "
                       "wgmma.mma_async.sync.aligned.m64n%dk%d.%s %s, %s, d2, 1%s;"
                       "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; %s",
                       transfer(false, 'r', 2, 4, REGISTERS_AT), descriptor(code, a_major, 0),
                       descriptor(code, b_major, B_START), s->n, s->k, s->opcode, d, a_operand, tail, s->n,
                       s->k, s->opcode, d, a_operand, tail, transfer(true, 'r', 10, sums, 0)));
    for (int thread = 0; thread < 128; thread++) {
        for (int i = 0; i < s->n / 2; i++) {
            int row = thread / 32 * 16 + thread % 32 / 4 + (i & 2) * 4,
                column = i / 4 * 8 + thread % 4 * 2 + (i & 1);
            assert_int_equal((int)element_load(s->sum, out.u8 + 256 * thread, i),
                             (*tail ? -2 : 2) * dot(row, column, s->k));
        }
    }
}

static void wgmma_reads_every_layout_and_type(void **state)
{
    (void)state;
    static const Shape shapes[] = {
        {"f32.f16.f16", 64, 128, 16, TG_F16, TG_F32},   {"f16.f16.f16", 64, 16, 16, TG_F16, TG_F16},
        {"f32.bf16.bf16", 64, 24, 16, TG_BF16, TG_F32}, {"f32.tf32.tf32", 64, 40, 8, TG_TF32, TG_F32},
        {"f32.e4m3.e4m3", 64, 8, 32, TG_E4M3, TG_F32},  {"f32.e5m2.e5m2", 64, 16, 32, TG_E5M2, TG_F32},
        {"s32.s8.s8", 64, 48, 32, TG_I8, TG_I32},
    };
    for (const Shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
        for (int code = 0; code < 4; code++) {
            check_wgmma(s, code, false, false, false);
            check_wgmma(s, code, false, type_bytes(s->type) == 2, true);
            if (type_bytes(s->type) == 2)
                check_wgmma(s, code, true, code % 2, false);
        }
    }
}

/* ---- ldmatrix and stmatrix ---- */

static void matrix_moves_deal_out_rows_or_columns(void **state)
{
    (void)state;
    for (int i = 0; i < 256; i++)
        in.u16[i] = (uint16_t)i;
    for (int run = 0; run < 6; run++) {
        int count = 1 << run / 2;
        const char *trans = run % 2 ? ".trans" : "", *registers = vector('r', 10, count);
        assert_ok(run_body(
            &(Trial){0},
            "mad.wide.u32 d30, lane, 16, in; mad.wide.u32 d31, lane, 32, out; mad.lo.u32 r0, lane, 16, smem;"
            "cp.async.cg.shared.global [r0], [d30], 16; cp.async.wait_all; bar.warp.sync -1;"
            "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, [r0]; %s"
            "stmatrix.sync.aligned.m8n8.x%d%s.shared.b16 [r0+512], %s; bar.warp.sync -1; setp.lt.u32 p0, "
            "lane, %d;"
            "@p0 ld.shared.v4.b32 {r1, r2, r3, r4}, [r0+512]; st.global.v4.b32 [d31+16], {r1, r2, r3, r4};",
            count, trans, registers, transfer(true, 'r', 10, count, 0), count, trans, registers, 8 * count));
        for (int lane = 0; lane < 32; lane++) {
            for (int i = 0; i < 2 * count; i++) {
                int g = lane >> 2, along = 2 * (lane & 3) + i % 2;
                assert_int_equal(out.u16[16 * lane + i],
                                 64 * (i / 2) + (*trans ? 8 * along + g : 8 * g + along));
            }
            if (lane < 8 * count)
                assert_memory_equal(&out.u16[16 * lane + 8], &in.u16[8 * lane], 16);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mma_has_the_manuals_fragments),
        cmocka_unit_test(wmma_loads_multiplies_and_stores_either_way_round),
        cmocka_unit_test(wgmma_reads_every_layout_and_type),
        cmocka_unit_test(matrix_moves_deal_out_rows_or_columns),
    };
    return cmocka_run_group_tests(tests, draw_matrices, NULL);
}
