#include "tessera/tracking/motion_model.h"

namespace tessera::tracking {
namespace motion_noise {

// ByteTrack's variances at 30 frames a second, relative to its measurement variance.
/// Of the centre and the size, per second.
constexpr double position = 30;
/// Per second cubed.
constexpr double velocity = 420;
/// Per second squared.
constexpr double initial_velocity = 1400;

}  // namespace motion_noise

MotionModel::MotionModel(const Rectangle& box)
    : center_(box.get_center()),
      size_{box.get_width(), box.get_height()},
      velocity_variance_(motion_noise::initial_velocity) {}

void MotionModel::predict(double seconds) {
  for (const int axis : {0, 1}) center_[axis] += velocity_[axis] * seconds;
  // The acceleration is white noise, so two steps give the same covariance as their sum.
  const double position_noise = motion_noise::position * seconds;
  const double velocity_noise = motion_noise::velocity * seconds;
  center_variance_ += position_noise + 2 * seconds * center_velocity_covariance_ +
                      seconds * seconds * (velocity_variance_ + velocity_noise / 3);
  center_velocity_covariance_ += seconds * (velocity_variance_ + velocity_noise / 2);
  velocity_variance_ += velocity_noise;
  size_variance_ += position_noise;
}

void MotionModel::correct(const Rectangle& box) {
  const double center_gain = center_variance_ / (center_variance_ + 1);
  const double velocity_gain = center_velocity_covariance_ / (center_variance_ + 1);
  const double size_gain = size_variance_ / (size_variance_ + 1);
  const std::array center = box.get_center();
  const std::array size = {box.get_width(), box.get_height()};
  for (const int axis : {0, 1}) {
    const double residual = center[axis] - center_[axis];
    center_[axis] += center_gain * residual;
    velocity_[axis] += velocity_gain * residual;
    size_[axis] += size_gain * (size[axis] - size_[axis]);
  }
  velocity_variance_ -= velocity_gain * center_velocity_covariance_;
  // With a measurement variance of 1, each of these equals its gain.
  center_variance_ = center_gain;
  center_velocity_covariance_ = velocity_gain;
  size_variance_ = size_gain;
}

}  // namespace tessera::tracking
