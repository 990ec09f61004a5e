#include "tessera/image/geometry.h"

#include <cmath>

namespace tessera::image {
namespace {

struct Size {
  double width;
  double height;
};

/// An extreme pixel aspect ratio can give NaN, which becomes 1.
int64_t clamp_size(double whole) {
  return whole > 1 ? static_cast<int64_t>(std::min(whole, 0x1p40)) : 1;
}

/// The upright size of `source`, in square pixels.
Size get_display_size(const Rect& source, const ResizeProblem& problem) {
  const double width = static_cast<double>(source.width) * problem.input.pixel_aspect_ratio;
  const auto height = static_cast<double>(source.height);
  return problem.is_transposed() ? Size{height, width} : Size{width, height};
}

// A size that is whole, or a tie, must not depend on the last bit of a pixel aspect ratio.
constexpr double size_tolerance = 1e-9;

double truncate_size(double size) { return std::floor(size + size_tolerance); }

/// Ties go to even, as in Ultralytics.
double round_size(double size) {
  const double below = std::floor(size);
  const bool is_tie = std::abs(size - below - 0.5) < size_tolerance;
  return is_tie ? below + std::fmod(below, 2) : std::round(size);
}

/// `display` with one side scaled to `side`, and the other in proportion.
template <typename Round>
Rect scale_proportionally(const Size& display, bool by_width, double side, const Round& round) {
  const double other =
      by_width ? side * display.height / display.width : side * display.width / display.height;
  const int64_t given = clamp_size(side);
  const int64_t derived = clamp_size(round(other));
  return {0, 0, by_width ? given : derived, by_width ? derived : given};
}

bool is_wider_than(const Size& display, ImageSize size) {
  return display.width * size.height > display.height * size.width;
}

/// The largest image within `size`, or with `covers`, the smallest that covers it.
ImageSize scale_to_box(const Size& display, ImageSize size, bool covers) {
  const bool by_width = is_wider_than(display, size) != covers;
  const Rect scaled =
      scale_proportionally(display, by_width, by_width ? size.width : size.height, round_size);
  return {scaled.width, scaled.height};
}

// The next two functions have no tolerance, since their results must have the rounding errors of
// the transformers library.

ImageSize scale_short_side(const Size& display, const ResizeRule& rule) {
  const bool is_portrait = display.width < display.height;
  const auto [shorter, longer] = std::minmax(display.width, display.height);
  auto real_side = static_cast<double>(rule.short_side);
  if (rule.long_side && longer / shorter * real_side > *rule.long_side)
    real_side = *rule.long_side * shorter / longer;
  const double side = round_size(real_side);
  // An image whose short side is already right is not resized, except by YOLOS in portrait.
  const bool keeps_size = side == shorter && !(is_portrait && rule.side_multiple > 1);
  const auto round_down = [&](double size) {
    return std::max<int64_t>(clamp_size(size) / rule.side_multiple, 1) * rule.side_multiple;
  };
  const int64_t short_side = round_down(side);
  const int64_t long_side = round_down(keeps_size ? longer : real_side * longer / shorter);
  return is_portrait ? ImageSize{short_side, long_side} : ImageSize{long_side, short_side};
}

ImageSize fit_with_truncation(const Size& display, ImageSize size) {
  const double scale = std::min(size.width / display.width, size.height / display.height);
  return {clamp_size(display.width * scale), clamp_size(display.height * scale)};
}

ImageSize apply_scaling(const Size& display, const ResizeRule& rule) {
  using enum ResizeRule::Scaling;
  switch (rule.scaling) {
    case none:
      break;
    case exact:
      return rule.size;
    case fit:
    case cover:
      return scale_to_box(display, rule.size, rule.scaling == cover);
    case fit_rounded_down:
      return fit_with_truncation(display, rule.size);
    case short_side:
      return scale_short_side(display, rule);
  }
  return {clamp_size(round_size(display.width)), clamp_size(round_size(display.height))};
}

Rect place_by_rule(const Size& display, ImageSize output, const ResizeRule& rule) {
  ImageSize size = apply_scaling(display, rule);
  if (rule.alignment == ResizeRule::Alignment::corner) {
    if (size.width > output.width || size.height > output.height)
      size = scale_to_box(display, output, false);
    return {0, 0, size.width, size.height};
  }
  const auto get_offset = [&](int64_t margin) {
    if (margin >= 0 || rule.alignment == ResizeRule::Alignment::center) return margin / 2;
    return -static_cast<int64_t>(round_size(-margin / 2.0));
  };
  return {get_offset(output.width - size.width), get_offset(output.height - size.height),
          size.width, size.height};
}

Rect place_scaled_image(const Size& display, const Rect& image, const ResizeProblem& problem) {
  if (problem.rule) return place_by_rule(display, problem.size, *problem.rule);
  if (problem.resize == Resize::stretch) return image;
  const bool by_width = is_wider_than(display, problem.size) != (problem.resize == Resize::crop);
  const auto side = static_cast<double>(by_width ? image.width : image.height);
  if (problem.resize == Resize::crop && problem.crop_fraction > 0) {
    // torchvision truncates the long side, and rounds the offset to even.
    Rect scaled_rect = scale_proportionally(
        display, by_width, std::round(side / problem.crop_fraction), truncate_size);
    scaled_rect.x = -static_cast<int64_t>(round_size((scaled_rect.width - image.width) / 2.0));
    scaled_rect.y = -static_cast<int64_t>(round_size((scaled_rect.height - image.height) / 2.0));
    return scaled_rect;
  }
  Rect scaled_rect = scale_proportionally(display, by_width, side, round_size);
  if (problem.resize != Resize::letterbox_corner) {
    scaled_rect.x = (image.width - scaled_rect.width) >> 1;
    scaled_rect.y = (image.height - scaled_rect.height) >> 1;
  }
  return scaled_rect;
}

}  // namespace

Rect transpose_rect(const Rect& rect) noexcept { return {rect.y, rect.x, rect.height, rect.width}; }

double ResizeProblem::get_max_step() const noexcept {
  if (rule) return static_cast<double>(input.width);
  const auto [width, height] = get_unrotated_size();
  // A width that follows from the height can lose up to half in rounding.
  return std::max(static_cast<double>(input.width) / width,
                  2.0 * input.height / height / input.pixel_aspect_ratio);
}

ImageSize derive_output_size(const ResizeProblem& problem, const Rect& source,
                             SideConstraints sides) noexcept {
  const Size display = get_display_size(source, problem);
  if (problem.rule) return apply_scaling(display, *problem.rule);
  auto& [width, height, short_side, long_side] = sides;
  if (short_side || long_side) {
    const auto [shorter, longer] = std::minmax(display.width, display.height);
    const bool by_long_side =
        !short_side || (long_side && *long_side * shorter < *short_side * longer);
    (by_long_side == (display.width > display.height) ? width : height) =
        by_long_side ? long_side : short_side;
  }
  if (width || height) {
    const Rect size =
        scale_proportionally(display, width.has_value(), width ? *width : *height, round_size);
    return {size.width, size.height};
  }
  if (problem.resize != Resize::stretch)
    return {clamp_size(round_size(display.width)), clamp_size(round_size(display.height))};
  const Rect upright = problem.is_transposed() ? transpose_rect(source) : source;
  return {upright.width, upright.height};
}

ImageGeometry::ImageGeometry(const ResizeProblem& problem, const Rect& source_rect) noexcept
    : source(source_rect) {
  const Rect image{0, 0, problem.size.width, problem.size.height};
  scaled_rect = place_scaled_image(get_display_size(source, problem), image, problem);
  content_rect = upright_content_rect = scaled_rect.intersection(image);
  if (!problem.is_transposed()) return;
  scaled_rect = transpose_rect(scaled_rect);
  content_rect = transpose_rect(content_rect);
}

std::array<double, 6> ImageGeometry::compute_matrix(Orientation orientation) const noexcept {
  const OrientationSteps steps = decompose_orientation(orientation);
  // A flipped axis starts at the source's far edge, and runs backwards.
  const double x_gain = (steps.flips_x ? -1.0 : 1.0) * source.width / scaled_rect.width;
  const double y_gain = (steps.flips_y ? -1.0 : 1.0) * source.height / scaled_rect.height;
  const double x_offset = source.x + (steps.flips_x ? source.width : 0) - scaled_rect.x * x_gain;
  const double y_offset = source.y + (steps.flips_y ? source.height : 0) - scaled_rect.y * y_gain;
  if (steps.transposes) return {0, x_gain, x_offset, y_gain, 0, y_offset};
  return {x_gain, 0, x_offset, 0, y_gain, y_offset};
}

RowSelection::RowSelection(const FrameSpec& frame, const PixelFormat::Component& component) noexcept
    : plane(component.plane),
      first(frame.field_order == FieldOrder::bottom_first ? frame.rows(plane) > 1
                                                          : component.first_row),
      step(frame.field_order != FieldOrder::progressive || frame.format->is_bayer() ? 2 : 1) {}

}  // namespace tessera::image
