#include "tessera/simd/image/fused_yuv.h"

#include "tessera/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/simd/image/fused_yuv.cc"
#include <hwy/foreach_target.h>

#include "tessera/simd/block_ops-inl.h"
#include "tessera/simd/image/color-inl.h"
#include "tessera/simd/image/two_tap-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {
#if TESSERA_NEON || HWY_TARGET == HWY_AVX2
namespace {

using Channels = const ChannelCoefficients<int16_t>*;
using SelectFusedYuv = decltype(FusedYuvMicrokernels::select_rows);

// A writer stores the levels of one step: [half][channel].

template <bool IsInterleaved, bool HasRdm>
class CodeWriter {
 public:
  static constexpr bool has_rdm = HasRdm;
  static constexpr int64_t pixel_bytes = IsInterleaved ? 3 : 1;
  static constexpr int16_t bias = YuvCalculator::Encoder::bias;

  HWY_INLINE CodeWriter(Channels channels, const FusedYuvRows& rows)
      : encoder_(*channels),
        plane_stride_(rows.plane_stride),
        transposed_output_(rows.transposed_output),
        transposed_stride_(rows.transposed_stride),
        flips_sign_(channels->flips_sign) {}

  HWY_INLINE void write(const I16 (&levels)[2][3], std::byte* output) {
    U8 codes[3];
    HWY_UNROLL(3)
    for (int k = 0; k < 3; ++k) codes[k] = encoder_.encode_blocks(levels[0][k], levels[1][k]);
    // NEON stores from consecutive registers, so a skipped flip would become a move.
    if (TESSERA_NEON || flips_sign_) {
      HWY_UNROLL(3)
      for (U8& vector : codes) vector = encoder_.flip_sign(vector);
    }
    if constexpr (IsInterleaved) return store_interleaved(codes[0], codes[1], codes[2], output);
    HWY_UNROLL(3)
    for (int k = 0; k < 3; ++k) store(codes[k], output + k * plane_stride_);
    // The line with the first bytes was written with the band before.
    prefetch_output(transposed_output_, 3 * CodeBand::max_row_count - 1 - cache_line);
    prefetch_output(transposed_output_, 3 * CodeBand::max_row_count - 1);
    transposed_output_ = offset_address(transposed_output_, transposed_stride_);
  }

 private:
  YuvCalculator::Encoder encoder_;
  int64_t plane_stride_;
  const std::byte* transposed_output_;
  int64_t transposed_stride_;
  bool flips_sign_;
};

template <bool IsInterleaved>
class FloatWriter {
 public:
  static constexpr bool has_rdm = false;
  static constexpr int64_t pixel_bytes = IsInterleaved ? 12 : 4;
  static constexpr int16_t bias = 0;

  HWY_INLINE FloatWriter(Channels channels, const FusedYuvRows& rows)
      : plane_stride_(rows.plane_stride), maximum_(splat(channels->maximum)) {
    float gains[3 * lanes<float>];
    float offsets[3 * lanes<float>];
    for (int channel = 0; channel < 3; ++channel) {
      const float gain = channels[channel].normalization.get_gain();
      const float offset = channels[channel].normalization.get_offset();
      for (int i = 0; i < lanes<float>; ++i) {
        const int index = IsInterleaved ? 3 * i + channel : channel * lanes<float> + i;
        gains[index] = gain;
        offsets[index] = offset;
      }
    }
    for (int k = 0; k < 3; ++k) {
      gains_[k] = load<float>(gains + k * lanes<float>);
      offsets_[k] = load<float>(offsets + k * lanes<float>);
    }
  }

