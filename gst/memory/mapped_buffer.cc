#include "memory/mapped_buffer.h"

#include <bit>
#include <numeric>

#include "tessera/tensor/error.h"

namespace tessera::gst {
namespace {

/// Whether the meta's allocator has replaced its map function, as VA-API's and Media SDK's do.
bool has_own_map_function(const GstVideoMeta* meta) {
  static const auto default_map = [] {
    const auto buffer = own(gst_buffer_new());
    return gst_buffer_add_video_meta(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE,
                                     GST_VIDEO_FORMAT_GRAY8, 1, 1)
        ->map;
  }();
  return meta->map != default_map;
}

}  // namespace

MappedBuffer::~MappedBuffer() {
  for (uint32_t mask = mapped_mask_; mask != 0; mask &= mask - 1)
    std::destroy_at(&maps_[std::countr_zero(mask)]);
  for (int index = 0; index < meta_map_count_; ++index) {
    gst_video_meta_unmap(mapping_meta_, index, &meta_maps_[index]);
  }
}

std::span<std::byte> MappedBuffer::map_remainder(size_t offset) {
  size_t skip = offset;
  for (guint i = 0, count = gst_buffer_n_memory(buffer_); i < count; ++i) {
    GstMemory* memory = gst_buffer_peek_memory(buffer_, i);
    if (skip < memory->size) {
      if (i >= std::size(maps_))
        throw_error("the buffer has more than ", std::size(maps_), " memories");
      if ((mapped_mask_ >> i & 1) == 0) std::construct_at(&maps_[i], memory, flags_);
      mapped_mask_ |= 1U << i;
      return maps_[i].bytes().subspan(skip);
    }
    skip -= memory->size;
  }
  throw_error("offset ", offset, " is outside the buffer's ", gst_buffer_get_size(buffer_),
              " bytes");
}

std::span<std::byte> MappedBuffer::map_range(size_t offset, size_t size) {
  if (const auto rest = map_remainder(offset); rest.size() >= size) return rest.first(size);
  if (!merged_map_) {
    merged_ = own(gst_buffer_get_all_memory(buffer_));
    if (!merged_) throw_error("the buffer's memories cannot be mapped");
    merged_map_.emplace(merged_.get(), flags_);
  }
  return merged_map_->bytes().subspan(offset, size);
}

std::span<const std::span<std::byte>> MappedBuffer::map_tensors(std::span<const size_t> sizes) {
  if (sizes.size() > tensors_.size()) {
    throw_error(sizes.size(), " tensors are past the limit of ", tensors_.size(), " a buffer");
  }
  if (sizes.size() > 1 && gst_buffer_n_memory(buffer_) == sizes.size()) {
    for (guint i = 0; i < sizes.size(); ++i) {
      const size_t size = gst_buffer_peek_memory(buffer_, i)->size;
      if (size != sizes[i])
        throw_error("tensor ", i, " has ", size, " bytes, but must have ", sizes[i]);
    }
  }
  const size_t total = std::accumulate(sizes.begin(), sizes.end(), size_t{0});
  if (const size_t size = gst_buffer_get_size(buffer_); size != total) {
    throw_error("the buffer has ", size, " bytes, but must have ", total);
  }
  size_t offset = 0;
  for (size_t i = 0; i < sizes.size(); offset += sizes[i++])
    tensors_[i] = map_range(offset, sizes[i]);
  return std::span(tensors_).first(sizes.size());
}

FrameView::Plane MappedBuffer::map_plane(const FrameLayout& layout, int index) {
  const size_t offset = layout.offsets[index];
  const int64_t stride = layout.strides[index];
  const int64_t row_count = layout.spec.rows(index);
  if (layout.default_bytes != 0) return {map_range(offset, row_count * stride), stride};
  // The offset is that of the first row, which a negative stride puts last in memory.
  const size_t preceding_bytes = stride < 0 ? (row_count - 1) * -stride : 0;
  if (preceding_bytes > offset) {
    throw_error("plane ", index, " at offset ", offset, " with a stride of ", stride,
                " starts before its buffer");
  }
  // A plane that a meta places must lie in one memory: the next one is another plane.
  return {map_remainder(offset - preceding_bytes), stride};
}

FrameView::Plane MappedBuffer::map_plane_through_meta(GstVideoMeta* meta, const FrameSpec& spec,
                                                      int index) {
  void* first_row = nullptr;
  int stride = 0;
  if (!gst_video_meta_map(meta, index, &meta_maps_[index], &first_row, &stride, flags_)) {
    throw_error("its video meta cannot map plane ", index);
  }
  mapping_meta_ = meta;
  ++meta_map_count_;
  const int64_t last_row = (spec.rows(index) - 1) * stride;
  return {{static_cast<const std::byte*>(first_row) + std::min<int64_t>(last_row, 0),
           static_cast<size_t>(std::abs(last_row) + spec.row_bytes(index))},
          stride};
}

FrameView MappedBuffer::map_frame(FrameLayout& layout) {
  if (const size_t size = gst_buffer_get_size(buffer_); size < layout.default_bytes) {
    throw_error("it has ", size, " bytes, but must have ", layout.default_bytes);
  }
  GstVideoMeta* meta = layout.default_bytes == 0 ? gst_buffer_get_video_meta(buffer_) : nullptr;
  const bool maps_through_meta = meta != nullptr && has_own_map_function(meta);
  std::array<FrameView::Plane, 3> planes;
  for (int i = 0; i < layout.spec.format->plane_count(); ++i) {
    planes[i] =
        maps_through_meta ? map_plane_through_meta(meta, layout.spec, i) : map_plane(layout, i);
    layout.strides[i] = planes[i].stride;
  }
  return {layout.spec, planes};
}

void MappedBuffer::finish() {
  for (uint32_t mask = mapped_mask_; mask != 0; mask &= mask - 1)
    maps_[std::countr_zero(mask)].finish();
}

}  // namespace tessera::gst
