#include "overlay/masks.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tessera/tensor/palette.h"

namespace tessera::gst::overlay {
namespace {

constexpr uint32_t mask_alpha = 115;

cairo_matrix_t convert_matrix(const Mask& mask) {
  const auto [xx, xy, x0, yx, yy, y0] = mask.matrix;
  return {xx, yx, xy, yy, x0, y0};
}

/// Returns convert(value) of each value. Past Cairo's size limit, the surface draws nothing.
template <typename Convert>
Surface convert_mask(const Mask& mask, const Convert& convert) {
  Surface surface(cairo_image_surface_create(CAIRO_FORMAT_ARGB32, mask.width, mask.height));
  uint8_t* row = cairo_image_surface_get_data(surface.get());
  const auto* source = static_cast<const uint8_t*>(g_bytes_get_data(mask.pixels.get(), nullptr));
  for (int y = 0; row != nullptr && y < mask.height; ++y) {
    for (int x = 0; x < mask.width; ++x, source += mask.pixel_bytes) {
      uint16_t value = *source;
      if (mask.pixel_bytes == 2) std::memcpy(&value, source, sizeof value);
      reinterpret_cast<uint32_t*>(row)[x] = convert(value);
    }
    row += cairo_image_surface_get_stride(surface.get());
  }
  cairo_surface_mark_dirty(surface.get());
  return surface;
}

void resample_mask(const Context& context, const Mask& mask, const Surface& surface,
                   cairo_extend_t extend) {
  const cairo_matrix_t matrix = convert_matrix(mask);
  cairo_transform(context.get(), &matrix);
  cairo_set_source_surface(context.get(), surface.get(), 0, 0);
  cairo_pattern_set_filter(cairo_get_source(context.get()), CAIRO_FILTER_BILINEAR);
  cairo_pattern_set_extend(cairo_get_source(context.get()), extend);
  cairo_set_operator(context.get(), CAIRO_OPERATOR_SOURCE);
  cairo_paint(context.get());
}

}  // namespace

std::array<double, 4> get_mask_box(const Mask& mask) {
  const auto [xx, xy, x0, yx, yy, y0] = mask.matrix;
  if (!std::isnormal(xx * yy - xy * yx)) return {NAN, NAN, NAN, NAN};
  const auto get_end = [&](double origin, double x_step, double y_step, auto select) {
    return origin + select(x_step * mask.width, 0.0) + select(y_step * mask.height, 0.0);
  };
  return {get_end(x0, xx, xy, std::ranges::min), get_end(y0, yx, yy, std::ranges::min),
          get_end(x0, xx, xy, std::ranges::max), get_end(y0, yx, yy, std::ranges::max)};
}

Layer render_object_mask(const Mask& mask, Bounds bounds, Color color) {
  // Pixman has vector code for scaling ARGB, and none for A8.
  const auto to_coverage = [](int value) { return value != 0 ? UINT32_MAX : 0; };
  Layer layer(bounds);
  resample_mask(layer.make_context(), mask, convert_mask(mask, to_coverage), CAIRO_EXTEND_NONE);
  // The interpolated coverage crosses one half at the mask's edge. The contour lies inside that.
  const uint32_t contour = make_pixel(color);
  const uint32_t fill = make_pixel(color, mask_alpha);
  for (uint32_t& pixel : layer.pixels) {
    const auto coverage = static_cast<int>(pixel >> 24);
    pixel = coverage < 128 ? 0 : coverage < 200 ? contour : fill;
  }
  return layer;
}

Layer render_class_map(const Mask& mask, Bounds bounds) {
  std::vector<uint32_t> palette{0};
  const auto to_color = [&](size_t class_id) {
    while (palette.size() <= class_id)
      palette.push_back(make_pixel(get_palette_color(std::ssize(palette)), mask_alpha));
    return palette[class_id];
  };
  Layer layer(bounds);
  resample_mask(layer.make_context(), mask, convert_mask(mask, to_color), CAIRO_EXTEND_PAD);
  return layer;
}

}  // namespace tessera::gst::overlay
