#include "tessera/simd/copy/microkernels.h"

#include <algorithm>
#include <cstring>

#include "tessera/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/simd/copy/microkernels.cc"
#include <hwy/foreach_target.h>

#include "tessera/simd/copy/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {
namespace {

// Copies.

constexpr int64_t max_chunk_bytes = 64;

/// Runs of `ChunkBytes` bytes or more, as whole chunks of which the last may overlap.
template <int64_t ChunkBytes, bool Exact>
void copy_runs(const CopyParams& params, const Loop& row_loop, const std::byte* source,
               std::byte* destination, int64_t) {
  const int64_t last = params.run - ChunkBytes;
  const Loop inner = params.inner;
  const auto copy_chunk = [](const std::byte* input, std::byte* output) TESSERA_INLINE {
    if constexpr (ChunkBytes >= 16) {
      const hn::CappedTag<uint8_t, ChunkBytes> d;
      constexpr int64_t width = hn::MaxLanes(d);
      // All the loads come first, so that NEON can pair them.
      hn::Vec<decltype(d)> vectors[ChunkBytes / width];
      for (int64_t i = 0; i < ChunkBytes / width; ++i) vectors[i] = load(d, input + i * width);
      for (int64_t i = 0; i < ChunkBytes / width; ++i) store(vectors[i], output + i * width);
    } else {
      std::memcpy(output, input, ChunkBytes);
    }
  };
  const Loop rows = row_loop;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* input = source + row * rows.source;
    std::byte* output = destination + row * rows.destination;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < inner.extent; ++i) {
      const std::byte* run_source = input + i * inner.source;
      std::byte* run_destination = output + i * inner.destination;
      copy_chunk(run_source, run_destination);
      if constexpr (!Exact) {
        // Narrow tiles make more output streams than the hardware prefetcher follows.
        if constexpr (ChunkBytes >= 16) prefetch_output(run_destination, short_prefetch_bytes);
        if constexpr (ChunkBytes == max_chunk_bytes) {
          // A store that straddles two cache lines costs two.
          const int64_t aligned =
              ChunkBytes - reinterpret_cast<uintptr_t>(run_destination) % vector_bytes;
          for (int64_t at = aligned; at < last; at += ChunkBytes)
            copy_chunk(run_source + at, run_destination + at);
        }
        copy_chunk(run_source + last, run_destination + last);
      }
    }
  }
}

template <int64_t ChunkBytes = max_chunk_bytes>
CopyMicrokernel select_copy(const CopyParams& params) {
  if constexpr (ChunkBytes > 1) {
    if (params.run < ChunkBytes) return select_copy<ChunkBytes / 2>(params);
    if (params.run > ChunkBytes) return copy_runs<ChunkBytes, false>;
  }
  return copy_runs<ChunkBytes, true>;
}

// Two to four planes to pixels, and back.

template <typename T, int Planes, bool ToPixels>
void interleave(const CopyParams& params, const Loop& row_loop, const std::byte* source,
                std::byte* destination, int64_t) {
  constexpr int64_t size = sizeof(T);
  const Tag<T> d;
  const int64_t pixels = ToPixels ? params.inner.extent : params.destination_inner.extent;
  const int64_t plane = ToPixels ? params.destination_inner.source : params.inner.destination;
  const Loop rows = row_loop;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* const source_row = source + row * rows.source;
    std::byte* const destination_row = destination + row * rows.destination;
    for_each_chunk(pixels * size, vector_bytes, [&](int64_t at) TESSERA_INLINE {
      const std::byte* input = source_row + at * (ToPixels ? 1 : Planes);
      std::byte* output = destination_row + at * (ToPixels ? Planes : 1);
      Vector<T> v[Planes];
      if constexpr (ToPixels) {
        for (int p = 0; p < Planes; ++p) v[p] = load<T>(input + p * plane);
        T* packed = reinterpret_cast<T*>(output);
        if constexpr (Planes == 2) hn::StoreInterleaved2(v[0], v[1], d, packed);
        if constexpr (Planes == 3) store_interleaved(v[0], v[1], v[2], output);
        if constexpr (Planes == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, packed);
      } else {
        const T* packed = reinterpret_cast<const T*>(input);
        if constexpr (Planes == 2) hn::LoadInterleaved2(d, packed, v[0], v[1]);
        if constexpr (Planes == 3) hn::LoadInterleaved3(d, packed, v[0], v[1], v[2]);
        if constexpr (Planes == 4) hn::LoadInterleaved4(d, packed, v[0], v[1], v[2], v[3]);
        for (int p = 0; p < Planes; ++p) store(v[p], output + p * plane);
      }
    });
  }
}

template <typename T, bool ToPixels>
CopyMicrokernel select_by_planes(int64_t planes, int64_t pixels, int64_t pixel_stride) {
  constexpr std::array<CopyMicrokernel, 3> kernels{
      interleave<T, 2, ToPixels>, interleave<T, 3, ToPixels>, interleave<T, 4, ToPixels>};
  const bool fits = planes <= 4 && pixels >= lanes<T> && pixel_stride == planes * int{sizeof(T)};
  return fits ? kernels[planes - 2] : nullptr;
}

