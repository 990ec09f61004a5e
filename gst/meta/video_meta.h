// What one buffer adds to its video caps.
#pragma once

#include <gst/gst.h>

#include "core/frame_layout.h"

namespace tessera::gst {

/// `from_caps`, as amended by the buffer's flags, GstVideoMeta and GstVideoCropMeta. Throws an
/// Error if they contradict it.
FrameLayout read_video_metas(GstBuffer* buffer, const FrameLayout& from_caps);

/// For a buffer with no GstVideoMeta that is larger than the frame of `layout`. Throws an Error if
/// its size shows padded rows or several frames, which the default strides would misread.
void check_oversized_frame(GstBuffer* buffer, const FrameLayout& layout);

}  // namespace tessera::gst
