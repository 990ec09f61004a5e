#include "tessera/model/check_quantization.h"

#include "tessera/tensor/compare.h"

namespace tessera::model {
namespace {

template <typename T>
std::vector<T> to_list(const std::optional<T>& value) {
  return value ? std::vector{*value} : std::vector<T>();
}

/// A list of one stands for every channel.
template <typename Actual, typename Expected>
void check_list(std::string_view property, const std::vector<Actual>& actual,
                const std::vector<Expected>& expected) {
  if (actual.empty()) return;
  if (expected.empty()) throw_contradiction(property, actual[0], "no quantisation");
  if (actual.size() > 1 && expected.size() > 1 && actual.size() != expected.size()) {
    throw_error(property, " has ", actual.size(), " values, but the model has ", expected.size());
  }
  if (const auto channel = find_channel_mismatch(actual, expected)) {
    throw_contradiction(property, actual[*channel % actual.size()],
                        expected[*channel % expected.size()]);
  }
}

}  // namespace

void check_quantization(const ops::QuantizationParams& actual, const TensorSpec& model) {
  const Quantization& expected = model.quantization;
  std::vector<float> multipliers(expected.scales.size());
  std::ranges::transform(expected.scales, multipliers.begin(),
                         [](float scale) { return 1 / scale; });
  check_list("scale", to_list(actual.scale), expected.scales);
  check_list("channel-scales", actual.channel_scales, expected.scales);
  check_list("multiplier", to_list(actual.multiplier), multipliers);
  check_list("multiplier", actual.channel_multipliers, multipliers);
  check_list("zero-point", to_list(actual.zero_point), expected.zero_points);
  check_list("channel-zero-points", actual.channel_zero_points, expected.zero_points);
  if (actual.channel_axis && expected.per_channel() &&
      model.find_axis(*actual.channel_axis, "channel-axis") != expected.axis) {
    throw_contradiction("channel-axis", *actual.channel_axis, "C");
  }
}

}  // namespace tessera::model
