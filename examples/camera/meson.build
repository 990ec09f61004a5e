camera_example = executable('camera', 'camera.cc', dependencies: [
  dependency('gstreamer-app-1.0', include_type: 'system'),
  dependency('gstreamer-allocators-1.0', include_type: 'system'),
])
