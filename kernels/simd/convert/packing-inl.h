// Codes of 4 and 6 bits, and the scales that blocks of codes share.
#if defined(TESSERA_SIMD_CONVERT_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_CONVERT_PACKING_INL_H
#undef TESSERA_SIMD_CONVERT_PACKING_INL_H
#else
#define TESSERA_SIMD_CONVERT_PACKING_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "tessera/simd/convert/microkernels.h"
#include "tessera/simd/convert/small_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

inline constexpr int64_t block_size = 32;

/// Converts each `In` bytes into `Out`. `step` may touch `Width` bytes on the shorter side, so the
/// last ones go through buffers.
template <int64_t In, int64_t Out, int64_t Width, typename Step>
HWY_INLINE void transcode(const std::byte* source, int64_t source_bytes, std::byte* destination,
                          const Step& step) {
  int64_t destination_bytes = source_bytes * Out / In;
  for (; std::min(source_bytes, destination_bytes) >= Width;
       source_bytes -= In, destination_bytes -= Out) {
    step(source, destination);
    source += In;
    destination += Out;
  }
  if (source_bytes == 0) return;
  std::array<std::byte, 4 * Width> input{};
  std::array<std::byte, 4 * Width> output{};
  std::memcpy(input.data(), source, source_bytes);
  for (int64_t i = 0; i * In < source_bytes; ++i) step(&input[i * In], &output[i * Out]);
  std::memcpy(destination, output.data(), destination_bytes);
}

/// Lane i takes byte `i / Lanes * Bytes + i % Lanes`: three bytes of every four, or the reverse.
template <int Lanes, int Bytes>
HWY_INLINE hn::Vec<PermuteTag> load_regroup_indices() {
  static constexpr auto indices = [] {
    std::array<uint8_t, 64> table{};
    for (int i = 0; i < 64; ++i) {
      table[i] = (i / Lanes * Bytes + i % Lanes) % hn::MaxLanes(PermuteTag());
    }
    return table;
  }();
  return load(PermuteTag(), indices.data());
}

template <class V>
HWY_INLINE V select_bits(uint32_t bits, V where_set, V where_clear) {
  const V mask = hn::Set(hn::DFromV<V>(), bits);
  return hn::Or(hn::And(mask, where_set), hn::AndNot(mask, where_clear));
}

inline void pack(int bits, const std::byte* source, std::byte* destination, int64_t count) {
  if (bits == 4) {
    constexpr int64_t width = lanes<uint8_t>;
    transcode<2 * width, width, width>(
        source, count, destination, [](auto* codes, auto* packed) TESSERA_INLINE {
          const auto pairs = [](U16 two) TESSERA_INLINE {
            return as<uint8_t>(hn::Or(two, hn::ShiftRight<4>(two)));
          };
          store(hn::ConcatEven(Tag<uint8_t>(), pairs(load<uint16_t>(codes + width)),
                               pairs(load<uint16_t>(codes))),
                packed);
        });
    return;
  }
  const PermuteTag bytes;
  const hn::Repartition<uint32_t, PermuteTag> d;
  constexpr int64_t width = hn::MaxLanes(bytes);
  transcode<width, width * 3 / 4, width>(
      source, count, destination, [&](auto* codes, auto* packed) TESSERA_INLINE {
        auto v = load(d, codes);
        v = select_bits(0x003F003F, v, hn::ShiftRight<2>(v));
        v = select_bits(0x00000FFF, v, hn::ShiftRight<4>(v));
        store(permute_into(hn::Zero(bytes), hn::BitCast(bytes, v), load_regroup_indices<3, 4>()),
              packed);
      });
}

inline void unpack(int bits, const std::byte* source, std::byte* destination, int64_t count) {
  if (bits == 4) {
    constexpr int64_t width = lanes<uint8_t>;
    transcode<width / 2, width, width / 2>(
        source, count / 2, destination, [](auto* packed, auto* codes) TESSERA_INLINE {
          const U16 two = hn::PromoteTo(Tag<uint16_t>(), load(hn::Half<Tag<uint8_t>>(), packed));
          store(hn::And(hn::Or(two, hn::ShiftLeft<4>(two)), splat<uint16_t>(0x0F0F)), codes);
        });
    return;
  }
  const PermuteTag bytes;
  const hn::Repartition<uint32_t, PermuteTag> d;
  constexpr int64_t width = hn::MaxLanes(bytes);
  transcode<width * 3 / 4, width, width>(
      source, count * 3 / 4, destination, [&](auto* packed, auto* codes) TESSERA_INLINE {
        auto v = hn::BitCast(
            d, permute_into(hn::Zero(bytes), load(bytes, packed), load_regroup_indices<4, 3>()));
        v = select_bits(0x0000FFFF, v, hn::ShiftLeft<4>(v));
        v = select_bits(0x00FF00FF, v, hn::ShiftLeft<2>(v));
        store(hn::And(v, hn::Set(d, 0x3F3F3F3F)), codes);
      });
}

