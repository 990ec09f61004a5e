// Pairs each frame with its own results, which arrive on another thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "results/result_tensors.h"

namespace tessera::gst {

/// What tells one frame from another, in both branches of a tee.
struct FrameKey {
  FrameKey() = default;
  FrameKey(GstClockTime timestamp, const GstSegment& segment);
  FrameKey(GstBuffer* buffer, const GstSegment& segment);

  /// As strcmp(), by timestamp or else by offset. Frames that have neither are all equal.
  int compare(const FrameKey& other) const;
  bool is_known() const { return GST_CLOCK_TIME_IS_VALID(pts) || offset != GST_BUFFER_OFFSET_NONE; }

  GstClockTime pts = GST_CLOCK_TIME_NONE;
  int64_t running_time = 0;
  guint64 offset = GST_BUFFER_OFFSET_NONE;
  bool is_discontinuous = false;
};

class ResultQueue {
 public:
  enum class Outcome : uint8_t {
    matched,
    skipped,
    /// Results have been lost, so these are this frame's only if the next has another key.
    unconfirmed,
    flushing,
  };
  struct Match {
    Outcome outcome;
    BatchResults results = {};
  };

  void reset();

  // For the results' thread.
  /// Waits while the queue is full.
  GstFlowReturn push_batch(const FrameKey& key, BatchResults batch);
  void push_gap(const FrameKey& key);
  void set_results_ended(bool has_ended);
  void set_results_flushing(bool is_flushing);

  // For the video's thread.
  /// Waits for the results of `frame`, or for proof that it has none. Throws an Error if buffers
  /// were lost and frames have no key.
  Match wait_for_results(const FrameKey& frame);
  /// No frame with this key gets results.
  void mark_ambiguous(const FrameKey& key);
  /// The same gap comes through the other branch, where it stands for no frame.
  void record_video_gap(GstClockTime timestamp);
  void set_video_ended(bool has_ended);
  void set_video_flushing(bool is_flushing);

 private:
  static constexpr size_t max_entry_count = 64;
  /// A runtime may discard gaps, which then accumulate until the next frame.
  static constexpr size_t max_gap_count = 1 << 16;

  struct Entry {
    FrameKey key;
    /// Unset for a gap.
    std::optional<BatchResults> results = {};
    /// Whether an image is missing.
    bool has_loss = false;

    bool is_complete() const {
      return !results || results->first_index + std::ssize(results->images) >= results->total;
    }
  };

  /// Nothing if more results must arrive first.
  std::optional<Match> try_match(const FrameKey& frame);
  bool is_repeated(const FrameKey& frame) const {
    return previous_frame_ && previous_frame_->compare(frame) == 0;
  }
  void clear();

  /// Guards all below. Never held while a buffer or a message is sent.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  std::deque<GstClockTime> video_gaps_;
  std::optional<FrameKey> previous_frame_;
  std::optional<FrameKey> ambiguous_key_;
  bool follows_gap_ = false;
  bool are_results_flushing_ = false;
  bool have_results_ended_ = false;
  bool is_video_flushing_ = false;
  bool has_video_ended_ = false;
};

}  // namespace tessera::gst
