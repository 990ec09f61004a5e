#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tessera/tracking/rectangle.h"

namespace tessera::tracking {

/// Finds the boxes that overlap a query box, through a uniform grid of their top-left corners.
/// A query takes constant time if the boxes are spread evenly, and linear time at worst.
class OverlapIndex {
 public:
  /// Each box must be finite and have an area. Reuses the memory of the previous call.
  void build(std::span<const Rectangle> boxes);

  /// Replaces `indices` with those of the boxes whose intersection with `query` has an area.
  void find_overlaps(const Rectangle& query, std::vector<int32_t>& indices) const;

 private:
  struct Axis {
    /// For corners in `low..high`, of boxes whose mean size on this axis is `mean_size`.
    static Axis create(double low, double high, double mean_size, size_t box_count);
    /// Clamps a coordinate outside the grid to the first or the last cell.
    int32_t get_cell(double coordinate) const;

    double origin = 0;
    double cells_per_unit = 0;
    /// A box that is larger on this axis is stored outside the grid, and tested by every query.
    double max_size = 0;
    int32_t cell_count = 1;
  };
  struct Entry {
    Rectangle box;
    int32_t index;
  };

  int32_t get_oversized_bucket() const { return x_.cell_count * y_.cell_count; }
  int32_t get_bucket(const Rectangle& box) const;

  Axis x_, y_;
  /// Sorted by bucket: the cells in row-major order, then the oversized boxes.
  std::vector<Entry> entries_;
  /// Bucket `b` is `entries_[offsets_[b]]` up to `entries_[offsets_[b + 1]]`.
  std::vector<int32_t> offsets_ = {0, 0, 0};
};

}  // namespace tessera::tracking
