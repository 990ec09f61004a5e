// The settings that say what an op writes. Each field is the property of the same name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tessera/tensor/rounding.h"
#include "tessera/tensor/spec.h"

namespace tessera::ops {

struct QuantizationParams {
  std::optional<double> scale = {};
  std::optional<double> multiplier = {};
  std::optional<int64_t> zero_point = {};
  std::vector<double> channel_scales = {};
  /// Manifests give these; there is no such property.
  std::vector<double> channel_multipliers = {};
  std::vector<int64_t> channel_zero_points = {};
  /// A letter, or a number that counts the axes of the op's input (of its output, for preproc).
  /// Unset: the axis that the input's own quantisation has, else C.
  std::optional<std::string> channel_axis = {};

  bool has_scale() const noexcept {
    return scale || multiplier || !channel_scales.empty() || !channel_multipliers.empty();
  }
  bool operator==(const QuantizationParams&) const = default;
};

/// Shared by quanttess and preproc. What is unset takes the op's default.
struct OutputParams {
  std::optional<Type> type = {};
  std::optional<Layout> layout = {};
  QuantizationParams quantization = {};
  /// Default: even.
  std::optional<Rounding> rounding = {};
  ScaleRule scale_rule = ScaleRule::floor;
  double pad_value = 0;
  /// Whether a normalisation or quantisation that would clip or flatten the input is an Error.
  bool check_range = true;

  // These two are not properties. Manifest::configure() sets them for the range check.
  /// Whether the consumer dictates `quantization`, so that no advice may change it.
  bool is_quantization_fixed = false;
  /// Whether the consumer is known to expect values in 0..1.
  bool expects_unit_range = false;

  bool operator==(const OutputParams&) const = default;
};

/// These throw an Error for a value that is wrong whatever the input is. Plans call them too.
TESSERA_API void validate_settings(const QuantizationParams& params);
TESSERA_API void validate_settings(const OutputParams& params);

}  // namespace tessera::ops
