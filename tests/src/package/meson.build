test('library', python, args: [files('test_library.py'), shared, static, cc.cmd_array()], suite: 'unsanitized')
