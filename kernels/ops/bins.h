// Which of a histogram's bins a sample falls in. Internal to the library.
#pragma once

#include <array>
#include <vector>

#include "tessera/simd/reduce/histogram.h"

namespace tessera::ops::histogram {

/// Has the edges of numpy.histogram, down to how they are rounded.
class Bins {
 public:
  /// Throws an Error for a bad `count` or `range`.
  static void validate(int64_t count, std::array<double, 2> range);

  /// A float32 at most `margin` outside `range` counts in the nearest bin. An unsigned sample's
  /// value is `sample >> shift`.
  Bins(int64_t count, std::array<double, 2> range, double margin, Type type, int shift,
       const simd::HardwareConfig& hardware);

  int32_t count() const noexcept { return mapping_.bins; }
  /// Returns count() plus a simd::ExtraBin for a value in no bin.
  int32_t find_bin(float value) const noexcept;
  /// Both arrays must have room for `size` rounded up to 16.
  void find_bins(const std::byte* samples, size_t size, int32_t* bins) const noexcept;

 private:
  template <typename T>
  void correct_bins(const std::byte* samples, size_t size, int32_t* bins) const noexcept;
  bool are_estimates_exact(const simd::HardwareConfig& hardware) const;

  Type type_;
  /// The minimum of each bin, and then the first value above the last bin.
  std::vector<float> starts_;
  simd::BinMapping mapping_{};
  simd::EstimateBins estimate_;
  bool is_exact_ = false;
};

}  // namespace tessera::ops::histogram
