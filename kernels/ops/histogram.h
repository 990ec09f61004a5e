// Counts the values of a frame or a tensor into int32 [batch, channels, bins].
#pragma once

#include <variant>

#include "tessera/ops/plan.h"
#include "tessera/tensor/frame.h"
#include "tessera/tensor/resize.h"

namespace tessera::ops::histogram {

struct Params {
  /// A frame (the luma of YUV; the R, G and B of RGB or Bayer; grey), or a tensor of 8- or 16-bit
  /// integers or float32 in any layout, whose N and C axes are the batch and the channels. A
  /// vector, or a matrix with no layout, is one channel.
  std::variant<FrameSpec, TensorSpec> input;
  int64_t bins = 256;
  /// Default: all the codes of the input's depth, or for floats, the input's `picture` from black
  /// to white, else 0 to 1.
  std::optional<std::array<double, 2>> range = {};
  int max_parts = 1;
  /// Only this part is counted, once clipped: of the stored frame, or of a tensor's axes W and H.
  std::optional<Rect> region = {};
  /// Columns and rows. Each cell of each image is one batch entry of the output, row by row.
  ImageSize grid = {1, 1};
  /// Whether get_outliers() is available.
  bool counts_outliers = false;
};

/// How many of a channel's values are outside the range. NaN is neither.
struct Outliers {
  int32_t below = 0;
  int32_t above = 0;

  bool operator==(const Outliers&) const = default;
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

/// Bins as numpy.histogram does. Values outside the range, and NaN, are not counted.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);

  /// The input's images times the grid's cells.
  int64_t batch() const noexcept;
  /// Within `region`, for all cells together.
  int64_t pixels_per_image() const noexcept;
  /// Params::range, or its default.
  std::array<double, 2> range() const noexcept;
  /// Of a frame's picture, or a tensor's axes W and H. Unset if it lacks either.
  std::optional<ImageSize> get_image_size() const noexcept;
};

/// The input must be of the kind that Params::input has. With one part, these write `output`. With
/// more, they count into the workspace; call finish() once all have returned.
TESSERA_API void run(const Plan& plan, const FrameView& input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});
TESSERA_API void run(const Plan& plan, ConstTensorView input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});
/// Counts only the rectangle `contents[i]` of image i, such as preproc's content, and the grid
/// divides that. The images after the last of `contents` are not counted. The input must have axes
/// W and H.
TESSERA_API void run(const Plan& plan, ConstTensorView input, std::span<const Rect> contents,
                     TensorView output, std::span<std::byte> workspace, Part part = {});
/// Sums the counts of `parts` parts into `output`. Does nothing for one part.
TESSERA_API void finish(const Plan& plan, TensorView output, std::span<std::byte> workspace,
                        int parts);
/// After finish(), one for each channel of each batch entry. They lie in `workspace`. Throws an
/// Error unless Params::counts_outliers is set.
TESSERA_API std::span<const Outliers> get_outliers(const Plan& plan,
                                                   std::span<std::byte> workspace);

}  // namespace tessera::ops::histogram
