# Suites: 'gpu' skips without a GPU, 'threads' also runs under ThreadSanitizer, 'slow' runs only in CI,
# 'unsanitized' is left out of sanitizer builds, and 'huge' out of compute-sanitizer's checks of barriers.

cmocka = dependency('cmocka', required: get_option('tests'))
foreach candidate : ['/usr/bin/python3', 'python3']
  python = import('python').find_installation(candidate, modules: ['numpy'], required: false)
  if python.found()
    break
  endif
endforeach
if not get_option('tests').require(cmocka.found() and python.found(),
                                   error_message: 'the tests need cmocka and NumPy').allowed()
  subdir_done()
endif
test_deps = [internals_dep, cmocka]

test_environment = environment({
  'TILEGEN_CACHE_DIR': meson.project_build_root() / 'test-cache',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
  'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'leaks.supp',
})
test_environment.append('LD_LIBRARY_PATH', nvrtc_rpath)
add_test_setup('default', env: test_environment, is_default: true)

subdir('support')
subdir('ir')
subdir('codegen')
subdir('runtime')
subdir('src')
subdir('tools')
subdir('language')
subdir('fuzz')
subdir('benchmarks')
