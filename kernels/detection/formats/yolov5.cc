// YOLOv5: rows of a box, an objectness and the classes; decoded, or raw for each anchor.
#include "tessera/detection/formats.h"

namespace tessera::detection {
namespace {

Corners decode_yolov5_raw_box(const Cell& cell, const std::array<float, 4>& values) {
  const auto get = [&](int i) {
    return 2 * (cell.has_logits ? compute_sigmoid(values[i]) : values[i]);
  };
  const Level& level = cell.level;
  const float width = get(2);
  const float height = get(3);
  return convert_center_box((get(0) - 0.5F + cell.x) * level.stride,
                            (get(1) - 0.5F + cell.y) * level.stride,
                            width * width * level.anchor[0], height * height * level.anchor[1]);
}

void set_yolov5_fields(const Field& row, Level& level) {
  level.box = row.slice(0, 4);
  level.objectness = row.slice(4, 1);
  level.scores = row.slice(5, row.channels.count - 5);
}

/// [N, anchors, H, W, channels], with the cell count of one anchor.
std::vector<Head> read_anchor_grids(const HeadProblem& problem) {
  std::vector<Head> grids;
  for (const TensorSpec& spec : problem.tensors) {
    const Shape& shape = spec.shape;
    if (shape.rank() != 5 || shape[0] != problem.tensors[0].shape[0]) return {};
    grids.push_back({{grids.size(), 4, {0, shape[4]}}, shape[0], shape[2] * shape[3], shape[3]});
  }
  return grids;
}

std::optional<Heads> match_yolov5_raw(const HeadProblem& problem, std::vector<Head> grids,
                                      bool has_anchor_axis) {
  static const std::vector<double> default_anchors{10, 13, 16,  30,  33, 23,  30,  61,  62,
                                                   45, 59, 119, 116, 90, 156, 198, 373, 326};
  const std::vector<double>& anchors = problem.anchors.empty() ? default_anchors : problem.anchors;
  std::ranges::sort(grids, std::greater(), &Head::cell_count);
  const std::vector<Level> levels = make_grid_levels(problem, grids);
  if (levels.empty() || anchors.size() % (2 * levels.size()) != 0 ||
      group_by_level(grids).size() != grids.size() ||
      (problem.anchors.empty() && levels.size() != 3)) {
    return std::nullopt;
  }
  const int64_t anchor_count = std::ssize(anchors) / 2 / std::ssize(levels);
  const int64_t row_size = grids[0].get_channel_count() / (has_anchor_axis ? 1 : anchor_count);
  Heads heads{.image_count = grids[0].image_count,
              .decode_box = decode_yolov5_raw_box,
              .needs_input_size = !problem.input_size && levels.size() != 3};
  for (size_t index = 0; index < levels.size(); ++index) {
    const Head& grid = grids[index];
    const int64_t cell_size =
        problem.tensors[grid.field.tensor].shape.elements() / grid.image_count / grid.cell_count;
    if (row_size < 6 || cell_size != row_size * anchor_count ||
        grid.get_channel_count() != grids[0].get_channel_count()) {
      return std::nullopt;
    }
    for (int64_t anchor = 0; anchor < anchor_count; ++anchor) {
      const double* const size = &anchors[2 * heads.levels.size()];
      Level& level = heads.levels.emplace_back(levels[index]);
      level.anchor = {static_cast<float>(size[0]), static_cast<float>(size[1])};
      Field row = grid.field.slice(has_anchor_axis ? 0 : anchor * row_size, row_size);
      row.first_cell = has_anchor_axis ? anchor * grid.cell_count : 0;
      set_yolov5_fields(row, level);
    }
  }
  return heads;
}

}  // namespace

std::vector<Heads> match_yolov5(const HeadProblem& problem) {
  if (const auto output = read_joined_output(problem, false)) {
    const Head& table = output->table;
    const int64_t channel_count = table.get_channel_count() - output->extra_count;
    if (channel_count < 6) return {};
    const auto has_levels = [&](int count) {
      return table.cell_count % 3 == 0 && has_pyramid_cells(problem, count, table.cell_count / 3);
    };
    Heads heads{.image_count = table.image_count,
                .levels = {{.cell_count = table.cell_count}},
                .decode_box = decode_center_box,
                .unit_rule = UnitRule::normalized_or_pixels,
                .is_typical = (has_levels(3) || has_levels(4)) &&
                              is_likely_cell_count(problem, table.cell_count)};
    set_yolov5_fields(table.field.slice(0, channel_count), heads.levels[0]);
    output->add_extras(problem, heads);
    return {heads};
  }
  std::vector<Heads> matches;
  if (auto heads = match_yolov5_raw(problem, read_anchor_grids(problem), true))
    matches.push_back(*heads);
  for (const bool is_channels_first : {false, true}) {
    if (auto heads = match_yolov5_raw(problem, read_grids(problem, is_channels_first), false))
      matches.push_back(*heads);
  }
  return matches;
}

}  // namespace tessera::detection
