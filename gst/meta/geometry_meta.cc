#include "meta/geometry_meta.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/structure.h"
#include "meta/custom_meta.h"
#include "tessera/tensor/error.h"

namespace tessera::gst {
namespace {

namespace geometry_field {
const FieldName source_width = "source-width", source_height = "source-height", width = "width",
                height = "height", count = "count", first_index = "first-index", total = "total",
                roi_id = "roi-id", matrix = "matrix", content = "content";
const FieldName batch_size = "batch-size", stream = "stream", pts = "pts",
                buffer_fields = "buffer-fields", source = "source";
}  // namespace geometry_field

GstStructure* find_fields(GstBuffer* buffer) {
  return find_meta_fields(buffer, geometry_meta_name);
}

constexpr int geometry_field_count = 10;
constexpr int batch_field_count = 5;
/// The entries for each image in BatchMeta::buffer_fields and BatchMeta::sources.
constexpr size_t buffer_field_count = 5;
constexpr size_t source_field_count = 4;

/// The meta's fields, which are empty unless it has `field_count` already.
GstStructure* prepare_fields(GstBuffer* buffer, int field_count) {
  GstCustomMeta* meta = find_or_add_meta(buffer, geometry_meta_name);
  // The meta stays on a buffer that returns to its pool, since the next frame's seldom differs.
  meta->meta.flags = static_cast<GstMetaFlags>(meta->meta.flags | GST_META_FLAG_POOLED);
  GstStructure* fields = gst_custom_meta_get_structure(meta);
  if (gst_structure_n_fields(fields) != field_count) gst_structure_remove_all_fields(fields);
  return fields;
}

void write_geometry(GstStructure* fields, const GeometryMeta& geometry) {
  set_number(fields, geometry_field::source_width, geometry.source_width);
  set_number(fields, geometry_field::source_height, geometry.source_height);
  set_number(fields, geometry_field::width, geometry.width);
  set_number(fields, geometry_field::height, geometry.height);
  set_number(fields, geometry_field::count, static_cast<int>(geometry.roi_ids.size()));
  set_number(fields, geometry_field::first_index, geometry.first_index);
  set_number(fields, geometry_field::total, geometry.total);
  set_array(fields, geometry_field::roi_id, geometry.roi_ids);
  set_array(fields, geometry_field::matrix, geometry.matrices);
  set_array(fields, geometry_field::content, geometry.contents);
}

bool read_geometry(const GstStructure* fields, GeometryMeta& geometry) {
  if (!get_number(fields, geometry_field::source_width, geometry.source_width) ||
      !get_number(fields, geometry_field::source_height, geometry.source_height) ||
      !get_number(fields, geometry_field::width, geometry.width) ||
      !get_number(fields, geometry_field::height, geometry.height) ||
      !get_number(fields, geometry_field::first_index, geometry.first_index) ||
      !get_number(fields, geometry_field::total, geometry.total)) {
    return false;
  }
  get_array(fields, geometry_field::roi_id, geometry.roi_ids);
  get_array(fields, geometry_field::matrix, geometry.matrices);
  get_array(fields, geometry_field::content, geometry.contents);
  const size_t count = geometry.get_image_count();
  return count > 0 && geometry.matrices.size() == 6 * count &&
         geometry.contents.size() == 4 * count;
}

void append_mapping(GeometryMeta& destination, const GeometryMeta& source, size_t image) {
  destination.roi_ids.push_back(source.roi_ids[image]);
  destination.matrices.append_range(std::span(source.matrices).subspan(6 * image, 6));
  destination.contents.append_range(std::span(source.contents).subspan(4 * image, 4));
}

void clear_mappings(GeometryMeta& geometry) {
  geometry.roi_ids.clear();
  geometry.matrices.clear();
  geometry.contents.clear();
}

/// Adds whole, unscaled images until there are `count`.
void append_identity_mappings(GeometryMeta& geometry, size_t count) {
  while (geometry.get_image_count() < count) {
    geometry.roi_ids.push_back(-1);
    geometry.matrices.insert(geometry.matrices.end(), {1, 0, 0, 0, 1, 0});
    geometry.contents.insert(geometry.contents.end(), {0, 0, geometry.width, geometry.height});
  }
}

/// Exchanges the first two values in each `period` of an array, if there is such a field.
void swap_array_pairs(GstStructure* fields, const char* name, guint period) {
  const GValue* array = gst_structure_get_value(fields, name);
  if (array == nullptr || !GST_VALUE_HOLDS_ARRAY(array)) return;
  const guint size = gst_value_array_get_size(array) / period * period;
  GValue swapped = G_VALUE_INIT;
  gst_value_array_init(&swapped, size);
  for (guint i = 0; i < size; ++i) {
    const guint source = i % period == 0 ? i + 1 : i % period == 1 ? i - 1 : i;
    gst_value_array_append_value(&swapped, gst_value_array_get_value(array, source));
  }
  gst_structure_take_value(fields, name, &swapped);
}

}  // namespace

void register_geometry_meta() { register_custom_meta(geometry_meta_name); }

void set_geometry_meta(GstBuffer* buffer, const GeometryMeta& geometry) {
  write_geometry(prepare_fields(buffer, geometry_field_count), geometry);
}

void remove_geometry_meta(GstBuffer* buffer) {
  if (GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer, geometry_meta_name)) {
    gst_buffer_remove_meta(buffer, &meta->meta);
  }
}

