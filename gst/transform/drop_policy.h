#pragma once

#include <atomic>

#include "core/error_reporter.h"

namespace tessera::gst {

/// Counts the input buffers that give no output, and decides when they end the stream. All methods
/// but get_count() are for the streaming thread.
class FrameDropPolicy {
 public:
  explicit FrameDropPolicy(const ErrorReporter& reporter) : reporter_(reporter) {}

  uint64_t get_count() const noexcept { return count_; }
  void reset() noexcept;

  void record_valid() noexcept;
  /// For a buffer that upstream flagged as corrupted, as a decoder does until a keyframe. Any
  /// number may follow each other, with one warning for each run.
  void record_corrupted();
  /// Warns, or throws an Error if too many frames in a row were malformed.
  void record_malformed(const Error& cause);
  /// Throws an Error if the stream had buffers, and all were dropped.
  void check_end_of_stream() const;

 private:
  const ErrorReporter& reporter_;
  std::atomic<uint64_t> count_ = 0;
  int malformed_run_length_ = 0;
  bool is_in_corrupted_run_ = false;
  bool had_valid_frame_ = false;
  std::string last_cause_;
};

}  // namespace tessera::gst
