#include "tessera/transfer/strided_copy.h"

#include <bit>

#include "tessera/tensor/shape.h"
#include "tessera/transfer/copy_planner.h"

namespace tessera::transfer {
namespace {

bool supports_interleave(const CopyProblem& problem, const HardwareConfig&) {
  return !problem.loops.empty() && problem.loops[0].destination == problem.run_bytes;
}

/// Needs one loop that is contiguous in the source, and another in the destination.
std::optional<CopyPass> plan_interleave(const CopyProblem& problem,
                                        const HardwareConfig& hardware) {
  std::vector<ByteLoop> loops = problem.loops;
  simd::CopyParams params{problem.run_bytes};
  params.destination_inner = pop_innermost(loops);
  const auto found = std::ranges::find_if(
      loops, [&](const ByteLoop& loop) { return std::abs(loop.source) == params.run; });
  if (found == loops.end()) return {};
  const Loop inner = *found;
  loops.erase(found);
  // A loop that reads backwards, as BGR's channels do, runs from its other end.
  const int64_t start = inner.source < 0 ? inner.extent - 1 : 0;
  params.inner = {inner.extent, params.run, start > 0 ? -inner.destination : inner.destination};
  const simd::CopyMicrokernel microkernel = problem.microkernels.interleave(params);
  if (microkernel == nullptr) return {};
  const auto [planes, pixels] = std::minmax(params.inner.extent, params.destination_inner.extent);
  const int64_t cost = 3 * planes * ceil_div(pixels * params.run, hardware.vector_bytes);
  CopyPass pass = make_copy_pass(microkernel, std::move(params), std::move(loops), cost);
  pass.source_offset = start * inner.source;
  pass.destination_offset = start * inner.destination;
  return pass;
}

std::optional<CopyPass> plan_copy_runs(const CopyProblem& problem, const HardwareConfig& hardware) {
  std::vector<ByteLoop> loops = problem.loops;
  simd::CopyParams params{problem.run_bytes, pop_long_loop(loops)};
  const auto chunk_bytes =
      std::min<int64_t>(std::bit_floor<uint64_t>(params.run), hardware.vector_bytes);
  const int64_t cost = params.inner.extent * (1 + 2 * ceil_div(params.run, chunk_bytes));
  const simd::CopyMicrokernel microkernel = problem.microkernels.copy(params);
  return make_copy_pass(microkernel, std::move(params), std::move(loops), cost);
}

constexpr CopyKernel interleave{"interleave", supports_interleave, plan_interleave};
constexpr CopyKernel copy_runs{"copy_runs", simd::supports_any_problem, plan_copy_runs};
constexpr std::array copy_kernels{&interleave, &transpose, &shuffle, &copy_runs};

/// An interleave always wins. Otherwise the lowest cost does, and the earlier entry on a tie.
CopyPass select_copy_pass(const CopyProblem& problem, const HardwareConfig& hardware) {
  std::optional<CopyPass> best;
  for (const CopyKernel* entry : copy_kernels) {
    if (!entry->supports_problem(problem, hardware)) continue;
    std::optional<CopyPass> pass = entry->create_kernel(problem, hardware);
    if (!pass) continue;
    pass->kernel_name = entry->name;
    if (entry == &interleave && hardware.forced_kernel.empty()) return std::move(*pass);
    if (entry->name == hardware.forced_kernel) return std::move(*pass);
    if (!best || pass->cost < best->cost) best = std::move(pass);
  }
  return std::move(*best);
}

}  // namespace

simd::KernelTable<CopyKernel> get_copy_kernels() { return copy_kernels; }

StridedCopy::StridedCopy(const LoopNest& nest, const HardwareConfig& hardware) {
  CopyProblem problem(nest, hardware);
  passes_.push_back(select_copy_pass(problem, hardware));
  if (nest.padding == 0) return;
  LoopNest padding = nest;
  padding.loops.back().extent = nest.padding;
  add_fill(padding, nest.loops.back().extent * nest.loops.back().destination, hardware);
  // A shuffle can write the padding along with the values.
  problem.nest.padding = nest.padding;
  std::optional<CopyPass> pass = shuffle.create_kernel(problem, hardware);
  if (!pass || (pass->cost >= estimate_cost() && hardware.forced_kernel != shuffle.name)) return;
  pass->kernel_name = shuffle.name;
  passes_ = {std::move(*pass)};
}

double StridedCopy::estimate_cost() const noexcept {
  return std::ranges::fold_left(passes_, 0.0,
                                [](double sum, const CopyPass& pass) { return sum + pass.cost; });
}

StridedCopy StridedCopy::make_fill(const LoopNest& nest, const HardwareConfig& hardware) {
  StridedCopy copy;
  copy.add_fill(nest, 0, hardware);
  return copy;
}

void StridedCopy::add_fill(const LoopNest& nest, int64_t offset, const HardwareConfig& hardware) {
  // The source is a constant that is laid out as the innermost run is.
  std::vector<ByteLoop> loops;
  loops.reserve(nest.loops.size());
  for (const Loop& loop : nest.loops) loops.push_back({{loop.extent, 0, loop.destination}});
  loops = normalize_loops(std::move(loops));
  const int64_t size = nest.element.extent;
  const bool has_planes = nest.element.destination != 1;
  const int64_t unit = has_planes ? 1 : size;
  const int64_t run = !loops.empty() && loops[0].destination == unit ? loops[0].extent : 1;
  if (run > 1) loops[0].source = unit;
  const Loop element{size, has_planes ? run : 1, nest.element.destination};
  CopyPass& pass = passes_.emplace_back(
      select_copy_pass({{{loops.begin(), loops.end()}, element}, hardware}, hardware));
  pass.destination_offset += offset;
  pass.constant.resize(run * size);
  for (int64_t i = 0; i < run * size; ++i) {
    pass.constant[i] = nest.pad[has_planes ? i / run : i % size];
  }
}

}  // namespace tessera::transfer
