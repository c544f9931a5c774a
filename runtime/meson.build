library_sources += files('build_id.c', 'cache_entry.c', 'compile.c', 'device.c', 'device_code.c', 'disk_cache.c',
                         'driver.c', 'file.c', 'hash.c', 'llvm.c', 'log.c', 'nvrtc.c', 'ptx_module.c', 'threads.c')
subdir('sim')
