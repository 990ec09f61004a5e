#include "results/result_queue.h"

#include <utility>

namespace tessera::gst {

FrameKey::FrameKey(GstClockTime timestamp, const GstSegment& segment) : pts(timestamp) {
  if (!GST_CLOCK_TIME_IS_VALID(pts)) return;
  guint64 magnitude = pts;
  const int sign =
      segment.format == GST_FORMAT_TIME
          ? gst_segment_to_running_time_full(&segment, GST_FORMAT_TIME, pts, &magnitude)
          : 1;
  running_time = sign * static_cast<int64_t>(std::min<guint64>(magnitude, INT64_MAX));
}

FrameKey::FrameKey(GstBuffer* buffer, const GstSegment& segment)
    : FrameKey(GST_BUFFER_PTS(buffer), segment) {
  offset = GST_BUFFER_OFFSET(buffer);
  is_discontinuous = GST_BUFFER_IS_DISCONT(buffer);
}

int FrameKey::compare(const FrameKey& other) const {
  if (GST_CLOCK_TIME_IS_VALID(pts) && GST_CLOCK_TIME_IS_VALID(other.pts)) {
    if (pts == other.pts) return 0;
    // Timestamps start again in a new segment, and running times do not.
    return std::pair(running_time, pts) < std::pair(other.running_time, other.pts) ? -1 : 1;
  }
  if (offset == GST_BUFFER_OFFSET_NONE || other.offset == GST_BUFFER_OFFSET_NONE ||
      offset == other.offset)
    return 0;
  return offset < other.offset ? -1 : 1;
}

void ResultQueue::clear() {
  entries_.clear();
  video_gaps_.clear();
  previous_frame_.reset();
  ambiguous_key_.reset();
  follows_gap_ = false;
  changed_.notify_all();
}

void ResultQueue::reset() {
  const std::lock_guard lock(mutex_);
  are_results_flushing_ = have_results_ended_ = is_video_flushing_ = has_video_ended_ = false;
  clear();
}

GstFlowReturn ResultQueue::push_batch(const FrameKey& key, BatchResults batch) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return entries_.size() < max_entry_count || are_results_flushing_ || has_video_ended_;
  });
  if (are_results_flushing_) return GST_FLOW_FLUSHING;
  // Results from before a flush that has not reached their branch are dropped too.
  if (has_video_ended_ || is_video_flushing_) return GST_FLOW_OK;
  Entry* const last = entries_.empty() ? nullptr : &entries_.back();
  if (last != nullptr && !last->is_complete() && last->key.compare(key) == 0 &&
      last->results->total == batch.total &&
      last->results->first_index + std::ssize(last->results->images) == batch.first_index) {
    last->has_loss |= key.is_discontinuous;
    std::ranges::move(batch.images, std::back_inserter(last->results->images));
  } else {
    const bool has_loss = batch.first_index != 0;
    entries_.push_back({key, std::move(batch), has_loss});
  }
  const bool is_decisive = entries_.size() > 1 || entries_[0].is_complete();
  lock.unlock();
  if (is_decisive) changed_.notify_all();
  return GST_FLOW_OK;
}

void ResultQueue::push_gap(const FrameKey& key) {
  std::unique_lock lock(mutex_);
  // The video's thread discards the gaps that both branches had, but only when it has a frame.
  if (entries_.empty() && !video_gaps_.empty() && video_gaps_.front() == key.pts)
    return video_gaps_.pop_front();
  changed_.wait(lock, [&] {
    return entries_.size() < max_entry_count || are_results_flushing_ || has_video_ended_;
  });
  if (!are_results_flushing_ && !has_video_ended_ && !is_video_flushing_) entries_.push_back({key});
  changed_.notify_all();
}

void ResultQueue::record_video_gap(GstClockTime timestamp) {
  const std::lock_guard lock(mutex_);
  if (video_gaps_.size() == max_gap_count) video_gaps_.pop_front();
  video_gaps_.push_back(timestamp);
  while (!entries_.empty() && !video_gaps_.empty() && !entries_[0].results &&
         entries_[0].key.pts == video_gaps_.front()) {
    entries_.pop_front();
    video_gaps_.pop_front();
  }
  changed_.notify_all();
}

