library_sources += files('cache_entry.c', 'compile.c', 'device.c', 'device_code.c', 'disk_cache.c', 'driver.c', 'file.c', 'hash.c', 'log.c',
                         'nvrtc.c', 'threads.c')
library_sources += files('llvm.c', 'ptx_module.c')
subdir('sim')
