// Makes a buffer of each image of a batch.
#pragma once

#include "elements/tensorbatch_layout.h"
#include "memory/view_pool.h"

namespace tessera::gst::batch {

class BatchSplitter {
 public:
  /// A `batch_size` of 0 takes that of the first tensor. Throws an Error unless every tensor has a
  /// batch axis of that extent.
  void configure(const GstCaps* caps, int64_t batch_size);
  /// 0 unless configured.
  int64_t get_size() const { return batch_size_; }
  /// Those of one image, with no framerate.
  const GstCaps* get_image_caps() const { return image_caps_.get(); }

  /// The image shares the memory of `batch` if it is one range of bytes in each tensor, and keeps
  /// `batch` from its pool. It may have the geometry meta of an earlier image.
  Owned<GstBuffer> extract_image(GstBuffer* batch, int64_t index) const;

 private:
  struct Tensor {
    ImageCopy copy;
    size_t image_bytes;
  };

  ViewPool views_;
  int64_t batch_size_ = 0;
  Owned<GstCaps> image_caps_;
  std::vector<Tensor> tensors_;
  /// Of the batch's tensors.
  std::vector<size_t> sizes_;
};

}  // namespace tessera::gst::batch
