// Reads and writes video caps.
#pragma once

#include <gst/gst.h>

#include "core/frame_layout.h"

namespace tessera::gst {

inline constexpr char video_media[] = "video/x-raw";
inline constexpr char bayer_media[] = "video/x-bayer";

enum class VideoFormats : uint8_t { all, color, tensors };
/// A pad template, as text, in plain memory and in linear DMA-bufs.
std::string make_video_sink_caps(VideoFormats formats);

/// From fixed caps, with the default strides. Throws an Error.
FrameLayout read_video_caps(const GstStructure* caps);

/// The matrix and range of a GStreamer colorimetry, such as "bt709" or "1:4:0:0".
struct StatedColorimetry {
  /// Throws an Error if `text` is malformed.
  static StatedColorimetry parse(std::string_view text);
  /// Sets the fields that are stated.
  void apply_to(Colorimetry& colorimetry) const;

  std::optional<Colorimetry::Matrix> matrix = {};
  std::optional<bool> full_range = {};
  bool describes_rgb = false;
};

}  // namespace tessera::gst
