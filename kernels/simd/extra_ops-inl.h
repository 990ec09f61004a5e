// Operations that Highway 1.0.3 lacks or does too cautiously: for x86, for NEON, and portably.
#if defined(TESSERA_SIMD_EXTRA_OPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_EXTRA_OPS_INL_H
#undef TESSERA_SIMD_EXTRA_OPS_INL_H
#else
#define TESSERA_SIMD_EXTRA_OPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#undef TESSERA_X86
#undef TESSERA_NEON
#undef TESSERA_INTRINSIC
#undef TESSERA_INLINE
/// For lambdas. HWY_FLATTEN misses some, and then a whole loop keeps its variables in memory.
#define TESSERA_INLINE HWY_ATTR __attribute__((always_inline))
#define TESSERA_X86 (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128)
#define TESSERA_NEON (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128)
#if HWY_TARGET == HWY_AVX3_DL
#define TESSERA_INTRINSIC(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define TESSERA_INTRINSIC(name) _mm256_##name
#else
#define TESSERA_INTRINSIC(name) _mm_##name
#endif

// On x86 only obsolete CPUs take the portable target, yet at -O3 it is most of the compile time.
// It is compiled last, so this affects no other target.
#if HWY_ARCH_X86 && HWY_TARGET == HWY_EMU128 && HWY_COMPILER_GCC_ACTUAL && defined(__OPTIMIZE__)
#pragma GCC optimize("O1")
#endif

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int64_t lanes = hn::MaxLanes(Tag<T>());

inline constexpr int64_t vector_bytes = lanes<uint8_t>;

using I8 = Vector<int8_t>;
using U8 = Vector<uint8_t>;
using I16 = Vector<int16_t>;
using U16 = Vector<uint16_t>;
using I32 = Vector<int32_t>;
using F32 = Vector<float>;

template <typename T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <typename T, class V>
HWY_INLINE Vector<T> as(V vector) {
  return hn::BitCast(Tag<T>(), vector);
}

/// Loads and stores at any address, as tensors in GStreamer buffers need not be aligned.
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const void* source) {
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, static_cast<const uint8_t*>(source)));
}

template <typename T>
HWY_INLINE Vector<T> load(const void* source) {
  return load(Tag<T>(), source);
}

template <class V>
HWY_INLINE void store(V vector, void* destination) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, static_cast<uint8_t*>(destination));
}

