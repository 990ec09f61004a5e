#include "results/frame_gate.h"

#include <algorithm>
#include <utility>

#include "meta/geometry_meta.h"
#include "results/skip_event.h"

namespace tessera::gst {
namespace {

/// With the sink's last frame and the one being captured, that makes four.
constexpr int max_camera_buffer_count = 2;
constexpr size_t max_live_frame_count = 64;
constexpr guint file_frame_count = 3;

}  // namespace

template <GstPadProbeReturn (FrameGate::*Method)(GstPad*, GstPadProbeInfo*)>
void FrameGate::add_probe(GstElement* element, const char* pad_name, int types) {
  gst_pad_add_probe(
      own(gst_element_get_static_pad(element, pad_name)).get(), static_cast<GstPadProbeType>(types),
      // NOLINTNEXTLINE(bugprone-exception-escape): GStreamer itself aborts without memory.
      [](GstPad* pad, GstPadProbeInfo* info, void* self) noexcept {
        return (static_cast<FrameGate*>(self)->*Method)(pad, info);
      },
      this, nullptr);
}

FrameGate::FrameGate(const Children& children) : video_queue_(children.video_queue) {
  for (GstElement* queue : {children.video_queue, children.model_queue}) {
    g_object_set(queue, "max-size-buffers", file_frame_count, "max-size-bytes", 0U, "max-size-time",
                 guint64{0}, "silent", TRUE, nullptr);
  }
  constexpr int buffers = GST_PAD_PROBE_TYPE_BUFFER;
  constexpr int events = GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM;
  add_probe<&FrameGate::handle_input>(
      children.tee, "sink",
      buffers | events | GST_PAD_PROBE_TYPE_BUFFER_LIST | GST_PAD_PROBE_TYPE_EVENT_FLUSH);
  add_probe<&FrameGate::mark_skipped_frame>(children.video_queue, "sink", buffers);
  add_probe<&FrameGate::drop_skipped_frame>(children.model_queue, "sink", buffers);
  add_probe<&FrameGate::handle_results>(children.annotate, "results", buffers | events);
  add_probe<&FrameGate::handle_output>(children.annotate, "src", buffers);
}

void FrameGate::reset() {
  is_live_.reset();
  has_dropped_ = false;
  remaining_skip_count_ = 0;
  previous_pts_ = GST_CLOCK_TIME_NONE;
  const std::lock_guard lock(mutex_);
  submissions_.clear();
  frames_.clear();
  has_output_ = false;
}

void FrameGate::query_liveness(GstPad* pad) {
  const auto query = own(gst_query_new_latency());
  gboolean is_live = FALSE;
  if (gst_pad_peer_query(pad, query.get()))
    gst_query_parse_latency(query.get(), &is_live, nullptr, nullptr);
  is_live_ = is_live != FALSE;
  g_object_set(video_queue_, "max-size-buffers",
               is_live ? guint{max_live_frame_count + 1} : file_frame_count, nullptr);
}

bool FrameGate::is_model_available(GstBuffer* frame) const {
  if (submissions_.size() != 1) return submissions_.empty();
  // If a runtime has lost a frame, only a later frame's results can tell annotate.
  if (frames_.size() + 1 == max_live_frame_count) return true;
  // A model that keeps up on average may have one frame waiting.
  GstClockTime period = GST_BUFFER_DURATION(frame);
  if (!GST_CLOCK_TIME_IS_VALID(period) && GST_CLOCK_TIME_IS_VALID(previous_pts_) &&
      GST_BUFFER_PTS_IS_VALID(frame) && GST_BUFFER_PTS(frame) > previous_pts_) {
    period = GST_BUFFER_PTS(frame) - previous_pts_;
  }
  return GST_CLOCK_TIME_IS_VALID(period) && model_time_ > 0 &&
         static_cast<double>(model_time_) < 1e-3 * static_cast<double>(period) * interval_;
}

GstPadProbeReturn FrameGate::handle_input(GstPad* pad, GstPadProbeInfo* info) {
  if ((info->type & GST_PAD_PROBE_TYPE_BUFFER_LIST) != 0) {
    const auto list = own(GST_PAD_PROBE_INFO_BUFFER_LIST(info));
    GstFlowReturn flow = GST_FLOW_OK;
    for (guint i = 0; flow == GST_FLOW_OK && i < gst_buffer_list_length(list.get()); ++i)
      flow = gst_pad_chain(pad, gst_buffer_ref(gst_buffer_list_get(list.get(), i)));
    GST_PAD_PROBE_INFO_FLOW_RETURN(info) = flow;
    return GST_PAD_PROBE_HANDLED;
  }
  if ((info->type & GST_PAD_PROBE_TYPE_BUFFER) == 0) {
    GstEvent* event = GST_PAD_PROBE_INFO_EVENT(info);
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) reset();
    if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(event, &caps);
      can_copy_ = gst_caps_features_contains(gst_caps_get_features(caps, 0),
                                             GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY);
    }
    return GST_PAD_PROBE_OK;
  }

  GstBuffer* frame = GST_PAD_PROBE_INFO_BUFFER(info);
  if (!is_live_) query_liveness(pad);
  remaining_skip_count_ = std::min(remaining_skip_count_, interval_ - 1);
  is_current_skipped_ = remaining_skip_count_ > 0;
  bool must_copy = false;
  if (*is_live_) {
    const std::lock_guard lock(mutex_);
    must_copy = std::ranges::count(frames_, true) >= max_camera_buffer_count;
    if (frames_.size() >= max_live_frame_count || (must_copy && !can_copy_)) {
      ++dropped_count_;
      has_dropped_ = true;
      return GST_PAD_PROBE_DROP;
    }
    is_current_skipped_ = is_current_skipped_ || !is_model_available(frame);
    if (!is_current_skipped_)
      submissions_.push_back({GST_BUFFER_PTS(frame), g_get_monotonic_time()});
    frames_.push_back(!must_copy);
    previous_pts_ = GST_BUFFER_PTS(frame);
  }
  remaining_skip_count_ =
      is_current_skipped_ ? std::max(remaining_skip_count_ - 1, 0) : interval_ - 1;
  if (must_copy) {
    frame = gst_buffer_copy_deep(own(frame).get());
    // A parent is the camera's buffer again.
    while (GstMeta* parent = gst_buffer_get_meta(frame, GST_PARENT_BUFFER_META_API_TYPE))
      gst_buffer_remove_meta(frame, parent);
  }
  if (std::exchange(has_dropped_, false)) {
    frame = gst_buffer_make_writable(frame);
    GST_BUFFER_FLAG_SET(frame, GST_BUFFER_FLAG_DISCONT);
  }
  GST_PAD_PROBE_INFO_DATA(info) = frame;
  return GST_PAD_PROBE_OK;
}

