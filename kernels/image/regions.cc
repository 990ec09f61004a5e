#include "tessera/image/regions.h"

#include <algorithm>
#include <cmath>

#include "tessera/image/geometry.h"
#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"

namespace tessera::image {
namespace {

/// The slices along one upright axis, by the rules of SAHI.
struct SliceAxis {
  SliceAxis(int64_t source_length, int64_t slice_length, double overlap)
      : length(std::min(slice_length, source_length)),
        last_offset(source_length - length),
        step(std::max<int64_t>(slice_length - static_cast<int64_t>(overlap * slice_length), 1)),
        count(ceil_div(last_offset, step) + 1) {}

  int64_t get_offset(int64_t index) const { return std::min(index * step, last_offset); }

  int64_t length;
  int64_t last_offset;
  int64_t step;
  int64_t count;
};

/// Far outside any frame, and small enough that sums cannot overflow.
constexpr int64_t max_roi_extent = int64_t{1} << 40;

int64_t round_roi_length(double length) {
  return std::llround(std::min(length, static_cast<double>(max_roi_extent)));
}

/// About the centre. An odd pixel goes after it.
void extend_axis(int64_t& start, int64_t& length, int64_t new_length) {
  if (new_length <= length) return;
  start -= (new_length - length) / 2;
  length = new_length;
}

}  // namespace

std::vector<Rect> list_slices(const Rect& source, Orientation orientation, ImageSize size,
                              double overlap) {
  const auto [flips_x, flips_y, transposes] = decompose_orientation(orientation);
  const Rect upright = transposes ? transpose_rect(source) : source;
  const SliceAxis columns(upright.width, size.width, overlap);
  const SliceAxis rows(upright.height, size.height, overlap);
  if (columns.count * rows.count > limits::slices) {
    throw_error("slice-size ", size.width, 'x', size.height, " with slice-overlap ", overlap,
                " gives ", columns.count * rows.count, " slices of ", upright.width, 'x',
                upright.height, " pixels, past the limit of ", limits::slices);
  }
  std::vector<Rect> slices;
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t column = 0; column < columns.count; ++column) {
      Rect slice{columns.get_offset(column), rows.get_offset(row), columns.length, rows.length};
      if (transposes) slice = transpose_rect(slice);
      slice.x = source.x + (flips_x ? source.width - slice.width - slice.x : slice.x);
      slice.y = source.y + (flips_y ? source.height - slice.height - slice.y : slice.y);
      slices.push_back(slice);
    }
  }
  return slices;
}

Rect expand_roi(const Rect& roi, double margin, bool makes_square,
                double pixel_aspect_ratio) noexcept {
  const auto clamp = [](int64_t value) {
    return std::clamp(value, -max_roi_extent, max_roi_extent);
  };
  Rect result{clamp(roi.x), clamp(roi.y), clamp(roi.width), clamp(roi.height)};
  if (result.empty()) return result;
  auto& [x, y, width, height] = result;
  extend_axis(x, width, width + 2 * round_roi_length(margin * width));
  extend_axis(y, height, height + 2 * round_roi_length(margin * height));
  if (!makes_square) return result;
  if (width * pixel_aspect_ratio < height) {
    extend_axis(x, width, round_roi_length(height / pixel_aspect_ratio));
  } else {
    extend_axis(y, height, round_roi_length(width * pixel_aspect_ratio));
  }
  return result;
}

}  // namespace tessera::image
