// The vector loops that resample rows of a picture and convert them into a tensor's channels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tessera/simd/hardware.h"
#include "tessera/simd/loop.h"

namespace tessera::simd {

/// Resampled rows have room for a multiple of this many samples.
inline constexpr int64_t row_alignment = 64;

// Two taps each way on 8-bit samples, in fixed point. A result is (sample - 128) * 128.

struct WindowShape {
  /// The lookup blocks that a window spans.
  int registers = 1;
  int windows = 1;

  bool operator==(const WindowShape&) const = default;
};

/// Where each output column's two taps are. A vector is split into lookup blocks, and each lookup
/// block looks its taps up in a few windows of the row.
struct TwoTapTable : WindowShape {
  static constexpr uint8_t unused = 0xC0;

  /// The forms give the same bits wherever they apply.
  enum class Form : uint8_t {
    general,
    /// All taps have the same weight along both axes, as at an integer ratio. Each pair is in
    /// adjacent lanes.
    average,
    /// Column weights are 32nds and row weights are quarters, so their products fit a byte.
    product,
  };

  int64_t vectors = 0;
  Form form = Form::general;
  /// [vector][window][lookup block]
  const int32_t* offsets = nullptr;
  /// [vector][window][lane]
  const uint8_t* indices = nullptr;
  /// [vector][lane], in 256ths. For Form::product, [row weight in quarters][vector][lane], in
  /// 128ths.
  const uint8_t* weights = nullptr;
};

/// An output row's two taps.
struct RowPair {
  int32_t first;
  /// Of the next row, in 16384ths. If it is 0, that row is not read.
  int32_t weight;
};

/// The source of some output rows, for components of one plane that share their taps.
struct TwoTapSource {
  const std::byte* plane;
  int64_t stride;
  /// One for each output row, and `prefetch_rows` more that say what to prefetch.
  const RowPair* taps;
  /// None if another source prefetches the plane.
  int64_t prefetch_rows;
  /// The bytes from each component to the next, modulo 256.
  uint8_t component_step;
};

struct TwoTapRows : TwoTapSource {
  int64_t count;
  int16_t* output;
  /// In the output, from each row to the next, and from each component to the next.
  int64_t row_pitch;
  int64_t component_pitch;
};

using TwoTapMicrokernel = void (*)(const TwoTapTable& table, const TwoTapRows& rows);

// The same arithmetic for output that is transposed, a tile at a time. A tile has as many of the
// frame's columns as a vector has int16 lanes. Its source rows are filtered horizontally, each
// once, and then pairs of those vectors are blended and transposed in registers.

/// The vertical taps of a tile.
struct TileRows {
  static constexpr int group_size = 16;
  static constexpr int max_count = 2 * group_size;
  static constexpr int max_source_count = 2 * max_count;

  struct Blend {
    /// Of the two filtered rows, in samples.
    std::array<int32_t, 2> offsets;
    /// In 16384ths, in both halves of each word, so that a load can broadcast them.
    std::array<uint32_t, 2> weights;
  };

  /// The resampled rows, which become output columns. `count` is a multiple of group_size.
  int32_t first;
  int32_t count;
  int32_t source_count;
  /// The rows of the plane to filter.
  std::array<int32_t, max_source_count> sources;
  std::array<Blend, max_count> blends;
};

/// From a tile's filtered rows of one component to those of the next, in samples.
inline constexpr int64_t tile_component_pitch = (TileRows::max_source_count + 1) * 32;

struct TileSource {
  const std::byte* plane;
  int64_t stride;
  int16_t* output;
};

/// The table has lookup blocks of 16 bytes, and from `first_vector`, a vector for each component.
/// With two components, each lookup block has four columns of the first and then of the second, and
/// the output has a vector for each. Three components stay interleaved.
using TileFilterMicrokernel = void (*)(const TwoTapTable& table, const TileSource& source,
                                       const TileRows& rows, int64_t first_vector,
                                       int64_t prefetch_offset);
/// Blends one vector of `filtered` rows. Each lane becomes a row at that byte offset in `output`.
using TileTransposeMicrokernel = void (*)(const TileRows& rows, const int16_t* filtered,
                                          const int64_t* destinations, int16_t* output);

// Any number of taps. In float32 a result is in the samples' own units. In fixed point, weights are
// 16384ths and a result is as above, with deep samples scaled to 8 bits and a fraction.

/// A horizontal window with more taps has weights below 1, in 32768ths, which halves the error of
/// rounding each product.
inline constexpr int32_t max_coarse_taps = 24;

template <typename T>
struct Taps {
  int32_t first;
  int32_t count;
  const T* weights;
};

/// Two rows of bytes whose weights have the same sign. One multiply-add blends them, so the pair
/// needs only one 16-bit product.
struct RowBlend {
  std::array<int32_t, 2> rows;
  /// The share of each row in 256ths, twice over so that a load can broadcast them.
  std::array<uint8_t, 4> shares;
  /// The sum of their weights, likewise.
  std::array<int16_t, 2> weight;
};
using RowBlends = std::span<const RowBlend>;

/// Where a deep sample is in its word.
struct SampleBits {
  uint16_t mask;
  /// The bits above it.
  int leading_count;
};

/// The horizontal filter works on this many rows at once, transposed.
template <typename T>
inline constexpr int64_t strip_rows = 64 / sizeof(T);
/// A row filter is slow for fewer samples than this, and writes this many regardless.
inline constexpr int64_t row_step = 64;

/// The weighted sum of the rows `taps.first` and on, of which `plane` points into row 0.
template <typename T>
using RowFilter = void (*)(const std::byte* plane, int64_t stride, const Taps<T>& taps,
                           SampleBits bits, T* output, int64_t count);
using ByteRowFilter = void (*)(const std::byte* plane, int64_t stride, RowBlends blends,
                               int16_t* output, int64_t count);

template <typename T>
struct SeparableMicrokernels {
  std::conditional_t<std::is_same_v<T, float>, RowFilter<T>, ByteRowFilter> filter_byte_rows;
  /// For little-endian words, and for big-endian ones.
  std::array<RowFilter<T>, 2> filter_word_rows;
  /// For each of `count` pixels, the weighted sum of columns that are `step` apart. Sample 0 is
  /// column `origin`, which may be outside `columns`.
  void (*filter_columns)(const T* columns, int64_t origin, int64_t step, const Taps<T>* taps,
                         T* output, int64_t count);
};

/// Replaces a resampled row by its mean with `other`, in whole vectors.
template <typename T>
using AverageMicrokernel = void (*)(T* row, const T* other, int64_t count);

// From resampled rows to one channel.

/// A level, clamped, becomes (level / divisor - mean) / std.
struct Normalization {
  float divisor = 1;
  float mean = 0;
  float std = 1;
  /// Whether to round after each operation as float32 does, rather than use one multiply-add.
  bool is_exact = false;
  /// Two factors whose products with a level add up to exactly its quotient, or else zeros.
  std::array<float, 2> reciprocal = {};