ImageMapping GeometryMeta::get_mapping(size_t image) const noexcept {
  const int* const content = &contents[4 * image];
  ImageMapping mapping{.content = {content[0], content[1], content[2], content[3]}};
  std::copy_n(&matrices[6 * image], 6, mapping.matrix.begin());
  return mapping;
}

bool read_geometry_meta(GstBuffer* buffer, GeometryMeta& geometry) {
  const GstStructure* fields = find_fields(buffer);
  return fields != nullptr && read_geometry(fields, geometry);
}

std::optional<GeometryMeta> read_geometry_meta(GstBuffer* buffer) {
  GeometryMeta geometry;
  return read_geometry_meta(buffer, geometry) ? std::optional(std::move(geometry)) : std::nullopt;
}

std::optional<ImageSize> read_geometry_size(GstBuffer* buffer) {
  const GstStructure* fields = find_fields(buffer);
  int width = 0;
  int height = 0;
  if (fields == nullptr || !get_number(fields, geometry_field::width, width) ||
      !get_number(fields, geometry_field::height, height)) {
    return std::nullopt;
  }
  return ImageSize{width, height};
}

void transpose_geometry_meta(GstBuffer* buffer) {
  GstStructure* fields = find_fields(buffer);
  if (fields == nullptr) return;
  swap_array_pairs(fields, "matrix", 3);
  swap_array_pairs(fields, "content", 2);
  int width = 0;
  int height = 0;
  if (get_number(fields, geometry_field::width, width) &&
      get_number(fields, geometry_field::height, height)) {
    gst_structure_set(fields, "width", G_TYPE_INT, height, "height", G_TYPE_INT, width, nullptr);
  }
}

void BatchMeta::clear() {
  geometry.width = geometry.height = 0;
  clear_mappings(geometry);
  streams.clear();
  pts.clear();
  buffer_fields.clear();
  sources.clear();
}

