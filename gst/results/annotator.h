// Attaches one model's results to frames.
#pragma once

#include <map>

#include "meta/result_params.h"
#include "results/result_tensors.h"

namespace tessera::gst {

class Annotator {
 public:
  struct Params {
    bool hold = false;
    bool hold_track_classes = false;
    double merge_iou = 0.45;
    bool post_messages = false;
  };

  /// `batch` is all of the frame's images, or nothing if the model skipped it. Throws an Error if
  /// the results are for a frame of another size.
  void annotate_frame(GstBuffer* frame, ImageSize frame_size, std::optional<BatchResults> batch,
                      const Params& params);
  /// Forgets what `hold` and `hold_track_classes` would repeat.
  void reset() { *this = {}; }

 private:
  struct TrackClasses {
    std::vector<ClassResult> classes;
    int64_t last_frame;
  };

  /// Adds classes and masks to their ROIs, and returns the rest.
  FrameResults distribute_results(GstBuffer* frame, ImageSize frame_size, BatchResults& batch,
                                  const Params& params, std::set<int>& classified_tracks);
  void repeat_track_classes(GstBuffer* frame, const std::set<int>& classified_tracks);

  std::optional<std::pair<ImageSize, FrameResults>> held_;
  /// Whether the latest results were the boxes of a whole frame.
  bool is_detector_ = false;
  std::map<int, TrackClasses> track_classes_;
  int64_t frame_count_ = 0;
};

}  // namespace tessera::gst
