// The four outputs of TFLite_Detection_PostProcess.
#include "tessera/detection/formats.h"

namespace tessera::detection {
namespace {

Corners decode_tflite_box(const Cell& cell, const std::array<float, 4>& values) {
  return decode_corner_box(cell, {values[1], values[0], values[3], values[2]});
}

}  // namespace

std::vector<Heads> match_tflite(const HeadProblem& problem) {
  if (problem.tensors.size() != 4) return {};
  // The tensors with the boxes, classes, scores and count, in TensorFlow 1 and 2.
  for (const auto [boxes, classes, scores, count] :
       {std::array<size_t, 4>{0, 1, 2, 3}, {1, 3, 0, 2}}) {
    const std::optional<Head> table = read_table(problem, boxes);
    if (!table || table->get_channel_count() != 4) continue;
    const auto has_values = [&](size_t tensor, int64_t per_image) {
      return problem.tensors[tensor].shape.elements() == table->image_count * per_image;
    };
    if (!has_values(classes, table->cell_count) || !has_values(scores, table->cell_count) ||
        !has_values(count, 1)) {
      continue;
    }
    return {{.image_count = table->image_count,
             .levels = {{.cell_count = table->cell_count,
                         .box = table->field,
                         .scores = {scores, {}, {0, 1}},
                         .class_id = {classes, {}, {0, 1}}}},
             .decode_box = decode_tflite_box,
             .score_kind = ScoreKind::probabilities,
             .unit_rule = UnitRule::normalized_or_pixels,
             .default_iou = 1,
             .valid_count = {count, {}, {0, 1}}}};
  }
  return {};
}

}  // namespace tessera::detection