void BatchMeta::append_image(int stream, const GstBuffer* buffer,
                             const std::optional<GeometryMeta>& source, size_t index) {
  if (source && geometry.width == 0) {
    geometry.source_width = source->source_width;
    geometry.source_height = source->source_height;
    geometry.width = source->width;
    geometry.height = source->height;
    append_identity_mappings(geometry, streams.size());
  }
  if (source) {
    if (source->width != geometry.width || source->height != geometry.height) {
      throw_error("the geometry meta of sink_", stream, " has a size of ", source->width, 'x',
                  source->height, ", but that of sink_", streams.back(), " has ", geometry.width,
                  'x', geometry.height);
    }
    if (source->source_width != geometry.source_width ||
        source->source_height != geometry.source_height) {
      geometry.source_width = geometry.source_height = 0;
    }
    append_mapping(geometry, *source, index);
    sources.insert(sources.end(), {source->source_width, source->source_height,
                                   source->first_index + static_cast<int>(index), source->total});
  } else {
    if (geometry.width != 0) append_identity_mappings(geometry, streams.size() + 1);
    sources.resize(sources.size() + source_field_count);
  }
  streams.push_back(stream);
  geometry.total = static_cast<int>(streams.size());
  pts.push_back(buffer->pts);
  guint flags = GST_BUFFER_FLAGS(buffer);
  if (index > 0) flags &= ~GST_BUFFER_FLAG_DISCONT;
  buffer_fields.insert(buffer_fields.end(),
                       {buffer->dts, buffer->duration, buffer->offset, buffer->offset_end, flags});
}

void BatchMeta::restore_image(size_t index, GstBuffer* buffer, GeometryMeta& scratch) const {
  // The other flags describe the original's memory and references.
  constexpr guint stream_flags = ~(GST_MINI_OBJECT_FLAG_LAST - 1U) & ~GST_BUFFER_FLAG_TAG_MEMORY;
  const uint64_t* const fields = &buffer_fields[buffer_field_count * index];
  buffer->pts = pts[index];
  buffer->dts = fields[0];
  buffer->duration = fields[1];
  buffer->offset = fields[2];
  buffer->offset_end = fields[3];
  GST_BUFFER_FLAG_SET(buffer, fields[4] & stream_flags);

  const int* const source = &sources[source_field_count * index];
  if (geometry.width == 0 || source[3] == 0) return remove_geometry_meta(buffer);
  scratch.source_width = source[0];
  scratch.source_height = source[1];
  scratch.first_index = source[2];
  scratch.total = source[3];
  scratch.width = geometry.width;
  scratch.height = geometry.height;
  clear_mappings(scratch);
  append_mapping(scratch, geometry, index);
  set_geometry_meta(buffer, scratch);
}

void set_batch_meta(GstBuffer* buffer, const BatchMeta& batch) {
  const bool has_geometry = batch.geometry.width != 0;
  GstStructure* fields =
      prepare_fields(buffer, batch_field_count + (has_geometry ? geometry_field_count : 1));
  if (has_geometry) write_geometry(fields, batch.geometry);
  set_number(fields, geometry_field::count, static_cast<int>(batch.streams.size()));
  set_number(fields, geometry_field::batch_size, batch.batch_size);
  set_array(fields, geometry_field::stream, batch.streams);
  set_array(fields, geometry_field::pts, batch.pts);
  set_array(fields, geometry_field::buffer_fields, batch.buffer_fields);
  set_array(fields, geometry_field::source, batch.sources);
}

bool read_batch_meta(GstBuffer* buffer, BatchMeta& batch) {
  const GstStructure* fields = find_fields(buffer);
  if (fields == nullptr || !get_number(fields, geometry_field::batch_size, batch.batch_size))
    return false;
  get_array(fields, geometry_field::stream, batch.streams);
  get_array(fields, geometry_field::pts, batch.pts);
  get_array(fields, geometry_field::buffer_fields, batch.buffer_fields);
  get_array(fields, geometry_field::source, batch.sources);
  const size_t count = batch.streams.size();
  if (!read_geometry(fields, batch.geometry)) batch.geometry.width = 0;
  return count > 0 && std::cmp_less_equal(count, batch.batch_size) && batch.pts.size() == count &&
         batch.buffer_fields.size() == buffer_field_count * count &&
         batch.sources.size() == source_field_count * count &&
         (batch.geometry.width == 0 || batch.geometry.get_image_count() == count);
}

}  // namespace tessera::gst
