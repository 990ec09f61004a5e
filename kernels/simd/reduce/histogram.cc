#include "tessera/simd/reduce/histogram.h"

#include <algorithm>
#include <cstring>

#include "tessera/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/simd/reduce/histogram.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "tessera/simd/extra_ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Returns how many samples it took: all but the last, whose group may end past the memory.
template <int stride, typename T>
size_t gather_vectors(const T* source, size_t count, T* destination) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  // The portable loads read whole elements, which a tensor need not have aligned.
  if (count <= lanes || (HWY_TARGET == HWY_EMU128 && sizeof(T) > 1)) return 0;
  const size_t last = count - 1 - lanes;
  for (size_t next = 0; next < count - 1; next += lanes) {
    const size_t at = std::min(next, last);
    hn::Vec<decltype(d)> first, second, third, fourth;
    if constexpr (stride == 2) hn::LoadInterleaved2(d, source + at * 2, first, second);
    if constexpr (stride == 3) hn::LoadInterleaved3(d, source + at * 3, first, second, third);
    if constexpr (stride == 4)
      hn::LoadInterleaved4(d, source + at * 4, first, second, third, fourth);
    hn::StoreU(first, d, destination + at);
  }
  return count - 1;
}

template <typename T>
void gather(const std::byte* source, ptrdiff_t step, size_t count, std::byte* destination) {
  constexpr ptrdiff_t size = sizeof(T);
  if (step == size) {
    std::memcpy(destination, source, count * size);
    return;
  }
  const auto* input = reinterpret_cast<const T*>(source);
  auto* output = reinterpret_cast<T*>(destination);
  size_t done = 0;
  if (step == 2 * size) done = gather_vectors<2>(input, count, output);
  if (step == 3 * size) done = gather_vectors<3>(input, count, output);
  if (step == 4 * size) done = gather_vectors<4>(input, count, output);
  for (; done < count; ++done) {
    std::memcpy(output + done, source + static_cast<ptrdiff_t>(done) * step, size);
  }
}

GatherSamples select_gather(int sample_bytes) {
  if (sample_bytes == 1) return gather<uint8_t>;
  return sample_bytes == 2 ? gather<uint16_t> : gather<uint32_t>;
}

void gather_rows(const std::byte* source, ptrdiff_t stride, size_t row_bytes, size_t row_count,
                 std::byte* destination) {
  // The compiler expands a copy of a constant size in place.
  constexpr size_t step = 32;
  const bool is_short = row_bytes >= step && row_bytes <= size_t{long_prefetch_bytes};
  for (size_t y = 0; y < row_count; ++y, destination += row_bytes) {
    const std::byte* const row = source + static_cast<ptrdiff_t>(y) * stride;
    if (!is_short) {
      std::memcpy(destination, row, row_bytes);
      continue;
    }
    for (size_t x = 0; x < row_bytes; x += cache_line) prefetch(row, 2 * row_bytes - 1 - x);
    for (size_t x = 0; x < row_bytes - step; x += step) std::memcpy(destination + x, row + x, step);
    std::memcpy(destination + row_bytes - step, row + row_bytes - step, step);
  }
}

GatherRows select_row_gatherer() { return gather_rows; }

void decode_words(uint16_t* words, size_t count, bool swaps_bytes, uint16_t mask) {
  const hn::ScalableTag<uint16_t> d;
  for (size_t at = 0; at < count; at += hn::Lanes(d)) {
    auto word = hn::LoadU(d, words + at);
    if (swaps_bytes) word = hn::Or(hn::ShiftLeft<8>(word), hn::ShiftRight<8>(word));
    hn::StoreU(hn::And(word, hn::Set(d, mask)), d, words + at);
  }
}

DecodeWords select_word_decoder() { return decode_words; }

#if HWY_TARGET == HWY_AVX3_DL
// With 512-bit population counts, it is faster not to index memory at all. 512 values become
// eight bit planes, and those a mask for each high and each low nibble. A value's count is then the
// population of its two masks' intersection.

using Bits = hn::Vec512<uint64_t>;
constexpr hn::Full512<uint64_t> bits;
constexpr size_t block = 512;

/// Each vector of a tally has eight partial counts of two values, interleaved.
constexpr size_t get_table_index(size_t value) { return value / 2 * 16 + value % 2; }

template <int distance>
HWY_INLINE void swap_bits(Bits (&planes)[8], uint64_t low_bits) {
  const Bits low = hn::Set(bits, low_bits);
#pragma GCC unroll 8
  for (int plane = 0; plane < 8; ++plane) {
    if ((plane & distance) != 0) continue;
    const Bits a = planes[plane];
    const Bits b = planes[plane + distance];
    planes[plane] = hn::IfVecThenElse(low, a, hn::ShiftLeft<distance>(b));
    planes[plane + distance] = hn::IfVecThenElse(low, hn::ShiftRight<distance>(a), b);
  }
}

HWY_INLINE Bits match_bit(Bits plane, int bit) { return bit != 0 ? plane : hn::Not(plane); }