GstPadProbeReturn FrameGate::mark_skipped_frame(GstPad* pad, GstPadProbeInfo*) {
  if (is_current_skipped_) gst_pad_send_event(pad, make_skip_event());
  return GST_PAD_PROBE_OK;
}

GstPadProbeReturn FrameGate::drop_skipped_frame(GstPad*, GstPadProbeInfo*) {
  return is_current_skipped_ ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

GstPadProbeReturn FrameGate::handle_results(GstPad*, GstPadProbeInfo* info) {
  const std::lock_guard lock(mutex_);
  if (submissions_.empty()) return GST_PAD_PROBE_OK;
  GstClockTime pts = GST_CLOCK_TIME_NONE;
  if ((info->type & GST_PAD_PROBE_TYPE_BUFFER) != 0) {
    const std::optional<GeometryMeta> geometry =
        read_geometry_meta(GST_PAD_PROBE_INFO_BUFFER(info));
    if (geometry && geometry->first_index + std::ssize(geometry->roi_ids) < geometry->total)
      return GST_PAD_PROBE_OK;
    pts = GST_BUFFER_PTS(GST_PAD_PROBE_INFO_BUFFER(info));
  } else if (GstEvent* event = GST_PAD_PROBE_INFO_EVENT(info);
             GST_EVENT_TYPE(event) == GST_EVENT_GAP) {
    gst_event_parse_gap(event, &pts, nullptr);
  } else {
    return GST_PAD_PROBE_OK;
  }
  auto finished = std::ranges::find(submissions_, pts, &Submission::pts);
  if (finished == submissions_.end()) finished = submissions_.begin();
  const int64_t now = g_get_monotonic_time();
  model_time_ = std::max<int64_t>(now - finished->start_time, 1);
  submissions_.erase(submissions_.begin(), finished + 1);
  // The next frame has been waiting until now.
  if (!submissions_.empty()) submissions_.front().start_time = now;
  return GST_PAD_PROBE_OK;
}

GstPadProbeReturn FrameGate::handle_output(GstPad*, GstPadProbeInfo*) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_output_, true) && !frames_.empty()) frames_.pop_front();
  return GST_PAD_PROBE_OK;
}

}  // namespace tessera::gst
