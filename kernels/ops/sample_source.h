// Where a histogram's samples are, in a frame or in a tensor. Internal to the library.
#pragma once

#include "tessera/ops/channel_accumulator.h"

namespace tessera::ops::histogram {

/// Channels are counted in groups of at most this many, so that packed pixels are read from memory
/// once.
inline constexpr int64_t max_channel_group_size = 4;

/// One part's share of some adjacent channels of one cell.
struct CountTask {
  int64_t image;
  /// Not empty.
  Rect cell;
  int64_t first_channel;
  std::span<ChannelAccumulator> channels;
  int64_t chunk_size;
  Part part;
};

void add_frame_samples(const FrameView& frame, const CountTask& task) noexcept;

class TensorSampleSource {
 public:
  TensorSampleSource(const TensorSpec& spec, const simd::HardwareConfig& hardware);

  int64_t get_image_count() const noexcept { return get_extent(batch_axis_); }
  int64_t get_channel_count() const noexcept { return get_extent(channel_axis_); }
  /// Whether it has axes W and H. If not, its images are 1x1, with many values at that pixel.
  bool has_image_axes() const noexcept { return row_reader_.has_value(); }
  Rect get_image_rect() const noexcept;

  void add_samples(const std::byte* tensor, const CountTask& task) const noexcept;

 private:
  static constexpr size_t no_axis = std::string::npos;

  int64_t get_extent(size_t axis) const noexcept { return axis == no_axis ? 1 : shape_[axis]; }
  Index make_index(int64_t image, int64_t channel) const noexcept;
  void add_whole_image(const std::byte* tensor, const CountTask& task) const noexcept;
  void add_strided_cell(const std::byte* tensor, const Strides& strides,
                        const CountTask& task) const noexcept;
  void add_cell_by_rows(const std::byte* tensor, const CountTask& task) const noexcept;

  Shape shape_;
  size_t batch_axis_;
  size_t channel_axis_;
  size_t row_axis_;
  size_t column_axis_;
  /// In one channel of one image.
  int64_t sample_count_;
  /// These read one channel of an image, and one row of that. A position in a row is its column.
  std::optional<transfer::TensorReader> image_reader_;
  std::optional<transfer::TensorReader> row_reader_;
  /// Set if a channel of an image is only rows and columns, at constant strides.
  std::optional<Strides> strides_;
};

}  // namespace tessera::ops::histogram
