// One loop from YUV samples to stored pixels, with the arithmetic of the two-tap and colour
// microkernels. It exists for NEON and AVX2.
#pragma once

#include "tessera/simd/image/microkernels.h"

namespace tessera::simd {

/// Adjacent columns of some output rows.
struct OutputSegment {
  std::byte* data;
  int64_t row_stride;
  int64_t width;
};

/// A step has as many pixels as a vector has bytes. Each segment has at least one, and only the
/// last may have a remainder. Its last step then overlaps the one before it, in the tables too.
/// For codes, the lookup blocks of a step alternate between its two vectors, as narrowing needs.
struct FusedYuvRows {
  TwoTapTable luma_table;
  TwoTapTable chroma_table;
  /// Luma, the first channel's chroma and, if it has a plane of its own, the last channel's.
  std::array<TwoTapSource, 3> sources;
  /// For each step, how many steps from it have its lookups, at windows that advance by these
  /// bytes.
  const int32_t* repeat_counts;
  int64_t luma_advance;
  int64_t chroma_advance;
  /// The bytes that a step spans of a luma row, where the number of windows is not fixed.
  int64_t step_source_bytes;
  int64_t first_step = 0;
  int64_t count = 0;
  std::span<const OutputSegment> segments = {};
  int64_t plane_stride = 0;
  /// For planes of codes: each step prefetches in one row of a CodeBand's output.
  const std::byte* transposed_output = nullptr;
  int64_t transposed_stride = 0;
};

using FusedYuvMicrokernel = void (*)(const ChannelCoefficients<int16_t>* channels,
                                     const FusedYuvRows& rows);

enum class FusedOutput : uint8_t { codes, codes_rdm, floats };

enum class ChromaLookup : uint8_t {
  /// Each component has a plane, and both have the same lookups.
  planar,
  /// A lookup block has eight columns, and each component has a lookup in the same windows.
  shared,
  /// A lookup block has four columns of each component, which saves merging two windows.
  paired,
};

struct FusedYuvShape {
  /// One of list_luma_windows().
  WindowShape luma;
  /// The rows that luma averages, with a chroma table of Form::product. For 0, both are general.
  int averaged_row_count;
  int chroma_row_count;
  ChromaLookup chroma_lookup;
  FusedOutput output = {};
  bool is_interleaved = false;
};

/// Whether interleaved chroma may be paired.
constexpr bool can_pair_chroma(int max_window_registers) { return max_window_registers == 1; }

/// The fixed shapes reach a reduction of about 6 from planes of YUV, and 3 from packed YUV. The
/// last has any number of windows, and only general tables.
constexpr std::span<const WindowShape> list_luma_windows(int max_window_registers) {
  static constexpr WindowShape narrow[]{{1, 1}, {1, 2}, {1, 3}, {1, 0}};
  static constexpr WindowShape wide[]{{1, 1}, {2, 1}, {4, 1}, {4, 0}};
  return max_window_registers == 1 ? std::span<const WindowShape>(narrow) : wide;
}

/// Planar or paired chroma spans half as many bytes as luma.
constexpr WindowShape get_chroma_windows(WindowShape luma, ChromaLookup lookup) {
  if (lookup == ChromaLookup::shared || luma.windows == 0) return luma;
  return {(luma.registers + 1) / 2, (luma.windows + 1) / 2};
}

/// The planes of codes for some rows of the frame, each plane a row of a matrix. Transposing that
/// gives upright rows, and also interleaves their channels.
struct CodeBand {
  /// With fewer rows, the transpose writes past their pixels, up to 16 bytes.
  static constexpr int64_t min_row_count = 6;
  static constexpr int64_t max_row_count = 32;
  static constexpr int64_t max_width = 640;
  /// An odd number of cache lines, with room for the steps that contain `max_width` columns.
  static constexpr int64_t pitch = max_width + cache_line;

  const std::byte* codes;
  int64_t row_count;
  int64_t width;
  std::byte* output;
  int64_t output_stride;
};

/// Null if the target has none.
struct FusedYuvMicrokernels {
  FusedYuvMicrokernel (*select_rows)(const FusedYuvShape& shape);
  void (*transpose_band)(const CodeBand& band);
};
FusedYuvMicrokernels get_fused_yuv_microkernels(const HardwareConfig& hardware);

}  // namespace tessera::simd
