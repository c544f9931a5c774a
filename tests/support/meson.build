support_dep = declare_dependency(link_with: static_library('test-support', 'support.c', dependencies: test_deps),
                                 include_directories: '.', dependencies: test_deps)

# Not named libnvrtc, so that no search finds it.
standin_nvrtc = shared_library('standin-nvrtc', 'nvrtc.c', soversion: '13')
subdir('libcuda')
