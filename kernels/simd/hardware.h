// All that planning code knows about the machine, and the thresholds that it is tuned with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tessera::simd {

// Vector loops need these four as immediates.
inline constexpr int64_t cache_line = 64;
/// How far a loop prefetches along one of many streams, and along one of a few.
inline constexpr int64_t short_prefetch_bytes = 256;
inline constexpr int64_t long_prefetch_bytes = 512;
/// The minimum distance, in useful bytes, for a prefetch that skips the gaps between rows.
inline constexpr int64_t gap_prefetch_bytes = 1536;

/// The defaults apply where Linux does not report a cache.
struct CacheGeometry {
  int64_t l1_bytes = 32 << 10;
  int64_t l1_ways = 8;
  int64_t l2_bytes = 1 << 20;
  int64_t l3_bytes = 8 << 20;

  /// Addresses that differ by a multiple of this map to the same set of the L1 cache.
  int64_t get_way_bytes() const noexcept { return l1_bytes / l1_ways; }
  /// Whether one line from each of several rows would overfill a set of the L1 cache.
  bool has_cache_conflict(int64_t stride, int64_t row_count) const noexcept;
  bool has_cache_conflict(std::span<const int64_t> row_offsets) const;
};

/// Where a job's data is expected to be when the job starts.
enum class CacheLevel : uint8_t { l2, l3, memory };

/// A Plan reads one HardwareConfig, and passes it to all of its planning code.
struct HardwareConfig : CacheGeometry {
  /// One of targets().
  std::string_view target;
  int64_t vector_bytes;
  bool has_fused_multiply_add;
  /// Armv8.1's `sqrdmlah`, which Cortex-A53 and A72 lack.
  bool has_rdm;
  /// If not empty, select_kernel() prefers the entry with this name. See force_kernel().
  std::string_view forced_kernel = {};

  // Working sets shrink with a small cache. They were not measured above these sizes.
  int64_t l1_block_bytes = std::min<int64_t>(l1_bytes, 32 << 10);
  int64_t l2_block_bytes = std::min<int64_t>(l2_bytes / 2, 256 << 10);
  /// A block that is copied, and a block that is converted in scratch memory.
  int64_t copy_block_bytes = l1_block_bytes / 2;
  int64_t staged_block_bytes = l1_block_bytes / 4;
  /// The image rows that wait between two stages.
  int64_t band_bytes = l1_block_bytes * 3 / 8;
  /// The pixels in a band of two-tap rows. The stores of a short band drain while the next band is
  /// resampled.
  int64_t band_pixels = 1024;

  /// The run lengths at which a block stops growing. Each block kernel uses those that suit it.
  int64_t short_run_bytes = 128;
  int64_t medium_run_bytes = 256;
  int64_t long_run_bytes = 512;
  int64_t max_run_bytes = 1024;
  /// A transposed matrix of this size no longer fits the L1 cache beside its destination.
  int64_t large_matrix_bytes = 30000;
  /// The rows that the hardware prefetcher follows without help.
  int64_t prefetch_stream_count = 8;
  /// How many steps ahead an encoder prefetches, if its source is cached and if it is not.
  int64_t near_prefetch_steps = 6;
  int64_t far_prefetch_steps = 40;

  /// The maximum ratio of computed lanes to useful ones, for a short run that is converted in
  /// place.
  double max_lane_waste = vector_bytes == 64 ? 2.7 : 1.15;
  /// The factor on the estimated cost of two copies through scratch memory.
  double two_pass_penalty = 1.25;
  /// Counting all 256 byte values and binning them afterwards pays from this many samples.
  int64_t min_byte_count_samples = 2048;
  /// The bytes that a plain copy moves in the time of one output element, for each kind of work.
  int64_t unscaled_element_cost = 3;
  int64_t resampled_element_cost = 320 / vector_bytes;
  /// Waking a thread takes longer than a part whose cost is below this.
  int64_t min_part_cost = 4 << 20;

  CacheLevel find_cache_level(int64_t bytes) const noexcept;
  /// Such as "avx2, L1 32 KiB in 8 ways, L2 512 KiB, L3 32768 KiB", for logs.
  std::string to_string() const;
};

/// For the current target.
HardwareConfig get_hardware_config();

/// For tests: later Plans select the kernel `name` wherever it supports their problem. An empty
/// name restores the normal selection. The text must outlive its use, and no other thread may be
/// building a Plan.
void force_kernel(std::string_view name) noexcept;

}  // namespace tessera::simd
