// Turns a frame's results into layers.
#pragma once

#include "meta/results.h"
#include "overlay/label_renderer.h"

namespace tessera::gst::overlay {

/// For frames of one size, which sets the size of text and lines.
class Painter {
 public:
  explicit Painter(ImageSize frame_size);

  void paint(const FrameResults& results, const LayerSink& sink);

 private:
  /// An object, and where its parts lie. A part that is not drawn has an area of 0.
  struct PlacedObject {
    const ObjectResult* result;
    Color color;
    Bounds box;
    Bounds mask = {};
    Bounds keypoints = {};
  };

  /// x1, y1, x2, y2, grown by `margin`, rounded to even pixels and clipped to the frame.
  Bounds clip_box(const std::array<double, 4>& box, double margin) const;
  bool is_drawable(const std::array<double, 3>& keypoint) const;
  Bounds get_keypoint_bounds(const ObjectResult& object) const;
  /// Those within the limits, best first.
  std::vector<PlacedObject> place_objects(const FrameResults& results) const;

  void paint_box(const PlacedObject& object, const LayerSink& sink) const;
  Layer render_keypoints(const PlacedObject& object) const;
  void paint_object_label(const PlacedObject& object, const LayerSink& sink);
  void paint_frame_classes(std::span<const ClassResult> classes, const LayerSink& sink);

  /// Rounded up to even.
  int width_;
  int height_;
  /// Of a box's line, with the outline on both of its sides. It is even.
  int line_width_;
  int outline_width_;
  LabelRenderer labels_;
};

}  // namespace tessera::gst::overlay
