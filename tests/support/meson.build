# Headers are included as "support/...".
support_dep = declare_dependency(
  link_with: static_library('support', 'suite.cc', dependencies: [kernels_internal_dep, check_dep]),
  include_directories: include_directories('..'),
  compile_args: '-DTESSERA_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  dependencies: [kernels_internal_dep, check_dep])