/// Lanes that hold, in equal shares, the greatest magnitudes of `Count` blocks.
template <int64_t Count>
HWY_INLINE I32 find_block_maxima(const std::byte* values) {
  if constexpr (Count == 1) {
    I32 maximum = get_magnitude_bits(load<float>(values));
    HWY_UNROLL(8)
    for (int64_t i = lanes<float>; i < block_size; i += lanes<float>) {
      maximum = hn::Max(maximum, get_magnitude_bits(load<float>(values + 4 * i)));
    }
    return maximum;
  } else {
    const Tag<int32_t> d;
    const I32 first = find_block_maxima<Count / 2>(values);
    const I32 second = find_block_maxima<Count / 2>(values + Count / 2 * block_size * 4);
    return hn::Max(hn::ConcatEven(d, second, first), hn::ConcatOdd(d, second, first));
  }
}

/// 2^(byte - 127), which is subnormal for a byte of 0.
HWY_INLINE F32 make_power_of_two(I32 byte) {
  return as<float>(hn::Max(hn::ShiftLeft<23>(byte), splat(1 << 22)));
}

inline void choose_block_scales(const TypeInfo& type, ScaleRule rule, const std::byte* values,
                                int64_t blocks, std::byte* scales, float* factors) {
  constexpr int64_t group = lanes<float>;
  constexpr int64_t block_bytes = block_size * 4;
  constexpr int32_t mantissa_mask = (1 << 23) - 1;
  const int32_t largest = std::bit_cast<int32_t>(static_cast<float>(type.largest));
  // For `ceil`, a mantissa above the largest value's carries into the exponent. A subnormal's
  // mantissa has no implicit one, so its bits are worth half.
  const int32_t carry = rule == ScaleRule::ceil ? mantissa_mask - (largest & mantissa_mask) : 0;
  for (int64_t first = 0; first < blocks; first += group) {
    const int64_t count = std::min(group, blocks - first);
    const std::byte* input = values + first * block_bytes;
    std::array<std::byte, group * block_bytes> last_group;
    if (count < group) {
      last_group.fill({});
      input = static_cast<std::byte*>(std::memcpy(last_group.data(), input, count * block_bytes));
    }
    const I32 maximum = find_block_maxima<group>(input);
    const auto is_finite = hn::Lt(maximum, splat(float_exponent_mask));
    const I32 carried = hn::Add(
        hn::IfThenElseZero(is_finite, maximum),
        hn::IfThenElse(hn::Gt(maximum, splat(mantissa_mask)), splat(carry), splat(carry / 2)));
    const I32 byte = hn::Clamp(hn::Sub(hn::ShiftRight<23>(carried), splat((largest >> 23) - 127)),
                               splat(0), splat(254));
    store(make_power_of_two(hn::IfThenElse(is_finite, hn::Sub(splat(254), byte), splat(127))),
          factors + first);
    std::array<std::byte, group> bytes;
    store(hn::DemoteTo(hn::Rebind<uint8_t, Tag<int32_t>>(),
                       hn::IfThenElse(is_finite, byte, splat(255))),
          bytes.data());
    if (count == group) {
      std::memcpy(scales + first, bytes.data(), group);
    } else {
      std::memcpy(scales + first, bytes.data(), count);
    }
  }
}

inline void read_block_scales(const std::byte* scales, int64_t blocks, float* factors) {
  constexpr int64_t group = lanes<float>;
  auto* destination = reinterpret_cast<std::byte*>(factors);
  transcode<group, 4 * group, group>(
      scales, blocks, destination, [](auto* bytes, auto* floats) TESSERA_INLINE {
        const I32 byte = load_widened<uint8_t>(bytes);
        const auto is_nan = hn::RebindMask(Tag<float>(), hn::Eq(byte, splat(255)));
        store(hn::IfThenElse(is_nan, hn::NaN(Tag<float>()), make_power_of_two(byte)), floats);
      });
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
