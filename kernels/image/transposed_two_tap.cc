// The arithmetic of two_tap.cc, for an orientation that transposes. It works on tiles, whose
// columns in the frame become rows of the upright image.
#include "tessera/image/two_tap_tables.h"

namespace tessera::image {
namespace {

using simd::TileRows;

constexpr int window_bytes = 16;
constexpr int block_values = window_bytes / 2;
/// A pixel's taps lie in at most two windows, of which the second may start another pixel's.
constexpr int max_window_count = block_values;
constexpr int64_t prefetch_tile_count = 2;
constexpr int64_t filtered_sample_count = 3 * simd::tile_component_pitch;

/// The byte offsets in a source row that a lookup block's lanes read.
using LookupBlockTaps = std::array<int32_t, window_bytes>;

/// Whole groups make the tiles, and one more group ends at the last row.
int64_t count_row_tiles(int64_t row_count) {
  const int64_t remainder = row_count % TileRows::group_size;
  return ceil_div(row_count - remainder, TileRows::max_count) + (remainder > 0 ? 1 : 0);
}

/// `taps` has at least a group of rows.
void fill_row_tile(TileRows& tile, const simd::RowPair* taps, int64_t lane_count) {
  tile.source_count = 0;
  // Taps ascend or descend, so a row that is listed already is among the last three.
  const auto find_or_add = [&](int32_t row) {
    int32_t index = std::max(tile.source_count - 3, 0);
    while (index < tile.source_count && tile.sources[index] != row) ++index;
    if (index == tile.source_count) tile.sources[tile.source_count++] = row;
    return static_cast<int32_t>(index * lane_count);
  };
  for (int i = 0; i < tile.count; ++i) {
    const auto [row, weight] = taps[tile.first + i];
    const int32_t first = find_or_add(row);
    tile.blends[i] = {{first, weight > 0 ? find_or_add(row + 1) : first},
                      {(16384U - weight) * 0x10001, weight * 0x10001U}};
  }
}

/// Calls visit(window, start) for each window that `taps` need, and returns their number.
template <typename Visit>
int cover_taps(const LookupBlockTaps& taps, int32_t last_start, const Visit& visit) {
  int window = 0;
  for (int32_t covered_end = 0;; ++window) {
    int32_t start = INT32_MAX;
    for (const int32_t tap : taps) start = std::min(start, tap >= covered_end ? tap : INT32_MAX);
    if (start == INT32_MAX) return window;
    start = std::min(start, last_start);
    visit(window, start);
    covered_end = start + window_bytes;
  }
}

/// The column and the component of one of a tile's values, as simd::TileFilterMicrokernel describes
/// them.
std::pair<int, int> locate_value(int value, int component_count, int lane_count) {
  if (component_count == 1) return {value, 0};
  if (component_count == 3) return {value / 3, value % 3};
  const int lane = value & (lane_count - 1);
  return {lane / 8 * 8 + (value >= lane_count ? 4 : 0) + lane % 4, lane / 4 % 2};
}

class TransposedTwoTapKernel : public TwoStageKernel<int16_t> {
 public:
  TransposedTwoTapKernel(const ImageProblem& problem, ColorStage<int16_t> stage,
                         const HardwareConfig& hardware)
      : TwoStageKernel(problem, std::move(stage), hardware),
        kernels_(simd::get_image_microkernels(hardware)),
        lane_count_(hardware.vector_bytes / 2),
        groups_(group_components(problem)),
        component_pitch_(get_band_pitch<int16_t>(problem.size.width)) {
    table_bytes = Arena::get_bytes<Tables>(1);
    for (const ComponentGroup& group : groups_) row_pitch_ += group.count * component_pitch_;
    const ImageSize size = problem.get_unrotated_size();
    for (const ComponentGroup& group : groups_) {
      const int64_t first_component = std::ssize(destinations_) / lane_count_;
      for (int64_t value = 0; value < group.count * lane_count_; ++value) {
        const int64_t row = group.count == 3 ? value / 3 : value % lane_count_;
        const int64_t component =
            first_component + (group.count == 3 ? value % 3 : value / lane_count_);
        destinations_.push_back((row * row_pitch_ + component * component_pitch_) *
                                sizeof(int16_t));
      }
      const int64_t block_count = round_up(size.width, lane_count_) * group.count / block_values;
      // A region may have more tiles than the whole image, if only it has a remainder.
      table_bytes += Arena::get_bytes<simd::RowPair>(size.height + TileRows::group_size) +
                     Arena::get_bytes<TileRows>(count_row_tiles(size.height) + 1) +
                     Arena::get_bytes<ColumnPair>(size.width + lane_count_) +
                     Arena::get_bytes<LookupBlockTaps>(block_count) +
                     Arena::get_bytes<uint8_t>(block_count * window_bytes) +
                     Arena::get_bytes<int32_t>(block_count * max_window_count) +
                     Arena::get_bytes<uint8_t>(block_count * max_window_count * window_bytes);
    }
  }

