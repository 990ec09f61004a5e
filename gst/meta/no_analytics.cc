// analytics.h, for a GStreamer without the analytics library.
#include "meta/analytics.h"
#include "meta/result_params.h"

namespace tessera::gst {

std::vector<ObjectResult> read_analytics_detections(GstBuffer*) { return {}; }

void add_analytics_detections(GstBuffer* buffer, std::vector<ObjectResult>& objects) {
  const std::set<int> used_ids = list_reserved_ids(buffer);
  for (int id = 0; ObjectResult& object : objects) {
    while (used_ids.contains(id)) ++id;
    object.id = id++;
  }
}

void add_analytics_class(GstBuffer*, std::optional<int>, const ClassResult&) {}

void add_analytics_track(GstBuffer*, int, int) {}

}  // namespace tessera::gst
