/* The arithmetic of tensor cores: against results recorded on an H100, against the scalar model, and on
 * products that tell the cards apart. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"
#include "runtime/sim/floats.h"
#include "runtime/sim/tensor_core.h"

typedef struct Kind {
    const char *name;
    PtxType type;
} Kind;

/* In the order of tc_dot's kinds. */
static const Kind kinds[] = {
    {"f16", PTX_F16}, {"bf16", PTX_BF16}, {"tf32", PTX_TF32}, {"e4m3", PTX_E4M3}, {"e5m2", PTX_E5M2}};

static MatrixProduct product;

static void begin(PtxType type, int m, int n)
{
    memset(&product, 0, sizeof product);
    product.m = m;
    product.n = n;
    product.k = 256 / ptx_bits(type);
    product.a_type = product.b_type = type;
    product.c_type = PTX_F32;
}

static uint64_t bits_as(PtxType type, double value)
{
    return float_encode(type == PTX_TF32 ? PTX_F32 : type, value, WORD_rn, false);
}

/* The last `count` floats of a .npy file. */
static void read_record(const char *type, char matrix, float *values, size_t count)
{
    char path[100];
    size_t size;
    snprintf(path, sizeof path, "../../vectors/wgmma/%s_%c.npy", type, matrix);
    char *bytes = read_file(path, &size);
    assert_int_equal(size, 128 + count * sizeof(float));
    memcpy(values, bytes + 128, count * sizeof(float));
    free(bytes);
}

static void wgmma_matches_the_h100s_records(void **state)
{
    (void)state;
    enum { SIDE = 24, DEPTH = 192 };
    static float a[SIDE * DEPTH], b[DEPTH * SIDE], d[SIDE * SIDE];
    for (const Kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        read_record(kind->name, 'a', a, COUNT_OF(a));
        read_record(kind->name, 'b', b, COUNT_OF(b));
        read_record(kind->name, 'd', d, COUNT_OF(d));
        begin(kind->type, SIDE, SIDE);
        for (int first = 0; first < DEPTH; first += product.k) {
            for (int i = 0; i < SIDE; i++) {
                for (int k = 0; k < product.k; k++) {
                    product.a[i][k] = bits_as(kind->type, a[i * DEPTH + first + k]);
                    product.b[k][i] = bits_as(kind->type, b[(first + k) * SIDE + i]);
                }
            }
            tensor_core_multiply(&product, card_for_sm(90), UNIT_WGMMA);
        }
        for (int i = 0; i < SIDE * SIDE; i++)
            assert_int_equal(product.c[i / SIDE][i % SIDE], bits_of_f32(d[i]));
    }
}

/* Rounds take turns at: any bits; values near 2^exponent; and the same with many zeros. */
static uint64_t draw(PtxType type, int round, int exponent)
{
    if (round % 3 == 0)
        return random_bits();
    if (round % 3 == 2 && random_bits() % 4)
        return 0;
    return bits_as(type, ldexp((int32_t)random_bits(), exponent - 31 - (int)(random_bits() % 6)));
}

static void any_values_give_the_scalar_models_bits(void **state)
{
    (void)state;
    for (int round = 0; round < 6000; round++) {
        int kind = round / 3 % COUNT_OF(kinds), range = 3 - float_least_exponent(kinds[kind].type);
        int exponent = (int)(random_bits() % (uint32_t)(2 * range)) - range;
        float a[8][PRODUCT_K], b[8][PRODUCT_K], c[8][8];
        begin(kinds[kind].type, 8, 8);
        for (int i = 0; i < 8; i++) {
            for (int k = 0; k < product.k; k++) {
                a[i][k] = (float)float_decode(product.a_type,
                                              product.a[i][k] = draw(product.a_type, round, exponent));
                b[i][k] =
                    (float)float_decode(product.a_type, product.b[k][i] = draw(product.a_type, round,
                                                                               exponent / (1 + round % 2)));
            }
            for (int j = 0; j < 8; j++)
                c[i][j] = f32_of_bits(product.c[i][j] = draw(PTX_F32, round, exponent * (round % 5) / 2));
        }
        tensor_core_multiply(&product, card_for_sm(90), UNIT_WGMMA);
        for (int i = 0; i < 64; i++)
            assert_int_equal(product.c[i / 8][i % 8],
                             bits_of_f32(tc_dot(a[i / 8], b[i % 8], product.k, c[i / 8][i % 8], kind)));
    }
}

