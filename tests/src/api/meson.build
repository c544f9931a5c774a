api_dep = declare_dependency(link_with: static_library('test-sample', 'sample.c', dependencies: support_dep),
                             dependencies: support_dep)
standin_dep = declare_dependency(link_with: standin_cuda, include_directories: '../../support/libcuda',
                                 dependencies: api_dep)

foreach name : ['problem', 'kernel', 'plan']
  test('api-' + name, executable('test_' + name, 'test_' + name + '.c', dependencies: api_dep), timeout: 300)
endforeach
test('api-determinism', executable('test_determinism', 'test_determinism.c', dependencies: support_dep),
     args: [standin_nvrtc, files('decimal-comma.locale')], timeout: 300)
test('api-driver', executable('test_driver', 'test_driver.c', dependencies: standin_dep), timeout: 300)
test('api-tuning', executable('test_tuning', 'test_tuning.c', dependencies: standin_dep,
                              link_args: '-Wl,--wrap=flock'),
     args: files('tuning-v1.txt'), timeout: 300)
test('api-threads', executable('test_threads', 'test_threads.c', dependencies: standin_dep),
     args: standin_nvrtc, suite: 'threads', timeout: 300)
test('api-endurance', executable('test_endurance', 'test_endurance.c', dependencies: standin_dep),
     args: standin_nvrtc, suite: ['slow', 'unsanitized'], timeout: 600)
test('api-failures', executable('test_failures', 'test_failures.c', dependencies: standin_dep,
                                link_args: ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=free',
                                            '-Wl,--wrap=pthread_create']),
     args: standin_nvrtc, timeout: 600)

benchmark('api-plan', executable('bench_plan', 'bench_plan.c', dependencies: standin_dep), timeout: 300)

# The stand-in finds a cubin's PTX among the dumps.
on_standin = environment({'TILEGEN_DUMP_DIR': meson.current_build_dir() / 'dumps'})
on_standin.prepend('LD_LIBRARY_PATH', standin_cuda_folder)

test_streams = executable('test_streams', 'test_streams.c', dependencies: api_dep)
test('api-streams', test_streams, args: '20', env: on_standin, depends: standin_cuda, timeout: 300)
test('api-streams-gpu', test_streams, args: '10000', suite: 'gpu', timeout: 600)

# ---- The examples of the manual ----

expect_output = files('expect_output.sh')
simulated = executable('example-simulated', '../../../docs/examples/simulated.c', dependencies: tilegen_dep)
test('example-simulated', find_program(expect_output), args: ['0 6\n4 12', simulated])

cuda_include = '-I/usr/local/cuda/include'
if cc.has_header('cuda.h', args: cuda_include)
  matmul = executable('example-matmul', '../../../docs/examples/matmul.c', c_args: cuda_include,
                      dependencies: tilegen_dep, link_with: standin_cuda)
  test('example-matmul', find_program(expect_output), args: ['4 5\n10 11', matmul], env: on_standin)
endif

cuda_headers = run_command('sh', '-c', 'printf %s "${CUDA_HOME:-/usr/local/cuda}/include"', check: true).stdout()
test('api-inspection', executable('test_inspection', 'test_inspection.c', dependencies: support_dep,
                                  c_args: ['-idirafter', cuda_headers]))
