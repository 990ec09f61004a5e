// How time and memory grow with the input.
#pragma once

#include <array>
#include <cmath>
#include <string>
#include <vector>

namespace tessera::bench {

struct GrowthResult {
  std::string name;
  /// For the stated input and for ten times as much, in microseconds.
  std::array<double, 2> times;
  /// The peak resident memory that the larger input adds, divided by its size. NaN if not measured.
  double memory_ratio = NAN;
};

/// Call start_gstreamer() first.
std::vector<GrowthResult> measure_growth(double seconds);

}  // namespace tessera::bench
