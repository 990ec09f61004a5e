// The log categories. For source files only, since it defines GST_CAT_DEFAULT.
#pragma once

#include <gst/gst.h>

namespace tessera::gst {

inline GstDebugCategory* create_log_category(const char* name, const char* description) {
  GstDebugCategory* category = nullptr;
  GST_DEBUG_CATEGORY_INIT(category, name, 0, description);
  return category;
}

inline GstDebugCategory* get_default_log() {
  static GstDebugCategory* const category =
      create_log_category("tessera", "Tessera's negotiation and kernel selection");
  return category;
}

inline GstDebugCategory* get_memory_log() {
  static GstDebugCategory* const category =
      create_log_category("tesseramemory", "Tessera's back ends");
  return category;
}

}  // namespace tessera::gst

#define GST_CAT_DEFAULT ::tessera::gst::get_default_log()
