#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tessera/tracking/assignment.h"
#include "tessera/tracking/overlap_index.h"
#include "tessera/tracking/tracker.h"

namespace tessera::tracking {

inline Rectangle to_rectangle(const Detection& detection) {
  return {detection.box[0], detection.box[1], detection.box[2], detection.box[3]};
}

/// Whether the box and the score are finite, and the box has an area.
bool is_valid(const Detection& detection);

/// Matches the predicted boxes of tracks to the detections of one frame, in several passes.
class Matcher {
 public:
  enum class ScoreRange : uint8_t { high, low };
  /// A detection that is valid, and whose score is high enough to continue a track.
  struct Candidate {
    Detection detection;
    /// In the argument of set_detections().
    int32_t input_index;
    ScoreRange score_range;
    /// The id of the track that it continues, which is 0 for an unconfirmed track.
    std::optional<int64_t> track_id = {};
  };
  struct Query {
    Rectangle box;
    int32_t class_id;
    int64_t track_id;
    /// The caller's index of the track.
    int32_t track_index;
    /// Set by match(): an index in get_candidates(), or Assignment::unmatched.
    int32_t candidate_index = Assignment::unmatched;
  };

  /// Starts a frame. A score of at least `threshold` is high.
  void set_detections(std::span<const Detection> detections, double threshold);
  std::span<const Candidate> get_candidates() const { return candidates_; }

  /// One pass, which assigns to `queries` the candidates in `score_range` that have no track.
  void match(std::span<Query> queries, ScoreRange score_range);

  /// Whether most of the box of a candidate with no confirmed track lies within that of a candidate
  /// of the same class that has one. It is then probably a second detection of the same object.
  bool is_covered(const Candidate& candidate);

 private:
  void find_edges(const Query& query, ScoreRange score_range);

  std::vector<Candidate> candidates_;
  std::vector<Rectangle> expanded_boxes_;
  OverlapIndex index_;
  Assignment assignment_;
  std::vector<int32_t> overlaps_;
  std::vector<Assignment::Edge> edges_;
};

}  // namespace tessera::tracking
