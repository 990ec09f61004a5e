#include "overlay/label_renderer.h"

#include <pango/pangocairo.h>

#include <algorithm>

namespace tessera::gst::overlay {
namespace {

constexpr size_t max_cached_bytes = 8 << 20;
/// Pango's time grows with the text, even with what it then ellipsizes.
constexpr size_t max_text_bytes = 256;
/// In multiples of the font size.
constexpr int max_field_width = 14;

/// Valid UTF-8 with no control characters.
std::string make_printable(const std::string& text) {
  std::string printable = own(g_utf8_make_valid(text.data(), std::ssize(text))).get();
  std::ranges::replace_if(printable, [](char byte) { return g_ascii_iscntrl(byte); }, ' ');
  return printable;
}

}  // namespace

LabelRenderer::LabelRenderer(int font_size)
    : font_size_(font_size),
      height_((font_size * 4 / 3 + 1) & ~1),
      // The default font map belongs to one thread, and the streaming thread may change.
      font_map_(pango_cairo_font_map_new()),
      layout_(pango_layout_new(own(pango_font_map_create_context(font_map_.get())).get())) {
  const std::unique_ptr<PangoFontDescription, decltype(&pango_font_description_free)> font(
      pango_font_description_from_string("Sans Bold"), pango_font_description_free);
  pango_font_description_set_absolute_size(font.get(), font_size * PANGO_SCALE);
  pango_layout_set_font_description(layout_.get(), font.get());
  pango_layout_set_single_paragraph_mode(layout_.get(), TRUE);
  pango_layout_set_width(layout_.get(), max_field_width * font_size * PANGO_SCALE);
  pango_layout_set_ellipsize(layout_.get(), PANGO_ELLIPSIZE_END);
}

cairo_surface_t* LabelRenderer::get_text_mask(const std::string& text) {
  const auto [entry, is_new] = cache_.try_emplace(text.substr(0, max_text_bytes));
  auto& [key, mask] = *entry;
  if (!is_new) return mask.get();

  pango_layout_set_text(layout_.get(), make_printable(key).c_str(), -1);
  PangoRectangle extents;
  pango_layout_get_pixel_extents(layout_.get(), nullptr, &extents);
  const int width = std::clamp(extents.width, 1, max_field_width * font_size_);
  mask.reset(cairo_image_surface_create(CAIRO_FORMAT_A8, width, height_));
  cached_bytes_ += size_t(width) * height_ + 2 * max_text_bytes;
  const Context context(cairo_create(mask.get()));
  // Right-to-left text starts at an offset, and each font has a baseline of its own.
  const int top = font_size_ - PANGO_PIXELS(pango_layout_get_baseline(layout_.get()));
  cairo_move_to(context.get(), -extents.x, top);
  pango_cairo_show_layout(context.get(), layout_.get());
  return mask.get();
}

Layer LabelRenderer::render(std::span<const std::string> fields, Color background, int max_width) {
  if (cached_bytes_ > max_cached_bytes) {
    cache_.clear();
    cached_bytes_ = 0;
  }
  const int spacing = font_size_ / 3;
  std::vector<std::pair<cairo_surface_t*, int>> masks_and_offsets;
  int width = spacing;
  for (const std::string& field : fields) {
    if (field.empty()) continue;
    cairo_surface_t* mask = masks_and_offsets.emplace_back(get_text_mask(field), width).first;
    width += cairo_image_surface_get_width(mask) + spacing;
  }
  Layer layer({0, 0, std::min((width + 1) & ~1, max_width), height_}, make_pixel(background));
  const Context context = layer.make_context();
  set_source_color(context, get_contrasting_color(background));
  for (const auto& [mask, offset] : masks_and_offsets)
    cairo_mask_surface(context.get(), mask, offset, 0);
  return layer;
}

}  // namespace tessera::gst::overlay
