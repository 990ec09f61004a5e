#include "tessera/image/row_writer.h"

#include <cstring>
#include <ranges>

#include "tessera/transfer/tensor_reader.h"

namespace tessera::image {
namespace {

/// If a kernel that writes `step` interleaved 8-bit pixels at once can write each tile's rows.
std::optional<MlaTilePlan> find_direct_tiles(const TensorSpec& output, int64_t step) {
  if (output.layout.kind() != Layout::Kind::mla || output.shape.rank() != 4) return {};
  const MlaTilePlan tiles = plan_tiles(output).mla.value();
  const auto [depth, height, width, channels] = tiles.tile;
  const int64_t last_width = tiles.extent[2] - (tiles.tile_count[2] - 1) * width;
  if (channels != tiles.extent[3] || width % step != 0 || last_width < step) return {};
  return tiles;
}

std::vector<int64_t> list_tile_offsets(const TensorSpec& output, const MlaTilePlan& tiles,
                                       const HardwareConfig& hardware) {
  const transfer::TensorReader reader(output, ~transfer::TensorReader::AxisSet(), {}, hardware);
  std::vector<int64_t> offsets;
  for (const Index& tile : IndexEnumerator({tiles.tile_count[1], tiles.tile_count[2]})) {
    reader.for_each_run(nullptr, {0, tile[0] * tiles.tile[1], tile[1] * tiles.tile[2]},
                        [&](const auto& run) { offsets.push_back(run.first.offset); });
  }
  return offsets;
}

}  // namespace

OutputStage::OutputStage(const ImageProblem& problem, const RowFormat& format,
                         const HardwareConfig& hardware)
    : width(problem.size.width), min_pixel_count(format.min_pixel_count) {
  const int channel_count = problem.color.get_channel_count();
  const int64_t element_size = format.has_codes ? 1 : sizeof(float);
  plane_count = format.is_interleaved ? 1 : channel_count;
  pixel_stride = element_size * channel_count / plane_count;
  // The Transfer may read 64 bytes past a row.
  plane_stride = round_up((width + min_pixel_count) * pixel_stride + 64, 64 * pixel_stride);
  const int64_t channel_stride = plane_count > 1 ? plane_stride : element_size;
  border_row.resize(plane_stride * plane_count);
  for (int channel = 0; channel < channel_count; ++channel) {
    const auto* element = format.has_codes
                              ? &problem.border_codes[channel]
                              : reinterpret_cast<const std::byte*>(&problem.border_values[channel]);
    for (int64_t offset = 0; offset < plane_stride; offset += pixel_stride) {
      std::copy_n(element, element_size, &border_row[channel * channel_stride + offset]);
    }
  }

  has_uniform_border = std::ranges::count(border_row, border_row[0]) == std::ssize(border_row);

  const TensorSpec& output = problem.output;
  const Type type = format.has_codes ? output.type : Type::float32;
  transfer::Transfer::Options options = problem.transfer_options;
  if (output.type == type && output.layout.is_dense()) {
    std::array<int64_t, 4> strides{};
    for (const auto [axis, stride] :
         std::views::zip(options.source_axes, output.byte_strides().bytes)) {
      if (axis >= 0) strides[axis] = stride;
    }
    if (strides[column_axis] == pixel_stride &&
        (pixel_stride == element_size || strides[channel_axis] == element_size))
      direct_strides = strides;
  }
  if (format.writes_tiles && format.has_codes)
    direct_tiles = find_direct_tiles(output, min_pixel_count);
  if (direct_tiles) tile_offsets = list_tile_offsets(output, *direct_tiles, hardware);
  staging_row_count = std::max(hardware.band_bytes / std::ssize(border_row),
                               direct_strides ? 1 : format.min_row_count);

  // The Transfer converts in the order of the staged rows' axes, so that must be their stored
  // order.
  const bool is_channels_last = pixel_stride > element_size;
  const auto positions = is_channels_last ? std::array{0, 3, 1, 2} : std::array{0, 1, 2, 3};
  const std::array<int64_t, 4> extents{std::max<int64_t>(problem.batch_size, 1), channel_count,
                                       problem.size.height, width};
  std::array<int64_t, 4> shape{};
  for (const auto [position, extent] : std::views::zip(positions, extents))
    shape[position] = extent;
  TensorSpec rows{Shape(shape), type, Layout::parse(is_channels_last ? "NHWC" : "NCHW"), Strides{}};
  rows.strides->bytes[positions[channel_axis]] = channel_stride;
  rows.strides->bytes[positions[column_axis]] = pixel_stride;
  if (format.has_codes) rows.quantization = output.quantization;
  rows.quantization.axis = positions[channel_axis];
  for (int& axis : options.source_axes) axis = axis < 0 ? axis : positions[axis];
  options.row_axes = {positions[batch_axis], positions[row_axis]};
  transfer.emplace(rows, output, options, hardware);
}

RowWriter::RowWriter(const OutputStage& stage, std::byte* output, Arena& arena, Part part) noexcept
    : stage_(stage),
      output_(output),
      staging_(arena.allocate<std::byte>(stage.get_staging_bytes())),
      transfer_scratch_(arena.allocate<std::byte>(stage.transfer->get_scratch_bytes())),
      segments_(arena.allocate<simd::OutputSegment>(stage.get_segment_count())) {
  stage.transfer->run(nullptr, output, transfer_scratch_, part);
}

void RowWriter::write_border(int64_t image, int64_t first, int64_t end, Part part) const noexcept {
  const int64_t begin = part.begin(end - first);
  stage_.transfer->run_rows(stage_.border_row.data(), output_, transfer_scratch_,
                            {image, first + begin, part.end(end - first) - begin, 0});
}

void RowWriter::start_image(int64_t image, const Rect& content) noexcept {
  image_ = image;
  content_ = content;
  is_direct_ = stage_.direct_tiles && content.width == stage_.width;
  if (is_direct_) return;
  is_direct_ = stage_.direct_strides && content.width >= stage_.min_pixel_count;
  row_stride_ = is_direct_ ? (*stage_.direct_strides)[row_axis] : std::ssize(stage_.border_row);
  origin_ = is_direct_
                ? output_ + image * (*stage_.direct_strides)[batch_axis] + content.y * row_stride_
                : staging_;
  origin_ += content.x * stage_.pixel_stride;
  for (int64_t y = 0; !is_direct_ && content.width < stage_.width && y < stage_.staging_row_count;
       ++y) {
    std::ranges::copy(stage_.border_row, staging_ + y * row_stride_);
  }
}

RowWriter::Segments RowWriter::acquire_segments(RowRange rows) const noexcept {
  if (!is_direct_ || !stage_.direct_tiles) {
    // Side borders are written afterwards, while their cache lines are still in cache.
    if (content_.width < stage_.width)
      rows.end = std::min(rows.end, rows.first + stage_.staging_row_count);
    const Rows dense = acquire_rows(rows);
    *segments_ = {dense.data, dense.row_stride, std::max(content_.width, stage_.min_pixel_count)};
    return {{segments_, 1}, dense.plane_stride, dense.count};
  }
  const auto [depth, tile_height, tile_width, channels] = stage_.direct_tiles->tile;
  const int64_t count = stage_.get_segment_count();
  const auto [tile_row, y] = std::div(content_.y + rows.first, tile_height);
  std::byte* const image = output_ + image_ * stage_.direct_tiles->image_bytes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t width = std::min(tile_width, stage_.width - i * tile_width);
    segments_[i] = {image + stage_.tile_offsets[tile_row * count + i] + y * width * channels,
                    width * channels, width};
  }
  return {{segments_, segments_ + count}, 0, std::min(rows.end - rows.first, tile_height - y)};
}

