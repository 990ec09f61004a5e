// Layers as GStreamer's overlay rectangles.
#pragma once

#include <gst/video/video.h>

#include <optional>

#include "overlay/layer.h"
#include "tessera/tensor/decoding.h"

namespace tessera::gst::overlay {

struct ReleaseOverlay {
  void operator()(void* object) const noexcept {
    gst_mini_object_unref(static_cast<GstMiniObject*>(object));
  }
};
using Composition = std::unique_ptr<GstVideoOverlayComposition, ReleaseOverlay>;

/// Appends `layer`, without a copy.
void add_rectangle(const Composition& composition, Layer&& layer);

/// Collects layers for a meta. A sink uploads each rectangle by itself, so once they are many, or
/// twice the frame in area, they are flattened to one.
class CompositionBuilder {
 public:
  explicit CompositionBuilder(ImageSize frame_size) : frame_size_(frame_size) {}

  void add_layer(Layer&& layer);
  /// Adds them on top of any composition that the writable `buffer` has.
  void attach_to(GstBuffer* buffer) &&;

 private:
  ImageSize frame_size_;
  std::vector<Layer> layers_;
  int64_t area_ = 0;
  std::optional<Layer> flattened_;
};

}  // namespace tessera::gst::overlay
