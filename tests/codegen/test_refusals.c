/* Kernels that would hang or compute nonsense are refused, at the line marked "# here". */
#include <stdio.h>

#include "support.h"

static const char opening[] =
    "tilegen 1\nkernel wrong\ntensor A: f16[m, 64]\ntensor loose: f16[m, n], align 2\n"
    "tensor D: f32[m, 64]\nlaunch warps 8, cluster [2, 1]\ngrid 1\n";

#define RING(options) "pipe p: stages 2" options " { a: f16[128, 64] }\n"
#define FILL "copy(acquire(p).a, A[0 +: 128, :])\ncommit(p)\n"
#define SUMS                                                                                                 \
    "shared b: f16[64, 64]\nshared a: f16[128, 64]\nvar acc = broadcast(0.0, mma_layout(128, 64, 8, 1))\n"

#define FRAGMENTS                                                                                            \
    "shared b: f16[16, 16], padded 0\nshared a: f16[128, 16], padded 0\nvar acc = broadcast(0.0, "           \
    "wmma_layout(128, 16, 8, 1))\n"

static const struct {
    const char *words, *body;
} cases[] = {
    /* Accumulators in flight */
    {"may still be using 'acc'", SUMS "mma_async(acc, a, b)\nstore(D[0 +: 128, :], acc) # here\nmma_wait(0)"},
    {"may still be using 'acc'",
     SUMS "for i in 0..m {\nacc *= 2 # here\nmma_async(acc, a, b)\n}\nmma_wait(0)"},
    {"may still be using 'acc'",
     SUMS "mma_async(acc, a, b)\nif m > 1 { mma_wait(0) }\nacc = 0 # here\nmma_wait(0)"},
    {"may still be using 'acc'", SUMS "mma_async(acc, a, b)\nmma_wait(1)\nacc = 0 # here\nmma_wait(0)"},
    {"may still be using 'x'",
     SUMS "var x = load_a(a, acc)\nmma_async(acc, x, b)\nx = load_a(a, acc) # here\nmma_wait(0)"},
    {"when its block ends", SUMS "var late = acc # here\nmma_async(late, a, b)"},

    {"when its block ends",
     SUMS "for i in 0..m {\nmma_async(acc, load_a(a, acc), b) # here\nmma_wait(1)\n}\nmma_wait(0)"},

    /* Layouts */
    {"the layouts differ", SUMS "acc += load(D[0 +: 128, :], row_layout(128, 64, 4)) # here"},
    {"read it with load_a", SUMS "mma(acc, load(a, row_layout(128, 64, 8)), b) # here"},
    {"is for 4 warps, but 8", "var x = broadcast(0.0, mma_layout(64, 64, 4, 1)) # here"},
    {"repeats every [64, 16]", "var x = broadcast(0.0, mma_layout(64, 104, 4, 2)) # here"},
    {"several warps share each column", SUMS "var x = reduce_sum(acc, 0) # here"},
    {"multiples of 8 columns", SUMS "var x = acc[:, 4 +: 8] # here"},

    {"wmma's first operand", FRAGMENTS "mma(acc, f16(acc), b) # here"},
    {"is a wmma operand", FRAGMENTS "var x = load_a(a, acc) # here"},
    {"is a wmma operand", FRAGMENTS "acc = f32(load_a(a, acc)) # here"},

    /* Pipes */
    {"has been committed", RING("") "wait(p) # here"},
    {"all 2 stages of 'p' are in use", RING("") FILL FILL "acquire(p) # here\ncommit(p)"},
    {"equally many stages of 'p': this one only fills it, so unroll it",
     RING("") "for i in 0..m {\n" FILL "} # here"},
    {"lacks a release", RING("") "for i in 0..m {\n" FILL "let full = wait(p)\n} # here"},
    {"lacks a commit", RING("") FILL "for i in 0..m {\nlet full = wait(p)\nrelease(p)\n} # here"},
    {"has been released",
     RING("") FILL "let s = wait(p)\nrelease(p)\nvar x = load(s.a, row_layout(128, 64, 8)) # here"},
    {"only to be filled", RING("") "var x = load(acquire(p).a, row_layout(128, 64, 8)) # here\ncommit(p)"},
    {"between its acquire and its commit", RING("") FILL "copy(wait(p).a, A[0 +: 128, :]) # here"},
    {"never committed", RING(", tma") "acquire(p) # here"},
    {"nothing fills 'p'", RING(", tma") "wait(p) # here"},
    {"nothing releases", RING(", tma") "for i in 0..m {\nacquire(p) # here\ncommit(p)\nwait(p)\n}"},
    {"drained, but nothing releases", RING(", tma, drained") "acquire(p)\ncommit(p) # here\nwait(p)"},
    {"drained, so a role must fill it",
     RING(", tma, drained") "acquire(p)\ncommit(p) # here\nwait(p)\nrelease(p)"},
    {"declare it tma", RING("") "role one: warps 4 {\n" FILL "}\nrole two: warps 4 {\nwait(p) # here\n}"},
    {"only one team may fill", RING(", tma") "role r: warps 8, teams 2 {\nacquire(p) # here\ncommit(p)\n}"},
    {"filled by multicast",
     RING(", tma") "for i in 0..cluster_row() { # here\nmulticast(acquire(p).a, A[0 +: 128, :])\n"
                   "commit(p)\nwait(p)\nrelease(p)\n}"},

    /* Roles */
    {"4 warps in all, but the block has 8", "role r: warps 4 { # here\n}"},
    {"last statements", "role r: warps 8 {\n}\nsync() # here"},
    {"known only to the grid", "var x = resident_programs() # here"},

    /* TMA and wgmma */
    {"starts before its tensor", SUMS "copy(A[-8 +: 64, :], b) # here"},
    {"aligned to 16 bytes",
     RING(", tma") "copy(acquire(p).a, loose[0 +: 128, 0 +: 64]) # here\ncommit(p)\nwait(p)"},
    {"multiple of 8 columns",
     RING(", tma") "copy(acquire(p).a, A[0 +: 128, m +: 64]) # here\ncommit(p)\nwait(p)"},
    {"neither converts nor transposes",
     RING(", tma") "copy(acquire(p).a, D[0 +: 128, :]) # here\ncommit(p)\nwait(p)"},
    {"which is padded", "shared c: f16[64, 64], padded 8\n" SUMS "mma_async(acc, a, c) # here\nmma_wait(0)"},
    {"K along the stored rows",
     "shared c: tf32[128, 64]\n" SUMS "mma_async(acc, c, c[0 +: 64, :]) # here\nmma_wait(0)"},
};

