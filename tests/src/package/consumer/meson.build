project('consumer', 'c', default_options: ['c_std=c99'])
executable('product', 'product.c', dependencies: dependency('tilegen', fallback: 'tilegen'))
