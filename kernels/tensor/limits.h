#pragma once

#include <cstdint>

namespace tessera::limits {

inline constexpr int64_t tensors_per_buffer = 16;
/// Padding included.
inline constexpr int64_t tensor_bytes = int64_t{2} << 30;
inline constexpr int64_t pixels_per_side = 16384;
/// A longer axis is not taken for an image's channels where the layout must be guessed.
inline constexpr int64_t image_channels = 4;
/// Of one frame.
inline constexpr int64_t slices = 4096;
inline constexpr int64_t bins = 65536;
inline constexpr int64_t grid_cells = 65536;
inline constexpr int64_t manifest_bytes = int64_t{16} << 20;
inline constexpr int64_t manifest_depth = 64;
inline constexpr int64_t detections_per_frame = 4096;
/// Of one Tracker, lost tracks included.
inline constexpr int64_t tracks = 2 * detections_per_frame;

}  // namespace tessera::limits
