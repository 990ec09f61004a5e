#include "meta/image_metas.h"

#include "core/owned.h"
#include "meta/custom_meta.h"
#include "meta/geometry_meta.h"

namespace tessera::gst {
namespace {

constexpr char image_metas_name[] = "TesseraImageMetas";
/// A GstBufferList. Buffer i has no memory, and the metas of image i.
constexpr char image_list_field[] = "images";

const GstMetaInfo* get_image_metas_info() {
  static const GstMetaInfo* const info = gst_meta_get_info(image_metas_name);
  return info;
}

/// The next meta of `buffer` that belongs to an image, or null. `state` starts as null.
GstMeta* find_next_image_meta(GstBuffer* buffer, void*& state) {
  static const GstMetaInfo* const geometry_info = gst_meta_get_info(geometry_meta_name);
  while (GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) {
    if (meta->info != geometry_info && meta->info != get_image_metas_info() &&
        meta->info->transform_func != nullptr && should_pass_meta(meta)) {
      return meta;
    }
  }
  return nullptr;
}

void copy_image_metas(GstBuffer* source, GstBuffer* destination) {
  static const GQuark copy_transform = g_quark_from_static_string("gst-copy");
  GstMetaTransformCopy whole{FALSE, 0, static_cast<gsize>(-1)};
  for (void* state = nullptr; GstMeta* meta = find_next_image_meta(source, state);)
    meta->info->transform_func(destination, meta, source, copy_transform, &whole);
}

GstBufferList* find_image_list(GstBuffer* batch) {
  GstMeta* meta = gst_buffer_get_meta(batch, get_image_metas_info()->api);
  if (meta == nullptr) return nullptr;
  const GValue* list = gst_structure_get_value(
      gst_custom_meta_get_structure(reinterpret_cast<GstCustomMeta*>(meta)), image_list_field);
  if (list == nullptr || G_VALUE_TYPE(list) != GST_TYPE_BUFFER_LIST) return nullptr;
  return static_cast<GstBufferList*>(g_value_get_boxed(list));
}

}  // namespace

void register_image_metas() { register_custom_meta(image_metas_name); }

void store_image_metas(GstBuffer* batch, size_t index, GstBuffer* input) {
  if (void* state = nullptr; find_next_image_meta(input, state) == nullptr) return;
  if (find_image_list(batch) == nullptr) {
    gst_structure_set(gst_custom_meta_get_structure(find_or_add_meta(batch, image_metas_name)),
                      image_list_field, GST_TYPE_BUFFER_LIST, own(gst_buffer_list_new()).get(),
                      nullptr);
  }
  GstBufferList* list = find_image_list(batch);
  while (gst_buffer_list_length(list) <= index) gst_buffer_list_add(list, gst_buffer_new());
  copy_image_metas(input, gst_buffer_list_get_writable(list, index));
}

void restore_image_metas(GstBuffer* batch, size_t index, GstBuffer* image) {
  if (GstBufferList* list = find_image_list(batch);
      list != nullptr && index < gst_buffer_list_length(list)) {
    copy_image_metas(gst_buffer_list_get(list, index), image);
  }
  copy_image_metas(batch, image);
}

}  // namespace tessera::gst
