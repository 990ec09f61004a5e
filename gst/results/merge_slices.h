#pragma once

#include "results/result_tensors.h"

namespace tessera::gst {

/// The objects of a frame's slices, best first, with one box for each. If the last image is the
/// whole region, boxes that a slice's inner edge may have cut are dropped. Then NMS runs across
/// all.
std::vector<ObjectResult> merge_slices(std::vector<ImageResults>& images, double iou);

}  // namespace tessera::gst
