#include "memory/output_pool.h"

#include <gst/allocators/allocators.h>

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "memory/allocator.h"
#include "memory/pool.h"

namespace tessera::gst {
namespace {

constexpr unsigned min_budget_buffers = 16;

bool requires_dmabuf(const GstCaps* caps) {
  if (caps == nullptr || gst_caps_get_size(caps) == 0) return false;
  const GstCapsFeatures* features = gst_caps_get_features(caps, 0);
  return !gst_caps_features_is_any(features) &&
         gst_caps_features_contains(features, GST_CAPS_FEATURE_MEMORY_DMABUF);
}

/// Null if `auto` should look further.
std::shared_ptr<Heap> try_open_mla(GstElement* element) {
  try {
    return open_mla();
  } catch (const ResourceError& error) {
    if (error.is_shortage()) throw;
    GST_CAT_WARNING_OBJECT(get_memory_log(), element, "the output is not in the MLA's memory: %s",
                           error.what());
    return nullptr;
  }
}

template <typename Open>
std::shared_ptr<Heap> require_heap(std::string_view backend_name, Open&& open) {
  try {
    return open();
  } catch (const ResourceError& error) {
    throw ResourceError(error.is_shortage() ? error.get_errno() : ENODEV,
                        Error(text::concat(backend_name, " is unavailable: ", error.what())));
  }
}

std::shared_ptr<Heap> require_mla() { return require_heap("backend mla", open_mla); }

std::shared_ptr<Heap> require_dma_heap(const MemorySettings& settings) {
  return require_heap("backend dmabuf", [&] { return open_heap(settings.dma_heap); });
}

}  // namespace

void check_backend_available(const MemorySettings& settings) {
  if (settings.backend == Backend::mla) require_mla();
  if (settings.backend == Backend::dmabuf) require_dma_heap(settings);
}

/// What downstream said in the allocation query.
struct OutputPool::AllocationOffer {
  explicit AllocationOffer(GstQuery* allocation) {
    gst_query_parse_allocation(allocation, &caps, nullptr);
    if (gst_query_get_n_allocation_params(allocation) > 0) {
      GstAllocator* first = nullptr;
      gst_query_parse_nth_allocation_param(allocation, 0, &first, &params);
      if (auto offered = own(first); GST_IS_FD_ALLOCATOR(first) &&
                                     GST_ALLOCATOR_GET_CLASS(first)->alloc != nullptr &&
                                     (GST_IS_DMABUF_ALLOCATOR(first) || !requires_dmabuf(caps))) {
        allocator = std::move(offered);
      }
    }
    if (gst_query_get_n_allocation_pools(allocation) == 0) return;
    GstBufferPool* first = nullptr;
    gst_query_parse_nth_allocation_pool(allocation, 0, &first, nullptr, &min_count, &max_count);
    pool = own(first);
    while (gst_query_get_n_allocation_pools(allocation) > 0) {
      gst_query_remove_nth_allocation_pool(allocation, 0);
    }
  }

  unsigned get_budget_buffers() const { return std::max(min_budget_buffers, min_count + 1); }

