// tensorunbatch returns each image of tensorbatch's batches to its own stream, without a copy.
//
//   gst-launch-1.0 tensorbatch name=batch ! tensorunbatch name=unbatch
//       videotestsrc num-buffers=30 ! preproc ! batch.sink_0  unbatch.src_0 ! queue ! fakesink
//       videotestsrc num-buffers=30 ! preproc ! batch.sink_1  unbatch.src_1 ! queue ! fakesink

#include <algorithm>
#include <atomic>
#include <ranges>

#include "caps/tensor_caps.h"
#include "core/element_type.h"
#include "elements/elements.h"
#include "elements/tensorbatch_events.h"
#include "elements/tensorunbatch_splitter.h"
#include "meta/geometry_meta.h"
#include "meta/image_metas.h"

namespace tessera::gst::tensorunbatch {
namespace {

using batch::call_with_pad;
using batch::get_stream_index;
using batch::StreamEvent;

/// The latest sticky event of each type and name, in the order that a pad requires.
class StickyEvents {
 public:
  void store(Owned<GstEvent> event) {
    const GstEventType type = GST_EVENT_TYPE(event.get());
    std::erase_if(events_, [&](const Owned<GstEvent>& stored) {
      return GST_EVENT_TYPE(stored.get()) == type &&
             get_name(stored.get()) == get_name(event.get());
    });
    const auto get_type = [](const auto& stored) { return GST_EVENT_TYPE(stored.get()); };
    events_.insert(std::ranges::upper_bound(events_, type, {}, get_type), std::move(event));
  }

  void remove(GstEventType type) {
    std::erase_if(events_,
                  [&](const auto& stored) { return GST_EVENT_TYPE(stored.get()) == type; });
  }

  GstEvent* find(GstEventType type) const {
    for (const Owned<GstEvent>& event : events_) {
      if (GST_EVENT_TYPE(event.get()) == type) return event.get();
    }
    return nullptr;
  }

  /// Pushes those after the segment that `pad` does not have.
  void push_remaining(GstPad* pad) const {
    for (const Owned<GstEvent>& event : events_) {
      if (GST_EVENT_TYPE(event.get()) > GST_EVENT_SEGMENT) push_if_missing(pad, event.get());
    }
  }

  static void push_if_missing(GstPad* pad, GstEvent* event) {
    for (guint index = 0;; ++index) {
      const auto present = own(gst_pad_get_sticky_event(pad, GST_EVENT_TYPE(event), index));
      if (present.get() == event) return;
      if (!present) break;
    }
    gst_pad_push_event(pad, gst_event_ref(event));
  }

 private:
  static GQuark get_name(GstEvent* event) {
    const GstStructure* fields = gst_event_get_structure(event);
    return fields != nullptr ? g_quark_from_string(gst_structure_get_name(fields)) : 0;
  }

  std::vector<Owned<GstEvent>> events_;
};

/// It exists from the stream's first event or its pad's request, until it has ended and has no pad.
struct Stream {
  // TensorUnbatch::mutex_ guards these.
  Owned<GstPad> pad = {};
  /// The epoch of the latest flush-start, while its flush-stop has not arrived; else 0.
  uint64_t flush_epoch = 0;
  bool has_ended = false;

  /// Held to push a flush event, so that a flush-stop cannot undo a later flush-start.
  std::mutex flush_mutex = {};
  /// Whether `pad` lacks one of the sticky events or the caps.
  std::atomic<bool> has_pending_events = true;

  // These belong to the streaming thread.
  StickyEvents events = {};
  uint64_t epoch = 0;
  bool has_warned = false;
};

class TensorUnbatch : public Element {
 public:
  using Parent = GstElement;
  using ParentClass = GstElementClass;
  using GObjectType = ElementType<TensorUnbatch>;

  static void init_class(GstElementClass* klass) {
    klass->change_state = GObjectType::call<&TensorUnbatch::change_state>;
    klass->request_new_pad = GObjectType::call<&TensorUnbatch::request_pad>;
    klass->release_pad = [](GstElement* element, GstPad* pad) noexcept {
      GObjectType::call<&TensorUnbatch::release_pad, bool>(element, pad);
    };
  }

