// `standinmodel`, an inference element whose results follow from its input, and frames for it.
#pragma once

#include <nlohmann/json.hpp>

#include "elements/harness.h"

namespace tessera::test {

/// Registers the element. It takes uint8 NHWC images, and its `task` is one of:
/// - detect: for each of R, G and B, an end-to-end row around the pixels that are above 200 in it.
/// - classify: 256 probabilities, of which the centre pixel's red is 1.
/// - segment: the input itself, as the scores of three classes.
/// With `recording`, it outputs that file's bytes for any input.
void register_stand_in_model();

/// A detect, classify or segment bin around it, at 64x64.
std::string make_stand_in_bin(std::string_view bin, std::string_view properties = {});

struct ColorRect {
  int x;
  int y;
  int width;
  int height;
  std::array<uint8_t, 3> color{255, 0, 0};
};
/// A black RGB frame with rectangles. `width` must be a multiple of 4.
Buffer make_scene(int width, int height, const std::vector<ColorRect>& rects, GstClockTime pts = 0);

/// The frame's results, as resultjson writes them.
nlohmann::json read_json(const Buffer& frame, int width, int height);

/// Upstream is a file, so no frame is skipped.
inline void set_not_live(const Harness& harness) { gst_harness_set_live(harness.raw(), FALSE); }

}  // namespace tessera::test
