// GstCustomMetas, which applications read with no header of ours.
#pragma once

#include <gst/gst.h>

namespace tessera::gst {

/// The meta has no tags, so that other people's elements keep it. `name` must be a literal.
void register_custom_meta(const char* name);
/// Whether an element copies `meta` from its input to a tensor that it outputs.
bool should_pass_meta(const GstMeta* meta);
/// Null if `buffer` has no such meta.
GstStructure* find_meta_fields(GstBuffer* buffer, const char* name);
GstCustomMeta* find_or_add_meta(GstBuffer* buffer, const char* name);

}  // namespace tessera::gst
