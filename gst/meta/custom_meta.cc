#include "meta/custom_meta.h"

namespace tessera::gst {
namespace {

// GStreamer 1.20's own copy leaves the new meta pointing at the old buffer's reference count.
gboolean copy_meta(GstBuffer* target, GstCustomMeta* meta, GstBuffer*, GQuark transform, void*,
                   void* name) noexcept {
  if (!GST_META_TRANSFORM_IS_COPY(transform)) return FALSE;
  const GstStructure* from = gst_custom_meta_get_structure(meta);
  GstStructure* to =
      gst_custom_meta_get_structure(find_or_add_meta(target, static_cast<const char*>(name)));
  for (int i = 0; i < gst_structure_n_fields(from); ++i) {
    const char* field = gst_structure_nth_field_name(from, i);
    gst_structure_set_value(to, field, gst_structure_get_value(from, field));
  }
  return TRUE;
}

}  // namespace

void register_custom_meta(const char* name) {
  const char* no_tags[] = {nullptr};
  if (gst_meta_get_info(name) == nullptr)
    gst_meta_register_custom(name, no_tags, copy_meta, const_cast<char*>(name), nullptr);
}

bool should_pass_meta(const GstMeta* meta) {
  // A parent buffer has no tag in early releases, and would keep the camera's buffer from it.
  if (meta->info->api == GST_PARENT_BUFFER_META_API_TYPE) return false;
  const char* const* tags = gst_meta_api_type_get_tags(meta->info->api);
  return tags == nullptr || tags[0] == nullptr;
}

GstStructure* find_meta_fields(GstBuffer* buffer, const char* name) {
  GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer, name);
  return meta != nullptr ? gst_custom_meta_get_structure(meta) : nullptr;
}

GstCustomMeta* find_or_add_meta(GstBuffer* buffer, const char* name) {
  GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer, name);
  return meta != nullptr ? meta : gst_buffer_add_custom_meta(buffer, name);
}

}  // namespace tessera::gst
