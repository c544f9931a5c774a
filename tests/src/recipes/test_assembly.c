/* What the automatic choice picks assembles with no spill and no serialised wgmma, and survives its text
 * form. The first argument is the benchmark's list of shapes. With a second, the whole sweep runs. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/types.h"
#include "ir/syntax.h"
#include "trial.h"

static const char *shapes_file;
static bool thorough;
static int checked, faults;

static const char *emitted(tg_kernel *kernel, tg_format format)
{
    const char *data;
    size_t size;
    assert_ok(tg_kernel_emit(kernel, format, &data, &size));
    return data;
}

static void print_again(Arena *arena, void *text)
{
    assert_string_equal(ir_print(arena, ir_parse(arena, text, "again.tile", NULL, 0)).data, text);
}

static void assert_text_gives_same_kernel(tg_kernel *kernel, const char *arch)
{
    const char *text = emitted(kernel, TG_EMIT_IR);
    Arena arena = {0};
    assert_ok(arena_run(&arena, print_again, (void *)text));
    arena_free(&arena);
    tg_config config = tg_config_init();
    config.arch = arch;
    tg_kernel *parsed;
    assert_ok(tg_kernel_from_tile(&parsed, text, "again.tile", NULL, 0, &config));
    assert_string_equal(emitted(parsed, TG_EMIT_PTX), emitted(kernel, TG_EMIT_PTX));
    tg_kernel_destroy(parsed);
}

/* The low 9 bits of an sm_90 instruction are its opcode. These write registers; ptxas's own fillers do not.
 */
static int count_assembled_wgmmas(tg_kernel *kernel)
{
    enum { INSTRUCTION_BYTES = 16, FIRST_OPCODE = 0x1F0, LAST_OPCODE = 0x1F3, NO_REGISTER = 0xFF };
    const char *cubin = emitted(kernel, TG_EMIT_CUBIN);
    Elf64_Ehdr header;
    memcpy(&header, cubin, sizeof header);
    int count = 0;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, cubin + header.e_shoff + i * sizeof section, sizeof section);
        for (size_t at = 0; section.sh_flags & SHF_EXECINSTR && at < section.sh_size;
             at += INSTRUCTION_BYTES) {
            const unsigned char *bytes = (const unsigned char *)cubin + section.sh_offset + at;
            int opcode = (bytes[1] & 1) << 8 | bytes[0];
            count += opcode >= FIRST_OPCODE && opcode <= LAST_OPCODE && bytes[2] != NO_REGISTER;
        }
    }
    return count;
}

static void assert_no_wgmma_is_lost(tg_kernel *kernel)
{
    int written = 0;
    for (const char *at = emitted(kernel, TG_EMIT_PTX); (at = strstr(at + 1, "wgmma.mma_async"));)
        written++;
    if (written)
        assert_int_equal(count_assembled_wgmmas(kernel), written);
}

/* The quick run takes every `sparseness`-th. */
static void check(const tg_problem *problem, const char *arch, tg_recipe recipe, int sparseness)
{
    if (checked++ % sparseness && !thorough)
        return;
    tg_config config = tg_config_init();
    config.arch = arch;
    config.recipe = recipe;
    tg_kernel *kernel;
    assert_ok(tg_kernel_from_problem(&kernel, problem, &config));
    assert_text_gives_same_kernel(kernel, arch);
    emitted(kernel, TG_EMIT_CUBIN);
    assert_no_wgmma_is_lost(kernel);
    tg_kernel_info info = {.size = sizeof info};
    assert_ok(tg_kernel_get_info(kernel, &info));
    const char *note = strstr(info.compiler_log, "(C75");
    if (info.spill_bytes || note) {
        printf("%s %lldx%lldx%lld %s on %s, %s: %d registers, %d bytes spilled %.120s\n", info.name,
               (long long)problem->m, (long long)problem->n, (long long)problem->k,
               problem->epilogue ? problem->epilogue : "", arch, info.summary, info.registers,
               info.spill_bytes, note ? note : "");
        faults++;
    }
    tg_kernel_destroy(kernel);
}

static int reset(void **state)
{
    (void)state;
    checked = faults = 0;
    return 0;
}

static void check_suite(const char *arch, int sparseness)
{
    size_t size;
    char *text = read_file(shapes_file, &size), *lines;
    strtok_r(text, "\r\n", &lines);
    for (char *fields; (fields = strtok_r(NULL, "\r\n", &lines));) {
        int64_t sizes[4];
        strsep(&fields, ",");
        for (int i = 0; i < 4; i++)
            sizes[i] = strtol(strsep(&fields, ","), NULL, 10);
        tg_problem problem =
            tg_problem_init(type_from_name(strsep(&fields, ",")), sizes[0], sizes[1], sizes[2]);
        problem.batch = sizes[3];
        problem.trans_a = fields[0] == 't';
        problem.trans_b = fields[1] == 't';
        check(&problem, arch, TG_RECIPE_AUTO, sparseness);
    }
    free(text);
}

static void the_benchmark_suite(void **state)
{
    (void)state;
    check_suite("sm_90a", 7);
    check_suite("sm_80", 23);
    assert_int_equal(checked, 110);
    assert_int_equal(faults, 0);
}

