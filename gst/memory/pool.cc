#include "memory/pool.h"

#include <fcntl.h>
#include <gst/allocators/allocators.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <numeric>
#include <thread>

#include "core/error.h"
#include "core/type_name.h"
#include "memory/allocator.h"

namespace tessera::gst {
namespace {

struct PoolState {
  PoolConfig config;
  std::vector<size_t> sizes = {};
  std::atomic<bool> has_max_count = false;
  std::atomic<bool> is_stopping = false;
  /// The buffers that exist, and those of them that have been acquired and not released.
  std::atomic<int64_t> buffer_count = 0;
  std::atomic<int64_t> acquired_count = 0;
  /// The memory of one buffer, with its padding. 0 until one has been allocated.
  std::atomic<size_t> buffer_bytes = 0;

  /// Counts releases and flushes, which end a wait for a buffer.
  std::atomic<uint64_t> wake_count = 0;
  /// Incremented under `mutex`, before the waiter reads `wake_count`.
  std::atomic<int> waiter_count = 0;
  std::mutex mutex = {};
  std::condition_variable wake_condition = {};

  /// Whether one more than `count` buffers would pass the budget.
  bool fills_budget(int64_t count) const {
    return count >= config.budget_buffers && (count + 1) * buffer_bytes > pool_budget_bytes;
  }

