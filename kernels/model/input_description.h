// What a model needs of one input, whichever file format said so.
#pragma once

#include "tessera/ops/preproc.h"
#include "tessera/ops/quanttess.h"

namespace tessera::model {

/// A quantisation as the model states it: one value, or one for each index of the last axis.
struct ChannelParams {
  std::vector<double> multipliers;
  std::vector<int64_t> zero_points;

  Quantization quantization(size_t rank) const;
};

struct InputDescription {
  std::string name;
  TensorSpec spec;
  /// Of the real values, if the model states it.
  std::optional<std::array<double, 2>> range = {};
  ChannelParams channel_params = {};
  std::optional<Rounding> rounding = {};
  /// Whether the model quantises or casts real values, rather than taking codes as they are.
  bool is_converted = false;
};

inline bool is_image_shape(const Shape& shape) {
  return shape.rank() == 4 && (shape[3] == 1 || shape[3] == 3);
}

/// These set what `input` determines, and throw an Error if `params` contradicts it.
void apply_description(const InputDescription& input, ops::preproc::Params& params);
void apply_description(const InputDescription& input, ops::quanttess::Params& params);

}  // namespace tessera::model
