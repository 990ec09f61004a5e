// Loops that compare stored codes: the candidate scan and argmax.
#if defined(TESSERA_SIMD_REDUCE_COMPARE_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_REDUCE_COMPARE_CODES_INL_H
#undef TESSERA_SIMD_REDUCE_COMPARE_CODES_INL_H
#else
#define TESSERA_SIMD_REDUCE_COMPARE_CODES_INL_H
#endif

#include "tessera/simd/block_ops-inl.h"
#include "tessera/simd/reduce/scores.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

template <typename T>
HWY_INLINE T load_element(const std::byte* source) {
  T value;
  std::memcpy(&value, source, sizeof(T));
  return value;
}

template <typename T>
HWY_INLINE auto is_at_least(Vector<T> values, Vector<T> minimum) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::Ge(values, minimum);
  } else {
    return hn::Eq(hn::Max(values, minimum), values);
  }
}

template <typename T>
HWY_INLINE uint64_t get_mask_bits(hn::Mask<Tag<T>> mask) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(Tag<T>(), mask, bytes);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, (lanes<T> + 7) / 8);
  return bits;
}

/// The vectors that share one branch of the scan.
inline constexpr int64_t scan_vectors = 128 / vector_bytes;

/// The lanes where one of the `scan_vectors` vectors is `minimum` or more.
template <typename T, typename Load>
HWY_INLINE auto find_lanes_at_least(const std::byte* source, Vector<T> minimum,
                                    const Load& load_keys) {
  if constexpr (std::is_same_v<T, float>) {
    // A maximum could be NaN, and hide another value.
    auto mask = hn::Ge(load_keys(source), minimum);
    HWY_UNROLL(8)
    for (int64_t k = 1; k < scan_vectors; ++k)
      mask = hn::Or(mask, hn::Ge(load_keys(source + k * vector_bytes), minimum));
    return mask;
  } else {
    Vector<T> maxima[2] = {load_keys(source), load_keys(source + vector_bytes)};
    HWY_UNROLL(8)
    for (int64_t k = 2; k < scan_vectors; ++k)
      maxima[k % 2] = hn::Max(maxima[k % 2], load_keys(source + k * vector_bytes));
    return is_at_least<T>(hn::Max(maxima[0], maxima[1]), minimum);
  }
}

/// T is int16_t for float16.
template <typename T>
HWY_FLATTEN void find_at_least(std::span<const std::byte> memory,
                               std::span<const ScanRegion> regions, float minimum_code,
                               HitSink sink) {
  using Lane = hwy::MakeSigned<T>;
  constexpr int64_t size = sizeof(T);
  constexpr int64_t step = scan_vectors * lanes<T>;
  const Tag<T> d;
  const auto minimum_element = static_cast<T>(minimum_code);
  const auto minimum = splat(minimum_element);
  const auto load_keys = [&](const std::byte* source) TESSERA_INLINE {
    if constexpr (size == 2) {
      // With the mask of `minimum`, a code of the other sign has a wrong key of the right sign.
      return hn::Xor(load<T>(source), splat(get_float16_key_mask(minimum_element)));
    } else {
      return load<T>(source);
    }
  };
  const auto lane_indices = hn::Iota(Tag<Lane>(), 0);
  const std::byte* const limit = memory.data() + memory.size();
  for (size_t region = 0; region < regions.size(); ++region) {
    const auto [offset, line_count, length, stride, period_mask, valid_count] = regions[region];
    const auto is_valid = hn::RebindMask(
        d, hn::Lt(hn::And(lane_indices, splat<Lane>(period_mask)), splat<Lane>(valid_count)));
    const auto find_hits = [&](const std::byte* source) TESSERA_INLINE {
      return hn::And(is_at_least<T>(load_keys(source), minimum), is_valid);
    };
    const int64_t prefetch_offset =
        line_count == 1 || length >= 8 * step ? 4 * long_prefetch_bytes : 8 * stride;
    for (int64_t line = 0; line < line_count; ++line) {
      const std::byte* const source = memory.data() + offset + line * stride;
      int64_t position = 0;
      for (; position + step <= length; position += step) {
        const std::byte* const group = source + position * size;
        prefetch(group, prefetch_offset);
        prefetch(group, prefetch_offset + cache_line);
        if (HWY_LIKELY(hn::AllFalse(
                d, hn::And(find_lanes_at_least<T>(group, minimum, load_keys), is_valid))))
          continue;
        for (int64_t first = 0; first < step; first += 64) {
          uint64_t bits = 0;
          HWY_UNROLL(8)
          for (int64_t lane = 0; lane < std::min<int64_t>(step, 64); lane += lanes<T>)
            bits |= get_mask_bits<T>(find_hits(group + (first + lane) * size)) << lane;
          if (bits != 0) sink.add_hits(sink.context, region, line, position + first, bits);
        }
      }
      for (; position < length; position += lanes<T>) {
        const std::byte* const first = source + position * size;
        const int64_t count = std::min(length - position, lanes<T>);
        prefetch(first, prefetch_offset);
        uint64_t bits = 0;
        if (HWY_LIKELY(limit - first >= vector_bytes)) {
          const auto mask = hn::And(find_hits(first), hn::FirstN(d, count));
          if (HWY_LIKELY(hn::AllFalse(d, mask))) continue;
          bits = get_mask_bits<T>(mask);
        } else {
          std::byte tail[vector_bytes] = {};
          std::memcpy(tail, first, count * size);
          bits = get_mask_bits<T>(hn::And(find_hits(tail), hn::FirstN(d, count)));
        }
        if (bits != 0) sink.add_hits(sink.context, region, line, position, bits);
      }
    }
  }
}

