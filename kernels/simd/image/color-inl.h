// From resampled rows to a tensor's channels.
#if defined(TESSERA_SIMD_IMAGE_COLOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_IMAGE_COLOR_INL_H
#undef TESSERA_SIMD_IMAGE_COLOR_INL_H
#else
#define TESSERA_SIMD_IMAGE_COLOR_INL_H
#endif

#include <algorithm>

#include "tessera/simd/extra_ops-inl.h"
#include "tessera/simd/image/microkernels.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// Calls body(x, output) for each `step` pixels of each row, where x counts samples.
template <int64_t PixelBytes, typename T, typename Body>
HWY_INLINE void for_each_pixel_chunk(const ColorRows<T>& args, int64_t step, const Body& body) {
  const Loop rows = args.rows;
  const int64_t count = std::max(args.count, step);
  std::byte* const output = args.output;
  for (int64_t row = 0; row < rows.extent; ++row) {
    for_each_chunk(count, step, [&](int64_t x) TESSERA_INLINE {
      body(row * rows.source + x, output + row * rows.destination + x * PixelBytes);
    });
  }
}

/// A ChannelCoefficients in registers.
template <typename T, int Inputs>
class LevelCalculator {
 public:
  HWY_INLINE LevelCalculator(const ChannelCoefficients<T>& channel, const ColorRows<T>& args,
                             T extra_bias = 0)
      : bias_(splat<T>(channel.bias + extra_bias)) {
    for (int i = 0; i < Inputs; ++i) {
      rows_[i] = args.samples + channel.rows[i] * args.component_pitch;
      weights_[i] = splat(channel.weights[i]);
    }
  }

  HWY_INLINE Vector<T> level(int64_t x) const {
    Vector<T> sum = bias_;
    HWY_UNROLL(3)
    for (int i = 0; i < Inputs; ++i) {
      if constexpr (std::is_same_v<T, float>) {
        sum = hn::MulAdd(load<T>(rows_[i] + x), weights_[i], sum);
      } else {
        sum = hn::Add(sum, hn::MulFixedPoint15(load<T>(rows_[i] + x), weights_[i]));
      }
    }
    return sum;
  }

 private:
  Vector<T> bias_;
  Vector<T> weights_[Inputs];
  const T* rows_[Inputs];
};

/// Converts levels into a ChannelCoefficients's byte codes.
template <bool FromOneRow, bool Clamps = true>
class ByteEncoder {
 public:
  HWY_INLINE explicit ByteEncoder(const ChannelCoefficients<int16_t>& channel)
      : minimum_(splat<int8_t>(channel.minimum >> 5)),
        maximum_(splat<int8_t>(channel.maximum >> 5)),
        flip_(splat<int8_t>(channel.flips_sign ? INT8_MIN : 0)) {}

  /// Part of the rounding, which the levels must include.
  static constexpr int16_t bias = FromOneRow ? 15 : 16;

  HWY_INLINE U8 operator()(I16 first, I16 second) const {
    return flip_sign(restore_lane_order<2>(encode_blocks(first, second)));
  }

  /// Gives int8 codes, in the order of narrow_shifted().
  HWY_INLINE U8 encode_blocks(I16 first, I16 second) const {
    const I8 codes = narrow_shifted<5>(round_ties_to_even(first), round_ties_to_even(second));
    return as<uint8_t>(Clamps ? hn::Clamp(codes, minimum_, maximum_) : codes);
  }

  /// If the ChannelCoefficients flips the sign.
  HWY_INLINE U8 flip_sign(U8 codes) const { return hn::Xor(codes, as<uint8_t>(flip_)); }

 private:
  /// One row's level often lands exactly on a half, and always rounding that up would be a bias.
  static HWY_INLINE I16 round_ties_to_even(I16 level) {
    if constexpr (!FromOneRow) return level;
    const I16 is_odd = hn::And(hn::ShiftRight<5>(level), splat<int16_t>(1));
    return hn::Add(level, is_odd);
  }

  I8 minimum_;
  I8 maximum_;
  I8 flip_;
};

/// One channel's vector of codes at a time.
template <int Inputs>
class CodeCalculator {
 public:
  HWY_INLINE CodeCalculator(const ChannelCoefficients<int16_t>& channel,
                            const ColorRows<int16_t>& args)
      : calculator_(channel, args, Encoder::bias), encoder_(channel) {}

  HWY_INLINE U8 codes(int64_t x) const {
    return encoder_(calculator_.level(x), calculator_.level(x + lanes<int16_t>));
  }

 private:
  using Encoder = ByteEncoder<Inputs == 1>;
  LevelCalculator<int16_t, Inputs> calculator_;
  Encoder encoder_;
};

template <int Inputs>
HWY_FLATTEN void write_code_plane(const ChannelCoefficients<int16_t>* channel,
                                  const ColorRows<int16_t>& args) {
  const CodeCalculator<Inputs> calculator(*channel, args);
  for_each_pixel_chunk<1>(args, vector_bytes, [&](int64_t x, std::byte* output) TESSERA_INLINE {
    store(calculator.codes(x), output);
  });
}