  size_t get_scratch_bytes(const void*) const noexcept override {
    return Arena::get_bytes<int16_t>(filtered_sample_count) +
           Arena::get_bytes<int16_t>(transposed_band_rows * row_pitch_);
  }

  const void* build_tables(const ResizeProblem& problem, const ImageGeometry& geometry,
                           Arena arena) const noexcept override {
    Tables& tables = arena.construct<Tables>();
    for (size_t i = 0; i < groups_.size(); ++i) {
      const ComponentGroup& group = groups_[i];
      const Filter vertical(problem, geometry, group.first, Filter::Direction::vertical);
      auto* const taps = arena.allocate<simd::RowPair>(vertical.get_size() + TileRows::group_size);
      const bool has_two_rows = write_row_pairs(vertical, taps, TileRows::group_size) != 0;
      const int64_t tile_count = count_row_tiles(vertical.get_size());
      const std::span tiles(arena.allocate<TileRows>(tile_count), tile_count);
      for (int64_t y = 0; TileRows& tile : tiles) {
        tile.first = std::clamp<int64_t>(vertical.get_size() - TileRows::group_size, 0, y);
        tile.count = std::clamp<int64_t>((vertical.get_size() - y) & -TileRows::group_size,
                                         TileRows::group_size, TileRows::max_count);
        fill_row_tile(tile, taps, lane_count_);
        y += tile.count;
      }
      const simd::TwoTapTable columns = build_columns(
          group, {problem, geometry, group.first, Filter::Direction::horizontal}, arena);
      tables[i] = {columns, kernels_.tile_filter(group.count, columns.windows), tiles,
                   has_two_rows};
    }
    return &tables;
  }

 protected:
  struct GroupTables {
    simd::TwoTapTable columns;
    simd::TileFilterMicrokernel filter;
    std::span<const TileRows> rows;
    bool has_two_rows;
  };
  using Tables = std::array<GroupTables, 3>;

