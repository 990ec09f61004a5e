#pragma once

#include <bit>

#include "tessera/image/geometry.h"

namespace tessera::image {

/// Which samples of one component, along one axis, make each content pixel of an image. Pixels are
/// in the upright image's order, so their samples descend along a flipped axis.
class Filter {
 public:
  enum class Direction : uint8_t { horizontal, vertical };

  /// Sample `first`, and the next one with `weight`, which is 0 at the edge.
  struct Pair {
    int32_t first;
    float weight;
  };

  /// Samples `first` and on.
  struct Window {
    int32_t first;
    int32_t count;
  };

  Filter(const ResizeProblem& problem, const ImageGeometry& geometry,
         const PixelFormat::Component& component, Direction direction) noexcept;

  /// The content pixels.
  int64_t get_size() const noexcept { return size_; }
  bool is_flipped() const noexcept { return is_flipped_; }
  /// Calls visit(pixel, pair) for each pixel. Only where no window has more than two samples.
  template <typename Visit>
  void for_each_pair(const Visit& visit) const noexcept {
    // ROIs do this on every frame, so the usual filter has a loop that the compiler vectorises: it
    // has 32-bit integers, no branch, and a copy of the filter that no store can alias.
    if (const Filter filter = *this; interpolation_ == Interpolation::bilinear) {
      for (int32_t pixel = 0; pixel < static_cast<int32_t>(filter.size_); ++pixel)
        visit(pixel, filter.get_bilinear_pair(pixel));
    } else {
      for (int64_t pixel = 0; pixel < size_; ++pixel) visit(pixel, get_pair(pixel));
    }
  }
  /// Writes the weights, which add up to 1.
  Window get_window(int64_t pixel, float* weights) const noexcept;

  /// The samples from one pixel to the next.
  double get_step() const noexcept { return step_; }

 private:
  /// In samples, with sample i's own centre at i.
  double get_center(int32_t pixel) const noexcept {
    return start_ + (static_cast<double>(first_pixel_) + pixel) * advance_;
  }
  /// For values above -65536, without a call to floor().
  static int32_t floor_to_integer(double value) noexcept {
    return static_cast<int32_t>(value + 65536) - 65536;
  }
  /// Keeps every second sample, from `first`.
  void restrict_to_lattice(int64_t first) noexcept;
  Pair clamp_pair(int32_t first, double weight) const noexcept {
    const auto minimum = static_cast<int32_t>(minimum_);
    const auto maximum = static_cast<int32_t>(maximum_);
    const int32_t inside_mask = -((first >= minimum) & (first < maximum));
    const auto weight_bits = std::bit_cast<int32_t>(static_cast<float>(weight));
    // The bits of a negative weight are a negative integer.
    return {std::min(std::max(first, minimum), maximum),
            std::bit_cast<float>(std::max(weight_bits, 0) & inside_mask)};
  }
  Pair get_bilinear_pair(int32_t pixel) const noexcept {
    const double position = get_center(pixel);
    const int32_t first = floor_to_integer(position);
    return clamp_pair(first, position - first);
  }
  Pair get_pair(int64_t pixel) const noexcept;
  Pair get_opencv_area_pair(int64_t pixel) const noexcept;
  /// As OpenCV does: `kernel` takes a distance in samples, and the edge samples are repeated.
  template <typename Kernel>
  Window compute_extended_window(int64_t pixel, double radius, const Kernel& kernel,
                                 float* weights) const noexcept;
  /// As Pillow does: a reduction widens `kernel`, and the window ends at the edges.
  template <typename Kernel>
  Window compute_antialiased_window(int64_t pixel, double radius, const Kernel& kernel,
                                    float* weights) const noexcept;

  Interpolation interpolation_;
  bool is_subsampled_;
  /// Whether the upright image runs backwards along this axis.
  bool is_flipped_;
  /// OpenCV's area filter has only two taps, on both axes, if either is enlarged.
  bool enlarges_;
  int64_t size_;
  /// The first content pixel, and the number of all of them, in the resized picture.
  int64_t first_pixel_;
  int64_t pixels_;
  double start_;
  /// The samples from one pixel to the next, and the same with the sign of their direction.
  double step_;
  double advance_;
  /// The samples that may be read.
  int64_t minimum_;
  int64_t maximum_;
};

}  // namespace tessera::image
