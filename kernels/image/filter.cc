#include "tessera/image/filter.h"

#include <cmath>
#include <numeric>

namespace tessera::image {
namespace {

constexpr double opencv_cubic_parameter = -0.75;
constexpr float pillow_cubic_parameter = -0.5;
constexpr double negligible = 1e-9;

/// As std::max(value, 0), in a form that GCC vectorises.
template <typename T>
T clamp_to_positive(T value) {
  return (value + std::abs(value)) / 2;
}

/// Keys's kernel, with its parameter `a`: the outer cubic, plus a correction within a distance
/// of 1.
template <typename T>
T evaluate_cubic(T distance, T a) {
  const T x = std::abs(distance);
  const T outer = clamp_to_positive(2 - x);
  const T inner = clamp_to_positive(1 - x);
  return a * (x - 1) * outer * outer + (2 * x + (1 + 4 * a)) * inner * inner;
}

void normalize_weights(std::span<float> weights, double total) {
  const double factor = 1 / total;
  for (float& weight : weights)
    weight = weights.size() == 1 ? 1 : static_cast<float>(weight * factor);
}

}  // namespace

Filter::Filter(const ResizeProblem& problem, const ImageGeometry& geometry,
               const PixelFormat::Component& component, Direction direction) noexcept
    : interpolation_(problem.interpolation),
      enlarges_(geometry.scaled_rect.width > geometry.source.width ||
                geometry.scaled_rect.height > geometry.source.height) {
  const bool is_horizontal = direction == Direction::horizontal;
  const auto start = is_horizontal ? &Rect::x : &Rect::y;
  const auto length = is_horizontal ? &Rect::width : &Rect::height;
  const PixelFormat& format = *problem.input.format;
  const int shift = format.is_bayer() ? 0 : is_horizontal ? component.x_shift : component.y_shift;
  const Colorimetry& colorimetry = problem.input.colorimetry;
  const bool is_cosited = is_horizontal ? colorimetry.cosited_x == true : colorimetry.cosited_y;
  const OrientationSteps steps = decompose_orientation(problem.input.orientation);
  is_flipped_ = is_horizontal ? steps.flips_x : steps.flips_y;

  is_subsampled_ = shift > 0 || format.is_bayer();
  size_ = geometry.content_rect.*length;
  first_pixel_ = geometry.content_rect.*start - geometry.scaled_rect.*start;
  pixels_ = geometry.scaled_rect.*length;
  const double luma_step = static_cast<double>(geometry.source.*length) / pixels_;
  const double first_center = is_flipped_ ? geometry.source.*length - luma_step / 2 : luma_step / 2;
  const double luma_start = geometry.source.*start + first_center - 0.5;
  const double factor = 1 << shift;
  step_ = luma_step / factor;
  start_ = is_cosited ? luma_start / factor : (luma_start + 0.5) / factor - 0.5;
  // A region's chroma is that of the whole picture, as if it had been converted first.
  const Rect bounds = is_subsampled_ ? problem.input.visible() : geometry.source;
  minimum_ = bounds.*start >> shift;
  maximum_ = (bounds.*start + bounds.*length - 1) >> shift;
  if (is_horizontal) {
    if (format.is_bayer()) restrict_to_lattice(component.offset / format.sample_bytes());
  } else if (const RowSelection rows(problem.input, component); rows.step > 1) {
    restrict_to_lattice(rows.first);
  }
  advance_ = is_flipped_ ? -step_ : step_;
}

void Filter::restrict_to_lattice(int64_t first) noexcept {
  is_subsampled_ = true;
  start_ = (start_ - first) / 2;
  step_ /= 2;
  // A source of one row or column may have no sample in the lattice, and then takes the adjacent
  // one.
  maximum_ = std::max<int64_t>(maximum_ - first, 0) / 2;
  minimum_ = std::min(ceil_div(minimum_ - first, 2), maximum_);
}

Filter::Pair Filter::get_pair(int64_t pixel) const noexcept {
  if (interpolation_ == Interpolation::area) {
    std::array<float, 4> weights{};
    const int32_t first = get_window(pixel, weights.data()).first;
    return {first, weights[1]};
  }
  // A centre on the edge between two samples takes the later one in the upright image, whatever its
  // last bits are.
  if (interpolation_ == Interpolation::nearest)
    return clamp_pair(floor_to_integer(get_center(pixel) + 0.5 + (is_flipped_ ? -1e-9 : 1e-9)), 0);
  return get_bilinear_pair(pixel);
}

Filter::Pair Filter::get_opencv_area_pair(int64_t pixel) const noexcept {
  const double gain = static_cast<double>(pixels_) / (maximum_ - minimum_ + 1);
  const int64_t at = first_pixel_ + pixel;
  const auto first = static_cast<int64_t>(at * (1 / gain));
  const auto excess = static_cast<float>((at + 1) - (first + 1) * gain);
  const float weight = excess <= 0 ? 0 : excess - std::floor(excess);
  if (!is_flipped_) return clamp_pair(minimum_ + first, weight);
  return weight == 0 ? clamp_pair(maximum_ - first, 0)
                     : clamp_pair(maximum_ - first - 1, 1 - weight);
}

template <typename Kernel>
Filter::Window Filter::compute_extended_window(int64_t pixel, double radius, const Kernel& kernel,
                                               float* weights) const noexcept {
  const double position = get_center(pixel);
  int64_t first = floor_to_integer(position - radius);
  int64_t last = floor_to_integer(position + radius) + 1;
  while (first < last && std::abs(kernel(first - position)) < negligible) ++first;
  while (first < last && std::abs(kernel(last - position)) < negligible) --last;
  const int64_t low = std::clamp(first, minimum_, maximum_);
  const int64_t count = std::clamp(last, minimum_, maximum_) - low + 1;
  std::fill_n(weights, count, 0.0F);
  double total = 0;
  for (int64_t sample = first; sample <= last; ++sample) {
    const double weight = kernel(sample - position);
    weights[std::clamp(sample, minimum_, maximum_) - low] += static_cast<float>(weight);
    total += weight;
  }
  normalize_weights({weights, weights + count}, total);
  return {static_cast<int32_t>(low), static_cast<int32_t>(count)};
}

template <typename Kernel>
Filter::Window Filter::compute_antialiased_window(int64_t pixel, double radius,
                                                  const Kernel& kernel,
                                                  float* weights) const noexcept {
  // A pixel can lie further outside a field or a Bayer lattice, where the weights that are left of
  // a cubic filter add up to nearly 0.
  const double position = std::clamp(get_center(pixel), minimum_ - 0.5, maximum_ + 0.5);
  const double scale = std::max(step_, 1.0);
  const double reach = radius * scale - negligible;
  const int64_t first = std::max<int64_t>(floor_to_integer(position - reach) + 1, minimum_);
  const auto count = static_cast<int32_t>(
      std::min<int64_t>(floor_to_integer(position + reach), maximum_) - first + 1);
  const auto offset = static_cast<float>(first - position);
  const auto inverse_scale = static_cast<float>(1 / scale);
  for (int32_t index = 0; index < count; ++index)
    weights[index] = kernel((offset + static_cast<float>(index)) * inverse_scale);
  normalize_weights({weights, weights + count}, std::reduce(weights, weights + count, 0.0));
  return {static_cast<int32_t>(first), count};
}

Filter::Window Filter::get_window(int64_t pixel, float* weights) const noexcept {
  if (interpolation_ == Interpolation::bicubic) {
    return compute_extended_window(
        pixel, 2, [](double x) { return evaluate_cubic(x, opencv_cubic_parameter); }, weights);
  }
  if (interpolation_ == Interpolation::antialias) {
    return compute_antialiased_window(
        pixel, 1, [](float x) { return clamp_to_positive(1 - std::abs(x)); }, weights);
  }
  if (interpolation_ == Interpolation::antialias_bicubic) {
    return compute_antialiased_window(
        pixel, 2, [](float x) { return evaluate_cubic(x, pillow_cubic_parameter); }, weights);
  }
  const bool is_area = interpolation_ == Interpolation::area;
  if (is_area && (is_subsampled_ || !enlarges_)) {
    const auto get_coverage = [&](double x) {
      return std::max(std::min(x + 0.5, step_ / 2) - std::max(x - 0.5, -step_ / 2), 0.0) / step_;
    };
    return compute_extended_window(pixel, step_ / 2 + 0.5, get_coverage, weights);
  }
  const Pair taps = is_area ? get_opencv_area_pair(pixel) : get_pair(pixel);
  weights[0] = 1 - taps.weight;
  weights[1] = taps.weight;
  return {taps.first, taps.weight > 0 ? 2 : 1};
}

}  // namespace tessera::image
