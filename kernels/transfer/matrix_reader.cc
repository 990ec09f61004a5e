#include "tessera/transfer/matrix_reader.h"

#include <bit>
#include <cstring>
#include <ranges>

namespace tessera::transfer {
namespace {

constexpr int64_t max_panel_count = 1 << 20;
constexpr int64_t matrix_block_size = MatrixReader::scratch_size - 4 * simd::vector_slack;

/// One digit of a box, in terms of the matrix.
struct MatrixLoop {
  int64_t extent = 1;
  int64_t stride = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

/// Removes from `loops` those that together advance `step` by 1 at a constant stride.
MatrixLoop extract_run(std::vector<MatrixLoop>& loops, int64_t MatrixLoop::* step) {
  for (MatrixLoop run;;) {
    const auto next = std::ranges::find_if(loops, [&](const MatrixLoop& loop) {
      return loop.*step == run.extent &&
             (run.extent == 1 || loop.stride == run.stride * run.extent);
    });
    if (next == loops.end()) return run;
    if (run.extent == 1) run.stride = next->stride;
    run.extent *= next->extent;
    loops.erase(next);
  }
}

void check_panel_count(int64_t count) {
  if (count > max_panel_count) {
    throw_error("the layout splits the tensor into more than the limit of ", max_panel_count,
                " contiguous parts; use larger tiles, or detessdequant first");
  }
}

}  // namespace

MatrixReader::MatrixReader(const TensorSpec& spec, std::optional<size_t> column_axis,
                           const simd::HardwareConfig& hardware, std::vector<size_t> row_axes)
    : reader_(spec, {}, {}, hardware),
      type_(spec.type),
      element_bytes_(type_info(spec.type).bits / 8),
      tensor_bytes_(spec.requirements().bytes),
      has_ordered_bytes_((type_ == Type::int8 || type_ == Type::uint8) &&
                         !spec.quantization.per_channel()),
      has_plain_floats_(type_ == Type::float32 && !spec.layout.is_mla()),
      has_plain_float16_(type_ == Type::float16 && !spec.layout.is_mla()),
      column_count_(column_axis ? spec.shape[*column_axis] : 1) {
  if (row_axes.empty()) {
    for (size_t axis = 0; axis < spec.shape.rank(); ++axis) {
      if (axis != column_axis) row_axes.push_back(axis);
    }
  }
  Index row_weights{};
  for (const size_t axis : std::views::reverse(row_axes)) {
    row_weights[axis] = row_count_;
    row_count_ *= spec.shape[axis];
  }
  if (spec.quantization.per_channel()) {
    has_column_channels_ = spec.quantization.axis == column_axis;
    channel_row_weight_ = row_weights[spec.quantization.axis];
    channel_count_ = spec.shape[spec.quantization.axis];
  }
  build_segments(list_panels(spec, column_axis, row_weights));
}

auto MatrixReader::list_panels(const TensorSpec& spec, std::optional<size_t> column_axis,
                               const Index& row_weights) const -> std::vector<Panel> {
  std::vector<Panel> panels;
  for (const Box& box : plan_tiles(spec).boxes) {
    if (box.content != Box::Content::values) continue;
    std::vector<MatrixLoop> loops;
    for (const auto& [axis, extent, step, stride] : box.digits) {
      if (extent > 1)
        loops.push_back({extent, stride, step * row_weights[axis], axis == column_axis ? step : 0});
    }
    const MatrixLoop rows = extract_run(loops, &MatrixLoop::row_step);
    const MatrixLoop columns = extract_run(loops, &MatrixLoop::column_step);
    int64_t first_row = 0;
    for (size_t axis = 0; axis < spec.shape.rank(); ++axis)
      first_row += box.origin[axis] * row_weights[axis];
    const Panel origin{{first_row, rows.extent},
                       {column_axis ? box.origin[*column_axis] : 0, columns.extent},
                       box.offset,
                       rows.stride,
                       columns.stride,
                       box.byte_stride};
    int64_t count = 1;
    for (const MatrixLoop& loop : loops) count *= loop.extent;
    check_panel_count(std::ssize(panels) + count);
    for (int64_t index = 0; index < count; ++index) {
      Panel& panel = panels.emplace_back(origin);
      for (int64_t remainder = index; const MatrixLoop& loop : loops) {
        panel.rows.first += remainder % loop.extent * loop.row_step;
        panel.columns.first += remainder % loop.extent * loop.column_step;
        panel.offset += remainder % loop.extent * loop.stride;
        remainder /= loop.extent;
      }
    }
  }
  return panels;
}

void MatrixReader::build_segments(const std::vector<Panel>& panels) {
  std::vector<int64_t> boundaries{row_count_};
  for (const Panel& panel : panels) boundaries.push_back(panel.rows.first);
  std::ranges::sort(boundaries);
  boundaries.erase(std::ranges::unique(boundaries).begin(), boundaries.end());
  for (const Panel& panel : panels) {
    for (auto row = std::ranges::lower_bound(boundaries, panel.rows.first);
         *row < panel.rows.get_end(); ++row) {
      panels_.push_back(panel.clip({row[0], row[1] - row[0]}, panel.columns));
    }
    check_panel_count(std::ssize(panels_));
  }
  std::ranges::sort(panels_, {}, [](const Panel& panel) {
    return std::pair(panel.rows.first, panel.columns.first);
  });
  panels_.push_back({{row_count_, 1}, {}});

  index_shift_ = std::bit_width(static_cast<uint64_t>(row_count_ / std::ssize(boundaries) / 2));
  int32_t index = 0;
  for (int64_t row = 0; row < row_count_; row += int64_t{1} << index_shift_) {
    while (panels_[index].rows.get_end() <= row) ++index;
    segment_index_.push_back(index);
  }
}

void MatrixReader::read_line(const std::byte* tensor, const Panel& panel, bool is_column,
                             float* values) const noexcept {
  TensorReader::Run run{tensor,
                        is_column ? panel.rows.count : panel.columns.count,
                        {panel.offset},
                        {is_column ? panel.row_stride : panel.column_stride},
                        panel.byte_stride};
  if (has_column_channels_) {
    run.first.channel = panel.columns.first;
    run.stride.channel = is_column ? 0 : 1;
  } else if (channel_row_weight_ > 0) {
    run.first.channel = panel.rows.first / channel_row_weight_ % channel_count_;
  }
  reader_.read_run(run, values);
}

template <int64_t ElementBytes>
void MatrixReader::copy_row(const std::byte* tensor, int64_t row, IndexRange columns,
                            std::byte* elements) const noexcept {
  for (const Panel* panel = find_segment(row); panel->rows.first <= row; ++panel) {
    auto [column, count] = panel->columns.intersect(columns);
    if (count <= 0) continue;
    const int64_t stride = panel->column_stride;
    int64_t offset = panel->offset + (row - panel->rows.first) * panel->row_stride +
                     (column - panel->columns.first) * stride;
    constexpr int64_t step = 16 / ElementBytes;
    if (stride == ElementBytes && count > 16 * step) {
      elements = std::copy_n(tensor + offset, count * ElementBytes, elements);
      continue;
    }
    if (stride == ElementBytes) {
      for (; count >= step; count -= step, offset += 16, elements += 16)
        std::memcpy(elements, tensor + offset, 16);
    }
    for (; count > 0; --count, offset += stride, elements += ElementBytes)
      std::memcpy(elements, tensor + offset, ElementBytes);
  }
}

void MatrixReader::read_codes(const std::byte* tensor, int64_t row, IndexRange columns,
                              std::byte* codes) const noexcept {
  copy_row<1>(tensor, row, columns, codes);
}

std::optional<int64_t> MatrixReader::find_offset(int64_t row, IndexRange columns) const noexcept {
  const Panel* panel = find_segment(row);
  while (panel->columns.get_end() <= columns.first) ++panel;
  const Panel clipped = panel->clip({row, 1}, columns);
  const bool is_contiguous = columns.count == 1 || (clipped.columns.count == columns.count &&
                                                    clipped.column_stride == element_bytes_);
  return is_contiguous ? std::optional(clipped.offset) : std::nullopt;
}

std::vector<MatrixReader::Block> MatrixReader::list_blocks(IndexRange rows,
                                                           IndexRange columns) const {
  if (!has_ordered_bytes_ && !has_plain_floats_ && !has_plain_float16_) return {};
  std::vector<Block> blocks;
  for (const Panel* panel = find_segment(rows.first); panel->rows.first < rows.get_end(); ++panel) {
    const Panel clipped = panel->clip(rows, columns);
    if (clipped.columns.count <= 0) continue;
    const std::optional<Block> block = view_panel(clipped);
    if (!block) return {};
    blocks.push_back(*block);
  }
  return blocks;
}

void MatrixReader::read_row(const std::byte* tensor, int64_t row, IndexRange columns,
                            float* values) const noexcept {
  if (has_plain_floats_)
    return copy_row<4>(tensor, row, columns, reinterpret_cast<std::byte*>(values));
  for (const Panel* panel = find_segment(row); panel->rows.first <= row; ++panel) {
    const Panel clipped = panel->clip({row, 1}, columns);
    if (clipped.columns.count > 0)
      read_line(tensor, clipped, false, values + (clipped.columns.first - columns.first));
  }
}

bool MatrixReader::has_unit_strides() const noexcept {
  return std::ranges::all_of(panels_, [&](const Panel& panel) {
    return panel.row_stride == element_bytes_ || panel.column_stride == element_bytes_ ||
           panel.columns.count <= 1;
  });
}

bool MatrixReader::is_planar(const Panel& panel) const noexcept {
  if (channel_row_weight_ > 0 || panel.rows.count == 1) return false;
  return panel.columns.count == 1 || std::abs(panel.row_stride) < std::abs(panel.column_stride);
}

auto MatrixReader::view_panel(const Panel& panel) const noexcept -> std::optional<Block> {
  const auto& [rows, columns, offset, row_stride, column_stride, byte_stride] = panel;
  if (row_stride == element_bytes_) {
    return Block{
        rows,  columns, true, element_bytes_, {{}, columns.count, rows.count, column_stride, {}},
        offset};
  }
  if (column_stride == element_bytes_ || columns.count == 1) {
    return Block{
        rows,  columns, false, element_bytes_, {{}, rows.count, columns.count, row_stride, {}},
        offset};
  }
  return std::nullopt;
}

std::array<int64_t, 2> MatrixReader::get_block_size(const Panel& panel) const noexcept {
  const bool has_column_lines = is_planar(panel);
  const int64_t length =
      std::min(has_column_lines ? panel.rows.count : panel.columns.count, matrix_block_size);
  const int64_t line_count = matrix_block_size / length;
  return has_column_lines ? std::array{length, line_count} : std::array{line_count, length};
}

auto MatrixReader::read_panel(const std::byte* tensor, const Panel& panel,
                              float* scratch) const noexcept -> Block {
  const bool has_column_lines = is_planar(panel);
  const int64_t count = has_column_lines ? panel.columns.count : panel.rows.count;
  const int64_t length = has_column_lines ? panel.rows.count : panel.columns.count;
  const bool has_one_scale = !has_column_channels_ && channel_row_weight_ == 0;
  if (!has_column_lines && has_one_scale && panel.row_stride == length * panel.column_stride) {
    Panel joined = panel;
    joined.columns.count *= count;
    read_line(tensor, joined, false, scratch);
  } else {
    for (int64_t line = 0; line < count; ++line) {
      read_line(tensor,
                has_column_lines ? panel.clip(panel.rows, {panel.columns.first + line, 1})
                                 : panel.clip({panel.rows.first + line, 1}, panel.columns),
                has_column_lines, scratch + line * length);
    }
  }
  const auto* const data = reinterpret_cast<const std::byte*>(scratch);
  return {panel.rows,
          panel.columns,
          has_column_lines,
          sizeof(float),
          {data, count, length, length * 4, data + scratch_size * sizeof(float)}};
}

}  // namespace tessera::transfer
