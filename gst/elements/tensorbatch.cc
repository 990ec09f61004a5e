// tensorbatch copies the tensors of several streams into batches, for one model to serve them all.
//
//   gst-launch-1.0 tensorbatch name=batch ! fakesink
//       videotestsrc num-buffers=30 ! preproc width=64 height=64 ! batch.sink_0
//       videotestsrc num-buffers=30 pattern=ball ! preproc width=64 height=64 ! batch.sink_1
//
// It is not a GstAggregator, which has no timeout from the first buffer, and flushes and ends its
// inputs together.

#include <atomic>

#include "caps/tensor_caps.h"
#include "core/element_type.h"
#include "core/model_info.h"
#include "elements/elements.h"
#include "elements/tensorbatch_output.h"
#include "elements/tensorbatch_seek_barrier.h"
#include "memory/properties.h"

namespace tessera::gst::tensorbatch {
namespace {

using batch::call_with_pad;
using batch::get_stream_index;
using batch::StreamEvent;

constexpr int max_batch_size = 65536;
constexpr double default_timeout_ms = 40;
constexpr double max_timeout_ms = 3'600'000;

const auto batch_size = make_count_property(
    "batch-size",
    "The images in each batch. 0 (unset): what downstream fixes, or else the number of sink pads",
    0);
const auto timeout = make_real_property(
    "timeout", "The longest that a tensor waits for those of other streams, in milliseconds",
    default_timeout_ms);

/// What only a sink pad's streaming thread uses.
struct SinkState {
  std::shared_ptr<const batch::InputFormat> format;
  GstSegment segment{};
  bool has_seen_caps = false;
};

SinkState& get_sink_state(GstPad* pad) { return *static_cast<SinkState*>(pad->chaindata); }

class TensorBatch : public Element {
 public:
  using Parent = GstElement;
  using ParentClass = GstElementClass;
  using GObjectType = ElementType<TensorBatch>;

  static void init_class(GstElementClass* klass) {
    install_active_backend_property(G_OBJECT_CLASS(klass), first_status_id);
    klass->change_state = GObjectType::call<&TensorBatch::change_state>;
    klass->set_clock = GObjectType::call<&TensorBatch::set_clock>;
    klass->request_new_pad = GObjectType::call<&TensorBatch::request_pad>;
    klass->release_pad = [](GstElement* element, GstPad* pad) noexcept {
      GObjectType::call<&TensorBatch::release_pad, bool>(element, pad);
    };
  }

  explicit TensorBatch(GstElement* element)
      : Element(element),
        element_(element),
        src_pad_(gst_pad_new_from_template(
            gst_element_class_get_pad_template(GST_ELEMENT_GET_CLASS(element), "src"), "src")),
        output_(element, src_pad_) {
    gst_pad_set_event_function(src_pad_, GObjectType::call_on_pad<&TensorBatch::handle_src_event>);
    gst_pad_set_query_function(src_pad_, GObjectType::call_on_pad<&TensorBatch::handle_src_query>);
    gst_pad_set_activatemode_function(src_pad_, call_with_pad<&TensorBatch::activate_src>);
    gst_pad_use_fixed_caps(src_pad_);
    gst_element_add_pad(element, src_pad_);
    GST_OBJECT_FLAG_SET(element, GST_ELEMENT_FLAG_REQUIRE_CLOCK);
  }

  void handle_property_change() override {
    // Negotiation reports a bad value.
    std::ignore = capture_error([&] { return load_settings(); });
    gst_pad_mark_reconfigure(src_pad_);
    gst_element_post_message(element_, gst_message_new_latency(GST_OBJECT(element_)));
  }

  void get_status(guint, GValue* value) const override {
    g_value_set_string(value, get_backend_name(output_.get_pool().get_active_backend()));
  }

 private:
  Settings load_settings() {
    Settings settings = properties_.get_published();
    with_error_code(GST_LIBRARY_ERROR_SETTINGS, [&] {
      read_memory_settings(settings);
      if (const int size = settings[batch_size].value_or(0); size > max_batch_size)
        throw_error("batch-size ", size, " is past the limit of ", max_batch_size);
      const double timeout_ms = settings[timeout].value_or(default_timeout_ms);
      if (!(timeout_ms >= 0 && timeout_ms <= max_timeout_ms))
        throw_error("timeout is ", timeout_ms, ", but must be 0 to 3600000 milliseconds");
      scheduler_.set_timeout(static_cast<GstClockTime>(timeout_ms * GST_MSECOND));
    });
    return settings;
  }