void RowWriter::transfer_rows(int64_t first, int64_t count) const noexcept {
  // A kernel overwrites the border to the right of very narrow content.
  const int64_t excess_bytes = (stage_.min_pixel_count - content_.width) * stage_.pixel_stride;
  for (int64_t i = 0; excess_bytes > 0 && i < count * stage_.plane_count; ++i) {
    std::memcpy(origin_ + i * stage_.plane_stride + content_.width * stage_.pixel_stride,
                &stage_.border_row[i % stage_.plane_count * stage_.plane_stride], excess_bytes);
  }
  stage_.transfer->run_rows(staging_, output_, transfer_scratch_,
                            {image_, content_.y + first, count, row_stride_});
}

void RowWriter::write_side_borders(int64_t first, int64_t count) const noexcept {
  const int64_t row_bytes = stage_.width * stage_.pixel_stride;
  const int64_t left_bytes = content_.x * stage_.pixel_stride;
  const int64_t right_offset = left_bytes + content_.width * stage_.pixel_stride;
  // Where rows are contiguous, one copy writes a right border and the next left one.
  const bool is_contiguous = row_stride_ == row_bytes;
  const Rows rows = acquire_rows({first, first + count});
  for (int64_t plane = 0; plane < stage_.plane_count; ++plane) {
    const std::byte* const border = &stage_.border_row[plane * stage_.plane_stride];
    const auto fill = [&](std::byte* output, size_t size) {
      if (stage_.has_uniform_border)
        return void(std::memset(output, std::to_integer<int>(*border), size));
      std::memcpy(output, border, size);
    };
    std::byte* row = rows.data + plane * rows.plane_stride - left_bytes;
    for (int64_t y = 0; y < count; ++y, row += row_stride_) {
      if (!is_contiguous || y == 0) fill(row, left_bytes);
      fill(row + right_offset,
           row_bytes - right_offset + (is_contiguous && y + 1 < count ? left_bytes : 0));
    }
  }
}

}  // namespace tessera::image