/// Prefetches `Bytes` at each call, so that a loop that reads a group of lines column by column
/// requests the later groups in the order of their addresses.
template <int64_t Bytes>
HWY_INLINE void prefetch_next(const std::byte*& address) {
  HWY_UNROLL(16)
  for (int64_t offset = 0; offset < Bytes; offset += cache_line) prefetch(address, offset);
  address = offset_address(address, Bytes);
}

/// Where prefetch_next() starts for the group of `line_count` lines at `first`.
HWY_INLINE const std::byte* get_prefetch_address(const std::byte* first, int64_t line_count,
                                                 int64_t stride) {
  return offset_address(first, std::max(line_count * stride, 4 * long_prefetch_bytes));
}

/// For each group of lanes<T> lines, calls start(line), then visit(line, position, vector) with
/// each element of those lines, then finish(line). Returns the first line that it could not load.
template <typename T, typename Start, typename Visit, typename Finish>
HWY_INLINE int64_t for_each_transposed(const Lines& lines, const Start& start, const Visit& visit,
                                       const Finish& finish) {
  constexpr int64_t size = sizeof(T);
  constexpr int64_t square = 16 / size;
  const auto [data, line_count, length, stride, limit] = lines;
  const int64_t extent = (lanes<T> - 1) * stride + (length + square - 1) / square * 16;
  const std::array<int64_t, 4> blocks{0, square * stride, 2 * square * stride, 3 * square * stride};
  int64_t line = 0;
  for (; line < line_count && stride > 0 && limit - data >= line * stride + extent;
       line += lanes<T>) {
    const std::byte* const first = data + line * stride;
    const std::byte* next = get_prefetch_address(first, lanes<T>, stride);
    // With a constant `max_count`, the compiler omits the shuffles of unused vectors.
    const auto visit_square = [&](int64_t position, int64_t count, auto max_count) TESSERA_INLINE {
      prefetch_next<max_count() * vector_bytes>(next);
      U8 vectors[square];
      const std::byte* source = first + position * size;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < square; ++i, source = offset_address(source, stride)) {
        source = hide_pointer(source);
        vectors[i] = load_blocks<1>(Tag<uint8_t>(), source, blocks.data());
      }
      transpose_within_blocks<size>(vectors);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < max_count(); ++i) {
        if (i < count) visit(line, position + i, as<T>(vectors[i]));
      }
    };
    start(line);
    int64_t position = 0;
    for (; length - position > 4; position += square) {
      visit_square(position, size == 4 ? square : length - position,
                   std::integral_constant<int64_t, square>());
    }
    if (position < length)
      visit_square(position, length - position, std::integral_constant<int64_t, 4>());
    finish(line);
  }
  return line;
}