  HWY_INLINE void write(const I16 (&levels)[2][3], std::byte* output) const {
    HWY_UNROLL(2)
    for (int half = 0; half < 2; ++half, output += lanes<int16_t> * pixel_bytes) {
      I16 vectors[3];
      HWY_UNROLL(3)
      for (int k = 0; k < 3; ++k)
        vectors[k] = hn::Clamp(levels[half][k], splat<int16_t>(0), maximum_);
      // Interleaving is cheaper before the lanes are widened.
      if constexpr (IsInterleaved) {
        alignas(vector_bytes) std::byte pixels[3 * vector_bytes];
        store_interleaved(as<uint16_t>(vectors[0]), as<uint16_t>(vectors[1]),
                          as<uint16_t>(vectors[2]), pixels);
        HWY_UNROLL(3)
        for (int k = 0; k < 3; ++k) vectors[k] = load<int16_t>(pixels + k * vector_bytes);
      }
      HWY_UNROLL(3)
      for (int k = 0; k < 3; ++k) {
        F32 values[2];
        to_floats(vectors[k], values);
        HWY_UNROLL(2)
        for (int i = 0; i < 2; ++i) {
          const int phase = IsInterleaved ? (2 * k + i) % 3 : k;
          store(hn::MulAdd(values[i], gains_[phase], offsets_[phase]),
                output + k * (IsInterleaved ? 2 * vector_bytes : plane_stride_) + i * vector_bytes);
        }
      }
    }
  }

