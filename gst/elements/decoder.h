// What boxdec, topk and argmax share.
#pragma once

#include "elements/model_output.h"
#include "tessera/ops/labels.h"

namespace tessera::gst {

namespace property {
/// For topk and argmax, which read one tensor.
inline const auto decoded_tensor = make_text_property(
    "tensor",
    "Which of a buffer's tensors to decode, by its name or its number from 0. Unset: the only one");
}  // namespace property

struct DecoderSpec {
  const char* name;
  const char* long_name;
  const char* description;
  PropertyList properties = {};
};
/// Adds the properties of labels and of the input.
bool register_decoder(GstPlugin* plugin, const DecoderSpec& decoder, TransformSpec spec);

/// Throws an Error for a label or input setting that is wrong whatever the caps are.
void validate_decoder_config(const ProcessorConfig& config);

/// Also adds and validates `OpProperties`, the PropertyGroup of the op's Params.
template <const auto& OpProperties>
bool register_decoder(GstPlugin* plugin, DecoderSpec decoder,
                      decltype(TransformSpec::create_processor) create_processor) {
  decoder.properties = OpProperties.append_to(std::move(decoder.properties));
  const auto validate_config = [](const ProcessorConfig& config) {
    validate_settings(OpProperties.read(config.settings, {}));
    validate_decoder_config(config);
  };
  return register_decoder(
      plugin, decoder, {.validate_config = validate_config, .create_processor = create_processor});
}

/// From the properties, or else from the model's metadata.
ops::Labels read_labels(const ProcessorConfig& config);
size_t select_decoded_tensor(const ProcessorConfig& config, const ModelOutput& heads);

/// Returns create(labels), and makes it send the labels downstream. Until the first buffer has
/// given the input's size and the model's metadata, an Error gives a stand-in with the tensors
/// `outputs`.
std::unique_ptr<Processor> create_decoder(
    const ProcessorConfig& config, std::vector<TensorSpec> outputs,
    const std::function<std::unique_ptr<Processor>(const ops::Labels& labels)>& create);

}  // namespace tessera::gst
