// resultjson writes each frame's results as one line of JSON.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! detect model=yolo11n.onnx ! resultjson !
//       filesink location=results.jsonl

#include <gst/video/video.h>

#include "elements/elements.h"
#include "meta/results_json.h"
#include "results/video_element.h"

namespace tessera::gst::resultjson {
namespace {

constexpr char json_media[] = "application/json";

class ResultJson final : public VideoElement<ResultJson> {
 public:
  explicit ResultJson(GstElement* element) : VideoElement(element, "sink", false) {
    gst_pad_use_fixed_caps(src_pad_);
    gst_pad_set_query_function(video_pad_,
                               GObjectType::call_on_pad<&ResultJson::handle_video_query>);
  }

  void start() {}

  GstFlowReturn handle_frame(GstBuffer* buffer) {
    Owned<GstBuffer> frame = own(buffer);
    const std::string line =
        format_results_json(read_results(buffer, get_frame_size()), GST_BUFFER_PTS(buffer)) + '\n';
    GstBuffer* output = gst_buffer_new_memdup(line.data(), line.size());
    GST_BUFFER_PTS(output) = GST_BUFFER_PTS(buffer);
    GST_BUFFER_DURATION(output) = GST_BUFFER_DURATION(buffer);
    frame.reset();
    return gst_pad_push(src_pad_, output);
  }

  bool handle_video_event(GstEvent* event) {
    read_video_event(event);
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return gst_pad_push_event(src_pad_, event);
    own(event).reset();
    return gst_pad_has_current_caps(src_pad_) ||
           gst_pad_set_caps(src_pad_, own(gst_caps_new_empty_simple(json_media)).get());
  }

 private:
  bool handle_video_query(GstQuery* query) {
    if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
      return gst_pad_query_default(video_pad_, GST_OBJECT(element_), query);
    // Without these, sources would copy or crop each frame.
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    gst_query_add_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, nullptr);
    return true;
  }
};

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return ElementType<ResultJson>::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "resultjson",
       .long_name = "Results to JSON",
       .classification = "Converter/Metadata",
       .description = "Writes each frame's results as one line of JSON",
       .pads = {{"sink", any_video_caps}, {"src", json_media}}});
}

}  // namespace tessera::gst::resultjson
