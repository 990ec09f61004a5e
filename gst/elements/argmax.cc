// argmax finds the best class of each pixel, for semantic segmentation.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! preproc ! ortinfer model=deeplab.onnx ! argmax !
//       tensorview ! autovideosink

#include "tessera/ops/argmax.h"

#include "elements/decoder.h"
#include "elements/elements.h"

namespace tessera::gst::argmax {
namespace {

namespace op = ops::argmax;

const PropertyGroup<op::Params> properties{
    {&op::Params::threshold,
     make_real_property("threshold",
                        "With one channel, a pixel is class 1 if its value is above this", 0.5)}};

class ArgmaxProcessor : public HeadProcessor<op::Plan> {
 public:
  using HeadProcessor::HeadProcessor;

  void process_buffer(const BufferContext& context) override {
    make_views(context);
    context.run_plan(plan_, inputs_[0], outputs_[0]);
  }
};

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  const ModelOutput heads(config);
  const size_t index = select_decoded_tensor(config, heads);
  const TensorSpec placeholder{
      .shape = {1, 1, 1}, .type = Type::uint8, .layout = Layout::parse("NHW"), .name = "classes"};
  return create_decoder(config, {placeholder}, [&](const ops::Labels& labels) {
    const op::Params params =
        properties.read(config.settings, {.input = heads.get_heads()[index],
                                          .input_size = config.input.image_size,
                                          .labels = labels,
                                          .max_parts = config.get_max_parts()});
    return std::make_unique<ArgmaxProcessor>(op::Plan(params), heads, index);
  });
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_decoder<properties>(plugin,
                                      {"argmax",
                                       "Segmentation decoder",
                                       "Finds the best class of each pixel",
                                       {property::decoded_tensor}},
                                      create_processor);
}

}  // namespace tessera::gst::argmax
