// Chooses where an element's output lives, and hands out buffers from there.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/owned.h"
#include "tessera/tensor/frame.h"

namespace tessera::gst {

enum class Backend : uint8_t { automatic, mla, dmabuf, host };

/// Each field is the property of the same name.
struct MemorySettings {
  Backend backend = Backend::automatic;
  /// Empty for the usual heaps.
  std::string dma_heap = {};
  /// 0 is no bound. Unset: the pool's budget for DMA-bufs, and none for the host.
  std::optional<unsigned> max_buffers = {};

  bool operator==(const MemorySettings&) const = default;
};

/// Throws a ResourceError if `settings` name a back end or a heap that is unavailable.
void check_backend_available(const MemorySettings& settings);

/// GstBaseTransform empties its pool at each negotiation, so it must not be given this one: call
/// configure() from decide_allocation, and acquire() for each output buffer.
///
/// set_flushing() and get_active_backend() may be called from any thread; the rest belong to the
/// streaming thread. What the system lacks is thrown as a ResourceError, which is an Error.
class OutputPool {
 public:
  /// `element` is named in the log, and posts the warning of acquire().
  explicit OutputPool(GstElement* element) : element_(element) {}
  ~OutputPool() { stop(); }

  /// Prepares to supply buffers with one memory for each of `sizes`. `is_for_mla` says that the
  /// output has an MLA layout or comes from a model. `allocation` is the query for the output caps,
  /// as downstream answered it, and its pools are taken out. If nothing that matters has changed,
  /// the pool and its fds stay. Throws an Error if the back end is unavailable or does not suit.
  void configure(const MemorySettings& settings, bool is_for_mla, std::span<const size_t> sizes,
                 GstQuery* allocation);
  /// Waits while all buffers are out, and warns once if that lasts a second while playing. Null
  /// when flushing. Throws an Error if memory runs out.
  Owned<GstBuffer> acquire();
  /// Whether `input` could be passed on as it is, in place of a buffer from acquire().
  bool can_pass_through(GstBuffer* input) const;

  /// Set it on flush-start, and before the pads are deactivated; clear it on flush-stop and start.
  void set_flushing(bool flushing);
  /// Frees the pool. Buffers that are still held stay valid.
  void stop();

  /// `automatic` until configured. Downstream's pool counts as `dmabuf` or `host`, by its memory.
  Backend get_active_backend() const noexcept { return active_; }

 private:
  /// All that the choice of a pool depends on.
  struct Requirements {
    MemorySettings settings;
    bool is_for_mla = false;
    std::vector<size_t> sizes;
    bool caps_require_dmabuf = false;
    /// Of downstream's pool or allocator: its type, since most elements make a new one for each
    /// query, and the caps that it is configured with.
    GType offered_type = G_TYPE_INVALID;
    std::string offered_caps;
    /// Of downstream's GstAllocationParams.
    size_t alignment_mask = 0;
    size_t prefix = 0;
    size_t padding = 0;

    bool operator==(const Requirements&) const = default;
  };
  struct AllocationOffer;

  bool try_downstream_pool(const Requirements& requirements, const AllocationOffer& offer);
  void warn_about_wait();
  void set_pool(Owned<GstBufferPool> pool, Backend backend, unsigned bound);

  GstElement* element_;
  Requirements requirements_;
  /// Null for system memory and downstream's pool.
  Owned<GstAllocator> allocator_;
  /// The buffers that can always be out at once; 0 is any number.
  unsigned bound_ = 0;
  bool has_warned_ = false;
  std::atomic<Backend> active_ = Backend::automatic;

  /// Guards changes to these two. Never held while waiting for a buffer.
  std::mutex mutex_;
  Owned<GstBufferPool> pool_;
  bool flushing_ = false;
};

/// For propose_allocation. If the source behind `sink_pad` captures into its peer's DMA-bufs
/// (`io-mode=dmabuf-import`), adds a pool of those to `allocation`, or throws an Error if there is
/// no heap. Other sources get none: they would spend contiguous memory for nothing.
void offer_import_pool(GstPad* sink_pad, GstQuery* allocation, const FrameSpec& frame,
                       const MemorySettings& settings);

}  // namespace tessera::gst
