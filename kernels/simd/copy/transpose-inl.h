// The kernels that run a Transposition.
#if defined(TESSERA_SIMD_COPY_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_SIMD_COPY_TRANSPOSE_INL_H
#undef TESSERA_SIMD_COPY_TRANSPOSE_INL_H
#else
#define TESSERA_SIMD_COPY_TRANSPOSE_INL_H
#endif

#include <span>

#include "tessera/simd/block_ops-inl.h"
#include "tessera/simd/copy/microkernels.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::simd::HWY_NAMESPACE {

/// The widths are equal, or one of them is 16.
template <int64_t Size, int64_t ReadWidth, int64_t WriteWidth>
HWY_INLINE void transpose_tile(const std::byte* source, const int64_t* source_rows,
                               std::byte* destination, const int64_t* destination_rows) {
  constexpr int per_block = 16 / Size;
  constexpr int blocks = ReadWidth == WriteWidth ? ReadWidth / 16 : 1;
  const hn::CappedTag<uint8_t, std::max(ReadWidth, WriteWidth)> d;
  hn::Vec<decltype(d)> rows[blocks][per_block];
  HWY_UNROLL(4)
  for (int block = 0; block < blocks; ++block) {
    HWY_UNROLL(16)
    for (int i = 0; i < per_block; ++i) {
      const int64_t* row = source_rows + block * per_block + i;
      rows[block][i] =
          ReadWidth < WriteWidth ? load_blocks<per_block>(d, source, row) : load(d, source + *row);
    }
    transpose_within_blocks<Size>(rows[block]);
  }
  HWY_UNROLL(16)
  for (int i = 0; i < per_block; ++i) {
    if constexpr (WriteWidth < ReadWidth) {
      store_blocks<per_block>(rows[0][i], destination, destination_rows + i);
    } else {
      hn::Vec<decltype(d)> columns[blocks];
      for (int block = 0; block < blocks; ++block) columns[block] = rows[block][i];
      if constexpr (blocks > 1) transpose_blocks(columns);
      for (int block = 0; block < blocks; ++block) {
        store(columns[block], destination + destination_rows[block * per_block + i]);
      }
    }
  }
}

/// Prefetches the source a strip before the tiles need it, and at its end, the next matrix.
/// The hardware prefetcher does not follow a column.
class StripPrefetcher {
 public:
  HWY_INLINE StripPrefetcher(const Transposition& matrix, const std::byte* source,
                             int64_t prefetch_offset)
      : matrix_(matrix),
        source_(source),
        prefetch_offset_(prefetch_offset),
        line_(matrix.lines.data() + matrix.first_strip_lines) {}

  /// A band reads at most a cache line of each row.
  HWY_INLINE void start_band() {
    if (line_ < matrix_.lines.data() + matrix_.source_lines) return;
    line_ = matrix_.lines.data();
    source_ = offset_address(source_, prefetch_offset_);
  }

  HWY_INLINE void prefetch_source(int64_t bytes) {
    if (line_ == nullptr) return;
    HWY_UNROLL(16)
    for (int64_t done = 0; done < bytes; done += cache_line) prefetch(source_, *line_++);
  }

 private:
  const Transposition& matrix_;
  const std::byte* source_;
  int64_t prefetch_offset_;
  const int32_t* line_;
};

