# These use the plugin as people do: through gst-launch-1.0, Python and NumPy. The distribution's
# Python comes first, since it has the distribution's modules.
usage_python = find_program('/usr/bin/python3', 'python3', required: false)
if meson.is_cross_build() or not usage_python.found()
  subdir_done()
endif

usage_env = plugin_env + {'TESSERA_BUILD': meson.project_build_root()}
tiny_models = custom_target('tiny-models', output: 'models', build_by_default: true,
  command: [executable('write-models', 'write_models.cc', include_directories: '..'), '@OUTPUT@'])
test('against NumPy', usage_python, args: files('against_numpy.py'),
  env: usage_env, depends: plugin, suite: 'usage', timeout: 600)
test('against Pillow', usage_python, args: files('against_pillow.py'),
  env: usage_env, depends: plugin, suite: 'usage', timeout: 600)
test('real models', usage_python, args: files('real_models.py'),
  env: usage_env, depends: plugins, suite: 'usage', timeout: 600)
test('documents', usage_python, args: files('documents.py'),
  env: usage_env, depends: plugins, suite: 'usage', timeout: 600)
if get_option('examples').allowed()
  test('result examples', usage_python, args: files('result_examples.py'),
    env: usage_env, depends: [plugins, tiny_models, result_examples], suite: 'usage', timeout: 600)
  test('many cameras', usage_python, args: files('batching.py'),
    env: usage_env, depends: [plugins, tiny_models], suite: 'usage', timeout: 600)
  test('examples', usage_python, args: files('examples.py'),
    env: usage_env, depends: [plugin, kernels_only], suite: 'usage', timeout: 600)
endif
