/* Results recorded on an H100, and the worked examples of narrowing, bit for bit. The argument is their
 * folder. */
#include <math.h>
#include <stdlib.h>

#include "base/element.h"
#include "tools/npy.h"
#include "trial.h"

static const char *folder;
static Tensor inputs[MATRIX_COUNT];
static Arena arena;

static double fill_from_files(Matrix matrix, int64_t plane, int64_t row, int64_t column)
{
    (void)plane;
    return element_load(TG_F64, inputs[matrix].data, row * inputs[matrix].shape[1] + column);
}

static void read_matrices(Arena *memory, void *context)
{
    const char **names = context;
    for (Matrix matrix = 0; matrix < MATRIX_COUNT; matrix++) {
        if (!names[matrix])
            continue;
        const char *path = arena_format(memory, "%s/%s", folder, names[matrix]);
        FILE *stream = fopen(path, "rb");
        assert_non_null(stream);
        Npy npy = npy_read(memory, path, stream);
        fclose(stream);
        int64_t overflows = 0;
        inputs[matrix] = npy_convert(memory, &npy, TG_F64, &overflows);
    }
}

static Trial recorded_trial(const char *group, const char *type, bool with_c, const char *result)
{
    char paths[MATRIX_COUNT][96];
    const char *names[MATRIX_COUNT] = {paths[0], paths[1], with_c ? paths[2] : NULL, paths[3]};
    for (int i = 0; i < MATRIX_D; i++)
        snprintf(paths[i], sizeof paths[i], "%s/%s_%c.npy", group, type, 'a' + i);
    snprintf(paths[MATRIX_D], sizeof paths[0], "%s/%s", group, result);
    arena_free(&arena);
    assert_ok(arena_run(&arena, read_matrices, names));
    Trial trial = trial_new(type_from_name(type), inputs[0].shape[0], inputs[1].shape[1], inputs[0].shape[1]);
    trial.problem.out_dtype = type_accumulator(trial.problem.dtype);
    trial.problem.beta = with_c;
    trial.filler = fill_from_files;
    return trial;
}

static void assert_matches_record(Trial *trial)
{
    assert_ok(trial_run(trial));
    trial_assert_same_bits(trial, inputs[MATRIX_D].data, tensor_count(&inputs[MATRIX_D]));
}

static void wgmma_matches_its_records(void **state)
{
    (void)state;
    static const char *const types[] = {"f16", "bf16", "tf32", "e4m3", "e5m2"};
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int variant = 0; variant < 8; variant++) {
            char result[32];
            snprintf(result, sizeof result, "%s_d.npy", types[i]);
            Trial trial = recorded_trial("wgmma", types[i], false, result);
            trial.problem.fast_accum = 1;
            trial.problem.trans_a = variant & 1;
            trial.problem.trans_b = variant >> 1 & 1;
            trial.config.recipe = TG_RECIPE_WGMMA;
            trial.config.swap = variant & 4 ? TG_ON : TG_OFF;
            trial.config.split_k = 1;
            assert_matches_record(&trial);
        }
}

static int next_number(char **fields)
{
    return (int)strtol(strsep(fields, ","), NULL, 10);
}

static void narrow_accumulators_match_their_records(void **state)
{
    (void)state;
    char path[4096];
    size_t size;
    snprintf(path, sizeof path, "%s/truncation/cases.csv", folder);
    char *text = read_file(path, &size), *lines;
    int cases = 0;
    strtok_r(text, "\r\n", &lines);
    for (char *fields; (fields = strtok_r(NULL, "\r\n", &lines)); cases++) {
        const char *type = strsep(&fields, ",");
        int chunk = next_number(&fields), bits = next_number(&fields), truncate_first = next_number(&fields);
        int with_c = next_number(&fields), acc_bits = next_number(&fields), dl16 = next_number(&fields);
        Trial trial = recorded_trial("truncation", type, with_c, fields);
        tg_problem *p = &trial.problem;
        p->narrowing = truncate_first ? TG_TRUNCATE_THEN_ACCUMULATE : TG_ACCUMULATE_THEN_TRUNCATE;
        p->chunk = chunk;
        p->trunc_bits = bits;
        p->acc_bits = acc_bits;
        p->dl16 = dl16;
        assert_matches_record(&trial);
        /* Chunks do not depend on the tile's K. */
        for (tg_recipe recipe = TG_RECIPE_WMMA; recipe <= TG_RECIPE_WGMMA && p->dtype != TG_F32; recipe++)
            for (int bytes = 32; bytes <= 256 && chunk > 8; bytes *= 8) {
                trial.config.recipe = recipe;
                trial.config.tile_k = bytes / type_bytes(p->dtype);
                assert_matches_record(&trial);
            }
    }
    assert_int_equal(cases, 24);
    free(text);
}

