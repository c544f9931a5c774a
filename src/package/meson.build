# The installed libraries, and the files by which other builds find them.

abi_version = '0'
# nodelete: thread-exit and fork handlers point into the library, so dlclose must leave it mapped.
shared = shared_library('tilegen', link_whole: internals, dependencies: libc_deps, link_args: '-Wl,-z,nodelete',
                        version: meson.project_version(), soversion: abi_version, build_rpath: nvrtc_rpath,
                        install: true)

# Visibility means nothing inside an archive, so the static library is one object with its hidden names made local.
merged = custom_target(output: 'merged.o', input: internals,
                       command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'])
sealed = custom_target(output: 'tilegen.o', input: merged,
                       command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'])
static = static_library('tilegen', sealed, link_language: 'c', install: true)

install_headers('../tilegen.h')

# A copy, so that a parent project sees the public header alone.
public_header = import('fs').copyfile('../tilegen.h')
public_include = include_directories('.')
tilegen_dep = declare_dependency(link_with: shared, sources: public_header, include_directories: public_include)
tilegen_static_dep = declare_dependency(link_with: static, sources: public_header, include_directories: public_include,
                                        dependencies: libc_deps)
meson.override_dependency('tilegen', get_option('default_library') == 'static' ? tilegen_static_dep : tilegen_dep)

# Both kinds of package file find the prefix from their own place, so an installed tree can be moved.
libdir = get_option('libdir')
prefix = '${tilegen_libdir}'
foreach _ : libdir.split('/')
  prefix = prefix / '..'
endforeach
includedir = (libdir.startswith('/') ? get_option('prefix') : prefix) / get_option('includedir')
package = {
  'VERSION': meson.project_version(),
  'ABI_VERSION': abi_version,
  'INCLUDEDIR': includedir,
}
configure_file(input: 'tilegen.pc.in', output: '@BASENAME@', configuration: package, install_dir: libdir / 'pkgconfig')
configure_file(input: 'tilegen-config.cmake.in', output: '@BASENAME@', configuration: package,
               install_dir: libdir / 'cmake/tilegen')
configure_file(input: 'tilegen-config-version.cmake.in', output: '@BASENAME@', configuration: package,
               install_dir: libdir / 'cmake/tilegen')
