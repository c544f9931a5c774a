test('runtime-cache', executable('test_cache', 'test_cache.c', dependencies: support_dep),
     args: standin_nvrtc, suite: 'threads', timeout: 300)
test('runtime-nvrtc', executable('test_nvrtc', 'test_nvrtc.c', dependencies: support_dep), timeout: 300)
test('runtime-own-threads', executable('test_own_threads', 'test_own_threads.c', dependencies: support_dep))
test('runtime-declarations', python, suite: 'unsanitized',
     args: [files('test_declarations.py'), meson.project_source_root(), cc.cmd_array()])

subdir('sim')
