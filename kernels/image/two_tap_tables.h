// What the kernels with two taps along each axis share.
#pragma once

#include "tessera/image/filter.h"
#include "tessera/image/two_stage_kernel.h"

namespace tessera::image {

using simd::WindowShape;

inline constexpr int64_t max_prefetch_rows = 8;

/// Components of one plane that share their taps.
struct ComponentGroup {
  PixelFormat::Component first;
  int count;
  /// The bytes from each component to the next.
  int component_step;
  int64_t row_bytes;
  RowSelection rows;

  simd::TwoTapSource get_source(const FrameView& frame, const simd::RowPair* taps,
                                int64_t output_width) const noexcept {
    // A short row takes less time than the memory latency.
    return {rows.get_first_row(frame), rows.get_stride(frame), taps,
            output_width <= 128 ? max_prefetch_rows : 1, static_cast<uint8_t>(component_step)};
  }
};

/// In the order of list_components().
inline std::vector<ComponentGroup> group_components(const ResizeProblem& problem) {
  std::vector<ComponentGroup> groups;
  for (const int index : list_components(problem)) {
    const PixelFormat::Component& component = problem.input.format->components[index];
    ComponentGroup* last = groups.empty() ? nullptr : &groups.back();
    if (last != nullptr && last->first.plane == component.plane &&
        last->first.step == component.step && !problem.input.format->is_bayer()) {
      last->component_step = (component.offset - last->first.offset) / last->count++;
    } else {
      groups.push_back(
          {component, 1, 0, problem.input.row_bytes(component.plane), {problem.input, component}});
    }
  }
  return groups;
}

/// One output column's taps, as byte offsets of the group's first component.
struct ColumnPair {
  int32_t first;
  int32_t second;
  /// Of the second tap, in 256ths.
  int32_t weight;
};

inline ColumnPair make_column_pair(Filter::Pair pair, const PixelFormat::Component& component) {
  const int32_t weight = static_cast<int32_t>(pair.weight * 512 + 1) >> 1;
  const int32_t first = component.offset + (pair.first + (weight >> 8)) * component.step;
  // A weight of 256 does not fit a byte, so a lone tap is taken twice.
  const bool is_lone = (weight & 255) == 0;
  return {first, first + (is_lone ? 0 : component.step), is_lone ? 128 : weight};
}

/// Writes a pair for each of the filter's pixels, and then `spare_count` copies of the last.
inline void write_column_pairs(const Filter& filter, const PixelFormat::Component& component,
                               ColumnPair* taps, int64_t spare_count) noexcept {
  filter.for_each_pair([taps, component](int64_t x, Filter::Pair pair) {
    taps[x] = make_column_pair(pair, component);
  });
  std::fill_n(taps + filter.get_size(), spare_count, taps[filter.get_size() - 1]);
}

/// The same for rows. Returns the bitwise OR of the weights, which is 0 if no second row is read.
inline int write_row_pairs(const Filter& filter, simd::RowPair* taps,
                           int64_t spare_count) noexcept {
  int weight_bits = 0;
  filter.for_each_pair([&](int64_t y, Filter::Pair pair) {
    taps[y] = {pair.first, static_cast<int32_t>(pair.weight * 32768 + 1) >> 1};
    weight_bits |= taps[y].weight;
  });
  std::fill_n(taps + filter.get_size(), spare_count, taps[filter.get_size() - 1]);
  return weight_bits;
}

/// The taps of one image, for one group.
struct GroupTaps {
  /// Whether Form::average, and whether Form::product, applies.
  bool are_averages() const noexcept {
    return row_weight_bits % 8192 == 0 && column_weight_bits == 128;
  }
  bool have_byte_products() const noexcept {
    return row_weight_bits % 4096 == 0 && column_weight_bits % 8 == 0;
  }

  ComponentGroup group;
  const simd::RowPair* rows;
  /// Whole vectors of them. They ascend within each lookup block.
  std::span<ColumnPair> columns;
  /// The result lane of each column of a lookup block.
  std::array<uint8_t, 32> lanes;
  /// The bitwise OR of the weights.
  int row_weight_bits;
  int column_weight_bits;
  /// Added to each lookup index, so that another of the group's components comes first.
  int index_offset = 0;
};

class TwoTapTableBuilder {
 public:
  explicit TwoTapTableBuilder(const HardwareConfig& hardware);

  int64_t get_window_bytes() const noexcept { return max_registers_ * block_bytes_; }
  int get_max_registers() const noexcept { return max_registers_; }
  /// What list_taps() and build_table() allocate, for any ROI.
  size_t get_table_bytes(const ComponentGroup& group, ImageSize size,
                         int weight_table_count) const noexcept;

  /// If `step` is not 0, the columns are whole steps, of which the last overlaps the one before it.
  GroupTaps list_taps(const ResizeProblem& problem, const ImageGeometry& geometry,
                      const ComponentGroup& group, int64_t step, Arena& arena) const noexcept;
  /// Gives each of the group's two components half of each lookup block. `taps` becomes a group of
  /// one, with two vectors for each that it had.
  void pair_components(GroupTaps& taps, bool is_swapped, Arena& arena) const noexcept;
  /// The smallest shape that covers `taps`.
  WindowShape measure_windows(const GroupTaps& taps) const noexcept;
  simd::TwoTapTable build_table(const GroupTaps& taps, simd::TwoTapTable::Form form,
                                WindowShape shape, Arena& arena) const noexcept;

 private:
  /// The maximum distance from a window's start to a tap of the group's first component.
  int64_t get_radius(const ComponentGroup& group, int registers) const noexcept {
    return registers * block_bytes_ - 1 - (group.count - 1) * group.component_step;
  }

  int64_t vector_bytes_;
  int64_t block_bytes_;
  int max_registers_;
  bool has_adjacent_taps_;
};

}  // namespace tessera::image
