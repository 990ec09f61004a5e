// Resamples masks to the frame.
#pragma once

#include "meta/results.h"
#include "overlay/layer.h"

namespace tessera::gst::overlay {

/// x1, y1, x2, y2 in the frame. NaN if the matrix is not finite or cannot be inverted.
std::array<double, 4> get_mask_box(const Mask& mask);

/// A translucent fill with an opaque contour.
Layer render_object_mask(const Mask& mask, Bounds bounds, Color color);
/// Translucent, with class 0 left clear.
Layer render_class_map(const Mask& mask, Bounds bounds);

}  // namespace tessera::gst::overlay
