#include "results/result_tensors.h"

#include <cmath>
#include <cstring>

#include "caps/tensor_caps.h"
#include "core/error.h"
#include "memory/mapped_buffer.h"
#include "meta/geometry_meta.h"

namespace tessera::gst {
namespace {

/// The part `rect` of a map of `size` over the model's input. Its pixels are written by
/// fill(bytes).
template <typename Fill>
Mask make_mask(const GeometryMeta& geometry, size_t image, ImageSize size, const Rect& rect,
               int pixel_bytes, const Fill& fill) {
  const ImageMapping mapping = geometry.get_mapping(image);
  const double x_scale = 1.0 * geometry.width / size.width;
  const double y_scale = 1.0 * geometry.height / size.height;
  const auto [x, y] = mapping.map_point(rect.x * x_scale, rect.y * y_scale);
  const std::array<double, 6>& m = mapping.matrix;
  const size_t bytes = rect.width * rect.height * pixel_bytes;
  auto* const pixels = static_cast<uint8_t*>(g_malloc(bytes));
  fill(pixels);
  return {static_cast<int>(rect.width),
          static_cast<int>(rect.height),
          pixel_bytes,
          {m[0] * x_scale, m[1] * y_scale, x, m[3] * x_scale, m[4] * y_scale, y},
          {g_bytes_new_take(pixels, bytes), g_bytes_unref}};
}

std::array<double, 4> find_source_box(const ImageMapping& mapping) {
  const Rect& content = mapping.content;
  const auto [x1, y1] = mapping.map_point(content.x, content.y);
  const auto [x2, y2] = mapping.map_point(content.x + content.width, content.y + content.height);
  return {std::min(x1, x2), std::min(y1, y2), std::max(x1, x2), std::max(y1, y2)};
}

}  // namespace

struct ResultTensors::Batch {
  std::span<const std::span<std::byte>> memories;
  int64_t image_count;
  const std::optional<GeometryMeta>& geometry;
  const ops::Labels& labels;

  const std::byte* get_image(size_t tensor, size_t image) const {
    return memories[tensor].data() + memories[tensor].size() / image_count * image;
  }
  template <typename T>
  T load(size_t tensor, size_t image, int64_t index) const {
    T value;
    std::memcpy(&value, get_image(tensor, image) + index * sizeof(T), sizeof(T));
    return value;
  }
};

ResultTensors::ResultTensors(const GstCaps* caps)
    : tensors_(read_tensor_caps(gst_caps_get_structure(caps, 0))) {
  std::vector<std::string> descriptions;
  for (const TensorSpec& spec : tensors_) {
    sizes_.push_back(spec.requirements().bytes);
    descriptions.push_back(text::concat(spec.name, spec.name.empty() ? "" : " ", spec));
  }
  image_count_ = tensors_[0].shape.rank() > 0 ? tensors_[0].shape[0] : 0;
  // An extent of 0 is free.
  const auto find = [&](std::string_view name, Type type,
                        std::vector<int64_t> extents) -> std::optional<size_t> {
    extents.insert(extents.begin(), image_count_);
    const auto spec = std::ranges::find(tensors_, name, &TensorSpec::name);
    if (spec == tensors_.end() || spec->type != type ||
        !std::ranges::equal(spec->shape, extents,
                            [](int64_t a, int64_t b) { return a == b || b == 0; })) {
      return std::nullopt;
    }
    return spec - tensors_.begin();
  };
  count_ = find("count", Type::int32, {});
  if (count_) boxes_ = find("boxes", Type::float32, {0, 6});
  if (boxes_) keypoints_ = find("keypoints", Type::float32, {tensors_[*boxes_].shape[1], 0, 3});
  if (boxes_) instances_ = find("instances", Type::uint16, {0, 0});
  classes_ = find("classes", Type::int32, {0});
  if (classes_) scores_ = find("scores", Type::float32, {tensors_[*classes_].shape[1]});
  class_map_ = find("classes", Type::uint8, {0, 0}).or_else([&] {
    return find("classes", Type::uint16, {0, 0});
  });
  if (!boxes_ && !scores_ && !class_map_) {
    throw_element_error(GST_STREAM_ERROR_WRONG_TYPE, "the results are ",
                        text::join(descriptions, ", "),
                        ", which is not the output of boxdec, topk or argmax");
  }
}

std::vector<ObjectResult> ResultTensors::read_objects(const Batch& batch, size_t image) const {
  const int64_t count =
      std::clamp<int64_t>(batch.load<int32_t>(*count_, image, 0), 0, tensors_[*boxes_].shape[1]);
  const int64_t keypoint_count = keypoints_ ? tensors_[*keypoints_].shape[2] : 0;
  std::vector<ObjectResult> objects(count);
  for (int64_t row = 0; row < count; ++row) {
    const auto [x1, y1, x2, y2, score, class_value] =
        batch.load<std::array<float, 6>>(*boxes_, image, row);
    if (!(x1 < x2 && y1 < y2 && std::isfinite(x2 - x1 + y2 - y1 + score) && class_value >= 0 &&
          class_value < 0x1p30F))
      continue;
    ObjectResult& object = objects[row];
    object.class_id = static_cast<int>(class_value);
    object.label = batch.labels.get_name(object.class_id);
    object.score = score;
    object.box = {x1, y1, x2, y2};
    for (int64_t point = 0; point < keypoint_count; ++point) {
      const auto [x, y, visibility] =
          batch.load<std::array<float, 3>>(*keypoints_, image, row * keypoint_count + point);
      object.keypoints.push_back({x, y, visibility});
    }
  }
  if (instances_ && count > 0) read_instance_masks(batch, image, objects);
  std::erase_if(objects, [](const ObjectResult& object) { return object.class_id < 0; });
  return objects;
}

void ResultTensors::read_instance_masks(const Batch& batch, size_t image,
                                        std::vector<ObjectResult>& objects) const {
  const ImageSize size{tensors_[*instances_].shape[2], tensors_[*instances_].shape[1]};
  const auto get_instance = [&](int64_t x, int64_t y) {
    return batch.load<uint16_t>(*instances_, image, y * size.width + x);
  };
  // The first and last column and row of each instance.
  std::vector<std::array<int64_t, 4>> bounds(objects.size(), {size.width, size.height, -1, -1});
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const size_t instance = get_instance(x, y);
      if (instance == 0 || instance > objects.size()) continue;
      std::array<int64_t, 4>& bound = bounds[instance - 1];
      bound = {std::min(bound[0], x), std::min(bound[1], y), std::max(bound[2], x), y};
    }
  }
  for (size_t row = 0; row < objects.size(); ++row) {
    const auto [left, top, right, bottom] = bounds[row];
    if (right < 0) continue;
    objects[row].mask =
        make_mask(*batch.geometry, image, size, {left, top, right - left + 1, bottom - top + 1}, 1,
                  [&](uint8_t* pixels) {
                    for (int64_t y = top; y <= bottom; ++y) {
                      for (int64_t x = left; x <= right; ++x)
                        *pixels++ = get_instance(x, y) == row + 1;
                    }
                  });
  }
}

