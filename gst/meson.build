gst_deps = [kernels_internal_dep]
foreach name : ['', '-allocators', '-base', '-video']
  gst_deps += dependency(f'gstreamer@name@-1.0', version: '>= 1.20', include_type: 'system')
endforeach
analytics_dep = dependency('gstreamer-analytics-1.0', required: false, include_type: 'system')
gst_deps += [analytics_dep, json_dep]
if cpp.get_id() == 'clang'
  # Macros such as GST_EVENT_IS_SERIALIZED combine two C enums.
  gst_deps += declare_dependency(compile_args: '-Wno-deprecated-enum-enum-conversion')
endif
# As in GStreamer's own releases. These checks would run on every buffer.
if not get_option('debug') and not is_sanitized
  gst_deps += declare_dependency(compile_args: '-DG_DISABLE_CAST_CHECKS')
endif

plugin_options = 'plugin' in get_option('unoptimized') ? {'optimization': '0'} : {}

# All but the elements. Each plugin links its own copy, and defines plugin_type_prefix.
gst_include = include_directories('.')
gst_lib = static_library('tessera-gst',
  'core/error_reporter.cc',
  'core/model_info.cc',
  'core/property.cc',
  'core/structure.cc',
  'core/thread_pool.cc',
  'caps/negotiation.cc',
  'caps/tensor_caps.cc',
  'caps/video_caps.cc',
  'meta/custom_meta.cc',
  'meta/geometry_meta.cc',
  'meta/image_metas.cc',
  'meta/orientation.cc',
  'meta/results.cc',
  'meta/results_json.cc',
  analytics_dep.found() ? 'meta/analytics.cc' : 'meta/no_analytics.cc',
  'meta/video_meta.cc',
  'memory/allocator.cc',
  'memory/heap.cc',
  'memory/import.cc',
  'memory/map.cc',
  'memory/mapped_buffer.cc',
  'memory/mla.cc',
  'memory/output_pool.cc',
  'memory/pool.cc',
  'memory/properties.cc',
  'memory/view_pool.cc',
  'transform/drop_policy.cc',
  'transform/processor.cc',
  'transform/transform_element.cc',
  'transform/transform_negotiation.cc',
  'transform/transform_streaming.cc',
  dependencies: gst_deps,
  override_options: plugin_options,
  gnu_symbol_visibility: 'hidden',
  pic: true)
gst_dep = declare_dependency(link_with: gst_lib, include_directories: gst_include,
  dependencies: gst_deps)

plugin_sources = files(
  'plugin.cc',
  'elements/annotate.cc',
  'elements/classify.cc',
  'elements/detect.cc',
  'elements/resultjson.cc',
  'elements/segment.cc',
  'elements/track.cc',
  'elements/model_bin.cc',
  'elements/model_setup.cc',
  'results/annotator.cc',
  'results/frame_gate.cc',
  'results/merge_slices.cc',
  'results/result_queue.cc',
  'results/result_tensors.cc',
  'elements/argmax.cc',
  'elements/boxdec.cc',
  'elements/decoder.cc',
  'elements/detessdequant.cc',
  'elements/histogram.cc',
  'elements/histogram_message.cc',
  'elements/model_output.cc',
  'elements/npy_timeline.cc',
  'elements/npydec.cc',
  'elements/npyenc.cc',
  'elements/output_properties.cc',
  'elements/permute.cc',
  'elements/preproc.cc',
  'elements/preproc_processor.cc',
  'elements/quanttess.cc',
  'elements/roi_selector.cc',
  'elements/tensorbatch.cc',
  'elements/tensorbatch_events.cc',
  'elements/tensorbatch_layout.cc',
  'elements/tensorbatch_output.cc',
  'elements/tensorbatch_scheduler.cc',
  'elements/tensorunbatch.cc',
  'elements/tensorunbatch_splitter.cc',
  'elements/tensorview.cc',
  'elements/topk.cc',
)

# The plugin has its own copy of the C++ runtime, and so of the kernels. GStreamer can bring in
# libunwind, and if a C++ module was loaded before that (as Python's cv2 or PIL are), the shared
# runtime would throw with one unwinder and we would resume with the other, which aborts.
exports = files('exports.map')
private_runtime = ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
if not is_sanitized
  private_runtime += cpp.get_supported_link_arguments('-static-libstdc++', '-static-libgcc')
endif

# To use it uninstalled, put this directory in GST_PLUGIN_PATH.
plugin_dir = meson.current_build_dir()
plugin_kwargs = {
  'cpp_args': ['-DPACKAGE="tessera"', '-DTESSERA_VERSION="@0@"'.format(meson.project_version())],
  'link_depends': exports,
  'override_options': plugin_options,
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_dir': get_option('libdir') / 'gstreamer-1.0',
}
plugin = shared_library('gsttessera', plugin_sources,
  link_args: private_runtime,
  dependencies: gst_dep,
  kwargs: plugin_kwargs)

# With the optional ones that this build has. GStreamer searches plugin_dir's subdirectories too.
plugins = [plugin]
subdir('onnx')
subdir('overlay')

meson.add_devenv({'GST_PLUGIN_PATH': plugin_dir}, method: 'prepend')
