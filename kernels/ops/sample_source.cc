#include "tessera/ops/sample_source.h"

#include "tessera/tensor/limits.h"

namespace tessera::ops::histogram {
namespace {

using transfer::TensorReader;

std::string get_axis_names(const TensorSpec& spec) {
  const bool is_unnamed = spec.layout.axes().empty();
  // A vector, or a matrix with no names, is one grey image.
  if (spec.shape.rank() == 1 || (is_unnamed && spec.shape.least_rank() <= 2 &&
                                 *(spec.shape.end() - 1) > limits::image_channels))
    return {};
  if (is_unnamed) TensorSpec{spec.shape, spec.type}.check_axis_guess();
  return spec.axis_names();
}

/// Up to four rectangles of samples that lie among each other in memory.
class InterleavedRows {
 public:
  /// Keeps the share of `rows` that belongs to `part`.
  void add(SampleRows rows, ChannelAccumulator& channel, Part part) noexcept {
    if (rows.width <= 0 || rows.height <= 0) return;
    // Rows with no gaps between them are one long row.
    if (rows.stride == rows.width * rows.step) rows.width *= std::exchange(rows.height, 1);
    int64_t& extent = rows.height > 1 ? rows.height : rows.width;
    const int64_t first = part.begin(extent);
    if (first == part.end(extent)) return;
    rows.origin += first * (rows.height > 1 ? rows.stride : rows.step);
    extent = part.end(extent) - first;
    width_ = std::max(width_, rows.width);
    height_ = std::max(height_, rows.height);
    entries_[count_++] = {rows, &channel};
  }

  /// Takes a chunk from each in turn.
  void accumulate(int64_t chunk_size) const noexcept {
    const int64_t band_rows = std::max<int64_t>(chunk_size / width_, 1);
    for (int64_t y = 0; y < height_; y += band_rows) {
      for (int64_t x = 0; x < width_; x += chunk_size) {
        for (const auto& [rows, channel] : std::span(entries_).first(count_)) {
          if (x >= rows.width || y >= rows.height) continue;
          channel->add_rows({rows.origin + y * rows.stride + x * rows.step, rows.stride, rows.step,
                             std::min(chunk_size, rows.width - x),
                             std::min(band_rows, rows.height - y)});
        }
      }
    }
  }