  explicit TensorUnbatch(GstElement* element)
      : Element(element),
        element_(element),
        sink_pad_(gst_pad_new_from_template(
            gst_element_class_get_pad_template(GST_ELEMENT_GET_CLASS(element), "sink"), "sink")) {
    gst_pad_set_chain_function(sink_pad_, GObjectType::call_on_pad<&TensorUnbatch::handle_batch>);
    gst_pad_set_event_function(sink_pad_,
                               GObjectType::call_on_pad<&TensorUnbatch::handle_sink_event>);
    gst_pad_set_query_function(sink_pad_,
                               GObjectType::call_on_pad<&TensorUnbatch::handle_sink_query>);
    GST_PAD_SET_ACCEPT_INTERSECT(sink_pad_);
    gst_element_add_pad(element, sink_pad_);
  }

 private:
  GstStateChangeReturn change_state(GstStateChange change) {
    if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
      reporter_.clear_error();
      splitter_.emplace();
    }
    const GstStateChangeReturn result =
        GObjectType::get_parent_class()->change_state(element_, change);
    if (change != GST_STATE_CHANGE_PAUSED_TO_READY) return result;
    splitter_.reset();
    caps_.reset();
    shared_events_ = {};
    const std::lock_guard lock(mutex_);
    std::erase_if(streams_, [](const auto& entry) { return !entry.second->pad; });
    for (std::shared_ptr<Stream>& stream : streams_ | std::views::values)
      stream = std::make_shared<Stream>(ref(stream->pad.get()));
    return result;
  }

  GstPad* request_pad(GstPadTemplate* pad_template, const char* name, const GstCaps*) {
    const std::lock_guard request_lock(request_mutex_);
    const Owned<GstPad> pad = batch::create_stream_pad(element_, pad_template, name);
    if (!pad) return nullptr;
    gst_pad_set_event_function(pad.get(), call_with_pad<&TensorUnbatch::handle_src_event>);
    gst_pad_set_query_function(pad.get(), call_with_pad<&TensorUnbatch::handle_src_query>);
    gst_pad_use_fixed_caps(pad.get());
    gst_element_add_pad(element_, pad.get());
    const std::lock_guard lock(mutex_);
    Stream& stream = *find_or_add_stream(get_stream_index(pad.get()));
    stream.pad = ref(pad.get());
    stream.has_pending_events = true;
    // The element holds a reference, and the base class adds the caller's.
    GstPad* const added = pad.get();
    return added;
  }

  bool release_pad(GstPad* pad) {
    const std::lock_guard request_lock(request_mutex_);
    {
      const std::lock_guard lock(mutex_);
      Stream& stream = *find_or_add_stream(get_stream_index(pad));
      stream.pad.reset();
      if (stream.has_ended) streams_.erase(get_stream_index(pad));
    }
    gst_pad_set_active(pad, FALSE);
    return gst_element_remove_pad(element_, pad);
  }

  /// A Stream, and its guarded fields at one moment.
  struct Route {
    std::shared_ptr<Stream> stream;
    Owned<GstPad> pad;
    bool is_flushing;
  };

  Route get_route(int index) {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<Stream>& stream = find_or_add_stream(index);
    return {stream, ref(stream->pad.get()), stream->flush_epoch != 0};
  }

  /// Requires `mutex_`.
  const std::shared_ptr<Stream>& find_or_add_stream(int index) {
    std::shared_ptr<Stream>& stream = streams_[index];
    if (!stream) stream = std::make_shared<Stream>();
    return stream;
  }

  void set_ended(int index, bool has_ended) {
    const std::lock_guard lock(mutex_);
    Stream& stream = *find_or_add_stream(index);
    stream.has_ended = has_ended;
    if (has_ended && !stream.pad && stream.flush_epoch == 0) streams_.erase(index);
  }

  std::vector<int> get_stream_indices() {
    const std::lock_guard lock(mutex_);
    return {std::from_range, streams_ | std::views::keys};
  }

