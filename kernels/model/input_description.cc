#include "tessera/model/input_description.h"

#include "tessera/model/check_quantization.h"
#include "tessera/ops/range_check.h"
#include "tessera/tensor/compare.h"

namespace tessera::model {
namespace {

void apply_output(const InputDescription& input, ops::OutputParams& params) {
  set_or_check(params.type, input.spec.type, "type");
  if (!input.spec.layout.is_unspecified()) {
    set_or_check(params.layout, input.spec.layout, "layout");
  } else if (params.layout) {
    throw_contradiction("layout", *params.layout, "a dense input with unnamed axes");
  }
  if (input.rounding) set_or_check(params.rounding, *input.rounding, "rounding");

  // A model that takes integers as they come leaves their scale to the user.
  if (!input.is_converted && type_info(input.spec.type).is_integer()) return;
  check_quantization(params.quantization, input.spec);
  const auto& [multipliers, zero_points] = input.channel_params;
  params.quantization = {};
  params.is_quantization_fixed = true;
  if (multipliers.size() == 1) {
    params.quantization = {.multiplier = multipliers[0], .zero_point = zero_points[0]};
  } else if (multipliers.size() > 1) {
    params.quantization = {.channel_multipliers = multipliers,
                           .channel_zero_points = zero_points,
                           .channel_axis = input.spec.layout.is_unspecified() ? "-1" : "C"};
  }
}

/// For pixels that nothing has normalised, and so run from 0 to 1.
void check_unit_range(const InputDescription& input, std::string_view advice,
                      ops::OutputParams& params) {
  if (!input.range || !params.check_range) return;
  const auto [low, high] = *input.range;
  const std::string suggestion = ops::suggest_normalization(low, high);
  params.expects_unit_range = suggestion.empty();
  if (params.expects_unit_range) return;
  throw_error("input '", input.name, "' has an input_range of ", static_cast<float>(low), " to ",
              static_cast<float>(high), ", but pixels run from 0 to 1; ", advice,
              " pixel-max, mean and std as the model was trained, perhaps ", suggestion);
}

}  // namespace

Quantization ChannelParams::quantization(size_t rank) const {
  Quantization result{.zero_points = {zero_points.begin(), zero_points.end()}};
  for (const double multiplier : multipliers) {
    result.scales.push_back(1.0F / static_cast<float>(multiplier));
  }
  if (result.per_channel()) result.axis = rank - 1;
  return result;
}

void apply_description(const InputDescription& input, ops::preproc::Params& params) {
  const Shape& shape = input.spec.shape;
  if (!is_image_shape(shape)) {
    throw_error("input '", input.name, "' has shape ", shape,
                ", which is not an image of 1 or 3 channels; use quanttess for it");
  }
  if (params.resize_rule && (params.width.value_or(shape[2]) != shape[2] ||
                             params.height.value_or(shape[1]) != shape[1])) {
    throw_error("input '", input.name, "' is ", shape[2], 'x', shape[1], ", but config gives ",
                params.width.value_or(shape[2]), 'x', params.height.value_or(shape[1]));
  }
  set_or_check(params.height, shape[1], "height");
  set_or_check(params.width, shape[2], "width");
  if (params.slice_size && params.batch_size == 0) params.batch_size = shape[0];
  if (params.batch_size != shape[0] && (params.batch_size != 0 || shape[0] != 1))
    throw_contradiction("batch-size", params.batch_size, shape[0]);
  if (params.channel_order == (shape[3] == 1 ? ChannelOrder::bgr : ChannelOrder::gray)) {
    throw_contradiction("channel-order", params.channel_order,
                        shape[3] == 1 ? "gray" : "3 channels");
  }
  if (shape[3] == 1) params.channel_order = ChannelOrder::gray;
  apply_output(input, params.output);
  if (input.is_converted && !params.has_normalization())
    check_unit_range(input, "set", params.output);
}

void apply_description(const InputDescription& input, ops::quanttess::Params& params) {
  TensorSpec& actual = params.input;
  const std::string& axes = input.spec.layout.axes();
  const std::optional<Shape> shape =
      axes.empty() || actual.layout.axes().empty() ? actual.shape : reorder_shape(actual, axes);
  if (!shape || !have_same_extents(*shape, input.spec.shape)) {
    throw_error("input '", input.name, "' has shape ", input.spec.shape, ", but the tensor is ",
                actual);
  }
  // The shapes match, so the axes need no guess.
  if (actual.layout.is_unspecified() && !axes.empty()) actual.layout = Layout::parse(axes);
  apply_output(input, params.output);
  if (!input.is_converted) return;
  if (!actual.has_real_values())
    throw_error("input '", input.name, "' takes real values, but the ", actual,
                " tensor has no scale");
  if (actual.picture && !actual.picture->is_normalized())
    check_unit_range(input, "on preproc, set", params.output);
}

}  // namespace tessera::model
