#include "meta/results.h"

#include <gst/video/video.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/structure.h"
#include "meta/analytics.h"
#include "meta/custom_meta.h"
#include "meta/result_params.h"

namespace tessera::gst {
namespace {

constexpr std::array<std::string_view, 4> state_names{"fresh", "skipped", "held", "predicted"};

const FieldName detection_name = "detection", label_id_field = "label_id",
                confidence_field = "confidence";
const std::array<FieldName, 4> corner_fields{"x_min", "y_min", "x_max", "y_max"};

/// The frame's extent along the axis of `corner_fields[index]`.
double get_frame_extent(ImageSize frame_size, size_t index) {
  return static_cast<double>(index % 2 == 0 ? frame_size.width : frame_size.height);
}

std::optional<ClassResult> read_classification(const GstStructure* params) {
  const char* label = gst_structure_get_string(params, "label");
  ClassResult result{-1, label != nullptr ? label : "", 1};
  gst_structure_get_double(params, "confidence", &result.score);
  if (!gst_structure_get_int(params, "label_id", &result.class_id) && label == nullptr)
    return std::nullopt;
  return result;
}

GstStructure* write_mask(const Mask& mask) {
  GstStructure* params =
      gst_structure_new("mask", "width", G_TYPE_INT, mask.width, "height", G_TYPE_INT, mask.height,
                        "pixel-bytes", G_TYPE_INT, mask.pixel_bytes, "data", GST_TYPE_BUFFER,
                        own(gst_buffer_new_wrapped_bytes(mask.pixels.get())).get(), nullptr);
  set_array(params, "matrix", mask.matrix);
  return params;
}

std::optional<Mask> read_mask(const GstStructure* params) {
  Mask mask;
  const GValue* value = gst_structure_get_value(params, "data");
  GstBuffer* const data =
      value != nullptr && GST_VALUE_HOLDS_BUFFER(value) ? gst_value_get_buffer(value) : nullptr;
  std::vector<double> matrix;
  get_array(params, "matrix", matrix);
  if (matrix.size() != 6 ||
      !gst_structure_get(params, "width", G_TYPE_INT, &mask.width, "height", G_TYPE_INT,
                         &mask.height, "pixel-bytes", G_TYPE_INT, &mask.pixel_bytes, nullptr) ||
      data == nullptr || std::min(mask.width, mask.height) < 1 ||
      (mask.pixel_bytes != 1 && mask.pixel_bytes != 2) ||
      gst_buffer_get_size(data) != size_t(mask.width) * mask.height * mask.pixel_bytes) {
    return std::nullopt;
  }
  std::ranges::copy(matrix, mask.matrix.begin());
  void* pixels = nullptr;
  gsize size = 0;
  gst_buffer_extract_dup(data, 0, gst_buffer_get_size(data), &pixels, &size);
  mask.pixels.reset(g_bytes_new_take(pixels, size), g_bytes_unref);
  return mask;
}

void read_detection(const GstStructure* params, ImageSize frame_size, ObjectResult& object) {
  get_number(params, label_id_field, object.class_id);
  get_number(params, confidence_field, object.score);
  std::array<double, 4> box{};
  bool is_current = true;
  for (size_t i = 0; i < 4; ++i) {
    if (!get_number(params, corner_fields[i], box[i])) return;
    box[i] *= get_frame_extent(frame_size, i);
    // An element that crops or moves the ROI leaves its params as they were.
    is_current &= std::abs(box[i] - object.box[i]) <= 2;
  }
  if (is_current) object.box = box;
}

void add_object(GstBuffer* buffer, ImageSize frame_size, const ObjectResult& object) {
  const Rect rect = round_outward(object.box);
  GstVideoRegionOfInterestMeta* roi = gst_buffer_add_video_region_of_interest_meta(
      buffer, object.label.c_str(), rect.x, rect.y, rect.width, rect.height);
  roi->id = object.id;
  if (object.parent_id != 0) roi->parent_id = object.parent_id;
  GstStructure* detection = gst_structure_new_id_empty(detection_name.quark);
  set_number(detection, label_id_field, object.class_id);
  set_number(detection, confidence_field, object.score);
  for (size_t i = 0; i < 4; ++i)
    set_number(detection, corner_fields[i], object.box[i] / get_frame_extent(frame_size, i));
  gst_video_region_of_interest_meta_add_param(roi, detection);
  if (object.track_id != 0) set_track_id(roi, object.track_id);
  if (!object.keypoints.empty()) {
    GstStructure* params = gst_structure_new_empty("keypoints");
    set_array(params, "points",
              std::vector<double>(std::from_range, std::views::join(object.keypoints)));
    gst_video_region_of_interest_meta_add_param(roi, params);
  }
  add_classes(roi, object.classes);
  if (object.mask) add_mask(roi, *object.mask);
}

GstStructure* write_classification(const ClassResult& result) {
  return gst_structure_new("classification", "label", G_TYPE_STRING, result.label.c_str(),
                           "label_id", G_TYPE_INT, result.class_id, "confidence", G_TYPE_DOUBLE,
                           result.score, nullptr);
}

void take_structure(GValue* value, GstStructure* structure) {
  g_value_take_boxed(g_value_init(value, GST_TYPE_STRUCTURE), structure);
}

}  // namespace

std::string_view name_of(ResultState state) { return state_names[std::to_underlying(state)]; }

void register_result_meta() { register_custom_meta(result_meta_name); }

int read_track_id(GstVideoRegionOfInterestMeta* roi) {
  int id = 0;
  if (const GstStructure* params = gst_video_region_of_interest_meta_get_param(roi, "object_id"))
    gst_structure_get_int(params, "id", &id);
  return id;
}

void set_track_id(GstVideoRegionOfInterestMeta* roi, int track_id) {
  GstStructure* params = gst_video_region_of_interest_meta_get_param(roi, "object_id");
  if (params == nullptr)
    gst_video_region_of_interest_meta_add_param(roi, params = gst_structure_new_empty("object_id"));
  gst_structure_set(params, "id", G_TYPE_INT, track_id, nullptr);
}

void add_classes(GstVideoRegionOfInterestMeta* roi, std::span<const ClassResult> classes) {
  for (const ClassResult& result : classes)
    gst_video_region_of_interest_meta_add_param(roi, write_classification(result));
}

void add_mask(GstVideoRegionOfInterestMeta* roi, const Mask& mask) {
  gst_video_region_of_interest_meta_add_param(roi, write_mask(mask));
}

std::vector<GstVideoRegionOfInterestMeta*> list_rois(GstBuffer* buffer) {
  std::vector<GstVideoRegionOfInterestMeta*> rois;
  void* state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE))
    rois.push_back(reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta));
  return rois;
}

