#include "tessera/tracking/matcher.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace tessera::tracking {
namespace matching {

/// A detection with a lower score is ignored, unless the threshold is lower too.
constexpr double min_score = 0.1;
/// Buffered IoU: each edge of both boxes moves outward by this fraction of their size.
constexpr double buffer_ratio = 0.15;
constexpr double min_high_score_similarity = 0.2;
constexpr double min_low_score_similarity = 0.5;
/// The fraction of its area at which a box counts as covered by another.
constexpr double min_covered_ratio = 0.7;
/// Bounds the time of the assignment when many boxes overlap.
constexpr size_t max_edges_per_track = 16;

/// IoU times the ratio of the heights, which separates objects at different distances.
static double compute_similarity(const Rectangle& a, const Rectangle& b) {
  return compute_iou(a, b) * std::min(a.get_height(), b.get_height()) /
         std::max(a.get_height(), b.get_height());
}

}  // namespace matching

bool is_valid(const Detection& detection) {
  return std::ranges::all_of(detection.box, [](float value) { return std::isfinite(value); }) &&
         std::isfinite(detection.score) && has_area(to_rectangle(detection));
}

void Matcher::set_detections(std::span<const Detection> detections, double threshold) {
  candidates_.clear();
  expanded_boxes_.clear();
  for (int32_t index = 0; index < std::ssize(detections); ++index) {
    const Detection& detection = detections[index];
    // Compared as floats, so that a score of 0.7f reaches a threshold of 0.7.
    const bool is_high = detection.score >= float(threshold);
    if (!is_valid(detection) || (!is_high && detection.score < matching::min_score)) continue;
    candidates_.push_back({detection, index, is_high ? ScoreRange::high : ScoreRange::low});
    expanded_boxes_.push_back(to_rectangle(detection).expand(matching::buffer_ratio));
  }
  index_.build(expanded_boxes_);
}

void Matcher::find_edges(const Query& query, ScoreRange score_range) {
  using namespace matching;
  const Rectangle expanded_box = query.box.expand(buffer_ratio);
  index_.find_overlaps(expanded_box, overlaps_);
  edges_.clear();
  for (const int32_t index : overlaps_) {
    const Candidate& candidate = candidates_[index];
    if (candidate.track_id || candidate.score_range != score_range ||
        candidate.detection.class_id != query.class_id) {
      continue;
    }
    // Without the lower bound, a score under the minimum similarity could never match.
    const double score = std::clamp(candidate.detection.score, 0.5f, 1.0f);
    const double weight = score_range == ScoreRange::high
                              ? score * compute_similarity(expanded_box, expanded_boxes_[index]) -
                                    min_high_score_similarity
                              : compute_similarity(query.box, to_rectangle(candidate.detection)) -
                                    min_low_score_similarity;
    if (weight > 0) edges_.push_back({index, weight});
  }
  if (edges_.size() > max_edges_per_track) {
    std::ranges::partial_sort(edges_, edges_.begin() + max_edges_per_track, std::greater(),
                              &Assignment::Edge::weight);
    edges_.resize(max_edges_per_track);
  }
}

void Matcher::match(std::span<Query> queries, ScoreRange score_range) {
  if (queries.empty()) return;
  assignment_.reset(std::ssize(candidates_));
  for (const Query& query : queries) {
    find_edges(query, score_range);
    assignment_.add_row(edges_);
  }
  for (int32_t row = 0; row < std::ssize(queries); ++row) {
    const int32_t column = assignment_.get_column(row);
    queries[row].candidate_index = column;
    if (column != Assignment::unmatched) candidates_[column].track_id = queries[row].track_id;
  }
}

bool Matcher::is_covered(const Candidate& candidate) {
  const Rectangle box = to_rectangle(candidate.detection);
  index_.find_overlaps(box, overlaps_);
  return std::ranges::any_of(overlaps_, [&](int32_t index) {
    const Candidate& other = candidates_[index];
    const Rectangle intersection = intersect_boxes(box, to_rectangle(other.detection));
    return other.track_id.value_or(0) != 0 &&
           other.detection.class_id == candidate.detection.class_id && has_area(intersection) &&
           intersection.get_area() > matching::min_covered_ratio * box.get_area();
  });
}

}  // namespace tessera::tracking
