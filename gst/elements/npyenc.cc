// npyenc makes each dense tensor one NumPy .npy file, in a buffer of its own.
//
//   gst-launch-1.0 videotestsrc num-buffers=3 ! preproc width=224 height=224 layout=NCHW ! npyenc !
//       multifilesink location=input-%03d.npy

#include <numeric>

#include "elements/elements.h"
#include "tessera/npy/header.h"
#include "tessera/ops/permute.h"
#include "transform/processor.h"

namespace tessera::gst::npyenc {
namespace {

class NpyencProcessor : public Processor {
 public:
  explicit NpyencProcessor(const std::vector<TensorSpec>& inputs) {
    size_t max_bytes = 0;
    for (const TensorSpec& input : inputs) {
      // Keeping the order of the axes only closes the gaps of video's strides.
      std::vector<int64_t> order(input.shape.rank());
      std::ranges::iota(order, 0);
      const File& file =
          files_.emplace_back(File{npy::write_header(input), ops::permute::Plan({input, order})});
      input_sizes.push_back(file.plan.input_requirements().bytes);
      workspace_bytes = std::max(workspace_bytes, file.plan.workspace_requirements().bytes);
      kernel_names.append_range(file.plan.get_kernel_names());
      max_bytes = std::max(max_bytes, file.bytes());
    }
    output_sizes = {max_bytes};
    output.other_caps = own(gst_structure_new_empty(npy_media));
  }

  size_t count_outputs(GstBuffer*) override { return files_.size(); }

  void process_buffer(const BufferContext& context) override {
    const File& file = files_[context.index];
    const ops::permute::Plan& plan = file.plan;
    std::ranges::copy(std::as_bytes(std::span(file.header)), context.outputs[0].begin());
    ops::permute::run(
        plan, plan.input_view(context.frame ? context.get_tensor() : context.inputs[context.index]),
        plan.output_view(context.outputs[0].subspan(file.header.size())), context.workspace);
    gst_buffer_set_size(context.output_buffer, file.bytes());
  }

 private:
  struct File {
    std::string header;
    ops::permute::Plan plan;

    size_t bytes() const { return header.size() + plan.output_requirements().bytes; }
  };
  std::vector<File> files_;
};

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  const InputStream& input = config.input;
  return std::make_unique<NpyencProcessor>(input.frame ? std::vector{input.get_tensor()}
                                                       : input.tensors);
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "npyenc",
       .long_name = "NumPy encoder",
       .classification = "Codec/Encoder/Tensor",
       .description = "Makes each dense tensor, or RGB or grey frame, one NumPy .npy file",
       // Tiles are accepted only so that an error can say how to untile them.
       .pads = {{"sink", make_tensor_sink_caps({dense_media, tiled_media}) + "; " +
                             make_video_sink_caps(VideoFormats::tensors)},
                {"src", npy_media}},
       .properties = {property::video_direction}},
      {.create_processor = create_processor});
}

}  // namespace tessera::gst::npyenc
