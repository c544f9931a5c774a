foreach name : ['examples', 'expressions']
  program = executable('test_' + name, 'test_@0@.c'.format(name), 'rig.c', dependencies: support_dep)
  folder = meson.project_source_root() / 'docs/examples'
  test('language-' + name, program, args: folder, timeout: 600)
  test('language-@0@-gpu'.format(name), program, args: [folder, '--gpu'], suite: 'gpu', timeout: 120)
endforeach

foreach name : ['kernels', 'manual']
  test('language-' + name, python, args: [files('test_@0@.py'.format(name)), tilegen_cli], timeout: 180)
endforeach
