# Someone else's project, which finds the library installed or else as a subproject.
project('consumer', 'cpp', default_options: ['cpp_std=c++20'])

test('consumer',
  executable('consumer', 'consumer.cc', dependencies: dependency('tessera-kernels', fallback: 'tessera')))
