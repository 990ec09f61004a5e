#include "tessera/image/separable_taps.h"

#include <utility>

namespace tessera::image {
namespace {

constexpr int coarse_unit = 16384;

/// Calls visit(index, weight) with multiples of 1 / `unit`. It rounds the running total, so that
/// they still add up to 1.
template <typename Visit>
void round_weights(std::span<const float> weights, int unit, const Visit& visit) {
  double total = 0;
  int assigned = 0;
  for (int32_t index = 0; const float weight : weights) {
    total += weight;
    // The offset keeps what is truncated above zero.
    const int rounded_total = static_cast<int>(total * unit + (unit + 0.5)) - unit;
    visit(index++, rounded_total - std::exchange(assigned, rounded_total));
  }
}

struct RowTap {
  int32_t row = 0;
  int weight = 0;
};

/// The weights have the same sign, and only the second may be 0.
simd::RowBlend make_row_blend(RowTap first, RowTap second) {
  const auto weight = static_cast<int16_t>(first.weight + second.weight);
  int share = static_cast<int>(512.0F * static_cast<float>(second.weight) / weight + 1) / 2;
  // A share of 256 does not fit a byte, so a lone row is taken twice.
  if (share % 256 == 0) {
    first.row = second.row = share == 0 ? first.row : second.row;
    share = 128;
  }
  const auto first_share = static_cast<uint8_t>(256 - share);
  const auto second_share = static_cast<uint8_t>(share);
  return {{first.row, second.row},
          {first_share, second_share, first_share, second_share},
          {weight, weight}};
}

}  // namespace

SeparableTapBuilder::SeparableTapBuilder(const ResizeProblem& problem,
                                         Filter::Direction direction) noexcept
    : is_horizontal_(direction == Filter::Direction::horizontal),
      sample_count_(is_horizontal_ ? problem.input.width : problem.input.height),
      pixel_count_(is_horizontal_ ? problem.get_unrotated_size().width
                                  : problem.get_unrotated_size().height) {
  // The most windows that a sample is in, where the image is reduced.
  const int64_t overlap = problem.interpolation == Interpolation::antialias_bicubic ? 4 : 2;
  max_weight_count_ = overlap * sample_count_ + 5 * (pixel_count_ + 2);
}

size_t SeparableTapBuilder::get_blend_bytes() const noexcept {
  return Arena::get_bytes<simd::RowBlends>(pixel_count_) +
         Arena::get_bytes<simd::RowBlend>(get_max_blend_count());
}

template <typename T>
const simd::Taps<T>* SeparableTapBuilder::build_taps(const Filter& filter,
                                                     Arena& arena) const noexcept {
  auto* const taps = arena.allocate<simd::Taps<T>>(filter.get_size());
  auto* weights = arena.allocate<T>(max_weight_count_);
  for (int64_t pixel = 0; pixel < filter.get_size(); ++pixel) {
    Filter::Window window{};
    if constexpr (std::is_same_v<T, float>) {
      window = filter.get_window(pixel, weights);
    } else {
      auto* const reals = arena.allocate<float>(0);
      window = filter.get_window(pixel, reals);
      const bool is_fine = is_horizontal_ && window.count > simd::max_coarse_taps;
      round_weights({reals, reals + window.count}, is_fine ? 2 * coarse_unit : coarse_unit,
                    [&](int32_t index, int weight) { weights[index] = static_cast<T>(weight); });
    }
    taps[pixel] = {window.first, window.count, weights};
    weights += window.count;
  }
  return taps;
}

template const simd::Taps<float>* SeparableTapBuilder::build_taps(const Filter&,
                                                                  Arena&) const noexcept;
template const simd::Taps<int16_t>* SeparableTapBuilder::build_taps(const Filter&,
                                                                    Arena&) const noexcept;

const simd::RowBlends* SeparableTapBuilder::build_blends(const Filter& filter,
                                                         Arena& arena) const noexcept {
  auto* const rows = arena.allocate<simd::RowBlends>(filter.get_size());
  auto* next = arena.allocate<simd::RowBlend>(get_max_blend_count());
  auto* const reals = arena.allocate<float>(0);
  for (int64_t pixel = 0; pixel < filter.get_size(); ++pixel) {
    const Filter::Window window = filter.get_window(pixel, reals);
    const simd::RowBlend* const first = next;
    // For each sign, the tap that waits for a partner.
    std::array<RowTap, 2> unpaired{};
    round_weights({reals, reals + window.count}, coarse_unit, [&](int32_t index, int weight) {
      if (weight == 0) return;
      const RowTap tap{window.first + index, weight};
      RowTap& partner = unpaired[weight < 0];
      if (partner.weight == 0) {
        partner = tap;
      } else {
        *next++ = make_row_blend(std::exchange(partner, {}), tap);
      }
    });
    for (const RowTap& tap : unpaired) {
      if (tap.weight != 0) *next++ = make_row_blend(tap, {});
    }
    std::construct_at(rows + pixel, first, next - first);
  }
  return rows;
}

}  // namespace tessera::image
