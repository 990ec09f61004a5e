// Detectors' outputs decoded one cell at a time, from their makers' formulas.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>
#include <vector>

namespace tessera::reference {

enum class BoxRule : uint8_t {
  center,
  corners,
  corners_yx,
  distances_from_center,
  distances_from_corner,
  exponential,
  anchored,
};

/// The real values that a model gives for one cell or query.
struct DetectorCell {
  double x = 0;
  double y = 0;
  double stride = 0;
  std::array<double, 2> anchor = {};
  std::vector<double> box = {};
  std::vector<double> objectness = {};
  std::vector<double> scores = {};
  std::vector<double> class_id = {};
  std::vector<double> keypoints = {};
  std::vector<double> coefficients = {};
};

struct DetectorRules {
  std::string format;
  BoxRule box_rule = BoxRule::center;
  bool has_logits = false;
  /// The pixels in one unit of a decoded box.
  std::array<double, 2> unit = {1, 1};
  double threshold = 0.25;
  double iou = 1;
  bool is_class_agnostic = false;
  std::vector<int> classes = {};
  size_t max_box_count = 300;
};

struct DetectedBox {
  float score;
  int class_id;
  const DetectorCell* cell;
  std::array<double, 4> corners = {};
};

struct DetectedBoxes {
  std::vector<DetectedBox> boxes;
  /// Whether float32 rounding could change a decision.
  bool is_ambiguous = false;
};

inline float apply_sigmoid(double logit) { return 1 / (1 + std::exp(-static_cast<float>(logit))); }

inline std::array<double, 4> decode_corners(const DetectorRules& rules, const DetectorCell& cell) {
  std::array<double, 4> v{};
  const size_t bin_count = cell.box.size() / 4;
  for (size_t side = 0; side < 4; ++side) {
    const auto bins = std::span(cell.box).subspan(side * bin_count, bin_count);
    double sum = 0;
    for (size_t bin = 0; bin < bin_count; ++bin) {
      if (!std::isfinite(bins[bin])) return {};
      sum += std::exp(bins[bin]);
      v[side] += static_cast<double>(bin) * std::exp(bins[bin]);
    }
    v[side] = bin_count == 1 ? bins[0] : v[side] / sum;
  }
  const auto [u, w] = rules.unit;
  const double s = cell.stride;
  switch (rules.box_rule) {
    case BoxRule::corners:
      return {v[0] * u, v[1] * w, v[2] * u, v[3] * w};
    case BoxRule::corners_yx:
      return {v[1] * u, v[0] * w, v[3] * u, v[2] * w};
    case BoxRule::distances_from_center:
      for (size_t side = 0; side < 4; ++side) v[side] += side < 2 ? -0.5 : 0.5;
      [[fallthrough]];
    case BoxRule::distances_from_corner:
      return {(cell.x - v[0]) * s, (cell.y - v[1]) * s, (cell.x + v[2]) * s, (cell.y + v[3]) * s};
    case BoxRule::center:
      v = {v[0] * u, v[1] * w, v[2] * u, v[3] * w};
      break;
    case BoxRule::exponential:
      v = {(v[0] + cell.x) * s, (v[1] + cell.y) * s, std::exp(v[2]) * s, std::exp(v[3]) * s};
      break;
    case BoxRule::anchored:
      for (double& value : v) value = 2 * (rules.has_logits ? apply_sigmoid(value) : value);
      v = {(v[0] - 0.5 + cell.x) * s, (v[1] - 0.5 + cell.y) * s, v[2] * v[2] * cell.anchor[0],
           v[3] * v[3] * cell.anchor[1]};
      break;
  }
  return {v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2};
}

inline std::vector<double> decode_keypoints(const DetectorRules& rules, const DetectorCell& cell) {
  std::vector<double> points;
  const bool is_yunet = rules.format == "yunet";
  for (size_t i = 0; i < cell.keypoints.size(); i += is_yunet ? 2 : 3) {
    const double* const raw = &cell.keypoints[i];
    std::array<double, 3> point{};
    for (const size_t axis : {0, 1}) {
      const double index = axis == 0 ? cell.x : cell.y;
      point[axis] = cell.stride == 0      ? raw[axis] * rules.unit[axis]
                    : is_yunet            ? (raw[axis] + index) * cell.stride
                    : cell.box.size() > 4 ? (2 * raw[axis] + index) * cell.stride
                                          : (raw[axis] + index + 0.5) * cell.stride;
    }
    point[2] = is_yunet ? 1 : cell.stride == 0 ? raw[2] : apply_sigmoid(raw[2]);
    if (!std::isfinite(point[0] + point[1] + point[2])) point = {};
    points.append_range(point);
  }
  return points;
}

/// Best first, with scores in float32.
inline DetectedBoxes list_candidates(const DetectorRules& rules,
                                     std::span<const DetectorCell> cells) {
  const bool has_softmax = rules.has_logits && (rules.format == "ssd" || rules.format == "detr");
  const auto get_probability = [&](double value) {
    if (!std::isfinite(value)) return 0.0F;
    return rules.has_logits ? apply_sigmoid(value) : std::clamp<float>(value, 0, 1);
  };
  DetectedBoxes result;
  for (const DetectorCell& cell : cells) {
    const auto add_candidate = [&](float score, int class_id) {
      result.is_ambiguous |= std::abs(score - rules.threshold) < 1e-6;
      if (score > rules.threshold &&
          (rules.classes.empty() || std::ranges::contains(rules.classes, class_id))) {
        result.boxes.push_back({score, class_id, &cell});
      }
    };
    int best = -1;
    const int end = static_cast<int>(cell.scores.size()) - (rules.format == "detr" ? 1 : 0);
    for (int i = rules.format == "ssd" ? 1 : 0; i < end; ++i) {
      if (rules.format == "rt-detr") {
        add_candidate(get_probability(cell.scores[i]), i);
      } else if (!std::isnan(cell.scores[i]) && (best < 0 || cell.scores[i] > cell.scores[best])) {
        best = i;
      }
    }
    if (best < 0) continue;
    float score = get_probability(cell.scores[best]);
    if (has_softmax) {
      double sum = 0;
      for (const double logit : cell.scores) sum += std::exp(logit - cell.scores[best]);
      score = static_cast<float>(1 / sum);
    }
    if (!cell.objectness.empty()) score *= get_probability(cell.objectness[0]);
    if (rules.format == "yunet") score = std::sqrt(score);
    const double class_id = cell.class_id.empty() ? best : std::round(cell.class_id[0]);
    if (class_id >= 0 && class_id < 1e6) add_candidate(score, static_cast<int>(class_id));
  }
  std::ranges::stable_sort(
      result.boxes, {}, [](const DetectedBox& box) { return std::pair(-box.score, box.class_id); });
  for (size_t i = 1; has_softmax && i < result.boxes.size(); ++i)
    result.is_ambiguous |= result.boxes[i - 1].score - result.boxes[i].score < 1e-6;
  result.boxes.resize(std::min(result.boxes.size(), cells.size()));
  return result;
}

/// Greedy NMS, in the input's pixels.
inline DetectedBoxes detect_boxes(const DetectorRules& rules, std::span<const DetectorCell> cells) {
  const DetectedBoxes candidates = list_candidates(rules, cells);
  DetectedBoxes result{{}, candidates.is_ambiguous};
  for (DetectedBox box : candidates.boxes) {
    const auto& a = box.corners = decode_corners(rules, *box.cell);
    const double side = std::min(a[2] - a[0], a[3] - a[1]);
    result.is_ambiguous |= side != 0 && std::abs(side) < 1e-3;
    const auto suppresses = [&](const DetectedBox& kept) {
      if (kept.class_id != box.class_id && !rules.is_class_agnostic) return false;
      const auto& b = kept.corners;
      const double shared = std::max(std::min(a[2], b[2]) - std::max(a[0], b[0]), 0.0) *
                            std::max(std::min(a[3], b[3]) - std::max(a[1], b[1]), 0.0);
      const double iou =
          shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
      result.is_ambiguous |= std::abs(iou - rules.iou) < 1e-5;
      return iou > rules.iou;
    };
    if (side > 0 && (rules.iou == 1 || std::ranges::none_of(result.boxes, suppresses)))
      result.boxes.push_back(box);
    if (result.boxes.size() == rules.max_box_count) break;
  }
  return result;
}

/// 1 + the index of the first box whose mask covers the point, or 0; -1 if rounding could decide.
inline int find_instance(std::span<const DetectedBox> boxes, double x, double y,
                         std::span<const double> prototypes) {
  for (int instance = 1; const DetectedBox& box : boxes) {
    const auto& [x1, y1, x2, y2] = box.corners;
    const double margin = std::min({x - x1, y - y1, x2 - x, y2 - y});
    double sum = 0;
    for (size_t i = 0; i < prototypes.size(); ++i) sum += prototypes[i] * box.cell->coefficients[i];
    if (std::abs(margin) < 1e-3 || (margin > 0 && std::abs(sum) < 1e-4)) return -1;
    if (margin > 0 && sum > 0) return instance;
    ++instance;
  }
  return 0;
}

}  // namespace tessera::reference
