// detessdequant untiles and dequantises tensors. With `model`, it splits the MLA's raw output into
// the model's heads.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! preproc type=int8 layout=mla:32x128x3 !
//       detessdequant layout=NCHW ! fakesink

#include "tessera/ops/detessdequant.h"

#include "elements/elements.h"
#include "elements/model_output.h"

namespace tessera::gst::detessdequant {
namespace {

namespace op = ops::detessdequant;

const auto type = make_type_property(
    "The type of the output: a float type, or the input's own, which only untiles it",
    "from downstream, else float32");
const auto layout = make_parsed_property(
    "layout",
    "The dense layout of the output, such as NHWC or NCHW. Unset: from downstream, else NHWC for "
    "MLA tiles and the capitals of the input's layout for the rest",
    Layout::parse);

class DetessdequantProcessor : public HeadProcessor<op::Plan> {
 public:
  using HeadProcessor::HeadProcessor;

  void process_buffer(const BufferContext& context) override {
    make_views(context);
    context.run_plan(plan_, inputs_, outputs_);
  }
};

op::Params read_params(const ProcessorConfig& config) {
  op::Params params{
      {}, config.downstream_hints.type, config.downstream_hints.layout, {}, config.get_max_parts()};
  config.settings.read(type, params.type);
  config.settings.read(layout, params.layout);
  return params;
}

void validate_config(const ProcessorConfig& config) {
  op::validate_settings(read_params(config));
  ModelOutput::validate_config(config);
}

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  op::Params params = read_params(config);
  ModelOutput heads(config);
  params.inputs = heads.get_heads();
  if (!params.layout) params.layout = infer_layout(params.inputs[0], config.downstream_hints);
  return std::make_unique<DetessdequantProcessor>(op::Plan(std::move(params)), std::move(heads));
}

std::optional<TensorSpec> suggest_input(const Settings& settings, const DownstreamHints& hints) {
  if (settings.has(property::model)) return std::nullopt;
  return suggest_same_tensor(settings, hints, layout);
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "detessdequant",
       .long_name = "Untile and dequantise",
       .classification = "Filter/Converter/Tensor",
       .description = "Turns tiled, quantised or narrow tensors into plain ones. The quantisation "
                      "properties describe the input, in place of its caps",
       .pads = {{"sink", make_model_output_caps()}, {"src", make_tensor_src_caps({dense_media})}},
       .properties = append_model_output_properties({type, layout})},
      {.validate_config = validate_config,
       .create_processor = create_processor,
       .suggest_input = suggest_input});
}

}  // namespace tessera::gst::detessdequant
