// The latency that a model adds to a live pipeline, which only running it can tell.
#pragma once

#include <mutex>

#include "core/owned.h"

namespace tessera::gst {

class LatencyEstimate {
 public:
  void reset() {
    const std::lock_guard lock(mutex_);
    upstream_ = GST_CLOCK_TIME_NONE;
    added_ = 0;
  }

  /// Adds the estimate to a query that upstream has answered.
  void update_query(GstQuery* query) {
    gboolean is_live = FALSE;
    GstClockTime minimum = 0;
    GstClockTime maximum = 0;
    gst_query_parse_latency(query, &is_live, &minimum, &maximum);
    const std::lock_guard lock(mutex_);
    upstream_ = is_live ? minimum : GST_CLOCK_TIME_NONE;
    gst_query_set_latency(query, is_live, minimum + added_,
                          GST_CLOCK_TIME_IS_VALID(maximum) ? maximum + added_ : maximum);
  }

  /// For results that have just arrived. Posts a latency message if they are later than estimated.
  void record_arrival(GstElement* element, int64_t running_time) {
    // An overloaded pipeline would otherwise raise it for ever.
    constexpr int64_t max_latency = 2 * GST_SECOND;
    std::unique_lock lock(mutex_);
    if (!GST_CLOCK_TIME_IS_VALID(upstream_) || running_time < 0) return;
    const GstClockTime now = gst_element_get_current_running_time(element);
    if (!GST_CLOCK_TIME_IS_VALID(now)) return;
    const int64_t delay = std::min(GST_CLOCK_DIFF(running_time + upstream_, now), max_latency);
    if (delay <= added_) return;
    added_ = delay + delay / 4;
    lock.unlock();
    gst_element_post_message(element, gst_message_new_latency(GST_OBJECT(element)));
  }

 private:
  std::mutex mutex_;
  /// Unset unless upstream is live.
  GstClockTime upstream_ = GST_CLOCK_TIME_NONE;
  int64_t added_ = 0;
};

}  // namespace tessera::gst
