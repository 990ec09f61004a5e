// Gathers one channel's samples into the chunks that a SampleCounter takes. Internal to the
// library.
#pragma once

#include "tessera/ops/sample_counter.h"
#include "tessera/transfer/tensor_reader.h"

namespace tessera::ops::histogram {

/// What the accumulators of a Plan share.
struct CountingStage {
  /// `format` is null for a tensor.
  CountingStage(std::unique_ptr<SampleCounter> sample_counter, Type type, const PixelFormat* format,
                bool has_grid, const simd::HardwareConfig& hardware);

  /// Of one accumulator.
  size_t get_workspace_bytes() const noexcept {
    return staging_bytes + counter->table_words * sizeof(uint32_t);
  }

  /// Holds less than a chunk, and then up to one more.
  static constexpr size_t staging_bytes = 2 * SampleCounter::chunk_bytes;

  std::unique_ptr<SampleCounter> counter;
  int64_t sample_bytes;
  /// The samples in a chunk.
  int64_t chunk_size;
  simd::GatherSamples gather_samples;
  simd::GatherRows gather_rows;
  /// Null unless the samples are big-endian, or their high bits must be cleared.
  simd::DecodeWords decode_words = nullptr;
  bool swaps_bytes = false;
  uint16_t sample_mask = UINT16_MAX;
};

/// Samples at constant strides, which are in bytes.
struct SampleRows {
  const std::byte* origin;
  int64_t stride;
  int64_t step;
  int64_t width;
  int64_t height;
};

class ChannelAccumulator {
 public:
  /// Starts with no counts. `workspace` has CountingStage::get_workspace_bytes().
  void reset(const CountingStage& stage, std::byte* workspace) noexcept;
  /// `rows` must have at most a chunk of samples.
  void add_rows(const SampleRows& rows) noexcept;
  void add_run(const transfer::TensorReader& reader, transfer::TensorReader::Run run) noexcept;
  /// As SampleCounter::write_counts().
  Outliers write_counts(std::byte* counts) noexcept;

 private:
  /// Counts a whole contiguous chunk without a copy, if the counter can. Returns whether it did.
  bool count_in_place(const std::byte* samples, int64_t step, int64_t count) noexcept;
  /// Records that `count` more samples are staged.
  void commit_samples(int64_t count) noexcept;
  void count_staged(int64_t count) noexcept;
  std::byte* get_staging_end() const noexcept {
    return staging_ + staged_count_ * stage_->sample_bytes;
  }

  const CountingStage* stage_ = nullptr;
  std::byte* staging_ = nullptr;
  uint32_t* table_ = nullptr;
  int64_t staged_count_ = 0;
};

}  // namespace tessera::ops::histogram
