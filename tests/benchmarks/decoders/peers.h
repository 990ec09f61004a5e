// Other ways to do a DecoderJob.
#pragma once

#include "cases.h"

namespace tessera::bench {

/// OpenCV's NMS after a scan, or std::partial_sort after a softmax. Empty if it is not installed.
/// Throws an Error if its result differs from that in the job's outputs.
std::function<void()> make_library_peer(const DecoderJob& job, DecoderPeer peer);
/// GStreamer's yolov8tensordec, for a joined float32 head. Empty if it is not installed.
std::function<void()> make_gstreamer_peer(const DecoderJob& job);

}  // namespace tessera::bench
