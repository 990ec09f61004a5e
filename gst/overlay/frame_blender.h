// Blends layers into a frame, in place.
#pragma once

#include "overlay/composition.h"

namespace tessera::gst::overlay {

/// GStreamer's blend unpacks and repacks each row of each rectangle, and ignores the colorimetry.
/// It is only used for formats with deep or packed samples, tiles or sparse chroma. The others are
/// blended here, one component at a time.
class FrameBlender {
 public:
  static bool supports_format(const GstVideoFormatInfo& format);

  /// `buffer` is writable, and outlives this. Throws an Error if it holds no frame of `info`.
  FrameBlender(GstBuffer* buffer, const GstVideoInfo& info);
  FrameBlender(const FrameBlender&) = delete;
  FrameBlender& operator=(const FrameBlender&) = delete;
  ~FrameBlender() { gst_video_frame_unmap(&frame_); }

  void blend(Layer&& layer);

 private:
  bool has_whole_planes() const;
  void blend_with_library(Layer&& layer);
  void blend_component(const Layer& layer, int component);

  GstVideoFrame frame_{};
  /// Of the caps' image, in a frame with a crop meta.
  int origin_x_ = 0;
  int origin_y_ = 0;
  bool has_byte_components_;
  /// For each component, the 256ths of a pixel's A, R, G and B that it receives, modulo 2^16.
  std::array<std::array<uint16_t, 4>, GST_VIDEO_MAX_COMPONENTS> weights_;
  /// A layer at the resolution of the chroma.
  std::vector<uint32_t> subsampled_;
};

}  // namespace tessera::gst::overlay
