project('tilegen', 'c', version: '0.1.0', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', language: 'c')
includes = include_directories('.', 'src')
system_deps = [dependency('threads'), dependency('dl'), cc.find_library('m')]

library_sources = []
subdir('src')
subdir('ir')
subdir('codegen')
subdir('runtime')

# Every symbol is visible here, for the tests.
internals = static_library('tilegen-internals', library_sources, include_directories: includes,
                           dependencies: system_deps, gnu_symbol_visibility: 'hidden', pic: true)
internals_dep = declare_dependency(link_with: internals, include_directories: includes, dependencies: system_deps)

subdir('tools')
subdir('tests')
