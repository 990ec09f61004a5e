#pragma once

#include <cstddef>
#include <span>

#include "core/owned.h"

namespace tessera::gst {

/// The CPU's access to one GstMemory, in place. Use it rather than gst_memory_map() or
/// gst_video_frame_map(), which only log a DMA-buf's failed cache sync and go on with stale bytes.
class Map {
 public:
  Map() = default;
  /// Throws an Error if the memory cannot be mapped or synced. `memory` must outlive the Map.
  Map(GstMemory* memory, GstMapFlags flags);
  Map(Map&& other) noexcept : info_(std::exchange(other.info_, {})), syncs_(other.syncs_) {}
  Map& operator=(Map other) noexcept {
    std::swap(info_, other.info_);
    std::swap(syncs_, other.syncs_);
    return *this;
  }
  ~Map() { unmap(); }

  std::span<std::byte> bytes() const noexcept {
    return {reinterpret_cast<std::byte*>(info_.data), info_.size};
  }
  /// Ends the access, and throws an Error if what was written may not have reached the device.
  /// Call it on output before pushing; the destructor cannot report.
  void finish();

 private:
  /// Returns an errno.
  int unmap() noexcept;

  GstMapInfo info_{};
  bool syncs_ = false;
};

}  // namespace tessera::gst