  GstStateChangeReturn change_state(GstStateChange change) {
    if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
      properties_.publish();
      reporter_.clear_error();
      check_backend_available(read_memory_settings(load_settings()));
    }
    is_playing_ = GST_STATE_TRANSITION_NEXT(change) == GST_STATE_PLAYING;
    update_clock();
    return GObjectType::get_parent_class()->change_state(element_, change);
  }

  bool set_clock(GstClock* clock) {
    const bool is_set = GObjectType::get_parent_class()->set_clock(element_, clock);
    update_clock();
    return is_set;
  }

  void update_clock() {
    // A pipeline's clock may stop while it is paused.
    const bool is_playing = is_playing_;
    scheduler_.set_clock(is_playing ? own(gst_element_get_clock(element_)).get() : nullptr,
                         is_playing);
  }

  GstPad* request_pad(GstPadTemplate* pad_template, const char* name, const GstCaps*) {
    const std::lock_guard lock(request_mutex_);
    const Owned<GstPad> pad = batch::create_stream_pad(element_, pad_template, name);
    if (!pad) return nullptr;
    gst_pad_set_chain_function_full(pad.get(), call_with_pad<&TensorBatch::handle_buffer>,
                                    new SinkState,
                                    [](void* state) { delete static_cast<SinkState*>(state); });
    gst_pad_set_event_function(pad.get(), call_with_pad<&TensorBatch::handle_sink_event>);
    gst_pad_set_query_function(pad.get(), call_with_pad<&TensorBatch::handle_sink_query>);
    gst_pad_set_link_function(pad.get(), [](GstPad* sink, GstObject* parent, GstPad*) noexcept {
      GObjectType::get(parent).scheduler_.set_linked(get_stream_index(sink), true);
      return GST_PAD_LINK_OK;
    });
    gst_pad_set_unlink_function(pad.get(), [](GstPad* sink, GstObject* parent) noexcept {
      if (parent != nullptr)
        GObjectType::get(parent).scheduler_.set_linked(get_stream_index(sink), false);
    });
    // Caps that differ from downstream's then arrive, and get an explanation.
    GST_PAD_SET_ACCEPT_TEMPLATE(pad.get());
    GST_PAD_SET_ACCEPT_INTERSECT(pad.get());
    scheduler_.add_stream(get_stream_index(pad.get()));
    gst_element_add_pad(element_, pad.get());
    gst_pad_mark_reconfigure(src_pad_);
    // The element holds a reference, and the base class adds the caller's.
    GstPad* const added = pad.get();
    return added;
  }

  bool release_pad(GstPad* pad) {
    const std::lock_guard lock(request_mutex_);
    scheduler_.remove_stream(get_stream_index(pad));
    seek_barrier_.remove_stream(get_stream_index(pad));
    gst_pad_set_active(pad, FALSE);
    gst_pad_mark_reconfigure(src_pad_);
    return gst_element_remove_pad(element_, pad);
  }

