library_sources += files('arg.c', 'bind.c', 'config.c', 'installation.c', 'problem.c', 'sized.c')
