// Dequantises 8-bit pixels to planes of float32, and transposes them in registers.
#include "tessera/transfer/block_problem.h"

namespace tessera::transfer {
namespace {

using simd::channel_block_size;

/// The innermost loop becomes the run, and the loop over a pixel's channels becomes the rows.
std::optional<Conversion> transpose_channels(const BlockProblem& problem,
                                             const HardwareConfig& hardware) {
  std::optional<Conversion> conversion = problem.direct_conversion;
  if (!conversion || conversion->get_run_length() != 1) return {};
  auto& loops = conversion->loops;
  const auto channels = std::ranges::find(loops, 1, &Loop::source);
  if (channels == loops.end() || loops[0].destination != sizeof(float) ||
      channels->extent < channel_block_size || loops[0].extent < 2 * channel_block_size)
    return {};
  // The microkernel writes one row for each channel of a block, and reads one more.
  if (hardware.has_cache_conflict(channels->destination, channel_block_size + 1)) return {};
  conversion->converter =
      conversion->converter->with_channel_block_mode(simd::ChannelBlockMode::transposed);
  if (!conversion->converter) return {};
  conversion->count = loops[0].extent;
  conversion->channel_block_stride = loops[0].source;
  loops[0] = *channels;
  loops.erase(channels);
  return conversion;
}

/// Whole channel blocks, for as many pixels as keep their codes in cache.
std::vector<int64_t> choose_plane_extents(const BlockProblem& problem,
                                          const HardwareConfig& hardware) {
  const std::vector<Axis>& axes = problem.axes;
  std::vector<int64_t> extents(axes.size(), 1);
  const auto channels =
      std::ranges::find(axes, 1, [](const Axis& axis) { return axis.stride.source; });
  const int64_t count = channels->extent;
  // The last channel block overlaps the previous one, which pays only if the overlap is small.
  const int64_t remainder = count > channel_block_size ? count % channel_block_size : 0;
  extents[channels - axes.begin()] =
      (channel_block_size - remainder) * 4 <= count ? count : count - remainder;
  const int64_t pixel_count =
      round_up(std::max(hardware.copy_block_bytes / count, hardware.short_run_bytes), 64);
  extents[0] = axes[0].extent < 2 * pixel_count ? axes[0].extent : pixel_count;
  return extents;
}

}  // namespace

constexpr BlockKernel decode_to_planes{
    {"decode_to_planes",
     [](auto& problem, auto& hardware) {
       return transpose_channels(problem, hardware).has_value();
     },
     [](auto& problem, auto& hardware) { return Block(*transpose_channels(problem, hardware)); }},
    choose_plane_extents};

}  // namespace tessera::transfer
