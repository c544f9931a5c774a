/* Whatever PTX NVRTC makes of ordinary C must give, in the simulator, what that C gives on the host. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"
#include "runtime/nvrtc.h"

enum { THREADS = 1024 };

/* X(name, relative error allowed, an expression of the double x, the float f and the integers i, j, u and v)
 */
#define EXPRESSIONS(X)                                                                                       \
    X(expf, 4e-7, expf(f))                                                                                   \
    X(logf, 4e-7, logf(fabsf(f)))                                                                            \
    X(erff, 4e-7, erff(f))                                                                                   \
    X(tanhf, 4e-7, tanhf(f))                                                                                 \
    X(exp, 1e-15, exp(x))                                                                                    \
    X(log, 1e-15, log(fabs(x)))                                                                              \
    X(erf, 1e-15, erf(x))                                                                                    \
    X(erfc, 2e-15, erfc(x))                                                                                  \
    X(tanh, 1e-15, tanh(x))                                                                                  \
    X(roots, 0, sqrt(fabs(x)) / x + sqrtf(fabsf(f)) / f)                                                     \
    X(rounding, 0, roundf(f) + rint(3 * x) + floorf(f) * ceil(x) + fmin(fmax(x, -1), 2))                     \
    X(casts, 0, (double)(float)u + (int)(f * 1000) + (signed char)i + (double)(long long)(x * 1e12))         \
    X(division, 0, (int)(i / 7 + i % 1000 + j / (i % 50 + 99) + u / (v >> 40 | 1) % 1000003))                \
    X(wide_division, 0, (double)((long long)u / 1000 % 77777 + (long long)u % (j | 1)))                      \
    X(bits, 0,                                                                                               \
      (double)(((u << (v & 63)) ^ (u >> 7 | u << 57) ^ (unsigned)(i >> (j & 31))) & 0xfffffffffff0))         \
    X(shorts, 0,                                                                                             \
      (short)i *(unsigned char)j + (i < j ? (short)(j >> 9) : (unsigned short)i / 3) + (u > v && i > 0))

#define ARGUMENTS                                                                                            \
    double x;                                                                                                \
    memcpy(&x, words, sizeof x);                                                                             \
    float f = (float)x;                                                                                      \
    unsigned long long u = words[1], v = words[2];                                                           \
    int i = (int)(u >> 9), j = (int)v;

#define QUOTE(...) #__VA_ARGS__
#define EXPANDED(...) QUOTE(__VA_ARGS__)

#define X(name, error, expression) *results++ = expression;
static void on_host(const unsigned long long *words, double *results)
{
    ARGUMENTS EXPRESSIONS(X)
}

static const char source[] =
    "extern \"C\" __global__ void k(const unsigned long long *words, double *results) {"
    "words += 3 * threadIdx.x; results += 16 * threadIdx.x;" EXPANDED(ARGUMENTS EXPRESSIONS(X)) "}";
#undef X

static char *compile(void)
{
    static const char *const options[] = {"--gpu-architecture=compute_80", "--fmad=false",
                                          "--generate-line-info"};
    Nvrtc *nvrtc;
    NvrtcProgram program;
    size_t size;
    if (nvrtc_find(0, &nvrtc) != TG_OK)
        return NULL;
    assert_ok(nvrtc_load(nvrtc));
    assert_int_equal(nvrtc->create(&program, source, "k.cu", 0, NULL, NULL), NVRTC_OK);
    assert_int_equal(nvrtc->compile(program, COUNT_OF(options), options), NVRTC_OK);
    assert_int_equal(nvrtc->ptx_size(program, &size), NVRTC_OK);
    char *ptx = malloc(size);
    assert_int_equal(nvrtc->ptx(program, ptx), NVRTC_OK);
    nvrtc->destroy(&program);
    return ptx;
}

static void compiled_c_agrees_with_the_host(void **state)
{
    (void)state;
#define X(name, error, expression) {#name, error},
    static const struct {
        const char *name;
        double error;
    } checks[] = {EXPRESSIONS(X)};
#undef X
    static union {
        double x;
        unsigned long long word;
    } words[THREADS][3];
    static double results[THREADS][16];
    _Static_assert(COUNT_OF(checks) == COUNT_OF(results[0]), "the kernel's pitch");
    char *ptx = compile();
    if (!ptx)
        skip();
    for (int thread = 0; thread < THREADS; thread++) {
        fill_randomly(TG_F64, &words[thread][0], 1);
        for (int i = 1; i < 3; i++) {
            words[thread][i].word = random_bits();
            words[thread][i].word = (words[thread][i].word << 32 | random_bits()) >> thread % 3 * 20;
        }
    }
    void *from = words, *to = results;
    SimRegion regions[] = {{"words", words, sizeof words, 1, 0, 1, 0, false},
                           {"results", results, sizeof results, 1, 0, 1, 0, true}};
    assert_ok(run_module(
        &(Trial){
            .threads = THREADS, .arguments = (void *[]){&from, &to}, .regions = regions, .region_count = 2},
        ptx));
    free(ptx);
    for (int thread = 0; thread < THREADS; thread++) {
        double expected[COUNT_OF(checks)];
        on_host(&words[thread][0].word, expected);
        for (int i = 0; i < COUNT_OF(checks); i++)
            if (!(fabs(results[thread][i] - expected[i]) <= checks[i].error * fabs(expected[i])))
                fail_msg("%s in thread %d is %a, not %a", checks[i].name, thread, results[thread][i],
                         expected[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(compiled_c_agrees_with_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
