// From a frame's components to a tensor's channels: colour conversion and normalisation. A level
// is a channel's value in 0..255, before normalisation.
#pragma once

#include "tessera/image/geometry.h"
#include "tessera/simd/image/microkernels.h"

namespace tessera::image {

using simd::HardwareConfig;

template <typename Sample>
using Coefficients = std::vector<simd::ChannelCoefficients<Sample>>;
/// One channel's 8-bit code for each level.
using LevelCodes = std::array<std::byte, 256>;

/// The components that the output needs, in the order of their addresses. Resampled rows are in
/// this order. A Bayer frame's second green is last, and is averaged into the first.
std::vector<int> list_components(const ResizeProblem& problem);

/// Whether the samples of `frame` are levels already: progressive RGB or grey in full range.
bool has_direct_levels(const FrameSpec& frame);

class ColorTransform {
 public:
  /// `mean` and `std` have no value, one for all channels, or one for each.
  ColorTransform(const ResizeProblem& problem, double pixel_max, std::span<const double> mean,
                 std::span<const double> std);

  int get_channel_count() const noexcept { return static_cast<int>(channels_.size()); }
  Picture get_picture() const;
  float normalize_level(int channel, double level) const noexcept;

  /// For float output. With `is_exact`, a channel that is one component rounds as float32
  /// arithmetic does.
  Coefficients<float> get_float_coefficients(bool is_exact) const;
  Coefficients<int16_t> get_fixed_coefficients(bool is_exact) const;
  /// For samples that are levels, `step` bytes apart.
  Coefficients<uint8_t> get_unscaled_coefficients(int step) const;
  /// For the codes of an 8-bit `output`. Empty if fixed point cannot hold them or, with
  /// `is_exact`, would get one of them wrong.
  Coefficients<int16_t> find_code_coefficients(const TensorSpec& output,
                                               std::span<const LevelCodes> level_codes,
                                               bool is_exact, const HardwareConfig& hardware) const;

 private:
  struct Channel {
    /// The level is the dot product of these with the resampled components and 1.
    std::array<double, 4> weights;
    double mean;
    double std;
  };

  simd::Normalization get_normalization(int channel, double white, bool is_exact) const noexcept;
  /// For gain * level + offset. Nothing if 16 bits cannot hold that.
  std::optional<simd::ChannelCoefficients<int16_t>> convert_to_fixed(int channel, double gain,
                                                                     double offset) const;

  std::vector<Channel> channels_;
  ChannelOrder order_;
  int source_depth_;
  double pixel_max_;
  /// The sample that is white in RGB and grey.
  double white_;
  /// Fixed point counts in steps of an 8-bit sample, which are this many of the stored one's.
  double level_step_;
  /// The maximum distance of a resampled byte from 128.
  double max_deviation_;
};

}  // namespace tessera::image
