// The table of head formats.
#pragma once

#include "tessera/detection/head_shapes.h"

namespace tessera::detection {

/// Returns each way to read the tensors in one format, the most likely first.
using MatchFormat = std::vector<Heads>(const HeadProblem& problem);
MatchFormat match_detr, match_end_to_end, match_nanodet, match_rt_detr, match_ssd, match_tflite,
    match_yolov5, match_yolov8, match_yolox, match_yunet;

/// A model with more rows than this has anchors, rather than queries or results.
inline constexpr int64_t max_query_count = 1000;

std::vector<std::string_view> get_format_names();

struct SelectedFormat {
  std::string_view name;
  Heads heads;
};

/// Selects among the formats that fit, or within `name` if that is not empty. A `class_count` above
/// 0 decides between alternatives. Throws an Error unless exactly one format fits.
SelectedFormat select_format(const HeadProblem& problem, std::string_view name,
                             int64_t class_count);

}  // namespace tessera::detection
