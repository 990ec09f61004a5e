#include "tessera/transfer/copy_planner.h"

#include <algorithm>

namespace tessera::transfer {

std::vector<ByteLoop> normalize_loops(std::vector<ByteLoop> loops) {
  std::erase_if(loops, [](const ByteLoop& loop) { return loop.extent == 1; });
  std::ranges::sort(loops, {}, &ByteLoop::destination);
  return simd::join_loops(loops);
}

std::vector<ByteLoop> make_byte_loops(const LoopNest& nest) {
  std::vector<ByteLoop> loops{{nest.element, 0, nest.padding > 0}};
  for (const Loop& loop : nest.loops) loops.push_back({loop});
  loops.back().extent += nest.padding;
  loops.back().padding = nest.padding;
  return normalize_loops(std::move(loops));
}

Loop pop_innermost(std::vector<ByteLoop>& loops) {
  if (loops.empty()) return {};
  const Loop first = loops.front();
  loops.erase(loops.begin());
  return first;
}

Loop pop_long_loop(std::vector<ByteLoop>& loops) {
  const auto get_score = [](const ByteLoop& loop) { return std::min<int64_t>(loop.extent, 8); };
  if (!loops.empty()) {
    const auto best = std::ranges::max_element(loops, {}, get_score);
    std::rotate(loops.begin(), best, best + 1);
  }
  return pop_innermost(loops);
}

CopyPass make_copy_pass(simd::CopyMicrokernel microkernel, simd::CopyParams params,
                        std::vector<ByteLoop> loops, double cost) {
  constexpr double row_cost = 2;
  constexpr double call_cost = 20;
  const Loop rows = pop_long_loop(loops);
  const auto calls = static_cast<double>(std::max<size_t>(params.shuffle.chunks.size(), 1));
  cost = (cost + row_cost) * static_cast<double>(rows.extent) + call_cost * calls;
  for (const Loop& loop : loops) cost *= static_cast<double>(loop.extent);
  return {microkernel, std::move(params), rows, {loops.rbegin(), loops.rend()}, cost};
}

CopyProblem::CopyProblem(LoopNest loop_nest, const HardwareConfig& hardware)
    : nest(std::move(loop_nest)), microkernels(simd::get_copy_microkernels(hardware)) {
  nest.padding = 0;
  loops = make_byte_loops(nest);
  if (!loops.empty() && loops[0].source == 1 && loops[0].destination == 1)
    run_bytes = pop_innermost(loops).extent;
}

}  // namespace tessera::transfer
