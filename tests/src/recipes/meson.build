trial_dep = declare_dependency(link_with: static_library('test-trial', 'trial.c', dependencies: support_dep),
                               include_directories: '.', dependencies: support_dep)

property = executable('test_property', 'test_property.c', dependencies: trial_dep)
test('recipes-property', property, timeout: 300)
test('recipes-property-long', property, args: '150:1500', suite: ['slow', 'unsanitized'], timeout: 1200)
# Most of a draw's time goes on compiling, so the ranges run side by side.
foreach first : range(0, 2000, 200)
  test('recipes-property-gpu-@0@'.format(first), property, args: ['--gpu', '@0@:@1@'.format(first, first + 200)],
       suite: 'gpu', timeout: 300)
endforeach

foreach name, args : {'designs': [], 'edges': [], 'vectors': [meson.project_source_root() / 'tests/vectors']}
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [trial_dep, cli_dep])
  test('recipes-' + name, program, args: args, timeout: 300)
  test('recipes-@0@-gpu'.format(name), program, args: args + '--gpu',
       suite: name == 'edges' ? ['gpu', 'huge'] : 'gpu', timeout: 1200)
endforeach

assembly = executable('test_assembly', 'test_assembly.c', dependencies: trial_dep)
suite_shapes = files(meson.project_source_root() / 'tools/shapes.csv')
test('recipes-assembly', assembly, args: suite_shapes, suite: 'unsanitized', timeout: 300)
test('recipes-assembly-all', assembly, args: [suite_shapes, 'all'], suite: ['slow', 'unsanitized'], timeout: 1800)

benchmark('compile', executable('time_compile', 'time_compile.c', dependencies: support_dep), timeout: 300)
