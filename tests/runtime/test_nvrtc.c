/* The real NVRTC: what it gives, what it says, and what it leaves alone. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/compile.h"
#include "support.h"

static const char doubling[] = "extern \"C\" __global__ void twice(float *x) { x[threadIdx.x] *= 2.5f; }";

static const Binary *compile(CompileRequest request)
{
    const Binary *binary = NULL;
    tg_origin origin;
    REQUIRE(compile_source(&request, &binary, &origin) == TG_OK);
    return binary;
}

static void gives_a_cubin_or_ptx(void **state)
{
    (void)state;
    const Binary *binary = compile((CompileRequest){.name = "twice", .source = doubling, .arch = "sm_90a"});
    assert_memory_equal(binary->entry.code, "\177ELF", 4);
    assert_in_range(binary->facts.registers, 4, 32);
    assert_int_equal(binary->facts.spill_bytes + binary->facts.notes, 0);
    binary_release(binary);

    binary =
        compile((CompileRequest){.name = "twice", .source = doubling, .arch = "sm_90a", .stop_at_ptx = true});
    assert_contains(binary->entry.code, ".target sm_90a");
    assert_int_equal(strlen(binary->entry.code), binary->entry.code_size);
    binary_release(binary);
}

static void reports_spills_also_from_the_disk(void **state)
{
    (void)state;
    const char *source =
        "extern \"C\" __global__ void __launch_bounds__(1024, 2) spill(volatile float *x) {\n"
        "    float v[64];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < 64; i++) v[i] = x[i];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < 64; i++) x[i] = v[63 - i];\n"
        "}";
    for (int round = 0; round < 2; round++) {
        const Binary *binary = compile((CompileRequest){.name = "spill", .source = source, .arch = "sm_80"});
        assert_int_equal(binary->facts.registers, 32);
        assert_true(binary->facts.spill_bytes >= 2 * 32 * 4);
        binary_release(binary);
        memory_cache_trim(0);
    }
}

static void counts_performance_notes(void **state)
{
    (void)state;
    const char *source =
        "extern \"C\" __global__ void unbounded() { asm(\"setmaxnreg.dec.sync.aligned.u32 40;\"); }";
    const Binary *binary = compile((CompileRequest){.name = "unbounded", .source = source, .arch = "sm_90a"});
    assert_int_equal(binary->facts.notes, 1);
    binary_release(binary);
}

static void explains_failures(void **state)
{
    (void)state;
    const Binary *binary;
    tg_origin origin;
    CompileRequest request = {.name = "bad", .source = "int x = undeclared;", .arch = "sm_80"};
    assert_fails(compile_source(&request, &binary, &origin), TG_ERROR_COMPILE, "\"undeclared\" is undefined");
    request.arch = "sm_999";
    assert_fails(compile_source(&request, &binary, &origin), TG_ERROR_UNAVAILABLE,
                 "cannot compile for sm_999");

    write_file(scratch_path("libnvrtc.so.99"), "no library", 10);
    set_variable("TILEGEN_NVRTC", scratch_path("libnvrtc.so.99"));
    assert_fails(compile_source(&request, &binary, &origin), TG_ERROR_UNAVAILABLE, "could not load NVRTC");
    request.driver_major = 12;
    assert_fails(compile_source(&request, &binary, &origin), TG_ERROR_UNAVAILABLE, "newer than the driver");
    set_variable("TILEGEN_NVRTC", scratch_path("missing"));
    assert_fails(compile_source(&request, &binary, &origin), TG_ERROR_UNAVAILABLE, "pip install");
}

static void compile_own_kernel(int index)
{
    char name[16];
    snprintf(name, sizeof name, "kernel%d", index);
    binary_release(compile((CompileRequest){.name = name, .source = doubling, .arch = "sm_80"}));
}

static void compiles_on_small_stacks(void **state)
{
    (void)state;
    run_on_small_stacks(compile_own_kernel, 4);
    assert_int_equal(count_files(scratch_path("cache")), 4);
}

static void compile_in_child(void)
{
    compile_own_kernel(1);
}

static void compiling_leaves_the_driver_closed_and_fork_possible(void **state)
{
    (void)state;
    compile_own_kernel(0);
    assert_null(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
    assert_child_succeeds(start_child(compile_in_child));
}

static void the_probe_names_the_file(void **state)
{
    (void)state;
    char line[PATH_MAX];
    assert_ok(tg_probe(TG_NVRTC, line, sizeof line));
    assert_contains(line, "libnvrtc.so");
    assert_int_equal(count_files(scratch_path("cache")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(gives_a_cubin_or_ptx),
        scratch_test(reports_spills_also_from_the_disk),
        scratch_test(counts_performance_notes),
        scratch_test(explains_failures),
        scratch_test(compiles_on_small_stacks),
        scratch_test(compiling_leaves_the_driver_closed_and_fork_possible),
        scratch_test(the_probe_names_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
