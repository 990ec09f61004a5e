// Keeps the streams of one flushing seek level until each has restarted.
//
// A pipeline seeks its sinks one after another, and none plays until all have prerolled. A stream
// that restarted early would fill its queue, and so block the one thread that serves the others.
#pragma once

#include <gst/gst.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

namespace tessera::gst::batch {

class SeekBarrier {
 public:
  /// Calls `push_seek`, which sends the seek with `seqnum` to one of `stream_count` streams.
  template <typename PushSeek>
  bool run_seek(int stream, int64_t stream_count, guint32 seqnum, const PushSeek& push_seek) {
    update([&] {
      seeks_[stream] = {seqnum};
      if (std::exchange(last_seqnum_, seqnum) != seqnum) unseeked_count_ = stream_count;
      --unseeked_count_;
    });
    const bool has_succeeded = push_seek();
    update([&] {
      // The seek does not flush, or a source that feeds several streams has already flushed.
      std::erase_if(seeks_, [&](const auto& entry) {
        return entry.first == stream && entry.second.phase == Phase::requested;
      });
      last_seek_time_ = Clock::now();
    });
    return has_succeeded;
  }

  void record_flush(int stream) {
    update([&] {
      if (const auto found = seeks_.find(stream); found != seeks_.end())
        found->second.phase = Phase::flushed;
    });
  }

  /// For a gap or EOS.
  void record_no_input(int stream) {
    update([&] {
      if (const auto found = seeks_.find(stream);
          found != seeks_.end() && found->second.phase == Phase::flushed)
        found->second.phase = Phase::restarted;
    });
  }

  void remove_stream(int stream) {
    update([&] { seeks_.erase(stream); });
  }

  void clear() {
    update([&] { seeks_.clear(); });
  }

  /// The first input after a seek passes at once. The next waits for the other streams' first.
  void wait_before_input(int stream) {
    std::unique_lock lock(mutex_);
    for (auto found = seeks_.find(stream); found != seeks_.end(); found = seeks_.find(stream)) {
      Seek& seek = found->second;
      if (seek.phase == Phase::flushed) {
        seek.phase = Phase::restarted;
        last_seek_time_ = Clock::now();
        return condition_.notify_all();
      }
      if (seek.phase == Phase::requested) return;
      const bool is_waiting_for_stream = std::ranges::any_of(seeks_, [&](const auto& other) {
        return other.second.seqnum == seek.seqnum && other.second.phase != Phase::restarted;
      });
      const Clock::time_point deadline =
          last_seek_time_ + (is_waiting_for_stream ? restart_timeout : next_seek_timeout);
      if ((!is_waiting_for_stream && unseeked_count_ <= 0) || Clock::now() >= deadline)
        return void(seeks_.erase(found));
      condition_.wait_until(lock, deadline);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// For the same seek to reach the next stream, and for a stream to restart.
  static constexpr std::chrono::milliseconds next_seek_timeout{250}, restart_timeout{5000};

  enum class Phase : uint8_t { requested, flushed, restarted };
  struct Seek {
    guint32 seqnum;
    Phase phase = Phase::requested;
  };

  template <typename Action>
  void update(const Action& action) {
    const std::lock_guard lock(mutex_);
    action();
    condition_.notify_all();
  }

  /// Never held during a call to another element.
  std::mutex mutex_;
  std::condition_variable condition_;
  std::map<int, Seek> seeks_;
  Clock::time_point last_seek_time_;
  guint32 last_seqnum_ = GST_SEQNUM_INVALID;
  /// The streams that the last seek has not reached.
  int64_t unseeked_count_ = 0;
};

}  // namespace tessera::gst::batch
