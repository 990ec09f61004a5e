// The value types of the decoders.
#pragma once

#include <array>
#include <cstdint>

#include "tessera/tensor/frame.h"
#include "tessera/tensor/resize.h"

namespace tessera {

/// What a model's scores are. With `logits`, topk applies a softmax; `sigmoid` is for topk alone.
enum class ScoreKind : uint8_t { automatic, logits, probabilities, sigmoid };
enum class BoxUnits : uint8_t { automatic, pixels, normalized };

/// Where one image of a model's input came from, as preproc's Plan gives it.
struct ImageMapping {
  /// Row-major 2x3: from the image's (x, y, 1) to the frame's (x, y).
  std::array<double, 6> matrix{1, 0, 0, 0, 1, 0};
  /// The part of the image that is not border.
  Rect content = {};

  std::array<double, 2> map_point(double x, double y) const noexcept {
    return {matrix[0] * x + matrix[1] * y + matrix[2], matrix[3] * x + matrix[4] * y + matrix[5]};
  }
};

}  // namespace tessera
