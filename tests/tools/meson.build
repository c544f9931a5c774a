test('check', executable('test-check', 'test_check.c', dependencies: [cli_dep, support_dep]))
test('cublaslt-api', python, args: [files('test_cublaslt_api.py'), meson.project_source_root(), cc.cmd_array()],
     suite: 'unsanitized')

cli_needs = [tilegen_cli, standin_cuda]
sanitizers = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]
cli_environment = {
  'TILEGEN': tilegen_cli.full_path(),
  'STANDIN_CUDA': standin_cuda_folder,
  'TEST_CC': ' '.join(cc.cmd_array() + sanitizers),
  'PYTHONDONTWRITEBYTECODE': '1',
}

toolkit = run_command('sh', '-c', 'printf %s "${CUDA_HOME:-/usr/local/cuda}/include"', check: true).stdout()
if import('fs').exists(toolkit / 'cublasLt.h')
  standin_cublaslt = shared_module('standin-cublaslt', 'standin_cublaslt.c', dependencies: internals_dep,
                                   c_args: ['-isystem', toolkit, '-Wno-unused-parameter'],
                                   link_args: '-Wl,--exclude-libs,ALL')
  cli_needs += standin_cublaslt
  cli_environment += {'STANDIN_CUBLASLT': standin_cublaslt.full_path()}
endif

foreach name : ['bad_input', 'bench', 'examples', 'export', 'files', 'run', 'upkeep']
  script = files('test_' + name + '.py')
  test('cli-' + name, python, args: script, env: cli_environment, depends: cli_needs, timeout: 180)
  # Depending on the stand-in driver would put it on the loader's path, where compute-sanitizer crashes on it.
  if name in ['export', 'run']
    test('cli-' + name + '-gpu', python, args: script, env: cli_environment + {'TILEGEN_TEST_DEVICE': '0'},
         depends: tilegen_cli, suite: 'gpu', timeout: 180)
  endif
endforeach

foreach name : ['Report', 'PtxFiles', 'Page']
  test('cli-inspect-' + name.to_lower(), python, args: [files('test_inspect.py'), name], env: cli_environment,
       depends: tilegen_cli, timeout: 300)
endforeach

benchmark('growth', python, args: [files('bench_growth.py'), tilegen_cli], timeout: 300)
