// npydec reads NumPy .npy files, one or many back to back, as tensors.
//
//   gst-launch-1.0 filesrc location=input-000.npy ! npydec ! quanttess scale=0.0078125 ! fakesink
//
// Its input is a stream of bytes, so it is not a transform as the other elements are.

#include <gst/base/gstadapter.h>

#include "caps/negotiation.h"
#include "core/element_type.h"
#include "elements/elements.h"
#include "elements/npy_timeline.h"
#include "memory/map.h"
#include "memory/output_pool.h"
#include "tessera/npy/reader.h"

namespace tessera::gst::npydec {
namespace {

/// decodebin exposes only raw audio, video and text, and would look for a decoder of the tensors.
void mark_output_as_decoded(GstElement* element) {
  const auto parent = own(gst_object_get_parent(GST_OBJECT(element)));
  if (!parent || g_signal_lookup("autoplug-continue", G_OBJECT_TYPE(parent.get())) == 0) return;
  const auto should_continue =
      +[](GstElement*, GstPad*, GstCaps* caps, void*) noexcept -> gboolean {
    return gst_caps_get_size(caps) == 0 || !is_tensor_caps(gst_caps_get_structure(caps, 0));
  };
  g_signal_connect_object(parent.get(), "autoplug-continue", G_CALLBACK(should_continue), element,
                          GConnectFlags{});
}

/// Methods are for the streaming thread, or for when it has stopped, unless they say otherwise.
class Decoder final : public Element {
 public:
  using Parent = GstElement;
  using ParentClass = GstElementClass;
  using GObjectType = ElementType<Decoder>;

  static void init_class(GstElementClass* klass) {
    klass->change_state = GObjectType::call<&Decoder::change_state>;
  }

  explicit Decoder(GstElement* element)
      : Element(element),
        element_(element),
        sink_(add_pad("sink")),
        source_(add_pad("src")),
        pool_(element) {
    gst_pad_use_fixed_caps(source_);
    gst_pad_set_chain_function(sink_, GObjectType::call_on_pad<&Decoder::handle_buffer>);
    gst_pad_set_event_function(sink_, GObjectType::call_on_pad<&Decoder::handle_sink_event>);
    gst_pad_set_event_function(source_, GObjectType::call_on_pad<&Decoder::handle_src_event>);
    gst_pad_set_query_function(source_, GObjectType::call_on_pad<&Decoder::handle_src_query>);
  }

 private:
  GstPad* add_pad(const char* name) const {
    GstPad* pad = gst_pad_new_from_template(
        gst_element_class_get_pad_template(GST_ELEMENT_GET_CLASS(element_), name), name);
    gst_element_add_pad(element_, pad);
    return pad;
  }

  GstStateChangeReturn change_state(GstStateChange change) {
    if (change == GST_STATE_CHANGE_NULL_TO_READY) mark_output_as_decoded(element_);
    const GstStateChangeReturn result =
        GObjectType::get_parent_class()->change_state(element_, change);
    if (change == GST_STATE_CHANGE_PAUSED_TO_READY) stop();
    return result;
  }

  GstFlowReturn handle_buffer(GstBuffer* buffer) {
    duration_ = GST_BUFFER_DURATION(buffer);
    const bool is_corrupted = GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_CORRUPTED);
    gst_adapter_push(adapter_.get(), buffer);
    GstFlowReturn flow = GST_FLOW_OK;
    const bool is_valid = run_decoding_step([&] {
      while (flow == GST_FLOW_OK && (file_ || read_header())) {
        file_->is_corrupted |= is_corrupted;
        if (!file_->is_started) flow = start_file();
        if (flow != GST_FLOW_OK || !read_elements()) break;
        flow = push_tensor();
      }
    });
    if (!is_valid) flow = GST_PAD_IS_FLUSHING(source_) ? GST_FLOW_FLUSHING : GST_FLOW_ERROR;
    // A source sends EOS after a failure, which is no sign of a short file.
    has_stopped_ = flow != GST_FLOW_OK;
    if (!is_valid) discard();
    return flow;
  }

