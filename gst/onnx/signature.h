// A model's input or output as the model declares it, with axes that may be dynamic.
#pragma once

#include "core/owned.h"
#include "tessera/tensor/spec.h"

namespace tessera::gst::onnx {

struct TensorSignature {
  static constexpr int64_t dynamic = -1;

  std::string name;
  Type type;
  /// Empty for a scalar or an unknown rank, which the runtime does not distinguish.
  std::vector<int64_t> extents;
  /// The model's name for the last axis, if that is dynamic.
  std::string last_axis_name = {};

  bool is_static() const;
  /// The first extent, which may be `dynamic`; 1 for an image with no batch axis.
  int64_t get_batch_size() const;
  /// Such as "1x3x?x?".
  std::string format_shape() const;

  /// The caps that an element upstream should produce, most specific first.
  Owned<GstCaps> make_input_caps() const;
  /// The extents of `tensor` at this rank. Throws an Error if it is not such an input.
  std::vector<int64_t> resolve_extents(const TensorSpec& tensor) const;
};

}  // namespace tessera::gst::onnx
