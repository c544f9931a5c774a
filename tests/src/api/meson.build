test('api-problem', executable('test_problem', 'test_problem.c', dependencies: support_dep))
