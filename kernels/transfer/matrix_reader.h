// Reads a tensor in place as a matrix. One axis gives the columns, and the others the rows.
#pragma once

#include "tessera/simd/reduce/scores.h"
#include "tessera/transfer/tensor_reader.h"

namespace tessera::transfer {

struct IndexRange {
  int64_t first = 0;
  int64_t count = 0;

  int64_t get_end() const noexcept { return first + count; }
  IndexRange intersect(const IndexRange& other) const noexcept {
    const int64_t start = std::max(first, other.first);
    return {start, std::min(get_end(), other.get_end()) - start};
  }
};

/// Callers must hold a DefaultFloatEnvironment.
class MatrixReader {
 public:
  /// A rectangle of the matrix, in the tensor or in scratch memory.
  struct Block {
    IndexRange rows;
    IndexRange columns;
    /// Whether each line is a column. Otherwise each is a row.
    bool is_planar;
    /// 1 for the stored codes of int8 or uint8, 2 for those of float16, and 4 for float32 values.
    int64_t element_bytes;
    simd::Lines lines;
    /// Of the first element, if the block is in the tensor.
    int64_t offset = 0;
  };

  /// The floats in the `scratch` of for_each_block().
  static constexpr int64_t scratch_size = 4096 + 4 * simd::vector_slack;

  /// Rows are counted in the row-major order of `row_axes`, which defaults to the other axes. With
  /// no `column_axis`, there is one column.
  MatrixReader(const TensorSpec& spec, std::optional<size_t> column_axis,
               const simd::HardwareConfig& hardware, std::vector<size_t> row_axes = {});

  int64_t get_row_count() const noexcept { return row_count_; }
  int64_t get_tensor_bytes() const noexcept { return tensor_bytes_; }
  int64_t get_column_count() const noexcept { return column_count_; }
  /// Whether the type is int8 or uint8 with one scale, so that codes have the order of values.
  bool has_ordered_bytes() const noexcept { return has_ordered_bytes_; }
  /// Whether the type is float32, and not in byte planes.
  bool has_plain_floats() const noexcept { return has_plain_floats_; }

  /// Whether every block has contiguous rows or contiguous columns.
  bool has_unit_strides() const noexcept;

  /// Dequantises part of a row. `values` needs simd::vector_slack.
  void read_row(const std::byte* tensor, int64_t row, IndexRange columns,
                float* values) const noexcept;

  /// Copies the codes of part of a row, if has_ordered_bytes().
  void read_codes(const std::byte* tensor, int64_t row, IndexRange columns,
                  std::byte* codes) const noexcept;

  /// The byte offset of part of a row. Unset unless its elements are contiguous.
  std::optional<int64_t> find_offset(int64_t row, IndexRange columns) const noexcept;

  /// Blocks of ordered bytes, float16 or float32 that cover the rectangle, with no pointers. Empty
  /// unless all are in the tensor.
  std::vector<Block> list_blocks(IndexRange rows, IndexRange columns) const;

  /// Calls visit(block) for blocks that cover the rectangle. Each row's columns ascend. Blocks are
  /// in the tensor where its type and strides allow; ordered bytes are only if `accepts_codes`.
  template <typename Visit>
  void for_each_block(const std::byte* tensor, IndexRange rows, IndexRange columns,
                      bool accepts_codes, float* scratch, const Visit& visit) const {
    const bool is_in_place = has_plain_floats_ || (has_ordered_bytes_ && accepts_codes);
    for (const Panel* panel = find_segment(rows.first); panel->rows.first < rows.get_end();
         ++panel) {
      const Panel clipped = panel->clip(rows, columns);
      if (clipped.columns.count <= 0) continue;
      if (std::optional<Block> block = is_in_place ? view_panel(clipped) : std::nullopt) {
        block->lines.data = tensor + block->offset;
        block->lines.limit = tensor + tensor_bytes_;
        visit(*block);
        continue;
      }
      const auto [row_step, column_step] = get_block_size(clipped);
      for (int64_t row = 0; row < clipped.rows.count; row += row_step) {
        for (int64_t column = 0; column < clipped.columns.count; column += column_step) {
          visit(read_panel(tensor,
                           clipped.clip({clipped.rows.first + row, row_step},
                                        {clipped.columns.first + column, column_step}),
                           scratch));
        }
      }
    }
  }

 private:
  /// A rectangle with constant strides, in the units of Box. A segment is the panels of some rows.
  struct Panel {
    IndexRange rows;
    IndexRange columns;
    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    int64_t byte_stride = 1;

    Panel clip(IndexRange row_range, IndexRange column_range) const noexcept {
      Panel clipped = *this;
      clipped.rows = rows.intersect(row_range);
      clipped.columns = columns.intersect(column_range);
      clipped.offset += (clipped.rows.first - rows.first) * row_stride +
                        (clipped.columns.first - columns.first) * column_stride;
      return clipped;
    }
  };

  std::vector<Panel> list_panels(const TensorSpec& spec, std::optional<size_t> column_axis,
                                 const Index& row_weights) const;
  void build_segments(const std::vector<Panel>& panels);
  /// The first panel of the segment that has `row`.
  const Panel* find_segment(int64_t row) const noexcept {
    const Panel* panel = &panels_[segment_index_[row >> index_shift_]];
    while (panel->rows.get_end() <= row) ++panel;
    return panel;
  }
  bool is_planar(const Panel& panel) const noexcept;
  /// With no pointers. Unset if neither the rows nor the columns are contiguous.
  std::optional<Block> view_panel(const Panel& panel) const noexcept;
  /// Copies the stored elements of part of a row.
  template <int64_t ElementBytes>
  void copy_row(const std::byte* tensor, int64_t row, IndexRange columns,
                std::byte* elements) const noexcept;
  /// The most rows and columns that read_panel() takes at a time.
  std::array<int64_t, 2> get_block_size(const Panel& panel) const noexcept;
  Block read_panel(const std::byte* tensor, const Panel& panel, float* scratch) const noexcept;
  /// Dequantises the first row or the first column of `panel`.
  void read_line(const std::byte* tensor, const Panel& panel, bool is_column,
                 float* values) const noexcept;

  TensorReader reader_;
  Type type_;
  int64_t element_bytes_;
  int64_t tensor_bytes_;
  bool has_ordered_bytes_;
  bool has_plain_floats_;
  /// Whether the type is float16, and not in byte planes.
  bool has_plain_float16_;
  int64_t row_count_ = 1;
  int64_t column_count_;
  /// Where the channel of a per-channel quantisation comes from: the column, or else
  /// `row / channel_row_weight_ % channel_count_`. The weight is 0 for neither.
  bool has_column_channels_ = false;
  int64_t channel_row_weight_ = 0;
  int64_t channel_count_ = 1;
  /// By first row and then first column. A sentinel follows the last row.
  std::vector<Panel> panels_;
  /// The first panel for each `row >> index_shift_`.
  std::vector<int32_t> segment_index_;
  int index_shift_ = 0;
};

}  // namespace tessera::transfer