/* Chunk i sums to chunk_sums[i], from two products so that each fits in i8. */
static double chunk_sums[2];

static double fill_two_chunks(Matrix matrix, int64_t plane, int64_t row, int64_t column)
{
    (void)plane;
    int64_t k = matrix == MATRIX_A ? column : row;
    double sum = chunk_sums[k / 32], whole = isfinite(sum) && fabs(sum) >= 1 ? trunc(sum / 2) : 0;
    return k % 32 > 1 ? 0 : matrix == MATRIX_B ? 1 : k % 32 ? sum - whole : whole;
}

static double narrow_two_chunks(tg_type type, tg_narrowing order, bool dl16, double first, double second)
{
    Trial trial = trial_new(type, 1, 1, 64);
    trial.problem.narrowing = order;
    trial.problem.chunk = 32;
    trial.problem.trunc_bits = 8;
    trial.problem.dl16 = dl16;
    trial.problem.out_dtype = type_accumulator(type);
    trial.filler = fill_two_chunks;
    chunk_sums[0] = first;
    chunk_sums[1] = second;
    assert_ok(trial_run(&trial));
    return trial.output[0];
}

static void narrowing_rounds_as_documented(void **state)
{
    (void)state;
    const tg_narrowing first = TG_TRUNCATE_THEN_ACCUMULATE, last = TG_ACCUMULATE_THEN_TRUNCATE;
    assert_true(narrow_two_chunks(TG_F32, first, false, 1 + 0x1p-16, 0) == 1 + 0x1p-15);
    assert_true(narrow_two_chunks(TG_BF16, first, false, 1, 0x1p-17) == 1 + 0x1p-17);
    assert_true(narrow_two_chunks(TG_BF16, last, false, 1, 0x1p-17) == 1);
    assert_true(narrow_two_chunks(TG_I8, first, false, 128, 0) == 256);
    assert_true(narrow_two_chunks(TG_I8, first, false, -128, 0) == 0);
    assert_true(narrow_two_chunks(TG_I8, first, false, -129, 0) == -256);
    for (int dl16 = 0; dl16 < 2; dl16++) {
        assert_true(isnan(narrow_two_chunks(TG_F16, last, dl16, NAN, 1)));
        assert_true(isnan(narrow_two_chunks(TG_F32, first, dl16, 1, -NAN)));
        assert_true(narrow_two_chunks(TG_F16, last, dl16, -INFINITY, 1) == -INFINITY);
    }
    assert_true(narrow_two_chunks(TG_F32, last, true, -0x1.FF8p32, 0) == -INFINITY);
    assert_true(narrow_two_chunks(TG_F32, last, true, 0x1.FF0p32, 0) == 0x1.FF0p32);
    assert_true(narrow_two_chunks(TG_F32, last, true, 0x1.008p-31, 0) == 0x1.008p-31);
    double flushed = narrow_two_chunks(TG_F32, last, true, 0, -0x1p-31);
    assert_true(flushed == 0 && !signbit(flushed));
}

int main(int argc, char **argv)
{
    folder = trials_begin(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(wgmma_matches_its_records),
                                       cmocka_unit_test(narrow_accumulators_match_their_records),
                                       cmocka_unit_test(narrowing_rounds_as_documented)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
