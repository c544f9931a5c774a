library_sources += files('builder.c', 'fold.c', 'layout.c', 'report.c', 'typing.c')
library_sources += files('functions.c', 'grammar.c', 'lexer.c', 'parse.c', 'parse_expression.c', 'print.c')
library_sources += files('verify.c')
