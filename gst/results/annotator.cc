#include "results/annotator.h"

#include <ranges>

#include "meta/analytics.h"
#include "results/merge_slices.h"

namespace tessera::gst {
namespace {

using Roi = GstVideoRegionOfInterestMeta;

/// Finds the ROI of each image. Other producers may give all of their ROIs the id 0.
class RoiMatcher {
 public:
  explicit RoiMatcher(GstBuffer* frame) {
    for (Roi* roi : list_rois(frame)) unmatched_.emplace(roi->id, roi);
  }

  /// Of the unmatched ROIs with the image's id, the first that overlaps its source most. Or null.
  Roi* take_roi(const ImageResults& image) {
    const auto [first, end] = unmatched_.equal_range(image.roi_id);
    auto best = first;
    double best_iou = -1;
    for (auto entry = first; entry != end && best_iou < 0.999; ++entry) {
      const double iou = compute_iou(get_roi_box(entry->second), image.source);
      if (iou > best_iou) std::tie(best, best_iou) = std::pair(entry, iou);
    }
    return first == end ? nullptr : unmatched_.extract(best).mapped();
  }

 private:
  static double compute_iou(const std::array<double, 4>& roi, const std::array<double, 4>& box) {
    const double shared = std::max(std::min(roi[2], box[2]) - std::max(roi[0], box[0]), 0.0) *
                          std::max(std::min(roi[3], box[3]) - std::max(roi[1], box[1]), 0.0);
    return shared / std::max((roi[2] - roi[0]) * (roi[3] - roi[1]) +
                                 (box[2] - box[0]) * (box[3] - box[1]) - shared,
                             1.0);
  }

  std::multimap<int, Roi*> unmatched_;
};

void classify_roi(GstBuffer* frame, Roi* roi, const std::vector<ClassResult>& classes) {
  add_classes(roi, classes);
  if (!classes.empty()) add_analytics_class(frame, roi->id, classes[0]);
}

}  // namespace

FrameResults Annotator::distribute_results(GstBuffer* frame, ImageSize frame_size,
                                           BatchResults& batch, const Params& params,
                                           std::set<int>& classified_tracks) {
  FrameResults results{ResultState::fresh};
  std::vector<ImageResults>& images = batch.images;
  if (std::ranges::all_of(images, [](const ImageResults& image) { return image.roi_id == -1; })) {
    is_detector_ = batch.has_boxes;
    // With slices, the last image is the whole region.
    results.classes = std::move(images.back().classes);
    results.class_map = std::move(images.back().class_map);
    results.objects =
        images.size() > 1 ? merge_slices(images, params.merge_iou) : std::move(images[0].objects);
    return results;
  }
  is_detector_ = false;
  import_detections(frame, frame_size);
  RoiMatcher matcher(frame);
  for (ImageResults& image : images) {
    if (image.source == std::array<double, 4>{}) continue;
    Roi* const roi = matcher.take_roi(image);
    if (roi == nullptr)
      throw_error("the results are for the ROI with id ", image.roi_id,
                  ", which the video's frame lacks");
    classify_roi(frame, roi, image.classes);
    if (image.class_map) add_mask(roi, *image.class_map);
    for (ObjectResult& object : image.objects) {
      object.parent_id = roi->id;
      results.objects.push_back(std::move(object));
    }
    const int track_id = params.hold_track_classes ? read_track_id(roi) : 0;
    if (track_id == 0 || image.classes.empty()) continue;
    classified_tracks.insert(track_id);
    track_classes_[track_id] = {std::move(image.classes), frame_count_};
  }
  return results;
}

void Annotator::repeat_track_classes(GstBuffer* frame, const std::set<int>& classified_tracks) {
  // A lost track may return, but not after this many frames.
  constexpr int64_t max_absent_frame_count = 1024;
  for (Roi* roi : list_rois(frame)) {
    const auto track = track_classes_.find(read_track_id(roi));
    if (track == track_classes_.end() || classified_tracks.contains(track->first)) continue;
    classify_roi(frame, roi, track->second.classes);
    track->second.last_frame = frame_count_;
  }
  if (frame_count_ % max_absent_frame_count != 0) return;
  std::erase_if(track_classes_, [&](const auto& track) {
    return frame_count_ - track.second.last_frame > max_absent_frame_count;
  });
}

void Annotator::annotate_frame(GstBuffer* frame, ImageSize frame_size,
                               std::optional<BatchResults> batch, const Params& params) {
  ++frame_count_;
  FrameResults results;
  std::set<int> classified_tracks;
  if (batch) {
    if (const ImageSize source = batch->source_size.value_or(frame_size); source != frame_size) {
      throw_error("the results are for a ", source.width, 'x', source.height,
                  " frame, but the video is ", frame_size.width, 'x', frame_size.height,
                  "; do not crop or scale one branch, but set region on preproc");
    }
    const bool is_whole_frame = batch->images[0].roi_id == -1;
    results = distribute_results(frame, frame_size, *batch, params, classified_tracks);
    held_.reset();
    if (params.hold && is_whole_frame) held_.emplace(frame_size, results);
  } else if (params.hold && held_ && held_->first == frame_size) {
    results = held_->second;
    results.state = ResultState::held;
  }
  if (!track_classes_.empty()) repeat_track_classes(frame, classified_tracks);
  // A later stage leaves the state that the detector set.
  if (!is_detector_) results.state = read_result_state(frame).value_or(results.state);
  add_analytics_detections(frame, results.objects);
  if (!results.classes.empty()) add_analytics_class(frame, {}, results.classes[0]);
  add_results(frame, frame_size, results);
}

}  // namespace tessera::gst
