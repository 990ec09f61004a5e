#pragma once

#include <array>

#include "tessera/tracking/rectangle.h"

namespace tessera::tracking {

/// A Kalman filter for a box, in continuous time. The centre has a constant velocity, and the size
/// is a random walk. The filter is linear and scales its noise by the time step, so a correction
/// after a gap also corrects the velocity over that gap.
class MotionModel {
 public:
  explicit MotionModel(const Rectangle& box);

  void predict(double seconds);
  void correct(const Rectangle& box);
  Rectangle get_box() const { return Rectangle::from_center(center_, size_); }

 private:
  std::array<double, 2> center_, size_;
  std::array<double, 2> velocity_ = {};
  // All noise is proportional to the size of the box. In units of the variance of one measurement,
  // the covariance is therefore independent of the box, and the same on both axes.
  double center_variance_ = 1;
  double center_velocity_covariance_ = 0;
  double velocity_variance_;
  double size_variance_ = 1;
};

}  // namespace tessera::tracking
