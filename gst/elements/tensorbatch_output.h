// tensorbatch's source pad: its caps, its memory, and the assembly of each batch.
#pragma once

#include "elements/tensorbatch_layout.h"
#include "elements/tensorbatch_scheduler.h"
#include "memory/output_pool.h"
#include "memory/view_pool.h"

namespace tessera::gst::batch {

/// Throws an Error for caps that cannot be batched.
InputFormat read_input_format(const GstCaps* caps);

/// What a stream may send, given what the peer of `src_pad` accepts: its tensors with a batch size
/// of 1 first, and then with any dimensions.
Owned<GstCaps> query_input_caps(GstPad* src_pad);

/// Only the output thread may use it, but for what OutputPool allows.
class BatchOutput {
 public:
  BatchOutput(GstElement* element, GstPad* src_pad) : src_pad_(src_pad), pool_(element) {}

  /// Sends the caps and selects the memory. A `requested_size` of 0 takes the batch size that
  /// downstream fixes, or else `stream_count`. Throws an Error that says why it cannot.
  void negotiate(const InputFormat& format, int64_t requested_size, int64_t stream_count,
                 const MemorySettings& memory);
  bool is_negotiated_for(const InputFormat& format) const { return format_id_ == format.id; }
  int64_t get_size() const { return batch_size_; }
  OutputPool& get_pool() { return pool_; }
  const OutputPool& get_pool() const { return pool_; }

  /// With a batch size of 1, a batch in the image's own memory. Null if that memory does not suit.
  Owned<GstBuffer> share_image(const BatchImage& image);
  /// Copies `images` into `batch`, a buffer of the pool, and describes them.
  void fill_batch(GstBuffer* batch, std::span<const BatchImage> images);
  void reset();

 private:
  const std::vector<ImageCopy>& get_copies(const InputFormat& format);
  void describe_images(GstBuffer* batch, std::span<const BatchImage> images);

  GstPad* src_pad_;
  OutputPool pool_;
  std::optional<ViewPool> views_;
  uint64_t format_id_ = 0;
  int64_t batch_size_ = 0;
  bool exceeds_cache_ = false;
  std::vector<TensorSpec> tensors_;
  std::vector<size_t> sizes_;
  /// One for each tensor, by the batch size of the input.
  std::map<int64_t, std::vector<ImageCopy>> copies_;
  BatchMeta meta_;
};

}  // namespace tessera::gst::batch
