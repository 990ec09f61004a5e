#include "tessera/ops/sample_counter.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "tessera/tensor/shape.h"

namespace tessera::ops::histogram {
namespace {

/// Counts each of the 256 bytes, and bins those counts at the end.
class ByteValueCounter final : public SampleCounter {
 public:
  ByteValueCounter(const CountProblem& problem, const simd::HardwareConfig& hardware)
      : counter_(simd::get_byte_counter(hardware)), bin_count_(problem.bins.count()) {
    table_words = simd::ByteCounter::table_words;
    sample_cost = 8;
    reads_in_place = true;
    for (int byte = 0; byte < 256; ++byte)
      bins_[byte] =
          problem.bins.find_bin(problem.type == Type::int8 ? static_cast<int8_t>(byte) : byte);
    is_identity_ = bin_count_ == 256 && std::ranges::equal(bins_, std::views::iota(0, 256));
  }

  void add_samples(const std::byte* samples, size_t count,
                   uint32_t* table) const noexcept override {
    counter_.add(reinterpret_cast<const uint8_t*>(samples), count, table);
  }

  Outliers write_counts(uint32_t* table, std::byte* counts) const noexcept override {
    counter_.finish(table);
    if (is_identity_) {
      std::memcpy(counts, table, bins_.size() * sizeof(uint32_t));
      return {};
    }
    std::memset(counts, 0, bin_count_ * sizeof(uint32_t));
    Outliers outliers;
    for (size_t byte = 0; byte < 256; ++byte) {
      if (bins_[byte] < bin_count_) {
        add_to_count(counts, bins_[byte], table[byte]);
      } else {
        (bins_[byte] == bin_count_ + simd::below_bin ? outliers.below : outliers.above) +=
            table[byte];
      }
    }
    return outliers;
  }

 private:
  simd::ByteCounter counter_;
  int32_t bin_count_;
  std::array<int32_t, 256> bins_{};
  /// Whether each byte is its own bin.
  bool is_identity_;
};

/// Finds each sample's bin. Adjacent samples go to different copies of the bins, so that equal ones
/// do not wait for each other's stores.
class BinCounter final : public SampleCounter {
 public:
  BinCounter(const CountProblem& problem, const simd::HardwareConfig&)
      : bins_(problem.bins), sample_bytes_(type_info(problem.type).bits / 8) {
    // This keeps the workspace under 1 MiB.
    const bool is_large = bins_.count() > 4096;
    if (is_large) max_group_size = 1;
    copy_count_ = problem.sample_count < bins_.count() ? 1 : is_large ? 2 : 4;
    table_words = round_up(copy_count_ * get_copy_words(), simd::cache_line);
  }

  void add_samples(const std::byte* samples, size_t count,
                   uint32_t* table) const noexcept override {
    std::array<uint32_t*, 4> copies{};
    for (size_t k = 0; k < 4; ++k) copies[k] = table + k % copy_count_ * get_copy_words();
    std::array<int32_t, 1024> bins;
    for (size_t done = 0; done < count; done += bins.size()) {
      const size_t size = std::min(bins.size(), count - done);
      bins_.find_bins(samples + done * sample_bytes_, size, bins.data());
      size_t i = 0;
      for (; i + 4 <= size; i += 4) {
        for (size_t k = 0; k < 4; ++k) ++copies[k][bins[i + k]];
      }
      for (; i < size; ++i) ++table[bins[i]];
    }
  }

  Outliers write_counts(uint32_t* table, std::byte* counts) const noexcept override {
    const size_t bin_count = bins_.count();
    for (size_t copy = 1; copy < copy_count_; ++copy) {
      for (size_t bin = 0; bin < get_copy_words(); ++bin)
        table[bin] += table[copy * get_copy_words() + bin];
    }
    std::memcpy(counts, table, bin_count * sizeof(uint32_t));
    return {static_cast<int32_t>(table[bin_count + simd::below_bin]),
            static_cast<int32_t>(table[bin_count + simd::above_bin])};
  }

 private:
  size_t get_copy_words() const noexcept { return bins_.count() + simd::extra_bin_count; }

  Bins bins_;
  size_t sample_bytes_;
  size_t copy_count_;
};

template <class Counter>
std::unique_ptr<SampleCounter> create_counter(const CountProblem& problem,
                                              const simd::HardwareConfig& hardware) {
  return std::make_unique<Counter>(problem, hardware);
}

bool has_many_bytes(const CountProblem& problem, const simd::HardwareConfig& hardware) {
  return type_info(problem.type).bits == 8 &&
         problem.sample_count >= hardware.min_byte_count_samples;
}

constexpr CountKernel count_bytes{"count_bytes", has_many_bytes, create_counter<ByteValueCounter>};
constexpr CountKernel count_bins{"count_bins", simd::supports_any_problem,
                                 create_counter<BinCounter>};
constexpr std::array count_kernels{&count_bytes, &count_bins};

}  // namespace

simd::KernelTable<CountKernel> get_count_kernels() { return count_kernels; }

void add_to_count(std::byte* counts, size_t index, uint32_t addend) noexcept {
  uint32_t count = 0;
  std::memcpy(&count, counts + index * sizeof(count), sizeof(count));
  count += addend;
  std::memcpy(counts + index * sizeof(count), &count, sizeof(count));
}

}  // namespace tessera::ops::histogram
