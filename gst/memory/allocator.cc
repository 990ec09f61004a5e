#include "memory/allocator.h"

#include <gst/allocators/allocators.h>

#include <bit>
#include <cstdlib>
#include <cstring>

#include "core/error.h"
#include "core/log.h"
#include "core/type_name.h"
#include "memory/map.h"
#include "tessera/tensor/spec.h"

namespace tessera::gst {
namespace {

struct HeapAllocator {
  GstDmaBufAllocator parent;
  std::shared_ptr<Heap>* heap;
};

std::shared_ptr<Heap>*& get_heap_slot(void* allocator) {
  return static_cast<HeapAllocator*>(allocator)->heap;
}

/// Pages are aligned well enough for anyone, and arrive zeroed.
Owned<GstMemory> allocate_dmabuf(GstAllocator* allocator, size_t bytes, size_t prefix,
                                 size_t padding) {
  Heap::Block block = (*get_heap_slot(allocator))->allocate(prefix + bytes + padding);
  auto memory = own(gst_dmabuf_allocator_alloc_with_flags(
      allocator, block.fd.release(), block.bytes, GST_FD_MEMORY_FLAG_KEEP_MAPPED));
  // The first mapping is the one that is kept, so it must allow every later kind of access.
  Map(memory.get(), GST_MAP_READWRITE).finish();
  gst_memory_resize(memory.get(), static_cast<gssize>(prefix), bytes);
  return memory;
}

/// GStreamer's own allocator aborts when memory runs out.
Owned<GstMemory> allocate_host(size_t bytes, const GstAllocationParams& params) {
  const size_t alignment =
      std::max(TensorRequirements{}.alignment, std::bit_ceil(params.align + 1));
  const size_t total = params.prefix + bytes + params.padding;
  void* data = nullptr;
  if (const int error = posix_memalign(&data, alignment, total)) {
    throw_system_error(error, "cannot allocate ", total, " bytes of system memory");
  }
  std::memset(data, 0, params.prefix);
  std::memset(static_cast<std::byte*>(data) + params.prefix + bytes, 0, params.padding);
  return own(
      gst_memory_new_wrapped(GstMemoryFlags{}, data, total, params.prefix, bytes, data, std::free));
}

void init_allocator_class(void* type, void*) {
  G_OBJECT_CLASS(type)->finalize = [](GObject* self) {
    delete get_heap_slot(self);
    G_OBJECT_CLASS(g_type_class_peek(GST_TYPE_DMABUF_ALLOCATOR))->finalize(self);
  };
  GST_ALLOCATOR_CLASS(type)->alloc = [](GstAllocator* self, gsize bytes,
                                        GstAllocationParams* params) -> GstMemory* {
    try {
      return allocate_dmabuf(self, bytes, params->prefix, params->padding).release();
    } catch (const std::exception& error) {
      GST_CAT_ERROR_OBJECT(get_memory_log(), self, "%s", error.what());
      return nullptr;
    }
  };
}

GType get_allocator_type() {
  static const GType type =
      register_type("allocator", GST_TYPE_DMABUF_ALLOCATOR, sizeof(GstDmaBufAllocatorClass),
                    init_allocator_class, sizeof(HeapAllocator));
  return type;
}

}  // namespace

Owned<GstAllocator> make_allocator(std::shared_ptr<Heap> heap) {
  auto allocator = ref(GST_ALLOCATOR(g_object_new(get_allocator_type(), nullptr)));
  get_heap_slot(allocator.get()) = new std::shared_ptr<Heap>(std::move(heap));
  return allocator;
}

const Heap* get_heap(GstAllocator* allocator) noexcept {
  if (!G_TYPE_CHECK_INSTANCE_TYPE(allocator, get_allocator_type())) return nullptr;
  return get_heap_slot(allocator)->get();
}

Owned<GstMemory> allocate(GstAllocator* allocator, size_t bytes, GstAllocationParams params) {
  if (allocator == nullptr) return allocate_host(bytes, params);
  // Whoever takes the fd expects the tensor at its start, so there is no prefix.
  if (get_heap(allocator) != nullptr) return allocate_dmabuf(allocator, bytes, 0, params.padding);
  auto memory = own(gst_allocator_alloc(allocator, bytes, &params));
  if (!memory)
    throw_system_error(ENOBUFS, "cannot allocate ", bytes, " bytes from ",
                       GST_OBJECT_NAME(allocator));
  return memory;
}

}  // namespace tessera::gst
