#include "tessera/tracking/frame_clock.h"

#include <algorithm>
#include <cmath>

namespace tessera::tracking {

double FrameClock::advance(std::optional<double> timestamp) {
  // Keeps the powers of a step finite in the motion model.
  constexpr double max_step = 1e9;
  const bool is_valid = timestamp && std::isfinite(*timestamp);

  // The reference is the latest timestamp that precedes this one.
  const Reference* reference = nullptr;
  for (const std::optional<Reference>& candidate : references_) {
    if (is_valid && candidate && candidate->timestamp < *timestamp &&
        (reference == nullptr || candidate->timestamp > reference->timestamp)) {
      reference = &*candidate;
    }
  }
  double step = default_step_;
  if (reference != nullptr) {
    step = std::clamp(*timestamp - reference->timestamp - reference->elapsed, 0.0, max_step);
    if (reference->elapsed == 0) default_step_ = step;
  }

  for (std::optional<Reference>& candidate : references_) {
    if (candidate) candidate->elapsed += step;
  }
  if (is_valid) references_ = {Reference{*timestamp}, references_[0]};
  return step;
}

}  // namespace tessera::tracking
