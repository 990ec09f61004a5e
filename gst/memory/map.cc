#include "memory/map.h"

#include <gst/allocators/allocators.h>
#include <linux/dma-buf.h>

#include "core/error.h"

namespace tessera::gst {
namespace {

/// Whether mapping it is an mmap and a sync. A driver's allocator may do more, so it maps by
/// itself.
bool is_plain_dmabuf(GstMemory* memory) {
  static const GstMemoryMapFullFunction plain = own(gst_dmabuf_allocator_new())->mem_map_full;
  return gst_is_dmabuf_memory(memory) && memory->allocator->mem_map_full == plain;
}

int sync(const GstMapInfo& info, uint64_t edge) noexcept {
  dma_buf_sync request{edge};
  if (info.flags & GST_MAP_READ) request.flags |= DMA_BUF_SYNC_READ;
  if (info.flags & GST_MAP_WRITE) request.flags |= DMA_BUF_SYNC_WRITE;
  int error = 0;
  do {
    error = call_ioctl(gst_dmabuf_memory_get_fd(info.memory), DMA_BUF_IOCTL_SYNC, &request);
  } while (error == EAGAIN);
  // Some sources pass off shared memory as a DMA-buf. It has no such call, and needs none.
  // QEMU's user mode has none either, and says so with ENOSYS.
  return error == ENOTTY || error == ENOSYS ? 0 : error;
}

void unmap_without_sync(const GstMapInfo& info) noexcept {
  info.memory->allocator->mem_unmap(info.memory);
  gst_memory_unlock(info.memory, static_cast<GstLockFlags>(info.flags));
}

[[noreturn]] void throw_map_error(const GstMemory* memory, GstMapFlags flags) {
  throw_element_error(flags & GST_MAP_WRITE ? GST_RESOURCE_ERROR_WRITE : GST_RESOURCE_ERROR_READ,
                      "cannot map ", memory->size, " bytes of ", memory->allocator->mem_type,
                      " memory for ", flags & GST_MAP_WRITE ? "writing" : "reading");
}

}  // namespace

Map::Map(GstMemory* memory, GstMapFlags flags) : syncs_(is_plain_dmabuf(memory)) {
  if (!syncs_) {
    if (!gst_memory_map(memory, &info_, flags)) throw_map_error(memory, flags);
    return;
  }

  const auto lock = static_cast<GstLockFlags>(flags);
  if (!gst_memory_lock(memory, lock)) throw_map_error(memory, flags);
  auto* start = static_cast<guint8*>(memory->allocator->mem_map(memory, memory->maxsize, flags));
  if (start == nullptr) {
    gst_memory_unlock(memory, lock);
    throw_map_error(memory, flags);
  }
  info_.memory = memory;
  info_.flags = flags;
  info_.data = start + memory->offset;
  info_.size = memory->size;
  if (const int error = sync(info_, DMA_BUF_SYNC_START)) {
    unmap_without_sync(info_);
    throw_system_error(error, "cannot sync the cache before the CPU uses a DMA-buf");
  }
}

void Map::finish() {
  if (const int error = unmap())
    throw_system_error(error, "cannot sync the cache after the CPU used a DMA-buf");
}

int Map::unmap() noexcept {
  GstMapInfo info = std::exchange(info_, {});
  if (info.memory == nullptr) return 0;
  if (!syncs_) {
    gst_memory_unmap(info.memory, &info);
    return 0;
  }
  const int error = sync(info, DMA_BUF_SYNC_END);
  unmap_without_sync(info);
  return error;
}

}  // namespace tessera::gst
