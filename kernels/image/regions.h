// The rectangles of a frame that become the images of a batch.
#pragma once

#include <vector>

#include "tessera/tensor/frame.h"
#include "tessera/tensor/resize.h"

namespace tessera::image {

/// Covers `source` with slices of an upright `size`, in the upright image's row-major order. Both
/// `source` and the result are in the stored frame's coordinates. Throws an Error past
/// limits::slices.
std::vector<Rect> list_slices(const Rect& source, Orientation orientation, ImageSize size,
                              double overlap);

/// Adds `margin` times its size to each side of `roi`. With `makes_square`, it then extends the
/// side that is shorter on display.
Rect expand_roi(const Rect& roi, double margin, bool makes_square,
                double pixel_aspect_ratio) noexcept;

}  // namespace tessera::image
