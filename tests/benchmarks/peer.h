// What another library offers. Each is a module of its own, so that two versions of one library can
// be measured in the same run.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tessera/ops/preproc.h"
#include "tessera/tensor/text.h"

namespace tessera::bench {

using Work = std::function<void()>;
/// Different calls that have the same result. The fastest is used.
using Alternatives = std::vector<Work>;

/// Moves elements through nested loops: to = (from - from_zero) * scale + to_zero.
struct LoopNest {
  /// Strides count elements.
  struct Loop {
    int64_t extent;
    int64_t from;
    int64_t to;
  };

  std::byte* from;
  std::byte* to;
  Type from_type;
  Type to_type;
  float scale = 1;
  int32_t from_zero = 0;
  int32_t to_zero = 0;
  /// At least two, in the order of `to`, outermost first.
  std::vector<Loop> loops = {};

  int from_bytes() const { return type_info(from_type).bits / 8; }
  int to_bytes() const { return type_info(to_type).bits / 8; }
  bool is_move() const { return from_type == to_type && scale == 1 && from_zero == to_zero; }
};

/// A LoopNest as calls that each do two of its loops: its innermost, and one other.
struct Matrices {
  LoopNest::Loop rows;
  LoopNest::Loop columns;
  /// From and to.
  std::vector<std::array<std::byte*, 2>> starts;

  bool has_whole_rows() const { return columns.from == 1 && columns.to == 1; }
  bool is_transpose() const { return rows.from == 1 && columns.to == 1; }
};

/// The other loop is the one that reads neighbours, if there is one, else the longest.
inline Matrices make_matrices(const LoopNest& loop_nest) {
  std::vector<LoopNest::Loop> outer(loop_nest.loops.begin(), loop_nest.loops.end() - 1);
  auto rows = std::ranges::find(outer, 1, &LoopNest::Loop::from);
  if (rows == outer.end()) {
    rows = outer.back().extent >= 16 ? outer.end() - 1
                                     : std::ranges::max_element(outer, {}, &LoopNest::Loop::extent);
  }
  Matrices matrices{*rows, loop_nest.loops.back(), {{loop_nest.from, loop_nest.to}}};
  outer.erase(rows);
  for (const LoopNest::Loop& loop : outer) {
    for (const auto& [from, to] : std::exchange(matrices.starts, {})) {
      for (int64_t at = 0; at < loop.extent; ++at) {
        matrices.starts.push_back({from + at * loop.from * loop_nest.from_bytes(),
                                   to + at * loop.to * loop_nest.to_bytes()});
      }
    }
  }
  return matrices;
}

/// In NV12, I420, YUY2, RGB, GRAY8, rggb or rggb12le, and BT.601.
struct Image {
  std::string_view format;
  int width;
  int height;
  std::array<uint8_t*, 3> planes;
  std::array<int, 3> strides;
};

class Peer {
 public:
  virtual ~Peer() = default;

  virtual std::string name() const = 0;
  virtual Alternatives convert(const LoopNest&) const { return {}; }
  virtual Alternatives resize(const Image&, const Image&, ops::preproc::Interpolation) const {
    return {};
  }
  /// Clockwise, by a multiple of 90 degrees.
  virtual Alternatives rotate(const Image&, const Image&, int /*degrees*/) const { return {}; }
  virtual Alternatives recolor(const Image&, const Image&) const { return {}; }
  /// Into 256 counts for the luma, or for each of R, G and B.
  virtual Alternatives histogram(const Image&, int32_t*) const { return {}; }
};

}  // namespace tessera::bench

extern "C" const tessera::bench::Peer* tessera_peer();
