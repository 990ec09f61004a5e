// preproc's work on each frame: its batches, and their geometry metas.
#pragma once

#include "elements/roi_selector.h"
#include "transform/processor.h"

namespace tessera::gst::preproc {

/// `image` is FrameLayout::image.
std::unique_ptr<Processor> make_processor(ops::preproc::Plan plan, const Rect& image,
                                          RoiSelector roi_selector);

}  // namespace tessera::gst::preproc
