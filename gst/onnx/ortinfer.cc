// ortinfer runs an ONNX model in ONNX Runtime.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! preproc ! ortinfer model=yolo11n.onnx ! boxdec !
//       fakesink
//
// It is not a TransformElement: the runtime allocates the outputs, and each run decides their caps.

#include "caps/negotiation.h"
#include "core/batch_size_query.h"
#include "core/element_type.h"
#include "core/log.h"
#include "onnx/session.h"

const char tessera::gst::plugin_type_prefix[] = "TesseraOnnx";

namespace tessera::gst::ortinfer {
namespace {

constexpr int max_thread_count = 1024;

const auto model_path =
    make_parsed_property("model", "The ONNX file. It is loaded in the change from READY to PAUSED",
                         [](const std::string& path) { return path; });
const auto provider = make_parsed_property(
    "provider", "The execution provider: cpu, or any other that the runtime has, such as cuda",
    [](const std::string& name) { return name; }, "cpu");
const auto thread_count = make_count_property(
    "n-threads", "The most threads that work on a buffer; 0 for one on each core", 0);

class InferenceElement final : public Element {
 public:
  using Parent = GstElement;
  using ParentClass = GstElementClass;
  using GObjectType = ElementType<InferenceElement>;

  static void init_class(GstElementClass* klass) {
    const auto install = [&](guint id, GParamSpec* spec) {
      g_object_class_install_property(G_OBJECT_CLASS(klass), id, spec);
    };
    install(input_shape_id,
            g_param_spec_string("input-shape", "input-shape",
                                "The model's input, such as 1x3x?x?, where ? is a dynamic axis",
                                nullptr, G_PARAM_READABLE));
    install(output_shapes_id, g_param_spec_string("output-shapes", "output-shapes",
                                                  "The same for each output, comma-separated",
                                                  nullptr, G_PARAM_READABLE));
    install(metadata_id,
            g_param_spec_boxed("metadata", "metadata", "The model's custom metadata, as strings",
                               GST_TYPE_STRUCTURE, G_PARAM_READABLE));
    klass->change_state = GObjectType::call<&InferenceElement::change_state>;
  }

  explicit InferenceElement(GstElement* element)
      : Element(element), element_(element), sink_pad_(add_pad("sink")), src_pad_(add_pad("src")) {
    gst_pad_set_chain_function(sink_pad_, GObjectType::call_on_pad<&InferenceElement::chain>);
    gst_pad_set_event_function(sink_pad_,
                               GObjectType::call_on_pad<&InferenceElement::handle_sink_event>);
    gst_pad_set_query_function(sink_pad_,
                               GObjectType::call_on_pad<&InferenceElement::handle_sink_query>);
    gst_pad_set_query_function(src_pad_,
                               GObjectType::call_on_pad<&InferenceElement::handle_src_query>);
    GST_PAD_SET_ACCEPT_TEMPLATE(sink_pad_);
    GST_PAD_SET_ACCEPT_INTERSECT(sink_pad_);
  }

  void get_status(guint id, GValue* value) const override {
    const auto session = get_session();
    if (!session) return;
    if (id == input_shape_id) {
      g_value_set_string(value, session->get_input().format_shape().c_str());
    } else if (id == output_shapes_id) {
      std::vector<std::string> shapes;
      for (const auto& output : session->get_outputs()) shapes.push_back(output.format_shape());
      g_value_set_string(value, text::join(shapes, ",").c_str());
    } else {
      GstStructure* fields = gst_structure_new_empty("metadata");
      for (const auto& [key, entry] : session->get_info().metadata)
        gst_structure_set(fields, key.c_str(), G_TYPE_STRING, entry.c_str(), nullptr);
      g_value_take_boxed(value, fields);
    }
  }

 private:
  static constexpr guint input_shape_id = first_status_id;
  static constexpr guint output_shapes_id = first_status_id + 1;
  static constexpr guint metadata_id = first_status_id + 2;

  /// All that belongs to the streaming thread.
  struct Stream {
    /// Null unless the model accepts the latest caps.
    Owned<GstCaps> input_caps;
    std::vector<int64_t> input_extents;
    /// What the source pad's caps describe.
    std::vector<TensorSpec> outputs;
    bool has_seen_caps = false;
    bool has_sent_model_info = false;
  };

