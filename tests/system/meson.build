simulated_mla = shared_library('simulated-mla', 'simulated_mla.cc')
system_deps = [harness_dep, dependency('gstreamer-app-1.0', include_type: 'system')]
pipeline_lib = static_library('pipeline', 'pipeline.cc', dependencies: system_deps,
  override_options: unoptimized)

# The simulator replaces open() and ioctl() in the program that links it.
simulated_tests = executable('simulated-tests', 'backends.cc', 'camera.cc', 'mla.cc',
  link_with: [pipeline_lib, simulated_mla], dependencies: system_deps,
  override_options: unoptimized)
system_tests = executable('system-tests', 'clip.cc', 'exhaustion.cc', 'soak.cc', 'unixfd.cc',
  link_with: pipeline_lib, dependencies: system_deps, override_options: unoptimized)

common = {'depends': plugins, 'timeout': 1200}
suite_in_vm = find_program('suite-in-vm')

foreach name : ['backends', 'mla']
  test(name, simulated_tests, args: name, env: element_env, suite: 'memory', kwargs: common)
endforeach
foreach name, suite : {
  'backends': 'vm',
  'mla': 'vm',
  'exhaustion': 'vm',
  'camera': ['vm', 'camera'],
  'unixfd': 'unixfd',
}
  test(name + ' on a real kernel', suite_in_vm,
    args: [name in ['exhaustion', 'unixfd'] ? system_tests : simulated_tests, name],
    env: plugin_env, suite: suite, kwargs: common)
endforeach

test('clip', system_tests, args: 'clip', env: plugin_env, suite: 'system', kwargs: common)

test('soak on DMA-bufs', suite_in_vm, args: [system_tests, 'soak'],
  env: soak_env, suite: 'vm', kwargs: common)

if is_variable('camera_example')
  check_example = find_program('camera-example')
  test('camera example', check_example,
    args: ['mla', 'env', 'LD_PRELOAD=' + simulated_mla.full_path(), camera_example],
    env: plugin_env, suite: 'usage', depends: [plugin, simulated_mla])
  test('camera example on a real kernel', check_example,
    args: ['dmabuf', find_program('in-vm').full_path(), camera_example],
    env: plugin_env, suite: 'vm', priority: -1, kwargs: common)
endif

test('errors in a host with C++ modules', find_program('foreign_runtime.py'), env: plugin_env,
  suite: 'system', kwargs: common)
if get_option('default_library') == 'shared'
  test('exported symbols', find_program('exported_symbols.py'),
    args: [kernels_lib, meson.project_source_root() / 'kernels', public_headers], suite: 'system')
endif
test('YuNet', find_program('yunet.py'), env: plugin_env, suite: 'model', kwargs: common)

# The same options give the same commands, so that the compiler's cache serves these builds.
foreach way : ['deb', 'clone', 'subproject']
  test(way, find_program('package'), args: [way, '-Dwerror=@0@'.format(get_option('werror'))],
    suite: 'package', timeout: 1800)
endforeach
