// What an image kernel is given, what it implements, and the table of image kernels.
#pragma once

#include <memory>

#include "tessera/image/color_transform.h"
#include "tessera/tensor/arena.h"
#include "tessera/transfer/transfer.h"

namespace tessera::image {

/// The axes of the images before the output's layout is applied.
enum ImageAxis : uint8_t { batch_axis, channel_axis, row_axis, column_axis };

/// All that the choice of a kernel depends on. It is complete after construction, so that
/// predicates need only read it.
struct ImageProblem : ResizeProblem {
  /// `border_levels` has a level for each channel. The `source_axes` of `options` are ImageAxis
  /// values.
  ImageProblem(const ResizeProblem& resize_problem, ColorTransform color_transform,
               std::span<const double> border_levels, TensorSpec output_spec,
               transfer::Transfer::Options options, const HardwareConfig& hardware);

  ColorTransform color;
  /// For each channel, normalised.
  std::vector<float> border_values;
  TensorSpec output;
  transfer::Transfer::Options transfer_options;
  /// Of the whole source.
  ImageGeometry geometry;
  /// Whether some image may be RGB or grey that is not resized, whose values must be exact.
  bool is_exact;
  /// Whether the frame has 8-bit samples, and no pixel has more than two along each axis.
  bool has_two_taps;
  /// Whether the output has each pixel's channels side by side.
  bool is_interleaved;
  /// For each channel, if the output is 8-bit codes that depend only on the channel and the level.
  std::vector<LevelCodes> level_codes;
  std::vector<std::byte> border_codes;
  /// Not empty if 16-bit fixed point can compute those codes.
  Coefficients<int16_t> code_coefficients;
};

/// The rows that a kernel writes.
struct RowFormat {
  /// The output's own 8-bit codes, or else float32.
  bool has_codes;
  /// One plane of pixels, or else a plane for each channel.
  bool is_interleaved;
  /// The kernel writes at least this many pixels of a row, and prefers this many rows at once.
  int64_t min_pixel_count;
  int64_t min_row_count = 1;
  /// Whether it calls RowWriter::acquire_segments(), and so can write tiles in place.
  bool writes_tiles = false;
};

/// Rows of the upright content rectangle.
struct RowRange {
  int64_t first;
  int64_t end;
};

class RowWriter;

class ImageKernel {
 public:
  virtual ~ImageKernel() = default;

  /// For the given tables or, if `tables` is null, for those of any ROI.
  virtual size_t get_scratch_bytes(const void* tables) const noexcept = 0;
  /// Builds what depends on one image's geometry, in at most `table_bytes` of `arena`. It runs
  /// once for a Plan, or for each ROI.
  virtual const void* build_tables(const ResizeProblem& problem, const ImageGeometry& geometry,
                                   Arena arena) const noexcept = 0;
  virtual void write_rows(const void* tables, const FrameView& frame, RowRange rows,
                          RowWriter& writer, std::byte* scratch) const noexcept = 0;

  RowFormat row_format{};
  size_t table_bytes = 0;
  /// See HardwareConfig::min_part_cost.
  int64_t cost = 0;
};

using ImageKernelEntry = simd::KernelEntry<ImageProblem, std::unique_ptr<ImageKernel>>;
extern const ImageKernelEntry unscaled_to_codes, unscaled_to_float;
extern const ImageKernelEntry fused_yuv_to_codes_rdm, fused_yuv_to_codes, fused_yuv_to_float;
extern const ImageKernelEntry two_tap_to_codes, two_tap_to_float;
extern const ImageKernelEntry transposed_yuv_to_codes, transposed_two_tap_to_codes,
    transposed_two_tap_to_float;
extern const ImageKernelEntry separable_int16_to_codes, separable_int16_to_float, separable_float;
simd::KernelTable<ImageKernelEntry> get_image_kernels();

}  // namespace tessera::image
