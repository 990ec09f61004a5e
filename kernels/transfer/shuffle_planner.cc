// Compiles the inner loops of a nest to the tables of a byte shuffle.
#include <algorithm>
#include <numeric>

#include "tessera/tensor/shape.h"
#include "tessera/transfer/copy_planner.h"

namespace tessera::transfer {
namespace {

using simd::Shuffle;

/// Where a byte of a shuffle's output comes from.
struct Origin {
  int64_t offset = 0;
  int64_t pad_index = 0;
  bool is_padding = false;
};

/// The origins of `inner` repeated for each of the first `iterations` of `loop`.
std::vector<Origin> repeat_origins(const std::vector<Origin>& inner, const ByteLoop& loop,
                                   int64_t iterations) {
  std::vector<Origin> origins;
  origins.reserve(inner.size() * iterations);
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    for (const Origin& origin : inner) {
      origins.push_back({origin.offset + iteration * loop.source,
                         loop.indexes_pad ? iteration : origin.pad_index,
                         origin.is_padding || iteration >= loop.extent - loop.padding});
    }
  }
  return origins;
}

/// The least and the greatest source offset.
std::pair<int64_t, int64_t> find_source_range(std::span<const Origin> origins) {
  std::pair<int64_t, int64_t> ends;
  for (const Origin& origin : origins) {
    if (origin.is_padding) continue;
    ends = {std::min(ends.first, origin.offset), std::max(ends.second, origin.offset)};
  }
  return ends;
}

/// Covers the sources of `lanes` with the fewest loads, none of which starts after `last_start`.
Shuffle::Chunk compile_chunk(std::span<const Origin> lanes, int64_t last_start,
                             const ElementBytes& pad) {
  Shuffle::Chunk chunk{};
  std::vector<std::pair<int64_t, size_t>> sources;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    if (lanes[lane].is_padding) {
      chunk.padding[lane] = static_cast<uint8_t>(pad[lanes[lane].pad_index]);
    } else {
      sources.emplace_back(lanes[lane].offset, lane);
    }
  }
  std::ranges::sort(sources);
  for (const auto& [source, lane] : sources) {
    if (chunk.windows.empty() || source >= chunk.windows.back().source + std::ssize(lanes)) {
      chunk.windows.push_back({{}, std::min(source, last_start)});
      chunk.windows.back().indices.fill(Shuffle::unused);
    }
    chunk.windows.back().indices[lane] = source - chunk.windows.back().source;
  }
  return chunk;
}

std::optional<CopyPass> plan_shuffle_of_width(const CopyProblem& problem, int64_t width) {
  const LoopNest& nest = problem.nest;
  constexpr int64_t max_period = 1024;
  std::vector<ByteLoop> loops = make_byte_loops(nest);
  // The period is the output that the short inner loops make; the next loop repeats it.
  std::vector<Origin> period(1);
  const auto is_contiguous = [&] {
    return !loops.empty() && loops[0].destination == std::ssize(period);
  };
  while (is_contiguous()) {
    const int64_t bytes = std::ssize(period) * loops[0].extent;
    const bool is_short = bytes <= 2 * width && std::ssize(period) < width;
    if (loops[0].is_unpadded() ? !is_short : bytes > max_period) break;
    period = repeat_origins(period, loops[0], loops[0].extent);
    pop_innermost(loops);
  }
  if (!std::ranges::all_of(loops, &ByteLoop::is_unpadded)) return {};

  simd::CopyParams params;
  const int64_t size = std::ssize(period);
  const int64_t max_iterations = is_contiguous() ? loops[0].extent : 1;
  params.inner = pop_innermost(loops);
  int64_t& iterations = params.shuffle.iterations = width / std::gcd(size, width);
  if (std::min(iterations, max_iterations) * size > max_period)
    iterations = std::max<int64_t>(4 * width / size, 1);
  std::vector<Origin> tile;
  int64_t last_start = 0;
  for (;; iterations *= 2) {
    iterations = std::min(iterations, max_iterations);
    if (iterations * size < width || iterations * size > 2 * max_period) return {};
    tile = repeat_origins(period, {params.inner}, iterations);
    const auto [first, last] = find_source_range(tile);
    last_start = nest.source_is_scratch ? last : last + 1 - width;
    if (last_start >= first) break;
    if (iterations == max_iterations) return {};
  }

  if (iterations == params.inner.extent) {
    params.inner = pop_long_loop(loops);
    iterations = 1;
  }

  std::vector<Shuffle::Chunk>& chunks = params.shuffle.chunks;
  size_t windows = 1;
  for (int64_t at = 0; at < std::ssize(tile); at += width) {
    const int64_t destination = std::min(at, std::ssize(tile) - width);
    chunks.push_back(
        compile_chunk(std::span(tile).subspan(destination, width), last_start, nest.pad));
    chunks.back().destination = destination;
    windows = std::max(windows, chunks.back().windows.size());
  }
  Shuffle::Window unused_window{{}, last_start};
  unused_window.indices.fill(Shuffle::unused);
  for (Shuffle::Chunk& chunk : chunks) chunk.windows.resize(windows, unused_window);
  const size_t window_cost = windows <= Shuffle::max_register_windows ? 2 : width > 16 ? 8 : 4;
  const auto cost = static_cast<double>(ceil_div(params.inner.extent, iterations) * chunks.size() *
                                        (1 + windows * window_cost));
  return make_copy_pass(problem.microkernels.shuffle(width, windows), std::move(params),
                        std::move(loops), cost);
}

bool supports_shuffle(const CopyProblem& problem, const HardwareConfig&) {
  return problem.run_bytes < problem.microkernels.max_shuffle_bytes / 2;
}

std::optional<CopyPass> plan_shuffle(const CopyProblem& problem, const HardwareConfig&) {
  const int64_t width = problem.microkernels.max_shuffle_bytes;
  std::optional<CopyPass> pass = plan_shuffle_of_width(problem, width);
  return pass || width == 16 ? pass : plan_shuffle_of_width(problem, 16);
}

}  // namespace

constexpr CopyKernel shuffle{"shuffle", supports_shuffle, plan_shuffle};

}  // namespace tessera::transfer
