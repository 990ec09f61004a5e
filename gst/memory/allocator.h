// A GstDmaBufAllocator that allocates, from a Heap.
#pragma once

#include "memory/heap.h"

namespace tessera::gst {

Owned<GstAllocator> make_allocator(std::shared_ptr<Heap> heap);

/// Null for any other allocator than those of make_allocator().
const Heap* get_heap(GstAllocator* allocator) noexcept;

/// Aligned memory of exactly `bytes`: from a GstFdAllocator, or from the system if that is null.
/// Unlike gst_allocator_alloc(), it throws an Error that names the cause.
Owned<GstMemory> allocate(GstAllocator* allocator, size_t bytes, GstAllocationParams params);

}  // namespace tessera::gst
