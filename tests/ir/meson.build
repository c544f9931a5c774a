test_syntax = executable('test_syntax', 'test_syntax.c', 'interpreter.c', dependencies: support_dep)
test('ir-syntax', test_syntax, args: meson.current_source_dir() / 'golden', timeout: 120)
test('ir-syntax-stack', test_syntax, args: '--stack', suite: 'unsanitized')
test('ir-functions', executable('test_functions', 'test_functions.c', 'interpreter.c', dependencies: support_dep),
     timeout: 120)
test('ir-layout', executable('test_layout', 'test_layout.c', dependencies: support_dep))