  void wake_waiters() {
    ++wake_count;
    if (waiter_count == 0) return;
    const std::lock_guard lock(mutex);
    wake_condition.notify_all();
  }
};

struct TensorPool {
  GstBufferPool parent;
  PoolState* state;
};

GstBufferPoolClass* parent_pool_class = nullptr;
GType get_pool_type();

PoolState*& get_state(void* pool) { return static_cast<TensorPool*>(pool)->state; }

bool is_own_pool(GstBufferPool* pool) { return G_TYPE_CHECK_INSTANCE_TYPE(pool, get_pool_type()); }

/// Carries an Error past GstBufferPool's C frames, which allocate in the thread that acquires.
thread_local std::exception_ptr failure;

template <typename Action>
bool run_and_report(GstBufferPool* pool, Action&& action) noexcept {
  PoolState& state = *get_state(pool);
  try {
    action(state);
    return true;
  } catch (const std::exception& error) {
    if (state.config.report) {
      state.config.report(error);
    } else {
      failure = std::current_exception();
    }
    return false;
  }
}

gboolean set_config(GstBufferPool* pool, GstStructure* config) {
  const auto set_size = [&](PoolState& state) {
    const std::vector<size_t>& sizes = state.sizes = state.config.sizes();
    const size_t total = std::min<size_t>(std::reduce(sizes.begin(), sizes.end()), G_MAXUINT);
    gst_structure_set(config, "size", G_TYPE_UINT, static_cast<guint>(total), nullptr);
    guint max_count = 0;
    gst_buffer_pool_config_get_params(config, nullptr, nullptr, nullptr, &max_count);
    state.has_max_count = max_count != 0;
  };
  return run_and_report(pool, set_size) && parent_pool_class->set_config(pool, config);
}

Owned<GstBuffer> create_buffer(PoolState& state) {
  auto buffer = own(gst_buffer_new());
  size_t buffer_bytes = 0;
  for (const size_t bytes : state.sizes) {
    auto memory = allocate(state.config.allocator.get(), bytes, state.config.params);
    buffer_bytes += memory->maxsize;
    gst_buffer_append_memory(buffer.get(), memory.release());
  }
  state.buffer_bytes = buffer_bytes;
  if (state.config.describe) state.config.describe(buffer.get());
  return buffer;
}

/// Null if the budget, the heap or the descriptors are exhausted.
Owned<GstBuffer> create_buffer_within_budget(PoolState& state) {
  if (state.fills_budget(state.buffer_count)) return nullptr;
  try {
    Owned<GstBuffer> buffer = create_buffer(state);
    // The kernel hands out the lowest free descriptor, so its number counts those in use.
    GstMemory* last = gst_buffer_peek_memory(buffer.get(), state.sizes.size() - 1);
    if (std::cmp_less(gst_fd_memory_get_fd(last), get_descriptor_budget())) return buffer;
  } catch (const ResourceError& error) {
    if (!error.is_shortage()) throw;
  }
  return nullptr;
}

GstFlowReturn alloc_buffer(GstBufferPool* pool, GstBuffer** result, GstBufferPoolAcquireParams*) {
  Owned<GstBuffer> buffer;
  const auto create = [&](PoolState& state) {
    const bool is_optional = state.config.budget_policy == BudgetPolicy::wait &&
                             state.buffer_count >= state.config.budget_buffers;
    if (state.is_stopping) {
      buffer = own(gst_buffer_new());
    } else {
      buffer = is_optional ? create_buffer_within_budget(state) : create_buffer(state);
    }
    if (buffer) ++state.buffer_count;
  };
  if (!run_and_report(pool, create)) return GST_FLOW_ERROR;
  *result = buffer.release();
  // GstBufferPool reports its own bound in the same way.
  return *result != nullptr ? GST_FLOW_OK : GST_FLOW_EOS;
}

void free_buffer(GstBufferPool* pool, GstBuffer* buffer) {
  parent_pool_class->free_buffer(pool, buffer);
  --get_state(pool)->buffer_count;
}

GstFlowReturn acquire_buffer(GstBufferPool* pool, GstBuffer** buffer,
                             GstBufferPoolAcquireParams* params) {
  const GstFlowReturn flow = parent_pool_class->acquire_buffer(pool, buffer, params);
  if (flow == GST_FLOW_OK) ++get_state(pool)->acquired_count;
  return flow;
}

void release_buffer(GstBufferPool* pool, GstBuffer* buffer) {
  PoolState& state = *get_state(pool);
  const int64_t idle_count = state.buffer_count - state.acquired_count--;
  if (state.config.budget_policy == BudgetPolicy::trim && state.fills_budget(idle_count)) {
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_TAG_MEMORY);
  }
  parent_pool_class->release_buffer(pool, buffer);
  state.wake_waiters();
}

/// The base class restores only the total size of a buffer that was trimmed downstream.
void reset_buffer(GstBufferPool* pool, GstBuffer* buffer) {
  parent_pool_class->reset_buffer(pool, buffer);
  // A buffer with this flag is freed rather than kept.
  if (get_state(pool)->is_stopping) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_TAG_MEMORY);
  if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_TAG_MEMORY)) return;
  const std::vector<size_t>& sizes = get_state(pool)->sizes;
  const PoolConfig& config = get_state(pool)->config;
  const size_t prefix = get_heap(config.allocator.get()) != nullptr ? 0 : config.params.prefix;
  for (guint i = 0; i < sizes.size(); ++i) {
    const GstMemory* memory = gst_buffer_peek_memory(buffer, i);
    if (memory->offset != prefix || memory->size != sizes[i]) {
      GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_TAG_MEMORY);
    }
  }
}

void init_pool_class(void* type, void*) {
  parent_pool_class = static_cast<GstBufferPoolClass*>(g_type_class_peek_parent(type));
  G_OBJECT_CLASS(type)->finalize = [](GObject* self) {
    const std::unique_ptr<PoolState> state(get_state(self));
    G_OBJECT_CLASS(parent_pool_class)->finalize(self);
  };
  GST_BUFFER_POOL_CLASS(type)->set_config = set_config;
  GST_BUFFER_POOL_CLASS(type)->alloc_buffer = alloc_buffer;
  GST_BUFFER_POOL_CLASS(type)->free_buffer = free_buffer;
  GST_BUFFER_POOL_CLASS(type)->acquire_buffer = acquire_buffer;
  GST_BUFFER_POOL_CLASS(type)->release_buffer = release_buffer;
  GST_BUFFER_POOL_CLASS(type)->reset_buffer = reset_buffer;
  GST_BUFFER_POOL_CLASS(type)->flush_start = [](GstBufferPool* pool) {
    get_state(pool)->wake_waiters();
  };
}

