test_deps = [internals_dep, dependency('cmocka')]

subdir('ir')
subdir('codegen')
subdir('runtime')
subdir('src')
subdir('tools')