/* c plus `count` products of a and b, at every `step`th k. */
typedef struct Probe {
    int sm;
    MatrixUnit unit;
    PtxType type;
    double c, a, b;
    int count, step;
    double expected;
} Probe;

static void each_card_has_its_own_steps(void **state)
{
    (void)state;
    static const Probe probes[] = {
        /* Hopper keeps 25 bits below the largest exponent, and earlier cards 24. */
        {90, UNIT_MMA, PTX_F16, 1, 0x1p-12, 0x1p-13, 4, 1, 1 + 0x1p-23},
        {90, UNIT_MMA, PTX_F16, 1, 0x1p-13, 0x1p-13, 8, 1, 1},
        {90, UNIT_MMA, PTX_F16, 1, -0x1p-12, 0x1p-13, 1, 1, 1 - 0x1p-24},
        {80, UNIT_MMA, PTX_F16, 1, 0x1p-12, 0x1p-13, 4, 1, 1},
        {75, UNIT_MMA, PTX_F16, 1, 0x1p-12, 0x1p-12, 2, 1, 1 + 0x1p-23},
        /* Two halves of a last place survive only within one step. */
        {90, UNIT_MMA, PTX_BF16, 1, 0x1p-12, 0x1p-12, 2, 8, 1 + 0x1p-23},
        {80, UNIT_MMA, PTX_BF16, 1, 0x1p-12, 0x1p-12, 2, 8, 1},
        {90, UNIT_MMA, PTX_TF32, 1, 0x1p-12, 0x1p-12, 2, 4, 1 + 0x1p-23},
        {90, UNIT_WMMA, PTX_TF32, 1, 0x1p-12, 0x1p-12, 2, 4, 1},
        {86, UNIT_MMA, PTX_TF32, 1, 0x1p-12, 0x1p-12, 2, 4, 1},
        /* fp8 has a short accumulator on Ada and in wgmma, and is rounded to nearest where it goes through
           f16. */
        {90, UNIT_WGMMA, PTX_E4M3, 1 + 0x1p-13 + 0x1p-14, 0, 0, 0, 1, 1 + 0x1p-13},
        {89, UNIT_MMA, PTX_E4M3, 1 + 0x1p-13 + 0x1p-14, 0, 0, 0, 1, 1 + 0x1p-13},
        {90, UNIT_MMA, PTX_E5M2, 1, 0x1p-12, 0x1p-13, 3, 1, 1 + 0x1p-23},
        {120, UNIT_MMA, PTX_E5M2, 1, 0x1p-12, 0x1p-13, 3, 1, 1},
        {120, UNIT_MMA, PTX_E5M2, 1, 0x1p-12, 0x1p-13, 4, 8, 1 + 0x1p-23},
    };
    for (const Probe *probe = probes; probe < probes + COUNT_OF(probes); probe++) {
        begin(probe->type, 8, 8);
        product.c[0][0] = bits_of_f32((float)probe->c);
        for (int k = 0; k < probe->count * probe->step; k += probe->step) {
            product.a[0][k] = bits_as(probe->type, probe->a);
            product.b[k][0] = bits_as(probe->type, probe->b);
        }
        tensor_core_multiply(&product, card_for_sm(probe->sm), probe->unit);
        if (f32_of_bits(product.c[0][0]) != probe->expected)
            fail_msg("probe %d gives %a", (int)(probe - probes), f32_of_bits(product.c[0][0]));
    }
}

static void integer_sums_wrap_or_saturate(void **state)
{
    (void)state;
    for (int saturates = 0; saturates < 2; saturates++) {
        begin(PTX_S8, 8, 8);
        product.b_type = PTX_U8;
        product.c_type = PTX_S32;
        product.saturates = saturates;
        product.a[0][31] = product.b[31][0] = 0xff;
        product.c[0][0] = 0x80000000;
        tensor_core_multiply(&product, card_for_sm(90), UNIT_MMA);
        assert_int_equal(product.c[0][0], saturates ? 0x80000000 : 0x7fffff01);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wgmma_matches_the_h100s_records),
        cmocka_unit_test(any_values_give_the_scalar_models_bits),
        cmocka_unit_test(each_card_has_its_own_steps),
        cmocka_unit_test(integer_sums_wrap_or_saturate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
