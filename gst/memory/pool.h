// A GstBufferPool whose buffers have one GstMemory for each tensor or plane, of its exact size.
#pragma once

#include <chrono>
#include <exception>
#include <expected>
#include <functional>
#include <vector>

#include "core/owned.h"

namespace tessera::gst {

/// A pool's budget: this many bytes, or PoolConfig::budget_buffers buffers if that is more.
inline constexpr size_t pool_budget_bytes = 64 << 20;

/// What a pool does beyond its budget.
enum class BudgetPolicy : uint8_t {
  none,
  /// It allocates no more. It also stops short of the budget if the heap or the process's file
  /// descriptors run low.
  wait,
  /// It frees idle buffers.
  trim,
};

struct PoolConfig {
  /// These two are as for allocate().
  Owned<GstAllocator> allocator;
  GstAllocationParams params = {};
  /// Called each time that the pool is configured, whatever size the configuration gives.
  std::function<std::vector<size_t>()> sizes;
  BudgetPolicy budget_policy = BudgetPolicy::none;
  unsigned budget_buffers = 0;
  /// Adds metas to each new buffer.
  std::function<void(GstBuffer*)> describe = {};
  /// For a pool that others acquire from. It must not throw.
  std::function<void(const std::exception&)> report = {};
};

/// Throws an Error if the process has no descriptors left.
Owned<GstBufferPool> make_pool(PoolConfig config);

/// The file descriptors that pools may take; the rest are left to the application.
unsigned get_descriptor_budget();

/// Configures and activates any pool. A `max_count` of 0 is no bound.
bool start_pool(GstBufferPool* pool, GstCaps* caps, size_t bytes, unsigned min_count,
                unsigned max_count, const GstAllocationParams& params);

/// Whether keeping `buffer` might leave a pool with none. It is false if the buffer has no parent
/// buffer, and comes from no pool or from one of our own with no maximum count.
bool may_exhaust_pool(GstBuffer* buffer);

/// Deactivates any pool. Our own also free their idle buffers at once; others keep them all until
/// the last one has come back.
void stop_pool(GstBufferPool* pool);

enum class AcquireFailure : uint8_t { flushing, timeout };

/// From any pool. Throws an Error if memory cannot be allocated.
std::expected<Owned<GstBuffer>, AcquireFailure> acquire_from(GstBufferPool* pool,
                                                             std::chrono::milliseconds timeout);
/// Null rather than a wait or an Error.
Owned<GstBuffer> acquire_if_free(GstBufferPool* pool);

}  // namespace tessera::gst