HWY_INLINE void make_nibble_masks(const Bits* planes, Bits* masks) {
#pragma GCC unroll 16
  for (int nibble = 0; nibble < 16; ++nibble) {
    masks[nibble] = (match_bit(planes[0], nibble & 1) & match_bit(planes[1], nibble & 2)) &
                    (match_bit(planes[2], nibble & 4) & match_bit(planes[3], nibble & 8));
  }
}

void add_bytes(const uint8_t* values, size_t count, uint32_t* table) {
  const size_t blocks = count / block;
  Bits masks[ByteCounter::max_count / block][32];
  for (size_t index = 0; index < blocks; ++index) {
    Bits planes[8];
#pragma GCC unroll 8
    for (Bits& plane : planes) {
      plane = hn::BitCast(bits, hn::LoadU(hn::Full512<uint8_t>(), values));
      values += sizeof(Bits);
    }
    swap_bits<1>(planes, 0x5555555555555555);
    swap_bits<2>(planes, 0x3333333333333333);
    swap_bits<4>(planes, 0x0F0F0F0F0F0F0F0F);
    make_nibble_masks(planes, masks[index]);
    make_nibble_masks(planes + 4, masks[index] + 16);
  }
  const hn::Full512<uint32_t> words;
  for (size_t high = 0; high < 16; ++high) {
    // Most parts of a real picture lack most levels. The first block settles it for noise.
    const auto has_none = [&](size_t index) {
      return hn::AllTrue(bits, masks[index][16 + high] == hn::Zero(bits));
    };
    size_t first = 0;
    while (first < blocks && has_none(first)) ++first;
    if (first == blocks) continue;

    Bits sums[16];
#pragma GCC unroll 16
    for (Bits& sum : sums) sum = hn::Zero(bits);
    for (size_t index = 0; index < blocks; ++index) {
#pragma GCC unroll 16
      for (size_t low = 0; low < 16; ++low) {
        sums[low] += hn::PopulationCount(masks[index][16 + high] & masks[index][low]);
      }
    }
#pragma GCC unroll 8
    for (size_t low = 0; low < 16; low += 2) {
      uint32_t* at = table + get_table_index(high * 16 + low);
      const Bits pair = sums[low] | hn::ShiftLeft<32>(sums[low + 1]);
      hn::StoreU(hn::LoadU(words, at) + hn::BitCast(words, pair), words, at);
    }
  }
  for (size_t left = count % block; left > 0; --left)
    ++table[get_table_index(*values++) + left % 8 * 2];
}

void sum_partial_counts(uint32_t* table) {
  // A word is overwritten only after it has been read.
  for (size_t value = 0; value < 256; ++value) {
    uint32_t total = 0;
    for (size_t lane = 0; lane < 8; ++lane) total += table[get_table_index(value) + lane * 2];
    table[value] = total;
  }
}

#else
// Adjacent samples go to several tables in turn, so that equal ones do not wait for each other's
// stores. Four tables suit a small Arm core; an x86 core has more increments in flight.

constexpr size_t subtable_count = HWY_ARCH_X86 ? 8 : 4;
constexpr size_t subtable_words = 256;
constexpr size_t block = 256;

/// Where a block's values lie close together, comparing it with each of them is faster still.
HWY_INLINE bool add_narrow_block(const uint8_t* values, uint32_t* table) {
  const hn::ScalableTag<uint8_t> d;
  const hn::Repartition<uint16_t, decltype(d)> halves;
  const size_t lanes = hn::Lanes(d);
  auto minimum = hn::LoadU(d, values);
  auto maximum = minimum;
  for (size_t at = lanes; at < block; at += lanes) {
    minimum = hn::Min(minimum, hn::LoadU(d, values + at));
    maximum = hn::Max(maximum, hn::LoadU(d, values + at));
  }
  // Highway 1.0 reduces no lanes narrower than 16 bits.
  const auto odd = hn::BitCast(halves, minimum);
  const auto even = hn::BitCast(halves, maximum);
  const size_t first =
      hn::GetLane(hn::MinOfLanes(halves, hn::Min(odd, hn::ShiftLeft<8>(odd)))) >> 8;
  const size_t last =
      hn::GetLane(hn::MaxOfLanes(halves, hn::Max(even, hn::ShiftLeft<8>(even)))) >> 8;
  if (last - first > 12) return false;

  uint32_t left = block;
  for (size_t value = first; value < last; ++value) {
    const auto expected = hn::Set(d, value);
    auto matches = hn::Zero(d);
    for (size_t at = 0; at < block; at += lanes) {
      matches = hn::Sub(matches, hn::VecFromMask(d, hn::Eq(hn::LoadU(d, values + at), expected)));
    }
    const hn::Repartition<uint64_t, decltype(d)> sums;
    const uint32_t found = hn::GetLane(hn::SumOfLanes(sums, hn::SumsOf8(matches)));
    table[value] += found;
    left -= found;
  }
  table[last] += left;
  return true;
}

