// From bytes that are a tensor's levels, in its order, to its values.
#if defined(TESSERA_SIMD_IMAGE_UNSCALED_COLOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_IMAGE_UNSCALED_COLOR_INL_H
#undef TESSERA_SIMD_IMAGE_UNSCALED_COLOR_INL_H
#else
#define TESSERA_SIMD_IMAGE_UNSCALED_COLOR_INL_H
#endif

#include "tessera/simd/image/color-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// Calls body(levels, output) for each `step` elements, which start at a pixel.
template <int Channels, int64_t Size, typename Body>
HWY_INLINE void for_each_level_chunk(const ChannelCoefficients<uint8_t>& channel,
                                     ColorRows<uint8_t> args, int64_t step, const Body& body) {
  const uint8_t* const samples = args.samples + channel.rows[0] * args.component_pitch;
  args.count *= Channels;
  for_each_pixel_chunk<Size>(
      args, step, [&](int64_t x, std::byte* output) TESSERA_INLINE { body(samples + x, output); });
}

template <int Channels>
HWY_FLATTEN void unscaled_to_codes(const ChannelCoefficients<uint8_t>* channels,
                                   const ColorRows<uint8_t>& args) {
  const U8 flip = splat<uint8_t>(channels->flips_sign ? 0x80 : 0);
  const auto convert = [&](const uint8_t* levels, std::byte* output) TESSERA_INLINE {
    HWY_UNROLL(3)
    for (int64_t at = 0; at < Channels * vector_bytes; at += vector_bytes) {
      store(hn::Xor(load<uint8_t>(levels + at), flip), output + at);
    }
  };
  for_each_level_chunk<Channels, 1>(*channels, args, Channels * vector_bytes, convert);
}

template <int Channels, NormalizeMode Mode>
HWY_FLATTEN void unscaled_to_floats(const ChannelCoefficients<uint8_t>* channels,
                                    const ColorRows<uint8_t>& args) {
  using Lanes = Normalizer<Mode, Channels>;
  const Lanes normalize[3]{Lanes(channels, 0), Lanes(channels, 1), Lanes(channels, 2)};
  const auto convert = [&](const uint8_t* levels, std::byte* output) TESSERA_INLINE {
    F32 values[2 * Channels];
    HWY_UNROLL(3)
    for (int k = 0; k < Channels; ++k) {
      const auto bytes = load(hn::Half<Tag<uint8_t>>(), levels + k * lanes<int16_t>);
      to_floats(hn::PromoteTo(Tag<int16_t>(), bytes), values + 2 * k);
    }
    HWY_UNROLL(6)
    for (int k = 0; k < 2 * Channels; ++k)
      store(normalize[k % Channels](values[k]), output + k * vector_bytes);
  };
  for_each_level_chunk<Channels, 4>(*channels, args, Channels * lanes<int16_t>, convert);
}

/// Takes one channel out of packed pixels. A lookup's window is longer than its samples, so those
/// of a row's second half end at their last sample, where the others start at their first.
template <int Step, NormalizeMode Mode>
HWY_FLATTEN void packed_to_floats(const ChannelCoefficients<uint8_t>* channel,
                                  const ColorRows<uint8_t>& args) {
  constexpr int64_t chunk_pixels = std::min(4 * lanes<float>, row_alignment / 2);
  constexpr int block_pixels = hn::MaxLanes(PermuteTag()) / 4;
  static constexpr std::array<int32_t, 2> lookup_blocks{0, block_pixels * Step};
  static constexpr auto first_indices = [] {
    std::array<uint32_t, lanes<uint32_t>> indices{};
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = 0xC0C0C000 + i % block_pixels * Step;
    return indices;
  }();
  const Normalizer<Mode> normalize(channel);
  const auto* const samples =
      reinterpret_cast<const std::byte*>(args.samples + channel->rows[0] * args.component_pitch);
  const Loop rows = args.rows;
  const int64_t count = args.count;
  const int64_t middle = count / (2 * chunk_pixels) * chunk_pixels;
  std::byte* const output = args.output;
  const auto convert = [&](int64_t row, int64_t first, int64_t end, int lead_bytes) TESSERA_INLINE {
    const U8 indices =
        as<uint8_t>(hn::Add(load<uint32_t>(first_indices.data()), splat<uint32_t>(lead_bytes)));
    const std::byte* const source = samples + row * rows.source + first * Step - lead_bytes;
    std::byte* const destination = output + row * rows.destination + first * 4;
    for_each_chunk(end - first, chunk_pixels, [&](int64_t x) TESSERA_INLINE {
      // All loads precede the stores, so that an in-order core can overlap the vectors.
      constexpr int vectors = chunk_pixels / lanes<float>;
      F32 values[vectors];
      HWY_UNROLL(4)
      for (int k = 0; k < vectors; ++k) {
        const ByteWindow<1> window(source + (x + k * lanes<float>)*Step, lookup_blocks.data());
        values[k] = normalize(to_float(as<int32_t>(window.gather_or_zero(indices))));
      }
      HWY_UNROLL(4)
      for (int k = 0; k < vectors; ++k) store(values[k], destination + x * 4 + k * vector_bytes);
    });
  };
  for (int64_t row = 0; row < rows.extent; ++row) {
    convert(row, 0, middle, 0);
    convert(row, middle, count, 4 * block_pixels - 1 - (block_pixels - 1) * Step);
  }
}

inline ColorMicrokernel<uint8_t> select_unscaled_to_codes(const ChannelCoefficients<uint8_t>*,
                                                          int channel_count) {
  return channel_count == 1 ? unscaled_to_codes<1> : unscaled_to_codes<3>;
}

inline ColorMicrokernel<uint8_t> select_unscaled_to_floats(
    const ChannelCoefficients<uint8_t>* channels, int channel_count) {
  const bool only_divides = std::all_of(
      channels, channels + channel_count, [](const ChannelCoefficients<uint8_t>& channel) {
        return channel.normalization.mean == 0 && channel.normalization.std == 1 &&
               channel.normalization.reciprocal[0] != 0;
      });
  const auto select = [&]<NormalizeMode Mode>() -> ColorMicrokernel<uint8_t> {
    if (channel_count == 3) return unscaled_to_floats<3, Mode>;
    if (channels->step == 1) return unscaled_to_floats<1, Mode>;
    return channels->step == 3 ? packed_to_floats<3, Mode> : packed_to_floats<4, Mode>;
  };
  return only_divides ? select.operator()<NormalizeMode::divide_only>()
                      : select.operator()<NormalizeMode::exact>();
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
