cli_parts = static_library('tilegen-cli', 'cli.c', 'files.c', 'gen.c', 'job.c', 'npy.c', 'options.c', 'shapes.c',
                           'tensor.c', dependencies: internals_dep)
cli_dep = declare_dependency(link_with: cli_parts, dependencies: internals_dep)
tilegen_cli = executable('tilegen', 'main.c', dependencies: cli_dep, build_rpath: nvrtc_rpath,
                         build_by_default: false)
