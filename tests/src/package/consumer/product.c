/* A user's program, as both C and C++: it compiles a kernel to a cubin and runs a product in the simulator.
 */
#include <stdio.h>

#include <tilegen.h>

enum { M = 5, N = 7, K = 9 };

static int fail(const char *why)
{
    fprintf(stderr, "%s\n", why);
    return 1;
}

int main(void)
{
    float a[M * K], b[K * N], d[M * N];
    for (int i = 0; i < M * K; i++)
        a[i] = (float)(i % 5 - 2);
    for (int i = 0; i < K * N; i++)
        b[i] = (float)(i % 3 + 1);
    tg_problem problem = tg_problem_init(TG_TF32, M, N, K);
    problem.a = a;
    problem.b = b;
    problem.d = d;
    tg_config config = tg_config_init();
    config.arch = "sm_90a";

    tg_kernel *kernel;
    const char *cubin;
    size_t size;
    if (tg_kernel_from_problem(&kernel, &problem, &config) ||
        tg_kernel_emit(kernel, TG_EMIT_CUBIN, &cubin, &size))
        return fail(tg_last_error());
    if (size < 4 || memcmp(cubin, "\177ELF", 4) != 0)
        return fail("the cubin is no ELF file");
    tg_kernel_destroy(kernel);

    if (tg_sim_create(&config.sim, NULL) || tg_matmul(&problem, &config, NULL))
        return fail(tg_last_error());
    tg_sim_destroy(config.sim);
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += a[i / N * K + k] * b[k * N + i % N];
        if (d[i] != sum)
            return fail("the product is wrong");
    }
    printf("tilegen %s multiplied correctly\n", tg_version());
    return 0;
}