std::set<int> list_reserved_ids(GstBuffer* buffer) {
  std::set<int> ids{0};
  for (const GstVideoRegionOfInterestMeta* roi : list_rois(buffer)) ids.insert(roi->id);
  return ids;
}

Rect round_outward(const std::array<double, 4>& box) {
  const auto to_pixel = [](double value) {
    return static_cast<int64_t>(std::fmin(std::fmax(value, 0), G_MAXINT));
  };
  const int64_t x = to_pixel(std::floor(box[0]));
  const int64_t y = to_pixel(std::floor(box[1]));
  return {x, y, to_pixel(std::ceil(box[2]) - x), to_pixel(std::ceil(box[3]) - y)};
}

void import_detections(GstBuffer* buffer, ImageSize frame_size) {
  for (const ObjectResult& object : read_analytics_detections(buffer))
    add_object(buffer, frame_size, object);
}

std::array<double, 4> get_roi_box(const GstVideoRegionOfInterestMeta* roi) {
  const auto [x, y, width, height] = get_roi_rect(roi);
  return {1.0 * x, 1.0 * y, 1.0 * x + width, 1.0 * y + height};
}

ObjectResult read_object(const GstVideoRegionOfInterestMeta* roi, ImageSize frame_size) {
  const char* label = g_quark_to_string(roi->roi_type);
  ObjectResult object{.id = roi->id,
                      .parent_id = std::max(roi->parent_id, 0),
                      .label = label != nullptr ? label : "",
                      .box = get_roi_box(roi)};
  for (const GList* item = roi->params; item != nullptr; item = item->next) {
    const auto* params = static_cast<const GstStructure*>(item->data);
    const std::string_view name = gst_structure_get_name(params);
    if (name == "detection") read_detection(params, frame_size, object);
    if (name == "object_id") gst_structure_get_int(params, "id", &object.track_id);
    if (name == "mask") object.mask = read_mask(params);
    if (auto result = name == "classification" ? read_classification(params) : std::nullopt)
      object.classes.push_back(*result);
    if (name != "keypoints") continue;
    std::vector<double> points;
    get_array(params, "points", points);
    for (size_t i = 0; i + 2 < points.size(); i += 3)
      object.keypoints.push_back({points[i], points[i + 1], points[i + 2]});
  }
  return object;
}

