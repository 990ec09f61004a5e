#include "overlay/painter.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "overlay/masks.h"
#include "tessera/tensor/limits.h"
#include "tessera/tensor/palette.h"
#include "tessera/tensor/text.h"

namespace tessera::gst::overlay {
namespace {

constexpr size_t max_labelled_objects = 256;
constexpr size_t max_frame_classes = 5;
constexpr int64_t max_keypoints = 16384;
/// The total area of a frame's boxes, and that of its masks and skeletons, in frames.
constexpr int64_t max_overdraw = 16;
constexpr double min_visibility = 0.5;

constexpr size_t coco_keypoint_count = 17;
/// Indices of the nose, and then the left and right eye, ear, shoulder, elbow, wrist, hip, knee and
/// ankle.
constexpr std::pair<int, int> coco_skeleton[] = {
    {0, 1}, {0, 2},  {1, 2},  {1, 3},  {2, 4},   {3, 5},   {4, 6},   {5, 6},   {5, 7},  {7, 9},
    {6, 8}, {8, 10}, {5, 11}, {6, 12}, {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16}};

int get_short_side(ImageSize size) { return static_cast<int>(std::min(size.width, size.height)); }

/// NaN is last.
double get_sort_key(double score) { return std::isnan(score) ? INFINITY : -score; }

std::string format_score(double score) {
  if (!std::isfinite(score)) return {};
  return text::concat(std::lround(std::clamp(score, 0.0, 1.0) * 100), '%');
}

std::string format_class(const std::string& label, int class_id) {
  return label.empty() && class_id >= 0 ? text::concat(class_id) : label;
}

/// Another producer's result may have only a label.
Color get_class_color(const std::string& label, int class_id) {
  return get_palette_color(class_id >= 0 ? class_id : int64_t{g_str_hash(label.c_str())});
}

}  // namespace

Painter::Painter(ImageSize frame_size)
    : width_(static_cast<int>(frame_size.width + 1) & ~1),
      height_(static_cast<int>(frame_size.height + 1) & ~1),
      line_width_(2 * std::max(2, get_short_side(frame_size) / 360)),
      outline_width_(std::max(1, line_width_ / 6)),
      labels_(std::max(14, get_short_side(frame_size) / 42)) {}

Bounds Painter::clip_box(const std::array<double, 4>& box, double margin) const {
  const auto [x1, y1, x2, y2] = box;
  if (!std::ranges::all_of(box, [](double value) { return std::isfinite(value); }) || x2 < x1 ||
      y2 < y1) {
    return {};
  }
  const auto snap = [](double value, int limit) {
    return 2 * static_cast<int>(std::lround(std::clamp<double>(value, 0, limit) / 2));
  };
  const int x = snap(x1 - margin, width_);
  const int y = snap(y1 - margin, height_);
  return {x, y, snap(x2 + margin, width_) - x, snap(y2 + margin, height_) - y};
}

bool Painter::is_drawable(const std::array<double, 3>& keypoint) const {
  // A point just outside the frame still ends a visible limb.
  const auto [x, y, visibility] = keypoint;
  return visibility >= min_visibility && x >= -width_ && x <= 2 * width_ && y >= -height_ &&
         y <= 2 * height_;
}

Bounds Painter::get_keypoint_bounds(const ObjectResult& object) const {
  std::array<double, 4> box{INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const auto& point : object.keypoints) {
    if (!is_drawable(point)) continue;
    box = {std::min(box[0], point[0]), std::min(box[1], point[1]), std::max(box[2], point[0]),
           std::max(box[3], point[1])};
  }
  return clip_box(box, line_width_ + 2);
}

std::vector<Painter::PlacedObject> Painter::place_objects(const FrameResults& results) const {
  std::vector<PlacedObject> objects;
  for (const ObjectResult& object : results.objects) {
    const Bounds box = clip_box(object.box, line_width_ / 2.0);
    if (box.get_area() == 0) continue;
    objects.push_back({&object,
                       object.track_id != 0 ? get_palette_color(object.track_id)
                                            : get_class_color(object.label, object.class_id),
                       box});
  }
  std::ranges::stable_sort(
      objects, {}, [](const PlacedObject& object) { return get_sort_key(object.result->score); });

  int64_t remaining_box_area = max_overdraw * width_ * height_;
  int64_t remaining_part_area = remaining_box_area;
  int64_t remaining_keypoints = max_keypoints;
  const auto reserve = [&](Bounds part) {
    return (remaining_part_area -= part.get_area()) >= 0 ? part : Bounds();
  };
  size_t count = 0;
  for (PlacedObject& object : objects | std::views::take(limits::detections_per_frame)) {
    remaining_box_area -= int64_t{2} * line_width_ * (object.box.width + object.box.height);
    if (count > 0 && remaining_box_area < 0) break;
    ++count;
    const ObjectResult& result = *object.result;
    if (result.mask) object.mask = reserve(clip_box(get_mask_box(*result.mask), 1));
    remaining_keypoints -= std::ssize(result.keypoints);
    if (remaining_keypoints >= 0) object.keypoints = reserve(get_keypoint_bounds(result));
  }
  objects.resize(count);
  return objects;
}

void Painter::paint_box(const PlacedObject& object, const LayerSink& sink) const {
  const Bounds& box = object.box;
  const uint32_t color = make_pixel(object.color);
  const uint32_t outline = make_pixel(get_contrasting_color(object.color));
  // A pixel's depth is its distance from the nearest side of the box.
  const auto paint_strip = [&](Bounds strip) {
    if (strip.width <= 0 || strip.height <= 0) return;
    Layer layer(strip, outline);
    const auto fill_from_depth = [&](int depth, uint32_t pixel) {
      const int left = std::max(box.x + depth - strip.x, 0);
      const int right = std::min(box.x + box.width - depth - strip.x, strip.width);
      const int bottom = std::min(box.y + box.height - depth - strip.y, strip.height);
      for (int y = std::max(box.y + depth - strip.y, 0); y < bottom && left < right; ++y)
        std::fill_n(&layer.pixels[y * strip.width + left], right - left, pixel);
    };
    fill_from_depth(outline_width_, color);
    fill_from_depth(line_width_ - outline_width_, outline);
    sink(std::move(layer));
  };
  if (std::min(box.width, box.height) <= 2 * line_width_) return paint_strip(box);
  const int side_height = box.height - 2 * line_width_;
  paint_strip({box.x, box.y, box.width, line_width_});
  paint_strip({box.x, box.y + line_width_, line_width_, side_height});
  paint_strip({box.x + box.width - line_width_, box.y + line_width_, line_width_, side_height});
  paint_strip({box.x, box.y + box.height - line_width_, box.width, line_width_});
}

Layer Painter::render_keypoints(const PlacedObject& object) const {
  Layer layer(object.keypoints);
  const Context context = layer.make_context();
  cairo_t* cairo = context.get();
  const auto& points = object.result->keypoints;
  // A wider stroke beneath keeps it visible on a background of the same colour.
  const auto stroke = [&](Color color, double width) {
    for (const bool is_outline : {true, false}) {
      set_source_color(context, is_outline ? get_contrasting_color(color) : color);
      cairo_set_line_width(cairo, is_outline ? width : width - 2 * outline_width_);
      cairo_stroke_preserve(cairo);
    }
    cairo_new_path(cairo);
  };
  const auto add_line = [&](const auto& from, const auto& to) {
    if (!is_drawable(from) || !is_drawable(to)) return;
    cairo_move_to(cairo, from[0], from[1]);
    cairo_line_to(cairo, to[0], to[1]);
  };
  cairo_set_line_cap(cairo, CAIRO_LINE_CAP_ROUND);
  if (points.size() == coco_keypoint_count) {
    for (const auto& [from, to] : coco_skeleton) add_line(points[from], points[to]);
    stroke(object.color, line_width_);
  }
  // One at a time, since Cairo's time is quadratic in the overlaps of a path.
  for (const auto& point : points) {
    add_line(point, point);
    stroke({255, 255, 255}, 1.75 * line_width_);
  }
  return layer;
}

void Painter::paint_object_label(const PlacedObject& object, const LayerSink& sink) {
  const ObjectResult& result = *object.result;
  std::array<std::string, 5> fields{result.track_id != 0 ? text::concat('#', result.track_id) : "",
                                    format_class(result.label, result.class_id)};
  // An ROI with no detection has no score.
  if (result.class_id >= 0 || result.score != 1) fields[2] = format_score(result.score);
  if (!result.classes.empty()) {
    const ClassResult& best = *std::ranges::min_element(
        result.classes, {}, [](const ClassResult& entry) { return get_sort_key(entry.score); });
    fields[3] = "· " + format_class(best.label, best.class_id);
    fields[4] = format_score(best.score);
  }
  if (std::ranges::all_of(fields, &std::string::empty)) return;
  Layer label = labels_.render(fields, object.color, width_);
  label.bounds.x = std::min(object.box.x, width_ - label.bounds.width);
  // Above the box, or else inside it.
  const int top = object.box.y - label.bounds.height + 2;
  label.bounds.y = top >= 0 ? top : std::min(object.box.y, height_ - label.bounds.height);
  sink(std::move(label));
}

void Painter::paint_frame_classes(std::span<const ClassResult> classes, const LayerSink& sink) {
  std::vector<ClassResult> best(std::from_range, classes);
  std::ranges::stable_sort(best, {},
                           [](const ClassResult& entry) { return get_sort_key(entry.score); });
  const auto count =
      std::min<size_t>({best.size(), max_frame_classes, size_t(height_ / labels_.get_height())});
  // At the bottom, since a large object has its label at the top.
  int y = height_ - static_cast<int>(count) * labels_.get_height();
  for (const auto& [class_id, name, score] : std::span(best).first(count)) {
    Layer label = labels_.render(std::array{format_class(name, class_id), format_score(score)},
                                 get_class_color(name, class_id), width_);
    label.bounds.y = std::exchange(y, y + label.bounds.height);
    sink(std::move(label));
  }
}

void Painter::paint(const FrameResults& results, const LayerSink& sink) {
  if (results.class_map) {
    if (const Bounds bounds = clip_box(get_mask_box(*results.class_map), 0); bounds.get_area() > 0)
      sink(render_class_map(*results.class_map, bounds));
  }
  // Within each kind of layer, the best object is last, and so on top.
  const std::vector<PlacedObject> objects = place_objects(results);
  for (const PlacedObject& object : objects | std::views::reverse) {
    if (const auto& mask = object.result->mask; mask && object.mask.get_area() > 0)
      sink(render_object_mask(*mask, object.mask, object.color));
  }
  for (const PlacedObject& object : objects | std::views::reverse) {
    paint_box(object, sink);
    if (object.keypoints.get_area() > 0) sink(render_keypoints(object));
  }
  if (labels_.get_height() > height_) return;
  for (const PlacedObject& object :
       objects | std::views::take(max_labelled_objects) | std::views::reverse) {
    paint_object_label(object, sink);
  }
  paint_frame_classes(results.classes, sink);
}

}  // namespace tessera::gst::overlay
