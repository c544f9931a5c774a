library_sources += files('base/arena.c', 'base/element.c', 'base/error.c', 'base/names.c', 'base/path.c', 'base/text.c',
                         'base/types.c', 'epilogue.c', 'product.c')
subdir('api')
subdir('recipes')
subdir('choice')
subdir('export')
