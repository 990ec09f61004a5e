decoder_peers = []
decoder_peer_args = []
# The peers' loops are cloned for AVX2.
if host_machine.cpu_family() == 'x86_64' and cpp.has_header('opencv2/dnn.hpp', args: '-isystem/usr/include/opencv4')
  decoder_peers += [cpp.find_library('opencv_core'), cpp.find_library('opencv_dnn'),
                    cpp.find_library('opencv_imgproc')]
  decoder_peer_args += ['-isystem/usr/include/opencv4', '-DTESSERA_HAS_OPENCV_DNN']
endif
tensor_meta_dep = dependency('gstreamer-analytics-1.0', version: '>= 1.28', required: false,
  include_type: 'system')
if tensor_meta_dep.found()
  decoder_peers += tensor_meta_dep
  decoder_peer_args += '-DTESSERA_HAS_TENSOR_META'
endif

decoder_cases_lib = static_library('decoder-cases', 'cases.cc',
  override_options: lightly_optimized,
  dependencies: kernels_dep)
decoder_benchmark_kwargs = {
  'link_with': [decoder_cases_lib, floor_lib],
  'include_directories': gst_include,
  'cpp_args': decoder_peer_args,
  'dependencies': [kernels_dep, decoder_peers, dependency('gstreamer-video-1.0', include_type: 'system')],
}
decoder_benchmark = executable('decoder-benchmark', 'main.cc', 'peers.cc', kwargs: decoder_benchmark_kwargs)
detect_benchmark = executable('detect-benchmark', 'detect.cc', 'peers.cc', kwargs: decoder_benchmark_kwargs)
executable('trace', 'trace.cc',
  link_with: decoder_cases_lib,
  dependencies: kernels_dep,
  link_args: '-no-pie',
  build_by_default: false)

benchmark('detect', detect_benchmark, timeout: 3600, verbose: true)
benchmark('decoders', decoder_benchmark, timeout: 3600, verbose: true)
benchmark('decoders-cold', decoder_benchmark, args: '--cold', timeout: 3600, verbose: true)
