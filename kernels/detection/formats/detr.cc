// Hugging Face's DETR and RT-DETR: logits, and a centre and size in 0..1, for each query.
#include "tessera/detection/formats.h"

namespace tessera::detection {
namespace {

std::optional<Heads> match_queries(const HeadProblem& problem) {
  std::optional<Heads> heads = read_scores_and_boxes(problem);
  if (!heads) return std::nullopt;
  heads->decode_box = decode_center_box;
  heads->score_kind = ScoreKind::logits;
  heads->default_iou = 1;
  const Level& level = heads->levels[0];
  const std::string name = text::lower(problem.tensors[level.scores.tensor].name);
  heads->is_typical = name == "logits" || (level.cell_count <= max_query_count && name != "scores");
  return heads;
}

}  // namespace

std::vector<Heads> match_detr(const HeadProblem& problem) {
  std::optional<Heads> heads = match_queries(problem);
  if (!heads || heads->get_class_count() < 2) return {};
  heads->score_rule = ScoreRule::softmax;
  heads->trailing_background_count = 1;
  return {*heads};
}

std::vector<Heads> match_rt_detr(const HeadProblem& problem) {
  std::optional<Heads> heads = match_queries(problem);
  if (!heads) return {};
  heads->score_rule = ScoreRule::every_class;
  return {*heads};
}

}  // namespace tessera::detection
