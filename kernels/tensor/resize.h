// How an image is resized and placed.
#pragma once

#include <cstdint>
#include <optional>

namespace tessera {

enum class Resize : uint8_t { letterbox, letterbox_corner, stretch, crop };
enum class Interpolation : uint8_t {
  bilinear,
  nearest,
  area,
  bicubic,
  antialias,
  antialias_bicubic
};

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

/// A resize and then a crop or a padding, with the rounding of a training library. Sizes are those
/// of the upright image.
struct ResizeRule {
  enum class Scaling : uint8_t {
    /// Only makes the pixels square.
    none,
    /// To `size`.
    exact,
    /// To the largest image within `size`, rounded to nearest or rounded down.
    fit,
    fit_rounded_down,
    /// To the smallest image that covers `size`, rounded to nearest.
    cover,
    /// The shorter side becomes `short_side`, or less if the longer one would exceed `long_side`.
    /// The longer side is rounded down.
    short_side,
  };

  /// Where the scaled image lies in an output of another size.
  enum class Alignment : uint8_t {
    /// At the top left. An image that is larger than the output is reduced to fit.
    corner,
    /// Centred, with the offset rounded down.
    center,
    /// The same, but the offset of a crop is rounded to even, as in torchvision.
    center_even,
  };

  Scaling scaling = Scaling::none;
  ImageSize size = {};
  int64_t short_side = 0;
  std::optional<int64_t> long_side = {};
  /// Above 1, Scaling::short_side follows YOLOS, which rounds both sides down to a multiple.
  int64_t side_multiple = 1;
  Alignment alignment = Alignment::corner;

  bool operator==(const ResizeRule&) const = default;
};

}  // namespace tessera
