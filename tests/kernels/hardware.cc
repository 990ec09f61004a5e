#include "tessera/simd/hardware.h"

#include "support/suite.h"

using namespace tessera;

TEST(cache_conflicts_follow_the_geometry) {
  const simd::CacheGeometry eight_ways;
  const simd::CacheGeometry cortex_a76{64 << 10, 4};
  EXPECT(eight_ways.has_cache_conflict(4096, 16) && !eight_ways.has_cache_conflict(4096, 8));
  EXPECT(!cortex_a76.has_cache_conflict(4096, 16) && cortex_a76.has_cache_conflict(16384, 8));
  EXPECT(!eight_ways.has_cache_conflict(4160, 64));
}
