// The bytes of a buffer, in place and with their sizes checked.
#pragma once

#include <gst/video/video.h>

#include <array>

#include "core/frame_layout.h"
#include "memory/map.h"
#include "tessera/tensor/limits.h"

namespace tessera::gst {

/// Maps each memory on first use, until it is destroyed. Every method throws an Error if
/// memory is missing or cannot be mapped. The buffer must outlive it.
class MappedBuffer {
 public:
  MappedBuffer(GstBuffer* buffer, GstMapFlags flags) : buffer_(buffer), flags_(flags) {}
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;
  ~MappedBuffer();

  /// Tensors of exactly `sizes`: one in each memory, or back to back.
  std::span<const std::span<std::byte>> map_tensors(std::span<const size_t> sizes);
  /// A GstVideoMeta with a map function of its own replaces the strides of `layout`.
  FrameView map_frame(FrameLayout& layout);
  /// See Map::finish().
  void finish();

 private:
  FrameView::Plane map_plane(const FrameLayout& layout, int index);
  FrameView::Plane map_plane_through_meta(GstVideoMeta* meta, const FrameSpec& spec, int index);
  /// From `offset` to the end of the memory that holds it.
  std::span<std::byte> map_remainder(size_t offset);
  /// Copies only if the range crosses memories, as a parser's output may.
  std::span<std::byte> map_range(size_t offset, size_t size);

  GstBuffer* buffer_;
  GstMapFlags flags_;
  /// The meta that mapped the first `meta_map_count_` planes, if any did.
  GstVideoMeta* mapping_meta_ = nullptr;
  int meta_map_count_ = 0;
  std::array<GstMapInfo, 3> meta_maps_;
  Owned<GstMemory> merged_;
  std::optional<Map> merged_map_;
  /// Bit i is set while `maps_[i]` is alive. Constructing them all would slow every buffer.
  uint32_t mapped_mask_ = 0;
  union {
    /// As many as a GstBuffer can have memories.
    Map maps_[16];
  };
  std::array<std::span<std::byte>, limits::tensors_per_buffer> tensors_;
};

}  // namespace tessera::gst
