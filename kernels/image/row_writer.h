// The end of the image pipeline: borders, and the conversion and tiling of a kernel's rows.
#pragma once

#include "tessera/image/image_kernel.h"
#include "tessera/simd/image/fused_yuv.h"
#include "tessera/tensor/placement.h"

namespace tessera::image {

/// How a kernel's rows reach the output. It is built with the Plan.
struct OutputStage {
  OutputStage(const ImageProblem& problem, const RowFormat& format, const HardwareConfig& hardware);

  size_t get_staging_bytes() const noexcept { return staging_row_count * border_row.size(); }
  int64_t get_segment_count() const noexcept {
    return direct_tiles ? direct_tiles->tile_count[2] : 1;
  }

  int64_t width;
  int64_t min_pixel_count;
  int64_t plane_count;
  /// In bytes, within one staged row.
  int64_t pixel_stride;
  int64_t plane_stride;
  /// A staged row that is all border.
  std::vector<std::byte> border_row;
  bool has_uniform_border;
  int64_t staging_row_count;
  /// Set if the output's rows have the kernel's format. Its stride for each ImageAxis.
  std::optional<std::array<int64_t, 4>> direct_strides;
  /// Set if each row of each MLA tile has the kernel's format, and whole steps of its pixels.
  std::optional<MlaTilePlan> direct_tiles;
  /// Of the first image's tiles, in row-major order.
  std::vector<int64_t> tile_offsets;
  /// From staged rows to the output.
  std::optional<transfer::Transfer> transfer;
};

/// Supplies the memory for a kernel's rows during one run: rows of the output if possible, and
/// otherwise staged rows in the workspace.
class RowWriter {
 public:
  struct Rows {
    /// The first content pixel.
    std::byte* data;
    int64_t plane_stride;
    int64_t row_stride;
    int64_t count;
  };

  struct Segments {
    std::span<const simd::OutputSegment> segments;
    int64_t plane_stride;
    int64_t row_count;
  };

  /// Writes the share of the layout's padding that belongs to `part`.
  RowWriter(const OutputStage& stage, std::byte* output, Arena& arena, Part part) noexcept;

  /// Writes the share of `part` in rows `first` up to `end` of an image, as border.
  void write_border(int64_t image, int64_t first, int64_t end, Part part) const noexcept;
  /// Selects the image, and the upright content rectangle, that the methods below refer to.
  void start_image(int64_t image, const Rect& content) noexcept;

  int64_t get_width() const noexcept { return content_.width; }
  /// Returns memory for at least one of `rows`, starting at the first.
  Rows acquire_rows(RowRange rows) const noexcept {
    const int64_t count = rows.end - rows.first;
    if (!is_direct_)
      return {origin_, stage_.plane_stride, row_stride_, std::min(count, stage_.staging_row_count)};
    return {origin_ + rows.first * row_stride_, (*stage_.direct_strides)[channel_axis], row_stride_,
            count};
  }
  /// The same for a kernel that writes tiles. The segments are valid until the next call.
  Segments acquire_segments(RowRange rows) const noexcept;
  /// Completes `count` rows that were acquired from `first`.
  void commit_rows(int64_t first, int64_t count) const noexcept {
    if (!is_direct_) return transfer_rows(first, count);
    if (content_.width < stage_.width) write_side_borders(first, count);
  }

 private:
  void transfer_rows(int64_t first, int64_t count) const noexcept;
  void write_side_borders(int64_t first, int64_t count) const noexcept;

  const OutputStage& stage_;
  std::byte* output_;
  std::byte* staging_;
  std::byte* transfer_scratch_;
  simd::OutputSegment* segments_;
  int64_t image_ = 0;
  Rect content_;
  bool is_direct_ = false;
  /// The first content pixel of the output, or of the staged rows.
  std::byte* origin_ = nullptr;
  int64_t row_stride_ = 0;
};

}  // namespace tessera::image
