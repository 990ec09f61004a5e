// Filters of any number of taps, vertical on a frame and horizontal on a transposed strip.
#if defined(TESSERA_SIMD_IMAGE_SEPARABLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_IMAGE_SEPARABLE_INL_H
#undef TESSERA_SIMD_IMAGE_SEPARABLE_INL_H
#else
#define TESSERA_SIMD_IMAGE_SEPARABLE_INL_H
#endif

#include <bit>
#include <cstring>

#include "tessera/simd/extra_ops-inl.h"
#include "tessera/simd/image/microkernels.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// Writes `Count` weighted sums, of which read(tap, at) gives a vector's terms. With `Doubles`, it
/// doubles them, since a weight of 1 or more does not fit 32768ths.
template <int64_t Count, bool Doubles, typename T, typename Read>
HWY_INLINE void sum_taps(const Taps<T>& taps, const Read& read, T* output) {
  Vector<T> sums[Count / lanes<T>];
  const auto add = [&](int32_t tap, bool is_first) TESSERA_INLINE {
    const Vector<T> weight = splat(taps.weights[tap]);
    HWY_UNROLL(16)
    for (int64_t k = 0; k < Count / lanes<T>; ++k) {
      const Vector<T> term = read(tap, k * lanes<T>);
      if constexpr (std::is_same_v<T, int16_t>) {
        const I16 product = hn::MulFixedPoint15(term, weight);
        sums[k] = is_first ? product : hn::Add(sums[k], product);
      } else {
        sums[k] = is_first ? hn::Mul(term, weight) : hn::MulAdd(term, weight, sums[k]);
      }
    }
  };
  add(0, true);
  for (int32_t tap = 1; tap < taps.count; ++tap) add(tap, false);
  HWY_UNROLL(16)
  for (int64_t k = 0; k < Count / lanes<T>; ++k)
    store(Doubles ? hn::Add(sums[k], sums[k]) : sums[k], output + k * lanes<T>);
}

template <class V>
HWY_INLINE V swap_low_bytes(V words) {
  return hn::Or(hn::ShiftLeft<8>(words), hn::ShiftRight<8>(words));
}

/// In fixed point, the result is (sample - 128) * 256.
template <typename T, typename Stored, bool IsBigEndian>
HWY_INLINE Vector<T> read_samples(const std::byte* source, SampleBits bits) {
  if constexpr (std::is_same_v<T, int16_t>) {
    U16 words = load<uint16_t>(source);
    if constexpr (IsBigEndian) words = swap_low_bytes(words);
    // A product is one operation on every target, and a variable shift is not.
    words = hn::Mul(hn::And(words, splat(bits.mask)), splat<uint16_t>(1 << bits.leading_count));
    return hn::Xor(as<int16_t>(words), splat<int16_t>(INT16_MIN));
  } else {
    I32 whole = load_widened<Stored>(source);
    if constexpr (IsBigEndian) whole = swap_low_bytes(whole);
    return to_float(sizeof(Stored) > 1 ? hn::And(whole, splat<int32_t>(bits.mask)) : whole);
  }
}

/// Calls filter(x, locate) for each `Step` samples of a row, where locate(row, slot) gives the
/// address of sample x in that row. The results for two slots may be in use at once.
template <int64_t Step, int64_t SampleBytes, typename Filter>
HWY_INLINE void for_each_row_step(const std::byte* plane, int64_t stride, int64_t count,
                                  const Filter& filter) {
  if (count >= Step) {
    return for_each_chunk(count, Step, [&](int64_t x) TESSERA_INLINE {
      filter(x, [&](int64_t row, int) TESSERA_INLINE {
        const std::byte* const address = plane + x * SampleBytes + row * stride;
        // The taps are more streams than the hardware follows.
        for (int64_t line = 0; line < Step * SampleBytes; line += cache_line)
          prefetch(address, short_prefetch_bytes + line);
        return address;
      });
    });
  }
  std::byte padded[2][Step * SampleBytes]{};
  filter(0, [&](int64_t row, int slot) TESSERA_INLINE {
    std::memcpy(padded[slot], plane + row * stride, count * SampleBytes);
    return static_cast<const std::byte*>(padded[slot]);
  });
}

template <typename T, typename Stored, bool IsBigEndian>
HWY_FLATTEN void filter_rows(const std::byte* plane, int64_t stride, const Taps<T>& row_taps,
                             SampleBits bits, T* output, int64_t count) {
  constexpr int64_t size = sizeof(Stored);
  constexpr int64_t step = std::min(row_step, 8 * lanes<T>);
  const Taps<T> taps = row_taps;
  const auto filter = [&](int64_t x, const auto& locate) TESSERA_INLINE {
    const std::byte* row = nullptr;
    const auto read = [&](int32_t tap, int64_t at) TESSERA_INLINE {
      if (at == 0) row = locate(tap, 0);
      return read_samples<T, Stored, IsBigEndian>(row + at * size, bits);
    };
    sum_taps<step, false>(taps, read, output + x);
  };
  for_each_row_step<step, size>(plane + taps.first * stride, stride, count, filter);
}

