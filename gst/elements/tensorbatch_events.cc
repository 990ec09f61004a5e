#include "elements/tensorbatch_events.h"

#include "tessera/tensor/text.h"

namespace tessera::gst::batch {
namespace {

constexpr char wrapper_name[] = "tessera-stream";

}  // namespace

std::optional<StreamEvent> StreamEvent::parse(GstEvent* wrapper) {
  if (!gst_event_has_name(wrapper, wrapper_name)) return std::nullopt;
  StreamEvent parsed{};
  GstEvent* event = nullptr;
  int flow = GST_FLOW_OK;
  const bool is_complete =
      gst_structure_get(gst_event_get_structure(wrapper), "stream", G_TYPE_INT, &parsed.stream,
                        "epoch", G_TYPE_UINT64, &parsed.epoch, "flow", G_TYPE_INT, &flow, "event",
                        GST_TYPE_EVENT, &event, nullptr);
  parsed.event = own(event);
  parsed.flow = static_cast<GstFlowReturn>(flow);
  return is_complete ? std::optional(std::move(parsed)) : std::nullopt;
}

Owned<GstEvent> StreamEvent::wrap(GstPadDirection pushing_pad) const {
  const GstEventType type = pushing_pad == GST_PAD_SINK ? GST_EVENT_CUSTOM_UPSTREAM
                            : GST_EVENT_IS_SERIALIZED(event.get())
                                ? GST_EVENT_CUSTOM_DOWNSTREAM
                                : GST_EVENT_CUSTOM_DOWNSTREAM_OOB;
  return own(gst_event_new_custom(
      type,
      gst_structure_new(wrapper_name, "stream", G_TYPE_INT, stream, "epoch", G_TYPE_UINT64, epoch,
                        "flow", G_TYPE_INT, flow, "event", GST_TYPE_EVENT, event.get(), nullptr)));
}

std::optional<StreamQuery> StreamQuery::parse(GstQuery* wrapper) {
  if (GST_QUERY_TYPE(wrapper) != GST_QUERY_CUSTOM) return std::nullopt;
  const GstStructure* fields = gst_query_get_structure(wrapper);
  StreamQuery parsed{};
  if (fields == nullptr || !gst_structure_has_name(fields, wrapper_name) ||
      !gst_structure_get(fields, "stream", G_TYPE_INT, &parsed.stream, "query", G_TYPE_POINTER,
                         &parsed.query, "event", G_TYPE_POINTER, &parsed.event, nullptr)) {
    return std::nullopt;
  }
  return parsed;
}

Owned<GstQuery> StreamQuery::wrap() const {
  return own(gst_query_new_custom(
      GST_QUERY_CUSTOM,
      gst_structure_new(wrapper_name, "stream", G_TYPE_INT, stream, "query", G_TYPE_POINTER, query,
                        "event", G_TYPE_POINTER, event, nullptr)));
}

Owned<GstPad> create_stream_pad(GstElement* element, GstPadTemplate* pad_template,
                                const char* name) {
  const std::string_view pattern = GST_PAD_TEMPLATE_NAME_TEMPLATE(pad_template);
  const std::string_view prefix = pattern.substr(0, pattern.find('%'));
  const auto is_in_use = [&](guint64 index) {
    return own(gst_element_get_static_pad(element, text::concat(prefix, index).c_str())) != nullptr;
  };
  guint64 index = 0;
  if (name == nullptr || name == pattern) {
    while (is_in_use(index)) ++index;
  } else if (!std::string_view(name).starts_with(prefix) ||
             !g_ascii_string_to_unsigned(name + prefix.size(), 10, 0, G_MAXINT, &index, nullptr) ||
             is_in_use(index)) {
    return nullptr;
  }
  auto pad = ref(gst_pad_new_from_template(pad_template, text::concat(prefix, index).c_str()));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): GLib's idiom for an integer.
  gst_pad_set_element_private(pad.get(), GINT_TO_POINTER(index));
  return pad;
}

int get_stream_index(GstPad* pad) noexcept {
  return GPOINTER_TO_INT(gst_pad_get_element_private(pad));
}

}  // namespace tessera::gst::batch
