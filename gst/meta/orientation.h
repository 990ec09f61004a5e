#pragma once

#include <gst/video/video.h>

#include "core/owned.h"
#include "tessera/tensor/frame.h"

namespace tessera::gst {

/// Follows a stream's image-orientation tag.
class OrientationTracker {
 public:
  /// For each new stream.
  void reset() noexcept { stream_orientation_ = global_orientation_ = std::nullopt; }
  /// Reads a tag event that arrived on `sink_pad`. Returns whether it has an orientation.
  bool read_tags(GstEvent* event, GstPad* sink_pad);
  /// The transform that `method` specifies; for auto, that of the tag.
  Orientation resolve_orientation(GstVideoOrientationMethod method) const noexcept;

 private:
  /// A tag of the stream's scope overrides a global one.
  std::optional<Orientation> stream_orientation_;
  std::optional<Orientation> global_orientation_;
};

/// A copy of the tag event that says that the video is upright.
Owned<GstEvent> reset_orientation_tag(GstEvent* event);

}  // namespace tessera::gst