  simd::TwoTapTable build_columns(const ComponentGroup& group, const Filter& filter,
                                  Arena& arena) const noexcept {
    simd::TwoTapTable table{{}, ceil_div(filter.get_size(), lane_count_) * group.count};
    const int64_t blocks_per_vector = lane_count_ / block_values;
    const int64_t block_count = table.vectors * blocks_per_vector;
    auto* const columns = arena.allocate<ColumnPair>(filter.get_size() + lane_count_);
    write_column_pairs(filter, group.first, columns, lane_count_);

    auto* const taps = arena.allocate<LookupBlockTaps>(block_count);
    auto* const weights = arena.allocate<uint8_t>(block_count * window_bytes);
    const auto last_start = static_cast<int32_t>(group.row_bytes - window_bytes);
    const int lane_step = kernels_.has_adjacent_taps ? 2 : 1;
    const int second_lane = kernels_.has_adjacent_taps ? 1 : block_values;
    for (int64_t x = 0, lookup_block = 0; x < filter.get_size(); x += lane_count_) {
      for (int value = 0; value < group.count * lane_count_; ++lookup_block) {
        uint8_t* const block_weights = weights + lookup_block * window_bytes;
        for (int lane = 0; lane < block_values * lane_step; lane += lane_step) {
          const auto [index, component] = locate_value(value++, group.count, lane_count_);
          const ColumnPair column = columns[x + index];
          taps[lookup_block][lane] = column.first + component * group.component_step;
          taps[lookup_block][lane + second_lane] = column.second + component * group.component_step;
          block_weights[lane] = 256 - column.weight;
          block_weights[lane + second_lane] = column.weight;
        }
        table.windows =
            std::max(table.windows, cover_taps(taps[lookup_block], last_start, [](auto...) {}));
      }
    }

    auto* const offsets = arena.allocate<int32_t>(block_count * table.windows);
    auto* const indices = arena.allocate<uint8_t>(block_count * table.windows * window_bytes);
    std::fill_n(offsets, block_count * table.windows, 0);
    std::fill_n(indices, block_count * table.windows * window_bytes, simd::TwoTapTable::unused);
    for (int64_t lookup_block = 0; lookup_block < block_count; ++lookup_block) {
      cover_taps(taps[lookup_block], last_start, [&](int window, int32_t start) {
        const int64_t slot =
            (lookup_block / blocks_per_vector * table.windows + window) * blocks_per_vector +
            lookup_block % blocks_per_vector;
        offsets[slot] = start;
        // A tap that two windows have is ORed with itself.
        for (int lane = 0; lane < window_bytes; ++lane) {
          const int32_t index = taps[lookup_block][lane] - start;
          if (index >= 0 && index < window_bytes) indices[slot * window_bytes + lane] = index;
        }
      });
    }
    table.offsets = offsets;
    table.indices = indices;
    table.weights = weights;
    return table;
  }

  /// Filters each tile's source rows horizontally, and then calls consume(row_tile, y), where y
  /// counts the upright rows from those of `first_tile`.
  template <typename Consume>
  void filter_tiles(const Tables& tables, const FrameView& frame, int64_t first_tile,
                    int64_t tile_count, int16_t* filtered, const Consume& consume) const noexcept {
    const std::span groups(groups_);
    const int64_t blocks_per_vector = lane_count_ / block_values;
    std::array<simd::TileSource, 3> sources{};
    for (size_t i = 0; const ComponentGroup& group : groups) {
      sources[i++] = {.plane = group.rows.get_first_row(frame),
                      .stride = group.rows.get_stride(frame),
                      .output = filtered};
      filtered += group.count * simd::tile_component_pitch;
    }
    for (size_t row_tile = 0; row_tile < tables[0].rows.size(); ++row_tile) {
      for (int64_t tile = 0; tile < tile_count; ++tile) {
        for (size_t i = 0; i < groups.size(); ++i) {
          const simd::TwoTapTable& columns = tables[i].columns;
          const int64_t vector = (first_tile + tile) * groups[i].count;
          const int64_t upcoming =
              std::min(vector + prefetch_tile_count * groups[i].count, columns.vectors - 1);
          tables[i].filter(columns, sources[i], tables[i].rows[row_tile], vector,
                           columns.offsets[upcoming * columns.windows * blocks_per_vector]);
        }
        consume(row_tile, tile * lane_count_);
      }
    }
  }

  Band<int16_t> resample(const void* table_memory, const FrameView& frame, RowRange range,
                         std::byte* scratch) const noexcept final {
    const Tables& tables = *static_cast<const Tables*>(table_memory);
    const auto [row, end] = range;
    // A part's first row may lie inside a tile.
    const int64_t first = row / lane_count_ * lane_count_;
    const int64_t count = std::min(first == row ? transposed_band_rows : lane_count_, end - first);
    Arena arena(scratch);
    auto* const filtered = arena.allocate<int16_t>(filtered_sample_count);
    auto* const band = arena.allocate<int16_t>(transposed_band_rows * row_pitch_);
    const auto transpose = [&](size_t row_tile, int64_t y) {
      for (size_t i = 0, vector = 0; i < groups_.size(); ++i) {
        const TileRows& rows = tables[i].rows[row_tile];
        for (int k = 0; k < groups_[i].count; ++k, ++vector) {
          kernels_.tile_transposes[tables[i].has_two_rows ? 1 : 0](
              rows, filtered + vector * simd::tile_component_pitch,
              &destinations_[vector * lane_count_], band + y * row_pitch_ + rows.first);
        }
      }
    };
    filter_tiles(tables, frame, first / lane_count_, ceil_div(count, lane_count_), filtered,
                 transpose);
    return {band + (row - first) * row_pitch_, first + count - row, row_pitch_, component_pitch_};
  }

