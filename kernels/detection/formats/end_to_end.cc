// Rows of x1, y1, x2, y2, score and class, from a model that needs no NMS.
#include "tessera/detection/formats.h"

namespace tessera::detection {

std::vector<Heads> match_end_to_end(const HeadProblem& problem) {
  const auto output = read_joined_output(problem, false);
  if (!output || output->table.get_channel_count() != 6 + output->extra_count) return {};
  const Head& table = output->table;
  Heads heads{.image_count = table.image_count,
              .levels = {{.cell_count = table.cell_count,
                          .box = table.field.slice(0, 4),
                          .scores = table.field.slice(4, 1),
                          .class_id = table.field.slice(5, 1)}},
              .decode_box = decode_corner_box,
              .score_kind = ScoreKind::probabilities,
              .unit_rule = UnitRule::normalized_or_pixels,
              .default_iou = 1,
              .is_typical = table.cell_count <= max_query_count};
  output->add_extras(problem, heads);
  return {heads};
}

}  // namespace tessera::detection