void ResultQueue::set_results_ended(bool has_ended) {
  const std::lock_guard lock(mutex_);
  have_results_ended_ = has_ended;
  changed_.notify_all();
}

void ResultQueue::set_results_flushing(bool is_flushing) {
  const std::lock_guard lock(mutex_);
  are_results_flushing_ = is_flushing;
  have_results_ended_ = false;
  entries_.clear();
  changed_.notify_all();
}

void ResultQueue::set_video_ended(bool has_ended) {
  const std::lock_guard lock(mutex_);
  has_video_ended_ = has_ended;
  if (has_ended) clear();
}

void ResultQueue::set_video_flushing(bool is_flushing) {
  const std::lock_guard lock(mutex_);
  is_video_flushing_ = is_flushing;
  has_video_ended_ = false;
  if (is_flushing) clear();
}

void ResultQueue::mark_ambiguous(const FrameKey& key) {
  const std::lock_guard lock(mutex_);
  ambiguous_key_ = key;
}

auto ResultQueue::try_match(const FrameKey& frame) -> std::optional<Match> {
  if (is_video_flushing_) return Match{Outcome::flushing};
  for (; !entries_.empty(); entries_.pop_front()) {
    const Entry& entry = entries_.front();
    if (!entry.results && !video_gaps_.empty() && video_gaps_.front() == entry.key.pts) {
      video_gaps_.pop_front();
      continue;
    }
    const int order = entry.key.compare(frame);
    if (order > 0) return Match{Outcome::skipped};
    if (order < 0 || (ambiguous_key_ && ambiguous_key_->compare(frame) == 0)) continue;
    // A leaky queue flags the buffer after those that it drops. So does a transform after a gap.
    const bool has_lost_results =
        entry.key.is_discontinuous && !frame.is_discontinuous && !follows_gap_;
    const bool has_lost_frames =
        entry.results && frame.is_discontinuous && !entry.key.is_discontinuous && previous_frame_;
    const bool needs_next_entry = !entry.is_complete() || (has_lost_frames && frame.is_known());
    if (needs_next_entry && entries_.size() == 1 && !have_results_ended_) return std::nullopt;

    Entry taken = std::move(entries_.front());
    entries_.pop_front();
    follows_gap_ = !taken.results;
    if (follows_gap_) return Match{Outcome::skipped};
    video_gaps_.clear();
    const bool is_partial = taken.has_loss || !taken.is_complete();
    if (!is_partial && !has_lost_results && !has_lost_frames)
      return Match{Outcome::matched, std::move(*taken.results)};
    if (!frame.is_known() && previous_frame_) {
      throw_error(
          "a branch has lost buffers, and the frames have no timestamps or offsets to match "
          "their results by; set do-timestamp=true on the source");
    }
    if (is_partial || is_repeated(frame) ||
        (has_lost_frames && !entries_.empty() && entries_.front().key.compare(frame) == 0)) {
      ambiguous_key_ = frame;
      return Match{Outcome::skipped};
    }
    return Match{has_lost_results && previous_frame_ ? Outcome::unconfirmed : Outcome::matched,
                 std::move(*taken.results)};
  }
  const bool is_ambiguous = ambiguous_key_ && ambiguous_key_->compare(frame) == 0;
  return have_results_ended_ || is_ambiguous ? std::optional(Match{Outcome::skipped})
                                             : std::nullopt;
}

auto ResultQueue::wait_for_results(const FrameKey& frame) -> Match {
  std::unique_lock lock(mutex_);
  if (ambiguous_key_ && (!frame.is_known() || ambiguous_key_->compare(frame) != 0))
    ambiguous_key_.reset();
  for (;;) {
    const bool was_full = entries_.size() >= max_entry_count;
    std::optional<Match> match = try_match(frame);
    if (was_full) changed_.notify_all();
    if (match) {
      previous_frame_ = frame;
      return std::move(*match);
    }
    changed_.wait(lock);
  }
}

}  // namespace tessera::gst
