#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "tessera/tensor/error.h"

namespace tessera {

/// These throw an Error where the result does not fit 64 bits.
TESSERA_API int64_t checked_product(int64_t a, int64_t b);
TESSERA_API int64_t checked_sum(int64_t a, int64_t b);

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

/// The extents of a tensor's axes, outermost first. Each is at least 1, and their product fits.
class TESSERA_API Shape {
 public:
  static constexpr size_t max_dimensions = 8;

  Shape() = default;
  explicit Shape(std::span<const int64_t> extents);
  Shape(std::initializer_list<int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}

  size_t rank() const noexcept { return rank_; }
  int64_t operator[](size_t axis) const noexcept { return extents_[axis]; }
  int64_t elements() const noexcept { return elements_; }
  const int64_t* begin() const noexcept { return extents_.data(); }
  const int64_t* end() const noexcept { return extents_.data() + rank_; }

  /// The rank without leading axes of 1.
  size_t least_rank() const noexcept;
  /// The same tensor with leading axes of 1 added or dropped. Throws below least_rank().
  Shape with_rank(size_t rank) const;
  /// Such as "1x640x640x3".
  std::string to_string() const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, max_dimensions> extents_{};
  size_t rank_ = 0;
  int64_t elements_ = 1;
};

/// One number for each axis: a position, or strides.
using Index = std::array<int64_t, Shape::max_dimensions>;

/// Iterates over a shape in row-major order: `for (const Index& index : IndexEnumerator(shape))`.
class TESSERA_API IndexEnumerator {
 public:
  explicit IndexEnumerator(const Shape& shape) noexcept : shape_(shape), left_(shape.elements()) {}

  IndexEnumerator begin() const noexcept { return *this; }
  static std::default_sentinel_t end() noexcept { return {}; }
  const Index& operator*() const noexcept { return index_; }
  IndexEnumerator& operator++() noexcept;
  bool operator==(std::default_sentinel_t) const noexcept { return left_ == 0; }

 private:
  Shape shape_;
  Index index_{};
  int64_t left_;
};

}  // namespace tessera
