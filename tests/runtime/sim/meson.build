sim_harness = static_library('sim-harness', 'harness.c', 'mutations.c', 'tc_model.c', dependencies: support_dep)

foreach name : ['compiled', 'copies', 'device', 'faults', 'matrices', 'probe', 'scalar', 'tensor_core']
  test('sim-' + name,
       executable('test_sim_' + name, 'test_' + name + '.c', link_with: sim_harness, dependencies: support_dep),
       workdir: meson.current_source_dir(), suite: name == 'device' ? 'threads' : '', timeout: 300)
endforeach

test('sim-recipes', executable('test_sim_recipes', 'test_recipes.c', link_with: sim_harness, dependencies: support_dep,
                               link_args: '-Wl,--wrap=sim_driver'),
     suite: 'unsanitized', timeout: 300)
