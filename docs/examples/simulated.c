/* A fused product with no GPU.  cc simulated.c $(pkg-config --cflags --libs tilegen) */
#include <stdio.h>
#include <tilegen.h>

enum { M = 2, N = 2, K = 3 };

int main(void)
{
    float a[M][K] = {{1, 2, 3}, {4, 5, 6}}, b[K][N] = {{1, 0}, {0, 1}, {1, 1}}, d[M][N];
    float bias[N] = {-6, 1};
    tg_arg arg = tg_arg_tensor("bias", bias, TG_F32, 1, (int64_t[]){N});

    tg_problem problem = tg_problem_init(TG_TF32, M, N, K);
    problem.a = a;
    problem.b = b;
    problem.d = d;
    problem.epilogue = "relu(acc + bias)";
    problem.args = &arg;
    problem.arg_count = 1;

    tg_config config = tg_config_init();
    if (tg_sim_create(&config.sim, NULL) != TG_OK || tg_matmul(&problem, &config, NULL) != TG_OK) {
        fprintf(stderr, "%s\n", tg_last_error());
        return 1;
    }
    printf("%g %g\n%g %g\n", d[0][0], d[0][1], d[1][0], d[1][1]);
    tg_sim_destroy(config.sim);
    return 0;
}