  simd::ImageMicrokernels kernels_;
  /// The frame's columns in a tile.
  int64_t lane_count_;
  std::vector<ComponentGroup> groups_;
  /// A band has the components of each row one after another.
  int64_t component_pitch_;
  int64_t row_pitch_ = 0;
  /// The byte offset in a band for each lane of each of a tile's filtered vectors.
  std::vector<int64_t> destinations_;
};

/// Fuses the colour transform into whole tiles, and so transposes only 8-bit codes.
class TransposedYuvKernel final : public TransposedTwoTapKernel {
 public:
  TransposedYuvKernel(const ImageProblem& problem, ColorStage<int16_t> stage,
                      const HardwareConfig& hardware)
      : TransposedTwoTapKernel(problem, std::move(stage), hardware) {
    row_format.min_row_count = transposed_band_rows;
  }

  void write_rows(const void* table_memory, const FrameView& frame, RowRange rows,
                  RowWriter& writer, std::byte* scratch) const noexcept override {
    const Tables& tables = *static_cast<const Tables*>(table_memory);
    const simd::YuvTileMicrokernel write_tile =
        kernels_.yuv_tiles[tables[0].has_two_rows][tables[1].has_two_rows];
    auto* const filtered = reinterpret_cast<int16_t*>(scratch);
    while (rows.first < rows.end) {
      const RowWriter::Rows output = writer.acquire_rows(rows);
      const int64_t tile_count = output.count / lane_count_;
      if (tile_count == 0 || rows.first % lane_count_ != 0 ||
          writer.get_width() < row_format.min_pixel_count) {
        rows.first += write_band(resample(&tables, frame, rows, scratch), rows.first, writer);
        continue;
      }
      filter_tiles(tables, frame, rows.first / lane_count_, tile_count, filtered,
                   [&](size_t row_tile, int64_t y) {
                     const TileRows& luma_rows = tables[0].rows[row_tile];
                     write_tile(channels_.data(),
                                {&luma_rows, &tables[1].rows[row_tile], filtered,
                                 output.data + y * output.row_stride + 3 * luma_rows.first,
                                 output.row_stride});
                   });
      writer.commit_rows(rows.first, tile_count * lane_count_);
      rows.first += tile_count * lane_count_;
    }
  }
};

bool supports_transposed(const ImageProblem& problem, const HardwareConfig&) {
  const auto holds_window = [](const ComponentGroup& group) {
    return group.row_bytes >= window_bytes;
  };
  return problem.has_two_taps && problem.is_transposed() && !problem.input.format->is_bayer() &&
         std::ranges::all_of(group_components(problem), holds_window);
}

bool supports_transposed_yuv(const ImageProblem& problem, const HardwareConfig& hardware) {
  return supports_transposed(problem, hardware) &&
         problem.input.format->model == PixelFormat::Model::yuv && problem.is_interleaved &&
         problem.code_coefficients.size() == 3 &&
         simd::are_lossless_codes(problem.code_coefficients.data());
}

}  // namespace

constexpr ImageKernelEntry transposed_yuv_to_codes{
    "transposed_yuv_to_codes", supports_transposed_yuv,
    create_two_stage<TransposedYuvKernel, make_code_stage>};
constexpr ImageKernelEntry transposed_two_tap_to_codes{
    "transposed_two_tap_to_codes", supports_codes<supports_transposed>,
    create_two_stage<TransposedTwoTapKernel, make_code_stage>};
constexpr ImageKernelEntry transposed_two_tap_to_float{
    "transposed_two_tap_to_float", supports_transposed,
    create_two_stage<TransposedTwoTapKernel, make_float_stage<>>};

}  // namespace tessera::image
