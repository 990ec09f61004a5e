# Headers are <tessera/...> in this tree, in a parent project and once installed.
run_command('mkdir', '-p', meson.current_build_dir() / 'include', check: true)
run_command('ln', '-sfn', meson.current_source_dir(),
  meson.current_build_dir() / 'include' / 'tessera', check: true)
kernels_include = include_directories('include')

hwy_dep = dependency('libhwy', version: '>= 1.0.3', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')

# The library's interface. The other headers are its own, and some of them need Highway.
public_headers = []
foreach directory, names : {
  'tensor': ['decoding', 'error', 'export', 'frame', 'layout', 'limits', 'part', 'placement', 'resize',
             'rounding', 'shape', 'spec', 'text', 'type', 'view'],
  'simd': ['target'],
  'ops': ['detessdequant', 'histogram', 'output', 'permute', 'plan', 'preproc', 'quant',
          'quanttess', 'tensorview'],
  'model': ['image_processor', 'model'],
  'npy': ['header', 'reader'],
  'tracking': ['tracker'],
}
  foreach name : names
    public_headers += directory / name + '.h'
  endforeach
endforeach

public_headers += ['model/labels.h', 'ops/argmax.h', 'ops/boxdec.h', 'ops/labels.h', 'ops/topk.h']

kernels_sources = files(
  'simd/hardware.cc',
  'tensor/compare.cc',
  'tensor/frame.cc',
  'tensor/layout.cc',
  'tensor/placement.cc',
  'tensor/shape.cc',
  'tensor/spec.cc',
  'tensor/text.cc',
  'tensor/type.cc',
  'tensor/view.cc',
  'transfer/block.cc',
  'transfer/block_problem.cc',
  'transfer/blocking.cc',
  'transfer/conversion_chain.cc',
  'transfer/convert_channel_blocks.cc',
  'transfer/convert_contiguous.cc',
  'transfer/converter.cc',
  'transfer/copy_planner.cc',
  'transfer/decode_to_planes.cc',
  'transfer/matrix_reader.cc',
  'transfer/reciprocal.cc',
  'transfer/shuffle_planner.cc',
  'transfer/staged.cc',
  'transfer/strided_copy.cc',
  'transfer/tensor_reader.cc',
  'transfer/transfer.cc',
  'transfer/transfer_builder.cc',
  'transfer/transpose_planner.cc',
  'image/color_transform.cc',
  'image/filter.cc',
  'image/fused_yuv.cc',
  'image/geometry.cc',
  'image/image_kernel.cc',
  'image/image_pipeline.cc',
  'image/regions.cc',
  'image/row_writer.cc',
  'image/separable.cc',
  'image/separable_taps.cc',
  'image/transposed_two_tap.cc',
  'image/two_tap.cc',
  'image/two_tap_tables.cc',
  'image/unscaled.cc',
  'ops/bins.cc',
  'ops/channel_accumulator.cc',
  'ops/detessdequant.cc',
  'ops/histogram.cc',
  'ops/permute.cc',
  'ops/plan.cc',
  'ops/preproc.cc',
  'ops/preproc_settings.cc',
  'ops/quant.cc',
  'ops/quanttess.cc',
  'ops/range_check.cc',
  'ops/resolve.cc',
  'ops/sample_counter.cc',
  'ops/sample_source.cc',
  'ops/tensorview.cc',
  'model/check_quantization.cc',
  'model/huggingface/fields.cc',
  'model/huggingface/image_processor.cc',
  'model/huggingface/processor_classes.cc',
  'model/huggingface/timm.cc',
  'model/huggingface/transformers.cc',
  'model/input_description.cc',
  'model/json_file.cc',
  'model/sima/graph.cc',
  'model/sima/heads.cc',
  'model/sima/inputs.cc',
  'model/sima/stage.cc',
  'npy/header.cc',
  'npy/reader.cc',
  'model/labels.cc',
  'detection/box_decoder.cc',
  'detection/candidate_queue.cc',
  'detection/candidate_scan.cc',
  'detection/formats.cc',
  'detection/formats/detr.cc',
  'detection/formats/end_to_end.cc',
  'detection/formats/nanodet.cc',
  'detection/formats/ssd.cc',
  'detection/formats/tflite.cc',
  'detection/formats/yolov5.cc',
  'detection/formats/yolov8.cc',
  'detection/formats/yolox.cc',
  'detection/formats/yunet.cc',
  'detection/head_reader.cc',
  'detection/head_shapes.cc',
  'detection/masks.cc',
  'ops/argmax.cc',
  'ops/boxdec.cc',
  'ops/labels.cc',
  'ops/topk.cc',
  'tracking/assignment.cc',
  'tracking/frame_clock.cc',
  'tracking/matcher.cc',
  'tracking/motion_model.cc',
  'tracking/overlap_index.cc',
  'tracking/tracker.cc',
)
# Highway includes each of these once for every target, so they cannot share a translation unit.
simd_sources = files(
  'simd/convert/microkernels.cc',
  'simd/copy/microkernels.cc',
  'simd/image/fused_yuv.cc',
  'simd/image/microkernels.cc',
  'simd/reduce/histogram.cc',
  'simd/reduce/scores.cc',
  'simd/target.cc',
)

x86_targets = ['HWY_EMU128', 'HWY_SCALAR']
foreach name, macro : {'avx512': 'HWY_AVX3_DL', 'avx2': 'HWY_AVX2', 'sse4': 'HWY_SSE4'}
  if name in get_option('simd_targets')
    x86_targets += macro
  endif
endforeach
# For the files that include simd/dispatch.h.
dispatch_dep = declare_dependency(
  compile_args: '-DTESSERA_X86_TARGETS=(@0@)'.format('|'.join(x86_targets)),
  dependencies: hwy_dep)

# These loops are vectorised by hand.
simd_args = ['-ffp-contract=off', '-fno-tree-vectorize']
# A schedule for an in-order core costs an out-of-order one nothing. A toolchain's own choice wins.
toolchain_args = ' '.join(cpp.cmd_array() + get_option('cpp_args'))
if host_machine.cpu_family() == 'aarch64' and '-mcpu' not in toolchain_args and '-mtune' not in toolchain_args
  simd_args += '-mtune=cortex-a55'
endif

# Inlining takes most of the time to compile these, and without it -O0 is three times slower to run.
# Highway forces inlining only where __OPTIMIZE__ is defined.
simd_options = {'unity': 'off'}
if 'simd' in get_option('unoptimized')
  simd_options += {'optimization': cpp.get_id() == 'gcc' ? 'g' : '1'}
  simd_args += ['-fno-inline', '-U__OPTIMIZE__']
endif

simd_lib = static_library('tessera-simd', simd_sources,
  include_directories: kernels_include,
  cpp_args: simd_args,
  dependencies: dispatch_dep,
  override_options: simd_options,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)

kernels_objects = static_library('tessera-objects', kernels_sources,
  include_directories: kernels_include,
  # A fused multiply-add that the source does not ask for would change the bits.
  # A vector load of fields that were just stored apart waits for every store before them.
  cpp_args: ['-ffp-contract=off', '-fno-tree-slp-vectorize'],
  dependencies: json_dep,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)

# A private copy of the library with its internal symbols, for plugins and tests.
kernels_internal_dep = declare_dependency(link_with: [kernels_objects, simd_lib],
  include_directories: kernels_include)

# The library shares the system's C++ runtime with its users, so that exceptions cross between
# them. Only the symbols that the older runtime lacks come from the compiler's static library.
runtime_link_args = []
if get_option('system_libstdcxx') != ''
  runtime_link_args = [get_option('system_libstdcxx'), '-static-libstdc++',
                       '-Wl,--exclude-libs,libstdc++.a']
endif

kernels_lib = library('tessera-kernels',
  link_whole: [kernels_objects, simd_lib],
  link_args: runtime_link_args + ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  dependencies: hwy_dep,
  version: meson.project_version(),
  install: true)

kernels_dep = declare_dependency(link_with: kernels_lib, include_directories: kernels_include)
meson.override_dependency('tessera-kernels', kernels_dep)
