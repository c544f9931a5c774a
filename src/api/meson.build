library_sources += files('arg.c', 'bind.c', 'config.c', 'executable.c', 'gemm_ex.c', 'installation.c',
                         'kernel.c', 'launch.c', 'machine.c', 'matmul.c', 'outline.c', 'plan.c', 'problem.c', 'repeat.c', 'route.c', 'sized.c', 'trial.c',
                         'tune.c', 'tuning_file.c')
library_sources += files('inspection.c')
