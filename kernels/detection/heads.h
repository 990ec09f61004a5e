// What a head format says of a model's outputs. Each format's file fills this in from their shapes.
#pragma once

#include <cmath>

#include "tessera/tensor/decoding.h"
#include "tessera/transfer/matrix_reader.h"

namespace tessera::detection {

using transfer::IndexRange;
/// x1, y1, x2, y2.
using Corners = std::array<float, 4>;
/// x, y, visibility.
using Keypoint = std::array<float, 3>;

/// All that a format may read.
struct HeadProblem {
  std::vector<TensorSpec> tensors;
  std::optional<ImageSize> input_size;
  int64_t keypoint_count;
  /// The channels of each keypoint: 2, or 3 with its visibility.
  int64_t keypoint_size;
  /// Width, height, width and so on. Empty for the format's own.
  std::vector<double> anchors;
};

/// Some channels of some cells of a tensor, which is read as a matrix of cells by channels.
struct Field {
  size_t tensor = 0;
  std::optional<size_t> channel_axis = {};
  /// There are none in a field that the format lacks.
  IndexRange channels = {};
  /// Within each image.
  int64_t first_cell = 0;

  bool exists() const noexcept { return channels.count > 0; }
  /// `count` channels, from the field's channel `first`.
  Field slice(int64_t first, int64_t count) const noexcept {
    return {tensor, channel_axis, {channels.first + first, count}, first_cell};
  }
};

/// The cells that share a stride and an anchor, or else all rows of a model's decoded output.
struct Level {
  int64_t cell_count = 0;
  /// 0 if the cells are no grid.
  int64_t grid_width = 0;
  float stride = 0;
  std::array<float, 2> anchor = {};
  /// Four values, or the same number of bins for each.
  Field box = {};
  Field scores = {};
  Field objectness = {};
  /// Where the model has selected each cell's class.
  Field class_id = {};
  Field keypoints = {};
  Field coefficients = {};
};

/// What a format needs to decode the values of one cell.
struct Cell {
  const Level& level;
  float x;
  float y;
  /// The pixels in a unit of a decoded box: 1, or the input's width and height.
  float x_unit;
  float y_unit;
  bool has_logits;
  /// Under UnitRule::distances_or_pixels.
  bool has_pixel_boxes;
};

enum class ScoreRule : uint8_t {
  /// The best class, times any objectness.
  best_class,
  /// The square root of that.
  geometric_mean,
  /// The best class, after a softmax that includes the background.
  softmax,
  /// Every class of a cell is a candidate, and only as many as there are cells are kept.
  every_class,
};

/// What box-units selects between.
enum class UnitRule : uint8_t { none, normalized_or_pixels, distances_or_pixels };

struct Prototypes {
  Field field;
  int64_t width;
  int64_t height;
};

struct Heads {
  int64_t image_count = 1;
  /// By rising stride.
  std::vector<Level> levels = {};
  Corners (*decode_box)(const Cell& cell, const std::array<float, 4>& values) = nullptr;
  Keypoint (*decode_keypoint)(const Cell& cell, const Keypoint& values) = nullptr;
  int64_t keypoint_size = 3;
  ScoreRule score_rule = ScoreRule::best_class;
  /// What scores=auto means, if the format determines it.
  ScoreKind score_kind = ScoreKind::automatic;
  UnitRule unit_rule = UnitRule::none;
  /// Channels at the start and the end of Level::scores that are no object.
  int64_t leading_background_count = 0;
  int64_t trailing_background_count = 0;
  /// 1 if the model's output needs no NMS.
  double default_iou = 0.45;
  /// The number of valid cells, if the model states it.
  Field valid_count = {};
  std::optional<Prototypes> prototypes = {};
  /// Whether the shapes are those that the format's makers export, and not merely decodable.
  bool is_typical = true;
  /// Whether only the input's size, which is unknown, would give the grids.
  bool needs_input_size = false;

  /// As a labels file counts them. 0 if the heads do not tell.
  int64_t get_class_count() const noexcept {
    return levels[0].class_id.exists()
               ? 0
               : levels[0].scores.channels.count - trailing_background_count;
  }
  int64_t get_keypoint_count() const noexcept {
    return levels[0].keypoints.channels.count / keypoint_size;
  }
};

inline float compute_sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

inline Corners convert_center_box(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

// These decode what several formats share.

inline Corners decode_center_box(const Cell& cell, const std::array<float, 4>& values) {
  return convert_center_box(values[0] * cell.x_unit, values[1] * cell.y_unit,
                            values[2] * cell.x_unit, values[3] * cell.y_unit);
}

inline Corners decode_corner_box(const Cell& cell, const std::array<float, 4>& values) {
  return {values[0] * cell.x_unit, values[1] * cell.y_unit, values[2] * cell.x_unit,
          values[3] * cell.y_unit};
}

/// Left, top, right and bottom, in strides from a point that is `Halves` half cells into the cell.
template <int Halves>
Corners decode_distance_box(const Cell& cell, const std::array<float, 4>& values) {
  const float x = cell.x + 0.5F * Halves;
  const float y = cell.y + 0.5F * Halves;
  const float stride = cell.level.stride;
  return {(x - values[0]) * stride, (y - values[1]) * stride, (x + values[2]) * stride,
          (y + values[3]) * stride};
}

/// The centre's offset in the cell, and the logarithms of the size, in strides.
inline Corners decode_exponential_box(const Cell& cell, const std::array<float, 4>& values) {
  const float stride = cell.level.stride;
  return convert_center_box((values[0] + cell.x) * stride, (values[1] + cell.y) * stride,
                            std::exp(values[2]) * stride, std::exp(values[3]) * stride);
}

inline Keypoint decode_scaled_keypoint(const Cell& cell, const Keypoint& values) {
  return {values[0] * cell.x_unit, values[1] * cell.y_unit, values[2]};
}

}  // namespace tessera::detection
