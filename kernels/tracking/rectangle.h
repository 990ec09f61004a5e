#pragma once

#include <algorithm>
#include <array>

namespace tessera::tracking {

/// An axis-aligned rectangle. No product of two float coordinates overflows or underflows a double.
struct Rectangle {
  double x1, y1, x2, y2;

  static Rectangle from_center(const std::array<double, 2>& center,
                               const std::array<double, 2>& size) {
    return {center[0] - size[0] / 2, center[1] - size[1] / 2, center[0] + size[0] / 2,
            center[1] + size[1] / 2};
  }

  std::array<double, 2> get_center() const { return {(x1 + x2) / 2, (y1 + y2) / 2}; }
  double get_width() const { return x2 - x1; }
  double get_height() const { return y2 - y1; }
  double get_area() const { return get_width() * get_height(); }

  /// Moves each edge outward by `ratio` times the width or the height.
  Rectangle expand(double ratio) const {
    const double x = ratio * get_width();
    const double y = ratio * get_height();
    return {x1 - x, y1 - y, x2 + x, y2 + y};
  }
};

/// The width or the height of the result is at most 0 if the boxes do not overlap.
inline Rectangle intersect_boxes(const Rectangle& a, const Rectangle& b) {
  return {std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
}

inline bool has_area(const Rectangle& box) {
  return std::min(box.get_width(), box.get_height()) > 0;
}

/// Intersection over union.
inline double compute_iou(const Rectangle& a, const Rectangle& b) {
  const Rectangle intersection = intersect_boxes(a, b);
  if (!has_area(intersection)) return 0;
  return intersection.get_area() / (a.get_area() + b.get_area() - intersection.get_area());
}

}  // namespace tessera::tracking
