// One loaded ONNX model.
#pragma once

#include <span>

#include "core/model_info.h"
#include "onnx/runtime.h"
#include "onnx/signature.h"

namespace tessera::gst::onnx {

class Session {
 public:
  struct Outputs {
    std::vector<TensorSpec> tensors;
    /// One memory for each tensor. They are the runtime's, and may outlive the Session.
    Owned<GstBuffer> buffer;
  };

  /// Throws an Error that names `path` if it is missing, invalid or unsuitable.
  Session(const std::string& path, std::string_view provider, int thread_count);

  const TensorSignature& get_input() const { return input_; }
  const std::vector<TensorSignature>& get_outputs() const { return outputs_; }
  const ModelInfo& get_info() const { return info_; }

  /// The outputs for an input of `extents`. If any is dynamic, this runs the model on zeros.
  std::vector<TensorSpec> predict_outputs(std::span<const int64_t> extents);
  /// Reads `input_buffer` in place. Throws an Error if its size is wrong or the model fails.
  Outputs run(std::span<const int64_t> extents, GstBuffer* input_buffer);
  /// For any thread. While this is set, run() throws at the model's next operator.
  void set_cancelled(bool is_cancelled);

 private:
  void read_description();
  size_t count_input_bytes(std::span<const int64_t> extents) const;

  /// First, since even the destructors of the others need the library.
  const Ort::Env& environment_ = get_environment();
  Ort::Session session_{nullptr};
  Ort::RunOptions run_options_{nullptr};
  Ort::MemoryInfo host_memory_{nullptr};
  ONNXTensorElementDataType input_type_ = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  TensorSignature input_{};
  std::vector<TensorSignature> outputs_;
  /// Point into `outputs_`.
  std::vector<const char*> output_names_;
  ModelInfo info_;
};

}  // namespace tessera::gst::onnx
