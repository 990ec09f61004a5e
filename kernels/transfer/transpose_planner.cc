// Makes a matrix of the inner loops of a nest, and chooses the tiles that transpose it.
#include <algorithm>
#include <bit>

#include "tessera/tensor/shape.h"
#include "tessera/transfer/copy_planner.h"

namespace tessera::transfer {
namespace {

using simd::cache_line;
using simd::CopyMicrokernel;
using simd::CopyMicrokernels;
using simd::Transposition;

/// Moves into `matrix` the loops that make its sides, the shorter side first, until both are long.
void build_matrix(Transposition& matrix, int64_t size, std::vector<ByteLoop>& loops) {
  constexpr size_t long_side = 64;
  matrix.source_rows = matrix.destination_rows = {0};
  const auto extend = [&](bool in_source) {
    std::vector<int64_t>& rows = in_source ? matrix.destination_rows : matrix.source_rows;
    const int64_t known = std::ssize(rows);
    const auto next =
        std::ranges::find(loops, known * size, in_source ? &Loop::source : &Loop::destination);
    if (rows.size() >= long_side * 4 / std::min<int64_t>(size, 4) || next == loops.end())
      return false;
    rows.resize(known * next->extent);
    for (int64_t i = known; i < std::ssize(rows); ++i) {
      rows[i] = rows[i - known] + (in_source ? next->destination : next->source);
    }
    loops.erase(next);
    return true;
  };
  for (;;) {
    const bool in_source = matrix.destination_rows.size() < matrix.source_rows.size();
    if (!extend(in_source) && !extend(!in_source)) return;
  }
}

bool has_cache_conflict(std::span<const int64_t> rows, size_t count,
                        const HardwareConfig& hardware) {
  return hardware.has_cache_conflict(rows.first(std::min(count, rows.size())));
}

struct Candidate {
  CopyMicrokernel kernel = nullptr;
  int64_t cost = INT64_MAX;
};

/// How many loads, stores and shuffles a tile makes.
int64_t estimate_tile_cost(int64_t size, int64_t read_width, int64_t write_width) {
  const auto [narrow, wide] = std::minmax(read_width, write_width);
  const int64_t rounds = std::bit_width<uint64_t>(narrow / size) - 1;
  return (read_width + write_width + (wide - narrow) * 3 / 4 + narrow * rounds / 2) / size + 2;
}

bool straddles_lines(std::span<const int64_t> rows) {
  return std::ranges::any_of(rows, [](int64_t row) { return row % cache_line != 0; });
}

/// Whether a tile that reads so many elements of a row writes more rows than the cache keeps.
bool writes_too_many_rows(const Transposition& matrix, int64_t size, size_t rows,
                          const HardwareConfig& hardware) {
  // A narrower one would come back to each line of the source.
  if (has_cache_conflict(matrix.source_rows, cache_line / size, hardware)) return false;
  const bool is_large =
      std::ssize(matrix.source_rows) * std::ssize(matrix.destination_rows) * size >=
      hardware.large_matrix_bytes;
  return has_cache_conflict(matrix.destination_rows, rows, hardware) ||
         (rows > 16 && is_large && !matrix.lines.empty() &&
          straddles_lines(matrix.destination_rows));
}

/// Its cost is the least of any tile's, even where the cache makes another one quicker.
Candidate select_tile(const Transposition& matrix, int64_t size, const CopyMicrokernels& kernels,
                      const HardwareConfig& hardware) {
  const int64_t read = std::ssize(matrix.destination_rows) * size;
  const int64_t written = std::ssize(matrix.source_rows) * size;
  // Where rows straddle cache lines, half as many narrower loads and stores do.
  const bool can_narrow = size > 1 && std::min(read, written) >= 32;
  const bool is_short_or_uncached = written < hardware.max_run_bytes || !matrix.lines.empty();
  const int64_t max_width =
      can_narrow && is_short_or_uncached && straddles_lines(matrix.destination_rows) ? 32 : 64;
  Candidate best;
  int64_t min_cost = INT64_MAX;
  for (int64_t read_width = 16; read_width <= std::min(read, hardware.vector_bytes);
       read_width *= 2) {
    const bool is_allowed =
        best.kernel == nullptr || !writes_too_many_rows(matrix, size, read_width / size, hardware);
    for (int64_t width = 16; width <= std::min(written, hardware.vector_bytes); width *= 2) {
      const CopyMicrokernel kernel = kernels.transpose(size, read_width, width);
      if (kernel == nullptr) continue;
      const int64_t cost = ceil_div(read, read_width) * ceil_div(written, width) *
                           estimate_tile_cost(size, read_width, width);
      min_cost = std::min(min_cost, cost);
      if (is_allowed && std::max(read_width, width) <= max_width && cost < best.cost)
        best = {kernel, cost};
    }
  }
  best.cost = min_cost;
  const auto is_discontiguous = [](int64_t row, int64_t next) { return next != row + 16; };
  if (read == 16 && written >= hardware.vector_bytes &&
      std::ranges::adjacent_find(matrix.source_rows, is_discontiguous) ==
          matrix.source_rows.end()) {
    if (const CopyMicrokernel packed = kernels.transpose_packed(size)) best.kernel = packed;
  }
  return best;
}

/// For what no tile fits: odd sizes, such as a pixel's, and short sides.
Candidate select_elementwise(const Transposition& matrix, int64_t size,
                             const CopyMicrokernels& kernels) {
  const std::vector<int64_t>& rows = matrix.source_rows;
  const auto reads_inside = [&](int64_t row) { return row + size <= rows.back(); };
  if (!std::all_of(rows.begin(), rows.end() - 1, reads_inside)) return {};
  // A shuffle, which is the alternative, does not prefetch.
  const int64_t per_element = matrix.lines.empty() ? 3 : 2;
  return {kernels.transpose_elementwise(size),
          std::ssize(matrix.destination_rows) * (per_element * std::ssize(rows) + 14)};
}

/// A row that starts inside a line leaves that one out: the matrix before it ended there.
void list_prefetch_lines(Transposition& matrix, int64_t size) {
  constexpr int64_t strip = 2 * cache_line;
  std::vector<int64_t> rows = matrix.source_rows;
  std::ranges::sort(rows);
  const int64_t length = std::ssize(matrix.destination_rows) * size;
  std::vector<int32_t>& lines = matrix.lines;
  for (int64_t left = 0; left < length; left += strip) {
    int64_t done = rows[0];
    for (const int64_t row : rows) {
      const int64_t end = row + std::min(length, left + strip);
      for (done = std::max(done, row + left); done < end; done += cache_line) {
        lines.push_back(static_cast<int32_t>(done + cache_line - 1));
      }
    }
    if (left == 0) matrix.first_strip_lines = std::ssize(lines);
  }
  matrix.source_lines = std::ssize(lines);
  lines.resize(lines.size() + rows.size() + cache_line, lines.back());
}

bool should_read_lines(const Transposition& matrix, int64_t size, const HardwareConfig& hardware) {
  // A line of bytes goes to 64 rows, which is too many if they are far apart.
  const bool scatters = size == 1 && matrix.destination_rows.size() > 1 &&
                        matrix.destination_rows[1] >= hardware.get_way_bytes() / 2;
  return !scatters && !has_cache_conflict(matrix.destination_rows, cache_line / size, hardware) &&
         has_cache_conflict(matrix.source_rows, matrix.source_rows.size(), hardware);
}

bool supports_transpose(const CopyProblem& problem, const HardwareConfig&) {
  return problem.run_bytes <= 16;
}

std::optional<CopyPass> plan_transpose(const CopyProblem& problem, const HardwareConfig& hardware) {
  const int64_t size = problem.run_bytes;
  std::vector<ByteLoop> loops = problem.loops;
  simd::CopyParams params{size};
  Transposition& matrix = params.transposition;
  build_matrix(matrix, size, loops);
  matrix.reads_lines = should_read_lines(matrix, size, hardware);
  if (problem.nest.prefetch_enabled &&
      std::ssize(matrix.source_rows) > hardware.prefetch_stream_count) {
    list_prefetch_lines(matrix, size);
  }
  Candidate best = select_tile(matrix, size, problem.microkernels, hardware);
  if (best.kernel == nullptr) best = select_elementwise(matrix, size, problem.microkernels);
  if (best.kernel == nullptr) return {};
  return make_copy_pass(best.kernel, std::move(params), std::move(loops), best.cost);
}

}  // namespace

constexpr CopyKernel transpose{"transpose", supports_transpose, plan_transpose};

}  // namespace tessera::transfer