std::vector<ClassResult> ResultTensors::read_classes(const Batch& batch, size_t image) const {
  std::vector<ClassResult> classes;
  for (int64_t rank = 0; rank < tensors_[*classes_].shape[1]; ++rank) {
    const auto class_id = batch.load<int32_t>(*classes_, image, rank);
    const auto score = batch.load<float>(*scores_, image, rank);
    if (class_id >= 0 && std::isfinite(score))
      classes.push_back({class_id, batch.labels.get_name(class_id), score});
  }
  return classes;
}

std::optional<Mask> ResultTensors::read_class_map(const Batch& batch, size_t image) const {
  const TensorSpec& spec = tensors_[*class_map_];
  const ImageSize size{spec.shape[2], spec.shape[1]};
  const GeometryMeta& geometry = *batch.geometry;
  // The pixels whose centres are in the content.
  const Rect content =
      geometry.get_mapping(image).content.intersection({0, 0, geometry.width, geometry.height});
  if (content.empty()) return std::nullopt;
  const auto to_column = [&](int64_t x) {
    return (2 * x * size.width + geometry.width - 1) / (2 * int64_t{geometry.width});
  };
  const auto to_row = [&](int64_t y) {
    return (2 * y * size.height + geometry.height - 1) / (2 * int64_t{geometry.height});
  };
  const Rect rect{to_column(content.x), to_row(content.y),
                  to_column(content.x + content.width) - to_column(content.x),
                  to_row(content.y + content.height) - to_row(content.y)};
  if (rect.empty()) return std::nullopt;
  const int pixel_bytes = type_info(spec.type).bits / 8;
  return make_mask(geometry, image, size, rect, pixel_bytes, [&](uint8_t* pixels) {
    for (int64_t y = 0; y < rect.height; ++y) {
      std::memcpy(
          pixels + y * rect.width * pixel_bytes,
          batch.get_image(*class_map_, image) + ((rect.y + y) * size.width + rect.x) * pixel_bytes,
          rect.width * pixel_bytes);
    }
  });
}

BatchResults ResultTensors::read_batch(GstBuffer* buffer, const ops::Labels& labels) const {
  const std::optional<GeometryMeta> geometry = read_geometry_meta(buffer);
  if (!geometry && (boxes_ || class_map_ || image_count_ > 1)) {
    throw_error(
        "the results have no geometry meta, so their position in the frame is unknown; the "
        "inference element must copy its input's metas to its output");
  }
  const size_t image_count = geometry ? geometry->get_image_count() : 1;
  if (static_cast<int64_t>(image_count) > image_count_)
    throw_error("the geometry meta has ", image_count, " images, but the results hold ",
                image_count_);
  BatchResults results{.has_boxes = boxes_.has_value()};
  if (geometry) {
    results.source_size = {geometry->source_width, geometry->source_height};
    results.first_index = geometry->first_index;
    results.total = geometry->total;
  }
  MappedBuffer mapping(buffer, GST_MAP_READ);
  const Batch batch{mapping.map_tensors(sizes_), image_count_, geometry, labels};
  for (size_t index = 0; index < image_count; ++index) {
    ImageResults& image = results.images.emplace_back();
    if (geometry) {
      image.roi_id = geometry->roi_ids[index];
      // An ROI outside the frame gives an image of border alone.
      if (geometry->get_mapping(index).content.empty()) continue;
      image.source = find_source_box(geometry->get_mapping(index));
    }
    if (boxes_) image.objects = read_objects(batch, index);
    if (scores_) image.classes = read_classes(batch, index);
    if (class_map_) image.class_map = read_class_map(batch, index);
  }
  return results;
}

}  // namespace tessera::gst
