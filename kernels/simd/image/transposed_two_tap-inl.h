// The kernels that resample a tile for transposed output.
#if defined(TESSERA_SIMD_IMAGE_TRANSPOSED_TWO_TAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_IMAGE_TRANSPOSED_TWO_TAP_INL_H
#undef TESSERA_SIMD_IMAGE_TRANSPOSED_TWO_TAP_INL_H
#else
#define TESSERA_SIMD_IMAGE_TRANSPOSED_TWO_TAP_INL_H
#endif

#include <span>

#include "tessera/simd/block_ops-inl.h"
#include "tessera/simd/image/color-inl.h"
#include "tessera/simd/image/microkernels.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

inline constexpr int block_count = vector_bytes / 16;
/// The int16 lanes of a block.
inline constexpr int block_lanes = 8;

/// One window of a TwoTapTable's vector, in registers.
class TileWindow {
 public:
  // An implicit constructor would lack the target attribute that NEON's vectors need.
  HWY_INLINE TileWindow() : indices_(splat<uint8_t>(0)) {}

  HWY_INLINE void load_from(const TwoTapTable& table, int64_t slot) {
    indices_ = load<uint8_t>(table.indices + slot * vector_bytes);
    HWY_UNROLL(4)
    for (int block = 0; block < block_count; ++block)
      offsets_[block] = table.offsets[slot * block_count + block];
  }

  HWY_INLINE U8 gather(const std::byte* row) const {
    return hn::TableLookupBytesOr0(load_blocks<1>(Tag<uint8_t>(), row, offsets_), indices_);
  }

 private:
  U8 indices_;
  int64_t offsets_[block_count] = {};
};

/// `Windows` is 0 for any number.
template <int Components, int Windows>
HWY_FLATTEN void filter_tile(const TwoTapTable& columns, const TileSource& args,
                             const TileRows& rows, int64_t first_vector, int64_t prefetch_offset) {
  // Copies, which no store can alias.
  const TwoTapTable table = columns;
  const TileSource source = args;
  const int window_count = Windows > 0 ? Windows : table.windows;
  constexpr int cached_count = std::max(Windows, 1);
  TileWindow windows[Components][cached_count];
  U8 weights[Components];
  HWY_UNROLL(3)
  for (int i = 0; i < Components; ++i) {
    weights[i] = load<uint8_t>(table.weights + (first_vector + i) * vector_bytes);
    HWY_UNROLL(2)
    for (int k = 0; k < cached_count; ++k)
      windows[i][k].load_from(table, (first_vector + i) * window_count + k);
  }

  int16_t* output = source.output;
  HWY_UNROLL(2)
  for (const int32_t row_index : std::span(rows.sources.data(), rows.source_count)) {
    const std::byte* const row = source.plane + row_index * source.stride;
    // The hardware prefetcher does not follow a column.
    prefetch(row, prefetch_offset);
    I16 values[Components];
    HWY_UNROLL(3)
    for (int i = 0; i < Components; ++i) {
      U8 taps = windows[i][0].gather(row);
      if constexpr (Windows == 2) taps = hn::Or(taps, windows[i][1].gather(row));
      for (int k = cached_count; k < window_count; ++k) {
        TileWindow window;
        window.load_from(table, (first_vector + i) * window_count + k);
        taps = hn::Or(taps, window.gather(row));
      }
      values[i] = blend_pairs(taps, weights[i]);
    }
    if constexpr (Components == 2) {
      U8 halves[2] = {as<uint8_t>(values[0]), as<uint8_t>(values[1])};
      transpose_within_blocks<8>(halves);
      values[0] = as<int16_t>(halves[0]);
      values[1] = as<int16_t>(halves[1]);
    }
    HWY_UNROLL(3)
    for (int i = 0; i < Components; ++i) store(values[i], output + i * tile_component_pitch);
    output += lanes<int16_t>;
  }
}

inline TileFilterMicrokernel select_tile_filter(int component_count, int window_count) {
  constexpr TileFilterMicrokernel kernels[3][3]{
      {filter_tile<1, 0>, filter_tile<1, 1>, filter_tile<1, 2>},
      {filter_tile<2, 0>, filter_tile<2, 1>, filter_tile<2, 2>},
      {filter_tile<3, 0>, filter_tile<3, 1>, filter_tile<3, 2>}};
  return kernels[component_count - 1][window_count <= 2 ? window_count : 0];
}

