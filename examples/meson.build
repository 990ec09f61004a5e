if get_option('examples').disabled()
  subdir_done()
endif

kernels_only = executable('kernels-only', 'kernels_only.cc', dependencies: kernels_dep)
result_examples = []
foreach name, library : {'read_results': 'video', 'vendor_runtime': 'app'}
  result_examples += executable(name.replace('_', '-'), name + '.cc',
    dependencies: dependency(f'gstreamer-@library@-1.0', include_type: 'system'))
endforeach
subdir('camera')
