library_sources += files('candidates.c', 'choose.c', 'cost.c')
