gst_check_dep = dependency('gstreamer-check-1.0', include_type: 'system')
# Check comes first: GStreamer's library has a copy of it under the same names.
harness_deps = [support_dep, gst_dep]
if gst_check_dep.version().version_compare('< 1.22')
  # conda-forge's build exports a clock_gettime() that does nothing, so libc must precede it.
  harness_deps += declare_dependency(link_args: '-Wl,--push-state,--no-as-needed,-lc,--pop-state')
endif
harness_deps += gst_check_dep
if get_option('b_sanitize') == 'thread'
  harness_deps += declare_dependency(
    link_whole: static_library('glib-for-tsan', '../support/glib_for_tsan.cc', dependencies: gst_dep))
endif

# A main(), and "elements/harness.h".
harness_dep = declare_dependency(
  link_with: static_library('harness', 'buffers.cc', 'harness.cc', 'main.cc',
    dependencies: harness_deps, override_options: unoptimized),
  dependencies: harness_deps)

plugin_env = {
  'GST_PLUGIN_PATH_1_0': plugin_dir,
  'GST_REGISTRY_1_0': meson.current_build_dir() / 'registry.bin',
  # An emulator cannot start the plugin scanner, and the scanner cannot load a sanitized plugin.
  'GST_REGISTRY_FORK': meson.is_cross_build() or is_sanitized ? 'no' : 'yes',
}
if is_sanitized and has_onnx
  # A sanitizer intercepts dlopen(), which then ignores the plugin's own search path.
  plugin_env += {'LD_LIBRARY_PATH': onnx_library_dir}
endif
element_env = plugin_env + {'GST_TRACERS': 'leaks'}
# A soak counts the heap, which the tracer and the caches of GLib and malloc would blur.
soak_env = plugin_env + {'G_SLICE': 'always-malloc', 'GLIBC_TUNABLES': 'glibc.malloc.tcache_count=0'}

element_suites = [
  'bad_input',
  'batch_faults',
  'batching',
  'broken_frames',
  'conformance',
  'coordinates',
  'decoders',
  'detessdequant',
  'diagnostics',
  'frame_layouts',
  'histogram',
  'models',
  'negotiation',
  'npy',
  'orientation',
  'ortinfer',
  'permute',
  'preproc',
  'preproc_config',
  'preproc_regions',
  'quanttess',
  'range_check',
  'regressions',
  'resultoverlay',
  'second_plugin',
  'soak',
  'tensorview',
  'vectors',
]
element_suites += ['annotate', 'bins', 'track'] + (analytics_dep.found() ? ['analytics'] : [])
sources = ['stand_in_model.cc']
sources += 'batch_rig.cc'
foreach name : element_suites
  sources += name + '.cc'
endforeach
element_tests = executable('element-tests', sources, dependencies: [harness_dep, json_dep],
  override_options: unoptimized)

foreach name : element_suites
  test(name, element_tests, args: name,
    env: name == 'soak' ? soak_env : element_env,
    suite: name == 'soak' ? 'soak' : 'elements',
    depends: plugins, timeout: 1200)
endforeach
