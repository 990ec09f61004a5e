// track gives each object an id that it keeps from frame to frame.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! detect model=yolo11n.onnx interval=3 ! track !
//       resultjson ! fakesink

#include <map>

#include "elements/elements.h"
#include "meta/analytics.h"
#include "meta/result_params.h"
#include "results/video_element.h"
#include "tessera/tracking/tracker.h"

namespace tessera::gst::track {
namespace {

const PropertyGroup<tracking::Params> properties{
    {&tracking::Params::threshold,
     make_real_property(
         "threshold",
         "Scores above this are high. A low score can continue a track, but not start one", 0.5)},
    {&tracking::Params::max_age,
     make_real_property("max-age", "How long a lost track is kept, in seconds of the timestamps",
                        1)}};

class Track final : public VideoElement<Track> {
 public:
  explicit Track(GstElement* element) : VideoElement(element, "sink", true) {}

  void start() { tracker_ = tracking::Tracker(properties.read(properties_.get_published(), {})); }

  GstFlowReturn handle_frame(GstBuffer* buffer) {
    Owned<GstBuffer> frame = make_metas_writable(own(buffer));
    tracker_.set_params(properties.read(properties_.get_published(), {}));
    std::optional<double> time;
    if (GST_BUFFER_PTS_IS_VALID(frame.get()))
      time = static_cast<double>(GST_BUFFER_PTS(frame.get())) / GST_SECOND;
    if (read_result_state(frame.get()) == ResultState::skipped) {
      add_predictions(frame.get(), time);
    } else {
      update_tracks(frame.get(), time);
    }
    return gst_pad_push(src_pad_, frame.release());
  }

  bool handle_video_event(GstEvent* event) {
    if (!GST_EVENT_IS_SERIALIZED(event)) return gst_pad_push_event(src_pad_, event);
    const GstSegment previous_segment = segment_;
    const ImageSize previous_size = frame_size_;
    read_video_event(event);
    const GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START ||
        (type == GST_EVENT_SEGMENT && !gst_segment_is_equal(&previous_segment, &segment_)) ||
        (type == GST_EVENT_CAPS && previous_size != frame_size_)) {
      tracker_.reset();
    }
    return gst_pad_push_event(src_pad_, event);
  }

 private:
  /// Ids wrap within the positive ints of an `object_id`.
  static int narrow_id(int64_t id) { return static_cast<int>((id - 1) % G_MAXINT + 1); }

  void update_tracks(GstBuffer* frame, std::optional<double> time) {
    const ImageSize size = get_frame_size();
    import_detections(frame, size);
    const std::vector<GstVideoRegionOfInterestMeta*> rois = list_rois(frame);
    detections_.clear();
    for (const GstVideoRegionOfInterestMeta* roi : rois) {
      const ObjectResult object = read_object(roi, size);
      const auto to_float = [](double value) {
        return static_cast<float>(std::clamp(value, -1e30, 1e30));
      };
      // The type tells classes apart, since an ROI may have lost its params.
      const int32_t key = object.label.empty() ? -1 - std::max(object.class_id, 0)
                                               : static_cast<int32_t>(roi->roi_type);
      class_ids_[key] = object.class_id;
      detections_.push_back({{to_float(object.box[0]), to_float(object.box[1]),
                              to_float(object.box[2]), to_float(object.box[3])},
                             to_float(object.score),
                             key});
    }
    const std::span<const int64_t> ids = tracker_.update(detections_, time);
    for (size_t index = 0; index < rois.size(); ++index) {
      if (ids[index] == 0) continue;
      set_track_id(rois[index], narrow_id(ids[index]));
      add_analytics_track(frame, rois[index]->id, narrow_id(ids[index]));
    }
  }

  void add_predictions(GstBuffer* frame, std::optional<double> time) {
    const ImageSize size = get_frame_size();
    FrameResults results{ResultState::predicted};
    for (const auto& [id, detection] : tracker_.predict(time)) {
      const auto [x1, y1, x2, y2] = detection.box;
      const std::array box{std::max<double>(x1, 0), std::max<double>(y1, 0),
                           std::min<double>(x2, size.width), std::min<double>(y2, size.height)};
      if (box[0] >= box[2] || box[1] >= box[3]) continue;
      results.objects.push_back(
          {.class_id = class_ids_[detection.class_id],
           .label = detection.class_id > 0 ? g_quark_to_string(detection.class_id) : "",
           .score = detection.score,
           .box = box,
           .track_id = narrow_id(id)});
    }
    add_analytics_detections(frame, results.objects);
    add_results(frame, size, results);
  }

  tracking::Tracker tracker_;
  std::vector<tracking::Detection> detections_;
  /// The `label_id` for each of the tracker's classes.
  std::map<int32_t, int> class_ids_;
};

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return ElementType<Track>::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "track",
       .long_name = "Object tracker",
       .classification = "Filter/Analyzer/Video",
       .description = "Gives each detected object an id that it keeps from frame to frame",
       .pads = {{"sink", any_video_caps}, {"src", any_video_caps}},
       .properties = properties.append_to({})});
}

}  // namespace tessera::gst::track
