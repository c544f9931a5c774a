#include "sample.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "api/arg.h"
#include "api/problem.h"
#include "base/element.h"
#include "runtime/device.h"
#include "support.h"

enum { SPOILED = 0xFF };

static void upload(Sample *sample, Matrix matrix)
{
    if (!sample->driver) {
        memcpy(sample->memory[matrix], sample->host[matrix], sample->bytes[matrix]);
        return;
    }
    REQUIRE(!sample->driver->upload((uintptr_t)sample->memory[matrix], sample->host[matrix],
                                    sample->bytes[matrix]));
    REQUIRE(!sample->driver->synchronize(NULL));
}

Sample sample_create(tg_problem problem, const Driver *driver)
{
    static atomic_uint samples;
    Sample sample = {.problem = problem, .driver = driver};
    CheckedProblem checked;
    unsigned seed = ++samples;
    REQUIRE(problem_read(&checked, &problem) == TG_OK);
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        tg_type type = checked.matrices[matrix].type;
        size_t bytes = sample.bytes[matrix] = (size_t)tensor_span_bytes(&checked.matrices[matrix]);
        if (!bytes)
            continue;
        DevicePointer address = 0;
        sample.host[matrix] = memset(malloc(bytes), SPOILED, bytes);
        for (int64_t i = 0; matrix != MATRIX_D && i < (int64_t)bytes / type_bytes(type); i++)
            element_store(type, sample.host[matrix], i, rand_r(&seed) % 5 - 2);
        REQUIRE(!driver || !driver->allocate(&address, bytes));
        sample.memory[matrix] = driver ? pointer_from_device(address) : malloc(bytes);
        upload(&sample, matrix);
    }
    sample.problem.a = sample.memory[MATRIX_A];
    sample.problem.b = sample.memory[MATRIX_B];
    sample.problem.c = sample.memory[MATRIX_C];
    sample.problem.d = sample.memory[MATRIX_D];
    return sample;
}

void sample_destroy(Sample *sample)
{
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        free(sample->host[matrix]);
        if (sample->driver && sample->memory[matrix])
            REQUIRE(!sample->driver->free((uintptr_t)sample->memory[matrix]));
        else
            free(sample->memory[matrix]);
    }
}

static int64_t index_of(const tg_arg *matrix, int transposed, int64_t batch, int64_t row, int64_t column)
{
    return batch * matrix->strides[0] +
           (transposed ? column * matrix->strides[1] + row : row * matrix->strides[1] + column);
}

static void compute_expected(const Sample *sample, char *expected)
{
    CheckedProblem checked;
    REQUIRE(problem_read(&checked, &sample->problem) == TG_OK);
    const tg_problem *p = &checked.problem;
    const tg_arg *a = &checked.matrices[MATRIX_A], *b = a + 1, *c = a + 2, *d = a + 3;
    for (int64_t element = 0; element < p->batch * p->m * p->n; element++) {
        int64_t batch = element / (p->m * p->n), row = element / p->n % p->m, column = element % p->n;
        double sum = 0;
        for (int64_t i = 0; i < p->k && p->alpha != 0; i++)
            sum += element_load(a->type, sample->host[MATRIX_A], index_of(a, p->trans_a, batch, row, i)) *
                   element_load(b->type, sample->host[MATRIX_B], index_of(b, p->trans_b, batch, i, column));
        sum *= p->alpha;
        if (p->beta != 0)
            sum += p->beta *
                   element_load(c->type, sample->host[MATRIX_C], index_of(c, p->trans_c, batch, row, column));
        element_store(d->type, expected, index_of(d, p->trans_d, batch, row, column), sum);
    }
}

static bool output_equals(Sample *sample, const char *expected)
{
    size_t bytes = sample->bytes[MATRIX_D];
    char *output = malloc(bytes);
    if (sample->driver)
        REQUIRE(!sample->driver->download(output, (uintptr_t)sample->memory[MATRIX_D], bytes));
    else
        memcpy(output, sample->memory[MATRIX_D], bytes);
    tg_type type =
        sample->problem.out_dtype ? sample->problem.out_dtype : type_default_output(sample->problem.dtype);
    size_t size = (size_t)type_bytes(type);
    bool equal = true;
    for (size_t at = 0; at < bytes && equal; at += size) /* a zero may have either sign */
        equal = memcmp(output + at, expected + at, size) == 0 ||
                element_load(type, output + at, 0) == element_load(type, expected + at, 0);
    free(output);
    return equal;
}

bool sample_is_right(Sample *sample, tg_stream stream)
{
    char *expected = memset(malloc(sample->bytes[MATRIX_D]), SPOILED, sample->bytes[MATRIX_D]);
    compute_expected(sample, expected);
    REQUIRE(!sample->driver || !sample->driver->synchronize(stream));
    bool right = output_equals(sample, expected);
    free(expected);
    upload(sample, MATRIX_D);
    return right;
}

bool sample_is_untouched(Sample *sample)
{
    return output_equals(sample, sample->host[MATRIX_D]);
}

const Driver *enter_gpu(DriverContext *context)
{
    const Driver *driver;
    if (driver_open(&driver) != TG_OK)
        return NULL;
    REQUIRE(!driver->primary_retain(context, 0) && !driver->context_push(*context));
    return driver;
}

tg_problem workspace_problem(void)
{
    tg_problem problem = tg_problem_init(TG_F16, 16, 24, 256);
    problem.out_dtype = TG_F32;
    problem.pitch_a = 257;
    problem.pitch_b = 25;
    return problem;
}

tg_config workspace_config(void)
{
    tg_config config = tg_config_init();
    config.split_k = 2;
    return config;
}