std::optional<ResultState> read_result_state(GstBuffer* buffer) {
  const GstStructure* fields = find_meta_fields(buffer, result_meta_name);
  const char* name = fields != nullptr ? gst_structure_get_string(fields, "state") : nullptr;
  const auto state = std::ranges::find(state_names, name != nullptr ? name : "");
  if (state == state_names.end()) return std::nullopt;
  return static_cast<ResultState>(state - state_names.begin());
}

FrameResults read_results(GstBuffer* buffer, ImageSize frame_size) {
  FrameResults results;
  for (const GstVideoRegionOfInterestMeta* roi : list_rois(buffer))
    results.objects.push_back(read_object(roi, frame_size));
  results.objects.append_range(read_analytics_detections(buffer));
  results.state = read_result_state(buffer).value_or(results.objects.empty() ? ResultState::skipped
                                                                             : ResultState::fresh);
  const GstStructure* fields = find_meta_fields(buffer, result_meta_name);
  if (fields == nullptr) return results;
  const GValue* classes = gst_structure_get_value(fields, "classes");
  for (guint i = 0; classes != nullptr && GST_VALUE_HOLDS_ARRAY(classes) &&
                    i < gst_value_array_get_size(classes);
       ++i) {
    const GValue* value = gst_value_array_get_value(classes, i);
    if (!GST_VALUE_HOLDS_STRUCTURE(value)) continue;
    if (auto result = read_classification(gst_value_get_structure(value)))
      results.classes.push_back(*result);
  }
  if (const GValue* mask = gst_structure_get_value(fields, "mask");
      mask != nullptr && GST_VALUE_HOLDS_STRUCTURE(mask))
    results.class_map = read_mask(gst_value_get_structure(mask));
  return results;
}

void add_results(GstBuffer* buffer, ImageSize frame_size, const FrameResults& results) {
  for (const ObjectResult& object : results.objects) add_object(buffer, frame_size, object);
  GstStructure* fields = gst_custom_meta_get_structure(find_or_add_meta(buffer, result_meta_name));
  gst_structure_set(fields, "state", G_TYPE_STRING, std::string(name_of(results.state)).c_str(),
                    nullptr);
  if (results.class_map) {
    GValue mask = G_VALUE_INIT;
    take_structure(&mask, write_mask(*results.class_map));
    gst_structure_take_value(fields, "mask", &mask);
  }
  if (results.classes.empty()) return;
  GValue classes = G_VALUE_INIT;
  gst_value_array_init(&classes, 0);
  if (const GValue* earlier = gst_structure_get_value(fields, "classes");
      earlier != nullptr && GST_VALUE_HOLDS_ARRAY(earlier))
    g_value_copy(earlier, &classes);
  for (const ClassResult& result : results.classes) {
    GValue value = G_VALUE_INIT;
    take_structure(&value, write_classification(result));
    gst_value_array_append_and_take_value(&classes, &value);
  }
  gst_structure_take_value(fields, "classes", &classes);
}

}  // namespace tessera::gst
