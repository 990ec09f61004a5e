if not get_option('benchmarks').allowed()
  subdir_done()
endif

# Name: source, header, libraries.
peers = {
  'opencv': ['opencv.cc', 'opencv2/imgproc.hpp', ['opencv_core', 'opencv_imgproc']],
  'libyuv': ['libyuv.cc', 'libyuv.h', ['yuv']],
  'onednn': ['onednn.cc', 'oneapi/dnnl/dnnl.hpp', ['dnnl']],
  'xnnpack': ['xnnpack.cc', 'xnnpack.h', ['XNNPACK']],
}
peer_names = []
peer_modules = []
benchmark_link_args = []

fs = import('fs')
peer_prefix = get_option('peer_prefix')
foreach prefix : peer_prefix == '' ? [''] : ['', peer_prefix]
  foreach name, peer : peers
    if prefix == ''
      flags = meson.is_cross_build() ? [] : ['-isystem/usr/include/opencv4']
      found = cpp.has_header(peer[1], args: flags)
    else
      flags = ['-isystem' + prefix / 'include', '-isystem' + prefix / 'include/opencv5']
      found = fs.exists(prefix / 'include' / peer[1]) or fs.exists(prefix / 'include/opencv5' / peer[1])
    endif
    libraries = []
    foreach library : found ? peer[2] : []
      libraries += cpp.find_library(library, dirs: prefix == '' ? [] : prefix / 'lib', required: false)
      found = found and libraries[-1].found()
    endforeach
    # XNNPACK's interface keeps changing; this is the one of Debian 12.
    if found and name == 'xnnpack'
      found = not cpp.has_header_symbol(peer[1], 'xnn_reshape_convert_nc_f32_qs8', args: flags)
    endif
    if found
      peer_names += prefix == '' ? name : name + '-prefix'
      peer_modules += shared_module(peer_names[-1], 'peers' / peer[0],
        name_prefix: '',
        cpp_args: flags,
        dependencies: [kernels_dep, libraries])
    endif
  endforeach
endforeach

# A process has one C++ runtime, and the prefix's libraries need their own, newer one. The rest of
# the prefix must stay out of the search path: it may hold another GLib or Highway.
if peer_prefix != '' and fs.exists(peer_prefix / 'lib/libstdc++.so.6')
  runtime = meson.current_build_dir() / 'runtime'
  run_command('mkdir', '-p', runtime, check: true)
  run_command('ln', '-sf', peer_prefix / 'lib/libstdc++.so.6', peer_prefix / 'lib/libgcc_s.so.1',
    runtime, check: true)
  benchmark_link_args += '-Wl,-rpath,' + runtime
endif

floor_lib = static_library('floor', 'memory_bandwidth.cc', dependencies: [kernels_dep, dispatch_dep],
  override_options: {'unity': 'off'})
jobs_lib = static_library('jobs', 'cases.cc', 'job.cc', 'baselines.cc',
  link_with: floor_lib,
  override_options: lightly_optimized,
  cpp_args: '-DTESSERA_PEERS="@0@"'.format(' '.join(peer_names)),
  dependencies: [kernels_dep, dependency('dl')])
scalar_lib = static_library('scalar', 'scalar.cc',
  cpp_args: '-fno-tree-vectorize',
  dependencies: kernels_dep)

benchmark_program = executable('tessera-benchmark', 'element.cc', 'growth.cc', 'main.cc',
  link_with: [jobs_lib, scalar_lib],
  include_directories: gst_include,
  link_args: benchmark_link_args,
  link_depends: peer_modules,
  dependencies: [kernels_dep, dependency('gstreamer-video-1.0', include_type: 'system')])
executable('trace', 'trace.cc',
  link_with: jobs_lib,
  link_depends: peer_modules,
  dependencies: kernels_dep,
  # At a low address, so that estimate_cycles.py can leave out its set-up.
  link_args: '-no-pie',
  build_by_default: false)
executable('replay-tracker', 'replay_tracker.cc', dependencies: kernels_internal_dep)
batching_program = executable('batching-benchmark', 'batching.cc', dependencies: gst_dep)
benchmark('batching', batching_program, env: {'GST_PLUGIN_PATH_1_0': plugin_dir}, depends: plugin,
  timeout: 3600, verbose: true)

foreach table : ['main', 'cold', 'sweep', 'fixed', 'threads', 'growth']
  benchmark(table, benchmark_program, args: '--' + table, timeout: 3600, verbose: true)
endforeach

subdir('decoders')
if pango_dep.found()
  benchmark('overlay',
    executable('overlay-benchmark', 'overlay.cc',
      dependencies: [gst_dep, pango_dep, dependency('gstreamer-check-1.0', include_type: 'system')]),
    env: {'GST_PLUGIN_PATH': plugin_dir}, depends: plugins, verbose: true)
endif
