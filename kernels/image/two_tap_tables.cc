#include "tessera/image/two_tap_tables.h"

namespace tessera::image {
namespace {

/// Calls visit(window, start, first, end) for each window that a lookup block's columns need, and
/// gives their number.
template <typename Visit>
int cover_columns(std::span<const ColumnPair> columns, int64_t radius, int64_t last_start,
                  int64_t alignment, const Visit& visit) {
  int window = 0;
  for (size_t first = 0, end = 0; first < columns.size(); first = end, ++window) {
    const int64_t start = std::min<int64_t>(columns[first].first & -alignment, last_start);
    const auto fits = [&](const ColumnPair& column) { return column.second - start <= radius; };
    const auto rest = columns.subspan(first + 1);
    end = fits(columns.back()) ? columns.size()
                               : std::ranges::find_if_not(rest, fits) - columns.begin();
    visit(window, start, first, end);
  }
  return window;
}

}  // namespace

TwoTapTableBuilder::TwoTapTableBuilder(const HardwareConfig& hardware)
    : vector_bytes_(hardware.vector_bytes) {
  const simd::ImageMicrokernels microkernels = simd::get_image_microkernels(hardware);
  block_bytes_ = microkernels.lookup_block_bytes;
  max_registers_ = microkernels.max_window_registers;
  has_adjacent_taps_ = microkernels.has_adjacent_taps;
}

size_t TwoTapTableBuilder::get_table_bytes(const ComponentGroup& group, ImageSize size,
                                           int weight_table_count) const noexcept {
  const int64_t column_count = round_up(size.width, simd::row_alignment);
  const int64_t lanes = 2 * column_count;
  // A column's taps span at most 8 bytes, so each window starts at least this far after the last.
  const int64_t windows =
      std::min(block_bytes_ / 2, group.row_bytes / (get_window_bytes() - 8) + 1);
  return Arena::get_bytes<ColumnPair>(column_count) +
         Arena::get_bytes<uint8_t>(lanes * weight_table_count) +
         Arena::get_bytes<uint8_t>(lanes * windows) +
         Arena::get_bytes<int32_t>(lanes / block_bytes_ * windows) +
         Arena::get_bytes<simd::RowPair>(size.height + max_prefetch_rows);
}

GroupTaps TwoTapTableBuilder::list_taps(const ResizeProblem& problem, const ImageGeometry& geometry,
                                        const ComponentGroup& group, int64_t step,
                                        Arena& arena) const noexcept {
  const Filter vertical(problem, geometry, group.first, Filter::Direction::vertical);
  auto* const rows = arena.allocate<simd::RowPair>(vertical.get_size() + max_prefetch_rows);
  const int row_weight_bits = write_row_pairs(vertical, rows, max_prefetch_rows);

  const Filter horizontal(problem, geometry, group.first, Filter::Direction::horizontal);
  const int64_t width = horizontal.get_size();
  const int64_t count = round_up(width, std::max(step, vector_bytes_ / 2));
  auto* const columns = arena.allocate<ColumnPair>(count);
  write_column_pairs(horizontal, group.first, columns, count - width);
  if (width > step && width < count)
    std::copy_backward(columns + width - step, columns + width, columns + count);
  int column_weight_bits = 0;
  for (int64_t x = 0; x < count; ++x) column_weight_bits |= columns[x].weight;
  for (int64_t x = 0; horizontal.is_flipped() && x < count; x += block_bytes_ / 2)
    std::reverse(columns + x, columns + x + block_bytes_ / 2);
  GroupTaps taps{group, rows, {columns, columns + count}, {}, row_weight_bits, column_weight_bits};
  for (int i = 0; i < block_bytes_ / 2; ++i)
    taps.lanes[i] = horizontal.is_flipped() ? block_bytes_ / 2 - 1 - i : i;
  return taps;
}

void TwoTapTableBuilder::pair_components(GroupTaps& taps, bool is_swapped,
                                         Arena& arena) const noexcept {
  const int64_t per_vector = vector_bytes_ / 16;
  const int step = taps.group.component_step;
  const bool is_flipped = taps.lanes[0] != 0;
  auto* const columns = arena.allocate<ColumnPair>(2 * std::ssize(taps.columns));
  for (int64_t quad = 0; quad < std::ssize(taps.columns) / 4; ++quad) {
    // The first vector has the first four result lanes of each block.
    const int64_t block = quad / 2;
    ColumnPair* paired =
        columns +
        (block / per_vector * per_vector + block + (quad % 2 != is_flipped) * per_vector) * 8;
    for (const ColumnPair column : taps.columns.subspan(4 * quad, 4)) {
      *paired++ = column;
      *paired++ = {column.first + step, column.second + step, column.weight};
    }
  }
  for (int i = 0; i < 8; ++i)
    taps.lanes[i] = (i % 2 != is_swapped) * 4 + (is_flipped ? 3 - i / 2 : i / 2);
  taps.columns = {columns, 2 * taps.columns.size()};
  taps.group.count = 1;
}

WindowShape TwoTapTableBuilder::measure_windows(const GroupTaps& taps) const noexcept {
  WindowShape shape;
  for (size_t x = 0; x < taps.columns.size(); x += block_bytes_ / 2) {
    const auto columns = taps.columns.subspan(x, block_bytes_ / 2);
    const int64_t span = columns.back().second - columns.front().first;
    while (span > get_radius(taps.group, shape.registers) && shape.registers < max_registers_)
      shape.registers *= 2;
    if (const int64_t radius = get_radius(taps.group, shape.registers); span > radius)
      shape.windows =
          std::max(shape.windows, cover_columns(columns, radius, INT32_MAX, 1, [](auto...) {}));
  }
  return shape;
}

simd::TwoTapTable TwoTapTableBuilder::build_table(const GroupTaps& taps,
                                                  simd::TwoTapTable::Form form, WindowShape shape,
                                                  Arena& arena) const noexcept {
  using enum simd::TwoTapTable::Form;
  const int64_t block_bytes = block_bytes_;
  const int64_t columns_per_block = block_bytes / 2;
  const int64_t per_vector = vector_bytes_ / block_bytes;
  const int64_t lane_count = 2 * std::ssize(taps.columns);
  const int64_t block_count = lane_count / block_bytes;
  auto* const offsets = arena.allocate<int32_t>(block_count * shape.windows);
  auto* const indices = arena.allocate<uint8_t>(lane_count * shape.windows);
  auto* const weights = arena.allocate<uint8_t>(lane_count * (form == product ? 5 : 1));
  std::fill_n(indices, lane_count * shape.windows, simd::TwoTapTable::unused);

  const int64_t radius = get_radius(taps.group, shape.registers);
  const int64_t last_start =
      std::max<int64_t>(taps.group.row_bytes - shape.registers * block_bytes, 0);
  const bool are_adjacent = has_adjacent_taps_ || form == average;
  const int64_t column_bytes = are_adjacent ? 2 : 1;
  const int64_t to_second = are_adjacent ? 1 : columns_per_block;
  const int index_offset = taps.index_offset;
  for (int64_t block = 0; block < block_count; ++block) {
    const auto columns = taps.columns.subspan(block * columns_per_block, columns_per_block);
    const int64_t first_slot = block / per_vector * shape.windows * per_vector + block % per_vector;
    // A load that straddles two cache lines costs two.
    const bool can_align =
        block_bytes == 64 && shape.registers > 1 &&
        cover_columns(columns, radius, last_start, block_bytes, [](auto...) {}) <= shape.windows;
    const auto fill = [=, &lanes = taps.lanes](int window, int64_t start, size_t first,
                                               size_t end) {
      const int64_t slot = first_slot + window * per_vector;
      offsets[slot] = static_cast<int32_t>(start);
      for (size_t i = first; i < end; ++i) {
        const ColumnPair column = columns[i];
        uint8_t* const index = indices + slot * block_bytes + lanes[i] * column_bytes;
        uint8_t* const weight = weights + block * block_bytes + lanes[i] * column_bytes;
        index[0] = column.first - start + index_offset;
        index[to_second] = column.second - start + index_offset;
        weight[0] = 256 - column.weight;
        weight[to_second] = column.weight;
      }
    };
    // A window that the block does not need repeats the first, which is in cache.
    for (int window = cover_columns(columns, radius, last_start, can_align ? block_bytes : 1, fill);
         window < shape.windows; ++window)
      offsets[first_slot + window * per_vector] = offsets[first_slot];
  }
  for (int quarters = form == product ? 4 : -1; quarters >= 0; --quarters) {
    std::transform(weights, weights + lane_count, weights + quarters * lane_count,
                   [=](uint8_t weight) { return weight / 8 * quarters; });
  }
  return {shape, lane_count / vector_bytes_, form, offsets, indices, weights};
}

}  // namespace tessera::image
