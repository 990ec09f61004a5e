#include "elements/decoder.h"

#include <utility>

#include "tessera/model/labels.h"

namespace tessera::gst {
namespace {

const auto labels_file = make_parsed_property(
    "labels",
    "A text file with one class name on each line, or a Hugging Face config.json. Unset: the "
    "labels "
    "in the model's metadata",
    load_resource<model::load_labels>);
const auto label_offset = make_integer_property(
    "label-offset",
    "Is subtracted from a class to index its label: 1 if the labels omit a background class");

/// Is replaced before any buffer reaches it.
class PlaceholderProcessor : public Processor {
 public:
  explicit PlaceholderProcessor(std::vector<TensorSpec> outputs) {
    for (const TensorSpec& spec : outputs) output_sizes.push_back(spec.requirements().bytes);
    output.tensors = std::move(outputs);
  }

  void process_buffer(const BufferContext&) override { std::unreachable(); }
};

}  // namespace

bool register_decoder(GstPlugin* plugin, const DecoderSpec& decoder, TransformSpec spec) {
  PropertyList properties = decoder.properties;
  properties.insert(properties.end(), {labels_file, label_offset});
  spec.reads_model_context = true;
  return register_transform(
      plugin,
      {.name = decoder.name,
       .long_name = decoder.long_name,
       .classification = "Filter/Analyzer/Tensor",
       .description = decoder.description,
       .pads = {{"sink", make_model_output_caps()}, {"src", make_tensor_src_caps({dense_media})}},
       .properties = append_model_output_properties(std::move(properties))},
      spec);
}

void validate_decoder_config(const ProcessorConfig& config) {
  ModelOutput::validate_config(config);
  read_labels(config);
}

ops::Labels read_labels(const ProcessorConfig& config) {
  const ModelInfo& model = config.input.model;
  ops::Labels labels{model.labels, config.settings[label_offset].value_or(model.label_offset)};
  if (config.settings.has(labels_file)) {
    config.settings.read(labels_file, labels.names);
  } else if (labels.names.empty()) {
    labels.names = model::read_metadata_labels(model.metadata);
  }
  labels.validate_offset();
  return labels;
}

size_t select_decoded_tensor(const ProcessorConfig& config, const ModelOutput& heads) {
  const std::vector<TensorSpec>& tensors = heads.get_heads();
  if (const auto name = config.settings[property::decoded_tensor])
    return find_tensor(tensors, *name);
  if (tensors.size() == 1) return 0;
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const TensorSpec& spec : tensors)
    names.push_back(text::concat(spec.name.empty() ? text::concat(names.size()) : spec.name, " (",
                                 spec.shape, ')'));
  throw_error("the input has ", tensors.size(), " tensors; set tensor to one of ",
              text::join(names, ", "));
}

std::unique_ptr<Processor> create_decoder(
    const ProcessorConfig& config, std::vector<TensorSpec> outputs,
    const std::function<std::unique_ptr<Processor>(const ops::Labels& labels)>& create) {
  const ops::Labels labels = read_labels(config);
  auto processor = capture_error([&] { return create(labels); });
  if (!processor && config.input.has_model_context) throw Error(processor.error());
  if (!processor) return std::make_unique<PlaceholderProcessor>(std::move(outputs));
  (*processor)->model_info = {config.input.model.metadata, labels.names,
                              static_cast<int>(labels.offset)};
  return std::move(*processor);
}

}  // namespace tessera::gst
