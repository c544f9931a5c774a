# Each needs a GPU, and exits with 77 if there is none. The torch_ scripts also need the Python package.
launch_cost = executable('launch_cost', 'launch_cost.c', dependencies: cli_dep, build_rpath: nvrtc_rpath)
benchmark('launch-cost', launch_cost, timeout: 300)
benchmark('exported-layers', python, args: [files('exported_layers.py'), '--library', shared],
          env: cli_environment, depends: tilegen_cli, timeout: 900)

test('benchmarks-rehearsal', python, args: files('test_rehearsal.py'), depends: [cli_needs, launch_cost, shared],
     env: cli_environment + {'LAUNCH_COST': launch_cost.full_path(), 'TILEGEN_LIBRARY': shared.full_path(),
                             'PYTHONPATH': meson.project_source_root() / 'tests/tools'},
     suite: ['slow', 'unsanitized'], timeout: 300)
