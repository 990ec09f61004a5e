// preproc crops, resizes, converts, normalises, quantises and tiles a video frame in one pass.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! video/x-raw,format=NV12,width=1920,height=1080 !
//       preproc width=640 height=640 type=int8 layout=mla:32x128x3 ! fakesink

#include "tessera/ops/preproc.h"

#include "elements/elements.h"
#include "elements/output_properties.h"
#include "elements/preproc_processor.h"
#include "elements/region_property.h"
#include "tessera/model/image_processor.h"
#include "tessera/tensor/compare.h"

namespace tessera::gst::preproc {
namespace {

namespace op = ops::preproc;

const auto type =
    make_type_property("The type of the output", "from model or downstream, else float32");
const auto layout = make_layout_property("from model or downstream, else NHWC");
const auto width =
    make_integer_property("width",
                          "The output's width, 1 to 16384. 0 (unset): from model or "
                          "downstream, else from height and the source's aspect ratio");
const auto height =
    make_integer_property("height",
                          "The output's height, 1 to 16384. 0 (unset): from model or "
                          "downstream, else from width and the source's aspect ratio");
const auto channel_order = make_parsed_property(
    "channel-order", "The output's channels: rgb, bgr or gray. Unset: from downstream, else rgb",
    parse_channel_order);
const auto mean = make_reals_property(
    "mean",
    "One value, or one for each output channel such as 0.485,0.456,0.406: x = (pixel / 255 * "
    "pixel-max - mean) / std. Unset: from downstream, else 0");
const auto deviation = make_reals_property(
    "std",
    "One value, or one for each output channel such as 0.229,0.224,0.225; see mean. Unset: from "
    "downstream, else 1");
const auto colorimetry = make_text_property(
    "colorimetry",
    "The matrix and range of the input, in place of what its caps say: bt601, bt709 or bt2020 "
    "(limited range), or 1:4:0:0, 1:3:0:0 or 1:6:0:0 (the same in full range). RGB takes only sRGB "
    "or 2:1:0:0");
const auto processor_config = make_parsed_property(
    "config",
    "A Hugging Face preprocessor_config.json or timm config.json, or their directory, which sets "
    "the "
    "size, crop, filter, padding and normalisation. A property that contradicts it is an error",
    load_resource<model::ImageProcessorConfig::load>);
const auto roi_interval = make_integer_property(
    "roi-interval",
    "Take the ROI of each track once in this many frames, and other ROIs on every nth frame", 1);
const auto roi_type = make_text_property(
    "roi-type",
    "With batch-size, take only the regions of these types, such as face or car,truck. Unset or *: "
    "every type");

const PropertyGroup<op::Params> properties{
    {&op::Params::width, width},
    {&op::Params::height, height},
    {&op::Params::short_side,
     make_integer_property("short-side",
                           "Instead of width and height: the output is the largest image whose "
                           "shorter side is at most this. 0: unset")},
    {&op::Params::long_side,
     make_integer_property("long-side",
                           "Instead of width and height: the output is the largest image whose "
                           "longer side is at most this. 0: unset")},
    {&op::Params::size_multiple,
     make_integer_property("size-multiple",
                           "Rounds the output's sides up to a multiple of this; a letterbox fills "
                           "the difference with border. 0: unset")},
    {&op::Params::resize,
     make_choice_property<op::Resize>(
         "resize",
         "How the picture fits the output: letterbox (all of it, centred in a border), "
         "letterbox-corner "
         "(the same, at the top left), stretch, or crop (its centre fills the output)",
         {"letterbox", "letterbox-corner", "stretch", "crop"}, "letterbox")},
    {&op::Params::crop_fraction,
     make_real_property(
         "crop-fraction",
         "How much of the short side resize=crop keeps, 0.001 to 1; 0.875 is torchvision's "
         "Resize(256) then CenterCrop(224). 0: unset")},
    {&op::Params::interpolation,
     make_choice_property<op::Interpolation>(
         "interpolation",
         "The resize filter: bilinear, area or bicubic, as in OpenCV; nearest, its "
         "INTER_NEAREST_EXACT; or antialias or antialias-bicubic, the bilinear and bicubic of "
         "Pillow and torchvision",
         {"bilinear", "nearest", "area", "bicubic", "antialias", "antialias-bicubic"}, "bilinear")},
    {&op::Params::border,
     make_integer_property(
         "border", "The grey level of the letterbox's border, 0 to 255, before normalisation",
         op::default_border)},
    {&op::Params::border_color,
     make_reals_property(
         "border-color",
         "Instead of border: R,G,B levels of 0 to 255, which may be fractional, or one for all")},
    {&op::Params::pixel_max,
     make_real_property("pixel-max",
                        "The value of white before mean and std: 1, or 255 for a "
                        "model that thinks in bytes. 0 (unset): 1")},
    {&op::Params::batch_size,
     make_integer_property("batch-size",
                           "Above 0: make one image for each GstVideoRegionOfInterestMeta, in "
                           "batches of this size, and "
                           "a gap for a frame with none. 0: make one image of the whole frame, or "
                           "with slice-size, batches of 1")},
    {&op::Params::roi_margin,
     make_real_property("roi-margin",
                        "Grow each ROI by this fraction of its size on every side, 0 to 10")},
    {&op::Params::roi_square,
     make_bool_property("roi-square",
                        "After roi-margin, grow each ROI's shorter side to make a square")},
    {&op::Params::roi_min_size,
     make_integer_property("roi-min-size",
                           "Skip the ROIs that have a side of fewer pixels than this")},
    {&op::Params::slice_size,
     make_size_property(
         "slice-size",
         "WxH: make one image for each slice of this size, row by row in the upright image",
         "WxH, such as 640x640")},
    {&op::Params::slice_overlap,
     make_real_property(
         "slice-overlap",
         "The fraction of a slice that the next one overlaps, at least 0 and below 1",
         op::default_slice_overlap)},
    {&op::Params::slice_whole,
     make_bool_property("slice-whole",
                        "Whether several slices are followed by one image of them all", true)}};

/// Whether downstream's shape is NHWC or NCHW, by where it has the channels.
std::optional<Layout> guess_layout(const Shape& hints, std::optional<ChannelOrder> order,
                                   const op::Params& params) {
  const Shape shape = hints.with_rank(4);
  for (const int64_t channels : {3, 1}) {
    if (order && (order == ChannelOrder::gray) != (channels == 1)) continue;
    const auto fits = [&](size_t c, size_t h, size_t w) {
      return shape[c] == channels && shape[h] == params.height.value_or(shape[h]) &&
             shape[w] == params.width.value_or(shape[w]);
    };
    if (fits(3, 1, 2) && fits(1, 2, 3) && channels > 1) {
      throw_error("downstream's shape ", shape, " could be NHWC or NCHW; set layout");
    }
    if (fits(3, 1, 2)) return Layout::parse("NHWC");
    if (fits(1, 2, 3)) return Layout::parse("NCHW");
  }
  return std::nullopt;
}

/// Fills in the size, layout and channels that are unset from downstream's shape.
void apply_shape_hint(const DownstreamHints& hints, std::optional<ChannelOrder>& order,
                      op::Params& params) {
  if (!hints.shape || hints.shape->least_rank() > 4) return;
  if (!params.output.layout) params.output.layout = guess_layout(*hints.shape, order, params);
  if (!params.output.layout) return;
  const TensorSpec tensor{.shape = *hints.shape,
                          .layout = hints.layout.value_or(*params.output.layout)};
  const std::optional<Shape> shape = reorder_shape(tensor, "NHWC");
  if (!shape || ((*shape)[3] != 1 && (*shape)[3] != 3)) return;
  if (!params.short_side && !params.long_side) {
    if (!params.height) params.height = (*shape)[1];
    if (!params.width) params.width = (*shape)[2];
  }
  if (params.slice_size && params.batch_size == 0) params.batch_size = (*shape)[0];
  if (!order && (*shape)[3] == 1) order = ChannelOrder::gray;
}

void read_normalization(const ProcessorConfig& config, op::Params& params) {
  if (!config.settings.has(processor_config)) {
    // Caps give these for pixels in 0..1.
    const double white = params.pixel_max.value_or(1);
    for (const double value : config.downstream_hints.mean) params.mean.push_back(value * white);
    for (const double value : config.downstream_hints.std) params.std.push_back(value * white);
  }
  config.settings.read(mean, params.mean);
  config.settings.read(deviation, params.std);
}

/// All but Params::input, with `region` in the coordinates of the caps' image.
op::Params read_params(const ProcessorConfig& config) {
  const Settings& settings = config.settings;
  op::Params params = properties.read(settings, {.input = {},
                                                 .output = read_output(config, type, layout),
                                                 .max_parts = config.get_max_parts()});
  read_normalization(config, params);
  params.region = read_region(settings);

  std::optional<ChannelOrder> order = config.downstream_hints.channel_order;
  settings.read(channel_order, order);
  if (const auto preprocessing = settings[processor_config]) {
    params.channel_order = order.value_or(ChannelOrder::rgb);
    preprocessing->configure(params);
    order = params.channel_order;
  }
  if (!settings.has(property::model)) apply_shape_hint(config.downstream_hints, order, params);
  params.channel_order = order.value_or(ChannelOrder::rgb);
  const std::string model_input = read_model_input(config);
  if (const auto manifest = settings[property::model]) manifest->configure(params, model_input);
  return params;
}

void validate_config(const ProcessorConfig& config) {
  const op::Params params = read_params(config);
  op::validate_settings(params);
  if (const auto name = config.settings[colorimetry]) StatedColorimetry::parse(*name);
  const std::optional<std::string> types = config.settings[roi_type];
  if (!types) return;
  [[maybe_unused]] const RoiSelector selector(types, config.settings[roi_interval].value_or(1));
  if (params.slice_size)
    throw_error("roi-type and slice-size are both set, but slices take the place of ROIs");
  if (params.batch_size == 0)
    throw_error("roi-type is '", *types, "', but regions are taken only if batch-size is above 0");
}

void override_colorimetry(const std::string& name, FrameSpec& frame) {
  const auto stated = StatedColorimetry::parse(name);
  const PixelFormat::Model model = frame.format->model;
  if (stated.describes_rgb && model == PixelFormat::Model::yuv) {
    throw_error("colorimetry '", name, "' describes RGB, but the input is ", frame.format->name);
  }
  // A setting for a camera's YUV formats must not change its RGB ones.
  const bool is_rgb = model == PixelFormat::Model::rgb || frame.format->is_bayer();
  if (stated.describes_rgb || !is_rgb) stated.apply_to(frame.colorimetry);
}

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  const FrameLayout& frame = *config.input.frame;
  op::Params params = read_params(config);
  params.input = frame.spec;
  if (const auto name = config.settings[colorimetry]) override_colorimetry(*name, params.input);
  params.region = read_region(config.settings, frame.image);
  auto processor = make_processor(
      op::Plan(std::move(params)), frame.image,
      RoiSelector(config.settings[roi_type], config.settings[roi_interval].value_or(1)));
  processor->is_for_mla |= config.settings.has(property::model);
  return processor;
}

bool has_fixed_output(const Settings& settings) {
  if (settings.has(property::model) || (settings.has(width) && settings.has(height))) return true;
  // A query may not post errors; the change to PAUSED reports a bad file.
  const auto preprocessing =
      capture_error([&] { return settings[processor_config]; }).value_or(std::nullopt);
  return preprocessing && preprocessing->get_output_size();
}

bool prefers_color(const Settings& settings) {
  // A query may not post errors; the change to PAUSED reports a bad value.
  return capture_error([&] { return settings[channel_order] != ChannelOrder::gray; })
      .value_or(true);
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "preproc",
       .long_name = "Frame to tensor",
       // autovideoconvert would pick any element that is a Filter, a Converter and Video.
       .classification = "Converter/Video/Tensor",
       .description = "Crops, resizes, converts, normalises, quantises and tiles video in one pass",
       .pads = {{"sink", make_video_sink_caps(VideoFormats::all)},
                {"src", make_tensor_src_caps({dense_media, tiled_media})}},
       .properties = append_output_properties(properties.append_to(
           {type, layout, channel_order, mean, deviation, colorimetry, processor_config, roi_type,
            roi_interval, property::region, property::video_direction}))},
      {.validate_config = validate_config,
       .create_processor = create_processor,
       .resizes = true,
       .has_fixed_output = has_fixed_output,
       .prefers_color = prefers_color});
}

}  // namespace tessera::gst::preproc