GType get_pool_type() {
  static const GType type = register_type("pool", GST_TYPE_BUFFER_POOL, sizeof(GstBufferPoolClass),
                                          init_pool_class, sizeof(TensorPool));
  return type;
}

GstFlowReturn try_acquire(GstBufferPool* pool, Owned<GstBuffer>& buffer) {
  GstBufferPoolAcquireParams params{};
  params.flags = GST_BUFFER_POOL_ACQUIRE_FLAG_DONTWAIT;
  return gst_buffer_pool_acquire_buffer(pool, std::out_ptr(buffer), &params);
}

}  // namespace

Owned<GstBufferPool> make_pool(PoolConfig config) {
  // A pool waits on two descriptors, and GStreamer makes a broken one if it cannot have them.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_system_error(errno, "cannot make a buffer pool");
  for (const int end : ends) close(end);

  auto pool = ref(GST_BUFFER_POOL(g_object_new(get_pool_type(), nullptr)));
  get_state(pool.get()) = new PoolState{std::move(config)};
  return pool;
}

unsigned get_descriptor_budget() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(limit.rlim_cur, G_MAXINT) / 4 * 3;
}

bool start_pool(GstBufferPool* pool, GstCaps* caps, size_t bytes, unsigned min_count,
                unsigned max_count, const GstAllocationParams& params) {
  GstStructure* config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, caps, bytes, min_count, max_count);
  GstAllocator* allocator = nullptr;
  gst_buffer_pool_config_get_allocator(config, &allocator, nullptr);
  gst_buffer_pool_config_set_allocator(config, ref(allocator).get(), &params);
  return gst_buffer_pool_set_config(pool, config) && gst_buffer_pool_set_active(pool, true);
}

bool may_exhaust_pool(GstBuffer* buffer) {
  if (gst_buffer_get_parent_buffer_meta(buffer) != nullptr) return true;
  GstBufferPool* const pool = buffer->pool;
  return pool != nullptr && (!is_own_pool(pool) || get_state(pool)->has_max_count);
}

void stop_pool(GstBufferPool* pool) {
  if (is_own_pool(pool)) {
    get_state(pool)->is_stopping = true;
    gst_buffer_pool_set_flushing(pool, false);
    // A new, empty buffer shows that no old one is left.
    while (const auto idle = acquire_if_free(pool)) {
      if (gst_buffer_n_memory(idle.get()) == 0) break;
    }
  }
  gst_buffer_pool_set_active(pool, false);
}

Owned<GstBuffer> acquire_if_free(GstBufferPool* pool) {
  Owned<GstBuffer> buffer;
  try_acquire(pool, buffer);
  return buffer;
}

std::expected<Owned<GstBuffer>, AcquireFailure> acquire_from(GstBufferPool* pool,
                                                             std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  PoolState* const state = is_own_pool(pool) ? get_state(pool) : nullptr;
  std::optional<Clock::time_point> deadline;
  for (;;) {
    const uint64_t wake_count = state != nullptr ? state->wake_count.load() : 0;
    Owned<GstBuffer> buffer;
    const GstFlowReturn flow = try_acquire(pool, buffer);
    if (flow == GST_FLOW_OK) return buffer;
    if (flow == GST_FLOW_FLUSHING) return std::unexpected(AcquireFailure::flushing);
    if (flow != GST_FLOW_EOS) {
      if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
      throw_system_error(ENOBUFS, "the pool ", GST_OBJECT_NAME(pool), " gave no buffer (",
                         gst_flow_get_name(flow), ')');
    }

    if (!deadline) deadline = Clock::now() + timeout;
    if (Clock::now() >= *deadline) return std::unexpected(AcquireFailure::timeout);
    if (state != nullptr) {
      std::unique_lock lock(state->mutex);
      ++state->waiter_count;
      state->wake_condition.wait_until(lock, *deadline,
                                       [&] { return state->wake_count != wake_count; });
      --state->waiter_count;
    } else {
      // GstBufferPool has no wait with a timeout.
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

}  // namespace tessera::gst
