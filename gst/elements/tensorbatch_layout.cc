#include "elements/tensorbatch_layout.h"

#include <cstring>
#include <ranges>

#include "tessera/tensor/placement.h"

namespace tessera::gst::batch {
namespace {

size_t find_batch_axis(const TensorSpec& spec) {
  const std::string& axes = spec.layout.axes();
  return axes.contains('N') ? spec.shape.rank() - axes.size() + axes.find('N') : 0;
}

/// Offsets and `count` are in bits, from each byte's least significant. It only sets bits.
void copy_bits(const std::byte* source, int64_t source_offset, std::byte* destination,
               int64_t destination_offset, int64_t count) noexcept {
  constexpr int64_t max_chunk_bits = 56;
  if ((source_offset | destination_offset) % 8 == 0) {
    const int64_t whole_bits = count / 8 * 8;
    std::memcpy(destination + destination_offset / 8, source + source_offset / 8, count / 8);
    source_offset += whole_bits;
    destination_offset += whole_bits;
    count -= whole_bits;
  }
  for (int64_t done = 0; done < count; done += max_chunk_bits) {
    const int64_t bits = std::min(max_chunk_bits, count - done);
    const int64_t from = source_offset + done;
    const int64_t to = destination_offset + done;
    uint64_t chunk = 0;
    uint64_t merged = 0;
    std::memcpy(&chunk, source + from / 8, ceil_div(from % 8 + bits, 8));
    std::memcpy(&merged, destination + to / 8, 1);
    merged |= (chunk >> from % 8 & ((uint64_t{1} << bits) - 1)) << to % 8;
    // The last byte may hold the start of the next image.
    const int64_t last = (to % 8 + bits - 1) / 8;
    merged |= std::to_integer<uint64_t>(destination[to / 8 + last]) << 8 * last;
    std::memcpy(destination + to / 8, &merged, last + 1);
  }
}

template <size_t Bytes>
void copy_strided(const std::byte* source, int64_t source_stride, std::byte* destination,
                  int64_t destination_stride, int64_t count) noexcept {
  for (int64_t index = 0; index < count; ++index)
    std::memcpy(destination + index * destination_stride, source + index * source_stride, Bytes);
}

}  // namespace

TensorSpec add_batch_axis(TensorSpec spec) {
  if (!spec.layout.axes().empty()) {
    if (!spec.layout.axes().contains('N'))
      spec.layout = Layout::parse("N" + spec.layout.to_string());
    return spec.with_rank(spec.layout.axes().size());
  }
  // NNStreamer pads shapes with outer axes of 1.
  if (spec.shape.rank() > 5) spec = spec.with_rank(std::max<size_t>(spec.shape.least_rank(), 4));
  const size_t rank = spec.shape.rank();
  // The Tenstorrent layout tiles the last two axes.
  if (!spec.layout.is_dense() && rank < 3) return spec.with_rank(3);
  return rank >= 4 || spec.shape[0] == 1 ? spec : spec.with_rank(rank + 1);
}

int64_t get_batch_size(const TensorSpec& spec) { return spec.shape[find_batch_axis(spec)]; }

TensorSpec with_batch_size(TensorSpec spec, int64_t batch_size) {
  const size_t axis = find_batch_axis(spec);
  if (spec.quantization.per_channel() && spec.quantization.axis == axis)
    throw_error(spec, " has a scale for each image, since its channel-axis is its batch axis");
  std::vector<int64_t> extents(std::from_range, spec.shape);
  extents[axis] = batch_size;
  spec.shape = Shape(extents);
  return spec;
}

ImageCopy::Addressing::Addressing(const TensorSpec& spec) {
  const Layout& layout = spec.layout;
  if (layout.is_mla() || !layout.axes().contains('N')) {
    element_count = layout.is_mla() ? stored_bytes(spec) * 8 / type_info(spec.type).bits
                                    : stored_elements(spec);
    const int64_t batch_size = get_batch_size(spec);
    image_loops = {{element_count / batch_size, 1}};
    batch_loops = {{batch_size, element_count / batch_size}};
    return;
  }
  const Shape shape = spec.shape.with_rank(layout.axes().size());
  Index remaining{};
  std::ranges::copy(shape, remaining.begin());
  for (const auto& [name, size] : layout.terms() | std::views::reverse) {
    int64_t& axis_remaining = remaining[layout.axes().find(name)];
    const int64_t extent = size != 0 ? size : axis_remaining;
    axis_remaining = ceil_div(axis_remaining, extent);
    (name == 'N' ? batch_loops : image_loops).push_back({extent, element_count});
    element_count *= extent;
  }
}

int64_t ImageCopy::Addressing::get_image_offset(int64_t index) const noexcept {
  int64_t offset = 0;
  for (const auto& [extent, stride] : batch_loops) {
    offset += index % extent * stride;
    index /= extent;
  }
  return offset;
}

ImageCopy::ImageCopy(const TensorSpec& source, const TensorSpec& destination)
    : source_(source),
      destination_(destination),
      bits_(type_info(source.type).bits),
      block_size_(type_info(source.type).block_size) {
  std::vector<Loop>& source_loops = source_.image_loops;
  std::vector<Loop>& destination_loops = destination_.image_loops;
  while (!source_loops.empty() &&
         (source_loops[0].extent == 1 ||
          (source_loops[0].stride == run_length_ && destination_loops[0].stride == run_length_))) {
    run_length_ *= source_loops[0].extent;
    source_loops.erase(source_loops.begin());
    destination_loops.erase(destination_loops.begin());
  }
  if (run_length_ % block_size_ != 0)
    throw_error("the images of ", destination, " would share the scales of their blocks");
  const auto is_packed = [&](const Addressing& addressing, const TensorSpec& spec) {
    return addressing.element_count == run_length_ * get_batch_size(spec);
  };
  is_contiguous_ = source_loops.empty() && block_size_ == 1 && run_length_ * bits_ % 8 == 0 &&
                   is_packed(source_, source) && is_packed(destination_, destination);
}

void ImageCopy::run(const std::byte* source, int64_t source_index, std::byte* destination,
                    int64_t destination_index) const noexcept {
  copy_runs(source_.image_loops.size(), source, source_.get_image_offset(source_index), destination,
            destination_.get_image_offset(destination_index));
}

void ImageCopy::copy_runs(size_t loop_count, const std::byte* source, int64_t source_offset,
                          std::byte* destination, int64_t destination_offset) const noexcept {
  if (loop_count == 0) {
    copy_bits(source, source_offset * bits_, destination, destination_offset * bits_,
              run_length_ * bits_);
    if (block_size_ == 1) return;
    // One byte for each block follows all the values.
    std::memcpy(
        destination + destination_.element_count * bits_ / 8 + destination_offset / block_size_,
        source + source_.element_count * bits_ / 8 + source_offset / block_size_,
        run_length_ / block_size_);
    return;
  }
  const auto [extent, source_stride] = source_.image_loops[loop_count - 1];
  const int64_t destination_stride = destination_.image_loops[loop_count - 1].stride;
  if (loop_count == 1 && run_length_ == 1 && (bits_ == 8 || bits_ == 16 || bits_ == 32)) {
    const int bytes = bits_ / 8;
    const auto copy = bytes == 1 ? copy_strided<1> : bytes == 2 ? copy_strided<2> : copy_strided<4>;
    return copy(source + source_offset * bytes, source_stride * bytes,
                destination + destination_offset * bytes, destination_stride * bytes, extent);
  }
  for (int64_t index = 0; index < extent; ++index) {
    copy_runs(loop_count - 1, source, source_offset + index * source_stride, destination,
              destination_offset + index * destination_stride);
  }
}

}  // namespace tessera::gst::batch