  /// Of the one multiply-add.
  float get_gain() const noexcept { return static_cast<float>(1.0 / divisor / std); }
  float get_offset() const noexcept { return -mean / std; }
};

/// The level is the sum of the inputs times their coefficients, plus the bias, clamped. A uint8_t
/// sample is a level as it is, and three channels of them come interleaved.
template <typename T>
struct ChannelCoefficients {
  int input_count = 0;
  /// Which resampled row each input is.
  std::array<int, 3> rows{};
  /// From one uint8_t sample to the next. For one channel of floats, it may be 3 or 4.
  int step = 1;
  /// In fixed point these are 32768ths, and the level is in 32nds.
  std::array<T, 3> weights{};
  T bias = 0;
  T minimum = 0;
  T maximum = 0;
  /// For float output.
  Normalization normalization = {};
  /// For byte output: makes an int8 code a uint8 one, or the reverse.
  bool flips_sign = false;
};

/// Whether three channels from YUV differ only in their chroma.
inline bool have_shared_luma(const ChannelCoefficients<int16_t>* channels) {
  return std::all_of(channels, channels + 3, [&](const ChannelCoefficients<int16_t>& channel) {
    return channel.weights[0] == channels->weights[0] && channel.bias == channels->bias;
  });
}

/// Whether they also use all the codes, as lossless ones do.
inline bool are_lossless_codes(const ChannelCoefficients<int16_t>* channels) {
  return have_shared_luma(channels) && std::all_of(channels, channels + 3, [](const auto& channel) {
           return channel.minimum == INT8_MIN * 32 && channel.maximum == INT8_MAX * 32;
         });
}

template <typename T>
struct ColorRows {
  const T* samples;
  /// From each component's samples to the next's.
  int64_t component_pitch;
  std::byte* output;
  /// The pixels of each row.
  int64_t count;
  /// In samples, and in bytes of the output.
  Loop rows = {};
};

/// Writes one channel, or three interleaved, with a ChannelCoefficients for each. It writes at
/// least as many pixels as a vector has of its samples, or for byte output, of bytes.
template <typename T>
using ColorMicrokernel = void (*)(const ChannelCoefficients<T>* channels, const ColorRows<T>& rows);

/// Three channels must be red, green and blue in either order, from YUV or from one row each.
template <typename T>
using SelectColorMicrokernel = ColorMicrokernel<T> (*)(const ChannelCoefficients<T>* channels,
                                                       int channel_count);

struct YuvTile {
  const TileRows* luma_rows;
  const TileRows* chroma_rows;
  const int16_t* filtered;
  std::byte* output;
  /// From each row of `output` to the next.
  int64_t pitch;
};

/// A TileTransposeMicrokernel for each component and then `write_yuv_pixels`, in one pass.
using YuvTileMicrokernel = void (*)(const ChannelCoefficients<int16_t>* channels,
                                    const YuvTile& tile);

struct ImageMicrokernels {
  int64_t lookup_block_bytes;
  int max_window_registers;
  /// Else a lookup block holds all the first taps, then all the second ones.
  bool has_adjacent_taps;
  TwoTapMicrokernel (*taps)(const TwoTapTable& table, int components, int rows);
  TileFilterMicrokernel (*tile_filter)(int component_count, int window_count);
  /// By the number of vertical taps, less one.
  std::array<TileTransposeMicrokernel, 2> tile_transposes;
  /// The same, for luma and then for chroma.
  std::array<std::array<YuvTileMicrokernel, 2>, 2> yuv_tiles;

  SeparableMicrokernels<int16_t> separable_int16;
  SeparableMicrokernels<float> separable_float;
  AverageMicrokernel<int16_t> average_fixed;
  AverageMicrokernel<float> average_floats;

  SelectColorMicrokernel<uint8_t> unscaled_to_codes;
  SelectColorMicrokernel<uint8_t> unscaled_to_floats;
  SelectColorMicrokernel<int16_t> fixed_to_codes;
  SelectColorMicrokernel<int16_t> fixed_to_floats;
  SelectColorMicrokernel<float> floats_to_floats;
};

ImageMicrokernels get_image_microkernels(const HardwareConfig& hardware);

}  // namespace tessera::simd
