#include "trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/element.h"
#include "runtime/device.h"

enum { GUARD_BYTES = 512, POISON = 0xFF, SKIPPED = 77, SPARSE_PITCH = 1 << 20 };

/* A matrix or an argument, as the product sees it. The poison around its elements is NaN in every float type.
 */
typedef struct Buffer {
    tg_type type;
    int64_t shape[3], strides[3];
    char *block, *data;
    size_t bytes;
    bool sparse; /* too large to poison: only its rows are touched */
    DevicePointer device;
} Buffer;

static const Driver *gpu;
static double *last_output;

uint64_t mix_bits(uint64_t bits)
{
    bits = ((bits + 0x9E3779B97F4A7C15u) ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

static uint64_t place_bits(uint64_t seed, int64_t plane, int64_t row, int64_t column)
{
    return mix_bits(mix_bits(mix_bits(mix_bits(seed) + (uint64_t)plane) + (uint64_t)row) + (uint64_t)column);
}

double fill_with_reals(Matrix matrix, int64_t plane, int64_t row, int64_t column)
{
    uint64_t bits = place_bits(matrix, plane, row, column);
    return ldexp((double)(int32_t)bits, -31 + (int)(bits >> 62));
}

const char *trials_begin(int argc, char **argv)
{
    const char *other = NULL;
    for (int i = 1; i < argc; i++) {
        static Device device;
        if (strcmp(argv[i], "--gpu") != 0) {
            other = argv[i];
        } else if (device_enter(&device, NULL, NULL, 0) == TG_OK) {
            gpu = device.driver;
        } else {
            printf("skipped: %s\n", tg_last_error());
            exit(SKIPPED);
        }
    }
    return other;
}

bool trials_use_gpu(void)
{
    return gpu != NULL;
}

Trial trial_new(tg_type dtype, int64_t m, int64_t n, int64_t k)
{
    return (Trial){.problem = tg_problem_init(dtype, m, n, k), .config = tg_config_init()};
}

void trial_set_tile(Trial *trial, tg_recipe recipe, int m, int n, int k, int warps_m, int warps_n)
{
    tg_config *c = &trial->config;
    c->recipe = recipe;
    c->tile_m = m;
    c->tile_n = n;
    c->tile_k = k;
    c->warps_m = warps_m;
    c->warps_n = warps_n;
}

/* ---- Buffers ---- */

static int64_t index_of(const Buffer *buffer, int64_t plane, int64_t row, int64_t column)
{
    return plane * buffer->strides[0] + row * buffer->strides[1] + column * buffer->strides[2];
}

static double element_at(const Buffer *buffer, int64_t plane, int64_t row, int64_t column)
{
    return element_load(buffer->type, buffer->data, index_of(buffer, plane, row, column));
}

static int64_t element_count(const Buffer *buffer)
{
    return buffer->shape[0] * buffer->shape[1] * buffer->shape[2];
}

#define FOR_EACH_ELEMENT(buffer, plane, row, column)                                                         \
    for (int64_t plane = 0; plane < (buffer)->shape[0]; plane++)                                             \
        for (int64_t row = 0; row < (buffer)->shape[1]; row++)                                               \
            for (int64_t column = 0; column < (buffer)->shape[2]; column++)

static void allocate(Buffer *buffer, int offset)
{
    const int64_t *shape = buffer->shape;
    int64_t span = element_count(buffer) ? index_of(buffer, shape[0] - 1, shape[1] - 1, shape[2] - 1) + 1 : 0;
    buffer->bytes = (size_t)((span + offset) * type_bytes(buffer->type) + 2 * GUARD_BYTES);
    buffer->sparse = buffer->strides[1] > SPARSE_PITCH && span > 64 * element_count(buffer);
    buffer->block =
        mmap(NULL, buffer->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(buffer->block, MAP_FAILED);
    if (!buffer->sparse)
        memset(buffer->block, POISON, buffer->bytes);
    buffer->data = buffer->block + GUARD_BYTES + offset * type_bytes(buffer->type);
}

static Buffer matrix_buffer(const tg_problem *p, Matrix matrix)
{
    tg_type stored = p->stored_dtype ? p->stored_dtype : p->dtype;
    tg_type out = p->out_dtype ? p->out_dtype : type_default_output(p->dtype);
    const tg_type types[] = {stored, stored, p->c_dtype ? p->c_dtype : out, out};
    const int64_t sides[][2] = {{p->m, p->k}, {p->k, p->n}, {p->m, p->n}, {p->m, p->n >> p->gated}};
    const int64_t pitches[] = {p->pitch_a, p->pitch_b, p->pitch_c, p->pitch_d};
    const int64_t strides[] = {p->stride_a, p->stride_b, p->stride_c, p->stride_d};
    int transposed = (int[]){p->trans_a, p->trans_b, p->trans_c, p->trans_d}[matrix];
    int64_t pitch = pitches[matrix] == TG_DENSE ? sides[matrix][!transposed] : pitches[matrix];
    int64_t stride = strides[matrix] == TG_DENSE ? pitch * sides[matrix][transposed] : strides[matrix];
    return (Buffer){.type = types[matrix],
                    .shape = {p->batch, sides[matrix][0], sides[matrix][1]},
                    .strides = {stride, transposed ? 1 : pitch, transposed ? pitch : 1}};
}

static Buffer arg_buffer(const tg_arg *arg)
{
    Buffer buffer = {.type = arg->type, .shape = {1, 1, 1}};
    for (int axis = 0; axis < arg->rank; axis++) {
        buffer.shape[3 - arg->rank + axis] = arg->shape[axis];
        buffer.strides[3 - arg->rank + axis] = arg->shape[axis] == 1 ? 0 : arg->strides[axis];
    }
    return buffer;
}

static void fill(const Trial *trial, Buffer *buffer, int which)
{
    FOR_EACH_ELEMENT(buffer, plane, row, column)
    {
        double value =
            trial->filler
                ? trial->filler((Matrix)which, plane, row, column)
                : (double)(place_bits(trial->seed * TRIAL_BUFFERS + which, plane, row, column) % 9) - 4;
        element_store(buffer->type, buffer->data, index_of(buffer, plane, row, column), value);
    }
}

/* ---- The reference ---- */

static double narrowed(const tg_problem *p, double sum)
{
    int dropped = p->dl16 ? 14 : p->trunc_bits;
    if (p->dtype == TG_I8) {
        double limit = ldexp(1, (p->acc_bits ? p->acc_bits : 32) - 1), unit = ldexp(1, dropped);
        return floor(fmin(fmax(sum, -limit), limit - 1) / unit + 0.5) * unit;
    }
    double unit = sum == 0 ? 1 : ldexp(1, ilogb(sum) - 23 + dropped);
    return round(sum / unit) * unit;
}

/* A's rows or B's columns, each as k doubles. */
static double *operand_lines(const Buffer *buffer, Matrix matrix)
{
    double *lines = calloc((size_t)element_count(buffer) + 1, sizeof(double));
    const int64_t *shape = buffer->shape;
    assert_non_null(lines);
    FOR_EACH_ELEMENT(buffer, plane, row, column)
    {
        int64_t in_plane = matrix == MATRIX_A ? row * shape[2] + column : column * shape[1] + row;
        lines[plane * shape[1] * shape[2] + in_plane] = element_at(buffer, plane, row, column);
    }
    return lines;
}

static double expected_sum(const tg_problem *p, const double *a, const double *b, double c)
{
    if (p->alpha == 0)
        return c;
    int64_t chunk = !p->narrowing ? p->k : p->chunk ? p->chunk : type_bytes(p->dtype) == 1 ? 32 : 16;
    double total = p->narrowing ? c : 0;
    for (int64_t first = 0; first < p->k; first += chunk) {
        double sum = 0;
        for (int64_t k = first; k < first + chunk && k < p->k; k++)
            sum += a[k] * b[k];
        total = p->narrowing == TG_ACCUMULATE_THEN_TRUNCATE ? narrowed(p, total + sum)
                                                            : total + (p->narrowing ? narrowed(p, sum) : sum);
    }
    return p->alpha * total + (p->narrowing ? 0 : c);
}

static double *expected_output(const Trial *trial, const Buffer *buffers)
{
    const tg_problem *p = &trial->problem;
    const Buffer *d = &buffers[MATRIX_D];
    int halves = 1 + p->gated, count = halves + p->arg_count;
    const char *names[2 + TRIAL_MAX_ARGS] = {p->gated ? "acc0" : "acc", "acc1"};
    double *values = calloc((size_t)(element_count(d) * count + 1), sizeof(double)), *next = values;
    assert_non_null(values);
    for (int i = 0; i < p->arg_count; i++)
        names[halves + i] = trial->args[i].name;
    double *a = operand_lines(&buffers[MATRIX_A], MATRIX_A), *b = operand_lines(&buffers[MATRIX_B], MATRIX_B);
    FOR_EACH_ELEMENT(d, plane, row, column)
    {
        for (int64_t at = column; at < p->n; at += d->shape[2]) {
            double c = p->beta == 0 ? 0 : p->beta * element_at(&buffers[MATRIX_C], plane, row, at);
            *next++ = expected_sum(p, a + (plane * p->m + row) * p->k, b + (plane * p->n + at) * p->k, c);
        }
        for (int i = 0; i < p->arg_count; i++)
            *next++ = trial->args[i].type ? element_at(&buffers[MATRIX_COUNT + i], plane, row, column)
                                          : trial->args[i].value;
    }
    free(a);
    free(b);
    if (!p->epilogue)
        return values;
    double *results = calloc((size_t)element_count(d) + 1, sizeof(double));
    assert_ok(tg_epilogue_evaluate(p->epilogue, names, count, values, element_count(d), results));
    free(values);
    return results;
}

/* Poisons each element as it is read, so that any other byte which differs from the poison was overwritten.
 */
static void check_output(Trial *trial, const Buffer *d, const double *expected)
{
    int size = type_bytes(d->type);
    free(last_output);
    double *next = last_output = calloc((size_t)element_count(d) + 1, sizeof(double));
    assert_non_null(next);
    trial->output = last_output;
    FOR_EACH_ELEMENT(d, plane, row, column)
    {
        *next = element_at(d, plane, row, column);
        if (expected && *next != element_round(d->type, expected[next - last_output]))
            fail_msg("%s: D[%lld][%lld][%lld] is %.9g, not %.9g", trial->summary, (long long)plane,
                     (long long)row, (long long)column, *next, expected[next - last_output]);
        memset(d->data + index_of(d, plane, row, column) * size, POISON, (size_t)size);
        next++;
    }
    for (size_t at = 0; !d->sparse && at < d->bytes; at++)
        if ((unsigned char)d->block[at] != POISON)
            fail_msg("%s: byte %td from the start of D was overwritten", trial->summary,
                     d->block + at - d->data);
}

/* ---- Running ---- */

/* Of a sparse buffer only the rows travel. */
static void transfer(const Buffer *buffer, bool uploads)
{
    int size = type_bytes(buffer->type);
    int64_t rows = buffer->sparse ? buffer->shape[0] * buffer->shape[1] : 1;
    size_t bytes = buffer->sparse ? (size_t)(buffer->shape[2] * size) : buffer->bytes;
    for (int64_t row = 0; row < rows; row++) {
        char *host =
            buffer->sparse
                ? buffer->data + index_of(buffer, row / buffer->shape[1], row % buffer->shape[1], 0) * size
                : buffer->block;
        DevicePointer device = buffer->device + (DevicePointer)(host - buffer->block);
        assert_int_equal(uploads ? gpu->upload(device, host, bytes) : gpu->download(host, device, bytes), 0);
    }
}

static void *address_for_kernel(Buffer *buffer, bool on_gpu)
{
    if (!on_gpu || !buffer->block)
        return buffer->data;
    assert_int_equal(gpu->allocate(&buffer->device, buffer->bytes), 0);
    transfer(buffer, true);
    return (char *)pointer_from_device(buffer->device) + (buffer->data - buffer->block);
}

static void release(Buffer *buffer)
{
    if (buffer->device)
        assert_int_equal(gpu->free(buffer->device), 0);
    if (buffer->block)
        munmap(buffer->block, buffer->bytes);
}

static void launch(Trial *trial, const tg_plan *plan, const tg_problem *problem, Buffer *d, bool on_gpu)
{
    tg_kernel_info info = {.size = sizeof info};
    tg_kernel *kernel = tg_plan_kernel(plan, problem->m);
    if (kernel)
        assert_ok(tg_kernel_get_info(kernel, &info));
    snprintf(trial->summary, sizeof trial->summary, "%s, %s", kernel ? info.arch : "",
             kernel ? info.summary : "nothing");
    trial->shared_bytes = info.shared_bytes;
    trial->chosen = trial->config;
    if (kernel)
        assert_ok(tg_kernel_get_config(kernel, &trial->chosen));
    if (trial->ir_has)
        assert_contains(tg_kernel_source(kernel), trial->ir_has);
    int64_t bytes = trial->no_workspace ? 0 : (int64_t)tg_plan_workspace_size(plan);
    Buffer workspace = {.type = TG_I8, .shape = {1, 1, bytes}, .strides = {0, 0, 1}};
    allocate(&workspace, 0);
    if (tg_plan_launch(plan, problem, bytes ? address_for_kernel(&workspace, on_gpu) : NULL, (size_t)bytes,
                       NULL) != TG_OK)
        fail_msg("%s: %s", trial->summary, tg_last_error());
    if (on_gpu) {
        assert_int_equal(gpu->synchronize(NULL), 0);
        transfer(d, false);
    }
    release(&workspace);
}

static void prepare_buffers(const Trial *trial, Buffer *buffers)
{
    const tg_problem *p = &trial->problem;
    for (int i = 0; i < MATRIX_COUNT + p->arg_count; i++) {
        buffers[i] =
            i < MATRIX_COUNT ? matrix_buffer(p, (Matrix)i) : arg_buffer(&trial->args[i - MATRIX_COUNT]);
        if (!buffers[i].type || (i == MATRIX_D && trial->d_over_c))
            continue;
        allocate(&buffers[i], trial->offsets[i]);
        /* What must not be read stays NaN. */
        if (i < MATRIX_C ? p->alpha != 0 : i == MATRIX_C ? p->beta != 0 : i != MATRIX_D)
            fill(trial, &buffers[i], i);
    }
}

tg_status trial_run(Trial *trial)
{
    bool on_gpu = gpu && !trial->simulated;
    Buffer buffers[TRIAL_BUFFERS] = {0}, *d = &buffers[trial->d_over_c ? MATRIX_C : MATRIX_D];
    prepare_buffers(trial, buffers);
    void *addresses[TRIAL_BUFFERS];
    for (int i = 0; i < TRIAL_BUFFERS; i++)
        addresses[i] = address_for_kernel(&buffers[i], on_gpu);
    tg_problem problem = trial->problem;
    problem.a = addresses[MATRIX_A];
    problem.b = addresses[MATRIX_B];
    problem.c = addresses[MATRIX_C];
    problem.d = addresses[d - buffers];
    problem.args = trial->args;
    for (int i = 0; i < problem.arg_count; i++)
        trial->args[i].data = addresses[MATRIX_COUNT + i];

    tg_config config = trial->config;
    /* Beside a card, the simulator takes that card's arithmetic, whatever the kernel's target. */
    tg_sim_settings settings = {.size = sizeof settings, .seed = trial->seed, .card = gpu ? "sm_90" : NULL};
    if (!on_gpu)
        assert_ok(tg_sim_create(&config.sim, &settings));
    tg_plan *plan = NULL;
    tg_status status = tg_plan_create(&plan, &problem, &config);
    if (status == TG_OK) {
        double *expected = trial->filler ? NULL : expected_output(trial, buffers);
        launch(trial, plan, &problem, d, on_gpu);
        check_output(trial, d, expected);
        free(expected);
        tg_plan_destroy(plan);
    }
    trial->stats = (tg_sim_stats){.size = sizeof trial->stats};
    if (config.sim)
        assert_ok(tg_sim_get_stats(config.sim, &trial->stats));
    tg_sim_destroy(config.sim);
    for (int i = 0; i < TRIAL_BUFFERS; i++)
        release(&buffers[i]);
    return status;
}

double *trial_keep_output(const Trial *trial)
{
    const tg_problem *p = &trial->problem;
    size_t bytes = (size_t)(p->batch * p->m * (p->n >> p->gated)) * sizeof(double);
    double *copy = malloc(bytes + 1);
    assert_non_null(copy);
    return memcpy(copy, trial->output, bytes);
}

void trial_assert_same_bits(const Trial *trial, const double *kept, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (trial->output[i] != kept[i] || signbit(trial->output[i]) != signbit(kept[i]))
            fail_msg("%s: element %lld is %a, not %a", trial->summary, (long long)i, trial->output[i],
                     kept[i]);
}
