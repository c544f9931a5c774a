library_sources += files('build.c', 'finish.c', 'held.c', 'lockstep.c', 'output.c', 'parameters.c', 'passes.c', 'schedule.c', 'stream.c',
                         'sum.c', 'tiles.c', 'wgmma.c')
