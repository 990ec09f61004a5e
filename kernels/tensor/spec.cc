#include "tessera/tensor/spec.h"

#include <algorithm>
#include <cmath>

#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"
#include "tessera/tensor/placement.h"

namespace tessera {
namespace {

constexpr std::array<std::string_view, 3> channel_order_names{"rgb", "bgr", "gray"};

void check_quantization(const TensorSpec& spec) {
  const Quantization& quantization = spec.quantization;
  const TypeInfo& info = type_info(spec.type);
  if (quantization.has_scale() && !info.takes_scale()) {
    throw_error("type ", spec.type, " takes no scale, but has ", quantization.scales[0],
                "; an integer type takes one");
  }
  for (const float scale : quantization.scales) {
    if (!std::isfinite(scale) || scale <= 0)
      throw_error("scale ", scale, " must be finite and above 0");
  }
  for (const int32_t zero_point : quantization.zero_points) {
    if (!info.is_integer() && zero_point != 0) {
      throw_error("type ", spec.type, " takes no zero-point, but has ", zero_point);
    }
    if (zero_point < info.lowest || zero_point > info.largest) {
      throw_error("zero-point ", zero_point, " is outside the range of ", spec.type, ", ",
                  info.lowest, " to ", info.largest);
    }
  }
  if (!quantization.per_channel()) return;
  if (quantization.axis >= spec.shape.rank()) {
    throw_error("channel-axis ", quantization.axis, " is not an axis of ", spec);
  }
  const size_t channels = spec.shape[quantization.axis];
  for (const auto& [count, what] : {std::pair(quantization.scales.size(), " scales"),
                                    std::pair(quantization.zero_points.size(), " zero-points")}) {
    if (count > 1 && count != channels) {
      throw_error("there are ", count, what, " for the ", channels, " channels along axis ",
                  quantization.axis, " of ", spec);
    }
  }
}

int64_t strided_bytes(const TensorSpec& spec, const Strides& strides) {
  const TypeInfo& info = type_info(spec.type);
  if (!spec.layout.is_dense() || !info.is_whole_bytes()) throw_error(spec, " cannot have strides");
  int64_t first = strides.offset;
  int64_t last = strides.offset;
  for (size_t axis = 0; axis < spec.shape.rank(); ++axis) {
    const int64_t reach = checked_product(spec.shape[axis] - 1, strides.bytes[axis]);
    int64_t& edge = reach < 0 ? first : last;
    edge = checked_sum(edge, reach);
  }
  if (first < 0) throw_error("the strides of ", spec, " reach ", first, " bytes before its memory");
  return checked_sum(last, info.bits / 8);
}

}  // namespace

float Quantization::scale(size_t channel) const noexcept {
  return scales.empty() ? 1.0F : scales[scales.size() > 1 ? channel : 0];
}

int32_t Quantization::zero_point(size_t channel) const noexcept {
  return zero_points.empty() ? 0 : zero_points[zero_points.size() > 1 ? channel : 0];
}

std::array<double, 2> Picture::get_range(size_t channel) const noexcept {
  const double offset = mean.empty() ? 0 : mean[channel % mean.size()];
  const double divisor = std.empty() ? 1 : std[channel % std.size()];
  return {(0 - offset) / divisor, (1 - offset) / divisor};
}

std::array<double, 2> Picture::get_range() const noexcept {
  std::array<double, 2> range = get_range(0);
  for (size_t channel = 1; channel < std::max(mean.size(), std.size()); ++channel) {
    const auto [black, white] = get_range(channel);
    range = {std::min(range[0], black), std::max(range[1], white)};
  }
  return range;
}

std::string_view name_of(ChannelOrder order) noexcept {
  return channel_order_names[static_cast<size_t>(order)];
}

ChannelOrder parse_channel_order(std::string_view name) {
  const auto* found = std::ranges::find(channel_order_names, text::lower(text::trim(name)));
  if (found == channel_order_names.end()) {
    throw_error("unknown channel-order '", name, "'; use ", text::join(channel_order_names, ", "));
  }
  return static_cast<ChannelOrder>(found - channel_order_names.begin());
}

TensorRequirements TensorSpec::requirements() const {
  if (shape.rank() == 0) throw_error("a tensor needs at least one axis");
  if (!layout.axes().empty() && shape.least_rank() > layout.axes().size()) {
    throw_error("layout ", layout, " has ", layout.axes().size(), " axes, too few for shape ",
                shape);
  }
  const auto check_limit = [&](int64_t bytes) {
    if (bytes > limits::tensor_bytes) {
      throw_error(*this, " takes ", bytes, " bytes, past the limit of 2 GiB a tensor");
    }
    return bytes;
  };
  check_limit(type_info(type).bytes(shape.elements()));
  check_quantization(*this);
  const int64_t bytes = strides ? strided_bytes(*this, *strides) : stored_bytes(*this);
  return {.bytes = static_cast<size_t>(check_limit(bytes))};
}

Strides TensorSpec::byte_strides() const noexcept {
  if (strides) return *strides;
  Strides dense;
  int64_t step = type_info(type).bits / 8;
  for (size_t axis = shape.rank(); axis-- > 0; step *= shape[axis]) dense.bytes[axis] = step;
  return dense;
}

std::string TensorSpec::axis_names() const {
  std::string names = layout.axes();
  if (names.empty()) names = shape.rank() == 5 || shape.least_rank() > 4 ? "NDHWC" : "NHWC";
  names.insert(0, Shape::max_dimensions, '?');
  return names.substr(names.size() - shape.rank());
}

void TensorSpec::check_axis_guess() const {
  if (!layout.is_unspecified() || shape.least_rank() > 4) return;
  const Shape nhwc = shape.with_rank(4);
  if ((nhwc[1] == 1 || nhwc[1] == 3) && std::min(nhwc[2], nhwc[3]) > limits::image_channels) {
    throw_error(*this, " has no layout, and would have ", nhwc[3], " channels as NHWC or ", nhwc[1],
                " as NCHW; set input-layout");
  }
}

size_t TensorSpec::find_axis(std::string_view name, std::string_view what) const {
  const std::string normalized = text::lower(text::trim(name));
  if (normalized.size() == 1 && normalized[0] >= 'a' && normalized[0] <= 'z') {
    const size_t axis = text::lower(axis_names()).find(normalized[0]);
    if (axis == std::string::npos) throw_error(what, " '", name, "' is not one of ", axis_names());
    return axis;
  }
  const auto rank = static_cast<int64_t>(shape.rank());
  const int64_t axis = text::parse_integer(name, what);
  if (axis < -rank || axis >= rank) throw_error(what, " ", axis, " is not an axis of ", *this);
  return (axis + rank) % rank;
}

TensorSpec TensorSpec::with_rank(size_t rank) const {
  TensorSpec spec = *this;
  spec.shape = shape.with_rank(rank);
  if (quantization.per_channel()) spec.quantization.axis += rank - shape.rank();
  if (strides) {
    spec.strides->bytes = {};
    for (size_t back = 1; back <= std::min(rank, shape.rank()); ++back) {
      spec.strides->bytes[rank - back] = strides->bytes[shape.rank() - back];
    }
  }
  return spec;
}

std::string TensorSpec::to_string() const {
  return text::concat(type, ' ', shape, layout.is_unspecified() ? "" : " ", layout);
}

}  // namespace tessera
