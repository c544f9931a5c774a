
test('llvm-declarations', python, suite: 'unsanitized',
     args: [files('test_llvm_declarations.py'), meson.project_source_root(), cc.cmd_array()])

backend_environment = {
  'TILEGEN': tilegen_cli.full_path(),
  'STANDIN_CUDA': standin_cuda_folder,
  'PYTHONPATH': meson.project_source_root() / 'tests/tools',
  'PYTHONDONTWRITEBYTECODE': '1',
}
foreach name : ['Simt', 'Wmma', 'Mma', 'Wgmma', 'Examples', 'EveryOp', 'Assembly', 'Llvm']
  arguments = [files('test_backends.py'), name]
  test('backends-' + name.to_lower(), python, args: arguments, env: backend_environment,
       depends: [tilegen_cli, standin_cuda], timeout: 300)
  if name not in ['Assembly', 'Llvm']
    test('backends-@0@-gpu'.format(name.to_lower()), python, args: arguments, depends: tilegen_cli, suite: 'gpu',
         env: backend_environment + {'TILEGEN_TEST_DEVICE': '0'}, timeout: 300)
  endif
endforeach

foreach name : ['arithmetic', 'refusals']
  test('lowering-' + name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: support_dep),
       timeout: 120)
endforeach
