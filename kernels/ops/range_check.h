// Rejects a normalisation or quantisation that would clip or flatten an image. Each Error suggests
// settings that pass the same check.
#pragma once

#include <span>

#include "tessera/ops/output.h"

namespace tessera::ops {

/// Checks that `pixel_max`, `mean` and `std` are in the same units.
void check_normalization_units(double pixel_max, std::span<const double> mean,
                               std::span<const double> std);

/// The pixel-max, or mean and std, that would put black near `low` and white near `high`. Empty if
/// the default does.
std::string suggest_normalization(double low, double high);

struct ImageRangeOptions {
  /// Whether the input is video, and none of pixel-max, mean and std is set. 8-bit codes must then
  /// be nearly filled, since a forgotten normalisation is the likely alternative.
  bool has_default_normalization = false;
  /// Whether pixel-max, mean or std may be set, so that advice must give all three.
  bool may_have_normalization = false;
  /// Follows advice on normalisation, to name the element that it applies to.
  std::string_view advice_suffix = {};
};

/// Checks the codes of black and white in `output`, which has a `picture`.
void check_image_range(const TensorSpec& output, const OutputParams& params,
                       const ImageRangeOptions& options);

/// Checks that few of the codes of an 8-bit integer `input` saturate in `output`.
void check_code_range(const TensorSpec& input, const TensorSpec& output,
                      const OutputParams& params);

}  // namespace tessera::ops
