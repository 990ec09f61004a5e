// Tabulates a Filter's windows for the separable microkernels.
#pragma once

#include "tessera/image/filter.h"
#include "tessera/simd/image/microkernels.h"
#include "tessera/tensor/arena.h"

namespace tessera::image {

/// Builds the tables of one axis, for any ROI of a frame.
class SeparableTapBuilder {
 public:
  SeparableTapBuilder(const ResizeProblem& problem, Filter::Direction direction) noexcept;

  /// What build_taps() allocates, for float or int16_t.
  template <typename T>
  size_t get_tap_bytes() const noexcept {
    return Arena::get_bytes<simd::Taps<T>>(pixel_count_) + Arena::get_bytes<T>(max_weight_count_);
  }
  /// What build_blends() allocates.
  size_t get_blend_bytes() const noexcept;
  /// What both need of the arena after their tables, while they run.
  size_t get_temporary_bytes() const noexcept { return Arena::get_bytes<float>(sample_count_ + 2); }

  /// These return one entry for each of the filter's pixels.
  template <typename T>
  const simd::Taps<T>* build_taps(const Filter& filter, Arena& arena) const noexcept;
  const simd::RowBlends* build_blends(const Filter& filter, Arena& arena) const noexcept;

 private:
  /// Each sign of each window may have a tap with no partner.
  int64_t get_max_blend_count() const noexcept { return max_weight_count_ / 2 + pixel_count_; }

  bool is_horizontal_;
  int64_t sample_count_;
  int64_t pixel_count_;
  /// Of all windows together.
  int64_t max_weight_count_;
};

}  // namespace tessera::image