/// A vector of pixels of an ArgmaxState.
template <typename T>
struct ArgmaxVector {
  using Signed = std::conditional_t<std::is_same_v<T, float>, float, int8_t>;
  using Class = hwy::MakeSigned<T>;

  // An implicit constructor would be compiled without the target's attributes.
  HWY_INLINE ArgmaxVector() : maxima(hn::Zero(Tag<Signed>())), classes(hn::Zero(Tag<Class>())) {}

  HWY_INLINE void load_from(ArgmaxState state, int64_t pixel) {
    maxima = load<Signed>(state.maxima + pixel * sizeof(T));
    classes = load<Class>(state.classes + pixel * sizeof(T));
  }

  HWY_INLINE void store_to(ArgmaxState state, int64_t pixel) const {
    store(maxima, state.maxima + pixel * sizeof(T));
    store(classes, state.classes + pixel * sizeof(T));
  }

  HWY_INLINE void update(Vector<T> codes, Vector<Class> index) {
    Vector<Signed> values = as<Signed>(codes);
    if constexpr (std::is_same_v<T, uint8_t>) values = hn::Xor(values, splat<int8_t>(-128));
    const auto is_above = hn::Gt(values, maxima);
    classes = hn::IfThenElse(hn::RebindMask(Tag<Class>(), is_above), index, classes);
    // If an operand is NaN, x86's maximum is the second.
    if constexpr (std::is_same_v<T, float> && !TESSERA_X86) {
      maxima = hn::IfThenElse(is_above, values, maxima);
    } else {
      maxima = hn::Max(values, maxima);
    }
  }

  /// For the pixels at the end of the tensor, where a vector cannot be loaded.
  static void update_pixel(const std::byte* source, int64_t class_stride, int64_t class_count,
                           int first_class, ArgmaxState state, int64_t pixel) {
    Signed& maximum = reinterpret_cast<Signed*>(state.maxima)[pixel];
    for (int64_t i = 0; i < class_count; ++i) {
      const auto value = static_cast<Signed>(load_element<T>(source + i * class_stride) -
                                             (std::is_same_v<T, uint8_t> ? 128 : 0));
      if (!(value > maximum)) continue;
      maximum = value;
      reinterpret_cast<Class*>(state.classes)[pixel] = static_cast<Class>(first_class + i);
    }
  }

  Vector<Signed> maxima;
  Vector<Class> classes;
};

template <typename T>
HWY_FLATTEN void update_argmax_from_planes(const Lines& lines, int first_class, ArgmaxState state) {
  using Class = ArgmaxVector<T>::Class;
  constexpr int64_t size = sizeof(T);
  constexpr int64_t vector_count = cache_line / vector_bytes;
  // Planes are often a power of two apart, and then share a set of the L1 cache.
  constexpr int64_t group_size = 8;
  const auto [data, class_count, length, stride, limit] = lines;
  for (int64_t group = 0; group < class_count; group += group_size) {
    const int64_t count = std::min(group_size, class_count - group);
    const std::byte* const first = data + group * stride;
    const int64_t readable = limit - std::max(first, first + (count - 1) * stride);
    const int64_t end = std::min(length, readable / cache_line * cache_line / size);
    for (int64_t pixel = 0; pixel < end; pixel += cache_line / size) {
      ArgmaxVector<T> vectors[vector_count];
      HWY_UNROLL(4)
      for (int64_t k = 0; k < vector_count; ++k) vectors[k].load_from(state, pixel + k * lanes<T>);
      HWY_UNROLL(8)
      for (int64_t i = 0; i < group_size; ++i) {
        // A branch for each plane would stall an in-order core at each load.
        if (i == group_size / 2 && count <= i) break;
        // Comparing the last class again changes nothing.
        const int64_t plane = std::min(i, count - 1);
        const std::byte* const source = first + plane * stride + pixel * size;
        const auto index = splat(static_cast<Class>(first_class + group + plane));
        prefetch(source, short_prefetch_bytes);
        HWY_UNROLL(4)
        for (int64_t k = 0; k < vector_count; ++k)
          vectors[k].update(force_register(load<T>(source + k * vector_bytes)), index);
      }
      HWY_UNROLL(4)
      for (int64_t k = 0; k < vector_count; ++k) vectors[k].store_to(state, pixel + k * lanes<T>);
    }
    for (int64_t pixel = end; pixel < length; ++pixel) {
      ArgmaxVector<T>::update_pixel(first + pixel * size, stride, count, first_class + group, state,
                                    pixel);
    }
  }
}

