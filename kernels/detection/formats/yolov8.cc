// Ultralytics v8, v9, 11 and 26: the joined output, or raw heads for each level.
#include "tessera/detection/formats.h"

namespace tessera::detection {
namespace {

Corners decode_yolov8_raw_box(const Cell& cell, const std::array<float, 4>& values) {
  return cell.has_pixel_boxes ? decode_center_box(cell, values)
                              : decode_distance_box<1>(cell, values);
}

Keypoint decode_yolov8_keypoint(const Cell& cell, const Keypoint& values) {
  // YOLO26 is the one that has no bins.
  const auto decode = [&](float value, float index) {
    const bool has_bins = cell.level.box.channels.count > 4;
    return (has_bins ? 2 * value + index : value + index + 0.5F) * cell.level.stride;
  };
  return {decode(values[0], cell.x), decode(values[1], cell.y), compute_sigmoid(values[2])};
}

/// The joined output, or the same split into boxes and scores.
std::optional<Heads> match_yolov8_decoded(const HeadProblem& problem, bool is_channels_first) {
  std::optional<Heads> heads =
      is_channels_first ? read_scores_and_boxes(problem, true) : std::nullopt;
  if (const auto output = read_joined_output(problem, is_channels_first)) {
    const Head& table = output->table;
    const int64_t class_count = table.get_channel_count() - 4 - output->extra_count;
    if (class_count < 1) return std::nullopt;
    heads = {.image_count = table.image_count,
             .levels = {{.cell_count = table.cell_count,
                         .box = table.field.slice(0, 4),
                         .scores = table.field.slice(4, class_count)}},
             .unit_rule = UnitRule::normalized_or_pixels};
    output->add_extras(problem, *heads);
  }
  if (!heads) return std::nullopt;
  const Level& level = heads->levels[0];
  heads->decode_box = decode_center_box;
  heads->default_iou = 0.7;
  heads->is_typical = is_likely_cell_count(problem, level.cell_count) &&
                      (has_pyramid_cells(problem, 3, level.cell_count) ||
                       (is_channels_first && has_pyramid_cells(problem, 4, level.cell_count)));
  return heads;
}

/// Sets the fields of `level` from its heads, whose order is box, classes, extras unless their
/// names say otherwise. Returns false if they do not fit.
bool assign_yolov8_fields(std::vector<Head> group, int64_t box_channels, int64_t keypoint_channels,
                          int64_t coefficient_count, Level& level) {
  if (group.size() == 1) {
    const Field& field = group[0].field;
    const int64_t extras = field.channels.count - keypoint_channels - coefficient_count;
    level.box = field.slice(0, box_channels);
    level.scores = field.slice(box_channels, extras - box_channels);
    level.keypoints = field.slice(extras, keypoint_channels);
    level.coefficients = field.slice(extras + keypoint_channels, coefficient_count);
    return level.scores.exists();
  }
  const auto take = [&](int64_t count, std::initializer_list<std::string_view> names,
                        bool is_last) {
    auto found = group.end();
    for (auto head = group.begin(); head != group.end(); ++head) {
      if (head->get_channel_count() != count) continue;
      const bool is_replaceable = found == group.end() || !found->is_named(names);
      if (found == group.end() || (is_replaceable && (is_last || head->is_named(names))))
        found = head;
    }
    if (found == group.end()) return Field{};
    const Field field = found->field;
    group.erase(found);
    return field;
  };
  level.box = take(box_channels, {"box", "reg"}, false);
  level.coefficients = take(coefficient_count, {"mask", "coef"}, true);
  level.keypoints = take(keypoint_channels, {"kpt", "key", "pose"}, true);
  // Rockchip adds the sum of each cell's scores, which a vector scan does not need.
  if (group.size() == 2 && group[1].get_channel_count() == 1) group.pop_back();
  if (group.size() != 1) return false;
  level.scores = group[0].field;
  return level.box.exists() && level.coefficients.channels.count == coefficient_count &&
         level.keypoints.channels.count == keypoint_channels;
}

std::optional<Heads> match_yolov8_raw(const HeadProblem& problem, bool is_channels_first,
                                      int64_t box_channels) {
  std::vector<Head> grids = read_grids(problem, is_channels_first);
  if (grids.empty()) return std::nullopt;
  Heads heads{.image_count = grids[0].image_count,
              .decode_box = decode_yolov8_raw_box,
              .decode_keypoint = decode_yolov8_keypoint,
              .keypoint_size = problem.keypoint_size,
              .unit_rule = box_channels == 4 ? UnitRule::distances_or_pixels : UnitRule::none,
              .default_iou = 0.7};
  // With five axes, the second is more likely YOLOv5's anchors than a batch.
  heads.is_typical = problem.tensors[0].shape.rank() != 5 || heads.image_count == 1;
  std::vector<std::vector<Head>> groups = group_by_level(grids);
  if (groups.size() > 1 && groups[0].size() == 1) {
    const Head& finest = groups[0][0];
    const bool differs =
        groups[1].size() > 1 || finest.get_channel_count() != groups[1][0].get_channel_count();
    if (differs) {
      heads.prototypes = {finest.field, finest.grid_width, finest.get_grid_height()};
      groups.erase(groups.begin());
    }
  }
  grids.clear();
  for (const std::vector<Head>& group : groups) {
    if (!std::ranges::all_of(
            group, [&](const Head& head) { return head.grid_width == group[0].grid_width; }))
      return std::nullopt;
    grids.push_back(group[0]);
  }
  heads.levels = make_grid_levels(problem, grids);
  if (heads.levels.empty()) return std::nullopt;
  // A fourth level may be finer than stride 8, or coarser than 32.
  heads.needs_input_size = !problem.input_size && heads.levels.size() > 3;
  for (size_t index = 0; index < groups.size(); ++index) {
    Level& level = heads.levels[index];
    if (!assign_yolov8_fields(
            groups[index], box_channels, problem.keypoint_count * problem.keypoint_size,
            heads.prototypes ? heads.prototypes->field.channels.count : 0, level) ||
        level.scores.channels.count != heads.get_class_count()) {
      return std::nullopt;
    }
  }
  return heads;
}

}  // namespace

std::vector<Heads> match_yolov8(const HeadProblem& problem) {
  std::vector<Heads> matches;
  for (const bool is_channels_first : {true, false}) {
    if (auto heads = match_yolov8_decoded(problem, is_channels_first)) matches.push_back(*heads);
  }
  if (!matches.empty()) return matches;
  for (const bool is_channels_first : {false, true}) {
    for (const int64_t box_channels : {64, 4}) {
      if (auto heads = match_yolov8_raw(problem, is_channels_first, box_channels))
        matches.push_back(*heads);
    }
  }
  // 84 channels are COCO's classes with no bins, rather than 20 classes with them.
  const auto coco = std::ranges::find(matches, 80, &Heads::get_class_count);
  if (coco != matches.end()) std::rotate(matches.begin(), coco, coco + 1);
  return matches;
}

}  // namespace tessera::detection
