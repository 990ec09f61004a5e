// tensorview draws a tensor as video. It undoes tiling, quantisation, normalisation and channel
// order, so that a person sees what the model sees.
//
//   gst-launch-1.0 videotestsrc num-buffers=90 ! preproc width=640 height=640 type=int8
//       layout=mla:32x128x3 ! tensorview ! autovideosink

#include "tessera/ops/tensorview.h"

#include "elements/elements.h"
#include "elements/model_output.h"

namespace tessera::gst::tensorview {
namespace {

namespace op = ops::tensorview;

const auto tensor = make_text_property(
    "tensor", "Which of a buffer's tensors to draw, by its name or its number from 0. Unset: 0");
const auto channel_order = make_parsed_property(
    "channel-order", "The order of the input's channels: rgb, bgr or gray. Unset: from the caps",
    parse_channel_order);
const auto mean = make_reals_property(
    "mean",
    "What was subtracted from pixels in 0..1: one value, or one for each channel. Unset: from the "
    "caps");
const auto deviation = make_reals_property(
    "std",
    "What pixels in 0..1 were then divided by: one value, or one for each channel. Unset: from the "
    "caps");

/// RGB, which needs no conversion, and then what displays and encoders take.
constexpr char output_caps[] =
    "video/x-raw, format={RGB, BGR, RGBx, BGRx, xRGB, xBGR, RGBA, BGRA, ARGB, ABGR, Y444, YUY2, "
    "UYVY, I420, YV12, NV12, GRAY8}, pixel-aspect-ratio=1/1";

/// GstVideoConverter reads only the description and the plane pointers of a frame.
GstVideoFrame wrap_frame(const GstVideoInfo& info, std::byte* data) {
  GstVideoFrame frame{};
  frame.info = info;
  for (guint plane = 0; plane < info.finfo->n_planes; ++plane) {
    frame.data[plane] = data + info.offset[plane];
  }
  return frame;
}

class TensorviewProcessor : public Processor {
 public:
  TensorviewProcessor(op::Plan plan, size_t index, const InputStream& input)
      : plan_(std::move(plan)), index_(index) {
    for (const TensorSpec& spec : input.tensors) input_sizes.push_back(spec.requirements().bytes);
    workspace_bytes = plan_.workspace_requirements().bytes + plan_.output_requirements().bytes;
    // The drawing is a new image, and video elements would keep the meta as they scale it.
    drops_geometry = true;
    const int width = plan_.output().shape[1];
    const int height = plan_.output().shape[0];
    gst_video_info_set_format(&drawing_info_, GST_VIDEO_FORMAT_RGB, width, height);
    drawing_info_.stride[0] = 3 * width;
    output.other_caps = own(gst_structure_from_string(output_caps, nullptr));
    gst_structure_set(output.other_caps.get(), "width", G_TYPE_INT, width, "height", G_TYPE_INT,
                      height, nullptr);
  }

  void set_output_caps(const GstCaps* caps) override {
    if (!gst_video_info_from_caps(&output_info_, caps))
      throw_error("downstream's video caps are malformed");
    drawing_info_.fps_n = output_info_.fps_n;
    drawing_info_.fps_d = output_info_.fps_d;
    drawing_info_.interlace_mode = output_info_.interlace_mode;
    converter_.reset(gst_video_converter_new(&drawing_info_, &output_info_, nullptr));
    if (!converter_) throw_error("RGB cannot be converted to ", output_info_.finfo->name);
    output_sizes = {output_info_.size};
  }

  void process_buffer(const BufferContext& context) override {
    const auto drawing = context.workspace.subspan(plan_.workspace_requirements().bytes);
    op::run(plan_, plan_.input_view(context.inputs[index_]), plan_.output_view(drawing),
            context.workspace);
    const GstVideoFrame source = wrap_frame(drawing_info_, drawing.data());
    GstVideoFrame destination = wrap_frame(output_info_, context.outputs[0].data());
    // The converter leaves the padding of rows alone.
    if (output_info_.width % 8 != 0 || output_info_.height % 2 != 0)
      std::ranges::fill(context.outputs[0], std::byte{0});
    gst_video_converter_frame(converter_.get(), &source, &destination);
  }

 private:
  op::Plan plan_;
  size_t index_;
  GstVideoInfo drawing_info_{};
  GstVideoInfo output_info_{};
  std::unique_ptr<GstVideoConverter, void (*)(GstVideoConverter*)> converter_{
      nullptr, gst_video_converter_free};
};

/// `picture`, with what the properties set.
Picture read_picture(const Settings& settings, Picture picture) {
  settings.read(channel_order, picture.channel_order);
  settings.read(mean, picture.mean);
  settings.read(deviation, picture.std);
  return picture;
}

void validate_config(const ProcessorConfig& config) {
  ops::validate_settings(read_quantization(config.settings));
  read_picture(config.settings, {});
}

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  const Settings& settings = config.settings;
  const std::optional<std::string> name = settings[tensor];
  const size_t index = name ? find_tensor(config.input.tensors, *name) : 0;
  op::Params params{config.input.tensors[index], read_quantization(settings)};
  if (settings.has(channel_order) || settings.has(mean) || settings.has(deviation)) {
    params.input.picture = read_picture(settings, params.input.picture.value_or(Picture()));
  }
  return std::make_unique<TensorviewProcessor>(op::Plan(std::move(params)), index, config.input);
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "tensorview",
       .long_name = "Tensor viewer",
       .classification = "Converter/Tensor/Video",
       .description = "Draws a tensor as the picture that it holds, as a grid of its "
                      "channels, or as a plot. The properties describe the input, in place "
                      "of its caps",
       .pads = {{"sink", make_tensor_sink_caps({dense_media, tiled_media})}, {"src", output_caps}},
       .properties = append_quantization_properties(
           {tensor, channel_order, mean, deviation, property::input_layout})},
      {.validate_config = validate_config, .create_processor = create_processor});
}

}  // namespace tessera::gst::tensorview
