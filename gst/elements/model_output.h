// The input of detessdequant and the decoders: a model's heads, as caps, properties or a manifest
// describe them.
#pragma once

#include "elements/output_properties.h"

namespace tessera::gst {

/// Appends model, input-layout, and the quantisation properties.
PropertyList append_model_output_properties(PropertyList list);
std::string make_model_output_caps();

class ModelOutput {
 public:
  /// Throws an Error for a setting that is wrong whatever the caps are.
  static void validate_config(const ProcessorConfig& config);
  explicit ModelOutput(const ProcessorConfig& config);

  /// With the quantisation that the properties set.
  const std::vector<TensorSpec>& get_heads() const { return heads_; }
  /// For Processor::input_sizes.
  const std::vector<size_t>& get_sizes() const { return raw_.output_bytes; }
  std::span<const std::byte> get_head_memory(const BufferContext& context, size_t index) const {
    const model::RawOutput::Head& head = raw_.heads[index];
    return context.inputs[head.output].subspan(head.offset, head.bytes);
  }

 private:
  std::vector<TensorSpec> heads_;
  model::RawOutput raw_;
};

/// A Processor whose Plan reads the heads from `first_head` on.
template <typename Plan>
class HeadProcessor : public Processor {
 public:
  HeadProcessor(Plan plan, ModelOutput heads, size_t first_head = 0)
      : Processor(plan), plan_(std::move(plan)), heads_(std::move(heads)), first_head_(first_head) {
    input_sizes = heads_.get_sizes();
  }

 protected:
  /// Sets `inputs_` and `outputs_`.
  void make_views(const BufferContext& context) {
    inputs_.clear();
    outputs_.clear();
    for (size_t i = 0; i < plan_.input_count(); ++i)
      inputs_.push_back(plan_.input_view(heads_.get_head_memory(context, first_head_ + i), i));
    for (size_t i = 0; i < plan_.output_count(); ++i)
      outputs_.push_back(plan_.output_view(context.outputs[i], i));
  }

  Plan plan_;
  std::vector<ConstTensorView> inputs_;
  std::vector<TensorView> outputs_;

 private:
  ModelOutput heads_;
  size_t first_head_;
};

/// The tensor that `name` gives by its name or its number.
size_t find_tensor(const std::vector<TensorSpec>& tensors, std::string_view name);

}  // namespace tessera::gst
