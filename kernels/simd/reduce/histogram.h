// Counting values: the inner loops of a histogram.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tessera/simd/hardware.h"
#include "tessera/tensor/type.h"

namespace tessera::simd {

/// Copies `count` samples that lie `step` bytes apart, and puts them back to back.
using GatherSamples = void (*)(const std::byte* source, ptrdiff_t step, size_t count,
                               std::byte* destination);
GatherSamples get_sample_gatherer(int sample_bytes, const HardwareConfig& hardware);

/// Copies the rows of a rectangle back to back. It prefetches the rectangle to its right, which is
/// the next cell of a grid.
using GatherRows = void (*)(const std::byte* source, ptrdiff_t stride, size_t row_bytes,
                            size_t row_count, std::byte* destination);
GatherRows get_row_gatherer(const HardwareConfig& hardware);

/// Optionally swaps the bytes of each word, and then masks it. It works in whole vectors.
using DecodeWords = void (*)(uint16_t* words, size_t count, bool swaps_bytes, uint16_t mask);
DecodeWords get_word_decoder(const HardwareConfig& hardware);

/// Counts each of the 256 bytes, at a speed that does not fall when they repeat.
struct ByteCounter {
  /// A tally is this many words, which start at zero. Their meaning depends on the target.
  static constexpr size_t table_words = 8 * 256;
  /// add() is quickest for this many values, and takes no more.
  static constexpr size_t max_count = 4096;

  void (*add)(const uint8_t* values, size_t count, uint32_t* table);
  /// Leaves the count of each value in the first 256 words.
  void (*finish)(uint32_t* table);
};
ByteCounter get_byte_counter(const HardwareConfig& hardware);

/// Bin = (value - origin) * scale, rounded down, for values from `minimum` to `maximum`.
struct BinMapping {
  float minimum;
  float maximum;
  float origin;
  float scale;
  int32_t bins;
  /// An unsigned sample's value is its high bits.
  int shift;
};

/// What follows the last bin: the values below the range, those above it, and NaN.
enum ExtraBin : uint8_t { below_bin, above_bin, nan_bin, extra_bin_count };

/// Gives `mapping.bins` plus an ExtraBin for a value in no bin. It works in whole vectors, so both
/// arrays must have room for `count` rounded up to 16.
using EstimateBins = void (*)(const BinMapping& mapping, const std::byte* samples, size_t count,
                              int32_t* bins);
/// For the 8- and 16-bit integers and float32.
EstimateBins get_bin_estimator(Type type, const HardwareConfig& hardware);

}  // namespace tessera::simd
