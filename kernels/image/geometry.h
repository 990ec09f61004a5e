// Where a part of a frame goes in an output image.
#pragma once

#include "tessera/tensor/frame.h"
#include "tessera/tensor/resize.h"

namespace tessera::image {

/// What to resample, with every default resolved.
struct ResizeProblem {
  /// Its colorimetry is resolved.
  FrameSpec input;
  /// The part of the stored frame that may be read.
  Rect source;
  /// Of the upright output image.
  ImageSize size;
  Resize resize;
  /// 0 if Resize::crop does not follow torchvision's rounding.
  double crop_fraction;
  Interpolation interpolation;
  ChannelOrder channel_order;
  /// Above 0, each run has its own ROIs, and the output has this many images.
  int64_t batch_size;
  /// If set, it replaces `resize` and `crop_fraction`.
  std::optional<ResizeRule> rule = {};

  /// Whether the upright image's rows are the stored frame's columns.
  bool is_transposed() const noexcept {
    return decompose_orientation(input.orientation).transposes;
  }
  /// The output's size along the stored frame's axes.
  ImageSize get_unrotated_size() const noexcept {
    return is_transposed() ? ImageSize{size.height, size.width} : size;
  }
  /// Whether the filter has negative weights, and at least four taps.
  bool is_cubic() const noexcept {
    return interpolation == Interpolation::bicubic ||
           interpolation == Interpolation::antialias_bicubic;
  }
  /// No ROI is reduced by more than this along the stored frame's x axis.
  double get_max_step() const noexcept;
};

/// Sides of the upright output. One of `width` and `height`, or any of the other two, may be set.
struct SideConstraints {
  std::optional<int64_t> width;
  std::optional<int64_t> height;
  std::optional<int64_t> short_side;
  std::optional<int64_t> long_side;
};

/// The size at which `source` needs no border.
ImageSize derive_output_size(const ResizeProblem& problem, const Rect& source,
                             SideConstraints sides) noexcept;

Rect transpose_rect(const Rect& rect) noexcept;

/// `scaled_rect` and `content_rect` are along the stored frame's axes, so they are transposed if
/// the orientation transposes. Filter applies any flips.
struct ImageGeometry {
  /// `source_rect` must not be empty.
  ImageGeometry(const ResizeProblem& problem, const Rect& source_rect) noexcept;

  bool is_resized() const noexcept {
    return source.width != scaled_rect.width || source.height != scaled_rect.height;
  }
  /// From the output's coordinates to the stored frame's.
  std::array<double, 6> compute_matrix(Orientation orientation) const noexcept;

  Rect source;
  /// All of `source`, resized. With Resize::crop it is larger than the image.
  Rect scaled_rect;
  /// The part of the image that is not border.
  Rect content_rect;
  /// `content_rect`, in the upright image.
  Rect upright_content_rect;
};

/// The rows of its plane that a component is sampled from: all of them, those of the first field,
/// or those with its Bayer sites.
struct RowSelection {
  RowSelection(const FrameSpec& frame, const PixelFormat::Component& component) noexcept;

  const std::byte* get_first_row(const FrameView& frame) const noexcept {
    return frame.row(plane, first);
  }
  int64_t get_stride(const FrameView& frame) const noexcept {
    return frame.plane(plane).stride * step;
  }

  bool operator==(const RowSelection&) const = default;

  int plane;
  int64_t first;
  int64_t step;
};

}  // namespace tessera::image
