// The loops that run a decoder: along runs, and over channel blocks.
#if defined(TESSERA_SIMD_CONVERT_DECODE_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_CONVERT_DECODE_LOOPS_INL_H
#undef TESSERA_SIMD_CONVERT_DECODE_LOOPS_INL_H
#else
#define TESSERA_SIMD_CONVERT_DECODE_LOOPS_INL_H
#endif

#include "tessera/simd/block_ops-inl.h"
#include "tessera/simd/convert/decode_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// Writes the 16-bit codes of a channel block whose bytes are in two planes.
HWY_INLINE void join_planes(const std::byte* block, std::byte* codes) {
  const hn::CappedTag<uint8_t, channel_block_size> plane;
  const auto low = load(plane, block);
  const auto high = load(plane, block + channel_block_size);
  const auto first = hn::InterleaveLower(plane, low, high);
  const auto second = hn::InterleaveUpper(plane, low, high);
#if HWY_TARGET == HWY_AVX3_DL
  store(hn::Combine(hn::Half<Tag<uint8_t>>(), second, first), codes);
#else
  store(first, codes);
  store(second, codes + channel_block_size);
#endif
}

/// For runs that are gathered, and may end with part of a channel block.
template <typename Decoder, Scaling Mode, bool InPlanes>
HWY_FLATTEN void decode_channel_blocks(const NumberFormat& format, const QuantizationTable& table,
                                       const Runs& runs) {
  const Decoder reader(format);
  const Scaler<Mode, ScaleGranularity::per_run> scaler(table);
  const auto convert = [&](const std::byte* block, std::byte* destination) TESSERA_INLINE {
    // The hardware prefetcher does not follow a load that alternates between streams.
    prefetch(block, short_prefetch_bytes);
    std::byte codes[2 * channel_block_size];
    if constexpr (InPlanes) join_planes(block, codes);
    decode_step(reader, scaler, {InPlanes ? codes : block, 0}, destination, 0);
  };
  const int64_t stride = runs.channel_block_stride.value_or(0);
  const int64_t block_count = runs.count / channel_block_size;
  const int64_t tail_padding = -runs.count & (channel_block_size - 1);
  const int64_t last_source = block_count * stride - tail_padding * (InPlanes ? 1 : Decoder::size);
  const int64_t last_destination = 4 * (runs.count - channel_block_size);
  for_each_run(runs, [&](auto* source, auto* destination, int64_t) TESSERA_INLINE {
    // This ends with the run. It starts with whatever lies before the last channel block, and the
    // whole channel blocks then write over that.
    if (tail_padding > 0) convert(source + last_source, destination + last_destination);
    const std::byte* const end = destination + 4 * channel_block_size * block_count;
    const auto next = [&]() TESSERA_INLINE {
      convert(source, destination);
      source += stride;
      destination += 4 * channel_block_size;
    };
    if (block_count % 2 != 0) next();
    while (destination != end) {
      next();
      next();
    }
  });
}

/// Sixteen channel blocks of bytes become a cache line in each of sixteen rows. They are transposed
/// four bytes at a time, and the lookup that widens a byte does the rest.
inline HWY_FLATTEN void decode_transposed(const NumberFormat& format,
                                          const QuantizationTable& table, const Runs& runs) {
  constexpr int64_t vectors = channel_block_size / float_lanes;
  const int bias = format.type->lowest < 0 ? 128 : 0;
  const U8 flip = splat<uint8_t>(bias);
  const I32 zero_point = splat(*table.zero_point + bias);
  const F32 factor = splat(*table.factor);
  const I32 first_bytes = hn::Or(hn::ShiftLeft<2>(hn::And(hn::Iota(Tag<int32_t>(), 0), splat(3))),
                                 splat(static_cast<int32_t>(0x80808000)));
  const int64_t stride = runs.channel_block_stride.value_or(0);
  const std::array<int64_t, 4> blocks{0, 4 * stride, 8 * stride, 12 * stride};
  const int64_t row_stride = runs.rows.destination;
  const auto convert = [&](const std::byte* source, std::byte* destination) TESSERA_INLINE {
    U8 quads[vectors][4];
    HWY_UNROLL(4)
    for (auto& quad : quads) {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        quad[i] = hn::Xor(load_blocks<1>(Tag<uint8_t>(), source + i * stride, blocks.data()), flip);
      }
      transpose_within_blocks<4>(quad);
      source += float_lanes * stride;
    }
    HWY_UNROLL(16)
    for (int row = 0; row < channel_block_size; ++row) {
      const U8 indices = as<uint8_t>(hn::Add(first_bytes, splat(row % 4)));
      HWY_UNROLL(4)
      for (int64_t k = 0; k < vectors; ++k) {
        const I32 code = as<int32_t>(hn::TableLookupBytesOr0(quads[k][row / 4], indices));
        store(hn::Mul(to_float(hn::Sub(code, zero_point)), factor), destination + k * vector_bytes);
      }
      destination = hide_pointer(destination + row_stride);
    }
  };
  const Loop outer_loop = runs.outer_loop;
  const int64_t rows = runs.rows.extent;
  const int64_t count = runs.count;
  for (int64_t outer_index = 0; outer_index < outer_loop.extent; ++outer_index) {
    for (int64_t next_row = 0; next_row < rows; next_row += channel_block_size) {
      const int64_t row = std::min(next_row, rows - channel_block_size);
      const std::byte* const source = runs.source + outer_index * outer_loop.source + row;
      std::byte* const destination =
          runs.destination + outer_index * outer_loop.destination + row * row_stride;
      for (int64_t next = 0; next < count; next += channel_block_size) {
        const int64_t i = std::min(next, count - channel_block_size);
        for (int64_t line = 0; line < 256; line += 64)
          prefetch(source, i * stride + long_prefetch_bytes + line);
        convert(source + i * stride, destination + 4 * i);
      }
    }
  }
}

