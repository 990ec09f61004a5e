#pragma once

#include <cstdint>
#include <vector>

namespace tessera::simd {

/// One loop of a nest, with its strides in the source and the destination.
struct Loop {
  int64_t extent = 1;
  int64_t source = 0;
  int64_t destination = 0;

  bool is_contiguous_with(const Loop& inner) const noexcept {
    return source == inner.source * inner.extent && destination == inner.destination * inner.extent;
  }
};

/// Joins each of `loops`, which are innermost first, to the one inside it if it
/// is_contiguous_with() that.
template <typename AnyLoop>
std::vector<AnyLoop> join_loops(const std::vector<AnyLoop>& loops) {
  std::vector<AnyLoop> result;
  for (const AnyLoop& loop : loops) {
    if (!result.empty() && loop.is_contiguous_with(result.back())) {
      result.back().extent *= loop.extent;
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

}  // namespace tessera::simd
