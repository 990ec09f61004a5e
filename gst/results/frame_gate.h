// Decides which frames of a bin go to its model, and keeps a live camera from running out of
// buffers.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

#include "core/owned.h"

namespace tessera::gst {

/// It works through probes on the bin's children, which must not run after it is destroyed.
class FrameGate {
 public:
  struct Children {
    GstElement* tee;
    GstElement* video_queue;
    GstElement* model_queue;
    GstElement* annotate;
  };

  explicit FrameGate(const Children& children);

  /// For any thread. The model gets every nth frame.
  void set_interval(int interval) { interval_ = interval; }
  /// While no data flows.
  void reset();
  /// The frames since the start that were dropped, because too many were waiting for the model.
  uint64_t get_dropped_count() const { return dropped_count_; }

 private:
  struct Submission {
    GstClockTime pts;
    /// In microseconds.
    int64_t start_time;
  };

  template <GstPadProbeReturn (FrameGate::*Method)(GstPad*, GstPadProbeInfo*)>
  void add_probe(GstElement* element, const char* pad_name, int types);
  GstPadProbeReturn handle_input(GstPad* pad, GstPadProbeInfo* info);
  GstPadProbeReturn mark_skipped_frame(GstPad* pad, GstPadProbeInfo* info);
  GstPadProbeReturn drop_skipped_frame(GstPad* pad, GstPadProbeInfo* info);
  GstPadProbeReturn handle_results(GstPad* pad, GstPadProbeInfo* info);
  GstPadProbeReturn handle_output(GstPad* pad, GstPadProbeInfo* info);
  void query_liveness(GstPad* pad);
  /// With the mutex held.
  bool is_model_available(GstBuffer* frame) const;

  GstElement* video_queue_;
  std::atomic<int> interval_ = 1;
  std::atomic<uint64_t> dropped_count_ = 0;

  // For the input's thread.
  std::optional<bool> is_live_;
  bool can_copy_ = true;
  bool is_current_skipped_ = false;
  bool has_dropped_ = false;
  /// The frames to skip before the model is due.
  int remaining_skip_count_ = 0;
  GstClockTime previous_pts_ = GST_CLOCK_TIME_NONE;

  /// Guards the rest, which are used only for a live source.
  std::mutex mutex_;
  std::deque<Submission> submissions_;
  int64_t model_time_ = 0;
  /// Whether each frame in the bin is the camera's own buffer. The one that left last counts too,
  /// since downstream may still hold it.
  std::deque<bool> frames_;
  bool has_output_ = false;
};

}  // namespace tessera::gst
