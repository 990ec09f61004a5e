#pragma once

#include <array>
#include <optional>

namespace tessera::tracking {

/// Converts timestamps, which may be missing, repeated or out of order, to time steps in seconds.
class FrameClock {
 public:
  /// Returns the time since the previous frame, which is finite and at least 0. If `timestamp` does
  /// not determine it, it is the last step that timestamps determined, or 1/30 s at first.
  double advance(std::optional<double> timestamp);

 private:
  struct Reference {
    double timestamp;
    /// The sum of the steps since that frame.
    double elapsed = 0;
  };

  /// The last two timestamps, newest first. With two, one outlier does not cause a forward jump.
  std::array<std::optional<Reference>, 2> references_;
  double default_step_ = 1.0 / 30;
};

}  // namespace tessera::tracking
