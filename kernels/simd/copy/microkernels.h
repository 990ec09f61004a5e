// The vector loops that move bytes. StridedCopy selects among them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tessera/simd/hardware.h"
#include "tessera/simd/loop.h"

namespace tessera::simd {

/// How to make a short run of output from a few vector loads.
struct Shuffle {
  static constexpr uint8_t unused = 0xFF;
  /// With more windows to a chunk, their tables do not stay in registers.
  static constexpr size_t max_register_windows = 8;
  using Lanes = std::array<uint8_t, 64>;

  /// One load, and the byte of it that each output lane takes.
  struct Window {
    Lanes indices;
    int64_t source;
  };
  /// One store.
  struct Chunk {
    Lanes padding;
    int64_t destination;
    std::vector<Window> windows;
  };

  /// All have the same number of windows.
  std::vector<Chunk> chunks;
  /// How many iterations of the loop `inner` the chunks cover.
  int64_t iterations = 1;
};

/// A matrix whose rows may be anywhere, so that several short loops can make one long side.
struct Transposition {
  /// The source's rows, and the destination's. Each is as long as there are of the others.
  std::vector<int64_t> source_rows;
  std::vector<int64_t> destination_rows;
  /// Whether to finish with each cache line of the source at once, and so write more rows at a
  /// time.
  bool reads_lines = false;
  /// To prefetch the source: a byte of each of its cache lines, in column strips. Spare
  /// entries follow, enough for a band of tiles. Empty if the source is near already.
  std::vector<int32_t> lines;
  int64_t first_strip_lines = 0;
  int64_t source_lines = 0;
};

/// The loops that a kernel runs itself.
struct CopyParams {
  /// Contiguous on both sides.
  int64_t run = 1;
  /// The inner loop. An interleave's is the one that is contiguous in the source.
  Loop inner = {};
  /// An interleave's loop that is contiguous in the destination.
  Loop destination_inner = {};
  Shuffle shuffle = {};
  Transposition transposition = {};
};

/// Makes the move at each iteration of `rows`. A later one will read `prefetch_offset` bytes
/// further on.
using CopyMicrokernel = void (*)(const CopyParams& params, const Loop& rows,
                                 const std::byte* source, std::byte* destination,
                                 int64_t prefetch_offset);

/// Each returns null where it has no kernel for `params`. None touches a byte outside the move,
/// but for the windows of a shuffle and where it says so.
struct CopyMicrokernels {
  CopyMicrokernel (*copy)(const CopyParams& params);
  CopyMicrokernel (*interleave)(const CopyParams& params);
  /// For elements of `size` bytes, in tiles that read and write so many bytes of each row.
  CopyMicrokernel (*transpose)(int64_t size, int64_t read_width, int64_t write_width);
  /// For source rows of 16 bytes, back to back, and destination rows of at least a vector.
  CopyMicrokernel (*transpose_packed)(int64_t size);
  /// For any size up to 16. It reads past each element but those of the last source row.
  CopyMicrokernel (*transpose_elementwise)(int64_t size);
  /// For chunks of 16 bytes, or of `max_shuffle_bytes`.
  CopyMicrokernel (*shuffle)(int64_t width, size_t windows);
  int64_t max_shuffle_bytes;
};

CopyMicrokernels get_copy_microkernels(const HardwareConfig& hardware);

}  // namespace tessera::simd
