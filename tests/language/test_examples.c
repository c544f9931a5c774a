/* The kernels of docs/examples against references in f64. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/element.h"
#include "rig.h"

#define SHAPE(...)                                                                                           \
    COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[])                                                        \
    {                                                                                                        \
        __VA_ARGS__                                                                                          \
    }

static const char *folder;

static tg_kernel *open_example(const char *file, const tg_define *defines, int define_count,
                               const tg_config *config)
{
    char path[4096];
    size_t size;
    snprintf(path, sizeof path, "%s/%s", folder, file);
    char *text = read_file(path, &size);
    tg_kernel *kernel;
    assert_ok(tg_kernel_from_tile(&kernel, text, file, defines, define_count, config));
    free(text);
    return kernel;
}

/* The last array is the output. */
static void launch(const char *file, const tg_define *defines, int define_count, const tg_config *config,
                   Array *arrays, int count)
{
    tg_kernel *kernel = open_example(file, defines, define_count, config);
    tg_arg args[4];
    for (int i = 0; i < count; i++)
        args[i] = arrays[i].arg;
    assert_ok(tg_kernel_launch(kernel, args, count, NULL));
    rig_fetch(&arrays[count - 1]);
    tg_kernel_destroy(kernel);
}

static void assert_close(const Array *array, int64_t index, double wanted, double allowed)
{
    if (!(fabs(array->values[index] - wanted) <= allowed))
        fail_msg("%s[%lld] is %g, not %g within %g", array->arg.name, (long long)index, array->values[index],
                 wanted, allowed);
}

typedef struct Sum {
    double value, magnitude;
} Sum;

static Sum dot(const double *a, const double *b, int64_t b_stride, int64_t length)
{
    Sum sum = {0, 0};
    for (int64_t i = 0; i < length; i++) {
        sum.value += a[i] * b[i * b_stride];
        sum.magnitude += fabs(a[i] * b[i * b_stride]);
    }
    return sum;
}

static void matmul_takes_any_sizes(void **state)
{
    (void)state;
    static const struct {
        const char *arch, *tile_m;
        int64_t m, n, k;
    } cases[] = {{"sm_90a", "64", 128, 128, 64}, {"sm_80", "128", 130, 67, 45}, {"sm_75", "32", 1, 1, 1}};
    for (int c = 0; c < COUNT_OF(cases); c++) {
        if (!rig_runs(cases[c].arch))
            continue;
        int64_t m = cases[c].m, n = cases[c].n, k = cases[c].k;
        tg_config config = rig_reset(cases[c].arch, (uint64_t)c);
        Array x[3];
        x[0] = rig_array("A", TG_F16, SHAPE(m, k), draw_uniform, 1);
        x[1] = rig_array("B", TG_F16, SHAPE(k, n), draw_uniform, 1);
        x[2] = rig_array("D", TG_F32, SHAPE(m, n), NULL, 0);
        launch("matmul.tile", &(tg_define){"TILE_M", cases[c].tile_m}, 1, &config, x, 3);
        for (int64_t i = 0; i < m * n; i++) {
            Sum sum = dot(x[0].values + i / n * k, x[1].values + i % n, n, k);
            assert_close(&x[2], i, sum.value, 1e-6 * sum.magnitude);
        }
    }
}

static void back_to_back_equals_two_products(void **state)
{
    (void)state;
    if (!rig_runs("sm_90a"))
        skip();
    /* The first case has enough rows for each program to go round its pipe. */
    const struct {
        int64_t m;
        tg_define defines[4];
    } cases[] = {
        {rig_is_gpu() ? 65536 : 2200,
         {{"INPUTS", "128"}, {"HIDDEN", "128"}, {"OUTPUTS", "128"}, {"T", "bf16"}}},
        {131, {{"INPUTS", "64"}, {"HIDDEN", "192"}, {"OUTPUTS", "32"}, {"T", "f16"}}},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        const tg_define *defines = cases[c].defines;
        int64_t m = cases[c].m, inputs = atoi(defines[0].value), width = atoi(defines[1].value),
                outputs = atoi(defines[2].value);
        tg_type type = type_from_name(defines[3].value);
        tg_config config = rig_reset("sm_90a", (uint64_t)c);
        Array x[4];
        x[0] = rig_array("A", type, SHAPE(m, inputs), draw_uniform, 1);
        x[1] = rig_array("W1", type, SHAPE(inputs, width), draw_uniform, 1);
        x[2] = rig_array("W2", type, SHAPE(width, outputs), draw_uniform, 1);
        x[3] = rig_array("D", type, SHAPE(m, outputs), NULL, 0);
        launch("back_to_back.tile", defines, 4, &config, x, 4);

        /* The hidden values and the result are each rounded once. */
        double unit = type == TG_BF16 ? 0x1p-8 : 0x1p-11, hidden[256];
        for (int64_t row = 0; row < m; row++) {
            for (int64_t j = 0; j < width; j++)
                hidden[j] = fmax(dot(x[0].values + row * inputs, x[1].values + j, width, inputs).value, 0);
            for (int64_t j = 0; j < outputs; j++) {
                Sum sum = dot(hidden, x[2].values + j, outputs, width);
                assert_close(&x[3], row * outputs + j, sum.value, unit * (sum.magnitude + fabs(sum.value)));
            }
        }
    }
}