  GstPad* add_pad(const char* name) const {
    GstPad* pad = gst_pad_new_from_template(gst_element_get_pad_template(element_, name), name);
    gst_element_add_pad(element_, pad);
    return pad;
  }

  std::shared_ptr<onnx::Session> get_session() const {
    const std::lock_guard lock(session_mutex_);
    return session_;
  }

  void set_session(std::shared_ptr<onnx::Session> session) {
    const std::lock_guard lock(session_mutex_);
    session_.swap(session);
  }

  void load_model() {
    properties_.publish();
    reporter_.clear_error();
    const Settings settings = properties_.get_published();
    with_error_code(GST_LIBRARY_ERROR_SETTINGS, [&] {
      const std::optional<std::string> path = settings[model_path];
      if (!path) throw_error("model is unset; set it to an ONNX file");
      const int count = settings[thread_count].value_or(0);
      if (count > max_thread_count)
        throw_error("n-threads ", count, " is past the limit of ", max_thread_count);
      set_session(std::make_shared<onnx::Session>(*path, settings[provider].value_or("cpu"),
                                                  count > 0 ? count : g_get_num_processors()));
    });
  }

  void set_cancelled(bool is_cancelled) {
    is_cancelled_ = is_cancelled;
    if (const auto session = get_session()) session->set_cancelled(is_cancelled);
  }

  GstStateChangeReturn change_state(GstStateChange change) {
    if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
      load_model();
      set_cancelled(false);
    }
    // Deactivating the pads waits for the streaming thread, which may be running the model.
    if (change == GST_STATE_CHANGE_PAUSED_TO_READY) set_cancelled(true);
    const auto result = GObjectType::get_parent_class()->change_state(element_, change);
    if (change == GST_STATE_CHANGE_PAUSED_TO_READY) {
      stream_ = {};
      set_session(nullptr);
    }
    return result;
  }

