#pragma once

#include <cstdint>

namespace tessera {

/// One share of a job. Running parts 0 to count - 1, in any order or at once, does all of it.
/// They use the same workspace, and `count` is at most the Plan's parts().
struct Part {
  int index = 0;
  int count = 1;

  /// This part's share of `total` items is begin(total) up to end(total).
  int64_t begin(int64_t total) const noexcept { return total * index / count; }
  int64_t end(int64_t total) const noexcept { return total * (index + 1) / count; }
};

}  // namespace tessera