/// Keeps the compiler from working out, and then spilling, each address that it makes from this.
template <typename T>
HWY_INLINE T* hide_pointer(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// Keeps GCC from loading a vector again for each x86 instruction that uses it.
template <class V>
HWY_INLINE V force_register(V vector) {
#if TESSERA_X86
  auto raw = vector.raw;
  asm("" : "+v"(raw));
  return V{raw};
#else
  return vector;
#endif
}

/// An address that may lie outside the tensor, and is only for prefetch().
HWY_INLINE const std::byte* offset_address(const std::byte* address, int64_t prefetch_offset) {
  return reinterpret_cast<const std::byte*>(reinterpret_cast<uintptr_t>(address) + prefetch_offset);
}

HWY_INLINE void prefetch(const std::byte* address, int64_t prefetch_offset) {
  __builtin_prefetch(offset_address(address, prefetch_offset));
}

/// An x86 core reads each cache line before it writes it, and an Arm core need not.
HWY_INLINE void prefetch_output(const std::byte* address, int64_t prefetch_offset) {
  if constexpr (HWY_ARCH_X86) prefetch(address, prefetch_offset);
}

/// Whether MaskedAccess leaves the rest of its vectors' memory untouched.
inline constexpr bool has_masked_memory = HWY_TARGET == HWY_AVX3_DL;

/// Loads and stores, a vector at a time, only the first bytes of so many vectors.
template <int64_t Vectors>
class MaskedAccess {
 public:
  HWY_INLINE explicit MaskedAccess(int64_t count) {
    HWY_UNROLL(8)
    for (int64_t k = 0; k < Vectors; ++k) {
      masks_[k] = hn::FirstN(Tag<uint8_t>(),
                             std::clamp<int64_t>(count - k * vector_bytes, 0, vector_bytes));
    }
  }

  HWY_INLINE U8 load(const std::byte* first, int64_t offset) const {
    return hn::MaskedLoad(masks_[offset / vector_bytes], Tag<uint8_t>(),
                          reinterpret_cast<const uint8_t*>(first + offset));
  }

  template <class V>
  HWY_INLINE void store(V vector, std::byte* first, int64_t offset) const {
    hn::BlendedStore(as<uint8_t>(vector), masks_[offset / vector_bytes], Tag<uint8_t>(),
                     reinterpret_cast<uint8_t*>(first + offset));
  }

 private:
  hn::Mask<Tag<uint8_t>> masks_[Vectors];
};

/// Calls `body` at 0, step, 2 step and so on. The last call overlaps the one before it where
/// `count`, which is at least `step`, is no multiple of it.
template <typename Body>
HWY_INLINE void for_each_chunk(int64_t count, int64_t step, const Body& body) {
  const int64_t last = count - step;
  for (int64_t at = 0; at < last; at += step) body(at);
  body(last);
}

/// One vector of int32 from narrower integers.
template <typename T>
HWY_INLINE I32 load_widened(const void* source) {
  return hn::PromoteTo(Tag<int32_t>(), load(hn::Rebind<T, Tag<int32_t>>(), source));
}

/// One vector from unsigned integers of half its lanes' width.
template <typename Narrow, int Bits>
HWY_INLINE auto load_shifted(const void* source) {
  using Wide = hwy::MakeWide<Narrow>;
  const auto narrow = load(hn::Rebind<Narrow, Tag<Wide>>(), source);
#if TESSERA_NEON
  if constexpr (sizeof(Narrow) == 1)
    return U16(vshll_n_u8(narrow.raw, Bits));
  else
    return Vector<Wide>(vshll_n_u16(narrow.raw, Bits));
#else
  return hn::ShiftLeft<Bits>(hn::PromoteTo(Tag<Wide>(), narrow));
#endif
}

HWY_INLINE F32 to_float(I32 integer) { return hn::ConvertTo(Tag<float>(), integer); }

/// Writes two vectors.
HWY_INLINE void to_floats(I16 integer, F32* floats) {
  const hn::Half<Tag<int16_t>> half;
  floats[0] = to_float(hn::PromoteTo(Tag<int32_t>(), hn::LowerHalf(half, integer)));
  floats[1] = to_float(hn::PromoteTo(Tag<int32_t>(), hn::UpperHalf(half, integer)));
}

/// The rounded quotient, from a product with the rounded reciprocal and one fused correction
/// (Brisebarre, Muller and Raina, 2004), unless a step overflows or underflows.
HWY_INLINE F32 divide(F32 value, F32 divisor, F32 reciprocal) {
  if constexpr (!HWY_NATIVE_FMA) return hn::Div(value, divisor);
  const F32 estimate = hn::Mul(value, reciprocal);
  return hn::MulAdd(hn::NegMulAdd(estimate, divisor, value), reciprocal, estimate);
}

/// To nearest, ties to even. NaN gives 0. Past 2^30, a result is only as large, with its sign.
HWY_INLINE I32 round_saturated(F32 value) {
#if TESSERA_NEON
  return hn::NearestInt(value);
#else
  const auto is_number = hn::RebindMask(Tag<int32_t>(), hn::Eq(value, value));
#if TESSERA_X86
  // Any overflow gives the minimum integer.
  const I32 integer{TESSERA_INTRINSIC(cvtps_epi32)(hn::Min(splat(0x1p30F), value).raw)};
#else
  const I32 integer = hn::NearestInt(hn::Clamp(value, splat(-0x1p30F), splat(0x1p30F)));
#endif
  return hn::IfThenElseZero(is_number, integer);
#endif
}

/// Adds a small number to a result of round_saturated(), without overflow.
HWY_INLINE I32 add_to_saturated(I32 integer, I32 addend) {
#if TESSERA_NEON
  return I32(vqaddq_s32(integer.raw, addend.raw));
#else
  return hn::Add(hn::Max(integer, splat(-(1 << 30))), addend);
#endif
}

/// Saturates two vectors into one of half their width. x86 does so within each 16 bytes, so the
/// lanes are out of order until restore_lane_order().
HWY_INLINE I16 narrow_unordered(I32 first, I32 second) {
#if TESSERA_X86
  return I16{TESSERA_INTRINSIC(packs_epi32)(first.raw, second.raw)};
#elif TESSERA_NEON
  return I16(vqmovn_high_s32(vqmovn_s32(first.raw), second.raw));
#else
  const hn::Half<Tag<int16_t>> half;
  return hn::Combine(Tag<int16_t>(), hn::DemoteTo(half, second), hn::DemoteTo(half, first));
#endif
}

HWY_INLINE I8 narrow_unordered(I16 first, I16 second) {
#if TESSERA_X86
  return I8{TESSERA_INTRINSIC(packs_epi16)(first.raw, second.raw)};
#elif TESSERA_NEON
  return I8(vqmovn_high_s16(vqmovn_s16(first.raw), second.raw));
#else
  const hn::Half<Tag<int8_t>> half;
  return hn::Combine(Tag<int8_t>(), hn::DemoteTo(half, second), hn::DemoteTo(half, first));
#endif
}

/// round_saturated() and narrow_unordered(), from four vectors to two.
HWY_INLINE void round_and_narrow_unordered(const F32* values, I16* wholes) {
  const auto narrow_with = [&](const auto& round) TESSERA_INLINE {
    wholes[0] = narrow_unordered(round(values[0]), round(values[1]));
    wholes[1] = narrow_unordered(round(values[2]), round(values[3]));
  };
#if TESSERA_X86
  // x86 converts NaN and any overflow into the minimum integer. Looking for that is faster than
  // preventing it.
  narrow_with([](F32 value)
                  TESSERA_INLINE { return I32{TESSERA_INTRINSIC(cvtps_epi32)(value.raw)}; });
  const auto is_least = hn::Eq(hn::Min(wholes[0], wholes[1]), splat<int16_t>(INT16_MIN));
  if (HWY_LIKELY(hn::AllFalse(Tag<int16_t>(), is_least))) return;
#endif
  narrow_with([](F32 value) TESSERA_INLINE { return round_saturated(value); });
}

/// Orders the lanes of a vector that was narrowed from two vectors, or in two rounds from four.
template <int Vectors, class V>
HWY_INLINE V restore_lane_order(V narrowed) {
  if constexpr (sizeof(V) == 16) {
    return narrowed;
  } else {
    static constexpr auto indices = [] {
      constexpr int per_vector = lanes<int32_t> / Vectors;
      constexpr int per_block = 4 / Vectors;
      std::array<int32_t, lanes<int32_t>> table{};
      for (int i = 0; i < lanes<int32_t>; ++i) {
        table[i] = i % per_vector / per_block * 4 + i / per_vector * per_block + i % per_block;
      }
      return table;
    }();
    const auto selected = hn::SetTableIndices(Tag<int32_t>(), indices.data());
    return hn::BitCast(hn::DFromV<V>(), hn::TableLookupLanes(as<int32_t>(narrowed), selected));
  }
}

template <class V>
HWY_INLINE auto narrow(V first, V second) {
  return restore_lane_order<2>(narrow_unordered(first, second));
}

/// Each 16-byte block has that block of `first`, and then that of `second`.
template <int Bits>
HWY_INLINE I8 narrow_shifted(I16 first, I16 second) {
#if TESSERA_NEON
  return I8(vqshrn_high_n_s16(vqshrn_n_s16(first.raw, Bits), second.raw, Bits));
#else
  return narrow_unordered(hn::ShiftRight<Bits>(first), hn::ShiftRight<Bits>(second));
#endif
}

/// Rounds as a cast does; the portable DemoteTo would clamp an infinity.
HWY_INLINE hn::Vec<hn::Half<Tag<float>>> narrow(Vector<double> wide) {
  const hn::Half<Tag<float>> half;
#if TESSERA_X86 || TESSERA_NEON
  return hn::DemoteTo(half, wide);
#else
  double doubles[lanes<double>];
  float floats[lanes<double>];
  store(wide, doubles);
  for (int64_t i = 0; i < lanes<double>; ++i) floats[i] = static_cast<float>(doubles[i]);
  return load(half, floats);
#endif
}

/// Whether blend_pairs() takes each pair from adjacent lanes, or from the two halves of 16 bytes.
inline constexpr bool has_adjacent_taps = !TESSERA_NEON;

/// Converts one result of blend_pairs(), or two with weights in 16384ths, into (sample - 128) *
/// 128.
template <int Rows>
HWY_INLINE I16 blend_rows(I16 upper, [[maybe_unused]] I16 lower, [[maybe_unused]] I16 upper_weight,
                          [[maybe_unused]] I16 lower_weight) {
  if constexpr (Rows == 1) {
    return hn::MulFixedPoint15(upper, splat<int16_t>(16384));
  } else {
    return hn::Add(hn::MulFixedPoint15(upper, upper_weight),
                   hn::MulFixedPoint15(lower, lower_weight));
  }
}

/// The sum over each pair, in one row or two, of sample * weight. On x86 the weights are signed.
template <int Rows>
HWY_INLINE I16 sum_products(U8 upper, U8 upper_weights, [[maybe_unused]] U8 lower,
                            [[maybe_unused]] U8 lower_weights) {
#if TESSERA_NEON
  uint16x8_t sum = vmull_u8(vget_low_u8(upper.raw), vget_low_u8(upper_weights.raw));
  sum = vmlal_high_u8(sum, upper.raw, upper_weights.raw);
  if constexpr (Rows == 2) {
    sum = vmlal_u8(sum, vget_low_u8(lower.raw), vget_low_u8(lower_weights.raw));
    sum = vmlal_high_u8(sum, lower.raw, lower_weights.raw);
  }
  return as<int16_t>(U16(sum));
#else
  const auto sum = [](U8 samples, U8 weights) TESSERA_INLINE {
#if TESSERA_X86
    return I16{TESSERA_INTRINSIC(maddubs_epi16)(samples.raw, weights.raw)};
#else
    const auto low = [](U8 bytes) { return hn::And(as<uint16_t>(bytes), splat<uint16_t>(0xFF)); };
    const auto high = [](U8 bytes) { return hn::ShiftRight<8>(as<uint16_t>(bytes)); };
    return as<int16_t>(
        hn::Add(hn::Mul(low(samples), low(weights)), hn::Mul(high(samples), high(weights))));
#endif
  };
  return Rows == 2 ? hn::Add(sum(upper, upper_weights), sum(lower, lower_weights))
                   : sum(upper, upper_weights);
#endif
}

/// The sum over each pair of (sample - 128) * weight. A pair's weights must add up to 256.
HWY_INLINE I16 blend_pairs(U8 samples, U8 weights) {
#if TESSERA_X86
  // The instruction's second operand is signed.
  return sum_products<1>(weights, hn::Xor(samples, splat<uint8_t>(0x80)), samples, weights);
#else
  return hn::Xor(sum_products<1>(samples, weights, samples, weights), splat<int16_t>(INT16_MIN));
#endif
}

#if TESSERA_NEON
/// Armv8.1's rounding multiply-add. Only a function with this attribute can inline it.
#define TESSERA_RDM __attribute__((target("+rdma")))
TESSERA_RDM inline int16x8_t add_product_rdm(int16x8_t sum, int16x8_t a, int16x8_t b) {
  return vqrdmlahq_s16(sum, a, b);
}
#endif

/// sum + MulFixedPoint15(a, b), which must not overflow.
template <bool HasRdm>
HWY_INLINE I16 add_product(I16 sum, I16 a, I16 b) {
#if TESSERA_NEON
  if constexpr (HasRdm) return I16(add_product_rdm(sum.raw, a.raw, b.raw));
#endif
  return hn::Add(sum, hn::MulFixedPoint15(a, b));
}

/// 128 times the mean of each pair of adjacent lanes, over one vector or two.
template <int Vectors>
HWY_INLINE I16 average_pairs(U8 first, [[maybe_unused]] U8 second) {
#if TESSERA_NEON
  uint16x8_t sum = vpaddlq_u8(first.raw);
  if constexpr (Vectors == 2) sum = vpadalq_u8(sum, second.raw);
  return as<int16_t>(hn::ShiftLeft<7 - Vectors>(U16(sum)));
#else
  const auto average = [](U8 bytes) TESSERA_INLINE {
#if TESSERA_X86
    return I16{TESSERA_INTRINSIC(maddubs_epi16)(bytes.raw, splat<int8_t>(64 / Vectors).raw)};
#else
    const U16 pairs = as<uint16_t>(bytes);
    const U16 sum = hn::Add(hn::And(pairs, splat<uint16_t>(0xFF)), hn::ShiftRight<8>(pairs));
    return as<int16_t>(hn::ShiftLeft<7 - Vectors>(sum));
#endif
  };
  return Vectors == 2 ? hn::Add(average(first), average(second)) : average(first);
#endif
}

/// The widest vector in which any byte can move to any lane.
using PermuteTag = hn::CappedTag<uint8_t, HWY_TARGET == HWY_AVX3_DL ? 64 : 16>;

/// Sets lane i of `into`, which must be zero, to source[indices[i]], unless that index is 0xFF.
template <class V>
HWY_INLINE V permute_into(V into, V source, V indices) {
#if TESSERA_NEON
  return V(vqtbx1q_u8(into.raw, source.raw, indices.raw));
#else
#if HWY_TARGET == HWY_AVX3_DL
  if constexpr (sizeof(V) == 64) {
    const __mmask64 selected = ~_mm512_movepi8_mask(indices.raw);
    return V{_mm512_mask_permutexvar_epi8(into.raw, selected, indices.raw, source.raw)};
  } else
#endif
  {
    return hn::Or(into, hn::TableLookupBytesOr0(source, indices));
  }
#endif
}

/// A vector whose 16-byte blocks all have get_byte(lane) in each lane.
template <auto get_byte>
HWY_INLINE U8 load_block_table() {
  static constexpr auto table = [] {
    std::array<uint8_t, vector_bytes> bytes{};
    for (int i = 0; i < vector_bytes; ++i) bytes[i] = get_byte(i % 16);
    return bytes;
  }();
  return load<uint8_t>(table.data());
}

/// Three blocks of interleaved elements of `Size` bytes have each lane once from each channel. This
/// gives the byte of `Channel` that goes to `lane`, in whichever block that is.
template <int Size, int Channel>
constexpr int find_interleaved_source(int lane) {
  while (lane / Size % 3 != Channel) lane += 16;
  return lane / Size / 3 * Size + lane % Size;
}

template <int Size, int Channel>
constexpr int mask_first_block_channel(int lane) {
  return lane / Size % 3 == Channel ? 0xFF : 0;
}

/// As StoreInterleaved3, which in 1.0.3 takes three times the shuffles that x86 needs.
template <class V, typename T = hn::TFromV<V>>
HWY_INLINE void store_interleaved(V first, V second, V third, std::byte* destination) {
#if HWY_TARGET == HWY_AVX3_DL
  static constexpr auto tables = [] {
    // Bit 6 picks the second vector, and bit 7 the third.
    std::array<uint8_t, 3 * 64> table{};
    for (size_t i = 0; i < table.size(); ++i) {
      const size_t element = i / sizeof(T);
      table[i] = element % 3 * 64 + element / 3 * sizeof(T) + i % sizeof(T);
    }
    return table;
  }();
  HWY_UNROLL(3)
  for (int k = 0; k < 3; ++k) {
    const __m512i indices = load<uint8_t>(&tables[64 * k]).raw;
    const __m512i two = _mm512_permutex2var_epi8(first.raw, indices, second.raw);
    store(U8{_mm512_mask_permutexvar_epi8(two, _mm512_movepi8_mask(indices), indices, third.raw)},
          destination + k * vector_bytes);
  }
#elif HWY_TARGET == HWY_EMU128
  // The portable one writes whole elements, which a tensor need not have aligned.
  std::array<T, 3 * lanes<T>> aligned;
  hn::StoreInterleaved3(first, second, third, hn::DFromV<V>(), aligned.data());
  std::memcpy(destination, aligned.data(), sizeof(aligned));
#elif TESSERA_X86
  constexpr int size = sizeof(T);
  // Highway's word shuffles are as quick.
  if constexpr (size == 4)
    return hn::StoreInterleaved3(first, second, third, hn::DFromV<V>(),
                                 reinterpret_cast<T*>(destination));
  const U8 channels[3] = {
      hn::TableLookupBytes(as<uint8_t>(first),
                           load_block_table<find_interleaved_source<size, 0>>()),
      hn::TableLookupBytes(as<uint8_t>(second),
                           load_block_table<find_interleaved_source<size, 1>>()),
      hn::TableLookupBytes(as<uint8_t>(third),
                           load_block_table<find_interleaved_source<size, 2>>())};
  const auto is_second = hn::MaskFromVec(load_block_table<mask_first_block_channel<size, 1>>());
  const auto is_third = hn::MaskFromVec(load_block_table<mask_first_block_channel<size, 2>>());
  U8 blocks[3];
  HWY_UNROLL(3)
  for (int k = 0; k < 3; ++k) {
    const int channel = 16 / size * k;
    blocks[k] = hn::IfThenElse(
        is_third, channels[(channel + 2) % 3],
        hn::IfThenElse(is_second, channels[(channel + 1) % 3], channels[channel % 3]));
  }
#if HWY_TARGET == HWY_AVX2
  const Tag<uint8_t> d;
  store(hn::ConcatLowerLower(d, blocks[1], blocks[0]), destination);
  store(hn::ConcatUpperLower(d, blocks[0], blocks[2]), destination + vector_bytes);
  store(hn::ConcatUpperUpper(d, blocks[2], blocks[1]), destination + 2 * vector_bytes);
#else
  for (int k = 0; k < 3; ++k) store(blocks[k], destination + k * vector_bytes);
#endif
#else
  hn::StoreInterleaved3(first, second, third, hn::DFromV<V>(), reinterpret_cast<T*>(destination));
#endif
}

/// The most registers that one lookup can span.
inline constexpr int max_window_registers = TESSERA_NEON ? 4 : HWY_TARGET == HWY_AVX3_DL ? 2 : 1;

/// Source bytes for a lookup. Each PermuteTag's worth of a vector has its own `Registers` times
/// as many. An index of 0x80 or more selects no byte.
template <int Registers>
class ByteWindow {
 public:
  HWY_INLINE ByteWindow(const std::byte* row, const int32_t* offsets) {
    const auto* first = reinterpret_cast<const uint8_t*>(row) + offsets[0];
#if TESSERA_NEON
    if constexpr (Registers == 1) bytes_ = vld1q_u8(first);
    if constexpr (Registers == 2) bytes_ = vld1q_u8_x2(first);
    if constexpr (Registers == 4) bytes_ = vld1q_u8_x4(first);
#elif HWY_TARGET == HWY_AVX2
    bytes_[0] = hn::Combine(Tag<uint8_t>(), load(PermuteTag(), row + offsets[1]),
                            load(PermuteTag(), first));
#elif HWY_TARGET == HWY_AVX3_DL
    HWY_UNROLL(2)
    for (int i = 0; i < Registers; ++i)
      bytes_[i] = force_register(load<uint8_t>(first + i * vector_bytes));
#else
    bytes_[0] = load<uint8_t>(first);
#endif
  }

  /// The lanes that select no byte are valid only for merge().
  HWY_INLINE U8 gather(U8 indices) const {
#if TESSERA_NEON
    if constexpr (Registers == 1) return U8(vqtbl1q_u8(bytes_, indices.raw));
    if constexpr (Registers == 2) return U8(vqtbl2q_u8(bytes_, indices.raw));
    if constexpr (Registers == 4) return U8(vqtbl4q_u8(bytes_, indices.raw));
#elif HWY_TARGET == HWY_AVX3_DL
    if constexpr (Registers == 1) return U8{_mm512_permutexvar_epi8(indices.raw, bytes_[0].raw)};
    return U8{_mm512_permutex2var_epi8(bytes_[0].raw, indices.raw, bytes_[Registers - 1].raw)};
#else
    return hn::TableLookupBytesOr0(bytes_[0], indices);
#endif
  }

  HWY_INLINE U8 gather_or_zero(U8 indices) const {
    static_assert(Registers == 1);
#if HWY_TARGET == HWY_AVX3_DL
    const __mmask64 selected = ~_mm512_movepi8_mask(indices.raw);
    return U8{_mm512_maskz_permutexvar_epi8(selected, indices.raw, bytes_[0].raw)};
#else
    return gather(indices);
#endif
  }

  /// Adds to an earlier window's lookup the lanes that it left. `mask_indices` selects the
  /// same lanes as `indices`, so that several lookups can share a mask.
  HWY_INLINE U8 merge(U8 earlier, U8 indices, [[maybe_unused]] U8 mask_indices) const {
#if HWY_TARGET == HWY_AVX3_DL
    return hn::IfThenElse(hn::MaskFromVec(mask_indices), earlier, gather(indices));
#else
    return hn::Or(earlier, gather(indices));
#endif
  }

 private:
#if TESSERA_NEON
  std::conditional_t<Registers == 1, uint8x16_t,
                     std::conditional_t<Registers == 2, uint8x16x2_t, uint8x16x4_t>>
      bytes_;
#else
  U8 bytes_[Registers];
#endif
};

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
