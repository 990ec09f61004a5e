// topk finds a classifier's best classes.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! preproc ! ortinfer model=resnet.onnx ! topk k=3 !
//       fakesink

#include "tessera/ops/topk.h"

#include "elements/decoder.h"
#include "elements/elements.h"

namespace tessera::gst::topk {
namespace {

namespace op = ops::topk;

const PropertyGroup<op::Params> properties{
    {&op::Params::k,
     make_integer_property("k", "How many classes to output, or all if there are fewer", 5)},
    {&op::Params::scores,
     make_choice_property<ScoreKind>("scores",
                                     "What to apply to the scores: logits (a softmax), sigmoid, "
                                     "probabilities (nothing), or auto, "
                                     "which takes them for logits if any is outside 0..1",
                                     {"auto", "logits", "probabilities", "sigmoid"}, "auto")}};

class TopkProcessor : public HeadProcessor<op::Plan> {
 public:
  using HeadProcessor::HeadProcessor;

  void process_buffer(const BufferContext& context) override {
    make_views(context);
    context.run_plan(plan_, inputs_[0], outputs_);
  }
};

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  const ModelOutput heads(config);
  const size_t index = select_decoded_tensor(config, heads);
  op::Params params = properties.read(
      config.settings, {.input = heads.get_heads()[index], .max_parts = config.get_max_parts()});
  // The outputs depend on the caps alone, so only the labels can wait for the first buffer.
  const op::Plan unlabelled(params);
  return create_decoder(
      config, {std::from_range, unlabelled.outputs()}, [&](const ops::Labels& labels) {
        params.labels = labels;
        return std::make_unique<TopkProcessor>(op::Plan(std::move(params)), heads, index);
      });
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_decoder<properties>(
      plugin,
      {"topk", "Class decoder", "Finds a classifier's best classes", {property::decoded_tensor}},
      create_processor);
}

}  // namespace tessera::gst::topk
