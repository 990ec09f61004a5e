// TesseraImageMetas: carries the other metas of a batch's images from tensorbatch to tensorunbatch.
#pragma once

#include <gst/gst.h>

namespace tessera::gst {

/// When the plugin loads.
void register_image_metas();

/// Stores the metas of `input` that pass through elements, for image `index` of `batch`. Call it
/// with increasing indices. It leaves out the geometry meta, and adds nothing if there is no other.
void store_image_metas(GstBuffer* batch, size_t index, GstBuffer* input);
/// Gives `image` those, and the ones that were added to `batch` itself.
void restore_image_metas(GstBuffer* batch, size_t index, GstBuffer* image);

}  // namespace tessera::gst
