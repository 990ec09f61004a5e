#include "tessera/tensor/placement.h"

#include <algorithm>

#include "tessera/tensor/error.h"

namespace tessera {
namespace {

using Digit = Box::Digit;

/// The index of the axis `back` from the end. Where the shape lacks it, its digits have extent 1.
size_t axis_from_end(const Shape& shape, size_t back) {
  return shape.rank() - std::min(back, shape.rank());
}

int64_t extent_from_end(const Shape& shape, size_t back) {
  return back <= shape.rank() ? shape[shape.rank() - back] : 1;
}

// Dense and blocked layouts.

/// A layout's terms against a shape, without allocating: views check their size on every frame.
struct Terms {
  struct Term {
    size_t back;  // Its axis, counted from the end; 1 is the innermost.
    int64_t extent;
    int64_t step = 1;
    int64_t stride = 1;  // In elements.
  };

  std::array<Term, 2 * Shape::max_dimensions> terms{};
  size_t count = 0;
  int64_t elements = 1;

  explicit Terms(const TensorSpec& spec) {
    const Layout& layout = spec.layout;
    for (const auto& [axis, size] : layout.terms()) {
      terms[count++] = {layout.axes().size() - layout.axes().find(axis), size};
    }
    if (count == 0) {
      const size_t rank = std::max<size_t>(spec.shape.rank(), layout.is_dense() ? 1 : 2);
      while (count < rank) terms[count] = {rank - count, 0}, ++count;
    }
    if (layout.kind() == Layout::Kind::tenstorrent) {
      for (const Term term : {Term{2, 2}, Term{1, 2}, Term{2, 16}, Term{1, 16}}) {
        terms[count++] = term;
      }
    }
    std::array<int64_t, Shape::max_dimensions + 1> inner_blocks{};
    inner_blocks.fill(1);
    for (size_t i = count; i-- > 0;) {
      Term& term = terms[i];
      term.step = inner_blocks[term.back];
      if (term.extent == 0) {
        term.extent = (extent_from_end(spec.shape, term.back) - 1) / term.step + 1;
      }
      term.stride = elements;
      elements = checked_product(elements, term.extent);
      inner_blocks[term.back] *= term.extent;
    }
  }
};

class BlockedBoxes {
 public:
  explicit BlockedBoxes(const TensorSpec& spec)
      : spec_(spec),
        terms_(spec),
        unit_(type_info(spec.type).is_whole_bytes() ? type_info(spec.type).bits / 8 : 1) {}

  std::vector<Box> build() && {
    Remaining remaining{};
    for (size_t back = 1; back < remaining.size(); ++back) {
      remaining[back] = extent_from_end(spec_.shape, back);
    }
    descend(0, {}, remaining);
    return std::move(boxes_);
  }

 private:
  /// For each axis, how many real indices the digits still to come must cover.
  using Remaining = std::array<int64_t, Shape::max_dimensions + 1>;

  /// A term splits into the digits that are full, the one that is partly full, and padding.
  void descend(size_t level, const Box& outer, Remaining remaining) {
    if (level == terms_.count) {
      boxes_.push_back(outer);
      return;
    }
    const Terms::Term& term = terms_.terms[level];
    const size_t axis = axis_from_end(spec_.shape, term.back);
    const auto take = [&](int64_t first, int64_t extent, Box::Content content, int64_t inside,
                          int64_t padding = 0) {
      if (extent == 0) return;
      Box box = outer;
      box.content = content;
      box.origin[axis] += first * term.step;
      box.offset += first * term.stride * unit_;
      box.digits.push_back({axis, extent, term.step, term.stride * unit_});
      box.padding = padding;
      remaining[term.back] = inside;
      descend(level + 1, box, remaining);
    };
    if (outer.content == Box::Content::padding) return take(0, term.extent, outer.content, 0);
    const int64_t full = remaining[term.back] / term.step;
    const int64_t rest = remaining[term.back] % term.step;
    if (level + 1 == terms_.count) return take(0, full, outer.content, 1, term.extent - full);
    const int64_t used = full + (rest > 0 ? 1 : 0);
    take(0, full, outer.content, term.step);
    take(full, used - full, outer.content, rest);
    take(used, term.extent - used, Box::Content::padding, 0);
  }

  const TensorSpec& spec_;
  Terms terms_;
  int64_t unit_;
  std::vector<Box> boxes_;
};

Box strided_box(const Shape& shape, const Strides& strides) {
  Box box{.offset = strides.offset};
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    box.digits.push_back({axis, shape[axis], 1, strides.bytes[axis]});
  }
  return box;
}

// MLA layouts.

class MlaTiles {
 public:
  explicit MlaTiles(const TensorSpec& spec)
      : spec_(spec), element_(type_info(spec.type).bits / 8), has_depth_(rank() == 5) {
    for (size_t i = 0; i < 4; ++i) {
      plan_.extent[i] = i > 0 || has_depth_ ? extent_from_end(spec.shape, 4 - i) : 1;
      plan_.tile[i] = std::min(spec.layout.tile()[i], plan_.extent[i]);
      plan_.tile_count[i] = ceil_div(plan_.extent[i], plan_.tile[i]);
    }
    plan_.images = extent_from_end(spec.shape, rank());
    plan_.image_bytes = bytes_below(0, {});
  }

  const MlaTilePlan& plan() const { return plan_; }