template <int OuterInputs, int GreenInputs>
HWY_FLATTEN void write_code_pixels(const ChannelCoefficients<int16_t>* channels,
                                   const ColorRows<int16_t>& args) {
  const CodeCalculator<OuterInputs> first(channels[0], args);
  const CodeCalculator<GreenInputs> green(channels[1], args);
  const CodeCalculator<OuterInputs> last(channels[2], args);
  for_each_pixel_chunk<3>(args, vector_bytes, [&](int64_t x, std::byte* output) TESSERA_INLINE {
    store_interleaved(first.codes(x), green.codes(x), last.codes(x), output);
  });
}

/// Three channels for which have_shared_luma() holds. The first and the last channel have one
/// chroma component each, and green has both.
class YuvCalculator {
 public:
  using Encoder = ByteEncoder<false, false>;

  /// The samples of luma, of the first channel's chroma and of the last channel's.
  static HWY_INLINE std::array<const int16_t*, 3> find_components(
      const ChannelCoefficients<int16_t>* channels, const int16_t* samples,
      int64_t component_pitch) {
    return {samples + channels[0].rows[0] * component_pitch,
            samples + channels[0].rows[1] * component_pitch,
            samples + channels[2].rows[1] * component_pitch};
  }

  HWY_INLINE explicit YuvCalculator(const ChannelCoefficients<int16_t>* channels,
                                    int16_t extra_bias = Encoder::bias)
      : YuvCalculator(channels, extra_bias, channels[1].rows[1] == channels[0].rows[1] ? 1 : 2) {}

  /// Writes three levels, which include `extra_bias`.
  template <bool HasRdm = false>
  HWY_INLINE void compute_levels(I16 luma, I16 first, I16 last, I16* levels) const {
    const I16 gray = hn::Add(bias_, hn::MulFixedPoint15(luma, from_luma_));
    levels[0] = hn::Add(gray, hn::MulFixedPoint15(first, to_first_));
    const I16 green = hn::Add(gray, hn::MulFixedPoint15(first, first_to_green_));
    // The instruction overwrites its sum, so it pays only where that is not needed again.
    levels[1] = add_product<HasRdm>(green, last, last_to_green_);
    levels[2] = add_product<HasRdm>(gray, last, to_last_);
  }

 private:
  HWY_INLINE YuvCalculator(const ChannelCoefficients<int16_t>* channels, int16_t extra_bias,
                           int first_in_green)
      : bias_(splat<int16_t>(channels[0].bias + extra_bias)),
        from_luma_(splat(channels[0].weights[0])),
        to_first_(splat(channels[0].weights[1])),
        to_last_(splat(channels[2].weights[1])),
        first_to_green_(splat(channels[1].weights[first_in_green])),
        last_to_green_(splat(channels[1].weights[3 - first_in_green])) {}

  I16 bias_;
  I16 from_luma_;
  I16 to_first_;
  I16 to_last_;
  I16 first_to_green_;
  I16 last_to_green_;
};

inline HWY_FLATTEN void write_yuv_pixels(const ChannelCoefficients<int16_t>* channels,
                                         const ColorRows<int16_t>& args) {
  const YuvCalculator calculator(channels);
  const YuvCalculator::Encoder encoder(*channels);
  const std::array components =
      YuvCalculator::find_components(channels, args.samples, args.component_pitch);
  for_each_pixel_chunk<3>(args, vector_bytes, [&](int64_t x, std::byte* output) TESSERA_INLINE {
    I16 levels[2][3];
    HWY_UNROLL(2)
    for (int half = 0; half < 2; ++half) {
      const int64_t at = x + half * lanes<int16_t>;
      calculator.compute_levels(load<int16_t>(components[0] + at),
                                load<int16_t>(components[1] + at),
                                load<int16_t>(components[2] + at), levels[half]);
    }
    store_interleaved(encoder(levels[0][0], levels[1][0]), encoder(levels[0][1], levels[1][1]),
                      encoder(levels[0][2], levels[1][2]), output);
  });
}

enum class NormalizeMode : uint8_t { approximate, exact, divide_only };

/// Applies a Normalization to a vector whose lanes cycle through `Channels` channels.
template <NormalizeMode Mode, int Channels = 1>
class Normalizer {
 public:
  /// For the vector that is `index` after one that starts a pixel.
  template <typename T>
  HWY_INLINE explicit Normalizer(const ChannelCoefficients<T>* channels, int index = 0)
      : normalization_(channels->normalization),
        per_divisor_(1 / normalization_.divisor),
        gain_(normalization_.get_gain()),
        offset_(normalization_.get_offset()),
        mean_(load_lanes(channels, index, &Normalization::mean)),
        std_(load_lanes(channels, index, &Normalization::std)),
        per_std_(hn::Div(splat(1.0F), std_)) {}