  /// Events that are not serialised may come from any thread, and are only passed on.
  bool handle_sink_event(GstEvent* received) {
    Owned<GstEvent> event = own(received);
    const GstEventType type = GST_EVENT_TYPE(event.get());
    const GstEventTypeFlags flags = gst_event_type_get_flags(type);
    if ((flags & GST_EVENT_TYPE_SERIALIZED) == 0)
      return gst_pad_push_event(source_, event.release());
    if (type == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(event.get(), &caps);
      input_caps_ = ref(caps);
      timeline_.set_caps(caps);
      is_negotiated_ = false;
      return true;
    }
    if (type == GST_EVENT_SEGMENT) {
      const GstSegment* segment = nullptr;
      gst_event_parse_segment(event.get(), &segment);
      is_bytes_ = segment->format != GST_FORMAT_TIME;
      if (is_bytes_) {
        discard();
        event = timeline_.convert_segment(event.get());
      }
    }
    if (type == GST_EVENT_FLUSH_STOP) discard();
    if (type == GST_EVENT_EOS && !has_stopped_) run_decoding_step([&] { check_end(); });
    // The output's caps come from the first header, and sticky events must follow them. Gaps pass
    // at once, so that sinks can preroll.
    if (!spec_ && type > GST_EVENT_CAPS && type != GST_EVENT_EOS &&
        (flags & GST_EVENT_TYPE_STICKY) != 0) {
      pending_events_.push_back(std::move(event));
      return true;
    }
    return gst_pad_push_event(source_, event.release());
  }

  /// For any thread.
  bool handle_src_event(GstEvent* received) {
    if (GST_EVENT_TYPE(received) != GST_EVENT_SEEK)
      return gst_pad_event_default(source_, GST_OBJECT(element_), received);
    const Owned<GstEvent> event = own(received);
    if (gst_pad_push_event(sink_, gst_event_ref(event.get()))) return true;
    Owned<GstEvent> byte_seek = timeline_.convert_seek(event.get());
    return byte_seek && gst_pad_push_event(sink_, byte_seek.release());
  }

  /// For any thread. Answers a seeking query in time, if upstream can seek in bytes.
  bool handle_src_query(GstQuery* query) const {
    GstFormat format{};
    if (GST_QUERY_TYPE(query) == GST_QUERY_SEEKING)
      gst_query_parse_seeking(query, &format, nullptr, nullptr, nullptr);
    const auto bytes = own(gst_query_new_seeking(GST_FORMAT_BYTES));
    gboolean is_seekable = FALSE;
    if (format == GST_FORMAT_TIME && timeline_.has_framerate() &&
        gst_pad_peer_query(sink_, bytes.get())) {
      gst_query_parse_seeking(bytes.get(), nullptr, &is_seekable, nullptr, nullptr);
    }
    if (is_seekable) gst_query_set_seeking(query, GST_FORMAT_TIME, TRUE, 0, -1);
    return is_seekable || gst_pad_query_default(source_, GST_OBJECT(element_), query);
  }

  void stop() {
    discard();
    pool_.stop();
    reporter_.clear_error();
    pending_events_.clear();
    spec_.reset();
    is_bytes_ = true;
    has_stopped_ = false;
    input_caps_ = own(gst_caps_new_empty_simple(npy_media));
    timeline_.reset();
    timeline_.set_caps(input_caps_.get());
  }

  template <typename Action>
  bool run_decoding_step(const Action& action) {
    return reporter_.run_and_report([&] { with_error_code(GST_STREAM_ERROR_DECODE, action); });
  }

  /// The file that is being read. Its elements go to the tensor as they arrive, so the adapter
  /// holds only one chunk of them.
  struct File {
    npy::Reader reader;
    /// Has the timestamps and metas of the input.
    Owned<GstBuffer> header;
    Timeline::Position position;
    /// Null while the file is skipped.
    Owned<GstBuffer> tensor = {};
    size_t read_bytes = 0;
    bool is_started = false;
    bool is_corrupted = false;
  };

