#include "transform/drop_policy.h"

#include <utility>

namespace tessera::gst {
namespace {

constexpr int max_malformed_run_length = 30;

}  // namespace

void FrameDropPolicy::reset() noexcept {
  record_valid();
  count_ = 0;
  had_valid_frame_ = false;
}

void FrameDropPolicy::record_valid() noexcept {
  had_valid_frame_ = true;
  malformed_run_length_ = 0;
  is_in_corrupted_run_ = false;
}

void FrameDropPolicy::record_corrupted() {
  ++count_;
  last_cause_ = "it is flagged as corrupted";
  if (!std::exchange(is_in_corrupted_run_, true)) {
    reporter_.post_warning(GST_STREAM_ERROR_DECODE,
                           Error("dropping buffers while they are flagged as corrupted"));
  }
}

void FrameDropPolicy::record_malformed(const Error& cause) {
  ++count_;
  last_cause_ = cause.what();
  if (++malformed_run_length_ >= max_malformed_run_length) {
    throw_element_error(GST_STREAM_ERROR_DECODE, max_malformed_run_length,
                        " video frames in a row were broken; of the last, ", last_cause_);
  }
  reporter_.post_warning(
      GST_STREAM_ERROR_DECODE,
      Error("dropped a broken video frame: " + last_cause_, cause.get_location()));
}

void FrameDropPolicy::check_end_of_stream() const {
  if (had_valid_frame_ || count_ == 0 || malformed_run_length_ >= max_malformed_run_length) return;
  throw_element_error(GST_STREAM_ERROR_DECODE, "the stream had no good frame, and ", count_.load(),
                      " broken; of the last, ", last_cause_);
}

}  // namespace tessera::gst
