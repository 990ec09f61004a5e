// GstAnalyticsRelationMeta, which GStreamer has from 1.24. In a build without it, a frame has none.
#pragma once

#include "meta/results.h"

namespace tessera::gst {

/// The meta's detections that are not also ROIs.
std::vector<ObjectResult> read_analytics_detections(GstBuffer* buffer);
/// Gives each object an id above 0 that no ROI has, and adds it to the meta under that id.
void add_analytics_detections(GstBuffer* buffer, std::vector<ObjectResult>& objects);
/// For the detection `id`, or for the frame if that is unset.
void add_analytics_class(GstBuffer* buffer, std::optional<int> id, const ClassResult& result);
void add_analytics_track(GstBuffer* buffer, int id, int track_id);

}  // namespace tessera::gst
