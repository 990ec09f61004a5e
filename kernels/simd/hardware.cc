#include "tessera/simd/hardware.h"

#include <sys/auxv.h>

#include <fstream>
#include <numeric>
#include <vector>

#include "tessera/simd/target.h"

namespace tessera::simd {
namespace {

std::string_view forced_kernel_name;

/// sysconf() reports no cache sizes on Arm. On big.LITTLE systems, CPU 0 is normally a small core.
CacheGeometry read_cache_geometry() {
  CacheGeometry cache;
  for (int index = 0;; ++index) {
    const auto read_attribute = [&]<typename T>(const char* name, T value) {
      std::ifstream(text::concat("/sys/devices/system/cpu/cpu0/cache/index", index, '/', name)) >>
          value;
      return value;
    };
    const int level = read_attribute("level", 0);
    if (level == 0) return cache;
    const int64_t bytes = read_attribute("size", int64_t{0}) << 10;
    if (bytes == 0 || read_attribute("type", std::string()) == "Instruction") continue;
    if (level == 2) cache.l2_bytes = bytes;
    if (level == 3) cache.l3_bytes = bytes;
    // The size and the associativity are meaningful only together.
    if (const int ways = read_attribute("ways_of_associativity", 0); level == 1 && ways > 0) {
      cache.l1_bytes = bytes;
      cache.l1_ways = ways;
    }
  }
}

bool detect_rdm() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDRDM) != 0;
#else
  return false;
#endif
}

}  // namespace

bool CacheGeometry::has_cache_conflict(int64_t stride, int64_t row_count) const noexcept {
  return row_count * std::gcd(stride, get_way_bytes()) > l1_bytes;
}

bool CacheGeometry::has_cache_conflict(std::span<const int64_t> row_offsets) const {
  std::vector<int> line_counts(get_way_bytes() / cache_line);
  return std::ranges::any_of(row_offsets, [&](int64_t offset) {
    const uint64_t line = static_cast<uint64_t>(offset + cache_line / 2) / cache_line;
    return ++line_counts[line % line_counts.size()] > l1_ways;
  });
}

CacheLevel HardwareConfig::find_cache_level(int64_t bytes) const noexcept {
  // Prefetching was not measured below 1 MiB, and one core seldom gets more than 8 MiB of an L3.
  if (bytes < std::max<int64_t>(l2_bytes, 1 << 20)) return CacheLevel::l2;
  return bytes <= std::min<int64_t>(l3_bytes, 8 << 20) ? CacheLevel::l3 : CacheLevel::memory;
}

std::string HardwareConfig::to_string() const {
  return text::concat(target, ", L1 ", l1_bytes >> 10, " KiB in ", l1_ways, " ways, L2 ",
                      l2_bytes >> 10, " KiB, L3 ", l3_bytes >> 10, " KiB");
}

HardwareConfig get_hardware_config() {
  static const CacheGeometry cache = read_cache_geometry();
  const std::string_view target = current_target();
  const int64_t vector_bytes = target == "avx512" ? 64 : target == "avx2" ? 32 : 16;
  return {cache,        target,
          vector_bytes, vector_bytes > 16 || target == "neon",
          detect_rdm(), forced_kernel_name};
}

void force_kernel(std::string_view name) noexcept { forced_kernel_name = name; }

}  // namespace tessera::simd