/// Writes two vectors of (sample - 128) * 256, in the lane order that store_blended() takes.
HWY_INLINE void blend_byte_rows(U8 upper, U8 lower, const RowBlend& blend, I16* results) {
#if TESSERA_NEON
  const uint8x16_t upper_share = vld1q_dup_u8(&blend.shares[0]);
  const uint8x16_t lower_share = vld1q_dup_u8(&blend.shares[1]);
  const uint16x8_t low = vmlal_u8(vmull_u8(vget_low_u8(upper.raw), vget_low_u8(upper_share)),
                                  vget_low_u8(lower.raw), vget_low_u8(lower_share));
  const uint16x8_t high =
      vmlal_high_u8(vmull_high_u8(upper.raw, upper_share), lower.raw, lower_share);
  results[0] = hn::Xor(as<int16_t>(U16(low)), splat<int16_t>(INT16_MIN));
  results[1] = hn::Xor(as<int16_t>(U16(high)), splat<int16_t>(INT16_MIN));
#else
  const U8 shares = as<uint8_t>(splat(std::bit_cast<int32_t>(blend.shares)));
  results[0] = blend_pairs(hn::InterleaveLower(Tag<uint8_t>(), upper, lower), shares);
  results[1] = blend_pairs(hn::InterleaveUpper(Tag<uint8_t>(), upper, lower), shares);
#endif
}

/// Stores the 16-byte blocks of two vectors alternately.
HWY_INLINE void store_blended(I16 low, I16 high, int16_t* output) {
#if HWY_TARGET == HWY_AVX3_DL
  const I16 first{
      _mm512_permutex2var_epi64(low.raw, _mm512_set_epi64(11, 10, 3, 2, 9, 8, 1, 0), high.raw)};
  const I16 second{
      _mm512_permutex2var_epi64(low.raw, _mm512_set_epi64(15, 14, 7, 6, 13, 12, 5, 4), high.raw)};
#elif HWY_TARGET == HWY_AVX2
  const I16 first = hn::ConcatLowerLower(Tag<int16_t>(), high, low);
  const I16 second = hn::ConcatUpperUpper(Tag<int16_t>(), high, low);
#else
  const I16 first = low;
  const I16 second = high;
#endif
  store(first, output);
  store(second, output + lanes<int16_t>);
}

template <int64_t Step>
HWY_INLINE void filter_byte_rows_in_steps(const std::byte* plane, int64_t stride, RowBlends blends,
                                          int16_t* output, int64_t count) {
  constexpr int64_t vector_count = Step / vector_bytes;
  const auto filter = [&](int64_t x, const auto& locate) TESSERA_INLINE {
    I16 sums[vector_count][2];
    const auto add = [&](const RowBlend& blend, bool is_first) TESSERA_INLINE {
      const std::byte* const upper = locate(blend.rows[0], 0);
      const std::byte* const lower = locate(blend.rows[1], 1);
      const I16 weight = as<int16_t>(splat(std::bit_cast<int32_t>(blend.weight)));
      HWY_UNROLL(4)
      for (int64_t k = 0; k < vector_count; ++k) {
        I16 terms[2];
        blend_byte_rows(force_register(load<uint8_t>(upper + k * vector_bytes)),
                        force_register(load<uint8_t>(lower + k * vector_bytes)), blend, terms);
        HWY_UNROLL(2)
        for (int half = 0; half < 2; ++half) {
          const I16 product = hn::MulFixedPoint15(terms[half], weight);
          sums[k][half] = is_first ? product : hn::Add(sums[k][half], product);
        }
      }
    };
    add(blends[0], true);
    for (const RowBlend& blend : blends.subspan(1)) add(blend, false);
    HWY_UNROLL(4)
    for (int64_t k = 0; k < vector_count; ++k)
      store_blended(sums[k][0], sums[k][1], output + x + k * vector_bytes);
  };
  for_each_row_step<Step, 1>(plane, stride, count, filter);
}

inline HWY_FLATTEN void filter_byte_rows(const std::byte* plane, int64_t stride, RowBlends blends,
                                         int16_t* output, int64_t count) {
  // A longer step spreads the cost of each blend's addresses, but the last step wastes more.
  constexpr int64_t long_step = 4 * vector_bytes;
  if constexpr (long_step > row_step) {
    if (count >= 8 * long_step)
      return filter_byte_rows_in_steps<long_step>(plane, stride, blends, output, count);
  }
  filter_byte_rows_in_steps<row_step>(plane, stride, blends, output, count);
}

template <typename T>
HWY_FLATTEN void filter_columns(const T* columns, int64_t origin, int64_t step,
                                const Taps<T>* all_taps, T* output, int64_t count) {
  constexpr int64_t rows = strip_rows<T>;
  constexpr bool is_fixed = std::is_same_v<T, int16_t>;
  for (int64_t x = 0; x < count; ++x) {
    const Taps<T> taps = all_taps[x];
    const T* const first = columns + (origin + taps.first * step) * rows;
    const auto read = [&](int32_t tap, int64_t at)
                          TESSERA_INLINE { return load<T>(first + tap * step * rows + at); };
    if (is_fixed && taps.count <= max_coarse_taps) {
      sum_taps<rows, true>(taps, read, output + x * rows);
    } else {
      sum_taps<rows, false>(taps, read, output + x * rows);
    }
  }
}

template <typename T, typename ByteFilter>
SeparableMicrokernels<T> list_separable_microkernels(ByteFilter byte_filter) {
  return {byte_filter,
          {filter_rows<T, uint16_t, false>, filter_rows<T, uint16_t, true>},
          filter_columns<T>};
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
