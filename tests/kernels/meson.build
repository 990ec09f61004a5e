kernel_suites = ['api_checks', 'hardware', 'histogram', 'model', 'number_formats', 'permute',
                 'preproc', 'quanttess', 'tensor', 'tensor_reader', 'tracking']
kernel_suites += 'image_processor'
kernel_suites += ['boxdec', 'boxdec_formats', 'classifiers']
peer_suites = []
peer_deps = []

dnnl_dep = cpp.find_library('dnnl', has_headers: 'oneapi/dnnl/dnnl.hpp', required: false)
if dnnl_dep.found()
  peer_suites += 'onednn'
  peer_deps += dnnl_dep
endif

# Debian's opencv4.pc comes only with all of OpenCV.
opencv_args = meson.is_cross_build() ? [] : ['-isystem/usr/include/opencv4']
if cpp.has_header('opencv2/imgproc.hpp', args: opencv_args)
  peer_suites += 'opencv'
  peer_deps += declare_dependency(compile_args: opencv_args,
    dependencies: [cpp.find_library('opencv_core'), cpp.find_library('opencv_imgproc')])
endif

kernel_main = static_library('kernel-main', 'cases.cc', 'kernel_coverage.cc', 'main.cc',
  cpp_args: '-DTESSERA_HAS_OPTIMIZED_SIMD=@0@'.format('simd' not in get_option('unoptimized')),
  override_options: lightly_optimized,
  dependencies: support_dep)

# Tests count the calls of operator new. Replacing it would disable the sanitizers' checks.
counted_new_dep = declare_dependency(link_args: '-Wl,--wrap=_Znwm',
  link_whole: static_library('allocation-count', 'allocation_count.cc'))

# The peers are compared only in builds that also have the benchmarks.
foreach suite, contents : {
  'kernels': {'names': kernel_suites, 'dependencies': [json_dep, counted_new_dep]},
  'peers': {'names': get_option('benchmarks').allowed() ? peer_suites : [], 'dependencies': peer_deps},
}
  sources = []
  foreach name : contents['names']
    sources += name + '.cc'
  endforeach
  if sources.length() == 0
    continue
  endif
  program = executable(suite + '-tests', sources, link_with: kernel_main,
    dependencies: [support_dep, contents['dependencies']],
    override_options: lightly_optimized)
  foreach name : contents['names']
    test(name, program, args: name, suite: suite, timeout: 1200)
  endforeach
endforeach
