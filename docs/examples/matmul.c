/* Multiplies two matrices on the GPU.  cc matmul.c $(pkg-config --cflags --libs tilegen) -lcuda */
#include <cuda.h>
#include <stdio.h>
#include <tilegen.h>

enum { M = 2, N = 2, K = 3 };

int main(void)
{
    float a[M][K] = {{1, 2, 3}, {4, 5, 6}}, b[K][N] = {{1, 0}, {0, 1}, {1, 1}}, d[M][N];
    CUcontext context;
    CUdeviceptr on_a, on_b, on_d;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context) ||
        cuMemAlloc(&on_a, sizeof a) || cuMemAlloc(&on_b, sizeof b) || cuMemAlloc(&on_d, sizeof d) ||
        cuMemcpyHtoD(on_a, a, sizeof a) || cuMemcpyHtoD(on_b, b, sizeof b)) {
        fputs("could not set up the GPU\n", stderr);
        return 1;
    }

    tg_problem problem = tg_problem_init(TG_TF32, M, N, K);
    problem.a = (void *)on_a;
    problem.b = (void *)on_b;
    problem.d = (void *)on_d;
    if (tg_matmul(&problem, NULL, NULL) != TG_OK) { /* default config, default stream */
        fprintf(stderr, "%s\n", tg_last_error());
        return 1;
    }

    if (cuMemcpyDtoH(d, on_d, sizeof d))
        return 1;
    printf("%g %g\n%g %g\n", d[0][0], d[0][1], d[1][0], d[1][1]);
    return 0;
}
