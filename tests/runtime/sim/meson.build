sim_harness = static_library('sim-harness', 'harness.c', 'mutations.c', 'tc_model.c', dependencies: support_dep)

foreach name : ['probe']
  test('sim-' + name, executable('test_sim_' + name, 'test_' + name + '.c', link_with: sim_harness, dependencies: support_dep),
       workdir: meson.current_source_dir(), timeout: 300)
endforeach
