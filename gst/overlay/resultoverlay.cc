// resultoverlay draws a frame's results: boxes, labels, scores, track ids, skeletons and masks.
//
//   gst-launch-1.0 v4l2src ! detect model=yolo11n.onnx ! resultoverlay ! autovideosink

#include "core/log.h"
#include "overlay/frame_blender.h"
#include "overlay/painter.h"
#include "results/video_element.h"
#include "tessera/tensor/limits.h"

const char tessera::gst::plugin_type_prefix[] = "TesseraOverlay";

namespace tessera::gst::resultoverlay {
namespace {

constexpr char composition_feature[] = GST_CAPS_FEATURE_META_GST_VIDEO_OVERLAY_COMPOSITION;

std::string make_template_caps() {
  std::vector<std::string_view> names;
  guint count = 0;
  const GstVideoFormat* formats = gst_video_formats_raw(&count);
  for (const GstVideoFormat format : std::span(formats, count)) {
    const GstVideoFormatInfo& info = *gst_video_format_get_info(format);
    if (overlay::FrameBlender::supports_format(info)) names.emplace_back(info.name);
  }
  const std::string fields =
      text::concat(", format={", text::join(names, ","), "}, width=[1,", limits::pixels_per_side,
                   "], height=[1,", limits::pixels_per_side, ']');
  return text::concat("video/x-raw", fields,
                      "; video/x-raw(" GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY ",",
                      composition_feature, ')', fields);
}

/// A copy of `caps`, in system memory, with or without the composition feature.
Owned<GstCaps> set_composition_feature(const GstCaps* caps, bool has_feature) {
  auto copy = own(gst_caps_copy(caps));
  gst_caps_set_features_simple(
      copy.get(), gst_caps_features_new(GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY,
                                        has_feature ? composition_feature : nullptr, nullptr));
  return copy;
}

bool has_composition_feature(const GstCaps* caps) {
  return gst_caps_features_contains(gst_caps_get_features(caps, 0), composition_feature);
}

class OverlayElement final : public VideoElement<OverlayElement> {
 public:
  explicit OverlayElement(GstElement* element) : VideoElement(element, "sink", true) {
    gst_pad_set_query_function(video_pad_,
                               GObjectType::call_on_pad<&OverlayElement::handle_sink_query>);
    gst_pad_set_query_function(src_pad_,
                               GObjectType::call_on_pad<&OverlayElement::handle_src_query>);
  }

  void start() {
    input_caps_.reset();
    has_warned_ = false;
  }

  bool handle_video_event(GstEvent* event) {
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS)
      return gst_pad_event_default(video_pad_, GST_OBJECT(element_), event);
    const auto owner = own(event);
    GstCaps* caps = nullptr;
    gst_event_parse_caps(event, &caps);
    input_caps_.reset();
    if (!gst_video_info_from_caps(&info_, caps))
      throw_error("the caps ", own(gst_caps_to_string(caps)).get(), " describe no video frame");
    const ImageSize previous_size = frame_size_;
    read_video_event(event);
    if (frame_size_ != previous_size) painter_.reset();
    input_caps_ = ref(caps);
    return negotiate();
  }

  GstFlowReturn handle_frame(GstBuffer* buffer) {
    auto frame = own(buffer);
    if (!input_caps_) {
      throw_element_error(GST_CORE_ERROR_NEGOTIATION,
                          "a buffer came with no caps before it; set the source's caps");
    }
    if (gst_pad_needs_reconfigure(src_pad_) && !negotiate())
      return GST_PAD_IS_FLUSHING(src_pad_) ? GST_FLOW_FLUSHING : GST_FLOW_NOT_NEGOTIATED;
    const FrameResults results = read_results(buffer, frame_size_);
    if (!results.objects.empty() || !results.classes.empty() || results.class_map) {
      if (!painter_) painter_.emplace(frame_size_);
      frame = attaches_meta_ ? attach_layers(*painter_, std::move(frame), results)
                             : blend_layers(*painter_, std::move(frame), results);
    }
    return gst_pad_push(src_pad_, frame.release());
  }

 private:
  bool handle_sink_query(GstQuery* query) const { return handle_query(video_pad_, query); }
  bool handle_src_query(GstQuery* query) const { return handle_query(src_pad_, query); }

  /// The element may add the composition feature, and never removes it.
  bool handle_query(GstPad* pad, GstQuery* query) const {
    if (GST_QUERY_TYPE(query) == GST_QUERY_ACCEPT_CAPS) {
      GstCaps* caps = nullptr;
      gst_query_parse_accept_caps(query, &caps);
      gst_query_set_accept_caps_result(query, !gst_caps_is_empty(query_caps(pad, caps).get()));
      return true;
    }
    if (GST_QUERY_TYPE(query) != GST_QUERY_CAPS)
      return gst_pad_query_default(pad, GST_OBJECT(element_), query);
    GstCaps* filter = nullptr;
    gst_query_parse_caps(query, &filter);
    gst_query_set_caps_result(query, query_caps(pad, filter).get());
    return true;
  }

