#include "core/structure.h"

#include "tessera/tensor/error.h"

namespace tessera::gst {
namespace {

std::string format_value(const GValue* value) {
  if (G_VALUE_HOLDS_DOUBLE(value)) return text::to_string(g_value_get_double(value));
  if (G_VALUE_HOLDS_STRING(value)) {
    const char* text = g_value_get_string(value);
    return text != nullptr ? text : "";
  }
  const auto serialized = own(gst_value_serialize(value));
  return serialized ? serialized.get() : G_VALUE_TYPE_NAME(value);
}

}  // namespace

std::optional<std::string> get_field_text(const GstStructure* structure, const char* field) {
  const GValue* value = gst_structure_get_value(structure, field);
  if (value == nullptr) return std::nullopt;
  // GStreamer reads an untyped 84:8400 as hexadecimal flags and a mask, and loses digits.
  if (GST_VALUE_HOLDS_FLAG_SET(value)) {
    throw_error("GStreamer read the caps' ", field, " as a set of flags; write ", field,
                "=(string)A:B");
  }
  if (!gst_value_is_fixed(value)) return std::nullopt;
  return format_value(value);
}

std::string describe(const GstStructure* structure) {
  std::string described = gst_structure_get_name(structure);
  for (int i = 0; i < gst_structure_n_fields(structure); ++i) {
    const char* field = gst_structure_nth_field_name(structure, i);
    described +=
        text::concat(',', field, '=', format_value(gst_structure_get_value(structure, field)));
  }
  return described;
}

}  // namespace tessera::gst
