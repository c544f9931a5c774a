library_sources += files('instruction.c', 'lower.c', 'lower_cast.c', 'lower_matrices.c', 'lower_memory.c',
                         'lower_mma.c', 'lower_pipe.c', 'lower_start.c', 'lower_team.c', 'lower_tile.c',
                         'lower_tma.c', 'lower_wgmma.c', 'print.c', 'print_ptx.c', 'shared_memory.c',
                         'signature.c', 'target.c', 'tidy.c')
library_sources += files('inline_asm.c', 'print_cuda.c', 'print_llvm.c')