  GstCaps* caps = nullptr;
  Owned<GstBufferPool> pool;
  /// Of memory with an fd, which a sink such as unixfdsink offers in place of a pool.
  Owned<GstAllocator> allocator;
  GstAllocationParams params{};
  /// How many buffers downstream keeps, and how many its pool can have (0: any number).
  unsigned min_count = 0;
  unsigned max_count = 0;
};

void OutputPool::configure(const MemorySettings& settings, bool is_for_mla,
                           std::span<const size_t> sizes, GstQuery* allocation) {
  const AllocationOffer offer(allocation);
  const bool is_automatic = settings.backend == Backend::automatic;
  Requirements requirements{
      settings, is_for_mla,         {sizes.begin(), sizes.end()}, requires_dmabuf(offer.caps), {},
      {},       offer.params.align, offer.params.prefix,          offer.params.padding};
  if (is_automatic && active_ != Backend::mla) {
    if (offer.pool) {
      requirements.offered_type = G_OBJECT_TYPE(offer.pool.get());
      requirements.offered_caps = own(gst_caps_to_string(offer.caps)).get();
    } else if (offer.allocator) {
      requirements.offered_type = G_OBJECT_TYPE(offer.allocator.get());
    }
  }

  if (settings.max_buffers.value_or(0) != 0 && *settings.max_buffers <= offer.min_count) {
    throw_element_error(GST_LIBRARY_ERROR_SETTINGS, "max-buffers is ", *settings.max_buffers,
                        ", but downstream keeps ", offer.min_count, ": set it to at least ",
                        offer.min_count + 1);
  }
  if (settings.backend == Backend::host && requirements.caps_require_dmabuf) {
    throw_element_error(
        GST_CORE_ERROR_NEGOTIATION,
        "backend is host, but downstream's caps ask for " GST_CAPS_FEATURE_MEMORY_DMABUF);
  }
  const bool keeps_pool =
      pool_ && requirements == requirements_ && (bound_ == 0 || bound_ > offer.min_count);
  GST_CAT_DEBUG_OBJECT(get_memory_log(), element_, "downstream holds %u buffers; %s",
                       offer.min_count, keeps_pool ? "keeping the pool" : "selecting a pool");
  if (keeps_pool) return;

  // Contiguous memory is scarce, so the old buffers go before new ones come.
  stop();
  Backend backend = Backend::mla;
  std::shared_ptr<Heap> heap;
  if (settings.backend == Backend::mla) {
    heap = require_mla();
  } else if (is_automatic && is_for_mla) {
    heap = try_open_mla(element_);
  }

  if (heap) {
    requirements.offered_type = {};
    requirements.offered_caps.clear();
  } else if (is_automatic && try_downstream_pool(requirements, offer)) {
    requirements_ = std::move(requirements);
    return;
  } else if (is_automatic && offer.allocator &&
             own(gst_allocator_alloc(offer.allocator.get(), 1, nullptr))) {
    // The trial is for builds of GStreamer that offer shared memory and cannot make any.
    allocator_ = ref(offer.allocator.get());
    backend = GST_IS_DMABUF_ALLOCATOR(allocator_.get()) ? Backend::dmabuf : Backend::host;
  } else if (settings.backend == Backend::dmabuf || requirements.caps_require_dmabuf) {
    backend = Backend::dmabuf;
    heap = require_dma_heap(settings);
  } else {
    backend = Backend::host;
  }

  if (heap) {
    GST_CAT_INFO_OBJECT(get_memory_log(), element_, "the output is in DMA-bufs from %s",
                        heap->path().c_str());
    allocator_ = make_allocator(std::move(heap));
  }
  // An fd that a runtime may have imported must stay, so only system memory is trimmed.
  const bool waits_at_budget = !settings.max_buffers && backend != Backend::host;
  auto pool = make_pool({.allocator = ref(allocator_.get()),
                         .params = offer.params,
                         .sizes = [sizes = requirements.sizes] { return sizes; },
                         .budget_policy = waits_at_budget            ? BudgetPolicy::wait
                                          : backend == Backend::host ? BudgetPolicy::trim
                                                                     : BudgetPolicy::none,
                         .budget_buffers = offer.get_budget_buffers()});
  const unsigned bound = settings.max_buffers.value_or(0);
  if (!start_pool(pool.get(), nullptr, 0, 0, bound, offer.params))
    throw_element_error(GST_RESOURCE_ERROR_FAILED, "cannot start the output pool");
  set_pool(std::move(pool), backend, waits_at_budget ? offer.get_budget_buffers() : bound);
  requirements_ = std::move(requirements);
}

bool OutputPool::try_downstream_pool(const Requirements& requirements,
                                     const AllocationOffer& offer) {
  GstBufferPool* pool = offer.pool.get();
  // An active pool is someone else's to configure and to stop.
  if (pool == nullptr || requirements.sizes.size() != 1 || gst_buffer_pool_is_active(pool))
    return false;
  const size_t bytes = requirements.sizes[0];

  // Starts the pool and returns the kind of its memory, if it gives what a tensor needs.
  const auto start = [&](unsigned bound) -> std::optional<Backend> {
    if (!start_pool(pool, offer.caps, bytes, offer.min_count, bound, offer.params)) return {};
    if (const auto trial = acquire_if_free(pool); trial && gst_buffer_n_memory(trial.get()) == 1 &&
                                                  gst_buffer_get_size(trial.get()) == bytes) {
      if (gst_is_dmabuf_memory(gst_buffer_peek_memory(trial.get(), 0))) return Backend::dmabuf;
      if (!requirements.caps_require_dmabuf) return Backend::host;
    }
    gst_buffer_pool_set_active(pool, false);
    return {};
  };
  const auto get_bound = [&](Backend backend) {
    // Another element's pool takes the budget only as a count, and cannot watch the descriptors.
    const unsigned budget =
        std::max<size_t>(offer.get_budget_buffers(),
                         std::min<size_t>(pool_budget_bytes / bytes, get_descriptor_budget() / 4));
    const unsigned own_value =
        requirements.settings.max_buffers.value_or(backend == Backend::host ? 0 : budget);
    return own_value == 0 || (offer.max_count != 0 && offer.max_count < own_value) ? offer.max_count
                                                                                   : own_value;
  };

  // The default bound depends on the kind of memory, which only a buffer shows.
  std::optional<Backend> backend;
  if (offer.max_count == 0 || offer.max_count >= offer.min_count)
    backend = start(get_bound(Backend::host));
  if (backend && get_bound(*backend) != get_bound(Backend::host)) {
    gst_buffer_pool_set_active(pool, false);
    backend = start(get_bound(*backend));
  }
  GST_CAT_INFO_OBJECT(get_memory_log(), element_, "downstream's pool %s",
                      backend ? "holds the output" : "does not suit");
  if (backend) set_pool(ref(pool), *backend, get_bound(*backend));
  return backend.has_value();
}

void OutputPool::set_pool(Owned<GstBufferPool> pool, Backend backend, unsigned bound) {
  bound_ = bound;
  has_warned_ = false;
  active_ = backend;
  const std::lock_guard lock(mutex_);
  pool_ = std::move(pool);
  if (flushing_) gst_buffer_pool_set_flushing(pool_.get(), true);
}

Owned<GstBuffer> OutputPool::acquire() {
  if (!pool_)
    throw_element_error(GST_CORE_ERROR_NEGOTIATION, "no output memory has been negotiated");
  if (bound_ == 1) {
    if (Owned<GstBuffer> buffer = acquire_if_free(pool_.get())) return buffer;
    // A sink keeps its last buffer until the next one comes, unless it is asked to drain.
    if (const auto pad = own(gst_element_get_static_pad(element_, "src"))) {
      gst_pad_peer_query(pad.get(), own(gst_query_new_drain()).get());
    }
  }
  constexpr std::chrono::milliseconds timeout(250);
  std::chrono::milliseconds time_playing(0);
  for (;;) {
    auto buffer = acquire_from(pool_.get(), timeout);
    if (buffer) return std::move(*buffer);
    if (buffer.error() == AcquireFailure::flushing) return nullptr;
    // While paused, downstream holds its buffers by design.
    GstState state = GST_STATE_NULL;
    if (element_ != nullptr) gst_element_get_state(element_, &state, nullptr, 0);
    time_playing = state == GST_STATE_PLAYING ? time_playing + timeout : time_playing.zero();
    if (time_playing >= std::chrono::seconds(1)) warn_about_wait();
  }
}

void OutputPool::warn_about_wait() {
  if (std::exchange(has_warned_, true)) return;
  const std::optional<unsigned> max_buffers = requirements_.settings.max_buffers;
  const std::string bound =
      max_buffers ? text::concat("max-buffers=", *max_buffers) : "the default of max-buffers";
  GST_ELEMENT_WARNING(element_, RESOURCE, BUSY,
                      ("waiting for an output buffer: downstream has held all that %s allows for a "
                       "second; release them sooner, or raise max-buffers",
                       bound.c_str()),
                      (nullptr));
}

bool OutputPool::can_pass_through(GstBuffer* input) const {
  if (gst_buffer_n_memory(input) != requirements_.sizes.size()) return false;
  if (requirements_.alignment_mask != 0 || requirements_.prefix != 0 || requirements_.padding != 0)
    return false;
  const bool takes_any =
      requirements_.settings.backend == Backend::automatic && active_ == Backend::host;
  const Heap* own_value = get_heap(allocator_.get());
  for (guint i = 0; i < requirements_.sizes.size(); ++i) {
    GstMemory* memory = gst_buffer_peek_memory(input, i);
    if (memory->size != requirements_.sizes[i]) return false;
    if (allocator_ && !gst_is_fd_memory(memory)) return false;
    if (takes_any) continue;
    if (active_ == Backend::host) {
      if (gst_is_dmabuf_memory(memory)) return false;
    } else {
      // Whoever takes the fd expects the tensor at its start, in the heap that was chosen.
      const Heap* peer_values = get_heap(memory->allocator);
      if (!own_value || !peer_values || peer_values->path() != own_value->path() ||
          memory->offset != 0)
        return false;
    }
  }
  return true;
}

void OutputPool::set_flushing(bool flushing) {
  const std::lock_guard lock(mutex_);
  flushing_ = flushing;
  if (pool_) gst_buffer_pool_set_flushing(pool_.get(), flushing);
}

void OutputPool::stop() {
  Owned<GstBufferPool> pool;
  {
    const std::lock_guard lock(mutex_);
    pool = std::move(pool_);
  }
  if (pool) stop_pool(pool.get());
  allocator_.reset();
  active_ = Backend::automatic;
}

}  // namespace tessera::gst
