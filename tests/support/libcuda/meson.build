# In a folder of its own, so that only the tests that ask for it find a driver.
standin_cuda = shared_library('cuda', 'code.c', 'contexts.c', 'streams.c', soversion: '1',
                              dependencies: internals_dep, gnu_symbol_visibility: 'hidden',
                              link_args: '-Wl,--exclude-libs,ALL')
standin_cuda_folder = meson.current_build_dir()
