#include "tessera/npy/reader.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tessera/transfer/strided_copy.h"

namespace tessera::npy {
namespace {

constexpr int64_t max_chunk_bytes = 256 << 10;

template <typename T>
void swap_bytes(std::span<std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(T)) {
    T value{};
    std::memcpy(&value, &bytes[offset], sizeof(T));
    value = std::byteswap(value);
    std::memcpy(&bytes[offset], &value, sizeof(T));
  }
}

}  // namespace

/// Reorders an array in Fortran order, where the first axis is the innermost. A chunk has all
/// indices of the first axes, and a range of the split axis that follows them.
class Reader::Transposer {
 public:
  explicit Transposer(const TensorSpec& spec) : element_bytes_(type_info(spec.type).bits / 8) {
    const Index strides = spec.byte_strides().bytes;
    int64_t file_stride = element_bytes_;
    for (size_t axis = 0; axis < spec.shape.rank(); ++axis) {
      axes_.push_back({spec.shape[axis], file_stride, strides[axis]});
      if (file_stride <= max_chunk_bytes) split_axis_ = axis;
      file_stride *= spec.shape[axis];
    }
    const simd::Loop& split = axes_[split_axis_];
    chunk_extent_ = std::min(split.extent, max_chunk_bytes / split.source);
    copies_.push_back(make_copy(chunk_extent_));
    if (const int64_t rest = split.extent % chunk_extent_) copies_.push_back(make_copy(rest));
  }

  int64_t get_chunk_bytes(int64_t offset) const noexcept {
    return get_extent(offset) * axes_[split_axis_].source;
  }

  void copy_chunk(int64_t offset, const std::byte* chunk, std::byte* tensor) const noexcept {
    for (const simd::Loop& axis : axes_)
      tensor += offset / axis.source % axis.extent * axis.destination;
    copies_[get_extent(offset) < chunk_extent_ ? 1 : 0].run(chunk, tensor, {});
  }

 private:
  /// Along the split axis, of the chunk at `offset`.
  int64_t get_extent(int64_t offset) const noexcept {
    const simd::Loop& split = axes_[split_axis_];
    return std::min(chunk_extent_, split.extent - offset / split.source % split.extent);
  }

  transfer::StridedCopy make_copy(int64_t extent) const {
    std::vector<simd::Loop> loops(axes_.begin(), axes_.begin() + split_axis_ + 1);
    loops.back().extent = extent;
    return {{std::move(loops), {element_bytes_, 1, 1}}, simd::get_hardware_config()};
  }

  int64_t element_bytes_;
  /// With their strides in the file and in the tensor.
  std::vector<simd::Loop> axes_;
  size_t split_axis_ = 0;
  int64_t chunk_extent_;
  /// For a whole chunk, and for a shorter one at the end of the split axis.
  std::vector<transfer::StridedCopy> copies_;
};

Reader::Reader(const Header& header)
    : spec_(header.spec),
      bytes_(spec_.requirements().bytes),
      swapped_bytes_(header.is_big_endian ? type_info(spec_.type).bits / 8 : 1) {
  if (header.is_fortran_order && std::ranges::max(spec_.shape) < spec_.shape.elements()) {
    transposer_ = std::make_shared<Transposer>(spec_);
  }
}

size_t Reader::get_chunk_bytes(size_t offset) const noexcept {
  return transposer_ ? transposer_->get_chunk_bytes(offset)
                     : std::min<size_t>(bytes_ - offset, max_chunk_bytes);
}

void Reader::read_chunk(size_t offset, std::span<const std::byte> chunk,
                        std::span<std::byte> tensor) const {
  const size_t chunk_bytes = get_chunk_bytes(offset);
  if (chunk.size() < chunk_bytes || tensor.size() < bytes_) {
    throw_error(spec_, " takes ", bytes_, " bytes, but its elements have ", offset + chunk.size(),
                " and the tensor has ", tensor.size());
  }
  if (transposer_) {
    transposer_->copy_chunk(offset, chunk.data(), tensor.data());
  } else {
    std::memcpy(&tensor[offset], chunk.data(), chunk_bytes);
  }
  if (offset + chunk_bytes < bytes_) return;
  if (swapped_bytes_ == 2) swap_bytes<uint16_t>(tensor.first(bytes_));
  if (swapped_bytes_ == 4) swap_bytes<uint32_t>(tensor.first(bytes_));
  if (swapped_bytes_ == 8) swap_bytes<uint64_t>(tensor.first(bytes_));
}

void Reader::read(std::span<const std::byte> elements, std::span<std::byte> tensor) const {
  for (size_t offset = 0; offset < bytes_; offset += get_chunk_bytes(offset)) {
    read_chunk(offset, elements.subspan(offset), tensor);
  }
}

}  // namespace tessera::npy
