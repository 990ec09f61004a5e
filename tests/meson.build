# These reduce compile time. The kernel tests spend much of their run time in the references, and
# the other tests spend theirs in the plugin.
lightly_optimized = {'optimization': '1'}
unoptimized = {'optimization': '0'}

check_dep = dependency('check', required: get_option('tests'))
if check_dep.found()
  subdir('support')
  subdir('kernels')
  subdir('elements')
  subdir('system')
  subdir('usage')
  subdir('fuzz')
endif
subdir('benchmarks')