/// Writes a band of the destination's rows, `Tiles` high, so that their cache lines fill in order.
template <int64_t Size, int64_t ReadWidth, int64_t WriteWidth, int64_t Tiles>
HWY_INLINE void transpose_band(const std::byte* source, std::span<const int64_t> source_rows,
                               std::byte* destination, const int64_t* destination_rows,
                               StripPrefetcher& prefetcher) {
  constexpr int64_t height = ReadWidth / Size;
  constexpr int64_t width = WriteWidth / Size;
  // A few offsets can stay in registers.
  constexpr bool caches_destination_rows = Tiles == 1 && height <= 8;
  constexpr bool caches_source_rows = Tiles > 1 && width <= 8;
  std::array<int64_t, 8> cached;
  if constexpr (caches_destination_rows) std::copy_n(destination_rows, height, cached.begin());
  // Small tiles share the cost of an iteration, and of prefetching.
  constexpr bool is_small = height <= 4;
  const auto column = [&](int64_t j) TESSERA_INLINE {
    if constexpr (caches_source_rows) std::copy_n(&source_rows[j], width, cached.begin());
    const auto tile = [&](int64_t k) TESSERA_INLINE {
      transpose_tile<Size, ReadWidth, WriteWidth>(
          source + k * ReadWidth,
          caches_source_rows ? cached.data() : hide_pointer(&source_rows[j]),
          destination + j * Size,
          caches_destination_rows ? cached.data() : hide_pointer(destination_rows) + k * height);
    };
    if constexpr (is_small) {
      HWY_UNROLL(4)
      for (int64_t k = 0; k < Tiles; ++k) tile(k);
    } else {
      HWY_UNROLL(1)
      for (int64_t k = 0; k < Tiles; ++k) {
        prefetcher.prefetch_source(height * WriteWidth);
        tile(k);
      }
    }
  };
  constexpr int64_t columns = is_small && Tiles == 1 ? cache_line / WriteWidth : 1;
  const int64_t count = std::ssize(source_rows);
  prefetcher.start_band();
  int64_t j = 0;
  for (; j + columns * width <= count; j += columns * width) {
    if constexpr (is_small) prefetcher.prefetch_source(columns * Tiles * height * WriteWidth);
    HWY_UNROLL(4)
    for (int64_t k = 0; k < columns; ++k) column(j + k * width);
  }
  for (; j < count; j += width) {
    if constexpr (is_small) prefetcher.prefetch_source(Tiles * height * WriteWidth);
    column(std::min(j, count - width));
  }
}

template <int64_t Size, int64_t ReadWidth, int64_t WriteWidth>
HWY_FLATTEN void transpose(const CopyParams& params, const Loop& row_loop, const std::byte* source,
                           std::byte* destination, int64_t prefetch_offset) {
  constexpr int64_t height = ReadWidth / Size;
  constexpr int64_t per_line = cache_line / ReadWidth;
  const std::span<const int64_t> source_rows = params.transposition.source_rows;
  const int64_t* const destination_rows = params.transposition.destination_rows.data();
  const int64_t count = std::ssize(params.transposition.destination_rows);
  const int64_t by_lines = params.transposition.reads_lines ? count : 0;
  const Loop rows = row_loop;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* const input = source + row * rows.source;
    std::byte* const output = destination + row * rows.destination;
    StripPrefetcher prefetcher(params.transposition, input, prefetch_offset);
    int64_t done = 0;
    if constexpr (per_line > 1 && ReadWidth == WriteWidth) {
      for (; done + per_line * height <= by_lines; done += per_line * height) {
        transpose_band<Size, ReadWidth, WriteWidth, per_line>(
            input + done * Size, source_rows, output, destination_rows + done, prefetcher);
      }
    }
    for (; done < count; done += height) {
      const int64_t i = std::min(done, count - height);
      transpose_band<Size, ReadWidth, WriteWidth, 1>(input + i * Size, source_rows, output,
                                                     destination_rows + i, prefetcher);
    }
  }
}

template <int64_t Size = 1, int64_t Width = vector_bytes>
CopyMicrokernel select_transpose(int64_t size, int64_t read_width, int64_t write_width) {
  if constexpr (Size > 16 || Width < 16 || Width == Size) {
    return nullptr;
  } else {
    if (size != Size) return select_transpose<Size * 2, Width>(size, read_width, write_width);
    if (read_width == Width && write_width == Width) return transpose<Size, Width, Width>;
    if constexpr (Width == vector_bytes && Size < 16) {
      if (read_width == Width && write_width == 16) return transpose<Size, Width, 16>;
      if (read_width == 16 && write_width == Width) return transpose<Size, 16, Width>;
    }
    return select_transpose<Size, Width / 2>(size, read_width, write_width);
  }
}

