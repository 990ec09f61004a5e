// Text on a coloured plate.
#pragma once

#include <pango/pango.h>

#include <span>
#include <string>
#include <unordered_map>

#include "core/owned.h"
#include "overlay/layer.h"

namespace tessera::gst::overlay {

class LabelRenderer {
 public:
  /// `font_size` is in pixels.
  explicit LabelRenderer(int font_size);

  int get_height() const { return height_; }
  /// One line, at 0,0, of the `fields` that are not empty. Each field is cached by itself, since a
  /// score changes on every frame and its label does not. They may hold any bytes.
  Layer render(std::span<const std::string> fields, Color background, int max_width);

 private:
  /// Its coverage, in A8.
  cairo_surface_t* get_text_mask(const std::string& text);

  int font_size_;
  int height_;
  Owned<PangoFontMap> font_map_;
  Owned<PangoLayout> layout_;
  std::unordered_map<std::string, Surface> cache_;
  size_t cached_bytes_ = 0;
};

}  // namespace tessera::gst::overlay
