#include "tessera/ops/bins.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"
#include "tessera/tensor/shape.h"

namespace tessera::ops::histogram {
namespace {

constexpr double max_float = std::numeric_limits<float>::max();

/// The next value that a sample can have, up or down.
float get_adjacent_value(float value, float direction, Type type) {
  return type == Type::float32 ? std::nextafter(value, direction * INFINITY) : value + direction;
}

}  // namespace

void Bins::validate(int64_t count, std::array<double, 2> range) {
  const auto [low, high] = range;
  if (count < 1 || count > limits::bins) {
    throw_error("bins=", count, " is outside the limits of 1 to ", limits::bins);
  }
  if (!(low < high && std::max(-low, high) <= max_float / 2)) {
    throw_error("range=", low, ",", high, " must be two finite numbers, the lower first");
  }
}

Bins::Bins(int64_t count, std::array<double, 2> range, double margin, Type type, int shift,
           const simd::HardwareConfig& hardware)
    : type_(type), estimate_(simd::get_bin_estimator(type, hardware)) {
  validate(count, range);
  const auto [low, high] = range;
  // NumPy compares float32 with edges rounded to float32, and integers with doubles.
  const bool is_real = type == Type::float32;
  const auto clamp_edge = [](double edge) { return std::clamp(edge, -0x1p17, 0x1p17); };
  const double width = (high - low) / count;
  double previous = -INFINITY;
  for (int64_t bin = 0; bin <= count; ++bin) {
    double edge = bin == count ? high : bin * width + low;
    if (is_real) edge = static_cast<float>(edge);
    if (edge <= previous)
      throw_error("range=", low, ",", high, " is too narrow for ", count, " bins");
    previous = edge;
    starts_.push_back(is_real ? edge : std::ceil(clamp_edge(edge)));
  }
  // The last bin includes its upper edge.
  const float maximum = is_real ? high + margin : std::floor(clamp_edge(high));
  if (is_real) starts_[0] = low - margin;
  starts_.back() = get_adjacent_value(maximum, 1, type);
  mapping_ = {.minimum = starts_[0],
              .maximum = maximum,
              .origin = static_cast<float>(low),
              .scale = static_cast<float>(std::min(1 / width, max_float)),
              .bins = static_cast<int32_t>(count),
              .shift = shift};
  is_exact_ = are_estimates_exact(hardware);
}

int32_t Bins::find_bin(float value) const noexcept {
  if (value < mapping_.minimum) return count() + simd::below_bin;
  if (value > mapping_.maximum) return count() + simd::above_bin;
  if (std::isnan(value)) return count() + simd::nan_bin;
  return std::ranges::upper_bound(starts_, value) - starts_.begin() - 1;
}

// Estimates never fall as values rise, so they are right throughout if right at each bin's ends.
bool Bins::are_estimates_exact(const simd::HardwareConfig& hardware) const {
  std::vector<float> ends;
  std::vector<int32_t> expected;
  for (int32_t bin = 0; bin < count(); ++bin) {
    if (starts_[bin] == starts_[bin + 1]) continue;
    ends.insert(ends.end(), {starts_[bin], get_adjacent_value(starts_[bin + 1], -1, type_)});
    expected.insert(expected.end(), 2, bin);
  }
  ends.resize(round_up(ends.size(), 16));
  std::vector<int32_t> estimates(ends.size());
  simd::get_bin_estimator(Type::float32, hardware)(
      mapping_, reinterpret_cast<const std::byte*>(ends.data()), ends.size(), estimates.data());
  return std::equal(expected.begin(), expected.end(), estimates.begin());
}

template <typename T>
void Bins::correct_bins(const std::byte* samples, size_t size, int32_t* bins) const noexcept {
  const int32_t outside = count();
  const float unit = 1.0F / (1 << mapping_.shift);
  for (size_t at = 0; at < size; ++at) {
    const int32_t bin = bins[at];
    // The low bits that a shift drops cannot carry a value across a whole-numbered start.
    const float value = reinterpret_cast<const T*>(samples)[at] * unit;
    if (bin < outside && (value < starts_[bin] || value >= starts_[bin + 1])) {
      bins[at] = find_bin(std::is_integral_v<T> ? std::floor(value) : value);
    }
  }
}

void Bins::find_bins(const std::byte* samples, size_t size, int32_t* bins) const noexcept {
  estimate_(mapping_, samples, size, bins);
  if (is_exact_) return;
  if (type_ == Type::int8) correct_bins<int8_t>(samples, size, bins);
  if (type_ == Type::uint8) correct_bins<uint8_t>(samples, size, bins);
  if (type_ == Type::int16) correct_bins<int16_t>(samples, size, bins);
  if (type_ == Type::uint16) correct_bins<uint16_t>(samples, size, bins);
  if (type_ == Type::float32) correct_bins<float>(samples, size, bins);
}

}  // namespace tessera::ops::histogram
