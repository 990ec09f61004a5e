#include "memory/view_pool.h"

#include "core/error.h"
#include "core/type_name.h"
#include "memory/pool.h"

namespace tessera::gst {
namespace {

/// A pool of buffers with no memory. A returning buffer releases its memories before its parent
/// buffer. GStreamer 1.22 frees a buffer in the other order, so the parent's pool would find its
/// memory still shared, and allocate anew for every batch.
GType get_view_pool_type() {
  static const GType type = register_type(
      "viewPool", GST_TYPE_BUFFER_POOL, sizeof(GstBufferPoolClass),
      [](void* klass, void*) {
        static const auto reset_buffer = GST_BUFFER_POOL_CLASS(klass)->reset_buffer;
        GST_BUFFER_POOL_CLASS(klass)->reset_buffer = [](GstBufferPool* pool, GstBuffer* buffer) {
          gst_buffer_remove_all_memory(buffer);
          GST_BUFFER_FLAG_UNSET(buffer, GST_BUFFER_FLAG_TAG_MEMORY);
          reset_buffer(pool, buffer);
        };
      },
      sizeof(GstBufferPool));
  return type;
}

}  // namespace

ViewPool::ViewPool() : pool_(ref(GST_BUFFER_POOL(g_object_new(get_view_pool_type(), nullptr)))) {
  if (!start_pool(pool_.get(), nullptr, 0, 0, 0, {}))
    throw_element_error(GST_RESOURCE_ERROR_FAILED, "cannot start the output pool");
}

ViewPool::~ViewPool() { stop_pool(pool_.get()); }

Owned<GstBuffer> ViewPool::acquire_view(GstBuffer* parent) const {
  Owned<GstBuffer> view = acquire_if_free(pool_.get());
  if (!view) throw_element_error(GST_RESOURCE_ERROR_FAILED, "the output pool gave no buffer");
  gst_buffer_add_parent_buffer_meta(view.get(), parent);
  return view;
}

}  // namespace tessera::gst
