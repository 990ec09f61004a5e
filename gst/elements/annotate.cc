// annotate outputs each frame with its own results as metas.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! tee name=t ! queue ! annotate name=a !
//       resultjson ! fakesink t. ! queue ! preproc ! ortinfer model=yolo11n.onnx ! boxdec ! a.

#include "caps/tensor_caps.h"
#include "elements/elements.h"
#include "meta/results_json.h"
#include "results/annotator.h"
#include "results/latency_estimate.h"
#include "results/result_queue.h"
#include "results/skip_event.h"
#include "results/video_element.h"

namespace tessera::gst::annotate {
namespace {

const PropertyGroup<Annotator::Params> properties{
    {&Annotator::Params::hold,
     make_bool_property(
         "hold", "Repeat the last results of a whole frame on the frames that the model skipped")},
    {&Annotator::Params::hold_track_classes,
     make_bool_property("hold-track-classes",
                        "Repeat a track's last classes on the frames where it was not classified")},
    {&Annotator::Params::merge_iou,
     make_real_property(
         "merge-iou",
         "With slices, suppress a box that overlaps a better one of its class by more than this",
         0.45)},
    {&Annotator::Params::post_messages,
     make_bool_property(
         "post-messages",
         "Post an element message called results for each frame, with its timestamp and json")}};

class Annotate final : public VideoElement<Annotate> {
 public:
  explicit Annotate(GstElement* element)
      : VideoElement(element, "video", true), results_pad_(add_pad("results")) {
    gst_pad_set_chain_function(results_pad_, GObjectType::call_on_pad<&Annotate::handle_results>);
    gst_pad_set_event_function(results_pad_,
                               GObjectType::call_on_pad<&Annotate::handle_results_event>);
    gst_pad_set_query_function(src_pad_, GObjectType::call_on_pad<&Annotate::handle_src_query>);
    // Events and queries pass between the video's pads alone.
    for (GstPad* pad : {video_pad_, results_pad_, src_pad_})
      gst_pad_set_iterate_internal_links_function(pad, iterate_links);
  }

  void start() {
    read_params();
    queue_.reset();
    annotator_.reset();
    latency_.reset();
    unconfirmed_.reset();
    tensors_.reset();
    labels_ = {};
    skips_next_frame_ = false;
    gst_segment_init(&results_segment_, GST_FORMAT_TIME);
  }

  void unblock_threads() {
    queue_.set_video_flushing(true);
    queue_.set_results_flushing(true);
  }

  void stop() { unconfirmed_.reset(); }

  GstFlowReturn handle_frame(GstBuffer* buffer) {
    Owned<GstBuffer> frame = own(buffer);
    const FrameKey key(buffer, segment_);
    const bool is_skipped = std::exchange(skips_next_frame_, false);
    if (const GstFlowReturn flow = push_unconfirmed_frame(key); flow != GST_FLOW_OK) return flow;
    if (is_skipped) return push_frame(std::move(frame), {});
    auto [outcome, results] = queue_.wait_for_results(key);
    switch (outcome) {
      case ResultQueue::Outcome::matched:
        return push_frame(std::move(frame), std::move(results));
      case ResultQueue::Outcome::skipped:
        return push_frame(std::move(frame), {});
      case ResultQueue::Outcome::unconfirmed:
        unconfirmed_ = {std::move(frame), key, std::move(results)};
        return GST_FLOW_OK;
      default:
        return GST_FLOW_FLUSHING;
    }
  }

  bool handle_video_event(GstEvent* event) {
    Owned<GstEvent> owned = own(event);
    const GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_CUSTOM_DOWNSTREAM && gst_event_has_name(event, skip_event_name))
      return skips_next_frame_ = true;
    if (type == GST_EVENT_FLUSH_START) queue_.set_video_flushing(true);
    if (type == GST_EVENT_FLUSH_STOP) {
      queue_.set_video_flushing(false);
      unconfirmed_.reset();
      skips_next_frame_ = false;
    }
    if (GST_EVENT_IS_SERIALIZED(event)) push_unconfirmed_frame({});
    if (type == GST_EVENT_SEGMENT) annotator_.reset();
    if (type == GST_EVENT_EOS || type == GST_EVENT_STREAM_START)
      queue_.set_video_ended(type == GST_EVENT_EOS);
    if (type == GST_EVENT_GAP) queue_.record_video_gap(get_gap_time(event));
    read_video_event(event);
    return gst_pad_push_event(src_pad_, owned.release());
  }

 private:
  struct UnconfirmedFrame {
    Owned<GstBuffer> buffer;
    FrameKey key;
    BatchResults results;
  };