/// From rows of 16 bytes that lie back to back, as a blocked layout's channels do.
template <int64_t Size>
HWY_FLATTEN void transpose_packed(const CopyParams& params, const Loop& row_loop,
                                  const std::byte* source, std::byte* destination,
                                  int64_t prefetch_offset) {
  constexpr int64_t count = 16 / Size;
  constexpr int64_t blocks = vector_bytes / 16;
  // Where any byte can move to any lane, whole vectors are loaded, and put in order at the end.
  constexpr bool permutes = blocks > 1 && hn::MaxLanes(PermuteTag()) == vector_bytes;
  static constexpr auto order = [] {
    std::array<uint8_t, vector_bytes> lanes{};
    for (int64_t i = 0; i < vector_bytes; ++i)
      lanes[i] = i / Size % blocks * 16 + i / Size / blocks * Size + i % Size;
    return lanes;
  }();
  static constexpr std::array<int64_t, 4> block_rows{0, count * 16, 2 * count * 16, 3 * count * 16};
  const Loop rows = row_loop;
  const int64_t* const destination_rows = params.transposition.destination_rows.data();
  const int64_t length = std::ssize(params.transposition.source_rows);
  for (int64_t row = 0; row < rows.extent; ++row) {
    StripPrefetcher prefetcher(params.transposition, source + row * rows.source, prefetch_offset);
    prefetcher.start_band();
    for_each_chunk(length, vector_bytes / Size, [&](int64_t j) TESSERA_INLINE {
      prefetcher.prefetch_source(count * vector_bytes);
      const std::byte* const input = source + row * rows.source + j * 16;
      U8 vectors[count];
      HWY_UNROLL(16)
      for (int64_t i = 0; i < count; ++i) {
        vectors[i] = permutes ? load<uint8_t>(input + i * vector_bytes)
                              : load_blocks<1>(Tag<uint8_t>(), input + i * 16, block_rows.data());
      }
      transpose_within_blocks<Size>(vectors);
      const int64_t* const offsets = hide_pointer(destination_rows);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < count; ++i) {
        if constexpr (permutes)
          vectors[i] = permute_into(splat<uint8_t>(0), vectors[i], load<uint8_t>(order.data()));
        store(vectors[i], destination + row * rows.destination + j * Size + offsets[i]);
      }
    });
  }
}

inline CopyMicrokernel select_packed(int64_t size) {
  return size == 1 ? transpose_packed<1> : size == 2 ? transpose_packed<2> : nullptr;
}

/// Transposes elements of any size up to `ChunkBytes`, and over half of it, one at a time. What a
/// chunk writes past its element, the next one replaces.
template <int64_t ChunkBytes>
void transpose_elementwise(const CopyParams& params, const Loop& row_loop, const std::byte* source,
                           std::byte* destination, int64_t prefetch_offset) {
  const int64_t size = params.run;
  const std::span<const int64_t> source_rows = params.transposition.source_rows;
  const std::span<const int64_t> destination_rows = params.transposition.destination_rows;
  const Loop rows = row_loop;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* input = source + row * rows.source;
    StripPrefetcher prefetcher(params.transposition, input, prefetch_offset);
    for (const int64_t destination_row : destination_rows) {
      prefetcher.start_band();
      prefetcher.prefetch_source(std::ssize(source_rows) * size);
      std::byte* output = destination + row * rows.destination + destination_row;
      HWY_UNROLL(4)
      for (const int64_t source_row : source_rows.first(source_rows.size() - 1)) {
        std::memcpy(output, input + source_row, ChunkBytes);
        output += size;
      }
      constexpr int64_t half = (ChunkBytes + 1) / 2;
      const std::byte* const last = input + source_rows.back();
      std::memcpy(output, last, half);
      std::memcpy(output + size - half, last + size - half, half);
      input += size;
    }
  }
}

template <int64_t ChunkBytes = 1>
CopyMicrokernel select_elementwise(int64_t size) {
  if constexpr (ChunkBytes < 16) {
    if (size > ChunkBytes) return select_elementwise<ChunkBytes * 2>(size);
  }
  return transpose_elementwise<ChunkBytes>;
}

}  // namespace tessera::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