 private:
  std::array<std::pair<SampleRows, ChannelAccumulator*>, max_channel_group_size> entries_{};
  size_t count_ = 0;
  int64_t width_ = 1;
  int64_t height_ = 0;
};

/// The sites of `component` within `cell`.
SampleRows locate_bayer_sites(const FrameView& frame, const PixelFormat::Component& component,
                              const Rect& cell) {
  const int64_t sample_bytes = frame.get_format().sample_bytes();
  const int64_t x = cell.x + ((cell.x ^ component.offset / sample_bytes) & 1);
  const int64_t y = cell.y + ((cell.y ^ component.first_row) & 1);
  const int64_t width = ceil_div(cell.x + cell.width - x, 2);
  const int64_t height = ceil_div(cell.y + cell.height - y, 2);
  if (width == 0 || height == 0) return {};
  return {frame.row(0, y) + x * sample_bytes, 2 * frame.plane(0).stride, component.step, width,
          height};
}

/// The part of `run` whose positions are from `first` up to `end`. Positions must not descend.
TensorReader::Run clip_run(TensorReader::Run run, int64_t first, int64_t end) {
  const auto count_before = [&](int64_t position) {
    const int64_t distance = position - run.first.position;
    if (distance <= 0) return int64_t{0};
    return run.stride.position == 0 ? run.count
                                    : std::min(ceil_div(distance, run.stride.position), run.count);
  };
  const int64_t skipped = count_before(first);
  run.count = count_before(end) - skipped;
  run.first = run.first.advance(run.stride, skipped);
  return run;
}

}  // namespace

void add_frame_samples(const FrameView& frame, const CountTask& task) noexcept {
  const PixelFormat& format = frame.get_format();
  const Rect& cell = task.cell;
  InterleavedRows rows;
  for (int index = 0; index < format.component_count(); ++index) {
    // The fourth component is a Bayer frame's second green.
    const int64_t slot = (index == 3 ? 1 : index) - task.first_channel;
    if (slot < 0 || slot >= std::ssize(task.channels)) continue;
    const PixelFormat::Component& component = format.components[index];
    rows.add(format.is_bayer() ? locate_bayer_sites(frame, component, cell)
                               : SampleRows{frame.row(component.plane, cell.y) + component.offset +
                                                cell.x * component.step,
                                            frame.plane(component.plane).stride, component.step,
                                            cell.width, cell.height},
             task.channels[slot], task.part);
  }
  rows.accumulate(task.chunk_size);
}

TensorSampleSource::TensorSampleSource(const TensorSpec& spec, const simd::HardwareConfig& hardware)
    : shape_(spec.shape) {
  const std::string names = get_axis_names(spec);
  batch_axis_ = names.find('N');
  channel_axis_ = names.find('C');
  row_axis_ = names.find('H');
  column_axis_ = names.find('W');
  sample_count_ = shape_.elements() / get_image_count() / get_channel_count();
  if (sample_count_ > INT32_MAX)
    throw_error("an image of ", sample_count_, " pixels could overflow an int32 count");
  TensorReader::AxisSet fixed_axes;
  for (const size_t axis : {batch_axis_, channel_axis_}) {
    if (axis != no_axis) fixed_axes.set(axis);
  }
  image_reader_.emplace(spec, fixed_axes, Index{}, hardware);
  if (row_axis_ == no_axis || column_axis_ == no_axis) return;
  Index weights{};
  weights[column_axis_] = 1;
  row_reader_.emplace(spec, fixed_axes.set(row_axis_), weights, hardware);
  if (spec.layout.is_dense() && sample_count_ == shape_[row_axis_] * shape_[column_axis_])
    strides_ = spec.byte_strides();
}

Rect TensorSampleSource::get_image_rect() const noexcept {
  return has_image_axes() ? Rect{0, 0, shape_[column_axis_], shape_[row_axis_]} : Rect{0, 0, 1, 1};
}

Index TensorSampleSource::make_index(int64_t image, int64_t channel) const noexcept {
  Index index{};
  if (batch_axis_ != no_axis) index[batch_axis_] = image;
  if (channel_axis_ != no_axis) index[channel_axis_] = channel;
  return index;
}

void TensorSampleSource::add_samples(const std::byte* tensor,
                                     const CountTask& task) const noexcept {
  if (task.cell == get_image_rect()) return add_whole_image(tensor, task);
  if (strides_) return add_strided_cell(tensor, *strides_, task);
  add_cell_by_rows(tensor, task);
}

void TensorSampleSource::add_whole_image(const std::byte* tensor,
                                         const CountTask& task) const noexcept {
  const int64_t end = task.part.end(sample_count_);
  for (int64_t first = task.part.begin(sample_count_); first < end; first += task.chunk_size) {
    for (int64_t channel = task.first_channel; ChannelAccumulator& accumulator : task.channels) {
      image_reader_->for_each_run(
          tensor, make_index(task.image, channel++),
          [&](const TensorReader::Run& run) { accumulator.add_run(*image_reader_, run); }, first,
          std::min(first + task.chunk_size, end));
    }
  }
}

void TensorSampleSource::add_strided_cell(const std::byte* tensor, const Strides& strides,
                                          const CountTask& task) const noexcept {
  InterleavedRows rows;
  for (int64_t channel = task.first_channel; ChannelAccumulator& accumulator : task.channels) {
    Index index = make_index(task.image, channel++);
    index[row_axis_] = task.cell.y;
    index[column_axis_] = task.cell.x;
    int64_t offset = strides.offset;
    for (size_t axis = 0; axis < shape_.rank(); ++axis) offset += index[axis] * strides.bytes[axis];
    // The stride of an axis of 1 is unused, and may be any number.
    const auto get_stride = [&](size_t axis) { return shape_[axis] > 1 ? strides.bytes[axis] : 0; };
    rows.add({tensor + offset, get_stride(row_axis_), get_stride(column_axis_), task.cell.width,
              task.cell.height},
             accumulator, task.part);
  }
  rows.accumulate(task.chunk_size);
}

void TensorSampleSource::add_cell_by_rows(const std::byte* tensor,
                                          const CountTask& task) const noexcept {
  const Rect& cell = task.cell;
  for (int64_t y = task.part.begin(cell.height); y < task.part.end(cell.height); ++y) {
    for (int64_t channel = task.first_channel; ChannelAccumulator& accumulator : task.channels) {
      Index index = make_index(task.image, channel++);
      index[row_axis_] = cell.y + y;
      row_reader_->for_each_run(tensor, index, [&](const TensorReader::Run& run) {
        accumulator.add_run(*row_reader_, clip_run(run, cell.x, cell.x + cell.width));
      });
    }
  }
}

}  // namespace tessera::ops::histogram
