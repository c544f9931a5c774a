library_sources += files('base/arena.c', 'base/element.c', 'base/error.c', 'base/text.c', 'base/types.c')
library_sources += files('epilogue.c')
library_sources += files('installation.c')
subdir('recipes')
