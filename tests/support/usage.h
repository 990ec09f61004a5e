// What this process holds, for tests of leaks.
#pragma once

#include <malloc.h>

#include <filesystem>
#include <functional>

#include "support/suite.h"

namespace tessera::test {

inline int64_t count_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

/// Fails if the heap or the count of descriptors grows. The first tenth of the turns may fill
/// pools and caches.
inline void expect_no_growth(std::string_view what, int iteration_count,
                             const std::function<void(int)>& iteration) {
  // A leak of the smallest block on each of a thousand turns is twice this.
  constexpr int64_t tolerance = 14 << 10;
  const auto heap_bytes = [] { return int64_t(mallinfo2().uordblks + mallinfo2().hblkhd); };
  for (int index = 0; index < iteration_count / 10; ++index) iteration(index);
  const int64_t descriptors = count_descriptors();
  const int64_t before = heap_bytes();
  for (int index = iteration_count / 10; index < iteration_count; ++index) iteration(index);
  const int64_t growth = heap_bytes() - before;
  EXPECT(growth < tolerance, what, " grew by ", growth, " bytes");
  EXPECT(count_descriptors() == descriptors, what);
}

}  // namespace tessera::test
