#include "tessera/tracking/overlap_index.h"

#include <cmath>
#include <numeric>

namespace tessera::tracking {

OverlapIndex::Axis OverlapIndex::Axis::create(double low, double high, double mean_size,
                                              size_t box_count) {
  // The grid has at most four cells for each box.
  const double max_cell_count = 2 * std::sqrt(double(box_count));
  const double cell_size = std::max(mean_size, (high - low) / max_cell_count);
  return {.origin = low,
          .cells_per_unit = 1 / cell_size,
          .max_size = 2 * cell_size,
          .cell_count = int32_t(std::min((high - low) / cell_size + 1, max_cell_count))};
}

int32_t OverlapIndex::Axis::get_cell(double coordinate) const {
  return int32_t(std::clamp((coordinate - origin) * cells_per_unit, 0.0, cell_count - 1.0));
}

int32_t OverlapIndex::get_bucket(const Rectangle& box) const {
  if (box.get_width() > x_.max_size || box.get_height() > y_.max_size) {
    return get_oversized_bucket();
  }
  return y_.get_cell(box.y1) * x_.cell_count + x_.get_cell(box.x1);
}

void OverlapIndex::build(std::span<const Rectangle> boxes) {
  x_ = y_ = {};
  if (!boxes.empty()) {
    Rectangle corners{INFINITY, INFINITY, -INFINITY, -INFINITY};
    double width_sum = 0;
    double height_sum = 0;
    for (const Rectangle& box : boxes) {
      corners = {std::min(corners.x1, box.x1), std::min(corners.y1, box.y1),
                 std::max(corners.x2, box.x1), std::max(corners.y2, box.y1)};
      width_sum += box.get_width();
      height_sum += box.get_height();
    }
    x_ = Axis::create(corners.x1, corners.x2, width_sum / boxes.size(), boxes.size());
    y_ = Axis::create(corners.y1, corners.y2, height_sum / boxes.size(), boxes.size());
  }

  // A counting sort. Each offset starts at the end of its bucket, and is decremented to its start.
  offsets_.clear();
  offsets_.resize(get_oversized_bucket() + 2);
  for (const Rectangle& box : boxes) ++offsets_[get_bucket(box)];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  entries_.resize(boxes.size());
  for (int32_t index = std::ssize(boxes) - 1; index >= 0; --index) {
    entries_[--offsets_[get_bucket(boxes[index])]] = {boxes[index], index};
  }
}

void OverlapIndex::find_overlaps(const Rectangle& query, std::vector<int32_t>& indices) const {
  indices.clear();
  const auto search_buckets = [&](int32_t first, int32_t last) {
    for (int32_t offset = offsets_[first], end = offsets_[last + 1]; offset < end; ++offset) {
      const Entry& entry = entries_[offset];
      if (has_area(intersect_boxes(query, entry.box))) indices.push_back(entry.index);
    }
  };
  const int32_t first_column = x_.get_cell(query.x1 - x_.max_size);
  const int32_t last_column = x_.get_cell(query.x2);
  const int32_t last_row = y_.get_cell(query.y2);
  for (int32_t row = y_.get_cell(query.y1 - y_.max_size); row <= last_row; ++row) {
    search_buckets(row * x_.cell_count + first_column, row * x_.cell_count + last_column);
  }
  search_buckets(get_oversized_bucket(), get_oversized_bucket());
}

}  // namespace tessera::tracking
