#include "tessera/tensor/shape.h"

#include <algorithm>
#include <vector>

#include "tessera/tensor/error.h"

namespace tessera {

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw_error("the size ", a, " x ", b, " overflows");
  return product;
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw_error("the size ", a, " + ", b, " overflows");
  return sum;
}

Shape::Shape(std::span<const int64_t> extents) : rank_(extents.size()) {
  if (rank_ > max_dimensions) throw_error("rank ", rank_, " is past the limit of ", max_dimensions);
  std::ranges::copy(extents, extents_.begin());
  for (const int64_t extent : extents) {
    if (extent < 1)
      throw_error("shape ", *this, " has a dimension of ", extent, "; the least is 1");
    if (__builtin_mul_overflow(elements_, extent, &elements_)) {
      throw_error("the size of shape ", *this, " overflows");
    }
  }
}

size_t Shape::least_rank() const noexcept {
  return end() - std::find_if(begin(), end(), [](int64_t extent) { return extent != 1; });
}

Shape Shape::with_rank(size_t rank) const {
  if (rank < least_rank()) throw_error("shape ", *this, " does not fit ", rank, " axes");
  std::vector<int64_t> extents(rank, 1);
  std::copy_backward(end() - least_rank(), end(), extents.end());
  return Shape(extents);
}

std::string Shape::to_string() const { return text::join(*this, "x"); }

IndexEnumerator& IndexEnumerator::operator++() noexcept {
  --left_;
  for (size_t axis = shape_.rank(); axis-- > 0;) {
    if (++index_[axis] < shape_[axis]) break;
    index_[axis] = 0;
  }
  return *this;
}

}  // namespace tessera
