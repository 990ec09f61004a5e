#pragma once

#include "tessera/tensor/frame.h"

namespace tessera::gst {

/// A frame, and where its planes lie in a buffer.
struct FrameLayout {
  FrameSpec spec;
  std::array<size_t, 3> offsets{};
  std::array<int64_t, 3> strides{};
  /// Of a frame with GStreamer's default strides; 0 if a GstVideoMeta gave them.
  size_t default_bytes = 0;
  /// The image that the caps describe, within the stored frame. ROIs, `region` and matrices are
  /// relative to it.
  Rect image = {};
  /// Whether each buffer's flags say if it is interlaced, and which field is first.
  bool has_mixed_interlacing = false;
  bool has_flagged_field_order = false;
};

}  // namespace tessera::gst
