cli_sources = files(
  'bench.c', 'chart.c', 'check.c', 'cli.c', 'cublaslt.c', 'export.c', 'files.c', 'gen.c', 'job.c',
  'kernel_args.c', 'measure.c', 'npy.c', 'operands.c', 'options.c', 'product_files.c', 'reference.c',
  'results.c', 'run.c', 'runner.c', 'shapes.c', 'tensor.c', 'timing.c', 'tune.c', 'upkeep.c',
)

page = configuration_data()
foreach name, file : {'PAGE_HEAD': 'inspect_page.html', 'PAGE_SCRIPT': 'inspect_page.js'}
  text = import('fs').read(file).replace('\\', '\\\\').replace('"', '\\"').replace('?', '\\?').replace('\n', '\\n')
  page.set(name, '"' + text + '"')
endforeach
configure_file(output: 'inspect_page.h', configuration: page)
cli_sources += files('inspect.c', 'inspect_banks.c', 'inspect_json.c', 'inspect_listing.c', 'inspect_log.c',
                     'inspect_loop.c', 'inspect_text.c')

cli_parts = static_library('tilegen-cli', cli_sources, dependencies: internals_dep,
                           build_by_default: not meson.is_subproject())
cli_dep = declare_dependency(link_with: cli_parts, dependencies: internals_dep)
tilegen_cli = executable('tilegen', 'main.c', dependencies: cli_dep, build_rpath: nvrtc_rpath,
                         build_by_default: not meson.is_subproject(), install: not meson.is_subproject())

if not meson.is_subproject()
  install_man('help/tilegen.1')
  install_data('help/completion.bash', rename: 'tilegen',
               install_dir: get_option('datadir') / 'bash-completion/completions')
endif