  GstFlowReturn handle_buffer(GstPad* pad, GstBuffer* buffer) {
    auto input = std::make_shared<batch::Input>(own(buffer));
    const SinkState& state = get_sink_state(pad);
    const GstClockTime pts = GST_BUFFER_PTS(buffer);
    if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_GAP) && gst_buffer_get_size(buffer) == 0) {
      const bool is_queued =
          !GST_CLOCK_TIME_IS_VALID(pts) ||
          scheduler_.push_event(get_stream_index(pad),
                                own(gst_event_new_gap(pts, GST_BUFFER_DURATION(buffer))));
      return is_queued ? GST_FLOW_OK : GST_FLOW_FLUSHING;
    }
    if (!state.format) {
      if (state.has_seen_caps) return GST_FLOW_NOT_NEGOTIATED;
      throw_element_error(GST_CORE_ERROR_NEGOTIATION, GST_PAD_NAME(pad),
                          ": a buffer came with no caps before it; set the source's caps");
    }
    run_for_pad(pad, [&] {
      input->format = state.format;
      input->tensors = input->mapping.map_tensors(state.format->sizes);
      input->geometry = read_geometry_meta(buffer);
      input->image_count =
          input->geometry ? std::ssize(input->geometry->roi_ids) : state.format->batch_size;
      if (input->image_count > state.format->batch_size) {
        throw_error("the geometry meta has ", input->image_count, " images, but the batch size is ",
                    state.format->batch_size, "; name the batch axis N in the caps' layout");
      }
    });
    if (state.segment.format == GST_FORMAT_TIME)
      input->running_time = gst_segment_to_running_time(&state.segment, GST_FORMAT_TIME, pts);
    seek_barrier_.wait_before_input(get_stream_index(pad));
    return scheduler_.push_input(get_stream_index(pad), std::move(input));
  }

  /// Adds the pad's name to an Error from `action`.
  template <typename Action>
  static void run_for_pad(GstPad* pad, const Action& action) {
    if (const auto result = capture_error([&] { return action(), true; }); !result)
      throw_error(GST_PAD_NAME(pad), ": ", result.error().what());
  }

  bool handle_sink_event(GstPad* pad, GstEvent* raw_event) {
    Owned<GstEvent> event = own(raw_event);
    const int index = get_stream_index(pad);
    SinkState& state = get_sink_state(pad);
    if (!GST_EVENT_IS_SERIALIZED(raw_event)) {
      const bool is_flush = GST_EVENT_TYPE(raw_event) == GST_EVENT_FLUSH_START;
      const StreamEvent wrapped{index, is_flush ? scheduler_.start_flush(index) : 0,
                                std::move(event)};
      if (is_flush) seek_barrier_.record_flush(index);
      const std::lock_guard lock(flush_mutex_);
      return gst_pad_push_event(src_pad_, wrapped.wrap(GST_PAD_SRC).release()) || is_flush;
    }
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_GAP || GST_EVENT_TYPE(raw_event) == GST_EVENT_EOS)
      seek_barrier_.record_no_input(index);
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_SEGMENT)
      gst_event_copy_segment(raw_event, &state.segment);
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(raw_event, &caps);
      state.format.reset();
      state.has_seen_caps = true;
      batch::InputFormat format;
      run_for_pad(pad, [&] { format = batch::read_input_format(caps); });
      state.format = scheduler_.set_format(index, std::move(format));
    }
    return scheduler_.push_event(index, std::move(event));
  }

  bool handle_sink_query(GstPad* pad, GstQuery* query) {
    if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS) {
      Owned<GstCaps> caps = batch::query_input_caps(src_pad_);
      GstCaps* filter = nullptr;
      gst_query_parse_caps(query, &filter);
      if (filter != nullptr)
        caps = own(gst_caps_intersect_full(filter, caps.get(), GST_CAPS_INTERSECT_FIRST));
      gst_query_set_caps_result(query, caps.get());
      return true;
    }
    // Downstream holds no buffer of a bounded pool, and its stream lock is the output thread's.
    if (GST_QUERY_IS_SERIALIZED(query)) return GST_QUERY_TYPE(query) == GST_QUERY_DRAIN;
    return gst_pad_query_default(pad, GST_OBJECT(element_), query);
  }

  Owned<GstPad> find_sink_pad(int index) const {
    return own(gst_element_get_static_pad(element_, text::concat("sink_", index).c_str()));
  }

  bool handle_src_event(GstEvent* raw_event) {
    Owned<GstEvent> event = own(raw_event);
    if (const std::optional<StreamEvent> report = StreamEvent::parse(raw_event)) {
      scheduler_.set_stream_flow(report->stream, report->epoch, report->flow);
      return true;
    }
    // A batch's lateness says nothing of which stream should drop frames.
    return GST_EVENT_TYPE(raw_event) == GST_EVENT_QOS ||
           gst_pad_event_default(src_pad_, GST_OBJECT(element_), event.release());
  }

  bool push_upstream_event(GstPad* pad, GstEvent* event) {
    const auto push = [&] { return gst_pad_push_event(pad, gst_event_ref(event)) != FALSE; };
    if (GST_EVENT_TYPE(event) != GST_EVENT_SEEK) return push();
    return seek_barrier_.run_seek(get_stream_index(pad), scheduler_.count_streams(),
                                  gst_event_get_seqnum(event), push);
  }

  bool handle_src_query(GstQuery* query) {
    if (const auto wrapped = batch::StreamQuery::parse(query)) {
      const Owned<GstPad> pad = find_sink_pad(wrapped->stream);
      if (!pad) return false;
      return wrapped->event != nullptr ? push_upstream_event(pad.get(), wrapped->event)
                                       : gst_pad_peer_query(pad.get(), wrapped->query);
    }
    if (GST_QUERY_TYPE(query) == GST_QUERY_SCHEDULING) {
      gst_query_add_scheduling_mode(query, GST_PAD_MODE_PUSH);
      return true;
    }
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
      return gst_pad_query_default(src_pad_, GST_OBJECT(element_), query);
    gst_query_set_latency(query, FALSE, 0, GST_CLOCK_TIME_NONE);
    gst_element_foreach_sink_pad(element_, add_stream_latency, query);
    return true;
  }

  /// Unlike the default handler, it ignores a stream that cannot answer.
  static gboolean add_stream_latency(GstElement* element, GstPad* pad, void* data) noexcept {
    auto* const total = static_cast<GstQuery*>(data);
    const auto query = own(gst_query_new_latency());
    if (!gst_pad_peer_query(pad, query.get())) return TRUE;
    gboolean is_live = FALSE;
    GstClockTime min = 0, max = 0, total_min = 0, total_max = 0;
    gst_query_parse_latency(query.get(), &is_live, &min, &max);
    gst_query_parse_latency(total, nullptr, &total_min, &total_max);
    const GstClockTime wait = GObjectType::get(element).scheduler_.get_timeout();
    if (is_live) {
      gst_query_set_latency(total, TRUE, std::max(total_min, min + wait),
                            std::min(total_max, GST_CLOCK_TIME_IS_VALID(max) ? max + wait : max));
    }
    return TRUE;
  }

  bool activate_src(GstPad*, GstPadMode mode, gboolean is_active) {
    if (mode != GST_PAD_MODE_PUSH) return false;
    output_.get_pool().set_flushing(!is_active);
    if (is_active) {
      has_stream_start_ = has_segment_ = has_eos_ = false;
      scheduler_.start();
      return gst_pad_start_task(
          src_pad_, [](void* self) noexcept { static_cast<TensorBatch*>(self)->run_output(); },
          this, nullptr);
    }
    scheduler_.stop();
    seek_barrier_.clear();
    const bool has_stopped = gst_pad_stop_task(src_pad_);
    // The output thread may have set a flow or a batch size in between.
    scheduler_.stop();
    output_.reset();
    return has_stopped;
  }

  void run_output() noexcept {
    batch::Scheduler::Work work;
    while (scheduler_.wait_for_work(work)) {
      if (std::exchange(has_eos_, false)) clear_eos();
      if (!std::exchange(has_stream_start_, true)) send_stream_start();
      const bool is_negotiated = work.format && run_or_fail([&] { negotiate(*work.format); });
      if (!has_segment_ && gst_pad_has_current_caps(src_pad_)) send_segment();
      for (StreamEvent& event : work.events) send_stream_event(event);
      if (work.has_batch && is_negotiated) run_or_fail([&] { send_batch(*work.format); });
      images_.clear();
      if (work.is_end_of_all_streams) send_eos();
    }
    gst_pad_pause_task(src_pad_);
  }

  /// An exception ends all streams with an error. Their events are still delivered.
  template <typename Action>
  bool run_or_fail(const Action& action) {
    const bool has_succeeded = reporter_.run_and_report(action);
    if (!has_succeeded) scheduler_.set_output_flow(GST_FLOW_ERROR);
    return has_succeeded;
  }

  void send_eos() {
    // Nothing may still be in a queue if clear_eos() follows, and any serialised query waits for
    // that. With a drain query, appsink aborts the process if it is paused while it holds a buffer.
    const auto type = static_cast<GstQueryType>(int{GST_QUERY_CUSTOM} | GST_QUERY_TYPE_SERIALIZED);
    const auto query =
        own(gst_query_new_custom(type, gst_structure_new_empty(batch::barrier_query_name)));
    gst_pad_peer_query(src_pad_, query.get());
    gst_pad_push_event(src_pad_, gst_event_new_eos());
    has_eos_ = true;
  }

  /// For a stream that joins or seeks after all have ended. A stream-start alone would not restart
  /// a queue that has yet to output the EOS.
  void clear_eos() {
    const std::lock_guard lock(flush_mutex_);
    for (GstEvent* event : {gst_event_new_flush_start(), gst_event_new_flush_stop(FALSE)}) {
      gst_structure_set(gst_event_writable_structure(event), batch::restart_field, G_TYPE_BOOLEAN,
                        TRUE, nullptr);
      gst_pad_push_event(src_pad_, event);
    }
    has_stream_start_ = has_segment_ = false;
  }

  void send_stream_start() {
    GstEvent* event = gst_event_new_stream_start(
        text::concat(GST_OBJECT_NAME(element_), '/', stream_count_++).c_str());
    gst_event_set_group_id(event, gst_util_group_id_next());
    gst_pad_push_event(src_pad_, event);
  }

  /// The timestamps of batches are running times.
  void send_segment() {
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    gst_pad_push_event(src_pad_, gst_event_new_segment(&segment));
    has_segment_ = true;
  }

  void send_stream_event(StreamEvent& event) {
    // A decoder between the two elements needs the model's description.
    const bool is_shared = ModelInfo::parse_event(event.event.get()).has_value();
    gst_pad_push_event(src_pad_,
                       (is_shared ? std::move(event.event) : event.wrap(GST_PAD_SRC)).release());
  }

  void negotiate(const batch::InputFormat& format) {
    if (!gst_pad_check_reconfigure(src_pad_) && output_.is_negotiated_for(format)) return;
    const Settings settings = load_settings();
    const Backend previous = output_.get_pool().get_active_backend();
    output_.negotiate(format, settings[batch_size].value_or(0),
                      std::max<int64_t>(scheduler_.count_streams(), 1),
                      read_memory_settings(settings));
    scheduler_.set_batch_size(output_.get_size());
    if (output_.get_pool().get_active_backend() != previous)
      g_object_notify(G_OBJECT(element_), "active-backend");
  }

  /// Null if the images have been flushed, or the element is stopping.
  Owned<GstBuffer> make_batch(const batch::InputFormat& format) {
    const bool has_one_image = output_.get_size() == 1;
    if (has_one_image) {
      scheduler_.take_images(format, images_);
      if (images_.empty()) return nullptr;
      if (Owned<GstBuffer> shared = output_.share_image(images_[0])) return shared;
    }
    Owned<GstBuffer> buffer = output_.get_pool().acquire();
    // Images that arrive during a wait for memory still join this batch.
    if (buffer && !has_one_image) scheduler_.take_images(format, images_);
    if (!buffer || images_.empty()) return nullptr;
    output_.fill_batch(buffer.get(), images_);
    return buffer;
  }

  void send_batch(const batch::InputFormat& format) {
    Owned<GstBuffer> buffer = make_batch(format);
    if (!buffer) return;
    // Upstream gets its buffers back before the push, which may block.
    images_.clear();
    const GstFlowReturn flow = gst_pad_push(src_pad_, buffer.release());
    if (flow >= GST_FLOW_OK || flow == GST_FLOW_FLUSHING) return;
    scheduler_.set_output_flow(flow);
    // No source would report it if all have pushed their last buffers.
    if (flow == GST_FLOW_NOT_LINKED || flow == GST_FLOW_NOT_NEGOTIATED)
      GST_ELEMENT_FLOW_ERROR(element_, flow);
  }

  GstElement* element_;
  GstPad* src_pad_;
  batch::Scheduler scheduler_;
  batch::SeekBarrier seek_barrier_;
  std::atomic<bool> is_playing_ = false;
  /// Makes the choice of a pad's name and its addition one step.
  std::recursive_mutex request_mutex_;
  /// Keeps clear_eos() from discarding a stream's out-of-band event.
  std::recursive_mutex flush_mutex_;

  // These belong to the output thread.
  batch::BatchOutput output_;
  std::vector<batch::BatchImage> images_;
  bool has_stream_start_ = false;
  bool has_segment_ = false;
  bool has_eos_ = false;
  unsigned stream_count_ = 0;
};

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return TensorBatch::GObjectType::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "tensorbatch",
       .long_name = "Tensor batcher",
       .classification = "Muxer/Tensor",
       .description = "Combines the tensors of several streams into batches",
       .pads = {{"sink_%u", make_tensor_sink_caps({dense_media, tiled_media}), GST_PAD_REQUEST},
                {"src", make_tensor_src_caps({dense_media, tiled_media})}},
       .properties = append_memory_properties({batch_size, timeout})});
}

}  // namespace tessera::gst::tensorbatch