 private:
  int64_t plane_stride_;
  I16 maximum_;
  F32 gains_[3];
  F32 offsets_[3];
};

template <class Writer, FusedYuvShape Shape>
HWY_INLINE void write_rows(Channels channels, const FusedYuvRows& rows) {
  constexpr bool is_general = Shape.averaged_row_count == 0;
  constexpr bool has_planes = Shape.chroma_lookup == ChromaLookup::planar;
  constexpr bool is_paired = Shape.chroma_lookup == ChromaLookup::paired;
  constexpr bool has_two_lookups = Shape.chroma_lookup == ChromaLookup::shared;
  constexpr WindowShape chroma_shape = get_chroma_windows(Shape.luma, Shape.chroma_lookup);
  using LumaSampler = TwoTapSampler<Shape.luma.registers, Shape.luma.windows, 1,
                                    is_general ? 2 : Shape.averaged_row_count,
                                    is_general ? Form::general : Form::average>;
  using ChromaSampler =
      TwoTapSampler<chroma_shape.registers, chroma_shape.windows, has_two_lookups ? 2 : 1,
                    Shape.chroma_row_count, is_general ? Form::general : Form::product>;
  // x86 has too few registers to keep the lookups.
  constexpr bool keeps_lookups = TESSERA_NEON && !is_general;
  // A copy, which no store can alias.
  const FusedYuvRows args = rows;
  // The most bytes that a step reads of a luma row.
  const int64_t source_bytes = Shape.luma.windows > 0
                                   ? 2 * Shape.luma.windows * Shape.luma.registers * vector_bytes
                                   : args.step_source_bytes;
  const YuvCalculator calculator(channels, Writer::bias);
  Writer writer(channels, args);
  constexpr int64_t step_bytes = vector_bytes * Writer::pixel_bytes;
  for (int64_t y = 0; y < args.count; ++y) {
    const LumaSampler luma(args.luma_table, args.sources[0], y);
    const ChromaSampler chroma(args.chroma_table, args.sources[1], y);
    TwoTapSource last_source = args.sources[1];
    last_source.plane = args.sources[2].plane;
    last_source.stride = args.sources[2].stride;
    const ChromaSampler last_chroma(args.chroma_table, last_source, y);
    const auto compute_levels = [&](int64_t index, const auto& luma_lookup,
                                    const auto& chroma_lookup, int64_t repeat,
                                    I16* levels) TESSERA_INLINE {
      I16 samples[3];
      const int64_t chroma_shift = repeat * args.chroma_advance;
      luma.sample(luma_lookup, samples, repeat * args.luma_advance);
      chroma.sample(chroma_lookup, samples + 1, chroma_shift);
      if constexpr (has_planes) last_chroma.sample(chroma_lookup, samples + 2, chroma_shift);
      if constexpr (is_paired) {
        chroma.sample(chroma.load_lookup(2 * index + 1), samples + 2);
        U8 halves[2]{as<uint8_t>(samples[1]), as<uint8_t>(samples[2])};
        transpose_within_blocks<8>(halves);
        samples[1] = as<int16_t>(halves[0]);
        samples[2] = as<int16_t>(halves[1]);
      }
      calculator.compute_levels<Writer::has_rdm>(samples[0], samples[1], samples[2], levels);
    };
    const auto prefetch_rows = [&](const auto& luma_lookup, const auto& chroma_lookup,
                                   int64_t luma_shift, int64_t chroma_shift,
                                   int64_t bytes) TESSERA_INLINE {
      luma.prefetch_rows(luma_lookup, luma_shift, bytes);
      chroma.prefetch_rows(chroma_lookup, chroma_shift, bytes / (has_planes ? 2 : 1));
      if constexpr (has_planes) last_chroma.prefetch_rows(chroma_lookup, chroma_shift, bytes / 2);
    };
    if constexpr (is_general) {
      // The last step's bytes end within one more cache line, which matters in an ROI's short rows.
      prefetch_rows(luma.load_lookup(args.luma_table.vectors - 1),
                    chroma.load_lookup(args.chroma_table.vectors - 1), 48, 48, 2);
    }
    int64_t step = args.first_step;
    for (const OutputSegment& segment : args.segments) {
      std::byte* output = segment.data + y * segment.row_stride;
      std::byte* const last_output = output + segment.width * Writer::pixel_bytes - step_bytes;
      const int64_t end_step = step + segment.width / vector_bytes;
      do {
        output = std::min(output, last_output);
        const int64_t index = 2 * step;
        const int64_t count =
            keeps_lookups ? std::min<int64_t>(args.repeat_counts[step], end_step - step) : 1;
        constexpr int spacing = is_paired ? 2 : 1;
        const std::array luma_lookups{luma.load_lookup(index), luma.load_lookup(index + 1)};
        const std::array chroma_lookups{chroma.load_lookup(spacing * index),
                                        chroma.load_lookup(spacing * (index + 1))};
        int64_t repeat = 0;
        do {
          prefetch_rows(luma_lookups[0], chroma_lookups[0], repeat * args.luma_advance,
                        repeat * args.chroma_advance, source_bytes);
          I16 levels[2][3];
          compute_levels(index, luma_lookups[0], chroma_lookups[0], repeat, levels[0]);
          compute_levels(index + 1, luma_lookups[1], chroma_lookups[1], repeat, levels[1]);
          writer.write(levels, output);
          output += step_bytes;
        } while (++repeat < count);
        step += repeat;
      } while (output != last_output + step_bytes);
    }
  }
}

template <class Writer, FusedYuvShape Shape>
struct Microkernel {
  static HWY_FLATTEN void run(Channels channels, const FusedYuvRows& rows) {
    write_rows<Writer, Shape>(channels, rows);
  }
};

#if TESSERA_NEON
template <bool IsInterleaved, FusedYuvShape Shape>
struct Microkernel<CodeWriter<IsInterleaved, true>, Shape> {
  static HWY_FLATTEN TESSERA_RDM void run(Channels channels, const FusedYuvRows& rows) {
    write_rows<CodeWriter<IsInterleaved, true>, Shape>(channels, rows);
  }
};
#endif

template <class Writer, WindowShape Windows, int AveragedRows, int ChromaRows>
FusedYuvMicrokernel select_by_lookup(const FusedYuvShape& shape) {
  using enum ChromaLookup;
  constexpr auto get = []<ChromaLookup Lookup> {
    return Microkernel<Writer, FusedYuvShape{Windows, AveragedRows, ChromaRows, Lookup}>::run;
  };
  constexpr bool can_pair = can_pair_chroma(max_window_registers);
  if constexpr (can_pair) {
    if (shape.chroma_lookup == paired) return get.template operator()<paired>();
  }
  if constexpr (!can_pair || Windows == WindowShape{}) {
    if (shape.chroma_lookup == shared) return get.template operator()<shared>();
  }
  return get.template operator()<planar>();
}

template <class Writer, WindowShape Windows>
FusedYuvMicrokernel select_by_rows(const FusedYuvShape& shape) {
  // To limit the size of the code, the other outputs read a single chroma row twice.
  constexpr int min_rows = Writer::pixel_bytes == 3 ? 1 : 2;
  constexpr SelectFusedYuv selectors[3][2]{
      {select_by_lookup<Writer, Windows, 0, 2>, select_by_lookup<Writer, Windows, 0, 2>},
      {select_by_lookup<Writer, Windows, 1, min_rows>, select_by_lookup<Writer, Windows, 1, 2>},
      {select_by_lookup<Writer, Windows, 2, min_rows>, select_by_lookup<Writer, Windows, 2, 2>}};
  return selectors[shape.averaged_row_count][shape.chroma_row_count - 1](shape);
}

template <class Writer, size_t Index = 0>
FusedYuvMicrokernel select_by_windows(const FusedYuvShape& shape) {
  constexpr std::span shapes = list_luma_windows(max_window_registers);
  if constexpr (Index + 1 < shapes.size()) {
    if (shape.luma != shapes[Index]) return select_by_windows<Writer, Index + 1>(shape);
    return select_by_rows<Writer, shapes[Index]>(shape);
  } else {
    return select_by_lookup<Writer, shapes[Index], 0, 2>(shape);
  }
}

FusedYuvMicrokernel select_by_output(const FusedYuvShape& shape) {
  constexpr SelectFusedYuv selectors[][2]{
      {select_by_windows<CodeWriter<false, false>>, select_by_windows<CodeWriter<true, false>>},
      {select_by_windows<CodeWriter<false, TESSERA_NEON>>,
       select_by_windows<CodeWriter<true, TESSERA_NEON>>},
      {select_by_windows<FloatWriter<false>>, select_by_windows<FloatWriter<true>>}};
  return selectors[static_cast<int>(shape.output)][shape.is_interleaved](shape);
}

/// From 16 rows of a vector each. Pairs of bytes are transposed in two halves, which fit x86's
/// registers.
HWY_INLINE void transpose_code_tile(const std::byte* codes, std::byte* output, int64_t stride) {
  U8 pairs[2][8];
  HWY_UNROLL(8)
  for (int i = 0; i < 8; ++i) {
    const U8 even = load<uint8_t>(codes + 2 * i * CodeBand::pitch);
    const U8 odd = load<uint8_t>(codes + (2 * i + 1) * CodeBand::pitch);
    pairs[0][i] = hn::InterleaveLower(Tag<uint8_t>(), even, odd);
    pairs[1][i] = hn::InterleaveUpper(Tag<uint8_t>(), even, odd);
  }
  const int64_t block_offsets[]{0, 16 * stride};
  HWY_UNROLL(2)
  for (U8* half : pairs) {
    transpose_within_blocks<2>(half);
    HWY_UNROLL(8)
    for (int i = 0; i < 8; ++i, output = hide_pointer(output + stride))
      store_blocks<1>(half[i], output, block_offsets);
  }
}

HWY_FLATTEN void transpose_code_band(const CodeBand& args) {
  const CodeBand band = args;
  const int64_t row_bytes = std::max<int64_t>(3 * band.row_count, 16);
  // A band that is narrower than a tile goes through this.
  constexpr int64_t copy_stride = 3 * CodeBand::max_row_count;
  std::byte copy[vector_bytes * copy_stride];
  const bool is_narrow = band.width < vector_bytes;
  std::byte* const output = is_narrow ? copy : band.output;
  const int64_t stride = is_narrow ? copy_stride : band.output_stride;
  for (int64_t next_x = 0; next_x < band.width; next_x += vector_bytes) {
    const int64_t x = is_narrow ? 0 : std::min(next_x, band.width - vector_bytes);
    for (int64_t next_row = 0; next_row < row_bytes; next_row += 16) {
      const int64_t row = std::min(next_row, row_bytes - 16);
      transpose_code_tile(band.codes + row * CodeBand::pitch + x, output + x * stride + row,
                          stride);
    }
  }
  for (int64_t x = 0; is_narrow && x < band.width; ++x)
    std::memcpy(band.output + x * band.output_stride, copy + x * copy_stride, row_bytes);
}

}  // namespace

FusedYuvMicrokernels list_fused_yuv_microkernels() {
  return {select_by_output, transpose_code_band};
}
#else
FusedYuvMicrokernels list_fused_yuv_microkernels() { return {}; }
#endif

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::simd {

FusedYuvMicrokernels get_fused_yuv_microkernels(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, list_fused_yuv_microkernels)();
}

}  // namespace tessera::simd
#endif
