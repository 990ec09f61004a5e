// quanttess quantises or casts a tensor, or RGB or grey video, and tiles it, in one pass.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! video/x-raw,format=RGB !
//       quanttess type=int8 layout=mla:32x128x3 ! fakesink

#include "tessera/ops/quanttess.h"

#include "elements/elements.h"
#include "elements/output_properties.h"

namespace tessera::gst::quanttess {
namespace {

namespace op = ops::quanttess;

const auto type = make_type_property(
    "The type of the output",
    "from model or downstream, else int8, or the input's own if it is an integer tensor and no "
    "scale is set");
const auto layout = make_layout_property("from model or downstream, else the input's");

void validate_config(const ProcessorConfig& config) {
  ops::validate_settings(read_output(config, type, layout));
  const std::string model_input = read_model_input(config);
  if (const auto manifest = config.settings[property::model]) manifest->validate_input(model_input);
}

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  op::Params params{config.input.get_tensor(), read_output(config, type, layout),
                    config.get_max_parts()};
  const std::string model_input = read_model_input(config);
  if (const auto manifest = config.settings[property::model]) {
    manifest->configure(params, model_input);
  } else if (!params.output.layout) {
    params.output.layout = infer_layout(params.input, config.downstream_hints);
  }
  auto processor = std::make_unique<TensorProcessor<op::Plan>>(op::Plan(std::move(params)));
  processor->is_for_mla |= config.settings.has(property::model);
  return processor;
}

std::optional<TensorSpec> suggest_input(const Settings& settings, const DownstreamHints& hints) {
  return suggest_same_tensor(settings, hints, layout);
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "quanttess",
       .long_name = "Quantise and tile",
       .classification = "Filter/Converter/Tensor",
       .description = "Quantises or casts a tensor, or RGB or grey video, and tiles it",
       .pads = {{"sink", make_tensor_sink_caps({dense_media}) + "; " +
                             make_video_sink_caps(VideoFormats::tensors)},
                {"src", make_tensor_src_caps({dense_media, tiled_media})}},
       .properties = append_output_properties(
           {type, layout, property::input_layout, property::video_direction})},
      {.validate_config = validate_config,
       .create_processor = create_processor,
       .suggest_input = suggest_input});
}

}  // namespace tessera::gst::quanttess