  std::vector<Box> boxes() const {
    std::vector<Box> boxes;
    const size_t batch_axis = axis_from_end(spec_.shape, rank());
    descend(0, {}, {.digits = {{batch_axis, plan_.images, 1, plan_.image_bytes}}}, boxes);
    return boxes;
  }

 private:
  using Extents = std::array<int64_t, 4>;
  static constexpr size_t channels = 3;
  static constexpr int64_t group = 16;
  /// Tiles are ordered by channels, depth, height and width.
  static constexpr std::array<size_t, 4> order{channels, 0, 1, 2};

  size_t rank() const { return spec_.layout.axes().size(); }
  size_t axis(size_t i) const { return axis_from_end(spec_.shape, 4 - i); }

  int64_t stored_channels(const Extents& tile) const {
    const bool aligned = spec_.layout.kind() != Layout::Kind::mla;
    return aligned ? round_up(tile[channels], group) : tile[channels];
  }

  int64_t filled_bytes(const Extents& tile) const {
    return tile[0] * tile[1] * tile[2] * stored_channels(tile) * element_;
  }

  /// The bytes of all tiles that share the extents which the levels above `level` chose.
  int64_t bytes_below(size_t level, Extents tile) const {
    if (level == order.size()) return round_up(filled_bytes(tile), group);
    const size_t i = order[level];
    tile[i] = plan_.tile[i];
    const int64_t full = plan_.extent[i] / tile[i] * bytes_below(level + 1, tile);
    tile[i] = plan_.extent[i] % tile[i];
    return full + (tile[i] > 0 ? bytes_below(level + 1, tile) : 0);
  }

  /// Along each axis there are the full tiles, then perhaps a clipped one.
  void descend(size_t level, Extents tile, Box box, std::vector<Box>& boxes) const {
    if (level == order.size()) return add_tile(tile, std::move(box), boxes);
    const size_t i = order[level];
    const int64_t full = plan_.extent[i] / plan_.tile[i];
    tile[i] = plan_.tile[i];
    const int64_t stride = bytes_below(level + 1, tile);
    box.digits.push_back({axis(i), full, tile[i], stride});
    descend(level + 1, tile, box, boxes);
    tile[i] = plan_.extent[i] % tile[i];
    if (tile[i] == 0) return;
    box.digits.back().extent = 1;
    box.origin[axis(i)] += full * plan_.tile[i];
    box.offset += full * stride;
    descend(level + 1, tile, std::move(box), boxes);
  }

  void add_tile(const Extents& tile, Box box, std::vector<Box>& boxes) const {
    const int64_t filled = filled_bytes(tile);
    if (filled % group != 0) {
      Box& tail = boxes.emplace_back(box);
      tail.content = Box::Content::zero_bytes;
      tail.offset += filled;
      tail.digits.push_back({axis(channels), group - filled % group, 1, 1});
    }
    // Each pixel holds `run` channels, as byte planes.
    const int64_t run =
        spec_.layout.kind() == Layout::Kind::mla_cblock ? group : stored_channels(tile);
    const int64_t pixel = run * element_;
    const int64_t run_stride = tile[0] * tile[1] * tile[2] * pixel;
    box.byte_stride = element_ > 1 ? run : 1;
    const auto add_runs = [&](int64_t first, int64_t runs, int64_t used) {
      if (runs == 0 || used == 0) return;
      Box& added = boxes.emplace_back(box);
      added.origin[axis(channels)] += first * run;
      added.offset += first * run_stride;
      added.digits.insert(added.digits.end(), {{axis(channels), runs, run, run_stride},
                                               {axis(0), tile[0], 1, tile[1] * tile[2] * pixel},
                                               {axis(1), tile[1], 1, tile[2] * pixel},
                                               {axis(2), tile[2], 1, pixel},
                                               {axis(channels), used, 1, 1}});
      added.padding = run - used;
    };
    add_runs(0, tile[channels] / run, run);
    add_runs(tile[channels] / run, 1, tile[channels] % run);
  }

  const TensorSpec& spec_;
  int64_t element_;
  bool has_depth_;
  MlaTilePlan plan_;
};

}  // namespace

int64_t stored_bytes(const TensorSpec& spec) {
  const TypeInfo& info = type_info(spec.type);
  if (spec.layout.is_mla()) {
    if (!info.is_whole_bytes()) {
      throw_error("layout ", spec.layout, " stores whole bytes of each element, so it cannot hold ",
                  spec.type,
                  "; use a dense or blocked layout such as NHWC32c, or a type such as int8");
    }
    const MlaTiles tiles(spec);
    return tiles.plan().images * tiles.plan().image_bytes;
  }
  const Terms terms(spec);
  const int64_t innermost = terms.terms[terms.count - 1].extent;
  if (innermost % info.block_size != 0) {
    throw_error(spec, " has an innermost stored extent of ", innermost, ", but ", spec.type,
                " needs a multiple of ", info.block_size, "; a layout such as NHWC32c pads it");
  }
  return info.bytes(terms.elements);
}

int64_t stored_elements(const TensorSpec& spec) { return Terms(spec).elements; }

TilePlan plan_tiles(const TensorSpec& spec) {
  if (spec.strides) return {{strided_box(spec.shape, *spec.strides)}, {}};
  if (!spec.layout.is_mla()) return {BlockedBoxes(spec).build(), {}};
  const MlaTiles tiles(spec);
  return {tiles.boxes(), tiles.plan()};
}

}  // namespace tessera
