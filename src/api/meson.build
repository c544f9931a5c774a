library_sources += files('arg.c', 'assemble.c', 'bind.c', 'config.c', 'executable.c', 'gemm_ex.c', 'inspection.c',
                         'installation.c', 'kernel.c', 'launch.c', 'machine.c', 'matmul.c', 'occupancy.c', 'outline.c',
                         'plan.c', 'problem.c', 'repeat.c', 'route.c', 'simulator.c', 'sized.c', 'trial.c', 'tune.c',
                         'tuning_file.c')
