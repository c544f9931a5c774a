library_sources += files()
subdir('sim')
