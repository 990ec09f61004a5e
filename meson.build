project('tessera', 'cpp',
  version: '0.1.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 1.13.1',
  default_options: {
    # With the second standard, an old compiler reaches the version check below.
    'cpp_std': 'c++23,c++17',
    'buildtype': 'release',
    'warning_level': '2',
    # Otherwise meson enables libstdc++'s assertions in release builds.
    'b_ndebug': 'if-release',
    # Parsing the standard headers takes longer than compiling most of these files.
    'unity': 'on',
    'unity_size': 20,
  })

cpp = meson.get_compiler('cpp')
min_versions = {'gcc': meson.is_cross_build() ? '15' : '16', 'clang': '22'}
if cpp.version().version_compare('<' + min_versions.get(cpp.get_id(), '0'))
  error('The C++ compiler is too old: found @0@ @1@.'.format(cpp.get_id(), cpp.version()),
    'Tessera needs GCC 16 (15 in a cross build) or Clang 22.',
    'Install one, and name it in CXX, as in CXX=g++-16.')
endif

# GCC takes the source files of a unity build for headers.
add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')

# Messages name source files from the project's root, so the objects do not depend on its location.
add_project_arguments('-fmacro-prefix-map=@0@/='.format(meson.project_source_root()), language: 'cpp')

is_sanitized = get_option('b_sanitize') != 'none'

subdir('kernels')
subdir('gst')
subdir('examples')
subdir('tests')

# These suites are slow or need more than the build does; tests/run has an option for each.
if not meson.is_subproject()
  add_test_setup('quick', is_default: true,
    exclude_suites: ['vm', 'unixfd', 'soak', 'package', 'model'])
  add_test_setup('sanitizers', timeout_multiplier: 4, env: {
    'G_DEBUG': 'fatal-criticals',
    'G_SLICE': 'always-malloc',
    'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
    # GLib's own calls to malloc and memcpy are ordered by locks that ThreadSanitizer cannot see.
    'TSAN_OPTIONS': 'halt_on_error=1:ignore_interceptors_accesses=1',
  })
endif

foreach header : public_headers
  install_headers('kernels' / header, subdir: 'tessera' / import('fs').parent(header))
endforeach

# Only a static library makes its users need Highway.
is_shared = get_option('default_library') == 'shared'
import('pkgconfig').generate(
  name: 'tessera-kernels',
  libraries: is_shared ? ['-L${libdir}', '-ltessera-kernels'] : kernels_lib,
  description: 'Resizes, quantises and tiles tensors for neural accelerators')
