#include "element.h"

#include <gst/video/video.h>

#include <filesystem>

#include "tessera/tensor/error.h"

namespace tessera::bench {
namespace {

using namespace ops;

std::string caps_of(const FrameSpec& frame) {
  const bool is_yuv = frame.format->model == PixelFormat::Model::yuv;
  return text::concat(frame.format->is_bayer() ? "video/x-bayer" : "video/x-raw",
                      ",format=", frame.format->name, ",width=", frame.width,
                      ",height=", frame.height, ",framerate=30/1,pixel-aspect-ratio=1/1",
                      is_yuv ? ",colorimetry=bt601,chroma-site=jpeg" : "");
}

std::string caps_of(const TensorSpec& spec) {
  std::vector<int64_t> dimensions(spec.shape.begin(), spec.shape.end());
  std::ranges::reverse(dimensions);
  std::string caps =
      text::concat(spec.layout.is_dense() ? "other/tensors" : "other/x-tiled-tensors",
                   ",format=static,num_tensors=1,framerate=30/1,types=", spec.type,
                   ",dimensions=(string)", text::join(dimensions, ":"));
  if (!spec.layout.is_unspecified()) caps += text::concat(",layout=", spec.layout);
  if (spec.quantization.has_scale()) {
    caps += text::concat(",scale=(string)", spec.quantization.scale(0), ",zero-point=(string)",
                         spec.quantization.zero_point(0));
  }
  return caps;
}

template <typename T>
std::string property(std::string_view name, const std::optional<T>& value) {
  return value ? text::concat(' ', name, '=', *value) : "";
}

std::string properties(const OutputParams& output) {
  return property("type", output.type) + property("layout", output.layout) +
         property("scale", output.quantization.scale) +
         property("zero-point", output.quantization.zero_point);
}

std::string launch_line(const preproc::Params& params) {
  return text::concat(
      "preproc", property("width", params.width), property("height", params.height),
      params.resize == preproc::Resize::stretch ? " resize=stretch" : "",
      " interpolation=", filter_names[static_cast<size_t>(params.interpolation)],
      " border=", params.border, " batch-size=", params.batch_size,
      " video-direction=", direction_names[static_cast<size_t>(params.input.orientation)],
      params.slice_size ? text::concat(" slice-whole=false slice-size=", params.slice_size->width,
                                       'x', params.slice_size->height)
                        : "",
      properties(params.output));
}

std::string launch_line(const quanttess::Params& params) {
  return "quanttess" + properties(params.output);
}

std::string launch_line(const detessdequant::Params& params) {
  return "detessdequant" + property("layout", params.layout);
}

std::string launch_line(const permute::Params& params) {
  return "permute permutation=" + text::join(params.permutation, ",");
}

std::string launch_line(const histogram::Params& params) {
  return text::concat("histogram bins=", params.bins, " grid=", params.grid.width, 'x',
                      params.grid.height);
}

std::string launch_line(const Job& job, int threads) {
  const auto line = [](const auto& params) { return launch_line(params); };
  return text::concat(std::visit(line, job.description().params),
                      " backend=host n-threads=", threads);
}

[[noreturn]] void fail(GError* error) {
  const std::string message = error != nullptr ? error->message : "the pipeline stopped";
  g_clear_error(&error);
  throw_error(message);
}

}  // namespace

void start_gstreamer() {
  gst_init(nullptr, nullptr);
  const auto directory = std::filesystem::canonical("/proc/self/exe").parent_path();
  GError* error = nullptr;
  GstPlugin* plugin =
      gst_plugin_load_file((directory / "../../gst/libgsttessera.so").c_str(), &error);
  if (plugin == nullptr) fail(error);
  gst_object_unref(plugin);
}

Pipeline::Pipeline(const Job& job, int threads) : Pipeline(job, launch_line(job, threads)) {}

Pipeline::Pipeline(const Job& job, const std::string& launch_line) {
  GError* error = nullptr;
  GstElement* bin = gst_parse_bin_from_description(launch_line.c_str(), FALSE, &error);
  if (error != nullptr) fail(error);
  pipeline_ = gst_pipeline_new(nullptr);
  gst_bin_add(GST_BIN(pipeline_), bin);
  source_ = gst_pad_new("src", GST_PAD_SRC);
  sink_ = gst_pad_new("sink", GST_PAD_SINK);
  gst_pad_set_element_private(sink_, this);
  gst_pad_set_chain_function(sink_, receive);
  gst_pad_set_query_function(sink_,
                             [](GstPad* pad, GstObject* parent, GstQuery* query) -> gboolean {
                               if (GST_QUERY_TYPE(query) != GST_QUERY_ACCEPT_CAPS)
                                 return gst_pad_query_default(pad, parent, query);
                               gst_query_set_accept_caps_result(query, TRUE);
                               return TRUE;
                             });
  GstPad* first = gst_bin_find_unlinked_pad(GST_BIN(bin), GST_PAD_SINK);
  GstPad* last = gst_bin_find_unlinked_pad(GST_BIN(bin), GST_PAD_SRC);
  gst_pad_link_full(source_, first, GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_link_full(last, sink_, GST_PAD_LINK_CHECK_NOTHING);
  gst_object_unref(first);
  gst_object_unref(last);
  gst_pad_set_active(source_, TRUE);
  gst_pad_set_active(sink_, TRUE);
  gst_element_set_state(pipeline_, GST_STATE_PLAYING);

  GstCaps* caps = gst_caps_from_string(
      (job.frame() != nullptr ? caps_of(*job.frame()) : caps_of(job.plan().input())).c_str());
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_push_event(source_, gst_event_new_stream_start("benchmark"));
  gst_pad_push_event(source_, gst_event_new_caps(caps));
  gst_pad_push_event(source_, gst_event_new_segment(&segment));
  gst_caps_unref(caps);

  const std::span<std::byte> input = job.input();
  input_ = gst_buffer_new_wrapped_full(GST_MEMORY_FLAG_READONLY, input.data(), input.size(), 0,
                                       input.size(), nullptr, nullptr);
  GST_BUFFER_PTS(input_) = 0;
  for (const auto& [x, y, width, height] : job.description().regions) {
    gst_buffer_add_video_region_of_interest_meta(input_, "object", x, y, width, height);
  }
}

Pipeline::~Pipeline() {
  gst_element_set_state(pipeline_, GST_STATE_NULL);
  gst_object_unref(pipeline_);
  gst_object_unref(source_);
  gst_object_unref(sink_);
  gst_buffer_unref(input_);
}

void Pipeline::run(const std::function<void(std::span<const std::byte>)>& consume) {
  consume_ = &consume;
  if (gst_pad_push(source_, gst_buffer_ref(input_)) == GST_FLOW_OK) return;
  GError* error = nullptr;
  if (GstMessage* message = gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline_), GST_MESSAGE_ERROR)) {
    gst_message_parse_error(message, &error, nullptr);
    gst_message_unref(message);
  }
  fail(error);
}

GstFlowReturn Pipeline::receive(GstPad* pad, GstObject*, GstBuffer* buffer) {
  const auto& consume = *static_cast<Pipeline*>(gst_pad_get_element_private(pad))->consume_;
  GstMapInfo map;
  if (consume && gst_buffer_map(buffer, &map, GST_MAP_READ)) {
    consume(std::as_bytes(std::span(map.data, map.size)));
    gst_buffer_unmap(buffer, &map);
  }
  gst_buffer_unref(buffer);
  return GST_FLOW_OK;
}

Method videoscale_chain(const Job& job) {
  const Shape& shape = job.plan().output().shape;
  const FrameSpec scaled{&pixel_format("RGB"), shape[2], shape[1]};
  const auto pipeline = std::make_shared<Pipeline>(
      job, "videoscale ! videoconvert ! capsfilter caps=" + caps_of(scaled));
  return {"videoscale ! videoconvert", [pipeline, to = job.output().data()] {
            pipeline->run([to](std::span<const std::byte> rgb) {
              std::ranges::transform(rgb, to,
                                     [](std::byte value) { return value ^ std::byte{0x80}; });
            });
          }};
}

}  // namespace tessera::bench