  size_t get_available_bytes() const { return gst_adapter_available(adapter_.get()); }

  std::string peek_bytes(size_t size) const {
    std::string bytes(std::min(size, get_available_bytes()), '\0');
    if (!bytes.empty()) gst_adapter_copy(adapter_.get(), bytes.data(), 0, bytes.size());
    return bytes;
  }

  /// Sets `file_`, or returns false if the header is incomplete.
  bool read_header() {
    const std::string preamble = peek_bytes(npy::preamble_bytes);
    npy::check_magic(preamble);
    if (preamble.size() < npy::preamble_bytes) return false;
    const size_t header_bytes = npy::header_bytes(preamble);
    if (get_available_bytes() < header_bytes) return false;
    const npy::Reader reader(npy::read_header(peek_bytes(header_bytes)));
    file_ = {reader, own(gst_adapter_take_buffer_fast(adapter_.get(), header_bytes)),
             timeline_.add_file(header_bytes + reader.bytes())};
    return true;
  }

  /// Negotiates, and gets the tensor's memory.
  GstFlowReturn start_file() {
    File& file = *file_;
    file.is_started = true;
    if (file.position.is_after_segment) return GST_FLOW_EOS;
    if (file.position.is_before_segment) return GST_FLOW_OK;
    if (!negotiate(file.reader.spec())) {
      return GST_PAD_IS_FLUSHING(source_) ? GST_FLOW_FLUSHING : GST_FLOW_NOT_NEGOTIATED;
    }
    // Elements that are the tensor already, in one buffer, are shared and not copied.
    const size_t bytes = file.reader.bytes();
    if (file.reader.is_identity() && gst_adapter_available_fast(adapter_.get()) >= bytes) {
      const auto elements = own(gst_adapter_get_buffer_fast(adapter_.get(), bytes));
      if (pool_.can_pass_through(elements.get())) {
        file.tensor = own(gst_buffer_copy_region(elements.get(), GST_BUFFER_COPY_MEMORY, 0, bytes));
        gst_adapter_flush(adapter_.get(), file.read_bytes = bytes);
        return GST_FLOW_OK;
      }
    }
    // No page of it is touched until its bytes arrive, so a false header costs no memory.
    file.tensor = pool_.acquire();
    return file.tensor ? GST_FLOW_OK : GST_FLOW_FLUSHING;
  }

  /// Returns whether the file is complete.
  bool read_elements() {
    File& file = *file_;
    while (file.read_bytes < file.reader.bytes()) {
      const size_t chunk_bytes = file.reader.get_chunk_bytes(file.read_bytes);
      if (get_available_bytes() < chunk_bytes) return false;
      if (file.tensor) {
        const auto* chunk =
            static_cast<const std::byte*>(gst_adapter_map(adapter_.get(), chunk_bytes));
        if (chunk == nullptr) throw_error("the input's memory cannot be mapped");
        file.reader.read_chunk(
            file.read_bytes, {chunk, chunk_bytes},
            Map(gst_buffer_peek_memory(file.tensor.get(), 0), GST_MAP_WRITE).bytes());
        gst_adapter_unmap(adapter_.get());
      }
      gst_adapter_flush(adapter_.get(), chunk_bytes);
      file.read_bytes += chunk_bytes;
    }
    if (!npy::magic.starts_with(peek_bytes(npy::magic.size()))) {
      throw_error("the .npy file has more than the ", file.reader.bytes(),
                  " bytes of its header's ", file.reader.spec());
    }
    return true;
  }

