// SSD with decoded corners. The first class is the background.
#include "tessera/detection/formats.h"

namespace tessera::detection {

std::vector<Heads> match_ssd(const HeadProblem& problem) {
  std::optional<Heads> heads = read_scores_and_boxes(problem);
  if (!heads || heads->get_class_count() < 2) return {};
  heads->decode_box = decode_corner_box;
  heads->score_rule = ScoreRule::softmax;
  heads->leading_background_count = 1;
  const Level& level = heads->levels[0];
  const std::string name = text::lower(problem.tensors[level.scores.tensor].name);
  heads->is_typical = name != "logits" && (level.cell_count > max_query_count || name == "scores");
  return {*heads};
}

}  // namespace tessera::detection
