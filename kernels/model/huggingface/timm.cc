// The evaluation transform that timm makes of a model's pretrained_cfg.
#include <cmath>

#include "tessera/model/huggingface/preprocessing.h"
#include "tessera/tensor/limits.h"

namespace tessera::model::huggingface {
namespace {

Interpolation read_timm_interpolation(const Fields& fields) {
  const std::string name = fields.read_text("interpolation").value_or("bicubic");
  if (name == "bicubic") return Interpolation::antialias_bicubic;
  if (name == "bilinear") return Interpolation::antialias;
  if (name == "nearest") return Interpolation::nearest;
  fields.reject("interpolation", "only bicubic, bilinear and nearest are supported");
}

void read_timm_geometry(const Fields& fields, ImageSize output, Preprocessing& result) {
  using enum ResizeRule::Scaling;
  const double fraction = fields.read_real("crop_pct", 0.001, 2).value_or(0.875);
  const ImageSize scaled{static_cast<int64_t>(output.width / fraction),
                         static_cast<int64_t>(output.height / fraction)};
  if (std::min(scaled.width, scaled.height) < 1 ||
      std::max(scaled.width, scaled.height) > limits::pixels_per_side)
    fields.reject("crop_pct", text::concat("that resizes to ", scaled.width, 'x', scaled.height,
                                           ", outside the limits"));
  result.output_size = output;
  result.rule = {
      .size = scaled, .short_side = scaled.width, .alignment = ResizeRule::Alignment::center_even};
  const std::string mode = fields.read_text("crop_mode").value_or("center");
  if (mode == "center") {
    result.rule.scaling = scaled.width == scaled.height ? short_side : cover;
  } else if (mode == "squash") {
    result.rule.scaling = exact;
  } else if (mode == "border") {
    result.rule.scaling = fit;
    result.border_color.clear();
    for (const double mean : result.mean) {
      if (mean < 0 || mean > 1) fields.reject("mean", "the border needs values from 0 to 1");
      result.border_color.push_back(std::nearbyint(255 * mean));
    }
  } else {
    fields.reject("crop_mode", "only center, squash and border are supported");
  }
}

}  // namespace

std::optional<Preprocessing> read_timm_config(const Fields& config) {
  // Older files have the same fields at the top level.
  if (!config.has("pretrained_cfg") && !(config.has("architecture") && config.has("input_size")))
    return std::nullopt;
  const Fields fields = config.has("pretrained_cfg") ? config.get_object("pretrained_cfg") : config;
  const auto size = fields.read_sides("input_size", 3).value_or(std::vector<int64_t>{3, 224, 224});
  if (size[0] != 1 && size[0] != 3)
    fields.reject("input_size", "an image must have 1 or 3 channels");
  Preprocessing result{
      .interpolation = read_timm_interpolation(fields),
      .channel_count = size[0],
      .mean = fields.read_channel_values("mean", size[0], -1e9, imagenet_statistics.mean),
      .std = fields.read_channel_values("std", size[0], 1e-9, imagenet_statistics.std)};
  read_timm_geometry(fields, {size[2], size[1]}, result);
  return result;
}

}  // namespace tessera::model::huggingface