  static GstIterator* iterate_links(GstPad* pad, GstObject* parent) noexcept {
    const Annotate& self = GObjectType::get(parent);
    if (pad == self.results_pad_) return gst_iterator_new_single(GST_TYPE_PAD, nullptr);
    GValue other = G_VALUE_INIT;
    g_value_set_object(g_value_init(&other, GST_TYPE_PAD),
                       pad == self.src_pad_ ? self.video_pad_ : self.src_pad_);
    GstIterator* iterator = gst_iterator_new_single(GST_TYPE_PAD, &other);
    g_value_unset(&other);
    return iterator;
  }

  static GstClockTime get_gap_time(GstEvent* event) {
    GstClockTime time = 0;
    gst_event_parse_gap(event, &time, nullptr);
    return time;
  }

  Annotator::Params read_params() const {
    const Annotator::Params params = properties.read(properties_.get_published(), {});
    if (!(params.merge_iou >= 0 && params.merge_iou <= 1))
      throw_error("merge-iou ", params.merge_iou, " is outside 0 to 1");
    return params;
  }

  /// `next` is the key of the frame after it, if there is one.
  GstFlowReturn push_unconfirmed_frame(const std::optional<FrameKey>& next) {
    if (!unconfirmed_) return GST_FLOW_OK;
    UnconfirmedFrame frame = *std::exchange(unconfirmed_, {});
    if (!next || next->compare(frame.key) != 0)
      return push_frame(std::move(frame.buffer), std::move(frame.results));
    queue_.mark_ambiguous(frame.key);
    return push_frame(std::move(frame.buffer), {});
  }

  GstFlowReturn push_frame(Owned<GstBuffer> frame, std::optional<BatchResults> results) {
    const Annotator::Params params = read_params();
    frame = make_metas_writable(std::move(frame));
    annotator_.annotate_frame(frame.get(), get_frame_size(), std::move(results), params);
    if (params.post_messages) {
      const GstClockTime pts = GST_BUFFER_PTS(frame.get());
      const std::string json = format_results_json(read_results(frame.get(), frame_size_), pts);
      gst_element_post_message(
          element_,
          gst_message_new_element(GST_OBJECT(element_),
                                  gst_structure_new("results", "timestamp", G_TYPE_UINT64, pts,
                                                    "json", G_TYPE_STRING, json.c_str(), nullptr)));
    }
    return gst_pad_push(src_pad_, frame.release());
  }

  GstFlowReturn handle_results(GstBuffer* buffer) {
    Owned<GstBuffer> owned = own(buffer);
    if (!tensors_) return GST_FLOW_NOT_NEGOTIATED;
    const FrameKey key(buffer, results_segment_);
    BatchResults batch = tensors_->read_batch(buffer, labels_);
    owned.reset();
    if (GST_CLOCK_TIME_IS_VALID(key.pts)) latency_.record_arrival(element_, key.running_time);
    return queue_.push_batch(key, std::move(batch));
  }

  bool handle_results_event(GstEvent* event) {
    const Owned<GstEvent> owned = own(event);
    const GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_FLUSH_START || type == GST_EVENT_FLUSH_STOP)
      queue_.set_results_flushing(type == GST_EVENT_FLUSH_START);
    if (type == GST_EVENT_EOS || type == GST_EVENT_STREAM_START)
      queue_.set_results_ended(type == GST_EVENT_EOS);
    if (type == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &results_segment_);
    if (type == GST_EVENT_GAP) queue_.push_gap({get_gap_time(event), results_segment_});
    if (auto model = ModelInfo::parse_event(event))
      labels_ = {std::move(model->labels), model->label_offset};
    if (type == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(event, &caps);
      tensors_.emplace(caps);
    }
    return true;
  }

  bool handle_src_query(GstQuery* query) {
    if (!gst_pad_query_default(src_pad_, GST_OBJECT(element_), query)) return false;
    if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) latency_.update_query(query);
    return true;
  }

  GstPad* results_pad_;
  ResultQueue queue_;
  LatencyEstimate latency_;

  // For the video's thread.
  Annotator annotator_;
  std::optional<UnconfirmedFrame> unconfirmed_;
  bool skips_next_frame_ = false;

  // For the results' thread.
  std::optional<ResultTensors> tensors_;
  ops::Labels labels_;
  GstSegment results_segment_{};
};

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return ElementType<Annotate>::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "annotate",
       .long_name = "Results to metas",
       .classification = "Filter/Analyzer/Video",
       .description = "Outputs each frame with the results that a decoder gave for it",
       .pads = {{"video", any_video_caps},
                {"results", make_tensor_sink_caps({dense_media})},
                {"src", any_video_caps}},
       .properties = properties.append_to({})});
}

}  // namespace tessera::gst::annotate