/// Lane i of each 16-byte block is the maximum of that block of keys[i]. Overwrites `keys`.
template <class V>
HWY_INLINE V reduce_key_blocks(V (&keys)[8]) {
  const auto reduce_pairs = [&]<int Count>() TESSERA_INLINE {
    HWY_UNROLL(4)
    for (int i = 0; i < Count; ++i) {
#if TESSERA_NEON
      if constexpr (hwy::IsSigned<hn::TFromV<V>>()) {
        keys[i] = V(vpmaxq_s16(keys[2 * i].raw, keys[2 * i + 1].raw));
      } else {
        keys[i] = V(vpmaxq_u16(keys[2 * i].raw, keys[2 * i + 1].raw));
      }
#else
      const hn::DFromV<V> d;
      const Tag<hwy::UnsignedFromSize<8 / Count>> unit;
      const auto even = hn::BitCast(unit, keys[2 * i]);
      const auto odd = hn::BitCast(unit, keys[2 * i + 1]);
      keys[i] = hn::Max(hn::BitCast(d, hn::InterleaveLower(unit, even, odd)),
                        hn::BitCast(d, hn::InterleaveUpper(unit, even, odd)));
#endif
    }
  };
  reduce_pairs.template operator()<4>();
  reduce_pairs.template operator()<2>();
  reduce_pairs.template operator()<1>();
  return keys[0];
}

