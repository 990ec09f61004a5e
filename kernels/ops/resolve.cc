#include "tessera/ops/resolve.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tessera/tensor/compare.h"

namespace tessera::ops {
namespace {

void check_positive_floats(std::span<const double> values, std::string_view what) {
  for (const double value : values) {
    if (!std::isnormal(static_cast<float>(value)) || value < 0) {
      throw_error(what, ' ', value, " must be above 0, and finite in float32");
    }
  }
}

std::vector<int32_t> narrow_zero_points(std::span<const int64_t> values) {
  std::vector<int32_t> zero_points;
  for (const int64_t value : values) {
    if (value < INT32_MIN || value > INT32_MAX)
      throw_error("zero-point ", value, " is out of range");
    zero_points.push_back(static_cast<int32_t>(value));
  }
  return zero_points;
}

void check_alternatives(std::initializer_list<std::pair<bool, std::string_view>> settings) {
  std::vector<std::string_view> set;
  for (const auto& [is_set, name] : settings) {
    if (is_set) set.push_back(name);
  }
  if (set.size() > 1) throw_error("set only one of ", text::join(set, " and "));
}

/// The quantisation that keeps the 256 levels of an image in 0..1 or 0..255, if `input` is one.
std::optional<Quantization> find_lossless_quantization(const TensorSpec& input, Type type) {
  if (!input.picture || !input.has_real_values()) return {};
  const Picture& picture = *input.picture;
  if (picture.is_video && type == Type::uint16 && input.type == type) return {{{1.0F / 65535}}};
  if (type != Type::int8 && type != Type::uint8) return {};
  for (const float white : {1.0F, 255.0F}) {
    const auto matches = [&](size_t channel) {
      const auto [low, high] = picture.get_range(channel);
      return low == 0 && std::abs(high - white) <= 1e-5 * white;
    };
    if (matches(0) && matches(1) && matches(2)) {
      return {{{white / 255}, {type == Type::int8 ? -128 : 0}}};
    }
  }
  return {};
}

}  // namespace

void validate_settings(const QuantizationParams& params) {
  check_alternatives({{params.scale.has_value(), "scale"},
                      {params.multiplier.has_value(), "multiplier"},
                      {!params.channel_scales.empty(), "channel-scales"},
                      {!params.channel_multipliers.empty(), "the model's multipliers"}});
  check_alternatives({{params.zero_point.has_value(), "zero-point"},
                      {!params.channel_zero_points.empty(), "channel-zero-points"}});
  if (params.scale) check_positive_floats({&*params.scale, 1}, "scale");
  if (params.multiplier) check_positive_floats({&*params.multiplier, 1}, "multiplier");
  check_positive_floats(params.channel_scales, "channel-scales: scale");
  check_positive_floats(params.channel_multipliers, "multiplier");
}

void validate_settings(const OutputParams& params) {
  validate_settings(params.quantization);
  if (!params.type) return;
  if (params.rounding.value_or(Rounding::even) != Rounding::even &&
      !type_info(*params.type).is_integer()) {
    throw_error("rounding applies to integer types; ", *params.type, " always rounds to even");
  }
  // The checks of the smallest tensor apply to every tensor.
  const QuantizationParams& quantization = params.quantization;
  TensorSpec element{{type_info(*params.type).block_size}, *params.type};
  element.quantization =
      override_quantization(
          {}, {quantization.scale, quantization.multiplier, quantization.zero_point}, element)
          .quantization;
  element.requirements();
}

PermutedSpec permute_spec(const TensorSpec& input, std::vector<int> source_axes,
                          const Layout& layout) {
  TensorSpec spec = input;
  if (input.quantization.per_channel()) {
    spec.quantization.axis =
        std::ranges::find(source_axes, static_cast<int>(input.quantization.axis)) -
        source_axes.begin();
  }
  spec.shape = select_axes(input.shape, source_axes);
  spec.layout = layout;
  spec.strides.reset();
  if (spec.picture) spec.picture->is_video = false;
  return {std::move(spec), std::move(source_axes)};
}

PermutedSpec permute_spec(const TensorSpec& input, const Layout& layout) {
  const std::string& output_axes = layout.axes();
  const size_t rank = input.shape.rank();
  if (output_axes.empty() || output_axes == input.layout.axes()) {
    std::vector<int> source_axes(rank);
    std::ranges::iota(source_axes, 0);
    return permute_spec(input, std::move(source_axes), layout);
  }
  std::optional<std::vector<int>> source_axes;
  if (!input.layout.axes().empty()) {
    source_axes = match_axes(input.shape, input.layout.axes(), output_axes);
  } else {
    // Channels last; or, where the layout has other names, already in its order.
    const bool has_depth = output_axes.find('D') != std::string::npos;
    source_axes = match_axes(input.shape, has_depth ? "NDHWC" : "NHWC", output_axes);
    // Without an axis of 3, a dense layout in the same order only labels the axes.
    const bool only_labels = layout.is_dense() && std::string_view("NHWC").ends_with(output_axes) &&
                             input.shape.least_rank() <= 2;
    if (source_axes && !only_labels) input.check_axis_guess();
    if (!source_axes) source_axes = match_axes(input.shape, output_axes, output_axes);
  }
  if (!source_axes) {
    throw_error("layout ", layout, " has no place for every axis of ", input, ", read as ",
                input.axis_names(), "; input-layout names the input's axes");
  }
  // Leading axes that the input lacks are left out.
  while (source_axes->size() > rank && source_axes->front() < 0)
    source_axes->erase(source_axes->begin());
  return permute_spec(input, std::move(*source_axes), layout);
}

ResolvedQuantization override_quantization(Quantization base, const QuantizationParams& params,
                                           const TensorSpec& input) {
  validate_settings(params);
  ResolvedQuantization resolved{std::move(base), {}};
  Quantization& quantization = resolved.quantization;
  std::vector<float>& multipliers = resolved.encoding.multipliers;
  if (params.scale) quantization.scales = {static_cast<float>(*params.scale)};
  if (!params.channel_scales.empty()) quantization.scales.assign_range(params.channel_scales);
  multipliers.assign_range(params.channel_multipliers);
  if (params.multiplier) multipliers = {static_cast<float>(*params.multiplier)};
  if (!multipliers.empty()) quantization.scales.clear();
  for (const float multiplier : multipliers) quantization.scales.push_back(1.0F / multiplier);
  if (params.zero_point) quantization.zero_points = narrow_zero_points({&*params.zero_point, 1});
  if (!params.channel_zero_points.empty()) {
    quantization.zero_points = narrow_zero_points(params.channel_zero_points);
  }

  quantization.axis = 0;
  if (params.channel_axis) {
    const size_t axis = input.find_axis(*params.channel_axis, "channel-axis");
    if (quantization.per_channel()) quantization.axis = axis;
  } else if (quantization.per_channel()) {
    quantization.axis = input.quantization.per_channel() ? input.quantization.axis
                                                         : input.find_axis("C", "channel-axis");
  }
  // One value in a list of channels is more likely a mistake than a request for one scale.
  for (const auto& [count, name] :
       {std::pair(params.channel_scales.size(), "channel-scales"),
        std::pair(params.channel_zero_points.size(), "channel-zero-points")}) {
    if (count == 0) continue;
    const size_t axis = quantization.per_channel()
                            ? quantization.axis
                            : input.find_axis(params.channel_axis.value_or("C"), "channel-axis");
    if (count != static_cast<size_t>(input.shape[axis])) {
      throw_error(name, " has ", count, " values for the ", input.shape[axis],
                  " channels along axis ", axis, " of ", input.shape);
    }
  }
  return resolved;
}

ResolvedQuantization resolve_quantization(const TensorSpec& input, Type type,
                                          const OutputParams& params) {
  validate_settings(OutputParams{.type = type, .rounding = params.rounding});

  Quantization base;
  if (!params.quantization.has_scale()) {
    // Limited-range video is expanded, even if its type does not change.
    const bool is_limited_range =
        input.picture && input.picture->is_video && input.quantization.zero_point(0) != 0;
    if (type == input.type && !is_limited_range) {
      base = input.quantization;
    } else if (const auto lossless = find_lossless_quantization(input, type)) {
      base = *lossless;
    } else if (type_info(type).is_integer() && input.has_real_values()) {
      throw_error("type ", type,
                  " needs a quantisation: set scale (or multiplier, or channel-scales) ",
                  "and zero-point, or model");
    }
  }
  ResolvedQuantization resolved =
      override_quantization(std::move(base), params.quantization, input);
  resolved.encoding.rounding = params.rounding.value_or(Rounding::even);
  resolved.encoding.scale_rule = params.scale_rule;
  return resolved;
}

void require_dense(const TensorSpec& input, std::string_view op) {
  if (!input.layout.is_dense()) {
    throw_error(op, " reads dense tensors, but ", input, " is tiled; use detessdequant first");
  }
}

}  // namespace tessera::ops
