// histogram counts the values of video or of a tensor into int32 [batch, channels, bins].
//
//   gst-launch-1.0 -m videotestsrc num-buffers=3 ! histogram bins=16 post-messages=true ! fakesink

#include "elements/elements.h"
#include "elements/histogram_message.h"
#include "elements/region_property.h"
#include "meta/geometry_meta.h"
#include "transform/processor.h"

namespace tessera::gst::histogram {
namespace {

namespace op = ops::histogram;

const auto bins = make_integer_property(
    "bins",
    "How many equal bins divide the range, 1 to 65536. 0 (unset): from downstream, else 256");
const auto range = make_reals_property(
    "range",
    "The lowest and highest value that is counted, such as 16,236, as in numpy.histogram. Unset: "
    "all codes of the input's depth (0,256 for 8 bits), or for floats, black to white if the caps "
    "describe a picture, else 0,1");
const auto grid = make_size_property(
    "grid", "CxR: count each cell of this many columns and rows as one batch entry, row by row",
    "columns x rows, such as 16x9", "1x1");
const auto post_messages =
    make_bool_property("post-messages",
                       "Post a 'histogram' element message for each buffer, with its counts, the "
                       "values below and above the range, and the mean and "
                       "the percentiles p1, p5, p25, p50, p75, p95 and p99 of each channel");

class HistogramProcessor : public Processor {
 public:
  explicit HistogramProcessor(op::Plan plan) : Processor(plan), plan_(std::move(plan)) {}

  void process_buffer(const BufferContext& context) override {
    read_contents(context);
    // Only messages have the outliers.
    if (!plan_.params().counts_outliers) return count_values(context, context.outputs[0]);
    // The output may be uncached memory, which is slow to read back.
    counts_.resize(plan_.output().shape.elements());
    const std::span<std::byte> counts = std::as_writable_bytes(std::span(counts_));
    count_values(context, counts);
    std::ranges::copy(counts, context.outputs[0].begin());
    const ImageSize cells = plan_.params().grid;
    const int64_t entry_count =
        has_contents_ ? std::min(std::ssize(contents_) * cells.width * cells.height, plan_.batch())
                      : plan_.batch();
    post_histogram(context, plan_, counts_, entry_count);
  }

 private:
  /// From the geometry meta, if the input is a tensor whose images it describes.
  void read_contents(const BufferContext& context) {
    has_contents_ = context.frame == nullptr &&
                    read_geometry_meta(context.input_buffer, geometry_) &&
                    plan_.get_image_size() == ImageSize{geometry_.width, geometry_.height};
    contents_.clear();
    for (size_t i = 0; has_contents_ && i + 4 <= geometry_.contents.size(); i += 4) {
      const int* const rect = &geometry_.contents[i];
      contents_.push_back({rect[0], rect[1], rect[2], rect[3]});
    }
  }

  void count_values(const BufferContext& context, std::span<std::byte> memory) const {
    const TensorView output_view = plan_.output_view(memory);
    if (context.frame != nullptr) {
      context.run_plan(plan_, *context.frame, output_view);
    } else if (has_contents_) {
      context.run_plan(plan_, plan_.input_view(context.get_tensor()), contents_, output_view);
    } else {
      context.run_plan(plan_, plan_.input_view(context.get_tensor()), output_view);
    }
    op::finish(plan_, output_view, context.workspace, plan_.parts());
  }

  op::Plan plan_;
  GeometryMeta geometry_;
  bool has_contents_ = false;
  std::vector<Rect> contents_;
  std::vector<int32_t> counts_;
};

/// All but Params::input.
op::Params read_params(const ProcessorConfig& config) {
  op::Params params{.input = FrameSpec{}, .max_parts = config.get_max_parts()};
  if (const auto& shape = config.downstream_hints.shape) params.bins = *std::prev(shape->end());
  config.settings.read(bins, params.bins);
  config.settings.read(grid, params.grid);
  config.settings.read(post_messages, params.counts_outliers);
  params.region =
      read_region(config.settings, config.input.frame ? config.input.frame->image : Rect{});
  if (const auto bounds = config.settings[range]) {
    if (bounds->size() != 2)
      throw_error("range is ", text::join(*bounds, ","), ", but must be low,high");
    params.range = {(*bounds)[0], (*bounds)[1]};
  }
  return params;
}

void validate_config(const ProcessorConfig& config) { op::validate_settings(read_params(config)); }

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  op::Params params = read_params(config);
  if (config.input.frame) {
    params.input = config.input.frame->spec;
  } else {
    params.input = config.input.get_tensor();
  }
  op::Plan plan(std::move(params));
  if (plan.params().counts_outliers) check_message_size(plan);
  return std::make_unique<HistogramProcessor>(std::move(plan));
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "histogram",
       .long_name = "Histogram",
       .classification = "Filter/Analyzer/Video/Tensor",
       .description =
           "Counts the luma of YUV, the channels of RGB or Bayer, or the values of a tensor",
       .pads = {{"sink", make_video_sink_caps(VideoFormats::all) + "; " +
                             make_tensor_sink_caps({dense_media, tiled_media})},
                {"src", make_tensor_src_caps({dense_media})}},
       .properties = {bins, range, property::region, grid, post_messages, property::input_layout}},
      {.validate_config = validate_config, .create_processor = create_processor});
}

}  // namespace tessera::gst::histogram