template <int Rows>
HWY_INLINE I16 blend_filtered_rows(const int16_t* filtered, const TileRows::Blend& blend) {
  return blend_rows<Rows>(
      load<int16_t>(filtered + blend.offsets[0]), load<int16_t>(filtered + blend.offsets[1]),
      as<int16_t>(splat(blend.weights[0])), as<int16_t>(splat(blend.weights[1])));
}

template <int Rows>
HWY_FLATTEN void transpose_tile(const TileRows& rows, const int16_t* filtered,
                                const int64_t* destinations, int16_t* output) {
  for (int x = 0, count = rows.count; x < count; x += block_lanes) {
    U8 values[block_lanes];
    HWY_UNROLL(8)
    for (int i = 0; i < block_lanes; ++i)
      values[i] = as<uint8_t>(blend_filtered_rows<Rows>(filtered, rows.blends[x + i]));
    transpose_within_blocks<2>(values);
    HWY_UNROLL(8)
    for (int i = 0; i < block_lanes; ++i) {
      store_blocks<block_lanes>(values[i], reinterpret_cast<std::byte*>(output + x),
                                destinations + i);
    }
  }
}

constexpr int interleave_halves(int lane) { return lane / 2 + lane % 2 * block_lanes; }

/// Transposing each pixel's three channels as three rows also interleaves them.
template <int LumaRows, int ChromaRows>
HWY_FLATTEN void write_yuv_tile(const ChannelCoefficients<int16_t>* channels, const YuvTile& args) {
  const YuvTile tile = args;
  const YuvCalculator calculator(channels);
  const YuvCalculator::Encoder encoder(*channels);
  const std::array components =
      YuvCalculator::find_components(channels, tile.filtered, tile_component_pitch);
  int64_t block_offsets[block_count];
  for (int block = 0; block < block_count; ++block)
    block_offsets[block] = block * block_lanes * tile.pitch;

  for (int x = 0, count = tile.luma_rows->count; x < count; x += TileRows::group_size) {
    std::byte* const output = tile.output + 3 * x;
    const TileRows::Blend* const luma = &tile.luma_rows->blends[x];
    const TileRows::Blend* const chroma = &tile.chroma_rows->blends[x];
    // Each has two consecutive bytes of every output row.
    U8 codes[3 * TileRows::group_size / 2];
    for (int pair = 0; pair < TileRows::group_size / 2; ++pair) {
      I16 levels[6];
      HWY_UNROLL(2)
      for (int k = 0; k < 2; ++k) {
        const int i = 2 * pair + k;
        for (int row = i; row < lanes<int16_t>; row += TileRows::group_size)
          prefetch(output, (row + lanes<int16_t>)*tile.pitch + 47);
        calculator.compute_levels(blend_filtered_rows<LumaRows>(components[0], luma[i]),
                                  blend_filtered_rows<ChromaRows>(components[1], chroma[i]),
                                  blend_filtered_rows<ChromaRows>(components[2], chroma[i]),
                                  levels + 3 * k);
      }
      HWY_UNROLL(3)
      for (int k = 0; k < 3; ++k) {
        codes[3 * pair + k] =
            hn::TableLookupBytes(encoder.encode_blocks(levels[2 * k], levels[2 * k + 1]),
                                 load_block_table<interleave_halves>());
      }
    }
    if (channels->flips_sign) {
      for (U8& pair : codes) pair = encoder.flip_sign(pair);
    }
    for (int piece = 0; piece < 3; ++piece) {
      U8 values[block_lanes];
      HWY_UNROLL(8)
      for (int i = 0; i < block_lanes; ++i) values[i] = codes[piece * block_lanes + i];
      transpose_within_blocks<2>(values);
      std::byte* row = output + piece * 16;
      HWY_UNROLL(8)
      for (const U8 value : values) {
        store_blocks<1>(value, row, block_offsets);
        row = hide_pointer(row + tile.pitch);
      }
    }
  }
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
