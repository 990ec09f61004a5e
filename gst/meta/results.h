// A frame's results, as its metas hold them.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/owned.h"
#include "tessera/tensor/decoding.h"

namespace tessera::gst {

struct ClassResult {
  int class_id;
  std::string label;
  double score;
};

/// An image of class numbers, or of 0 and 1 for one object.
struct Mask {
  int width = 0;
  int height = 0;
  /// 1, or 2 above 256 classes.
  int pixel_bytes = 1;
  /// Row-major 2x3: from the mask's (x, y, 1) to the frame's (x, y), both at pixel edges.
  std::array<double, 6> matrix = {};
  /// Rows are back to back.
  std::shared_ptr<GBytes> pixels = {};
};

struct ObjectResult {
  int id = 0;
  /// 0 for none.
  int parent_id = 0;
  /// -1 for an ROI with no `detection` params, whose score is 1.
  int class_id = -1;
  std::string label = {};
  double score = 1;
  /// x1, y1, x2, y2 in the frame.
  std::array<double, 4> box = {};
  /// 0 for none.
  int track_id = 0;
  /// x, y and visibility.
  std::vector<std::array<double, 3>> keypoints = {};
  /// For each classifier in turn, best first.
  std::vector<ClassResult> classes = {};
  std::optional<Mask> mask = {};
};

enum class ResultState : uint8_t { fresh, skipped, held, predicted };
std::string_view name_of(ResultState state);

struct FrameResults {
  ResultState state = ResultState::skipped;
  std::vector<ObjectResult> objects = {};
  std::vector<ClassResult> classes = {};
  /// From semantic segmentation. Class 0 is the background.
  std::optional<Mask> class_map = {};
};

/// When the plugin loads.
void register_result_meta();

/// `frame_size` is that of the video caps. It reads the ROIs of any producer, with or without
/// params.
FrameResults read_results(GstBuffer* buffer, ImageSize frame_size);

/// Adds the objects, whose ids must be unused, and the classes. Replaces the state, and any class
/// map.
void add_results(GstBuffer* buffer, ImageSize frame_size, const FrameResults& results);

}  // namespace tessera::gst