template <typename T>
CopyMicrokernel select_by_direction(const CopyParams& params) {
  const CopyMicrokernel kernel = select_by_planes<T, true>(
      params.destination_inner.extent, params.inner.extent, params.inner.destination);
  if (kernel != nullptr) return kernel;
  return select_by_planes<T, false>(params.inner.extent, params.destination_inner.extent,
                                    params.destination_inner.source);
}

CopyMicrokernel select_interleave(const CopyParams& params) {
  if (params.run == 1) return select_by_direction<uint8_t>(params);
  // The portable interleaves read whole elements, which a tensor need not have aligned.
  if (HWY_TARGET == HWY_EMU128) return nullptr;
  if (params.run == 2) return select_by_direction<uint16_t>(params);
  return params.run == 4 ? select_by_direction<uint32_t>(params) : nullptr;
}

// Shuffles.

/// A few chunks at each iteration of the loops. With `Windows` above 0, the tables stay in
/// registers.
template <class D, size_t Chunks, size_t Windows>
HWY_NOINLINE HWY_FLATTEN void shuffle_chunks(const CopyParams& params, const Loop& row_loop,
                                             const Shuffle::Chunk* chunks, const std::byte* source,
                                             std::byte* destination) {
  const D d;
  const Loop inner = params.inner;
  const int64_t iterations = params.shuffle.iterations;
  struct Registers {
    // An implicit one would lack the target's attributes, which Arm's vectors need.
    HWY_ATTR HWY_INLINE Registers() {}
    hn::Vec<D> padding;
    int64_t destination;
    hn::Vec<D> indices[Windows + 1];
    int64_t source[Windows + 1];
  } cached[Chunks];
  HWY_UNROLL(3)
  for (size_t c = 0; c < Chunks; ++c) {
    cached[c].padding = load(d, chunks[c].padding.data());
    cached[c].destination = chunks[c].destination;
    HWY_UNROLL(8)
    for (size_t w = 0; w != Windows; ++w) {
      cached[c].indices[w] = load(d, chunks[c].windows[w].indices.data());
      cached[c].source[w] = chunks[c].windows[w].source;
    }
  }
  const Loop rows = row_loop;
  for (int64_t row = 0; row < rows.extent; ++row) {
    for_each_chunk(inner.extent, iterations, [&](int64_t i) TESSERA_INLINE {
      const std::byte* input = source + row * rows.source + i * inner.source;
      std::byte* output = destination + row * rows.destination + i * inner.destination;
      HWY_UNROLL(3)
      for (size_t c = 0; c < Chunks; ++c) {
        auto bytes = cached[c].padding;
        HWY_UNROLL(8)
        for (size_t w = 0; w != Windows; ++w) {
          bytes = permute_into(bytes, load(d, input + cached[c].source[w]), cached[c].indices[w]);
        }
        if constexpr (Windows == 0) {
          for (const Shuffle::Window& window : chunks[c].windows) {
            bytes =
                permute_into(bytes, load(d, input + window.source), load(d, window.indices.data()));
          }
        }
        store(bytes, output + cached[c].destination);
      }
    });
  }
}

template <class D, size_t Windows>
void shuffle(const CopyParams& params, const Loop& row_loop, const std::byte* source,
             std::byte* destination, int64_t) {
  constexpr size_t max_chunks = Windows > 4 ? 1 : 3;
  static constexpr std::array kernels{shuffle_chunks<D, 1, Windows>,
                                      shuffle_chunks<D, (max_chunks + 1) / 2, Windows>,
                                      shuffle_chunks<D, max_chunks, Windows>};
  const std::vector<Shuffle::Chunk>& chunks = params.shuffle.chunks;
  for (size_t first = 0; first < chunks.size(); first += max_chunks) {
    kernels[std::min(max_chunks, chunks.size() - first) - 1](params, row_loop, &chunks[first],
                                                             source, destination);
  }
}

template <size_t Windows = Shuffle::max_register_windows>
CopyMicrokernel select_shuffle(int64_t width, size_t windows) {
  if constexpr (Windows > 0) {
    if (windows != Windows) return select_shuffle<Windows - 1>(width, windows);
  }
  if (width == 16) return shuffle<hn::CappedTag<uint8_t, 16>, Windows>;
  return shuffle<PermuteTag, Windows>;
}

}  // namespace

CopyMicrokernels list_copy_microkernels() {
  return {select_copy<>,        select_interleave, select_transpose<>,        select_packed,
          select_elementwise<>, select_shuffle<>,  hn::MaxLanes(PermuteTag())};
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::simd {

CopyMicrokernels get_copy_microkernels(const HardwareConfig& hardware) {
  return TESSERA_DISPATCH(hardware.target, list_copy_microkernels)();
}

}  // namespace tessera::simd
#endif