  void mark_all_events_pending() {
    const std::lock_guard lock(mutex_);
    for (const auto& stream : streams_ | std::views::values) stream->has_pending_events = true;
  }

  /// Brings the pad's sticky events up to date. It invents those that did not reach this element.
  void push_sticky_events(const Route& route) {
    Stream& stream = *route.stream;
    GstPad* const pad = route.pad.get();
    if (!stream.has_pending_events.exchange(false) && gst_pad_has_current_caps(pad)) return;
    if (stream.events.find(GST_EVENT_STREAM_START) == nullptr) {
      stream.events.store(own(gst_event_new_stream_start(
          text::concat(GST_OBJECT_NAME(element_), '/', GST_PAD_NAME(pad)).c_str())));
    }
    StickyEvents::push_if_missing(pad, stream.events.find(GST_EVENT_STREAM_START));
    if (splitter_->get_size() == 0) return;

    const Owned<GstCaps> caps = make_stream_caps(stream);
    if (const auto current = own(gst_pad_get_current_caps(pad));
        !current || !gst_caps_is_equal(current.get(), caps.get())) {
      gst_pad_push_event(pad, gst_event_new_caps(caps.get()));
    }
    if (stream.events.find(GST_EVENT_SEGMENT) == nullptr) {
      GstSegment segment;
      gst_segment_init(&segment, GST_FORMAT_TIME);
      stream.events.store(own(gst_event_new_segment(&segment)));
    }
    StickyEvents::push_if_missing(pad, stream.events.find(GST_EVENT_SEGMENT));
    stream.events.push_remaining(pad);
    shared_events_.push_remaining(pad);
  }

  /// Those of one image, at the framerate that the stream had before tensorbatch.
  Owned<GstCaps> make_stream_caps(const Stream& stream) const {
    int numerator = 0;
    int denominator = 1;
    if (GstEvent* event = stream.events.find(GST_EVENT_CAPS)) {
      GstCaps* original = nullptr;
      gst_event_parse_caps(event, &original);
      gst_structure_get_fraction(gst_caps_get_structure(original, 0), "framerate", &numerator,
                                 &denominator);
    }
    auto caps = own(gst_caps_copy(splitter_->get_image_caps()));
    gst_caps_set_simple(caps.get(), "framerate", GST_TYPE_FRACTION, numerator, denominator,
                        nullptr);
    return caps;
  }

  GstFlowReturn handle_batch(GstBuffer* raw_buffer) {
    const Owned<GstBuffer> buffer = own(raw_buffer);
    if (!caps_) {
      throw_element_error(GST_CORE_ERROR_NEGOTIATION,
                          "a buffer came with no caps before it; set the source's caps");
    }
    if (!read_batch_meta(raw_buffer, meta_)) {
      throw_error(
          "the buffer has no TesseraGeometryMeta with a stream for each image: it must come from "
          "tensorbatch, through elements that keep that meta");
    }
    if (meta_.batch_size != splitter_->get_size()) {
      splitter_->configure(caps_.get(), meta_.batch_size);
      mark_all_events_pending();
    }
    for (const auto [index, stream_index] : std::views::enumerate(meta_.streams)) {
      const Route route = get_route(stream_index);
      if (route.is_flushing) continue;
      GstFlowReturn flow = GST_FLOW_NOT_LINKED;
      if (route.pad) {
        push_sticky_events(route);
        Owned<GstBuffer> image = splitter_->extract_image(raw_buffer, index);
        meta_.restore_image(index, image.get(), geometry_);
        restore_image_metas(raw_buffer, index, image.get());
        flow = gst_pad_push(route.pad.get(), image.release());
      }
      handle_stream_flow(stream_index, *route.stream, flow);
    }
    return GST_PAD_IS_FLUSHING(sink_pad_) ? GST_FLOW_FLUSHING : GST_FLOW_OK;
  }

