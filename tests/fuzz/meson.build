# tests/fuzz/build builds these. Other builds only list them, for the linters.
is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')

foreach name : ['caps', 'config', 'decoder_plan', 'labels', 'layout', 'manifest', 'npy', 'plan']
  build_target('fuzz-' + name, name + '.cc',
    target_type: is_fuzzing ? 'executable' : 'static_library',
    link_args: '-fsanitize=fuzzer',
    dependencies: name == 'caps' ? gst_dep : kernels_dep,
    build_by_default: is_fuzzing)
endforeach
