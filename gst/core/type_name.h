#pragma once

#include <glib-object.h>

#include "tessera/tensor/text.h"

namespace tessera::gst {

/// Each plugin defines its own, such as "Tessera". Plugins link these libraries statically, and a
/// process can register a GType name only once.
extern const char plugin_type_prefix[];

/// Registers the type `name` of this plugin: "pool" becomes "TesseraPool".
inline GType register_type(const char* name, GType parent, size_t class_size,
                           GClassInitFunc init_class, size_t instance_size,
                           GInstanceInitFunc init_instance = nullptr,
                           const void* class_data = nullptr) {
  const GTypeInfo info{
      static_cast<guint16>(class_size),    nullptr, nullptr,       init_class, nullptr, class_data,
      static_cast<guint16>(instance_size), 0,       init_instance, nullptr};
  const std::string type_name =
      text::concat(std::string_view(plugin_type_prefix), g_ascii_toupper(*name), name + 1);
  return g_type_register_static(parent, type_name.c_str(), &info, GTypeFlags{});
}

}  // namespace tessera::gst