  /// A flow return ends only its own stream.
  void handle_stream_flow(int index, Stream& stream, GstFlowReturn flow) {
    if (flow >= GST_FLOW_OK) return;
    if (flow == GST_FLOW_FLUSHING) {
      // The pad may have refused its sticky events too.
      stream.has_pending_events = true;
    } else if (flow != GST_FLOW_NOT_LINKED) {
      const StreamEvent report{index, stream.epoch, nullptr, flow};
      gst_pad_push_event(sink_pad_, report.wrap(GST_PAD_SINK).release());
      // The source would not report it if it has pushed its last buffer.
      if (flow == GST_FLOW_NOT_NEGOTIATED) {
        reporter_.run_and_report([&] {
          throw_element_error(GST_CORE_ERROR_NEGOTIATION, "downstream of src_", index,
                              " does not accept ",
                              own(gst_caps_to_string(make_stream_caps(stream).get())).get());
        });
      }
    } else if (!std::exchange(stream.has_warned, true)) {
      reporter_.post_warning(
          GST_CORE_ERROR_PAD,
          Error(text::concat("src_", index, " is not linked, so the tensors of sink_", index,
                             " are dropped until it is")));
    }
  }

  bool handle_sink_event(GstEvent* raw_event) {
    Owned<GstEvent> event = own(raw_event);
    if (std::optional<StreamEvent> wrapped = StreamEvent::parse(raw_event))
      return wrapped->event && handle_stream_event(std::move(*wrapped));
    switch (GST_EVENT_TYPE(raw_event)) {
      case GST_EVENT_CAPS: {
        GstCaps* caps = nullptr;
        gst_event_parse_caps(raw_event, &caps);
        read_tensor_caps(gst_caps_get_structure(caps, 0));
        caps_ = ref(caps);
        // A gap needs caps before the first batch gives its size, and reports any mismatch.
        std::ignore = capture_error([&] { return splitter_->configure(caps, 0), true; });
        mark_all_events_pending();
        return true;
      }
      case GST_EVENT_EOS:
        for (const int index : get_stream_indices()) {
          const Route route = get_route(index);
          if (route.pad && !GST_PAD_IS_EOS(route.pad.get()))
            push_serialized_event(route, ref(raw_event));
        }
        return true;
      case GST_EVENT_STREAM_START:
      case GST_EVENT_SEGMENT:
      case GST_EVENT_GAP:
        // They describe the batches, and each stream has its own.
        return true;
      case GST_EVENT_FLUSH_START:
      case GST_EVENT_FLUSH_STOP:
        if (const GstStructure* fields = gst_event_get_structure(raw_event);
            fields != nullptr && gst_structure_has_field(fields, batch::restart_field)) {
          return true;
        }
        mark_all_events_pending();
        break;
      default:
        if (!GST_EVENT_IS_STICKY(raw_event)) break;
        shared_events_.store(std::move(event));
        mark_all_events_pending();
        return true;
    }
    return gst_pad_event_default(sink_pad_, GST_OBJECT(element_), event.release());
  }

  void push_serialized_event(const Route& route, Owned<GstEvent> event) {
    if (!route.pad || route.is_flushing) return;
    push_sticky_events(route);
    if (!gst_pad_push_event(route.pad.get(), event.release()))
      route.stream->has_pending_events = true;
  }

  bool handle_stream_event(StreamEvent wrapped) {
    GstEvent* const event = wrapped.event.get();
    const GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_FLUSH_START || type == GST_EVENT_FLUSH_STOP) return push_flush(wrapped);
    const Route route = get_route(wrapped.stream);
    if (!GST_EVENT_IS_SERIALIZED(event))
      return route.pad && gst_pad_push_event(route.pad.get(), wrapped.event.release());
    Stream& stream = *route.stream;
    stream.epoch = wrapped.epoch;
    if (!GST_EVENT_IS_STICKY(event) || type == GST_EVENT_EOS) {
      push_serialized_event(route, std::move(wrapped.event));
      if (type == GST_EVENT_EOS) set_ended(wrapped.stream, true);
      return true;
    }
    if (type == GST_EVENT_STREAM_START) {
      set_ended(wrapped.stream, false);
      stream.events.remove(GST_EVENT_TAG);
      stream.events.remove(GST_EVENT_STREAM_GROUP_DONE);
    }
    stream.events.store(std::move(wrapped.event));
    stream.has_pending_events = true;
    // Downstream counts segments and stream-starts, so even those with no data must arrive.
    if (type >= GST_EVENT_SEGMENT && stream.events.find(GST_EVENT_SEGMENT) != nullptr &&
        route.pad && !route.is_flushing) {
      push_sticky_events(route);
    }
    return true;
  }