  GstFlowReturn push_tensor() {
    File file = *std::exchange(file_, std::nullopt);
    if (!file.tensor) return GST_FLOW_OK;
    GstBuffer* tensor = file.tensor.get();
    gst_buffer_copy_into(tensor, file.header.get(), GstBufferCopyFlags(GST_BUFFER_COPY_METADATA), 0,
                         -1);
    file.header.reset();
    if (file.is_corrupted) GST_BUFFER_FLAG_SET(tensor, GST_BUFFER_FLAG_CORRUPTED);
    GST_BUFFER_OFFSET(tensor) = file.position.index;
    GST_BUFFER_OFFSET_END(tensor) = file.position.index + 1;
    // A file has no time of its own.
    if (!is_bytes_ && GST_BUFFER_PTS_IS_VALID(tensor)) {
      GST_BUFFER_DURATION(tensor) = duration_;
    } else {
      GST_BUFFER_PTS(tensor) = file.position.time;
      GST_BUFFER_DURATION(tensor) = file.position.duration;
    }
    return gst_pad_push(source_, file.tensor.release());
  }

  bool negotiate(const TensorSpec& spec) {
    if (!gst_pad_check_reconfigure(source_) && is_negotiated_ && spec == spec_) return true;
    is_negotiated_ = false;
    const StreamDescription output{{spec}};
    const Owned<GstCaps> caps =
        negotiate_output(source_, input_caps_.get(), [&](const auto&) -> auto& {
          return output;
        }).caps;
    if (!gst_pad_push_event(source_, gst_event_new_caps(caps.get()))) return false;
    spec_ = spec;
    const auto allocation = own(gst_query_new_allocation(caps.get(), FALSE));
    gst_pad_peer_query(source_, allocation.get());
    pool_.configure({.backend = Backend::host}, false, std::array{spec.requirements().bytes},
                    allocation.get());
    for (Owned<GstEvent>& event : std::exchange(pending_events_, {})) {
      gst_pad_push_event(source_, event.release());
    }
    return is_negotiated_ = true;
  }

  void check_end() const {
    if (file_) {
      throw_error("the .npy file is truncated: it has ", file_->read_bytes + get_available_bytes(),
                  " of the ", file_->reader.bytes(), " bytes of its header's ",
                  file_->reader.spec());
    }
    if (get_available_bytes() > 0)
      throw_error("the .npy file is truncated: its header ends after ", get_available_bytes(),
                  " bytes");
  }

  void discard() {
    gst_adapter_clear(adapter_.get());
    file_.reset();
  }

  GstElement* element_;
  GstPad* sink_;
  GstPad* source_;
  OutputPool pool_;
  Timeline timeline_;
  Owned<GstAdapter> adapter_ = own(gst_adapter_new());
  Owned<GstCaps> input_caps_ = own(gst_caps_new_empty_simple(npy_media));
  std::vector<Owned<GstEvent>> pending_events_;
  bool is_bytes_ = true;
  bool has_stopped_ = false;
  /// Of the latest input; the adapter drops it from a part of a buffer.
  GstClockTime duration_ = GST_CLOCK_TIME_NONE;
  std::optional<File> file_;
  /// What the output's caps say.
  std::optional<TensorSpec> spec_;
  bool is_negotiated_ = false;
};

void find_type(GstTypeFind* find, void*) noexcept {
  const auto* start = reinterpret_cast<const char*>(gst_type_find_peek(find, 0, npy::magic.size()));
  if (start != nullptr && std::string_view(start, npy::magic.size()) == npy::magic) {
    gst_type_find_suggest_empty_simple(find, GST_TYPE_FIND_MAXIMUM, npy_media);
  }
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  const ElementInfo info{
      .name = "npydec",
      .long_name = "NumPy decoder",
      .classification = "Codec/Decoder/Tensor",
      .description = "Reads NumPy .npy files, one or many back to back, as tensors",
      .pads = {{"sink", npy_media}, {"src", "other/tensors, format=static"}},
      .rank = GST_RANK_PRIMARY};
  const auto caps = own(gst_caps_new_empty_simple(npy_media));
  return gst_type_find_register(plugin, npy_media, GST_RANK_PRIMARY, find_type, "npy", caps.get(),
                                nullptr, nullptr) &&
         Decoder::GObjectType::register_element(plugin, GST_TYPE_ELEMENT, info);
}

}  // namespace tessera::gst::npydec
