#pragma once

#include "meta/results.h"

namespace tessera::gst {

/// One line of JSON, with no newline.
std::string format_results_json(const FrameResults& results, GstClockTime pts);

}  // namespace tessera::gst
