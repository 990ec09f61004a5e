// The small images that an overlay consists of.
#pragma once

#include <cairo.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace tessera::gst::overlay {

using Color = std::array<uint8_t, 3>;

/// Premultiplied ARGB in a native word, as both Cairo and GStreamer's overlay rectangles store it.
constexpr uint32_t make_pixel(Color color, uint32_t alpha = 255) {
  const auto scale = [&](uint32_t level) { return (level * alpha + 127) / 255; };
  return alpha << 24 | scale(color[0]) << 16 | scale(color[1]) << 8 | scale(color[2]);
}

/// White or black, for text on `color` and for its outline.
constexpr Color get_contrasting_color(Color color) {
  const bool is_dark = 30 * color[0] + 59 * color[1] + 11 * color[2] < 110 * 100;
  return is_dark ? Color{255, 255, 255} : Color{};
}

/// In the frame's pixels.
struct Bounds {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  int64_t get_area() const { return int64_t{width} * height; }
};

struct ReleaseCairo {
  void operator()(cairo_t* context) const noexcept { cairo_destroy(context); }
  void operator()(cairo_surface_t* surface) const noexcept { cairo_surface_destroy(surface); }
};
using Context = std::unique_ptr<cairo_t, ReleaseCairo>;
using Surface = std::unique_ptr<cairo_surface_t, ReleaseCairo>;

/// Its bounds are even, so that it covers whole chroma samples. So it may pass the edge of a frame
/// of an odd size by one pixel.
struct Layer {
  explicit Layer(Bounds area, uint32_t pixel = 0) : bounds(area), pixels(area.get_area(), pixel) {}

  /// It points into `pixels`.
  Surface make_surface() {
    return Surface(cairo_image_surface_create_for_data(reinterpret_cast<uint8_t*>(pixels.data()),
                                                       CAIRO_FORMAT_ARGB32, bounds.width,
                                                       bounds.height, bounds.width * 4));
  }

  /// It draws into `pixels`, in the frame's coordinates.
  Context make_context() {
    Context context(cairo_create(make_surface().get()));
    cairo_translate(context.get(), -bounds.x, -bounds.y);
    return context;
  }

  Bounds bounds;
  std::vector<uint32_t> pixels;
};

/// Receives layers from the bottom one up.
using LayerSink = std::function<void(Layer&&)>;

inline void set_source_color(const Context& context, Color color) {
  cairo_set_source_rgb(context.get(), color[0] / 255.0, color[1] / 255.0, color[2] / 255.0);
}

}  // namespace tessera::gst::overlay
