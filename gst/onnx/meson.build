onnx_prefix = get_option('onnxruntime_prefix')
onnx_library_dir = ''
onnx_dep = dependency('', required: false)
if get_option('onnx').allowed() and onnx_prefix != ''
  onnx_library_dir = onnx_prefix / 'lib'
  onnx_dep = declare_dependency(compile_args: ['-isystem', onnx_prefix / 'include/onnxruntime'])
else
  onnx_dep = dependency('libonnxruntime', version: '>= 1.21', include_type: 'system',
    required: get_option('onnx'))
  if onnx_dep.found()
    onnx_library_dir = onnx_dep.get_variable('libdir', default_value: '')
    onnx_dep = onnx_dep.partial_dependency(compile_args: true, includes: true)
  endif
endif
has_onnx = onnx_dep.found()
if not has_onnx
  subdir_done()
endif

# runtime.cc loads the library by its name. With new dtags, LD_LIBRARY_PATH precedes these paths.
plugins += shared_library('gsttesseraonnx', 'ortinfer.cc', 'runtime.cc', 'session.cc', 'signature.cc',
  link_args: private_runtime + '-Wl,--enable-new-dtags',
  dependencies: [gst_dep, onnx_dep, dependency('dl')],
  build_rpath: onnx_library_dir,
  install_rpath: onnx_prefix != '' ? '$ORIGIN/../tessera' : '',
  kwargs: plugin_kwargs)

# The system has no such library, so the installed plugin gets a private copy.
if onnx_prefix != ''
  install_data(onnx_library_dir / 'libonnxruntime.so.1', follow_symlinks: true,
    install_dir: get_option('libdir') / 'tessera', install_tag: 'runtime')
  foreach notice : ['LICENSE', 'ThirdPartyNotices.txt']
    if import('fs').exists(onnx_prefix / notice)
      install_data(onnx_prefix / notice, install_dir: get_option('datadir') / 'doc/tessera/onnxruntime')
    endif
  endforeach
endif
