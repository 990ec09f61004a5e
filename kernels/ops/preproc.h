// Crops, resizes, converts, normalises, quantises and tiles a video frame in one pass.
#pragma once

#include "tessera/ops/output.h"
#include "tessera/ops/plan.h"
#include "tessera/tensor/frame.h"
#include "tessera/tensor/resize.h"

namespace tessera::ops::preproc {

using tessera::Interpolation;
using tessera::Resize;

inline constexpr int64_t default_border = 114;
inline constexpr double default_slice_overlap = 0.2;

/// Each field is the property of the same name. `video-direction` is `input.orientation`.
struct Params {
  FrameSpec input;
  /// Of the upright image. An unset side follows from the source's display aspect ratio; if both
  /// are unset, the source's stored height is kept.
  std::optional<int64_t> width = {};
  std::optional<int64_t> height = {};
  Resize resize = Resize::letterbox;
  /// When set, `crop` also rounds its size and offset as torchvision does.
  std::optional<double> crop_fraction = {};
  Interpolation interpolation = Interpolation::bilinear;
  int64_t border = default_border;
  ChannelOrder channel_order = ChannelOrder::rgb;
  std::optional<double> pixel_max = {};
  std::vector<double> mean = {};
  std::vector<double> std = {};
  /// Above 0, run() takes regions, and the output has this many images.
  int64_t batch_size = 0;
  OutputParams output = {};
  int max_parts = 1;
  /// Only this part of the stored frame is read. It is clipped to the visible picture.
  std::optional<Rect> region = {};
  /// Instead of `border`: the levels of red, green and blue, or one for all.
  std::vector<double> border_color = {};
  /// Instead of `width` and `height`: the largest image that exceeds neither.
  std::optional<int64_t> short_side = {};
  std::optional<int64_t> long_side = {};
  /// Rounds the output's sides up to a multiple. A letterbox fills the difference with border.
  std::optional<int64_t> size_multiple = {};
  /// Plan::prepare_roi() applies these three.
  int64_t roi_min_size = 0;
  double roi_margin = 0;
  bool roi_square = false;
  /// Plan::get_slices() applies these three. `slice_size` is upright, and sets `batch_size` to at
  /// least 1.
  bool slice_whole = true;
  std::optional<ImageSize> slice_size = {};
  double slice_overlap = default_slice_overlap;
  /// Instead of `resize`, `crop_fraction`, `short_side`, `long_side` and `size_multiple`. It is not
  /// a property: model::ImageProcessorConfig sets it. If `width` and `height` are unset, the output
  /// is the scaled source.
  std::optional<ResizeRule> resize_rule = {};

  int64_t get_batch_size() const noexcept { return slice_size && batch_size == 0 ? 1 : batch_size; }
  bool has_normalization() const noexcept { return pixel_max || !mean.empty() || !std.empty(); }
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

/// Row-major 2x3: from a tensor's (x, y, 1) to the source's (x, y), both at pixel edges.
using Matrix = std::array<double, 6>;

/// input() is the frame's logical_tensor(). Strides come with each FrameView.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);

  /// For the whole source: the visible picture, or Params::region. Source coordinates are those of
  /// the stored frame, before any rotation.
  Matrix matrix() const noexcept;
  /// For a region, once clipped to the source. All zero if nothing is left of it.
  Matrix matrix(const Rect& region) const noexcept;
  /// The part of that region's image that is not border. All zero if nothing is left of it.
  Rect get_content_rect(const Rect& region) const noexcept;

  /// The region to give run() for a detector's box, after `roi_margin` and `roi_square`. Nothing if
  /// a side is under `roi_min_size`.
  std::optional<Rect> prepare_roi(const Rect& roi) const noexcept;
  /// The regions to give run(), `batch_size` at a time: each slice, and then the whole source if
  /// `slice_whole` is set and there are several. Empty if `slice_size` is unset.
  std::span<const Rect> get_slices() const noexcept;
};

/// For a Plan with no batch_size. `output` must be a view of the Plan's output().
TESSERA_API void run(const Plan& plan, const FrameView& input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});

/// For a Plan with a batch_size: one image for each of the first batch_size regions, which are in
/// the stored frame's coordinates and are clipped to the source. The other images, and
/// those of empty regions, are all border.
TESSERA_API void run(const Plan& plan, const FrameView& input, std::span<const Rect> regions,
                     TensorView output, std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::preproc
