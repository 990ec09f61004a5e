// The steps of a transformers image processor: resize, crop, rescale, normalise and pad.
#include <algorithm>

#include "tessera/model/huggingface/processor_classes.h"
#include "tessera/tensor/limits.h"

namespace tessera::model::huggingface {
namespace {

using Scaling = ResizeRule::Scaling;
using SideMeaning = ProcessorClass::SideMeaning;

ResizeRule make_exact_rule(ImageSize size) { return {.scaling = Scaling::exact, .size = size}; }

ResizeRule make_short_side_rule(int64_t short_side, std::optional<int64_t> long_side = {}) {
  return {.scaling = Scaling::short_side, .short_side = short_side, .long_side = long_side};
}

/// A field that is a number, a list of height and width, or an object.
std::optional<ResizeRule> read_size_field(const Fields& config, std::string_view name,
                                          bool is_square) {
  if (config.has_list(name)) {
    const std::vector<int64_t> sides = config.read_sides(name, 2).value();
    return make_exact_rule({sides[1], sides[0]});
  }
  if (!config.has_object(name)) {
    return config.read_side(name).transform([&](int64_t side) {
      return is_square ? make_exact_rule({side, side}) : make_short_side_rule(side);
    });
  }
  const Fields size = config.get_object(name);
  const size_t count = size.get_field_count();
  const auto read_pair = [&](const char* width_name, const char* height_name) {
    const auto width = size.read_side(width_name);
    const auto height = size.read_side(height_name);
    return width && height && count == 2 ? std::optional(ImageSize{*width, *height}) : std::nullopt;
  };
  if (const auto exact = read_pair("width", "height")) return make_exact_rule(*exact);
  if (const auto bounds = read_pair("max_width", "max_height"))
    return ResizeRule{.scaling = Scaling::fit_rounded_down, .size = *bounds};
  const auto short_side = size.read_side("shortest_edge");
  const auto long_side = size.read_side("longest_edge");
  if (short_side && count == (long_side ? 2 : 1))
    return make_short_side_rule(*short_side, long_side);
  config.reject(name,
                "must have height and width, max_height and max_width, or shortest_edge and "
                "perhaps longest_edge");
}

std::optional<ImageSize> read_exact_size(const Fields& config, std::string_view name) {
  const std::optional<ResizeRule> rule = read_size_field(config, name, true);
  if (rule && rule->scaling != Scaling::exact) config.reject(name, "must have height and width");
  return rule.transform([](const ResizeRule& exact) { return exact.size; });
}

void apply_center_crop(ImageSize size, Preprocessing& result) {
  result.output_size = size;
  result.rule.alignment = ResizeRule::Alignment::center;
}

/// Below 384 pixels it resizes and crops, and otherwise it stretches.
void apply_convnext_resize(const Fields& config, Preprocessing& result) {
  if (result.rule.scaling != Scaling::short_side) config.reject("size", "must have shortest_edge");
  const int64_t side = result.rule.short_side;
  if (side >= 384) {
    result.rule = make_exact_rule({side, side});
    return;
  }
  const double resized_side = side / config.read_real("crop_pct", 0.001, 2).value_or(0.875);
  if (resized_side < 1 || resized_side > limits::pixels_per_side)
    config.reject("crop_pct", "the resized side is then outside the limits");
  result.rule = make_short_side_rule(static_cast<int64_t>(resized_side));
  apply_center_crop({side, side}, result);
}

void read_resize_step(const Fields& config, const ProcessorClass& processor,
                      Preprocessing& result) {
  using enum ProcessorClass::Family;
  if (!config.read_flag("do_resize").value_or(true)) return;
  const int64_t side = processor.side;
  const ProcessorClass::Family family = processor.family;
  const bool has_max_size = family == detr || family == yolos;
  const bool is_square =
      !has_max_size &&
      config.read_flag("default_to_square").value_or(processor.side_meaning == SideMeaning::square);
  ResizeRule& rule = result.rule;
  rule = read_size_field(config, "size", is_square)
             .value_or(processor.side_meaning == SideMeaning::shortest_edge
                           ? make_short_side_rule(side)
                           : make_exact_rule({side, side}));
  if (family == clip && config.read_flag("use_square_size").value_or(false))
    rule = make_exact_rule({side, side});
  if (family == convnext) apply_convnext_resize(config, result);
  if (rule.scaling != Scaling::short_side) return;
  if (has_max_size && !config.has_object("size")) {
    constexpr int64_t default_long_side = 1333;
    rule.long_side = config.has("size") ? config.read_side("max_size").value_or(default_long_side)
                                        : default_long_side;
  }
  if ((has_max_size || family == rt_detr) && !rule.long_side)
    config.reject("size", "this processor needs longest_edge too");
  if (family == yolos) rule.side_multiple = 16;
}

Interpolation read_resample(const Fields& config, Interpolation default_filter) {
  const std::optional<double> code = config.read_real("resample", 0, 5);
  if (!code) return default_filter;
  if (*code == 0) return Interpolation::nearest;
  if (*code == 2) return Interpolation::antialias;
  if (*code == 3) return Interpolation::antialias_bicubic;
  config.reject("resample", "only 0 (nearest), 2 (bilinear) and 3 (bicubic) are supported");
}

void read_normalization_steps(const Fields& config, const ProcessorClass& processor,
                              Preprocessing& result) {
  result.pixel_max = 255;
  if (config.read_flag("do_rescale").value_or(true))
    result.pixel_max *= config.read_real("rescale_factor", 1e-9, 1e6).value_or(1.0 / 255);
  if (!config.read_flag("do_normalize").value_or(processor.normalizes)) return;
  result.mean = config.read_channel_values("image_mean", 3, -1e9, processor.statistics.mean);
  result.std = config.read_channel_values("image_std", 3, 1e-9, processor.statistics.std);
}

void read_crop_step(const Fields& config, const ProcessorClass& processor, Preprocessing& result) {
  if (!processor.crops || !config.read_flag("do_center_crop").value_or(*processor.crops)) return;
  std::optional<ImageSize> size = read_exact_size(config, "crop_size");
  if (!size && !*processor.crops) config.reject("crop_size", "do_center_crop is true");
  if (!size) size = {224, 224};
  if (result.output_size && result.output_size != size)
    config.reject("crop_size", "a second crop after that of crop_pct is not supported");
  apply_center_crop(*size, result);
}

void read_pad_step(const Fields& config, const ProcessorClass& processor, Preprocessing& result) {
  const bool pads = processor.pads &&
                    config.read_flag("do_pad").value_or(
                        config.read_flag("pad_and_return_pixel_mask").value_or(*processor.pads));
  const std::optional<ImageSize> size = pads ? read_exact_size(config, "pad_size") : std::nullopt;
  if (result.output_size) {
    if (size && size != result.output_size)
      config.reject("pad_size", "padding after a crop is not supported");
    return;
  }
  const ResizeRule& rule = result.rule;
  if (rule.scaling == Scaling::exact) result.output_size = rule.size;
  if (size && (size->width < rule.size.width || size->height < rule.size.height))
    config.reject("pad_size", "must be at least size");
  if (size) result.output_size = size;
  if (result.mean.empty()) return;
  // The padding is 0 after normalisation.
  result.border_color.clear();
  for (const double mean : result.mean) {
    const double level = mean / result.pixel_max * 255;
    if (size && (level < 0 || level > 255))
      config.reject("image_mean", "padding needs a mean between black and white");
    result.border_color.push_back(std::clamp(level, 0.0, 255.0));
  }
}

}  // namespace

Preprocessing read_transformers_config(const Fields& config, const ProcessorClass& processor) {
  Preprocessing result{.interpolation = read_resample(config, processor.interpolation)};
  read_resize_step(config, processor, result);
  read_crop_step(config, processor, result);
  read_normalization_steps(config, processor, result);
  read_pad_step(config, processor, result);
  return result;
}

}  // namespace tessera::model::huggingface
