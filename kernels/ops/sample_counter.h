// The table of histogram kernels.
#pragma once

#include <memory>

#include "tessera/ops/bins.h"
#include "tessera/ops/histogram.h"
#include "tessera/simd/kernel_table.h"

namespace tessera::ops::histogram {

struct CountProblem {
  Bins bins;
  Type type;
  /// In each channel of each cell.
  int64_t sample_count;
};

/// Accumulates the samples of one channel in a table of words, which start at zero.
class SampleCounter {
 public:
  /// The most that one call of add_samples() takes.
  static constexpr int64_t chunk_bytes = simd::ByteCounter::max_count;

  virtual ~SampleCounter() = default;
  virtual void add_samples(const std::byte* samples, size_t count,
                           uint32_t* table) const noexcept = 0;
  /// Writes an int32 for each bin, at any address. It may overwrite `table`.
  virtual Outliers write_counts(uint32_t* table, std::byte* counts) const noexcept = 0;

  size_t table_words = 0;
  /// How many channels to count in one pass over the input.
  int64_t max_group_size = 4;
  /// Of one sample. See PlanImpl::cost.
  int64_t sample_cost = 32;
  /// Whether add_samples() reads nothing past its samples, and needs no alignment.
  bool reads_in_place = false;
};

using CountKernel = simd::KernelEntry<CountProblem, std::unique_ptr<SampleCounter>>;
simd::KernelTable<CountKernel> get_count_kernels();

/// `counts` may be at any address.
void add_to_count(std::byte* counts, size_t index, uint32_t addend) noexcept;

}  // namespace tessera::ops::histogram
