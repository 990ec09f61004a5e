#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tessera/tensor/layout.h"
#include "tessera/tensor/shape.h"
#include "tessera/tensor/type.h"

namespace tessera {

/// A stored q means (q - zero point) * scale.
struct TESSERA_API Quantization {
  /// None if the tensor holds just its numbers; else one, or one for each index along `axis`.
  std::vector<float> scales = {};
  /// None (zero), one, or one for each index along `axis`.
  std::vector<int32_t> zero_points = {};
  /// Counted from the outermost. Means nothing unless per_channel().
  size_t axis = 0;

  bool has_scale() const noexcept { return !scales.empty(); }
  bool per_channel() const noexcept { return scales.size() > 1 || zero_points.size() > 1; }
  float scale(size_t channel) const noexcept;
  int32_t zero_point(size_t channel) const noexcept;
  bool operator==(const Quantization&) const = default;
};

enum class ChannelOrder : uint8_t { rgb, bgr, gray };
TESSERA_API std::string_view name_of(ChannelOrder order) noexcept;
TESSERA_API ChannelOrder parse_channel_order(std::string_view name);

/// Says that a tensor is a picture whose real values are (pixel - mean) / std, for pixels in 0..1.
struct TESSERA_API Picture {
  ChannelOrder channel_order = ChannelOrder::rgb;
  /// Each is empty where nothing was normalised; else one value, or one for each channel.
  std::vector<double> mean = {};
  std::vector<double> std = {};
  /// A view of a video frame rather than a tensor made from one.
  bool is_video = false;
  /// The bits in a sample of the source video. Above 8, the range check allows clipping.
  int source_depth = 8;

  /// The real values of black and white in `channel`.
  std::array<double, 2> get_range(size_t channel) const noexcept;
  /// The same over all channels.
  std::array<double, 2> get_range() const noexcept;
  bool is_normalized() const noexcept { return !mean.empty() || !std.empty(); }
  bool operator==(const Picture&) const = default;
};

/// Where the elements of a dense, whole-byte tensor lie when they are not back to back.
struct Strides {
  /// In bytes, for each axis. BGR video has a channel stride of -1.
  Index bytes{};
  /// Of the first element, from the start of the memory.
  int64_t offset = 0;

  bool operator==(const Strides&) const = default;
};

struct TensorRequirements {
  size_t bytes = 0;
  /// A workspace must have it. A tensor is only quicker for it, and may be at any address.
  size_t alignment = 64;

  bool operator==(const TensorRequirements&) const = default;
};

struct TESSERA_API TensorSpec {
  /// The logical shape, in the order of the layout's capitals.
  Shape shape;
  Type type = Type::float32;
  Layout layout = {};
  std::optional<Strides> strides = {};
  Quantization quantization = {};
  std::optional<Picture> picture = {};
  std::string name = {};

  /// Throws an Error if the fields contradict each other or pass a limit.
  TensorRequirements requirements() const;
  /// Its own strides, or those of its elements back to back. For dense, whole-byte tensors.
  Strides byte_strides() const noexcept;
  /// One letter for each axis: the layout's, or else the channels-last guess. '?' has no name.
  std::string axis_names() const;
  /// Throws an Error that names input-layout if the layout is unspecified, and the shape suggests
  /// that the channels-last guess is wrong, as 1x3x224x224 does.
  void check_axis_guess() const;
  /// The axis that `name` gives by letter or by number; negative numbers count from the end.
  size_t find_axis(std::string_view name, std::string_view what) const;
  /// The same tensor with leading axes of 1 added or dropped.
  TensorSpec with_rank(size_t rank) const;
  /// False for integers with no scale, which mean only themselves.
  bool has_real_values() const noexcept {
    return quantization.has_scale() || !type_info(type).is_integer();
  }
  /// Such as "int8 1x640x640x3 mla:32x128x3", for messages.
  std::string to_string() const;

  bool operator==(const TensorSpec&) const = default;
};

}  // namespace tessera
