// Converts runs that are contiguous in both tensors, with no scratch memory.
#include "tessera/transfer/blocking.h"

namespace tessera::transfer {
namespace {

bool has_long_runs(const BlockProblem& problem, const HardwareConfig& hardware) {
  if (!problem.direct_conversion) return false;
  const int64_t count = problem.direct_conversion->get_run_length();
  return count == problem.input_order.element_count ||
         problem.direct_conversion->converter->is_efficient_for(count, hardware);
}

/// Whether a row of thin tiles overfills a cache set, and so evicts lines that are half written.
bool has_tile_conflict(const BlockProblem& problem, const HardwareConfig& hardware) {
  if (problem.axes.size() < 2 || !follows_input(problem, hardware)) return false;
  const Axis& tiles = problem.axes[problem.input_order.axes[1]];
  return problem.axes[0].extent * problem.chain.destination.element_size < simd::cache_line &&
         hardware.has_cache_conflict(tiles.stride.destination, tiles.extent);
}

std::vector<int64_t> choose_run_extents(const BlockProblem& problem,
                                        const HardwareConfig& hardware) {
  const int64_t run_bytes = has_tile_conflict(problem, hardware) ? hardware.medium_run_bytes : 0;
  return grow_block(problem, {run_bytes, Converter::max_run_length, 2}, hardware);
}

}  // namespace

constexpr BlockKernel convert_contiguous{
    {"convert_contiguous", has_long_runs,
     [](auto& problem, auto&) { return Block(*problem.direct_conversion); }},
    choose_run_extents};

}  // namespace tessera::transfer
