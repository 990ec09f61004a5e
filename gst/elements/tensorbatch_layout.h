// The batch axis of a tensor in any type and layout, and the copy of one image along it.
#pragma once

#include <span>

#include "tessera/tensor/spec.h"

namespace tessera::gst::batch {

/// The same bytes with a batch axis, which is the layout's N or else the first. A tensor with no
/// layout has one already if its first extent is 1 or its rank is at least 4.
TensorSpec add_batch_axis(TensorSpec spec);
/// These take a tensor that has a batch axis.
int64_t get_batch_size(const TensorSpec& spec);
TensorSpec with_batch_size(TensorSpec spec, int64_t batch_size);

/// Copies an image between two tensors that differ only in their batch size.
class ImageCopy {
 public:
  /// Throws an Error if images would share a block's scale.
  ImageCopy(const TensorSpec& source, const TensorSpec& destination);

  /// Whether each image is one range of bytes, at a multiple of its size.
  bool is_contiguous() const noexcept { return is_contiguous_; }
  /// Unless is_contiguous(), the destination's image must be zero.
  void run(const std::byte* source, int64_t source_index, std::byte* destination,
           int64_t destination_index) const noexcept;

 private:
  /// Strides count stored elements.
  struct Loop {
    int64_t extent;
    int64_t stride;
  };
  struct Addressing {
    explicit Addressing(const TensorSpec& spec);
    int64_t get_image_offset(int64_t index) const noexcept;

    /// Both are innermost first.
    std::vector<Loop> batch_loops;
    std::vector<Loop> image_loops;
    int64_t element_count = 1;
  };

  /// Copies the runs within the innermost `loop_count` loops. The offsets count elements.
  void copy_runs(size_t loop_count, const std::byte* source, int64_t source_offset,
                 std::byte* destination, int64_t destination_offset) const noexcept;

  Addressing source_;
  Addressing destination_;
  int bits_;
  int block_size_;
  /// The elements that are consecutive in both tensors. Their loops have been removed.
  int64_t run_length_ = 1;
  bool is_contiguous_;
};

}  // namespace tessera::gst::batch
