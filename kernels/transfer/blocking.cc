#include "tessera/transfer/blocking.h"

namespace tessera::transfer {
namespace {

/// Padding that goes straight to the output takes no scratch, and counts for less.
int64_t count_block_elements(const std::vector<Axis>& axes, const std::vector<int64_t>& extents,
                             const ConversionChain& chain) {
  int64_t values = 1;
  int64_t stored = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    values *= extents[i];
    stored *= extents[i] + axes[i].padding;
  }
  const bool pads_last =
      !chain.before.empty() && chain.after.empty() && chain.destination.has_padding;
  return pads_last ? std::max(values, stored / 8) : stored;
}

}  // namespace

bool follows_input(const BlockProblem& problem, const HardwareConfig& hardware) {
  const auto& [axes, chain] = std::tie(problem.axes, problem.chain);
  const int64_t size = chain.destination.element_size;
  // Hardware prefetches sequential access, so the larger tensor is accessed in order.
  if (!chain.is_copy() || !chain.prefetch_enabled || axes.size() < 2)
    return chain.source.element_size > size;
  // A large transpose follows its input, which it prefetches.
  const bool has_runs = axes[0].stride.source == size;
  return (!has_runs || axes[0].extent * size < 16) &&
         !hardware.has_cache_conflict(axes[has_runs].stride.source, simd::cache_line);
}

std::vector<int64_t> grow_block(const BlockProblem& problem, const BlockLimits& limits,
                                const HardwareConfig& hardware) {
  const auto& [axes, chain] = std::tie(problem.axes, problem.chain);
  std::array sides{std::pair(std::span(problem.output_order.axes), chain.destination),
                   std::pair(std::span(problem.input_order.axes), chain.source)};
  if (follows_input(problem, hardware)) std::swap(sides[0], sides[1]);
  std::vector<int64_t> extents(axes.size(), 1);
  // A block never splits the elements that share a scale or a byte.
  for (const auto& [order, format] : sides) {
    if (format.is_packed && !order.empty()) {
      extents[order[0]] = std::min<int64_t>(axes[order[0]].extent, 32);
    }
  }

  // A small remainder of an axis would make slow blocks of its own.
  const auto leaves_small_remainder = [&](size_t i) { return extents[i] * 3 >= axes[i].extent; };
  for (;;) {
    std::optional<std::pair<int64_t, size_t>> shortest;
    for (const auto& [order, format] : sides) {
      int64_t run = format.element_size;
      for (const size_t i : order) {
        run *= extents[i] + (format.has_padding ? axes[i].padding : 0);
        if (extents[i] == axes[i].extent) continue;
        run = std::min(run, limits.run_bytes);
        if (!shortest || run < shortest->first) shortest = {run, i};
        break;
      }
    }
    if (!shortest) return extents;
    const auto [run, i] = *shortest;
    const bool is_full = count_block_elements(axes, extents, chain) * 3 > limits.element_count * 2;
    if (is_full && (!limits.loop_count || run == limits.run_bytes)) break;
    const auto loops =
        std::ranges::count_if(extents, [](int64_t iterations) { return iterations > 1; });
    if (extents[i] == 1 && loops == limits.loop_count) break;
    extents[i] = leaves_small_remainder(i) ? axes[i].extent : extents[i] * 2;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool has_capacity =
        !limits.loop_count && count_block_elements(axes, extents, chain) <= limits.element_count;
    if (has_capacity && extents[i] >= 16 && leaves_small_remainder(i)) extents[i] = axes[i].extent;
  }
  return extents;
}

std::vector<Blocking> split_into_blocks(TransferOffset start, std::vector<Axis> axes,
                                        const ConversionChain& chain, int64_t tail_padding,
                                        const HardwareConfig& hardware) {
  std::erase_if(axes, [](const Axis& axis) { return axis.extent + axis.padding == 1; });
  std::ranges::sort(axes, {}, [](const Axis& axis) { return axis.stride.destination_index; });
  axes = simd::join_loops(axes);
  const BlockProblem problem(axes, chain, tail_padding);
  const std::vector<int64_t> extents =
      simd::select_kernel(get_block_kernels(), problem, hardware).choose_extents(problem, hardware);
  std::vector<Blocking> blockings{{start, {}, {}}};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    // Any padding goes with the last block.
    const int64_t block_count = (axis.extent - (axis.padding > 0 ? 1 : 0)) / extents[i];
    const int64_t remainder = axis.extent - block_count * extents[i];
    std::vector<Blocking> results;
    for (const Blocking& blocking : blockings) {
      if (block_count > 0) {
        Blocking& result = results.emplace_back(blocking);
        result.inner.push_back({extents[i], axis.stride});
        if (block_count > 1) result.outer.push_back({block_count, axis.stride * extents[i]});
      }
      if (remainder > 0) {
        Blocking& result = results.emplace_back(blocking);
        result.start = result.start + axis.stride * (block_count * extents[i]);
        result.inner.push_back({remainder, axis.stride, axis.padding});
      }
    }
    blockings = std::move(results);
  }
  if (follows_input(problem, hardware)) {
    for (Blocking& blocking : blockings) {
      std::ranges::stable_sort(blocking.outer, {},
                               [](const Axis& axis) { return axis.stride.source_index; });
    }
  }
  return blockings;
}

}  // namespace tessera::transfer
