// Decodes a detector's heads into boxes, keypoints and masks.
#pragma once

#include "tessera/ops/labels.h"
#include "tessera/ops/plan.h"
#include "tessera/tensor/decoding.h"

namespace tessera::ops::boxdec {

/// Each field is the property of the same name.
struct Params {
  /// In any type and layout, each with its own quantisation.
  std::vector<TensorSpec> inputs;
  /// Such as "yolov8". Empty: the only one that fits the inputs.
  std::string format = {};
  double threshold = 0.25;
  /// Default: the format's.
  std::optional<double> iou = {};
  bool class_agnostic = false;
  /// Numbers or labels. Empty: all.
  std::vector<std::string> classes = {};
  int64_t max_boxes = 300;
  ScoreKind scores = ScoreKind::automatic;
  BoxUnits box_units = BoxUnits::automatic;
  int64_t keypoints = 0;
  /// The channels of each keypoint: x and y, or those and a visibility. There is no such property.
  int64_t keypoint_size = 3;
  /// The width and height of each anchor, level by level.
  std::vector<double> anchors = {};
  std::optional<ImageSize> input_size = {};
  Labels labels = {};
  int max_parts = 1;
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

/// The outputs are `count` (int32 [N]) and `boxes` (float32 [N, K, 6]), then `keypoints` (float32
/// [N, K, P, 3]) and `instances` (uint16 [N, h, w]) if the model has them.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);

  std::string_view get_format() const noexcept;
};

/// `mappings` has one entry for each image in use; the other images get no boxes. If it is empty,
/// all images are decoded, and boxes stay unclipped in the input's pixels.
///
/// Unlike other ops, it can fail on the data: it throws an Error if the boxes prove to be
/// normalised and Params::input_size is unset, or if the scores look like coordinates.
TESSERA_API void run(const Plan& plan, std::span<const ConstTensorView> inputs,
                     std::span<const ImageMapping> mappings, std::span<const TensorView> outputs,
                     std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::boxdec
