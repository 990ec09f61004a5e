#include "core/model_info.h"

namespace tessera::gst {
namespace {

constexpr char model_event_name[] = "tessera-model";

std::vector<std::string> get_strings(const GstStructure* fields, const char* name) {
  std::vector<std::string> strings;
  const GValue* value = gst_structure_get_value(fields, name);
  if (value == nullptr || !G_VALUE_HOLDS(value, G_TYPE_STRV)) return strings;
  for (auto* text = static_cast<char**>(g_value_get_boxed(value)); text && *text; ++text)
    strings.emplace_back(*text);
  return strings;
}

void set_strings(GstStructure* fields, const char* name, const std::vector<std::string>& strings) {
  std::vector<const char*> pointers(strings.size() + 1);
  for (size_t index = 0; index < strings.size(); ++index) pointers[index] = strings[index].c_str();
  gst_structure_set(fields, name, G_TYPE_STRV, pointers.data(), nullptr);
}

}  // namespace

std::optional<ModelInfo> ModelInfo::parse_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) != GST_EVENT_CUSTOM_DOWNSTREAM_STICKY ||
      !gst_event_has_name(event, model_event_name)) {
    return std::nullopt;
  }
  const GstStructure* fields = gst_event_get_structure(event);
  ModelInfo info{.labels = get_strings(fields, "labels")};
  gst_structure_get_int(fields, "label-offset", &info.label_offset);
  const std::vector<std::string> pairs = get_strings(fields, "metadata");
  for (size_t index = 0; index + 1 < pairs.size(); index += 2)
    info.metadata[pairs[index]] = pairs[index + 1];
  return info;
}

Owned<GstEvent> ModelInfo::make_event() const {
  GstStructure* fields =
      gst_structure_new(model_event_name, "label-offset", G_TYPE_INT, label_offset, nullptr);
  std::vector<std::string> pairs;
  for (const auto& [key, value] : metadata) pairs.insert(pairs.end(), {key, value});
  set_strings(fields, "metadata", pairs);
  set_strings(fields, "labels", labels);
  return own(gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM_STICKY, fields));
}

}  // namespace tessera::gst