  HWY_INLINE F32 operator()(F32 level) const {
    if constexpr (Mode == NormalizeMode::approximate)
      return hn::MulAdd(level, splat(gain_), splat(offset_));
    if constexpr (Mode == NormalizeMode::divide_only && HWY_NATIVE_FMA) {
      const auto [high, low] = normalization_.reciprocal;
      return hn::MulAdd(level, splat(high), hn::Mul(level, splat(low)));
    }
    const F32 value = divide(level, splat(normalization_.divisor), splat(per_divisor_));
    return Mode == NormalizeMode::divide_only ? value
                                              : divide(hn::Sub(value, mean_), std_, per_std_);
  }

 private:
  template <typename T>
  static HWY_INLINE F32 load_lanes(const ChannelCoefficients<T>* channels, int index,
                                   float Normalization::* field) {
    if constexpr (Channels == 1) return splat(channels->normalization.*field);
    std::array<float, lanes<float>> values;
    for (int i = 0; i < lanes<float>; ++i)
      values[i] = channels[(index * lanes<float> + i) % Channels].normalization.*field;
    return load<float>(values.data());
  }

  Normalization normalization_;
  float per_divisor_;
  float gain_;
  float offset_;
  F32 mean_;
  F32 std_;
  F32 per_std_;
};

/// One channel's floats, for a vector of samples at a time.
template <typename T, int Inputs, bool Exact>
class FloatCalculator {
 public:
  static constexpr int64_t vectors = lanes<T> / lanes<float>;

  HWY_INLINE FloatCalculator(const ChannelCoefficients<T>& channel, const ColorRows<T>& args)
      : calculator_(channel, args),
        normalize_(&channel),
        minimum_(splat(channel.minimum)),
        maximum_(splat(channel.maximum)) {}

  HWY_INLINE void read(int64_t x, F32* values) const {
    const Vector<T> level = hn::Clamp(calculator_.level(x), minimum_, maximum_);
    if constexpr (std::is_same_v<T, float>) {
      values[0] = normalize_(level);
    } else {
      to_floats(level, values);
      values[0] = normalize_(values[0]);
      values[1] = normalize_(values[1]);
    }
  }

 private:
  LevelCalculator<T, Inputs> calculator_;
  Normalizer<Exact ? NormalizeMode::exact : NormalizeMode::approximate> normalize_;
  Vector<T> minimum_;
  Vector<T> maximum_;
};

template <typename T, int Inputs, bool Exact>
HWY_FLATTEN void write_float_plane(const ChannelCoefficients<T>* channel,
                                   const ColorRows<T>& args) {
  const FloatCalculator<T, Inputs, Exact> calculator(*channel, args);
  constexpr int64_t vectors = decltype(calculator)::vectors;
  for_each_pixel_chunk<4>(args, lanes<T>, [&](int64_t x, std::byte* output) TESSERA_INLINE {
    F32 values[vectors];
    calculator.read(x, values);
    for (int64_t k = 0; k < vectors; ++k) store(values[k], output + k * vector_bytes);
  });
}

template <typename T, int OuterInputs, int GreenInputs, bool Exact>
HWY_FLATTEN void write_float_pixels(const ChannelCoefficients<T>* channels,
                                    const ColorRows<T>& args) {
  const FloatCalculator<T, OuterInputs, Exact> first(channels[0], args);
  const FloatCalculator<T, GreenInputs, Exact> green(channels[1], args);
  const FloatCalculator<T, OuterInputs, Exact> last(channels[2], args);
  constexpr int64_t vectors = decltype(first)::vectors;
  for_each_pixel_chunk<12>(args, lanes<T>, [&](int64_t x, std::byte* output) TESSERA_INLINE {
    F32 values[3][vectors];
    first.read(x, values[0]);
    green.read(x, values[1]);
    last.read(x, values[2]);
    HWY_UNROLL(2)
    for (int64_t k = 0; k < vectors; ++k) {
      store_interleaved(as<uint32_t>(values[0][k]), as<uint32_t>(values[1][k]),
                        as<uint32_t>(values[2][k]), output + 3 * k * vector_bytes);
    }
  });
}

inline ColorMicrokernel<int16_t> select_to_codes(const ChannelCoefficients<int16_t>* channels,
                                                 int channel_count) {
  if (channel_count == 1)
    return std::array{write_code_plane<1>, write_code_plane<2>,
                      write_code_plane<3>}[channels->input_count - 1];
  if (channels->input_count == 1) return write_code_pixels<1, 1>;
  return are_lossless_codes(channels) ? write_yuv_pixels : write_code_pixels<2, 3>;
}

template <typename T>
ColorMicrokernel<T> select_to_floats(const ChannelCoefficients<T>* channels, int channel_count) {
  const bool is_exact = channels->input_count == 1 && channels->normalization.is_exact;
  if (channel_count == 3) {
    if (channels->input_count > 1) return write_float_pixels<T, 2, 3, false>;
    return is_exact ? write_float_pixels<T, 1, 1, true> : write_float_pixels<T, 1, 1, false>;
  }
  if (is_exact) return write_float_plane<T, 1, true>;
  return std::array{write_float_plane<T, 1, false>, write_float_plane<T, 2, false>,
                    write_float_plane<T, 3, false>}[channels->input_count - 1];
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
