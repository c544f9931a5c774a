library_sources += files('builder.c', 'fold.c', 'layout.c', 'report.c', 'typing.c')