typedef struct Attention {
    int64_t batch, heads, queries, keys, head;
    bool causal;
    double spread; /* of Q: a large one makes a few keys dominate */
} Attention;

static void check_attention_row(const Attention *a, const Array *x, int64_t row)
{
    int64_t query = row % a->queries, first_key = row / a->queries * a->keys;
    int64_t visible = a->causal && query < a->keys ? query + 1 : a->keys;
    double *weights = calloc((size_t)visible, sizeof *weights), largest = -INFINITY, total = 0;
    for (int64_t key = 0; key < visible; key++) {
        const double *k = x[1].values + (first_key + key) * a->head;
        weights[key] = dot(x[0].values + row * a->head, k, 1, a->head).value / sqrt((double)a->head);
        largest = fmax(largest, weights[key]);
    }
    for (int64_t key = 0; key < visible; key++)
        total += weights[key] = exp(weights[key] - largest);

    /* The weights and the result are each rounded to bf16 once. */
    for (int64_t j = 0; j < a->head; j++) {
        Sum sum = dot(weights, x[2].values + first_key * a->head + j, a->head, visible);
        assert_close(&x[3], row * a->head + j, sum.value / total,
                     0x1.1p-8 * (sum.magnitude + fabs(sum.value)) / total);
    }
    free(weights);
}

static void attention_equals_its_definition(void **state)
{
    (void)state;
    if (!rig_runs("sm_90a"))
        skip();
    static const Attention cases[] = {
        {1, 1, 128, 640, 128, false, 4}, {1, 1, 300, 300, 128, true, 4}, {2, 3, 70, 131, 64, false, 4},
        {1, 2, 257, 257, 64, true, 400}, {1, 1, 1, 1, 64, true, 1},      {1, 1, 200, 50, 64, true, 4},
        {1, 1, 3, 400, 128, false, 400}, {1, 1, 5, 2, 64, false, 1},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        const Attention *a = &cases[c];
        tg_config config = rig_reset("sm_90a", (uint64_t)c);
        Array x[4];
        x[0] =
            rig_array("Q", TG_BF16, SHAPE(a->batch, a->heads, a->queries, a->head), draw_uniform, a->spread);
        x[1] = rig_array("K", TG_BF16, SHAPE(a->batch, a->heads, a->keys, a->head), draw_uniform, 1);
        x[2] = rig_array("V", TG_BF16, SHAPE(a->batch, a->heads, a->keys, a->head), draw_uniform, 1);
        x[3] = rig_array("O", TG_BF16, SHAPE(a->batch, a->heads, a->queries, a->head), NULL, 0);
        tg_define defines[] = {{"HEAD", a->head == 64 ? "64" : "128"},
                               {"CAUSAL", a->causal ? "true" : "false"}};
        launch("attention.tile", defines, 2, &config, x, 4);
        for (int64_t row = 0; row < a->batch * a->heads * a->queries; row++)
            check_attention_row(a, x, row);
    }
}

static void they_compile_without_spills_or_serialised_wgmma(void **state)
{
    (void)state;
    static const struct {
        const char *file;
        tg_define defines[2];
        int define_count;
    } cases[] = {
        {"matmul.tile", {{0}}, 0},
        {"back_to_back.tile", {{0}}, 0},
        {"attention.tile", {{0}}, 0},
        {"attention.tile", {{"CAUSAL", "true"}}, 1},
        {"attention.tile", {{"CAUSAL", "true"}, {"HEAD", "64"}}, 2},
    };
    for (int c = 0; c < 2 * COUNT_OF(cases); c++) {
        tg_config config = tg_config_init();
        config.arch = "sm_90a";
        config.backend = c % 2 ? TG_BACKEND_CUDA : TG_BACKEND_PTX;
        tg_kernel *kernel =
            open_example(cases[c / 2].file, cases[c / 2].defines, cases[c / 2].define_count, &config);
        const char *cubin;
        size_t size;
        tg_kernel_info info = {.size = sizeof info};
        assert_ok(tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, &size));
        assert_ok(tg_kernel_get_info(kernel, &info));
        if (info.spill_bytes || strstr(info.compiler_log, "(C75"))
            fail_msg("%s: %s", cases[c / 2].file, info.compiler_log);
        tg_kernel_destroy(kernel);
    }
}

int main(int argc, char **argv)
{
    folder = argc > 1 ? argv[1] : "docs/examples";
    if (!rig_open(argc, argv))
        return 77;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_takes_any_sizes),
        cmocka_unit_test(back_to_back_equals_two_products),
        cmocka_unit_test(attention_equals_its_definition),
        cmocka_unit_test(they_compile_without_spills_or_serialised_wgmma),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
