// TesseraGeometryMeta: the way back from a tensor's coordinates to its frame's. It is a
// GstCustomMeta, so that applications read it with no header of ours.
#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "tessera/tensor/decoding.h"

namespace tessera::gst {

inline constexpr char geometry_meta_name[] = "TesseraGeometryMeta";

/// When the plugin loads, so that a process that only receives tensors can deserialise it.
void register_geometry_meta();

/// The meta's fields.
struct GeometryMeta {
  /// Of the image that the video caps describe.
  int source_width = 0;
  int source_height = 0;
  /// Of each image of the tensor.
  int width = 0;
  int height = 0;
  /// This batch's offset among the frame's images, and their count.
  int first_index = 0;
  int total = 1;
  /// Each image has one id, six matrix coefficients, and the x, y, width and height of its content.
  std::vector<int> roi_ids = {};
  std::vector<double> matrices = {};
  std::vector<int> contents = {};

  size_t get_image_count() const noexcept { return roi_ids.size(); }
  ImageMapping get_mapping(size_t image) const noexcept;
};

/// Nothing if `buffer` has none, or its fields are missing or contradict each other.
std::optional<GeometryMeta> read_geometry_meta(GstBuffer* buffer);
/// The same into `geometry`, whose memory it reuses.
bool read_geometry_meta(GstBuffer* buffer, GeometryMeta& geometry);
/// Only its `width` and `height`.
std::optional<ImageSize> read_geometry_size(GstBuffer* buffer);

/// Replaces any that `buffer` has.
void set_geometry_meta(GstBuffer* buffer, const GeometryMeta& geometry);
void remove_geometry_meta(GstBuffer* buffer);
/// Corrects the meta, if there is one, for a tensor whose x and y have been exchanged.
void transpose_geometry_meta(GstBuffer* buffer);

/// The meta of a buffer from tensorbatch. Each vector has one entry for each image in use.
struct BatchMeta {
  /// The extent of the batch axis.
  int batch_size = 0;
  /// Its `width` is 0, and its vectors are empty, if no image had a geometry meta. Its source size
  /// is 0 if the images' differ.
  GeometryMeta geometry = {};
  std::vector<int> streams = {};
  std::vector<uint64_t> pts = {};
  /// The DTS, duration, offset, end offset and flags of each image's buffer.
  std::vector<uint64_t> buffer_fields = {};
  /// The source width and height, first-index and total of each image; 0 if it had no meta.
  std::vector<int> sources = {};

  void clear();
  /// Adds image `index` of `buffer`, whose meta is `source`. Throws an Error if
  /// the meta's width and height are not those of the other images.
  void append_image(int stream, const GstBuffer* buffer, const std::optional<GeometryMeta>& source,
                    size_t index);
  /// Gives `buffer` the timestamps, flags and geometry meta of one image. `scratch` saves
  /// allocations.
  void restore_image(size_t index, GstBuffer* buffer, GeometryMeta& scratch) const;
};

/// Replaces any geometry meta that `buffer` has.
void set_batch_meta(GstBuffer* buffer, const BatchMeta& batch);
/// False if `buffer` has no such meta, or its fields are missing or contradict each other.
bool read_batch_meta(GstBuffer* buffer, BatchMeta& batch);

}  // namespace tessera::gst