  Owned<GstCaps> query_caps(GstPad* pad, GstCaps* filter) const {
    const auto template_caps = own(gst_pad_get_pad_template_caps(pad));
    const auto peer_caps =
        own(gst_pad_peer_query_caps(pad == src_pad_ ? video_pad_ : src_pad_, nullptr));
    auto caps = own(
        gst_caps_intersect_full(peer_caps.get(), template_caps.get(), GST_CAPS_INTERSECT_FIRST));
    auto converted = set_composition_feature(caps.get(), pad == src_pad_);
    // Plain caps are first, since most sources cannot attach a composition.
    if (pad == video_pad_) std::swap(caps, converted);
    caps = own(gst_caps_merge(caps.release(), converted.release()));
    if (filter == nullptr) return caps;
    return own(gst_caps_intersect_full(filter, caps.get(), GST_CAPS_INTERSECT_FIRST));
  }

  /// Caps alone do not show that downstream draws the meta, since many elements accept any
  /// feature. Its answer to an allocation query does, and that needs the caps first.
  bool offer_composition_meta() {
    const auto caps = set_composition_feature(input_caps_.get(), true);
    const auto peer_caps = own(gst_pad_peer_query_caps(src_pad_, nullptr));
    if (gst_caps_is_any(peer_caps.get()) || !gst_caps_can_intersect(peer_caps.get(), caps.get()) ||
        !gst_pad_set_caps(src_pad_, caps.get())) {
      return false;
    }
    if (!gst_caps_can_intersect(peer_caps.get(), input_caps_.get())) return true;
    const auto query = own(gst_query_new_allocation(caps.get(), FALSE));
    return gst_pad_peer_query(src_pad_, query.get()) &&
           gst_query_find_allocation_meta(query.get(), GST_VIDEO_OVERLAY_COMPOSITION_META_API_TYPE,
                                          nullptr);
  }

  bool negotiate() {
    gst_pad_check_reconfigure(src_pad_);
    const bool input_has_meta = has_composition_feature(input_caps_.get());
    const bool adds_feature = !input_has_meta && offer_composition_meta();
    attaches_meta_ = input_has_meta || adds_feature;
    GST_DEBUG_OBJECT(element_, "%s", attaches_meta_ ? "attaching a meta" : "blending in place");
    if (adds_feature || gst_pad_set_caps(src_pad_, input_caps_.get())) return true;
    gst_pad_mark_reconfigure(src_pad_);
    return false;
  }

  Owned<GstBuffer> attach_layers(overlay::Painter& painter, Owned<GstBuffer> frame,
                                 const FrameResults& results) const {
    overlay::CompositionBuilder builder(frame_size_);
    painter.paint(results, [&](overlay::Layer&& layer) { builder.add_layer(std::move(layer)); });
    frame = make_metas_writable(std::move(frame));
    std::move(builder).attach_to(frame.get());
    return frame;
  }

  Owned<GstBuffer> blend_layers(overlay::Painter& painter, Owned<GstBuffer> frame,
                                const FrameResults& results) {
    // Mapping then copies any memory that another buffer shares.
    frame = own(gst_buffer_make_writable(frame.release()));
    try {
      overlay::FrameBlender blender(frame.get(), info_);
      painter.paint(results, [&](overlay::Layer&& layer) { blender.blend(std::move(layer)); });
    } catch (const Error& error) {
      if (!std::exchange(has_warned_, true)) {
        reporter_.post_warning(
            GST_STREAM_ERROR_FORMAT,
            Error(text::concat("a frame passes with no overlay: ", error.what())));
      }
    }
    return frame;
  }

  Owned<GstCaps> input_caps_;
  GstVideoInfo info_{};
  /// Created for the first result, since it loads fonts.
  std::optional<overlay::Painter> painter_;
  bool attaches_meta_ = false;
  bool has_warned_ = false;
};

gboolean init_plugin(GstPlugin* plugin) {
  register_result_meta();
  const std::string caps = make_template_caps();
  return OverlayElement::GObjectType::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "resultoverlay",
       .long_name = "Result overlay",
       .classification = "Filter/Editor/Video",
       .description = "Draws boxes, labels, scores, track ids, skeletons and masks",
       .pads = {{"sink", caps}, {"src", caps}}});
}

}  // namespace
}  // namespace tessera::gst::resultoverlay

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, tesseraoverlay,
                  "Draws Tessera's results on video", tessera::gst::resultoverlay::init_plugin,
                  TESSERA_VERSION, "LGPL", "Tessera", "Tessera")
