subdir('api')
test('epilogue', executable('test_epilogue', 'test_epilogue.c', dependencies: support_dep))
subdir('recipes')
subdir('package')
