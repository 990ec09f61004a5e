// For the elements that add to results which a frame already has.
#pragma once

#include <gst/video/video.h>

#include <set>
#include <span>

#include "meta/results.h"

namespace tessera::gst {

inline constexpr char result_meta_name[] = "TesseraResultMeta";

std::vector<GstVideoRegionOfInterestMeta*> list_rois(GstBuffer* buffer);
/// The ROIs' ids, and 0.
std::set<int> list_reserved_ids(GstBuffer* buffer);
/// The pixels that `box` touches, from 0 on.
Rect round_outward(const std::array<double, 4>& box);
/// Some detectors store an x or a y that is left of the frame, or above it, as a wrapped negative.
inline Rect get_roi_rect(const GstVideoRegionOfInterestMeta* roi) {
  return {static_cast<int32_t>(roi->x), static_cast<int32_t>(roi->y), roi->w, roi->h};
}
/// x1, y1, x2 and y2 of get_roi_rect().
std::array<double, 4> get_roi_box(const GstVideoRegionOfInterestMeta* roi);
ObjectResult read_object(const GstVideoRegionOfInterestMeta* roi, ImageSize frame_size);
/// 0 for none.
int read_track_id(GstVideoRegionOfInterestMeta* roi);
/// Nothing if no Tessera element has annotated the frame.
std::optional<ResultState> read_result_state(GstBuffer* buffer);

/// Adds an ROI for each detection that only a GstAnalyticsRelationMeta has.
void import_detections(GstBuffer* buffer, ImageSize frame_size);
void set_track_id(GstVideoRegionOfInterestMeta* roi, int track_id);
void add_classes(GstVideoRegionOfInterestMeta* roi, std::span<const ClassResult> classes);
void add_mask(GstVideoRegionOfInterestMeta* roi, const Mask& mask);

}  // namespace tessera::gst