static tg_status compile(const char *text, const char *arch)
{
    tg_config config = tg_config_init();
    config.arch = arch;
    tg_kernel *kernel = NULL;
    tg_status status = tg_kernel_from_tile(&kernel, text, "wrong.tile", NULL, 0, &config);
    tg_kernel_destroy(kernel);
    return status;
}

static void each_mistake_is_named_at_its_line(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[1024], place[32];
        snprintf(text, sizeof text, "%s%s\n", opening, cases[i].body);
        int line = 1;
        for (const char *at = text; at < strstr(text, "# here"); at++)
            line += *at == '\n';
        snprintf(place, sizeof place, "wrong.tile:%d:", line);
        assert_fails(compile(text, "sm_90a"), TG_ERROR_INPUT, cases[i].words);
        assert_contains(tg_last_error(), place);
    }
}

static void what_a_target_lacks_is_named(void **state)
{
    (void)state;
    char text[1024];
    snprintf(text, sizeof text, "%s" SUMS "mma_async(acc, a, b)\nmma_wait(0)\n", opening);
    assert_ok(compile(text, "sm_90a"));
    assert_fails(compile(text, "sm_100"), TG_ERROR_INPUT, "needs sm_90a, but the target is sm_100");
    assert_fails(compile(text, "sm_80"), TG_ERROR_INPUT, "a cluster of 2 blocks needs sm_90");
    snprintf(text, sizeof text, "%sshared large: f32[256, 256]\n", opening);
    assert_fails(compile(text, "sm_90a"), TG_ERROR_INPUT,
                 "needs 262144 bytes of shared memory, but a block on sm_90a has 232448");
}

static void roles_cannot_ask_for_more_registers_than_there_are(void **state)
{
    (void)state;
    assert_fails(compile("tilegen 1\nkernel greedy\nlaunch warps 12\ngrid 1\n"
                         "role a: warps 4, registers 40 {\n}\nrole b: warps 8, registers 240 {\n}\n",
                         "sm_90a"),
                 TG_ERROR_INPUT, "ask for 66560 registers in all, but the block has 64512");
    assert_fails(compile("tilegen 1\nkernel wide\nlaunch warps 16\ngrid 1\nshared a: f16[256, 64]\n"
                         "var acc = broadcast(0.0, mma_layout(256, 256, 16, 1))\nmma_async(acc, a, "
                         "transpose(a))\nmma_wait(0)\n",
                         "sm_90a"),
                 TG_ERROR_INPUT, "needs 154 registers, but threads are launched with 128");
    /* Nine warps are launched with the 168 registers of twelve. */
    assert_fails(
        compile("tilegen 1\nkernel uneven\nlaunch warps 9\ngrid 1\nrole a: warps 4, registers 240 {\n}\n"
                "role b: warps 4, registers 160 {\n}\nrole c: warps 1 {\n}\n",
                "sm_90a"),
        TG_ERROR_INPUT, "the block has 48384");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_mistake_is_named_at_its_line),
                                       cmocka_unit_test(what_a_target_lacks_is_named),
                                       cmocka_unit_test(roles_cannot_ask_for_more_registers_than_there_are)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
