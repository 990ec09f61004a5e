// Vectors as blocks of 16 bytes, from which transposes are made.
#if defined(TESSERA_SIMD_BLOCK_OPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_BLOCK_OPS_INL_H
#undef TESSERA_SIMD_BLOCK_OPS_INL_H
#else
#define TESSERA_SIMD_BLOCK_OPS_INL_H
#endif

#include "tessera/simd/extra_ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// Transposes the square of `Size`-byte elements in each 16-byte block of 16 / Size vectors.
template <int64_t Size, class V>
HWY_INLINE void transpose_within_blocks([[maybe_unused]] V* rows) {
  if constexpr (Size < 16) {
    constexpr int count = 16 / Size;
    const hn::DFromV<V> bytes;
    const hn::Repartition<hwy::UnsignedFromSize<Size>, decltype(bytes)> d;
    HWY_UNROLL(4)
    for (int round = 1; round < count; round *= 2) {
      V zipped[count];
      HWY_UNROLL(8)
      for (int i = 0; i < count / 2; ++i) {
        const auto top = hn::BitCast(d, rows[i]);
        const auto bottom = hn::BitCast(d, rows[i + count / 2]);
        zipped[2 * i] = hn::BitCast(bytes, hn::InterleaveLower(d, top, bottom));
        zipped[2 * i + 1] = hn::BitCast(bytes, hn::InterleaveUpper(d, top, bottom));
      }
      HWY_UNROLL(16)
      for (int i = 0; i < count; ++i) rows[i] = zipped[i];
    }
  }
}

/// A vector of 16-byte blocks from the rows at `rows[0]`, `rows[Step]` and so on.
template <int Step, class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* source, const int64_t* rows) {
  if constexpr (hn::MaxLanes(d) == 16) {
    return load(d, source + *rows);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks<Step>(half, source, rows + Step * hn::MaxLanes(half) / 16),
                       load_blocks<Step>(half, source, rows));
  }
}

template <int Step, class V>
HWY_INLINE void store_blocks(V vector, std::byte* destination, const int64_t* rows) {
  if constexpr (sizeof(V) == 16) {
    store(vector, destination + *rows);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    store_blocks<Step>(hn::LowerHalf(half, vector), destination, rows);
    store_blocks<Step>(hn::UpperHalf(half, vector), destination, rows + Step * sizeof(V) / 32);
  }
}

/// Transposes the square of 16-byte blocks that as many vectors as each has blocks make.
template <class V>
HWY_INLINE void transpose_blocks([[maybe_unused]] V* rows) {
  [[maybe_unused]] const hn::DFromV<V> d;
  if constexpr (sizeof(V) == 32) {
    const V lower = hn::ConcatLowerLower(d, rows[1], rows[0]);
    rows[1] = hn::ConcatUpperUpper(d, rows[1], rows[0]);
    rows[0] = lower;
  }
#if HWY_TARGET == HWY_AVX3_DL
  if constexpr (sizeof(V) == 64) {
    for (int round = 0; round < 2; ++round) {
      const V even_top{_mm512_shuffle_i64x2(rows[0].raw, rows[1].raw, 0x88)};
      const V odd_top{_mm512_shuffle_i64x2(rows[0].raw, rows[1].raw, 0xDD)};
      rows[0] = even_top;
      rows[1] = V{_mm512_shuffle_i64x2(rows[2].raw, rows[3].raw, 0x88)};
      rows[3] = V{_mm512_shuffle_i64x2(rows[2].raw, rows[3].raw, 0xDD)};
      rows[2] = odd_top;
    }
  }
#endif
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