HWY_INLINE void add_block(const uint8_t* values, uint32_t* table) {
#if HWY_ARCH_ARM_A64
  // Arm has no address of base, index and offset, so each table needs a register of its own.
  uint32_t* starts[subtable_count];
  for (size_t subtable = 0; subtable < subtable_count; ++subtable) {
    starts[subtable] = table + subtable * subtable_words;
    asm("" : "+r"(starts[subtable]));
  }
#pragma GCC unroll 4
  for (size_t at = 0; at < block; at += subtable_count) {
    // The loads go first, so that a small core need not wait for each.
    size_t indices[subtable_count];
    uint32_t counts[subtable_count];
    for (size_t subtable = 0; subtable < subtable_count; ++subtable)
      indices[subtable] = values[at + subtable];
    for (size_t subtable = 0; subtable < subtable_count; ++subtable)
      counts[subtable] = starts[subtable][indices[subtable]];
    for (size_t subtable = 0; subtable < subtable_count; ++subtable)
      starts[subtable][indices[subtable]] = counts[subtable] + 1;
  }
#else
#pragma GCC unroll 2
  for (size_t at = 0; at < block; at += subtable_count) {
#pragma GCC unroll 8
    for (size_t subtable = 0; subtable < subtable_count; ++subtable)
      ++(table + subtable * subtable_words)[values[at + subtable]];
  }
#endif
}

void add_bytes(const uint8_t* values, size_t count, uint32_t* table) {
  // A block that is not narrow seldom has narrow neighbours, so those are not tried.
  for (int skip_count = 0; count >= block; count -= block, values += block) {
    if (HWY_TARGET != HWY_EMU128 && --skip_count < 0) {
      if (add_narrow_block(values, table)) continue;
      skip_count = 7;
    }
    add_block(values, table);
  }
  for (size_t at = 0; at < count; ++at) ++table[at % subtable_count * subtable_words + values[at]];
}

void sum_partial_counts(uint32_t* table) {
  const hn::ScalableTag<uint32_t> d;
  for (size_t value = 0; value < subtable_words; value += hn::Lanes(d)) {
    auto total = hn::LoadU(d, table + value);
#pragma GCC unroll 8
    for (size_t subtable = 1; subtable < subtable_count; ++subtable)
      total = hn::Add(total, hn::LoadU(d, table + subtable * subtable_words + value));
    hn::StoreU(total, d, table + value);
  }
}
#endif

ByteCounter select_counter() { return {add_bytes, sum_partial_counts}; }

template <typename T>
void estimate(const BinMapping& mapping, const std::byte* samples, size_t count, int32_t* bins) {
  const hn::ScalableTag<float> reals;
  const hn::RebindToSigned<decltype(reals)> integers;
  const auto minimum = hn::Set(reals, mapping.minimum);
  const auto maximum = hn::Set(reals, mapping.maximum);
  const auto origin = hn::Set(reals, mapping.origin);
  const auto scale = hn::Set(reals, mapping.scale);
  const auto last = hn::Set(reals, mapping.bins - 1);
  const auto below = hn::Set(reals, mapping.bins + below_bin);
  const auto above = hn::Set(reals, mapping.bins + above_bin);
  const auto unordered = hn::Set(reals, mapping.bins + nan_bin);
  const int shift = mapping.shift;
  for (size_t at = 0; at < count; at += hn::Lanes(reals)) {
    const auto raw =
        hn::LoadU(hn::Rebind<T, decltype(reals)>(), reinterpret_cast<const T*>(samples) + at);
    hn::Vec<decltype(reals)> value;
    if constexpr (std::is_same_v<T, float>) {
      value = raw;
    } else {
      value = hn::ConvertTo(reals, hn::ShiftRightSame(hn::PromoteTo(integers, raw), shift));
    }
    auto bin = hn::Min(hn::ZeroIfNegative(hn::Mul(hn::Sub(value, origin), scale)), last);
    bin = hn::IfThenElse(hn::Lt(value, minimum), below,
                         hn::IfThenElse(hn::Gt(value, maximum), above, bin));
    if constexpr (std::is_same_v<T, float>)
      bin = hn::IfThenElse(hn::Eq(value, value), bin, unordered);
    hn::StoreU(hn::ConvertTo(integers, bin), integers, bins + at);
  }
}

EstimateBins select_estimator(Type type) {
  if (type == Type::int8) return estimate<int8_t>;
  if (type == Type::uint8) return estimate<uint8_t>;
  if (type == Type::int16) return estimate<int16_t>;
  return type == Type::uint16 ? estimate<uint16_t> : estimate<float>;
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::simd {

GatherSamples get_sample_gatherer(int sample_bytes, const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_gather)(sample_bytes);
}

GatherRows get_row_gatherer(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_row_gatherer)();
}

DecodeWords get_word_decoder(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_word_decoder)();
}

ByteCounter get_byte_counter(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_counter)();
}

EstimateBins get_bin_estimator(Type type, const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, select_estimator)(type);
}

}  // namespace tessera::simd
#endif
