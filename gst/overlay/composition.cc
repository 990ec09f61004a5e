#include "overlay/composition.h"

#include "core/owned.h"

namespace tessera::gst::overlay {
namespace {

constexpr size_t max_rectangles = 256;

}  // namespace

void add_rectangle(const Composition& composition, Layer&& layer) {
  const auto [x, y, width, height] = layer.bounds;
  auto* pixels = new std::vector(std::move(layer.pixels));
  const size_t size = pixels->size() * sizeof(uint32_t);
  const auto buffer =
      own(gst_buffer_new_wrapped_full({}, pixels->data(), size, 0, size, pixels, [](void* owner) {
        delete static_cast<std::vector<uint32_t>*>(owner);
      }));
  gst_buffer_add_video_meta(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE,
                            GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_RGB, width, height);
  const std::unique_ptr<GstVideoOverlayRectangle, ReleaseOverlay> rectangle(
      gst_video_overlay_rectangle_new_raw(buffer.get(), x, y, width, height,
                                          GST_VIDEO_OVERLAY_FORMAT_FLAG_PREMULTIPLIED_ALPHA));
  gst_video_overlay_composition_add_rectangle(composition.get(), rectangle.get());
}

void CompositionBuilder::add_layer(Layer&& layer) {
  area_ += layer.bounds.get_area();
  layers_.push_back(std::move(layer));
  const Bounds frame{0, 0, static_cast<int>(frame_size_.width),
                     static_cast<int>(frame_size_.height)};
  if (!flattened_ && layers_.size() <= max_rectangles && area_ <= 2 * frame.get_area()) return;
  if (!flattened_) flattened_.emplace(frame);
  const Context context = flattened_->make_context();
  for (Layer& pending : layers_) {
    cairo_set_source_surface(context.get(), pending.make_surface().get(), pending.bounds.x,
                             pending.bounds.y);
    cairo_paint(context.get());
  }
  // The context must not outlive the pixels of its source.
  set_source_color(context, {});
  layers_.clear();
}

void CompositionBuilder::attach_to(GstBuffer* buffer) && {
  if (flattened_) layers_.push_back(std::move(*flattened_));
  if (layers_.empty()) return;
  GstVideoOverlayCompositionMeta* earlier = gst_buffer_get_video_overlay_composition_meta(buffer);
  const Composition composition(earlier != nullptr
                                    ? gst_video_overlay_composition_copy(earlier->overlay)
                                    : gst_video_overlay_composition_new(nullptr));
  if (earlier != nullptr) gst_buffer_remove_meta(buffer, &earlier->meta);
  for (Layer& layer : layers_) add_rectangle(composition, std::move(layer));
  gst_buffer_add_video_overlay_composition_meta(buffer, composition.get());
}

}  // namespace tessera::gst::overlay