static void every_type_on_every_target(void **state)
{
    (void)state;
    static const char *const targets[] = {"sm_75", "sm_80",  "sm_86",  "sm_89",
                                          "sm_90", "sm_90a", "sm_100", "sm_120"};
    for (int i = 0; i < COUNT_OF(targets); i++)
        for (tg_type type = TG_F16; type <= TG_I8; type++)
            for (int layout = 0; layout < 2; layout++) {
                tg_problem problem = tg_problem_init(type, 4000, 4096, 4096);
                problem.trans_a = layout;
                problem.trans_b = !layout;
                check(&problem, targets[i], TG_RECIPE_AUTO, 17);
                if (layout == i % 2 && (type == TG_F16 || type == TG_I8 || (i > 0 && type <= TG_TF32)))
                    check(&problem, targets[i], TG_RECIPE_WMMA, 17);
            }
    assert_int_equal(faults, 0);
}

static void epilogues_and_narrow_accumulators(void **state)
{
    (void)state;
    static _Alignas(16) char data[16];
    static const int64_t shapes[][3] = {
        {8192, 3072, 768}, {2048, 28672, 4096}, {16, 28672, 4096}, {1001, 3002, 512}};
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const char *arch = i % 2 ? "sm_80" : "sm_90a";
        const int64_t *shape = shapes[i / 2];
        const tg_arg args[] = {tg_arg_tensor("bias", data, TG_BF16, 1, shape + 1),
                               tg_arg_tensor("residual", data, TG_BF16, 2, shape)};
        tg_problem plain = tg_problem_init(TG_BF16, shape[0], shape[1], shape[2]);
        plain.trans_b = 1;
        tg_problem fused = plain, gated = plain, scaled = plain, narrow = plain;
        fused.epilogue = "gelu(acc + bias) + residual";
        fused.args = args;
        fused.arg_count = 2;
        gated.epilogue = "silu(acc0) * acc1";
        gated.gated = 1;
        scaled.alpha = scaled.beta = 2;
        scaled.out_dtype = TG_F32;
        narrow.narrowing = i / 2 % 2 ? TG_ACCUMULATE_THEN_TRUNCATE : TG_TRUNCATE_THEN_ACCUMULATE;
        narrow.trunc_bits = 8;
        tg_problem wide = fused;
        wide.dtype = i / 2 % 2 ? TG_F64 : TG_F32;
        const tg_problem *problems[] = {&fused, &gated, &scaled, &narrow, &wide};
        for (int j = 0; j < COUNT_OF(problems); j++)
            check(problems[j], arch, TG_RECIPE_AUTO, 9);
    }
    assert_int_equal(faults, 0);
}

static void shapes_at_random(void **state)
{
    (void)state;
    for (uint64_t draw = 0; draw < 150; draw++) {
        uint64_t bits = mix_bits(draw);
        int64_t sizes[3];
        for (int i = 0; i < 3; i++, bits >>= 16) {
            sizes[i] = 1 + (int64_t)((bits >> 4 & 4095) << 3 >> (bits & (i ? 3 : 7)));
            sizes[i] = i && draw % 4 ? round_up(sizes[i], 64) : sizes[i];
        }
        tg_problem problem = tg_problem_init(draw % 3 ? TG_BF16 : (tg_type)(TG_F16 + draw / 3 % 8), sizes[0],
                                             sizes[1], sizes[2]);
        problem.trans_a = (bits & 3) == 0;
        problem.trans_b = (bits & 12) != 0;
        problem.trans_d = (bits & 112) == 0;
        problem.beta = (bits & 384) == 0;
        check(&problem, draw % 5 ? "sm_90a" : "sm_80", TG_RECIPE_AUTO, 31);
    }
    assert_int_equal(faults, 0);
}

/* ptxas merges their terms unless the products lie in different basic blocks. */
static void integer_chunks_keep_their_products(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++) {
        tg_problem problem = tg_problem_init(TG_I8, 256, 256, 1024);
        problem.trans_b = 1;
        problem.narrowing = TG_TRUNCATE_THEN_ACCUMULATE;
        problem.chunk = i & 1 ? 64 : 32;
        problem.trunc_bits = i & 2 ? 8 : 0;
        problem.acc_bits = i & 2 ? 32 : 16;
        tg_config config = tg_config_init();
        config.arch = "sm_90a";
        config.recipe = TG_RECIPE_WGMMA;
        config.backend = i & 4 ? TG_BACKEND_CUDA : TG_BACKEND_PTX;
        tg_kernel *kernel;
        assert_ok(tg_kernel_from_problem(&kernel, &problem, &config));
        assert_no_wgmma_is_lost(kernel);
        tg_kernel_destroy(kernel);
    }
}

int main(int argc, char **argv)
{
    shapes_file = argv[1];
    thorough = argc > 2;
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup(the_benchmark_suite, reset),
                                       cmocka_unit_test_setup(shapes_at_random, reset),
                                       cmocka_unit_test(integer_chunks_keep_their_products),
                                       cmocka_unit_test_setup(every_type_on_every_target, reset),
                                       cmocka_unit_test_setup(epilogues_and_narrow_accumulators, reset)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