/// For lines of 16 to 256 bytes. A key has a code in its high byte and 255 - class in its low byte,
/// so the maximum key gives both. Returns the first pixel that it could not load.
template <typename T>
HWY_INLINE int64_t update_argmax_from_keys(const Lines& lines, int first_class, ArgmaxState state) {
  using Key = hwy::MakeWide<T>;
  constexpr int64_t batch_size = 256;
  const Tag<uint8_t> d;
  const auto [data, pixel_count, length, stride, limit] = lines;
  const std::array<int64_t, 4> blocks{0, 8 * stride, 16 * stride, 24 * stride};
  const U8 first_indices =
      hn::Sub(splat<uint8_t>(255 - first_class), hn::And(hn::Iota(d, 0), splat<uint8_t>(15)));
  const U8 last_indices = hn::Sub(first_indices, splat<uint8_t>(length - 16));
  const auto find_maximum_keys = [&](const std::byte* first) TESSERA_INLINE {
    const std::byte* next = get_prefetch_address(first, lanes<Key>, stride);
    Vector<Key> keys[8];
    // Reads the last `byte_count` of the 16 bytes at `position` of each line.
    const auto add_keys = [&](int64_t position, U8 indices, auto byte_count,
                              bool is_first = false) TESSERA_INLINE {
      prefetch_next<byte_count() * lanes<Key>>(next);
      const std::byte* source = first + position;
      HWY_UNROLL(8)
      for (int64_t i = 0; i < 8; ++i, source = offset_address(source, stride)) {
        source = hide_pointer(source);
        const U8 codes = load_blocks<1>(d, source, blocks.data());
        auto key = as<Key>(hn::InterleaveUpper(d, indices, codes));
        if (byte_count() > 8) key = hn::Max(key, as<Key>(hn::InterleaveLower(d, indices, codes)));
        keys[i] = force_register(is_first ? key : hn::Max(keys[i], key));
      }
    };
    add_keys(0, first_indices, std::integral_constant<int64_t, 16>(), true);
    U8 indices = first_indices;
    int64_t position = 16;
    for (; length - position > 8; position += 16) {
      indices = hn::Max(hn::SaturatedSub(indices, splat<uint8_t>(16)), last_indices);
      add_keys(std::min(position, length - 16), indices, std::integral_constant<int64_t, 16>());
    }
    if (position < length)
      add_keys(length - 16, last_indices, std::integral_constant<int64_t, 8>());
    return reduce_key_blocks(keys);
  };
  const int64_t readable_count = (limit - data - length) / stride + 1;
  const int64_t end = std::min(pixel_count + lanes<T> - 1, readable_count) / lanes<T> * lanes<T>;
  for (int64_t first = 0; first < end; first += batch_size) {
    const int64_t count = std::min(batch_size, end - first);
    alignas(cache_line) uint8_t keys[2 * batch_size];
    for (int64_t pixel = 0; pixel < count; pixel += lanes<Key>)
      store(find_maximum_keys(data + (first + pixel) * stride), keys + 2 * pixel);
    for (int64_t pixel = 0; pixel < count; pixel += lanes<T>) {
      U8 inverted_classes;
      U8 codes;
      hn::LoadInterleaved2(d, keys + 2 * pixel, inverted_classes, codes);
      ArgmaxVector<T> vector;
      vector.load_from(state, first + pixel);
      vector.update(as<T>(codes), hn::Not(as<int8_t>(inverted_classes)));
      vector.store_to(state, first + pixel);
    }
  }
  return end;
}

/// Returns the first pixel that it could not load.
template <typename T>
HWY_INLINE int64_t update_argmax_from_vectors(const Lines& lines, int first_class,
                                              ArgmaxState state) {
  if constexpr (sizeof(T) == 1) {
    if (lines.length >= 16 && lines.stride > 0)
      return update_argmax_from_keys<T>(lines, first_class, state);
  }
  using Class = ArgmaxVector<T>::Class;
  auto index = hn::Zero(Tag<Class>());
  ArgmaxVector<T> vector;
  return for_each_transposed<T>(
      lines,
      [&](int64_t pixel) TESSERA_INLINE {
        vector.load_from(state, pixel);
        index = splat(static_cast<Class>(first_class));
      },
      [&](int64_t, int64_t, Vector<T> codes) TESSERA_INLINE {
        vector.update(codes, index);
        index = hn::Add(index, splat<Class>(1));
      },
      [&](int64_t pixel) TESSERA_INLINE { vector.store_to(state, pixel); });
}

template <typename T>
HWY_FLATTEN void update_argmax_from_pixels(const Lines& lines, int first_class, ArgmaxState state) {
  const int64_t end = update_argmax_from_vectors<T>(lines, first_class, state);
  for (int64_t pixel = end; pixel < lines.count; ++pixel) {
    ArgmaxVector<T>::update_pixel(lines.data + pixel * lines.stride, sizeof(T), lines.length,
                                  first_class, state, pixel);
  }
}

inline HWY_FLATTEN void transpose_to_planes(const Lines& lines, float* planes,
                                            int64_t plane_stride) {
  const auto skip = [](int64_t) TESSERA_INLINE {};
  const int64_t end = for_each_transposed<float>(
      lines, skip,
      [&](int64_t line, int64_t plane, F32 values)
          TESSERA_INLINE { store(values, planes + plane * plane_stride + line); },
      skip);
  for (int64_t line = end; line < lines.count; ++line) {
    for (int64_t plane = 0; plane < lines.length; ++plane) {
      planes[plane * plane_stride + line] =
          load_element<float>(lines.data + line * lines.stride + plane * sizeof(float));
    }
  }
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
