#include "tessera/ops/channel_accumulator.h"

#include <cstring>

namespace tessera::ops::histogram {

CountingStage::CountingStage(std::unique_ptr<SampleCounter> sample_counter, Type type,
                             const PixelFormat* format, bool has_grid,
                             const simd::HardwareConfig& hardware)
    : counter(std::move(sample_counter)),
      sample_bytes(type_info(type).bits / 8),
      // The prefetches for one short band of a cell overlap the counting of the next.
      chunk_size((has_grid && hardware.vector_bytes < 64 ? simd::long_prefetch_bytes
                                                         : int64_t{SampleCounter::chunk_bytes}) /
                 sample_bytes),
      gather_samples(simd::get_sample_gatherer(static_cast<int>(sample_bytes), hardware)),
      gather_rows(simd::get_row_gatherer(hardware)) {
  if (format == nullptr || sample_bytes == 1) return;
  swaps_bytes = format->is_big_endian;
  if (format->is_low_aligned) sample_mask = (1 << format->depth) - 1;
  if (swaps_bytes || sample_mask != UINT16_MAX) decode_words = simd::get_word_decoder(hardware);
}

void ChannelAccumulator::reset(const CountingStage& stage, std::byte* workspace) noexcept {
  stage_ = &stage;
  staging_ = workspace;
  table_ = reinterpret_cast<uint32_t*>(workspace + CountingStage::staging_bytes);
  staged_count_ = 0;
  std::fill_n(table_, stage.counter->table_words, 0);
}

bool ChannelAccumulator::count_in_place(const std::byte* samples, int64_t step,
                                        int64_t count) noexcept {
  if (!stage_->counter->reads_in_place || step != 1 || count != stage_->chunk_size) return false;
  stage_->counter->add_samples(samples, count, table_);
  return true;
}

void ChannelAccumulator::count_staged(int64_t count) noexcept {
  if (stage_->decode_words != nullptr)
    stage_->decode_words(reinterpret_cast<uint16_t*>(staging_), count, stage_->swaps_bytes,
                         stage_->sample_mask);
  stage_->counter->add_samples(staging_, count, table_);
}

void ChannelAccumulator::commit_samples(int64_t count) noexcept {
  staged_count_ += count;
  if (staged_count_ < stage_->chunk_size) return;
  count_staged(stage_->chunk_size);
  staged_count_ -= stage_->chunk_size;
  std::memcpy(staging_, staging_ + stage_->chunk_size * stage_->sample_bytes,
              staged_count_ * stage_->sample_bytes);
}

void ChannelAccumulator::add_rows(const SampleRows& rows) noexcept {
  if (count_in_place(rows.origin, rows.step, rows.width)) return;
  const int64_t row_bytes = rows.width * stage_->sample_bytes;
  if (rows.step == stage_->sample_bytes) {
    stage_->gather_rows(rows.origin, rows.stride, row_bytes, rows.height, get_staging_end());
  } else {
    for (int64_t y = 0; y < rows.height; ++y)
      stage_->gather_samples(rows.origin + y * rows.stride, rows.step, rows.width,
                             get_staging_end() + y * row_bytes);
  }
  commit_samples(rows.width * rows.height);
}

void ChannelAccumulator::add_run(const transfer::TensorReader& reader,
                                 transfer::TensorReader::Run run) noexcept {
  for (int64_t remaining = run.count; remaining > 0; remaining -= run.count) {
    run.count = std::min(remaining, stage_->chunk_size);
    if (!count_in_place(run.tensor + run.first.offset, run.stride.offset, run.count)) {
      reader.copy_codes(run, get_staging_end());
      commit_samples(run.count);
    }
    run.first = run.first.advance(run.stride, run.count);
  }
}

Outliers ChannelAccumulator::write_counts(std::byte* counts) noexcept {
  count_staged(staged_count_);
  return stage_->counter->write_counts(table_, counts);
}

}  // namespace tessera::ops::histogram