template <typename Decoder, ScaleGranularity Granularity>
inline constexpr bool decodes_channel_blocks =
    (Granularity == ScaleGranularity::per_run) && Decoder::size <= 2 &&
    (decoder_step<Decoder> == channel_block_size);

template <typename Decoder, Scaling Mode, ScaleGranularity Granularity>
HWY_FLATTEN void decode(const NumberFormat& format, const QuantizationTable& table,
                        const Runs& runs) {
  if constexpr (decodes_channel_blocks<Decoder, Granularity>) {
    if (runs.channel_block_stride)
      return decode_channel_blocks<Decoder, Mode, false>(format, table, runs);
  }
  const Decoder reader(format);
  const Scaler<Mode, Granularity> scaler(table);
  const RunIterator<Decoder::size, 4, decoder_step<Decoder>> iterator(
      runs, Granularity != ScaleGranularity::per_block);
  // Small tiles make more short streams than the hardware can follow.
  const int64_t prefetch_bytes =
      format.exceeds_cache && runs.count <= 1024 && !runs.channel_block_stride
          ? runs.count * Decoder::size
          : 0;
  for_each_run(runs, [&](auto* source, auto* destination, int64_t) TESSERA_INLINE {
    for (int64_t at = 0; at < prefetch_bytes; at += 64) prefetch(source, at + long_prefetch_bytes);
    iterator.for_each_step(source, destination,
                           [&](auto input, auto* output, int64_t i)
                               TESSERA_INLINE { decode_step(reader, scaler, input, output, i); });
  });
}

template <typename Decoder, Scaling Mode = Scaling::none,
          ScaleGranularity Granularity = ScaleGranularity::per_run>
inline constexpr ConvertMicrokernel decoder{
    .run = decode<Decoder, Mode, Granularity>,
    .step = decoder_step<Decoder>,
    .supports_partial_block = decodes_channel_blocks<Decoder, Granularity>};

template <typename Decoder, Scaling Mode = Scaling::multiply>
ConvertMicrokernel select_variant(const NumberFormat& format) {
  if (format.channel_block_mode == ChannelBlockMode::byte_planes) {
    if constexpr (Decoder::size != 2)
      return {};
    else
      return {.run = decode_channel_blocks<Decoder, Mode, true>,
              .step = channel_block_size,
              .supports_partial_block = true};
  }
  if constexpr (Mode != Scaling::none) {
    if (format.granularity == ScaleGranularity::per_element)
      return decoder<Decoder, Mode, ScaleGranularity::per_element>;
  }
  return decoder<Decoder, Mode>;
}

inline ConvertMicrokernel select_decoder(const NumberFormat& format) {
  const TypeInfo& type = *format.type;
  if (format.channel_block_mode == ChannelBlockMode::transposed) {
    const bool is_byte = type.type == Type::int8 || type.type == Type::uint8;
    return is_byte ? ConvertMicrokernel{decode_transposed, channel_block_size}
                   : ConvertMicrokernel{};
  }
  const bool is_float = type.kind == TypeInfo::Kind::floating;
  if (type.is_block_scaled()) {
    return is_float
               ? decoder<FromSmallFloat<uint8_t>, Scaling::multiply, ScaleGranularity::per_block>
               : decoder<From64ths, Scaling::multiply, ScaleGranularity::per_block>;
  }
  if (is_float && type.bits <= 8) return select_variant<FromSmallFloat<uint8_t>>(format);
  switch (type.type) {
    case Type::int4:
      return select_variant<FromInteger4>(format);
    case Type::uint4:
    case Type::uint8:
      return select_variant<FromInteger<uint8_t>>(format);
    case Type::int8:
      return select_variant<FromInteger<int8_t>>(format);
    case Type::uint16:
      return select_variant<FromInteger<uint16_t>>(format);
    case Type::int16:
      return select_variant<FromInteger<int16_t>>(format);
    case Type::int32:
      return select_variant<FromInteger<int32_t>>(format);
    case Type::float16:
      return select_variant<FromSmallFloat<uint16_t>, Scaling::none>(format);
    case Type::bfloat16:
      return select_variant<FromBfloat16, Scaling::none>(format);
    case Type::float64:
      return select_variant<FromFloat64, Scaling::none>(format);
    default:
      return {};
  }
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
