// From the tensors of boxdec, topk and argmax to results.
#pragma once

#include "core/model_info.h"
#include "meta/results.h"
#include "tessera/ops/labels.h"
#include "tessera/tensor/spec.h"

namespace tessera::gst {

/// What the model found in one image.
struct ImageResults {
  /// -1 for the whole frame, or a slice of it.
  int roi_id = -1;
  /// The part of the frame that the image shows, as x1, y1, x2, y2.
  std::array<double, 4> source = {};
  /// With no ids.
  std::vector<ObjectResult> objects = {};
  std::vector<ClassResult> classes = {};
  std::optional<Mask> class_map = {};
};

/// Some or all of one frame's images.
struct BatchResults {
  /// Unset without a geometry meta.
  std::optional<ImageSize> source_size = {};
  int first_index = 0;
  int total = 1;
  bool has_boxes = false;
  std::vector<ImageResults> images = {};
};

class ResultTensors {
 public:
  /// Throws an Error unless `caps` are those of a decoder.
  explicit ResultTensors(const GstCaps* caps);

  /// Throws an Error if the buffer does not match the caps or its geometry meta.
  BatchResults read_batch(GstBuffer* buffer, const ops::Labels& labels) const;

 private:
  struct Batch;

  std::vector<ObjectResult> read_objects(const Batch& batch, size_t image) const;
  void read_instance_masks(const Batch& batch, size_t image,
                           std::vector<ObjectResult>& objects) const;
  std::vector<ClassResult> read_classes(const Batch& batch, size_t image) const;
  std::optional<Mask> read_class_map(const Batch& batch, size_t image) const;

  std::vector<TensorSpec> tensors_;
  std::vector<size_t> sizes_;
  int64_t image_count_ = 1;
  // The index of each tensor that there is.
  std::optional<size_t> count_;
  std::optional<size_t> boxes_;
  std::optional<size_t> keypoints_;
  std::optional<size_t> instances_;
  std::optional<size_t> classes_;
  std::optional<size_t> scores_;
  std::optional<size_t> class_map_;
};

}  // namespace tessera::gst
