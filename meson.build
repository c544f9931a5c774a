project('tilegen', 'c', version: '0.1.0', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-DXXH_INLINE_ALL',
                      '-DTG_VERSION="@0@"'.format(meson.project_version()),
                      '-DTG_WITH_LLVM=@0@'.format(get_option('llvm').to_int()), language: 'c')
# The cache's outlines are keyed by it.
add_project_link_arguments('-Wl,--build-id', language: 'c')
if get_option('libfuzzer')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

includes = include_directories('.', 'src')
libc_deps = [dependency('threads'), dependency('dl'), cc.find_library('m')]
# xxHash is compiled in from its header, so that the library links nothing but libc.
system_deps = libc_deps + dependency('libxxhash', version: '>=0.8').partial_dependency(compile_args: true,
                                                                                       includes: true)
# Where tools/setup puts NVRTC on a machine with no CUDA toolkit.
nvrtc_rpath = meson.project_build_root() / 'nvrtc/nvidia/cu13/lib'

library_sources = []
subdir('src')
subdir('ir')
subdir('codegen')
subdir('runtime')

# Every symbol can be linked from here, for the command line, the Python module and the tests.
internals = static_library('tilegen-internals', library_sources, include_directories: includes,
                           dependencies: system_deps, gnu_symbol_visibility: 'hidden', pic: true,
                           override_options: ['b_lto=false'])
internals_dep = declare_dependency(link_with: internals, include_directories: includes, dependencies: system_deps)

subdir('src/package')
subdir('tools')
if get_option('python')
  subdir('src/python')
endif
if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tests')
endif