  bool push_flush(StreamEvent& wrapped) {
    const bool is_start = GST_EVENT_TYPE(wrapped.event.get()) == GST_EVENT_FLUSH_START;
    const Route route = get_route(wrapped.stream);
    Stream& stream = *route.stream;
    const std::lock_guard flush_lock(stream.flush_mutex);
    Owned<GstPad> pad;
    {
      const std::lock_guard lock(mutex_);
      if (!is_start && wrapped.epoch < stream.flush_epoch) return true;
      stream.flush_epoch = is_start ? wrapped.epoch : 0;
      stream.has_ended = false;
      pad = ref(stream.pad.get());
    }
    if (!is_start) {
      stream.epoch = wrapped.epoch;
      stream.events.remove(GST_EVENT_SEGMENT);
      stream.events.remove(GST_EVENT_STREAM_GROUP_DONE);
      stream.has_pending_events = true;
    }
    if (pad) gst_pad_push_event(pad.get(), wrapped.event.release());
    return true;
  }

  bool handle_sink_query(GstQuery* query) {
    // A paused branch would block it, and with it the flush-stop of every other stream.
    if (const GstStructure* fields = gst_query_get_structure(query);
        fields != nullptr && gst_structure_has_name(fields, batch::barrier_query_name)) {
      return true;
    }
    // No stream's pool can hold a batch.
    return GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION &&
           gst_pad_query_default(sink_pad_, GST_OBJECT(element_), query);
  }

  bool handle_src_event(GstPad* pad, GstEvent* raw_event) {
    const Owned<GstEvent> event = own(raw_event);
    const batch::StreamQuery wrapped{.stream = get_stream_index(pad), .event = raw_event};
    // The caps do not depend on downstream.
    return GST_EVENT_TYPE(raw_event) == GST_EVENT_RECONFIGURE ||
           gst_pad_peer_query(sink_pad_, wrapped.wrap().get());
  }

  bool handle_src_query(GstPad* pad, GstQuery* query) {
    switch (GST_QUERY_TYPE(query)) {
      case GST_QUERY_CAPS:
      case GST_QUERY_ACCEPT_CAPS:
      case GST_QUERY_CONTEXT:
      case GST_QUERY_LATENCY:
      case GST_QUERY_SCHEDULING:
        return gst_pad_query_default(pad, GST_OBJECT(element_), query);
      default:
        return gst_pad_peer_query(sink_pad_,
                                  batch::StreamQuery{get_stream_index(pad), query}.wrap().get());
    }
  }

  GstElement* element_;
  GstPad* sink_pad_;
  /// Makes the choice of a pad's name and its addition one step.
  std::recursive_mutex request_mutex_;
  /// Guards the map. Never held during a push.
  std::mutex mutex_;
  std::map<int, std::shared_ptr<Stream>> streams_;

  // These belong to the streaming thread.
  Owned<GstCaps> caps_;
  std::optional<batch::BatchSplitter> splitter_;
  /// From the elements after tensorbatch, such as the labels. Every stream gets them.
  StickyEvents shared_events_;
  BatchMeta meta_;
  GeometryMeta geometry_;
};

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return TensorUnbatch::GObjectType::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "tensorunbatch",
       .long_name = "Tensor unbatcher",
       .classification = "Demuxer/Tensor",
       .description = "Returns each image of a batch to the stream that it came from",
       .pads = {{"sink", make_tensor_sink_caps({dense_media, tiled_media})},
                {"src_%u", make_tensor_src_caps({dense_media, tiled_media}), GST_PAD_REQUEST}}});
}

}  // namespace tessera::gst::tensorunbatch
