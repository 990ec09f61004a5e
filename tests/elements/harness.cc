#include "elements/harness.h"

namespace tessera::test {
namespace {

GstEvent* time_segment() {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  return gst_event_new_segment(&segment);
}

GstPadProbeReturn accept_all_caps(GstPad*, GstPadProbeInfo* info, void*) {
  GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
  if (GST_QUERY_TYPE(query) != GST_QUERY_ACCEPT_CAPS) return GST_PAD_PROBE_OK;
  gst_query_set_accept_caps_result(query, TRUE);
  return GST_PAD_PROBE_HANDLED;
}

std::string get_text(const GValue* value) {
  if (!G_VALUE_HOLDS_STRING(value)) return own(gst_value_serialize(value)).get();
  const char* text = g_value_get_string(value);
  return text != nullptr ? text : "";
}

std::vector<std::string> get_texts(const std::vector<Owned<GstMessage>>& messages,
                                   void (*parse)(GstMessage*, GError**, char**)) {
  std::vector<std::string> texts;
  for (const auto& message : messages) {
    GError* error = nullptr;
    parse(message.get(), &error, nullptr);
    texts.emplace_back(own(error)->message);
  }
  return texts;
}

/// Removes each `child::property=value` from `launch`, and returns it with the name of its bin.
/// GStreamer 1.22's parser leaks a reference to the child.
std::vector<std::array<std::string, 3>> extract_child_properties(std::string& launch) {
  std::vector<std::array<std::string, 3>> properties;
  for (size_t colons = 0; (colons = launch.find("::")) != std::string::npos;) {
    const size_t start = launch.rfind(' ', colons);
    const size_t equals = launch.find('=', colons);
    const size_t end = std::min(launch.find(' ', colons), launch.size());
    const std::string bin = text::concat("stage", std::ranges::count(launch.substr(0, start), '!'));
    const bool is_named = !properties.empty() && properties.back()[0] == bin;
    properties.push_back({bin, launch.substr(start + 1, equals - start - 1),
                          launch.substr(equals + 1, end - equals - 1)});
    launch.replace(start, end - start, is_named ? "" : " name=" + bin);
  }
  return properties;
}

}  // namespace

Harness::Harness(const std::string& launch, const std::string& input_caps,
                 const std::string& output_caps)
    : launch_(launch), bus_(gst_bus_new()) {
  GError* error = nullptr;
  std::string description = launch;
  const auto child_properties = extract_child_properties(description);
  bin_ = gst::ref(gst_parse_bin_from_description_full(description.c_str(), TRUE, nullptr,
                                                      GST_PARSE_FLAG_FATAL_ERRORS, &error));
  EXPECT(error == nullptr, launch, ": ", error->message);
  for (const auto& [bin, path, value] : child_properties) {
    Owned<GObject> child;
    GParamSpec* spec = nullptr;
    EXPECT(gst_child_proxy_lookup(GST_CHILD_PROXY(element(bin.c_str())), path.c_str(),
                                  std::out_ptr(child), &spec),
           path);
    gst_util_set_object_arg(child.get(), spec->name, value.c_str());
  }
  gst_element_set_bus(bin_.get(), bus_.get());
  const bool has_source = bin_->numsinkpads == 0;
  // GstHarness aborts if its element does not start.
  if (!has_source) {
    has_failed_to_start_ =
        gst_element_set_state(bin_.get(), GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE;
    gst_element_set_state(bin_.get(), GST_STATE_NULL);
    if (has_failed_to_start_) return;
  }
  if (!has_source) {
    // Or the bin's pad would refuse caps for the element, which could then not say why.
    gst_pad_add_probe(GST_PAD(bin_->sinkpads->data), GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM,
                      accept_all_caps, nullptr, nullptr);
  }
  harness_ = gst_harness_new_with_element(bin_.get(), has_source ? nullptr : "sink", "src");
  if (!output_caps.empty()) gst_harness_set_sink_caps_str(harness_, output_caps.c_str());
  if (!input_caps.empty()) set_input_caps(input_caps);
  if (has_source) gst_element_set_state(bin_.get(), GST_STATE_PLAYING);
}

Harness::~Harness() {
  gst_element_set_state(bin_.get(), GST_STATE_NULL);
  if (harness_ != nullptr) gst_harness_teardown(harness_);
  gst_bus_set_flushing(bus_.get(), TRUE);
}

GstElement* Harness::element(const char* name) const {
  // The bin keeps them alive.
  if (name != nullptr) {
    GstElement* named = gst_bin_get_by_name(GST_BIN(bin_.get()), name);
    gst_object_unref(named);
    return named;
  }
  const auto ghost = own(gst_element_get_static_pad(bin_.get(), "sink"));
  return GST_PAD_PARENT(own(gst_ghost_pad_get_target(GST_GHOST_PAD(ghost.get()))).get());
}

void Harness::set(const char* property, const std::string& value) const {
  gst_util_set_object_arg(G_OBJECT(element()), property, value.c_str());
}

std::string Harness::get(const char* property) const {
  GValue value = G_VALUE_INIT;
  g_object_get_property(G_OBJECT(element()), property, &value);
  std::string text = get_text(&value);
  g_value_unset(&value);
  return text;
}

void Harness::set_input_caps(const std::string& caps) {
  gst_harness_set_src_caps_str(harness_, caps.c_str());
}

void Harness::restart(const std::string& input_caps, GstState state) {
  EXPECT(gst_element_set_state(bin_.get(), state) == GST_STATE_CHANGE_SUCCESS);
  // This forgets the sticky events of the old stream.
  for (GstPad* pad : {harness_->srcpad, harness_->sinkpad}) {
    gst_pad_set_active(pad, FALSE);
    gst_pad_set_active(pad, TRUE);
  }
  EXPECT(gst_element_set_state(bin_.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_SUCCESS);
  send(gst_event_new_stream_start("restarted"));
  set_input_caps(input_caps);
}

void Harness::flush() {
  send(gst_event_new_flush_start());
  send(gst_event_new_flush_stop(TRUE));
  send(time_segment());
}

GstFlowReturn Harness::push(Buffer buffer) const {
  if (has_failed_to_start_) return GST_FLOW_ERROR;
  return gst_harness_push(harness_, buffer.release());
}

Buffer Harness::pull() {
  for (int waits = 0; count_queued_buffers() == 0; ++waits) {
    const auto errors = take_errors();
    EXPECT(errors.empty(), launch_, ": ", text::join(errors, "; "));
    EXPECT(waits < 60'000, launch_, " gave no buffer: ", text::join(take_warnings(), "; "));
    g_usleep(1000);
  }
  return own(gst_harness_pull(harness_));
}

Buffer Harness::convert(Buffer buffer) {
  const GstFlowReturn flow = push(std::move(buffer));
  EXPECT(flow == GST_FLOW_OK, launch_, ": ", gst_flow_get_name(flow), ": ",
         text::join(take_errors(), "; "));
  return pull();
}

std::vector<Owned<GstEvent>> Harness::take_events(GstEventType type) const {
  std::vector<Owned<GstEvent>> events;
  while (auto event = own(gst_harness_try_pull_event(harness_))) {
    if (GST_EVENT_TYPE(event.get()) == type) events.push_back(std::move(event));
  }
  return events;
}

std::string Harness::field(const char* name) const {
  const auto caps = output_caps();
  EXPECT(caps, launch_, " has no output caps");
  const GstStructure* structure = gst_caps_get_structure(caps.get(), 0);
  if (std::string_view(name) == "media") return gst_structure_get_name(structure);
  const GValue* value = gst_structure_get_value(structure, name);
  return value != nullptr ? get_text(value) : "";
}

void Harness::expect_fields(std::string_view expected) const {
  for (const std::string_view pair : text::split(expected, " ")) {
    const std::string name(pair.substr(0, pair.find('=')));
    EXPECT(field(name.c_str()) == pair.substr(name.size() + 1), launch_, ": ", pair, " is not in ",
           own(gst_caps_to_string(output_caps().get())).get());
  }
}

std::vector<Owned<GstMessage>> Harness::take(GstMessageType type) {
  const auto kept = GstMessageType(GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_ELEMENT);
  while (GstMessage* message = gst_bus_pop_filtered(bus_.get(), kept)) {
    messages_.push_back(own(message));
  }
  std::vector<Owned<GstMessage>> taken;
  for (auto& message : messages_) {
    if (GST_MESSAGE_TYPE(message.get()) == type) taken.push_back(std::move(message));
  }
  std::erase(messages_, nullptr);
  return taken;
}

std::vector<std::string> Harness::take_errors() {
  return get_texts(take(GST_MESSAGE_ERROR), gst_message_parse_error);
}

std::vector<std::string> Harness::take_warnings() {
  return get_texts(take(GST_MESSAGE_WARNING), gst_message_parse_warning);
}

std::vector<Owned<GstMessage>> Harness::take_error_messages() { return take(GST_MESSAGE_ERROR); }

std::vector<Owned<GstMessage>> Harness::take_element_messages() {
  return take(GST_MESSAGE_ELEMENT);
}

void Harness::expect_one_error(const std::vector<std::string>& words) {
  const auto errors = take_errors();
  EXPECT(errors.size() == 1, launch_, " posted ", errors.size(), " errors, not one with ",
         text::join(words, ", "), ": ", text::join(errors, "; "));
  for (const std::string& word : words) {
    EXPECT(errors[0].find(word) != std::string::npos, launch_, ": '", word,
           "' is not in: ", errors[0]);
  }
}

void Harness::expect_rejection(const Buffer& buffer, const std::vector<std::string>& words) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT(push(gst::ref(buffer.get())) < GST_FLOW_EOS, launch_, " did not refuse ",
           text::join(words, ", "));
  }
  EXPECT(has_failed_to_start_ || count_queued_buffers() == 0, launch_);
  expect_one_error(words);
}

}  // namespace tessera::test
