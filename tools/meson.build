cli_sources = files(
  'bench.c', 'chart.c', 'check.c', 'cli.c', 'cublaslt.c', 'export.c', 'files.c', 'gen.c', 'job.c', 'kernel_args.c', 
  'measure.c', 'npy.c', 'operands.c', 'options.c', 'product_files.c', 'reference.c', 'results.c', 'run.c', 'runner.c', 'shapes.c',
  'tensor.c', 'timing.c', 'tune.c', 'upkeep.c',
)
cli_parts = static_library('tilegen-cli', cli_sources, dependencies: internals_dep)
cli_dep = declare_dependency(link_with: cli_parts, dependencies: internals_dep)
tilegen_cli = executable('tilegen', 'main.c', dependencies: cli_dep, build_rpath: nvrtc_rpath,
                         build_by_default: false)
