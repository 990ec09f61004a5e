// Where exceptions stop: none may cross a C frame.
#pragma once

#include <atomic>
#include <mutex>

#include "core/error.h"

namespace tessera::gst {

/// Posts an element's errors and warnings, from any thread.
class ErrorReporter {
 public:
  explicit ErrorReporter(GstElement* element) : element_(element) {}

  /// Runs `action`. If it throws, posts the error and returns false.
  template <typename Action>
  bool run_and_report(const Action& action) noexcept {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      post_error(error);
      return false;
    }
  }

  void post_warning(ErrorCode code, const Error& error) const;
  /// GStreamer retries what failed, so an error is not posted again until this is called.
  void clear_error() noexcept { has_error_.store(false, std::memory_order_relaxed); }

 private:
  void post_error(const std::exception& error) noexcept;

  GstElement* element_;
  std::atomic<bool> has_error_ = false;
  /// Guards `last_error_`. Never held while a message is posted.
  std::mutex mutex_;
  std::string last_error_;
};

}  // namespace tessera::gst
