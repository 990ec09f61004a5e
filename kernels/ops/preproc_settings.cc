#include "tessera/ops/preproc_settings.h"

#include "tessera/image/regions.h"
#include "tessera/ops/range_check.h"
#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"

namespace tessera::ops::preproc {
namespace {

void check_side(std::string_view name, std::optional<int64_t> pixels) {
  if (pixels && (*pixels < 1 || *pixels > limits::pixels_per_side)) {
    throw_error(name, ' ', *pixels, " is outside the limits of 1 to ", limits::pixels_per_side);
  }
}

void validate_color_settings(const Params& params) {
  if (params.border < 0 || params.border > 255)
    throw_error("border ", params.border, " is outside 0 to 255");
  if (!params.border_color.empty() && params.border != default_border)
    throw_error("border and border-color are both set; set only one");
  const size_t channel_count = params.channel_order == ChannelOrder::gray ? 1 : 3;
  // Within these limits, no step of the normalisation leaves float32's normal range.
  const auto check_values = [&](std::string_view name, std::span<const double> values,
                                bool is_signed) {
    if (values.size() > 1 && values.size() != channel_count) {
      throw_error(name, " has ", values.size(), " values (", text::join(values, ","), ") for ",
                  channel_count, channel_count == 1 ? " channel" : " channels",
                  "; give one, or one for each");
    }
    for (const double value : values) {
      if (value >= (is_signed ? -1e9 : 1e-9) && value <= 1e9) continue;
      throw_error(name, ' ', value, " must be from ", is_signed ? "-1e9" : "1e-9", " to 1e9");
    }
  };
  for (const double level : params.border_color) {
    if (!(level >= 0 && level <= 255)) throw_error("border-color ", level, " is outside 0 to 255");
  }
  check_values("border-color", params.border_color, true);
  const double pixel_max = params.pixel_max.value_or(1);
  check_values("pixel-max", {&pixel_max, 1}, false);
  check_values("mean", params.mean, true);
  check_values("std", params.std, false);
  if (params.output.check_range) check_normalization_units(pixel_max, params.mean, params.std);
}

void validate_resize_rule(const Params& params, const ResizeRule& rule) {
  if (params.resize != Resize::letterbox || params.crop_fraction || params.short_side ||
      params.long_side || params.size_multiple) {
    throw_error(
        "config determines how the image is resized, so resize, crop-fraction, short-side, ",
        "long-side and size-multiple must be unset");
  }
  if (params.width.has_value() != params.height.has_value())
    throw_error("with config, set both width and height, or neither");
  if (rule.scaling == ResizeRule::Scaling::short_side) {
    check_side("the resized short side", rule.short_side);
    check_side("the resized long side", rule.long_side);
    check_side("the multiple of the resized sides", rule.side_multiple);
  } else if (rule.scaling != ResizeRule::Scaling::none) {
    check_side("the resized width", rule.size.width);
    check_side("the resized height", rule.size.height);
  }
}

void validate_size_settings(const Params& params) {
  check_side("width", params.width);
  check_side("height", params.height);
  check_side("short-side", params.short_side);
  check_side("long-side", params.long_side);
  check_side("size-multiple", params.size_multiple);
  if (params.resize_rule) validate_resize_rule(params, *params.resize_rule);
  if ((params.short_side || params.long_side) && (params.width || params.height)) {
    throw_error(params.short_side ? "short-side" : "long-side", " and ",
                params.width ? "width" : "height", " are both set; set only one");
  }
  if (params.short_side && params.long_side && *params.short_side > *params.long_side)
    throw_error("short-side ", *params.short_side, " is above long-side ", *params.long_side);
  if (const std::optional<double> fraction = params.crop_fraction) {
    if (!(*fraction >= 0.001 && *fraction <= 1)) {
      throw_error("crop-fraction ", *fraction, " is outside 0.001 to 1");
    }
    if (params.resize != Resize::crop && *fraction < 1) {
      throw_error("crop-fraction ", *fraction, " needs resize=crop");
    }
  }
}

void validate_batch_settings(const Params& params) {
  if (params.batch_size < 0) throw_error("batch-size ", params.batch_size, " is negative");
  if (!(params.roi_margin >= 0 && params.roi_margin <= 10))
    throw_error("roi-margin ", params.roi_margin, " is outside 0 to 10");
  if (params.roi_min_size < 0) throw_error("roi-min-size ", params.roi_min_size, " is negative");
  const std::string_view roi_property = params.roi_margin > 0     ? "roi-margin"
                                        : params.roi_square       ? "roi-square"
                                        : params.roi_min_size > 0 ? "roi-min-size"
                                                                  : "";
  if (!roi_property.empty() && params.slice_size)
    throw_error(roi_property, " and slice-size are both set, but slices take the place of ROIs");
  if (!roi_property.empty() && params.batch_size == 0)
    throw_error(roi_property, " is set, but regions are taken only if batch-size is above 0");
  if (!(params.slice_overlap >= 0 && params.slice_overlap < 1))
    throw_error("slice-overlap ", params.slice_overlap, " must be at least 0 and below 1");
  if (params.slice_size) {
    check_side("the slice-size width", params.slice_size->width);
    check_side("the slice-size height", params.slice_size->height);
  } else if (params.slice_overlap != default_slice_overlap || !params.slice_whole) {
    throw_error(params.slice_whole ? "slice-overlap" : "slice-whole",
                " is set, but slice-size is not");
  }
}

/// Sets the size of `problem`, which follows from `source` unless `params` give both sides.
void resolve_size(const Params& params, const Rect& source, image::ResizeProblem& problem) {
  if (params.width && params.height) {
    problem.size = {*params.width, *params.height};
    return;
  }
  problem.size = image::derive_output_size(
      problem, source, {params.width, params.height, params.short_side, params.long_side});
  check_side("width", problem.size.width);
  check_side("height", problem.size.height);
  // A derived side is rounded, which must not add a border.
  const bool crops = params.resize == Resize::crop && params.crop_fraction;
  if (problem.batch_size == 0 && !crops) problem.resize = Resize::stretch;
}

void apply_size_multiple(const Params& params, int64_t multiple, image::ResizeProblem& problem) {
  const ImageSize unpadded = problem.size;
  problem.size = {round_up(unpadded.width, multiple), round_up(unpadded.height, multiple)};
  check_side("after size-multiple, width", problem.size.width);
  check_side("after size-multiple, height", problem.size.height);
  if (params.resize == Resize::stretch || params.resize == Resize::crop) {
    if (problem.size != unpadded) problem.resize = params.resize;
    return;
  }
  problem.rule = {.scaling = problem.resize == Resize::stretch ? ResizeRule::Scaling::exact
                                                               : ResizeRule::Scaling::fit,
                  .size = unpadded,
                  .alignment = params.resize == Resize::letterbox ? ResizeRule::Alignment::center
                                                                  : ResizeRule::Alignment::corner};
}

std::vector<double> list_border_levels(const Params& params) {
  std::vector<double> levels = params.border_color;
  if (levels.empty()) levels = {static_cast<double>(params.border)};
  if (levels.size() == 1) levels = {levels[0], levels[0], levels[0]};
  if (params.channel_order == ChannelOrder::bgr) std::ranges::reverse(levels);
  return levels;
}

}  // namespace

void validate_settings(const Params& params) {
  validate_size_settings(params);
  validate_batch_settings(params);
  if (params.region) validate_region(*params.region);
  validate_color_settings(params);
  validate_settings(params.output);
}

ResolvedSettings resolve_settings(const Params& params) {
  image::ResizeProblem problem{params.input,
                               clip_region(params.region, params.input.visible()),
                               {},
                               params.resize,
                               params.crop_fraction.value_or(0),
                               params.interpolation,
                               params.channel_order,
                               params.get_batch_size(),
                               params.resize_rule};
  problem.input.colorimetry = params.input.resolve_colorimetry();
  std::vector<Rect> slices;
  if (params.slice_size) {
    slices = image::list_slices(problem.source, params.input.orientation, *params.slice_size,
                                params.slice_overlap);
    if (params.slice_whole && slices.size() > 1) slices.push_back(problem.source);
  }
  resolve_size(params, slices.empty() ? problem.source : slices[0], problem);
  if (params.size_multiple) apply_size_multiple(params, *params.size_multiple, problem);
  return {problem, std::move(slices), list_border_levels(params)};
}

}  // namespace tessera::ops::preproc
