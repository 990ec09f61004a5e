pango_dep = dependency('pangocairo', include_type: 'system', required: get_option('overlay'))
if pango_dep.found()
  plugins += shared_library('gsttesseraoverlay',
    'composition.cc',
    'frame_blender.cc',
    'label_renderer.cc',
    'masks.cc',
    'painter.cc',
    'resultoverlay.cc',
    link_args: private_runtime,
    dependencies: [gst_dep, pango_dep],
    kwargs: plugin_kwargs)
endif