  bool handle_sink_query(GstQuery* query) const {
    if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) return true;
    const auto session = get_session();
    if (session && answer_batch_size_query(query, session->get_input().get_batch_size()))
      return true;
    if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS && session) {
      auto caps = session->get_input().make_input_caps();
      GstCaps* filter = nullptr;
      gst_query_parse_caps(query, &filter);
      if (filter != nullptr)
        caps = own(gst_caps_intersect_full(caps.get(), filter, GST_CAPS_INTERSECT_FIRST));
      // An empty answer explains nothing. With the template, wrong caps arrive and get an error.
      if (!gst_caps_is_empty(caps.get())) {
        gst_query_set_caps_result(query, caps.get());
        return true;
      }
    }
    return gst_pad_query_default(sink_pad_, GST_OBJECT(element_), query);
  }

  bool handle_src_query(GstQuery* query) const {
    if (GST_QUERY_TYPE(query) != GST_QUERY_SCHEDULING)
      return gst_pad_query_default(src_pad_, GST_OBJECT(element_), query);
    gst_query_add_scheduling_mode(query, GST_PAD_MODE_PUSH);
    return true;
  }

  bool handle_sink_event(GstEvent* raw_event) {
    auto event = own(raw_event);
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(raw_event, &caps);
      return set_input_caps(caps);
    }
    // That of an earlier model does not describe these outputs.
    if (ModelInfo::parse_event(raw_event)) return true;
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_STREAM_START) stream_.has_sent_model_info = false;
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_FLUSH_START) set_cancelled(true);
    if (GST_EVENT_TYPE(raw_event) == GST_EVENT_FLUSH_STOP) set_cancelled(false);
    return gst_pad_event_default(sink_pad_, GST_OBJECT(element_), event.release());
  }

  bool set_input_caps(GstCaps* caps) {
    const auto session = get_session();
    const bool had_caps = std::exchange(stream_.input_caps, nullptr) != nullptr;
    stream_.has_seen_caps = true;
    const TensorSpec input = read_input(caps, std::nullopt).get_tensor();
    std::vector<int64_t> extents = session->get_input().resolve_extents(input);
    const bool has_same_shape = had_caps && extents == stream_.input_extents;
    stream_.input_extents = std::move(extents);
    // The segment and any gap come before the first buffer, and need caps before them.
    if (!negotiate(caps, has_same_shape ? stream_.outputs
                                        : session->predict_outputs(stream_.input_extents)))
      return false;
    stream_.input_caps = ref(caps);
    return true;
  }

  /// False while flushing. Throws an Error if downstream refuses `outputs`.
  bool negotiate(const GstCaps* input_caps, std::vector<TensorSpec> outputs) {
    if (is_cancelled_) return false;
    stream_.outputs.clear();
    gst_pad_check_reconfigure(src_pad_);
    StreamDescription description{std::move(outputs)};
    const auto describe = [&](const DownstreamHints&) -> const auto& { return description; };
    const auto caps = negotiate_output(src_pad_, input_caps, describe).caps;
    if (!gst_pad_set_caps(src_pad_, caps.get())) return false;
    stream_.outputs = std::move(description.tensors);
    return true;
  }

  GstFlowReturn chain(GstBuffer* raw_input) {
    auto input = own(raw_input);
    if (!stream_.has_seen_caps) {
      throw_element_error(GST_CORE_ERROR_NEGOTIATION,
                          "a buffer came with no caps before it; set the source's caps");
    }
    if (!stream_.input_caps) return GST_FLOW_NOT_NEGOTIATED;
    if (GST_BUFFER_FLAG_IS_SET(raw_input, GST_BUFFER_FLAG_CORRUPTED) ||
        (GST_BUFFER_FLAG_IS_SET(raw_input, GST_BUFFER_FLAG_GAP) &&
         gst_buffer_get_size(raw_input) == 0)) {
      const GstClockTime time = GST_BUFFER_PTS_IS_VALID(raw_input) ? GST_BUFFER_PTS(raw_input) : 0;
      gst_pad_push_event(src_pad_, gst_event_new_gap(time, GST_BUFFER_DURATION(raw_input)));
      return GST_FLOW_OK;
    }

    Owned<GstBuffer> output;
    try {
      output = infer(raw_input);
    } catch (const Error&) {
      if (!is_cancelled_) throw;
    }
    if (!output) return is_cancelled_ ? GST_FLOW_FLUSHING : GST_FLOW_NOT_NEGOTIATED;
    // Upstream gets its buffer back before the push, which may block.
    input.reset();
    reporter_.clear_error();
    return gst_pad_push(src_pad_, output.release());
  }

  /// Sends the events that must precede the result. Null if the caps could not be sent.
  Owned<GstBuffer> infer(GstBuffer* input) {
    const auto session = get_session();
    auto [tensors, output] = session->run(stream_.input_extents, input);
    if ((tensors != stream_.outputs || gst_pad_needs_reconfigure(src_pad_)) &&
        !negotiate(stream_.input_caps.get(), std::move(tensors))) {
      return nullptr;
    }
    if (!stream_.has_sent_model_info) {
      stream_.has_sent_model_info =
          gst_pad_push_event(src_pad_, session->get_info().make_event().release());
    }
    gst_buffer_copy_into(output.get(), input, GST_BUFFER_COPY_METADATA, 0, -1);
    GST_BUFFER_FLAG_UNSET(output.get(), GST_BUFFER_FLAG_GAP);
    // A parent buffer has no tag in early releases, and would keep the input from its pool.
    while (GstMeta* parent = gst_buffer_get_meta(output.get(), GST_PARENT_BUFFER_META_API_TYPE))
      gst_buffer_remove_meta(output.get(), parent);
    return std::move(output);
  }

  GstElement* element_;
  GstPad* sink_pad_;
  GstPad* src_pad_;
  /// Guards `session_`, which is null below PAUSED. Never held while the model loads or runs.
  mutable std::mutex session_mutex_;
  std::shared_ptr<onnx::Session> session_;
  /// During a flush or a stop.
  std::atomic<bool> is_cancelled_ = false;
  Stream stream_;
};

gboolean init_plugin(GstPlugin* plugin) {
  onnx::disable_telemetry();
  return InferenceElement::GObjectType::register_element(
      plugin, GST_TYPE_ELEMENT,
      {.name = "ortinfer",
       .long_name = "ONNX inference",
       .classification = "Filter/Tensor",
       .description = "Runs an ONNX model in ONNX Runtime",
       .pads = {{"sink", make_tensor_sink_caps({dense_media, tiled_media})},
                {"src", text::concat(dense_media, ", format=static")}},
       .properties = {model_path, provider, thread_count}});
}

}  // namespace
}  // namespace tessera::gst::ortinfer

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, tesseraonnx,
                  "Runs ONNX models on Tessera's tensors", tessera::gst::ortinfer::init_plugin,
                  TESSERA_VERSION, "LGPL", "Tessera", "Tessera")
