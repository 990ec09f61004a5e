// What the configuration files of transformers and timm say. Internal to the library.
#pragma once

#include "tessera/model/huggingface/fields.h"
#include "tessera/tensor/resize.h"

namespace tessera::model::huggingface {

struct Preprocessing {
  ResizeRule rule = {};
  /// Unset if the output is the scaled image.
  std::optional<ImageSize> output_size = {};
  Interpolation interpolation = Interpolation::antialias;
  int64_t channel_count = 3;
  double pixel_max = 1;
  /// Each has no value, one for all channels, or one for each of red, green and blue.
  std::vector<double> mean = {};
  std::vector<double> std = {};
  std::vector<double> border_color = {0};
};

struct Statistics {
  std::array<double, 3> mean;
  std::array<double, 3> std;
};
inline constexpr Statistics imagenet_statistics{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};

/// From a timm config.json. Nothing if `config` is not one.
std::optional<Preprocessing> read_timm_config(const Fields& config);

struct ProcessorClass;
/// From a preprocessor_config.json.
Preprocessing read_transformers_config(const Fields& config, const ProcessorClass& processor);

}  // namespace tessera::model::huggingface
